//! Norms of vectors. Those of a matrix's cells are those of `flatten`.

use crate::{Arr1, Float, Num, Operation, Val, cond, example, lit, select};

impl<T: Float> Arr1<T> {
    /// The Euclidean norm. It overflows or underflows only if the result does.
    #[doc = example!(|xs: Arr1<f32>| xs.norm() / 1e30; &[3e30, -4e30] => about 5.0)]
    #[track_caller]
    pub fn norm(self) -> Val<T> {
        let _op = Operation::begin();
        let squares = self.dot(self);
        // Each square that underflows loses less than `MIN_POSITIVE`.
        let least_accurate = self.len().cast::<T>() * T::MIN_POSITIVE / T::EPSILON;
        let rescaled = || {
            // This takes every square that matters into the normal range, from either end.
            let factor = 2f64.powi(if size_of::<T>() == 4 { 90 } else { 600 });
            let scale = select(squares.is_finite(), lit::<T>(factor), lit::<T>(factor.recip()));
            let scaled = self * scale;
            scaled.dot(scaled).sqrt() / scale
        };
        cond(squares.ge(least_accurate) & squares.is_finite(), || squares.sqrt(), rescaled)
    }

    /// The sum of the magnitudes.
    #[doc = example!(|xs: Arr1<f32>| xs.norm_l1(); &[3.0, -4.0] => 7.0)]
    #[track_caller]
    pub fn norm_l1(self) -> Val<T> {
        self.abs().sum()
    }

    /// The greatest magnitude. It is 0 for an empty array, and NaN if any element is.
    #[doc = example!(|xs: Arr1<f32>| xs.norm_max(); &[3.0, -4.0] => 4.0)]
    #[track_caller]
    pub fn norm_max(self) -> Val<T> {
        let _op = Operation::begin();
        // The bits of magnitudes are in the same order, with NaN last, where `max` of floats would skip it.
        let bits = self.map(|x| x.abs().to_bits());
        Val::from_bits(bits.reduce_commutative(T::Unsigned::ZERO, |a, b| a.max(b)))
    }
}
