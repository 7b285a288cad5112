//! The order of keys, as that of a few unsigned words.

use std::cmp::Reverse;

use crate::ir::Prim::{Bool, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use crate::{Prim, Val, Value, example, select, val};

/// A value with a total order: a scalar, or a tuple or `[K; N]` of keys, whose first field counts most.
///
/// `false` comes before `true`. Floats are ordered as by [`f32::total_cmp`], so `-0.0` comes before `0.0`, a
/// NaN lies beyond the infinity of its sign, and two are equal only if their bits are.
#[doc = example!(|a: Arr1<i32>, b: Arr1<f32>| a.zip(b).sort().unzip().1;
    &[7, 3, 7], &[0.5, 2.0, -1.0] => array![2.0, -1.0, 0.5])]
pub trait SortKey: Value + Ordered {}

/// It has no public name, which seals [`SortKey`].
pub trait Ordered: Copy {
    /// How many words there are.
    const WORDS: usize;

    /// Words that compare as the keys do. The first counts most.
    fn words(self) -> Vec<Val<u32>>;
}

/// Whether `a` comes before `b`, or is equal to it and `wins_ties`.
#[track_caller]
pub(super) fn precedes<K: Ordered>(a: K, b: K, wins_ties: Val<bool>) -> Val<bool> {
    let mut verdict = wins_ties;
    for (a, b) in a.words().into_iter().zip(b.words()).rev() {
        verdict = a.lt(b) | (a.eq(b) & verdict);
    }
    verdict
}

/// Whether either key comes before the other.
#[track_caller]
pub(super) fn differ<K: Ordered>(a: K, b: K) -> Val<bool> {
    let mut verdict = val(false);
    for (a, b) in a.words().into_iter().zip(b.words()) {
        verdict |= a.ne(b);
    }
    verdict
}

/// The word that has `place` others after it.
pub(super) fn word(key: impl Ordered, place: Val<i64>) -> Val<u32> {
    let words = (0i64..).zip(key.words().into_iter().rev());
    let picked = words.reduce(|(_, earlier), (k, word)| (k, select(place.eq(k), word, earlier)));
    picked.map_or(val(0), |(_, word)| word)
}

impl<T: Prim> SortKey for Val<T> {}

impl<T: Prim> Ordered for Val<T> {
    const WORDS: usize = T::PRIM.bytes().div_ceil(4);

    #[track_caller]
    fn words(self) -> Vec<Val<u32>> {
        // The bits of a negative float fall as it rises, so all but the sign are turned over.
        match T::PRIM {
            Bool | U8 | U16 | U32 => vec![self.cast()],
            I8 | I16 | I32 => vec![(self.cast::<i32>() ^ i32::MIN).cast()],
            F32 => {
                let bits = self.cast::<f32>().bitcast::<i32>();
                (bits ^ ((bits >> 31) & i32::MAX)).words()
            }
            U64 => vec![(self.cast::<u64>() >> 32).cast(), self.cast()],
            I64 => (self.cast::<i64>() ^ i64::MIN).cast::<u64>().words(),
            F64 => {
                let bits = self.cast::<f64>().bitcast::<i64>();
                (bits ^ ((bits >> 63) & i64::MAX)).words()
            }
        }
    }
}

impl<K: Ordered> Ordered for Reverse<K> {
    const WORDS: usize = K::WORDS;

    fn words(self) -> Vec<Val<u32>> {
        self.0.words().into_iter().map(|word| !word).collect()
    }
}

impl<K: SortKey, const N: usize> SortKey for [K; N] {}

impl<K: Ordered, const N: usize> Ordered for [K; N] {
    const WORDS: usize = N * K::WORDS;

    #[track_caller]
    fn words(self) -> Vec<Val<u32>> {
        let mut words = Vec::new();
        for key in self {
            words.extend(key.words());
        }
        words
    }
}

/// Implements the traits for a tuple and for each of its suffixes.
macro_rules! tuples {
    () => {};
    ($first:ident $first_field:ident $($key:ident $field:ident)*) => {
        impl<$first: SortKey, $($key: SortKey),*> SortKey for ($first, $($key),*) {}

        impl<$first: Ordered, $($key: Ordered),*> Ordered for ($first, $($key),*) {
            const WORDS: usize = $first::WORDS $(+ $key::WORDS)*;

            #[track_caller]
            fn words(self) -> Vec<Val<u32>> {
                let ($first_field, $($field),*) = self;
                [$first_field.words(), $($field.words()),*].concat()
            }
        }

        tuples!($($key $field)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h I i J j K k L l);
