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
use std::sync::{Arc, OnceLock};

use kenaz_codegen_cpu::CpuTarget;
use kenaz_codegen_wgpu::wgsl::{ShaderError, WgslFunction};
use kenaz_codegen_wgpu::{GpuTarget, emit_wgsl};
use kenaz_ir::remark::{self, Remark};
use kenaz_ir::text::Listing;
use kenaz_ir::{Atom, Program, Span, Stage, Verified, stack};
use kenaz_passes::Options;
use kenaz_runtime::generate::{self, Step};
use kenaz_runtime::{BuildError, DeviceError, Profile, Tier};

use self::dataflow::Dataflow;
pub use self::explain::Explanation;
use self::sources::Sources;
use self::stages::Stages;
pub use self::stages::{Language, StageListing};
use crate::host::{Backend, Implementations};
use crate::{Error, ErrorKind, Target, Trace};

/// Takes a closure or a function through each stage that [`compile_for`](crate::compile_for) would,
/// up to the text of C, CLIF or WGSL. It needs no C compiler and no device: the target may name an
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
///
/// # Errors
/// If `f` misuses a handle or passes a limit, a setting is bad, or the GPU lacks what the program needs.
#[track_caller]
pub fn inspect<S>(target: &Target, f: impl Trace<S>) -> Result<Inspection, Error> {
    let (source, foreign) = f.trace()?;
    Subject::new(target, source, foreign)?.inspect(0)
}

/// Like [`inspect`], for a source-stage program of the IR.
///
/// # Errors
/// If the program does not verify or is past the source stage, and as [`inspect`].
pub fn inspect_program(target: &Target, program: Program) -> Result<Inspection, Error> {
    Subject::new(target, program, Implementations::default())?.inspect(0)
}

/// A program at each stage of compiling for one target, and the reasons for what happened to it.
#[derive(Clone)]
pub struct Inspection {
    subject: Arc<Subject>,
    stages: Stages,
    /// The last stage of the CPU's other tier, once it is asked for.
    other_tier: OnceLock<StageListing>,
    donated: usize,
    remarks: Vec<Remark>,
    dataflow: Dataflow,
    sources: Sources,
}

impl Inspection {
    /// The program as it was traced, after each pass, as ImpCode, and as C, CLIF or WGSL.
    pub fn stages(&self) -> &[StageListing] {
        &self.stages
    }

    /// The stage with this [name](StageListing::name). `checked` and `segmented` name the last at
    /// that stage of the IR. For the CPU, `c` and `clif` each name what their [tier](Target::tier) would
    /// compile, whichever is in use.
    ///
    /// # Errors
    /// If this target has no such stage. The message lists those that it has.
    pub fn stage(&self, name: &str) -> Result<&StageListing, Error> {
        let (cpu, tier) = match (&self.subject.machine, name) {
            (Machine::Cpu(cpu, Tier::Cranelift), "c") => (cpu, Tier::C),
            (Machine::Cpu(cpu, Tier::C), "clif") => (cpu, Tier::Cranelift),
            _ => return self.stages.named(name),
        };
        let source = self.subject.source.verify()?;
        Ok(self.other_tier.get_or_init(|| {
            let generate = || self.subject.for_cpu(source, self.donated, cpu, tier, &mut |_| ());
            let (language, listing) = stack::with_room(generate);
            StageListing { name: name.into(), language, listing }
        }))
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
    Cpu(CpuTarget, Tier),
    Simulator(GpuTarget),
    Gpu(GpuTarget),
}

impl Subject {
    fn new(target: &Target, source: Program, foreign: Implementations) -> Result<Arc<Self>, Error> {
        let machine = match &target.backend {
            Backend::Interpreter => Machine::Interpreter,
            Backend::Cpu => {
                let config = target.config()?;
                Machine::Cpu(generate::checked(config.cpu)?, config.expected_tier())
            }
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
        let (code, mut remarks) =
            stack::with_room(|| remark::collect(|| self.generate(source, donated, &mut observe)));
        explain::add_thresholds(&mut remarks, thresholds);
        if let Some((language, listing)) = code? {
            stages.finish_with(language, listing);
        }
        let (subject, other_tier, sources) = (Arc::clone(self), OnceLock::new(), Sources::default());
        Ok(Inspection { subject, stages, other_tier, donated, remarks, dataflow, sources })
    }

    /// The text that the target's own compiler would get, if it has one.
    fn generate(
        &self,
        source: Verified,
        donated: usize,
        observe: &mut dyn FnMut(Step),
    ) -> Result<Option<(Language, Listing)>, Error> {
        let options = self.options(donated);
        let (gpu, foreign) = match &self.machine {
            Machine::Interpreter => {
                if options.optimise {
                    generate::finish_passes(source, &options, observe);
                }
                return Ok(None);
            }
            Machine::Cpu(cpu, tier) => return Ok(Some(self.for_cpu(source, donated, cpu, *tier, observe))),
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

    fn for_cpu(
        &self,
        source: Verified,
        donated: usize,
        cpu: &CpuTarget,
        tier: Tier,
        observe: &mut dyn FnMut(Step),
    ) -> (Language, Listing) {
        let (options, foreign) = (self.options(donated), &self.foreign.native);
        if tier == Tier::Cranelift {
            (Language::Clif, generate::for_cranelift(source, &options, foreign, cpu, observe).0.listing())
        } else {
            (Language::C, generate::for_cpu(source, &options, foreign, cpu, observe).0)
        }
    }

    fn options(&self, donated: usize) -> Options {
        let mut options = self.options.clone();
        options.donated = donated;
        options
    }

    /// The target in a few words.
    fn description(&self) -> String {
        let machine = match &self.machine {
            Machine::Interpreter => "the interpreter".to_owned(),
            Machine::Cpu(cpu, tier) => {
                let cpu = tier.describe(*cpu);
                format!("a CPU with {}-bit vectors ({:?}), on the {tier} tier", cpu.vector_bits, cpu.isa)
            }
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
