//! The text format: a printer, and a parser that reads all that it writes.
//!
//! ```text
//! kenaz 1 source
//!
//! fn main(%xs: [?%n]f32) {
//!   %ys = map [%n] |%i| {
//!     %x = index %xs[%i]
//!     %y = mul(%x, 2.0f32)
//!     yield %y
//!   }
//!   yield %ys
//! }
//! ```
//!
//! `docs/ir.md` is the reference.

mod keywords;
mod literal;
mod names;
mod printer;

pub(crate) use names::Names;
pub(crate) use printer::outline;
pub use printer::{PrintOptions, print};

/// The version that the printer writes in the header, and the only one that the parser reads.
pub const VERSION: u32 = 1;
