//! What a kernel's 64-bit integers range over, as a function of its launch.

use indexmap::{IndexMap, IndexSet};
use kenaz_imp::DeviceQuery;
use kenaz_ir::ScalarOp;

use super::interval::Interval;

/// The value of each `i64` use in the typical launch.
pub(in crate::wgsl) const TYPICAL_USE: i64 = 128;

/// Only what fits 32 bits in this launch is narrowed. It is large enough to rule out such values as
/// the square or the hash of an index, which would fail the guard of most real launches.
const TYPICAL: Inputs = Inputs { uses: &|_| TYPICAL_USE, groups: [256, 4, 1], size: [64, 4, 1] };

/// What ranges depend on.
pub(in crate::wgsl) struct Inputs<'i> {
    /// The value of the use at a position.
    pub(in crate::wgsl) uses: &'i dyn Fn(usize) -> i64,
    pub(in crate::wgsl) groups: [u64; 3],
    pub(in crate::wgsl) size: [u32; 3],
}

/// The position of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Range(usize);

/// How an interval follows from a launch and from earlier ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Formula {
    Fixed(Interval),
    Use(usize),
    Thread,
    /// An id or an extent.
    Query(DeviceQuery),
    /// A unary operation has its operand twice.
    Op(ScalarOp, [Range; 2]),
    Either([Range; 2]),
    /// A counter that starts in the first range and stays below a limit in the second.
    Counter([Range; 2]),
    /// A variable's first and later values, provided that the later are no less.
    Rising([Range; 2]),
}

/// The ranges of a kernel so far, and what its narrow form demands of them.
#[derive(Default)]
pub(super) struct Ranges {
    formulas: IndexMap<Formula, Interval>,
    demands: IndexSet<(Range, Interval)>,
}

/// Decides whether a launch may run the narrow form of a kernel.
#[derive(Clone, Debug)]
pub(in crate::wgsl) struct Guard {
    formulas: Vec<Formula>,
    demands: Vec<(Range, Interval)>,
}

impl Ranges {
    pub(super) fn add(&mut self, mut formula: Formula) -> Range {
        let typical = formula.evaluate(&TYPICAL, |range| self.formulas[range.0]);
        if formula.operands().is_some_and(|operands| operands.iter().all(|&range| self.is_fixed(range))) {
            formula = Formula::Fixed(typical);
        }
        Range(self.formulas.insert_full(formula, typical).0)
    }

    pub(super) fn is_typically_in(&self, range: Range, bounds: Interval) -> bool {
        bounds.contains(self.formulas[range.0])
    }

    /// Makes the guard test something that [is typical](Self::is_typically_in).
    pub(super) fn demand(&mut self, range: Range, bounds: Interval) {
        assert!(self.is_typically_in(range, bounds), "only what is typical is demanded");
        if !self.is_fixed(range) {
            self.demands.insert((range, bounds));
        }
    }

    pub(super) fn into_guard(self) -> Guard {
        Guard { formulas: self.formulas.into_keys().collect(), demands: self.demands.into_iter().collect() }
    }

    fn is_fixed(&self, range: Range) -> bool {
        matches!(self.formulas.get_index(range.0), Some((Formula::Fixed(_), _)))
    }
}

impl Guard {
    pub(in crate::wgsl) fn admits(&self, inputs: &Inputs) -> bool {
        let mut intervals: Vec<Interval> = Vec::with_capacity(self.formulas.len());
        for formula in &self.formulas {
            intervals.push(formula.evaluate(inputs, |range| intervals[range.0]));
        }
        self.demands.iter().all(|&(range, bounds)| bounds.contains(intervals[range.0]))
    }
}

impl Formula {
    fn operands(self) -> Option<[Range; 2]> {
        match self {
            Self::Fixed(_) | Self::Use(_) | Self::Thread | Self::Query(_) => None,
            Self::Op(_, pair) | Self::Either(pair) | Self::Counter(pair) | Self::Rising(pair) => Some(pair),
        }
    }

    fn evaluate(self, inputs: &Inputs, earlier: impl Fn(Range) -> Interval) -> Interval {
        let groups = |axis: u8| i128::from(inputs.groups[usize::from(axis)]);
        let size = |axis: u8| i128::from(inputs.size[usize::from(axis)]);
        let threads = |axis| groups(axis) * size(axis);
        let (below, exactly) = (|end| Interval::new(0, end - 1), |value| Interval::new(value, value));
        match self {
            Self::Fixed(interval) => interval,
            Self::Use(position) => exactly((inputs.uses)(position).into()),
            Self::Thread => below((0..3).map(threads).fold(1, i128::saturating_mul)),
            Self::Query(DeviceQuery::GroupId(axis)) => below(groups(axis)),
            Self::Query(DeviceQuery::LocalId(axis)) => below(size(axis)),
            Self::Query(DeviceQuery::GlobalId(axis)) => below(threads(axis)),
            Self::Query(DeviceQuery::LocalSize(axis)) => exactly(size(axis)),
            Self::Query(DeviceQuery::GlobalSize(axis)) => exactly(threads(axis)),
            Self::Query(_) => Interval::ANY,
            Self::Op(op, [a, b]) => Interval::of_operation(op, earlier(a), earlier(b)),
            Self::Either([a, b]) => earlier(a).or(earlier(b)),
            Self::Counter([start, end]) => earlier(start).up_to(earlier(end)),
            Self::Rising([first, later]) => earlier(first).rising_to(earlier(later)),
        }
    }
}
