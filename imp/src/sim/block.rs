//! Blocks of elements, which remember which of them have been written.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kenaz_ir::Prim;

use super::{Violation, ViolationKind};
use crate::Contents;

/// A handle to a block of the simulator's global memory.
#[derive(Clone)]
pub struct Buffer(Arc<Mutex<Block>>);

impl Buffer {
    pub(super) fn new(block: Block) -> Self {
        Self(Arc::new(Mutex::new(block)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Block> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same for clones, and otherwise distinct.
    pub(super) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// Two handles are equal if they name the same block.
impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Buffer").finish_non_exhaustive()
    }
}

/// The default is a block that has been freed.
#[derive(Default)]
pub(super) struct Block {
    pub(super) live: bool,
    pub(super) count: u64,
    /// The logarithm of an element's size in bytes.
    pub(super) scale: u32,
    mask: u64,
    /// The elements, packed.
    words: Box<[u64]>,
    /// A bit for each element.
    written: Box<[u64]>,
}

/// `count` copies of a word, unless the host has no memory for them.
pub(super) fn filled(word: u64, count: u64) -> Result<Box<[u64]>, Violation> {
    let (mut words, count) = (Vec::new(), count as usize);
    if words.try_reserve_exact(count).is_err() {
        let detail = format!("the host is out of memory for {count} words of the simulator's state");
        return Err(Violation::new(ViolationKind::Unsupported, detail));
    }
    // Copies that double are as quick in a debug build, where `resize` is not.
    words.resize(count.min(1), word);
    while words.len() < count {
        words.extend_from_within(..words.len().min(count - words.len()));
    }
    Ok(words.into())
}

/// An element's bits, unless it has never been written.
pub(super) type Element = Option<u64>;

impl Block {
    pub(super) fn new(prim: Prim, count: u64, contents: Contents) -> Result<Self, Violation> {
        let written = if contents == Contents::Zeros { u64::MAX } else { 0 };
        Self::of_scale(prim.bytes().ilog2(), count, written)
    }

    fn of_scale(scale: u32, count: u64, written: u64) -> Result<Self, Violation> {
        Ok(Self {
            live: true,
            count,
            scale,
            mask: u64::MAX >> (64 - (8 << scale)),
            words: filled(0, (count << scale).div_ceil(8))?,
            written: filled(written, count.div_ceil(64))?,
        })
    }

    /// A stand-in of the same size, which has no elements.
    pub(super) fn outline(&self) -> Self {
        Self { count: self.count, scale: self.scale, ..Self::default() }
    }

    pub(super) fn free(&mut self) {
        *self = Self::default();
    }

    pub(super) fn bytes(&self) -> u64 {
        self.count << self.scale
    }

    #[inline(always)]
    pub(super) fn get(&self, index: u64) -> Element {
        if self.written[(index >> 6) as usize] >> (index & 63) & 1 == 0 {
            return None;
        }
        let byte = index << self.scale;
        Some(self.words[(byte >> 3) as usize] >> ((byte & 7) << 3) & self.mask)
    }

    #[inline(always)]
    pub(super) fn set(&mut self, index: u64, element: Element) {
        let (written, flag) = (&mut self.written[(index >> 6) as usize], 1 << (index & 63));
        let Some(bits) = element else { return *written &= !flag };
        *written |= flag;
        let byte = index << self.scale;
        let (word, shift) = (&mut self.words[(byte >> 3) as usize], (byte & 7) << 3);
        *word = *word & !(self.mask << shift) | bits << shift;
    }

    pub(super) fn forget(&mut self) {
        self.written.fill(0);
    }

    pub(super) fn allow_reads(&mut self, start: u64, count: u64) {
        for index in start..start.saturating_add(count).min(self.count) {
            self.written[(index >> 6) as usize] |= 1 << (index & 63);
        }
    }

    pub(super) fn check_range(&self, start: i64, count: u64) -> Result<(), Violation> {
        if !self.live {
            return Err(Violation::new(
                ViolationKind::UseAfterFree,
                "the address is null, or its block is gone",
            ));
        }
        if start < 0 || count > self.count || start as u64 > self.count - count {
            let last = if count == 1 {
                String::new()
            } else {
                format!("..{}", i128::from(start) + i128::from(count))
            };
            return Err(Violation::new(
                ViolationKind::OutOfRange,
                format!("index {start}{last} in a block of {}", self.count),
            ));
        }
        Ok(())
    }

    #[cold]
    pub(super) fn unwritten(&self, index: u64) -> Violation {
        Violation::new(ViolationKind::Uninitialised, format!("index {index} in a block of {}", self.count))
    }

    pub(super) fn write_bytes(&mut self, start: u64, bytes: &[u8]) -> Result<(), Violation> {
        self.check_range(start as i64, bytes.len() as u64 >> self.scale)?;
        for (index, element) in (start..).zip(bytes.chunks_exact(1 << self.scale)) {
            let mut bits = [0; 8];
            bits[..element.len()].copy_from_slice(element);
            self.set(index, Some(u64::from_le_bytes(bits)));
        }
        Ok(())
    }

    pub(super) fn read_bytes(&self, start: u64, bytes: &mut [u8]) -> Result<(), Violation> {
        self.check_range(start as i64, bytes.len() as u64 >> self.scale)?;
        for (index, element) in (start..).zip(bytes.chunks_exact_mut(1 << self.scale)) {
            let bits = self.get(index).ok_or_else(|| self.unwritten(index))?;
            element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
        }
        Ok(())
    }

    pub(super) fn excerpt(&self, start: u64, count: u64) -> Result<Self, Violation> {
        self.check_range(start as i64, count)?;
        let mut excerpt = Self::of_scale(self.scale, count, 0)?;
        (0..count).for_each(|index| excerpt.set(index, self.get(start + index)));
        Ok(excerpt)
    }

    pub(super) fn paste(&mut self, start: u64, excerpt: &Self) -> Result<(), Violation> {
        self.check_range(start as i64, excerpt.count)?;
        (0..excerpt.count).for_each(|index| self.set(start + index, excerpt.get(index)));
        Ok(())
    }
}
