//! The cost model, and the limits that keep fusion and its output about linear in size.
//!
//! The unit is one addition on one element of a vectorised loop. The prices are estimates for a
//! CPU. Sizes are mostly unknown when compiling, so only their ratios decide anything.

use std::num::Saturating;

use kenaz_ir::{Atom, Prim, ScalarOp};

/// A price, or a number of evaluations.
pub(super) type Cost = Saturating<u128>;

pub(super) const ZERO: Cost = Saturating(0);
pub(super) const ONE: Cost = Saturating(1);

/// Reading one scalar from memory.
pub(super) const LOAD: Cost = Saturating(4);
/// Writing one scalar to a new array.
const STORE: Cost = Saturating(12);
/// Writing one scalar to a row or a tile that stays in the cache, with its share of the halo.
pub(super) const STORE_LOCAL: Cost = Saturating(8);
/// Allocating an array and starting a kernel to fill it.
const LAUNCH: Cost = Saturating(4096);
/// Writing one scalar to an array inside a kernel, which keeps the kernel from running as vectors.
const STORE_IN_KERNEL: Cost = Saturating(128);
/// Allocating an array inside a kernel.
const ALLOCATE_IN_KERNEL: Cost = Saturating(4096);

const DIVIDE: Cost = Saturating(8);
const MATH_FUNCTION: Cost = Saturating(32);
pub(super) const CALL: Cost = Saturating(256);
/// The arithmetic on indices that a map may do and still be as cheap as the read that it replaces.
pub(super) const FREE_ADDRESSING: Cost = Saturating(24);
/// What one more copy of a body adds to compile time and code size, in evaluations of it.
pub(super) const EXTRA_COPY: Cost = Saturating(8);

/// The extent of an axis whose size is unknown.
const ASSUMED_EXTENT: Cost = Saturating(4096);
/// The iterations of a loop whose count is unknown. It exceeds the assumed extent because work
/// that moves from a kernel into a loop loses its threads and lanes.
pub(super) const ASSUMED_ITERATIONS: Cost = Saturating(4 * 4096);
/// How much more often a gather is taken to read an element than the sizes suggest: a small table
/// may serve any number of lookups.
pub(super) const GATHER_REUSE: Cost = Saturating(16);

/// The most copies of an inlined body, beyond one for each place that reads it.
pub(super) const MAX_EXTRA_COPIES: usize = 64;
/// The most branches and loops around an inlined body. Later passes recurse this deep.
pub(super) const MAX_NESTING: u32 = 24;
/// The most maps and reductions in one kernel. Their results are all alive at once.
pub(super) const MAX_MEMBERS: usize = 16;
/// The most rounds in which extraction tries to improve its first plan.
pub(super) const IMPROVEMENT_ROUNDS: usize = 3;
/// The steps that those rounds may take for one body, beyond [`STEPS_PER_STATEMENT`].
pub(super) const IMPROVEMENT_STEPS: usize = 20_000;
/// What each statement adds to that allowance.
pub(super) const STEPS_PER_STATEMENT: usize = 8;

/// Where a statement runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Host,
    Kernel,
}

/// Making a new array of `scalars` scalars.
pub(super) fn store(scalars: Cost, place: Place) -> Cost {
    match place {
        Place::Host => LAUNCH + scalars * STORE,
        Place::Kernel => ALLOCATE_IN_KERNEL + scalars * STORE_IN_KERNEL,
    }
}

/// Copying an array so that it can be updated. It counts twice, because what is read ahead of an
/// update is often far smaller than the destination, and unknown sizes hide that.
pub(super) fn copy(scalars: Cost, place: Place) -> Cost {
    Saturating(2) * (store(scalars, place) + scalars * LOAD)
}

/// One scalar operation on operands of type `prim`.
pub(super) fn scalar(op: ScalarOp, prim: Prim) -> Cost {
    match op {
        ScalarOp::Math(_) => MATH_FUNCTION,
        ScalarOp::Rem if prim.is_float() => MATH_FUNCTION,
        ScalarOp::Div | ScalarOp::Rem | ScalarOp::Sqrt => DIVIDE,
        _ => ONE,
    }
}

/// The number of points in an index space.
pub(super) fn points(space: &[Atom]) -> Cost {
    space.iter().map(|&extent| known(extent).unwrap_or(ASSUMED_EXTENT)).product()
}

/// The value of a constant count. It is at least 1, so that no choice is ever free.
pub(super) fn known(count: Atom) -> Option<Cost> {
    count.as_int().map(|count| Saturating(count.max(1).unsigned_abs()))
}

/// How often something runs for each evaluation of the statement around it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frequency {
    iterations: Cost,
    /// Each is taken half of the time.
    branches: u32,
}

impl Frequency {
    pub(super) const ONCE: Self = Self { iterations: ONE, branches: 0 };

    pub(super) fn repeated(self, iterations: Cost) -> Self {
        Self { iterations: self.iterations * iterations, ..self }
    }

    pub(super) fn in_branch(self) -> Self {
        Self { branches: self.branches + 1, ..self }
    }

    /// `cost` at this frequency.
    pub(super) fn of(self, cost: Cost) -> Cost {
        Saturating((cost * self.iterations).0.checked_shr(self.branches).unwrap_or(0))
    }
}

pub(super) fn count(items: usize) -> Cost {
    Saturating(items as u128)
}
