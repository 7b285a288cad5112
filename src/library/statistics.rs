//! Moments of a vector, and its softmax.

use crate::{Arr1, Float, Idx, Operation, Val, example, select};

impl<T: Float> Arr1<T> {
    /// The sum over the length, which is NaN for an empty array.
    #[doc = example!(|xs: Arr1<f32>| xs.mean(); &[1.0, 2.0, 6.0] => about 3.0)]
    #[track_caller]
    pub fn mean(self) -> Val<T> {
        self.sum() / self.len().cast::<T>()
    }

    /// The sum of the squared distances from the mean, over `len - ddof`: 0 gives the variance of a population,
    /// and 1 the unbiased estimate from a sample. It is NaN unless the length is above `ddof`.
    ///
    /// It takes two passes, so it stays accurate when the mean is far larger than the spread, unless the
    /// sum overflows.
    #[doc = example!(|xs: Arr1<f32>| xs.variance(1); &[1e7 - 2.0, 1e7, 1e7 + 2.0] => about 4.0)]
    #[track_caller]
    pub fn variance(self, ddof: impl Idx) -> Val<T> {
        let _op = Operation::begin();
        let distances = self - self.mean();
        let (squares, drift) = (distances.dot(distances), distances.sum());
        // The distances would add up to zero, but for the error in the mean.
        let excess = drift * (drift / self.len().cast::<T>());
        let corrected = select(squares.is_finite(), (squares - excess).max(T::ZERO), squares);
        let freedom = self.len().cast::<T>() - ddof.to_val().cast::<T>();
        select(freedom.gt(T::ZERO), corrected / freedom, T::NAN)
    }

    /// The standard deviation: the square root of [`variance`](Self::variance).
    #[doc = example!(|xs: Arr1<f32>| xs.std_dev(0); &[1.0, 7.0] => about 3.0)]
    #[track_caller]
    pub fn std_dev(self, ddof: impl Idx) -> Val<T> {
        self.variance(ddof).sqrt()
    }

    /// The logarithm of the sum of the exponentials, without overflow or underflow in them. It is -∞ for an
    /// empty array.
    #[doc = example!(|xs: Arr1<f32>| xs.log_sum_exp(); &[1000.0, 1000.0] => about 1_000.693)]
    #[track_caller]
    pub fn log_sum_exp(self) -> Val<T> {
        let _op = Operation::begin();
        let top = self.top();
        let shift = select(top.is_finite(), top, T::ZERO);
        shift + (self - shift).exp().sum().ln()
    }

    /// Weights that add up to 1, in proportion to the exponentials. An element of -∞ gets 0. All are NaN if
    /// an element is NaN or ∞, or if all are -∞.
    #[doc = example!(|xs: Arr1<f32>| xs.softmax(); &[1000.0, f32::NEG_INFINITY, 1000.0] => array![0.5, 0.0, 0.5])]
    #[track_caller]
    pub fn softmax(self) -> Self {
        let _op = Operation::begin();
        let weights = (self - self.top()).exp();
        weights / weights.sum()
    }

    /// The greatest element, or -∞ if there is none.
    fn top(self) -> Val<T> {
        self.reduce_commutative(T::NEG_INFINITY, |a, b| a.max(b))
    }
}
