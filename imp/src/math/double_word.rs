//! Numbers held as the sum of two floats, for the few steps that need twice the precision.

use super::value::{Operand, Real, Table};

/// `high + low`, where `low` is of the order of the last place of `high`.
#[derive(Clone, Copy)]
pub(super) struct DoubleWord<'b, 'a> {
    pub(super) high: Real<'b, 'a>,
    pub(super) low: Real<'b, 'a>,
}

impl<'b, 'a> DoubleWord<'b, 'a> {
    /// The exact sum, where `a` is a multiple of the last place of `b`, as it is if `|a| >= |b|`.
    pub(super) fn sum(a: Real<'b, 'a>, b: Real<'b, 'a>) -> Self {
        let high = a + b;
        Self { high, low: (a - high) + b }
    }

    /// The product, to about twice the precision unless it overflows or underflows.
    pub(super) fn product(a: Real<'b, 'a>, b: Real<'b, 'a>) -> Self {
        let high = a * b;
        if a.cx.has_fma {
            return Self { high, low: a.mul_add(b, -high) };
        }
        let ([a1, a2], [b1, b2]) = (halves(a), halves(b));
        Self { high, low: a1 * b1 - high + a1 * b2 + a2 * b1 + a2 * b2 }
    }

    /// Adds a value that is as small as `low`.
    pub(super) fn plus_small(self, small: impl Operand<'a, f64>) -> Self {
        Self { high: self.high, low: self.low + small }
    }

    pub(super) fn times(self, factor: Real<'b, 'a>) -> Self {
        let Self { high, low } = Self::product(self.high, factor);
        Self { high, low: self.low.mul_add(factor, low) }
    }

    /// Multiplies by the sum of a table's first two parts.
    pub(super) fn times_constant(self, parts: &Table) -> Self {
        let cx = self.high.cx;
        let parts = cx.table(parts);
        let Self { high, low } = self.times(cx.constant(parts[0]));
        Self { high, low: self.high.mul_add(parts[1], low) }
    }
}

/// Splits a float into two that sum to it, each with at most 12 (`f64`: 27) significant bits.
pub(super) fn halves<'b, 'a>(x: Real<'b, 'a>) -> [Real<'b, 'a>; 2] {
    let upper = (x.bits() & (u64::MAX << x.cx.pick(12, 27))).as_real();
    [upper, x - upper]
}
