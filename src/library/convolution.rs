//! Convolution, by the sum that defines it.

use super::arithmetic::sum;
use crate::{Arithmetic, Arr, Operation, Val, example, generate, generate_2d, select, val};

/// Which part of a convolution to compute. Along each axis, `n` is the extent of the array and `m` that of the
/// kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConvolveMode {
    /// Wherever the two overlap: `n + m - 1` elements, and none if either is empty.
    Full,
    /// The middle `n` elements of that, from element `(m - 1) / 2` on.
    Same,
    /// Wherever the kernel lies inside the array: `n - m + 1` elements, and none if it is longer or empty.
    Valid,
}

impl<N: Arithmetic> Arr<N> {
    /// The convolution with `kernel`, of this array with zeros around it. Each element of the result costs a
    /// multiply-add for each of the kernel's, so for a long kernel use [`fft`](Arr::fft).
    #[doc = example!(|xs: Arr1<i32>, kernel: Arr1<i32>| xs.convolve(kernel, kenaz::ConvolveMode::Full);
        &[1, 2, 3], &[1, 10] => array![1, 12, 23, 30])]
    #[track_caller]
    pub fn convolve(self, kernel: Self, mode: ConvolveMode) -> Self {
        let _op = Operation::begin();
        let Reach { len, before, after } = mode.reach(self.len(), kernel.len());
        let padded = if mode == ConvolveMode::Valid { self } else { self.pad(before, after, N::zero()) };
        generate(len, |i| sum(kernel.rev().enumerate().map(|(k, weight)| padded.at(i + k) * weight)))
    }
}

impl<N: Arithmetic> Arr<Arr<N>> {
    /// [`convolve`](Arr::convolve) along both axes.
    #[doc = example!(|m: Arr2<i32>, kernel: Arr2<i32>| m.convolve_2d(kernel, kenaz::ConvolveMode::Valid);
        &array![[1, 2, 3], [4, 5, 6]], &array![[1, 0], [0, 10]] => array![[15, 26]])]
    #[track_caller]
    pub fn convolve_2d(self, kernel: Self, mode: ConvolveMode) -> Self {
        let _op = Operation::begin();
        let ((rows, cols), (height, width)) = (self.dim(), kernel.dim());
        let (down, across) = (mode.reach(rows, height), mode.reach(cols, width));
        let padded = if mode == ConvolveMode::Valid {
            self
        } else {
            self.pad_nd([down.before, across.before], [down.after, across.after], N::zero())
        };
        generate_2d(down.len, across.len, |i, j| {
            sum(kernel.rev().enumerate().map(|(y, weights)| {
                sum(weights.rev().enumerate().map(|(x, weight)| padded.at_nd([i + y, j + x]) * weight))
            }))
        })
    }
}

/// Along one axis: the extent of the result, and how far the kernel reaches past each end of the array.
struct Reach {
    len: Val<i64>,
    before: Val<i64>,
    after: Val<i64>,
}

impl ConvolveMode {
    fn reach(self, n: Val<i64>, m: Val<i64>) -> Reach {
        let overhang = (m - 1).max(0);
        let unless_empty = |len: Val<i64>| select(n.gt(0) & m.gt(0), len.max(0), 0i64);
        match self {
            Self::Full => Reach { len: unless_empty(n + overhang), before: overhang, after: overhang },
            Self::Same => Reach { len: n, before: overhang - overhang / 2, after: overhang / 2 },
            Self::Valid => Reach { len: unless_empty(n - overhang), before: val(0), after: val(0) },
        }
    }
}
