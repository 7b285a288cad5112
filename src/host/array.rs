//! The array that a call returns.

use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use kenaz_runtime::Elements;

use super::frame::element_count;
use super::{Error, ErrorKind};

/// A row-major array with `RANK` dimensions, which dereferences to the slice of its elements.
///
/// A result of scalars owns a pooled block, aligned to 64 bytes, that later calls reuse once it is
/// dropped. It compares with slices, vectors and `ndarray`'s arrays, and converts to the last two.
///
/// ```
/// use kenaz::prelude::*;
///
/// let table = compile(|n: Val<i64>| generate_2d(n, 3, |i, j| 10 * i + j))?.call(2)?;
/// assert_eq!(table.shape(), [2, 3]);
/// assert_eq!(table[..], [0, 1, 2, 10, 11, 12]);
/// assert_eq!(table.view()[[1, 2]], 12);
/// # Ok::<(), kenaz::Error>(())
/// ```
pub struct Array<T, const RANK: usize> {
    shape: [usize; RANK],
    storage: Storage<T>,
}

enum Storage<T> {
    Pooled(Elements<T>),
    Vec(Vec<T>),
}

impl<T, const RANK: usize> Array<T, RANK> {
    /// An array of elements in row-major order.
    ///
    /// # Errors
    /// Unless the elements fill the shape.
    pub fn from_shape_vec(shape: [usize; RANK], elements: Vec<T>) -> Result<Self, Error> {
        if element_count(&shape) != elements.len() {
            let message = format!("{} elements do not fill the shape {shape:?}", elements.len());
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        Ok(Self { shape, storage: Storage::Vec(elements) })
    }

    /// The extent of each dimension, outermost first.
    pub fn shape(&self) -> [usize; RANK] {
        self.shape
    }

    /// The elements in row-major order. Those of a pooled block are copied.
    pub fn into_vec(self) -> Vec<T>
    where
        T: Clone,
    {
        match self.storage {
            Storage::Pooled(elements) => elements.to_vec(),
            Storage::Vec(elements) => elements,
        }
    }

    pub(super) fn pooled(shape: [usize; RANK], elements: Elements<T>) -> Self {
        Self { shape, storage: Storage::Pooled(elements) }
    }

    /// Takes a shape that its first elements fill.
    pub(super) fn shrink_to(&mut self, shape: &[usize]) {
        self.shape.copy_from_slice(shape);
        match &mut self.storage {
            Storage::Pooled(elements) => elements.truncate(element_count(shape)),
            Storage::Vec(elements) => elements.truncate(element_count(shape)),
        }
    }
}

impl<T, const RANK: usize> Deref for Array<T, RANK> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.storage {
            Storage::Pooled(elements) => elements,
            Storage::Vec(elements) => elements,
        }
    }
}

impl<T, const RANK: usize> DerefMut for Array<T, RANK> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.storage {
            Storage::Pooled(elements) => elements,
            Storage::Vec(elements) => elements,
        }
    }
}

impl<T, const RANK: usize> AsRef<[T]> for Array<T, RANK> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<'a, T, const RANK: usize> IntoIterator for &'a Array<T, RANK> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// An empty array, as a destination that is yet to be filled.
impl<T, const RANK: usize> Default for Array<T, RANK> {
    fn default() -> Self {
        const { assert!(RANK > 0, "an array without dimensions cannot be empty") };
        Self { shape: [0; RANK], storage: Storage::Vec(Vec::new()) }
    }
}

impl<T: Clone, const RANK: usize> Clone for Array<T, RANK> {
    fn clone(&self) -> Self {
        Self { shape: self.shape, storage: Storage::Vec(self.to_vec()) }
    }
}

impl<T: fmt::Debug, const RANK: usize> fmt::Debug for Array<T, RANK> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Array").field("shape", &self.shape).field("elements", &&self[..]).finish()
    }
}

impl<T> From<Vec<T>> for Array<T, 1> {
    fn from(elements: Vec<T>) -> Self {
        Self { shape: [elements.len()], storage: Storage::Vec(elements) }
    }
}

impl<T: Clone, const RANK: usize> From<Array<T, RANK>> for Vec<T> {
    fn from(array: Array<T, RANK>) -> Self {
        array.into_vec()
    }
}

impl<T: PartialEq, const RANK: usize> PartialEq for Array<T, RANK> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && self[..] == other[..]
    }
}

impl<T: Eq, const RANK: usize> Eq for Array<T, RANK> {}

macro_rules! comparisons {
    ($([$($generics:tt)*] $other:ty,)+) => {$(
        impl<T: PartialEq, $($generics)*> PartialEq<$other> for Array<T, 1> {
            fn eq(&self, other: &$other) -> bool {
                self[..] == other[..]
            }
        }

        impl<T: PartialEq, $($generics)*> PartialEq<Array<T, 1>> for $other {
            fn eq(&self, other: &Array<T, 1>) -> bool {
                self[..] == other[..]
            }
        }
    )+};
}

comparisons! {
    [] [T],
    [] &[T],
    [const N: usize] [T; N],
    [] Vec<T>,
}
