//! A map whose rows run one after another, each with lanes along it.
//!
//! A row's intermediates stay in the cache, in blocks that a chunk's rows share: see
//! Note [Spare blocks]. So the first pass over a row is the only one that reads memory, and the last
//! the only one that writes it. To overlap that traffic with arithmetic, the costliest pass fetches
//! the next row.

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, Var};
use kenaz_ir::{Atom, Op, SegOp, Stmt, VarId};
use rustc_hash::FxHashSet;

use super::nest::{Nest, operands, scalars};
use super::{obstacle, plan};

/// A chunk has the work of this many ordinary ones, since its first row is not fetched ahead.
const CHUNK_FACTOR: i64 = 4;
/// A shorter row is mostly the ends of cache lines, which cannot be written past the cache.
const STREAMED_ROW_BYTES: i64 = 256;
/// The least distance at which a fetch arrives in time.
const FETCH_AHEAD_BYTES: i64 = 2048;

/// What a map asks of an operation in its body.
#[derive(Clone, Debug, Default)]
pub(super) struct Errands {
    /// A `bool`: whether to write the results past the cache. The map then fences them.
    pub(super) streaming: Option<Var>,
    /// Addresses to fetch from, at the indices that the operation visits.
    pub(super) upcoming: Vec<Var>,
}

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn row_by_row(&self) -> Vec<Operand<'a>> {
        let (b, outputs) = (self.b, self.outputs(0));
        obstacle::remark_on_scalar(b.span(), &self.cx.program.vars, self.op);
        let flat = self.flattened(&outputs, self.space.len());
        let streaming = self.should_stream_rows(&flat);
        self.for_each_chunk(self.total, self.chunk_len_of(CHUNK_FACTOR, 1), |_, range| {
            self.for_each_row(range, |outer, origin, columns| {
                self.cx.repeat(columns.start, columns.end, |column| {
                    let (indices, row) = ([outer, &[column]].concat(), b.bind(b.add(origin, column)));
                    let errands = self.errands(&indices, streaming);
                    self.cpu.errands.borrow_mut().extend(errands);
                    let values = self.cx.apply_into(&self.op.body, &scalars(&indices), self.rows(&flat, row));
                    self.write(&flat, row, &values);
                });
            });
            self.fence(streaming);
        });
        self.cpu.errands.borrow_mut().clear();
        operands(&outputs)
    }

    /// Whether to write past the cache those of some [flattened](kenaz_imp::lower::Segmented::flattened)
    /// outputs that have rows.
    pub(super) fn should_stream_rows(&self, outputs: &[Array<'a>]) -> Expr<'a> {
        let b = self.b;
        let rows = outputs.iter().filter(|output| output.shape.len() > 1);
        let bytes = rows.map(|output| b.mul(b.product(&output.shape[1..]), output.prim().bytes() as i64));
        let bytes = b.bind(bytes.fold(0.into(), |sum: Expr, row| b.add(sum, row)));
        b.bind(b.and(b.le(STREAMED_ROW_BYTES, bytes), self.exceeds_cache(b.mul(self.total, bytes))))
    }

    /// The errands of the body's own segmented operations, by their first index.
    fn errands(&self, indices: &[Expr<'a>], streaming: Expr<'a>) -> Vec<(VarId, Errands)> {
        let (vars, body) = (&self.cx.program.vars, &self.op.body);
        let passes: Vec<(&Stmt, &SegOp)> = (body.stmts.iter())
            .filter_map(|stmt| if let Op::Seg(op) = &stmt.op { Some((stmt, op)) } else { None })
            .collect();
        let costliest = passes.iter().map(|(_, op)| op).max_by_key(|op| plan::size(vars, op));
        let mut used = FxHashSet::default();
        body.stmts.iter().for_each(|stmt| stmt.for_each_use(vars, &mut |var| _ = used.insert(var)));

        let errands = passes.iter().map(|&(stmt, op)| {
            let mut arrays = stmt.results.iter().filter(|&&result| vars[result].is_array());
            let is_final = arrays.all(|array| !used.contains(array));
            let fetches = passes.len() > 1 && costliest.is_some_and(|&costliest| std::ptr::eq(costliest, op));
            let errands = Errands {
                streaming: (is_final && streaming.as_int().is_none()).then(|| self.b.name(streaming)),
                upcoming: if fetches { self.upcoming_rows(indices) } else { Vec::new() },
            };
            (op.body.params[0], errands)
        });
        errands.collect()
    }

    /// The address of a row to come, in each array whose rows the body reads in order.
    fn upcoming_rows(&self, indices: &[Expr<'a>]) -> Vec<Var> {
        let (b, vars, body) = (self.b, &self.cx.program.vars, &self.op.body);
        let point: Vec<Atom> = body.params.iter().map(|&index| index.into()).collect();
        let (mut inner_indices, mut read) = (FxHashSet::default(), FxHashSet::default());
        body.for_each_stmt(&mut |stmt| match &stmt.op {
            Op::Seg(op) => inner_indices.extend(op.body.params.last().map(|&index| Atom::from(index))),
            Op::Index { array, indices } => {
                let is_along =
                    |(last, outer): (&Atom, &[Atom])| inner_indices.contains(last) && outer == point;
                if indices.split_last().is_some_and(is_along) && vars[*array].rank() == indices.len() {
                    read.insert(*array);
                }
            }
            _ => {}
        });
        let arrays = body.free_vars(vars).into_iter().filter(|array| read.contains(array));
        let upcoming = arrays.map(|array| {
            let array = self.cx.operand(array).array();
            let ahead = b.max(array.shape[indices.len()], FETCH_AHEAD_BYTES / array.prim().bytes() as i64);
            b.name(b.offset(array.row(b, indices).memory, ahead))
        });
        upcoming.collect()
    }
}
