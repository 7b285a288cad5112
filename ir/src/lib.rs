//! The typed SSA IR of kenaz.
//!
//! A [`Program`] is a list of functions over one table of variables. A function is a [`Body`]:
//! parameters, statements and results. Operations nest further bodies. Values are scalars and
//! regular arrays of one scalar type; tuples exist only as several results of one statement.

mod allowance;
mod builder;
mod dependence;
mod failure;
mod footprint;
pub mod interpret;
#[doc(hidden)]
pub mod invariance;
mod op;
mod perfect_nest;
mod program;
pub mod remark;
mod scalar;
mod segmented;
mod span;
#[doc(hidden)]
pub mod stack;
#[doc(hidden)]
pub mod stages;
mod substitute;
pub mod text;
mod traverse;
mod types;
mod typing;
mod value;
mod verify;

pub use allowance::{Allowance, CancelToken};
pub use builder::Builder;
#[doc(hidden)]
pub use failure::fill_template;
pub use failure::{Failure, Fault};
#[doc(hidden)]
pub use footprint::{Access, Coordinate, Footprint, Offset, Path, Step};
pub use op::{Check, Conflict, Direction, Inclusion, Map, Monoid, Op, ScanKind, Scatter};
#[doc(hidden)]
pub use perfect_nest::PerfectNest;
pub use program::{Body, Function, FunctionId, Linkage, Program, Stage, Stmt};
pub use scalar::{Edge, MathFn, Prim, Scalar, ScalarOp, StencilOp};
pub use segmented::{Schedule, SegKind, SegOp, Threshold};
pub use span::Span;
pub use substitute::Substitution;
pub use traverse::{Part, PartMut};
pub use types::{Atom, Type, VarId, Vars};
pub use value::{ArrayValue, Value};
pub use verify::{MAX_NESTING, MAX_RANK, MAX_STATEMENTS, Rule, Verified, VerifyError};
