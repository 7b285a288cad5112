//! Constants, comparisons, casts, and the methods that integers and floats share.

use kenaz_ir::{Scalar, ScalarOp};

use super::{
    Arr, Float, Lift, Num, Operand, Operation, Prim, Tensor, Val, cond, emit, example, pointwise, select,
    while_loop,
};

/// A constant. It is needed only where a Rust constant will not do, as before a method.
#[doc = example!(|x: Val<f32>| val(2.0).powf(x); 3.0 => 8.0)]
pub fn val<T: Prim>(constant: T) -> Val<T> {
    constant.lift()
}

/// A constant in code that is generic over the float type.
#[doc = example!(|x: Val<f32>| x * lit::<f32>(0.5); 3.0 => 1.5)]
pub fn lit<T: Float>(constant: f64) -> Val<T> {
    Val::new(Scalar::from_float(T::PRIM, constant).into())
}

impl<T: Prim> Val<T> {
    #[track_caller]
    pub(super) fn unary<U: Prim>(self, op: ScalarOp) -> Val<U> {
        let _op = Operation::begin();
        emit::scalar(op, &[self.atom()])
    }

    #[track_caller]
    pub(super) fn binary<U: Prim>(self, op: ScalarOp, right: impl Lift<Self>) -> Val<U> {
        let _op = Operation::begin();
        emit::scalar(op, &[self.atom(), right.lift().atom()])
    }

    /// Rust's `as`: integers wrap, floats truncate and saturate, and NaN gives 0. A cast to `bool`
    /// tests for a value other than zero.
    #[doc = example!(|x: Val<f32>| x.cast::<u8>(); 300.7 => 255)]
    #[track_caller]
    pub fn cast<U: Prim>(self) -> Val<U> {
        let _op = Operation::begin();
        if T::PRIM == U::PRIM { Val::new(self.atom()) } else { self.unary(ScalarOp::Cast(U::PRIM)) }
    }
}

impl<T: Num> Val<T> {
    /// The same bits, as another number type. Types of different sizes do not compile.
    #[doc = example!(|x: Val<i32>| x.bitcast::<f32>(); 0x3f80_0000 => 1.0)]
    #[track_caller]
    pub fn bitcast<U: Num>(self) -> Val<U> {
        const { assert!(T::PRIM.bytes() == U::PRIM.bytes(), "`bitcast` needs two types of one size") };
        self.unary(ScalarOp::Bitcast(U::PRIM))
    }

    /// `self` to the power `exponent`, by squaring. A constant exponent leaves no loop.
    pub(super) fn power(self, exponent: Val<u32>) -> Self {
        if let Some(constant) = exponent.as_constant() {
            let (mut result, mut base, mut bits) = (None, self, constant.bits());
            while bits != 0 {
                if bits & 1 == 1 {
                    result = Some(result.map_or(base, |result| result * base));
                }
                bits >>= 1;
                base = if bits == 0 { base } else { base * base };
            }
            return result.unwrap_or(val(T::ONE));
        }
        let step = |(result, base, bits): (Self, Self, Val<u32>)| {
            (select((bits & 1).eq(1), result * base, result), base * base, bits >> 1)
        };
        while_loop((val(T::ONE), self, exponent), |(.., bits)| bits.ne(0), step).0
    }
}

impl<E: Tensor> Arr<E> {
    /// [`Val::cast`] of each element.
    #[doc = example!(|xs: Arr1<f32>| xs.cast::<u8>(); &[1.5, 300.7] => array![1, 255])]
    #[track_caller]
    pub fn cast<U: Prim>(self) -> Arr<E::WithCell<Val<U>>> {
        let _op = Operation::begin();
        self.map_scalars(Val::cast::<U>)
    }
}

impl<E: Tensor<Scalar: Num>> Arr<E> {
    /// [`Val::bitcast`] of each element.
    #[doc = example!(|xs: Arr1<i8>| xs.bitcast::<u8>(); &[1, -1] => array![1, 255])]
    #[track_caller]
    pub fn bitcast<U: Num>(self) -> Arr<E::WithCell<Val<U>>> {
        let _op = Operation::begin();
        self.map_scalars(Val::bitcast::<U>)
    }
}

impl Val<bool> {
    /// Rust's `&&`: `rhs` runs only when `self` is true. The operator `&` evaluates both sides.
    #[doc = example!(|d: Val<i32>| d.ne(0).and(|| (12 % d).eq(0)); 0 => false)]
    #[track_caller]
    pub fn and(self, rhs: impl Fn() -> Self) -> Self {
        let _op = Operation::begin();
        cond(self, rhs, || false)
    }

    /// Rust's `||`: `rhs` runs only when `self` is false. The operator `|` evaluates both sides.
    #[doc = example!(|d: Val<i32>| d.eq(0).or(|| (12 % d).eq(0)); 0 => true)]
    #[track_caller]
    pub fn or(self, rhs: impl Fn() -> Self) -> Self {
        let _op = Operation::begin();
        cond(self, || true, rhs)
    }
}

pointwise::methods! {
    /// Comparisons, element by element.
    #[doc = example!(|m: Arr2<i32>| m.lt(m.t()); &array![[1, 2], [3, 4]] => array![[false, true], [false, false]])]
    for T: Prim;

    /// `self < rhs`.
    #[doc = example!(|x: Val<i32>| x.lt(2); 2 => false)]
    fn lt(x, rhs) -> bool { x.binary(ScalarOp::Lt, rhs) }

    /// `self <= rhs`.
    #[doc = example!(|x: Val<i32>| x.le(2); 2 => true)]
    fn le(x, rhs) -> bool { x.binary(ScalarOp::Le, rhs) }

    /// `self > rhs`.
    #[doc = example!(|x: Val<i32>| x.gt(2); 2 => false)]
    fn gt(x, rhs) -> bool { rhs.lt(x) }

    /// `self >= rhs`.
    #[doc = example!(|x: Val<i32>| x.ge(2); 2 => true)]
    fn ge(x, rhs) -> bool { rhs.le(x) }

    /// `self == rhs`, which is false for NaN.
    #[doc = example!(|x: Val<f32>| x.eq(x); f32::NAN => false)]
    fn eq(x, rhs) -> bool { x.binary(ScalarOp::Eq, rhs) }

    /// `self != rhs`, which is true for NaN.
    #[doc = example!(|x: Val<f32>| x.ne(x); f32::NAN => true)]
    fn ne(x, rhs) -> bool { x.binary(ScalarOp::Ne, rhs) }
}

pointwise::methods! {
    /// The methods of all numbers, element by element.
    #[doc = example!(|xs: Arr1<i32>| xs.max(xs.rev()).clamp(0, 5); &[9, -1, 2] => array![5, 0, 5])]
    for T: Num;

    /// The lesser of two numbers. It skips NaN.
    #[doc = example!(|x: Val<f32>| x.min(2.0); f32::NAN => 2.0)]
    fn min(x, rhs) -> T { x.binary(ScalarOp::Min, rhs) }

    /// The greater of two numbers. It skips NaN.
    #[doc = example!(|x: Val<i32>| x.max(2); 5 => 5)]
    fn max(x, rhs) -> T { x.binary(ScalarOp::Max, rhs) }

    /// The magnitude. That of a signed integer's `MIN` wraps to `MIN`.
    #[doc = example!(|x: Val<i32>| x.abs(); -5 => 5)]
    fn abs(x) -> T { x.unary(ScalarOp::Abs) }

    /// The nearest value from `min` to `max`. NaN stays NaN. Where Rust would panic, `max` wins over a
    /// greater `min`, and a bound that is NaN is ignored.
    #[doc = example!(|x: Val<i32>| x.clamp(0, 255); 300 => 255)]
    fn clamp(x, min, max) -> T {
        if T::PRIM.is_float() {
            let raised = select(x.lt(min), min, x);
            select(raised.gt(max), max, raised)
        } else {
            x.max(min).min(max)
        }
    }

    /// The sign: -1, 0 or 1 for an integer. For a float it is -1 or 1, as the sign bit says, or NaN.
    #[doc = example!(|x: Val<i32>| x.signum(); -5 => -1)]
    fn signum(x) -> T {
        if T::PRIM.is_float() {
            // The reciprocal tells the two zeros apart.
            let one = val(T::ONE);
            select(x.ne(x), x, select(x.lt(T::ZERO) | (one / x).lt(T::ZERO), -one, one))
        } else {
            x.gt(T::ZERO).cast::<T>() - x.lt(T::ZERO).cast::<T>()
        }
    }

    /// The quotient that leaves [`rem_euclid`](Self::rem_euclid).
    #[doc = example!(|x: Val<i32>| x.div_euclid(-4); -7 => 2)]
    fn div_euclid(x, rhs) -> T {
        let quotient = x / rhs;
        let quotient = if T::PRIM.is_float() { quotient.unary(ScalarOp::Trunc) } else { quotient };
        let moved = select(rhs.gt(T::ZERO), quotient - T::ONE, quotient + T::ONE);
        select((x % rhs).lt(T::ZERO), moved, quotient)
    }

    /// The remainder that is not negative.
    #[doc = example!(|x: Val<i32>| x.rem_euclid(-4); -7 => 1)]
    fn rem_euclid(x, rhs) -> T {
        let remainder = x % rhs;
        select(remainder.lt(T::ZERO), remainder + rhs.abs(), remainder)
    }
}
