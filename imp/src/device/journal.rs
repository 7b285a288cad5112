//! The launches that the host may have to repeat.
//!
//! Note [Replaying launches]
//!
//! A kernel that finds the arena full stops, and so later kernels do nothing. The host does not wait
//! to hear of it. It records that launch and all after it, and at its next wait grows the arena and
//! queues them again. That needs their blocks as the stop left them. So meanwhile a freed block is
//! kept, and the host waits before it overwrites any block itself.

use super::{Arg, Device, Grid, Launch, LoadedKernel};

/// These bound what the journal holds, and the work that is wasted after a stop.
const MOST_LAUNCHES: usize = 1 << 14;
const MOST_FREED_BYTES: u64 = 256 << 20;

pub(super) struct Journal<'r, D: Device> {
    /// The tag of a launch is its position.
    launches: Vec<Entry<'r, D>>,
    freed: Vec<D::Buffer>,
    freed_bytes: u64,
}

struct Entry<'r, D: Device> {
    kernel: &'r LoadedKernel<D::Kernel>,
    grid: Grid,
    args: Vec<Held<D::Buffer>>,
    local: Vec<u64>,
}

/// An [`Arg`] with a handle of its own.
enum Held<B> {
    Scalar(kenaz_ir::Scalar),
    Memory(B, i64),
    Null,
}

impl<'r, D: Device> Journal<'r, D> {
    pub(super) fn new() -> Self {
        Self { launches: Vec::new(), freed: Vec::new(), freed_bytes: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.launches.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.launches.len() >= MOST_LAUNCHES || self.freed_bytes > MOST_FREED_BYTES
    }

    /// Records a launch, and gives its tag.
    pub(super) fn record(&mut self, kernel: &'r LoadedKernel<D::Kernel>, launch: &Launch<D::Buffer>) -> u32 {
        let args = launch.args.iter().map(|arg| match *arg {
            Arg::Scalar(value) => Held::Scalar(value),
            Arg::Memory { buffer, offset } => Held::Memory(buffer.clone(), offset),
            Arg::Null => Held::Null,
        });
        self.launches.push(Entry {
            kernel,
            grid: launch.grid,
            args: args.collect(),
            local: launch.local.into(),
        });
        self.launches.len() as u32 - 1
    }

    /// Frees a block once no launch can be repeated.
    pub(super) fn free(&mut self, device: &mut D, buffer: D::Buffer, bytes: u64) {
        if self.is_empty() {
            return device.free(buffer);
        }
        self.freed.push(buffer);
        self.freed_bytes += bytes;
    }

    pub(super) fn kernel(&self, tag: u32) -> &'r LoadedKernel<D::Kernel> {
        self.launches[tag as usize].kernel
    }

    /// Queues the launch with this tag again, and those after it.
    pub(super) fn replay(&self, device: &mut D, first: u32) -> Result<(), D::Error> {
        for (Entry { kernel, grid, args, local }, tag) in self.launches[first as usize..].iter().zip(first..)
        {
            let args = args.iter().map(|arg| match *arg {
                Held::Scalar(value) => Arg::Scalar(value),
                Held::Memory(ref buffer, offset) => Arg::Memory { buffer, offset },
                Held::Null => Arg::Null,
            });
            device.launch(
                &kernel.compiled,
                Launch { grid: *grid, args: &args.collect::<Vec<_>>(), local, tag },
            )?;
        }
        Ok(())
    }

    pub(super) fn clear(&mut self, device: &mut D) {
        self.launches.clear();
        self.freed.drain(..).for_each(|buffer| device.free(buffer));
        self.freed_bytes = 0;
    }
}
