//! Programs and arrays on a device, which is a GPU or the simulator.

mod array;
mod driver;
mod error;
mod executable;
mod watch;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;
use std::{fmt, thread};

use kenaz_codegen_wgpu::GpuTarget;
use kenaz_imp::sim::Simulator;
use kenaz_ir::CancelToken;

pub use self::array::Resident;
use self::driver::Driver;
pub use self::error::DeviceError;
pub use self::executable::{DeviceArg, DeviceExecutable, DeviceReturned, Keep};
pub(crate) use self::watch::Timing;
use crate::CallError;
#[cfg(feature = "gpu")]
use crate::gpu::GpuDevice;
use crate::memory::Tenant;

/// A handle to a device. Clones name the same one, and their calls take turns on it.
#[derive(Clone)]
pub struct SharedDevice(Kind);

#[derive(Clone)]
enum Kind {
    Simulator(Arc<Mutex<Simulator>>),
    #[cfg(feature = "gpu")]
    Gpu(Arc<Mutex<GpuDevice>>),
}

/// Evaluates an expression with the locked [`Driver`], whichever type it has. The longer form says how to lock it.
macro_rules! with_driver {
    ($device:expr, |$driver:ident| $work:expr) => {
        with_driver!($device, |shared| $crate::device::lock(shared), |$driver| $work)
    };
    ($device:expr, |$shared:ident| $lock:expr, |$driver:ident| $work:expr) => {
        match &$device.0 {
            $crate::device::Kind::Simulator($shared) => {
                let $driver = &mut *$lock;
                $work
            }
            #[cfg(feature = "gpu")]
            $crate::device::Kind::Gpu($shared) => {
                let $driver = &mut *$lock;
                $work
            }
        }
    };
}
use with_driver;

fn lock<D: Driver>(shared: &Mutex<D>) -> MutexGuard<'_, D> {
    shared.lock().unwrap_or_else(|poisoned| recover(shared, poisoned))
}

/// Waits for the device, unless the token is cancelled first.
fn lock_unless_cancelled<'d, D: Driver>(
    shared: &'d Mutex<D>,
    token: Option<&CancelToken>,
) -> Result<MutexGuard<'d, D>, CallError> {
    let Some(token) = token else { return Ok(lock(shared)) };
    while !token.is_cancelled() {
        match shared.try_lock() {
            Ok(driver) => return Ok(driver),
            Err(TryLockError::Poisoned(poisoned)) => return Ok(recover(shared, poisoned)),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_micros(200)),
        }
    }
    Err(CallError::Cancelled)
}

fn recover<'d, D: Driver>(shared: &Mutex<D>, poisoned: PoisonError<MutexGuard<'d, D>>) -> MutexGuard<'d, D> {
    shared.clear_poison();
    let mut driver = poisoned.into_inner();
    driver.abandon_call();
    driver
}

/// A program's presence on a device. Its end frees the spare blocks there and on the host.
struct Presence {
    device: SharedDevice,
    tenant: Tenant,
}

impl Drop for Presence {
    fn drop(&mut self) {
        // A drop does not wait for a call, which has a use for the blocks anyway.
        with_driver!(
            self.device,
            |shared| if let Ok(driver) = shared.try_lock() { driver } else { return },
            |driver| driver.release_spares()
        );
    }
}

impl SharedDevice {
    /// The features and limits that programs are compiled for.
    pub fn target(&self) -> GpuTarget {
        with_driver!(self, |driver| driver.gpu_target())
    }

    /// The kind of device, without what a driver's update would change.
    pub fn name(&self) -> String {
        with_driver!(self, |driver| driver.name())
    }

    /// The simulator, if that is what this is. Calls on it wait until the guard is dropped.
    pub fn simulator(&self) -> Option<MutexGuard<'_, Simulator>> {
        match &self.0 {
            Kind::Simulator(shared) => Some(lock(shared)),
            #[cfg(feature = "gpu")]
            Kind::Gpu(_) => None,
        }
    }

    /// The GPU, if that is what this is. Calls on it wait until the guard is dropped.
    #[cfg(feature = "gpu")]
    pub fn gpu(&self) -> Option<MutexGuard<'_, GpuDevice>> {
        match &self.0 {
            Kind::Gpu(shared) => Some(lock(shared)),
            Kind::Simulator(_) => None,
        }
    }

    fn address(&self) -> usize {
        match &self.0 {
            Kind::Simulator(shared) => Arc::as_ptr(shared).addr(),
            #[cfg(feature = "gpu")]
            Kind::Gpu(shared) => Arc::as_ptr(shared).addr(),
        }
    }
}

impl fmt::Debug for SharedDevice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.0 {
            Kind::Simulator(_) => "Simulator",
            #[cfg(feature = "gpu")]
            Kind::Gpu(_) => "Gpu",
        })
    }
}

impl PartialEq for SharedDevice {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl From<Simulator> for SharedDevice {
    fn from(simulator: Simulator) -> Self {
        Self(Kind::Simulator(Arc::new(Mutex::new(simulator))))
    }
}

#[cfg(feature = "gpu")]
impl From<GpuDevice> for SharedDevice {
    fn from(gpu: GpuDevice) -> Self {
        Self(Kind::Gpu(Arc::new(Mutex::new(gpu))))
    }
}
