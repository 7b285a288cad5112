//! Segmented operations as chunked loops.
//!
//! An operation in host code is a kernel whose threads are chunks of its index space. One inside
//! another is a loop in that thread. The innermost level that can run in lockstep is written as a
//! block of lanes, which the vectoriser turns into vector code.
//!
//! Note [Chunks ignore the thread count]
//!
//! The length of a chunk follows from the sizes and from the estimated work, and the lane count from
//! the target. Together they fix how a fold groups its elements, so its bits are the same on any
//! number of threads.

mod bins;
mod border;
mod chain;
mod columns;
mod factor;
mod fetch;
mod filter;
mod flat;
mod fold;
mod group;
mod hist;
mod in_place;
mod map;
mod nest;
mod obstacle;
mod ordinals;
mod own_reads;
mod plan;
mod row_lanes;
mod scan;
mod scatter;
mod schedule;
mod segments;
mod shares;
mod short_rows;
mod stages;
mod sweep;
mod tile;
mod tiny_rows;
mod transposed;

use std::cell::{Cell, RefCell};

use kenaz_imp::lower::{Array, Backend, Lowering, Operand};
use kenaz_imp::{Builder, Bump, Expr, Instr, Program, Type, math};
use kenaz_ir::{Conflict, Prim, SegKind, SegOp, Stmt, VarId, Verified};
use rustc_hash::FxHashMap;

use self::group::Errands;
use self::nest::Nest;
use crate::CpuTarget;

/// The most that a program's tables take together of the stack, which is its caller's.
const STACK_TABLE_BYTES: usize = 256 << 10;
/// The most operations around one that launches kernels. The host combines the chunks of a fold, so an operator is
/// lowered there and in the kernel. With no bound, code would be quadratic in how deep operators nest.
const MOST_AROUND_A_LAUNCH: usize = 2;

/// Lowers a program to ImpCode whose kernels run in lanes.
///
/// # Panics
/// If the program is not at the memory stage.
pub fn lower<'a>(arena: &'a Bump, program: Verified, target: &CpuTarget) -> Program<'a> {
    let cpu = Cpu {
        target: *target,
        level: Cell::new(Level::Host),
        open_operations: Cell::new(0),
        kernel_count: Cell::new(0),
        stack_left: Cell::new(STACK_TABLE_BYTES),
        errands: RefCell::default(),
    };
    kenaz_imp::lower::lower(arena, program, &cpu)
}

/// What the code that is being emitted runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    /// The calling thread, which may launch kernels.
    Host,
    /// A kernel's thread, which may open a block of lanes.
    Thread,
    /// A block of lanes.
    Lane,
}

struct Cpu {
    target: CpuTarget,
    level: Cell<Level>,
    /// How many segmented operations lie around the code that is being emitted.
    open_operations: Cell<usize>,
    kernel_count: Cell<usize>,
    /// How many more bytes of tables may go on the stack.
    stack_left: Cell<usize>,
    /// For the operations in the map that is being lowered, by their first index.
    errands: RefCell<FxHashMap<VarId, Errands>>,
}

/// The bytes that one thread of a copy moves.
const COPY_CHUNK_BYTES: usize = 1 << 20;

impl<'a> Backend<'a> for Cpu {
    fn features(&self) -> math::Features {
        let mut features = math::Features::default();
        features.has_fma = self.target.has_fma();
        features.has_estimates = true;
        features
    }

    fn segmented(&self, cx: &Lowering<'a, '_>, op: &SegOp, results: &[VarId]) -> Vec<Operand<'a>> {
        let around = self.open_operations.replace(self.open_operations.get() + 1);
        let level = match self.level.get() {
            Level::Host if around > MOST_AROUND_A_LAUNCH => Level::Thread,
            level => level,
        };
        let values = self.at(level, || self.operation(cx, op, results));
        self.open_operations.set(around);
        values
    }

    fn together(&self, cx: &Lowering<'a, '_>, stmts: &[&Stmt]) -> Option<usize> {
        self.pipeline(cx, stmts)
    }

    fn copy(&self, cx: &Lowering<'a, '_>, to: Array<'a>, from: Array<'a>) {
        let b = &cx.b;
        let count = b.bind(to.count(b));
        let copy = |start, count| {
            b.emit(Instr::Copy { to: b.offset(to.memory, start), from: b.offset(from.memory, start), count });
        };
        match self.level.get() {
            Level::Host => {}
            Level::Thread => return copy(0.into(), count),
            Level::Lane => {
                return b.repeat(0, count, 1, |at| b.store(to.memory, at, b.load(from.memory, at)));
            }
        }
        let chunk = (COPY_CHUNK_BYTES / to.prim().bytes()) as i64;
        let threads = b.div_ceil(count, chunk);
        self.launch(cx, "copy", threads, b.lt(1, threads), |thread| {
            let start = b.bind(b.mul(thread, chunk));
            copy(start, b.min(chunk, b.sub(count, start)));
        });
    }
}

impl Cpu {
    fn operation<'a>(&self, cx: &Lowering<'a, '_>, op: &SegOp, results: &[VarId]) -> Vec<Operand<'a>> {
        let nest = Nest::new(self, cx, op, results);
        nest.fetch_next_share();
        match &op.kind {
            SegKind::Map(schedule) => nest.scheduled_map(*schedule),
            SegKind::Red(monoids) => nest.reduce(monoids),
            SegKind::RedSegments { offsets, monoid, .. } => nest.reduce_segments(*offsets, monoid),
            SegKind::Scan { monoid, kind, after, .. } => nest.scan(monoid, *kind, after),
            SegKind::Filter => nest.filter(),
            SegKind::Hist(target) => match &target.conflict {
                Conflict::OneWins | Conflict::Distinct => nest.scatter(target),
                Conflict::Combine(monoid) => nest.histogram(target, monoid),
            },
        }
    }

    /// Whether so many bytes of output are too many to be of use in the cache.
    fn exceeds_cache<'a>(&self, b: &Builder<'a>, bytes: Expr<'a>) -> Expr<'a> {
        match i64::try_from(self.target.streaming_bytes) {
            Ok(least) => b.bind(b.le(least, bytes)),
            Err(_) => Expr::Const(false.into()),
        }
    }

    fn chunk_work(&self) -> i64 {
        self.target.chunk_work.max(1).into()
    }

    fn at<R>(&self, level: Level, fill: impl FnOnce() -> R) -> R {
        let outer = self.level.replace(level);
        let result = fill();
        self.level.set(outer);
        result
    }

    /// Emits a kernel and its launch. `fill` builds the body from the thread's number.
    fn launch<'a>(
        &self,
        cx: &Lowering<'a, '_>,
        label: &str,
        threads: Expr<'a>,
        parallel: Expr<'a>,
        fill: impl FnOnce(Expr<'a>),
    ) {
        let thread = cx.b.var(Type::Scalar(Prim::I64));
        let body = self.at(Level::Thread, || cx.in_other_thread(|| cx.b.block(|| fill(thread.into()))));
        let name = format!("{label}_{}", self.kernel_count.replace(self.kernel_count.get() + 1));
        cx.b.emit(Instr::Launch { kernel: cx.b.kernel(&name, thread, body), threads, parallel });
    }
}
