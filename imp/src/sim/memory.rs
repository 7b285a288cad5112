//! The memory that a launch sees. Every access is checked and counted.
//!
//! An address is the number of a region in its upper 24 bits, and a signed distance in elements in
//! the rest. Region 0 is never live, so null is 0.

use std::collections::VecDeque;

use super::block::{Block, Element, filled};
use super::counters::{Port, Requests};
use super::race::{Access, Clock, Rival};
use super::{Violation, ViolationKind};

const OFFSET_BITS: u32 = 40;
const REGION_BITS: u32 = 64 - OFFSET_BITS;
/// So many regions stay dead before one is reused, so that a stale address is likely to be caught.
const QUARANTINE: usize = 1024;

/// The address at an index from another. One that is absurdly far from its block stays so.
#[inline(always)]
pub(super) fn offset(address: u64, index: u64) -> u64 {
    const FAR: i64 = 1 << (OFFSET_BITS - 1);
    let distance = distance(address, index).clamp(-FAR, FAR - 1);
    address >> OFFSET_BITS << OFFSET_BITS | (distance as u64) << REGION_BITS >> REGION_BITS
}

#[inline(always)]
fn distance(address: u64, index: u64) -> i64 {
    ((address << REGION_BITS) as i64 >> REGION_BITS).wrapping_add(index as i64)
}

#[derive(Clone, Copy, Default)]
pub(super) enum Kind {
    Global,
    Local,
    /// In global memory, but only one thread has its address.
    Arena,
    #[default]
    Scratch,
}

#[derive(Default)]
pub(super) struct Region {
    pub(super) block: Block,
    kind: Kind,
    /// Where it starts in its space, in elements.
    base: u64,
    /// What `race` knows of each element, for memory that threads share.
    history: Box<[u64]>,
}

pub(super) struct Memory<'k> {
    /// A boxed slice is indexed without a call in debug builds. Those from `len` on are unused.
    regions: Box<[Region]>,
    len: usize,
    /// Regions whose blocks are gone, oldest first.
    spare: VecDeque<usize>,
    pub(super) global_clock: Clock,
    pub(super) local_clock: Clock,
    pub(super) requests: Requests<'k>,
    /// Whether the running thread has read global memory.
    pub(super) has_read: bool,
}

impl<'k> Memory<'k> {
    pub(super) fn new(ports: &'k [Port]) -> Self {
        Self {
            regions: Box::new([Region::default()]),
            len: 1,
            spare: VecDeque::new(),
            global_clock: Clock { start: 1, ..Clock::default() },
            local_clock: Clock::default(),
            requests: Requests::new(ports),
            has_read: false,
        }
    }

    /// Adds a block that starts at a byte of its space, and gives its address.
    pub(super) fn add(&mut self, block: Block, kind: Kind, start: u64) -> Result<u64, Violation> {
        let history = if let Kind::Global | Kind::Local = kind { block.count } else { 0 };
        let region = Region { base: start >> block.scale, block, kind, history: filled(0, history)? };
        let number = if self.spare.len() > QUARANTINE { self.spare.pop_front() } else { None };
        let number = number.unwrap_or(self.len);
        if number >> REGION_BITS != 0 {
            return Err(Violation::new(ViolationKind::Unsupported, "a group has too many blocks"));
        }
        if number == self.regions.len() {
            let mut regions = std::mem::take(&mut self.regions).into_vec();
            regions.resize_with(2 * number, Region::default);
            self.regions = regions.into();
        }
        self.len = self.len.max(number + 1);
        self.regions[number] = region;
        Ok((number as u64) << OFFSET_BITS)
    }

    pub(super) fn block(&mut self, address: u64) -> &mut Block {
        &mut self.regions[(address >> OFFSET_BITS) as usize].block
    }

    pub(super) fn region_count(&self) -> usize {
        self.len
    }

    /// Drops the regions from a number on, and makes local memory unwritten.
    pub(super) fn end_group(&mut self, shared: usize) {
        self.regions[shared..self.len].fill_with(Region::default);
        self.len = shared;
        self.spare.clear();
        let local = self.regions[..shared].iter_mut().filter(|region| matches!(region.kind, Kind::Local));
        local.for_each(|region| region.block.forget());
    }

    pub(super) fn release(&mut self, address: u64) {
        self.block(address).free();
        self.spare.push_back((address >> OFFSET_BITS) as usize);
    }

    /// Frees a block of the arena, and gives its size in bytes.
    pub(super) fn free(&mut self, address: u64) -> Result<u64, Violation> {
        let region = &self.regions[(address >> OFFSET_BITS) as usize];
        let bytes = region.block.bytes();
        if matches!(region.kind, Kind::Arena) && region.block.live && distance(address, 0) == 0 {
            self.release(address);
        } else if address != 0 {
            return Err(Violation::new(
                ViolationKind::UseAfterFree,
                "a thread frees a block that it does not own",
            ));
        }
        Ok(bytes)
    }

    pub(super) fn allow_reads(&mut self, address: u64, count: u64) -> Result<(), Violation> {
        if count != 0 {
            let (block, start) = (self.block(address), distance(address, 0));
            block.check_range(start, count)?;
            block.allow_reads(start as u64, count);
        }
        Ok(())
    }

    pub(super) fn load(&mut self, address: u64, index: u64, port: u32) -> Result<u64, Box<Violation>> {
        let (block, position) = self.access(address, index, port, Access::Read)?;
        match block.get(position) {
            Some(bits) => Ok(bits),
            None => Err(block.unwritten(position).into()),
        }
    }

    pub(super) fn take(&mut self, address: u64, index: u64, port: u32) -> Result<Element, Box<Violation>> {
        let (block, position) = self.access(address, index, port, Access::Read)?;
        Ok(block.get(position))
    }

    pub(super) fn put(
        &mut self,
        address: u64,
        index: u64,
        port: u32,
        access: Access,
        element: Element,
    ) -> Result<(), Box<Violation>> {
        let (block, position) = self.access(address, index, port, access)?;
        block.set(position, element);
        Ok(())
    }

    /// Checks and counts an access, and gives the element's block and position.
    #[inline(always)]
    pub(super) fn access(
        &mut self,
        address: u64,
        index: u64,
        port: u32,
        access: Access,
    ) -> Result<(&mut Block, u64), Box<Violation>> {
        let (region, position) =
            (&mut self.regions[(address >> OFFSET_BITS) as usize], distance(address, index) as u64);
        if position >= region.block.count {
            region.block.check_range(position as i64, 1)?;
        }
        let (is_local, recorded) = match region.kind {
            Kind::Scratch => return Ok((&mut region.block, position)),
            Kind::Arena => (false, Ok(())),
            Kind::Global => (false, self.global_clock.record(&mut region.history[position as usize], access)),
            Kind::Local => (true, self.local_clock.record(&mut region.history[position as usize], access)),
        };
        if let Err(rival) = recorded {
            return Err(race(access, is_local, position, rival).into());
        }
        self.has_read |= !is_local && matches!(access, Access::Read | Access::Atomic);
        self.requests.note(port, is_local, region.base + position);
        Ok((&mut region.block, position))
    }
}

#[cold]
fn race(access: Access, is_local: bool, position: u64, rival: Rival) -> Violation {
    let verb = match access {
        Access::Read => "reads",
        Access::Write | Access::Colliding => "writes",
        Access::Atomic => "updates",
    };
    let space = if is_local { "local" } else { "global" };
    let past = if rival.wrote { "wrote" } else { "read" };
    let other = match rival.in_other_group {
        true => format!("which a thread of another group {past}"),
        false => format!("which another thread {past} with no barrier between"),
    };
    Violation::new(
        ViolationKind::Race,
        format!("a thread {verb} index {position} of {space} memory, {other}"),
    )
}
