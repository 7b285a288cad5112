//! `SegScan`, in one pass over memory.
//!
//! A thread scans its chunk into a buffer that stays in the cache. It then waits its turn to take
//! the fold of all earlier chunks and to pass on its own, and adds that fold on the way out. This is
//! the chained scan of Yan, Long and Zhang's StreamScan. The wait is short, because all the work
//! lies outside the turn.

use std::slice;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Accumulator, Array, Operand};
use kenaz_ir::{Body, Direction, Inclusion, Monoid, ScanKind};

use super::Level;
use super::nest::{Nest, Range, lent, operands};

/// A scan's operator, with its operands in the order that the scan meets them.
pub(super) struct Scanner<'s, 'n, 'a, 'p> {
    nest: &'s Nest<'n, 'a, 'p>,
    monoid: &'s [Monoid],
    direction: Direction,
    inclusion: Inclusion,
    after: &'s Body,
}

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn scan(&self, monoid: &Monoid, kind: ScanKind, after: &Body) -> Vec<Operand<'a>> {
        let (b, parts, scanner) = (self.b, monoid.neutral.len(), Scanner::new(self, monoid, kind, after));
        let outputs = self.outputs(parts);
        if self.level != Level::Host && self.lanes.is_none() {
            return [scanner.scan_one_by_one(&outputs), operands(&outputs)].concat();
        }
        let streaming = self.should_stream(&outputs, self.total);
        let (len, capacity) = self.buffered_chunk_len(&self.op.elements);
        let carry = self.tables(&self.op.elements[..parts], 1.into(), 1);
        self.write(&carry, 0.into(), &scanner.neutral());
        let all_buffers = self.worker_buffers(&self.op.elements, b.add(capacity, 1));

        self.for_each_chunk(self.total, len, |_, steps| {
            scanner.scan_piece(steps, &self.own_part(&all_buffers), &outputs, streaming, |own| {
                let before = self.accumulator(&scanner.neutral());
                self.in_turn(|| {
                    self.replace(&before, &self.read(&carry, 0.into()));
                    self.write(&carry, 0.into(), &scanner.then(&self.current(&before), own));
                });
                self.finish(before)
            });
            self.fence(streaming);
        });
        let total = self.finish(self.accumulator(&self.read(&carry, 0.into())));
        self.release(&[carry, all_buffers].concat());
        [total, operands(&outputs)].concat()
    }

    /// Moves the arrays among `values` to their rows, and then releases what they may be views of.
    fn settle(
        &self,
        values: Vec<Operand<'a>>,
        rows: &[Option<Array<'a>>],
        lenders: &[Operand<'a>],
    ) -> Vec<Operand<'a>> {
        let settled = values.into_iter().enumerate().map(|(position, value)| match rows.get(position) {
            Some(&Some(row)) => {
                self.cx.write(row, &[], value);
                row.into()
            }
            _ => value,
        });
        let settled = settled.collect();
        self.release(lenders);
        settled
    }
}

impl<'s, 'n, 'a, 'p> Scanner<'s, 'n, 'a, 'p> {
    pub(super) fn new(
        nest: &'s Nest<'n, 'a, 'p>,
        monoid: &'s Monoid,
        kind: ScanKind,
        after: &'s Body,
    ) -> Self {
        let ScanKind { direction, inclusion } = kind;
        Self { nest, monoid: slice::from_ref(monoid), direction, inclusion, after }
    }

    pub(super) fn neutral(&self) -> Vec<Operand<'a>> {
        self.nest.neutral(self.monoid)
    }

    /// Scans some consecutive steps by way of `buffers`, which have one slot more than that.
    /// `exchange` is lent the fold of these steps, and gives that of all earlier ones.
    pub(super) fn scan_piece(
        &self,
        steps: Range<'a>,
        buffers: &[Array<'a>],
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        exchange: impl FnOnce(&[Operand<'a>]) -> Vec<Operand<'a>>,
    ) {
        let (nest, b, neutral) = (self.nest, self.nest.b, self.neutral());
        let mirrored = |position| b.sub(nest.total, position);
        let range = match self.direction {
            Direction::FromLeft => steps,
            Direction::FromRight => Range::new(b, mirrored(steps.end), mirrored(steps.start)),
        };
        let (folds, passed) = buffers.split_at(neutral.len());
        // An exclusive scan reads each fold from the neighbouring index, and the first from a spare slot.
        let (written_at, read_at) = match (self.inclusion, self.direction) {
            (Inclusion::Inclusive, _) => (0, 0),
            (Inclusion::Exclusive, Direction::FromLeft) => (1, 0),
            (Inclusion::Exclusive, Direction::FromRight) => (0, 1),
        };
        if written_at != read_at {
            nest.write(folds, b.mul(range.len(b), read_at), &neutral);
        }
        let shifted: Vec<_> = folds.iter().map(|fold| fold.starting_at(b, written_at.into())).collect();
        let own = self.scan_chunk(range, &shifted, passed);
        let before = exchange(&own);

        nest.sweep_into(range, outputs, streaming, &|index, places| {
            let local = b.bind(b.sub(index, range.start));
            let fold = self.then(&before, &nest.read(folds, b.add(local, read_at)));
            let args = [vec![index.into()], fold.clone(), nest.read(passed, local)].concat();
            let values = nest.cx.apply_into(self.after, &args, places.clone());
            nest.settle(values, &places, &fold)
        });
        nest.release(&[own, before].concat());
    }

    /// The whole scan as a plain loop. It gives the total.
    fn scan_one_by_one(&self, outputs: &[Array<'a>]) -> Vec<Operand<'a>> {
        let (nest, b, neutral) = (self.nest, self.nest.b, self.neutral());
        let running = nest.accumulator(&neutral);
        nest.one_by_one(Range::new(b, 0, nest.total), |step| {
            let index = match self.direction {
                Direction::FromLeft => step,
                Direction::FromRight => b.bind(b.sub(b.sub(nest.total, 1), step)),
            };
            let mut values = nest.element(&[index]);
            let passed = values.split_off(neutral.len());
            if self.inclusion == Inclusion::Inclusive {
                self.absorb(&running, &values);
            }
            let args = [vec![index.into()], nest.current(&running), passed.clone()].concat();
            nest.write(outputs, index, &nest.cx.apply_into(self.after, &args, nest.rows(outputs, index)));
            if self.inclusion == Inclusion::Exclusive {
                self.absorb(&running, &values);
            }
            nest.release(&passed);
        });
        nest.finish(running)
    }

    /// Writes the inclusive folds within `range`, and the body's other results, to buffers that
    /// start with the range. It gives the fold of it all.
    fn scan_chunk(&self, range: Range<'a>, folds: &[Array<'a>], passed: &[Array<'a>]) -> Vec<Operand<'a>> {
        let (nest, b) = (self.nest, self.nest.b);
        let neutral = self.neutral();
        let mut steps = Range::new(b, 0, range.len(b));
        let last = b.bind(b.sub(steps.end, 1));
        let element = |step| {
            let local = if self.direction == Direction::FromLeft { step } else { b.bind(b.sub(last, step)) };
            let mut values = nest.element(&[b.bind(b.add(range.start, local))]);
            nest.write(passed, local, &values.split_off(folds.len()));
            (local, values)
        };

        let running = nest.accumulator(&neutral);
        if let Some(lanes) = nest.lanes {
            let (count, groups);
            (count, (groups, steps)) = (lanes.register, nest.split(steps, lanes.register));
            nest.in_lanes(count, |lane| {
                // Each lane holds a copy, which spares a trip through a scalar register.
                let shared = nest.accumulator(&neutral);
                let read_ahead = |step| {
                    if self.direction == Direction::FromLeft {
                        nest.read_ahead(b.add(range.start, step), count.into());
                    }
                };
                nest.whole_groups(groups, count, lane, &read_ahead, &|step| {
                    let (local, values) = element(step);
                    let values = self.scan_lanes(count, values, &neutral);
                    nest.write(folds, local, &self.then(&nest.current(&shared), &values));
                    self.absorb(&shared, &nest.shuffled(&values, &values, (0..count).map(|_| count - 1)));
                });
                nest.replace(&running, &nest.extracted(&nest.finish(shared), 0));
            });
        }
        nest.cx.repeat(steps.start, steps.end, |step| {
            let (local, values) = element(step);
            self.absorb(&running, &values);
            nest.write(folds, local, &lent(&nest.current(&running)));
        });
        nest.finish(running)
    }

    /// Sklansky's scan: in each step, the upper half of each block takes in the last of its lower
    /// half. Only the last steps cross the halves of a register, which is the slow kind of shuffle.
    fn scan_lanes(
        &self,
        count: u16,
        mut values: Vec<Operand<'a>>,
        neutral: &[Operand<'a>],
    ) -> Vec<Operand<'a>> {
        for half in (0..count.ilog2()).map(|level| 1 << level) {
            let source = |lane: u16| if lane & half == 0 { count + lane } else { (lane & !(half - 1)) - 1 };
            values = self.then(&self.nest.shuffled(&values, neutral, (0..count).map(source)), &values);
        }
        values
    }

    fn absorb(&self, running: &Accumulator<'a>, element: &[Operand<'a>]) {
        self.nest.replace(running, &self.then(&self.nest.current(running), element));
        self.nest.release(element);
    }

    pub(super) fn then(&self, first: &[Operand<'a>], second: &[Operand<'a>]) -> Vec<Operand<'a>> {
        match self.direction {
            Direction::FromLeft => self.nest.combine(self.monoid, first, second),
            Direction::FromRight => self.nest.combine(self.monoid, second, first),
        }
    }
}
