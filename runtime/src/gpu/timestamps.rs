//! Timing kernels on the device, by timestamp queries.

use std::time::Duration;

use wgpu::BufferUsages;

use super::{GpuDevice, GpuError};
use crate::device::Timing;

/// Two for each launch. When they run out, the host waits and reads them.
const QUERIES: u32 = wgpu::QUERY_SET_MAX_QUERIES;
const BYTES: u64 = QUERIES as u64 * wgpu::QUERY_SIZE as u64;

/// The timestamps of one call.
#[derive(Debug)]
pub(super) struct Timestamps {
    set: wgpu::QuerySet,
    /// How many queries of the set have been handed out since it was last read.
    used: u32,
    ticks: Vec<u64>,
    kernels: Vec<String>,
}

/// The two queries of one dispatch.
#[derive(Debug)]
pub(super) struct Stamps(wgpu::QuerySet, u32);

impl Stamps {
    /// A pass whose start and end they record.
    pub(super) fn pass(&self) -> wgpu::ComputePassDescriptor<'_> {
        let writes = wgpu::ComputePassTimestampWrites {
            query_set: &self.0,
            beginning_of_pass_write_index: Some(self.1),
            end_of_pass_write_index: Some(self.1 + 1),
        };
        wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(writes) }
    }
}

impl GpuDevice {
    /// Times the launches from now on, and tells whether the device can.
    pub(crate) fn start_timing(&mut self) -> bool {
        let wanted = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: QUERIES };
        let is_able = self.context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let set = is_able.then(|| self.context.checked(|device| device.create_query_set(&wanted)).ok());
        self.timestamps =
            set.flatten().map(|set| Timestamps { set, used: 0, ticks: Vec::new(), kernels: Vec::new() });
        self.timestamps.is_some()
    }

    pub(crate) fn stop_timing(&mut self) {
        self.timestamps = None;
    }

    /// The time of each launch since timing began. All must have been queued without an error.
    pub(crate) fn take_timings(&mut self) -> Result<Vec<Timing>, GpuError> {
        self.read_timestamps()?;
        let Some(Timestamps { ticks, kernels, .. }) = self.timestamps.take() else { return Ok(Vec::new()) };
        let period = f64::from(self.context.queue.get_timestamp_period());
        let between =
            |from: u64, to: u64| Duration::from_nanos((to.saturating_sub(from) as f64 * period) as u64);
        let timing = |(kernel, &[start, end]): (String, &[u64; 2])| Timing {
            kernel,
            start: between(ticks[0], start),
            time: between(start, end),
        };
        Ok(kernels.into_iter().zip(ticks.as_chunks().0).map(timing).collect())
    }

    /// The queries for the next launch, if launches are being timed. It may submit the batch.
    pub(super) fn next_stamps(&mut self, kernel: &str) -> Result<Option<Stamps>, GpuError> {
        if self.timestamps.as_ref().is_some_and(|timestamps| timestamps.used == QUERIES) {
            self.read_timestamps()?;
        }
        Ok(self.timestamps.as_mut().map(|timestamps| {
            timestamps.kernels.push(kernel.into());
            timestamps.used += 2;
            Stamps(timestamps.set.clone(), timestamps.used - 2)
        }))
    }

    fn read_timestamps(&mut self) -> Result<(), GpuError> {
        let Some(Timestamps { set, used: used @ 1.., ticks, .. }) = &mut self.timestamps else {
            return Ok(());
        };
        let context = &self.context;
        self.batch.submit(context)?;
        let resolved =
            context.buffer("timestamps", BYTES, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        let readable =
            context.buffer("timestamps", BYTES, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        context.checked(|device| {
            let mut encoder = device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(set, 0..*used, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, &readable, 0, BYTES);
            context.queue.submit([encoder.finish()]);
        })?;
        let count = std::mem::take(used) as usize;
        context.read(&readable, BYTES, |bytes| {
            ticks.extend(bytes.as_chunks().0.iter().take(count).map(|&word| u64::from_le_bytes(word)));
        })
    }
}
