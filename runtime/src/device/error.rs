//! What can go wrong on a device.

use kenaz_codegen_wgpu::Unsupported;
use kenaz_imp::device;
use kenaz_imp::sim::Violation;
use kenaz_ir::{Failure, Stage};

use crate::CallError;

/// Why a program was not compiled for a device, or a call or a transfer has no result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// It would fail on the CPU too, or the device's memory is exhausted.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The program is past the source stage.
    #[error("{}", crate::BuildError::Stage(*.0))]
    Stage(Stage),
    /// The program needs a feature that the device lacks.
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    /// A launch needs a larger group than the device takes.
    #[error("{0}")]
    Size(String),
    /// An array lies on another device than the one that was asked to use it.
    #[error(
        "an array is on another device than the function; download it, and upload it to the function's target"
    )]
    WrongDevice,
    /// One of the simulator's checks fired.
    #[error(transparent)]
    Violation(#[from] Violation),
    /// The GPU failed, or a kernel exceeds its limits.
    #[cfg(feature = "gpu")]
    #[error(transparent)]
    Gpu(#[from] crate::gpu::GpuError),
}

impl From<Failure> for DeviceError {
    fn from(failure: Failure) -> Self {
        Self::Call(failure.into())
    }
}

impl DeviceError {
    /// For an error of code that kenaz generated.
    pub(super) fn of_generated<E: Into<Self>>(error: device::Error<E>) -> Self {
        match error {
            device::Error::Failed(failure) => failure.into(),
            device::Error::Cancelled => CallError::Cancelled.into(),
            device::Error::Device(error) => error.into(),
            device::Error::Foreign(error) => {
                (*error.downcast::<Failure>().expect("a fallback that goes on ends only with a failure"))
                    .into()
            }
            device::Error::Argument(message) => CallError::Arguments(message).into(),
            device::Error::Size(message) => Self::Size(message),
            device::Error::Invalid(error) => {
                panic!("the lowering made ImpCode that does not verify: {error}")
            }
            device::Error::Undefined { detail, span } => {
                panic!("{span}: the lowering made host code that {detail}")
            }
            _ => unreachable!("the runtime knows each error of the release that it is pinned to"),
        }
    }
}
