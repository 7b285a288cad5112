//! The interpreter's values. Rows and reshapes share the elements of the array that they come from.

use std::rc::Rc;
use std::sync::Arc;

use super::account::{Account, Charge};
use crate::{ArrayValue, Prim, Scalar, Value};

#[derive(Clone, Debug)]
pub(super) enum Val {
    Scalar(Scalar),
    Array(Array),
}

impl Val {
    pub(super) fn scalar(&self) -> Scalar {
        match self {
            Self::Scalar(scalar) => *scalar,
            Self::Array(_) => panic!("a verified program has a scalar here"),
        }
    }

    pub(super) fn into_array(self) -> Array {
        match self {
            Self::Array(array) => array,
            Self::Scalar(_) => panic!("a verified program has an array here"),
        }
    }

    pub(super) fn shape(&self) -> &[i64] {
        match self {
            Self::Scalar(_) => &[],
            Self::Array(array) => &array.shape,
        }
    }
}

/// A row-major array whose elements begin at byte `start` of a shared block.
#[derive(Clone, Debug)]
pub(super) struct Array {
    pub(super) prim: Prim,
    pub(super) shape: Vec<i64>,
    block: Arc<Vec<u8>>,
    start: usize,
    /// For the block, if the run made it.
    charge: Option<Rc<Charge>>,
}

/// The number of elements, or `i64::MAX` if there are more. A zero extent makes it zero even then.
pub(super) fn element_count(shape: &[i64]) -> i64 {
    shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
}

/// The row-major position of `index` among the outer dimensions of `shape`, if it is in range. It
/// wraps only for an array with empty rows, where all positions are alike.
pub(super) fn position(shape: &[i64], index: &[i64]) -> Option<i64> {
    shape.iter().zip(index).try_fold(0i64, |position, (&extent, &index)| {
        (0 <= index && index < extent).then(|| position.wrapping_mul(extent).wrapping_add(index))
    })
}

/// The size of an array, unless it is more than the interpreter ever asks for. A system that
/// overcommits may grant such a request, and end the process when the memory is used.
pub(super) fn byte_count(prim: Prim, shape: &[i64]) -> Option<usize> {
    const MOST: i64 = 1 << 35;
    let bytes = element_count(shape).saturating_mul(prim.bytes() as i64);
    usize::try_from(bytes).ok().filter(|_| bytes <= MOST)
}

impl Array {
    /// An array of zeros, if there is memory for it.
    pub(super) fn zeros(prim: Prim, shape: Vec<i64>, account: &Account) -> Option<Self> {
        let bytes = byte_count(prim, &shape)?;
        let mut block = Vec::new();
        block.try_reserve_exact(bytes).ok()?;
        block.resize(bytes, 0);
        let charge = Some(Rc::new(account.charge(bytes as u64)));
        Some(Self { prim, shape, block: Arc::new(block), start: 0, charge })
    }

    /// The array as a value, if there is memory for it. One that is only part of its block is copied.
    pub(super) fn export(self) -> Option<ArrayValue> {
        let shape = self.shape.iter().map(|&extent| extent as usize).collect();
        if self.width(0) == self.block.len() {
            return Some(ArrayValue::sharing(self.prim, shape, self.block));
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(self.width(0)).ok()?;
        copy.extend_from_slice(self.bytes());
        Some(ArrayValue::sharing(self.prim, shape, Arc::new(copy)))
    }

    pub(super) fn len(&self) -> i64 {
        self.shape[0]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.block) > 1
    }

    /// The element or row at a [`position`] among the outer `depth` dimensions.
    pub(super) fn get(&self, depth: usize, position: i64) -> Val {
        let width = self.width(depth);
        let start = self.start + (position as usize).wrapping_mul(width);
        if depth < self.shape.len() {
            let shape = self.shape[depth..].to_vec();
            let (block, charge) = (self.block.clone(), self.charge.clone());
            return Val::Array(Self { prim: self.prim, shape, block, start, charge });
        }
        let mut bits = [0; 8];
        bits[..width].copy_from_slice(&self.block[start..start + width]);
        Val::Scalar(Scalar::from_bits(self.prim, u64::from_le_bytes(bits)))
    }

    /// Replaces what [`get`](Self::get) reads, in an array that is not [shared](Self::is_shared).
    pub(super) fn set(&mut self, depth: usize, position: i64, value: &Val) {
        let width = self.width(depth);
        let start = self.start + (position as usize).wrapping_mul(width);
        let block = Arc::get_mut(&mut self.block).expect("a shared array is copied before it is written");
        let place = &mut block[start..start + width];
        match value {
            Val::Scalar(scalar) => place.copy_from_slice(&scalar.bits().to_le_bytes()[..width]),
            Val::Array(row) => place.copy_from_slice(row.bytes()),
        }
    }

    /// The bytes in one element or row below the outer `depth` dimensions.
    fn width(&self, depth: usize) -> usize {
        element_count(&self.shape[depth..]) as usize * self.prim.bytes()
    }

    fn bytes(&self) -> &[u8] {
        &self.block[self.start..][..self.width(0)]
    }
}

impl From<&ArrayValue> for Array {
    fn from(array: &ArrayValue) -> Self {
        let shape = array.shape().iter().map(|&extent| extent as i64).collect();
        Self { prim: array.prim(), shape, block: array.shared_bytes(), start: 0, charge: None }
    }
}

impl From<&Value> for Val {
    fn from(value: &Value) -> Self {
        match value {
            Value::Scalar(scalar) => Self::Scalar(*scalar),
            Value::Array(array) => Self::Array(array.into()),
        }
    }
}
