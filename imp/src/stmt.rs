//! Statements.

use kenaz_ir::Span;

use crate::{DeviceOp, Expr, Kernel, SiteId, Var};

/// Statements that run in order. What one declares is in scope until the end of the block.
pub type Block<'a> = &'a [Stmt<'a>];

/// An instruction and the place in the user's source that it came from.
#[derive(Clone, Copy, Debug)]
pub struct Stmt<'a> {
    /// What happens.
    pub instr: Instr<'a>,
    /// Where the user wrote it.
    pub span: Span,
}

/// What a statement does. Indices, counts and sizes are `i64`, in elements.
#[derive(Clone, Copy, Debug)]
pub enum Instr<'a> {
    /// Declares a variable that never changes.
    Let(Var, Expr<'a>),
    /// Declares a variable that [`Assign`](Self::Assign) may change, with its first value.
    Declare(Var, Expr<'a>),
    /// Changes a variable.
    Assign(Var, Expr<'a>),
    /// Writes a scalar, or the lanes of a vector in a row. Where lanes write to one place, the
    /// last wins.
    Store {
        /// The address.
        memory: Var,
        /// The distance from it.
        index: Expr<'a>,
        /// What is written.
        value: Expr<'a>,
        /// Whether to keep it in the cache.
        hint: StoreHint,
    },
    /// Writes the lanes of a vector where a mask is true, in order. Only the vectoriser makes one.
    StoreMasked {
        /// The address, which may be null.
        memory: Var,
        /// The distance from it of a row of elements, or a vector with the distance of each.
        index: Expr<'a>,
        /// A vector.
        value: Expr<'a>,
        /// As wide as `value`.
        mask: Expr<'a>,
    },
    /// Writes the values of the active lanes where `keep` holds, in order, from one index. It may
    /// overwrite as many elements as there are lanes.
    Compress {
        /// The address.
        memory: Var,
        /// The distance from it, which is the same in every lane.
        index: Expr<'a>,
        /// What is written.
        value: Expr<'a>,
        /// A `bool`.
        keep: Expr<'a>,
    },
    /// Starts to fetch the cache line at an index from an address, which may be out of range.
    /// Among lanes, only the first lane's is fetched.
    Prefetch(Var, Expr<'a>),
    /// Orders this thread's streaming stores before all of its later stores.
    StoreFence,
    /// CPU only, and outside [`Lanes`](Self::Lanes): stops the program if its call has been cancelled.
    Poll,
    /// Copies elements between two addresses. The ranges are equal or do not overlap.
    Copy {
        /// The address written.
        to: Expr<'a>,
        /// The address read.
        from: Expr<'a>,
        /// The number of elements.
        count: Expr<'a>,
    },
    /// Runs one of two blocks.
    If {
        /// A `bool`.
        test: Expr<'a>,
        /// Runs when `test` is true.
        yes: Block<'a>,
        /// Runs otherwise.
        no: Block<'a>,
    },
    /// Runs `body` for `index = start, start + step, ...` while `index < end`. The bounds are
    /// evaluated once, and the index does not wrap.
    For {
        /// Declared by the loop.
        index: Var,
        /// The first index.
        start: Expr<'a>,
        /// The limit.
        end: Expr<'a>,
        /// Positive.
        step: i64,
        /// Runs for each index.
        body: Block<'a>,
    },
    /// Repeats: run `head`, leave unless `test` holds, run `body`.
    ///
    /// `state` is out of scope after the loop, so `head` copies what is wanted there to outer
    /// variables. A lane that has left the loop therefore need not keep its state, and state that
    /// all remaining lanes agree on stays a scalar.
    While {
        /// Variables that the loop may assign, with their first values.
        state: &'a [(Var, Expr<'a>)],
        /// What it declares is in scope in `test` and `body`.
        head: Block<'a>,
        /// A `bool`.
        test: Expr<'a>,
        /// Runs each time that `test` holds.
        body: Block<'a>,
    },
    /// Runs `body` for `count` lanes in lockstep: each statement finishes in all active lanes
    /// before the next starts. Variables declared inside have a value for each lane. One declared
    /// outside may be assigned only a value that all lanes agree on. The vectoriser turns the
    /// block into vector code. It holds no other `Lanes`, and no `Scratch`, `Copy`, `Call`, `Print`,
    /// `Launch` or `InTurn` outside an [`EachLane`](Self::EachLane). An `Allocate` or a `Free` happens
    /// once for all lanes, which agree on its operands.
    Lanes {
        /// The lane's number, an `i64` declared by the block.
        lane: Var,
        /// A power of two. With 1 the result is scalar code.
        count: u16,
        /// What each lane does.
        body: Block<'a>,
    },
    /// Inside [`Lanes`](Self::Lanes): runs a block for one active lane after another. It assigns
    /// no variable declared outside it.
    EachLane(Block<'a>),
    /// Declares the address of a small block with unspecified contents, aligned to 64 bytes, that
    /// lasts until the end of the enclosing block.
    Scratch(Var, u32),
    /// Declares the address of a new block, aligned to 64 bytes unless it is a result's.
    Allocate {
        /// Declared by the statement.
        memory: Var,
        /// The extents, whose product is the number of elements. None is negative. A product
        /// that overflows, and exhausted memory, are failures.
        shape: &'a [Expr<'a>],
        /// What the block holds at first.
        contents: Contents,
        /// Which result of the entry point the block is certain to become, if any. The caller's
        /// own buffer may then serve.
        result: Option<usize>,
        /// Where a failure is reported.
        site: SiteId,
    },
    /// Gives up the block that starts at an address.
    Free(Expr<'a>),
    /// Stops the program with the fault of a site, and these scalars as its values. Among lanes,
    /// it reports those of one that is active.
    Fail(SiteId, &'a [Expr<'a>]),
    /// Prints the template of a site, with values flattened as its slots describe.
    Print(SiteId, &'a [Expr<'a>]),
    /// Calls a function, and fails if it does. Arguments and results are flattened as by
    /// [`Slot`](crate::Slot). Array arguments are lent, and array results are new blocks.
    Call {
        /// What is called.
        callee: Callee,
        /// The flattened arguments.
        args: &'a [Expr<'a>],
        /// Declared by the statement.
        results: &'a [Var],
    },
    /// Host code only: runs a map kernel for each thread number below `threads`. The CPU starts
    /// them in increasing order, and waits for them. A device does neither.
    Launch {
        /// What each thread does.
        kernel: &'a Kernel<'a>,
        /// How many there are.
        threads: Expr<'a>,
        /// A `bool`: whether the work repays waking other cores. It never changes a result.
        parallel: Expr<'a>,
    },
    /// Kernel code only: runs a block after that of every lower thread has finished, and sees what
    /// they wrote. If one thread of a kernel reaches it, each must, exactly once.
    InTurn(Block<'a>),
    /// An instruction that only a device has.
    Device(&'a DeviceOp<'a>),
}

/// Whether a store should pass through the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreHint {
    /// It should.
    Cached,
    /// It need not. Where all lanes are active and write in a row, the first lane's address is
    /// aligned to the size of the row or to 64 bytes, whichever is less. The writer runs
    /// [`Instr::StoreFence`] before another thread reads.
    Streaming,
    /// It should, and other threads may write the same place in the same way. One of them wins.
    Colliding,
}

/// What a new block holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Any bytes. Reading them is not undefined behaviour, except as `bool`.
    Unspecified,
    /// Zeros.
    Zeros,
}

/// The function that [`Instr::Call`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// A position in [`Program::functions`](crate::Program::functions).
    Defined(usize),
    /// A position in [`Program::foreign`](crate::Program::foreign).
    Foreign(usize),
}
