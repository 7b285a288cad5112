//! The embedded language: handles, and the operations that append IR to the running trace.
//!
//! `trace` owns the IR under construction and `emit` is the untyped way to add to it. Every other
//! module is a family of public operations, many of them defined in terms of the others.

mod emit;
mod function;
mod handle;
mod prim;
mod rank;
mod trace;
mod value;

pub use function::{Function, function};
pub(crate) use function::{Traced, define_function, trace_program};
pub use handle::{Arr, Arr1, Arr2, Arr3, Arr4, Arr5, Arr6, Val};
pub use prim::{Bits, Float, Int, Num, Prim};
pub use rank::{Axes, Nest};
pub(crate) use trace::{Operation, TraceError};
pub use value::{Idx, IntoValue, Leaf, Leaves, Lift, Tensor, Value};

/// A doc test that compiles a closure, calls it, and compares the result.
macro_rules! example {
    ($program:expr; $($argument:expr),* => $result:expr) => {
        concat!(
            "\n```\n# use kenaz::prelude::*;\n# use ndarray::array;\n",
            "let f = compile(", stringify!($program), ")?;\n",
            "assert_eq!(f.call(", stringify!($($argument),*), ")?, ", stringify!($result), ");\n",
            "# Ok::<(), kenaz::Error>(())\n```",
        )
    };
}
use example;
