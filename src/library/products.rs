//! Products of vectors and matrices.

use crate::{Arithmetic, Arr, Operation, assert, example};

impl<N: Arithmetic> Arr<N> {
    /// The sum of the products of the elements, with no conjugation. The call fails if the lengths differ.
    #[doc = example!(|xs: Arr1<i32>, ys: Arr1<i32>| xs.dot(ys); &[1, 2], &[3, 4] => 11)]
    #[track_caller]
    pub fn dot(self, other: Self) -> N {
        let _op = Operation::begin();
        self.zip(other).map(|(a, b)| a * b).reduce_commutative(N::zero(), |a, b| a + b)
    }

    /// The matrix of each element of `self` times each of `other`.
    #[doc = example!(|xs: Arr1<i32>, ys: Arr1<i32>| xs.outer(ys); &[1, 2], &[3, 4] => array![[3, 4], [6, 8]])]
    #[track_caller]
    pub fn outer(self, other: Self) -> Arr<Self> {
        let _op = Operation::begin();
        self.map(|a| other.map(|b| a * b))
    }
}

impl<N: Arithmetic> Arr<Arr<N>> {
    /// The product with a vector. The call fails unless it has an element for each column.
    #[doc = example!(|m: Arr2<i32>, xs: Arr1<i32>| m.matvec(xs); &array![[1, 2], [3, 4]], &[1, 10] => array![21, 43])]
    #[track_caller]
    pub fn matvec(self, vector: Arr<N>) -> Arr<N> {
        let _op = Operation::begin();
        let ((rows, cols), len) = (self.dim(), vector.len());
        assert(cols.eq(len), "cannot multiply a {} by {} matrix by a vector of length {}", (rows, cols, len));
        self.map(|row| row.dot(vector))
    }

    /// The matrix product. The call fails unless `other` has a row for each column of `self`.
    #[doc = example!(|a: Arr2<i32>, b: Arr2<i32>| a.matmul(b);
        &array![[1, 2], [3, 4]], &array![[1], [10]] => array![[21], [43]])]
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        let _op = Operation::begin();
        let (left, right) = (self.dim(), other.dim());
        assert(left.1.eq(right.0), "cannot multiply a {} by {} matrix by a {} by {} one", (left, right));
        self.map(|row| other.t().map(|column| row.dot(column)))
    }
}
