//! The values that cross into and out of generated code, and their form as words.
#![expect(unsafe_code, reason = "reads the words that generated code passes")]

use std::ptr;

use kenaz_imp::Slot;
use kenaz_ir::{Failure, Scalar, Value};
use smallvec::SmallVec;

use crate::memory::byte_size;
use crate::{Buffer, Shape, View, ViewMut};

/// Values flattened as by [`Slot`].
pub(super) type Words = SmallVec<[u64; 48]>;

/// An argument of a call, or a result of a foreign function.
#[derive(Debug)]
pub enum Arg<'a> {
    /// A scalar.
    Scalar(Scalar),
    /// An array that is never changed. For a donated parameter it is copied first.
    Lent(View<'a>),
    /// An array that a donated parameter may overwrite, and leave its result in.
    Donated(ViewMut<'a>),
    /// An array that was made for the call. A donated parameter may overwrite it.
    Owned(Buffer),
}

/// A result of a call.
#[derive(Debug)]
pub enum Returned {
    /// A scalar.
    Scalar(Scalar),
    /// An array in a block of its own. An empty one may come so even if it had a place.
    Array(Buffer),
    /// An array of this shape, whose elements are at the start of the caller's own memory: the
    /// [`Place`](crate::Place) or the [`Arg::Donated`] at the same position as the result.
    Placed(Shape),
}

impl Arg<'_> {
    /// A copy of a value of the IR, unless memory is exhausted.
    pub fn from_value(value: &Value) -> Result<Self, Failure> {
        Ok(match value {
            Value::Scalar(scalar) => Self::Scalar(*scalar),
            Value::Array(array) => Self::Owned(Buffer::from_value(array)?),
        })
    }

    /// The scalar, or else the array.
    #[inline]
    pub fn scalar_or_view(&self) -> Result<Scalar, View<'_>> {
        match self {
            Self::Scalar(scalar) => Ok(*scalar),
            Self::Lent(view) => Err(view.clone()),
            Self::Donated(view) => Err(view.view()),
            Self::Owned(buffer) => Err(buffer.view()),
        }
    }

    /// A copy as a value of the IR.
    ///
    /// # Panics
    /// If an array has no dimension, or its elements do not fill its shape.
    pub fn to_value(&self) -> Value {
        self.scalar_or_view().map_or_else(|view| Value::Array(view.to_value()), Value::Scalar)
    }

    /// Whether the type and the rank are those of the slot, and the elements fill the shape.
    pub(super) fn fits(&self, slot: Slot) -> bool {
        match self.scalar_or_view() {
            Ok(scalar) => slot == Slot { prim: scalar.prim(), rank: 0 },
            Err(view) => {
                slot.rank > 0
                    && slot == Slot { prim: view.prim(), rank: view.shape().len() }
                    && view.is_whole()
            }
        }
    }

    /// Appends the words. The address of an array that is not lent is good for writing.
    pub(super) fn flatten(&mut self, words: &mut Words) {
        let first = words.len();
        words.push(0);
        if let Err(view) = self.scalar_or_view() {
            view.shape().iter().for_each(|&extent| words.push(extent as u64));
        }
        words[first] = match self {
            Self::Scalar(scalar) => scalar.bits(),
            Self::Lent(view) => view.bytes().as_ptr().expose_provenance() as u64,
            Self::Donated(view) => view.start().expose_provenance() as u64,
            Self::Owned(buffer) => buffer.start().expose_provenance() as u64,
        };
    }
}

/// How many words some values take.
pub(super) fn word_count(slots: &[Slot]) -> usize {
    slots.iter().map(|slot| 1 + slot.rank).sum()
}

/// The values that generated code flattened, with its arrays borrowed.
///
/// # Safety
/// `words` points to values flattened as `slots` describe. They, and the valid elements of each
/// array among them, stay unchanged during `'a`.
pub(super) unsafe fn unflatten<'a>(slots: &[Slot], words: *const u64) -> impl Iterator<Item = Arg<'a>> {
    let mut position = 0;
    slots.iter().map(move |slot| {
        let mut next = || {
            position += 1;
            // SAFETY: the slots account for this many words.
            unsafe { words.add(position - 1).read() }
        };
        let first = next();
        if slot.rank == 0 {
            return Arg::Scalar(Scalar::from_bits(slot.prim, first));
        }
        let shape: Shape = (0..slot.rank).map(|_| next() as usize).collect();
        let bytes = byte_size(slot.prim.bytes(), &shape).expect("an array that exists has a size");
        let start = ptr::with_exposed_provenance(first as usize);
        // SAFETY: the caller vouches for the elements.
        Arg::Lent(unsafe { View::from_raw(slot.prim, shape, start, bytes) })
    })
}
