//! Sorting, and what builds on an order: selection, search and runs.

mod key;
mod merge;
mod radix;
mod runs;
mod search;
mod top;

pub use self::key::SortKey;
use crate::example;
use crate::prelude::*;

impl<K: SortKey> Arr<K> {
    /// The elements in [ascending order](SortKey), by a radix sort. The call fails if there are 2³² or more.
    #[doc = example!(|xs: Arr1<f32>| xs.sort(); &[2.0, -1.0, 0.5] => array![-1.0, 0.5, 2.0])]
    #[track_caller]
    pub fn sort(self) -> Self {
        radix::sort(self, |key| key)
    }

    /// The indices that [`sort`](Self::sort) takes its elements from. Those of equal elements ascend.
    #[doc = example!(|xs: Arr1<i32>| xs.argsort(); &[7, 3, 7, 1] => array![3, 1, 0, 2])]
    #[track_caller]
    pub fn argsort(self) -> Arr1<i64> {
        let numbered = iota(self.len()).cast::<u32>().zip(self);
        radix::sort(numbered, |(_, key)| key).unzip().0.cast::<i64>()
    }
}

impl<E: Value> Arr<E> {
    /// The elements, which may be rows, in [ascending order](SortKey) of `key`. It is stable, and moves
    /// each element once. The call fails if there are 2³² elements or more.
    #[doc = example!(|m: Arr2<i32>| m.sort_by_key(|row| row.sum());
        &array![[4, 5], [2, 1], [0, 3]] => array![[2, 1], [0, 3], [4, 5]])]
    #[track_caller]
    pub fn sort_by_key<K: SortKey>(self, key: impl Fn(E) -> K) -> Self {
        self.gather(self.map(key).argsort())
    }

    /// The elements, which may be rows, by a stable merge sort. `less` says whether its first operand must
    /// come before its second. If it is no strict weak order, as `lt` is not where there is a NaN, each
    /// element of the result is some element of the array. `less` may get one element as both operands.
    #[doc = example!(|xs: Arr1<i32>| xs.sort_by(|a, b| a.abs().gt(b.abs())); &[1, -4, 2, 4] => array![-4, 4, 2, 1])]
    #[track_caller]
    pub fn sort_by(self, less: impl Fn(E, E) -> Val<bool>) -> Self {
        if E::AXES == 0 {
            return merge::sort(self, less);
        }
        // A row is moved once, and not in each pass.
        self.gather(merge::sort(iota(self.len()), |i, j| less(self.at(i), self.at(j))))
    }
}
