//! A map of two axes whose rows are too short to fill a vector, as in `points[i, j] - centre[j]`.
//!
//! Its lanes run on from one row into the next. An array that is read only at the map's own point is then
//! one long vector. For the others each lane works out its indices, and gathers. A body with no other
//! use for its indices needs none of this: see Note [Merged axes].

use kenaz_imp::Expr;
use kenaz_imp::lower::Array;
use kenaz_ir::{Atom, Body, Op, Prim, Scalar, ScalarOp, SegOp, Stmt, VarId, Vars};
use rustc_hash::FxHashSet;

use super::nest::{Nest, Range, scalars};
use super::own_reads::{own_reads, read_at_origin};

/// A row is short if it fills less than this many lanes, and less than two registers.
const SHORT_ROW: u16 = 16;
/// Indices are found from the start of a stretch of this many elements, by a multiplication and a
/// shift of [`SHIFT`] bits. That divides exactly while the stretch times a short row is below `2^SHIFT`.
const STRETCH: i64 = 1024;
const SHIFT: i32 = 16;

struct ShortRows {
    /// The arrays that are read only at the map's own point.
    vectors: Vec<VarId>,
    /// The map's body, which reads their first element instead.
    body: Body,
}

impl<'a> Nest<'_, 'a, '_> {
    /// Writes a range of flat positions in this way if the rows are short, and otherwise by `by_rows`.
    pub(super) fn short_rows_or(&self, outputs: &[Array<'a>], range: Range<'a>, by_rows: impl FnOnce()) {
        let (Some(lanes), &[_, width]) = (self.lanes, self.space) else { return by_rows() };
        let Some(plan) = ShortRows::of(&self.cx.program.vars, self.op) else { return by_rows() };
        let is_short = self.b.lt(width, i64::from(SHORT_ROW.min(2 * lanes.register)));
        self.b.branch(is_short, || self.short_rows(&plan, outputs, range, width), by_rows);
    }

    fn short_rows(&self, plan: &ShortRows, outputs: &[Array<'a>], range: Range<'a>, width: Expr<'a>) {
        let (b, narrow) = (self.b, |value| self.b.cast(value, Prim::I32));
        b.repeat(range.start, range.end, STRETCH, |start| {
            let inverse = b.bind(narrow(b.div_ceil(1 << SHIFT, width)));
            let first_row = b.bind(b.div(start, width));
            let origin = b.bind(b.mul(first_row, width));
            let stretch = Range::new(b, start, b.add(start, b.min(b.sub(range.end, start), STRETCH)));
            self.sweep_narrowly(stretch, &|position| {
                let offset = b.bind(narrow(b.sub(position, origin)));
                let row = b.bind(b.op(ScalarOp::Shr, &[b.mul(offset, inverse), Scalar::from(SHIFT).into()]));
                let column = b.sub(offset, b.mul(row, narrow(width)));
                let indices = [b.add(first_row, b.cast(row, Prim::I64)), b.cast(column, Prim::I64)];
                let point = scalars(&indices.map(|index| b.bind(index)));
                let own = |array: &VarId| b.name(b.offset(self.cx.operand(*array).array().memory, position));
                let starts: Vec<_> = plan.vectors.iter().map(own).collect();
                let values =
                    self.with_arrays_at(&plan.vectors, &starts, || self.cx.apply(&plan.body, &point));
                self.write(outputs, position, &values);
            });
        });
    }
}

impl ShortRows {
    fn of(vars: &Vars, map: &SegOp) -> Option<Self> {
        let is_alike = |&array: &VarId| vars[array].shape[1..] == map.space[1..];
        let vectors: Vec<_> = own_reads(vars, map).into_keys().filter(is_alike).collect();
        let body = read_at_origin(&map.body, &vectors);
        let mut needs_indices = false;
        body.for_each_use(vars, &mut |var| needs_indices |= map.body.params.contains(&var));
        (needs_indices && gathers_cheaply(vars, &body)).then_some(Self { vectors, body })
    }
}

/// Whether a body is light, and what differs between its lanes is at most the last index of a read.
fn gathers_cheaply(vars: &Vars, body: &Body) -> bool {
    let varying: FxHashSet<_> = body.dependents(vars, &body.params).into_iter().map(Atom::from).collect();
    let mut is_strided = |op: &Op| match op {
        Op::Index { array, indices } => {
            indices.iter().take(vars[*array].rank() - 1).any(|i| varying.contains(i))
        }
        Op::Scalar(op, _) => matches!(op, ScalarOp::Stencil(_)),
        _ => false,
    };
    body.stmts.iter().all(|stmt: &Stmt| stmt.is_light() && !stmt.op.any(&mut is_strided))
}
