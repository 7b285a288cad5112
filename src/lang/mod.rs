//! The embedded language: handles, and the operations that append IR to the running trace.
//!
//! `trace` owns the IR under construction and `emit` is the untyped way to add to it. Every other
//! module is a family of public operations, many of them defined in terms of the others.

mod array;
mod axis;
mod boundary;
mod control;
mod create;
mod emit;
mod float;
mod fold;
mod function;
mod handle;
mod in_order;
mod integer;
mod operators;
mod pointwise;
mod prim;
mod rank;
mod scalar;
mod scan;
mod scatter;
mod segments;
mod shape;
mod size;
mod stencil;
mod trace;
mod value;
mod view;

pub use boundary::{Boundaries, Boundary, IndexFunction};
pub use control::{assert, cond, debug_print, for_loop, select, switch, while_loop};
pub(crate) use create::constant_columns;
pub use create::{Embed, constant, generate, generate_2d, generate_nd, iota, replicate, stack};
pub use function::{Function, function};
pub(crate) use function::{Traced, define_function, trace_program};
pub use handle::{Arr, Arr1, Arr2, Arr3, Arr4, Arr5, Arr6, Val};
pub use pointwise::Operand;
pub use prim::{Bits, Float, Int, Num, Prim};
pub use rank::{Axes, Nest};
pub use scalar::{lit, val};
pub use scatter::NOWHERE;
pub use segments::Segments;
pub use shape::{flat_index, multi_index};
pub use stencil::Window;
pub(crate) use trace::{Operation, TraceError};
pub use value::{Idx, IntoValue, Leaf, Leaves, Lift, Tensor, Value};

/// A doc test that compiles a closure, calls it, and compares the result.
macro_rules! example {
    ($program:expr; $argument:expr => about $result:literal) => {
        example!(@test $program, "assert!((f.call(", stringify!($argument), ")? - ", stringify!($result), ").abs() < 1e-3);")
    };
    ($program:expr; $($argument:expr),* => $result:expr) => {
        example!(@test $program, "assert_eq!(f.call(", stringify!($($argument),*), ")?, ", stringify!($result), ");")
    };
    (@test $program:expr, $($assertion:expr),+) => {
        concat!(
            "\n```\n# use kenaz::prelude::*;\n# use ndarray::array;\n",
            "let f = compile(", stringify!($program), ")?;\n",
            $($assertion,)+
            "\n# Ok::<(), kenaz::Error>(())\n```",
        )
    };
}
pub(crate) use example;
