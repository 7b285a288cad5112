//! One segmented operation while it is lowered: its elements, and where its folds go.

use std::ops::Deref;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, Segmented, operands, scalars};
use kenaz_ir::{Prim, Stmt, Type};

use super::Gpu;
use super::host::Cell;

pub(super) struct Nest<'n, 'a, 'p> {
    pub(super) gpu: &'n Gpu<'a>,
    shared: Segmented<'n, 'a, 'p>,
}

impl<'n, 'a, 'p> Deref for Nest<'n, 'a, 'p> {
    type Target = Segmented<'n, 'a, 'p>;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}

/// Where the elements come from.
pub(super) enum Source<'a> {
    /// The operation's body.
    Computed,
    /// An array for each result of the body.
    Stored(Vec<Array<'a>>),
}

/// Where a kernel leaves one part of a fold.
#[derive(Clone, Copy)]
pub(super) enum Total<'a> {
    Scalar(Cell),
    Array(Array<'a>),
}

impl<'n, 'a, 'p> Nest<'n, 'a, 'p> {
    pub(super) fn new(gpu: &'n Gpu<'a>, mut shared: Segmented<'n, 'a, 'p>) -> Self {
        if shared.space.len() > 1 {
            shared.total = shared.b.bind(shared.total);
        }
        Self { gpu, shared }
    }

    /// Runs `fill` for each number below `count`: as a map kernel on the host, and elsewhere as a loop.
    pub(super) fn for_each(&self, label: &str, count: Expr<'a>, fill: impl FnOnce(Expr<'a>)) {
        self.gpu.for_each(self.cx, label, count, fill);
    }

    /// The indices of a flat position within `extents`, as arguments for a body.
    pub(super) fn point(&self, position: Expr<'a>, extents: &[Expr<'a>]) -> Vec<Operand<'a>> {
        let indices = self.unflatten(position, extents);
        indices.iter().zip(extents).for_each(|(&index, &extent)| self.gpu.note_bound(index, extent));
        scalars(&indices)
    }

    /// Emits the element at a flat position. The caller releases it.
    pub(super) fn get(&self, source: &Source<'a>, position: Expr<'a>) -> Vec<Operand<'a>> {
        match source {
            Source::Computed => self.cx.apply(&self.op.body, &self.point(position, self.space)),
            Source::Stored(arrays) => self.read(arrays, position),
        }
    }

    /// Runs the body at a flat position, writes its last results to `outputs` there, and gives the others.
    pub(super) fn store_element(&self, outputs: &[Array<'a>], position: Expr<'a>) -> Vec<Operand<'a>> {
        let unstored = self.op.elements.len() - outputs.len();
        let places = std::iter::repeat_n(None, unstored).chain(self.rows(outputs, position));
        let mut values = self.cx.apply_into(&self.op.body, &self.point(position, self.space), places);
        self.write(outputs, position, &values.split_off(unstored));
        values
    }

    /// Runs `fill` with a source whose elements may be asked for twice. They are stored first if
    /// the body prints, or costs more than that.
    pub(super) fn with_repeatable<R>(&self, fill: impl FnOnce(&Source<'a>) -> R) -> R {
        if self.op.body.stmts.iter().all(Stmt::is_light) {
            return fill(&Source::Computed);
        }
        let arrays = self.buffers(&self.op.elements, self.total);
        self.for_each("stage", self.total, |position| _ = self.store_element(&arrays, position));
        let result = fill(&Source::Stored(arrays.clone()));
        self.release(&arrays);
        result
    }

    /// Keeps the first `count` parts of an element, and releases the others.
    pub(super) fn first_parts(&self, mut element: Vec<Operand<'a>>, count: usize) -> Vec<Operand<'a>> {
        self.release(&element.split_off(count));
        element
    }

    /// Host code: the places for the first `count` results.
    pub(super) fn totals(&self, count: usize) -> Vec<Total<'a>> {
        let total = |&result| match self.cx.program.vars.shape(result) {
            [] => Total::Scalar(self.gpu.cells.of(self.cx, result)),
            _ => Total::Array(self.cx.allocate_result(result)),
        };
        self.results[..count].iter().map(total).collect()
    }

    /// Writes a fold, and releases it.
    pub(super) fn set_totals(&self, totals: &[Total<'a>], fold: &[Operand<'a>]) {
        for (total, &part) in totals.iter().zip(fold) {
            match *total {
                Total::Scalar(cell) => cell.set(self.b, part.scalar()),
                Total::Array(array) => self.cx.write(array, &[], part),
            }
        }
    }

    /// The results of an operation that gives folds and then arrays.
    pub(super) fn totals_and(&self, totals: &[Total<'a>], arrays: &[Array<'a>]) -> Vec<Operand<'a>> {
        let totals = totals.iter().map(|total| match *total {
            Total::Scalar(cell) => cell.value(self.b).into(),
            Total::Array(array) => array.into(),
        });
        totals.chain(operands(arrays)).collect()
    }
}

pub(super) fn prims(types: &[Type]) -> Vec<Prim> {
    types.iter().map(|ty| ty.prim).collect()
}
