//! Operations on whole vectors.
//!
//! An [`Expr::Op`](crate::Expr::Op) also takes vectors, all with the same number of lanes. A
//! comparison then gives a [`Type::Mask`](crate::Type::Mask) of its operands' width, `Select` takes
//! one, and `Not`, `And`, `Or` and `Xor` combine masks. The count of a shift may stay a scalar.
//! No vector has `bool` lanes: those in memory are read and written as `u8`.

/// What [`Expr::Vector`](crate::Expr::Vector) computes. Only the estimates may appear before the
/// vectoriser has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorOp<'a> {
    /// `1 / a` for an `f32` or a vector of them, within a relative error of 2^-11 where `a` and
    /// the result are normal. Zeros, infinities and NaN give what division does.
    RecipEstimate,
    /// `1 / sqrt(a)`, with the same bounds.
    RsqrtEstimate,
    /// `if a < b { a } else { b }` on vectors of floats: their minimum, unless `b` is NaN.
    Lesser,
    /// `if a > b { a } else { b }` on vectors of floats.
    Greater,
    /// Floats rounded towards zero, as integers. Each must be in range.
    Truncate,
    /// A scalar in every lane.
    Broadcast,
    /// A vector of as many scalars as it has lanes.
    Build,
    /// The scalar in one lane.
    Extract(u16),
    /// Lane `l` gets entry `pattern[l]` of the lanes of one vector followed by those of another of
    /// the same type. The result has as many lanes as the pattern.
    Shuffle(&'a [u16]),
    /// The same bytes as another type: between vectors and masks, whose true lanes are all ones,
    /// or from an `i64` to an address.
    Reinterpret,
    /// A scalar `bool`, unchanged, with the advice that it is seldom true.
    Seldom,
    /// Whether any lane of a mask is true.
    Any,
    /// A `u64` whose bit `l` is lane `l` of a mask.
    Bits,
    /// Takes a vector and the [`Bits`](Self::Bits) of a mask, and moves the chosen lanes to the
    /// front, in order. The other lanes are unspecified.
    Pack,
    /// The elements in a row from an address. With a mask as a second operand, false lanes read
    /// nothing and are unspecified.
    Load,
    /// The elements at a vector of `i32` or `i64` indices from an address, which may be null. A
    /// third operand is a mask, as for [`Load`](Self::Load).
    Gather,
}

impl VectorOp<'_> {
    /// The name in printed code.
    pub const fn name(self) -> &'static str {
        match self {
            Self::RecipEstimate => "recip_estimate",
            Self::RsqrtEstimate => "rsqrt_estimate",
            Self::Lesser => "lesser",
            Self::Greater => "greater",
            Self::Truncate => "truncate",
            Self::Broadcast => "broadcast",
            Self::Build => "build",
            Self::Extract(_) => "extract",
            Self::Shuffle(_) => "shuffle",
            Self::Reinterpret => "reinterpret",
            Self::Seldom => "seldom",
            Self::Any => "any",
            Self::Bits => "bits",
            Self::Pack => "pack",
            Self::Load => "load",
            Self::Gather => "gather",
        }
    }
}
