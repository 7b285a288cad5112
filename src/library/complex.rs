//! Complex numbers.

use std::{any, fmt, ops};

use crate::{Arr, Float, Lift, Operation, Val, Value, example, lit, select, val};

/// A complex number on the host, or a constant in a program. [`ComplexVal`] is its traced form.
///
/// ```
/// use kenaz::prelude::*;
/// use kenaz::{Complex, ComplexVal};
///
/// let f = compile(|z: ComplexVal<f32>| z * z + Complex::new(0.0, 1.0))?;
/// assert_eq!(f.call(Complex::new(1.0, 2.0))?, Complex::new(-3.0, 5.0));
/// # Ok::<(), kenaz::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Value)]
#[repr(C)]
pub struct Complex<T: Float> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

impl<T: Float> Complex<T> {
    /// `re + im·i`.
    pub const fn new(re: T, im: T) -> Self {
        Self { re, im }
    }
}

impl<T: Float> ComplexVal<T> {
    /// `re + im·i`.
    #[doc = example!(|x: Val<f32>| kenaz::ComplexVal::new(x, 2.0); 1.0 => kenaz::Complex::new(1.0, 2.0))]
    pub fn new(re: impl Lift<Val<T>>, im: impl Lift<Val<T>>) -> Self {
        Self { re: re.lift(), im: im.lift() }
    }

    /// The number of magnitude 1 at an angle in radians.
    #[doc = example!(|angle: Val<f32>| kenaz::ComplexVal::cis(angle).im; 1.0 => about 0.841_471)]
    #[track_caller]
    pub fn cis(angle: impl Lift<Val<T>>) -> Self {
        let angle = angle.lift();
        Self::new(angle.cos(), angle.sin())
    }

    /// The conjugate.
    #[doc = example!(|z: kenaz::ComplexVal<f32>| z.conj().im; kenaz::Complex::new(3.0, 4.0) => -4.0)]
    #[track_caller]
    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    /// The magnitude, without overflow in the squares.
    #[doc = example!(|z: kenaz::ComplexVal<f32>| z.abs(); kenaz::Complex::new(3.0, 4.0) => about 5.0)]
    #[track_caller]
    pub fn abs(self) -> Val<T> {
        self.re.hypot(self.im)
    }

    /// The square of the magnitude.
    #[doc = example!(|z: kenaz::ComplexVal<f32>| z.norm_sqr(); kenaz::Complex::new(3.0, 4.0) => 25.0)]
    #[track_caller]
    pub fn norm_sqr(self) -> Val<T> {
        self.re * self.re + self.im * self.im
    }

    /// The angle in radians, from -π to π.
    #[doc = example!(|z: kenaz::ComplexVal<f32>| z.arg(); kenaz::Complex::new(-1.0, 1.0) => about 2.356_194)]
    #[track_caller]
    pub fn arg(self) -> Val<T> {
        self.im.atan2(self.re)
    }

    /// `e` to the power `self`.
    #[doc = example!(|z: kenaz::ComplexVal<f32>| z.exp().re; kenaz::Complex::new(1.0, 1.0) => about 1.468_694)]
    #[track_caller]
    pub fn exp(self) -> Self {
        let Self { re, im } = Self::cis(self.im) * self.re.exp();
        // A real power stays real even if it is infinite.
        Self::new(re, select(self.im.eq(T::ZERO), self.im, im))
    }

    /// The principal natural logarithm.
    #[doc = example!(|z: kenaz::ComplexVal<f32>| z.ln().re; kenaz::Complex::new(3.0, 4.0) => about 1.609_438)]
    #[track_caller]
    pub fn ln(self) -> Self {
        Self::new(self.abs().ln(), self.arg())
    }

    /// The principal square root, whose imaginary part has the sign of this one's.
    #[doc = example!(|z: kenaz::ComplexVal<f32>| z.sqrt().im; kenaz::Complex::new(-4.0, 0.0) => about 2.0)]
    #[track_caller]
    pub fn sqrt(self) -> Self {
        // The scale keeps the sum below from overflowing, and its half from underflowing.
        let is_large = self.re.abs().max(self.im.abs()).gt(T::ONE);
        let root_of_scale = select(is_large, lit::<T>(0.5), lit::<T>(16_777_216.0));
        let scaled = self * (root_of_scale * root_of_scale);
        let greater = ((scaled.re.abs() + scaled.abs()) * lit::<T>(0.5)).sqrt() / root_of_scale;
        let lesser = select(greater.eq(T::ZERO), greater, self.im.abs() / (greater + greater));
        let (re, im) = select(self.re.lt(T::ZERO), (lesser, greater), (greater, lesser));
        select(self.im.is_infinite(), Self::new(T::INFINITY, self.im), Self::new(re, im.copysign(self.im)))
    }

    /// Smith's method, which squares no part and so overflows only near the ends of the range.
    #[track_caller]
    fn quotient(self, divisor: Self) -> Self {
        let is_wide = divisor.re.abs().ge(divisor.im.abs());
        let (lesser, greater) = select(is_wide, (divisor.im, divisor.re), (divisor.re, divisor.im));
        let (one, ratio) = (val(T::ONE), lesser / greater);
        let direction = select(is_wide, Self::new(one, ratio), Self::new(ratio, one));
        self * direction.conj() / (greater + lesser * ratio)
    }
}

/// Shows only the type: the value is not known while tracing.
impl<T: Float> fmt::Debug for ComplexVal<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ComplexVal<{}>", any::type_name::<T>())
    }
}

impl<T: Float> ops::Neg for ComplexVal<T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        Self::new(-self.re, -self.im)
    }
}

/// One impl of a binary operator.
macro_rules! operator {
    ($trait:ident $method:ident |$a:ident: $left:ty, $b:ident: $right:ty| -> $output:ty { $body:expr }) => {
        impl<T: Float> ops::$trait<$right> for $left {
            type Output = $output;

            #[track_caller]
            fn $method(self, $b: $right) -> $output {
                let _op = Operation::begin();
                let $a = self;
                $body
            }
        }
    };
}

/// All forms of each operator, from what it does to a complex `$z` and a complex `$w` or a real `$x`.
macro_rules! operators {
    ($z:ident $w:ident $x:ident; $($trait:ident $method:ident $assign:ident $assign_method:ident:
        $complex:expr, $real_right:expr, $real_left:expr;)+) => {$(
        operator!($trait $method |$z: ComplexVal<T>, $w: ComplexVal<T>| -> Self { $complex });
        operator!($trait $method |$z: ComplexVal<T>, $x: Val<T>| -> Self { $real_right });
        operator!($trait $method |$x: Val<T>, $z: ComplexVal<T>| -> ComplexVal<T> { $real_left });
        operator!($trait $method |z: ComplexVal<T>, x: T| -> Self { z.$method(val(x)) });
        operator!($trait $method |z: ComplexVal<T>, w: Complex<T>| -> Self { z.$method(Self::new(w.re, w.im)) });
        operators!(@arrays $trait $method Arr<ComplexVal<T>>, Arr<Arr<ComplexVal<T>>>);

        impl<T: Float, R> ops::$assign<R> for ComplexVal<T>
        where
            Self: ops::$trait<R, Output = Self>,
        {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                *self = ops::$trait::$method(*self, right);
            }
        }
    )+};
    (@arrays $trait:ident $method:ident $($array:ty),+) => {$(
        operator!($trait $method |a: $array, b: $array| -> Self { a.zip_cells(b).map_cells(|(z, w)| z.$method(w)) });
    )+};
}

operators! {
    z w x;
    Add add AddAssign add_assign:
        ComplexVal::new(z.re + w.re, z.im + w.im), ComplexVal::new(z.re + x, z.im), z + x;
    Sub sub SubAssign sub_assign:
        ComplexVal::new(z.re - w.re, z.im - w.im), ComplexVal::new(z.re - x, z.im), -z + x;
    Mul mul MulAssign mul_assign:
        ComplexVal::new(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re),
        ComplexVal::new(z.re * x, z.im * x), z * x;
    Div div DivAssign div_assign:
        z.quotient(w), ComplexVal::new(z.re / x, z.im / x), ComplexVal::new(x, T::ZERO).quotient(z);
}
