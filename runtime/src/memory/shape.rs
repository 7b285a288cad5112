//! Shapes, and the sizes that they make.

use std::ops::Deref;
use std::{array, fmt};

use kenaz_ir::{Failure, Span};

use super::Refusal;

const INLINE_RANK: usize = 6;

/// The extent of each dimension, outermost first. Up to rank 6 it needs no heap.
#[derive(Clone, PartialEq, Eq)]
pub struct Shape(Extents);

/// Not a `SmallVec`, whose copies of varying length were a large part of the cost of a small call.
#[derive(Clone, PartialEq, Eq)]
enum Extents {
    Inline { rank: usize, padded: [usize; INLINE_RANK] },
    Boxed(Box<[usize]>),
}

impl From<&[usize]> for Shape {
    #[inline]
    fn from(extents: &[usize]) -> Self {
        let rank = extents.len();
        if rank > INLINE_RANK {
            return Self(Extents::Boxed(extents.into()));
        }
        Self(Extents::Inline { rank, padded: array::from_fn(|axis| extents.get(axis).copied().unwrap_or(0)) })
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        match &self.0 {
            Extents::Inline { rank, padded } => &padded[..*rank],
            Extents::Boxed(extents) => extents,
        }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self[..].fmt(f)
    }
}

/// The size of an array, unless it overflows. A zero extent makes it zero whatever the others.
#[inline]
pub(crate) fn byte_size(element_bytes: usize, shape: &[usize]) -> Option<usize> {
    let bytes = shape.iter().fold(element_bytes, |bytes, &extent| bytes.saturating_mul(extent));
    isize::try_from(bytes).is_ok().then_some(bytes)
}

/// The failure to allocate an array.
#[cold]
pub(crate) fn out_of_memory(shape: &[usize], span: Span) -> Failure {
    Failure::out_of_memory(element_count(shape), span)
}

/// The failure to get memory for an array.
#[cold]
pub(crate) fn refused(why: Refusal, element_bytes: usize, shape: &[usize], span: Span) -> Failure {
    let Refusal::OverBudget { held, limit } = why else { return out_of_memory(shape, span) };
    let count = element_count(shape);
    Failure::over_budget(count, count.cast_unsigned().saturating_mul(element_bytes as u64), held, limit, span)
}

fn element_count(shape: &[usize]) -> i64 {
    byte_size(1, shape).map_or(i64::MAX, |count| count as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_holds_any_rank() {
        let extents = [9, 8, 7, 6, 5, 4, 3, 2];
        for rank in 0..=extents.len() {
            assert_eq!(Shape::from(&extents[..rank])[..], extents[..rank]);
        }
    }
}
