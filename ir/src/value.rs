//! Concrete values: embedded constants, and the interpreter's arguments and results.

use std::fmt;
use std::sync::Arc;

use crate::{Prim, Scalar};

/// A scalar or an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// A scalar.
    Scalar(Scalar),
    /// An array.
    Array(ArrayValue),
}

/// A row-major array of at least one dimension. Clones share the elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayValue {
    prim: Prim,
    shape: Vec<usize>,
    bytes: Arc<Vec<u8>>,
}

impl ArrayValue {
    /// An array of the given elements, in row-major order.
    ///
    /// # Panics
    /// If the shape is empty, or the elements' number or type does not fit.
    pub fn new(prim: Prim, shape: Vec<usize>, elements: impl IntoIterator<Item = Scalar>) -> Self {
        let bytes = elements.into_iter().flat_map(|element| {
            assert_eq!(element.prim(), prim, "an array's elements have one type");
            element.bits().to_le_bytes().into_iter().take(prim.bytes())
        });
        Self::from_bytes(prim, shape, bytes.collect())
    }

    /// An array from its little-endian representation.
    ///
    /// # Panics
    /// If the shape is empty, the number of bytes does not fit, or a `bool` is neither 0 nor 1.
    pub fn from_bytes(prim: Prim, shape: Vec<usize>, bytes: Vec<u8>) -> Self {
        let size = shape.iter().fold(prim.bytes(), |size, &extent| size.saturating_mul(extent));
        assert!(!shape.is_empty() && size == bytes.len(), "the elements do not fill the shape {shape:?}");
        assert!(prim != Prim::Bool || bytes.iter().all(|&byte| byte <= 1), "a bool is 0 or 1");
        Self { prim, shape, bytes: Arc::new(bytes) }
    }

    /// The type of the elements.
    pub fn prim(&self) -> Prim {
        self.prim
    }

    /// The extent of each dimension, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The little-endian representation.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// An array whose elements are known to be valid, and to fill the shape.
    pub(crate) fn sharing(prim: Prim, shape: Vec<usize>, bytes: Arc<Vec<u8>>) -> Self {
        Self { prim, shape, bytes }
    }

    pub(crate) fn shared_bytes(&self) -> Arc<Vec<u8>> {
        self.bytes.clone()
    }

    /// The element at a row-major position.
    pub fn get(&self, position: usize) -> Scalar {
        let width = self.prim.bytes();
        let mut bits = [0; 8];
        bits[..width].copy_from_slice(&self.bytes[position * width..][..width]);
        Scalar::from_bits(self.prim, u64::from_le_bytes(bits))
    }

    /// The elements in row-major order.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = Scalar> {
        (0..self.bytes.len() / self.prim.bytes()).map(|position| self.get(position))
    }

    fn write_rows(&self, f: &mut fmt::Formatter, shape: &[usize], position: usize) -> fmt::Result {
        let Some((&len, inner)) = shape.split_first() else { return write!(f, "{}", self.get(position)) };
        f.write_str("[")?;
        for row in 0..len {
            f.write_str(if row == 0 { "" } else { ", " })?;
            self.write_rows(f, inner, position * len + row)?;
        }
        f.write_str("]")
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Array(array) => array.write_rows(f, &array.shape, 0),
        }
    }
}
