//! Which reads coalesce, and transposed copies of arrays for those that do not.
//!
//! A read coalesces if neighbouring threads name one element or neighbouring ones. Where they step
//! along an outer axis instead, as with a thread for each row, a copy that has this axis innermost
//! serves them better. Whether the copy [pays](cost::transposing_pays) depends on sizes, so the kernel
//! reads through strides, and the host hands it either the array or the copy.

use std::cmp::Ordering;
use std::slice;

use indexmap::IndexMap;
use kenaz_imp::lower::Array;
use kenaz_imp::{Builder, Expr, Var};
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Atom, Body, Op, Prim, ScalarOp, SegOp, StencilOp, Stmt, VarId, Vars};
use rustc_hash::FxHashSet;

use super::nest::Nest;
use super::shapes::Binders;
use super::{Gpu, cost};

/// Where the elements of an array lie in a copy of it, or of a part of it.
#[derive(Clone)]
pub(super) struct View<'a> {
    pub(super) memory: Var,
    pub(super) axes: Vec<Axis<'a>>,
}

/// How a [`View`] lays out one axis of its array.
#[derive(Clone, Copy)]
pub(super) struct Axis<'a> {
    /// The index that comes first.
    pub(super) origin: Expr<'a>,
    /// The array's extent, if index 0 follows the last.
    pub(super) period: Option<Expr<'a>>,
    pub(super) stride: Expr<'a>,
}

impl<'a> View<'a> {
    pub(super) fn position(&self, b: &Builder<'a>, indices: &[Expr<'a>]) -> Expr<'a> {
        indices.iter().zip(&self.axes).fold(0.into(), |sum: Expr, (&index, axis)| {
            let ahead = b.sub(index, axis.origin);
            let ahead =
                axis.period.map_or(ahead, |period| b.select(b.lt(ahead, 0), b.add(ahead, period), ahead));
            b.add(sum, b.mul(ahead, axis.stride))
        })
    }
}

impl<'a> Gpu<'a> {
    /// Runs `fill`, in whose code each of some reads goes to a view.
    pub(super) fn with_views<R>(&self, views: Vec<(VarId, View<'a>)>, fill: impl FnOnce() -> R) -> R {
        let reads: Vec<_> = views.iter().map(|&(read, _)| read).collect();
        self.views.borrow_mut().extend(views);
        let result = fill();
        reads.iter().for_each(|read| _ = self.views.borrow_mut().remove(read));
        result
    }
}

/// The index of an operation that changes fastest.
pub(super) fn last_index(op: &SegOp) -> VarId {
    op.body.params[op.space.len() - 1]
}

/// How the values of a body differ between neighbouring threads.
pub(super) struct Neighbours<'v> {
    vars: &'v Vars,
    differing: FxHashSet<VarId>,
    /// Those that mostly differ by one.
    adjacent: FxHashSet<VarId>,
}

/// The elements that neighbouring threads read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    /// The same, or successive ones.
    Coalesced,
    /// Successive ones along this axis, which is not the last.
    Strided(usize),
    Scattered,
}

impl<'v> Neighbours<'v> {
    /// For threads that are at successive values of one of `indices`.
    pub(super) fn new(vars: &'v Vars, body: &Body, indices: &[VarId]) -> Self {
        use ScalarOp::{Add, Max, Min, Rem, Stencil, Sub};
        let mut this = Self {
            vars,
            differing: body.dependents(vars, indices),
            adjacent: indices.iter().copied().collect(),
        };
        body.for_each_stmt(&mut |stmt| {
            let Op::Scalar(op, operands) = &stmt.op else { return };
            if matches!(
                (op, this.only_adjacent(operands)),
                (Add | Sub | Min | Max, Some(_)) | (Rem | Stencil(StencilOp::Step(_)), Some(0))
            ) {
                this.adjacent.insert(stmt.results[0]);
            }
        });
        this
    }

    /// The number of reads, among these statements and inside them, that do not coalesce.
    pub(super) fn misses<'s>(&self, stmts: impl IntoIterator<Item = &'s Stmt>) -> usize {
        let mut count = 0;
        for stmt in stmts {
            let mut note = |stmt| {
                count += usize::from(self.pattern(stmt).is_some_and(|found| found != Pattern::Coalesced))
            };
            note(stmt);
            stmt.op.for_each_body(|body| body.for_each_stmt(&mut note));
        }
        count
    }

    /// That of a statement that reads a scalar.
    fn pattern(&self, stmt: &Stmt) -> Option<Pattern> {
        let Op::Index { array, indices } = &stmt.op else { return None };
        (!self.vars[stmt.results[0]].is_array()).then(|| match self.only_adjacent(indices) {
            _ if self.differing.contains(array) => Pattern::Scattered,
            Some(axis) if axis + 1 == indices.len() => Pattern::Coalesced,
            Some(axis) => Pattern::Strided(axis),
            None if self.differing.contains(&stmt.results[0]) => Pattern::Scattered,
            None => Pattern::Coalesced,
        })
    }

    /// The position of the one operand that differs, if there is just one and it differs by one.
    fn only_adjacent(&self, operands: &[Atom]) -> Option<usize> {
        let vars =
            operands.iter().enumerate().filter_map(|(position, operand)| Some((position, operand.as_var()?)));
        let mut differing = vars.filter(|(_, var)| self.differing.contains(var));
        let (position, var) = differing.next()?;
        (differing.next().is_none() && self.adjacent.contains(&var)).then_some(position)
    }
}

/// The reads that step along one outer axis of one array.
#[derive(Default)]
struct Strided {
    results: Vec<VarId>,
    /// For each, the extents that it runs over, as far as the host knows them.
    repeats: Vec<Vec<Atom>>,
}

/// Finds the strided reads of arrays that are bound outside a kernel.
struct Survey<'v> {
    neighbours: Neighbours<'v>,
    inside: Binders,
    open: Vec<Atom>,
    /// By the array and the axis.
    found: IndexMap<(VarId, usize), Strided>,
}

impl Survey<'_> {
    fn body(&mut self, body: &Body) {
        for stmt in &body.stmts {
            let extents = match (&stmt.op, self.neighbours.pattern(stmt)) {
                (Op::Index { array, .. }, Some(Pattern::Strided(axis)))
                    if self.inside.lack(&[(*array).into()]) =>
                {
                    let strided = self.found.entry((*array, axis)).or_default();
                    strided.results.push(stmt.results[0]);
                    strided.repeats.push(self.open.clone());
                    continue;
                }
                (Op::Seg(op), _) => &op.space[..],
                (Op::For { count, .. }, _) => slice::from_ref(count),
                _ => &[],
            };
            let depth = self.open.len();
            self.open.extend(extents.iter().filter(|&&extent| self.inside.lack(&[extent])));
            stmt.op.for_each_body(|body| self.body(body));
            self.open.truncate(depth);
        }
    }
}

impl<'a> Nest<'_, 'a, '_> {
    /// Runs `fill`, which emits the operation's kernels. Their neighbouring threads are at successive
    /// values of one of `indices`.
    pub(super) fn coalescing<R>(&self, indices: &[VarId], fill: impl FnOnce() -> R) -> R {
        if !self.gpu.on_host() {
            return fill();
        }
        let (vars, body) = (&self.cx.program.vars, &self.op.body);
        let mut survey = Survey {
            neighbours: Neighbours::new(vars, body, indices),
            inside: Binders::of(vars, body),
            open: self.op.space.clone(),
            found: IndexMap::new(),
        };
        survey.body(body);
        let (mut copies, mut views) = (Vec::new(), Vec::new());
        for (&(array, axis), strided) in &survey.found {
            let (copy, view) = self.turned(self.cx.operand(array).array(), axis, self.count_reads(strided));
            copies.push(copy);
            views.extend(strided.results.iter().map(|&read| (read, view.clone())));
            remark::emit(|| {
                Remark::new(
                    self.b.span(),
                    Outcome::Copied,
                    "an array that this reads is transposed first, if it is large",
                )
                .because("strided_reads", "neighbouring threads would read elements that lie far apart")
            });
        }
        let result = self.gpu.with_views(views, fill);
        self.release(&copies);
        result
    }

    /// An estimate, as a float so that it cannot overflow. It waits for no count that is on the device.
    fn count_reads(&self, strided: &Strided) -> Expr<'a> {
        let b = self.b;
        let runs = strided.repeats.iter().map(|extents| {
            let known =
                self.cx.scalars(extents).into_iter().filter(|&extent| !self.gpu.cells.is_read(extent));
            let factors = known.map(|extent| b.cast(b.max(extent, 0), Prim::F32));
            factors.reduce(|product, factor| b.mul(product, factor)).expect("the host knows the space")
        });
        runs.reduce(|sum, reads| b.bind(b.add(sum, reads))).expect("there is a read")
    }

    /// A copy of an array with an axis moved to the end, and the view for its reads. Unless the copy
    /// pays, it is empty and the view is of the array.
    fn turned(&self, array: Array<'a>, axis: usize, reads: Expr<'a>) -> (Array<'a>, View<'a>) {
        let (b, shape) = (self.b, array.shape);
        let matrices =
            [&shape[..axis], &shape[axis..=axis], &shape[axis + 1..]].map(|run| b.bind(b.product(run)));
        let pays = cost::transposing_pays(b, array.prim(), matrices, reads);
        let copy = self.cx.allocate(array.prim(), &[b.bind(b.select(pays, array.count(b), 0))]);
        let memory = b.declare(array.memory);
        b.when(pays, || {
            b.transpose(copy.memory, array.memory, matrices);
            b.assign(memory, copy.memory);
        });
        let laid_out = |own: usize| {
            let plain = b.product(&shape[own + 1..]);
            let turned = match own.cmp(&axis) {
                Ordering::Less => plain,
                Ordering::Equal => 1.into(),
                Ordering::Greater => b.mul(plain, shape[axis]),
            };
            Axis { origin: 0.into(), period: None, stride: b.bind(b.select(pays, turned, plain)) }
        };
        (copy, View { memory: b.name(memory.into()), axes: (0..shape.len()).map(laid_out).collect() })
    }
}
