//! Arithmetic on sizes and indices that fails instead of wrapping.

use kenaz_ir::{self as ir, Fault};
use kenaz_runtime::Element as _;

use super::{Idx, Val, emit, select, val};

/// An index or a size as an `i64`. A `u64` saturates, so that it stays on its side of every bound.
pub(super) fn widen<I: Idx>(index: I) -> Val<i64> {
    let index = index.to_val();
    if let Some(constant) = index.as_constant().and_then(ir::Scalar::as_int) {
        val(i64::try_from(constant).unwrap_or(i64::MAX))
    } else if I::Int::PRIM == ir::Prim::U64 {
        index.cast::<u64>().min(i64::MAX.cast_unsigned()).cast()
    } else {
        index.cast()
    }
}

/// [`widen`] for what must not be negative.
pub(super) fn checked(size: impl Idx) -> Val<i64> {
    let size = widen(size);
    emit::check(size.ge(0), Fault::NegativeSize, size);
    size
}

/// A shape that the user gives: no extent is negative, and their product does not overflow.
pub(super) fn shape<const N: usize>(extents: [impl Idx; N]) -> [Val<i64>; N] {
    let extents = extents.map(checked);
    let _count = product(&extents);
    extents
}

/// The sum of two sizes, of which `b` is not negative.
pub(super) fn sum(a: Val<i64>, b: Val<i64>) -> Val<i64> {
    emit::check(a.le(i64::MAX - b), Fault::SizeOverflow, (a, b));
    a + b
}

/// The product of one or more sizes that are not negative.
pub(super) fn product(sizes: &[Val<i64>]) -> Val<i64> {
    // A later zero excuses an overflow among the sizes before it.
    let first = sizes.iter().skip(2).fold(sizes[0], |first, size| select(size.eq(0), 0i64, first));
    sizes[1..].iter().fold(first, |a, &b| {
        let low = a * b;
        emit::check(a.mul_high(b).eq(0) & low.ge(0), Fault::SizeOverflow, (a, b));
        low
    })
}

pub(super) fn is_in_range(index: Val<i64>, len: Val<i64>) -> Val<bool> {
    index.ge(0) & index.lt(len)
}

pub(super) fn require_in_range(index: Val<i64>, len: Val<i64>) {
    emit::check(is_in_range(index, len), Fault::IndexOutOfRange, (index, len));
}

pub(super) fn require_equal(left: &[Val<i64>], right: &[Val<i64>]) {
    for (&a, &b) in left.iter().zip(right).filter(|(a, b)| a.atom() != b.atom()) {
        emit::check(a.eq(b), Fault::SizeMismatch, (a, b));
    }
}
