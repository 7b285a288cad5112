//! Operations on whole vectors.

/// What [`Expr::Vector`](crate::Expr::Vector) computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorOp<'a> {
    /// `1 / a` for an `f32` or a vector of them, within a relative error of 2^-11 where `a` and
    /// the result are normal. Zeros, infinities and NaN give what division does.
    RecipEstimate,
    /// `1 / sqrt(a)`, with the same bounds.
    RsqrtEstimate,
    /// Lane `l` gets entry `pattern[l]` of the lanes of one vector followed by those of another.
    Shuffle(&'a [u16]),
}
