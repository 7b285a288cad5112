//! What the benchmark commands of kenaz share.

pub mod programs;
