//! What an IR value is in ImpCode.

use kenaz_ir::{Prim, Scalar};

use crate::{Builder, Expr, Var};

/// The tenure of an array that may only be read.
pub(super) const LENT: Expr = tenure(0);
/// The tenure of an array that may be overwritten, in a block that another frees.
pub(super) const WRITABLE: Expr = tenure(1);
/// The tenure of an array with a block of its own.
pub(super) const OWNED: Expr = tenure(2);

const fn tenure(code: u64) -> Expr<'static> {
    Expr::Const(Scalar::from_bits(Prim::I32, code))
}

/// A lowered value. Its expressions are constants, or variables that never change.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// A scalar.
    Scalar(Expr<'a>),
    /// An array.
    Array(Array<'a>),
}

/// A row-major array, which is contiguous unless it is [in a ring](Self::in_ring).
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    /// The address of the first element.
    pub memory: Var,
    /// The extent of each dimension, outermost first.
    pub shape: &'a [Expr<'a>],
    /// A constant, except after a branch or a loop: see Note [Holders and views] in the IR.
    pub(super) tenure: Expr<'a>,
    pub(super) ring: Option<&'a Ring<'a>>,
}

/// The layout of an array of which only a few neighbouring rows are in memory, each in a *slot*.
#[derive(Clone, Copy, Debug)]
pub struct Ring<'a> {
    /// The first row that may be read.
    pub first_row: Expr<'a>,
    /// Its slot. Later rows follow it, and go on at slot 0.
    pub first_slot: Expr<'a>,
    /// The number of slots.
    pub slots: Expr<'a>,
    /// The distance between slots, in elements.
    pub pitch: Expr<'a>,
    /// Whether row 0 follows the array's last.
    pub wraps: bool,
}

impl<'a> Ring<'a> {
    fn slot(&self, b: &Builder<'a>, row: Expr<'a>, rows: Expr<'a>) -> Expr<'a> {
        let mut ahead = b.bind(b.sub(row, self.first_row));
        if self.wraps {
            ahead = b.select(b.lt(ahead, 0), b.add(ahead, rows), ahead);
        }
        let slot = b.bind(b.add(self.first_slot, ahead));
        b.select(b.lt(slot, self.slots), slot, b.sub(slot, self.slots))
    }
}

impl<'a> Operand<'a> {
    /// The scalar that this is.
    ///
    /// # Panics
    /// If it is an array.
    pub fn scalar(self) -> Expr<'a> {
        let Self::Scalar(scalar) = self else { panic!("expected a scalar") };
        scalar
    }

    /// The array that this is.
    ///
    /// # Panics
    /// If it is a scalar.
    pub fn array(self) -> Array<'a> {
        let Self::Array(array) = self else { panic!("expected an array") };
        array
    }

    /// The same value, without the duty to release it.
    pub fn lent(self) -> Self {
        match self {
            Self::Scalar(_) => self,
            Self::Array(array) => Array { tenure: LENT, ..array }.into(),
        }
    }
}

impl<'a> From<Expr<'a>> for Operand<'a> {
    fn from(scalar: Expr<'a>) -> Self {
        Self::Scalar(scalar)
    }
}

impl<'a> From<Array<'a>> for Operand<'a> {
    fn from(array: Array<'a>) -> Self {
        Self::Array(array)
    }
}

impl<'a> Array<'a> {
    /// An array in memory that something else looks after.
    pub fn view(memory: Var, shape: &'a [Expr<'a>]) -> Self {
        Self { memory, shape, tenure: LENT, ring: None }
    }

    /// A view whose rows are in a ring at its address. Only its elements and its rows may be read.
    pub fn in_ring(self, b: &Builder<'a>, ring: Ring<'a>) -> Self {
        Self { ring: Some(b.arena().alloc(ring)), ..self }
    }

    /// The type of the elements.
    pub fn prim(self) -> Prim {
        self.memory.ty.prim()
    }

    /// The number of elements.
    pub fn count(self, b: &Builder<'a>) -> Expr<'a> {
        b.product(self.shape)
    }

    /// The same block under another shape.
    pub fn reshaped(self, b: &Builder<'a>, shape: &[Expr<'a>]) -> Self {
        Self { shape: b.slice(shape), ..self }
    }

    /// Reads an element, or lends a row if there are fewer indices than dimensions.
    pub fn get(self, b: &Builder<'a>, indices: &[Expr<'a>]) -> Operand<'a> {
        if indices.len() == self.shape.len() {
            b.bind(b.load(self.memory, self.position(b, indices))).into()
        } else {
            self.row(b, indices).into()
        }
    }

    /// Lends the row at the given outer indices.
    pub fn row(self, b: &Builder<'a>, indices: &[Expr<'a>]) -> Self {
        Self::view(b.name(b.offset(self.memory, self.position(b, indices))), &self.shape[indices.len()..])
    }

    /// Lends what is left from an outer index on. It keeps the shape, which then overstates it.
    pub fn starting_at(self, b: &Builder<'a>, index: Expr<'a>) -> Self {
        Self::view(self.row(b, &[index]).memory, self.shape)
    }

    /// The distance in elements to an element, or to the start of a row.
    pub fn position(self, b: &Builder<'a>, indices: &[Expr<'a>]) -> Expr<'a> {
        if let (Some(ring), [row, inner @ ..]) = (self.ring, indices) {
            let start = b.bind(b.mul(ring.slot(b, *row, self.shape[0]), ring.pitch));
            return b.add(start, Self::view(self.memory, &self.shape[1..]).position(b, inner));
        }
        let indices = indices.iter().copied().chain(std::iter::repeat(0.into()));
        self.shape
            .iter()
            .zip(indices)
            .fold(0.into(), |outer, (&extent, index)| b.add(b.mul(outer, extent), index))
    }
}
