//! The text format: a printer, and a parser that reads all that it writes.
//!
//! ```
//! let program = kenaz_ir::text::parse("kenaz 1 source
//! fn main(%xs: [?%n]f32) {
//!   %ys = map [%n] |%i| {
//!     %x = index %xs[%i]
//!     %y = mul(%x, 2.0f32)
//!     yield %y
//!   }
//!   yield %ys
//! }")?;
//! assert!(program.to_string().contains("%4: f32 = index %0[%3]"));
//! # Ok::<(), kenaz_ir::text::ParseError>(())
//! ```
//!
//! `docs/ir.md` is the reference.

mod keywords;
mod listing;
mod literal;
mod names;
mod parser;
mod printer;

pub use listing::Listing;
pub(crate) use names::Names;
pub use parser::{ParseError, parse, parse_named, parse_value, parse_values, parse_verified};
pub(crate) use printer::outline;
pub use printer::{PrintOptions, list, print};

/// The version that the printer writes in the header, and the only one that the parser reads.
pub const VERSION: u32 = 1;
