//! Segmented operations as kernels.
//!
//! An operation in host code becomes one or more kernels. One inside another is a loop in that
//! thread, unless the schedule of the map around it says otherwise. No group waits for another, and
//! no thread spins. A kernel that may allocate writes nothing that it also reads, so it is safe to
//! launch again.
//!
//! | Module | Job |
//! |---|---|
//! | `host` | Keeps scalars on the device, so that the host seldom waits |
//! | `kernel` | Builds and launches kernels, and gives their threads' arrays a place |
//! | `team`, `worker` | Folds and scans a range, with one thread or with a team of them |
//! | `regular` | Shares out segments of one length, whatever their number |
//! | `map`, `reduce`, `segments`, `scan`, `filter`, `scatter`, `hist` | One kind of operation each |
//! | `points`, `flat`, `row`, `tiled` | The schedules of maps |
//! | `halos` | Stencils and pipelines of them, in the tiles of a `grid` |
//! | `layout` | Sees which reads coalesce, and transposes arrays for the others |
//! | `cost`, `sizes` | The cost model, and those of its numbers that may be tuned |

mod cost;
mod filter;
mod flat;
mod grid;
mod halos;
mod hist;
mod host;
mod kernel;
mod layout;
mod map;
mod nest;
mod operator;
mod points;
mod reduce;
mod regular;
mod row;
mod scan;
mod scatter;
mod segments;
mod shapes;
mod sizes;
mod team;
mod tiled;
mod worker;

use std::cell::{Cell, RefCell};

use kenaz_imp::lower::{Array, Backend, Lowering, Operand, Segmented};
use kenaz_imp::{Bump, Expr, Instr, Program, Var, math};
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Atom, Body, Conflict, Linkage, Part, Prim, SegKind, SegOp, Span, VarId, Verified};
use rustc_hash::FxHashMap;

use self::host::Cells;
use self::layout::{View, last_index};
use self::nest::Nest;
use crate::GpuTarget;

/// Lowers a program to ImpCode for a device.
///
/// The result has those of the following named sizes that it needs. None changes a result, except
/// by regrouping a fold.
///
/// | Name | Default | Meaning |
/// |---|---|---|
/// | `group_size` | the device's | The threads of a group, unless memory allows fewer |
/// | `group_count` | the device's | The groups that one fold, scan or histogram is shared among |
/// | `thread_share` | 8 | The elements that each thread must have before another group is used |
/// | `long_segment` | 1024 | The length from which a segment is folded by whole groups |
/// | `many_tiles` | 8 | The tiles, at least a quarter full, from which a map is run in tiles |
/// | `large_array` | 4096 | The elements from which an array may be transposed so that its reads coalesce |
/// | `bin_share` | 4 | The elements for each bin from which a histogram is kept in local memory |
/// | `list_batch` | 2²² | The elements that a scatter or a histogram of wide elements takes at a time |
///
/// # Errors
/// If the program needs something that the target lacks.
///
/// # Panics
/// If the program is not at the memory stage.
pub fn lower<'a>(arena: &'a Bump, program: Verified, target: &GpuTarget) -> Result<Program<'a>, Unsupported> {
    if !target.has_f64
        && let Some(span) = first_f64(&program)
    {
        return Err(Unsupported::F64(span));
    }
    let gpu = Gpu {
        target: *target,
        first_kernel_var: Cell::new(None),
        kernel_count: Cell::new(0),
        cells: Cells::default(),
        bounds: RefCell::default(),
        views: RefCell::default(),
    };
    Ok(kenaz_imp::lower::lower(arena, program, &gpu))
}

/// Something that a program needs and a device lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unsupported {
    /// The program has an `f64`.
    #[error("{}this device has no f64", if *.0 == Span::UNKNOWN { String::new() } else { format!("{}: ", .0) })]
    F64(Span),
}

impl Unsupported {
    /// Where the program first needs it, which is unknown if it only takes or returns such a value.
    pub fn span(&self) -> Span {
        match *self {
            Self::F64(span) => span,
        }
    }
}

/// The first known position of a statement with an `f64`. One that only passes through has none.
fn first_f64(program: &kenaz_ir::Program) -> Option<Span> {
    let is_f64 = |atom: Atom| program.vars.prim(atom) == Prim::F64;
    let any_f64 = |vars: &[VarId]| vars.iter().any(|&var| is_f64(var.into()));
    let callees = &program.functions[..program.functions.len() - 1];
    let lowered = callees.iter().filter(|callee| callee.linkage != Linkage::Foreign).chain([program.entry()]);
    let (mut first, mut is_used) = (None, false);
    for function in lowered {
        is_used |= any_f64(&function.body.params) || function.body.results.iter().copied().any(is_f64);
        function.body.for_each_stmt(&mut |stmt| {
            let mut found = any_f64(&stmt.results);
            stmt.op.for_each_part(|part| match part {
                Part::Atom(&atom) => found |= is_f64(atom),
                Part::Array(&array) => found |= is_f64(array.into()),
                Part::Body(_) => {}
            });
            is_used |= found;
            first = first.or((found && stmt.span != Span::UNKNOWN).then_some(stmt.span));
        });
    }
    first.or(is_used.then_some(Span::UNKNOWN))
}

struct Gpu<'a> {
    target: GpuTarget,
    /// While a kernel is being built: variables with lower ids are the host's.
    first_kernel_var: Cell<Option<u32>>,
    kernel_count: Cell<usize>,
    cells: Cells,
    /// For some variables of kernels, a value that they never exceed.
    bounds: RefCell<FxHashMap<Var, Expr<'a>>>,
    /// For the results of some reads, the copy of their array that serves them.
    views: RefCell<FxHashMap<VarId, View<'a>>>,
}

impl<'a> Gpu<'a> {
    fn on_host(&self) -> bool {
        self.first_kernel_var.get().is_none()
    }

    /// Records that `value` is at most `bound`, which may size the arrays of a thread.
    fn note_bound(&self, value: Expr<'a>, bound: Expr<'a>) {
        if let Expr::Var(var) = value {
            self.bounds.borrow_mut().insert(var, bound);
        }
    }
}

impl<'a> Backend<'a> for Gpu<'a> {
    fn features(&self) -> math::Features {
        let mut features = math::Features::default();
        features.has_fma = self.target.has_fma;
        features
    }

    fn segmented(&self, cx: &Lowering<'a, '_>, op: &SegOp, results: &[VarId]) -> Vec<Operand<'a>> {
        if self.on_host() {
            remark::emit(|| Remark::new(cx.b.span(), Outcome::Parallel, "the device's threads share it"));
        }
        let nest = Nest::new(self, Segmented::new(cx, op, results));
        let lower = || match &op.kind {
            SegKind::Map(_) => nest.map(),
            SegKind::Red(monoids) => nest.reduce(monoids),
            SegKind::RedSegments { offsets, monoid, .. } => nest.reduce_segments(*offsets, monoid),
            SegKind::Scan { monoid, kind, after, .. } => nest.scan(monoid, *kind, after),
            SegKind::Filter => nest.filter(),
            SegKind::Hist(target) => match &target.conflict {
                Conflict::OneWins | Conflict::Distinct => nest.scatter(target),
                Conflict::Combine(monoid) => nest.histogram(target, monoid),
            },
        };
        // Which threads of a map are neighbours depends on its schedule.
        if matches!(op.kind, SegKind::Map(_)) { lower() } else { nest.coalescing(&[last_index(op)], lower) }
    }

    fn element(&self, cx: &Lowering<'a, '_>, read: VarId, indices: &[Expr<'a>]) -> Option<Expr<'a>> {
        self.views.borrow().get(&read).map(|view| cx.b.load(view.memory, view.position(&cx.b, indices)))
    }

    fn copy(&self, cx: &Lowering<'a, '_>, to: Array<'a>, from: Array<'a>) {
        cx.b.emit(Instr::Copy { to: to.memory.into(), from: from.memory.into(), count: to.count(&cx.b) });
    }

    fn unspecified(&self, cx: &Lowering<'a, '_>, array: Array<'a>) {
        cx.b.allow_reads(array.memory, array.count(&cx.b));
    }

    fn function(&self, cx: &Lowering<'a, '_>, body: &Body) {
        host::function(self, cx, body);
    }

    /// A thread's block whose shape the host knows is expanded, and a spare would only double it.
    fn keeps_spare(&self, shape: &[Expr<'a>]) -> bool {
        let Some(first) = self.first_kernel_var.get() else { return true };
        let mut varies = false;
        shape.iter().for_each(|extent| extent.for_each_var(&mut |var| varies |= var.id >= first));
        varies
    }
}
