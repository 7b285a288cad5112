//! Seeing what the compiler makes of a program, and why.
//!
//! An inspection watches [`kenaz_runtime::generate`], the same steps that compiling takes, and keeps
//! what each one gives.

mod dataflow;
mod explain;
mod page;
mod sources;
mod stages;

use std::fmt;
use std::sync::Arc;

use kenaz_codegen_cpu::CpuTarget;
use kenaz_codegen_wgpu::wgsl::{ShaderError, WgslFunction};
use kenaz_codegen_wgpu::{GpuTarget, emit_wgsl};
use kenaz_ir::remark::{self, Remark};
use kenaz_ir::text::Listing;
use kenaz_ir::{Atom, Program, Span, Stage, Verified};
use kenaz_passes::Options;
use kenaz_runtime::generate::{self, Step};
use kenaz_runtime::{BuildError, DeviceError, Profile};

use self::dataflow::Dataflow;
pub use self::explain::Explanation;
use self::sources::Sources;
use self::stages::Stages;
pub use self::stages::{Language, StageListing};
use crate::host::{Backend, Implementations};
use crate::{Error, ErrorKind, Target, Trace};

/// Takes a closure or a function through each stage that [`compile_for`](crate::compile_for) would,
/// up to the text of C or WGSL. It needs no C compiler and no device: the target may name an
/// [`isa`](Target::isa) that this machine lacks, or be a [`described_gpu`](Target::described_gpu).
///
/// ```
/// use kenaz::{inspect, prelude::*};
///
/// let dot = inspect(&Target::cpu(), |xs: Arr1<f32>, ys: Arr1<f32>| (xs * ys).sum())?;
/// assert!(dot.stage("c")?.to_string().contains("kenaz_entry"));
/// assert!(dot.explain().to_string().contains("this array is never built"));
/// assert!(dot.html().starts_with("<!doctype html>"));
/// # Ok::<(), kenaz::Error>(())
/// ```
#[track_caller]
pub fn inspect<S>(target: &Target, f: impl Trace<S>) -> Result<Inspection, Error> {
    let (source, foreign) = f.trace()?;
    Subject::new(target, source, foreign)?.inspect(0)
}

/// Like [`inspect`], for a source-stage program of the IR.
pub fn inspect_program(target: &Target, program: Program) -> Result<Inspection, Error> {
    Subject::new(target, program, Implementations::default())?.inspect(0)
}

/// A program at each stage of compiling for one target, and the reasons for what happened to it.
#[derive(Clone)]
pub struct Inspection {
    subject: Arc<Subject>,
    stages: Stages,
    remarks: Vec<Remark>,
    dataflow: Dataflow,
    sources: Sources,
}

impl Inspection {
    /// The program as it was traced, after each pass, as ImpCode, and as C or WGSL.
    pub fn stages(&self) -> &[StageListing] {
        &self.stages
    }

    /// The stage with this [name](StageListing::name). `checked` and `segmented` name the last at
    /// that stage of the IR.
    ///
    /// # Errors
    /// If this target has no such stage. The message lists those that it has.
    pub fn stage(&self, name: &str) -> Result<&StageListing, Error> {
        self.stages.named(name)
    }

    /// What was fused, stored, copied, vectorised, tiled or left sequential, by source line.
    pub fn explain(&self) -> Explanation {
        Explanation::of(self)
    }

    /// One self-contained page with the source, the stages, the explanation and the graph of kernels
    /// and buffers.
    pub fn html(&self) -> String {
        page::render(self, None)
    }

    /// The same page, with a [`profile`](crate::profile()) of calls of the same program on the same target.
    pub fn html_with(&self, profile: &Profile) -> String {
        page::render(self, Some(profile))
    }

    /// Supplies the text of a source file. Otherwise a `.rs` or `.kir` file is read from the working
    /// directory or one above it, and any other is left out.
    #[must_use]
    pub fn with_source(mut self, file: &str, text: impl Into<String>) -> Self {
        self.sources.supply(file, text.into());
        self
    }

    /// The variant that [`call_in_place`](crate::Compiled::call_in_place) runs.
    ///
    /// # Errors
    /// If the results do not have the types of the first parameters.
    pub fn in_place(&self) -> Result<Self, Error> {
        let Program { vars, .. } = &self.subject.source;
        let body = &self.subject.source.entry().body;
        let slot = |atom: Atom| (vars.prim(atom), vars.shape(atom).len());
        let state = body.params.iter().take(body.results.len()).map(|&param| slot(param.into()));
        if !state.eq(body.results.iter().copied().map(slot)) {
            let message = "a call in place needs a result with the type of the first parameter";
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        Ok(Self { sources: self.sources.clone(), ..self.subject.inspect(body.results.len())? })
    }
}

impl fmt::Debug for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let stages: Vec<_> = self.stages.iter().map(|stage| &stage.name).collect();
        f.debug_struct("Inspection").field("stages", &stages).finish_non_exhaustive()
    }
}

/// All that the code depends on.
struct Subject {
    source: Program,
    foreign: Implementations,
    options: Options,
    machine: Machine,
}

enum Machine {
    Interpreter,
    Cpu(CpuTarget),
    Simulator(GpuTarget),
    Gpu(GpuTarget),
}

impl Subject {
    fn new(target: &Target, source: Program, foreign: Implementations) -> Result<Arc<Self>, Error> {
        let machine = match &target.backend {
            Backend::Interpreter => Machine::Interpreter,
            Backend::Cpu => Machine::Cpu(generate::checked(target.config()?.cpu)?),
            Backend::Device(device) if device.simulator().is_some() => Machine::Simulator(device.target()),
            Backend::Device(device) => Machine::Gpu(device.target()),
            Backend::Described(gpu) => Machine::Gpu(*gpu),
        };
        Ok(Arc::new(Self { source, foreign, options: target.options(), machine }))
    }

    fn inspect(self: &Arc<Self>, donated: usize) -> Result<Inspection, Error> {
        let source = self.source.verify()?;
        if source.stage != Stage::Source {
            return Err(BuildError::Stage(source.stage).into());
        }
        let (mut stages, mut dataflow) = (Stages::starting_from(&source), Dataflow::default());
        let mut thresholds = Vec::new();
        let mut observe = |step: Step| {
            stages.record(step);
            if let Step::Lowered(code) = step {
                (dataflow, thresholds) = (Dataflow::of(code), explain::thresholds(code));
            }
        };
        let (code, mut remarks) = remark::collect(|| self.generate(source, donated, &mut observe));
        explain::add_thresholds(&mut remarks, thresholds);
        if let Some((language, listing)) = code? {
            stages.finish_with(language, listing);
        }
        Ok(Inspection { subject: Arc::clone(self), stages, remarks, dataflow, sources: Sources::default() })
    }

    /// The text that the target's own compiler would get, if it has one.
    fn generate(
        &self,
        source: Verified,
        donated: usize,
        observe: &mut dyn FnMut(Step),
    ) -> Result<Option<(Language, Listing)>, Error> {
        let mut options = self.options.clone();
        options.donated = donated;
        let (gpu, foreign) = match &self.machine {
            Machine::Interpreter => {
                if options.optimise {
                    generate::finish_passes(source, &options, observe);
                }
                return Ok(None);
            }
            Machine::Cpu(cpu) => {
                let (c, _) = generate::for_cpu(source, &options, &self.foreign.native, cpu, observe);
                return Ok(Some((Language::C, c)));
            }
            Machine::Simulator(gpu) => (gpu, &[][..]),
            Machine::Gpu(gpu) => (gpu, &self.foreign.wgsl[..]),
        };
        let code = generate::for_gpu(source, &options, foreign, gpu, observe).map_err(DeviceError::from)?;
        let modules = match (modules(code.program(), gpu, foreign), &self.machine) {
            // The simulator runs ImpCode, which WGSL's limits do not bind.
            (Err(error), Machine::Simulator(_)) => format!("// No WGSL: {error}.\n").as_str().into(),
            (modules, _) => modules?,
        };
        Ok(Some((Language::Wgsl, modules)))
    }

    /// The target in a few words.
    fn description(&self) -> String {
        let machine = match &self.machine {
            Machine::Interpreter => "the interpreter".to_owned(),
            Machine::Cpu(cpu) => format!("a CPU with {}-bit vectors ({:?})", cpu.vector_bits, cpu.isa),
            Machine::Simulator(_) => "the simulator".to_owned(),
            Machine::Gpu(gpu) => {
                format!("a GPU with {} threads and {} bytes a group", gpu.max_group_size, gpu.max_local_bytes)
            }
        };
        if self.options.optimise { machine } else { machine + ", with optimisation off" }
    }
}

/// The module of each kernel, one after another, as for a launch whose arrays each fit one binding.
fn modules(
    code: &kenaz_imp::Program,
    gpu: &GpuTarget,
    foreign: &[WgslFunction],
) -> Result<Listing, ShaderError> {
    let mut modules = Listing::default();
    for kernel in code.kernels() {
        let shader = emit_wgsl(code, kernel, gpu, foreign)?;
        if modules.line_count() > 0 {
            modules.line(Span::UNKNOWN, 0, "");
        }
        modules.append(&shader.listing(&shader.sample_plan()?.layout));
    }
    Ok(modules)
}
