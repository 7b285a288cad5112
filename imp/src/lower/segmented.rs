//! One segmented operation while it is lowered: what every target does with its elements.

use kenaz_ir::{Scatter, SegOp, Type, VarId};

use super::{Array, Lowering, Operand};
use crate::{Builder, Expr};

/// A segmented operation whose operands are in scope.
#[derive(Clone, Copy)]
pub struct Segmented<'n, 'a, 'p> {
    /// The lowering that it is part of.
    pub cx: &'n Lowering<'a, 'p>,
    /// Where the code goes.
    pub b: &'n Builder<'a>,
    /// The operation.
    pub op: &'n SegOp,
    /// The names of its results.
    pub results: &'n [VarId],
    /// The extent of each axis.
    pub space: &'a [Expr<'a>],
    /// The number of points in the space.
    pub total: Expr<'a>,
}

/// The indices from `start` up to `end`, which is not below it.
#[derive(Clone, Copy, Debug)]
pub struct Range<'a> {
    /// The first.
    pub start: Expr<'a>,
    /// The one after the last.
    pub end: Expr<'a>,
}

impl<'a> Range<'a> {
    /// Computes both ends now.
    pub fn new(b: &Builder<'a>, start: impl Into<Expr<'a>>, end: impl Into<Expr<'a>>) -> Self {
        Self { start: b.bind(start), end: b.bind(end) }
    }

    /// The number of indices.
    pub fn len(self, b: &Builder<'a>) -> Expr<'a> {
        b.sub(self.end, self.start)
    }
}

impl<'n, 'a, 'p> Segmented<'n, 'a, 'p> {
    /// Starts on an operation.
    pub fn new(cx: &'n Lowering<'a, 'p>, op: &'n SegOp, results: &'n [VarId]) -> Self {
        let (b, space) = (&cx.b, cx.b.slice(&cx.scalars(&op.space)));
        Self { cx, b, op, results, space, total: b.product(space) }
    }

    /// Emits the body at a point.
    pub fn element(&self, indices: &[Expr<'a>]) -> Vec<Operand<'a>> {
        self.cx.apply(&self.op.body, &scalars(indices))
    }

    /// The arrays for the results from `first` on.
    pub fn outputs(&self, first: usize) -> Vec<Array<'a>> {
        self.results[first..].iter().map(|&result| self.cx.allocate_result(result)).collect()
    }

    /// The arrays that a scatter overwrites.
    pub fn dests(&self, target: &Scatter) -> Vec<Array<'a>> {
        target.dests.iter().map(|&dest| self.cx.operand(dest).array()).collect()
    }

    /// A temporary array of `count` elements for each type.
    pub fn buffers(&self, elements: &[Type], count: Expr<'a>) -> Vec<Array<'a>> {
        let shape = |element: &Type| [vec![count], self.cx.scalars(&element.shape)].concat();
        elements.iter().map(|element| self.cx.allocate(element.prim, &shape(element))).collect()
    }

    /// The element, or a view of the row, of each array at an index.
    pub fn read(&self, arrays: &[Array<'a>], index: Expr<'a>) -> Vec<Operand<'a>> {
        arrays.iter().map(|array| array.get(self.b, &[index])).collect()
    }

    /// Writes a value to each array, and releases it.
    pub fn write(&self, arrays: &[Array<'a>], index: Expr<'a>, values: &[Operand<'a>]) {
        arrays.iter().zip(values).for_each(|(&array, &value)| self.cx.write(array, &[index], value));
    }

    /// The row of each array at an index, for those that have rows.
    pub fn rows(&self, arrays: &[Array<'a>], index: Expr<'a>) -> Vec<Option<Array<'a>>> {
        arrays.iter().map(|array| (array.shape.len() > 1).then(|| array.row(self.b, &[index]))).collect()
    }

    /// Releases each value.
    pub fn release(&self, values: &[impl Into<Operand<'a>> + Copy]) {
        values.iter().for_each(|&value| self.cx.release(value));
    }

    /// The range of one of the chunks of length `len` that `0..total` is cut into.
    pub fn chunk(&self, total: Expr<'a>, len: Expr<'a>, number: Expr<'a>) -> Range<'a> {
        let start = self.b.bind(self.b.mul(number, len));
        Range::new(self.b, start, self.b.add(start, self.b.min(len, self.b.sub(total, start))))
    }

    /// The indices of a flat position within `extents`.
    pub fn unflatten(&self, mut position: Expr<'a>, extents: &[Expr<'a>]) -> Vec<Expr<'a>> {
        let mut indices = vec![position; extents.len()];
        for (axis, &extent) in extents.iter().enumerate().skip(1).rev() {
            indices[axis] = self.b.bind(self.b.rem(position, extent));
            position = self.b.bind(self.b.div(position, extent));
            indices[0] = position;
        }
        indices
    }

    /// Each array with its first `depth` dimensions made one.
    pub fn flattened(&self, arrays: &[Array<'a>], depth: usize) -> Vec<Array<'a>> {
        let flatten = |array: &Array<'a>| {
            let (outer, inner) = array.shape.split_at(depth);
            Array::view(array.memory, self.b.slice(&[&[self.b.bind(self.b.product(outer))], inner].concat()))
        };
        arrays.iter().map(flatten).collect()
    }
}

/// Scalars as operands.
pub fn scalars<'a>(values: &[Expr<'a>]) -> Vec<Operand<'a>> {
    values.iter().map(|&value| value.into()).collect()
}

/// Arrays as operands.
pub fn operands<'a>(arrays: &[Array<'a>]) -> Vec<Operand<'a>> {
    arrays.iter().map(|&array| array.into()).collect()
}

/// The same values, without the duty to release them.
pub fn lent<'a>(values: &[Operand<'a>]) -> Vec<Operand<'a>> {
    values.iter().map(|value| value.lent()).collect()
}
