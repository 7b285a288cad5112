//! What can go wrong with a GPU.

use kenaz_codegen_wgpu::wgsl::ShaderError;

/// A fault of the device or its driver, or a limit that a kernel runs into.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// The machine has no adapter.
    #[error("found no GPU; install a Vulkan, Metal or DX12 driver, or set KENAZ_TARGET to `cpu` or `sim`")]
    NoAdapter,
    /// No adapter has the name that was asked for.
    #[error("no GPU has `{wanted}` in its name; this machine has {}", found.join(", "))]
    NoSuchAdapter {
        /// The part of a name that was asked for.
        wanted: String,
        /// The adapters that there are.
        found: Vec<String>,
    },
    /// The adapter gave no device, or one below WebGPU's default limits.
    #[error("cannot use the GPU {adapter}: {reason}")]
    Unusable {
        /// The adapter.
        adapter: String,
        /// What it lacks.
        reason: String,
    },
    /// The driver ends long loops early, without a sign.
    #[error("the driver of {0} cuts long loops short, which gives wrong results; install a newer one")]
    CutsLoops(String),
    /// The device is gone, with everything on it.
    #[error("the GPU was lost: {0}")]
    Lost(String),
    /// There is no memory for something other than one of the program's arrays.
    #[error("the GPU is out of memory: {0}")]
    OutOfMemory(String),
    /// wgpu or the driver would not compile a kernel.
    #[error("the GPU's driver refused the shader of kernel `{kernel}`: {reason}")]
    Refused {
        /// The kernel's name.
        kernel: String,
        /// What it said.
        reason: String,
    },
    /// A kernel needs more than the device has.
    #[error(transparent)]
    Limit(#[from] ShaderError),
    /// An application's buffer cannot hold the array that it is said to.
    #[error("cannot share the buffer: {0}")]
    Unshareable(String),
    /// wgpu reported any other error.
    #[error("the GPU failed: {0}")]
    Driver(String),
}
