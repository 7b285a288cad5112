//! The standard library: routines written in the public language, as a user could write them.
//!
//! Nothing here touches the IR, and the compiler knows none of it by name. The one private item that a
//! routine uses is `Operation::begin`, which puts the caller's position on what its closures trace.

mod arithmetic;
mod complex;
mod convolution;
mod fft;
mod norms;
mod products;
mod random;
mod sort;
mod statistics;
mod triangular;

pub use arithmetic::Arithmetic;
pub use complex::{Complex, ComplexVal};
pub use convolution::ConvolveMode;
pub use random::{Draws, Random};
pub use sort::SortKey;
