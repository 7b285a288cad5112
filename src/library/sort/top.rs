//! The greatest few elements, by sorting only those that may be among them.

use std::cmp::Reverse;

use super::key::{SortKey, precedes};
use super::radix;
use crate::prelude::*;
use crate::{Idx, example};

/// The most slices that a group has. A trend lets about one element in so many through.
const SLICES: i64 = 64;

impl<K: SortKey> Arr<K> {
    /// The index and the value of the `k` greatest elements, from the greatest down. Of equal ones, the
    /// earlier comes first. The call fails unless `k` is from 0 to the length.
    #[doc = example!(|xs: Arr1<i32>| xs.top_k(3).unzip().0; &[5, 9, 1, 7, 9] => array![1, 4, 3])]
    #[track_caller]
    pub fn top_k(self, k: impl Idx) -> Arr<(Val<i64>, K)> {
        let (len, given) = (self.len(), k.to_val());
        let k = given.cast::<i64>();
        assert(k.ge(0) & k.le(len), "cannot take the top {} of {} elements", (given, len));
        let candidates = cond(k.eq(0), || self.enumerate().slice(0, 0), || contenders(self, k));
        radix::sort(candidates, |(_, key)| Reverse(key)).slice(0, k)
    }
}

/// The elements that reach the least of the maxima of `k` groups, as the top `k` do. In a random order they
/// are about `k ln k`. Slices of the array are dealt to the groups in turn.
fn contenders<K: SortKey>(keys: Arr<K>, k: Val<i64>) -> Arr<(Val<i64>, K)> {
    let is_less = |a: K, b: K| precedes(a, b, val(false));
    let (max, min) = (|a, b| select(is_less(a, b), b, a), |a, b| select(is_less(a, b), a, b));
    let slices = (keys.len() / k).min(SLICES);
    let slice_len = keys.len() / k / slices;
    let of_slices =
        generate(slices * k, |s| extreme(generate(slice_len, |i| keys.at(s * slice_len + i)), max));
    let of_groups = generate(k, |group| {
        for_loop(slices, of_slices.at(group), |turn, most| max(most, of_slices.at(turn * k + group)))
    });
    let bound = extreme(of_groups, min);
    keys.enumerate().filter(|(_, key)| !is_less(key, bound))
}

/// The key that `pick` prefers to all others. The first is neutral once each has been compared with it.
fn extreme<K: SortKey>(keys: Arr<K>, pick: impl Fn(K, K) -> K) -> K {
    let first = keys.at(0);
    keys.map(|key| pick(key, first)).reduce_commutative(first, &pick)
}
