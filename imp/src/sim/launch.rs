//! Runs the threads of a launch, in a random order that keeps to its barriers.
//!
//! A map kernel's threads run as groups of one warp.

use std::mem;

use kenaz_ir::Prim;

use super::block::{Block, Buffer};
use super::bytecode::{Kernel, Register, fixed};
use super::counters::WARP;
use super::execute::{Machine, Pause};
use super::memory::{Kind, Memory, offset};
use super::race::{Clock, STAMPS};
use super::{Simulator, Violation, ViolationKind};
use crate::device::{Arg, Grid, Launch, Stop};
use crate::{Contents, Space};

/// The bytes between the starts of buffers, for the counters.
const BUFFER_SPACING: u64 = 1 << 40;

pub(super) fn launch(
    simulator: &mut Simulator,
    kernel: &Kernel,
    launch: &Launch<Buffer>,
) -> Result<(), Violation> {
    let Simulator { limits, order, counters, report, arena_bytes, busy: _, token } = simulator;
    let memory = Memory::new(&kernel.ports);
    let machine = Machine {
        kernel,
        limits: *limits,
        memory,
        report,
        counters,
        token: token.as_ref(),
        trips: 0,
        tag: launch.tag,
        arena_bytes: *arena_bytes,
        arena_used: 0,
        arena_freed: 0,
    };
    let mut schedule = Schedule { machine, order, grid: launch.grid, next_stamp: 1 };

    // Simulators on other threads may share buffers, so all lock them in one order.
    let mut buffers: Vec<_> = launch.args.iter().filter_map(buffer_of).collect();
    buffers.sort_by_key(|buffer| buffer.identity());
    buffers.dedup_by_key(|buffer| buffer.identity());
    let mut guards: Vec<_> = buffers.iter().map(|buffer| buffer.lock()).collect();
    let mut addresses = Vec::new();
    // Each block stays in its buffer until nothing can fail before it is put back.
    for (guard, number) in guards.iter().zip(0..) {
        addresses.push(schedule.machine.memory.add(
            guard.outline(),
            Kind::Global,
            number * BUFFER_SPACING,
        )?);
    }
    for (guard, &address) in guards.iter_mut().zip(&addresses) {
        *schedule.machine.memory.block(address) = mem::take(guard);
    }
    let args = launch.args.iter().map(|arg| match *arg {
        Arg::Scalar(value) => value.bits(),
        Arg::Null => 0,
        Arg::Memory { buffer, offset: distance } => {
            let position = buffers.partition_point(|other| other.identity() < buffer.identity());
            offset(addresses[position], distance as u64)
        }
    });
    let outcome = schedule.run(args.collect(), launch.local);
    for (guard, &address) in guards.iter_mut().zip(&addresses) {
        **guard = mem::take(schedule.machine.memory.block(address));
    }
    outcome.map_err(|violation| Violation { kernel: Some(kernel.name.clone()), ..violation })
}

fn buffer_of<'l>(arg: &Arg<'l, Buffer>) -> Option<&'l Buffer> {
    if let Arg::Memory { buffer, .. } = *arg { Some(buffer) } else { None }
}

struct Schedule<'k> {
    machine: Machine<'k>,
    order: &'k mut fastrand::Rng,
    grid: Grid,
    next_stamp: u64,
}

/// The threads of the running group.
struct Threads {
    /// The number of the first.
    first: u64,
    count: usize,
    /// One set for each thread, or just one if no thread pauses.
    registers: Box<[u64]>,
    has_read: Box<[bool]>,
}

impl Schedule<'_> {
    fn run(&mut self, mut args: Vec<u64>, local: &[u64]) -> Result<(), Violation> {
        args.extend(self.add_local(local)?);
        let kernel = self.machine.kernel;
        let mut registers = kernel.registers.clone();
        registers[fixed::ARGS as usize..][..args.len()].copy_from_slice(&args);
        let (total, group_size) = match self.grid {
            Grid::Map { threads } => (threads, WARP as u64),
            Grid::Groups { count, size } => {
                let size = size.map(u64::from);
                set(&mut registers, fixed::LOCAL_SIZE, size);
                set(
                    &mut registers,
                    fixed::GLOBAL_SIZE,
                    [0, 1, 2].map(|axis| count[axis].saturating_mul(size[axis])),
                );
                let group_size = size.iter().product();
                (count.into_iter().fold(group_size, u64::saturating_mul), group_size)
            }
        };
        if total >= STAMPS {
            return Err(too_long());
        }
        let registers = registers.repeat(if kernel.has_barrier { group_size as usize } else { 1 }).into();
        let mut threads =
            Threads { first: 0, count: 0, registers, has_read: vec![false; group_size as usize].into() };
        let shared = self.machine.memory.region_count();
        let groups = self.shuffled(total.div_ceil(group_size) as usize);
        for (done, &group) in groups.iter().enumerate() {
            if self.machine.poll() {
                break;
            }
            threads.first = group as u64 * group_size;
            threads.count = group_size.min(total - threads.first) as usize;
            self.group(&mut threads)?;
            self.machine.counters.threads += threads.count as u64;
            self.machine.counters.threads_that_read +=
                threads.has_read.iter_mut().map(|read| u64::from(mem::take(read))).sum::<u64>();
            self.machine.memory.end_group(shared);
            if let Some(stop) = &mut self.machine.report.stop {
                if let Stop::ArenaFull { wanted, .. } = stop {
                    *wanted = wanted.saturating_mul((groups.len() / (done + 1)) as u64);
                }
                break;
            }
        }
        Ok(())
    }

    /// Gives the addresses of the blocks of local memory.
    fn add_local(&mut self, counts: &[u64]) -> Result<Vec<u64>, Violation> {
        let Machine { kernel, limits, memory, .. } = &mut self.machine;
        let mut bytes = 0_u64;
        let add = |(&prim, &count): (&Prim, &u64)| {
            let start = bytes.next_multiple_of(8);
            bytes = start.saturating_add(count.saturating_mul(prim.bytes() as u64));
            if bytes > limits.local_bytes {
                let detail = format!("a group has more than {} bytes of local memory", limits.local_bytes);
                return Err(Violation::new(ViolationKind::Unsupported, detail));
            }
            memory.add(Block::new(prim, count, Contents::Unspecified)?, Kind::Local, start)
        };
        kernel.local.iter().zip(counts).map(add).collect()
    }

    fn group(&mut self, threads: &mut Threads) -> Result<(), Violation> {
        let memory = &mut self.machine.memory;
        (memory.global_clock.group, memory.local_clock.group) = (self.next_stamp, self.next_stamp);
        memory.local_clock.start = self.next_stamp;
        let (mut resume, mut space) = (0, Space::Global);
        loop {
            self.start_epoch(space, threads.count)?;
            match self.epoch(threads, resume)? {
                (Pause::Barrier(covered), next) => (resume, space) = (next, covered),
                (Pause::End | Pause::Stopped, _) => return Ok(()),
            }
        }
    }

    fn start_epoch(&mut self, space: Space, threads: usize) -> Result<(), Violation> {
        let (epoch, several) = (self.next_stamp, self.next_stamp + threads as u64);
        self.next_stamp = several + 1;
        let memory = &mut self.machine.memory;
        memory.local_clock = Clock { epoch, several, ..memory.local_clock };
        if space == Space::Global {
            memory.global_clock = Clock { epoch, several, ..memory.global_clock };
        }
        if several < STAMPS { Ok(()) } else { Err(too_long()) }
    }

    /// Runs each thread from one instruction until it pauses, and says where all of them did.
    fn epoch(&mut self, threads: &mut Threads, resume: usize) -> Result<(Pause, usize), Violation> {
        let kernel = self.machine.kernel;
        let (len, mut agreed) = (kernel.registers.len(), None);
        for warp in self.shuffled(threads.count.div_ceil(WARP)) {
            // Multiplying by an odd number and adding permutes the lanes, at less cost than a shuffle.
            let (stride, shift) = (self.order.usize(..WARP) | 1, self.order.usize(..WARP));
            for lane in 0..WARP {
                let thread = warp * WARP + (lane * stride + shift) % WARP;
                if thread >= threads.count {
                    continue;
                }
                let start = if kernel.has_barrier { thread * len } else { 0 };
                let registers = &mut threads.registers[start..start + len];
                if resume == 0 {
                    self.identify(registers, threads.first + thread as u64);
                }
                let memory = &mut self.machine.memory;
                memory.global_clock.now = memory.global_clock.epoch + thread as u64;
                memory.local_clock.now = memory.local_clock.epoch + thread as u64;
                memory.requests.next_thread();
                let mut next = resume;
                let outcome = self.machine.run(registers, &mut next);
                threads.has_read[thread] |= mem::take(&mut self.machine.memory.has_read);
                let pause = match outcome {
                    Ok(Pause::Stopped) => return Ok((Pause::Stopped, next)),
                    Ok(pause) => pause,
                    Err(violation) => {
                        let detail =
                            format!("{} (thread {})", violation.detail, threads.first + thread as u64);
                        return Err(Violation { detail, span: kernel.spans[next - 1], ..*violation });
                    }
                };
                match agreed {
                    None => agreed = Some((pause, next)),
                    Some((_, position)) if position == next => {}
                    Some((other, position)) => {
                        let ends = other == Pause::End || pause == Pause::End;
                        let detail = format!(
                            "some threads of a group wait here, and others {}",
                            if ends { "end" } else { "elsewhere" }
                        );
                        let span = kernel.spans[position.min(next) - 1];
                        return Err(Violation {
                            span,
                            ..Violation::new(ViolationKind::DivergentBarrier, detail)
                        });
                    }
                }
            }
            self.machine.memory.requests.end_warp(self.machine.counters);
        }
        Ok(agreed.expect("a group has a thread"))
    }

    /// Sets the registers that say which thread this is.
    fn identify(&self, registers: &mut [u64], thread: u64) {
        registers[fixed::THREAD as usize] = thread;
        let Grid::Groups { count, size } = self.grid else { return };
        let (mut local, mut group) = (thread, thread / (size[0] * size[1] * size[2]) as u64);
        let mut axis = 0;
        while axis < 3 {
            let extent = size[axis] as u64;
            registers[fixed::GROUP_ID as usize + axis] = group % count[axis];
            registers[fixed::LOCAL_ID as usize + axis] = local % extent;
            registers[fixed::GLOBAL_ID as usize + axis] = group % count[axis] * extent + local % extent;
            (local, group, axis) = (local / extent, group / count[axis], axis + 1);
        }
    }

    fn shuffled(&mut self, count: usize) -> Vec<usize> {
        let mut numbers: Vec<_> = (0..count).collect();
        self.order.shuffle(&mut numbers);
        numbers
    }
}

fn set(registers: &mut [u64], first: Register, values: [u64; 3]) {
    registers[first as usize..][..3].copy_from_slice(&values);
}

fn too_long() -> Violation {
    Violation::new(ViolationKind::Unsupported, "the launch has too many threads and barriers")
}
