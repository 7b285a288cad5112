//! Interval arithmetic on `i64`, which respects wrapping.

use kenaz_ir::ScalarOp;

/// The integers from `least` to `most`, of which there is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Interval {
    least: i128,
    most: i128,
}

impl Interval {
    pub(super) const ANY: Self = Self { least: i64::MIN as i128, most: i64::MAX as i128 };
    pub(super) const WORD: Self = Self { least: i32::MIN as i128, most: i32::MAX as i128 };
    pub(super) const NATURAL_WORD: Self = Self { least: 0, ..Self::WORD };
    /// The counts by which a word and a long shift alike.
    pub(super) const WORD_SHIFT: Self = Self { least: 0, most: 31 };
    const LONG_SHIFT: Self = Self { least: 0, most: 63 };

    /// A value that leaves the type wraps, and may then be anything.
    pub(super) fn new(least: i128, most: i128) -> Self {
        Some(Self { least, most }).filter(|&exact| Self::ANY.contains(exact)).unwrap_or(Self::ANY)
    }

    pub(super) fn contains(self, other: Self) -> bool {
        self.least <= other.least && other.most <= self.most
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    /// The values that count up from one of these, and are below one of `end`.
    pub(super) fn up_to(self, end: Self) -> Self {
        Self { least: self.least, most: (end.most - 1).max(self.least) }
    }

    /// These and the `later` values, which were computed on the assumption that none is below these.
    pub(super) fn rising_to(self, later: Self) -> Self {
        if later.least < self.least { Self::ANY } else { self.or(later) }
    }

    /// The results of an operation. A unary one ignores `b`.
    ///
    /// A thread that has failed may go on to divide by zero, for which WGSL gives the dividend.
    pub(super) fn of_operation(op: ScalarOp, a: Self, b: Self) -> Self {
        use ScalarOp::*;
        let corners = |f: fn(i128, i128) -> i128| {
            let [w, x, y, z] =
                [f(a.least, b.least), f(a.least, b.most), f(a.most, b.least), f(a.most, b.most)];
            Self::new(w.min(x).min(y).min(z), w.max(x).max(y).max(z))
        };
        let towards_zero = a.or(Self::new(0, 0));
        let has_zero_divisor = b.least <= 0 && 0 <= b.most;
        match op {
            Neg => Self::new(-a.most, -a.least),
            Not => Self::new(!a.most, !a.least),
            Abs => Self::new(0, a.magnitude()),
            CountOnes | LeadingZeros | TrailingZeros => Self::new(0, 64),
            Add => corners(|x, y| x + y),
            Sub => corners(|x, y| x - y),
            Mul => corners(|x, y| x * y),
            Min => corners(i128::min),
            Max => corners(i128::max),
            Div if !has_zero_divisor => corners(|x, y| x / y),
            Div if b.least >= 0 => towards_zero,
            Div => Self::new(-a.magnitude(), a.magnitude()),
            Rem if has_zero_divisor => towards_zero,
            Rem => {
                Self::new(towards_zero.least.max(1 - b.magnitude()), towards_zero.most.min(b.magnitude() - 1))
            }
            Shl if Self::LONG_SHIFT.contains(b) => corners(|x, y| x << y),
            Shr if Self::LONG_SHIFT.contains(b) => corners(|x, y| x >> y),
            Shr => towards_zero,
            And if a.least >= 0 && b.least >= 0 => Self::new(0, a.most.min(b.most)),
            And if a.least >= 0 => Self::new(0, a.most),
            And if b.least >= 0 => Self::new(0, b.most),
            And | Or | Xor => a.or(b).with_any_low_bits(),
            _ => Self::ANY,
        }
    }

    fn magnitude(self) -> i128 {
        self.least.abs().max(self.most.abs())
    }

    fn with_any_low_bits(self) -> Self {
        let ones = (self.most.max(!self.least).cast_unsigned() + 1).next_power_of_two().cast_signed() - 1;
        Self::new(if self.least < 0 { !ones } else { 0 }, ones)
    }
}

#[cfg(test)]
mod tests {
    use kenaz_ir::{Prim, Scalar};

    use super::*;

    #[test]
    fn an_interval_holds_every_result_of_its_operation() {
        let points = [i64::MIN, -(1 << 31), -7, -1, 0, 1, 5, 63, 64, 1 << 32, i64::MAX];
        let runs: Vec<_> = (0..points.len())
            .flat_map(|first| (first..points.len()).map(move |last| (first, last)))
            .map(|(first, last)| &points[first..=last])
            .collect();
        let hull = |run: &[i64]| Interval::new(run[0].into(), run[run.len() - 1].into());
        let ops = ScalarOp::all().filter(|op| !op.is_written_out(Prim::I64));
        for op in ops.filter(|op| op.result(&vec![Prim::I64; op.arity()]) == Some(Prim::I64)) {
            for (xs, ys) in runs.iter().flat_map(|xs| runs.iter().step_by(3).map(move |ys| (xs, ys))) {
                let claimed = Interval::of_operation(op, hull(xs), hull(ys));
                for (&x, &y) in xs.iter().flat_map(|x| ys.iter().map(move |y| (x, y))) {
                    let result = op.eval(&[x, y].map(Scalar::from)[..op.arity()]).unwrap_or(x.into());
                    let result = result.as_int().unwrap();
                    assert!(claimed.contains(Interval::new(result, result)), "{op:?}({x}, {y}): {claimed:?}");
                }
            }
        }
    }
}
