//! Branches and loops, whose values pass through variables that change.

use kenaz_ir::{Atom, Body, Op, Prim, Scalar};

use super::operand::LENT;
use super::{Array, Lowering, Operand, lent};
use crate::{Expr, Var};

impl<'a> Lowering<'a, '_> {
    /// Emits a branch or a loop, and gives its results. `walk` emits the statements of each body.
    ///
    /// `fixed` has an entry for each result. Where that is a value, the result and the matching
    /// part of a loop's state always have it, and nothing is carried. The caller then keeps the
    /// memory that it names up to date.
    ///
    /// # Panics
    /// If `op` is neither a branch nor a loop.
    pub fn control(&self, op: &Op, fixed: &[Option<Operand<'a>>], walk: &dyn Fn(&Body)) -> Vec<Operand<'a>> {
        let control = Control { cx: self, fixed, walk };
        match op {
            Op::If { test, yes, no } => control.branch(*test, yes, no),
            Op::For { count, init, step } => {
                control.counted_loop(self.operand(*count).scalar(), init, |index, state| {
                    self.run(step, [vec![index.into()], state].concat(), walk)
                })
            }
            Op::While { init, test, step } => control.while_loop(init, test, step),
            _ => panic!("`{}` is neither a branch nor a loop", op.name()),
        }
    }

    /// Emits a counted loop, and gives its last state. `step` takes over a state, and gives the next.
    pub fn iterate(
        &self,
        count: Expr<'a>,
        init: &[Atom],
        step: impl FnOnce(Expr<'a>, Vec<Operand<'a>>) -> Vec<Operand<'a>>,
    ) -> Vec<Operand<'a>> {
        Control { cx: self, fixed: &vec![None; init.len()], walk: &|_| () }.counted_loop(count, init, step)
    }
}

struct Control<'c, 'a, 'p> {
    cx: &'c Lowering<'a, 'p>,
    fixed: &'c [Option<Operand<'a>>],
    walk: &'c dyn Fn(&Body),
}

impl<'a> Control<'_, 'a, '_> {
    fn branch(&self, test: Atom, yes: &Body, no: &Body) -> Vec<Operand<'a>> {
        let carriers = self.blank_carriers(&yes.results);
        let side = |value, body| {
            self.cx
                .guards
                .in_side(test, value, || self.assign(&carriers, &self.cx.run(body, Vec::new(), self.walk)));
        };
        self.cx.b.branch(self.cx.operand(test).scalar(), || side(true, yes), || side(false, no));
        self.carried(&carriers, &yes.results)
    }

    fn counted_loop(
        &self,
        count: Expr<'a>,
        init: &[Atom],
        step: impl FnOnce(Expr<'a>, Vec<Operand<'a>>) -> Vec<Operand<'a>>,
    ) -> Vec<Operand<'a>> {
        let cx = self.cx;
        let carriers: Vec<_> =
            self.words(&cx.operands(init)).into_iter().map(|word| cx.b.declare(word)).collect();
        cx.repeat(0.into(), count, |index| {
            self.assign(&carriers, &step(index, self.carried(&carriers, init)))
        });
        self.carried(&carriers, init)
    }

    fn while_loop(&self, init: &[Atom], test: &Body, step: &Body) -> Vec<Operand<'a>> {
        let (cx, last) = (self.cx, self.blank_carriers(init));
        cx.looping(|| {
            cx.b.repeat_while(
                &self.words(&cx.operands(init)),
                |state| {
                    let state = self.carried(state, init);
                    self.assign(&last, &state);
                    cx.run(test, lent(&state), self.walk)[0].scalar()
                },
                |state| self.assign(state, &cx.run(step, self.carried(state, init), self.walk)),
            );
        });
        self.carried(&last, init)
    }

    /// Variables for the words of values with the scalar types and ranks of `like`.
    fn blank_carriers(&self, like: &[Atom]) -> Vec<Var> {
        let blank = self.changing(self.cx.slots(like)).flat_map(|slot| match slot.rank {
            0 => vec![Scalar::zero(slot.prim).into()],
            rank => [vec![Expr::Null(slot.prim), LENT], vec![Scalar::zero(Prim::I64).into(); rank]].concat(),
        });
        blank.map(|word: Expr| self.cx.b.declare(word)).collect()
    }

    fn assign(&self, carriers: &[Var], values: &[Operand<'a>]) {
        carriers.iter().zip(self.words(values)).for_each(|(&carrier, word)| self.cx.b.assign(carrier, word));
    }

    /// The present values in `carriers`, which later assignments leave as they are.
    fn carried(&self, carriers: &[Var], like: &[Atom]) -> Vec<Operand<'a>> {
        let (b, mut carriers) = (&self.cx.b, carriers.iter());
        let mut word = || b.name((*carriers.next().expect("a carrier for each word")).into());
        let values = self.cx.slots(like).into_iter().zip(self.fixed).map(|(slot, fixed)| match fixed {
            Some(value) => *value,
            None if slot.rank == 0 => Operand::Scalar(word().into()),
            None => {
                let (memory, tenure) = (word(), word().into());
                let shape: Vec<_> = (0..slot.rank).map(|_| word().into()).collect();
                Array { tenure, ..Array::view(memory, b.slice(&shape)) }.into()
            }
        });
        values.collect()
    }

    fn words(&self, values: &[Operand<'a>]) -> Vec<Expr<'a>> {
        let words = self.changing(values).flat_map(|value| match value {
            Operand::Scalar(scalar) => vec![*scalar],
            Operand::Array(array) => [&[array.memory.into(), array.tenure], array.shape].concat(),
        });
        words.collect()
    }

    /// Of one item for each result, those whose result is carried.
    fn changing<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().zip(self.fixed).filter(|(_, fixed)| fixed.is_none()).map(|(item, _)| item)
    }
}
