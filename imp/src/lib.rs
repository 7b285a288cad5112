//! ImpCode, the imperative language that kenaz lowers its IR to.
//!
//! It has scalars, memory, loops and branches, in host code and in the kernels that host code
//! launches. Nodes live in a [`Bump`] arena and are `Copy`. Build them with a [`Builder`].

mod builder;
pub mod device;
mod device_op;
mod expr;
#[doc(hidden)]
pub mod lower;
pub mod math;
mod print;
mod program;
pub mod sim;
mod sizes;
mod stmt;
mod traverse;
mod vector;
mod verify;

pub use builder::Builder;
pub use bumpalo::Bump;
pub use device_op::{
    AtomicOp, DeviceOp, DeviceQuery, Group, LocalMemory, NamedSize, SizeClass, SizeId, Space,
};
pub use expr::{Expr, LaneOp, Query, Type, Var};
pub use program::{ForeignFunction, Function, Kernel, Program, Site, SiteId, Slot, Use};
pub use sizes::{SizeError, SizeSetting, Sizes};
pub use stmt::{Block, Callee, Contents, Instr, Stmt, StoreHint};
pub use traverse::{Part, Rewrite, for_each_stmt, free_vars};
pub use vector::VectorOp;
pub use verify::{Machine, Rule, VerifyError, verify};
