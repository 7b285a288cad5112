//! The index arithmetic of stencils.
//!
//! Note [Stencils are maps]
//!
//! A stencil is a map whose reads take a *step* from its index along each axis. A step always lands
//! inside the array, so the read needs no check and no branch. Where the boundary is a constant or a
//! function, the read steps by clamping, and [`StencilOp::StaysInside`] says whether its value counts.
//! Dead reads, the fusion of producers and a boundary for each stage then need no rule of their own.
//! [`Footprint`](crate::Footprint) recovers the shape of the stencil from the reads that remain.

/// A total operation on `i64` values. Sums are exact, so nothing wraps at any distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StencilOp {
    /// The index `b` places from `a` along an axis of extent `c`, brought into `0..c`. An `a` outside
    /// that range starts from its nearest end. If `c` is not positive, the result is 0.
    Step(Edge),
    /// Whether both `a` and `a + b` lie in `0..c`, as a `bool`.
    StaysInside,
    /// The offset `a`, brought into `-b..=b`, or 0 if `b` is negative. It is kept even where it
    /// provably changes nothing, as the record of a radius.
    LimitOffset,
}

/// How an index that has left its axis is brought back, shown for the array `a b c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Edge {
    /// `a a|a b c|c c`
    Clamp,
    /// `c b|a b c|b a`
    Mirror,
    /// `b c|a b c|a b`
    Wrap,
}

impl StencilOp {
    /// Every operation.
    pub const ALL: &[Self] = &[
        Self::Step(Edge::Clamp),
        Self::Step(Edge::Mirror),
        Self::Step(Edge::Wrap),
        Self::StaysInside,
        Self::LimitOffset,
    ];

    /// The name in the text format.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Step(Edge::Clamp) => "step_clamp",
            Self::Step(Edge::Mirror) => "step_mirror",
            Self::Step(Edge::Wrap) => "step_wrap",
            Self::StaysInside => "stays_inside",
            Self::LimitOffset => "limit_offset",
        }
    }

    /// The number of operands.
    pub const fn arity(self) -> usize {
        if matches!(self, Self::LimitOffset) { 2 } else { 3 }
    }

    /// The result, with a `bool` as 0 or 1.
    pub(super) fn eval(self, [a, b, c]: [i128; 3]) -> i128 {
        match self {
            Self::LimitOffset => a.clamp(-b.max(0), b.max(0)),
            Self::StaysInside => ((0..c).contains(&a) && (0..c).contains(&(a + b))).into(),
            Self::Step(_) if c <= 1 => 0,
            Self::Step(edge) => {
                let last = c - 1;
                let target = a.clamp(0, last) + b;
                match edge {
                    Edge::Clamp => target.clamp(0, last),
                    Edge::Mirror => last - (last - target.rem_euclid(2 * last)).abs(),
                    Edge::Wrap => target.rem_euclid(c),
                }
            }
        }
    }
}
