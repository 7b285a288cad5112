//! Aligned blocks of initialised memory, which are reused so that their pages fault only once.
//!
//! A dropped block goes to its thread's shelf if it is small, which takes no lock, and otherwise to
//! a pool that all threads share. Both are bounded. The pool keeps a block only until the program that used
//! it last is dropped: see [`Tenant`].
#![expect(unsafe_code, reason = "allocates")]

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use super::sanitiser;
use crate::os;

const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// Capacities up to this are powers of two, and are kept by each thread.
const SMALL: usize = 256 << 10;
const SMALL_CLASSES: usize = (SMALL / ALIGNMENT).ilog2() as usize + 1;
/// How many bytes a thread keeps.
const SHELF_BYTES: usize = 4 << 20;
/// Regions of at least this capacity are staggered. The allocator starts them all at one place in a page, so
/// equal indices of many arrays would compete for one set of each cache.
const STAGGERED: usize = 64 << 10;
/// The step is an odd number of lines, and all the places together span a way of a second-level cache.
const STAGGER_STEP: usize = 37 * ALIGNMENT;
const STAGGER_PLACES: usize = 32;
/// How many blocks the shared pool keeps, which bounds a search of it.
const POOL_BLOCKS: usize = 256;

/// Gives the memory that kenaz keeps for reuse back to the allocator: the shared pool, and the
/// calling thread's own few megabytes.
pub fn release_memory() {
    // A thread that is exiting may have released its shelf already.
    let _ = SHELF.try_with(RefCell::take);
    let regions = std::mem::take(&mut *Pool::shared());
    drop(regions);
}

/// Whether it is worth asking for so many bytes. A system that overcommits grants any number, and ends the
/// process when they are used.
pub(crate) fn could_exist(bytes: usize) -> bool {
    // The margin is for swap.
    PHYSICAL_BYTES.is_none_or(|physical| bytes / 4 <= physical)
}

/// A compiled program, as the pool knows it. Dropping the last clone frees the pool's blocks, but for those
/// that a living program used last.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tenant(Arc<Tenancy>);

#[derive(Debug, Default)]
struct Tenancy;

impl Drop for Tenancy {
    fn drop(&mut self) {
        let vacated = Pool::shared().vacate();
        drop(vacated);
    }
}

/// Memory aligned to 64 bytes, all of it initialised, though perhaps by an earlier owner.
#[derive(Debug)]
pub(crate) struct Block {
    /// `None` only while dropping.
    region: Option<Region>,
    fresh: bool,
}

impl Block {
    /// A block of at least `bytes` bytes, or `None` if memory is exhausted.
    pub(crate) fn new(bytes: usize) -> Option<Self> {
        if sanitiser::is_watching() {
            return Some(Self { region: Some(Region::fenced(bytes)?), fresh: true });
        }
        let capacity = capacity_for(bytes)?;
        let shelved = SHELF.try_with(|shelf| shelf.borrow_mut().take(capacity)).ok().flatten();
        let reused = shelved.or_else(|| Pool::shared().take(capacity));
        let fresh = reused.is_none();
        let region = reused.or_else(|| Region::allocate(capacity)).or_else(|| {
            release_memory();
            Region::allocate(capacity)
        });
        let mut region = region?;
        region.user = None;
        Some(Self { region: Some(region), fresh })
    }

    /// Notes who uses the block. For a small one that is not worth a write that all threads share.
    #[inline]
    pub(crate) fn used_by(&mut self, tenant: &Tenant) {
        self.set_user(|| Arc::downgrade(&tenant.0));
    }

    /// Keeps the block out of the pool, since no program's end would free it there.
    pub(crate) fn used_once(&mut self) {
        self.set_user(Weak::new);
    }

    #[inline]
    fn set_user(&mut self, user: impl FnOnce() -> Weak<Tenancy>) {
        if let Some(region) = self.region.as_mut().filter(|region| region.capacity > SMALL) {
            region.user = Some(user());
        }
    }

    /// A block whose first `bytes` bytes are zero.
    pub(crate) fn zeroed(bytes: usize) -> Option<Self> {
        let block = Self::new(bytes)?;
        if !block.fresh {
            // SAFETY: the block is ours alone and holds at least `bytes` bytes.
            unsafe { block.start().write_bytes(0, bytes) };
        }
        Some(block)
    }

    /// The address of the first byte. It stays valid when the block moves.
    #[inline]
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.region().start
    }

    pub(crate) fn capacity(&self) -> usize {
        self.region().capacity
    }

    /// Whether the memory came from the allocator, and not from an earlier block.
    pub(crate) fn is_fresh(&self) -> bool {
        self.fresh
    }

    /// Whether holding on to the block for so few bytes would waste much memory.
    pub(crate) fn is_far_larger_than(&self, bytes: usize) -> bool {
        self.capacity() > SMALL && self.capacity() / 16 > bytes
    }

    #[inline]
    fn region(&self) -> &Region {
        self.region.as_ref().expect("a live block has its region")
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if sanitiser::is_watching() {
            return;
        }
        // A thread that is exiting may have no shelf, and then the region stays for the pool.
        let _ = SHELF.try_with(|shelf| shelf.borrow_mut().keep(&mut self.region));
        if let Some(region) = self.region.take() {
            let evicted = Pool::shared().keep(region, *POOL_BYTES);
            // Unmapping is slow, so it waits until the lock is released.
            drop(evicted);
        }
    }
}

/// Rounds a size up so that similar sizes share blocks. Large ones have four steps to a doubling,
/// and the excess costs only address space until it is touched.
fn capacity_for(bytes: usize) -> Option<usize> {
    if bytes <= SMALL {
        return Some(bytes.max(ALIGNMENT).next_power_of_two());
    }
    bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 2))
}

thread_local! {
    static SHELF: RefCell<Shelf> = RefCell::default();
}

/// One thread's spare small regions.
#[derive(Default)]
struct Shelf {
    by_capacity: [Vec<Region>; SMALL_CLASSES],
    bytes: usize,
}

impl Shelf {
    fn class(&mut self, capacity: usize) -> Option<&mut Vec<Region>> {
        (capacity <= SMALL).then(|| &mut self.by_capacity[(capacity / ALIGNMENT).ilog2() as usize])
    }

    fn take(&mut self, capacity: usize) -> Option<Region> {
        let region = self.class(capacity)?.pop()?;
        self.bytes -= capacity;
        Some(region)
    }

    /// Takes the region if it is small and there is room.
    fn keep(&mut self, region: &mut Option<Region>) {
        let Some(capacity) = region.as_ref().map(|region| region.capacity) else { return };
        if self.bytes + capacity <= SHELF_BYTES
            && let Some(class) = self.class(capacity)
        {
            class.extend(region.take());
            self.bytes += capacity;
        }
    }
}

static PHYSICAL_BYTES: LazyLock<Option<usize>> = LazyLock::new(os::physical_bytes);

/// How many bytes the shared pool keeps: an eighth of the machine's memory, and at most 4 GiB.
static POOL_BYTES: LazyLock<usize> =
    LazyLock::new(|| PHYSICAL_BYTES.map_or(1 << 30, |bytes| bytes / 8).min(u32::MAX as usize));

/// Spare regions, oldest first.
#[derive(Default)]
struct Pool {
    regions: VecDeque<Region>,
    bytes: usize,
}

impl Pool {
    fn shared() -> MutexGuard<'static, Self> {
        static POOL: Mutex<Pool> = Mutex::new(Pool { regions: VecDeque::new(), bytes: 0 });
        POOL.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The closest fit below twice the capacity. Among equals the newest is likeliest to be cached.
    fn take(&mut self, capacity: usize) -> Option<Region> {
        let capacities = self.regions.iter().map(|region| region.capacity).enumerate().rev();
        let fitting = capacities.filter(|&(_, spare)| spare >= capacity && spare / 2 < capacity);
        let (position, spare) = fitting.min_by_key(|&(_, spare)| spare)?;
        self.bytes -= spare;
        self.regions.remove(position)
    }

    /// Adds a region, and gives those that there is no room for.
    fn keep(&mut self, region: Region, limit: usize) -> Vec<Region> {
        if region.capacity > limit || region.is_wanted() == Some(false) {
            return vec![region];
        }
        let mut evicted = Vec::new();
        while self.regions.len() >= POOL_BLOCKS || self.bytes > limit - region.capacity {
            let oldest = self.regions.pop_front().expect("an empty pool has room");
            self.bytes -= oldest.capacity;
            evicted.push(oldest);
        }
        self.bytes += region.capacity;
        self.regions.push_back(region);
        evicted
    }

    /// Gives the regions that no living program is known to want.
    fn vacate(&mut self) -> VecDeque<Region> {
        let vacated;
        (self.regions, vacated) = self.regions.drain(..).partition(|region| region.is_wanted() == Some(true));
        self.bytes = self.regions.iter().map(|region| region.capacity).sum();
        vacated
    }
}

/// An allocation, and the aligned part of it that is used.
#[derive(Debug)]
struct Region {
    allocation: NonNull<u8>,
    start: NonNull<u8>,
    capacity: usize,
    /// The program that used it last, if that is known.
    user: Option<Weak<Tenancy>>,
}

// SAFETY: a region owns its bytes as a `Box<[u8]>` does, and is tied to no thread.
unsafe impl Send for Region {}
// SAFETY: a shared region gives out only raw addresses.
unsafe impl Sync for Region {}

impl Region {
    /// Whether its last user lives, if that is known.
    fn is_wanted(&self) -> Option<bool> {
        self.user.as_ref().map(|user| user.strong_count() > 0)
    }

    fn alignment(capacity: usize) -> usize {
        if capacity >= HUGE_PAGE { HUGE_PAGE } else { ALIGNMENT }
    }

    /// The number of places at which a region may start, past its alignment.
    fn places(capacity: usize) -> usize {
        if capacity >= STAGGERED { STAGGER_PLACES } else { 1 }
    }

    /// We align within a larger allocation. Asked for an alignment, the system allocator would
    /// write the zeros itself, and fault in every page on this one thread.
    fn layout(capacity: usize) -> Option<Layout> {
        let padding = Self::alignment(capacity) + (Self::places(capacity) - 1) * STAGGER_STEP;
        Layout::array::<u8>(capacity.checked_add(padding)?).ok()
    }

    fn allocate(capacity: usize) -> Option<Self> {
        let layout = Self::layout(capacity).filter(|_| could_exist(capacity))?;
        // SAFETY: the layout includes the padding, so its size is not zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        let padding = allocation.addr().get().wrapping_neg() % Self::alignment(capacity);
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let turn = COUNT.fetch_add(usize::from(capacity >= STAGGERED), Ordering::Relaxed);
        let stagger = turn % Self::places(capacity) * STAGGER_STEP;
        // SAFETY: the allocation exceeds `capacity` by the alignment and the greatest stagger.
        let (aligned, start) = unsafe { (allocation.add(padding), allocation.add(padding + stagger)) };
        if capacity >= HUGE_PAGE {
            os::advise_huge_pages(aligned, capacity);
        }
        Some(Self { allocation, start, capacity, user: None })
    }

    /// A region of exactly this size, whose padding AddressSanitizer guards.
    #[cold]
    fn fenced(capacity: usize) -> Option<Self> {
        let region = Self::allocate(capacity)?;
        let (first, start) = (region.allocation.as_ptr().cast_const(), region.start.as_ptr().cast_const());
        let end = first.wrapping_add(Self::layout(capacity)?.size());
        for padding in [first..start, start.wrapping_add(capacity)..end] {
            // SAFETY: both lie in the new allocation.
            unsafe { sanitiser::forbid(padding) };
        }
        Some(region)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let layout = Self::layout(self.capacity).expect("the region was allocated with this layout");
        // SAFETY: `allocate` got the address with the same layout, and nothing else frees it.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), layout) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_large_enough() {
        for bytes in [0, 1, 64, 65, SMALL, SMALL + 1, HUGE_PAGE - 1, 5 * HUGE_PAGE + 1] {
            let block = Block::new(bytes).unwrap();
            assert!(block.capacity() >= bytes && block.start().addr().get().is_multiple_of(64), "{bytes}");
        }
    }

    #[test]
    fn large_regions_start_in_different_sets_of_the_cache() {
        let regions = [(); 8].map(|()| Region::allocate(HUGE_PAGE).unwrap());
        let mut sets = regions.each_ref().map(|region| region.start.addr().get() % 4096).to_vec();
        sets.sort_unstable();
        sets.dedup();
        // Other tests take turns too.
        assert!(sets.len() >= 4, "{sets:?}");
    }

    #[test]
    fn impossible_sizes_are_refused() {
        assert!(capacity_for(usize::MAX).is_none());
        assert!(Region::allocate(usize::MAX / 2).is_none() && Region::allocate(usize::MAX / 4).is_none());
    }

    #[test]
    fn the_pool_evicts_its_oldest_regions_to_stay_within_its_bounds() {
        let mut pool = Pool::default();
        let mut keep = |capacity, limit| -> Vec<usize> {
            pool.keep(Region::allocate(capacity).unwrap(), limit).iter().map(|old| old.capacity).collect()
        };
        assert_eq!([keep(256, 1024), keep(512, 1024)], [[], []]);
        assert_eq!([keep(2048, 1024), keep(512, 1024)], [[2048], [256]]);
        let evicted: usize = (0..POOL_BLOCKS).map(|_| keep(64, usize::MAX).len()).sum();
        assert_eq!((evicted, pool.bytes), (2, 64 * POOL_BLOCKS));
    }

    #[test]
    fn the_pool_gives_the_closest_fit_and_nothing_twice_as_large() {
        let mut pool = Pool::default();
        for capacity in [640, 512, 768, 1024] {
            pool.keep(Region::allocate(capacity).unwrap(), usize::MAX);
        }
        let taken: Vec<_> = std::iter::from_fn(|| Some(pool.take(512)?.capacity)).collect();
        assert_eq!(taken, [512, 640, 768]);
    }

    #[test]
    fn the_pool_keeps_a_region_only_while_its_user_lives() {
        let (mut pool, living, leaving) = (Pool::default(), Tenant::default(), Tenant::default());
        let region = |capacity, tenant: Option<&Tenant>| {
            let mut region = Region::allocate(capacity).unwrap();
            region.user = tenant.map(|tenant| Arc::downgrade(&tenant.0));
            region
        };
        for (capacity, tenant) in [(64, Some(&living)), (128, Some(&leaving)), (256, None)] {
            assert!(pool.keep(region(capacity, tenant), usize::MAX).is_empty());
        }
        let late = region(512, Some(&leaving));
        drop(leaving);
        assert_eq!((pool.vacate().len(), pool.keep(late, usize::MAX).len(), pool.bytes), (2, 1, 64));
    }

    #[test]
    fn a_shelf_is_bounded() {
        let mut shelf = Shelf::default();
        let mut refuses = |capacity| {
            let mut region = Region::allocate(capacity);
            shelf.keep(&mut region);
            region.is_some()
        };
        assert!(refuses(SMALL + SMALL / 4));
        assert_eq!((0..100).position(|_| refuses(SMALL)), Some(SHELF_BYTES / SMALL));
    }
}
