//! Prefetching. The hardware follows a loop that does little but read. It falls behind one that pauses,
//! or that computes for long between its reads.

use kenaz_imp::lower::Array;
use kenaz_imp::{Expr, Instr, Var};
use kenaz_ir::Op;

use super::Level;
use super::nest::{Nest, Range};
use super::plan::{self, Lanes};
use super::sweep::{LINE_BYTES, Values};

/// In elements.
const READ_AHEAD: i64 = 512;
/// The [size](plan::size) of a body that computes for long, and how many elements ahead it fetches.
const BUSY_BODY: i64 = 24;
const BUSY_AHEAD: i64 = 1024;
/// How many streams bring a core the most from memory.
const STREAMS: usize = 4;

impl<'a> Nest<'_, 'a, '_> {
    /// Starts to fetch `count` elements from `index` of each vector that the body reads in order.
    pub(super) fn prefetch(&self, index: Expr<'a>, count: i64) {
        for stream in plan::streams(&self.cx.program.vars, self.op) {
            self.fetch(self.cx.operand(stream).array().memory, index, count);
        }
    }

    /// Starts to fetch `count` elements from `index`.
    pub(super) fn fetch(&self, memory: Var, index: Expr<'a>, count: i64) {
        for offset in (0..count).step_by(LINE_BYTES as usize / memory.ty.prim().bytes()) {
            self.b.emit(Instr::Prefetch(memory, self.b.add(index, offset)));
        }
    }

    /// Fetches a little ahead of a group of `count` elements, for a kernel that is not reading all
    /// the time, and so does not keep the hardware's prefetcher going.
    pub(super) fn read_ahead(&self, first: Expr<'a>, count: i64) {
        if self.level == Level::Host {
            self.prefetch(self.b.add(first, READ_AHEAD), count);
        }
    }

    /// [`sweep_into`](Self::sweep_into), where `values` runs the operation's body.
    pub(super) fn sweep_fetching(
        &self,
        range: Range<'a>,
        outputs: &[Array<'a>],
        streaming: Expr<'a>,
        values: Values<'_, 'a>,
    ) {
        self.sweep_into(range, outputs, streaming, &|index, places| {
            let values = values(index, places);
            if self.is_busy() {
                self.fetch_if_busy();
            } else if self.reads_memory() {
                // Stores past the cache hold the buffers that the hardware's prefetcher would use.
                self.b.when(streaming, || self.fetch_beyond(0, READ_AHEAD.into(), self.group()));
            }
            values
        });
    }

    /// After the body has run in lanes, fetches what it will read in order, if it computes for long.
    pub(super) fn fetch_if_busy(&self) {
        if self.is_busy() {
            self.fetch_if_uncached();
        }
    }

    /// The same for a body of any length.
    pub(super) fn fetch_if_uncached(&self) {
        if self.reads_memory() {
            self.fetch_beyond(0, BUSY_AHEAD.into(), self.group());
        }
    }

    /// How many parts of its range a fold should read at once. One that does little but read waits for
    /// memory, which a core gets more of from several streams.
    pub(super) fn parts_read_at_once(&self, lanes: Lanes) -> u16 {
        let folded: usize = self.op.kind.monoids().iter().map(|monoid| monoid.neutral.len()).sum();
        let (mut streams, mut is_plain) = (self.op.elements.len() - folded, true);
        for stmt in &self.op.body.stmts {
            streams += usize::from(matches!(stmt.op, Op::Index { .. }));
            is_plain &= matches!(stmt.op, Op::Index { .. } | Op::Scalar(..));
        }
        if !self.reads_memory() || self.is_busy() || !is_plain || streams == 0 {
            return 1;
        }
        (1 << (STREAMS / streams).max(1).ilog2()).min(lanes.group / lanes.register)
    }

    /// Whether the operation runs in lanes over arrays that need not be in the cache.
    fn reads_memory(&self) -> bool {
        self.lanes.is_some() && (self.level == Level::Host || self.errands.is_uncached)
    }

    fn is_busy(&self) -> bool {
        plan::size(&self.cx.program.vars, self.op) >= BUSY_BODY
    }

    /// After the body has run, fetches `count` elements that it will read when its last index is greater
    /// by `distance`. It does so for the reads that have that index before their last `depth` ones.
    pub(super) fn fetch_beyond(&self, depth: usize, distance: Expr<'a>, count: i64) {
        let (b, cx, body) = (self.b, self.cx, &self.op.body);
        for stmt in &body.stmts {
            if let Op::Index { array, indices } = &stmt.op
                && cx.program.vars[*array].rank() == indices.len()
                && let Some(axis) = indices.len().checked_sub(depth + 1)
                && indices[axis].as_var().as_ref() == body.params.last()
            {
                let (array, mut indices) = (cx.operand(*array).array(), cx.scalars(indices));
                indices[axis] = b.add(indices[axis], distance);
                self.fetch(array.memory, b.bind(array.position(b, &indices)), count);
            }
        }
    }
}
