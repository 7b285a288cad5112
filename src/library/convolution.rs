//! Convolution, by the sum that defines it. Where it passes the ends of the array it is a stencil, so only its
//! borders test for them.

use crate::{Arithmetic, Arr, Boundary, Operation, Val, example, for_loop, generate, generate_2d, select};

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
    /// multiply-add for each of the kernel's, so for a long kernel use [`fft`](Arr::fft). The zeros are
    /// multiplied too, so an infinity in the kernel makes NaNs at the ends.
    #[doc = example!(|xs: Arr1<i32>, kernel: Arr1<i32>| xs.convolve(kernel, kenaz::ConvolveMode::Full);
        &[1, 2, 3], &[1, 10] => array![1, 12, 23, 30])]
    #[track_caller]
    pub fn convolve(self, kernel: Self, mode: ConvolveMode) -> Self {
        let _op = Operation::begin();
        let axis = Overlap { n: self.len(), m: kernel.len() };
        let weighted = |sample: &dyn Fn(Val<i64>) -> N| {
            for_loop(axis.m, N::zero(), |k, sum| sum + sample(k) * kernel.at(k))
        };
        let same = |signal: Self| {
            signal.stencil_1d(Boundary::Constant(N::zero()), |window| {
                let window = window.within([axis.radius()]);
                weighted(&|k| window.at([axis.centre() - k]))
            })
        };
        match mode {
            ConvolveMode::Full => {
                same(self.pad(axis.centre(), axis.radius(), N::zero()).slice(0, axis.full()))
            }
            ConvolveMode::Same => same(self),
            ConvolveMode::Valid => generate(axis.valid(), |i| weighted(&|k| self.at(i + (axis.m - 1 - k)))),
        }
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
        let (down, across) = (Overlap { n: rows, m: height }, Overlap { n: cols, m: width });
        let weighted = |sample: &dyn Fn(Val<i64>, Val<i64>) -> N| {
            for_loop(height, N::zero(), |y, sum| {
                for_loop(width, sum, |x, sum| sum + sample(y, x) * kernel.at_nd([y, x]))
            })
        };
        let (centre, radius) = ([down, across].map(Overlap::centre), [down, across].map(Overlap::radius));
        let same = |image: Self| {
            image.stencil_2d(Boundary::Constant(N::zero()), |window| {
                let window = window.within(radius);
                weighted(&|y, x| window.at([centre[0] - y, centre[1] - x]))
            })
        };
        match mode {
            ConvolveMode::Full => {
                let padded = self.pad_nd(centre, radius, N::zero());
                same(padded.slice(0, down.full()).slice_axis(1, 0, across.full()))
            }
            ConvolveMode::Same => same(self),
            ConvolveMode::Valid => generate_2d(down.valid(), across.valid(), |i, j| {
                weighted(&|y, x| self.at_nd([i + (height - 1 - y), j + (width - 1 - x)]))
            }),
        }
    }
}

/// The extents of the array and of the kernel along one axis.
#[derive(Clone, Copy)]
struct Overlap {
    n: Val<i64>,
    m: Val<i64>,
}

impl Overlap {
    /// How many of the kernel's elements come before its centre.
    fn centre(self) -> Val<i64> {
        (self.m - 1).max(0) / 2
    }

    /// How many come after it, which is no fewer.
    fn radius(self) -> Val<i64> {
        self.m / 2
    }

    fn full(self) -> Val<i64> {
        select(self.n.gt(0) & self.m.gt(0), self.n + self.m - 1, 0i64)
    }

    fn valid(self) -> Val<i64> {
        select(self.m.gt(0), (self.n - self.m + 1).max(0), 0i64)
    }
}
