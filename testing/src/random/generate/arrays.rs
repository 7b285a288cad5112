//! Maps, views, constants and reshapes.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Fault, Map, Op, Prim, Type, VarId};

use super::Generator;
use super::scope::{ONE, ZERO};

impl Generator {
    /// Appends a map. Its indices are not offered to the body.
    pub(super) fn map_over(
        &mut self,
        space: &[Atom],
        fill: impl FnOnce(&mut Self, &[Atom]) -> Vec<Atom>,
    ) -> Vec<VarId> {
        let body = self.nested(self.points(space), |g| {
            let indices = g.builder.index_params(space.len());
            fill(g, &indices)
        });
        let rows = body.results.clone();
        let arrays = self.builder.map_of(space, body);
        for (&array, row) in arrays.iter().zip(rows) {
            self.inherit_limits(array, row);
            self.set_grid(array, self.grid(row));
        }
        arrays
    }

    /// Appends a map that has one result.
    pub(super) fn map_one(
        &mut self,
        space: &[Atom],
        element: impl FnOnce(&mut Self, &[Atom]) -> Atom,
    ) -> VarId {
        self.map_over(space, |g, indices| vec![element(g, indices)])[0]
    }

    pub(super) fn offer_indices(&mut self, indices: &[Atom], space: &[Atom]) {
        indices.iter().zip(space).for_each(|(&index, &extent)| self.offer_index(index, extent));
    }

    /// Applies `f` to a scalar, or to each scalar of an array.
    pub(super) fn elementwise(&mut self, value: Atom, f: impl FnOnce(&mut Self, Atom) -> Atom) -> Atom {
        let Some(array) = value.as_var().filter(|&value| self.builder.vars[value].is_array()) else {
            return f(self, value);
        };
        let mapped = self.map_one(&self.shape(array), |g, indices| {
            let element = g.index(array, indices);
            f(g, element)
        });
        mapped.into()
    }

    /// A new array of exactly this type, as one map or as nested ones.
    pub(super) fn tabulate(&mut self, ty: &Type) -> VarId {
        let depth = if self.chance(70) { ty.rank() } else { self.rng.usize(1..=ty.rank()) };
        let (space, row) = (&ty.shape[..depth], ty.element(depth));
        let body = self.nested(self.points(space), |g| {
            let indices = g.builder.index_params(depth);
            g.offer_indices(&indices, space);
            let source = g.pick(|g, value| g.builder.vars[value].is_array());
            let seed = source.map_or(indices[0], |source| g.read(source));
            let seed = g.convert(seed, ty.prim);
            g.offer([seed]);
            g.produce_some();
            g.typed_results(std::slice::from_ref(&row))
        });
        self.emit(Op::Map(Map { space: space.to_vec(), elements: vec![row], body }))[0]
    }

    /// A map with a random body over the outer dimensions of an array.
    pub(super) fn map(&mut self) -> Option<()> {
        let source = self.pick_array(..)?;
        let shape = self.shape(source);
        let depth = self.rng.usize(1..=shape.len());
        self.map_reading(&shape[..depth], &[source]);
        Some(())
    }

    /// A map over two arrays, after the check of their lengths that a front end makes.
    pub(super) fn zip(&mut self) -> Option<()> {
        let left = self.pick_array(..)?;
        let len = self.shape(left)[0];
        let is_risky = self.takes_risk();
        let right = self.pick(|g, right| {
            right != left && g.shape(right).first().is_some_and(|&other| is_risky || g.are_equal(len, other))
        });
        let right = right.unwrap_or(left);
        let lengths = [len, self.shape(right)[0]];
        let holds = self.op(Eq, lengths);
        self.builder.check(holds, Fault::SizeMismatch, lengths);
        self.map_reading(&[len], &[left, right]);
        Some(())
    }

    fn map_reading(&mut self, space: &[Atom], sources: &[VarId]) {
        let (first_inner, may_be_ragged) = (self.builder.vars.len(), self.takes_risk());
        let arrays = self.map_over(space, |g, indices| {
            g.offer_indices(indices, space);
            for &source in sources {
                let element = g.index(source, indices);
                g.offer([element]);
            }
            // A row is there to be worked on, even when the fuel has run out.
            if g.shape(sources[0]).len() > space.len() && g.depth < super::DEEPEST {
                let production = g.one_of(&[Self::map, Self::map, Self::reduce, Self::reduce, Self::scan]);
                production(g);
            }
            g.produce_some();
            g.free_results(|g, row| {
                let is_outer = |size: &Atom| size.as_var().is_none_or(|size| size.index() < first_inner);
                let shape = g.shape(row);
                shape.len() + space.len() <= 3 && (may_be_ragged || shape.iter().all(is_outer))
            })
        });
        self.offer(arrays);
    }

    pub(super) fn fresh_array(&mut self) -> Option<()> {
        let (prim, rank) = (self.prim(), self.one_of(&[1, 1, 1, 2, 2, 3]));
        let array = if self.chance(35) {
            let shape = (0..rank).map(|_| self.one_of(&[0, 1, 2, 2, 3, 3, 4, 5]) / rank.min(2)).collect();
            let constant = self.array_literal(prim, shape);
            self.emit(Op::Constant(constant))[0]
        } else {
            let shape = self.fresh_shape(rank, self.room());
            match self.rng.u32(..4) {
                _ if self.lies(50) => self.emit(Op::Unspecified(Type { prim, shape }))[0],
                0 => self.map_one(&shape, |_, indices| indices[0]),
                1 => {
                    let element = self.scalar(prim);
                    self.map_one(&shape, |_, _| element)
                }
                _ => self.tabulate(&Type { prim, shape }),
            }
        };
        self.offer([array]);
        Some(())
    }

    /// A map that only reads.
    pub(super) fn view(&mut self) -> Option<()> {
        let array = self.pick_array(..)?;
        let (rank, spare) = (self.shape(array).len(), self.room() / self.volume(array));
        let view = match self.rng.u32(..8) {
            0..3 if rank > 1 => self.transpose(array),
            0 | 3 => self.slice(array),
            1 | 4 if spare >= 2 => self.concat(array),
            5 if rank < 3 => {
                let copies = self.size(spare);
                self.map_one(&[copies], |_, _| array.into())
            }
            6 => self.gather(array),
            7 if self.chance(40) => self.validate(array),
            _ => self.reorder(array),
        };
        self.offer([view]);
        Some(())
    }

    /// A map over `len` rows of `array`, whole or element by element, which `source` locates.
    fn rows_of(&mut self, array: VarId, len: Atom, source: impl FnOnce(&mut Self, Atom) -> Atom) -> VarId {
        let mut space = self.shape(array);
        space[0] = len;
        space.truncate(self.rng.usize(1..=space.len()));
        self.map_one(&space, |g, indices| {
            let outer = source(g, indices[0]);
            g.index(array, &[&[outer], &indices[1..]].concat())
        })
    }

    /// A copy that checks or prints on the way.
    fn validate(&mut self, array: VarId) -> VarId {
        let len = self.shape(array)[0];
        self.rows_of(array, len, |g, index| {
            g.offer_index(index, len);
            g.observe();
            index
        })
    }

    /// A reversal or a rotation.
    fn reorder(&mut self, array: VarId) -> VarId {
        let len = self.shape(array)[0];
        self.rows_of(array, len, |g, index| {
            if g.chance(60) {
                return g.reversed(index, len);
            }
            let distance = g.small(0..=5);
            let moved = g.op(Add, [index, distance]);
            g.op(Rem, [moved, len])
        })
    }

    fn transpose(&mut self, array: VarId) -> VarId {
        let mut space = self.shape(array);
        let axis = self.rng.usize(1..space.len());
        space.swap(0, axis);
        self.map_one(&space, |g, indices| {
            let mut indices = indices.to_vec();
            indices.swap(0, axis);
            g.index(array, &indices)
        })
    }

    fn slice(&mut self, array: VarId) -> VarId {
        let len = self.shape(array)[0];
        let (mut start, step) = (self.small(0..=3), self.rng.i64(1..=3));
        if !self.takes_risk() {
            start = self.op(Min, [start, len]);
        }
        let holds = self.op(Le, [start, len]);
        self.builder.check(holds, Fault::SliceOutOfRange, [start, len, len]);
        let mut count = self.op(Sub, [len, start]);
        if step > 1 {
            let rounded_up = self.op(Add, [count, Atom::size(step - 1)]);
            count = self.op(Div, [rounded_up, Atom::size(step)]);
        }
        self.set_limit(count, self.limit(len));
        self.rows_of(array, count, |g, index| {
            let scaled = g.op(Mul, [index, Atom::size(step)]);
            g.op(Add, [start, scaled])
        })
    }

    /// Another array with rows like those of `array`, and at most `most` of them.
    pub(super) fn more_rows(&mut self, array: VarId, most: i64) -> VarId {
        let mut ty = self.type_of(array);
        ty.shape[0] = self.size(most);
        self.array_like(&ty)
    }

    pub(super) fn joint_length(&mut self, first: VarId, second: VarId) -> Atom {
        let lengths = [first, second].map(|array| self.shape(array)[0]);
        let len = self.op(Add, lengths);
        self.set_limit(len, self.limit(lengths[0]) + self.limit(lengths[1]));
        len
    }

    fn concat(&mut self, first: VarId) -> VarId {
        let mut space = self.shape(first);
        let split = space[0];
        let second = self.more_rows(first, self.limit(split).max(1));
        space[0] = self.joint_length(first, second);
        self.map_one(&space, |g, indices| {
            let is_first = g.op(Lt, [indices[0], split]);
            let from_second = |g: &mut Self| {
                let outer = g.op(Sub, [indices[0], split]);
                g.index(second, &[&[outer], &indices[1..]].concat())
            };
            g.choose(is_first, |g| g.index(first, indices), from_second)
        })
    }

    fn gather(&mut self, array: VarId) -> VarId {
        let shape = self.shape(array);
        let (len, wanted) = (shape[0], self.size(self.room() / self.points(&shape[1..])));
        // Nothing can be gathered from an empty array.
        let is_empty = self.op(Lt, [len, ONE]);
        let count = self.op(Select, [is_empty, ZERO, wanted]);
        self.set_limit(count, self.limit(wanted));
        let places = self.map_one(&[count], |g, indices| {
            g.offer_index(indices[0], wanted);
            let any = g.scalar(Prim::I64);
            if g.takes_risk() { any } else { g.below(any, len) }
        });
        self.rows_of(array, count, |g, index| g.index(places, &[index]))
    }

    /// A row, or an empty array in its place where the index may be out of range.
    pub(super) fn row(&mut self) -> Option<()> {
        let array = self.pick(|g, value| g.shape(value).len() > 1)?;
        let shape = self.shape(array);
        let depth = self.rng.usize(1..shape.len());
        let nothing = self.array_literal(self.prim_of(array), vec![0; shape.len() - depth]);
        let empty = |g: &mut Self| g.emit(Op::Constant(nothing))[0].into();
        let row = self.at_some_index(&shape[..depth], |g, indices| g.index(array, indices), empty);
        self.offer([row]);
        Some(())
    }

    pub(super) fn reshape(&mut self) -> Option<()> {
        let mut array = self.pick_array(..)?;
        let mut shape = self.shape(array);
        if shape.len() > 1 && self.chance(30) {
            shape.reverse();
        } else if shape.len() > 1 {
            let axis = self.rng.usize(1..shape.len());
            let merged = self.op(Mul, [shape[axis - 1], shape[axis]]);
            self.set_limit(merged, self.points(&shape[axis - 1..=axis]));
            shape.splice(axis - 1..=axis, [merged]);
        } else {
            let (len, width) = (shape[0], self.small(1..=4));
            let rows = self.op(Div, [len, width]);
            self.set_limit(rows, self.limit(len) / self.limit(width));
            if !self.takes_risk() {
                let whole = self.op(Mul, [rows, width]);
                self.set_limit(whole, self.limit(len));
                array = self.rows_of(array, whole, |_, index| index);
            }
            shape = self.one_of(&[[rows, width], [width, rows]]).to_vec();
        }
        let reshaped = self.emit(Op::Reshape { array, shape });
        self.offer(reshaped);
        Some(())
    }
}
