//! What code for a device has beyond code for the CPU.
//!
//! Note [Device code]
//!
//! Host code for a device sees only device memory. Its launches, stores and copies are queued and
//! take effect in order, and only a load waits. A kernel is a *map kernel*, run by
//! [`Instr::Launch`](crate::Instr::Launch), whose threads never meet, or a *general kernel*, run by
//! [`DeviceOp::Dispatch`], whose threads come in groups that share local memory and barriers.
//! Groups run in any order, and none may wait for another.
//!
//! Two threads *race* if they access one element, at least one writes it, and no barrier of their
//! group that covers the element's [`Space`] comes between. Two atomics do not race, and neither do
//! two [colliding](crate::StoreHint::Colliding) stores. A program with a race has no meaning.
//!
//! In a kernel, `Allocate` takes from an arena. When that is full the host launches the kernel
//! again with a larger one, so such a kernel must give the same results when it is repeated. `Fail`
//! ends the thread, which is excused from later barriers, and makes later kernels do nothing.

use std::fmt;

use crate::{Expr, Kernel, Var};

/// An instruction that only a device has. See Note [Device code].
#[derive(Clone, Copy, Debug)]
pub enum DeviceOp<'a> {
    /// Host code only: runs a general kernel.
    Dispatch {
        /// It has a [`Group`].
        kernel: &'a Kernel<'a>,
        /// The number of groups along each dimension. If one is not positive, nothing runs.
        groups: [Expr<'a>; 3],
    },
    /// Host code only: transposes each of `count` row-major matrices that lie one after another.
    Transpose {
        /// The address written, which gives the element type and the offset.
        to: Expr<'a>,
        /// The address read. The two ranges do not overlap.
        from: Expr<'a>,
        /// The number of matrices.
        count: Expr<'a>,
        /// The outer extent of a matrix that is read.
        rows: Expr<'a>,
        /// Its inner extent.
        columns: Expr<'a>,
    },
    /// Host code only: tests `size <= value`. Unlike a plain comparison, it shows a tuner what a
    /// threshold decides. The CPU has it too.
    CmpSizeLe {
        /// A `bool`, declared by the statement.
        result: Var,
        /// The threshold.
        size: SizeId,
        /// An `i64`.
        value: Expr<'a>,
    },
    /// General kernels only: waits until each thread of the group is at this statement, and lets
    /// them see what the others wrote to a space.
    Barrier(Space),
    /// Kernels only: makes this thread's earlier atomics on a space take effect before its later
    /// ones. It waits for no other thread, and so prevents no race.
    Fence(Space),
    /// Kernels only: updates an element of global or local memory in one step.
    Atomic {
        /// Declared by the statement: what the element held before.
        old: Var,
        /// How the element and `value` combine.
        op: AtomicOp<'a>,
        /// The address of 32 or 64-bit integers. The two exchanges also take floats, as bits.
        memory: Var,
        /// The distance from it.
        index: Expr<'a>,
        /// Of the element's type.
        value: Expr<'a>,
    },
    /// Says that elements may be read before they are written, because any values will do. It
    /// makes no code. Without it the simulator reports such a read.
    AllowReads {
        /// The address of the first.
        memory: Expr<'a>,
        /// How many there are.
        count: Expr<'a>,
    },
}

/// The memory that a barrier or a fence covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The group's local memory.
    Local,
    /// Global memory, and local memory too.
    Global,
}

/// What [`DeviceOp::Atomic`] writes. The signed and unsigned forms go by the bits, whatever the
/// sign of the element's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp<'a> {
    /// The wrapping sum.
    Add,
    /// The lesser, as signed integers.
    SignedMin,
    /// The greater, as signed integers.
    SignedMax,
    /// The lesser, as unsigned integers.
    UnsignedMin,
    /// The greater, as unsigned integers.
    UnsignedMax,
    /// The bitwise and.
    And,
    /// The bitwise or.
    Or,
    /// The bitwise exclusive or.
    Xor,
    /// The value.
    Exchange,
    /// The value if the element has the bits of this one, and otherwise nothing. It never fails
    /// spuriously, so the old value tells which happened.
    CompareExchange(Expr<'a>),
}

impl AtomicOp<'_> {
    /// The name in printed code.
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::SignedMin => "signed_min",
            Self::SignedMax => "signed_max",
            Self::UnsignedMin => "unsigned_min",
            Self::UnsignedMax => "unsigned_max",
            Self::And => "and",
            Self::Or => "or",
            Self::Xor => "xor",
            Self::Exchange => "exchange",
            Self::CompareExchange(_) => "compare_exchange",
        }
    }
}

/// An `i64` that a device knows. A dimension is 0, 1 or 2, and 0 varies fastest among threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeviceQuery {
    /// The value of a named size, which is fixed for a call. The CPU has it too.
    GetSize(SizeId),
    /// Host code only: the greatest value that the device allows a size of this class.
    GetSizeMax(SizeClass),
    /// General kernels only: the position of the thread's group.
    GroupId(u8),
    /// General kernels only: the position of the thread in its group.
    LocalId(u8),
    /// General kernels only: `GroupId * LocalSize + LocalId`.
    GlobalId(u8),
    /// General kernels only: the extent of a group.
    LocalSize(u8),
    /// General kernels only: the number of groups times `LocalSize`.
    GlobalSize(u8),
    /// Kernels only: how many neighbouring threads are certain to run in lockstep. It is 1 on a
    /// device that promises nothing.
    LockstepWidth,
}

/// The groups of a general kernel. Its expressions are `i64` values that the host evaluates at
/// each launch. A device may compile the kernel anew for each set of values, so prefer constants
/// and named sizes to values that vary.
#[derive(Clone, Copy, Debug)]
pub struct Group<'a> {
    /// The number of threads along each dimension. Each is positive.
    pub size: [Expr<'a>; 3],
    /// The blocks that the threads of a group share.
    pub local: &'a [LocalMemory<'a>],
}

/// A block of local memory. Each group has its own, which starts with unspecified contents.
#[derive(Clone, Copy, Debug)]
pub struct LocalMemory<'a> {
    /// Its address, declared by the kernel.
    pub memory: Var,
    /// The number of elements.
    pub count: Expr<'a>,
}

/// A position in [`Program::sizes`](crate::Program::sizes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SizeId(pub usize);

/// A number that may be tuned without changing what a program computes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedSize {
    /// Unique in the program.
    pub name: String,
    /// What it is for.
    pub class: SizeClass,
    /// Its value unless it is overridden, or lowered to the device's maximum. With none, the
    /// device chooses.
    pub default: Option<i64>,
}

/// What a [`NamedSize`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SizeClass {
    /// The amount of work at which one version of some code gives way to another.
    Threshold,
    /// The number of threads in a group.
    GroupSize,
    /// The number of groups in a launch.
    GroupCount,
    /// The side of a square tile.
    Tile,
    /// The bytes of a group's local memory, in which an element takes at least four.
    LocalBytes,
}

impl fmt::Display for SizeClass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Threshold => "threshold",
            Self::GroupSize => "group_size",
            Self::GroupCount => "group_count",
            Self::Tile => "tile",
            Self::LocalBytes => "local_bytes",
        })
    }
}

impl From<DeviceQuery> for Expr<'_> {
    fn from(query: DeviceQuery) -> Self {
        Self::Query(crate::Query::Device(query))
    }
}
