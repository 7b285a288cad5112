//! Gathering commands, so that many share one submission.

use std::collections::VecDeque;
use std::ops::Range;

use wgpu::BufferUsages;

use super::timestamps::Stamps;
use super::{Context, GpuError};

/// Enough to spread the cost of a submission, and few enough that the device starts early.
const COMMANDS: usize = 256;
const STAGED_BYTES: u64 = 256 << 10;
/// The most that a device may demand of the offset of a uniform binding.
const STAGED_ALIGNMENT: usize = 256;
/// How many submissions the host may run ahead of the device, which bounds the memory of a long loop.
const AHEAD: usize = 16;

/// Offsets and sizes are in bytes, and are multiples of 4.
#[derive(Debug)]
pub(super) enum Command {
    Dispatch {
        pipeline: wgpu::ComputePipeline,
        bindings: wgpu::BindGroup,
        groups: [u32; 3],
        stamps: Option<Stamps>,
    },
    /// Between two distinct buffers.
    Copy {
        to: (wgpu::Buffer, u64),
        from: (wgpu::Buffer, u64),
        bytes: u64,
    },
    Clear(wgpu::Buffer, Range<u64>),
}

impl Command {
    pub(super) fn copy(to: (&wgpu::Buffer, u64), from: (&wgpu::Buffer, u64), bytes: u64) -> Self {
        Self::Copy { to: (to.0.clone(), to.1), from: (from.0.clone(), from.1), bytes }
    }
}

/// The commands that are not yet submitted, and the small values that they read.
#[derive(Debug)]
pub(super) struct Batch {
    commands: Vec<Command>,
    staged: Vec<u8>,
    /// Gets `staged` just ahead of the commands, and so after those of the batch before.
    staging: wgpu::Buffer,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    submissions: u64,
}

impl Batch {
    pub(super) fn new(context: &Context) -> Result<Self, GpuError> {
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let staging = context.buffer("arguments", STAGED_BYTES, usage)?;
        Ok(Self {
            commands: Vec::new(),
            staged: Vec::new(),
            staging,
            in_flight: VecDeque::new(),
            submissions: 0,
        })
    }

    pub(super) fn submissions(&self) -> u64 {
        self.submissions
    }

    pub(super) fn push(&mut self, command: Command) {
        self.commands.push(command);
    }

    /// Where commands find `bytes`, padded with zeros to a word, if they are pushed before the next
    /// call of any other method.
    pub(super) fn stage(
        &mut self,
        context: &Context,
        bytes: &[u8],
    ) -> Result<(wgpu::Buffer, Range<u64>), GpuError> {
        if (self.staged.len() + bytes.len()) as u64 > STAGED_BYTES {
            self.submit(context)?;
        }
        let start = self.staged.len() as u64;
        self.staged.extend_from_slice(bytes);
        self.staged.resize(self.staged.len().next_multiple_of(STAGED_ALIGNMENT), 0);
        Ok((self.staging.clone(), start..start + bytes.len().next_multiple_of(4) as u64))
    }

    pub(super) fn submit_if_full(&mut self, context: &Context) -> Result<(), GpuError> {
        if self.commands.len() < COMMANDS { Ok(()) } else { self.submit(context) }
    }

    /// Hands the commands to the driver. After an error they are gone too.
    pub(super) fn submit(&mut self, context: &Context) -> Result<(), GpuError> {
        if self.commands.is_empty() {
            self.staged.clear();
            return Ok(());
        }
        let submitted = context.checked(|device| {
            if !self.staged.is_empty() {
                context.queue.write_buffer(&self.staging, 0, &self.staged);
            }
            context.queue.submit([encode(device, &self.commands)])
        });
        self.commands.clear();
        self.staged.clear();
        self.submissions += 1;
        self.in_flight.extend(submitted?);
        if self.in_flight.len() > AHEAD { context.finish(self.in_flight.pop_front()) } else { Ok(()) }
    }

    /// Notes that the device has finished every submission.
    pub(super) fn caught_up(&mut self) {
        self.in_flight.clear();
    }
}

/// A run of dispatches shares one pass, in which wgpu puts the barriers between them. One that is
/// timed has a pass to itself.
fn encode(device: &wgpu::Device, commands: &[Command]) -> wgpu::CommandBuffer {
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut commands = commands.iter().peekable();
    while let Some(command) = commands.peek() {
        match command {
            Command::Dispatch { stamps, .. } => {
                let mut pass =
                    encoder.begin_compute_pass(&stamps.as_ref().map(Stamps::pass).unwrap_or_default());
                while let Some(&&Command::Dispatch {
                    ref pipeline, ref bindings, groups: [x, y, z], ..
                }) = commands.peek()
                {
                    pass.set_pipeline(pipeline);
                    pass.set_bind_group(0, bindings, &[]);
                    pass.dispatch_workgroups(x, y, z);
                    commands.next();
                    if stamps.is_some()
                        || matches!(commands.peek(), Some(Command::Dispatch { stamps: Some(_), .. }))
                    {
                        break;
                    }
                }
                continue;
            }
            Command::Copy { to, from, bytes } => {
                encoder.copy_buffer_to_buffer(&from.0, from.1, &to.0, to.1, *bytes)
            }
            Command::Clear(buffer, bytes) => {
                encoder.clear_buffer(buffer, bytes.start, Some(bytes.end - bytes.start))
            }
        }
        commands.next();
    }
    encoder.finish()
}
