//! What the host asks of a device.

use kenaz_ir::{CancelToken, Prim, Value};

use crate::{Contents, Kernel, Program, SiteId, SizeClass};

/// Memory, and a queue of work on it. Work takes effect in the order in which it was asked for,
/// and only [`read`](Self::read) and [`wait`](Self::wait) need wait for it.
///
/// Offsets and counts are in elements of the buffer's type, and bytes are little-endian. The host
/// checks the ranges of writes, reads and copies, and asks for none that is empty.
pub trait Device {
    /// A handle to a block of elements of one type. Clones name the same block. Dropping the last
    /// must release the block, whether or not it was [freed](Self::free).
    type Buffer: Clone;
    /// A kernel in the form that the device runs.
    type Kernel;
    /// A fault of the device, as opposed to a failure of the program.
    type Error;

    /// The value for a size of this class that has no default of its own.
    fn default_size(&self, class: SizeClass) -> i64;

    /// The greatest value that a size of this class may have.
    fn max_size(&self, class: SizeClass) -> i64;

    /// Prepares a kernel of `program`. It is asked once for each distinct kernel.
    fn compile(&mut self, program: &Program, kernel: &Kernel) -> Result<Self::Kernel, Self::Error>;

    /// A block of `count` elements, which may be 0. It is `None` if memory is exhausted, which
    /// the host reports as a failure at the allocation's source line.
    fn allocate(
        &mut self,
        prim: Prim,
        count: u64,
        contents: Contents,
    ) -> Result<Option<Self::Buffer>, Self::Error>;

    /// Gives up a block. Work that is already queued may still use it.
    fn free(&mut self, buffer: Self::Buffer);

    /// Queues a write of whole elements.
    fn write(&mut self, to: &Self::Buffer, offset: u64, bytes: &[u8]) -> Result<(), Self::Error>;

    /// Queues a copy between buffers of one type. They may be the same buffer, but the ranges do
    /// not overlap.
    fn copy(
        &mut self,
        to: (&Self::Buffer, u64),
        from: (&Self::Buffer, u64),
        count: u64,
    ) -> Result<(), Self::Error>;

    /// Notes a [`DeviceOp::AllowReads`](crate::DeviceOp::AllowReads) of host code.
    fn allow_reads(&mut self, _buffer: &Self::Buffer, _offset: u64, _count: u64) {}

    /// Makes the arena hold at least `bytes` for later launches, and gives its size, or `None` if
    /// it cannot be that large. The host calls it before it launches a kernel that allocates.
    /// Each launch starts with the whole arena free.
    fn reserve_arena(&mut self, bytes: u64) -> Result<Option<u64>, Self::Error>;

    /// Names the token of the launches that follow. A device that can stop a running kernel does so once
    /// it is cancelled, and reports [`Stop::Cancelled`].
    fn obey(&mut self, _token: Option<&CancelToken>) {}

    /// Queues a kernel, which has at least one thread. It does nothing if an earlier one has
    /// [stopped](Stop) since the last wait.
    fn launch(&mut self, kernel: &Self::Kernel, launch: Launch<'_, Self::Buffer>) -> Result<(), Self::Error>;

    /// Finishes the queued work, and gives what kernels have reported since the last wait. The
    /// device then forgets that, and runs kernels again.
    fn wait(&mut self) -> Result<Report, Self::Error>;

    /// Like [`wait`](Self::wait), and in the same trip fills `bytes` with whole elements. If the
    /// report has a stop, they may be anything.
    fn read(&mut self, from: &Self::Buffer, offset: u64, bytes: &mut [u8]) -> Result<Report, Self::Error>;
}

/// One run of a kernel.
#[derive(Debug)]
pub struct Launch<'l, B> {
    /// The threads.
    pub grid: Grid,
    /// A value for each of [`Kernel::all_uses`], in order.
    pub args: &'l [Arg<'l, B>],
    /// The number of elements in each block of [`Group::local`](crate::Group::local).
    pub local: &'l [u64],
    /// Any number, which comes back if this launch finds the [arena full](Stop::ArenaFull).
    pub tag: u32,
}

/// The threads of a launch. No number in it is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grid {
    /// A map kernel's. The device groups them as it likes, and runs none past the last.
    Map {
        /// How many there are.
        threads: u64,
    },
    /// A general kernel's.
    Groups {
        /// The number of groups along each dimension, which may exceed the hardware's limit.
        count: [u64; 3],
        /// The extents of a group, whose product is within the maximum for a group size.
        size: [u32; 3],
    },
}

/// The value of a [`Use`](crate::Use).
#[derive(Debug)]
pub enum Arg<'l, B> {
    /// A scalar, or a named size as an `i64`.
    Scalar(kenaz_ir::Scalar),
    /// An address. Several arguments may point into one buffer.
    Memory {
        /// The block.
        buffer: &'l B,
        /// The distance from its start. It may be out of range, if the kernel's accesses are not.
        offset: i64,
    },
    /// The address of nothing, or of a block that has been freed.
    Null,
}

/// What kernels have to tell the host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Why a thread stopped, if any did. Of several, it is any one from the first such kernel.
    pub stop: Option<Stop>,
    /// What they printed, with each thread's lines in order.
    pub prints: Vec<Printed>,
    /// How many more lines the log had no room for.
    pub lost_prints: u64,
}

/// Why a thread stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It ran an [`Instr::Fail`](crate::Instr::Fail).
    Failed {
        /// The statement's site.
        site: SiteId,
        /// The bits of its values. Any beyond the number that the site has are ignored.
        values: Vec<u64>,
    },
    /// An [`Instr::Allocate`](crate::Instr::Allocate) did not fit in the arena.
    ArenaFull {
        /// The statement's site.
        site: SiteId,
        /// The number of elements that it asked for, or `i64::MAX` if that overflows.
        count: i64,
        /// An estimate of the bytes that the launch needs, or 0. The host at least doubles the arena.
        wanted: u64,
        /// That of the [`Launch`].
        tag: u32,
    },
    /// The token that the device [obeys](Device::obey) was cancelled.
    Cancelled,
}

/// A run of an [`Instr::Print`](crate::Instr::Print) in a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Printed {
    /// The statement's site.
    pub site: SiteId,
    /// A value for each of its slots.
    pub values: Vec<Value>,
}
