//! The greatest few elements, by sorting only those that may be among them.

use std::cmp::Reverse;

use super::key::{SortKey, precedes};
use super::radix;
use crate::prelude::*;
use crate::{Idx, example};

/// How many neighbours are dealt to a group at once, so that memory is read in order.
const HAND: i64 = 256;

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
/// are about `k ln k`. The groups are dealt their elements in turn, so that a trend lets few more through.
fn contenders<K: SortKey>(keys: Arr<K>, k: Val<i64>) -> Arr<(Val<i64>, K)> {
    let is_less = |a: K, b: K| precedes(a, b, val(false));
    let share = keys.len() / k;
    let hand = share.min(HAND);
    let maxima = generate(k, |group| {
        let dealt = generate(share - share % hand, |i| keys.at((i / hand * k + group) * hand + i % hand));
        dealt.reduce1_commutative(|a, b| select(is_less(a, b), b, a))
    });
    let bound = maxima.reduce1_commutative(|a, b| select(is_less(a, b), a, b));
    keys.enumerate().filter(|(_, key)| !is_less(key, bound))
}
