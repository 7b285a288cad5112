//! The forms in which the lanes' values are kept.

use kenaz_imp::{Expr, Var};
use kenaz_ir::{Prim, Scalar, ScalarOp};

/// The registers that hold all lanes of a value, from the first lane on. They have one type.
pub(super) type Parts<'a> = &'a [Expr<'a>];

/// The most operations that a value puts off. It bounds the work that each use repeats.
pub(super) const MOST_DEFERRED: usize = 12;

/// One scalar for each lane. Its expressions are constants, or variables that never change.
#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    /// The same in all active lanes.
    Uniform(Expr<'a>),
    /// The integer `base + lane * stride`, which wraps.
    Affine { base: Expr<'a>, stride: Expr<'a> },
    /// An `i64` that is not computed yet, because it is usually affine.
    Piecewise(&'a Piecewise<'a>),
    /// The `i64` `offset + narrow`, where `narrow` holds integers of at most 32 bits.
    Widened { offset: Expr<'a>, narrow: Parts<'a> },
    /// A `bool` that is not computed yet, because its scalar parts may decide a branch alone, and
    /// because its user knows which width of mask is wanted. The operation is `And`, `Or`, or a
    /// comparison of 64-bit integers that are not in 64-bit registers.
    Test(ScalarOp, &'a [Value<'a>; 2]),
    /// Vectors, or masks for a `bool`.
    Varying(Parts<'a>),
}

/// An operation on values, and a simpler form of its result that a scalar test vouches for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piecewise<'a> {
    pub(super) op: ScalarOp,
    pub(super) operands: &'a [Value<'a>],
    pub(super) holds: Expr<'a>,
    /// Affine or uniform.
    pub(super) usual: Value<'a>,
}

impl<'a> Value<'a> {
    pub(super) fn int(prim: Prim, value: i128) -> Self {
        Scalar::from_int(prim, value).into()
    }

    /// The simplest form of `base + lane * stride`.
    pub(super) fn affine(base: Expr<'a>, stride: Expr<'a>) -> Self {
        if stride.as_int() == Some(0) { Self::Uniform(base) } else { Self::Affine { base, stride } }
    }

    pub(super) fn widened(narrow: Parts<'a>) -> Self {
        Self::Widened { offset: 0.into(), narrow }
    }

    pub(super) fn prim(self) -> Prim {
        match self {
            Self::Uniform(scalar) | Self::Affine { base: scalar, .. } => scalar.ty().prim(),
            Self::Widened { .. } | Self::Piecewise(_) => Prim::I64,
            Self::Test(..) => Prim::Bool,
            Self::Varying(parts) => parts[0].ty().prim(),
        }
    }

    pub(super) fn as_uniform(self) -> Option<Expr<'a>> {
        if let Self::Uniform(scalar) = self { Some(scalar) } else { None }
    }

    pub(super) fn as_int(self) -> Option<i128> {
        self.as_uniform()?.as_int()
    }

    /// The base and the stride of an affine or uniform integer.
    pub(super) fn as_affine(self) -> Option<(Expr<'a>, Expr<'a>)> {
        match self {
            Self::Uniform(base) if self.prim().is_int() => Some((base, Scalar::zero(self.prim()).into())),
            Self::Affine { base, stride } => Some((base, stride)),
            _ => None,
        }
    }

    /// What the value is where [`is_usual`](Self::is_usual) holds.
    pub(super) fn usual(self) -> Self {
        if let Self::Piecewise(piecewise) = self { piecewise.usual } else { self }
    }

    pub(super) fn is_usual(self) -> Expr<'a> {
        if let Self::Piecewise(piecewise) = self { piecewise.holds } else { Scalar::from(true).into() }
    }

    /// The number of operations that it has put off.
    pub(super) fn deferred(self) -> usize {
        let operands: &[Self] = match self {
            Self::Test(_, operands) => operands,
            Self::Piecewise(piecewise) => piecewise.operands,
            _ => return 0,
        };
        1 + operands.iter().map(|operand| operand.deferred()).sum::<usize>()
    }

    /// The narrower integer that this `i64` equals.
    pub(super) fn as_narrow(self) -> Option<Self> {
        match self {
            Self::Widened { offset, narrow } if offset.as_int() == Some(0) => Some(Self::Varying(narrow)),
            _ => None,
        }
    }
}

impl From<Scalar> for Value<'_> {
    fn from(value: Scalar) -> Self {
        Self::Uniform(value.into())
    }
}

/// One address for each lane.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address<'a> {
    pub(super) prim: Prim,
    /// Where the lanes have none in common, distances are from address zero.
    pub(super) base: Option<Var>,
    /// The distance from the base, in elements.
    pub(super) offset: Value<'a>,
}
