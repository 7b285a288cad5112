//! Constant bounds of integers and booleans.

use kenaz_ir::{Prim, ScalarOp, StencilOp};

/// The values from `least` to `greatest`, both included. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::simplify) struct Interval {
    pub(in crate::simplify) least: i128,
    pub(in crate::simplify) greatest: i128,
}

impl Interval {
    pub(super) const ANY: Self = Self { least: i128::MIN, greatest: i128::MAX };

    pub(in crate::simplify) fn new(least: i128, greatest: i128) -> Self {
        Self { least, greatest }
    }

    pub(in crate::simplify) fn of_type(prim: Prim) -> Self {
        prim.int_range().map_or(Self::ANY, |(least, greatest)| Self { least, greatest })
    }

    pub(in crate::simplify) fn contains(self, other: Self) -> bool {
        self.least <= other.least && other.greatest <= self.greatest
    }

    pub(super) fn single(self) -> Option<i128> {
        (self.least == self.greatest).then_some(self.least)
    }

    /// The values in both, if there are any.
    pub(super) fn meet(self, other: Self) -> Option<Self> {
        let (least, greatest) = (self.least.max(other.least), self.greatest.min(other.greatest));
        (least <= greatest).then_some(Self { least, greatest })
    }

    pub(super) fn hull(self, other: Self) -> Self {
        Self::new(self.least.min(other.least), self.greatest.max(other.greatest))
    }

    /// The values of an operation that gives a `prim`, on operands in the given intervals. If any
    /// result could wrap, that is the whole type.
    pub(super) fn of_op(op: ScalarOp, prim: Prim, operands: [Self; 3]) -> Self {
        let whole = Self::of_type(prim);
        if prim.is_float() {
            return whole;
        }
        Self::unwrapped(op, prim, operands).filter(|&result| whole.contains(result)).unwrap_or(whole)
    }

    fn unwrapped(op: ScalarOp, prim: Prim, [a, b, c]: [Self; 3]) -> Option<Self> {
        use ScalarOp::*;
        let bits = i128::from(prim.bits());
        let is_shift = Self::new(0, bits - 1).contains(b);
        let natural = a.least >= 0 && b.least >= 0;
        Some(match op {
            Add => Self::new(a.least + b.least, a.greatest + b.greatest),
            Sub => Self::new(a.least - b.greatest, a.greatest - b.least),
            Neg => Self::new(-a.greatest, -a.least),
            Abs => Self::new(a.least.max(-a.greatest).max(0), a.magnitude()),
            Mul => a.corners(b, i128::checked_mul)?,
            MulHigh => a.corners(b, |a, b| Some(a.checked_mul(b)? >> bits))?,
            Div if b.least > 0 || b.greatest < 0 => a.corners(b, i128::checked_div)?,
            Div if natural => Self::new(0, a.greatest),
            Rem => {
                let bound = (b.magnitude() - 1).max(0);
                Self::new(a.least.clamp(-bound, 0), a.greatest.clamp(0, bound))
            }
            Min => Self::new(a.least.min(b.least), a.greatest.min(b.greatest)),
            Max => Self::new(a.least.max(b.least), a.greatest.max(b.greatest)),
            And => {
                Self::new(0, [a, b].iter().filter(|side| side.least >= 0).map(|side| side.greatest).min()?)
            }
            Or | Xor if natural => {
                Self::new(0, (a.greatest.max(b.greatest) + 1).cast_unsigned().next_power_of_two() as i128 - 1)
            }
            Shl if is_shift => a.corners(b, |a, b| a.checked_mul(1 << b))?,
            Shr if is_shift => a.corners(b, |a, b| Some(a >> b))?,
            Shr => Self::new(a.least.min(0), a.greatest.max(0)),
            CountOnes | LeadingZeros | TrailingZeros => Self::new(0, bits),
            Select => b.hull(c),
            Stencil(StencilOp::Step(_)) => Self::new(0, (c.greatest - 1).max(0)),
            Stencil(StencilOp::LimitOffset) => Self::new(-b.greatest.max(0), b.greatest.max(0)),
            // A float's interval fits no integer type.
            Cast(_) | Bitcast(_) => a,
            _ => return None,
        })
    }

    fn magnitude(self) -> i128 {
        self.greatest.max(-self.least)
    }

    /// The values of a function that is monotone in each operand.
    fn corners(self, other: Self, f: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let mut hull = Self::new(i128::MAX, i128::MIN);
        for a in [self.least, self.greatest] {
            for b in [other.least, other.greatest] {
                let value = f(a, b)?;
                hull = hull.hull(Self::new(value, value));
            }
        }
        Some(hull)
    }
}

#[cfg(test)]
mod tests {
    use kenaz_ir::Scalar;

    use super::*;

    #[test]
    fn every_result_lies_in_its_interval() {
        for prim in [Prim::I8, Prim::U8, Prim::I64, Prim::U64] {
            let Interval { least, greatest } = Interval::of_type(prim);
            let mut points = vec![least, least + 1, -3, -1, 0, 1, 2, 7, greatest / 2 + 1, greatest];
            points.retain(|&point| point >= least);
            // Each value in the narrowest interval that holds it, and in wider ones.
            let samples: Vec<_> = (points.iter())
                .flat_map(|&x| points.iter().map(move |&y| (x, Interval::new(x.min(y), x.max(y)))))
                .collect();
            for op in ScalarOp::all() {
                let Some(result) = op.result(&vec![prim; op.arity()]) else { continue };
                let seconds = if op.arity() == 1 { &samples[..1] } else { &samples[..] };
                for (&(x, a), &(y, b)) in samples.iter().flat_map(|a| seconds.iter().map(move |b| (a, b))) {
                    let operands = [x, y, y].map(|value| Scalar::from_int(prim, value));
                    let Some(value) = op.eval(&operands[..op.arity()]).and_then(Scalar::as_int) else {
                        continue;
                    };
                    let claimed = Interval::of_op(op, result, [a, b, b]);
                    assert!(
                        claimed.contains(Interval::new(value, value)),
                        "{op:?} of {operands:?}: {claimed:?}"
                    );
                }
            }
        }
    }
}
