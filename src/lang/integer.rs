//! The methods of integers.

use kenaz_ir::ScalarOp;

use super::{Arr, Int, Lift, Operand, Operation, Tensor, Val, example, pointwise, select};

pointwise::methods! {
    /// The methods of integers, element by element.
    #[doc = example!(|xs: Arr1<i32>| xs.div_floor(2); &[-7, 7] => array![-4, 3])]
    for T: Int;

    /// The number of set bits.
    #[doc = example!(|x: Val<i8>| x.count_ones(); -2 => 7)]
    fn count_ones(x) -> u32 { x.unary::<T>(ScalarOp::CountOnes).cast() }

    /// The number of clear bits.
    #[doc = example!(|x: Val<i8>| x.count_zeros(); -2 => 1)]
    fn count_zeros(x) -> u32 { T::PRIM.bits() - x.count_ones() }

    /// The number of clear bits above the highest set one.
    #[doc = example!(|x: Val<u16>| x.leading_zeros(); 12 => 12)]
    fn leading_zeros(x) -> u32 { x.unary::<T>(ScalarOp::LeadingZeros).cast() }

    /// The number of clear bits below the lowest set one.
    #[doc = example!(|x: Val<u16>| x.trailing_zeros(); 12 => 2)]
    fn trailing_zeros(x) -> u32 { x.unary::<T>(ScalarOp::TrailingZeros).cast() }

    /// The number of set bits above the highest clear one.
    #[doc = example!(|x: Val<u8>| x.leading_ones(); 0b1100_0111 => 2)]
    fn leading_ones(x) -> u32 { (!x).leading_zeros() }

    /// The number of set bits below the lowest clear one.
    #[doc = example!(|x: Val<u8>| x.trailing_ones(); 0b1100_0111 => 3)]
    fn trailing_ones(x) -> u32 { (!x).trailing_zeros() }

    /// The high half of the double-width product.
    #[doc = example!(|x: Val<u8>| x.mul_high(200); 200 => 156)]
    fn mul_high(x, rhs) -> T { x.binary(ScalarOp::MulHigh, rhs) }

    /// The quotient, rounded down.
    #[doc = example!(|x: Val<i32>| x.div_floor(2); -7 => -4)]
    fn div_floor(x, rhs) -> T { x / rhs - truncation_rounds_up(x % rhs, rhs).cast::<T>() }

    /// The remainder of [`div_floor`](Self::div_floor), which has the sign of `rhs`.
    #[doc = example!(|x: Val<i32>| x.rem_floor(-2); 7 => -1)]
    fn rem_floor(x, rhs) -> T {
        let remainder = x % rhs;
        select(truncation_rounds_up(remainder, rhs), remainder + rhs, remainder)
    }

    /// The quotient, rounded up.
    #[doc = example!(|x: Val<i32>| x.div_ceil(2); 7 => 4)]
    fn div_ceil(x, rhs) -> T { x.div_floor(rhs) + (x % rhs).ne(T::ZERO).cast::<T>() }
}

/// Whether the exact quotient is negative and not whole.
fn truncation_rounds_up<T: Int>(remainder: Val<T>, divisor: Val<T>) -> Val<bool> {
    remainder.ne(T::ZERO) & (remainder.lt(T::ZERO) ^ divisor.lt(T::ZERO))
}

impl<T: Int> Val<T> {
    /// `self` to the power `exponent`. It wraps.
    #[doc = example!(|x: Val<i32>| x.pow(3); -2 => -8)]
    #[track_caller]
    pub fn pow(self, exponent: impl Lift<Val<u32>>) -> Self {
        let _op = Operation::begin();
        self.power(exponent.lift())
    }

    /// Shifts left, and brings the bits that fall off back in on the right.
    #[doc = example!(|x: Val<u8>| x.rotate_left(1); 0b1000_0001 => 0b11)]
    #[track_caller]
    pub fn rotate_left(self, count: impl Lift<Val<u32>>) -> Self {
        let _op = Operation::begin();
        // Shifts take their counts modulo the width, so a count of 0 comes out right too.
        let (bits, count) = (self.cast::<T::Unsigned>(), count.lift().cast::<T::Unsigned>());
        ((bits << count) | (bits >> -count)).cast()
    }

    /// Shifts right, and brings the bits that fall off back in on the left.
    #[doc = example!(|x: Val<u8>| x.rotate_right(1); 0b11 => 0b1000_0001)]
    #[track_caller]
    pub fn rotate_right(self, count: impl Lift<Val<u32>>) -> Self {
        let _op = Operation::begin();
        self.rotate_left(-count.lift())
    }
}

impl<E: Tensor<Scalar: Int>> Arr<E> {
    /// [`Val::pow`] of each element.
    #[doc = example!(|xs: Arr1<i32>| xs.pow(3); &[-2, 3] => array![-8, 27])]
    #[track_caller]
    pub fn pow(self, exponent: impl Lift<Val<u32>>) -> Self {
        let _op = Operation::begin();
        self.map_scalars(|x| x.pow(exponent))
    }
}
