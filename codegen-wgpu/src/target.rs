//! What the back end knows of a device.

use kenaz_ir::Prim;

/// A description of a GPU. The generated code is a function of the program and of this alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct GpuTarget {
    /// Whether shaders may use `f64`. They can only if they may use 64-bit integers too.
    pub has_f64: bool,
    /// Whether shaders may use 64-bit integers. Otherwise each is a pair of words.
    pub has_int64: bool,
    /// Whether every atomic works on 64-bit integers, in global and in local memory.
    pub has_int64_atomics: bool,
    /// Whether `fma` rounds once, which WGSL does not promise. Otherwise a fused multiply-add takes
    /// many operations.
    pub has_fma: bool,
    /// The most threads in a group.
    pub max_group_size: u32,
    /// The most groups along one dimension of a launch.
    pub max_groups_per_dimension: u32,
    /// The most local memory of a group.
    pub max_local_bytes: u32,
    /// The most storage buffers that a shader binds.
    pub max_bindings: u32,
    /// The size of the largest binding of a storage buffer.
    pub max_binding_bytes: u64,
}

impl GpuTarget {
    /// WebGPU's default limits, with no optional feature. Every device offers at least this.
    pub const WEBGPU: Self = Self {
        has_f64: false,
        has_int64: false,
        has_int64_atomics: false,
        has_fma: false,
        max_group_size: 256,
        max_groups_per_dimension: 65535,
        max_local_bytes: 16 << 10,
        max_bindings: 8,
        max_binding_bytes: 128 << 20,
    };

    /// The same limits with every optional feature, so that it takes every program.
    pub const FULL: Self =
        Self { has_f64: true, has_int64: true, has_int64_atomics: true, has_fma: true, ..Self::WEBGPU };

    pub(crate) fn has_wide_atomics(&self) -> bool {
        self.has_int64 && self.has_int64_atomics
    }

    /// Whether one of several stores to a place is certain to win all of it.
    pub(crate) fn stores_whole(&self, prim: Prim) -> bool {
        prim.bytes() < 8 || self.has_wide_atomics()
    }
}
