//! What each scalar operation means.

use super::{MathFn, Prim, Scalar, ScalarOp};

impl ScalarOp {
    /// Applies the operation. The result is `None` for an integer division by zero.
    ///
    /// # Panics
    /// If [`result`](Self::result) does not accept the operands' types.
    pub fn eval(self, operands: &[Scalar]) -> Option<Scalar> {
        let first = operands[0];
        let prim = first.prim();
        // Operations of lower arity ignore the repeated operand.
        let padded = [0, 1, 2].map(|k| operands[k.min(operands.len() - 1)]);
        match self {
            Self::Select => Some(if first.bits() != 0 { operands[1] } else { operands[2] }),
            Self::Bitcast(to) => Some(Scalar::from_bits(to, first.bits())),
            Self::Stencil(op) => {
                let result = self.result(&[prim; 3][..op.arity()]).expect("`i64` operands");
                Some(Scalar::from_int(
                    result,
                    op.eval(padded.map(|x| x.as_int().expect("an integer operand"))),
                ))
            }
            _ if prim.is_float() => {
                Some(self.eval_float(prim, padded.map(|x| x.as_float().expect("a float operand"))))
            }
            _ => {
                let [a, b, _] = padded.map(|x| x.as_int().expect("an integer operand"));
                self.eval_int(first, a, b)
            }
        }
    }

    fn eval_int(self, first: Scalar, a: i128, b: i128) -> Option<Scalar> {
        let (prim, bits) = (first.prim(), first.bits());
        let width = prim.bits();
        let shift = b as u32 % width;
        let wide = match self {
            Self::Neg => -a,
            Self::Not => !a,
            Self::Abs => a.abs(),
            Self::CountOnes => bits.count_ones().into(),
            Self::LeadingZeros => (bits.leading_zeros() - (64 - width)).into(),
            Self::TrailingZeros => bits.trailing_zeros().min(width).into(),
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.checked_div(b)?,
            Self::Rem => a.checked_rem(b)?,
            Self::MulHigh => a.wrapping_mul(b) >> width,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a << shift,
            Self::Shr => a >> shift,
            Self::Cast(to) => return Some(Scalar::from_int(to, a)),
            _ => return Some(self.compare(a, b)),
        };
        Some(Scalar::from_bits(prim, wide as u64))
    }

    /// `f32` is computed in `f64` and rounded again, which is exact for `+ - * /` and the square
    /// root because `f64` has more than twice the precision. It is not for `mul_add`.
    fn eval_float(self, prim: Prim, [a, b, c]: [f64; 3]) -> Scalar {
        let wide = match self {
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::Sqrt => a.sqrt(),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
            Self::Trunc => a.trunc(),
            Self::RoundEven => a.round_ties_even(),
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            // Spelled out, because `f64::min` may let a signalling NaN through.
            Self::Min => {
                if a.is_nan() || b < a {
                    b
                } else {
                    a
                }
            }
            Self::Max => {
                if a.is_nan() || b > a {
                    b
                } else {
                    a
                }
            }
            Self::MulAdd if prim == Prim::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
            Self::MulAdd => a.mul_add(b, c),
            Self::Math(function) => function.eval(a, b),
            Self::Cast(to) => return Scalar::from_float(to, a),
            _ => return self.compare(a, b),
        };
        Scalar::from_float(prim, wide)
    }

    fn compare<T: PartialOrd>(self, a: T, b: T) -> Scalar {
        Scalar::from(match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            _ => panic!("`{}` does not take operands of this type", self.name()),
        })
    }
}

impl MathFn {
    /// The `libm` crate gives the same bits on every platform, which the system's library does not.
    fn eval(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Exp | Self::ExpFast => libm::exp(a),
            Self::Exp2 => libm::exp2(a),
            Self::ExpM1 => libm::expm1(a),
            Self::Ln | Self::LnFast => libm::log(a),
            Self::Ln1p => libm::log1p(a),
            Self::Log2 => libm::log2(a),
            Self::Log10 => libm::log10(a),
            Self::Pow => libm::pow(a, b),
            Self::Sin => libm::sin(a),
            Self::Cos => libm::cos(a),
            Self::Tan => libm::tan(a),
            Self::Asin => libm::asin(a),
            Self::Acos => libm::acos(a),
            Self::Atan => libm::atan(a),
            Self::Atan2 => libm::atan2(a, b),
            Self::Sinh => libm::sinh(a),
            Self::Cosh => libm::cosh(a),
            Self::Tanh => libm::tanh(a),
            Self::Cbrt => libm::cbrt(a),
            Self::Hypot => libm::hypot(a, b),
            Self::Erf => libm::erf(a),
            Self::RecipFast => a.recip(),
            Self::RsqrtFast => a.sqrt().recip(),
        }
    }
}
