//! Contiguous row-major arrays whose element type is known at run time.
//!
//! Each holds valid values of its [`Prim`] at an address aligned for them. That is what makes the
//! casts between bytes and elements sound.
#![expect(unsafe_code, reason = "reads bytes as elements")]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

use kenaz_ir::{ArrayValue, Failure, Prim, Span};

use super::{Block, Element, Shape, Tenant, byte_size, out_of_memory};

/// Any of the arrays here, or one of generated code's, without a copy of its shape.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'a> {
    prim: Prim,
    shape: &'a [usize],
    bytes: &'a [u8],
}

impl<'a> Parts<'a> {
    /// # Safety
    /// Valid values of `prim` that fill the shape start at the aligned address `start`, and nothing
    /// changes or frees them during `'a`. If there are none, any address will do.
    #[inline]
    pub(crate) unsafe fn from_raw(prim: Prim, shape: &'a [usize], start: *const u8) -> Self {
        let bytes = byte_size(prim.bytes(), shape).expect("an array that exists has a size");
        let start = if bytes == 0 { NonNull::<u64>::dangling().as_ptr().cast() } else { start };
        // SAFETY: the caller's promise, or an empty slice at an address aligned for every element.
        Self { prim, shape, bytes: unsafe { slice::from_raw_parts(start, bytes) } }
    }

    pub(crate) fn prim(self) -> Prim {
        self.prim
    }

    pub(crate) fn shape(self) -> &'a [usize] {
        self.shape
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The number of elements.
    pub(crate) fn count(self) -> usize {
        self.bytes.len() >> self.prim.bytes().ilog2()
    }

    #[inline]
    pub(crate) fn view(self) -> View<'a> {
        View { prim: self.prim, shape: self.shape.into(), bytes: self.bytes }
    }

    /// A copy, unless memory is exhausted.
    pub(crate) fn to_buffer(self) -> Result<Buffer, Failure> {
        Buffer::from_valid_bytes(self.prim, self.shape, self.bytes)
    }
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
        // SAFETY: an element has no padding, so all of its bytes are initialised.
        let bytes = unsafe { slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) };
        Self { prim: T::PRIM, shape: shape.into(), bytes }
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
    /// # Errors
    /// If memory is exhausted.
    ///
    /// # Panics
    /// If there is no dimension, or the elements do not fill the shape.
    pub fn to_value(&self) -> Result<ArrayValue, Failure> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.bytes.len()).map_err(|_| out_of_memory(&self.shape, Span::UNKNOWN))?;
        bytes.extend_from_slice(self.bytes);
        Ok(ArrayValue::from_bytes(self.prim, self.shape.to_vec(), bytes))
    }

    /// A copy in a block of its own.
    ///
    /// # Errors
    /// If memory is exhausted.
    ///
    /// # Panics
    /// If the elements do not fill the shape.
    pub fn to_buffer(&self) -> Result<Buffer, Failure> {
        self.parts().to_buffer()
    }

    /// Whether the elements fill the shape, and each extent is a size of the IR.
    pub(crate) fn is_whole(&self) -> bool {
        byte_size(self.prim.bytes(), &self.shape) == Some(self.bytes.len())
            && self.shape.iter().all(|&extent| i64::try_from(extent).is_ok())
    }

    #[inline]
    pub(crate) fn parts(&self) -> Parts<'_> {
        Parts { prim: self.prim, shape: &self.shape, bytes: self.bytes }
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

    #[inline]
    pub(crate) fn parts(&self) -> Parts<'_> {
        Parts { prim: self.prim, shape: &self.shape, bytes: self.bytes }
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
    /// An array of valid but unspecified values.
    ///
    /// # Errors
    /// If memory is exhausted.
    pub fn new(prim: Prim, shape: &[usize]) -> Result<Self, Failure> {
        // Any bytes are a number, but only 0 and 1 are a `bool`.
        let allocate = if prim == Prim::Bool { Block::zeroed } else { Block::new };
        let sized = byte_size(prim.bytes(), shape).and_then(|bytes| Some((bytes, allocate(bytes)?)));
        let (bytes, block) = sized.ok_or_else(|| out_of_memory(shape, Span::UNKNOWN))?;
        Ok(Self { prim, shape: shape.into(), bytes, block })
    }

    /// A copy of a value of the IR.
    ///
    /// # Errors
    /// If memory is exhausted.
    pub fn from_value(value: &ArrayValue) -> Result<Self, Failure> {
        let mut buffer = Self::from_valid_bytes(value.prim(), value.shape(), value.bytes())?;
        buffer.block.used_once();
        Ok(buffer)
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

    /// See [`Block::used_by`].
    pub(crate) fn used_by(mut self, tenant: &Tenant) -> Self {
        self.block.used_by(tenant);
        self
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
        self.parts().view()
    }

    #[inline]
    pub(crate) fn parts(&self) -> Parts<'_> {
        // SAFETY: the block holds the elements, and they change only through `&mut self`.
        let bytes = unsafe { slice::from_raw_parts(self.block.start().as_ptr(), self.bytes) };
        Parts { prim: self.prim, shape: &self.shape, bytes }
    }

    /// The array, for a donated parameter.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        let (prim, shape) = (self.prim, self.shape.clone());
        // SAFETY: the block starts with that many initialised bytes, and we hold it exclusively.
        ViewMut { prim, shape, bytes: unsafe { slice::from_raw_parts_mut(self.start(), self.bytes) } }
    }

    /// Takes a shape that its first elements fill.
    ///
    /// # Panics
    /// If it has too few.
    pub fn shrink_to(&mut self, shape: &[usize]) {
        let bytes = byte_size(self.prim.bytes(), shape).filter(|&bytes| bytes <= self.bytes);
        (self.bytes, self.shape) = (bytes.expect("an array only shrinks"), shape.into());
    }

    /// Lets `write` put any bytes in place of the elements. A `bool` is then made 0 or 1.
    pub(crate) fn overwrite<E>(mut self, write: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<Self, E> {
        let ViewMut { prim, bytes, .. } = self.view_mut();
        write(bytes)?;
        if prim == Prim::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(self)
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
