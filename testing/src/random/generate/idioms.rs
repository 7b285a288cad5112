//! Patterns of real programs that have code of their own, and that chance would seldom put together.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Op, Type, VarId};

use super::Generator;
use super::monoids::{array, atoms};
use super::scope::{ONE, ZERO};

impl Generator {
    /// One or more passes over a vector, like those of a Fourier transform or over the channels of pixels.
    pub(super) fn passes(&mut self) -> Option<()> {
        let source = self.pick_array(1..=1)?;
        let (len, copies) = (self.shape(source)[0], self.small(2..=4));
        let part = self.op(Div, [len, copies]);
        let whole = self.op(Mul, [part, copies]);
        self.set_limit(part, self.limit(len) / self.limit(copies));
        self.set_limit(whole, self.limit(len));
        let first = self.map_one(&[whole], |g, at| {
            let element = g.index(source, at);
            g.tame(element)
        });
        let last = if self.chance(50) {
            self.pass(first, part, copies)
        } else {
            let count = self.size((self.room() / self.volume(source)).clamp(2, 4));
            let step = self.nested(self.limit(count), |g| {
                let (index, state) = (g.builder.index_params(1)[0], g.builder.param(g.type_of(first)));
                g.offer_index(index, count);
                vec![g.pass(state, part, copies).into()]
            });
            self.emit(Op::For { count, init: vec![first.into()], step })[0]
        };
        self.offer([last]);
        Some(())
    }

    /// A flattened matrix with a short axis of `copies`, whose results share most of their work. It reads
    /// `vector`, of `part * copies` elements, by the quotient and the remainder of the other index.
    fn pass(&mut self, vector: VarId, part: Atom, copies: Atom) -> VarId {
        let run = if self.chance(40) { Atom::size(self.one_of(&[4, 8, 16, 17])) } else { self.size(40) };
        let run = if self.takes_risk() { run } else { self.op(Max, [run, ONE]) };
        let (short_axis, element) = (usize::from(self.chance(35)), Type::scalar(self.prim_of(vector)));
        let mut space = [copies, part];
        space.rotate_left(short_axis);
        let matrix = self.map_one(&space, |g, at| {
            let (copy, column) = (at[short_axis], at[1 - short_axis]);
            let [quotient, remainder] = [Div, Rem].map(|op| g.op(op, [column, run]));
            let places = [quotient, remainder, g.op(Sub, [column, remainder]), g.op(Add, [column, part])];
            let reads = places.map(|place| g.index(vector, &[place]));
            g.offer_index(column, part);
            g.offer(reads);
            if g.chance(25) {
                g.offer_index(copy, copies);
                g.produce_some();
            }
            for _ in 0..g.rng.usize(0..=6) {
                g.arithmetic();
            }
            let shared = g.typed_results(&[element])[0];
            let result = (1..g.limit(copies)).fold(shared, |otherwise, number| {
                let (is_own, read) = (g.op(Eq, [copy, Atom::size(number)]), g.one_of(&reads));
                g.choose(is_own, |g| g.mix(shared, read), |_| otherwise)
            });
            g.tame(result)
        });
        self.emit(Op::Reshape { array: matrix, shape: self.shape(vector) })[0]
    }

    /// A loop that fills a new vector in order from an old one and a running value, as a dynamic program
    /// fills a row.
    pub(super) fn recurrence(&mut self) -> Option<()> {
        let mut old = self.pick_array(1..=1)?;
        let ty = self.type_of(old);
        if self.chance(50) {
            // A row that the program has made itself may be overwritten.
            let change = self.scalar(ty.prim);
            old = array(self.elementwise(old.into(), |g, element| g.mix(element, change)));
            let is_read_again = self.chance(30);
            self.offer(is_read_again.then_some(old));
        }
        let (len, first) = (ty.shape[0], self.literal(ty.prim).into());
        let blank = self.emit(Op::Unspecified(ty.clone()))[0];
        let step = self.nested(self.limit(len), |g| {
            let index = g.builder.index_params(1)[0];
            let (running, row) = (g.builder.param(Type::scalar(ty.prim)), g.builder.param(ty.clone()));
            let above = g.index(old, &[index]);
            let mut value = g.mix(running.into(), above);
            if g.chance(25) {
                let before = g.op(Sub, [index, ONE]);
                let before = g.op(Max, [before, ZERO]);
                let diagonal = g.index(old, &[before]);
                value = g.mix(value, diagonal);
            }
            let value = g.tame(value);
            let filled = atoms(g.emit(Op::Update { array: row, indices: vec![index], value }));
            let above = if g.chance(20) { g.index(old, &[index]) } else { above };
            vec![if g.chance(50) { value } else { g.tame(above) }, filled[0]]
        });
        let results = self.emit(Op::For { count: len, init: vec![first, blank.into()], step });
        self.offer(results);
        Some(())
    }
}
