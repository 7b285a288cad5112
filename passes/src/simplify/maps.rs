//! Maps, segmented operations, and the monoids of folds.

use kenaz_ir::{Atom, Body, Conflict, Map, Monoid, Op, Prim, Scatter, Schedule, SegKind, SegOp, Stmt, Type};
use rustc_hash::FxHashMap;

use super::walk::{Scope, Simplifier, may_fail};

/// How many statements may run for each element of a row, and not once for the row, so that two maps
/// become one.
const MAX_SUNK: usize = 8;

impl Simplifier {
    pub(super) fn map(&mut self, Map { space, elements, body }: &Map) -> Vec<Atom> {
        self.stored(space, elements, body, Op::Map)
    }

    pub(super) fn seg(&mut self, SegOp { space, elements, body, kind }: &SegOp) -> Vec<Atom> {
        if let SegKind::Map(schedule) = *kind {
            let rank = space.len();
            let seg = |Map { space, elements, body }| {
                // The points of a collapsed nest are those that its groups, or its flat space, shared out.
                let is_spent = space.len() > rank && matches!(schedule, Schedule::Group | Schedule::Flat);
                let kind = SegKind::Map(if is_spent { Schedule::Thread } else { schedule });
                Op::Seg(SegOp { space, elements, body, kind })
            };
            return self.stored(space, elements, body, seg);
        }
        let space = self.atoms(space);
        let body = self.over(&space, body);
        let mut kind = kind.clone();
        match &mut kind {
            SegKind::Map(_) | SegKind::Filter => {}
            SegKind::Red(monoids) => monoids.iter_mut().for_each(|monoid| self.renew_monoid(monoid)),
            SegKind::RedSegments { offsets, count, monoid } => {
                (*offsets, *count) = (self.array(*offsets), self.atom(*count));
                self.renew_monoid(monoid);
            }
            SegKind::Scan { monoid, kind: _, after, outputs } => {
                self.renew_monoid(monoid);
                *after = self.over(&space, after);
                *outputs = self.types(outputs);
            }
            SegKind::Hist(Scatter { dests, depth: _, conflict }) => {
                dests.iter_mut().for_each(|dest| *dest = self.array(*dest));
                if let Conflict::Combine(monoid) = conflict {
                    self.renew_monoid(monoid);
                }
            }
        }
        self.emit(Op::Seg(SegOp { space, elements: self.types(elements), body, kind }))
    }

    /// A combinator whose only body, if it has one, is the operator of a monoid.
    pub(super) fn fold(&mut self, op: &Op) -> Vec<Atom> {
        let mut op = self.with_new_operands(op);
        if let Op::Reduce { monoid, .. }
        | Op::ReduceSegments { monoid, .. }
        | Op::Scan { monoid, .. }
        | Op::Scatter { target: Scatter { conflict: Conflict::Combine(monoid), .. }, .. } = &mut op
        {
            self.renew_operator(monoid);
        }
        self.emit(op)
    }

    /// Rebuilds a body that runs at every point of `space`, and whose first parameters are the index.
    fn over(&mut self, space: &[Atom], body: &Body) -> Body {
        let closed = self.within(Scope::Loop, |this| {
            this.index_params(&body.params, space);
            this.params(&body.params[space.len()..]);
            this.statements(body)
        });
        self.hoist(closed, Some(space))
    }

    /// A map of either stage, which `wrap` makes an operation.
    fn stored(
        &mut self,
        space: &[Atom],
        elements: &[Type],
        body: &Body,
        wrap: impl FnOnce(Map) -> Op,
    ) -> Vec<Atom> {
        let space = self.atoms(space);
        let body = self.over(&space, body);
        let space = space.into_iter().map(|extent| self.facts.canonical(extent)).collect();
        let mut map = Map { space, elements: self.types(elements), body };
        self.collapse(&mut map);

        // For each result: the array that it copies, or else the first result with its elements.
        let values = map.body.results.iter().zip(&map.elements);
        let mut firsts = FxHashMap::default();
        let firsts: Vec<_> = values.enumerate().map(|(k, value)| *firsts.entry(value).or_insert(k)).collect();
        let copies = self.copies(&map);
        let results = self.emit(wrap(map));
        firsts.into_iter().map(|first| copies[first].unwrap_or(results[first])).collect()
    }

    /// For each result, the array that it equals, if the map only copies one. See
    /// Note [Used values keep their checks].
    fn copies(&mut self, map: &Map) -> Vec<Option<Atom>> {
        if may_fail(&map.body) {
            return vec![None; map.elements.len()];
        }
        let mut reads = FxHashMap::default();
        for stmt in &map.body.stmts {
            if let Op::Index { array, indices } = &stmt.op
                && let Some(split) = indices.len().checked_sub(map.space.len())
                && indices[split..].iter().zip(&map.body.params).all(|(&index, &own)| index == own.into())
                && indices[..split].iter().chain([&(*array).into()]).all(|&operand| self.is_visible(operand))
            {
                reads.insert(Atom::Var(stmt.results[0]), (*array, &indices[..split]));
            }
        }
        let copy = |(result, element): (&Atom, &Type)| {
            let &(array, row) = reads.get(result)?;
            let shape = self.shape(array);
            let is_whole = shape[row.len()..] == element.array(&map.space).shape
                && row.iter().zip(shape).all(|(&index, len)| self.facts.proves_in_range(index, len));
            is_whole.then(|| if row.is_empty() { array.into() } else { self.index(array, row.to_vec()) })
        };
        map.body.results.iter().zip(&map.elements).map(copy).collect()
    }

    /// Merges a map whose rows all come from one inner map with that map.
    fn collapse(&self, map: &mut Map) {
        let Some(rank) = inner_map(&map.body).map(|(_, inner)| inner.params.len()) else { return };
        let before = &map.body.stmts[..map.body.stmts.len() - 1];
        // The rows have the stated shape, which also holds for an empty map. So that is the new space.
        let extents = map.elements[0].shape[..rank].to_vec();
        if before.len() <= MAX_SUNK
            && before.iter().all(|stmt| self.is_cheap_to_repeat(stmt))
            && map.elements.iter().all(|element| element.shape[..rank] == extents)
        {
            open_inner_map(&mut map.body);
            map.space.extend(extents);
            map.elements.iter_mut().for_each(|element| *element = element.element(rank));
        }
    }

    fn is_cheap_to_repeat(&self, stmt: &Stmt) -> bool {
        match &stmt.op {
            Op::Scalar(op, operands) => !self.is_costly(*op, operands),
            Op::Index { .. } => true,
            _ => false,
        }
    }

    fn renew_monoid(&mut self, monoid: &mut Monoid) {
        monoid.neutral = self.atoms(&monoid.neutral);
        self.renew_operator(monoid);
    }

    /// Rebuilds the operator of a monoid whose neutral element is already new.
    fn renew_operator(&mut self, Monoid { neutral, combine, commutative }: &mut Monoid) {
        let closed = self.within(Scope::Loop, |this| {
            let operands = this.operand_params(neutral);
            this.apply(combine, &operands)
        });
        *combine = self.hoist(closed, None);
        *commutative = *commutative || self.commutes(neutral, combine);
    }

    fn operand_params(&mut self, neutral: &[Atom]) -> Vec<Atom> {
        neutral.repeat(2).into_iter().map(|part| self.param_like(part)).collect()
    }

    /// Whether the operator gives the same values, once shared, with its operands swapped. One that
    /// may fail or print must see them in order. One with a loop is not tried, lest nesting multiply
    /// the work.
    fn commutes(&mut self, neutral: &[Atom], combine: &Body) -> bool {
        use Op::*;
        let mut is_plain = true;
        combine.for_each_stmt(&mut |stmt| {
            is_plain &= match &stmt.op {
                Scalar(..) | Index { .. } | Reshape { .. } | If { .. } | Map(_) => true,
                Seg(seg) => matches!(seg.kind, SegKind::Map(_)),
                _ => false,
            }
        });
        let mut agree = false;
        if is_plain {
            self.within(Scope::Function, |this| {
                let mut operands = this.operand_params(neutral);
                let mut combine = combine.clone();
                // Arrays are compared at any one index, because two maps are not shared if their reads come
                // in different orders.
                open_inner_map(&mut combine);
                operands.resize_with(combine.params.len(), || this.param(Prim::I64, Vec::new()));
                let straight = this.apply(&combine, &operands);
                operands[..2 * neutral.len()].rotate_left(neutral.len());
                agree = this.apply(&combine, &operands) == straight;
                Vec::new()
            });
        }
        agree
    }
}

/// If all results of a body come from a map that ends it: the element of each, and that map's body.
fn inner_map(body: &Body) -> Option<(Vec<Atom>, &Body)> {
    let Stmt { results: arrays, op, .. } = body.stmts.last().filter(|_| !body.results.is_empty())?;
    let (Op::Map(Map { body: inner, .. }) | Op::Seg(SegOp { body: inner, kind: SegKind::Map(_), .. })) = op
    else {
        return None;
    };
    let element =
        |&result: &Atom| Some(inner.results[arrays.iter().position(|&array| result == array.into())?]);
    Some((body.results.iter().map(element).collect::<Option<_>>()?, inner))
}

/// Makes a body take the indices of its [`inner_map`] too, and give the elements there.
fn open_inner_map(body: &mut Body) {
    let Some((elements, _)) = inner_map(body) else { return };
    body.results = elements;
    body.stmts.pop().expect("the map ends the body").op.for_each_body_mut(|inner| {
        body.params.append(&mut inner.params);
        body.stmts.append(&mut inner.stmts);
    });
}
