//! The Cholesky factorisation, and systems with a triangular matrix.

use crate::{
    Arr1, Arr2, Float, Operation, Val, assert, example, for_loop, generate, generate_2d, replicate, val,
};

impl<T: Float> Arr2<T> {
    /// The lower triangular `l` for which `l.matmul(l.t())` is this symmetric matrix, of which only the lower
    /// triangle is read. The call fails unless it is square, finite and positive definite.
    #[doc = example!(|a: Arr2<f32>| a.cholesky(); &array![[4.0, 2.0], [2.0, 10.0]] => array![[2.0, 0.0], [1.0, 3.0]])]
    #[track_caller]
    pub fn cholesky(self) -> Self {
        let _op = Operation::begin();
        let n = self.order();
        for_loop(n, generate_2d(n, n, |_, _| T::ZERO), |j, factor| {
            let known = |i| factor.at(i).slice(0, j);
            let remainder = |i| self.at_nd([i, j]) - known(i).dot(known(j));
            let pivot = remainder(j);
            // Whatever is not finite in a row reaches that row's pivot.
            let is_positive = pivot.gt(T::ZERO) & pivot.is_finite();
            assert(is_positive, "the matrix is not positive definite: pivot {} is {}", (j, pivot));
            let root = pivot.sqrt();
            let below = generate(n - j - 1, |i| remainder(j + 1 + i) / root);
            factor.update_slice_nd([j + 1, j], below.unflatten([below.len(), val(1)])).update_nd([j, j], root)
        })
    }

    /// The `x` for which `self.matvec(x)` is `b`, with zeros in place of what is above the diagonal. The call
    /// fails unless the matrix is square, as long as `b`, and free of zeros on its diagonal.
    #[doc = example!(|l: Arr2<f32>, b: Arr1<f32>| l.solve_lower(b);
        &array![[2.0, 0.0], [1.0, 4.0]], &[2.0, 9.0] => array![1.0, 2.0])]
    #[track_caller]
    pub fn solve_lower(self, b: Arr1<T>) -> Arr1<T> {
        self.substitute(b, Triangle::Lower)
    }

    /// [`solve_lower`](Self::solve_lower), with zeros in place of what is below the diagonal.
    #[doc = example!(|u: Arr2<f32>, b: Arr1<f32>| u.solve_upper(b);
        &array![[2.0, 1.0], [0.0, 4.0]], &[4.0, 8.0] => array![1.0, 2.0])]
    #[track_caller]
    pub fn solve_upper(self, b: Arr1<T>) -> Arr1<T> {
        self.substitute(b, Triangle::Upper)
    }

    /// The `x` for which `a.matvec(x)` is `b`, where this matrix is `a.cholesky()`.
    #[doc = example!(|a: Arr2<f32>, b: Arr1<f32>| a.cholesky().cholesky_solve(b);
        &array![[4.0, 2.0], [2.0, 5.0]], &[8.0, 12.0] => array![1.0, 2.0])]
    #[track_caller]
    pub fn cholesky_solve(self, b: Arr1<T>) -> Arr1<T> {
        self.t().solve_upper(self.solve_lower(b))
    }

    /// Finds the unknowns one by one, from the row that has only one.
    #[track_caller]
    fn substitute(self, b: Arr1<T>, triangle: Triangle) -> Arr1<T> {
        let _op = Operation::begin();
        let n = self.order();
        assert(b.len().eq(n), "cannot solve a {} by {} system for a vector of length {}", (n, n, b.len()));
        for_loop(n, replicate(n, T::ZERO), |step, x| {
            let (i, start, end) = match triangle {
                Triangle::Lower => (step, val(0), step),
                Triangle::Upper => (n - 1 - step, n - step, n),
            };
            let row = self.at(i);
            assert(row.at(i).ne(T::ZERO), "the matrix is singular: element {} of its diagonal is zero", i);
            x.update(i, (b.at(i) - row.slice(start, end).dot(x.slice(start, end))) / row.at(i))
        })
    }

    /// The number of rows, which must be that of columns.
    fn order(self) -> Val<i64> {
        let (rows, cols) = self.dim();
        assert(rows.eq(cols), "a {} by {} matrix is not square", (rows, cols));
        rows
    }
}

#[derive(Clone, Copy)]
enum Triangle {
    Lower,
    Upper,
}
