//! Builds, caches, loads and runs the native code that kenaz generates.
//!
//! [`Executable::compile`] takes a source-stage program through every stage to loaded code,
//! and [`Executable::call`] runs it. Both are safe. The other constructors of [`Executable`] start
//! from later stages, whose memory safety is their author's to promise.
//!
//! [`DeviceExecutable`] does the same for a [`SharedDevice`], which is the simulator or, with the
//! feature `gpu`, a GPU.
//!
//! All `unsafe` code of kenaz is in this crate, in the modules that opt in to it.

#[cfg(not(all(any(unix, windows), target_endian = "little", target_pointer_width = "64")))]
compile_error!("kenaz's runtime needs a 64-bit little-endian Unix or Windows");

mod build;
mod device;
mod error;
mod executable;
pub mod generate;
#[cfg(feature = "gpu")]
pub mod gpu;
mod memory;
mod os;
mod pending_file;
mod profile;
mod run;

pub use build::{
    CacheUsage, Config, Origin, Tier, cache_usage, clear_cache, default_cache_folder, host_cpu, host_supports,
};
pub use device::{DeviceArg, DeviceError, DeviceExecutable, DeviceReturned, Keep, Resident, SharedDevice};
pub use error::{BuildError, CallError};
pub use executable::{Executable, Interface};
#[doc(hidden)]
pub use memory::parse_bytes;
pub use memory::{Buffer, Element, Elements, MemoryStats, Shape, View, ViewMut, release_memory};
#[doc(hidden)]
pub use pending_file::PendingFile;
pub use profile::{Choice, Event, KernelProfile, Profile, profile};
#[doc(hidden)]
pub use profile::{readable_bytes, readable_time};
pub use run::{Arg, Foreign, Place, Returned};
/// The release of wgpu whose types appear in [`gpu`].
#[cfg(feature = "gpu")]
pub use wgpu;
