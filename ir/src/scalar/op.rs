//! The scalar operations, their names and their types.

use super::{Prim, StencilOp};
use crate::{Atom, Vars};

/// An operation on scalars. Operands have one type, unless the variant says otherwise, and
/// integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ScalarOp {
    /// `-a`, for numbers.
    Neg,
    /// `!a`, for integers and `bool`.
    Not,
    /// The magnitude of a number.
    Abs,
    /// The correctly rounded square root of a float.
    Sqrt,
    /// Rounds a float down.
    Floor,
    /// Rounds a float up.
    Ceil,
    /// Rounds a float towards zero.
    Trunc,
    /// Rounds a float to the nearest integer, ties to even.
    RoundEven,
    /// The number of set bits, in the operand's type.
    CountOnes,
    /// The number of leading zero bits, in the operand's type.
    LeadingZeros,
    /// The number of trailing zero bits, in the operand's type.
    TrailingZeros,
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`. For integers it truncates, `MIN / -1` wraps, and `b` must not be zero.
    Div,
    /// `a % b`, with the sign of `a`. For integers `b` must not be zero.
    Rem,
    /// The high half of the double-width product of two integers.
    MulHigh,
    /// The lesser of two numbers. It skips NaN, and either zero may win a tie.
    Min,
    /// The greater of two numbers. It skips NaN, and either zero may win a tie.
    Max,
    /// `a & b`, for integers and `bool`.
    And,
    /// `a | b`, for integers and `bool`.
    Or,
    /// `a ^ b`, for integers and `bool`.
    Xor,
    /// `a << b`, with `b` taken modulo the width.
    Shl,
    /// `a >> b`, with `b` taken modulo the width. It is arithmetic for signed types.
    Shr,
    /// `a == b`.
    Eq,
    /// `a != b`, which is true for NaN.
    Ne,
    /// `a < b`.
    Lt,
    /// `a <= b`.
    Le,
    /// `a * b + c` on floats, with one rounding.
    MulAdd,
    /// `if a { b } else { c }`, where `a` is a `bool`.
    Select,
    /// Rust's `as`. A cast to `bool` is `a != 0`.
    Cast(Prim),
    /// The same bits as another number type of the same size.
    Bitcast(Prim),
    /// A function of floats that is not correctly rounded.
    Math(MathFn),
    /// Index arithmetic at the boundary of an array.
    Stencil(StencilOp),
}

macro_rules! math_functions {
    ($($variant:ident $name:literal $arity:literal $doc:literal,)+) => {
        /// A function of floats. Each is within 3.5 ULP, except the `Fast` ones.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum MathFn {
            $(#[doc = $doc] $variant,)+
        }

        impl MathFn {
            /// Every function.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name in the embedded language and in the text format.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// The number of operands.
            pub const fn arity(self) -> usize {
                match self { $(Self::$variant => $arity,)+ }
            }
        }
    };
}

math_functions! {
    Exp "exp" 1 "`e` to the power `a`.",
    Exp2 "exp2" 1 "2 to the power `a`.",
    ExpM1 "exp_m1" 1 "`exp(a) - 1`, accurate near zero.",
    Ln "ln" 1 "The natural logarithm.",
    Ln1p "ln_1p" 1 "`ln(1 + a)`, accurate near zero.",
    Log2 "log2" 1 "The logarithm to base 2.",
    Log10 "log10" 1 "The logarithm to base 10.",
    Pow "powf" 2 "`a` to the power `b`.",
    Sin "sin" 1 "The sine.",
    Cos "cos" 1 "The cosine.",
    Tan "tan" 1 "The tangent.",
    Asin "asin" 1 "The arcsine.",
    Acos "acos" 1 "The arccosine.",
    Atan "atan" 1 "The arctangent.",
    Atan2 "atan2" 2 "The angle of the point with ordinate `a` and abscissa `b`.",
    Sinh "sinh" 1 "The hyperbolic sine.",
    Cosh "cosh" 1 "The hyperbolic cosine.",
    Tanh "tanh" 1 "The hyperbolic tangent.",
    Cbrt "cbrt" 1 "The cube root.",
    Hypot "hypot" 2 "`sqrt(a * a + b * b)`, without overflow in the squares.",
    Erf "erf" 1 "The error function.",
    ExpFast "exp_fast" 1 "A faster, looser `Exp`.",
    LnFast "ln_fast" 1 "A faster, looser `Ln`.",
    RecipFast "recip_fast" 1 "A faster, looser `1 / a`.",
    RsqrtFast "rsqrt_fast" 1 "A faster, looser `1 / sqrt(a)`.",
}

impl ScalarOp {
    /// Every operation.
    pub fn all() -> impl Iterator<Item = Self> {
        use ScalarOp::*;
        let unary =
            [Neg, Not, Abs, Sqrt, Floor, Ceil, Trunc, RoundEven, CountOnes, LeadingZeros, TrailingZeros];
        let others = [
            Add, Sub, Mul, Div, Rem, MulHigh, Min, Max, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, MulAdd,
            Select,
        ];
        let casts = Prim::ALL.iter().flat_map(|&to| [Cast(to), Bitcast(to)]);
        let (maths, stencils) =
            (MathFn::ALL.iter().copied().map(Math), StencilOp::ALL.iter().copied().map(Stencil));
        unary.into_iter().chain(others).chain(casts).chain(maths).chain(stencils)
    }

    /// The name in printed code. That of a cast leaves out the type.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Neg => "neg",
            Self::Not => "not",
            Self::Abs => "abs",
            Self::Sqrt => "sqrt",
            Self::Floor => "floor",
            Self::Ceil => "ceil",
            Self::Trunc => "trunc",
            Self::RoundEven => "round_even",
            Self::CountOnes => "count_ones",
            Self::LeadingZeros => "leading_zeros",
            Self::TrailingZeros => "trailing_zeros",
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
            Self::Rem => "rem",
            Self::MulHigh => "mul_high",
            Self::Min => "min",
            Self::Max => "max",
            Self::And => "and",
            Self::Or => "or",
            Self::Xor => "xor",
            Self::Shl => "shl",
            Self::Shr => "shr",
            Self::Eq => "eq",
            Self::Ne => "ne",
            Self::Lt => "lt",
            Self::Le => "le",
            Self::MulAdd => "mul_add",
            Self::Select => "select",
            Self::Cast(_) => "cast",
            Self::Bitcast(_) => "bitcast",
            Self::Math(function) => function.name(),
            Self::Stencil(op) => op.name(),
        }
    }

    /// The number of operands.
    pub const fn arity(self) -> usize {
        use ScalarOp::*;
        match self {
            Neg | Not | Abs | Sqrt | Floor | Ceil | Trunc | RoundEven => 1,
            CountOnes | LeadingZeros | TrailingZeros | Cast(_) | Bitcast(_) => 1,
            Add | Sub | Mul | Div | Rem | MulHigh | Min | Max => 2,
            And | Or | Xor | Shl | Shr | Eq | Ne | Lt | Le => 2,
            MulAdd | Select => 3,
            Math(function) => function.arity(),
            Stencil(op) => op.arity(),
        }
    }

    /// The type of the result, or `None` if the operation does not take such operands.
    pub fn result(self, operands: &[Prim]) -> Option<Prim> {
        use ScalarOp::*;
        let alike = match (self, operands) {
            _ if operands.len() != self.arity() => return None,
            (Select, [Prim::Bool, choices @ ..]) => choices,
            (Select, _) => return None,
            _ => operands,
        };
        let prim = alike[0];
        let accepted = match self {
            Neg | Abs | Add | Sub | Mul | Div | Rem | Min | Max => prim != Prim::Bool,
            Not | And | Or | Xor => !prim.is_float(),
            Sqrt | Floor | Ceil | Trunc | RoundEven | MulAdd | Math(_) => prim.is_float(),
            CountOnes | LeadingZeros | TrailingZeros | MulHigh | Shl | Shr => prim.is_int(),
            Eq | Ne | Lt | Le | Select | Cast(_) => true,
            Stencil(_) => prim == Prim::I64,
            Bitcast(to) => to.bytes() == prim.bytes() && to != Prim::Bool && prim != Prim::Bool,
        };
        (accepted && alike.iter().all(|&other| other == prim)).then_some(match self {
            Cast(to) | Bitcast(to) => to,
            Stencil(StencilOp::StaysInside) => Prim::Bool,
            _ if self.is_comparison() => Prim::Bool,
            _ => prim,
        })
    }

    /// Whether this is `Eq`, `Ne`, `Lt` or `Le`.
    pub const fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }

    /// Whether ImpCode lacks the operation on operands of type `prim`, so that the lowering writes it out
    /// in others.
    pub const fn is_written_out(self, prim: Prim) -> bool {
        matches!(self, Self::Math(_) | Self::Stencil(_)) || matches!(self, Self::Rem) && prim.is_float()
    }

    /// Whether the two operands may be swapped.
    pub const fn commutes(self) -> bool {
        use ScalarOp::*;
        matches!(self, Add | Mul | MulHigh | Min | Max | And | Or | Xor | Eq | Ne)
    }

    /// Whether the operation, on operands of type `prim`, needs a divisor that is not zero. Every
    /// other scalar operation is total.
    pub const fn divides(self, prim: Prim) -> bool {
        matches!(self, Self::Div | Self::Rem) && prim.is_int()
    }

    /// Whether the operation has a result whatever values the variables among its operands take.
    pub fn is_total(self, vars: &Vars, operands: &[Atom]) -> bool {
        !self.divides(vars.prim(operands[0])) || operands[1].as_int().is_some_and(|divisor| divisor != 0)
    }
}
