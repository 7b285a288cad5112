//! The `Flat` schedule of a map around a fold or a scan: each point is a [segment](super::regular).

use kenaz_imp::Expr;
use kenaz_imp::lower::Operand;
use kenaz_ir::{Body, PerfectNest, SegKind, Stmt};

use super::layout::{Neighbours, last_index};
use super::operator::Operator;
use super::points::Points;
use super::reduce::SegmentElements;
use super::regular::Segments;
use super::scan::Sweep;
use super::shapes::Binders;
use super::team::Seating;
use super::worker::Crew;

struct Flat<'f, 'n, 'a, 'p> {
    points: &'f Points<'f, 'n, 'a, 'p>,
    inner: PerfectNest<'n>,
    /// The length of a segment.
    len: Expr<'a>,
    /// How many of the inner operation's results are folds. The others are stored.
    folds: usize,
}

impl Points<'_, '_, '_, '_> {
    /// Gives `None`, and emits nothing, unless teams can fold or scan a segment for each point.
    pub(super) fn flat(&self) -> Option<()> {
        let (nest, b, vars) = (self.nest, self.nest.b, &self.nest.cx.program.vars);
        let inner = PerfectNest::of(vars, self.map)?;
        let op = inner.inner;
        let folds = op.kind.monoids().iter().map(|monoid| monoid.neutral.len()).sum();
        let exchanged = match op.kind {
            SegKind::Red(_) => &op.elements[..folds],
            SegKind::Scan { .. } => &op.elements,
            _ => return None,
        };
        if nest.crew(exchanged) == Crew::Thread || !Binders::of(vars, &nest.op.body).lack(&op.space) {
            return None;
        }
        // A negative length fails a check that comes before the inner operation.
        let len = b.bind(b.max(nest.cx.operand(op.space[0]).scalar(), 0));
        Flat { points: self, inner, len, folds }.run();
        Some(())
    }
}

impl<'a> Flat<'_, '_, 'a, '_> {
    fn run(&self) {
        let (points, nest, op) = (self.points, self.points.nest, self.inner.inner);
        let seating = self.seating();
        let neighbours = last_index(if seating == Seating::Along { op } else { points.map });
        nest.coalescing(&[neighbours], || {
            let enter = &|segment| self.enter(segment);
            let segments = Segments::rows(nest, [points.total, self.len], seating, enter);
            let total = &|segment, folds: &[Operand<'a>]| self.leave(segment, folds);
            if let SegKind::Scan { monoid, kind, after, .. } = &op.kind {
                let sweep = Sweep { monoid, kind: *kind, parts: &op.elements, len: self.len };
                let deliver = &|segment, args: &[Operand<'a>]| _ = self.store(after, segment, args);
                self.with_repeatable(|element| segments.scan(sweep, element, deliver, total));
            } else {
                let element = &|segment, index: Expr<'a>| self.store(&op.body, segment, &[index.into()]);
                segments.fold(
                    Operator::Monoids(op.kind.monoids()),
                    &op.elements[..self.folds],
                    element,
                    total,
                );
            }
        });
    }

    /// The seating under which more accesses coalesce. Where neither is better, threads share what
    /// they read across segments, and few need to exchange their results.
    fn seating(&self) -> Seating {
        let (vars, op) = (&self.points.nest.cx.program.vars, self.inner.inner);
        let misses =
            |map| Neighbours::new(vars, &self.points.map.body, &[last_index(map)]).misses(&op.body.stmts);
        let (along, across, stores) =
            (misses(op), misses(self.points.map), self.inner.rows.iter().flatten().count());
        // A read can be mended by transposing its array, but a write cannot.
        if along < across || stores > 0 { Seating::Along } else { Seating::Across }
    }

    fn enter(&self, segment: Expr<'a>) {
        self.points.enter(segment);
        self.points.nest.cx.statements(self.inner.before);
    }

    /// Runs the rest of the map's body, and writes its scalars.
    fn leave(&self, segment: Expr<'a>, folds: &[Operand<'a>]) {
        let (points, cx) = (self.points, self.points.nest.cx);
        cx.define(self.inner.results, folds.iter().copied());
        cx.statements(self.inner.after.iter().copied());
        for (&result, &output) in points.map.body.results.iter().zip(&points.outputs) {
            if output.shape.len() == 1 {
                cx.write(output, &[segment], cx.operand(result));
            }
        }
    }

    /// Applies a body to an index and any further `args`, writes its last results to the rows of a
    /// segment, and gives the others.
    fn store(&self, body: &Body, segment: Expr<'a>, args: &[Operand<'a>]) -> Vec<Operand<'a>> {
        let (cx, rows, index) = (self.points.nest.cx, &self.inner.rows[self.folds..], args[0].scalar());
        let mut values = cx.apply(body, args);
        let stored = values.split_off(values.len() - rows.len());
        for (output, value) in
            rows.iter().zip(stored).filter_map(|(row, value)| Some((self.points.outputs[(*row)?], value)))
        {
            // The check that the row has the output's shape may come after it.
            let is_whole = output.shape[1] == cx.operand(self.inner.inner.space[0]).scalar();
            let fits = cx.b.all((!is_whole).then(|| cx.b.lt(index, output.shape[1])));
            cx.b.when(fits, || cx.write(output, &[segment, index], value));
        }
        values
    }

    /// Runs `fill` with elements that may be asked for twice. They are stored first unless they are light.
    fn with_repeatable(&self, fill: impl FnOnce(SegmentElements<'_, 'a>)) {
        let (nest, b, op) = (self.points.nest, self.points.nest.b, self.inner.inner);
        let compute = |index: Expr<'a>| nest.cx.apply(&op.body, &[index.into()]);
        if op.body.stmts.iter().all(Stmt::is_light) {
            return fill(&|_, index| compute(index));
        }
        let shape = [self.points.total, self.len];
        let staged: Vec<_> =
            op.elements.iter().map(|element| nest.cx.allocate(element.prim, &shape)).collect();
        let flat = nest.flattened(&staged, 2);
        nest.for_each("stage", b.product(&shape), |position| {
            let point = nest.point(position, &shape);
            self.enter(point[0].scalar());
            nest.write(&flat, position, &compute(point[1].scalar()));
        });
        fill(&|segment, index| staged.iter().map(|array| array.get(b, &[segment, index])).collect());
        nest.release(&staged);
    }
}
