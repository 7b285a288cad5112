//! A map whose rows run one after another, each with lanes along it.
//!
//! A row's intermediates stay in the cache, in blocks that a chunk's rows share: see
//! Note [Spare blocks]. So the first pass over a row is the only one that reads memory, and the last
//! the only one that writes it. To overlap that traffic with arithmetic, the costliest pass fetches
//! the next row.

use kenaz_imp::lower::Array;
use kenaz_imp::{Expr, Var};
use kenaz_ir::{Atom, Op, Scalar, SegOp, Stmt, VarId};
use rustc_hash::FxHashSet;

use super::nest::{Nest, scalars};
use super::shares::Shares;
use super::{obstacle, plan};

/// A chunk has at least the work of this many ordinary ones, since its first row is not fetched ahead.
const CHUNK_FACTOR: i64 = 4;
/// Enough chunks to balance the workers.
const CHUNKS_PER_WORKER: i64 = 32;
/// The least distance at which a fetch arrives in time.
const FETCH_AHEAD_BYTES: i64 = 2048;

/// What a map asks of an operation in its body.
#[derive(Clone, Debug, Default)]
pub(super) struct Errands {
    /// A `bool`: whether to write the results past the cache. The map then fences them.
    pub(super) streaming: Option<Var>,
    /// Addresses to fetch from, at the indices that the operation visits.
    pub(super) upcoming: Vec<Var>,
    /// Where each lane has a row of its own, how many elements there are to fetch for each index.
    pub(super) interleaved: Option<i64>,
    /// Whether the operation is the only pass over its row, which is therefore not in the cache.
    pub(super) is_uncached: bool,
    /// What to fetch a share of, before the operation starts.
    pub(super) shares: Option<Shares>,
}

impl<'a> Nest<'_, 'a, '_> {
    /// Fills `outputs`, whose outer axes are made one.
    pub(super) fn row_by_row(&self, outputs: &[Array<'a>]) {
        let (b, streaming) = (self.b, self.should_stream_rows(outputs));
        obstacle::remark_on_scalar(b.span(), &self.cx.program.vars, self.op);
        self.for_each_chunk(self.total, self.rows_in_chunk(1), |_, range| {
            self.for_each_row(range, |outer, origin, columns| {
                self.cx.repeat(columns.start, columns.end, |column| {
                    let (indices, row) = ([outer, &[column]].concat(), b.bind(b.add(origin, column)));
                    let results = self.rows(outputs, row);
                    let errands =
                        [self.errands(&indices, streaming), self.sharing_errands(&indices, &results)];
                    self.with_errands(errands.concat(), || {
                        let values = self.cx.apply_into(&self.op.body, &scalars(&indices), results);
                        self.write(outputs, row, &values);
                    });
                });
            });
            self.fence(streaming);
        });
    }

    /// The length of a chunk of rows, a multiple of `quantum`. It changes no result, so it may follow the number
    /// of threads.
    pub(super) fn rows_in_chunk(&self, quantum: i64) -> Expr<'a> {
        let b = self.b;
        let groups = b.div_ceil(self.total, b.bind(b.mul(self.workers(), CHUNKS_PER_WORKER * quantum)));
        b.bind(b.max(self.chunk_len_of(CHUNK_FACTOR, quantum), b.mul(groups, quantum)))
    }

    /// Gives errands to the operations that `fill` emits, by their first index.
    pub(super) fn with_errands(
        &self,
        errands: impl IntoIterator<Item = (VarId, Errands)>,
        fill: impl FnOnce(),
    ) {
        self.cpu.errands.replace(errands.into_iter().collect());
        fill();
        self.cpu.errands.take();
    }

    /// Whether to write rows past the cache, one by one. The outer axes of `outputs` are made one.
    pub(super) fn should_stream_rows(&self, outputs: &[Array<'a>]) -> Expr<'a> {
        let b = self.b;
        let with_rows: Vec<_> = outputs.iter().copied().filter(|output| output.shape.len() > 1).collect();
        if with_rows.is_empty() {
            return Scalar::from(false).into();
        }
        let bytes = self.row_bytes(&with_rows);
        b.bind(b.and(self.streams_well(bytes), self.cpu.exceeds_cache(b, b.mul(self.total, bytes))))
    }

    /// The size of one row of each array.
    pub(super) fn row_bytes(&self, arrays: &[Array<'a>]) -> Expr<'a> {
        let b = self.b;
        let bytes =
            arrays.iter().map(|array| b.mul(b.product(&array.shape[1..]), array.prim().bytes() as i64));
        b.bind(bytes.fold(Expr::from(0), |sum, row| b.add(sum, row)))
    }

    /// The one of the body's own segmented operations that does most for each element.
    pub(super) fn costliest_pass(&self) -> Option<&SegOp> {
        self.passes().map(|(_, pass)| pass).max_by_key(|pass| plan::size(&self.cx.program.vars, pass))
    }

    fn passes(&self) -> impl Iterator<Item = (&Stmt, &SegOp)> {
        let stmts = self.op.body.stmts.iter();
        stmts.filter_map(|stmt| if let Op::Seg(op) = &stmt.op { Some((stmt, op)) } else { None })
    }

    fn errands(&self, indices: &[Expr<'a>], streaming: Expr<'a>) -> Vec<(VarId, Errands)> {
        let (vars, mut used) = (&self.cx.program.vars, FxHashSet::default());
        self.op.body.stmts.iter().for_each(|stmt| stmt.for_each_use(vars, &mut |var| _ = used.insert(var)));
        let is_alone = self.passes().count() == 1;
        let fetcher = self.costliest_pass().filter(|_| !is_alone).map(|pass| pass.body.params[0]);
        let errands = self.passes().map(|(stmt, pass)| {
            let mut arrays = stmt.results.iter().filter(|&&result| vars[result].is_array());
            let (is_final, index) = (arrays.all(|array| !used.contains(array)), pass.body.params[0]);
            let streaming = (is_final && streaming.as_int().is_none()).then(|| self.b.name(streaming));
            let upcoming = if fetcher == Some(index) { self.upcoming_rows(indices) } else { Vec::new() };
            (index, Errands { streaming, upcoming, is_uncached: is_alone, ..Errands::default() })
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
