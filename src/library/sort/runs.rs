//! Runs of equal elements.

use super::key::{SortKey, differ};
use crate::example;
use crate::prelude::*;

impl<K: SortKey> Arr<K> {
    /// Each distinct element once, in ascending order.
    #[doc = example!(|xs: Arr1<i32>| xs.unique(); &[7, 7, 3, 7] => array![3, 7])]
    #[track_caller]
    pub fn unique(self) -> Self {
        self.sort().dedup()
    }

    /// One element for each run of equal neighbours.
    #[doc = example!(|xs: Arr1<i32>| xs.dedup(); &[7, 7, 3, 7] => array![7, 3, 7])]
    #[track_caller]
    pub fn dedup(self) -> Self {
        self.run_starts().unzip().1
    }

    /// The element and the length of each run of equal neighbours. [`expand`](Self::expand) undoes it.
    #[doc = example!(|xs: Arr1<i32>| xs.run_length_encode().unzip().1; &[7, 7, 3, 7] => array![2, 1, 1])]
    #[track_caller]
    pub fn run_length_encode(self) -> Arr<(K, Val<i64>)> {
        let (starts, elements) = self.run_starts().unzip();
        elements.zip(starts.enumerate().map(|(run, start)| starts.get_or(run + 1, self.len()) - start))
    }

    #[track_caller]
    fn run_starts(self) -> Arr<(Val<i64>, K)> {
        self.enumerate().filter(|(i, element)| i.eq(0) | differ(self.at((i - 1).max(0)), element))
    }
}
