//! The caller's own memory, offered for a result to be built in.
#![expect(unsafe_code, reason = "lets generated code fill a vector's spare capacity")]

use std::fmt::Debug;
use std::ptr::NonNull;
use std::slice;

use kenaz_imp::Slot;
use kenaz_ir::Prim;

use crate::Element;
use crate::memory::{Budget, could_exist};

/// Memory in which a result may be built, which saves allocating and copying it. Whether it was
/// used shows in the [`Returned`](crate::Returned) value. If not, or if the call fails, it holds
/// valid but unspecified values.
#[derive(Debug, Default)]
pub struct Place<'a> {
    /// With the type of its elements.
    memory: Option<(Prim, Memory<'a>)>,
    /// The address that generated code was given, and the number of elements there.
    claimed: Option<(NonNull<u8>, usize)>,
}

#[derive(Debug)]
enum Memory<'a> {
    /// Only generated code writes through the bytes, and it writes values of the place's type.
    Fixed(&'a mut [u8]),
    Resizable(&'a mut dyn Resizable),
}

/// What generated code asks of a place.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) element_bytes: usize,
    pub(super) count: usize,
    pub(super) zeroed: bool,
    /// Whether the program is known to write every element before anything reads it.
    pub(super) overwritten: bool,
}

impl<'a> Place<'a> {
    /// No memory.
    pub const NONE: Self = Self { memory: None, claimed: None };

    /// A slice, which serves only a block of exactly its size.
    #[inline]
    pub fn slice<T: Element>(elements: &'a mut [T]) -> Self {
        // SAFETY: an element has no padding, and the bytes stay valid elements.
        let bytes = unsafe { slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements)) };
        Self { memory: Some((T::PRIM, Memory::Fixed(bytes))), claimed: None }
    }

    /// A vector, which is resized to the result if it is used.
    #[inline]
    pub fn vec<T: Element>(elements: &'a mut Vec<T>) -> Self {
        Self { memory: Some((T::PRIM, Memory::Resizable(elements))), claimed: None }
    }

    /// Forgets what an earlier call did with the place, and tells whether it suits a result.
    pub(super) fn prepare(&mut self, result: Slot) -> bool {
        self.claimed = None;
        self.memory.as_ref().is_none_or(|&(prim, _)| prim == result.prim && result.rank > 0)
    }

    /// The address of room for the elements, if the place has it and is still free. Memory that a vector
    /// grows by counts against the budget.
    pub(super) fn claim(&mut self, claim: Claim, budget: &Budget) -> Option<NonNull<u8>> {
        let (prim, memory) = self.memory.as_mut()?;
        if self.claimed.is_some() || claim.count == 0 || claim.element_bytes != prim.bytes() {
            return None;
        }
        let size = claim.count * claim.element_bytes;
        let start = match memory {
            Memory::Fixed(bytes) => NonNull::new(bytes.as_mut_ptr()).filter(|_| bytes.len() == size)?,
            Memory::Resizable(vec) => vec.make_room(claim.count, !claim.overwritten, budget)?,
        };
        if claim.zeroed {
            // SAFETY: there is room for `count` elements, and zero is a value of each type.
            unsafe { start.write_bytes(0, size) };
        }
        self.claimed = Some((start, claim.count));
        Some(start)
    }

    /// Keeps a result if it was built here, and tells whether it was.
    ///
    /// # Safety
    /// The `count` elements from `start` are initialised and valid.
    pub(super) unsafe fn keep(&mut self, start: *const u8, count: usize) -> bool {
        let Some((_, room)) = self.claimed.filter(|(claimed, _)| start == claimed.as_ptr()) else {
            return false;
        };
        assert!(count <= room, "a result fits its block");
        if let Some((_, Memory::Resizable(vec))) = &mut self.memory {
            // SAFETY: `make_room` gave this address with room for them, and the caller vouches for
            // the elements.
            unsafe { vec.set_count(count) };
        }
        true
    }
}

/// A `Vec` of any element type.
trait Resizable: Debug {
    /// The address of room for `count` elements, unless memory is exhausted. Without `initialise`,
    /// those past the length are left as they are, which spares a filter from clearing room for
    /// its worst case on every call.
    fn make_room(&mut self, count: usize, initialise: bool, budget: &Budget) -> Option<NonNull<u8>>;

    /// # Safety
    /// As for [`Vec::set_len`].
    unsafe fn set_count(&mut self, count: usize);
}

impl<T: Element> Resizable for Vec<T> {
    fn make_room(&mut self, count: usize, initialise: bool, budget: &Budget) -> Option<NonNull<u8>> {
        if count > self.capacity() {
            // Growing in place would copy elements that are about to be overwritten.
            let (mut larger, bytes) = (Self::new(), count * size_of::<T>());
            budget.spend(bytes, || could_exist(bytes).then(|| larger.try_reserve_exact(count).ok())?).ok()?;
            *self = larger;
        }
        if initialise {
            self.resize(count, T::default());
        }
        NonNull::new(self.as_mut_ptr().cast())
    }

    unsafe fn set_count(&mut self, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.set_len(count) };
    }
}
