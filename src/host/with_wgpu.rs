//! Opening a GPU, and sharing one with an application. Only this module names wgpu's types.

use std::sync::{Mutex, PoisonError};

use kenaz_runtime::gpu::{GpuDevice, GpuOptions};
use kenaz_runtime::{DeviceError, Resident, SharedDevice, wgpu};

use super::target::variable;
use super::{Dense, DeviceArray, Error, ErrorKind, Target};
use crate::Leaf;

/// The GPU that the whole process shares, which is opened on first use. A failure is not kept.
pub(super) fn default_gpu() -> Result<Target, Error> {
    static OPENED: Mutex<Option<SharedDevice>> = Mutex::new(None);
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    let device = match opened.take().filter(|device| device.gpu().is_some_and(|gpu| !gpu.is_lost())) {
        Some(device) => device,
        None => open(&GpuOptions::default())?,
    };
    Ok(Target::on(opened.insert(device).clone()))
}

fn open(options: &GpuOptions) -> Result<SharedDevice, DeviceError> {
    let mut options = options.clone();
    options.adapter = options.adapter.or_else(|| Some(variable("KENAZ_GPU")?.to_string_lossy().into_owned()));
    Ok(GpuDevice::open(&options)?.into())
}

impl Target {
    /// A GPU that is opened with these options, and that only clones of this target share.
    ///
    /// # Errors
    /// If no adapter fits the options, or its driver would give wrong results.
    pub fn gpu_with(options: &GpuOptions) -> Result<Self, Error> {
        Ok(Self::on(open(options)?))
    }

    /// An application's own device and its queue, with the features and limits that it has.
    ///
    /// kenaz leaves the device's callbacks alone. Each target that this gives is a device of its own
    /// to a [`DeviceArray`], so make one and clone it.
    ///
    /// # Errors
    /// If its driver fails or would give wrong results.
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self, Error> {
        Ok(Self::on(GpuDevice::from_wgpu(device, queue).map_err(DeviceError::from)?.into()))
    }

    /// The device and the queue, if the target is a GPU.
    pub fn to_wgpu(&self) -> Option<(wgpu::Device, wgpu::Queue)> {
        let gpu = self.device()?.gpu()?;
        let (device, queue) = gpu.wgpu();
        Some((device.clone(), queue.clone()))
    }
}

impl<A> DeviceArray<A> {
    /// The array that lies at the start of an application's buffers, which are not copied.
    ///
    /// There is one buffer for each scalar of an element, in field order. Each holds its elements in
    /// row-major order without gaps, a `bool` as a byte that is 0 or 1, and has the usages `STORAGE`,
    /// `COPY_SRC` and `COPY_DST`. Calls see whatever was submitted to the queue before them. As a
    /// destination the array keeps its buffers and its shape.
    ///
    /// # Errors
    /// If the target is no GPU, or the buffers are too few, too small or lack a usage.
    pub fn from_wgpu<const RANK: usize>(
        target: &Target,
        buffers: impl IntoIterator<Item = wgpu::Buffer>,
        shape: [usize; RANK],
    ) -> Result<Self, Error>
    where
        A: Dense<RANK>,
    {
        let (buffers, leaves): (Vec<_>, _) = (buffers.into_iter().collect(), Leaf::all_of::<A>());
        if buffers.len() != leaves.len() {
            let message = format!("the array takes {} buffers, not {}", leaves.len(), buffers.len());
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        let device = target.device().filter(|device| device.gpu().is_some());
        let device = device.ok_or_else(|| Error::new(ErrorKind::Mismatch, "the target is not a GPU"))?;
        let columns = buffers
            .into_iter()
            .zip(leaves)
            .map(|(raw, leaf)| Resident::from_wgpu(device, raw, leaf.prim, &shape));
        Ok(Self::of_residents(columns.collect::<Result<_, _>>()?))
    }

    /// The array's own buffers, if it is on a GPU. They may be longer than the elements. From now on
    /// the array is as if it came [from them](Self::from_wgpu), and they outlast it.
    pub fn to_wgpu(&self) -> Option<Vec<wgpu::Buffer>> {
        self.residents()?.iter().map(Resident::to_wgpu).collect()
    }
}
