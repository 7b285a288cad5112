//! What is in scope, what is known of it, and how operands and results are chosen from it.

use kenaz_ir::ScalarOp::{Add, Div, Max, Min, Sub};
use kenaz_ir::{Atom, Body, Op, Part, Prim, Scalar, ScalarOp, Type, VarId};

use super::{Generator, Grid};

pub(super) const ZERO: Atom = Atom::Const(Scalar::zero(Prim::I64));
pub(super) const ONE: Atom = Atom::Const(Scalar::from_bits(Prim::I64, 1));

#[derive(Clone, Default)]
pub(super) struct Scope {
    pub(super) values: Vec<VarId>,
    /// Scalars that are not negative and have a limit.
    sizes: Vec<Atom>,
    /// Each index of an enclosing map or loop, with the size that it is below.
    pub(super) indices: Vec<(Atom, Atom)>,
    /// How many of `values` belong to enclosing bodies.
    outer: usize,
}

impl Generator {
    /// Appends an operation whose floats are no larger or finer than those of its parts.
    pub(super) fn emit(&mut self, op: Op) -> Vec<VarId> {
        let mut grid = Grid::TAME;
        op.for_each_part(|part| match part {
            Part::Atom(&atom) => grid = grid.join(self.grid(atom)),
            Part::Array(&array) => grid = grid.join(self.grid(array)),
            Part::Body(body) => body.results.iter().for_each(|&result| grid = grid.join(self.grid(result))),
        });
        let results = self.builder.push(op);
        results.iter().for_each(|&result| self.set_grid(result, grid));
        results
    }

    pub(super) fn op<const N: usize>(&mut self, op: ScalarOp, operands: [Atom; N]) -> Atom {
        self.emit(Op::Scalar(op, operands.into()))[0].into()
    }

    pub(super) fn index(&mut self, array: VarId, indices: &[Atom]) -> Atom {
        self.emit(Op::Index { array, indices: indices.to_vec() })[0].into()
    }

    /// Builds a body that runs up to `times` for each run of the current one.
    pub(super) fn nested(&mut self, times: i64, fill: impl FnOnce(&mut Self) -> Vec<Atom>) -> Body {
        let (scope, runs) = (self.scope.clone(), self.runs);
        self.scope.outer = self.scope.values.len();
        self.runs *= times.max(1);
        self.depth += 1;
        self.builder.enter();
        let results = fill(self);
        self.depth -= 1;
        (self.scope, self.runs) = (scope, runs);
        self.builder.exit(results)
    }

    /// How many elements an operation in the current body may touch.
    pub(super) fn room(&self) -> i64 {
        (self.capacity / self.runs).max(2)
    }

    pub(super) fn shape(&self, value: impl Into<Atom>) -> Vec<Atom> {
        self.builder.vars.shape(value).to_vec()
    }

    pub(super) fn prim_of(&self, value: impl Into<Atom>) -> Prim {
        self.builder.vars.prim(value)
    }

    pub(super) fn type_of(&self, value: impl Into<Atom>) -> Type {
        self.builder.vars.type_of(value.into())
    }

    pub(super) fn limit(&self, size: Atom) -> i64 {
        match size {
            Atom::Const(size) => size.bits() as i64,
            Atom::Var(size) => self.limits[&size],
        }
    }

    /// Raises the limit of `size` to `limit`, or gives it its first.
    pub(super) fn set_limit(&mut self, size: Atom, limit: i64) {
        if let Atom::Var(size) = size {
            let known = self.limits.entry(size).or_default();
            *known = limit.max(*known);
        }
    }

    /// Records that the inner dimensions of `array` may be as large as those of `origin`.
    pub(super) fn inherit_limits(&mut self, array: VarId, origin: Atom) {
        for (size, source) in self.shape(array).into_iter().rev().zip(self.shape(origin).into_iter().rev()) {
            self.set_limit(size, self.limit(source));
        }
    }

    /// The most points that a space has, counting an empty axis as one.
    pub(super) fn points(&self, space: &[Atom]) -> i64 {
        space.iter().map(|&size| self.limit(size).max(1)).product()
    }

    pub(super) fn volume(&self, value: impl Into<Atom>) -> i64 {
        self.points(self.builder.vars.shape(value))
    }

    pub(super) fn are_equal(&self, a: Atom, b: Atom) -> bool {
        let first =
            |size: Atom| size.as_var().and_then(|size| self.twins.get(&size).copied()).unwrap_or(size);
        first(a) == first(b)
    }

    pub(super) fn offer(&mut self, values: impl IntoIterator<Item = impl Into<Atom>>) {
        self.scope.values.extend(values.into_iter().filter_map(|value| value.into().as_var()));
    }

    pub(super) fn offer_size(&mut self, size: Atom, limit: i64) {
        self.set_limit(size, limit);
        self.scope.sizes.push(size);
    }

    /// Offers an index for reads, and for arithmetic without pressing for its use.
    pub(super) fn offer_index(&mut self, index: Atom, extent: Atom) {
        self.scope.indices.push((index, extent));
        self.offer_size(index, self.limit(extent));
        self.offer([index]);
        self.used.extend(index.as_var());
    }

    /// The values from a position in the scope on that nothing uses.
    pub(super) fn unused(&self, from: usize) -> Vec<VarId> {
        self.scope.values[from..].iter().copied().filter(|value| !self.used.contains(value)).collect()
    }

    /// A suitable value, most often a recent or unused one.
    pub(super) fn pick(&mut self, suits: impl Fn(&Self, VarId) -> bool) -> Option<VarId> {
        let mut candidates: Vec<_> = self.scope.values.iter().copied().filter(|&v| suits(self, v)).collect();
        if self.chance(70) && candidates.iter().any(|value| !self.used.contains(value)) {
            candidates.retain(|value| !self.used.contains(value));
        }
        let last = candidates.len().checked_sub(1)?;
        let value = candidates[self.rng.usize(..=last).max(self.rng.usize(..=last))];
        self.used.insert(value);
        Some(value)
    }

    /// An array that there is room to traverse.
    pub(super) fn pick_array(&mut self, ranks: impl std::ops::RangeBounds<usize>) -> Option<VarId> {
        self.pick(|g, value| {
            let ty = &g.builder.vars[value];
            ty.is_array() && ranks.contains(&ty.rank()) && g.volume(value) <= g.room()
        })
    }

    /// A size whose limit is at most `most`.
    pub(super) fn size(&mut self, most: i64) -> Atom {
        let extents = self.scope.values.iter().flat_map(|&value| self.builder.vars.shape(value));
        let fitting = extents.chain(&self.scope.sizes).copied().filter(|&size| self.limit(size) <= most);
        let known: Vec<_> = fitting.collect();
        let Some(size) = self.rng.choice(known).filter(|_| self.chance(80)) else {
            let least = i64::from(self.chance(92));
            return self.small(least.min(most)..=most.min(5));
        };
        let limit = self.limit(size);
        let (derived, limit) = match self.rng.u32(..20) {
            0 if limit < most => (self.op(Add, [size, ONE]), limit + 1),
            1 => (self.op(Div, [size, Atom::size(2)]), limit / 2),
            2 => {
                let less = self.op(Sub, [size, ONE]);
                (if self.takes_risk() { less } else { self.op(Max, [less, ZERO]) }, limit)
            }
            3 | 4 => {
                let (cap, any) = (most.min(6), self.scalar(Prim::I64));
                (self.below(any, Atom::size(cap + 1)), cap)
            }
            5 => (self.op(Min, [size, Atom::size(3)]), limit.min(3)),
            _ => return size,
        };
        self.offer_size(derived, limit);
        derived
    }

    /// A shape of at most `room` points.
    pub(super) fn fresh_shape(&mut self, rank: usize, mut room: i64) -> Vec<Atom> {
        let mut shape = Vec::new();
        for _ in 0..rank {
            let size = self.size(room.max(1));
            room /= self.limit(size).max(1);
            shape.push(size);
        }
        self.rng.shuffle(&mut shape);
        shape
    }

    /// A value of exactly this type.
    pub(super) fn value(&mut self, ty: &Type) -> Atom {
        if !ty.is_array() {
            return self.scalar(ty.prim);
        }
        let known = self.chance(85).then(|| self.pick(|g, value| g.builder.vars[value] == *ty));
        known.flatten().unwrap_or_else(|| self.tabulate(ty)).into()
    }

    /// An array whose sizes equal those of `ty` at run time, though perhaps under other names.
    pub(super) fn array_like(&mut self, ty: &Type) -> VarId {
        let known = self.pick(|g, value| {
            let found = &g.builder.vars[value];
            (found.prim, found.rank()) == (ty.prim, ty.rank())
                && found.shape.iter().zip(&ty.shape).all(|(&a, &b)| g.are_equal(a, b))
        });
        known.unwrap_or_else(|| self.tabulate(ty))
    }

    /// One or more results for the current body, among its own values that suit.
    pub(super) fn free_results(&mut self, suits: impl Fn(&Self, VarId) -> bool) -> Vec<Atom> {
        let mut results: Vec<Atom> = Vec::new();
        let mut candidates = self.unused(self.scope.outer);
        candidates.retain(|&value| self.volume(value) <= self.room() && suits(self, value));
        while let Some(value) = candidates.pop().filter(|_| results.is_empty() || self.chance(30)) {
            self.used.insert(value);
            results.push(value.into());
        }
        if results.is_empty() {
            let prim = self.prim();
            results.push(self.scalar(prim));
        }
        self.absorb_unused(&mut results);
        results
    }

    /// Results of the given types for the current body.
    pub(super) fn typed_results(&mut self, types: &[Type]) -> Vec<Atom> {
        let mut results: Vec<_> = types.iter().map(|ty| self.value(ty)).collect();
        self.absorb_unused(&mut results);
        results
    }

    /// Makes one of `results` depend on nearly all of the body's values that nothing uses.
    pub(super) fn absorb_unused(&mut self, results: &mut [Atom]) {
        let Some(target) = results.iter_mut().min_by_key(|result| self.shape(**result).len()) else { return };
        let prim = self.prim_of(*target);
        let mut digest = None;
        for value in self.unused(self.scope.outer) {
            if self.chance(92) {
                self.used.insert(value);
                let summary = self.summarise(value);
                let summary = self.convert(summary, prim);
                digest = Some(digest.map_or(summary, |digest| self.mix(digest, summary)));
            }
        }
        if let Some(digest) = digest {
            *target = self.elementwise(*target, |g, element| g.mix(element, digest));
        }
    }
}
