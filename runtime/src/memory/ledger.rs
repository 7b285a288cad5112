//! The blocks that a running call holds. Dropping the account frees them, so a failed call leaks
//! nothing.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use smallvec::SmallVec;

use super::Block;

/// What one call did with memory. Arguments, and results built in the caller's own buffers, do not
/// count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// How many blocks the program asked for.
    pub allocations: u64,
    /// How many of those came from the allocator, because there was no block to reuse.
    pub fresh_allocations: u64,
    /// The most bytes that the program held at once. Where several workers allocate, it is the sum
    /// of their peaks.
    pub peak_bytes: usize,
}

/// One ledger for each worker of a call. A worker locks another's only to free a block that the
/// other allocated, so the locks are not contended.
pub(crate) struct Ledgers {
    caller: Mutex<Ledger>,
    /// Made when a helper first allocates, so that most calls need no heap for them.
    helpers: OnceLock<Box<[OwnCacheLine<Mutex<Ledger>>]>>,
    workers: usize,
}

#[derive(Default)]
#[repr(align(128))]
struct OwnCacheLine<T>(T);

#[derive(Default)]
struct Ledger {
    /// With the size that was asked for.
    blocks: SmallVec<[(Block, usize); 12]>,
    live_bytes: usize,
    stats: MemoryStats,
}

impl Ledgers {
    #[inline(always)]
    pub(crate) fn new(workers: usize) -> Self {
        Self { caller: Mutex::default(), helpers: OnceLock::new(), workers }
    }

    /// Enters a block that was asked for with a size of `bytes`, and gives its address.
    pub(crate) fn enter(&self, worker: usize, block: Block, bytes: usize) -> NonNull<u8> {
        let ledger = &mut *self.of(worker);
        ledger.live_bytes += bytes;
        ledger.stats.allocations += 1;
        ledger.stats.fresh_allocations += u64::from(block.is_fresh());
        ledger.stats.peak_bytes = ledger.stats.peak_bytes.max(ledger.live_bytes);
        let start = block.start();
        ledger.blocks.push((block, bytes));
        start
    }

    /// Takes out the block that starts at an address, if there is one, with the size that it was entered with.
    pub(crate) fn remove(&self, worker: usize, address: *const u8) -> Option<(Block, usize)> {
        let own = self.of(worker).remove(address);
        own.or_else(|| self.all().find_map(|mut ledger| ledger.remove(address)))
    }

    /// The addresses of the block, among those of host code, that holds one.
    pub(crate) fn block_around(&self, address: usize) -> Option<Range<usize>> {
        let range =
            |(block, bytes): &(Block, usize)| block.start().addr().get()..block.start().addr().get() + bytes;
        lock(&self.caller).blocks.iter().map(range).find(|range| range.contains(&address))
    }

    /// The account of a call whose workers have all finished, so that it needs no lock.
    pub(crate) fn close(&mut self) -> Closed<'_> {
        let caller = self.caller.get_mut().unwrap_or_else(PoisonError::into_inner);
        let Some(helpers) = self.helpers.take() else { return Closed(caller) };
        for helper in helpers {
            let helper = helper.0.into_inner().unwrap_or_else(PoisonError::into_inner);
            caller.blocks.extend(helper.blocks);
            caller.live_bytes += helper.live_bytes;
            caller.stats.allocations += helper.stats.allocations;
            caller.stats.fresh_allocations += helper.stats.fresh_allocations;
            caller.stats.peak_bytes += helper.stats.peak_bytes;
        }
        Closed(caller)
    }

    fn of(&self, worker: usize) -> MutexGuard<'_, Ledger> {
        let Some(helper) = worker.checked_sub(1) else { return lock(&self.caller) };
        let helpers = self.helpers.get_or_init(|| (1..self.workers).map(|_| Default::default()).collect());
        lock(&helpers[helper].0)
    }

    fn all(&self) -> impl Iterator<Item = MutexGuard<'_, Ledger>> {
        let helpers = self.helpers.get().into_iter().flatten().map(|ledger| &ledger.0);
        [&self.caller].into_iter().chain(helpers).map(lock)
    }
}

/// All blocks that are left when a call has ended.
pub(crate) struct Closed<'a>(&'a mut Ledger);

impl Closed<'_> {
    /// Takes out the block that starts at an address, if there is one.
    pub(crate) fn remove(&mut self, address: *const u8) -> Option<Block> {
        self.0.remove(address).map(|(block, _)| block)
    }

    pub(crate) fn stats(&self) -> MemoryStats {
        self.0.stats
    }
}

fn lock(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ledger {
    fn remove(&mut self, address: *const u8) -> Option<(Block, usize)> {
        // Most blocks die young.
        let position = self.blocks.iter().rposition(|(block, _)| address == block.start().as_ptr())?;
        let (block, bytes) = self.blocks.swap_remove(position);
        self.live_bytes -= bytes;
        Some((block, bytes))
    }
}
