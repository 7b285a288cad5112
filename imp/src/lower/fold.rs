//! Applying monoids, whose elements may have parts that are arrays.

use kenaz_ir::Monoid;

use super::{Array, Operand, Segmented, lent};
use crate::{Expr, Var};

/// A running fold.
pub struct Accumulator<'a>(Vec<Part<'a>>);

#[derive(Clone, Copy)]
enum Part<'a> {
    Scalar(Var),
    /// A block that is overwritten.
    Array(Array<'a>),
}

impl<'a> Segmented<'_, 'a, '_> {
    /// The parts of the neutral element of several monoids side by side.
    pub fn neutral(&self, monoids: &[Monoid]) -> Vec<Operand<'a>> {
        monoids.iter().flat_map(|monoid| lent(&self.cx.operands(&monoid.neutral))).collect()
    }

    /// Applies several monoids side by side. The caller releases the result.
    pub fn combine(
        &self,
        monoids: &[Monoid],
        left: &[Operand<'a>],
        right: &[Operand<'a>],
    ) -> Vec<Operand<'a>> {
        let mut combined = Vec::new();
        for monoid in monoids {
            let parts = combined.len()..combined.len() + monoid.neutral.len();
            combined.extend(self.cx.apply(&monoid.combine, &[&left[parts.clone()], &right[parts]].concat()));
        }
        combined
    }

    /// An accumulator that starts as a copy of `first`.
    pub fn accumulator(&self, first: &[Operand<'a>]) -> Accumulator<'a> {
        let parts = first.iter().map(|&value| match value {
            Operand::Scalar(scalar) => Part::Scalar(self.b.declare(scalar)),
            Operand::Array(array) => {
                let block = self.cx.allocate(array.prim(), array.shape);
                self.cx.write(block, &[], value.lent());
                Part::Array(block)
            }
        });
        Accumulator(parts.collect())
    }

    /// Lends the present value. Its arrays change with the accumulator.
    pub fn current(&self, accumulator: &Accumulator<'a>) -> Vec<Operand<'a>> {
        let parts = accumulator.0.iter().map(|&part| match part {
            Part::Scalar(var) => self.b.bind(var).into(),
            Part::Array(block) => Operand::from(block).lent(),
        });
        parts.collect()
    }

    /// Replaces the value, and releases the new one.
    pub fn replace(&self, accumulator: &Accumulator<'a>, values: &[Operand<'a>]) {
        for (&part, &value) in accumulator.0.iter().zip(values) {
            match part {
                Part::Scalar(var) => self.b.assign(var, value.scalar()),
                Part::Array(block) => self.cx.write(block, &[], value),
            }
        }
    }

    /// Folds in an element from the right, and releases it.
    pub fn absorb(&self, accumulator: &Accumulator<'a>, monoids: &[Monoid], element: &[Operand<'a>]) {
        self.replace(accumulator, &self.combine(monoids, &self.current(accumulator), element));
        self.release(element);
    }

    /// The last value, which the caller releases.
    pub fn finish(&self, accumulator: Accumulator<'a>) -> Vec<Operand<'a>> {
        let parts = accumulator.0.into_iter().map(|part| match part {
            Part::Scalar(var) => self.b.bind(var).into(),
            Part::Array(block) => block.into(),
        });
        parts.collect()
    }

    /// Folds `values` into a bin, and releases them.
    pub fn fold_at(&self, table: &[Array<'a>], bin: Expr<'a>, monoid: &[Monoid], values: &[Operand<'a>]) {
        self.write(table, bin, &self.combine(monoid, &self.read(table, bin), values));
        self.release(values);
    }
}
