//! From a program to the code for a machine. This half of compiling is a pure function of the
//! program and a description of the machine: it needs no C compiler and no device.
//!
//! Each step is a `tracing` span at the info level, and an observer sees its result.

use kenaz_codegen_cpu::cranelift::{Clif, emit_clif};
use kenaz_codegen_cpu::{CpuTarget, add_polls, list_c, split_functions, vectorise};
use kenaz_codegen_wgpu::wgsl::WgslFunction;
use kenaz_codegen_wgpu::{GpuTarget, Unsupported};
use kenaz_imp::device::OwnedProgram;
use kenaz_imp::{Bump, Machine};
use kenaz_ir::text::Listing;
use kenaz_ir::{Program, Verified};
use kenaz_passes::fusion::TargetKind;
use kenaz_passes::{Options, Pass};
use tracing::info_span;

use crate::{BuildError, Foreign, Interface};

/// The program after one step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'s> {
    /// After a pass.
    Passed(Pass, &'s Program),
    /// As ImpCode.
    Lowered(&'s kenaz_imp::Program<'s>),
    /// As ImpCode in the CPU's vectors.
    Vectorised(&'s kenaz_imp::Program<'s>),
}

/// The same description, if there is code for it.
///
/// # Errors
/// If its vectors have a width that the vectoriser lacks.
pub fn checked(cpu: CpuTarget) -> Result<CpuTarget, BuildError> {
    if matches!(cpu.vector_bits, 128 | 256 | 512) {
        Ok(cpu)
    } else {
        Err(BuildError::VectorBits(cpu.vector_bits))
    }
}

/// The C for a program at any stage, and its interface. The options' `has_fma`, `implemented` and
/// kind of target are replaced by what `cpu` and `foreign` say.
pub fn for_cpu(
    program: Verified,
    options: &Options,
    foreign: &[Foreign],
    cpu: &CpuTarget,
    observe: &mut dyn FnMut(Step),
) -> (Listing, Interface) {
    let arena = Bump::new();
    let code = lower_for_cpu(&arena, program, options, foreign, cpu, observe);
    c_of_imp(&arena, &code, options.donated, cpu, observe)
}

/// Like [`for_cpu`], but gives CLIF, for as much of `cpu` as [Cranelift can use](CpuTarget::for_cranelift).
pub fn for_cranelift(
    program: Verified,
    options: &Options,
    foreign: &[Foreign],
    cpu: &CpuTarget,
    observe: &mut dyn FnMut(Step),
) -> (Clif, Interface) {
    let arena = Bump::new();
    let code = lower_for_cpu(&arena, program, options, foreign, &cpu.for_cranelift(), observe);
    clif_of_imp(&arena, &code, options.donated, cpu, observe)
}

fn lower_for_cpu<'a>(
    arena: &'a Bump,
    program: Verified,
    options: &Options,
    foreign: &[Foreign],
    cpu: &CpuTarget,
    observe: &mut dyn FnMut(Step),
) -> kenaz_imp::Program<'a> {
    let mut options = options.clone();
    options.has_fma = cpu.has_fma();
    options.fusion.target = TargetKind::Cpu;
    options.implemented = foreign.iter().map(|foreign| foreign.name().to_owned()).collect();
    let program = finish_passes(program, &options, observe);
    let program = program.verify().expect("the passes make a program that verifies");
    let code = info_span!("lower").in_scope(|| kenaz_codegen_cpu::lower(arena, program, cpu));
    observe(Step::Lowered(&code));
    code
}

pub(crate) fn c_of_imp<'a>(
    arena: &'a Bump,
    program: &kenaz_imp::Program<'a>,
    donated: usize,
    cpu: &CpuTarget,
    observe: &mut dyn FnMut(Step),
) -> (Listing, Interface) {
    let program = vectorised(arena, program, cpu, observe);
    (info_span!("emit_c").in_scope(|| list_c(&program, cpu)), Interface::of(&program, donated))
}

pub(crate) fn clif_of_imp<'a>(
    arena: &'a Bump,
    program: &kenaz_imp::Program<'a>,
    donated: usize,
    cpu: &CpuTarget,
    observe: &mut dyn FnMut(Step),
) -> (Clif, Interface) {
    let cpu = cpu.for_cranelift();
    let program = vectorised(arena, program, &cpu, observe);
    (info_span!("emit_clif").in_scope(|| emit_clif(&program, &cpu)), Interface::of(&program, donated))
}

/// ImpCode as either emitter takes it.
fn vectorised<'a>(
    arena: &'a Bump,
    program: &kenaz_imp::Program<'a>,
    cpu: &CpuTarget,
    observe: &mut dyn FnMut(Step),
) -> kenaz_imp::Program<'a> {
    let program = info_span!("vectorise").in_scope(|| vectorise(arena, program, cpu));
    // Polls come late, so that they hinder no vector code.
    let program = if cpu.polls { add_polls(arena, &program) } else { program };
    let program = info_span!("split").in_scope(|| split_functions(arena, program, cpu));
    debug_assert_eq!(kenaz_imp::verify(&program, Machine::Cpu).map_err(|error| error.to_string()), Ok(()));
    observe(Step::Vectorised(&program));
    program
}

/// The host code and the kernels for a program at any stage. The options' `has_fma`,
/// `implemented` and kind of target are replaced by what `gpu` and `foreign` say.
///
/// # Errors
/// If the program needs something that the device lacks.
pub fn for_gpu(
    program: Verified,
    options: &Options,
    foreign: &[WgslFunction],
    gpu: &GpuTarget,
    observe: &mut dyn FnMut(Step),
) -> Result<OwnedProgram, Unsupported> {
    let mut options = options.clone();
    options.has_fma = gpu.has_fma;
    options.fusion.target = TargetKind::Gpu;
    options.implemented = foreign.iter().map(|function| function.name.clone()).collect();
    let program = finish_passes(program, &options, observe);
    let program = program.verify().expect("the passes make a program that verifies");
    let lower = || OwnedProgram::try_new(|arena| kenaz_codegen_wgpu::lower(arena, program, gpu));
    info_span!("lower").in_scope(lower).inspect(|code| observe(Step::Lowered(code.program())))
}

/// Runs each pass of the pipeline that takes the stage that the program has reached.
pub fn finish_passes(program: Verified, options: &Options, observe: &mut dyn FnMut(Step)) -> Program {
    let mut program = Program::clone(&program);
    for pass in Pass::pipeline(options) {
        if pass.accepts(program.stage) {
            program = pass.run(program, options);
            observe(Step::Passed(pass, &program));
        }
    }
    program
}
