//! Nested parallelism: imperfect and irregular nests, loops and branches inside maps, folds of rows,
//! and products.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Op, Prim, Type, Value, VarId};

use super::monoids::{Order, array};
use super::scope::{ONE, ZERO};
use super::{Generator, Production};

/// What a row may go through. Filters, slices and random loops make it irregular.
const STEPS: &[Production] = &[
    Generator::reduce,
    Generator::reduce,
    Generator::reduce,
    Generator::scan,
    Generator::scan,
    Generator::map,
    Generator::map,
    Generator::nest,
    Generator::product,
    Generator::filter,
    Generator::view,
    Generator::update,
    Generator::scatter,
    Generator::for_loop,
    Generator::branch,
    Generator::observe,
    Generator::passes,
    Generator::recurrence,
    Generator::arithmetic,
];

impl Generator {
    /// A whole program that is a few nests. It gives the inputs.
    pub(super) fn nested_program(&mut self) -> Vec<Value> {
        let mut extents = [self.extent(70), self.extent(24), self.extent(5)];
        extents[1] = extents[1].min(400 / extents[0].max(1));
        if self.chance(40) {
            extents.swap(0, 1);
        }
        let first = self.one_of::<&[usize]>(&[&[0, 1], &[0, 1], &[0, 1], &[0, 2, 1], &[2, 0, 1]]);
        let second = self.one_of::<&[usize]>(&[&[1], &[0], &[2, 1], &[1, 2], &[0, 1]]);
        let (mut inputs, mut sizes) = (Vec::new(), [None; 3]);
        for axes in [first, second].into_iter().take(self.rng.usize(1..=2)) {
            let prim = self.prim();
            let param = self.builder.binding_param(prim, axes.len());
            for (&axis, size) in axes.iter().zip(self.shape(param)) {
                self.set_limit(size, extents[axis] as i64);
                self.twins.extend(size.as_var().zip(Some(*sizes[axis].get_or_insert(size))));
            }
            self.capacity = self.capacity.max(self.volume(param) * 5);
            self.offer([param]);
            inputs.push(Value::Array(
                self.array_literal(prim, axes.iter().map(|&axis| extents[axis]).collect()),
            ));
        }

        // Nests take their steps without fuel, so little is left for what is inside those.
        let count = self.fuel.div_ceil(4);
        self.fuel = usize::from(self.fuel >= 4);
        for line in 1..=count {
            self.builder.span = kenaz_ir::Span { file: "random", line: line as u32 * 100, column: 1 };
            let others: [Production; 3] = [Self::product, Self::shared_inputs, Self::fold_of_rows];
            let production = if self.chance(70) { Self::nest } else { self.one_of(&others) };
            production(self);
        }
        self.fuel = 0;
        inputs
    }

    fn extent(&mut self, most: usize) -> usize {
        match self.rng.u32(..20) {
            0 => 0,
            1 => 1,
            2..11 => self.rng.usize(2..=5),
            _ => self.rng.usize(2..=most),
        }
    }

    /// A map over the rows of an array, each of which takes a few steps.
    pub(super) fn nest(&mut self) -> Option<()> {
        let source = self.pick_array(2..)?;
        let shape = self.shape(source);
        let space = &shape[..self.rng.usize(1..shape.len())];
        let (first_inner, count) = (self.builder.vars.len(), self.size(3));
        let first_inner = first_inner.max(count.as_var().map_or(0, |count| count.index() + 1));
        let arrays = self.map_over(space, |g, indices| {
            g.offer_indices(indices, space);
            let row = array(g.index(source, indices));
            g.offer([row]);
            for _ in 0..g.rng.usize(1..=if g.fuel > 0 { 3 } else { 2 }) {
                match g.rng.u32(..11) {
                    0 | 1 => g.uniform_control(row, count),
                    2 => g.of_some_levels(source, indices),
                    3 | 4 => _ = g.normalised(row),
                    5 => g.passes_before_a_nest(row, count),
                    _ => _ = g.one_of(STEPS)(g),
                }
            }
            g.free_results(|g, value| {
                let (shape, is_outer) = (g.shape(value), |size: VarId| size.index() < first_inner);
                shape.len() + space.len() <= 3 && shape.iter().all(|size| size.as_var().is_none_or(is_outer))
            })
        });
        self.offer(arrays);
        Some(())
    }

    /// Mixes a summary of a row into each of its elements, as a softmax does.
    fn normalised(&mut self, row: VarId) -> Atom {
        let summary = self.summarise(row);
        let summary = self.convert(summary, self.prim_of(row));
        let mixed = self.elementwise(row.into(), |g, element| g.mix(element, summary));
        let mixed = self.tame(mixed);
        self.offer([mixed]);
        mixed
    }

    /// Folds and scans of a row that feed one another, and then `count` folds of what they give. Distribution
    /// keeps the former together, and fuses them a second time.
    fn passes_before_a_nest(&mut self, mut row: VarId, count: Atom) {
        for _ in 0..self.rng.usize(2..=3) {
            if self.chance(50) {
                let (monoid, inputs) = self.monoid_for(row, 1, Order::Any);
                let results = self.scan_of(monoid, inputs);
                let scanned = self.tame(results[results.len() / 2]);
                row = array(self.elementwise(scanned, |g, element| {
                    let other = g.scalar(g.prim_of(element));
                    g.mix(element, other)
                }));
            } else {
                row = array(self.normalised(row));
            }
            row = array(self.tame(row));
        }
        let folds = self.map_one(&[count], |g, at| {
            let shift = g.convert(at[0], g.prim_of(row));
            let terms = g.elementwise(row.into(), |g, element| g.mix(element, shift));
            g.summarise(array(terms))
        });
        self.offer([folds]);
    }

    /// A fold that depends on one of the map's axes, or on none.
    fn of_some_levels(&mut self, source: VarId, indices: &[Atom]) {
        let len = self.shape(source)[indices.len()];
        let index = if self.chance(80) { self.one_of(indices) } else { ONE };
        let terms = self.map_one(&[len], |g, inner| g.op(Xor, [index, inner[0]]));
        let sum = self.sum(terms);
        self.offer([sum]);
    }

    /// A loop or a branch around a step of a row, which `count` from outside the map controls.
    fn uniform_control(&mut self, row: VarId, count: Atom) {
        let row = array(self.tame(row));
        let (ty, times) = (self.type_of(row), self.limit(count));
        let step = |g: &mut Self, index: Atom, row: VarId| {
            g.offer_index(index, count);
            let change = g.scalar(ty.prim);
            let changed = g.elementwise(row.into(), |g, element| g.mix(element, change));
            g.normalised(array(changed))
        };
        let op = match self.rng.u32(..3) {
            0 => {
                let test = self.op(Lt, [ONE, count]);
                let yes = self.nested(1, |g| vec![step(g, ZERO, row)]);
                let no = self.nested(1, |g| vec![if g.chance(50) { row.into() } else { g.normalised(row) }]);
                Op::If { test, yes, no }
            }
            1 => {
                let step = self.nested(times, |g| {
                    let (index, row) = (g.builder.index_params(1)[0], g.builder.param(ty.clone()));
                    vec![step(g, index, row)]
                });
                Op::For { count, init: vec![row.into()], step }
            }
            _ => {
                let test = self.nested(times, |g| {
                    let (counter, _) = (g.builder.index_params(1)[0], g.builder.param(ty.clone()));
                    vec![g.op(Lt, [counter, count])]
                });
                let step = self.nested(times, |g| {
                    let (counter, row) = (g.builder.index_params(1)[0], g.builder.param(ty.clone()));
                    vec![g.op(Add, [counter, ONE]), step(g, counter, row)]
                });
                Op::While { init: vec![ZERO, row.into()], test, step }
            }
        };
        let results = self.emit(op);
        self.offer(results);
    }

    /// A reduction or a scan whose elements are the rows of an array.
    fn fold_of_rows(&mut self) -> Option<()> {
        let scope = self.scope.values.clone();
        let matrix = self.pick_array(2..)?;
        self.scope.values = vec![matrix];
        let done = if self.chance(50) { self.reduce() } else { self.scan() };
        self.scope.values.splice(..1, scope);
        done
    }

    /// A fold of each pair of a row of one array and a row or a column of another. Any axis may be
    /// folded in its turn, and the second array may be a vector.
    pub(super) fn product(&mut self) -> Option<()> {
        let left = self.pick_array(2..)?;
        let mut space = self.shape(left);
        let len = space.pop().expect("an array has an axis");
        let columns = self.size((self.room() / self.volume(left)).max(2));
        let (is_turned, is_vector) = (self.chance(50), self.chance(20));
        let shape = if is_vector {
            vec![len]
        } else if is_turned {
            vec![len, columns]
        } else {
            vec![columns, len]
        };
        let prim = self.prim_of(left);
        let right = self.array_like(&Type { prim, shape });

        let pair = |g: &mut Self, row: &[Atom], column: &[Atom]| {
            let terms = g.map_one(&[len], |g, k| {
                let at = if is_turned { [k, column].concat() } else { [column, k].concat() };
                let [a, b] = [g.index(left, &[row, k].concat()), g.index(right, &at)].map(|side| {
                    let other = if g.chance(80) { return side } else { g.literal(prim).into() };
                    g.mix(side, other)
                });
                if prim.is_int() && g.chance(60) { g.op(Mul, [a, b]) } else { g.mix(a, b) }
            });
            g.fold_of(terms)
        };
        let results = match self.rng.u32(..4) {
            _ if is_vector => self.map_one(&space, |g, row| pair(g, row, &[])),
            0 => self.map_one(&[&space[..], &[columns]].concat(), |g, at| {
                pair(g, &at[..space.len()], &at[space.len()..])
            }),
            shape => self.map_one(&space, |g, row| {
                g.offer_indices(row, &space);
                if g.chance(15) {
                    g.observe();
                }
                let factor = g.chance(40).then(|| {
                    let row = array(g.index(left, row));
                    g.summarise(row)
                });
                let cells = g.map_one(&[columns], |g, column| {
                    let cell = pair(g, row, column);
                    let factor = factor.map(|factor| g.convert(factor, Prim::I64));
                    factor.map_or(cell, |factor| {
                        let cell = g.convert(cell, Prim::I64);
                        g.mix(cell, factor)
                    })
                });
                if shape == 1 { g.fold_of(cells) } else { cells.into() }
            }),
        };
        self.offer([results]);
        Some(())
    }

    /// The first part of any fold of a vector.
    fn fold_of(&mut self, terms: VarId) -> Atom {
        let (monoid, inputs) = self.monoid_for(terms, 1, Order::Any);
        self.fold(terms, Op::Reduce { inputs, monoid })[0].into()
    }
}
