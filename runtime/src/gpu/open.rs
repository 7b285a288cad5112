//! Choosing an adapter, and what to ask of it.

use kenaz_codegen_wgpu::GpuTarget;
use pollster::block_on;
use wgpu::{DeviceType, Features, Limits};

use super::{Context, GpuDevice, GpuError};

/// Which GPU to open, and how much of it to use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuOptions {
    /// Part of the name of an adapter, its driver or its interface, in any case. By default a discrete
    /// GPU comes first, then an integrated one, and a software driver last.
    pub adapter: Option<String>,
    /// Whether to keep to WebGPU's default limits, with no optional feature.
    pub webgpu_defaults: bool,
    /// Lowers the size of the largest binding, but not below [`MIN_BINDING_BYTES`](Self::MIN_BINDING_BYTES).
    pub max_binding_bytes: Option<u64>,
    /// The most memory that arrays may take on the device.
    pub max_memory_bytes: Option<u64>,
}

impl GpuOptions {
    /// Room for the buffer in which kernels report and print.
    pub const MIN_BINDING_BYTES: u64 = kenaz_codegen_wgpu::wgsl::status::BYTES.next_power_of_two();
}

impl GpuDevice {
    /// Opens a device of its own.
    ///
    /// # Errors
    /// If no adapter fits the options, or its driver fails or would give wrong results.
    pub fn open(options: &GpuOptions) -> Result<Self, GpuError> {
        let mut first_error = None;
        for adapter in best_adapters(options.adapter.as_deref())? {
            match request_device(&adapter, options).and_then(|context| Self::new(context, options)) {
                Ok(device) => return Ok(device),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or(GpuError::NoAdapter))
    }

    /// Works on an application's device, with the features and limits that it was made with. Those
    /// of [`wanted_features`](Self::wanted_features) are of use.
    ///
    /// # Errors
    /// If its driver fails or would give wrong results.
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self, GpuError> {
        if let Some(reason) = shortfall(&device) {
            return Err(GpuError::Unusable { adapter: describe(&device.adapter_info()), reason });
        }
        Self::new(Context::borrowing(device, queue), &GpuOptions::default())
    }

    /// A description of each adapter here, which [`GpuOptions::adapter`] takes.
    pub fn adapters() -> Vec<String> {
        all_adapters().iter().map(|adapter| describe(&adapter.get_info())).collect()
    }

    /// The optional features that kernels and profiles use where a device has them.
    pub fn wanted_features() -> Features {
        Features::SHADER_F64
            | Features::SHADER_INT64
            | Features::SHADER_INT64_ATOMIC_ALL_OPS
            | Features::TIMESTAMP_QUERY
    }
}

fn all_adapters() -> Vec<wgpu::Adapter> {
    // With no back end for the platform, making an instance panics.
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Vec::new();
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    block_on(instance.enumerate_adapters(wgpu::Backends::all()))
}

/// Those of the best kind that match, so that a faulty driver gives way to another for the same kind
/// of device, but never silently to a software one.
fn best_adapters(name: Option<&str>) -> Result<Vec<wgpu::Adapter>, GpuError> {
    let mut adapters = all_adapters();
    if let Some(wanted) = name.filter(|_| !adapters.is_empty()) {
        let found = adapters.iter().map(|adapter| describe(&adapter.get_info())).collect();
        adapters
            .retain(|adapter| describe(&adapter.get_info()).to_lowercase().contains(&wanted.to_lowercase()));
        if adapters.is_empty() {
            return Err(GpuError::NoSuchAdapter { wanted: wanted.into(), found });
        }
    }
    let rank = |adapter: &wgpu::Adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    };
    let best = adapters.iter().map(rank).min();
    adapters.retain(|adapter| Some(rank(adapter)) == best);
    Ok(adapters)
}

fn request_device(adapter: &wgpu::Adapter, options: &GpuOptions) -> Result<Context, GpuError> {
    let (required_features, mut required_limits) = if options.webgpu_defaults {
        (Features::empty(), Limits::default())
    } else {
        (adapter.features() & GpuDevice::wanted_features(), adapter.limits())
    };
    if let Some(bytes) = options.max_binding_bytes {
        let limit = &mut required_limits.max_storage_buffer_binding_size;
        *limit = (*limit).min(bytes.max(GpuOptions::MIN_BINDING_BYTES) & !3);
    }
    let wanted = wgpu::DeviceDescriptor {
        label: Some("kenaz"),
        required_features,
        required_limits,
        ..Default::default()
    };
    let unusable = |reason| GpuError::Unusable { adapter: describe(&adapter.get_info()), reason };
    let (device, queue) =
        block_on(adapter.request_device(&wanted)).map_err(|error| unusable(error.to_string()))?;
    shortfall(&device).map_or_else(|| Ok(Context::owning(device, queue)), |reason| Err(unusable(reason)))
}

/// The first limit of a device that is lower than kernels count on.
fn shortfall(device: &wgpu::Device) -> Option<String> {
    let (target, least) = (target_of(device), GpuTarget::WEBGPU);
    let limits = [
        ("threads in a group", target.max_group_size.into(), least.max_group_size.into()),
        ("groups in a row", target.max_groups_per_dimension.into(), least.max_groups_per_dimension.into()),
        ("bytes of local memory", target.max_local_bytes.into(), least.max_local_bytes.into()),
        ("storage bindings", target.max_bindings.into(), least.max_bindings.into()),
        ("bytes in a binding", target.max_binding_bytes, GpuOptions::MIN_BINDING_BYTES),
    ];
    let (what, has, needed) = limits.into_iter().find(|(_, has, needed)| has < needed)?;
    Some(format!("it allows {has} {what}, and kernels need {needed}"))
}

/// All but `has_fma`, which takes a probe.
pub(super) fn target_of(device: &wgpu::Device) -> GpuTarget {
    let (features, limits) = (device.features(), device.limits());
    let mut target = GpuTarget::WEBGPU;
    target.has_int64 = features.contains(Features::SHADER_INT64);
    // The bits of an `f64` are reached only through a `u64`.
    target.has_f64 = target.has_int64 && features.contains(Features::SHADER_F64);
    target.has_int64_atomics = target.has_int64 && features.contains(Features::SHADER_INT64_ATOMIC_ALL_OPS);
    target.max_group_size =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    target.max_groups_per_dimension = limits.max_compute_workgroups_per_dimension;
    target.max_local_bytes = limits.max_compute_workgroup_storage_size;
    // The uniform buffer counts towards the second of these.
    target.max_bindings = (limits.max_storage_buffers_per_shader_stage)
        .min(limits.max_buffers_and_acceleration_structures_per_shader_stage.saturating_sub(1))
        .min(limits.max_bindings_per_bind_group.saturating_sub(1));
    target.max_binding_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    target
}

pub(super) fn describe(info: &wgpu::AdapterInfo) -> String {
    let driver = format!("{} {}", info.driver, info.driver_info);
    match driver.trim() {
        "" => format!("`{}` ({:?})", info.name, info.backend),
        driver => format!("`{}` ({:?}, {driver})", info.name, info.backend),
    }
}
