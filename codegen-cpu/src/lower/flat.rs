//! A map around one fold, scan or map, shared out over both spaces.
//!
//! A thread takes a block of whole rows, or where rows are few and long, one piece of a row. The
//! folds of a row's pieces are merged in order afterwards, and its scans are chained, so operators
//! need not commute. The cut follows from the sizes alone: see Note [Chunks ignore the thread count].

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand};
use kenaz_ir::{Body, Monoid, PerfectNest, ScanKind, SegKind};

use super::chain::Link;
use super::fold::run_quantum;
use super::nest::{BUFFER_BYTES, MOST_CHUNKS, Nest, Range, scalars};
use super::plan;
use super::scan::Scanner;

/// Pieces are a multiple of this long, so that they end where groups of lanes and cache lines do.
const PIECE_QUANTUM: i64 = 128;
/// With fewer points side by side, lanes across them lose to strided reads along the fold.
const FEWEST_ACROSS: i64 = 4;
/// How many folds of pieces one thread merges.
const MERGED_PER_THREAD: i64 = 1 << 16;

/// A perfect nest while it is lowered. A *row* is a point of the outer map.
pub(super) struct Flat<'f, 'n, 'a, 'p> {
    pub(super) outer: &'f Nest<'n, 'a, 'p>,
    nest: &'f PerfectNest<'f>,
    /// With the outer axes made one.
    outputs: &'f [Array<'a>],
    /// The number of points in the inner space.
    pub(super) len: Expr<'a>,
}

/// How the two spaces are divided among threads.
#[derive(Clone, Copy)]
pub(super) struct Cut<'a> {
    /// The rows of one thread.
    pub(super) block: Expr<'a>,
    pub(super) piece_len: Expr<'a>,
    /// In each row. An empty row has one.
    pub(super) pieces: Expr<'a>,
    /// Whether there are several.
    pub(super) is_split: Expr<'a>,
}

impl<'a> Nest<'_, 'a, '_> {
    /// Fills `outputs`, whose outer axes are made one.
    pub(super) fn flat(&self, nest: &PerfectNest, outputs: &[Array<'a>]) {
        let b = self.b;
        // A check in the body may be what refuses a negative extent.
        let extents: Vec<_> = self.cx.scalars(&nest.inner.space).iter().map(|&n| b.max(n, 0)).collect();
        let len = b.bind(b.product(&extents));
        let flat = Flat { outer: self, nest, outputs, len };
        match (&nest.inner.kind, self.lanes) {
            (SegKind::Red(monoids), Some(lanes)) => {
                let are_few = b.lt(self.space[self.space.len() - 1], FEWEST_ACROSS);
                b.branch(
                    are_few,
                    || flat.fold_along(monoids, FEWEST_ACROSS),
                    || flat.fold_across(monoids, lanes),
                );
            }
            (SegKind::Red(monoids), None) => flat.fold_along(monoids, 1),
            (SegKind::Scan { monoid, kind, after, .. }, _) => flat.scan(monoid, *kind, after),
            _ => flat.map(),
        }
    }
}

impl<'f, 'a, 'p> Flat<'f, '_, 'a, 'p> {
    fn map(&self) {
        let outer = self.outer;
        let (cut, streaming) = (self.cut_by_work(1, 0), outer.should_stream_rows(self.outputs));
        self.for_each_block(cut, |rows, piece| {
            self.for_each_row(rows, |inner, row| {
                let outputs = inner.flattened(&self.rows_at(row), inner.space.len());
                inner.map_range(&outputs, self.piece(cut, piece), streaming);
                self.finish(row, &[]);
            });
            outer.fence(streaming);
        });
    }

    /// Folds with lanes along the rows. A thread takes at least `least_block` rows, for those that
    /// share cache lines.
    fn fold_along(&self, monoids: &[Monoid], least_block: i64) {
        let lanes = plan::lanes(&self.outer.cx.program.vars, self.nest.inner, &self.outer.cpu.target);
        let cut = self.cut_by_work(least_block, run_quantum(lanes, monoids).unwrap_or(0));
        self.with_partials(cut, monoids, |deliver| {
            self.for_each_block(cut, |rows, piece| {
                let range = self.piece(cut, piece);
                self.for_each_row(rows, |inner, row| {
                    let stored = self.rows_at(row);
                    let element = |index| inner.element_storing(&stored, index);
                    deliver(row, piece, &inner.fold_body(monoids, range, &element));
                });
            });
        });
    }

    /// Runs `fold`, which passes a row, a piece and its fold to its argument, once for each. The
    /// row's statements before the fold must be in scope there.
    pub(super) fn with_partials(
        &self,
        cut: Cut<'a>,
        monoids: &[Monoid],
        fold: impl FnOnce(&dyn Fn(Expr<'a>, Expr<'a>, &[Operand<'a>])),
    ) {
        let (outer, b) = (self.outer, self.outer.b);
        let folded: usize = monoids.iter().map(|monoid| monoid.neutral.len()).sum();
        let split_rows = b.bind(b.select(cut.is_split, outer.total, 0));
        let partials = outer.buffers(&self.nest.inner.elements[..folded], b.mul(split_rows, cut.pieces));
        let slot = |row, piece| b.bind(b.add(b.mul(piece, outer.total), row));
        fold(&|row, piece, values| {
            b.branch(
                cut.is_split,
                || outer.write(&partials, slot(row, piece), values),
                || self.finish(row, values),
            );
        });

        let block = b.bind(b.div_ceil(MERGED_PER_THREAD, cut.pieces));
        outer.for_each_chunk(split_rows, block, |_, rows| {
            outer.for_each_row(rows, |indices, origin, columns| {
                outer.sweep_narrowly(columns, &|column| {
                    let (inner, row) = (self.enter(indices, column), b.bind(b.add(origin, column)));
                    let total = inner.accumulator(&inner.neutral(monoids));
                    outer.cx.repeat(0.into(), cut.pieces, |piece| {
                        inner.absorb(&total, monoids, &outer.read(&partials, slot(row, piece)));
                    });
                    self.finish(row, &inner.finish(total));
                });
            });
        });
        outer.release(&partials);
    }

    fn scan(&self, monoid: &Monoid, kind: ScanKind, after: &Body) {
        let (outer, b, elements) = (self.outer, self.outer.b, &self.nest.inner.elements);
        let bytes = elements.iter().map(|element| element.prim.bytes()).sum::<usize>();
        let most = (BUFFER_BYTES / bytes).next_multiple_of(PIECE_QUANTUM as usize) as i64;
        let cut = self.cut(1.into(), b.min(b.div_ceil(4 * outer.cpu.chunk_work(), self.work()), most), 0);
        // A thread has only one turn.
        let cut = Cut { block: b.bind(b.select(cut.is_split, 1, outer.chunk_len_of(1, 1))), ..cut };
        let streaming = outer.should_stream_rows(self.outputs);
        let carry = outer.tables(&elements[..monoid.neutral.len()], 1.into(), 1);
        let all_buffers = outer.worker_buffers(elements, cut.piece_len);

        self.for_each_block(cut, |rows, piece| {
            let (buffers, steps) = (outer.own_part(&all_buffers), self.piece(cut, piece));
            self.for_each_row(rows, |inner, row| {
                let scanner = Scanner::new(inner, monoid, kind, after);
                let total = inner.accumulator(&scanner.neutral());
                scanner.scan_piece(steps, &buffers, &self.rows_at(row), streaming, |own| {
                    let before = inner.accumulator(&scanner.neutral());
                    inner.replace(&total, own);
                    b.when(cut.is_split, || {
                        outer.in_turn(|| {
                            b.when(b.lt(0, piece), || inner.replace(&before, &outer.read(&carry, 0.into())));
                            inner.replace(&total, &scanner.then(&inner.current(&before), own));
                            outer.write(&carry, 0.into(), &inner.current(&total));
                        });
                    });
                    inner.finish(before)
                });
                let total = inner.finish(total);
                b.when(b.eq(piece, b.sub(cut.pieces, 1)), || self.finish(row, &total));
            });
            outer.fence(streaming);
        });
        outer.release(&[carry, all_buffers].concat());
    }

    /// The work for one point of the inner space.
    fn work(&self) -> Expr<'a> {
        let b = self.outer.b;
        b.bind(b.max(b.div(self.outer.work, b.max(self.len, 1)), 1))
    }

    /// A cut into about as many threads as an operation over one space has chunks.
    fn cut_by_work(&self, least_block: i64, skew: i64) -> Cut<'a> {
        let b = self.outer.b;
        let block = b.bind(b.max(self.outer.chunk_len_of(1, 1), least_block));
        self.cut(block, self.piece_len_for(block), skew)
    }

    /// The shortest piece that is worth a thread for each block, and makes no more than enough.
    pub(super) fn piece_len_for(&self, block: Expr<'a>) -> Expr<'a> {
        let b = self.outer.b;
        let most_pieces = b.max(b.div(MOST_CHUNKS, b.max(b.div_ceil(self.outer.total, block), 1)), 1);
        let by_work = b.div_ceil(b.bind(b.div_ceil(2 * self.outer.cpu.chunk_work(), self.work())), block);
        b.max(b.div_ceil(self.len, b.bind(most_pieces)), by_work)
    }

    /// Cuts rows evenly, into pieces of about `longest`. Their length is an odd multiple of `skew`,
    /// unless that is 0.
    pub(super) fn cut(&self, block: Expr<'a>, longest: Expr<'a>, skew: i64) -> Cut<'a> {
        let b = self.outer.b;
        let parts = |whole, part| b.bind(b.max(b.div_ceil(whole, b.bind(part)), 1));
        let quantum = PIECE_QUANTUM.max(2 * skew);
        let even = parts(self.len, parts(self.len, longest));
        let piece_len = b.bind(b.add(b.mul(parts(even, quantum.into()), quantum), skew));
        let pieces = parts(self.len, piece_len);
        Cut { block, piece_len, pieces, is_split: b.bind(b.lt(1, pieces)) }
    }

    /// Emits the kernel. `fill` gets a block of rows and the number of a piece. A row's pieces are
    /// consecutive threads.
    pub(super) fn for_each_block(&self, cut: Cut<'a>, fill: impl FnOnce(Range<'a>, Expr<'a>)) {
        let (outer, b) = (self.outer, self.outer.b);
        outer.for_each_thread(b.mul(b.div_ceil(outer.total, cut.block), cut.pieces), |thread| {
            let rows = outer.chunk(outer.total, cut.block, b.div(thread, cut.pieces));
            fill(rows, b.bind(b.rem(thread, cut.pieces)));
        });
    }

    pub(super) fn piece(&self, cut: Cut<'a>, piece: Expr<'a>) -> Range<'a> {
        self.outer.chunk(self.len, cut.piece_len, piece)
    }

    /// Runs `fill` with the inner operation and the flat position of each row.
    fn for_each_row(&self, rows: Range<'a>, fill: impl FnOnce(&Nest<'f, 'a, 'p>, Expr<'a>)) {
        let (outer, b) = (self.outer, self.outer.b);
        outer.for_each_row(rows, |indices, origin, columns| {
            outer.cx.repeat(columns.start, columns.end, |column| {
                fill(&self.enter(indices, column), b.bind(b.add(origin, column)));
            });
        });
    }

    /// Emits the statements before the inner operation, at a point of the outer map.
    pub(super) fn enter(&self, indices: &[Expr<'a>], column: Expr<'a>) -> Nest<'f, 'a, 'p> {
        let (cx, body) = (self.outer.cx, &self.outer.op.body);
        cx.define(&body.params, scalars(&[indices, &[column]].concat()));
        cx.statements(self.nest.before);
        cx.b.set_span(body.stmts[self.nest.before.len()].span);
        let mut inner = Nest::new(self.outer.cpu, cx, self.nest.inner, self.nest.results);
        inner.errands.is_uncached = true;
        inner
    }

    /// The places of the inner operation's arrays.
    fn rows_at(&self, row: Expr<'a>) -> Vec<Array<'a>> {
        self.nest
            .rows
            .iter()
            .flatten()
            .map(|&output| self.outputs[output].row(self.outer.b, &[row]))
            .collect()
    }

    /// Emits the statements after the inner operation, given its scalars, and writes the row's own.
    fn finish(&self, row: Expr<'a>, folded: &[Operand<'a>]) {
        let cx = self.outer.cx;
        cx.define(self.nest.results, folded.iter().copied());
        cx.statements(self.nest.after.iter().copied());
        for (&output, &result) in self.outputs.iter().zip(&self.outer.op.body.results) {
            if output.shape.len() == 1 {
                cx.write(output, &[row], cx.operand(result));
            }
        }
    }
}
