//! A [`Device`] that runs kernels one thread at a time, checks them, and counts what they do.
//!
//! A software driver hides races and says nothing about speed. The simulator reports each
//! [`Violation`] whatever order the threads happen to run in, and its [`Counters`] model the memory
//! system of a GPU. Groups, the warps of a group and the threads of a warp run in seeded random
//! orders, so a program whose result depends on the order of its atomics shows it.
//!
//! A thread runs until it ends or reaches a barrier, and a launch ends at its first failure.

mod block;
mod bytecode;
mod compile;
mod counters;
mod execute;
mod launch;
mod memory;
mod race;
mod violation;

use kenaz_ir::{CancelToken, Prim};

use self::block::Block;
pub use self::block::Buffer;
pub use self::bytecode::Kernel;
pub use self::counters::Counters;
pub use self::violation::{Violation, ViolationKind};
use crate::device::{Device, Launch, Report};
use crate::{Contents, Program, SizeClass};

/// A simulated GPU. Its buffers and kernels work with any other simulator too.
#[derive(Debug)]
pub struct Simulator {
    limits: Limits,
    order: fastrand::Rng,
    counters: Counters,
    report: Report,
    arena_bytes: u64,
    /// Whether a real device would have work in its queue.
    busy: bool,
    token: Option<CancelToken>,
}

/// What the simulated device can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most threads in a group.
    pub group_size: u32,
    /// The most bytes of local memory for a group.
    pub local_bytes: u64,
    /// The most elements in a block.
    pub block_elements: u64,
    /// The largest arena, in bytes.
    pub arena_bytes: u64,
    /// The most lines that kernels can print between two waits.
    pub printed_lines: usize,
    /// The most `While` iterations of a thread between barriers. It ends a wait for another
    /// thread, which would never end here.
    pub iterations: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            group_size: 1024,
            local_bytes: 48 << 10,
            block_elements: 1 << 28,
            arena_bytes: 256 << 20,
            printed_lines: 1 << 16,
            iterations: 1 << 32,
        }
    }
}

impl Simulator {
    /// A simulator whose orders of threads follow from `seed`.
    pub fn new(seed: u64) -> Self {
        Self::with_limits(seed, Limits::default())
    }

    /// Like [`new`](Self::new), with other limits.
    pub fn with_limits(seed: u64, limits: Limits) -> Self {
        let (order, counters, report) =
            (fastrand::Rng::with_seed(seed), Counters::default(), Report::default());
        Self { limits, order, counters, report, arena_bytes: 0, busy: false, token: None }
    }

    /// What it has done since it was made, or since [`take_counters`](Self::take_counters).
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Gives the counters, and starts them again from 0.
    pub fn take_counters(&mut self) -> Counters {
        std::mem::take(&mut self.counters)
    }
}

impl Device for Simulator {
    type Buffer = Buffer;
    type Kernel = Kernel;
    type Error = Violation;

    fn default_size(&self, class: SizeClass) -> i64 {
        match class {
            SizeClass::Threshold => 1 << 15,
            SizeClass::GroupSize | SizeClass::GroupCount => 256,
            SizeClass::Tile => 16,
            SizeClass::LocalBytes => self.max_size(class),
        }
    }

    fn max_size(&self, class: SizeClass) -> i64 {
        match class {
            SizeClass::Threshold => i64::MAX,
            SizeClass::GroupSize => self.limits.group_size.into(),
            SizeClass::GroupCount => 65_535,
            SizeClass::Tile => self.limits.group_size.isqrt().into(),
            SizeClass::LocalBytes => self.limits.local_bytes.try_into().unwrap_or(i64::MAX),
        }
    }

    fn compile(&mut self, program: &Program, kernel: &crate::Kernel) -> Result<Kernel, Violation> {
        compile::compile(program, kernel)
    }

    fn allocate(&mut self, prim: Prim, count: u64, contents: Contents) -> Result<Option<Buffer>, Violation> {
        if count > self.limits.block_elements {
            return Ok(None);
        }
        let block = Block::new(prim, count, contents).ok();
        Ok(block.map(Buffer::new).inspect(|_| self.counters.allocations += 1))
    }

    fn free(&mut self, buffer: Buffer) {
        self.counters.frees += 1;
        buffer.lock().free();
    }

    fn write(&mut self, to: &Buffer, offset: u64, bytes: &[u8]) -> Result<(), Violation> {
        self.busy = true;
        to.lock().write_bytes(offset, bytes)
    }

    fn copy(&mut self, to: (&Buffer, u64), from: (&Buffer, u64), count: u64) -> Result<(), Violation> {
        self.busy = true;
        let elements = from.0.lock().excerpt(from.1, count)?;
        self.counters.bytes_read += elements.bytes();
        self.counters.bytes_written += elements.bytes();
        to.0.lock().paste(to.1, &elements)
    }

    fn allow_reads(&mut self, buffer: &Buffer, offset: u64, count: u64) {
        buffer.lock().allow_reads(offset, count);
    }

    fn reserve_arena(&mut self, bytes: u64) -> Result<Option<u64>, Violation> {
        Ok((bytes <= self.limits.arena_bytes).then(|| {
            self.arena_bytes = self.arena_bytes.max(bytes);
            self.arena_bytes
        }))
    }

    fn obey(&mut self, token: Option<&CancelToken>) {
        self.token = token.cloned();
    }

    fn launch(&mut self, kernel: &Kernel, launch: Launch<'_, Buffer>) -> Result<(), Violation> {
        self.busy = true;
        self.counters.launches += 1;
        if self.report.stop.is_some() { Ok(()) } else { launch::launch(self, kernel, &launch) }
    }

    fn wait(&mut self) -> Result<Report, Violation> {
        self.counters.waits += u64::from(std::mem::take(&mut self.busy));
        Ok(std::mem::take(&mut self.report))
    }

    fn read(&mut self, from: &Buffer, offset: u64, bytes: &mut [u8]) -> Result<Report, Violation> {
        let report = self.wait()?;
        if report.stop.is_none() {
            from.lock().read_bytes(offset, bytes)?;
        }
        Ok(report)
    }
}
