//! How launches are fitted to a device, and the errors when they cannot be.

use kenaz_codegen_wgpu::wgsl::{BufferInfo, Limit, Plan, Resource, Shader, ShaderError};
use kenaz_codegen_wgpu::{GpuTarget, emit_wgsl};
use kenaz_imp::device::{Arg, Grid, Launch};
use kenaz_imp::{AtomicOp, DeviceQuery, Space};
use kenaz_ir::{Fault, Prim, Span};
use kenaz_testing::hand_built::{block, int};

use crate::corpus::{self, Sample};

fn emit(sample: &Sample) -> Result<Shader, ShaderError> {
    let program = sample.program.program();
    emit_wgsl(program, program.kernels()[0], &GpuTarget::WEBGPU, &[])
}

/// Plans a reversal whose two arrays are in these buffers.
fn plan(prim: Prim, buffers: [BufferInfo; 2], grid: Grid) -> Result<Plan, Limit> {
    let args = buffers.each_ref().map(|buffer| Arg::Memory { buffer, offset: 0 });
    let shader = emit(&corpus::reversal(prim, 1)).unwrap();
    shader
        .plan(&Launch { grid, args: &args, local: &[], tag: 0 }, 0, |&info| info)
        .map_err(|error| error.limit)
}

fn two_buffers(bytes: u64) -> [BufferInfo; 2] {
    [0, 1].map(|id| BufferInfo { id, bytes })
}

const ONE_THREAD: Grid = Grid::Map { threads: 1 };

#[test]
fn a_missing_feature_names_the_statement() {
    let span = Span::caller();
    let atomic = Sample::new("", vec![], |b, _| {
        let total = block(b, Prim::I64, 1);
        b.set_span(span);
        b.launch_map("count", 1, |thread| _ = b.atomic(AtomicOp::Add, total, 0, thread));
        vec![]
    });
    let error = emit(&atomic).unwrap_err();
    assert_eq!((&error.limit, error.span), (&Limit::WideAtomic(Prim::I64), Some(span)));
    assert_eq!(
        error.to_string(),
        "kernel `count` has an atomic operation on i64, and this device has none on 64 bits"
    );
    let collision = Sample::new("", vec![], |b, _| {
        let winner = block(b, Prim::I64, 1);
        b.launch_map("collide", 2, |thread| b.store_colliding(winner, 0, thread));
        vec![]
    });
    assert_eq!(emit(&collision).unwrap_err().limit, Limit::WideCollision(Prim::I64));
    assert_eq!(emit(&corpus::reversal(Prim::F64, 1)).unwrap_err().limit, Limit::F64);
    assert_eq!(emit(&corpus::foreign_call().0).unwrap_err().limit, Limit::ForeignMissing("split".into()));
}

#[test]
fn what_wgsl_cannot_hold_is_refused() {
    corpus::with_large_stack(|| {
        assert_eq!(emit(&corpus::nested(121)).unwrap_err().limit, Limit::Nesting { most: 120 })
    });
    let talkative = Sample::new("", vec![], |b, _| {
        b.launch_map("fail", 1, |thread| b.check(b.lt(thread, 0), Fault::NegativeSize, &[thread; 125]));
        vec![]
    });
    assert_eq!(emit(&talkative).unwrap_err().limit, Limit::FailureValues { count: 125, most: 124 });
}

#[test]
fn one_buffer_is_bound_once_and_an_empty_one_never() {
    let modes = |plan: Plan| plan.storage[1..].iter().map(|binding| binding.read_only).collect::<Vec<_>>();
    assert_eq!(modes(plan(Prim::I32, two_buffers(8), ONE_THREAD).unwrap()), [false, true]);
    assert_eq!(modes(plan(Prim::I32, [BufferInfo { id: 5, bytes: 8 }; 2], ONE_THREAD).unwrap()), [false]);
    assert_eq!(modes(plan(Prim::I32, two_buffers(0), ONE_THREAD).unwrap()), [false; 0]);
}

#[test]
fn arrays_are_gathered_only_when_bindings_run_out() {
    let samples = corpus::samples();
    let many = samples.iter().find(|sample| sample.name == "more arrays than bindings").unwrap();
    let storage = emit(many).unwrap().sample_plan().unwrap().storage;
    assert_eq!(storage.len(), 8);
    assert_eq!(
        storage.iter().filter(|binding| matches!(binding.resource, Resource::Gathered { .. })).count(),
        1
    );
}

#[test]
fn an_array_that_no_bindings_cover_is_refused() {
    let bytes = GpuTarget::WEBGPU.max_binding_bytes;
    let limit = plan(Prim::I32, two_buffers(3 * bytes + 4), ONE_THREAD).unwrap_err();
    assert_eq!(limit, Limit::Bindings { needed: 9, most: 8, bytes });
    assert_eq!(plan(Prim::U8, two_buffers(1 << 32), ONE_THREAD).unwrap_err(), Limit::Elements(1 << 32));
}

#[test]
fn groups_are_folded_into_three_dimensions() {
    let groups =
        |count| plan(Prim::I32, two_buffers(4), Grid::Groups { count, size: [1; 3] }).map(|plan| plan.groups);
    assert_eq!(groups([65535, 1, 1]), Ok([65535, 1, 1]));
    assert_eq!(groups([1, 1, 65537]), Ok([32769, 2, 1]));
    assert_eq!(groups([65535, 65535, 1]), Ok([65535, 65535, 1]));
    assert_eq!(groups([1 << 20, 1 << 20, 1]), Err(Limit::Groups(1 << 40)));
}

#[test]
fn only_a_test_that_may_vary_is_voted_on() {
    let has_vote = |bound: DeviceQuery| {
        let sample = Sample::new("", vec![int(3)], |b, params| {
            let kernel = b.general_kernel("wait", &[8.into()], &[], |_| {
                b.check(b.lt(DeviceQuery::LocalId(0), params[0]), Fault::NegativeSize, &[]);
                b.repeat(params[0], b.bind(b.mul(bound, 2)), 1, |_| b.barrier(Space::Local));
            });
            b.dispatch(kernel, &[]);
            vec![]
        });
        let shader = emit(&sample).unwrap();
        shader.source(&shader.sample_plan().unwrap().layout).contains("workgroupUniformLoad")
    };
    assert!(!has_vote(DeviceQuery::GroupId(0)));
    assert!(has_vote(DeviceQuery::GlobalId(0)));
}
