//! Runs one thread until it ends, fails or reaches a barrier.
//!
//! Tests run this in debug builds, where each call costs, so the common instructions make none.

use kenaz_ir::{ArrayValue, CancelToken, Prim, Scalar, ScalarOp, Value};

use super::block::Block;
use super::bytecode::{Atomic, Code, Inst, Kernel, Rare, Register};
use super::memory::{Kind, Memory, offset};
use super::race::Access;
use super::{Counters, Limits, Violation, ViolationKind};
use crate::device::{Printed, Report, Stop, element_count};
use crate::{Contents, Slot, Space};

/// Where the arena lies among the addresses of global memory.
const ARENA_START: u64 = 1 << 62;
const ARENA_ALIGNMENT: u64 = 16;
const TRIPS_BETWEEN_POLLS: u32 = 1024;

/// What the threads of a launch share.
pub(super) struct Machine<'k> {
    pub(super) kernel: &'k Kernel,
    pub(super) limits: Limits,
    pub(super) memory: Memory<'k>,
    pub(super) report: &'k mut Report,
    pub(super) counters: &'k mut Counters,
    pub(super) token: Option<&'k CancelToken>,
    /// Those of all loops and threads since the last poll.
    pub(super) trips: u32,
    /// That of the launch.
    pub(super) tag: u32,
    pub(super) arena_bytes: u64,
    pub(super) arena_used: u64,
    /// Bytes that the running thread has freed. As on a device, only it can use them again.
    pub(super) arena_freed: u64,
}

/// Why a thread gives way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pause {
    Barrier(Space),
    End,
    /// The report says why.
    Stopped,
}

impl Machine<'_> {
    /// Runs from the instruction at `next`, which is left just past the last one that ran.
    pub(super) fn run(&mut self, registers: &mut [u64], next: &mut usize) -> Result<Pause, Box<Violation>> {
        let code: &[Inst] = &self.kernel.code;
        self.arena_freed = 0;
        let (mut taken, mut iterations) = (None, 0);
        macro_rules! float {
            ($ty:ident, $a:ident $op:tt $b:ident) => {
                $ty::from_bits($a as _) $op $ty::from_bits($b as _)
            };
        }
        loop {
            let inst = &code[*next];
            *next += 1;
            let (a, b, bits) = (registers[inst.a as usize], registers[inst.b as usize], inst.bits);
            macro_rules! jump_if {
                ($test:expr) => {{
                    if $test {
                        *next = inst.c as usize;
                    }
                    continue;
                }};
            }
            macro_rules! put {
                ($access:ident, $element:expr) => {{
                    self.memory.put(a, b, inst.c, Access::$access, $element)?;
                    continue;
                }};
            }
            registers[inst.to as usize] = match inst.code {
                Code::Move => a,
                Code::Add => a.wrapping_add(b) & bits,
                Code::Sub => a.wrapping_sub(b) & bits,
                Code::Mul => a.wrapping_mul(b) & bits,
                Code::Shl => a << (b & inst.c as u64) & bits,
                Code::ShrUnsigned => a >> (b & inst.c as u64),
                Code::ShrI64 => (a as i64 >> (b & inst.c as u64)) as u64,
                Code::Resize => (a ^ b).wrapping_sub(b) & bits,
                Code::And => a & b,
                Code::Or => a | b,
                Code::Xor => a ^ b,
                Code::DivUnsigned | Code::RemUnsigned | Code::DivI64 | Code::RemI64 if b == 0 => {
                    return Err(division_by_zero());
                }
                Code::DivUnsigned => a / b,
                Code::RemUnsigned => a % b,
                Code::DivI64 => (a as i64).wrapping_div(b as i64) as u64,
                Code::RemI64 => (a as i64).wrapping_rem(b as i64) as u64,
                Code::Eq => (a == b) as u64,
                Code::Ne => (a != b) as u64,
                Code::Lt => (a ^ bits < b ^ bits) as u64,
                Code::Le => (a ^ bits <= b ^ bits) as u64,
                Code::Min => choose(a ^ bits < b ^ bits, a, b),
                Code::Max => choose(a ^ bits < b ^ bits, b, a),
                Code::Select => choose(a != 0, b, registers[inst.c as usize]),
                Code::AddF32 => float!(f32, a + b).to_bits() as u64,
                Code::SubF32 => float!(f32, a - b).to_bits() as u64,
                Code::MulF32 => float!(f32, a * b).to_bits() as u64,
                Code::LtF32 => float!(f32, a < b) as u64,
                Code::AddF64 => float!(f64, a + b).to_bits(),
                Code::SubF64 => float!(f64, a - b).to_bits(),
                Code::MulF64 => float!(f64, a * b).to_bits(),
                Code::LtF64 => float!(f64, a < b) as u64,
                Code::Eval(op, prim) => eval(op, prim, [a, b, registers[inst.c as usize]])?,
                Code::Offset => offset(a, b),
                Code::Load => self.memory.load(a, b, inst.c)?,
                Code::Store => put!(Write, Some(registers[inst.to as usize])),
                Code::StoreColliding => put!(Colliding, Some(registers[inst.to as usize])),
                Code::Take => {
                    taken = self.memory.take(a, b, inst.c)?;
                    continue;
                }
                Code::Put => put!(Write, taken),
                Code::PutColliding => put!(Colliding, taken),
                Code::Atomic(op) => {
                    let (block, position) = self.memory.access(a, b, inst.c, Access::Atomic)?;
                    update(block, position, op, registers[bits as usize], registers[inst.to as usize])?
                }
                Code::Jump => jump_if!(true),
                Code::JumpUnless => jump_if!(a == 0),
                Code::EnterFor => jump_if!(a as i64 >= b as i64),
                Code::NextFor | Code::NextWhile if self.trips == TRIPS_BETWEEN_POLLS => {
                    if self.poll() {
                        return Ok(Pause::Stopped);
                    }
                    *next -= 1;
                    continue;
                }
                Code::NextFor => {
                    self.trips += 1;
                    registers[inst.a as usize] = a.wrapping_add(bits);
                    jump_if!(b.wrapping_sub(a) > bits)
                }
                Code::NextWhile if iterations == self.limits.iterations => {
                    let detail = format!("a thread is still in a loop after {iterations} iterations");
                    return Err(Violation::new(ViolationKind::Unsupported, detail).into());
                }
                Code::NextWhile => {
                    self.trips += 1;
                    iterations += 1;
                    jump_if!(true)
                }
                Code::Barrier(space) => return Ok(Pause::Barrier(space)),
                Code::End => return Ok(Pause::End),
                Code::Rare => {
                    self.rare(&self.kernel.rare[inst.c as usize], registers)?;
                    if self.report.stop.is_some() {
                        return Ok(Pause::Stopped);
                    }
                    continue;
                }
            };
        }
    }

    /// Stops the launch if it has been cancelled, and tells whether it has.
    pub(super) fn poll(&mut self) -> bool {
        self.trips = 0;
        self.memory.requests.relieve(self.counters);
        let is_cancelled = self.token.is_some_and(CancelToken::is_cancelled);
        if is_cancelled {
            self.report.stop = Some(Stop::Cancelled);
        }
        is_cancelled
    }

    fn rare(&mut self, rare: &Rare, registers: &mut [u64]) -> Result<(), Box<Violation>> {
        let get = |register: Register| registers[register as usize];
        let all = |list: &[Register]| list.iter().copied().map(get).collect::<Vec<_>>();
        match *rare {
            Rare::Copy { to, from, count, ports: [reading, writing] } => {
                for index in (0..get(count)).take_while(|_| get(to) != get(from)) {
                    let element = self.memory.take(get(from), index, reading)?;
                    self.memory.put(get(to), index, writing, Access::Write, element)?;
                }
            }
            Rare::Scratch { to, prim, count } => {
                let block = Block::new(prim, count.into(), Contents::Unspecified)?;
                registers[to as usize] = self.memory.add(block, Kind::Scratch, 0)?;
            }
            Rare::EndScratch(memory) => self.memory.release(get(memory)),
            Rare::Allocate { to, prim, ref shape, contents, site } => {
                let count = element_count(&extents(&all(shape))?);
                let bytes = (count as u64).saturating_mul(prim.bytes() as u64);
                let reused = bytes.min(self.arena_freed);
                self.arena_freed -= reused;
                let end = self.arena_used.saturating_add(bytes - reused);
                if end > self.arena_bytes {
                    self.report.stop = Some(Stop::ArenaFull { site, count, wanted: end, tag: self.tag });
                } else {
                    let start =
                        std::mem::replace(&mut self.arena_used, end.next_multiple_of(ARENA_ALIGNMENT));
                    let block = Block::new(prim, count as u64, contents)?;
                    registers[to as usize] = self.memory.add(block, Kind::Arena, ARENA_START + start)?;
                }
            }
            Rare::Free(memory) => self.arena_freed += self.memory.free(get(memory))?,
            Rare::AllowReads { memory, count } => self.memory.allow_reads(get(memory), get(count))?,
            Rare::Fail(site, ref values) => {
                self.report.stop = Some(Stop::Failed { site, values: all(values) })
            }
            Rare::Print { site, ref slots, ref words, port } => {
                let values = self.printed(slots, &all(words), port)?;
                if self.report.prints.len() < self.limits.printed_lines {
                    self.report.prints.push(Printed { site, values });
                } else {
                    self.report.lost_prints += 1;
                }
            }
        }
        Ok(())
    }

    /// The slots have consecutive ports.
    fn printed(
        &mut self,
        slots: &[Slot],
        mut words: &[u64],
        first_port: u32,
    ) -> Result<Vec<Value>, Box<Violation>> {
        let value = |(&Slot { prim, rank }, port)| {
            let (first, shape) = (words[0], extents(&words[1..=rank])?);
            words = &words[1 + rank..];
            if rank == 0 {
                return Ok(Value::Scalar(Scalar::from_bits(prim, first)));
            }
            let element =
                |index| self.memory.load(first, index, port).map(|bits| Scalar::from_bits(prim, bits));
            let elements: Vec<_> =
                (0..element_count(&shape) as u64).map(element).collect::<Result<_, _>>()?;
            Ok(Value::Array(ArrayValue::new(prim, shape, elements)))
        };
        slots.iter().zip(first_port..).map(value).collect()
    }
}

#[inline(always)]
fn choose(test: bool, yes: u64, no: u64) -> u64 {
    if test { yes } else { no }
}

fn eval(op: ScalarOp, prim: Prim, [a, b, c]: [u64; 3]) -> Result<u64, Box<Violation>> {
    let operands = [Scalar::from_bits(prim, a), Scalar::from_bits(prim, b), Scalar::from_bits(prim, c)];
    op.eval(&operands[..op.arity()]).map(Scalar::bits).ok_or_else(division_by_zero)
}

/// Applies an atomic, and gives the old value.
fn update(
    block: &mut Block,
    position: u64,
    op: Atomic,
    value: u64,
    expected: u64,
) -> Result<u64, Box<Violation>> {
    let old = block.get(position).ok_or_else(|| block.unwritten(position))?;
    let top = 1_u64 << ((8 << block.scale) - 1);
    let is_less = |signed| old ^ choose(signed, top, 0) < value ^ choose(signed, top, 0);
    let new = match op {
        Atomic::Add => old.wrapping_add(value) & (top | (top - 1)),
        Atomic::Min { signed } => choose(is_less(signed), old, value),
        Atomic::Max { signed } => choose(is_less(signed), value, old),
        Atomic::And => old & value,
        Atomic::Or => old | value,
        Atomic::Xor => old ^ value,
        Atomic::Exchange => value,
        Atomic::CompareExchange => choose(old == expected, value, old),
    };
    block.set(position, Some(new));
    Ok(old)
}

fn extents(words: &[u64]) -> Result<Vec<usize>, Violation> {
    let negative = |_| Violation::new(ViolationKind::OutOfRange, "an extent is negative");
    words.iter().map(|&word| usize::try_from(word as i64).map_err(negative)).collect()
}

#[cold]
fn division_by_zero() -> Box<Violation> {
    Violation::new(ViolationKind::DivisionByZero, "no check guards the divisor").into()
}
