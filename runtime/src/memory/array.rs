//! Contiguous row-major arrays whose element type is known at run time.
//!
//! Each holds valid values of its [`Prim`] at an address aligned for them. That is what makes the
//! casts between bytes and elements sound.
#![expect(unsafe_code, reason = "reads bytes as elements")]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

use kenaz_ir::{ArrayValue, Failure, Fault, Prim, Span};
use smallvec::SmallVec;

use super::{Block, Element};

/// The extent of each dimension, outermost first. Up to rank 6 it needs no heap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(SmallVec<[usize; 6]>);

impl From<&[usize]> for Shape {
    #[inline]
    fn from(extents: &[usize]) -> Self {
        Self(SmallVec::from_slice(extents))
    }
}

impl FromIterator<usize> for Shape {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(extents: I) -> Self {
        Self(extents.into_iter().collect())
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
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
    let count = byte_size(1, shape).map_or(i64::MAX, |count| count as i64);
    Failure { fault: Fault::OutOfMemory, values: vec![count.into()], span }
}

/// A borrowed array. Whoever takes one checks that its elements fill its shape.
#[derive(Clone, Debug)]
pub struct View<'a> {
    prim: Prim,
    shape: Shape,
    bytes: &'a [u8],
}

impl<'a> View<'a> {
    /// Elements in row-major order, and their shape.
    #[inline]
    pub fn new<T: Element>(elements: &'a [T], shape: &[usize]) -> Self {
        // SAFETY: a slice holds valid, aligned elements for as long as it is borrowed.
        unsafe { Self::from_raw(T::PRIM, shape.into(), elements.as_ptr().cast(), size_of_val(elements)) }
    }

    /// # Safety
    /// Unless `bytes` is zero, that many bytes from `start` are aligned, valid values of `prim`,
    /// which nothing changes or frees during `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw(prim: Prim, shape: Shape, start: *const u8, bytes: usize) -> Self {
        let start = if bytes == 0 { NonNull::<u64>::dangling().as_ptr().cast() } else { start };
        // SAFETY: the caller's promise, or an empty slice at an address aligned for every element.
        Self { prim, shape, bytes: unsafe { slice::from_raw_parts(start, bytes) } }
    }

    /// The type of the elements.
    #[inline]
    pub fn prim(&self) -> Prim {
        self.prim
    }

    /// The extent of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements.
    ///
    /// # Panics
    /// If they have another type.
    #[inline]
    pub fn elements<T: Element>(&self) -> &'a [T] {
        assert_eq!(self.prim, T::PRIM, "an array is read as its own type");
        // SAFETY: the bytes are aligned, valid values of `prim`, which is `T`.
        unsafe { slice::from_raw_parts(self.bytes.as_ptr().cast(), self.bytes.len() / size_of::<T>()) }
    }

    /// A copy as a value of the IR.
    ///
    /// # Panics
    /// If there is no dimension, or the elements do not fill the shape.
    pub fn to_value(&self) -> ArrayValue {
        ArrayValue::from_bytes(self.prim, self.shape.to_vec(), self.bytes.to_vec())
    }

    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Whether the elements fill the shape, and each extent is a size of the IR.
    pub(crate) fn is_whole(&self) -> bool {
        byte_size(self.prim.bytes(), &self.shape) == Some(self.bytes.len())
            && self.shape.iter().all(|&extent| i64::try_from(extent).is_ok())
    }
}

/// A borrowed array that may be overwritten.
#[derive(Debug)]
pub struct ViewMut<'a> {
    prim: Prim,
    shape: Shape,
    bytes: &'a mut [u8],
}

impl<'a> ViewMut<'a> {
    /// Elements in row-major order, and their shape.
    #[inline]
    pub fn new<T: Element>(elements: &'a mut [T], shape: &[usize]) -> Self {
        let size = size_of_val(elements);
        // SAFETY: an element has no padding. Only generated code writes through the bytes, and it
        // writes values of `T::PRIM`.
        let bytes = unsafe { slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size) };
        Self { prim: T::PRIM, shape: shape.into(), bytes }
    }

    /// The array, for reading.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View { prim: self.prim, shape: self.shape.clone(), bytes: self.bytes }
    }

    pub(crate) fn start(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr()
    }
}

/// An array that owns a pooled block, aligned to 64 bytes.
#[derive(Debug)]
pub struct Buffer {
    prim: Prim,
    shape: Shape,
    bytes: usize,
    block: Block,
}

impl Buffer {
    /// An array of valid but unspecified values, unless memory is exhausted.
    pub fn new(prim: Prim, shape: &[usize]) -> Result<Self, Failure> {
        // Any bytes are a number, but only 0 and 1 are a `bool`.
        let allocate = if prim == Prim::Bool { Block::zeroed } else { Block::new };
        let sized = byte_size(prim.bytes(), shape).and_then(|bytes| Some((bytes, allocate(bytes)?)));
        let (bytes, block) = sized.ok_or_else(|| out_of_memory(shape, Span::UNKNOWN))?;
        Ok(Self { prim, shape: shape.into(), bytes, block })
    }

    /// A copy of a borrowed array, unless memory is exhausted.
    ///
    /// # Panics
    /// If its elements do not fill its shape.
    pub fn copy_of(view: &View) -> Result<Self, Failure> {
        Self::from_valid_bytes(view.prim, &view.shape, view.bytes)
    }

    /// A copy of a value of the IR, unless memory is exhausted.
    pub fn from_value(value: &ArrayValue) -> Result<Self, Failure> {
        const { assert!(cfg!(target_endian = "little"), "the IR's values are little-endian") };
        Self::from_valid_bytes(value.prim(), value.shape(), value.bytes())
    }

    fn from_valid_bytes(prim: Prim, shape: &[usize], bytes: &[u8]) -> Result<Self, Failure> {
        let buffer = Self::new(prim, shape)?;
        assert_eq!(buffer.bytes, bytes.len(), "the elements fill the shape {shape:?}");
        // SAFETY: the new block holds as many bytes, and both callers pass valid values of `prim`.
        unsafe { buffer.block.start().as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(buffer)
    }

    /// # Safety
    /// The block starts with valid values of `prim` that fill the shape.
    pub(crate) unsafe fn from_block(prim: Prim, shape: Shape, block: Block) -> Self {
        let bytes = byte_size(prim.bytes(), &shape).filter(|&bytes| bytes <= block.capacity());
        Self { prim, shape, bytes: bytes.expect("an array fits its block"), block }
    }

    /// The block, and how many of its bytes the array takes.
    pub(crate) fn into_block(self) -> (Block, usize) {
        (self.block, self.bytes)
    }

    /// The extent of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The array, for reading.
    #[inline]
    pub fn view(&self) -> View<'_> {
        // SAFETY: the block holds the elements, and they change only through `&mut self`.
        unsafe { View::from_raw(self.prim, self.shape.clone(), self.block.start().as_ptr(), self.bytes) }
    }

    /// The elements, for writing.
    ///
    /// # Panics
    /// If they have another type.
    #[inline]
    pub fn elements_mut<T: Element>(&mut self) -> &mut [T] {
        let len = self.count::<T>();
        // SAFETY: the block starts with `len` values of `T`, and we hold it exclusively.
        unsafe { slice::from_raw_parts_mut(self.block.start().as_ptr().cast(), len) }
    }

    /// The elements, without their shape.
    ///
    /// # Panics
    /// If they have another type.
    #[inline]
    pub fn into_elements<T: Element>(self) -> Elements<T> {
        Elements { len: self.count::<T>(), block: self.block, element: PhantomData }
    }

    #[inline]
    fn count<T: Element>(&self) -> usize {
        assert_eq!(self.prim, T::PRIM, "an array is read as its own type");
        self.bytes / size_of::<T>()
    }

    pub(crate) fn start(&mut self) -> *mut u8 {
        self.block.start().as_ptr()
    }
}

/// A slice that owns a pooled block, aligned to 64 bytes.
#[derive(Debug)]
pub struct Elements<T> {
    block: Block,
    len: usize,
    /// Invariant, and always an [`Element`], since only [`Buffer::into_elements`] makes one of these.
    element: PhantomData<fn(T) -> T>,
}

impl<T> Elements<T> {
    /// Keeps at most the first `len` elements.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl<T> Deref for Elements<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the block starts with `len` values of `T`, and they change only through `&mut self`.
        unsafe { slice::from_raw_parts(self.block.start().as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for Elements<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and we hold the block exclusively. `T` has no padding, so the
        // block goes back to the pool initialised.
        unsafe { slice::from_raw_parts_mut(self.block.start().as_ptr().cast(), self.len) }
    }
}
