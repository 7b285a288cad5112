//! The cost model, and the limits that keep fusion and its output about linear in size.
//!
//! The unit is one addition on one element of a vectorised loop. Sizes are mostly unknown when
//! compiling, so only ratios decide anything. What differs between targets is in [`Machine`].

use std::num::Saturating;

use kenaz_ir::{Atom, Prim, ScalarOp};

use super::TargetKind;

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
pub(super) const ALLOCATE_IN_KERNEL: Cost = Saturating(4096);
/// Writing one scalar to a row that stays in the cache or in local memory.
const STORE_IN_TILE: Cost = Saturating(4);
/// Writing one scalar between the passes of a distributed nest, which is too large for any cache.
const STORE_BETWEEN_PASSES: Cost = Saturating(64);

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

/// The most light statements that each piece of a distributed nest repeats for one value.
pub(super) const MAX_REPEATED: usize = 24;
/// The most copies of checks that distributing one nest may make.
pub(super) const MAX_REPEATED_CHECKS: usize = 256;
/// The most axes of a nest that has versions. Each level has versions of all those inside it.
pub(super) const MAX_AXES: usize = 12;
/// The most branches that go around a version of a nest.
pub(super) const GUARD_NESTING: usize = 4;
/// An operation with no more points than this is not worth taking out of a fold.
pub(super) const FEW_POINTS: Cost = Saturating(64);
/// The elements from which an array between the passes of a nest rules out distribution, if the
/// nest has no operand or result as large.
pub(super) const MEMORY_LIMIT: i64 = 1 << 27;
/// The points along its own axes from which a tile is not mostly padding.
pub(super) const FULL_TILE: i64 = 32;

/// The first read of a scalar by a nest, next to the ones that its neighbours read.
pub(super) const LOAD_FROM_MEMORY: Cost = Saturating(12);
/// Writing a scalar of a nest's result in the same way.
pub(super) const STORE_TO_MEMORY: Cost = Saturating(16);
/// Reading or writing a scalar that is in the cache or in local memory.
pub(super) const CACHED_ACCESS: Cost = Saturating(2);
/// How much more a strided access costs in wide rows, where each has a cache line to itself.
pub(super) const WIDE_STRIDE: Cost = Saturating(4);
/// How much faster the arithmetic of a fold runs in register tiles, whose sums do not wait for each other.
pub(super) const TILE_SPEEDUP: Cost = Saturating(2);
/// The extent of an axis, or the iterations of a loop, that no scenario gives.
pub(super) const OTHER_EXTENT: Cost = Saturating(16);

/// Sizes at which the versions of a nest are priced.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scenario {
    pub(super) rows: Cost,
    pub(super) width: Cost,
}

pub(super) const SHORT_ROWS: Scenario = Scenario { rows: Saturating(1 << 26), width: Saturating(4) };
pub(super) const MANY_ROWS: Scenario = Scenario { rows: Saturating(1 << 18), width: Saturating(1 << 12) };
pub(super) const FEW_ROWS: Scenario = Scenario { rows: Saturating(2), width: Saturating(1 << 28) };
/// Where the number of rows is also their length, few rows are this fraction of the machine's threads.
pub(super) const FEW_SQUARE_ROWS: Cost = Saturating(16);

/// What the versions of a nest cost on one kind of target. It describes a large machine of that kind,
/// since no version may depend on the number of threads. `kenaz-measure versions` shows where the
/// thresholds belong.
#[derive(Debug)]
pub(super) struct Machine {
    /// Whether its threads are the vector lanes of cores.
    pub(super) has_lanes: bool,
    /// The threads or lanes that keep it busy.
    pub(super) threads: Cost,
    /// The workgroups or cache tiles that do.
    pub(super) groups: Cost,
    /// The fewest threads or lanes that a row of a group takes up.
    pub(super) lanes: Cost,
    /// What each operation on such a row adds, in barriers or in a fold across lanes.
    pub(super) row_overhead: Cost,
    /// Reading or writing a scalar when the neighbouring threads or lanes are in other short rows.
    pub(super) strided_access: Cost,
    /// How long the start of a kernel takes, in additions by one thread.
    start: Cost,
    /// Where a thread keeps the arrays that it makes.
    pub(super) rows_of_a_thread: Place,
    /// The default length from which a row is too wide for one thread or lane.
    pub(super) wide_row: i64,
    /// The default length from which a row is worth sharing among groups.
    pub(super) long_row: i64,
    /// The default number of rows from which tiles beat sharing out each fold.
    pub(super) tiled_rows: i64,
}

const CPU: Machine = Machine {
    has_lanes: true,
    threads: Saturating(2048),
    groups: Saturating(32),
    lanes: Saturating(16),
    row_overhead: Saturating(128),
    strided_access: Saturating(24),
    start: Saturating(1024),
    rows_of_a_thread: Place::Tile,
    wide_row: 64,
    long_row: 1 << 16,
    tiled_rows: 64,
};

const GPU: Machine = Machine {
    has_lanes: false,
    threads: Saturating(1 << 16),
    groups: Saturating(256),
    lanes: ONE,
    row_overhead: Saturating(16),
    strided_access: Saturating(48),
    start: Saturating(1024),
    rows_of_a_thread: Place::Kernel,
    wide_row: 32,
    long_row: 1 << 10,
    tiled_rows: 1 << 12,
};

impl TargetKind {
    pub(super) fn machine(self) -> &'static Machine {
        match self {
            Self::Cpu => &CPU,
            Self::Gpu => &GPU,
        }
    }
}

impl Machine {
    /// Starting a kernel, while all threads wait.
    pub(super) fn launch(&self) -> Cost {
        self.start * self.threads
    }

    /// The price up to which a faster version, at `least`, is not worth its code.
    pub(super) fn tolerated(&self, least: Cost) -> Cost {
        least + least / Saturating(8) + Saturating(4) * self.launch()
    }
}

/// Where a statement runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Host,
    /// In one thread or lane.
    Kernel,
    /// In a row of a nest that is kept in the cache or in local memory.
    Tile,
    /// In a row of a nest that will be distributed.
    Flat,
}

/// Making a new array of `scalars` scalars.
pub(super) fn store(scalars: Cost, place: Place) -> Cost {
    match place {
        Place::Host => LAUNCH + scalars * STORE,
        Place::Kernel => ALLOCATE_IN_KERNEL + scalars * STORE_IN_KERNEL,
        Place::Tile => scalars * STORE_IN_TILE,
        Place::Flat => scalars * STORE_BETWEEN_PASSES,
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

/// The power of two whose `degree`th power comes closest to `points` from below.
pub(super) fn root(points: Cost, degree: u32) -> Cost {
    Saturating(1 << (points.0.ilog2() / degree.max(1)))
}

pub(super) fn as_size(count: Cost) -> i64 {
    count.0.try_into().unwrap_or(i64::MAX)
}
