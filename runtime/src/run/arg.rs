//! The values that cross into and out of generated code, and their form as words.
#![expect(unsafe_code, reason = "reads the words that generated code passes")]

use std::{ptr, slice};

use kenaz_imp::Slot;
use kenaz_ir::{Failure, Scalar, Value};

use crate::memory::Parts;
use crate::{Buffer, Shape, View, ViewMut};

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

impl Returned {
    /// A copy as a value of the IR.
    ///
    /// # Errors
    /// If memory is exhausted.
    ///
    /// # Panics
    /// If the result was placed.
    pub fn to_value(&self) -> Result<Value, Failure> {
        match self {
            Self::Scalar(scalar) => Ok(Value::Scalar(*scalar)),
            Self::Array(buffer) => buffer.view().to_value().map(Value::Array),
            Self::Placed(_) => panic!("a placed result lies in its caller's memory"),
        }
    }
}

impl Arg<'_> {
    /// A copy of a value of the IR.
    ///
    /// # Errors
    /// If memory is exhausted.
    pub fn from_value(value: &Value) -> Result<Self, Failure> {
        Ok(match value {
            Value::Scalar(scalar) => Self::Scalar(*scalar),
            Value::Array(array) => Self::Owned(Buffer::from_value(array)?),
        })
    }

    /// The array, unless this is a scalar.
    #[inline]
    pub fn view(&self) -> Option<View<'_>> {
        match self.peek() {
            Peek::Scalar(_) => None,
            Peek::Array(array) => Some(array.view()),
        }
    }

    /// A copy as a value of the IR.
    ///
    /// # Errors
    /// If memory is exhausted.
    ///
    /// # Panics
    /// If an array has no dimension, or its elements do not fill its shape.
    pub fn to_value(&self) -> Result<Value, Failure> {
        self.peek().to_value()
    }

    #[inline(always)]
    pub(super) fn peek(&self) -> Peek<'_> {
        match self {
            Self::Scalar(scalar) => Peek::Scalar(*scalar),
            Self::Lent(view) => Peek::Array(view.parts()),
            Self::Donated(view) => Peek::Array(view.parts()),
            Self::Owned(buffer) => Peek::Array(buffer.parts()),
        }
    }

    /// Fills as many words as the slot takes, unless the value has another type or rank or its
    /// elements do not fill its shape. The address of an array that is not lent is good for writing.
    #[inline(always)]
    pub(super) fn flatten(&mut self, slot: Slot, words: &mut [u64]) -> Option<()> {
        let (first, extents) = words.split_first_mut()?;
        let (start, array) = match self {
            Self::Scalar(scalar) => {
                *first = scalar.bits();
                return (slot == Slot { prim: scalar.prim(), rank: 0 }).then_some(());
            }
            Self::Lent(view) => (view.parts().bytes().as_ptr(), view.parts()),
            Self::Donated(view) => (view.start().cast_const(), view.parts()),
            Self::Owned(buffer) => (buffer.start().cast_const(), buffer.parts()),
        };
        if slot.rank == 0 || slot != (Slot { prim: array.prim(), rank: array.shape().len() }) {
            return None;
        }
        *first = start.expose_provenance() as u64;
        let mut bytes = slot.prim.bytes();
        for (word, &extent) in extents.iter_mut().zip(array.shape()) {
            *word = i64::try_from(extent).ok()?.cast_unsigned();
            bytes = bytes.saturating_mul(extent);
        }
        (bytes == array.bytes().len()).then_some(())
    }

    /// Moves an array that has been flattened to a block of its own, and points its words there.
    pub(super) fn replace_by_copy(&mut self, words: &mut [u64]) -> Result<(), Failure> {
        if let Peek::Array(array) = self.peek() {
            let mut copy = array.to_buffer()?;
            words[0] = copy.start().expose_provenance() as u64;
            *self = Self::Owned(copy);
        }
        Ok(())
    }
}

/// A look at a value, whoever owns it.
#[derive(Clone, Copy)]
pub(super) enum Peek<'a> {
    Scalar(Scalar),
    Array(Parts<'a>),
}

impl<'a> Peek<'a> {
    pub(super) fn to_value(self) -> Result<Value, Failure> {
        match self {
            Self::Scalar(scalar) => Ok(Value::Scalar(scalar)),
            Self::Array(array) => array.view().to_value().map(Value::Array),
        }
    }

    #[inline]
    pub(super) fn lend(self) -> Arg<'a> {
        match self {
            Self::Scalar(scalar) => Arg::Scalar(scalar),
            Self::Array(array) => Arg::Lent(array.view()),
        }
    }
}

/// How many words some values take.
pub(crate) fn word_count(slots: &[Slot]) -> usize {
    slots.iter().map(|slot| 1 + slot.rank).sum()
}

/// Takes the words of one value from the front.
#[inline]
pub(super) fn take_words<'a>(words: &mut &'a mut [u64], slot: Slot) -> &'a mut [u64] {
    words.split_off_mut(..1 + slot.rank).expect("there are words for each slot")
}

/// Room for some words, on the stack if they are few.
#[derive(Default)]
pub(super) struct Words {
    few: [u64; 32],
    many: Vec<u64>,
}

impl Words {
    #[inline]
    pub(super) fn room_for(&mut self, count: usize) -> &mut [u64] {
        self.few.get_mut(..count).unwrap_or_else(|| {
            self.many.resize(count, 0);
            &mut self.many
        })
    }
}

/// Words of generated code's, read as sizes.
///
/// # Safety
/// Unless `count` is zero, `words` points to that many, which stay unchanged during `'a`.
#[inline]
pub(super) unsafe fn read_words<'a>(words: *const u64, count: usize) -> &'a [usize] {
    // SAFETY: the caller's promise, and a `usize` has 64 bits wherever this crate compiles.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(words.cast(), count) } }
}

/// The values that generated code flattened.
///
/// # Safety
/// `words` points to values flattened as `slots` describe. They, and the valid elements of each
/// array among them, stay unchanged during `'a`.
#[inline]
pub(super) unsafe fn unflatten<'a>(slots: &[Slot], words: *const u64) -> impl Iterator<Item = Peek<'a>> {
    // SAFETY: the caller's promise.
    let mut words = unsafe { read_words(words, word_count(slots)) };
    slots.iter().map(move |slot| {
        let (first, shape);
        (first, (shape, words)) = (words[0], words[1..].split_at(slot.rank));
        if shape.is_empty() {
            return Peek::Scalar(Scalar::from_bits(slot.prim, first as u64));
        }
        // SAFETY: the caller vouches for the elements.
        Peek::Array(unsafe { Parts::from_raw(slot.prim, shape, ptr::with_exposed_provenance(first)) })
    })
}
