//! Whether a map is factored, and how often each of its statements then runs.

use kenaz_imp::Expr;
use kenaz_ir::{Atom, Body, Op, ScalarOp, SegOp, Stmt, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::lower::plan::{Lanes, own_work};

/// The longest axis that is unrolled.
const MOST_COPIES: i64 = 16;
/// The least work that the copies must share, and the most that they may add up to.
const LEAST_SHARED_WORK: i64 = 16;
const MOST_COPIED_WORK: i64 = 1024;
/// A body with more work than this for each read hides the cost of its divisions, and needs its lanes
/// however short the runs are.
const MOST_WORK_PER_READ: i64 = 16;

pub(in crate::lower) struct Factors<'o> {
    pub(super) unrolled: Option<Unrolled>,
    pub(super) division: Option<Division<'o>>,
    /// All but those of the division, in order.
    stmts: Vec<(Tier, &'o Stmt)>,
}

#[derive(Clone, Copy)]
pub(super) struct Unrolled {
    pub(super) axis: usize,
    pub(super) extent: i64,
}

/// The last index, divided by a value from outside the map.
pub(super) struct Division<'o> {
    pub(super) divisor: Atom,
    pub(super) quotient: Option<VarId>,
    pub(super) remainder: VarId,
    /// Those that bind the two. No check comes before them.
    pub(super) stmts: Vec<&'o Stmt>,
}

/// What a statement runs once for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    /// A run, which is a whole row if there is no division.
    Run,
    Column,
    /// An index along the unrolled axis.
    Copy,
}

impl<'o> Factors<'o> {
    /// `map` runs in `lanes`, so its elements are scalars, and it neither prints nor allocates.
    pub(in crate::lower) fn of(vars: &Vars, map: &'o SegOp, lanes: Lanes) -> Option<Self> {
        let mut steps = |op: &Op| matches!(op, Op::Scalar(ScalarOp::Stencil(_), _));
        if map.elements.is_empty() || map.body.stmts.iter().any(|stmt| stmt.op.any(&mut steps)) {
            return None;
        }
        let outer = map.space[..map.space.len() - 1].iter().enumerate();
        let short_axes = outer.filter_map(|(axis, extent)| {
            let extent = i64::try_from(extent.as_int()?).ok()?;
            (2..=MOST_COPIES).contains(&extent).then_some(Unrolled { axis, extent })
        });
        let with = |unrolled| Self::new(vars, &map.body, unrolled, Division::of(vars, &map.body, lanes));
        let unrolled = short_axes.map(|axis| with(Some(axis))).find(|factors| factors.shares_work(vars));
        unrolled.or_else(|| Some(with(None)).filter(|factors| factors.division.is_some()))
    }

    fn new(vars: &Vars, body: &'o Body, unrolled: Option<Unrolled>, division: Option<Division<'o>>) -> Self {
        let mut tiers = FxHashMap::from_iter([(body.params[body.params.len() - 1], Tier::Column)]);
        tiers.extend(unrolled.map(|unrolled| (body.params[unrolled.axis], Tier::Copy)));
        tiers.extend(division.as_ref().map(|division| (division.remainder, Tier::Column)));
        let divides = |stmt| division.iter().flat_map(|d| &d.stmts).any(|&own| std::ptr::eq(own, stmt));

        let (mut stmts, mut protected) = (Vec::new(), Tier::Run);
        for stmt in body.stmts.iter().filter(|&stmt| !divides(stmt)) {
            let mut tier = match &stmt.op {
                Op::Scalar(op, operands) if !op.divides(vars.prim(operands[0])) => Tier::Run,
                // See Note [Checks are ordered].
                Op::Scalar(..) | Op::Index { .. } | Op::Check(_) => protected,
                // Outside the lanes, a fold would group its elements differently.
                _ => protected.max(Tier::Column),
            };
            stmt.for_each_use(vars, &mut |var| tier = tiers.get(&var).map_or(tier, |&own| own.max(tier)));
            tiers.extend(stmt.results.iter().flat_map(|&var| vars.with_sizes(var)).map(|var| (var, tier)));
            if stmt.op.contains_check() {
                protected = tier;
            }
            stmts.push((tier, stmt));
        }
        Self { unrolled, division, stmts }
    }

    fn shares_work(&self, vars: &Vars) -> bool {
        let [shared, own] = [Tier::Column, Tier::Copy].map(|tier| work(vars, self.at(tier)));
        shared >= own.max(LEAST_SHARED_WORK) && own * self.copies() <= MOST_COPIED_WORK
    }

    pub(super) fn at(&self, wanted: Tier) -> impl Iterator<Item = &'o Stmt> {
        self.stmts.iter().filter(move |&&(tier, _)| tier == wanted).map(|&(_, stmt)| stmt)
    }

    pub(super) fn copies(&self) -> i64 {
        self.unrolled.map_or(1, |unrolled| unrolled.extent)
    }

    /// The indices along all axes but the last, from those along the ones that are not unrolled.
    pub(super) fn outer_indices<'a>(&self, others: &[Expr<'a>], copy: i64) -> Vec<Expr<'a>> {
        let mut indices = others.to_vec();
        self.unrolled.inspect(|unrolled| indices.insert(unrolled.axis, copy.into()));
        indices
    }
}

impl<'o> Division<'o> {
    fn of(vars: &Vars, body: &'o Body, lanes: Lanes) -> Option<Self> {
        let column = Atom::from(*body.params.last()?);
        let dividing = |wanted: ScalarOp| {
            let unchecked = body.stmts.iter().take_while(|stmt| !stmt.op.contains_check());
            unchecked.filter_map(move |stmt| match &stmt.op {
                Op::Scalar(op, operands) if *op == wanted && operands[0] == column => {
                    Some((operands[1], stmt))
                }
                _ => None,
            })
        };
        let mut inner = FxHashSet::default();
        body.for_each_binder(vars, &mut |var| _ = inner.insert(Atom::from(var)));
        let may_fill_lanes = |divisor: Atom| divisor.as_int().is_none_or(|run| run >= lanes.register.into());
        let (divisor, remainder) = dividing(ScalarOp::Rem)
            .find(|&(divisor, _)| !inner.contains(&divisor) && may_fill_lanes(divisor))?;
        let quotient = dividing(ScalarOp::Div).find(|&(other, _)| other == divisor).map(|(_, stmt)| stmt);
        let stmts: Vec<_> = quotient.into_iter().chain([remainder]).collect();

        let (moving, mut reads) = (body.dependents(vars, &remainder.results), 0);
        body.for_each_stmt(&mut |stmt| {
            reads += i64::from(matches!(stmt.op, Op::Index { .. }) && moving.contains(&stmt.results[0]));
        });
        let other_work = work(vars, &body.stmts) - work(vars, stmts.iter().copied());
        (reads > 0 && other_work <= MOST_WORK_PER_READ * (reads + 1)).then(|| Self {
            divisor,
            quotient: quotient.map(|stmt| stmt.results[0]),
            remainder: remainder.results[0],
            stmts,
        })
    }
}

/// The work of some statements at any depth, each counted once.
fn work<'s>(vars: &Vars, stmts: impl IntoIterator<Item = &'s Stmt>) -> i64 {
    let mut work = 0;
    for stmt in stmts {
        work += own_work(vars, &stmt.op);
        stmt.op.for_each_body(|body| body.for_each_stmt(&mut |stmt| work += own_work(vars, &stmt.op)));
    }
    work
}
