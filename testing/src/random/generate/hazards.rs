//! Code that tempts a pass to remove a check that is needed, or to move work to where it fails.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Op, Prim, Scalar, Type};

use super::Generator;
use super::scope::{ONE, ZERO};

impl Generator {
    /// A `bool` that is false, though range analysis cannot tell: no square is 2 modulo 4.
    pub(super) fn never(&mut self, any: Atom) -> Atom {
        let square = self.op(Mul, [any, any]);
        let residue = self.op(And, [square, Atom::size(3)]);
        self.op(Eq, [residue, Atom::size(2)])
    }

    /// A branch, a loop or a map that never runs, and whose body would very likely fail.
    pub(super) fn unreached(&mut self) -> Option<()> {
        let (any, prim) = (self.scalar(Prim::I64), self.prim());
        let (test, ty, first) = (self.never(any), Type::scalar(prim), self.scalar(prim));
        let (count, first) = (self.op(Cast(Prim::I64), [test]), self.tame(first));
        self.set_limit(count, 1);
        let doomed = |g: &mut Self| {
            let risk = std::mem::replace(&mut g.risk, 80);
            let dividend = g.scalar(Prim::I64);
            let quotient = g.op(Div, [dividend, count]);
            if let Some(array) = g.pick_array(..) {
                let len = g.shape(array)[0];
                let beyond = g.one_of(&[len, Atom::size(-1), quotient]);
                let element = g.index(array, &[beyond]);
                g.offer([element]);
            }
            g.offer([quotient]);
            g.produce_some();
            let result = g.typed_results(std::slice::from_ref(&ty))[0];
            g.risk = risk;
            g.tame(result)
        };
        let result = match self.rng.u32(..4) {
            0 => self.choose(test, doomed, |_| first),
            1 => {
                let step = self.nested(1, |g| {
                    let (_, state) = (g.builder.index_params(1), g.builder.param(Type::scalar(prim)));
                    g.offer([state]);
                    vec![doomed(g)]
                });
                self.emit(Op::For { count, init: vec![first], step })[0].into()
            }
            2 => self.map_one(&[count], |g, _| doomed(g)).into(),
            _ => {
                let len = self.size(self.room());
                let space = self.one_of(&[[len, count], [count, len]]);
                self.map_one(&space, |g, _| doomed(g)).into()
            }
        };
        self.offer([result]);
        Some(())
    }

    /// Unguarded reads at `start + i * stride + j`, whose last one is the array's last element or
    /// close to it, on either side.
    pub(super) fn windows(&mut self) -> Option<()> {
        let array = self.pick_array(1..=1)?;
        let len = self.shape(array)[0];
        let width = self.size((self.room() / self.volume(array)).clamp(1, 8));
        let (start, stride) = (self.small(0..=2), self.small(1..=3));
        // The windows fit when `start + (count - 1) * stride + width <= len`.
        let reach = self.op(Add, [start, width]);
        let slack = self.op(Sub, [len, reach]);
        let padded = self.op(Add, [slack, stride]);
        let fitting = self.op(Div, [padded, stride]);
        let mut count = self.op(Max, [fitting, ZERO]);
        if self.takes_risk() {
            count = self.op(Add, [count, ONE]);
        }
        self.set_limit(count, self.limit(len) + 2);
        let is_backwards = self.chance(25);
        let read = |g: &mut Self, window: Atom, within: Atom| {
            let skipped = g.op(Mul, [window, stride]);
            let first = g.op(Add, [start, skipped]);
            let place = g.op(Add, [first, within]);
            let place = if is_backwards { g.reversed(place, len) } else { place };
            g.index(array, &[place])
        };
        let result = if self.chance(40) {
            self.map_one(&[count, width], |g, at| read(g, at[0], at[1]))
        } else {
            self.map_one(&[count], |g, window| {
                let elements = g.map_one(&[width], |g, within| read(g, window[0], within[0]));
                g.summarise(elements)
            })
        };
        self.offer([result]);
        Some(())
    }

    /// A test that `index` is in `0..len`, in one of the ways that people write it. At a risk, it
    /// lets a little too much through.
    pub(super) fn range_test(&mut self, index: Atom, len: Atom) -> Atom {
        if self.takes_risk() {
            let (lower, upper) = self.one_of(&[(ZERO, Le), (Atom::size(-1), Lt), (Atom::size(i64::MIN), Lt)]);
            let sides = [self.op(Le, [lower, index]), self.op(upper, [index, len])];
            return self.op(And, sides);
        }
        match self.rng.u32(..8) {
            0 => {
                let unsigned = [index, len].map(|side| self.op(Cast(Prim::U64), [side]));
                self.op(Lt, unsigned)
            }
            1 => {
                let sides = [self.op(Lt, [index, ZERO]), self.op(Le, [len, index])];
                let is_outside = self.op(Or, sides);
                self.op(Not, [is_outside])
            }
            2 => {
                let is_natural = self.op(Le, [ZERO, index]);
                self.choose(is_natural, |g| g.op(Lt, [index, len]), |_| Atom::Const(false.into()))
            }
            _ => {
                let sides = [self.op(Le, [ZERO, index]), self.op(Lt, [index, len])];
                self.op(And, sides)
            }
        }
    }

    /// Arithmetic on an index or a size that wraps for some of its values, and a comparison of the
    /// result, which an analysis that forgets wrapping would fold.
    pub(super) fn wrapping(&mut self) -> Option<()> {
        let index = self.rng.choice(&self.scope.indices).map(|&(index, _)| index);
        let bounded = index.unwrap_or_else(|| self.size(i64::MAX));
        let prim = self.one_of(&[Prim::I64, Prim::I64, Prim::I8, Prim::U8, Prim::I32, Prim::U64]);
        let (least, greatest) = prim.int_range()?;
        let narrowed = self.convert(bounded, prim);
        let (op, edge) = self.one_of(&[
            (Add, greatest - 1),
            (Add, least),
            (Sub, 2),
            (Sub, least + 2),
            (Mul, greatest / 2),
            (Mul, -1),
            (Shl, i128::from(prim.bits()) - 2),
        ]);
        let wrapped = self.op(op, [narrowed, Scalar::from_int(prim, edge).into()]);
        let (comparison, other) =
            (self.one_of(&[Lt, Le]), self.one_of(&[narrowed, Scalar::zero(prim).into()]));
        let sides = self.one_of(&[[wrapped, other], [other, wrapped]]);
        let test = self.op(comparison, sides);
        self.offer([wrapped, test]);
        Some(())
    }
}
