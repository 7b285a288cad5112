//! `SegScan`, in one pass over memory.
//!
//! A thread scans its chunk into a buffer that stays in the cache. It then waits its turn to take
//! the fold of all earlier chunks and to pass on its own, and adds that fold on the way out. This is
//! the chained scan of Yan, Long and Zhang's StreamScan. The wait is short, because all the work
//! lies outside the turn.

use std::slice;

use kenaz_imp::lower::{Accumulator, Array, Operand};
use kenaz_ir::{Body, Direction, Inclusion, Monoid, ScanKind};

use super::nest::{Nest, Range, lent, operands};

/// A scan's operator, with its operands in the order that the scan meets them.
struct Scanner<'s, 'n, 'a, 'p> {
    nest: &'s Nest<'n, 'a, 'p>,
    monoid: &'s [Monoid],
    direction: Direction,
}

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn scan(&self, monoid: &Monoid, kind: ScanKind, after: &Body) -> Vec<Operand<'a>> {
        let (b, parts) = (self.b, monoid.neutral.len());
        let scanner = Scanner { nest: self, monoid: slice::from_ref(monoid), direction: kind.direction };
        let neutral = self.neutral(scanner.monoid);
        let outputs = self.outputs(parts);
        let streaming = self.should_stream(&outputs, self.total);
        let (len, capacity) = self.buffered_chunk_len(&self.op.elements);
        let carry = self.tables(&self.op.elements[..parts], 1.into(), 1);
        self.write(&carry, 0.into(), &neutral);
        let all_buffers = self.worker_buffers(&self.op.elements, b.add(capacity, 1));

        self.for_each_chunk(self.total, len, |_, steps| {
            let mirrored = |position| b.sub(self.total, position);
            let range = match kind.direction {
                Direction::FromLeft => steps,
                Direction::FromRight => Range::new(b, mirrored(steps.end), mirrored(steps.start)),
            };
            let buffers = self.own_part(&all_buffers);
            let (folds, passed) = buffers.split_at(parts);
            // An exclusive scan reads each fold from the neighbouring index, and the first from a spare slot.
            let (written_at, read_at) = match (kind.inclusion, kind.direction) {
                (Inclusion::Inclusive, _) => (0, 0),
                (Inclusion::Exclusive, Direction::FromLeft) => (1, 0),
                (Inclusion::Exclusive, Direction::FromRight) => (0, 1),
            };
            if written_at != read_at {
                self.write(folds, b.mul(range.len(b), read_at), &neutral);
            }
            let shifted: Vec<_> = folds.iter().map(|fold| fold.starting_at(b, written_at.into())).collect();
            let own = scanner.scan_chunk(range, &shifted, passed);

            let before = self.accumulator(&neutral);
            self.in_turn(|| {
                self.replace(&before, &self.read(&carry, 0.into()));
                self.write(&carry, 0.into(), &scanner.then(&self.current(&before), &own));
            });
            let before = self.finish(before);

            self.sweep_into(range, &outputs, streaming, &|index, places| {
                let local = b.bind(b.sub(index, range.start));
                let fold = scanner.then(&before, &self.read(folds, b.add(local, read_at)));
                let args = [vec![index.into()], fold.clone(), self.read(passed, local)].concat();
                let values = self.cx.apply_into(after, &args, places.clone());
                self.settle(values, &places, &fold)
            });
            self.fence(streaming);
            self.release(&[own, before].concat());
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

impl<'a> Scanner<'_, '_, 'a, '_> {
    /// Writes the inclusive folds within `range`, and the body's other results, to buffers that
    /// start with the range. It gives the fold of it all.
    fn scan_chunk(&self, range: Range<'a>, folds: &[Array<'a>], passed: &[Array<'a>]) -> Vec<Operand<'a>> {
        let (nest, b) = (self.nest, self.nest.b);
        let neutral = nest.neutral(self.monoid);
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

    fn then(&self, first: &[Operand<'a>], second: &[Operand<'a>]) -> Vec<Operand<'a>> {
        match self.direction {
            Direction::FromLeft => self.nest.combine(self.monoid, first, second),
            Direction::FromRight => self.nest.combine(self.monoid, second, first),
        }
    }
}
