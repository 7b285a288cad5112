//! Arrays that stay on a device, and moving them there and back.

use std::any::Any;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use kenaz_imp::Contents;
use kenaz_imp::device::DeviceValue;
use kenaz_ir::{Prim, Span};

use super::{DeviceError, Driver, SharedDevice, with_driver};
use crate::memory::{byte_size, out_of_memory};
use crate::{Buffer, CallError, Shape, View};

/// A row-major array of scalars in a device's memory.
pub struct Resident {
    device: SharedDevice,
    prim: Prim,
    shape: Shape,
    /// The device's own type of buffer.
    buffer: Box<dyn Any + Send + Sync>,
}

impl Resident {
    /// A copy of an array.
    ///
    /// # Errors
    /// If the device has no room for it, or fails.
    pub fn upload(device: &SharedDevice, view: &View) -> Result<Self, DeviceError> {
        with_driver!(device, |driver| {
            let buffer = upload(driver, view)?;
            finish(driver)?;
            Ok(Self::new(device, view.prim(), view.shape(), buffer))
        })
    }

    /// A copy in the host's memory.
    ///
    /// # Errors
    /// If the host has no room for it, or the device fails.
    pub fn download(&self) -> Result<Buffer, DeviceError> {
        with_driver!(self.device, |driver| download(driver, self.buffer(), self.prim, &self.shape))
    }

    /// The array at the start of an application's buffer, which is not copied.
    ///
    /// # Errors
    /// If the device is no GPU, or the buffer is too small or lacks a usage.
    #[cfg(feature = "gpu")]
    pub fn from_wgpu(
        device: &SharedDevice,
        raw: wgpu::Buffer,
        prim: Prim,
        shape: &[usize],
    ) -> Result<Self, DeviceError> {
        if shape.iter().any(|&extent| i64::try_from(extent).is_err()) {
            return Err(CallError::Arguments(format!("the shape {shape:?} is too large")).into());
        }
        let buffer = device.gpu().ok_or(DeviceError::WrongDevice)?.adopt(raw, prim, count_of(shape))?;
        Ok(Self::new(device, prim, shape, buffer))
    }

    /// The buffer that starts with the elements, if the device is a GPU. See
    /// [`GpuBuffer::share`](crate::gpu::GpuBuffer::share).
    #[cfg(feature = "gpu")]
    pub fn to_wgpu(&self) -> Option<wgpu::Buffer> {
        self.buffer.downcast_ref().map(crate::gpu::GpuBuffer::share)
    }

    /// Where it lies.
    pub fn device(&self) -> &SharedDevice {
        &self.device
    }

    /// The type of the elements.
    pub fn prim(&self) -> Prim {
        self.prim
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn new(
        device: &SharedDevice,
        prim: Prim,
        shape: &[usize],
        buffer: impl Any + Send + Sync,
    ) -> Self {
        Self { device: device.clone(), prim, shape: shape.into(), buffer: Box::new(buffer) }
    }

    pub(super) fn buffer<B: Any>(&self) -> &B {
        self.buffer.downcast_ref().expect("an array is used only on its own device")
    }

    pub(super) fn value<B: Any + Clone>(&self) -> DeviceValue<B> {
        DeviceValue::Array { buffer: self.buffer::<B>().clone(), prim: self.prim, shape: self.shape.to_vec() }
    }
}

// A device that a panic interrupts is put in order by its next user.
impl UnwindSafe for Resident {}
impl RefUnwindSafe for Resident {}

impl fmt::Debug for Resident {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Resident")
            .field("prim", &self.prim)
            .field("shape", &self.shape())
            .finish_non_exhaustive()
    }
}

/// Queues a copy of an array to a new block.
pub(super) fn upload<D: Driver>(driver: &mut D, view: &View) -> Result<D::Buffer, DeviceError> {
    if !view.is_whole() {
        return Err(
            CallError::Arguments(format!("the elements do not fill the shape {:?}", view.shape())).into()
        );
    }
    let buffer = allocate(driver, view.prim(), view.shape())?;
    if !view.parts().bytes().is_empty() {
        driver.write(&buffer, 0, view.parts().bytes()).map_err(Into::into)?;
    }
    Ok(buffer)
}

pub(super) fn download<D: Driver>(
    driver: &mut D,
    from: &D::Buffer,
    prim: Prim,
    shape: &[usize],
) -> Result<Buffer, DeviceError> {
    let read =
        |bytes: &mut [u8]| if bytes.is_empty() { Ok(()) } else { driver.read(from, 0, bytes).map(drop) };
    Buffer::new(prim, shape)?.overwrite(read).map_err(Into::into)
}

/// Queues a copy of an array to a new block.
pub(super) fn duplicate<D: Driver>(
    driver: &mut D,
    from: &D::Buffer,
    prim: Prim,
    shape: &[usize],
) -> Result<D::Buffer, DeviceError> {
    let buffer = allocate(driver, prim, shape)?;
    copy(driver, &buffer, from, shape)?;
    Ok(buffer)
}

pub(super) fn copy<D: Driver>(
    driver: &mut D,
    to: &D::Buffer,
    from: &D::Buffer,
    shape: &[usize],
) -> Result<(), DeviceError> {
    match count_of(shape) {
        0 => Ok(()),
        count => driver.copy((to, 0), (from, 0), count).map_err(Into::into),
    }
}

/// Waits for transfers, which have nothing to report.
pub(super) fn finish<D: Driver>(driver: &mut D) -> Result<(), DeviceError> {
    driver.wait().map(drop).map_err(Into::into)
}

fn allocate<D: Driver>(driver: &mut D, prim: Prim, shape: &[usize]) -> Result<D::Buffer, DeviceError> {
    let buffer = driver.allocate(prim, count_of(shape), Contents::Unspecified).map_err(Into::into)?;
    buffer.ok_or_else(|| out_of_memory(shape, Span::UNKNOWN).into())
}

fn count_of(shape: &[usize]) -> u64 {
    byte_size(1, shape).map_or(u64::MAX, |count| count as u64)
}
