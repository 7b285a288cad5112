//! Folds that pick one of their own indices, as `argmin` does, in 32-bit lanes.
//!
//! An `i64` takes two registers beside an `f32`, and each mask must be widened to choose it. But where
//! such values are only chosen and compared, any type that keeps their order gives the same choices.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Accumulator, Operand};
use kenaz_ir::{Atom, Monoid, Op, Prim, Scalar, ScalarOp, SegOp, Stmt, VarId, Vars};
use rustc_hash::FxHashSet;

use super::Level;
use super::fold::{Elements, commute};
use super::nest::{Nest, Range};

/// The longest fold whose indices all lie below the narrow form of `i64::MAX`.
const LONGEST: i64 = i32::MAX as i64;

/// The *ordinals* of a fold: its index, small constants, `i64::MAX`, and choices among those.
pub(super) struct Ordinals<'p> {
    fold: &'p SegOp,
    /// The statements that end its body.
    ending: &'p [Stmt],
    /// The choices, and the operators' operands that are `i64`.
    choices: FxHashSet<VarId>,
    /// Pairs of an operator's operands of which the first is always the less.
    rising: Vec<[Atom; 2]>,
}

impl<'a> Nest<'_, 'a, '_> {
    /// The ordinals of a `SegRed`. Its body is emitted once more for them, so it must hold no other operation.
    fn ordinals(&self) -> Option<Ordinals<'_>> {
        let op = self.op;
        let is_plain = op.elements.len() == self.neutral(op.kind.monoids()).len()
            && !op.elements.iter().any(|element| element.is_array())
            && !op.body.stmts.iter().any(|stmt| stmt.op.any(&mut |op| matches!(op, Op::Seg(_))));
        is_plain.then(|| Ordinals::of(&self.cx.program.vars, op, &op.body.stmts))?
    }

    /// A range of a `SegRed` whose lanes run along it, if it has ordinals. `element` serves for the tail.
    pub(super) fn fold_ordinals_along(
        &self,
        range: Range<'a>,
        element: Elements<'_, 'a>,
    ) -> Option<Vec<Operand<'a>>> {
        let (b, monoids, count) = (self.b, self.op.kind.monoids(), self.lanes?.group);
        let ordinals = self.ordinals().filter(|_| commute(monoids))?;
        let end = b.select(b.le(range.end, LONGEST), self.split(range, count).0.end, range.start);
        let (groups, total) = (Range::new(b, range.start, end), self.accumulator(&self.neutral(monoids)));
        b.when(b.lt(groups.start, groups.end), || {
            self.in_lanes(count, |lane| {
                let own = self.accumulator(&narrowed(self, &self.neutral(monoids)));
                self.whole_groups(groups, count, lane, &|_| (), &|index| {
                    self.cx.define(&self.op.body.params, [index.into()]);
                    self.replace(&own, &ordinals.absorb(self, &self.current(&own)));
                    self.fetch_if_uncached();
                });
                let own = widened(self, self.op, &self.finish(own));
                self.replace(&total, &self.fold_lanes(monoids, count, own));
            });
        });
        self.absorb(&total, monoids, &self.fold(monoids, Range { start: groups.end, ..range }, element));
        Some(self.finish(total))
    }

    /// The whole of a `SegRed` that each lane runs for itself, if it has ordinals.
    pub(super) fn fold_ordinals(&self) -> Option<Vec<Operand<'a>>> {
        let (op, monoids) = (self.op, self.op.kind.monoids());
        let ordinals = self.ordinals().filter(|_| self.level == Level::Lane)?;
        let (total, all) = (self.accumulator(&self.neutral(monoids)), Range::new(self.b, 0, self.total));
        let for_each = |ending: &dyn Fn()| {
            self.one_by_one(all, |index| {
                self.cx.define(&op.body.params, [index.into()]);
                ending();
            });
        };
        let as_written =
            || self.one_by_one(all, |index| self.absorb(&total, monoids, &self.element(&[index])));
        ordinals.fold(self, &total, self.total, &for_each, as_written);
        Some(self.finish(total))
    }
}

impl<'p> Ordinals<'p> {
    /// They exist if the element has parts that are `i64`, all of which are ordinals, and if `ending` and
    /// the operators do nothing with a choice but choose and compare again.
    pub(super) fn of(vars: &Vars, fold: &'p SegOp, ending: &'p [Stmt]) -> Option<Self> {
        let is_wide = |atom: &Atom| vars.prim(*atom) == Prim::I64;
        let operators = || fold.kind.monoids().iter().map(|monoid| &monoid.combine);
        let operands = operators().flat_map(|operator| operator.params.iter().copied());
        let choices = operands.filter(|&var| is_wide(&var.into())).collect();
        let mut this = Self { fold, ending, choices, rising: rising(fold) };
        if this.choices.is_empty() {
            return None;
        }
        for stmt in ending.iter().chain(operators().flat_map(|operator| &operator.stmts)) {
            match this.ordering(stmt) {
                Some((op, _)) if op.is_comparison() => {}
                Some(_) => _ = this.choices.insert(stmt.results[0]),
                None if stmt.uses_any(vars, &this.choices) => return None,
                None => {}
            }
        }
        let of_monoids = fold
            .kind
            .monoids()
            .iter()
            .flat_map(|monoid| monoid.neutral.iter().chain(&monoid.combine.results));
        let mut parts = fold.body.results.iter().chain(of_monoids);
        parts.all(|part| !is_wide(part) || this.contains(*part)).then_some(this)
    }

    /// Folds elements whose indices are below `end` into `state`, the fold of those before them. `for_each` emits
    /// the loop over them in order, and calls its argument where the ending of the body belongs. `as_written` does
    /// the same in 64 bits.
    pub(super) fn fold<'a>(
        &self,
        nest: &Nest<'_, 'a, '_>,
        state: &Accumulator<'a>,
        end: Expr<'a>,
        for_each: &dyn Fn(&dyn Fn()),
        as_written: impl FnOnce(),
    ) {
        let in_32_bits = || {
            let narrow = nest.accumulator(&narrowed(nest, &nest.current(state)));
            for_each(&|| nest.replace(&narrow, &self.absorb(nest, &nest.current(&narrow))));
            nest.replace(state, &widened(nest, self.fold, &nest.finish(narrow)));
        };
        nest.b.branch(nest.b.le(end, LONGEST), in_32_bits, as_written);
    }

    /// Emits the end of the body, and folds its results into a [narrowed](narrowed) state.
    fn absorb<'a>(&self, nest: &Nest<'_, 'a, '_>, state: &[Operand<'a>]) -> Vec<Operand<'a>> {
        self.emit(nest, self.ending);
        let (element, mut combined) = (self.values(nest, &self.fold.body.results), Vec::new());
        for monoid in self.fold.kind.monoids() {
            let parts = combined.len()..combined.len() + monoid.neutral.len();
            nest.cx.define(&monoid.combine.params, [&state[parts.clone()], &element[parts]].concat());
            self.emit(nest, &monoid.combine.stmts);
            combined.extend(self.values(nest, &monoid.combine.results));
        }
        combined
    }

    fn emit(&self, nest: &Nest, stmts: &[Stmt]) {
        for stmt in stmts {
            let Some((op, operands)) = self.ordering(stmt) else {
                nest.cx.statements([stmt]);
                continue;
            };
            let result = match (op, operands) {
                (ScalarOp::Lt, &[a, b]) if self.rising.contains(&[a, b]) => Scalar::from(true).into(),
                (ScalarOp::Lt, &[a, b]) if self.rising.contains(&[b, a]) => Scalar::from(false).into(),
                _ => {
                    let operands: Vec<_> =
                        self.values(nest, operands).iter().map(|value| value.scalar()).collect();
                    nest.b.bind(nest.b.op(op, &operands))
                }
            };
            nest.cx.define(&stmt.results, [result.into()]);
        }
    }

    fn values<'a>(&self, nest: &Nest<'_, 'a, '_>, atoms: &[Atom]) -> Vec<Operand<'a>> {
        let narrow = |&atom: &Atom| match nest.cx.operand(atom) {
            // It is known to fit, and so stays affine in the lanes.
            index if atom == self.fold.body.params[0].into() => {
                nest.b.bind(nest.b.cast(index.scalar(), Prim::I32)).into()
            }
            value => narrowed(nest, &[value])[0],
        };
        atoms.iter().map(narrow).collect()
    }

    /// The operation of a statement that chooses between ordinals or compares them.
    fn ordering<'s>(&self, stmt: &'s Stmt) -> Option<(ScalarOp, &'s [Atom])> {
        let Op::Scalar(op, operands) = &stmt.op else { return None };
        let orders = op.is_comparison() || matches!(op, ScalarOp::Select | ScalarOp::Min | ScalarOp::Max);
        let values = &operands[usize::from(*op == ScalarOp::Select)..];
        (orders && values.iter().all(|&value| self.contains(value))).then_some((*op, operands))
    }

    fn contains(&self, atom: Atom) -> bool {
        match atom {
            Atom::Var(var) => var == self.fold.body.params[0] || self.choices.contains(&var),
            Atom::Const(value) if value.prim() != Prim::I64 => false,
            Atom::Const(value) => {
                (-LONGEST..LONGEST).contains(&(value.bits() as i64)) || value == i64::MAX.into()
            }
        }
    }
}

/// For each part that is the fold's index, starts below 0 and is only ever picked from its two operands: those
/// operands. The elements come in order, so the state is less than the element, and no tie needs breaking.
fn rising(fold: &SegOp) -> Vec<[Atom; 2]> {
    let (mut pairs, mut elements) = (Vec::new(), fold.body.results.iter());
    for Monoid { neutral, combine, .. } in fold.kind.monoids() {
        for (part, (first, &element)) in neutral.iter().zip(&mut elements).enumerate() {
            let pair = [part, neutral.len() + part].map(|param| Atom::from(combine.params[param]));
            let picks = |stmt: &Stmt| {
                matches!(&stmt.op, Op::Scalar(ScalarOp::Select, operands)
                    if combine.results[part] == stmt.results[0].into()
                        && operands[1..].iter().all(|operand| pair.contains(operand)))
            };
            let starts_below = first.as_int().is_some_and(|first| first < 0);
            if element == fold.body.params[0].into() && starts_below && combine.stmts.iter().any(picks) {
                pairs.push(pair);
            }
        }
    }
    pairs
}

/// The values with each `i64`, which is an ordinal, as an `i32`.
fn narrowed<'a>(nest: &Nest<'_, 'a, '_>, values: &[Operand<'a>]) -> Vec<Operand<'a>> {
    let b = nest.b;
    let narrow = |value: Expr<'a>| match value.ty().prim() {
        Prim::I64 => b.bind(b.cast(b.min(value, LONGEST), Prim::I32)),
        _ => value,
    };
    values.iter().map(|value| narrow(value.scalar()).into()).collect()
}

/// Undoes [`narrowed`] for the parts of a fold's element.
fn widened<'a>(nest: &Nest<'_, 'a, '_>, fold: &SegOp, parts: &[Operand<'a>]) -> Vec<Operand<'a>> {
    let b = nest.b;
    let widen = |value: Expr<'a>, prim| match prim {
        Prim::I64 => b.bind(b.select(b.eq(value, Scalar::from(i32::MAX)), i64::MAX, b.cast(value, prim))),
        _ => value,
    };
    parts.iter().zip(&fold.elements).map(|(part, ty)| widen(part.scalar(), ty.prim).into()).collect()
}
