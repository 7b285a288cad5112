//! `SegRed`, and the folding that the other operations share.

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, LaneOp};
use kenaz_ir::Monoid;

use super::Level;
use super::nest::{MOST_CHUNKS, Nest, Range, operands, scalars};
use super::plan::Lanes;

/// Runs of an odd multiple of this many elements start in different sets of the cache.
const RUN_QUANTUM: i64 = 16;
/// The hardware's prefetcher follows a stream well if it has an element for this much of a chunk's work.
const WORK_PER_STREAMED_ELEMENT: i64 = 128;

/// Emits the element at an index. The caller releases it.
pub(super) type Elements<'f, 'a> = &'f dyn Fn(Expr<'a>) -> Vec<Operand<'a>>;

/// Emits a lane's loop. It gets the lane's number, and a way to fold in the element at an index.
type Feed<'f, 'a> = &'f dyn Fn(Expr<'a>, &dyn Fn(Expr<'a>));

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn reduce(&self, monoids: &[Monoid]) -> Vec<Operand<'a>> {
        if let Some(total) = self.fold_ordinals() {
            return total;
        }
        let stored = self.outputs(self.neutral(monoids).len());
        let element = |index| self.element_storing(&stored, index);
        let total = if self.level == Level::Host {
            self.fold_chunks(monoids, &element)
        } else {
            self.fold_body(monoids, Range::new(self.b, 0, self.total), &element)
        };
        [total, operands(&stored)].concat()
    }

    /// Emits the body at an index, writes its last results to `stored`, and gives the others.
    pub(super) fn element_storing(&self, stored: &[Array<'a>], index: Expr<'a>) -> Vec<Operand<'a>> {
        let folded = self.op.elements.len() - stored.len();
        let places = std::iter::repeat_n(None, folded).chain(self.rows(stored, index));
        let mut values = self.cx.apply_into(&self.op.body, &[Operand::Scalar(index)], places);
        if commute(self.op.kind.monoids()) {
            self.fetch_if_busy();
        }
        self.write(stored, index, &values.split_off(folded));
        values
    }

    fn fold_chunks(&self, monoids: &[Monoid], element: Elements<'_, 'a>) -> Vec<Operand<'a>> {
        let b = self.b;
        let len = match run_quantum(self.lanes, monoids) {
            Some(quantum) => b.bind(b.add(self.chunk_len(2 * quantum), quantum)),
            None => self.chunk_len(self.group()),
        };
        let count = b.bind(b.div_ceil(self.total, len));
        let partials = self.tables(&self.op.elements[..self.neutral(monoids).len()], count, MOST_CHUNKS);
        self.for_each_chunk(self.total, len, |number, range| {
            self.write(&partials, number, &self.fold_body(monoids, range, element));
        });
        let total = self.accumulator(&self.neutral(monoids));
        self.cx.repeat(0.into(), count, |number| self.absorb(&total, monoids, &self.read(&partials, number)));
        self.release(&partials);
        self.finish(total)
    }

    /// Folds a range within one thread. The caller releases the result.
    pub(super) fn fold(
        &self,
        monoids: &[Monoid],
        range: Range<'a>,
        element: Elements<'_, 'a>,
    ) -> Vec<Operand<'a>> {
        let b = self.b;
        let total = self.accumulator(&self.neutral(monoids));
        let one_by_one = |range: Range<'a>| {
            self.one_by_one(range, |index| self.absorb(&total, monoids, &element(index)));
        };
        let by_lanes = |count, range: Range<'a>, feed: Feed<'_, 'a>| {
            b.when(b.lt(range.start, range.end), || {
                self.in_lanes(count, |lane| {
                    let own = self.accumulator(&self.neutral(monoids));
                    feed(lane, &|index| self.absorb(&own, monoids, &element(index)));
                    self.absorb(&total, monoids, &self.fold_lanes(monoids, count, self.finish(own)));
                });
            });
        };
        match self.lanes {
            None => one_by_one(range),
            Some(lanes) if commute(monoids) => {
                let (groups, tail) = self.split(range, lanes.group);
                match self.parts_read_at_once(lanes) {
                    1 => by_lanes(lanes.group, groups, &|lane, take| {
                        self.whole_groups(groups, lanes.group, lane, &|_| (), take)
                    }),
                    parts => b.when(b.lt(groups.start, groups.end), || {
                        let fold = self.fold_parts(monoids, groups, lanes.group / parts, parts, element);
                        self.absorb(&total, monoids, &fold);
                    }),
                }
                by_lanes(lanes.register, tail, &|lane, take| {
                    self.masked_groups(tail, lanes.register, lane, take)
                });
            }
            // The order must stay, so each lane takes a contiguous run.
            Some(lanes) => {
                let (runs, tail) = self.split(range, lanes.register);
                let run = b.bind(b.div(runs.len(b), i64::from(lanes.register)));
                by_lanes(lanes.register, runs, &|lane, take| {
                    let first = b.bind(b.add(runs.start, b.mul(lane, run)));
                    b.repeat(0, run, 1, |step| take(b.bind(b.add(first, step))));
                });
                one_by_one(tail);
            }
        }
        self.finish(total)
    }

    /// Folds a range whose order does not matter as some equal parts at once, with `count` lanes each.
    fn fold_parts(
        &self,
        monoids: &[Monoid],
        range: Range<'a>,
        count: u16,
        parts: u16,
        element: Elements<'_, 'a>,
    ) -> Vec<Operand<'a>> {
        let (b, total) = (self.b, self.accumulator(&self.neutral(monoids)));
        let (width, part_len) = (i64::from(count), b.bind(b.div(range.len(b), i64::from(parts))));
        // Parts that would be short take turns instead, so that memory is read in order.
        let is_long = b.bind(b.le(self.cpu.chunk_work() / WORK_PER_STREAMED_ELEMENT, part_len));
        let distance = b.bind(b.select(is_long, part_len, width));
        let pace = b.bind(b.select(is_long, 1, i64::from(parts)));
        self.in_lanes(count, |lane| {
            let own: Vec<_> = (0..parts).map(|_| self.accumulator(&self.neutral(monoids))).collect();
            b.repeat(0, part_len, width, |step| {
                let first = b.bind(b.add(range.start, b.mul(step, pace)));
                for (part, own) in (0..).zip(&own) {
                    let start = b.bind(b.add(first, b.mul(distance, part)));
                    self.absorb(own, monoids, &element(b.bind(b.add(start, lane))));
                }
            });
            let folds = own.into_iter().map(|own| self.finish(own));
            let fold = folds.reduce(|a, b| self.combine(monoids, &a, &b)).expect("there is a part");
            self.replace(&total, &self.fold_lanes(monoids, count, fold));
        });
        self.finish(total)
    }

    /// Folds the values of all lanes, in their order, into one that they share.
    pub(super) fn fold_lanes(
        &self,
        monoids: &[Monoid],
        count: u16,
        mut values: Vec<Operand<'a>>,
    ) -> Vec<Operand<'a>> {
        let mut distances: Vec<_> = (0..count.ilog2()).map(|level| 1 << level).collect();
        // Far partners first halves the live registers at each step.
        if commute(monoids) {
            distances.reverse();
        }
        for distance in distances {
            let partners = self.shuffled(&values, &values, (0..count).map(|lane| lane ^ distance));
            values = self.combine(monoids, &values, &partners);
        }
        self.extracted(&values, 0)
    }

    /// For each part, the entries `pattern` of the lanes of `first` followed by those of `second`.
    pub(super) fn shuffled(
        &self,
        first: &[Operand<'a>],
        second: &[Operand<'a>],
        pattern: impl Iterator<Item = u16>,
    ) -> Vec<Operand<'a>> {
        let shuffle = LaneOp::Shuffle(self.b.slice(&pattern.collect::<Vec<_>>()));
        let parts =
            first.iter().zip(second).map(|(a, b)| self.b.across_lanes(shuffle, &[a.scalar(), b.scalar()]));
        parts.map(|part| self.b.bind(part).into()).collect()
    }

    /// What one lane holds.
    pub(super) fn extracted(&self, values: &[Operand<'a>], lane: u16) -> Vec<Operand<'a>> {
        let parts = values.iter().map(|value| self.b.across_lanes(LaneOp::Extract(lane), &[value.scalar()]));
        scalars(&parts.map(|part| self.b.bind(part)).collect::<Vec<_>>())
    }
}

/// Where each lane takes a run, what the length of a chunk should be an odd multiple of.
pub(super) fn run_quantum(lanes: Option<Lanes>, monoids: &[Monoid]) -> Option<i64> {
    lanes.filter(|_| !commute(monoids)).map(|lanes| RUN_QUANTUM * i64::from(lanes.register))
}

pub(super) fn commute(monoids: &[Monoid]) -> bool {
    monoids.iter().all(|monoid| monoid.commutative)
}
