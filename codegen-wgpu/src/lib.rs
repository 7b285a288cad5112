//! The GPU back end of kenaz: workgroup kernels and the WGSL emitter.
//!
//! Each step is a pure function of a program and a [`GpuTarget`], and touches no device.

mod lower;
mod target;
pub mod wgsl;

pub use lower::{Unsupported, lower};
pub use target::GpuTarget;
pub use wgsl::emit_wgsl;
