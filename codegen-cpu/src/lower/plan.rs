//! What the lowering learns from an operation's bodies: whether and how widely they run in lanes,
//! how much work an element is, and which arrays they read in order.

use kenaz_imp::Expr;
use kenaz_imp::lower::Lowering;
use kenaz_ir::{Atom, Body, Op, Prim, ScalarOp, SegKind, SegOp, Stmt, VarId, Vars};
use rustc_hash::FxHashSet;

use super::obstacle;
use crate::CpuTarget;

/// Work is counted in additions on one lane. Estimates saturate here, so that two multiply safely.
pub(super) const MOST_WORK: i64 = 1 << 30;
/// How much more an operation costs without lanes.
const SCALAR_PENALTY: i64 = 8;
/// The trip count of a loop whose own is not known outside the operation.
const GUESSED_TRIPS: i64 = 64;
/// How many levels of bodies an estimate enters. Each operation makes its own, which is code.
const ESTIMATED_LEVELS: usize = 12;

/// The most work of a body in which loads and stores are much of the time.
const LIGHT: i64 = 100;
/// A type is rare if fewer than one in so many values have it.
const RARE: usize = 8;

/// The lane counts of an operation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lanes {
    /// As many as fill one register with the widest type. A tail runs this many.
    pub(super) register: u16,
    /// As many as the main loop runs at once, to hide latency.
    pub(super) group: u16,
}

pub(super) fn for_each_body<'o>(op: &'o SegOp, mut f: impl FnMut(&'o Body)) {
    f(&op.body);
    match &op.kind {
        SegKind::Scan { after, .. } => f(after),
        SegKind::Map(_)
        | SegKind::Red(_)
        | SegKind::RedSegments { .. }
        | SegKind::Filter
        | SegKind::Hist(_) => {}
    }
    op.kind.monoids().iter().for_each(|monoid| f(&monoid.combine));
}

/// The lanes for the innermost axis of `op`, or `None` if it is better left scalar, so that the
/// operations inside it get the lanes.
pub(super) fn lanes(vars: &Vars, op: &SegOp, target: &CpuTarget) -> Option<Lanes> {
    obstacle::takes_lanes(vars, op).then(|| widths(vars, op, target))
}

/// The work of an operation's statements at any depth, each counted once.
pub(super) fn size(vars: &Vars, op: &SegOp) -> i64 {
    let mut size = 0;
    for_each_body(op, |body| body.for_each_stmt(&mut |stmt| size += own_work(vars, &stmt.op)));
    size
}

/// The lanes that suit the types and the loops of `op`.
pub(super) fn widths(vars: &Vars, op: &SegOp, target: &CpuTarget) -> Lanes {
    let (mut widest, mut narrowest, mut carried) = (8, 64, 0);
    let mut in_memory =
        |prim: Prim| (widest, narrowest) = (widest.max(prim.bits()), narrowest.min(prim.bits()));
    // An `i64` that is only computed is nearly always an index, which stays out of the registers.
    let mut prims: Vec<_> = op.elements.iter().skip(index_count(op)).map(|element| element.prim).collect();
    prims.iter().copied().filter(|&prim| prim != Prim::Bool).for_each(&mut in_memory);
    for_each_body(op, |body| {
        body.for_each_stmt(&mut |stmt| {
            let scalars =
                stmt.results.iter().filter(|&&var| !vars[var].is_array()).map(|&var| vars.prim(var));
            match stmt.op {
                Op::Index { .. } => prims.extend(scalars.inspect(|&prim| in_memory(prim))),
                _ => prims.extend(scalars.filter(|&prim| prim != Prim::I64)),
            }
            carried = carried.max(state_registers(stmt));
        });
    });
    // So is a `u64` among many narrower numbers, such as the counter of a generator.
    let wide = prims.iter().filter(|&&prim| prim == Prim::U64).count();
    if wide * RARE < prims.len() {
        prims.retain(|&prim| prim != Prim::U64);
    }
    let numbers = prims.iter().filter(|&&prim| prim != Prim::Bool);
    widest = numbers.map(|prim| prim.bits()).max().map_or(32, |bits| bits.max(widest));
    let folded: u32 = op.kind.monoids().iter().map(|monoid| monoid.neutral.len() as u32).sum();

    // Several vectors at once hide latency, as long as the state of a loop fits the registers. Very
    // long code has enough to overlap within one vector, and is slow to compile.
    let size = size(vars, op);
    let wanted = match size {
        ..=400 => target.most_vectors(),
        401..=1000 => 2,
        _ => 1,
    };
    // Results wait in registers too, for their stores.
    let held = (carried + folded).max(op.elements.len() as u32).max(1);
    let affordable = (target.vector_registers() * 3 / 4 / held).max(1);
    // It takes several to fill a register of the narrowest type, which matters only beside little other work.
    let filling = if size <= LIGHT { (widest / narrowest.min(widest)).min(4) } else { 1 };
    let registers = wanted.min(1 << affordable.ilog2()).max(filling);
    let register = target.vector_bits / widest;
    Lanes { register: register as u16, group: (register * registers).min(128) as u16 }
}

/// The vectors that a loop or a fold keeps from one trip to the next.
fn state_registers(stmt: &Stmt) -> u32 {
    let holds = |test: fn(&Op) -> bool| {
        let mut found = false;
        stmt.op.for_each_body(|body| body.for_each_stmt(&mut |inner| found |= test(&inner.op)));
        found
    };
    let state = match &stmt.op {
        // The vectoriser keeps the masks and results of a loop of plain arithmetic out of the registers.
        Op::While { init, .. } if holds(|op| !matches!(op, Op::Scalar(..) | Op::While { .. })) => {
            init.len() + 2
        }
        Op::For { init, .. } | Op::While { init, .. } => init.len(),
        Op::Seg(_) => stmt.results.len(),
        _ => return 0,
    };
    // The time goes in a loop inside it, while much of this state waits in memory.
    let is_outer = holds(|op| matches!(op, Op::For { .. } | Op::While { .. } | Op::Seg(_)));
    (if is_outer { state / 2 } else { state }) as u32
}

fn index_count(op: &SegOp) -> usize {
    if let SegKind::Hist(target) = &op.kind { target.depth } else { 0 }
}

/// How the body of an operation with several axes reads along the last two.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reads {
    /// Reads that are contiguous along the last axis.
    pub(super) along: usize,
    /// Reads that are contiguous along the one before, and have a stride along the last.
    pub(super) across: usize,
}

pub(super) fn reads(vars: &Vars, op: &SegOp) -> Reads {
    let [.., row, column] = op.body.params[..] else { return Reads::default() };
    count_reads(vars, &op.body, &op.body, [row, column])
}

/// How the operation inside a map reads, with its last axis and that of the map as the two.
pub(super) fn inner_reads(vars: &Vars, map: &SegOp, inner: &SegOp) -> Reads {
    let last = |op: &SegOp| *op.body.params.last().expect("a space has an axis");
    count_reads(vars, &map.body, &inner.body, [last(map), last(inner)])
}

/// `body` is `scope`, or lies inside it.
fn count_reads(vars: &Vars, scope: &Body, body: &Body, indices: [VarId; 2]) -> Reads {
    let mut reads = Reads::default();
    let [by_row, by_column] = indices.map(|index| scope.dependents(vars, &[index]));
    let within = |set: &FxHashSet<VarId>, atom: &Atom| atom.as_var().is_some_and(|var| set.contains(&var));
    // A read through a reshape has one index, in which the column may still be what strides.
    let mut strided = FxHashSet::default();
    for stmt in &body.stmts {
        let strides = match &stmt.op {
            Op::Scalar(ScalarOp::Mul, factors) => {
                factors.iter().any(|factor| within(&by_column, factor))
                    && factors.iter().all(|factor| factor.as_var().is_some() && !within(&by_row, factor))
            }
            Op::Scalar(ScalarOp::Add | ScalarOp::Sub, terms) => {
                terms.iter().any(|term| within(&strided, term))
            }
            _ => false,
        };
        strided.extend(stmt.results.iter().filter(|_| strides));
        let Op::Index { array, indices } = &stmt.op else { continue };
        let (last, outer) = indices.split_last().expect("a read has an index");
        if vars[stmt.results[0]].is_array() {
            continue;
        } else if within(&strided, last) && within(&by_row, last) {
            reads.across += 1;
        } else if within(&by_column, last) {
            reads.along += 1;
        } else if within(&by_row, last)
            && (by_column.contains(array) || outer.iter().any(|i| within(&by_column, i)))
        {
            reads.across += 1;
        }
    }
    reads
}

/// The vectors from outside `op` that it reads at exactly its one index.
pub(super) fn streams(vars: &Vars, op: &SegOp) -> Vec<VarId> {
    let [index] = op.body.params[..] else { return Vec::new() };
    let inner: FxHashSet<_> = op.body.stmts.iter().flat_map(|stmt| &stmt.results).collect();
    let read = op.body.stmts.iter().filter_map(|stmt| match &stmt.op {
        Op::Index { array, indices } if *indices == [index.into()] && vars[*array].rank() == 1 => {
            Some(*array)
        }
        _ => None,
    });
    read.filter(|array| !inner.contains(array)).collect()
}

/// An estimate of the work for one element of `op`, from 1 to [`MOST_WORK`].
pub(super) fn work<'a>(cx: &Lowering<'a, '_>, op: &SegOp, lanes: Option<Lanes>) -> Expr<'a> {
    let mut inner = FxHashSet::default();
    for_each_body(op, |body| body.for_each_binder(&cx.program.vars, &mut |var| _ = inner.insert(var)));
    let estimator = Estimator { cx, inner: &inner, levels: ESTIMATED_LEVELS };
    let work = estimator.element(op);
    let mut has_inner_lanes = false;
    op.body.for_each_stmt(&mut |stmt| has_inner_lanes |= matches!(stmt.op, Op::Seg(_)));
    let penalty = if lanes.is_some() || has_inner_lanes { 1 } else { SCALAR_PENALTY };
    cx.b.bind(cx.b.min(cx.b.mul(work, penalty), MOST_WORK))
}

#[derive(Clone, Copy)]
struct Estimator<'c, 'a, 'p> {
    cx: &'c Lowering<'a, 'p>,
    /// The variables that have no value yet.
    inner: &'c FxHashSet<VarId>,
    /// How many more it enters.
    levels: usize,
}

impl<'a> Estimator<'_, 'a, '_> {
    fn element(&self, op: &SegOp) -> Expr<'a> {
        let b = &self.cx.b;
        let written = op.elements.iter().map(|element| self.repeated(&element.shape, MEMORY_WORK.into()));
        let mut work = written.fold(Expr::from(1), |work, row| b.add(work, row));
        for_each_body(op, |body| work = b.add(work, self.body(body)));
        work
    }

    fn body(&self, body: &Body) -> Expr<'a> {
        let b = &self.cx.b;
        let mut work =
            body.stmts.iter().map(|stmt| own_work(&self.cx.program.vars, &stmt.op)).sum::<i64>().into();
        let Some(levels) = self.levels.checked_sub(1) else { return work };
        let inside = Self { levels, ..*self };
        for stmt in &body.stmts {
            let nested = match &stmt.op {
                Op::Seg(op) => self.repeated(&op.space, inside.element(op)),
                Op::If { yes, no, .. } => b.max(inside.body(yes), inside.body(no)),
                Op::For { count, step, .. } => self.repeated(&[*count], inside.body(step)),
                Op::While { test, step, .. } => {
                    self.repeated(&[Atom::size(GUESSED_TRIPS)], b.add(inside.body(test), inside.body(step)))
                }
                _ => continue,
            };
            work = b.bind(b.add(work, nested));
        }
        work
    }

    fn repeated(&self, counts: &[Atom], work: Expr<'a>) -> Expr<'a> {
        let b = &self.cx.b;
        counts.iter().fold(b.min(work, MOST_WORK), |work, &count| {
            let is_known = count.as_var().is_none_or(|var| !self.inner.contains(&var));
            let count = if is_known { self.cx.operand(count).scalar() } else { GUESSED_TRIPS.into() };
            b.min(b.mul(work, b.max(b.min(count, MOST_WORK), 0)), MOST_WORK)
        })
    }
}

const MEMORY_WORK: i64 = 4;

/// The work of an operation without that of its bodies.
pub(super) fn own_work(vars: &Vars, op: &Op) -> i64 {
    match op {
        Op::Scalar(op, operands) if op.divides(vars.prim(operands[0])) => 20,
        Op::Scalar(ScalarOp::Math(_), _) => 20,
        Op::Scalar(ScalarOp::Div | ScalarOp::Sqrt, _) => 8,
        Op::Index { .. } => MEMORY_WORK,
        Op::Call { .. } | Op::Print { .. } => 100,
        _ => 1,
    }
}
