//! An array compiler that lives inside Rust.

mod host;
mod lang;

pub use host::*;
pub use lang::*;
