//! `SegRed`, and maps whose body is one.
//!
//! A long segment is cut into chunks that are folded by a group each, and a second kernel folds the
//! chunks' results. Short segments get a narrow team each, and several share a group. The kernels
//! are the same either way: the host only picks the width of a team and the length of a chunk.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, Range, operands};
use kenaz_ir::{Monoid, Type};

use super::nest::Nest;
use super::operator::Operator;
use super::shapes::RowFold;
use super::sizes::{GROUP_COUNT, GROUP_SIZE, LONG_SEGMENT};
use super::worker::{Chunks, Crew, Elements, WARP, Worker};

/// Segments of one length, and what to do with them.
struct Segments<'s, 'a> {
    count: Expr<'a>,
    len: Expr<'a>,
    /// How each is cut.
    chunks: Chunks<'a>,
    operator: Operator<'s>,
    parts: &'s [Type],
    /// Defines what the operator, the elements and `deliver` know of a segment.
    enter: &'s dyn Fn(Expr<'a>),
    element: Elements<'s, 'a>,
    /// Takes over the fold of a segment.
    deliver: &'s dyn Fn(Expr<'a>, Vec<Operand<'a>>),
}

/// Launches a kernel with a worker for each of some tasks, which have up to so many elements.
type Launcher<'l, 'n, 'a, 'p> = &'l dyn Fn(&str, Expr<'a>, Expr<'a>, &dyn Fn(&Worker<'_, 'n, 'a, 'p>));

impl<'n, 'a, 'p> Nest<'n, 'a, 'p> {
    pub(super) fn reduce(&self, monoids: &[Monoid]) -> Vec<Operand<'a>> {
        let operator = Operator::Monoids(monoids);
        let parts = &self.op.elements[..self.identity(operator).len()];
        let stored = self.outputs(parts.len());
        let element = &|index| self.store_element(&stored, index);
        if !self.gpu.on_host() {
            let fold = self.alone().fold(operator, Range::new(self.b, 0, self.total), self.total, element);
            return [fold, operands(&stored)].concat();
        }
        let (crew, totals) = (self.crew(parts), self.totals(parts.len()));
        let deliver = &|_, fold: Vec<_>| self.set_totals(&totals, &fold);
        let (len, chunks) = (self.total, self.chunks(crew));
        let whole =
            Segments { count: 1.into(), len, chunks, operator, parts, enter: &|_| (), element, deliver };
        self.fold_segments(&whole, &|label, tasks, _, fill| self.for_each_task(crew, label, tasks, fill));
        self.totals_and(&totals, &stored)
    }

    /// A map that folds a segment at each of its points. `outputs` have one dimension for those.
    pub(super) fn fold_rows(&self, fold: &RowFold, outputs: &[Array<'a>]) {
        let (b, cx, body) = (self.b, self.cx, &self.op.body);
        // A negative length fails a check that comes before the fold.
        let len = b.bind(b.max(cx.operand(fold.inner.space[0]).scalar(), 0));
        let is_long = LONG_SEGMENT.reached_by(b, len);
        let groups_each = b.select(is_long, b.div(GROUP_COUNT.get(b), b.max(self.total, 1)), 1);
        let segments = Segments {
            count: self.total,
            len,
            chunks: self.chunks_within(Crew::Team, len, groups_each),
            operator: Operator::Monoids(fold.inner.kind.monoids()),
            parts: &fold.inner.elements,
            enter: &|segment| {
                cx.define(&body.params, self.point(segment, self.space));
                cx.statements(fold.before);
            },
            element: &|index| cx.apply(&fold.inner.body, &[index.into()]),
            deliver: &|segment, values| {
                cx.define(fold.results, values);
                cx.statements(fold.after);
                self.write(outputs, segment, &cx.operands(&body.results));
            },
        };
        let widest = b.bind(b.select(is_long, GROUP_SIZE.get(b), WARP));
        self.fold_segments(&segments, &|label, tasks, longest, fill| {
            self.for_each_team(label, tasks, b.bind(b.max(b.min(longest, widest), 1)), fill);
        });
    }

    fn fold_segments(&self, segments: &Segments<'_, 'a>, launch: Launcher<'_, 'n, 'a, 'p>) {
        let (b, &Segments { count, len, chunks, operator, .. }) = (self.b, segments);
        let is_cut = b.bind(b.lt(1, chunks.count));
        let tasks = b.bind(b.mul(count, chunks.count));
        let partials = self.buffers(segments.parts, b.bind(b.select(is_cut, tasks, 0)));
        let longest = b.bind(b.min(chunks.len, len));
        launch("reduce", tasks, longest, &|worker| {
            let [segment, chunk] = match count.as_int() {
                Some(1) => [0.into(), worker.task],
                _ => [b.div(worker.task, chunks.count), b.rem(worker.task, chunks.count)]
                    .map(|index| b.bind(index)),
            };
            (segments.enter)(segment);
            let fold = worker.fold(operator, self.chunk(len, chunks.len, chunk), longest, segments.element);
            worker.lead(|| {
                b.branch(
                    is_cut,
                    || self.write(&partials, worker.task, &fold),
                    || (segments.deliver)(segment, fold.clone()),
                );
            });
        });
        launch("reduce_chunks", b.bind(b.select(is_cut, count, 0)), chunks.count, &|worker| {
            (segments.enter)(worker.task);
            let first = b.bind(b.mul(worker.task, chunks.count));
            let range = Range::new(b, first, b.add(first, chunks.count));
            let fold = worker.fold(operator, range, chunks.count, &|chunk| self.read(&partials, chunk));
            worker.lead(|| (segments.deliver)(worker.task, fold));
        });
        self.release(&partials);
    }
}
