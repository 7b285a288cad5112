//! `SegScan`, as a [chain](super::chain). A chunk is scanned on its own, and takes in the fold of all earlier
//! chunks on its way out.

use std::slice;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Accumulator, Array, Operand};
use kenaz_ir::{Body, Direction, Inclusion, Monoid, ScanKind};

use super::Level;
use super::chain::{Chain, Filled, Link, Vacate};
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
        let (parts, scanner) = (monoid.neutral.len(), Scanner::new(self, monoid, kind, after));
        let outputs = self.outputs(parts);
        if self.level != Level::Host && self.lanes.is_none() {
            return [scanner.scan_one_by_one(&outputs), operands(&outputs)].concat();
        }
        let streaming = self.should_stream(&outputs, self.total);
        let (buffered, folded) = (&self.op.elements, &self.op.elements[..parts]);
        let total =
            Chain { nest: self, link: &scanner, folded, buffered, outputs: &outputs, streaming }.emit();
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

    /// Scans some consecutive steps by way of `buffers`. `exchange` is lent the fold of these steps, and
    /// gives that of all earlier ones.
    pub(super) fn scan_piece(
        &self,
        steps: Range<'a>,
        buffers: &[Array<'a>],
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        exchange: impl FnOnce(&[Operand<'a>]) -> Vec<Operand<'a>>,
    ) {
        let own = self.fill(steps, buffers, &|_, _| ());
        let before = exchange(&own);
        let range = self.indices(steps);
        let filled = Filled { buffers, origin: range.start, before: &before };
        self.nest.sweep_into(range, outputs, streaming, &|index, rows| self.values(filled, index, rows));
        self.nest.release(&[own, before].concat());
    }

    fn indices(&self, steps: Range<'a>) -> Range<'a> {
        let (b, total) = (self.nest.b, self.nest.total);
        match self.direction {
            Direction::FromLeft => steps,
            Direction::FromRight => Range::new(b, b.sub(total, steps.end), b.sub(total, steps.start)),
        }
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
            self.absorb_around(&running, &values, || {
                let args = [vec![index.into()], nest.current(&running), passed.clone()].concat();
                nest.write(outputs, index, &nest.cx.apply_into(self.after, &args, nest.rows(outputs, index)));
            });
            nest.release(&passed);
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

    /// Absorbs an element, and runs `record` when `running` is the scan's value at it.
    fn absorb_around(&self, running: &Accumulator<'a>, element: &[Operand<'a>], record: impl FnOnce()) {
        if self.inclusion == Inclusion::Inclusive {
            self.absorb(running, element);
            record();
        } else {
            record();
            self.absorb(running, element);
        }
    }

    fn absorb(&self, running: &Accumulator<'a>, element: &[Operand<'a>]) {
        self.nest.replace(running, &self.then(&self.nest.current(running), element));
        self.nest.release(element);
    }
}

impl<'a> Link<'a> for Scanner<'_, '_, 'a, '_> {
    fn neutral(&self) -> Vec<Operand<'a>> {
        self.nest.neutral(self.monoid)
    }

    fn then(&self, first: &[Operand<'a>], second: &[Operand<'a>]) -> Vec<Operand<'a>> {
        match self.direction {
            Direction::FromLeft => self.nest.combine(self.monoid, first, second),
            Direction::FromRight => self.nest.combine(self.monoid, second, first),
        }
    }

    fn vacates(&self) -> bool {
        self.nest.lanes.is_some() && self.direction == Direction::FromLeft
    }

    /// The buffers get the folds within the steps and the body's other results, in the order of their indices.
    fn fill(&self, steps: Range<'a>, buffers: &[Array<'a>], vacate: Vacate<'_, 'a>) -> Vec<Operand<'a>> {
        let (nest, b, neutral, range) = (self.nest, self.nest.b, self.neutral(), self.indices(steps));
        let (folds, passed) = buffers.split_at(neutral.len());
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
                let aside = |step| {
                    if self.direction == Direction::FromLeft {
                        nest.read_ahead(b.add(range.start, step), count.into());
                        vacate(step, lane);
                    }
                };
                nest.whole_groups(groups, count, lane, &aside, &|step| {
                    let (local, values) = element(step);
                    let (values, before) = (self.scan_lanes(count, values, &neutral), nest.current(&shared));
                    let mut scanned = self.then(&before, &values);
                    if self.inclusion == Inclusion::Exclusive {
                        scanned = nest.shuffled(&scanned, &before, [count].into_iter().chain(0..count - 1));
                    }
                    nest.write(folds, local, &scanned);
                    self.absorb(&shared, &nest.shuffled(&values, &values, (0..count).map(|_| count - 1)));
                });
                nest.replace(&running, &nest.extracted(&nest.finish(shared), 0));
            });
        }
        nest.cx.repeat(steps.start, steps.end, |step| {
            let (local, values) = element(step);
            self.absorb_around(&running, &values, || {
                nest.write(folds, local, &lent(&nest.current(&running)))
            });
        });
        nest.finish(running)
    }

    fn place(&self, steps: Range<'a>, _: &[Operand<'a>], _: &[Operand<'a>]) -> Range<'a> {
        self.indices(steps)
    }

    fn values(
        &self,
        filled: Filled<'_, 'a>,
        index: Expr<'a>,
        rows: Vec<Option<Array<'a>>>,
    ) -> Vec<Operand<'a>> {
        let (nest, b) = (self.nest, self.nest.b);
        let (folds, passed) = filled.buffers.split_at(filled.before.len());
        let local = b.bind(b.sub(index, filled.origin));
        let fold = self.then(filled.before, &nest.read(folds, local));
        let args = [vec![index.into()], fold.clone(), nest.read(passed, local)].concat();
        nest.settle(nest.cx.apply_into(self.after, &args, rows.clone()), &rows, &fold)
    }
}
