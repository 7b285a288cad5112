//! Finding out, before a device is used, whether its driver can be trusted with loops.

use kenaz_codegen_wgpu::wgsl::probe::{self, Findings};

use super::batch::{Batch, Command};
use super::{Context, GpuError, pool, transfer};

pub(super) fn run(context: &Context) -> Result<Findings, GpuError> {
    let input = probe::input();
    let bytes = input.len() as u64;
    let data = context.buffer("probe", bytes, pool::USAGE)?;
    let staging = context.buffer("probe's findings", bytes, transfer::READBACK_USAGE)?;
    let dispatch = context.checked(|device| {
        context.queue.write_buffer(&data, 0, &input);
        let source = wgpu::ShaderSource::Wgsl(probe::SOURCE.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some("probe"),
            layout: None,
            module: &device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: Some("probe"), source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some("probe"),
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: data.as_entire_binding() }],
        });
        Command::Dispatch { pipeline, bindings, groups: [1; 3], stamps: None }
    })?;
    let mut batch = Batch::new(context)?;
    batch.push(dispatch);
    batch.push(Command::copy((&staging, 0), (&data, 0), bytes));
    batch.submit(context)?;
    context.read(&staging, bytes, probe::decode)
}
