//! ImpCode that is built by hand or at random, vectorised, compiled as C or by Cranelift, and run.

mod control;
mod host;
mod memory;
mod operations;
mod random;
mod structure;
mod suite;
