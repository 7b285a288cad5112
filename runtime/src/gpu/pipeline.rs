//! A kernel's modules and pipelines, each made when a launch first needs it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Mutex, PoisonError};

use kenaz_codegen_wgpu::wgsl::{Layout, Plan, Shader};
use kenaz_ir::stack;
use wgpu::BufferBindingType;

use super::{Context, GpuError};

/// Sizes of groups may follow the sizes of arrays, so the variants of a kernel need a bound.
const MOST_VARIANTS: usize = 64;

/// A kernel for the [`GpuDevice`](super::GpuDevice) that compiled it.
#[derive(Debug)]
pub struct GpuKernel {
    shader: Shader,
    modules: Mutex<HashMap<Layout, Module>>,
}

#[derive(Debug)]
struct Module {
    code: wgpu::ShaderModule,
    bindings: wgpu::BindGroupLayout,
    layout: wgpu::PipelineLayout,
    /// By the values of the overrides.
    pipelines: HashMap<Vec<(String, u32)>, wgpu::ComputePipeline>,
}

impl GpuKernel {
    pub(super) fn new(shader: Shader) -> Self {
        Self { shader, modules: Mutex::default() }
    }

    /// Its WGSL.
    pub fn shader(&self) -> &Shader {
        &self.shader
    }

    /// Makes the module that launches usually need.
    pub(super) fn check(&self, context: &Context) -> Result<(), GpuError> {
        self.with_module(context, &self.shader.sample_plan()?, |_| Ok(()))
    }

    pub(super) fn pipeline(
        &self,
        context: &Context,
        plan: &Plan,
        on_compiled: impl FnOnce(),
    ) -> Result<(wgpu::ComputePipeline, wgpu::BindGroupLayout), GpuError> {
        self.with_module(context, plan, |module| {
            if !module.pipelines.contains_key(&plan.overrides) {
                if module.pipelines.len() == MOST_VARIANTS {
                    module.pipelines.clear();
                }
                let pipeline = stack::with_room(|| self.new_pipeline(context, module, plan))?;
                module.pipelines.insert(plan.overrides.clone(), pipeline);
                on_compiled();
            }
            Ok((module.pipelines[&plan.overrides].clone(), module.bindings.clone()))
        })
    }

    fn with_module<T>(
        &self,
        context: &Context,
        plan: &Plan,
        work: impl FnOnce(&mut Module) -> Result<T, GpuError>,
    ) -> Result<T, GpuError> {
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if modules.len() > MOST_VARIANTS {
            modules.clear();
        }
        work(match modules.entry(plan.layout.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(stack::with_room(|| self.new_module(context, plan))?),
        })
    }

    fn new_module(&self, context: &Context, plan: &Plan) -> Result<Module, GpuError> {
        let label = Some(self.shader.name());
        let source = wgpu::ShaderSource::Wgsl(self.shader.source(&plan.layout).into());
        let mut messages = Vec::new();
        let code = context.checked(|device| {
            let code = device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });
            messages = pollster::block_on(code.get_compilation_info()).messages;
            code
        });
        // The error itself leaves out what is wrong with the code.
        let code = code.map_err(|error| self.refused(error, &messages))?;

        let storage =
            plan.storage.iter().map(|binding| BufferBindingType::Storage { read_only: binding.read_only });
        let entry = |(ty, binding)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> =
            [BufferBindingType::Uniform].into_iter().chain(storage).zip(0..).map(entry).collect();
        context.checked(|device| {
            let bindings = device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
            let wanted = wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&bindings)],
                immediate_size: 0,
            };
            Module {
                code,
                layout: device.create_pipeline_layout(&wanted),
                bindings,
                pipelines: HashMap::new(),
            }
        })
    }

    fn new_pipeline(
        &self,
        context: &Context,
        module: &Module,
        plan: &Plan,
    ) -> Result<wgpu::ComputePipeline, GpuError> {
        let constants: Vec<_> =
            plan.overrides.iter().map(|(name, value)| (&name[..], f64::from(*value))).collect();
        let wanted = wgpu::ComputePipelineDescriptor {
            label: Some(self.shader.name()),
            layout: Some(&module.layout),
            module: &module.code,
            entry_point: Some(Shader::ENTRY_POINT),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &constants,
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        };
        context
            .checked(|device| device.create_compute_pipeline(&wanted))
            .map_err(|error| self.refused(error, &[]))
    }

    fn refused(&self, error: GpuError, messages: &[wgpu::CompilationMessage]) -> GpuError {
        let GpuError::Driver(summary) = error else { return error };
        let details: Vec<_> = messages.iter().map(|message| message.message.trim()).collect();
        let reason = if details.is_empty() { summary } else { details.join("\n") };
        GpuError::Refused { kernel: self.shader.name().into(), reason }
    }
}
