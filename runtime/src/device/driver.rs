//! What calls need of a [`Device`] beyond running ImpCode.

use kenaz_codegen_wgpu::GpuTarget;
use kenaz_codegen_wgpu::wgsl::WgslFunction;
use kenaz_imp::device::Device;
use kenaz_imp::sim::Simulator;

use super::{DeviceError, Timing};

pub(super) trait Driver:
    Device<Buffer: PartialEq + Send + Sync + 'static, Kernel: Send + Sync + 'static, Error: Into<DeviceError>>
{
    /// Whether it runs foreign functions that are given as WGSL.
    const RUNS_WGSL: bool;

    fn gpu_target(&self) -> GpuTarget;

    fn name(&self) -> String;

    /// Has the device time the launches from now on, and tells whether it can.
    fn start_timestamps(&mut self) -> bool {
        false
    }

    /// The time of each of those, unless the device failed.
    fn take_timestamps(&mut self) -> Option<Vec<Timing>> {
        None
    }

    fn stop_timestamps(&mut self) {}

    /// Gives them to the kernels that are compiled from now on.
    fn supply(&mut self, _foreign: &[WgslFunction]) {}

    /// Gives back the memory that it keeps for reuse.
    fn release_spares(&mut self) {}

    /// Whether an application holds the buffer too.
    fn is_shared(_buffer: &Self::Buffer) -> bool {
        false
    }

    /// Drops whatever an interrupted call's kernels have to report, which the next would take for
    /// its own. An error now would only hide the one that interrupted it.
    fn abandon_call(&mut self) {
        _ = self.wait();
        self.stop_timestamps();
    }
}

impl Driver for Simulator {
    const RUNS_WGSL: bool = false;

    fn gpu_target(&self) -> GpuTarget {
        GpuTarget::FULL
    }

    fn name(&self) -> String {
        "simulator".into()
    }
}

#[cfg(feature = "gpu")]
impl Driver for crate::gpu::GpuDevice {
    const RUNS_WGSL: bool = true;

    fn gpu_target(&self) -> GpuTarget {
        self.target()
    }

    fn name(&self) -> String {
        let info = self.wgpu().0.adapter_info();
        format!("{} ({:?})", info.name, info.backend)
    }

    fn start_timestamps(&mut self) -> bool {
        self.start_timing()
    }

    fn take_timestamps(&mut self) -> Option<Vec<Timing>> {
        self.take_timings().ok()
    }

    fn stop_timestamps(&mut self) {
        self.stop_timing();
    }

    fn supply(&mut self, foreign: &[WgslFunction]) {
        self.set_foreign(foreign);
    }

    fn release_spares(&mut self) {
        self.release_memory();
    }

    fn is_shared(buffer: &Self::Buffer) -> bool {
        buffer.is_shared()
    }
}
