//! Scalar types, constants and operations. The IR and ImpCode share them.

mod constant;
mod eval;
mod op;
mod prim;
mod stencil;

pub use constant::Scalar;
pub use op::{MathFn, ScalarOp};
pub use prim::Prim;
pub use stencil::{Edge, StencilOp};
