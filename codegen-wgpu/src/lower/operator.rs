//! What a fold or a scan combines its elements with.

use kenaz_imp::lower::{Accumulator, Operand};
use kenaz_ir::{Monoid, Prim, Scalar};

use super::nest::Nest;

/// An associative operator with a neutral element.
#[derive(Clone, Copy)]
pub(super) enum Operator<'m> {
    /// The program's own, side by side.
    Monoids(&'m [Monoid]),
    /// The same with the operands swapped, for elements that are met from the right.
    Flipped(&'m [Monoid]),
    /// The same after a `bool`, which starts the fold anew where it is true.
    Restarting(&'m [Monoid]),
    /// The sum of integers of a type.
    Sum(Prim),
}

impl Operator<'_> {
    pub(super) fn commutes(self) -> bool {
        match self {
            Self::Monoids(monoids) | Self::Flipped(monoids) => {
                monoids.iter().all(|monoid| monoid.commutative)
            }
            Self::Restarting(_) => false,
            Self::Sum(_) => true,
        }
    }
}

impl<'a> Nest<'_, 'a, '_> {
    /// Lends the neutral element.
    pub(super) fn identity(&self, operator: Operator) -> Vec<Operand<'a>> {
        let zero = |prim| vec![Operand::Scalar(Scalar::zero(prim).into())];
        match operator {
            Operator::Monoids(monoids) | Operator::Flipped(monoids) => self.neutral(monoids),
            Operator::Restarting(monoids) => [zero(Prim::Bool), self.neutral(monoids)].concat(),
            Operator::Sum(prim) => zero(prim),
        }
    }

    /// Combines two elements in the order in which they were met. The caller releases the result.
    pub(super) fn join(
        &self,
        operator: Operator,
        first: &[Operand<'a>],
        second: &[Operand<'a>],
    ) -> Vec<Operand<'a>> {
        let b = self.b;
        match operator {
            Operator::Monoids(monoids) => self.combine(monoids, first, second),
            Operator::Flipped(monoids) => self.combine(monoids, second, first),
            Operator::Restarting(monoids) => {
                let (restarts, fold) = (second[0].scalar(), self.accumulator(&second[1..]));
                b.when(b.not(restarts), || {
                    self.replace(&fold, &self.combine(monoids, &first[1..], &second[1..]))
                });
                [vec![b.bind(b.or(first[0].scalar(), restarts)).into()], self.finish(fold)].concat()
            }
            Operator::Sum(_) => vec![b.bind(b.add(first[0].scalar(), second[0].scalar())).into()],
        }
    }

    /// Folds in the next element, and releases it.
    pub(super) fn append(&self, fold: &Accumulator<'a>, operator: Operator, element: &[Operand<'a>]) {
        self.replace(fold, &self.join(operator, &self.current(fold), element));
        self.release(element);
    }
}
