//! The IR-to-IR passes of kenaz: simplification, fusion and memory.
//!
//! [`optimise`] takes a source-stage program to the memory stage. Each [`Pass`] also runs alone.

mod checks;
mod contract;
mod elect;
pub mod fusion;
mod inline;
mod memory;
mod pipeline;
mod simplify;
mod steps;

pub use pipeline::{Options, Pass, UnknownPass, optimise};
