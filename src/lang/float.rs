//! The methods of floats.

use kenaz_ir::MathFn;
use kenaz_ir::ScalarOp::{self, Math};
use kenaz_runtime::Element as _;

use super::{
    Arr, Float, Lift, Num, Operand, Operation, Tensor, Val, emit, example, lit, pointwise, select, val,
};

// Those whose results IEEE 754 fixes.
pointwise::methods! {
    /// The exact methods of floats, element by element.
    #[doc = example!(|xs: Arr1<f32>| xs.sqrt().mul_add(2.0, xs); &[4.0, 9.0] => array![8.0, 15.0])]
    for T: Float;

    /// The square root, correctly rounded.
    #[doc = example!(|x: Val<f32>| x.sqrt(); 9.0 => 3.0)]
    fn sqrt(x) -> T { x.unary(ScalarOp::Sqrt) }

    /// `1 / self`.
    #[doc = example!(|x: Val<f32>| x.recip(); 4.0 => 0.25)]
    fn recip(x) -> T { val(T::ONE) / x }

    /// `self * a + b`, with one rounding on every target.
    #[doc = example!(|x: Val<f32>| x.mul_add(2.0, 1.0); 3.0 => 7.0)]
    fn mul_add(x, a, b) -> T { emit::scalar(ScalarOp::MulAdd, &[x.atom(), a.atom(), b.atom()]) }

    /// Rounds down.
    #[doc = example!(|x: Val<f32>| x.floor(); -2.5 => -3.0)]
    fn floor(x) -> T { x.unary(ScalarOp::Floor) }

    /// Rounds up.
    #[doc = example!(|x: Val<f32>| x.ceil(); -2.5 => -2.0)]
    fn ceil(x) -> T { x.unary(ScalarOp::Ceil) }

    /// Rounds towards zero.
    #[doc = example!(|x: Val<f32>| x.trunc(); -2.5 => -2.0)]
    fn trunc(x) -> T { x.unary(ScalarOp::Trunc) }

    /// Rounds to the nearest integer, and ties away from zero.
    #[doc = example!(|x: Val<f32>| x.round(); 2.5 => 3.0)]
    fn round(x) -> T {
        // Adding a half and truncating would round twice.
        let magnitude = x.abs();
        let whole = magnitude.trunc();
        select((magnitude - whole).ge(lit::<T>(0.5)), whole + T::ONE, whole).copysign(x)
    }

    /// Rounds to the nearest integer, and ties to the even one.
    #[doc = example!(|x: Val<f32>| x.round_ties_even(); 2.5 => 2.0)]
    fn round_ties_even(x) -> T { x.unary(ScalarOp::RoundEven) }

    /// `self - self.trunc()`.
    #[doc = example!(|x: Val<f32>| x.fract(); -2.25 => -0.25)]
    fn fract(x) -> T { x - x.trunc() }

    /// The magnitude of `self` with the sign bit of `sign`.
    #[doc = example!(|x: Val<f32>| x.copysign(-0.0); 2.0 => -2.0)]
    fn copysign(x, sign) -> T {
        let mask = lit::<T>(-0.0).to_bits();
        Val::from_bits((x.to_bits() & !mask) | (sign.to_bits() & mask))
    }

    /// Whether this is NaN.
    #[doc = example!(|x: Val<f32>| x.is_nan(); f32::NAN => true)]
    fn is_nan(x) -> bool { x.ne(x) }

    /// Whether this is an infinity of either sign.
    #[doc = example!(|x: Val<f32>| x.is_infinite(); f32::NAN => false)]
    fn is_infinite(x) -> bool { x.abs().eq(T::INFINITY) }

    /// Whether this is neither infinite nor NaN.
    #[doc = example!(|x: Val<f32>| x.is_finite(); f32::NAN => false)]
    fn is_finite(x) -> bool { x.abs().lt(T::INFINITY) }

    /// Whether this is finite, and neither zero nor subnormal.
    #[doc = example!(|x: Val<f32>| x.is_normal(); 0.0 => false)]
    fn is_normal(x) -> bool { x.is_finite() & x.abs().ge(T::MIN_POSITIVE) }

    /// Whether this lies between zero and the least normal value of its sign.
    #[doc = example!(|x: Val<f32>| x.is_subnormal(); 1e-40 => true)]
    fn is_subnormal(x) -> bool { x.ne(T::ZERO) & x.abs().lt(T::MIN_POSITIVE) }

    /// Whether the sign bit is set.
    #[doc = example!(|x: Val<f32>| x.is_sign_negative(); -0.0 => true)]
    fn is_sign_negative(x) -> bool { !x.is_sign_positive() }

    /// Whether the sign bit is clear.
    #[doc = example!(|x: Val<f32>| x.is_sign_positive(); -0.0 => false)]
    fn is_sign_positive(x) -> bool { (x.to_bits() & lit::<T>(-0.0).to_bits()).eq(T::Unsigned::ZERO) }
}

// Those that are approximations.
pointwise::methods! {
    /// The approximate methods of floats, element by element.
    #[doc = example!(|xs: Arr1<f32>| xs.hypot(4.0).ln().sum(); &[0.0, 3.0] => about 2.995_732)]
    for T: Float;

    /// `self` to the power `exponent`.
    #[doc = example!(|x: Val<f32>| x.powf(1.5); 4.0 => about 8.0)]
    fn powf(x, exponent) -> T { x.binary(Math(MathFn::Pow), exponent) }

    /// The angle of the point with ordinate `self` and abscissa `other`, in radians.
    #[doc = example!(|y: Val<f32>| y.atan2(-1.0); 1.0 => about 2.356_194)]
    fn atan2(y, other) -> T { y.binary(Math(MathFn::Atan2), other) }

    /// `sqrt(self * self + other * other)`, without overflow in the squares.
    #[doc = example!(|x: Val<f32>| x.hypot(4.0); 3.0 => about 5.0)]
    fn hypot(x, other) -> T { x.binary(Math(MathFn::Hypot), other) }

    /// `e` to the power `self`.
    #[doc = example!(|x: Val<f32>| x.exp(); 1.0 => about 2.718_282)]
    fn exp(x) -> T { x.unary(Math(MathFn::Exp)) }

    /// 2 to the power `self`.
    #[doc = example!(|x: Val<f32>| x.exp2(); 3.0 => about 8.0)]
    fn exp2(x) -> T { x.unary(Math(MathFn::Exp2)) }

    /// `exp(self) - 1`, accurate near zero.
    #[doc = example!(|x: Val<f32>| x.exp_m1(); 1.0 => about 1.718_282)]
    fn exp_m1(x) -> T { x.unary(Math(MathFn::ExpM1)) }

    /// The natural logarithm.
    #[doc = example!(|x: Val<f32>| x.ln(); 10.0 => about 2.302_585)]
    fn ln(x) -> T { x.unary(Math(MathFn::Ln)) }

    /// `ln(1 + self)`, accurate near zero.
    #[doc = example!(|x: Val<f32>| x.ln_1p(); 9.0 => about 2.302_585)]
    fn ln_1p(x) -> T { x.unary(Math(MathFn::Ln1p)) }

    /// The logarithm to base 2.
    #[doc = example!(|x: Val<f32>| x.log2(); 8.0 => about 3.0)]
    fn log2(x) -> T { x.unary(Math(MathFn::Log2)) }

    /// The logarithm to base 10.
    #[doc = example!(|x: Val<f32>| x.log10(); 100.0 => about 2.0)]
    fn log10(x) -> T { x.unary(Math(MathFn::Log10)) }

    /// The sine of an angle in radians.
    #[doc = example!(|x: Val<f32>| x.sin(); 1.0 => about 0.841_471)]
    fn sin(x) -> T { x.unary(Math(MathFn::Sin)) }

    /// The cosine of an angle in radians.
    #[doc = example!(|x: Val<f32>| x.cos(); 1.0 => about 0.540_302)]
    fn cos(x) -> T { x.unary(Math(MathFn::Cos)) }

    /// The tangent of an angle in radians.
    #[doc = example!(|x: Val<f32>| x.tan(); 1.0 => about 1.557_408)]
    fn tan(x) -> T { x.unary(Math(MathFn::Tan)) }

    /// The arcsine, in radians.
    #[doc = example!(|x: Val<f32>| x.asin(); 0.5 => about 0.523_599)]
    fn asin(x) -> T { x.unary(Math(MathFn::Asin)) }

    /// The arccosine, in radians.
    #[doc = example!(|x: Val<f32>| x.acos(); 0.5 => about 1.047_198)]
    fn acos(x) -> T { x.unary(Math(MathFn::Acos)) }

    /// The arctangent, in radians.
    #[doc = example!(|x: Val<f32>| x.atan(); 2.0 => about 1.107_149)]
    fn atan(x) -> T { x.unary(Math(MathFn::Atan)) }

    /// The hyperbolic sine.
    #[doc = example!(|x: Val<f32>| x.sinh(); 1.0 => about 1.175_201)]
    fn sinh(x) -> T { x.unary(Math(MathFn::Sinh)) }

    /// The hyperbolic cosine.
    #[doc = example!(|x: Val<f32>| x.cosh(); 1.0 => about 1.543_081)]
    fn cosh(x) -> T { x.unary(Math(MathFn::Cosh)) }

    /// The hyperbolic tangent.
    #[doc = example!(|x: Val<f32>| x.tanh(); 1.0 => about 0.761_594)]
    fn tanh(x) -> T { x.unary(Math(MathFn::Tanh)) }

    /// The cube root.
    #[doc = example!(|x: Val<f32>| x.cbrt(); -27.0 => about -3.0)]
    fn cbrt(x) -> T { x.unary(Math(MathFn::Cbrt)) }

    /// The error function.
    #[doc = example!(|x: Val<f32>| x.erf(); 1.0 => about 0.842_701)]
    fn erf(x) -> T { x.unary(Math(MathFn::Erf)) }

    /// A faster, looser [`exp`](Self::exp). `docs/maths.md` gives its domain and its bound.
    #[doc = example!(|x: Val<f32>| x.exp_fast(); 1.0 => about 2.718_282)]
    fn exp_fast(x) -> T { x.unary(Math(MathFn::ExpFast)) }

    /// A faster, looser [`ln`](Self::ln). `docs/maths.md` gives its domain and its bound.
    #[doc = example!(|x: Val<f32>| x.ln_fast(); 10.0 => about 2.302_585)]
    fn ln_fast(x) -> T { x.unary(Math(MathFn::LnFast)) }

    /// A faster, looser `1 / self`. `docs/maths.md` gives its domain and its bound.
    #[doc = example!(|x: Val<f32>| x.recip_fast(); 4.0 => about 0.25)]
    fn recip_fast(x) -> T { x.unary(Math(MathFn::RecipFast)) }

    /// A faster, looser `1 / sqrt(self)`. `docs/maths.md` gives its domain and its bound.
    #[doc = example!(|x: Val<f32>| x.rsqrt_fast(); 4.0 => about 0.5)]
    fn rsqrt_fast(x) -> T { x.unary(Math(MathFn::RsqrtFast)) }
}

impl<T: Float> Val<T> {
    /// `self` to a whole power, by repeated multiplication.
    #[doc = example!(|x: Val<f32>| x.powi(-2); 2.0 => 0.25)]
    #[track_caller]
    pub fn powi(self, exponent: impl Lift<Val<i32>>) -> Self {
        let _op = Operation::begin();
        let exponent = exponent.lift();
        match exponent.as_constant().map(i32::from_scalar) {
            Some(constant @ 0..) => self.power(val(constant.unsigned_abs())),
            Some(constant) => self.power(val(constant.unsigned_abs())).recip(),
            None => {
                let power = self.power(exponent.abs().cast());
                select(exponent.lt(0), power.recip(), power)
            }
        }
    }

    /// The representation.
    #[doc = example!(|x: Val<f32>| x.to_bits(); 1.0 => 0x3f80_0000)]
    #[track_caller]
    pub fn to_bits(self) -> Val<T::Unsigned> {
        self.bitcast()
    }

    /// The float with a representation.
    #[doc = example!(|bits: Val<u32>| Val::<f32>::from_bits(bits); 0x3f80_0000 => 1.0)]
    #[track_caller]
    pub fn from_bits(bits: impl Lift<Val<T::Unsigned>>) -> Self {
        bits.lift().bitcast()
    }
}

impl<E: Tensor<Scalar: Float>> Arr<E> {
    /// [`Val::powi`] of each element.
    #[doc = example!(|xs: Arr1<f32>| xs.powi(-1); &[2.0, 4.0] => array![0.5, 0.25])]
    #[track_caller]
    pub fn powi(self, exponent: impl Lift<Val<i32>>) -> Self {
        let _op = Operation::begin();
        self.map_scalars(|x| x.powi(exponent))
    }
}
