//! Loops over a range of indices: whole groups of lanes, then a masked tail.

use kenaz_imp::lower::{Array, Operand};
use kenaz_imp::{Expr, Instr, Query, StoreHint};
use kenaz_ir::{Prim, Scalar};

use super::Level;
use super::nest::{Nest, Range};

pub(super) const LINE_BYTES: i64 = 64;
/// The most lines that may be partly written past the cache. A core has few buffers in which to complete them.
pub(super) const PARTIAL_LINES: usize = 4;
/// A shorter row is written past the cache only if it is whole groups of lanes, since its ends cannot be.
const STREAMED_ROW_BYTES: i64 = 2048;

/// Emits the values for an index. It may build those that are arrays in the given rows.
pub(super) type Values<'f, 'a> = &'f dyn Fn(Expr<'a>, Vec<Option<Array<'a>>>) -> Vec<Operand<'a>>;

/// What to do besides the work, once for each group of lanes. It gets the group's first index.
pub(super) type Aside<'f, 'a> = &'f dyn Fn(Expr<'a>);

impl<'a> Nest<'_, 'a, '_> {
    /// Runs `visit` at each index. The order is increasing, and lanes act in their own order.
    pub(super) fn sweep(&self, range: Range<'a>, visit: &dyn Fn(Expr<'a>)) {
        self.sweep_with(range, &|_, _| (), visit);
    }

    /// `aside` runs before each whole group, with its first index and the lane's number.
    pub(super) fn sweep_with(
        &self,
        range: Range<'a>,
        aside: &dyn Fn(Expr<'a>, Expr<'a>),
        visit: &dyn Fn(Expr<'a>),
    ) {
        let Some(lanes) = self.lanes else { return self.one_by_one(range, visit) };
        let (groups, tail) = self.split(range, lanes.group);
        self.in_lanes(lanes.group, |lane| {
            self.whole_groups(groups, lanes.group, lane, &|first| aside(first, lane), visit)
        });
        self.in_lanes(lanes.register, |lane| self.masked_groups(tail, lanes.register, lane, visit));
    }

    /// A loop without lanes of its own.
    pub(super) fn one_by_one(&self, range: Range<'a>, visit: impl FnOnce(Expr<'a>)) {
        self.cx.repeat(range.start, range.end, |index| {
            if let Some(count) = self.errands.interleaved {
                self.errands
                    .upcoming
                    .iter()
                    .for_each(|&rows| self.fetch(rows, self.b.mul(index, count), count));
            }
            visit(index);
        });
    }

    /// Like [`sweep`](Self::sweep), with the least code: for a loop that takes little of the time.
    pub(super) fn sweep_narrowly(&self, range: Range<'a>, visit: &dyn Fn(Expr<'a>)) {
        let Some(lanes) = self.lanes else { return self.one_by_one(range, visit) };
        self.in_lanes(lanes.register, |lane| self.masked_groups(range, lanes.register, lane, visit));
    }

    /// Writes `values` to `outputs` at each index. `streaming` says whether to write past the cache.
    /// An index may be visited twice, so the values must not depend on the outputs.
    pub(super) fn sweep_into(
        &self,
        range: Range<'a>,
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        values: Values<'_, 'a>,
    ) {
        let b = self.b;
        let cached = |index| self.write(outputs, index, &values(index, self.rows(outputs, index)));
        let (Some(lanes), Some(first)) = (self.lanes, outputs.first()) else {
            return self.sweep(range, &cached);
        };

        // Streaming stores need aligned addresses, so a head runs up to the first output's next line.
        let gap = self.gap_to_line(*first, range.start);
        let head =
            Range::new(b, range.start, b.add(range.start, b.select(streaming, b.min(gap, range.len(b)), 0)));
        let (groups, tail) = self.split(Range { start: head.end, end: range.end }, lanes.group);
        self.store_groups(groups, lanes.group, outputs, streaming, &|_| (), values);
        let registers = |part: Range<'a>| {
            let count = i64::from(lanes.register);
            self.in_lanes(lanes.register, |lane| {
                b.repeat(part.start, part.end, count, |first| {
                    // A whole register is stored faster than a part, unless it brings a streamed line back.
                    let overlapping = b.max(b.min(first, b.sub(part.end, count)), range.start);
                    let first = b.bind(b.select(streaming, first, overlapping));
                    b.when(self.is_before(part.end, first, lane), || cached(b.bind(b.add(first, lane))));
                });
            });
        };
        match streaming.as_int() {
            Some(0) => registers(tail),
            _ => self.both([head, tail], |_, part| registers(part)),
        }
    }

    /// One copy of the code for two ranges, in order. `fill` is told whether it has the first.
    pub(super) fn both(&self, [first, second]: [Range<'a>; 2], fill: impl FnOnce(Expr<'a>, Range<'a>)) {
        let b = self.b;
        self.cx.repeat(0.into(), 2.into(), |turn| {
            let is_first = b.bind(b.eq(turn, 0));
            let pick = |first, second| b.select(is_first, first, second);
            fill(is_first, Range::new(b, pick(first.start, second.start), pick(first.end, second.end)));
        });
    }

    /// The number of elements from an index of a vector to the start of a cache line.
    pub(super) fn gap_to_line(&self, vector: Array<'a>, index: Expr<'a>) -> Expr<'a> {
        let (b, bytes) = (self.b, vector.prim().bytes() as i64);
        let address = b.add(Expr::Query(Query::Address(vector.memory)), b.mul(index, bytes));
        b.div(b.and(b.sub(0, address), LINE_BYTES - 1), bytes)
    }

    /// Writes scalar `values` over whole groups of `count` lanes. They go past the cache if `streaming`
    /// and each output starts on a line.
    pub(super) fn store_groups(
        &self,
        groups: Range<'a>,
        count: u16,
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        aside: Aside<'_, 'a>,
        values: Values<'_, 'a>,
    ) {
        let b = self.b;
        let aligned = outputs.iter().map(|&output| b.eq(self.gap_to_line(output, groups.start), 0));
        let streaming = b.bind(b.and(streaming, b.all(aligned)));
        self.in_lanes(count, |lane| {
            self.whole_groups(groups, count, lane, aside, &|index| {
                let values = values(index, Vec::new());
                let store = |hint| {
                    for (output, value) in outputs.iter().zip(&values) {
                        b.emit(Instr::Store { memory: output.memory, index, value: value.scalar(), hint });
                    }
                };
                b.branch(streaming, || store(StoreHint::Streaming), || store(StoreHint::Cached));
            });
        });
    }

    /// Whether `count` elements of each output are too many to be of use in the cache.
    pub(super) fn should_stream(&self, outputs: &[Array<'a>], count: Expr<'a>) -> Expr<'a> {
        let bytes: u64 = outputs.iter().map(|output| output.prim().bytes() as u64).sum();
        let is_partial = |output: &&Array| self.group() * (output.prim().bytes() as i64) < LINE_BYTES;
        let fills_buffers = outputs.iter().filter(is_partial).count() > PARTIAL_LINES;
        match (self.level, self.errands.streaming) {
            _ if self.lanes.is_none() || bytes == 0 || fills_buffers => Scalar::from(false).into(),
            (Level::Host, _) => self.cpu.exceeds_cache(self.b, self.b.mul(count, bytes as i64)),
            (_, streaming) => streaming.map_or(Scalar::from(false).into(), Expr::from),
        }
    }

    /// Whether rows of so many bytes gain by being written past the cache one by one.
    pub(super) fn streams_well(&self, bytes: Expr<'a>) -> Expr<'a> {
        let (b, group_bytes) = (self.b, i64::from(self.cpu.target.vector_bits) / 2);
        b.or(b.le(STREAMED_ROW_BYTES, bytes), b.eq(b.and(bytes, group_bytes - 1), 0))
    }

    /// Ends a thread that may have written past the cache.
    pub(super) fn fence(&self, streaming: Expr<'a>) {
        if self.errands.streaming.is_none() {
            self.b.when(streaming, || self.b.emit(Instr::StoreFence));
        }
    }

    /// The longest start of `range` that is a multiple of `group`, and the rest.
    pub(super) fn split(&self, range: Range<'a>, group: u16) -> (Range<'a>, Range<'a>) {
        let b = self.b;
        let middle = b.bind(b.add(range.start, b.and(range.len(b), -i64::from(group))));
        (Range { end: middle, ..range }, Range { start: middle, ..range })
    }

    /// Inside `count` lanes: visits a range whose length is a multiple of `count`.
    pub(super) fn whole_groups(
        &self,
        range: Range<'a>,
        count: u16,
        lane: Expr<'a>,
        aside: Aside<'_, 'a>,
        visit: &dyn Fn(Expr<'a>),
    ) {
        self.b.repeat(range.start, range.end, count.into(), |first| {
            aside(first);
            self.errands.upcoming.iter().for_each(|&row| self.fetch(row, first, count.into()));
            visit(self.b.bind(self.b.add(first, lane)));
        });
    }

    /// Inside `count` lanes: visits a range of any length.
    pub(super) fn masked_groups(
        &self,
        range: Range<'a>,
        count: u16,
        lane: Expr<'a>,
        visit: &dyn Fn(Expr<'a>),
    ) {
        let b = self.b;
        b.repeat(range.start, range.end, count.into(), |first| {
            b.when(self.is_before(range.end, first, lane), || visit(b.bind(b.add(first, lane))));
        });
    }

    /// Whether `first + lane < end`, where `first <= end`. This form needs no care for wrapping.
    pub(super) fn is_before(&self, end: Expr<'a>, first: Expr<'a>, lane: Expr<'a>) -> Expr<'a> {
        let b = self.b;
        let left = b.cast(b.min(b.sub(end, first), i64::from(u16::MAX)), Prim::I32);
        b.bind(b.lt(b.cast(lane, Prim::I32), left))
    }
}
