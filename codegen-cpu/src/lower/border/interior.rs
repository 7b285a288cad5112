//! Where the rows of a stencil lie, and the part of each in which no step meets a boundary.

use kenaz_imp::lower::{Lowering, Range};
use kenaz_imp::{Builder, Expr};
use kenaz_ir::{Atom, Footprint, Offset, Op, Path, Prim, ScalarOp, SegOp, StencilOp, Stmt, VarId, Vars};
use rustc_hash::FxHashSet;

/// A longer step leaves no interior. With [`MAX_EXTENT`], it keeps the bounds from overflowing.
const MAX_OFFSET: i64 = 1 << 40;
/// The interior ends here at the latest.
const MAX_EXTENT: i64 = 1 << 62;

/// An operation whose body meets boundaries.
pub(super) struct Stencil<'o> {
    op: &'o SegOp,
    layout: Layout,
    /// The statements that are the same throughout a row.
    per_row: Vec<&'o Stmt>,
    /// What the paths start from: the column, and then the indices that are the same throughout a row.
    origins: Vec<VarId>,
    /// The boundaries that the column meets.
    along: Vec<(VarId, Path)>,
    /// The others that are not in `per_row`.
    across: Vec<(VarId, Path)>,
}

/// How the indices that are swept relate to the columns of the stencil.
#[derive(Clone, Copy)]
enum Layout {
    /// They are the columns.
    Plain,
    /// They cover several rows.
    Flattened(Flattened),
    /// Each column has several. See Note [Merged axes].
    Merged,
    /// They are the columns of several rows side by side, so nothing is taken out of the body.
    Band,
}

/// A body that divides its one index into a row and a column, as a flattened matrix does.
#[derive(Clone, Copy)]
struct Flattened {
    /// It is not negative.
    width: Atom,
    row: Option<VarId>,
    column: VarId,
}

/// The part of a range that lies in one row. Its indices are those that are swept.
pub(super) struct Row<'r, 'a, 'p> {
    cx: &'r Lowering<'a, 'p>,
    stencil: &'r Stencil<'r>,
    /// The index of column 0.
    origin: Expr<'a>,
    pub(super) whole: Range<'a>,
    /// The part in which the column meets no boundary.
    pub(super) interior: Range<'a>,
    /// Whether the interior meets no other boundary either.
    pub(super) is_clear: Expr<'a>,
}

impl<'o> Stencil<'o> {
    pub(super) fn of(vars: &Vars, op: &'o SegOp) -> Option<Self> {
        Self::new(vars, op, || Flattened::of(vars, op).map_or(Layout::Plain, Layout::Flattened))
    }

    /// The stencil whose columns are the second-last axis. See Note [Merged axes].
    pub(super) fn merged(vars: &Vars, op: &'o SegOp) -> Option<Self> {
        Self::new(vars, op, || Layout::Merged)
    }

    pub(super) fn for_bands(vars: &Vars, op: &'o SegOp) -> Option<Self> {
        Self::new(vars, op, || Layout::Band)
    }

    fn new(vars: &Vars, op: &'o SegOp, layout: impl FnOnce() -> Layout) -> Option<Self> {
        let mut steps = |op: &Op| matches!(op, Op::Scalar(ScalarOp::Stencil(_), _));
        if !op.body.stmts.iter().any(|stmt| stmt.op.any(&mut steps)) {
            return None;
        }
        let (layout, params) = (layout(), &op.body.params[..]);
        let mut origins = match layout {
            Layout::Plain | Layout::Band => params.iter().rev().copied().collect(),
            Layout::Flattened(Flattened { row, column, .. }) => [&[column], row.as_slice()].concat(),
            Layout::Merged => params.iter().rev().skip(1).copied().collect(),
        };
        let per_row =
            if matches!(layout, Layout::Band) { Vec::new() } else { per_row(vars, op, &origins[1..]) };
        origins.extend(per_row.iter().map(|stmt| stmt.results[0]).filter(|&var| vars.prim(var) == Prim::I64));

        let mut boundaries = Footprint::along(vars, &op.body, &origins).boundaries;
        if boundaries.is_empty() {
            return None;
        }
        let hoisted: FxHashSet<_> = origins.iter().collect();
        boundaries.retain(|(var, _)| !hoisted.contains(var));
        let (along, across) = boundaries.into_iter().partition(|(_, path)| path.axis == 0);
        Some(Self { op, layout, per_row, origins, along, across })
    }

    /// Runs `fill` for each row that `range` meets, at the indices `outer` of the operation's other axes.
    /// An interior that would be shorter than `shortest` is empty.
    pub(super) fn for_each_row<'a>(
        &self,
        cx: &Lowering<'a, '_>,
        outer: &[Expr<'a>],
        range: Range<'a>,
        shortest: i64,
        fill: impl FnOnce(&Row<'_, 'a, '_>),
    ) {
        let b = &cx.b;
        let mut columns = inside(cx, self.along.iter().map(|(_, path)| path));
        if let (Layout::Merged, &[.., width, channels]) = (self.layout, &cx.scalars(&self.op.space)[..]) {
            let position = |column| b.mul(b.max(b.min(column, width), 0), channels);
            columns = Range::new(b, position(columns.start), position(columns.end));
        }
        let one_row = |origin, whole: Range<'a>| {
            cx.hoisting(&self.per_row, || {
                let (first, last) = (b.sub(whole.start, origin), b.sub(whole.end, origin));
                let (start, end) = (b.bind(b.max(first, columns.start)), b.bind(b.min(last, columns.end)));
                let is_long = b.bind(b.and(b.lt(start, end), b.le(shortest, b.sub(end, start))));
                let index = |column| b.select(is_long, b.add(origin, column), whole.end);
                let interior = Range::new(b, index(start), index(end));
                fill(&Row { cx, stencil: self, origin, whole, interior, is_clear: self.is_clear(cx) });
            });
        };
        cx.define(&self.op.body.params[..outer.len()], outer.iter().map(|&index| index.into()));
        b.when(b.lt(range.start, range.end), || {
            let Layout::Flattened(Flattened { width, row, column }) = self.layout else {
                return one_row(0.into(), range);
            };
            // A width of zero fails a check of the body before it is divided by.
            let width = b.bind(b.max(cx.operand(width).scalar(), 1));
            cx.repeat(b.div(range.start, width), b.div_ceil(range.end, width), |number| {
                let origin = b.bind(b.mul(number, width));
                let end = b.add(origin, b.min(b.sub(range.end, origin), width));
                cx.define(row.as_slice(), [number.into()]);
                let given = [row.as_slice(), &[column]].concat();
                cx.omitting(&given, || one_row(origin, Range::new(b, b.max(range.start, origin), end)));
            });
        });
    }

    /// Whether only the column meets a boundary in one row of a band.
    pub(super) fn is_clear_at<'a>(&self, cx: &Lowering<'a, '_>, row: Expr<'a>) -> Expr<'a> {
        cx.define(&self.op.body.params[..1], [row.into()]);
        self.is_clear(cx)
    }

    fn is_clear<'a>(&self, cx: &Lowering<'a, '_>) -> Expr<'a> {
        let b = &cx.b;
        let mut paths: Vec<_> = self.across.iter().map(|(_, path)| path).collect();
        paths.sort_by_key(|path| path.axis);
        paths.chunk_by(|a, b| a.axis == b.axis).fold(b.all([]), |is_clear, paths| {
            let (index, inside) =
                (cx.operand(self.origins[paths[0].axis]).scalar(), inside(cx, paths.iter().copied()));
            b.bind(b.all([is_clear, b.le(inside.start, index), b.lt(index, inside.end)]))
        })
    }
}

impl<'a> Row<'_, 'a, '_> {
    /// Prepares for the body to run at an index, and gives that index.
    pub(super) fn enter(&self, index: Expr<'a>) -> Expr<'a> {
        if let Layout::Flattened(Flattened { column, .. }) = self.stencil.layout {
            self.cx.define(&[column], [self.cx.b.bind(self.cx.b.sub(index, self.origin)).into()]);
        }
        index
    }

    /// Emits code that runs only in [`interior`](Self::interior).
    pub(super) fn in_interior(&self, fill: impl FnOnce()) {
        self.assuming_inside(&self.stencil.along, fill);
    }

    /// Emits code that runs only if [`is_clear`](Self::is_clear).
    pub(super) fn in_clear_row(&self, fill: impl FnOnce()) {
        self.assuming_inside(&self.stencil.across, fill);
    }

    fn assuming_inside(&self, boundaries: &[(VarId, Path)], fill: impl FnOnce()) {
        self.cx.assuming_inside(&boundaries.iter().map(|&(var, _)| var).collect::<Vec<_>>(), fill);
    }
}

impl Flattened {
    fn of(vars: &Vars, op: &SegOp) -> Option<Self> {
        let [position] = op.body.params[..] else { return None };
        let divisions = |wanted: ScalarOp| {
            op.body.stmts.iter().filter_map(move |stmt| match &stmt.op {
                Op::Scalar(op, operands) if *op == wanted && operands[0] == position.into() => {
                    Some((operands[1], stmt.results[0]))
                }
                _ => None,
            })
        };
        let (width, column) = divisions(ScalarOp::Rem).next()?;
        let row = divisions(ScalarOp::Div).find(|&(divisor, _)| divisor == width).map(|(_, row)| row);
        let is_extent = op.body.free_vars(vars).into_iter().any(|var| vars[var].shape.contains(&width));
        (is_extent || width.as_int().is_some_and(|width| width > 0)).then_some(Self { width, row, column })
    }
}

/// The scalar statements at the top of a body that depend only on `fixed` and on what is outside it.
/// Tests of boundaries are left, so that a clear row can do without them.
fn per_row<'o>(vars: &Vars, op: &'o SegOp, fixed: &[VarId]) -> Vec<&'o Stmt> {
    let mut varying = FxHashSet::default();
    op.body.for_each_binder(vars, &mut |var| _ = varying.insert(var));
    fixed.iter().for_each(|var| _ = varying.remove(var));
    let (mut found, mut may_have_failed) = (Vec::new(), false);
    for stmt in &op.body.stmts {
        let Op::Scalar(op, operands) = &stmt.op else {
            may_have_failed |= !matches!(stmt.op, Op::Index { .. });
            continue;
        };
        let may_move = *op != ScalarOp::Stencil(StencilOp::StaysInside)
            && !(may_have_failed && op.divides(vars.prim(operands[0])));
        if may_move
            && !operands.iter().filter_map(|operand| operand.as_var()).any(|var| varying.contains(&var))
        {
            varying.remove(&stmt.results[0]);
            found.push(stmt);
        }
    }
    found
}

/// The indices from which every step of every path starts and ends inside its axis. Its end may lie below
/// its start.
fn inside<'a, 'f>(cx: &Lowering<'a, '_>, paths: impl Iterator<Item = &'f Path>) -> Range<'a> {
    let b = &cx.b;
    let (mut before, mut is_near) = (Expr::from(0), b.all([]));
    // How far past an index the steps go, on the axes of each extent.
    let mut after: Vec<(Atom, Expr)> = Vec::new();
    let mut seen = FxHashSet::default();
    for path in paths.filter(|&path| seen.insert(path)) {
        let (mut least, mut greatest) = (Expr::from(0), Expr::from(0));
        for step in &path.steps {
            let (low, high) = offsets(cx, step.offset);
            is_near = b.bind(b.all([is_near, b.le(-MAX_OFFSET, low), b.le(high, MAX_OFFSET)]));
            if let Some((_, extent)) = step.edge {
                before = b.bind(b.max(before, b.sub(0, b.add(least, b.min(low, 0)))));
                note_reach(b, &mut after, extent, b.add(greatest, b.max(high, 0)));
            }
            (least, greatest) = (b.bind(b.add(least, low)), b.bind(b.add(greatest, high)));
        }
    }
    let ends = after
        .into_iter()
        .map(|(extent, reach)| b.sub(b.max(b.min(cx.operand(extent).scalar(), MAX_EXTENT), 0), reach));
    Range::new(b, before, b.select(is_near, ends.reduce(|a, c| b.min(a, c)).unwrap_or(MAX_EXTENT.into()), 0))
}

fn note_reach<'a>(b: &Builder<'a>, reaches: &mut Vec<(Atom, Expr<'a>)>, extent: Atom, reach: Expr<'a>) {
    match reaches.iter_mut().find(|(known, _)| *known == extent) {
        Some((_, furthest)) => *furthest = b.bind(b.max(*furthest, reach)),
        None => reaches.push((extent, b.bind(reach))),
    }
}

/// The least and the greatest value of an offset.
fn offsets<'a>(cx: &Lowering<'a, '_>, offset: Offset) -> (Expr<'a>, Expr<'a>) {
    match offset {
        Offset::Constant(offset) => (offset.into(), offset.into()),
        Offset::Given(offset) => (cx.operand(offset).scalar(), cx.operand(offset).scalar()),
        Offset::Within(radius) => {
            let radius = cx.b.bind(cx.b.max(cx.operand(radius).scalar(), 0));
            (cx.b.sub(0, radius), radius)
        }
    }
}
