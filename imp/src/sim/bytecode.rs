//! The form in which kernels run: a flat list of instructions on registers of 64 bits.
//!
//! A register holds a scalar's bits extended with zeros, or an address as `memory` encodes it.
//! Constants and arguments have registers too, which nothing writes.

use kenaz_ir::{Prim, ScalarOp, Span};

use super::counters::Port;
use crate::{Contents, SiteId, Slot, Space};

pub(super) type Register = u32;

/// The registers that each launch sets. Each id and size starts a run of one a dimension.
pub(super) mod fixed {
    use super::Register;

    pub(in crate::sim) const ZERO: Register = 0;
    pub(in crate::sim) const THREAD: Register = 1;
    pub(in crate::sim) const GROUP_ID: Register = 2;
    pub(in crate::sim) const LOCAL_ID: Register = 5;
    pub(in crate::sim) const GLOBAL_ID: Register = 8;
    pub(in crate::sim) const LOCAL_SIZE: Register = 11;
    pub(in crate::sim) const GLOBAL_SIZE: Register = 14;
    /// The arguments start here, and the addresses of local memory follow them.
    pub(in crate::sim) const ARGS: Register = 17;
}

/// A kernel that the simulator has compiled.
#[derive(Debug, Default)]
pub struct Kernel {
    pub(super) name: String,
    pub(super) code: Vec<Inst>,
    /// For each instruction.
    pub(super) spans: Vec<Span>,
    /// The registers at the start, with the constants in place.
    pub(super) registers: Vec<u64>,
    pub(super) rare: Vec<Rare>,
    pub(super) ports: Vec<Port>,
    pub(super) local: Vec<Prim>,
    pub(super) has_barrier: bool,
}

/// An instruction. `a` and `b` are always registers, and [`Code`] says what the rest are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Inst {
    pub(super) code: Code,
    pub(super) to: Register,
    pub(super) a: Register,
    pub(super) b: Register,
    pub(super) c: u32,
    pub(super) bits: u64,
}

/// What an instruction does. Most write their result to `to`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Code {
    Move,
    // `bits` has a one for each bit of the type.
    Add,
    Sub,
    Mul,
    /// `c` is one less than the width, as for the other shifts.
    Shl,
    ShrUnsigned,
    ShrI64,
    /// A cast between integers, where `b` holds the operand's sign bit, or 0.
    Resize,
    And,
    Or,
    Xor,
    DivUnsigned,
    RemUnsigned,
    DivI64,
    RemI64,
    Eq,
    Ne,
    // `bits` is the sign bit, or 0. Flipping it makes a signed comparison unsigned.
    Lt,
    Le,
    Min,
    Max,
    /// `b` if `a` is true, and otherwise register `c`.
    Select,
    AddF32,
    SubF32,
    MulF32,
    LtF32,
    AddF64,
    SubF64,
    MulF64,
    LtF64,
    /// Any operation, on operands of a type. A third is register `c`.
    Eval(ScalarOp, Prim),
    // `a` is an address, `b` an index and `c` a port.
    Offset,
    Load,
    /// Writes register `to`.
    Store,
    StoreColliding,
    /// Loads an element, written or not, for the next `Put`.
    Take,
    Put,
    PutColliding,
    /// The value is register `bits`, and the expected one is in `to` beforehand.
    Atomic(Atomic),
    // `c` is the position to go to.
    Jump,
    JumpUnless,
    /// Jumps unless `a < b`, as `i64`.
    EnterFor,
    /// Adds `bits` to `a`, and jumps if it is still below `b`.
    NextFor,
    NextWhile,
    Barrier(Space),
    End,
    /// `c` is a position in [`Kernel::rare`].
    Rare,
}

/// An [`AtomicOp`](crate::AtomicOp) without its operand.
#[derive(Clone, Copy, Debug)]
pub(super) enum Atomic {
    Add,
    Min { signed: bool },
    Max { signed: bool },
    And,
    Or,
    Xor,
    Exchange,
    CompareExchange,
}

/// An instruction whose speed does not matter, or whose operands are many.
#[derive(Debug)]
pub(super) enum Rare {
    Copy { to: Register, from: Register, count: Register, ports: [u32; 2] },
    Scratch { to: Register, prim: Prim, count: u32 },
    EndScratch(Register),
    Allocate { to: Register, prim: Prim, shape: Vec<Register>, contents: Contents, site: SiteId },
    Free(Register),
    AllowReads { memory: Register, count: Register },
    Fail(SiteId, Vec<Register>),
    Print { site: SiteId, slots: Vec<Slot>, words: Vec<Register>, port: u32 },
}
