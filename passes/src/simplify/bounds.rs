//! Tests an affine index once, ahead of its loop, at the corners of the index space.
//!
//! Every iteration of a map or a counted loop runs, so the check fails ahead of the loop exactly when
//! it would have failed inside.
//!
//! ```text
//! for n |j| {                               check n <= 0 || 0 <= start < len
//!   check 0 <= start + j < len        =>    check n <= 0 || 0 <= start + (n - 1) < len
//!   xs[start + j] }                         for n |j| { xs[start + j] }
//! ```
//!
//! Note [Corners and wrapping]
//!
//! Let `first` be in range, and let the index move by `stride` for `n - 1` steps. If the product
//! `reach = stride * (n - 1)` fits an `i64`, then `first + reach` either is exact or wraps to a negative
//! number. So if it is in range too, all between is. If the product does not fit, some index is out of
//! range, because two that are in range differ by exactly `stride`. That case gets a check of its own,
//! which reports the index as `i64::MAX`.

use kenaz_ir::ScalarOp::{Add, And, Eq, Le, Lt, Mul, MulHigh, Neg, Or, Shr, Sub};
use kenaz_ir::{Atom, Check, Fault, Prim, Scalar};

use super::facts::Expr;
use super::hoist::Loop;
use super::walk::Simplifier;

/// Each axis along which an index moves doubles its checks.
const MAX_AXES: usize = 3;

/// How many operations an index may consist of.
const MAX_OPERATIONS: usize = 16;

/// What a check means: `excuse || 0 <= index < len`.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    excuse: Atom,
    index: Atom,
    len: Atom,
    /// The number of axes that the check has already left.
    axes: usize,
}

/// `first`, plus each of a loop's indices times its stride. All is invariant, and wraps.
struct Affine {
    first: Atom,
    strides: Vec<Atom>,
}

const TRUE: Atom = Atom::Const(Scalar::from_bits(Prim::Bool, 1));

impl Simplifier {
    /// Recognises a check that holds exactly when the index that it reports is in range.
    pub(super) fn as_bounds(&mut self, check: &Check) -> Option<Bounds> {
        let (Fault::IndexOutOfRange, &[index, len]) = (&check.fault, &check.values[..]) else { return None };
        let are_sizes = check.values.iter().all(|&value| self.prim(value) == Prim::I64);
        (check.holds != TRUE && are_sizes && self.in_range(index, len) == check.holds).then_some(Bounds {
            excuse: Atom::Const(false.into()),
            index,
            len,
            axes: 0,
        })
    }

    fn in_range(&mut self, index: Atom, len: Atom) -> Atom {
        let sides = [self.scalar(Le, &[Atom::size(0), index]), self.scalar(Lt, &[index, len])];
        self.scalar(And, &sides)
    }

    /// Emits checks that imply `bounds` in every iteration, if the index is affine.
    pub(super) fn hoist_bounds(&mut self, from: &Loop, bounds: Bounds, check: &Check) -> bool {
        let outside = [bounds.excuse, bounds.len].map(|value| self.outside(from, value));
        let (Some(space), [Some(excuse), Some(len)]) = (from.space, outside) else { return false };
        let Some(Affine { first, strides }) =
            self.affine(from, space.len(), bounds.index, &mut { MAX_OPERATIONS })
        else {
            return false;
        };
        let moving: Vec<_> =
            strides.into_iter().zip(space).filter(|&(stride, _)| stride != Atom::size(0)).collect();
        let axes = bounds.axes + moving.len();
        if axes > MAX_AXES {
            return false;
        }
        let is_empty = self.is_empty(space);
        let excuse = self.scalar(Or, &[is_empty, excuse]);
        let require = |this: &mut Self, index: Atom, shown: Atom| {
            let in_range = this.in_range(index, len);
            let holds = this.scalar(Or, &[excuse, in_range]);
            let check = Check { holds, fault: Fault::IndexOutOfRange, values: vec![shown, len] };
            this.check(check, Some(Bounds { excuse, index, len, axes }));
        };

        require(self, first, self.outside(from, check.values[0]).unwrap_or(first));
        let mut corners = vec![first];
        for (stride, &count) in moving.into_iter().rev() {
            let steps = self.scalar(Sub, &[count, Atom::size(1)]);
            let reach = self.scalar(Mul, &[stride, steps]);
            for corner in corners.clone() {
                let opposite = self.scalar(Add, &[corner, reach]);
                // With unit steps, the first index that fails is the one just past the edge.
                let shown = match stride.as_int() {
                    Some(1) => len,
                    Some(-1) => stride,
                    _ => opposite,
                };
                require(self, opposite, shown);
                corners.push(opposite);
            }
            if !matches!(stride.as_int(), Some(1 | -1)) {
                let halves =
                    [self.scalar(MulHigh, &[stride, steps]), self.scalar(Shr, &[reach, Atom::size(63)])];
                let fits = self.scalar(Eq, &halves);
                let holds = self.scalar(Or, &[excuse, fits]);
                let values = vec![Atom::size(i64::MAX), len];
                self.check(Check { holds, fault: Fault::IndexOutOfRange, values }, None);
            }
        }
        true
    }

    fn affine(&mut self, from: &Loop, rank: usize, value: Atom, budget: &mut usize) -> Option<Affine> {
        let zero = Atom::size(0);
        let strides = from.params[..rank].iter().map(|&index| Atom::size((value == index.into()).into()));
        let strides: Vec<_> = strides.collect();
        if let Some(first) = self.outside(from, value).or(strides.contains(&Atom::size(1)).then_some(zero)) {
            return Some(Affine { first, strides });
        }
        *budget = budget.checked_sub(1)?;
        let Expr { op, args: [a, b, _] } = self.facts.definition(value)?;
        let (a, b) = match op {
            Add | Sub => (self.affine(from, rank, a, budget)?, self.affine(from, rank, b, budget)?),
            Neg => {
                let scaled = self.affine(from, rank, a, budget)?;
                return Some(self.scaled(scaled, Atom::size(-1)));
            }
            Mul => {
                let (varying, factor) =
                    [(a, b), (b, a)].into_iter().find_map(|(a, b)| Some((a, self.outside(from, b)?)))?;
                let scaled = self.affine(from, rank, varying, budget)?;
                return Some(self.scaled(scaled, factor));
            }
            _ => return None,
        };
        let strides = a.strides.into_iter().zip(b.strides).map(|(a, b)| self.scalar(op, &[a, b])).collect();
        Some(Affine { first: self.scalar(op, &[a.first, b.first]), strides })
    }

    fn scaled(&mut self, Affine { first, strides }: Affine, factor: Atom) -> Affine {
        let strides = strides.into_iter().map(|stride| self.scalar(Mul, &[stride, factor])).collect();
        Affine { first: self.scalar(Mul, &[first, factor]), strides }
    }
}
