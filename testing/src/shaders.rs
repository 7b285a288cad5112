//! Checking a shader without a device.

use kenaz_codegen_wgpu::GpuTarget;
use kenaz_codegen_wgpu::wgsl::Shader;
use naga::back::{hlsl, msl, pipeline_constants, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

/// Validates a module with only the features of its target, and translates it to SPIR-V. Unless the
/// target has `f64`, which Metal and DX12 lack, it also translates it to MSL and HLSL.
///
/// # Panics
/// If any step fails.
pub fn translate_source(source: &str, overrides: &[(String, u32)], target: &GpuTarget) {
    let mut capabilities = Capabilities::empty();
    capabilities.set(Capabilities::FLOAT64, target.has_f64);
    capabilities.set(Capabilities::SHADER_INT64, target.has_int64);
    capabilities.set(Capabilities::SHADER_INT64_ATOMIC_ALL_OPS, target.has_int64_atomics);
    let module = naga::front::wgsl::parse_str(source)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    let info = info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let constants = overrides.iter().map(|(name, value)| (name.clone(), f64::from(*value))).collect();
    let entry = Some((naga::ShaderStage::Compute, Shader::ENTRY_POINT));
    let (module, info) = pipeline_constants::process_overrides(&module, &info, entry, &constants).unwrap();

    assert!(spv::supported_capabilities().contains(capabilities));
    spv::write_vec(&module, &info, &spv::Options::default(), None).unwrap();
    if target.has_f64 {
        return;
    }
    assert!((msl::supported_capabilities() & hlsl::supported_capabilities()).contains(capabilities));
    let options = msl::Options { lang_version: (2, 4), ..Default::default() };
    let (_, metal) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    assert!(metal.entry_point_names.iter().all(Result::is_ok), "{:?}", metal.entry_point_names);
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
    let direct3d =
        hlsl::Writer::new(String::new(), &options, &Default::default()).write(&module, &info, None).unwrap();
    assert!(direct3d.entry_point_names.iter().all(Result::is_ok), "{:?}", direct3d.entry_point_names);
}
