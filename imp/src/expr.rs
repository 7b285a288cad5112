//! Variables, types and expressions.

use kenaz_ir::{Prim, Scalar, ScalarOp};

use crate::{DeviceQuery, VectorOp};

/// The type of a variable or an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// One scalar, or inside [`Instr::Lanes`](crate::Instr::Lanes) one for each lane.
    Scalar(Prim),
    /// An address of scalars.
    Memory(Prim),
    /// A vector that fits a register. Only the vectoriser makes one.
    Vector {
        /// The type of a lane.
        prim: Prim,
        /// A power of two.
        lanes: u16,
    },
    /// A truth value for each lane of a vector. Only the vectoriser makes one.
    Mask {
        /// The width of a lane of the vectors that it goes with.
        bits: u8,
        /// A power of two.
        lanes: u16,
    },
}

impl Type {
    /// The type of the scalars that it holds or points at.
    pub fn prim(self) -> Prim {
        match self {
            Self::Scalar(prim) | Self::Memory(prim) | Self::Vector { prim, .. } => prim,
            Self::Mask { .. } => Prim::Bool,
        }
    }

    /// The number of lanes of a vector or a mask, and otherwise 1.
    pub fn lanes(self) -> u16 {
        match self {
            Self::Scalar(_) | Self::Memory(_) => 1,
            Self::Vector { lanes, .. } | Self::Mask { lanes, .. } => lanes,
        }
    }

    /// The type that a lane has in a register: for a mask, the signed integer of its width.
    pub fn lane(self) -> Prim {
        match self {
            Self::Mask { bits, .. } => [Prim::I8, Prim::I16, Prim::I32, Prim::I64][bits.ilog2() as usize - 3],
            _ => self.prim(),
        }
    }

    /// The type of a comparison of two vectors of this type.
    pub fn mask(self) -> Self {
        Self::Mask { bits: self.lane().bits() as u8, lanes: self.lanes() }
    }

    /// A vector with as many lanes, of another type.
    pub fn with_lane(self, prim: Prim) -> Self {
        Self::Vector { prim, lanes: self.lanes() }
    }
}

/// A variable. It is declared once in a program, and carries its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    /// Unique in the program.
    pub id: u32,
    /// The type of its values.
    pub ty: Type,
}

/// A computation with no effect. Nodes may be shared, but each mention is evaluated on its own:
/// name a value with [`Builder::bind`](crate::Builder::bind) to compute it once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr<'a> {
    /// A constant.
    Const(Scalar),
    /// The current value of a variable.
    Var(Var),
    /// A scalar operation with its result type, lane by lane where the operands are vectors.
    /// It means what it does in the IR, except that it is never `Math` or a float `Rem`: see
    /// [`math`](crate::math).
    Op(ScalarOp, Type, &'a [Expr<'a>]),
    /// The scalar at an `i64` index, in elements, from an address.
    Load(Var, &'a Expr<'a>),
    /// The address at an `i64` index, in elements, from another.
    Offset(Var, &'a Expr<'a>),
    /// The address of nothing. Freeing it does nothing.
    Null(Prim),
    /// The address of an entry of [`Program::constants`](crate::Program::constants), which nothing
    /// writes or frees.
    Data(usize, Prim),
    /// An `i64` that only the running machine knows.
    Query(Query),
    /// An operation across the lanes of [`Instr::Lanes`](crate::Instr::Lanes), with its result
    /// type. The vectoriser removes it.
    Lane(LaneOp<'a>, Type, &'a [Expr<'a>]),
    /// An operation on whole vectors, or one that a machine has beyond the IR's, with its result
    /// type.
    Vector(VectorOp<'a>, Type, &'a [Expr<'a>]),
}

/// What [`Expr::Query`] asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// CPU only: the most threads that a launch uses at once.
    Workers,
    /// CPU only: which of them runs this code, from 0. No two kernel threads that overlap in time have the
    /// same number.
    Worker,
    /// An address as a number of bytes, for finding its alignment. It is 0 for null. On a device it
    /// serves only to test addresses for equality.
    Address(Var),
    /// Something that only a device knows.
    Device(DeviceQuery),
}

/// An operation across lanes. All lanes must be active, except where the variant says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaneOp<'a> {
    /// Takes two values `a` and `b`. Lane `l` gets entry `pattern[l]` of the lanes of `a`
    /// followed by those of `b`.
    Shuffle(&'a [u16]),
    /// The value that the operand has in one lane.
    Extract(u16),
    /// Whether a `bool` is true in any active lane.
    Any,
    /// In how many active lanes a `bool` is true, as an `i64`.
    Count,
}

impl Expr<'_> {
    /// The type of the value.
    pub fn ty(self) -> Type {
        match self {
            Self::Const(value) => Type::Scalar(value.prim()),
            Self::Var(var) | Self::Offset(var, _) => var.ty,
            Self::Op(_, ty, _) | Self::Lane(_, ty, _) | Self::Vector(_, ty, _) => ty,
            Self::Load(memory, _) => Type::Scalar(memory.ty.prim()),
            Self::Null(prim) | Self::Data(_, prim) => Type::Memory(prim),
            Self::Query(_) => Type::Scalar(Prim::I64),
        }
    }

    /// The constant, if this is one.
    pub fn as_const(self) -> Option<Scalar> {
        if let Self::Const(value) = self { Some(value) } else { None }
    }

    /// The value, if this is an integer or `bool` constant.
    pub fn as_int(self) -> Option<i128> {
        self.as_const()?.as_int()
    }
}

impl From<Var> for Expr<'_> {
    fn from(var: Var) -> Self {
        Self::Var(var)
    }
}

impl From<Scalar> for Expr<'_> {
    fn from(value: Scalar) -> Self {
        Self::Const(value)
    }
}

/// A plain integer stands for a size or an index.
impl From<i64> for Expr<'_> {
    fn from(value: i64) -> Self {
        Self::Const(value.into())
    }
}
