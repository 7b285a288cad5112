//! Binary search.

use super::key::{SortKey, differ, precedes};
use crate::prelude::*;
use crate::{Lift, example};

impl<E: Value> Arr<E> {
    /// The number of elements that pass `test`, given that they all come before those that do not.
    /// Otherwise it is some number up to the length.
    #[doc = example!(|xs: Arr1<i32>| xs.partition_point(|x| x.le(5)); &[2, 5, 5, 9] => 3)]
    #[track_caller]
    pub fn partition_point(self, test: impl Fn(E) -> Val<bool>) -> Val<i64> {
        bisect(self.len(), |i| test(self.at(i)))
    }
}

impl<K: SortKey> Arr<K> {
    /// Whether a sorted array has `key`, and the number of its elements that come before `key`. That is
    /// the index of the first match, or else the place to insert it.
    #[doc = example!(|xs: Arr1<i32>| [xs.binary_search(5), xs.binary_search(6)];
        &[2, 5, 5, 9] => [(true, 1), (false, 3)])]
    #[track_caller]
    pub fn binary_search(self, key: impl Lift<K>) -> (Val<bool>, Val<i64>) {
        let key = key.lift();
        let index = self.partition_point(|element| precedes(element, key, val(false)));
        (index.lt(self.len()).and(|| !differ(self.at(index), key)), index)
    }
}

/// The first index below `len` that fails `test`, or else `len`. The number of steps follows from `len`
/// alone, so the searches of a map run in lockstep.
#[track_caller]
pub(super) fn bisect(len: Val<i64>, test: impl Fn(Val<i64>) -> Val<bool>) -> Val<i64> {
    let steps = (64 - len.leading_zeros()).cast::<i64>();
    for_loop(steps, 0i64, |step, passed| {
        let tried = (passed + (1 << (steps - 1 - step))).min(len);
        select(test(tried - 1), tried, passed)
    })
}
