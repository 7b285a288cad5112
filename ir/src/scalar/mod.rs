//! Scalar types, constants and operations. The IR and ImpCode share them.

mod constant;
mod eval;
mod op;
mod prim;

pub use constant::Scalar;
pub use op::{MathFn, ScalarOp};
pub use prim::Prim;
