//! Reductions, scans and filters.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Direction, Inclusion, Monoid, Op, Prim, ScanKind, Type, VarId};

use super::monoids::Order;
use super::scope::ONE;
use super::{Generator, Grid};

impl Generator {
    pub(super) fn reduce(&mut self) -> Option<()> {
        let (monoid, inputs) = self.fold_operands()?;
        self.fold(inputs[0], Op::Reduce { inputs, monoid });
        Some(())
    }

    pub(super) fn scan(&mut self) -> Option<()> {
        let (monoid, inputs) = self.fold_operands()?;
        self.scan_of(monoid, inputs);
        Some(())
    }

    /// Appends a scan of any kind, and gives its totals and then its arrays.
    pub(super) fn scan_of(&mut self, monoid: Monoid, inputs: Vec<VarId>) -> Vec<VarId> {
        let kind = ScanKind {
            direction: self.one_of(&[Direction::FromLeft, Direction::FromLeft, Direction::FromRight]),
            inclusion: self.one_of(&[Inclusion::Inclusive, Inclusion::Exclusive]),
        };
        let results = self.fold(inputs[0], Op::Scan { inputs, monoid, kind });
        if self.chance(60) {
            // Most scans are for their arrays alone.
            self.used.extend(&results[..results.len() / 2]);
        }
        results
    }

    pub(super) fn reduce_segments(&mut self) -> Option<()> {
        let (monoid, inputs) = self.fold_operands()?;
        let shape = self.shape(inputs[0]);
        let count = self.size((self.room() / self.points(&shape[1..])).max(1));
        let offsets = self.offsets(count, shape[0]);
        self.fold(inputs[0], Op::ReduceSegments { inputs, offsets, count, monoid });
        Some(())
    }

    fn fold_operands(&mut self) -> Option<(Monoid, Vec<VarId>)> {
        let first = self.pick_array(..)?;
        let (prim, len, side) = (self.prim_of(first), self.shape(first)[0], Atom::size(2));
        if prim.is_int() && self.limit(len) * 16 <= self.room() && self.chance(8) {
            let matrices = self.tabulate(&Type { prim, shape: vec![len, side, side] });
            return Some((self.matrix_product(prim, side), vec![matrices]));
        }
        Some(self.monoid_for(first, 1, Order::Any))
    }

    /// Appends and offers an operation that may add up one tame float for each row of `rows`, and
    /// one more.
    pub(super) fn fold(&mut self, rows: VarId, op: Op) -> Vec<VarId> {
        let grid = Grid::TAME.sum_of(self.limit(self.shape(rows)[0]) + 1);
        assert!(grid.fits(Prim::F32), "the capacity keeps sums exact");
        let results = self.emit(op);
        results.iter().for_each(|&result| self.set_grid(result, grid));
        self.offer(results.iter().copied());
        results
    }

    /// The running sum of uneven lengths, some zero and some long, cut off at `len`.
    fn offsets(&mut self, count: Atom, len: Atom) -> VarId {
        let boundaries = if self.takes_risk() { count } else { self.op(Add, [count, ONE]) };
        self.set_limit(boundaries, self.limit(count) + 1);
        let longest = Atom::size(2 * self.limit(len) / self.points(&[boundaries]) + 2);
        let lengths = self.map_one(&[boundaries], |g, indices| {
            g.offer_index(indices[0], boundaries);
            let any = g.scalar(Prim::I64);
            let scrambled = g.op(Mul, [any, Atom::size(7919)]);
            if g.takes_risk() { g.op(Rem, [scrambled, longest]) } else { g.below(scrambled, longest) }
        });
        let inclusion = self.one_of(&[Inclusion::Inclusive, Inclusion::Exclusive]);
        let (monoid, kind) =
            (self.addition(Prim::I64), ScanKind { direction: Direction::FromLeft, inclusion });
        let ends = self.emit(Op::Scan { inputs: vec![lengths], monoid, kind })[1];
        let holds_len =
            |prim: &Prim| prim.int_range().is_some_and(|(_, most)| most >= self.limit(len).into());
        let prims: Vec<_> =
            Prim::ALL.iter().copied().filter(|prim| prim.is_int()).filter(holds_len).collect();
        let prim = self.one_of(&prims);
        self.map_one(&[boundaries], |g, indices| {
            let end = g.index(ends, indices);
            let offset = if g.takes_risk() { end } else { g.op(Min, [end, len]) };
            let offset = g.falsified(offset);
            g.convert(offset, prim)
        })
    }

    pub(super) fn filter(&mut self) -> Option<()> {
        let first = self.pick_array(..)?;
        let mut inputs = vec![first];
        if self.chance(30) {
            let ty = Type { prim: self.prim(), shape: vec![self.shape(first)[0]] };
            inputs.push(self.array_like(&ty));
        }
        let results = self.keep_some(inputs);
        self.offer(results.iter().copied());
        if self.chance(70) {
            self.used.insert(results[0]);
        }
        Some(())
    }

    /// Appends a filter, and gives its count and then its arrays.
    pub(super) fn keep_some(&mut self, inputs: Vec<VarId>) -> Vec<VarId> {
        let len = self.shape(inputs[0])[0];
        let keep = if self.chance(35) {
            self.array_like(&Type { prim: Prim::Bool, shape: vec![len] })
        } else {
            self.map_one(&[len], |g, indices| {
                g.offer_index(indices[0], len);
                let element = g.read(inputs[0]);
                g.convert(element, Prim::Bool)
            })
        };
        let results = self.emit(Op::Filter { keep, inputs });
        self.set_limit(results[0].into(), self.limit(len));
        results
    }

    /// A scalar that depends on a value: on every element of a vector, where there is room.
    pub(super) fn summarise(&mut self, value: VarId) -> Atom {
        let shape = self.shape(value);
        if shape.is_empty() {
            return value.into();
        }
        if self.volume(value) > self.room() || self.chance(30) {
            return self.read(value);
        }
        self.checksum(value, &shape, &[])
    }

    /// Weighs each element below `outer` by its index, so that their order counts.
    fn checksum(&mut self, array: VarId, shape: &[Atom], outer: &[Atom]) -> Atom {
        let Some(&len) = shape.get(outer.len()) else {
            let element = self.index(array, outer);
            return self.convert(element, Prim::I64);
        };
        let terms = self.map_one(&[len], |g, index| {
            let factors = [g.checksum(array, shape, &[outer, index].concat()), g.op(Add, [index[0], ONE])];
            g.op(Mul, factors)
        });
        self.sum(terms)
    }
}
