//! One segmented operation while it is lowered: its elements, its chunks and its tables.

use std::ops::Deref;

use kenaz_imp::lower::{Array, Lowering, Segmented};
pub(super) use kenaz_imp::lower::{Range, lent, operands, scalars};
use kenaz_imp::{Expr, Instr, Query};
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Op, Scalar, SegKind, SegOp, Type, VarId};

use super::group::Errands;
use super::plan::{self, Lanes, MOST_WORK};
use super::{Cpu, Level, obstacle, schedule};

/// The work that repays waking other cores, in chunks.
const PARALLEL_CHUNKS: i64 = 4;
/// Enough chunks to balance a large machine, and few enough for a table on the stack.
pub(super) const MOST_CHUNKS: i64 = 512;
/// The buffers of a chunk that is passed over twice. They stay in the second-level cache.
pub(super) const BUFFER_BYTES: usize = 128 << 10;

pub(super) struct Nest<'n, 'a, 'p> {
    pub(super) cpu: &'n Cpu,
    shared: Segmented<'n, 'a, 'p>,
    pub(super) level: Level,
    pub(super) lanes: Option<Lanes>,
    /// For one element.
    pub(super) work: Expr<'a>,
    pub(super) errands: Errands,
}

impl<'n, 'a, 'p> Deref for Nest<'n, 'a, 'p> {
    type Target = Segmented<'n, 'a, 'p>;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

impl<'n, 'a, 'p> Nest<'n, 'a, 'p> {
    pub(super) fn new(cpu: &'n Cpu, cx: &'n Lowering<'a, 'p>, op: &'n SegOp, results: &'n [VarId]) -> Self {
        let level = cpu.level.get();
        let lanes = if level == Level::Lane { None } else { plan::lanes(&cx.program.vars, op, &cpu.target) };
        let work = if level == Level::Lane { 1.into() } else { plan::work(cx, op, lanes) };
        if level == Level::Lane {
            let what = "it is a plain loop, since the operation around it has the lanes";
            remark::emit(|| Remark::new(cx.b.span(), Outcome::Sequential, what));
        } else if lanes.is_none() && !(level == Level::Host && schedule::is_nest(op)) {
            obstacle::remark_on_scalar(cx.b.span(), &cx.program.vars, op);
        }
        let errands = cpu.errands.borrow().get(&op.body.params[0]).cloned().unwrap_or_default();
        Self { cpu, shared: Segmented::new(cx, op, results), level, lanes, work, errands }
    }

    /// The same operation with other lanes.
    pub(super) fn with_lanes(&self, lanes: Option<Lanes>) -> Self {
        Self { lanes, errands: self.errands.clone(), ..*self }
    }

    /// How many threads may run the operation's chunks at once.
    pub(super) fn workers(&self) -> Expr<'a> {
        if self.level == Level::Host { Expr::Query(Query::Workers) } else { 1.into() }
    }

    /// The number of the one that is running.
    pub(super) fn worker(&self) -> Expr<'a> {
        if self.level == Level::Host { Expr::Query(Query::Worker) } else { 0.into() }
    }

    /// Buffers of at least `count` elements for each worker, so that a chunk allocates nothing.
    pub(super) fn worker_buffers(&self, elements: &[Type], count: Expr<'a>) -> Vec<Array<'a>> {
        self.buffers_for(self.workers(), elements, count)
    }

    /// The same for any number of owners.
    pub(super) fn buffers_for(&self, owners: Expr<'a>, elements: &[Type], count: Expr<'a>) -> Vec<Array<'a>> {
        let buffer = |element: &Type| {
            let aligned = if element.is_array() { count } else { self.b.and(self.b.add(count, 63), -64) };
            self.cx.allocate(element.prim, &[vec![owners, aligned], self.cx.scalars(&element.shape)].concat())
        };
        elements.iter().map(buffer).collect()
    }

    /// The running worker's part of some [`worker_buffers`](Self::worker_buffers).
    pub(super) fn own_part(&self, buffers: &[Array<'a>]) -> Vec<Array<'a>> {
        buffers.iter().map(|buffer| buffer.row(self.b, &[self.worker()])).collect()
    }

    /// Like [`buffers`](Self::buffers), but scalars go on the stack while it has room, as `count` is at
    /// most `bound`.
    pub(super) fn tables(&self, elements: &[Type], count: Expr<'a>, bound: i64) -> Vec<Array<'a>> {
        let claim = |element: &Type| {
            let left = self.cpu.stack_left.get().checked_sub(element.prim.bytes() * bound as usize);
            left.map(|left| self.cpu.stack_left.set(left)).is_some()
        };
        let table = |element: &Type| match element.is_array() || !claim(element) {
            true => self.buffers(std::slice::from_ref(element), count)[0],
            false => Array::view(self.b.scratch(element.prim, bound as u32), self.b.slice(&[count])),
        };
        elements.iter().map(table).collect()
    }

    /// Whether other cores should help. Staying on one keeps prints in order, and keeps an element
    /// of several words whole where no winner was elected.
    pub(super) fn parallel(&self) -> Expr<'a> {
        let may_tear =
            matches!(&self.op.kind, SegKind::Hist(target) if target.may_tear(&self.cx.program.vars));
        let mut prints = false;
        plan::for_each_body(self.op, |body| {
            body.for_each_stmt(&mut |stmt| prints |= matches!(stmt.op, Op::Print { .. }))
        });
        if self.level == Level::Host {
            remark::emit(|| {
                let alone = Remark::new(self.b.span(), Outcome::Sequential, "it runs on one core");
                match (prints, may_tear) {
                    (true, _) => alone.because("prints", "its lines must be printed in order"),
                    (_, true) => {
                        alone.because("may_tear", "two writers could each leave a part of one element")
                    }
                    _ => Remark::new(
                        alone.span,
                        Outcome::Parallel,
                        "all cores share it, if it is large enough",
                    ),
                }
            });
        }
        if prints || may_tear || self.level != Level::Host {
            return Scalar::from(false).into();
        }
        let enough = PARALLEL_CHUNKS * self.cpu.chunk_work();
        self.b.le(enough, self.b.mul(self.b.min(self.total, MOST_WORK), self.work))
    }

    /// A chunk length that is a multiple of `quantum`, and makes at most [`MOST_CHUNKS`] chunks.
    pub(super) fn chunk_len(&self, quantum: i64) -> Expr<'a> {
        self.chunk_len_of(1, quantum)
    }

    /// The same for chunks with `factor` times the usual work.
    pub(super) fn chunk_len_of(&self, factor: i64, quantum: i64) -> Expr<'a> {
        let b = self.b;
        let len =
            b.max(b.div_ceil(factor * self.cpu.chunk_work(), self.work), b.div_ceil(self.total, MOST_CHUNKS));
        b.bind(b.mul(b.div_ceil(b.bind(len), quantum), quantum))
    }

    /// The length of a chunk that keeps `elements` in buffers, and a bound on it for sizing those.
    /// Where it can, the bound is a constant, so that an enclosing loop reuses them.
    pub(super) fn buffered_chunk_len(&self, elements: &[Type]) -> (Expr<'a>, Expr<'a>) {
        let (b, quantum) = (self.b, self.group());
        let by_work =
            b.mul(b.div_ceil(b.bind(b.div_ceil(self.cpu.chunk_work() * 4, self.work)), quantum), quantum);
        if elements.iter().any(Type::is_array) {
            let len = b.bind(by_work);
            return (len, b.bind(b.min(len, self.total)));
        }
        let bytes = elements.iter().map(|element| element.prim.bytes()).sum::<usize>().max(1);
        let bound = ((BUFFER_BYTES / bytes) as i64 / quantum).max(1) * quantum;
        (b.bind(b.min(by_work, bound)), bound.into())
    }

    /// How far past its last element a group of lanes may touch a buffer.
    pub(super) fn overrun(&self) -> i64 {
        self.lanes.map_or(0, |lanes| lanes.group.into())
    }

    /// The number of elements that the main loop takes at once.
    pub(super) fn group(&self) -> i64 {
        self.lanes.map_or(1, |lanes| lanes.group.into())
    }

    /// Runs `fill` for each number below `count`: as a kernel on the host, and elsewhere as a loop.
    pub(super) fn for_each_thread(&self, count: Expr<'a>, fill: impl FnOnce(Expr<'a>)) {
        if self.level == Level::Host {
            self.cpu.launch(self.cx, self.op.kind.name(), count, self.parallel(), fill);
        } else {
            self.cx.repeat(0.into(), count, fill);
        }
    }

    /// Runs `fill` with the number and the range of each chunk of `0..total`.
    pub(super) fn for_each_chunk(
        &self,
        total: Expr<'a>,
        len: Expr<'a>,
        fill: impl FnOnce(Expr<'a>, Range<'a>),
    ) {
        self.for_each_thread(self.b.div_ceil(total, len), |number| {
            fill(number, self.chunk(total, len, number))
        });
    }

    /// Covers `0..total` with ranges, where their number and order do not matter.
    pub(super) fn share_out(&self, total: Expr<'a>, fill: impl FnOnce(Range<'a>)) {
        if self.level == Level::Host {
            self.for_each_chunk(total, self.chunk_len(self.group()), |_, range| fill(range));
        } else {
            fill(Range::new(self.b, 0, total));
        }
    }

    /// Emits code that runs for one chunk after another.
    pub(super) fn in_turn(&self, fill: impl FnOnce()) {
        if self.level == Level::Host { self.b.emit(Instr::InTurn(self.b.block(fill))) } else { fill() }
    }

    /// Emits a block of lanes. `fill` gets the lane's number.
    pub(super) fn in_lanes(&self, count: u16, fill: impl FnOnce(Expr<'a>)) {
        self.lanes.into_iter().for_each(|lanes| obstacle::remark_on_lanes(self.b.span(), self.op, lanes));
        self.cpu.at(Level::Lane, || self.b.lanes(count, fill));
    }

    /// Splits a range of flat positions at the ends of rows. `fill` gets the indices along the outer
    /// axes, the flat position of the row, and the range along the last axis.
    pub(super) fn for_each_row(&self, range: Range<'a>, fill: impl FnOnce(&[Expr<'a>], Expr<'a>, Range<'a>)) {
        self.for_each_row_of(self.space, range, fill);
    }

    /// [`for_each_row`](Self::for_each_row) in any space.
    pub(super) fn for_each_row_of(
        &self,
        space: &[Expr<'a>],
        range: Range<'a>,
        fill: impl FnOnce(&[Expr<'a>], Expr<'a>, Range<'a>),
    ) {
        let b = self.b;
        let (&width, outer) = space.split_last().expect("a space has an axis");
        if outer.is_empty() {
            return fill(&[], 0.into(), range);
        }
        b.when(b.lt(range.start, range.end), || {
            self.cx.repeat(b.div(range.start, width), b.div_ceil(range.end, width), |row| {
                let origin = b.bind(b.mul(row, width));
                let columns = Range::new(
                    b,
                    b.max(b.sub(range.start, origin), 0),
                    b.min(b.sub(range.end, origin), width),
                );
                fill(&self.unflatten(row, outer), origin, columns);
            });
        });
    }
}
