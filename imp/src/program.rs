//! Programs, functions and kernels.

use kenaz_ir::{ArrayValue, Fault, Prim, Span};

use crate::{Block, Expr, Var};

/// A whole program.
#[derive(Clone, Debug)]
pub struct Program<'a> {
    /// The last is the entry point. A function calls only earlier ones.
    pub functions: Vec<Function<'a>>,
    /// The functions that the caller supplies.
    pub foreign: Vec<ForeignFunction>,
    /// The arrays that are known when compiling.
    pub constants: Vec<ArrayValue>,
    /// The places that can fail or print.
    pub sites: Vec<Site>,
    /// Above the id of every variable.
    pub var_count: u32,
}

impl<'a> Program<'a> {
    /// The function that a call of the program runs.
    pub fn entry(&self) -> &Function<'a> {
        self.functions.last().expect("a program has an entry point")
    }
}

/// A parameter or a result. It is flattened to one scalar, or to the address of a contiguous
/// row-major array followed by its extents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The type of the scalar or of the elements.
    pub prim: Prim,
    /// The number of dimensions, which is 0 for a scalar.
    pub rank: usize,
}

/// Host code with a name. Array parameters are lent to it. Each array result is the start of a
/// block of its own, which the caller then owns.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    /// Any text.
    pub name: &'a str,
    /// What it takes.
    pub param_slots: &'a [Slot],
    /// What it gives.
    pub result_slots: &'a [Slot],
    /// The flattened parameters.
    pub params: &'a [Var],
    /// What it does.
    pub body: Block<'a>,
    /// The flattened results, evaluated at the end of `body` and in its scope.
    pub results: &'a [Expr<'a>],
}

/// A function that the caller of a program supplies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignFunction {
    /// What it is found by.
    pub name: String,
    /// What it takes.
    pub param_slots: Vec<Slot>,
    /// What it gives.
    pub result_slots: Vec<Slot>,
}

/// Code that many threads run. On the CPU a thread is a chunk of a loop.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<'a> {
    /// A readable name, unique in the program.
    pub name: &'a str,
    /// The thread's number, an `i64`.
    pub thread: Var,
    /// The host's variables that the body reads. It assigns none of them.
    pub uses: &'a [Var],
    /// What each thread does.
    pub body: Block<'a>,
}

/// A position in [`Program::sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(pub usize);

/// A place where a program reports something. Keeping the text here leaves the generated code
/// free of it, so that moving a program within its source file does not change that code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// An [`Instr::Fail`](crate::Instr::Fail).
    Fail {
        /// What went wrong.
        fault: Fault,
        /// The types of the values.
        values: Vec<Prim>,
        /// Where the user wrote the operation.
        span: Span,
    },
    /// An [`Instr::Allocate`](crate::Instr::Allocate), at the operation that makes the array.
    Allocate(Span),
    /// An [`Instr::Print`](crate::Instr::Print).
    Print {
        /// The text, in the form that [`kenaz_ir::fill_template`] takes.
        template: String,
        /// What is shown.
        values: Vec<Slot>,
    },
}
