//! `SegRed` over irregular segments.
//!
//! Chunks divide the elements, not the segments, so that every group has the same work. A team
//! scans its chunk, starting anew at each segment, and the last element of a segment then has its
//! fold. A segment that crosses the end of a chunk leaves a *piece* in each, and a last kernel
//! folds those.

use std::slice;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, Range, operands};
use kenaz_ir::{Inclusion, Monoid, Prim, Scalar, Type, VarId};

use super::nest::Nest;
use super::operator::Operator;
use super::worker::{Crew, Scan, Worker};

struct Irregular<'i, 'n, 'a, 'p> {
    nest: &'i Nest<'n, 'a, 'p>,
    monoid: &'i [Monoid],
    offsets: Array<'a>,
    /// The number of segments.
    count: Expr<'a>,
}

/// Takes over the fold of the part of a segment that lies in a chunk.
type Deliver<'d, 'a> = &'d dyn Fn(Expr<'a>, &[Operand<'a>]);

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn reduce_segments(&self, offsets: VarId, monoid: &Monoid) -> Vec<Operand<'a>> {
        let (b, monoid, outputs) = (self.b, slice::from_ref(monoid), self.outputs(0));
        let (offsets, count) = (self.cx.operand(offsets).array(), outputs[0].shape[0]);
        let segments = Irregular { nest: self, monoid, offsets, count };
        self.for_each("check_offsets", b.add(count, 1), |segment| {
            b.when(b.eq(segment, 0), || self.check_offset(self.offset(offsets, segment)));
            b.when(b.lt(segment, count), || {
                let elements = self.check_segment(offsets, segment);
                b.when(b.eq(elements.start, elements.end), || {
                    self.write(&outputs, segment, &self.neutral(monoid))
                });
            });
        });
        if self.gpu.on_host() {
            segments.fold_chunks(&outputs);
        } else {
            segments.fold_alone(Range::new(b, 0, self.total), &|segment, fold| {
                self.write(&outputs, segment, fold)
            });
        }
        operands(&outputs)
    }
}

impl<'n, 'a, 'p> Irregular<'_, 'n, 'a, 'p> {
    fn fold_chunks(&self, outputs: &[Array<'a>]) {
        let (nest, b) = (self.nest, self.nest.b);
        // Each element has a flag that it starts a segment, and the segment that it ends, or -1.
        let parts = [&[Type::scalar(Prim::Bool)], &nest.op.elements[..], &[Type::scalar(Prim::I64)]].concat();
        let crew = nest.crew(&parts);
        let chunks = nest.chunks(crew);
        let chunk = |number| nest.chunk(nest.total, chunks.len, number);
        // The pieces of the segments that started in an earlier chunk, and of those that start and go on.
        let [continued, opened] = [(); 2].map(|()| nest.buffers(&nest.op.elements, chunks.count));

        nest.for_each_task(crew, "reduce_segments", chunks.count, |worker| {
            let range = chunk(worker.task);
            let deliver = &|segment, fold: &[Operand<'a>]| {
                let elements = self.elements(segment);
                let starts_here = || {
                    let goes_on = b.lt(range.end, elements.end);
                    b.branch(
                        goes_on,
                        || nest.write(&opened, worker.task, fold),
                        || nest.write(outputs, segment, fold),
                    );
                };
                b.branch(
                    b.lt(elements.start, range.start),
                    || nest.write(&continued, worker.task, fold),
                    starts_here,
                );
            };
            match crew {
                Crew::Thread => self.fold_alone(range, deliver),
                Crew::Team => self.fold_in_team(worker, &parts, range, deliver),
            }
        });

        nest.for_each("join_pieces", b.sub(chunks.count, 1), |number| {
            let range = chunk(number);
            let segment = b.bind(b.sub(self.first_from(self.all_offsets(), range.end), 1));
            b.when(self.exists(segment), || {
                let elements = self.elements(segment);
                b.when(b.and(b.le(range.start, elements.start), b.lt(range.end, elements.end)), || {
                    let fold = nest.accumulator(&nest.read(&opened, number));
                    nest.cx.repeat(b.add(number, 1), b.div_ceil(elements.end, chunks.len), |later| {
                        nest.absorb(&fold, self.monoid, &nest.read(&continued, later));
                    });
                    nest.write(outputs, segment, &nest.finish(fold));
                });
            });
        });
        nest.release(&[continued, opened].concat());
    }

    fn fold_alone(&self, range: Range<'a>, deliver: Deliver<'_, 'a>) {
        let (nest, b) = (self.nest, self.nest.b);
        let near = self.offsets_near(range);
        // The elements before the first offset and after the last are two more segments, which
        // nothing is folded for.
        nest.cx.repeat(b.sub(near.start, 1), near.end, |segment| {
            let (start, end) = (b.declare(range.start), b.declare(range.end));
            b.when(b.le(0, segment), || b.assign(start, b.max(start, nest.offset(self.offsets, segment))));
            b.when(b.lt(segment, self.count), || {
                b.assign(end, b.min(end, nest.offset(self.offsets, b.add(segment, 1))));
            });
            let (exists, fold) = (b.bind(self.exists(segment)), nest.accumulator(&nest.neutral(self.monoid)));
            nest.cx.repeat(b.bind(start), b.bind(end), |index| {
                let element = nest.element(&[index]);
                b.branch(exists, || nest.absorb(&fold, self.monoid, &element), || nest.release(&element));
            });
            let fold = nest.finish(fold);
            b.branch(b.and(exists, b.lt(start, end)), || deliver(segment, &fold), || nest.release(&fold));
        });
    }

    fn fold_in_team(
        &self,
        worker: &Worker<'_, 'n, 'a, 'p>,
        parts: &[Type],
        range: Range<'a>,
        deliver: Deliver<'_, 'a>,
    ) {
        let (nest, b, operator) = (self.nest, self.nest.b, Operator::Restarting(self.monoid));
        let near = self.offsets_near(range);
        let element = &|index| {
            let next = b.bind(b.add(index, 1));
            let segment = b.bind(b.sub(self.first_from(near, next), 1));
            let (starts, ended) = (b.declare(Scalar::from(true)), b.declare(-1));
            b.when(self.exists(segment), || {
                let elements = self.elements(segment);
                b.assign(starts, b.eq(index, elements.start));
                b.assign(ended, b.select(b.eq(next, b.min(elements.end, range.end)), segment, -1));
            });
            [vec![b.bind(starts).into()], nest.element(&[index]), vec![b.bind(ended).into()]].concat()
        };
        let deliver = &|_, values: &[Operand<'a>]| {
            let [_, fold @ .., ended] = values else { unreachable!("an element has a flag and a segment") };
            b.when(b.le(0, ended.scalar()), || deliver(ended.scalar(), fold));
        };
        let scan = Scan { operator, inclusion: Inclusion::Inclusive, parts, element, deliver };
        worker.scan(&scan, range, nest.accumulator(&nest.identity(operator)));
    }

    /// The positions of the offsets that lie in a range of elements.
    fn offsets_near(&self, range: Range<'a>) -> Range<'a> {
        let all = self.all_offsets();
        Range { start: self.first_from(all, range.start), end: self.first_from(all, range.end) }
    }

    fn all_offsets(&self) -> Range<'a> {
        Range::new(self.nest.b, 0, self.nest.b.add(self.count, 1))
    }

    fn first_from(&self, among: Range<'a>, element: Expr<'a>) -> Expr<'a> {
        self.nest.first_starting_from(self.offsets, among, element)
    }

    fn exists(&self, segment: Expr<'a>) -> Expr<'a> {
        let b = self.nest.b;
        b.and(b.le(0, segment), b.lt(segment, self.count))
    }

    fn elements(&self, segment: Expr<'a>) -> Range<'a> {
        let offset = |segment| self.nest.offset(self.offsets, segment);
        Range { start: offset(segment), end: offset(self.nest.b.add(segment, 1)) }
    }
}
