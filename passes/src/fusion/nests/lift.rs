//! Distribution: writes out a [split](Split) map as a sequence of maps.
//!
//! ```text
//! map [n] i =>                              sums = map [n] i => reduce [m] (+) j => xs[i, j]
//!   sum = reduce [m] (+) j => xs[i, j]  =>  map [n, m] (i, j) => xs[i, j] / sums[i]
//!   map [m] j => xs[i, j] / sum
//! ```
//!
//! It follows the distribution of Henriksen et al., "Futhark: Purely Functional GPU-Programming with
//! Nested Parallelism and In-Place Array Updates" (PLDI 2017).

use kenaz_ir::{
    Atom, Body, Builder, Op, ScalarOp, Schedule, SegKind, SegOp, Span, Stmt, Substitution, Type, VarId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::has_segmented;
use super::split::{Home, Levels, Piece, PieceKind, Split};
use super::{Needs, Origin};
use crate::fusion::{Fusion, rows};

pub(super) struct Lifter<'l, 'o> {
    pub(super) fusion: &'l mut Fusion<'o>,
    pub(super) builder: &'l mut Builder,
    pub(super) map: &'l SegOp,
    pub(super) split: &'l Split,
    pub(super) needs: Needs,
    span: Span,
    /// The values of each variable that has crossed a cut.
    stored: FxHashMap<VarId, Stored>,
}

#[derive(Clone, Copy)]
struct Stored {
    array: VarId,
    levels: Levels,
    /// Whether the map that made it runs every check of the nest at every point.
    is_checked: bool,
}

/// The body of a new map while it is built.
pub(super) struct Point {
    /// An index for each axis of the nest. Those outside the map's levels are never used.
    indices: Vec<Atom>,
    pub(super) renaming: Substitution,
    /// The variables of the nest that `renaming` has.
    known: FxHashSet<VarId>,
}

/// Appends the pieces of `map`, and gives its results.
pub(super) fn lift(
    fusion: &mut Fusion,
    builder: &mut Builder,
    map: &SegOp,
    split: &Split,
    span: Span,
) -> (Vec<Atom>, Needs) {
    let mut lifter =
        Lifter { fusion, builder, map, split, needs: Needs::default(), span, stored: FxHashMap::default() };
    for (stmt, _) in map.body.stmts.iter().zip(&split.homes).filter(|&(_, &home)| home == Home::Host) {
        lifter.needs.a_row |= !super::shape::is_total(&lifter.builder.vars, stmt);
        lifter.fusion.host_stmt(lifter.builder, stmt.clone());
    }
    for (piece, outputs) in split.pieces.iter().zip(outputs(&lifter.builder.vars, map, split)) {
        lifter.needs.a_row |= piece.levels != split.all;
        lifter.builder.span = map.body.stmts[piece.members[0]].span;
        match piece.kind {
            PieceKind::Interchanged => lifter.interchange(piece.members[0], piece.levels),
            PieceKind::Parallel | PieceKind::Passes | PieceKind::Sequential => lifter.piece(piece, &outputs),
        }
    }
    lifter.builder.span = lifter.span;
    let results = lifter.arrays_of(split.all, &map.body.results, &map.elements, split.last_check);
    (results, lifter.needs)
}

/// For each piece, the variables that are used outside it.
fn outputs(vars: &kenaz_ir::Vars, map: &SegOp, split: &Split) -> Vec<Vec<VarId>> {
    let home = |var: VarId| split.definer(var).map(|definer| split.homes[definer]);
    let mut crossing: FxHashSet<_> = map.body.results.iter().filter_map(|result| result.as_var()).collect();
    for (used, &user) in split.uses.iter().zip(&split.homes) {
        crossing.extend(used.iter().filter(|&&var| home(var) != Some(user)));
    }
    let of_piece = |piece: &Piece| {
        let results = piece.members.iter().flat_map(|&member| &map.body.stmts[member].results);
        results.flat_map(|&var| vars.with_sizes(var)).filter(|var| crossing.contains(var)).collect()
    };
    split.pieces.iter().map(of_piece).collect()
}

impl Lifter<'_, '_> {
    fn piece(&mut self, piece: &Piece, outputs: &[VarId]) {
        let (map, split) = (self.map, self.split);
        // An irregular output is a result of the nest, whose last checks make it regular.
        let mut checks = None;
        let mut elements = Vec::new();
        // The sizes of an operation that needs no check of its own row have passed those on the host.
        let is_trusted = piece.kind == PieceKind::Parallel && split.guards[piece.members[0]].is_none();
        for &output in outputs {
            elements.push(if split.is_regular(&self.builder.vars, output) {
                self.stored_type(output.into(), is_trusted)
            } else {
                checks = split.last_check;
                let result = map.body.results.iter().position(|&result| result == output.into());
                map.elements[result.expect("only a result of the nest is glued to its end")].clone()
            });
        }
        let stmts = split.with_needs(piece.members.iter().copied().chain(checks));
        let body = self.body(piece.levels, &stmts, |_, point| {
            outputs.iter().map(|&output| point.renaming.atom(output)).collect()
        });
        let mut new = self.map_over(piece.levels, elements, body);
        let mut is_checked = split.last_check.is_none_or(|check| stmts.contains(&check));
        let origin = match piece.kind {
            PieceKind::Parallel if self.deepen(&mut new, is_trusted) => {
                is_checked = split.last_check.is_none();
                Origin::Kernel
            }
            PieceKind::Parallel => Origin::Perfect,
            PieceKind::Passes => Origin::Kernel,
            PieceKind::Sequential | PieceKind::Interchanged => Origin::Sequential,
        };
        let arrays = self.append(new, origin);
        self.store(outputs, &arrays, piece.levels, is_checked);
    }

    /// Adds the axes of an inner map to those of a perfect nest, so that what is inside both is a
    /// nest of its own. The checks in between would then miss the empty rows, so with nothing inside
    /// the nest stays as it is.
    fn deepen(&mut self, outer: &mut SegOp, is_trusted: bool) -> bool {
        let Some(Stmt { op: Op::Seg(inner @ SegOp { kind: SegKind::Map(_), .. }), .. }) =
            outer.body.stmts.last()
        else {
            return false;
        };
        let before = &outer.body.stmts[..outer.body.stmts.len() - 1];
        let checks = before.iter().any(|stmt| stmt.op.contains_check());
        if checks && !has_segmented(&inner.body) {
            return false;
        }
        let Some(Stmt { op: Op::Seg(inner), results: rows, .. }) = outer.body.stmts.pop() else {
            unreachable!("the inner map ends the body")
        };
        let axes = inner.space.len();
        for extent in inner.space {
            outer.space.push(self.natural(extent, is_trusted));
        }
        for (result, element) in outer.body.results.iter_mut().zip(&mut outer.elements) {
            let row = rows.iter().position(|&row| *result == row.into());
            *result = inner.body.results[row.expect("the outputs are those of the inner map")];
            *element = element.element(axes);
        }
        outer.body.params.extend(inner.body.params);
        outer.body.stmts.extend(inner.body.stmts);
        true
    }

    /// Arrays of `values` over `levels`. One that is stored already or only passes through is not
    /// copied, unless that would skip `check` or one before it.
    pub(super) fn arrays_of(
        &mut self,
        levels: Levels,
        values: &[Atom],
        elements: &[Type],
        check: Option<usize>,
    ) -> Vec<Atom> {
        let space = levels.pick(&self.map.space);
        let mut arrays = Vec::new();
        for (&value, element) in values.iter().zip(elements) {
            let source = value.as_var().map(|var| self.reshaped_from(var).unwrap_or(var));
            let existing = source.and_then(|var| self.existing(var, levels, check.is_some()));
            let (wanted, is_reshaped) = (element.array(&space), source != value.as_var());
            self.needs.a_row |= existing.is_some_and(|array| self.builder.vars[array] != wanted);
            arrays.push(existing.map(|array| match is_reshaped {
                true => self.builder.value(Op::Reshape { array, shape: wanted.shape }),
                false => array,
            }));
        }
        let missing: Vec<_> = (0..values.len()).filter(|&value| arrays[value].is_none()).collect();
        if !missing.is_empty() || (values.is_empty() && check.is_some()) {
            let split = self.split;
            let definers = missing.iter().filter_map(|&value| split.definer(values[value].as_var()?));
            let roots = definers.filter(|&definer| split.homes[definer] == Home::Repeated).chain(check);
            let body = self.body(levels, &split.with_needs(roots), |this, point| {
                missing.iter().map(|&value| this.value(point, values[value])).collect()
            });
            let mut new =
                self.map_over(levels, missing.iter().map(|&value| elements[value].clone()).collect(), body);
            rows::spread(self.builder, &mut new);
            rows::read_from_bases(&self.builder.vars, &mut new.body);
            for (value, array) in missing.into_iter().zip(self.append(new, Origin::Sequential)) {
                arrays[value] = Some(array);
            }
        }
        arrays.into_iter().map(|array| array.expect("it is made if it is missing").into()).collect()
    }

    /// The array that `var` is a reshape of, if that is the same at every point and needs no check there.
    /// The arrays of all points can then be reshaped as one.
    fn reshaped_from(&self, var: VarId) -> Option<VarId> {
        let position = self.split.definer(var)?;
        let Op::Reshape { array, .. } = self.map.body.stmts[position].op else { return None };
        (self.split.guards[position].is_none() && self.split.is_regular(&self.builder.vars, var))
            .then_some(array)
    }

    fn existing(&self, var: VarId, levels: Levels, must_be_checked: bool) -> Option<VarId> {
        if let Some(stored) = self.stored.get(&var) {
            return (stored.levels == levels && (stored.is_checked || !must_be_checked))
                .then_some(stored.array);
        }
        let Op::Index { array, indices } = &self.map.body.stmts[self.split.definer(var)?].op else {
            return None;
        };
        let own = levels.pick(&self.map.body.params).into_iter().map(Atom::from);
        let is_whole = self.builder.vars[*array].shape.starts_with(&levels.pick(&self.map.space));
        let passes = self.split.is_invariant((*array).into()) && own.eq(indices.iter().copied()) && is_whole;
        (passes && !must_be_checked).then_some(*array)
    }

    /// The body of a map over `levels` that runs copies of `stmts`, and then what `finish` adds.
    pub(super) fn body(
        &mut self,
        levels: Levels,
        stmts: &[usize],
        finish: impl FnOnce(&mut Self, &mut Point) -> Vec<Atom>,
    ) -> Body {
        let (map, split) = (self.map, self.split);
        self.builder.enter();
        let mut renaming = Substitution::default();
        for index in levels.pick(&map.body.params) {
            let new = self.builder.index_params(1)[0];
            renaming.bind(&self.builder.vars, index, new);
        }
        let indices = map.body.params.iter().map(|&index| renaming.atom(index)).collect();
        let mut point = Point { indices, renaming, known: FxHashSet::default() };
        for &position in stmts {
            self.load_operands(&mut point, position);
            let stmt = &map.body.stmts[position];
            let copy = point.renaming.duplicate(&mut self.builder.vars, stmt);
            self.builder.append(copy);
            point.known.extend(stmt.results.iter().flat_map(|&var| self.builder.vars.with_sizes(var)));
            debug_assert!(split.homes[position] != Home::Host, "a piece uses the host's own values");
        }
        let results = finish(self, &mut point);
        let mut body = self.builder.exit(results);
        rows::read_from_bases(&self.builder.vars, &mut body);
        body
    }

    /// Reads those operands of a statement that other pieces have stored.
    pub(super) fn load_operands(&mut self, point: &mut Point, position: usize) {
        for &var in &self.split.uses[position] {
            self.value(point, var.into());
        }
    }

    fn value(&mut self, point: &mut Point, value: Atom) -> Atom {
        if let Atom::Var(var) = value
            && let Some(&Stored { array, levels, .. }) = self.stored.get(&var)
            && point.known.insert(var)
        {
            let element = self.builder.index(array, &levels.pick(&point.indices));
            point.renaming.bind(&self.builder.vars, var, element);
        }
        point.renaming.atom(value)
    }

    pub(super) fn indices(&self, point: &Point, levels: Levels) -> Vec<Atom> {
        levels.pick(&point.indices)
    }

    pub(super) fn map_over(&self, levels: Levels, elements: Vec<Type>, body: Body) -> SegOp {
        SegOp { space: levels.pick(&self.map.space), elements, body, kind: SegKind::Map(Schedule::Thread) }
    }

    /// Appends a new map, in the versions that it needs.
    pub(super) fn append(&mut self, map: SegOp, origin: Origin) -> Vec<VarId> {
        let (stmt, span) = (self.builder.stmt(Op::Seg(map)), self.builder.span);
        let results = stmt.results.clone();
        self.fusion.kernel(self.builder, stmt, origin);
        self.builder.span = span;
        results
    }

    pub(super) fn store(&mut self, vars: &[VarId], arrays: &[VarId], levels: Levels, is_checked: bool) {
        let is_outside = |size: &Atom| size.as_var().is_none_or(|size| self.split.definer(size).is_none());
        for (&var, &array) in vars.iter().zip(arrays) {
            self.stored.insert(var, Stored { array, levels, is_checked });
            let inner = &self.builder.vars[var].shape;
            let mut results = self.map.body.results.iter().filter_map(|result| result.as_var());
            let is_result = results.any(|result| result == var || self.reshaped_from(result) == Some(var));
            if !is_result && inner.iter().all(is_outside) {
                self.needs.temporaries.push([&levels.pick(&self.map.space)[..], inner].concat());
            }
        }
    }

    /// The type of the elements of an array that holds a regular value.
    pub(super) fn stored_type(&mut self, value: Atom, is_trusted: bool) -> Type {
        let Type { prim, shape } = self.builder.vars.type_of(value);
        Type { prim, shape: shape.into_iter().map(|size| self.natural(size, is_trusted)).collect() }
    }

    /// A size for an array that is made before the checks in its rows have run. If the size
    /// `is_trusted`, it is not negative as long as there is a row.
    fn natural(&mut self, size: Atom, is_trusted: bool) -> Atom {
        let mut declared = self.map.elements.iter().flat_map(|element| &element.shape).chain(&self.map.space);
        let is_an_extent = size.as_var().is_some_and(|size| self.builder.vars.binder(size).is_some());
        if is_an_extent || size.as_int().is_some_and(|size| size >= 0) || declared.any(|&known| known == size)
        {
            size
        } else if is_trusted {
            self.needs.a_row = true;
            size
        } else {
            let clamped = self.builder.scalar(ScalarOp::Max, [size, Atom::size(0)]);
            self.fusion.unclamped.insert(clamped, self.fusion.unclamped(size));
            clamped
        }
    }
}
