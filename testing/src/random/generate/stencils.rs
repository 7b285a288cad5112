//! Pipelines of stencils, alone or as the step of a loop.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Edge, Fault, Op, Prim, Scalar, StencilOp, Value, VarId};

use super::Generator;
use super::scope::{ONE, ZERO};

/// What a stage sees beyond one axis of one array.
#[derive(Clone, Copy)]
enum Boundary {
    Edge(Edge),
    Constant(Atom),
    /// A function of the index.
    Function,
}

/// One array as a stage sees it.
struct Window<'w> {
    array: VarId,
    space: &'w [Atom],
    centre: &'w [Atom],
    /// How many of the outer axes it extends along.
    axes: usize,
    boundaries: Vec<Boundary>,
}

impl Generator {
    /// A short pipeline on an array in scope.
    pub(super) fn stencils(&mut self) -> Option<()> {
        let array = self.pick_array(1..=3)?;
        let stages = self.rng.usize(1..=2);
        self.pipeline(vec![array], stages);
        Some(())
    }

    /// A whole program that is one pipeline, perhaps with a fold at its end. It gives the inputs.
    pub(super) fn stencil_program(&mut self) -> Vec<Value> {
        let shape = self.stencil_shape();
        let cells = shape.iter().map(|&extent| extent.max(1)).product::<usize>() as i64;
        let (mut inputs, mut arrays) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.usize(1..=2) {
            let prim = self.prim();
            let array = self.builder.binding_param(prim, shape.len());
            for (size, &extent) in self.shape(array).into_iter().zip(&shape) {
                self.set_limit(size, extent as i64);
            }
            self.offer([array]);
            arrays.push(array);
            inputs.push(Value::Array(self.array_literal(prim, shape.clone())));
        }
        self.capacity = (cells * 4).max(30_000);
        // It serves as a count of steps, an offset and a radius.
        let (count, value) =
            (self.builder.binding_param(Prim::I64, 0), self.rng.i64(0..=self.room().min(cells * 12) / cells));
        self.offer_size(count.into(), value);
        inputs.push(Value::Scalar(value.into()));

        let stages = self.rng.usize(1..=self.fuel.clamp(1, if cells > 5_000 { 3 } else { 8 }));
        self.fuel = 0;
        let last = if shape.len() > 1 && self.chance(15) {
            self.map_one(&self.shape(arrays[0])[..1], |g, index| {
                let row = g.index(arrays[0], index).as_var().expect("a row has a name");
                g.pipeline(vec![row], stages).into()
            })
        } else {
            self.pipeline(arrays, stages)
        };
        self.used.insert(last);
        let result = if self.chance(25) { self.folded(last) } else { last.into() };
        self.used.retain(|&used| Atom::from(used) != result);
        self.offer([result]);
        inputs
    }

    /// From empty or smaller than a footprint, up to larger than a tile along any one axis.
    fn stencil_shape(&mut self) -> Vec<usize> {
        let rank = self.one_of(&[1, 2, 2, 2, 2, 3]);
        let mut room: usize = self.one_of(&[600, 600, 600, 2_500, 2_500, 2_500, 2_500, 24_000]);
        let mut shape = Vec::new();
        for left in (0..rank).rev() {
            let extent = match self.rng.u32(..20) {
                0 => self.rng.usize(..2),
                1..5 => self.rng.usize(1..6),
                _ if left == 0 => self.rng.usize(room / 3..=room),
                5..9 => self.rng.usize(1..=room.div_ceil(4)),
                _ => self.rng.usize(1..=(room.isqrt() * 3).min(room)),
            };
            room = (room / extent.max(1)).max(1);
            shape.push(extent);
        }
        self.rng.shuffle(&mut shape);
        // Most often the rows are long enough for vectors.
        if self.chance(50) {
            shape.sort_unstable();
        }
        shape
    }

    /// The fold of each row, or of all cells.
    fn folded(&mut self, array: VarId) -> Atom {
        let shape = self.shape(array);
        if shape.len() > 1 && self.chance(40) {
            let rows = self.map_one(&shape[..shape.len() - 1], |g, indices| {
                let row = g.index(array, indices).as_var().expect("a row has a name");
                g.folded(row)
            });
            return rows.into();
        }
        let count = shape.iter().copied().reduce(|a, b| self.op(Mul, [a, b])).expect("an array has an axis");
        self.set_limit(count, self.volume(array));
        let cells = self.emit(Op::Reshape { array, shape: vec![count] })[0];
        let (monoid, inputs) = self.monoid_for(cells, 1, super::monoids::Order::Any);
        self.fold(cells, Op::Reduce { inputs, monoid })[0].into()
    }

    /// Adds stages and loops of stages to `arrays`, which have one shape. It gives the last array.
    fn pipeline(&mut self, mut arrays: Vec<VarId>, mut stages: usize) -> VarId {
        while stages > 0 {
            let taken = if self.chance(25) { self.rng.usize(1..=stages.min(3)) } else { 0 };
            let results = if taken > 0 { self.steps(&arrays, taken) } else { self.stage(&arrays, &[]) };
            self.offer(results.iter().copied());
            arrays.extend(results);
            stages -= taken.max(1);
        }
        arrays[arrays.len() - 1]
    }

    /// A counted loop whose step is a pipeline, on a state of one or two of `arrays` and perhaps a scalar.
    /// It gives the last state's arrays.
    fn steps(&mut self, arrays: &[VarId], stages: usize) -> Vec<VarId> {
        let most = (self.room() / self.volume(arrays[0])).clamp(2, 12);
        let count = if self.chance(50) { self.small(2..=most) } else { self.count(most) };
        let is_leapfrog = self.chance(25);
        let state = if is_leapfrog {
            let latest = arrays[arrays.len() - 1];
            let alike = arrays.iter().filter(|&&array| self.prim_of(array) == self.prim_of(latest));
            vec![*alike.rev().nth(1).unwrap_or(&latest), latest]
        } else {
            arrays[arrays.len().saturating_sub(self.one_of(&[1, 1, 2]))..].to_vec()
        };
        self.used.extend(&state);
        let mut init: Vec<_> = state.iter().map(|&array| self.tame(array)).collect();
        if self.chance(35) {
            let prim = self.prim();
            init.push(self.literal(prim).into());
        }
        let step = self.nested(self.limit(count), |g| {
            let index = g.builder.index_params(1)[0];
            g.offer_index(index, count);
            let mut params = Vec::new();
            for &part in &init {
                let param = g.builder.binding_param(g.prim_of(part), g.shape(part).len());
                g.inherit_limits(param, part);
                params.push(param);
            }
            let scalar = params.split_off(state.len()).pop();
            g.offer(scalar);
            let mut visible = if g.chance(40) { [arrays, &params].concat() } else { params.clone() };
            for _ in 1..stages {
                visible.extend(g.stage(&visible, &[]));
            }
            let prims: Vec<_> = params.iter().map(|&part| g.prim_of(part)).collect();
            let next = match g.chance(50) {
                _ if is_leapfrog => vec![params[1], g.stage(&visible, &prims[1..])[0]],
                true => g.stage(&visible, &prims),
                false => prims.iter().flat_map(|&prim| g.stage(&visible, &[prim])).collect(),
            };
            let scalar = scalar.map(|scalar| g.stepped(scalar, index, next[0]));
            next.into_iter().map(Atom::from).chain(scalar).collect()
        });
        let mut results = self.emit(Op::For { count, init: init.clone(), step });
        results.iter().zip(init).for_each(|(&result, part)| self.inherit_limits(result, part));
        self.offer(results.split_off(state.len()));
        results
    }

    /// The next value of a loop's scalar. It seldom depends on an array, as then steps cannot share a tile.
    fn stepped(&mut self, scalar: VarId, index: Atom, array: VarId) -> Atom {
        let change = if self.chance(15) { self.summarise(array) } else { index };
        let change = self.convert(change, self.prim_of(scalar));
        let next = self.weighted(scalar.into(), change);
        self.tame(next)
    }

    /// A size of at most `most` that is not a constant, if there is one.
    fn count(&mut self, most: i64) -> Atom {
        let size = self.size(most);
        if size.as_var().is_some() { size } else { self.size(most) }
    }

    /// One stencil over one or two of `arrays`, most often the latest. Its results are tame and have the
    /// given types, or any if there are none.
    fn stage(&mut self, arrays: &[VarId], prims: &[Prim]) -> Vec<VarId> {
        let latest = arrays[arrays.len() - 1];
        let mut sources = vec![if self.chance(75) { latest } else { self.one_of(arrays) }];
        sources.extend(self.chance(40).then(|| self.one_of(arrays)));
        self.used.extend(&sources);
        let space = self.shape(sources[0]);
        for (a, b) in
            space.iter().copied().zip(self.shape(sources[sources.len() - 1])).filter(|(a, b)| a != b)
        {
            let holds = self.op(Eq, [a, b]);
            self.builder.check(holds, Fault::SizeMismatch, [a, b]);
        }
        let given = self.count(6);
        let axes = space.len() - usize::from(space.len() > 1 && self.chance(25));
        self.map_over(&space, |g, centre| {
            let mut values = Vec::new();
            for &array in &sources {
                let window = Window { array, space: &space, centre, axes, boundaries: g.boundaries(array) };
                values.push(g.taps(&window, given));
            }
            if g.chance(10) {
                values.push(g.one_of(centre));
            }
            if g.chance(30) {
                values.extend(g.pick(|g, value| g.shape(value).is_empty()).map(Atom::from));
            }
            if g.takes_risk() {
                g.offer(values.clone());
                g.observe();
            }
            let free: Vec<_> = (0..g.one_of(&[1, 1, 1, 2]))
                .map(|_| g.one_of(&[Prim::U8, g.prims[0], g.prim_of(values[0]), g.prim_of(values[0])]))
                .collect();
            let results = if prims.is_empty() { &free } else { prims }.iter().map(|&prim| {
                values.rotate_left(1);
                let parts: Vec<_> = values.iter().map(|&value| g.convert(value, prim)).collect();
                let mixed = parts.into_iter().reduce(|a, b| g.mix(a, b)).expect("a stage reads an array");
                if prims.is_empty() { mixed } else { g.tame(mixed) }
            });
            results.collect()
        })
    }

    fn boundaries(&mut self, array: VarId) -> Vec<Boundary> {
        let constant = Boundary::Constant(self.literal(self.prim_of(array)).into());
        let [clamp, mirror, wrap] = [Edge::Clamp, Edge::Mirror, Edge::Wrap].map(Boundary::Edge);
        let choices = [clamp, clamp, mirror, mirror, wrap, wrap, constant, Boundary::Function];
        let (common, is_mixed) = (self.one_of(&choices), self.chance(30));
        self.shape(array).iter().map(|_| if is_mixed { self.one_of(&choices) } else { common }).collect()
    }

    /// A value that changes with each of a few cells of a window. `given` is a small size from outside.
    fn taps(&mut self, window: &Window, given: Atom) -> Atom {
        let radius = self.one_of(&[0, 1, 1, 1, 1, 2, 2, 2, 3, 9]);
        let mut sum = None;
        for _ in 0..self.rng.usize(1..=if radius == 0 { 1 } else { 4 }) {
            let mut offsets: Vec<_> = window.space.iter().map(|_| self.small(-radius..=radius)).collect();
            offsets[window.axes..].fill(ZERO);
            let axis = self.rng.usize(..window.axes);
            let value = if self.chance(3) {
                self.convolved(window, offsets, axis, given)
            } else {
                offsets[axis] = match self.rng.u32(..60) {
                    0 => Atom::size(self.one_of(&[i64::MIN, i64::MAX, -1000, 77])),
                    1 => given,
                    2 => self.op(Neg, [given]),
                    3 => {
                        let centre = self.index(window.array, window.centre);
                        let any = self.convert(centre, Prim::I64);
                        self.op(Stencil(StencilOp::LimitOffset), [any, given])
                    }
                    _ => offsets[axis],
                };
                self.tap(window, &offsets)
            };
            sum = Some(sum.map_or(value, |sum| self.weighted(sum, value)));
        }
        sum.expect("there is a tap")
    }

    /// A loop over each offset within a radius along one axis.
    fn convolved(&mut self, window: &Window, mut offsets: Vec<Atom>, axis: usize, given: Atom) -> Atom {
        let radius = if self.chance(50) { self.op(Min, [given, Atom::size(2)]) } else { self.small(1..=2) };
        let (doubled, prim) = (self.op(Add, [radius, radius]), self.prim_of(window.array));
        let count = self.op(Add, [doubled, ONE]);
        let step = self.nested(5, |g| {
            let (index, sum) = (g.builder.index_params(1)[0], g.builder.binding_param(prim, 0));
            let offset = g.op(Sub, [index, radius]);
            offsets[axis] = g.op(Stencil(StencilOp::LimitOffset), [offset, radius]);
            let value = g.tap(window, &offsets);
            let sum = g.weighted(sum.into(), value);
            vec![g.tame(sum)]
        });
        self.emit(Op::For { count, init: vec![Scalar::zero(prim).into()], step })[0].into()
    }

    /// Mixes two values so that their order shows.
    fn weighted(&mut self, sum: Atom, value: Atom) -> Atom {
        let prim = self.prim_of(sum);
        let sum = if prim.is_int() { self.op(Mul, [sum, Scalar::from_int(prim, 3).into()]) } else { sum };
        self.mix(sum, value)
    }

    /// The cell at an offset, read as the language reads it.
    fn tap(&mut self, window: &Window, offsets: &[Atom]) -> Atom {
        let operands = |axis: usize| [window.centre[axis], offsets[axis], window.space[axis]];
        let indices = window.boundaries.iter().enumerate().map(|(axis, boundary)| match *boundary {
            _ if offsets[axis] == ZERO => window.centre[axis],
            Boundary::Edge(edge) => self.op(Stencil(StencilOp::Step(edge)), operands(axis)),
            _ => self.op(Stencil(StencilOp::Step(Edge::Clamp)), operands(axis)),
        });
        let indices: Vec<_> = indices.collect();
        let (mut value, prim) = (self.index(window.array, &indices), self.prim_of(window.array));
        for (axis, &boundary) in
            window.boundaries.iter().enumerate().filter(|&(axis, _)| offsets[axis] != ZERO)
        {
            let inside = |g: &mut Self| g.op(Stencil(StencilOp::StaysInside), operands(axis));
            value = match boundary {
                Boundary::Edge(_) => value,
                Boundary::Constant(constant) => {
                    let inside = inside(self);
                    self.op(Select, [inside, value, constant])
                }
                Boundary::Function => {
                    let inside = inside(self);
                    self.choose(inside, |_| value, |g| g.beyond(operands(axis), prim))
                }
            };
        }
        value
    }

    /// A function of the index that a step ends at. Sometimes it would fail just inside the array.
    fn beyond(&mut self, [centre, offset, _]: [Atom; 3], prim: Prim) -> Atom {
        let mut index = self.op(Add, [centre, offset]);
        if self.chance(40) {
            index = self.op(Div, [Atom::size(1000), index]);
        }
        self.convert(index, prim)
    }
}
