//! ImpCode that is built by hand or at random, vectorised, compiled as C or by Cranelift, and run.
//!
//! The driver guards arrays with pages that it maps as Unix does.
#![cfg(unix)]

mod control;
mod host;
mod memory;
mod operations;
mod random;
mod structure;
mod suite;
