//! The index arithmetic of stencils, in plain operations.
//!
//! An offset is first reduced to one that crosses at most one edge. That may take a division, but only
//! on an axis shorter than the offset, and it does not involve the index. The index then passes only
//! through sums, limits and choices, so lanes with one offset never disagree on a branch.

use kenaz_ir::{Edge, ScalarOp, StencilOp, Stmt, VarId};

use super::Lowering;
use crate::{Builder, Expr};

/// What the code that is being emitted may assume of a scalar statement.
#[derive(Clone, Copy)]
pub(super) enum Assumption {
    /// A step, or a test of one, stays inside its axis.
    Inside,
    /// It already has its value.
    Defined,
}

impl<'a> Lowering<'a, '_> {
    /// Runs `fill`, where each of `boundaries` that is a step becomes a sum, and each that is a
    /// `stays_inside` becomes true. The caller makes sure that they do stay inside.
    pub fn assuming_inside<R>(&self, boundaries: &[VarId], fill: impl FnOnce() -> R) -> R {
        self.assuming(boundaries, Assumption::Inside, fill)
    }

    /// Emits `stmts` now, and leaves them out wherever `fill` emits the body that they belong to. Their
    /// results must be scalars.
    pub fn hoisting<R>(&self, stmts: &[&Stmt], fill: impl FnOnce() -> R) -> R {
        self.statements(stmts.iter().copied());
        self.omitting(&stmts.iter().map(|stmt| stmt.results[0]).collect::<Vec<_>>(), fill)
    }

    /// Runs `fill` without the statements that bind these scalars, which the caller
    /// [defines](Self::define).
    pub fn omitting<R>(&self, scalars: &[VarId], fill: impl FnOnce() -> R) -> R {
        self.assuming(scalars, Assumption::Defined, fill)
    }

    fn assuming<R>(&self, vars: &[VarId], assumption: Assumption, fill: impl FnOnce() -> R) -> R {
        let mut new = vars.to_vec();
        new.retain(|var| !self.assumptions.borrow().contains_key(var));
        self.assumptions.borrow_mut().extend(new.iter().map(|&var| (var, assumption)));
        let result = fill();
        new.iter().for_each(|var| _ = self.assumptions.borrow_mut().remove(var));
        result
    }
}

/// The value of a step or of its test, where it stays inside.
pub(super) fn inside<'a>(b: &Builder<'a>, op: ScalarOp, operands: &[Expr<'a>]) -> Expr<'a> {
    match op {
        ScalarOp::Stencil(StencilOp::Step(_)) => b.add(operands[0], operands[1]),
        ScalarOp::Stencil(StencilOp::StaysInside) => b.all([]),
        _ => panic!("`{}` meets no boundary", op.name()),
    }
}

pub(super) fn expand<'a>(b: &Builder<'a>, op: StencilOp, operands: &[Expr<'a>]) -> Expr<'a> {
    match (op, operands) {
        (StencilOp::LimitOffset, &[offset, radius]) => {
            let radius = b.bind(b.max(radius, 0));
            b.max(b.min(offset, radius), b.sub(0, radius))
        }
        (StencilOp::StaysInside, &[index, offset, extent]) => {
            // From an index that is not negative, a sum can only wrap to a negative one.
            let target = b.bind(b.add(index, offset));
            b.all([index, target].into_iter().flat_map(|at| [b.le(0, at), b.lt(at, extent)]))
        }
        (StencilOp::Step(edge), &[index, offset, extent]) => {
            let extent = b.bind(b.max(extent, 1));
            let last = b.bind(b.sub(extent, 1));
            let start = b.bind(b.max(b.min(index, last), 0));
            match edge {
                Edge::Clamp => clamp(b, start, offset, last),
                Edge::Mirror => mirror(b, start, offset, last),
                Edge::Wrap => wrap(b, start, offset, extent),
            }
        }
        _ => unreachable!("a verified operation has its operands"),
    }
}

fn clamp<'a>(b: &Builder<'a>, start: Expr<'a>, offset: Expr<'a>, last: Expr<'a>) -> Expr<'a> {
    let below_end = |forward| b.add(b.min(start, b.sub(last, forward)), offset);
    match offset.as_int() {
        Some(0..) => below_end(offset),
        Some(_) => b.max(b.add(start, offset), 0),
        None => b.max(below_end(b.max(offset, 0)), 0),
    }
}

fn mirror<'a>(b: &Builder<'a>, start: Expr<'a>, offset: Expr<'a>, last: Expr<'a>) -> Expr<'a> {
    // The period is `2 * last`, which may not fit.
    let offset = reduced(b, offset, last, || {
        let half = b.bind(b.max(last, 1));
        let rest = b.bind(b.rem(offset, half));
        let is_even = b.eq(b.and(b.div(offset, half), 1), 0);
        b.select(is_even, rest, b.select(b.lt(offset, 0), b.add(rest, last), b.sub(rest, last)))
    });
    let target = b.bind(b.add(start, offset));
    let passes_end = b.lt(b.sub(last, b.max(offset, 0)), start);
    let within_end = b.select(b.lt(target, 0), b.sub(0, target), target);
    b.select(passes_end, b.sub(b.add(last, last), target), within_end)
}

fn wrap<'a>(b: &Builder<'a>, start: Expr<'a>, offset: Expr<'a>, extent: Expr<'a>) -> Expr<'a> {
    let offset = reduced(b, offset, extent, || b.rem(offset, extent));
    // Going backwards, the sum cannot overflow.
    let backwards = b.bind(b.select(b.lt(0, offset), b.sub(offset, extent), offset));
    let target = b.bind(b.add(start, backwards));
    b.select(b.lt(target, 0), b.add(target, extent), target)
}

/// `offset` if it lies in `-bound..=bound`, and otherwise `far`.
fn reduced<'a>(
    b: &Builder<'a>,
    offset: Expr<'a>,
    bound: Expr<'a>,
    far: impl FnOnce() -> Expr<'a>,
) -> Expr<'a> {
    let (above, below) = (b.lt(bound, offset), b.lt(offset, b.sub(0, bound)));
    let is_far = offset.as_int().map_or(b.or(above, below), |offset| if offset < 0 { below } else { above });
    if is_far.as_int() == Some(0) {
        return offset;
    }
    let result = b.declare(offset);
    b.when(is_far, || b.assign(result, far()));
    b.bind(result)
}
