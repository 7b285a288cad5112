//! Calling wgpu so that its errors come back as values.

use std::sync::{Arc, OnceLock, mpsc};

use pollster::block_on;
use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};

use super::GpuError;

#[derive(Debug)]
pub(super) struct Context {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// Why the device was lost, if it was and we are the ones to be told.
    loss: Arc<OnceLock<String>>,
}

impl Context {
    /// For a device of our own.
    pub(super) fn owning(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let context = Self::borrowing(device, queue);
        let loss = Arc::clone(&context.loss);
        context.device.set_device_lost_callback(move |reason, message| {
            loss.get_or_init(|| match reason {
                wgpu::DeviceLostReason::Destroyed => "it was destroyed".into(),
                wgpu::DeviceLostReason::Unknown => message,
            });
        });
        context
    }

    /// For an application's device, whose callbacks stay as they are.
    pub(super) fn borrowing(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self { device, queue, loss: Arc::default() }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.loss.get().is_some()
    }

    /// Runs `work`, and gives the first error that it causes. The loss of a device bypasses error
    /// scopes, and shows for certain only when a buffer is [read](Self::read).
    pub(super) fn checked<T>(&self, work: impl FnOnce(&wgpu::Device) -> T) -> Result<T, GpuError> {
        let (made, error) = self.scoped(work);
        if let Some(reason) = self.loss.get() {
            return Err(GpuError::Lost(reason.clone()));
        }
        match error {
            None => Ok(made),
            Some(wgpu::Error::OutOfMemory { source }) => Err(GpuError::OutOfMemory(source.to_string())),
            Some(_) if self.makes_only_invalid_buffers() => Err(silent_loss()),
            Some(error) => Err(GpuError::Driver(error.to_string().trim_end().into())),
        }
    }

    fn scoped<T>(&self, work: impl FnOnce(&wgpu::Device) -> T) -> (T, Option<wgpu::Error>) {
        let [invalid, internal, exhausted] =
            [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let made = work(&self.device);
        let errors = [exhausted, internal, invalid].map(|scope| block_on(scope.pop()));
        (made, errors.into_iter().flatten().next())
    }

    /// The sign of a lost device whose callback is the application's.
    fn makes_only_invalid_buffers(&self) -> bool {
        let usage = wgpu::BufferUsages::COPY_DST;
        let wanted = wgpu::BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
        let (_, error) =
            self.scoped(|device| self.queue.write_buffer(&device.create_buffer(&wanted), 0, &[0; 4]));
        matches!(error, Some(wgpu::Error::Validation { .. }))
    }

    /// A buffer of zeros.
    pub(super) fn buffer(
        &self,
        label: &str,
        size: u64,
        usage: wgpu::BufferUsages,
    ) -> Result<wgpu::Buffer, GpuError> {
        let wanted = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation: false };
        self.checked(|device| device.create_buffer(&wanted))
    }

    /// Waits for a submission, by default the last.
    pub(super) fn finish(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<(), GpuError> {
        let polled =
            self.checked(|device| device.poll(wgpu::PollType::Wait { submission_index, timeout: None }));
        polled?.map(drop).map_err(|error| GpuError::Driver(error.to_string()))
    }

    /// Waits for the submitted work, and shows `look` the first `bytes` of a buffer that can be mapped.
    pub(super) fn read<T>(
        &self,
        buffer: &wgpu::Buffer,
        bytes: u64,
        look: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, GpuError> {
        let (sender, answer) = mpsc::channel();
        self.checked(|_| {
            buffer.map_async(wgpu::MapMode::Read, ..bytes, move |mapped| _ = sender.send(mapped))
        })?;
        self.finish(None)?;
        // If the application polls too, its thread may be the one that runs the callback.
        answer.recv().ok().and_then(Result::ok).ok_or_else(silent_loss)?;
        let seen = buffer.get_mapped_range(..bytes).map(|view| look(&view)).map_err(|_| silent_loss());
        self.checked(|_| buffer.unmap())?;
        seen
    }
}

fn silent_loss() -> GpuError {
    GpuError::Lost("it no longer answers".into())
}
