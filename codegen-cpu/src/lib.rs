//! The CPU back end of kenaz: chunked loops, the vectoriser and the C emitter.

pub mod abi;
mod target;

pub use target::{CpuTarget, Isa};
