//! The operations.
//!
//! Note [Views are maps]
//!
//! A map's body receives an index, not an element, and reads what it needs with [`Op::Index`]. So
//! `iota`, `replicate` and `generate` are maps, and so are slices, reversals, transposes,
//! broadcasts, rotations, padding and gathers: each is a map that only reads another array. Fusion
//! inlines such a map into its readers, so no view needs an operation or a rule of its own.

use crate::{ArrayValue, Atom, Body, Fault, FunctionId, ScalarOp, SegOp, Threshold, Type, VarId, Vars};

/// What a statement computes. Sizes and indices are `i64`. "Requires" marks a precondition: see
/// Note [Checks are ordered] at [`Stage`](crate::Stage).
#[derive(Clone, Debug)]
pub enum Op {
    /// A scalar operation. Integer division requires a divisor that is not zero.
    Scalar(ScalarOp, Vec<Atom>),
    /// An array known when compiling.
    Constant(ArrayValue),
    /// An array of unspecified values. Requires sizes that are not negative.
    Unspecified(Type),
    /// An element, or a row if there are fewer indices than dimensions. Requires them in range.
    Index {
        /// The array that is read.
        array: VarId,
        /// One for each outer dimension, and at least one.
        indices: Vec<Atom>,
    },
    /// The same elements in row-major order. Requires sizes that are not negative and whose exact
    /// product is the number of elements.
    Reshape {
        /// The array that is read.
        array: VarId,
        /// The new shape, of at least one dimension.
        shape: Vec<Atom>,
    },
    /// `array` with one element or row replaced. Requires indices in range and a row of the same
    /// shape.
    Update {
        /// The destination.
        array: VarId,
        /// One for each outer dimension, and at least one.
        indices: Vec<Atom>,
        /// The new element or row.
        value: Atom,
    },
    /// `array` with a block replaced. Requires that the block lies inside it.
    UpdateSlice {
        /// The destination.
        array: VarId,
        /// The block's first index along each outer dimension. Along the others it is whole.
        start: Vec<Atom>,
        /// The block, of the same rank as `array`.
        value: VarId,
    },
    /// One array for each result of a body, which runs at every point of an index space.
    Map(Map),
    /// Folds the elements of `inputs`. Requires that they have one length, and rows shaped like
    /// the neutral element.
    Reduce {
        /// One array for each part of the monoid's element.
        inputs: Vec<VarId>,
        /// How elements combine.
        monoid: Monoid,
    },
    /// Folds each segment `offsets[s]..offsets[s + 1]` of `inputs`, into arrays of length `count`.
    /// Requires what `Reduce` does, and `count + 1` offsets that never fall and lie from 0 to the
    /// inputs' length. The operation tests the offsets' values itself, at every stage.
    ReduceSegments {
        /// One array for each part of the monoid's element.
        inputs: Vec<VarId>,
        /// A vector of any integer type.
        offsets: VarId,
        /// The number of segments. Requires that it is not negative.
        count: Atom,
        /// How elements combine.
        monoid: Monoid,
    },
    /// Gives the fold of all of `inputs`, then the arrays of its partial folds. Requires what
    /// `Reduce` does.
    Scan {
        /// One array for each part of the monoid's element.
        inputs: Vec<VarId>,
        /// How elements combine.
        monoid: Monoid,
        /// Which partial folds are kept.
        kind: ScanKind,
    },
    /// Gives the number of true elements of `keep`, then the elements of each input at those
    /// places, in order. Requires that all have one length.
    Filter {
        /// A vector of `bool`.
        keep: VarId,
        /// Any number of arrays.
        inputs: Vec<VarId>,
    },
    /// Gives the destinations with `values` written at `indices`. Requires that all indices and
    /// values have one length, and what [`Scatter`] does.
    Scatter {
        /// Where the values go.
        target: Scatter,
        /// One vector of `i64` for each indexed dimension.
        indices: Vec<VarId>,
        /// One array for each destination.
        values: Vec<VarId>,
    },
    /// A segmented operation: a kernel, or a loop when it stands inside another.
    Seg(SegOp),
    /// Whether `threshold <= value`. It stands in host code, and chooses between versions that give
    /// the same results, but for the grouping of folds.
    CmpSizeLe {
        /// What is tuned.
        threshold: Threshold,
        /// An `i64`.
        value: Atom,
    },
    /// Runs one of two bodies, which have no parameters.
    If {
        /// A `bool`.
        test: Atom,
        /// Runs when `test` is true.
        yes: Body,
        /// Runs otherwise.
        no: Body,
    },
    /// Runs `step` for each index from 0 below `count`, which may be negative, and gives the last
    /// state.
    For {
        /// The number of iterations.
        count: Atom,
        /// The first state.
        init: Vec<Atom>,
        /// From the index and a state to the next state.
        step: Body,
    },
    /// Runs `step` for as long as `test` holds, and gives the last state.
    While {
        /// The first state.
        init: Vec<Atom>,
        /// From a state to a `bool`.
        test: Body,
        /// From a state to the next state.
        step: Body,
    },
    /// Calls an earlier function.
    Call {
        /// The callee.
        function: FunctionId,
        /// One for each of its parameters.
        args: Vec<Atom>,
    },
    /// Fails unless a condition holds. It has no result.
    Check(Check),
    /// Writes a line to standard error. It has no result.
    Print {
        /// The text, in the form that [`fill_template`](crate::fill_template) takes.
        template: String,
        /// Scalars or arrays.
        values: Vec<Atom>,
    },
    /// A copy of an array in a block of its own. This and the operations below belong to the memory
    /// stage.
    ///
    /// Note [Holders and views]
    ///
    /// At that stage an array is a *view* of a block, or its *holder*. Parameters, constants, rows
    /// and the results of `Lend` are views. Every other array is a holder, and its body must free it
    /// or hand it over exactly once: as a result, as a loop's first state, to a reshape, to both
    /// sides of a branch, or as the destination that an update or a scatter overwrites. Neither it
    /// nor a view of it is used after that.
    ///
    /// The state of a loop and the result of a branch may have been handed a view, which is known
    /// only at run time. So a loop copies nothing that it only reads. Such an *uncertain* holder
    /// passes through `Own` before it is overwritten, or returned by a function or an operator.
    Copy(VarId),
    /// A view of a whole array, to hand over in its place.
    Lend(VarId),
    /// Takes over an uncertain holder, and copies it if it turns out to be a view.
    Own(VarId),
    /// The holder of a parameter that the entry point's caller has given up, and still frees.
    Adopt(VarId),
    /// Gives up a holder's block. It has no result.
    Free(VarId),
}

/// The operands of [`Op::Map`]. Requires sizes that are not negative, in `space` and in
/// `elements`, and that each result of the body has the stated shape.
#[derive(Clone, Debug)]
pub struct Map {
    /// The extent of each axis, outermost first. There is at least one.
    pub space: Vec<Atom>,
    /// The type of each result of the body, in sizes that are bound outside it. So an empty map
    /// has rows of a definite shape too.
    pub elements: Vec<Type>,
    /// From an index for each axis to an element of each array.
    pub body: Body,
}

/// An associative operator with its neutral element. An element has one or more parts, each a
/// scalar or an array. Requires that the operator's results have the neutral element's shapes.
#[derive(Clone, Debug)]
pub struct Monoid {
    /// The parts of the neutral element.
    pub neutral: Vec<Atom>,
    /// From the parts of the left element, then those of the right, to those of their combination.
    /// Its parameters have the types of `neutral`.
    pub combine: Body,
    /// Whether the operands may be swapped, as the user declared or the simplifier proved.
    pub commutative: bool,
}

/// Which partial folds a scan keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScanKind {
    /// The end that the folds start from.
    pub direction: Direction,
    /// Whether a fold covers the element at its own index.
    pub inclusion: Inclusion,
}

/// The end that a scan starts from. Either way, the operator's left operand is the earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// Each result folds a prefix.
    FromLeft,
    /// Each result folds a suffix.
    FromRight,
}

/// Whether a result of a scan covers the element at its own index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inclusion {
    /// It does.
    Inclusive,
    /// It does not, so the result at the starting end is the neutral element.
    Exclusive,
}

/// The destinations of a scatter. A write whose index is out of range in any dimension is dropped.
/// Requires that the destinations agree in their indexed dimensions, and that each value (and
/// neutral element) has the shape of what it replaces.
#[derive(Clone, Debug)]
pub struct Scatter {
    /// One array for each part of an element, and at least one.
    pub dests: Vec<VarId>,
    /// How many outer dimensions are indexed: at least one.
    pub depth: usize,
    /// What happens when writes meet.
    pub conflict: Conflict,
}

impl Scatter {
    /// Whether two threads writing at once could break [`Conflict::OneWins`], because an element
    /// spans several words.
    pub fn may_tear(&self, vars: &Vars) -> bool {
        matches!(self.conflict, Conflict::OneWins)
            && (self.dests.len() > 1 || vars[self.dests[0]].rank() > self.depth)
    }
}

/// What happens when several writes of a scatter have the same index.
#[derive(Clone, Debug)]
pub enum Conflict {
    /// One of them wins the whole element. In the interpreter it is the last.
    OneWins,
    /// The user promises that none do. If some do, the element gets an unspecified value.
    Distinct,
    /// They are folded into the old element, in any order.
    Combine(Monoid),
}

/// The operands of [`Op::Check`].
#[derive(Clone, Debug)]
pub struct Check {
    /// A `bool`.
    pub holds: Atom,
    /// What is wrong when it is false.
    pub fault: Fault,
    /// The scalars that the message shows.
    pub values: Vec<Atom>,
}
