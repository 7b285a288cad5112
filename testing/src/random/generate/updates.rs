//! Updates and scatters. A destination stays in scope, so later productions may read its old value.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Conflict, Op, Prim, Scatter, Type, VarId};

use super::Generator;
use super::monoids::{Order, array, atoms};
use super::scope::{ONE, ZERO};

impl Generator {
    pub(super) fn update(&mut self) -> Option<()> {
        let dest = self.pick_array(..)?;
        let updated = self.updated(dest);
        self.offer([updated]);
        if self.chance(35) {
            self.used.remove(&dest);
        }
        Some(())
    }

    /// `array` with some element or row replaced.
    pub(super) fn updated(&mut self, array: VarId) -> Atom {
        let ty = self.type_of(array);
        let depth = if self.chance(60) { ty.rank() } else { self.rng.usize(1..=ty.rank()) };
        let value = match ty.element(depth) {
            row if row.is_array() => self.array_like(&row).into(),
            _ => self.scalar(ty.prim),
        };
        let write =
            |g: &mut Self, at: &[Atom]| g.emit(Op::Update { array, indices: at.to_vec(), value })[0].into();
        self.at_some_index(&ty.shape[..depth], write, |_| array.into())
    }

    pub(super) fn update_slice(&mut self) -> Option<()> {
        let array = self.pick_array(..)?;
        let (mut block, mut start) = (self.type_of(array), Vec::new());
        for axis in 0..self.rng.usize(1..=block.rank()) {
            let len = block.shape[axis];
            let (wanted, offset) = (self.size(self.limit(len).max(1)), self.small(0..=3));
            let extent = self.op(Min, [wanted, len]);
            self.set_limit(extent, self.limit(wanted));
            let room = self.op(Sub, [len, extent]);
            start.push(if self.takes_risk() { offset } else { self.op(Min, [offset, room]) });
            block.shape[axis] = extent;
        }
        let value = if self.chance(30) {
            // The block overlaps the place that it is read from.
            self.map_one(&block.shape, |g, indices| g.index(array, indices))
        } else {
            self.tabulate(&block)
        };
        let updated = self.emit(Op::UpdateSlice { array, start, value });
        self.offer(updated);
        Some(())
    }

    /// Writes every element of an unspecified array.
    pub(super) fn overwrite_unspecified(&mut self) -> Option<()> {
        let source = self.pick_array(..)?;
        let mut ty = self.type_of(source);
        let len = ty.shape[0];
        let filled = if self.volume(source) * 2 <= self.room() && self.chance(35) {
            let second = self.more_rows(source, self.limit(len).max(1));
            ty.shape[0] = self.joint_length(source, second);
            let blank = self.emit(Op::Unspecified(ty));
            let blocks = [(ZERO, source), (len, second)];
            blocks.into_iter().fold(blank, |dest, (first, value)| {
                self.emit(Op::UpdateSlice { array: dest[0], start: vec![first], value })
            })
        } else if self.chance(50) {
            let dests = self.emit(Op::Unspecified(ty));
            let indices = vec![self.map_one(&[len], |g, indices| g.reversed(indices[0], len))];
            let conflict = if self.chance(50) { Conflict::Distinct } else { Conflict::OneWins };
            self.emit(Op::Scatter {
                target: Scatter { dests, depth: 1, conflict },
                indices,
                values: vec![source],
            })
        } else {
            let init = atoms(self.emit(Op::Unspecified(ty.clone())));
            let step = self.nested(self.limit(len), |g| {
                let (indices, array) = (g.builder.index_params(1), g.builder.param(ty));
                let mut value = g.index(source, &indices);
                // Reading an element that was written already would then show.
                if g.shape(value).is_empty() {
                    value = g.op(if g.prim_of(value).is_float() { Neg } else { Not }, [value]);
                }
                atoms(g.emit(Op::Update { array, indices, value }))
            });
            self.emit(Op::For { count: len, init, step })
        };
        self.offer(filled);
        Some(())
    }

    pub(super) fn scatter(&mut self) -> Option<()> {
        let first = self.pick_array(..)?;
        let shape = self.shape(first);
        let depth = self.rng.usize(1..=shape.len());
        let (indexed, row) = shape.split_at(depth);
        let count = self.size((self.room() / self.points(row)).max(1));
        let (dests, conflict) = if self.chance(45) {
            let (monoid, dests) = self.monoid_for(first, depth, Order::Commutative);
            (dests, Conflict::Combine(monoid))
        } else {
            let second =
                Type { prim: self.prim(), shape: shape[..self.rng.usize(depth..=shape.len())].to_vec() };
            let dests =
                [first].into_iter().chain(self.chance(30).then(|| self.array_like(&second))).collect();
            (dests, if self.chance(40) { Conflict::Distinct } else { Conflict::OneWins })
        };
        let indices = self.map_over(&[count], |g, at| match conflict {
            Conflict::Distinct if !g.lies(80) => g.distinct_places(at[0], count, depth),
            _ => g.any_places(at[0], count, indexed),
        });
        let rows: Vec<_> = dests.iter().map(|&dest| self.type_of(dest).element(depth)).collect();
        let values = match conflict {
            Conflict::OneWins if !self.lies(60) => self.values_by_place(&indices, &rows),
            _ => rows.iter().map(|row| self.tame_array_like(&row.array(&[count]))).collect(),
        };
        let (places, is_fold) = (indices[0], matches!(conflict, Conflict::Combine(_)));
        let scatter = Op::Scatter { target: Scatter { dests, depth, conflict }, indices, values };
        if is_fold {
            self.fold(places, scatter);
        } else {
            let results = self.emit(scatter);
            self.offer(results);
        }
        if self.chance(25) {
            self.used.remove(&first);
        }
        Some(())
    }

    fn tame_array_like(&mut self, ty: &Type) -> VarId {
        let wild = self.array_like(ty);
        array(self.tame(wild))
    }

    /// Places that differ for each `index`, and may be out of range at either end.
    fn distinct_places(&mut self, index: Atom, count: Atom, depth: usize) -> Vec<Atom> {
        let ordered = if self.chance(40) { self.reversed(index, count) } else { index };
        let (stride, shift) = (self.small(1..=2), self.small(0..=1));
        let mut places = vec![self.op(Mul, [ordered, stride])];
        for _ in 1..depth {
            let (flat, width) = (places[0], self.small(1..=4));
            places[0] = self.op(Div, [flat, width]);
            places.push(self.op(Rem, [flat, width]));
        }
        let axis = self.rng.usize(..depth);
        places[axis] = self.op(Sub, [places[axis], shift]);
        places
    }

    fn any_places(&mut self, index: Atom, count: Atom, space: &[Atom]) -> Vec<Atom> {
        self.offer_index(index, count);
        let place = |&len: &Atom| {
            let any = self.scalar(Prim::I64);
            if self.chance(15) {
                return any;
            }
            let (spread, widened) = (self.op(Add, [any, index]), self.op(Add, [len, Atom::size(2)]));
            let inside = self.below(spread, widened);
            self.op(Sub, [inside, ONE])
        };
        space.iter().map(place).collect()
    }

    /// Values that depend only on where they are written, so that any writer may win.
    fn values_by_place(&mut self, indices: &[VarId], rows: &[Type]) -> Vec<VarId> {
        self.map_over(&self.shape(indices[0]), |g, at| {
            for &places in indices {
                let place = g.index(places, at);
                g.offer([place]);
            }
            g.produce_some();
            g.typed_results(rows)
        })
    }
}
