//! The host's side: compiling a closure for a target, and calling it with Rust's own data.
//!
//! A call flattens each argument to the IR's scalars and arrays ([`Input`]), runs the program, and
//! builds results from those ([`Output`]) or stores them ([`Dest`]).

/// Invokes a macro for each length of tuple up to 12, with a position and two type names a field.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        for_each_tuple!($implement [] (0 A0 B0) (1 A1 B1) (2 A2 B2) (3 A3 B3) (4 A4 B4) (5 A5 B5)
            (6 A6 B6) (7 A7 B7) (8 A8 B8) (9 A9 B9) (10 A10 B10) (11 A11 B11));
    };
    ($implement:ident [$($taken:tt)*]) => {
        #[allow(unused_variables, clippy::unused_unit, reason = "the empty tuple has no field")]
        const _: () = {
            $implement!($($taken)*);
        };
    };
    ($implement:ident [$($taken:tt)*] $next:tt $($rest:tt)*) => {
        for_each_tuple!($implement [$($taken)*]);
        for_each_tuple!($implement [$($taken)* $next] $($rest)*);
    };
}

/// Invokes a macro with each rank that crosses a call, and the array of `E` that has it.
macro_rules! for_each_rank {
    ($implement:ident) => {
        $implement!(1, Arr<E>);
        $implement!(2, Arr<Arr<E>>);
        $implement!(3, Arr<Arr<Arr<E>>>);
        $implement!(4, Arr<Arr<Arr<Arr<E>>>>);
        $implement!(5, Arr<Arr<Arr<Arr<Arr<E>>>>>);
        $implement!(6, Arr<Arr<Arr<Arr<Arr<Arr<E>>>>>>);
    };
}

mod array;
mod compiled;
mod dest;
mod device_array;
mod error;
mod foreign;
mod frame;
mod input;
mod output;
mod plain;
mod prepared;
mod program;
mod target;
mod thresholds;
mod tuning;
mod with_ndarray;
#[cfg(feature = "gpu")]
mod with_wgpu;

pub use array::Array;
pub use compiled::{Compiled, Trace, compile, compile_for, ir_text, trace};
pub use dest::Dest;
pub use device_array::DeviceArray;
pub use error::{Error, ErrorKind};
pub(crate) use foreign::Implementations;
pub use foreign::{ForeignArg, Lent, foreign};
pub use input::Input;
pub use output::Output;
pub use plain::{Dense, Plain};
pub use prepared::PreparedCall;
pub use program::{CompiledProgram, compile_program, last_call_memory};
pub(crate) use target::Backend;
pub use target::Target;
pub use tuning::{Tuned, Tuner, Tuning};

/// What the code of `#[derive(Value)]` names. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use kenaz_ir::Failure;

    pub use super::foreign::{Implementations, LentArgs};
    pub use super::frame::{Args, Places, Results};
    pub use super::plain::{Sink, Source};
}
