//! Shaders validate with only the features of their target, and translate to its languages.

use kenaz_codegen_wgpu::wgsl::{BufferInfo, Plan, Shader, WgslFunction, probe};
use kenaz_codegen_wgpu::{GpuTarget, emit_wgsl, lower};
use kenaz_imp::Program;
use kenaz_imp::device::{Arg, Grid, Launch, OwnedProgram};
use kenaz_ir::Prim;
use kenaz_testing::shaders::translate_source;
use kenaz_testing::{hand_built, random};

use crate::{corpus, scalars};

/// Vulkan at its best, Metal and DX12 at theirs, and WebGPU.
fn targets() -> [GpuTarget; 3] {
    let mut with_int64 = GpuTarget::WEBGPU;
    (with_int64.has_int64, with_int64.has_fma) = (true, true);
    [GpuTarget::FULL, with_int64, GpuTarget::WEBGPU]
}

fn translate_plan(shader: &Shader, plan: &Plan, target: &GpuTarget) {
    assert!(plan.storage.len() <= target.max_bindings as usize);
    translate_source(&shader.source(&plan.layout), &plan.overrides, target);
}

fn translate(program: &Program, target: &GpuTarget, foreign: &[WgslFunction]) {
    for kernel in program.kernels() {
        let shader = emit_wgsl(program, kernel, target, foreign).unwrap();
        let mut plan = shader.sample_plan().unwrap();
        translate_plan(&shader, &plan, target);
        // The wide form differs only in using more of the 64-bit integers, which pairs make hardest.
        if !target.has_int64 && std::mem::take(&mut plan.layout.is_narrow) {
            translate_plan(&shader, &plan, target);
        }
    }
}

#[test]
fn hand_built_kernels() {
    for case in hand_built::cases() {
        for target in
            targets().into_iter().filter(|target| case.needs.is_none() || *target == GpuTarget::FULL)
        {
            translate(case.program.program(), &target, &[]);
        }
    }
}

#[test]
fn the_corpus() {
    let (foreign, wgsl) = corpus::foreign_call();
    for target in targets() {
        corpus::samples().iter().for_each(|sample| translate(sample.program.program(), &target, &[]));
        translate(foreign.program.program(), &target, std::slice::from_ref(&wgsl));
        translate_source(probe::SOURCE, &[], &target);
    }
}

#[test]
fn every_scalar_operation() {
    for target in targets() {
        for &prim in Prim::ALL.iter().filter(|&&prim| target.has_f64 || prim != Prim::F64) {
            for sample in [scalars::on_variables, scalars::on_constants] {
                translate(sample(prim, target.has_f64).program.program(), &target, &[]);
            }
        }
    }
}

#[test]
fn arrays_in_several_windows() {
    for (target, prim) in targets().into_iter().zip([Prim::F64, Prim::U8, Prim::I64]) {
        let sample = corpus::reversal(prim, 1);
        let program = sample.program.program();
        let shader = emit_wgsl(program, program.kernels()[0], &target, &[]).unwrap();
        let args = [&0, &1].map(|buffer| Arg::Memory { buffer, offset: 0 });
        let launch = Launch { grid: Grid::Map { threads: 1 }, args: &args, local: &[], tag: 0 };
        let plan =
            shader.plan(&launch, 0, |&id| BufferInfo { id, bytes: 3 * target.max_binding_bytes }).unwrap();
        assert_eq!(plan.storage.len(), 7);
        translate_plan(&shader, &plan, &target);
    }
}

#[test]
fn the_deepest_nesting() {
    corpus::with_large_stack(|| translate(corpus::nested(120).program.program(), &GpuTarget::WEBGPU, &[]));
}

#[test]
fn random_programs() {
    let mut without_f64 = 0;
    for seed in 0..24 {
        let program = kenaz_passes::optimise(random::Case::generate(seed, 4).program, &Default::default());
        let lowered = |target| OwnedProgram::try_new(|arena| lower(arena, program.verify().unwrap(), target));
        let [full, others @ ..] = &targets();
        let target = &others[seed as usize % 2];
        match lowered(target) {
            Ok(lowered) => {
                without_f64 += 1;
                translate(lowered.program(), target, &[]);
            }
            Err(_) => translate(lowered(full).unwrap().program(), full, &[]),
        }
    }
    assert!(without_f64 >= 6, "only {without_f64} programs reach Metal and DX12");
}
