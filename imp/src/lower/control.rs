//! Branches and loops, whose values pass through variables that change.

use kenaz_ir::{Atom, Body, Prim, Scalar};

use super::operand::LENT;
use super::{Array, Lowering, Operand};
use crate::{Expr, Var};

impl<'a> Lowering<'a, '_> {
    pub(super) fn branch(&self, test: Atom, yes: &Body, no: &Body) -> Vec<Operand<'a>> {
        let carriers = self.blank_carriers(&yes.results);
        let side = |body| self.assign(&carriers, &words(&self.run(body, [])));
        self.b.branch(self.operand(test).scalar(), || side(yes), || side(no));
        self.carried(&carriers, &yes.results)
    }

    pub(super) fn counted_loop(&self, count: Atom, init: &[Atom], step: &Body) -> Vec<Operand<'a>> {
        let carriers: Vec<_> =
            words(&self.operands(init)).into_iter().map(|word| self.b.declare(word)).collect();
        self.repeat(0.into(), self.operand(count).scalar(), |index| {
            let args = [index.into()].into_iter().chain(self.carried(&carriers, init));
            self.assign(&carriers, &words(&self.run(step, args)));
        });
        self.carried(&carriers, init)
    }

    pub(super) fn while_loop(&self, init: &[Atom], test: &Body, step: &Body) -> Vec<Operand<'a>> {
        let last = self.blank_carriers(init);
        self.looping(|| {
            self.b.repeat_while(
                &words(&self.operands(init)),
                |state| {
                    let state = self.carried(state, init);
                    self.assign(&last, &words(&state));
                    self.apply(test, &state)[0].scalar()
                },
                |state| self.assign(state, &words(&self.run(step, self.carried(state, init)))),
            );
        });
        self.carried(&last, init)
    }

    /// Variables for the words of values with the scalar types and ranks of `like`.
    fn blank_carriers(&self, like: &[Atom]) -> Vec<Var> {
        let blank = self.slots(like).into_iter().flat_map(|slot| match slot.rank {
            0 => vec![Scalar::zero(slot.prim).into()],
            rank => [vec![Expr::Null(slot.prim), LENT], vec![Scalar::zero(Prim::I64).into(); rank]].concat(),
        });
        blank.map(|word: Expr| self.b.declare(word)).collect()
    }

    fn assign(&self, carriers: &[Var], words: &[Expr<'a>]) {
        carriers.iter().zip(words).for_each(|(&carrier, &word)| self.b.assign(carrier, word));
    }

    /// The present values in `carriers`, which later assignments leave as they are.
    fn carried(&self, carriers: &[Var], like: &[Atom]) -> Vec<Operand<'a>> {
        let mut carriers = carriers.iter();
        let mut word = || self.b.name((*carriers.next().expect("a carrier for each word")).into());
        let values = self.slots(like).into_iter().map(|slot| {
            if slot.rank == 0 {
                return Operand::Scalar(word().into());
            }
            let (memory, tenure) = (word(), word().into());
            let shape: Vec<_> = (0..slot.rank).map(|_| word().into()).collect();
            Array { memory, tenure, shape: self.b.slice(&shape) }.into()
        });
        values.collect()
    }
}

fn words<'a>(values: &[Operand<'a>]) -> Vec<Expr<'a>> {
    let words = values.iter().flat_map(|value| match value {
        Operand::Scalar(scalar) => vec![*scalar],
        Operand::Array(array) => [&[array.memory.into(), array.tenure], array.shape].concat(),
    });
    words.collect()
}
