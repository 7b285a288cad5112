//! What kind of nest a kernel is.

use kenaz_ir::{Atom, Body, Op, SegKind, SegOp, Span, Stmt, VarId, Vars};
use rustc_hash::FxHashSet;

/// A kernel with maps, folds or scans inside it.
///
/// An inner operation is *regular* if its space is the same at every point of the kernel. Only
/// such a one has an index space that can join the kernel's.
#[derive(Clone, Debug, Default)]
pub(in crate::fusion) struct Nest {
    /// The kernel's own space. Each of its points is a *row*.
    pub(super) space: Vec<Atom>,
    /// The space of each regular operation, at any depth, without repeats.
    pub(super) inner: Vec<Vec<Atom>>,
    /// The most extents that are unknown when compiling, on any one path inwards.
    pub(super) unknown_depth: u32,
    /// The shape of each array that the kernel reads or gives.
    pub(super) arrays: Vec<Vec<Atom>>,
    /// The first operation that is not regular.
    pub(super) irregular: Option<Span>,
    /// How many bodies lie around the deepest statement.
    pub(super) height: usize,
    /// The most axes on any one path inwards, its own among them.
    pub(super) axes: usize,
    pub(in crate::fusion) is_map: bool,
    pub(in crate::fusion) prints: bool,
    /// Whether a regular operation stands directly in the kernel's body.
    pub(in crate::fusion) is_exposed: bool,
    /// Whether one stands in a loop, a branch or an operator there.
    pub(in crate::fusion) is_enclosed: bool,
}

impl Nest {
    /// Describes a kernel. It is a nest only if it [has parallelism](Self::has_parallelism).
    pub(super) fn of(vars: &Vars, stmt: &Stmt) -> Self {
        let Op::Seg(kernel) = &stmt.op else { panic!("a kernel is a segmented operation") };
        let mut bound = FxHashSet::default();
        stmt.op.for_each_body(|body| body.for_each_binder(vars, &mut |var| _ = bound.insert(var)));
        let mut nest = Self {
            space: kernel.space.clone(),
            height: height(&stmt.op),
            axes: axes(&stmt.op),
            is_map: matches!(kernel.kind, SegKind::Map(_)),
            prints: stmt.op.any(&mut |op| matches!(op, Op::Print { .. })),
            ..Self::default()
        };
        stmt.op.for_each_body(|body| {
            let around = if std::ptr::eq(body, &kernel.body) { Around::Nothing } else { Around::Control };
            nest.visit(body, &bound, around, 0);
        });
        if nest.has_parallelism() {
            let arrays = stmt.free_vars(vars).into_iter().chain(stmt.results.iter().copied());
            nest.arrays =
                arrays.filter(|&var| vars[var].is_array()).map(|array| vars[array].shape.clone()).collect();
        }
        nest
    }

    pub(super) fn has_parallelism(&self) -> bool {
        !self.inner.is_empty()
    }

    fn visit(&mut self, body: &Body, bound: &FxHashSet<VarId>, around: Around, unknown: u32) {
        let varies = |extent: &Atom| extent.as_var().is_some_and(|var| bound.contains(&var));
        for stmt in &body.stmts {
            let Op::Seg(seg) = &stmt.op else {
                let around = around.max(Around::Control);
                stmt.op.for_each_body(|nested| self.visit(nested, bound, around, unknown));
                continue;
            };
            if seg.space.iter().any(varies) {
                self.irregular.get_or_insert(stmt.span);
                continue;
            }
            let unknown =
                unknown + seg.space.iter().filter(|extent| extent.as_var().is_some()).count() as u32;
            if is_distributable(seg) {
                self.is_exposed |= around == Around::Nothing;
                self.is_enclosed |= around == Around::Control;
                self.unknown_depth = self.unknown_depth.max(unknown);
                if !self.inner.contains(&seg.space) {
                    self.inner.push(seg.space.clone());
                }
            }
            let around = if is_distributable(seg) { Around::Operation } else { around };
            stmt.op.for_each_body(|nested| self.visit(nested, bound, around, unknown));
        }
    }
}

/// What lies between a statement and the kernel's body.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Around {
    Nothing,
    Control,
    Operation,
}

/// Whether an operation of this kind can share an index space with a map around it.
pub(super) fn is_distributable(seg: &SegOp) -> bool {
    matches!(seg.kind, SegKind::Map(_) | SegKind::Red(_) | SegKind::Scan { .. })
}

pub(in crate::fusion) fn has_segmented(body: &Body) -> bool {
    body.stmts.iter().any(|stmt| stmt.op.any(&mut |op| matches!(op, Op::Seg(_))))
}

/// Whether a statement has no precondition, so that no check protects it.
pub(super) fn is_total(vars: &Vars, stmt: &Stmt) -> bool {
    match &stmt.op {
        Op::Scalar(op, operands) => op.is_total(vars, operands),
        Op::Constant(_) => true,
        _ => false,
    }
}

fn axes(op: &Op) -> usize {
    let mut most = 0;
    op.for_each_body(|body| most = body.stmts.iter().map(|stmt| axes(&stmt.op)).fold(most, usize::max));
    most + if let Op::Seg(seg) = op { seg.space.len() } else { 0 }
}

/// How many bodies lie around the deepest statement in an operation.
pub(in crate::fusion) fn height(op: &Op) -> usize {
    let mut most = 0;
    op.for_each_body(|body| {
        most = most.max(1 + body.stmts.iter().map(|stmt| height(&stmt.op)).max().unwrap_or(0));
    });
    most
}

/// Whether a body makes an array whose size is not known outside it.
pub(super) fn has_irregular_arrays(vars: &Vars, body: &Body) -> bool {
    let mut bound = FxHashSet::default();
    body.for_each_binder(vars, &mut |var| _ = bound.insert(Atom::from(var)));
    bound.iter().any(|&var| vars.shape(var).iter().any(|size| bound.contains(size)))
}
