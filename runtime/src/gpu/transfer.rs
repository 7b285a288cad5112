//! Moving bytes to, from and within the device. wgpu moves only whole words, so a kernel does the rest.

use std::sync::Arc;

use kenaz_codegen_wgpu::wgsl::status;
use kenaz_codegen_wgpu::{GpuTarget, emit_wgsl};
use kenaz_imp::device::{Arg, Device, Grid, Launch, Report};
use kenaz_imp::{Builder, Bump, Function, Slot, Use};
use kenaz_ir::Prim;
use wgpu::BufferUsages;

use super::batch::Command;
use super::{GpuBuffer, GpuDevice, GpuError, GpuKernel};

pub(super) const READBACK_USAGE: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);
/// A write up to this size travels with its batch, and a larger one ends the batch.
const SMALL_WRITE: usize = 4 << 10;
/// The most that crosses at once, which bounds the memory that staging takes.
const CHUNK: usize = 32 << 20;

/// A buffer, and a distance in bytes from its start.
type At<'b> = (&'b GpuBuffer, u64);

/// The buffer that the host reads from. It grows with what is read.
#[derive(Debug, Default)]
pub(super) struct Readback(Option<wgpu::Buffer>);

impl GpuDevice {
    pub(super) fn write_bytes(&mut self, to: At, bytes: &[u8]) -> Result<(), GpuError> {
        let len = bytes.len() as u64;
        if !owns_its_words(to, len) {
            let aligned = self.temporary(len)?;
            self.write_bytes((&aligned, 0), bytes)?;
            return self.copy_bytes(to, (&aligned, 0), len);
        }
        let (large, small) = bytes.split_at(if bytes.len() > SMALL_WRITE { bytes.len() & !3 } else { 0 });
        if !large.is_empty() {
            // The queue's own writes overtake the commands that are not yet submitted.
            self.batch.submit(&self.context)?;
            for (chunk, offset) in large.chunks(CHUNK).zip((to.1..).step_by(CHUNK)) {
                self.context.checked(|_| self.context.queue.write_buffer(to.0.raw(), offset, chunk))?;
            }
        }
        if !small.is_empty() {
            let (staging, range) = self.batch.stage(&self.context, small)?;
            let target = (to.0.raw(), to.1 + large.len() as u64);
            self.batch.push(Command::copy(target, (&staging, range.start), range.end - range.start));
        }
        Ok(())
    }

    pub(super) fn copy_bytes(&mut self, to: At, from: At, bytes: u64) -> Result<(), GpuError> {
        let in_words = match (to.1 % 4, from.1 % 4) {
            (0, 0) if owns_its_words(to, bytes) => bytes.next_multiple_of(4),
            (0, 0) => bytes & !3,
            _ => 0,
        };
        let (target, source) = ((to.0.raw(), to.1), (from.0.raw(), from.1));
        if in_words > 0 && to.0 == from.0 {
            let between = self.temporary(in_words)?;
            self.batch.push(Command::copy((between.raw(), 0), source, in_words));
            self.batch.push(Command::copy(target, (between.raw(), 0), in_words));
        } else if in_words > 0 {
            self.batch.push(Command::copy(target, source, in_words));
        }
        if in_words >= bytes {
            return Ok(());
        }
        let copier = match &self.byte_copier {
            Some(copier) => Arc::clone(copier),
            None => Arc::clone(self.byte_copier.insert(Arc::new(ByteCopier::new(&self.target)?))),
        };
        let mut args =
            [to, from].map(|(buffer, offset)| Arg::Memory { buffer, offset: (offset + in_words) as i64 });
        if copier.takes_source_first {
            args.reverse();
        }
        self.launch(
            &copier.kernel,
            Launch { grid: Grid::Map { threads: bytes - in_words }, args: &args, local: &[], tag: 0 },
        )
    }

    pub(super) fn read_bytes(&mut self, from: At, bytes: &mut [u8]) -> Result<Report, GpuError> {
        let mut first_report = None;
        for (chunk, offset) in bytes.chunks_mut(CHUNK).zip((from.1..).step_by(CHUNK)) {
            let report = self.round_trip(Some(((from.0, offset), chunk)))?;
            first_report.get_or_insert(report);
        }
        first_report.map_or_else(|| self.round_trip(None), Ok)
    }

    /// Finishes the queued work, and fetches the report and any `wanted` bytes. The report is fetched
    /// even if no kernel could write it, because only a read shows that the device is still there.
    pub(super) fn round_trip(&mut self, wanted: Option<(At, &mut [u8])>) -> Result<Report, GpuError> {
        let report_bytes = self.status_in_use.max(status::HEAD_BYTES);
        let words = wanted.as_ref().map_or(0..0, |&((_, offset), ref bytes)| {
            offset & !3..(offset + bytes.len() as u64).next_multiple_of(4)
        });
        let total = report_bytes + (words.end - words.start);
        // It is taken, so that one which an error leaves mapped is not used again.
        let staging = match self.readback.0.take().filter(|staging| staging.size() >= total) {
            Some(staging) => staging,
            None => {
                let size =
                    status::BYTES + 8 + (words.end - words.start).next_power_of_two().clamp(8, CHUNK as u64);
                self.context.buffer("readback", size, READBACK_USAGE)?
            }
        };
        self.batch.push(Command::copy((&staging, 0), (&self.status, 0), report_bytes));
        if let Some(((from, _), _)) = wanted {
            self.batch.push(Command::copy(
                (&staging, report_bytes),
                (from.raw(), words.start),
                total - report_bytes,
            ));
        }
        if self.status_in_use > 0 {
            self.batch.push(Command::Clear(self.status.clone(), 0..self.status_in_use));
        }
        self.batch.submit(&self.context)?;
        self.status_in_use = 0;
        self.counters.waits += 1;
        let report = self.context.read(&staging, total, |fetched| {
            let (report, data) = fetched.split_at(report_bytes as usize);
            if let Some(((_, offset), bytes)) = wanted {
                bytes.copy_from_slice(&data[offset as usize % 4..][..bytes.len()]);
            }
            status::decode(report)
        })?;
        self.batch.caught_up();
        self.readback.0 = Some(staging);
        Ok(report)
    }
}

/// Whether the words that a range touches hold nothing else. Past the end of a block lies padding,
/// unless the buffer is the application's.
fn owns_its_words((buffer, offset): At, bytes: u64) -> bool {
    offset % 4 == 0 && (bytes.is_multiple_of(4) || (offset + bytes == buffer.bytes() && !buffer.is_shared()))
}

/// A kernel that copies one byte a thread.
#[derive(Debug)]
pub(super) struct ByteCopier {
    kernel: GpuKernel,
    takes_source_first: bool,
}

impl ByteCopier {
    fn new(target: &GpuTarget) -> Result<Self, GpuError> {
        let arena = Bump::new();
        let b = Builder::new(&arena);
        let slots = [Slot { prim: Prim::U8, rank: 1 }; 2];
        let params: Vec<_> = Slot::flatten(&slots).map(|ty| b.var(ty)).collect();
        let [to, count, from, _] = params[..] else { unreachable!("a vector is an address and a length") };
        let body = b.block(|| b.launch_map("copy_bytes", count, |i| b.store(to, i, b.load(from, i))));
        let (param_slots, params) = (b.slice(&slots), b.slice(&params));
        let entry = Function { name: "main", param_slots, result_slots: &[], params, body, results: &[] };
        let program = b.finish(vec![entry], Vec::new());
        let kernel = program.kernels()[0];
        Ok(Self {
            kernel: GpuKernel::new(emit_wgsl(&program, kernel, target, &[])?),
            takes_source_first: kernel.all_uses(&program)[0] == Use::Memory(from),
        })
    }
}
