//! What products and convolutions need of their elements.

use std::ops::{Add, Mul};

use crate::{ComplexVal, Float, Num, Val, Value, val};

/// A traced number, real or complex. Implement it to use a type of your own, such as a dual number, in
/// [`dot`](crate::Arr::dot), [`matmul`](crate::Arr::matmul) or [`convolve`](crate::Arr::convolve). Its `+` must be associative and
/// commutative, but for rounding.
pub trait Arithmetic: Value<Cell = Self> + Add<Output = Self> + Mul<Output = Self> {
    /// The neutral element of `+`.
    fn zero() -> Self;
}

impl<T: Num> Arithmetic for Val<T> {
    fn zero() -> Self {
        val(T::ZERO)
    }
}

impl<T: Float> Arithmetic for ComplexVal<T> {
    fn zero() -> Self {
        Self::new(T::ZERO, T::ZERO)
    }
}
