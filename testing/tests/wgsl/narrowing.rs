//! Indices are computed in 32 bits exactly where a launch allows it.

use kenaz_codegen_wgpu::wgsl::BufferInfo;
use kenaz_codegen_wgpu::{GpuTarget, emit_wgsl};
use kenaz_imp::device::{Arg, Grid, Launch};
use kenaz_imp::{Builder, Expr, Use, Var};
use kenaz_ir::Prim::{F32, I64};
use kenaz_ir::ScalarOp;
use kenaz_testing::hand_built::{Results, block, gives, int, vector};

use crate::corpus::Sample;

const WORD_MAX: i64 = i32::MAX as i64;

/// Whether a launch is narrow whose threads store `value(thread, argument)`, and its entry point.
fn plan(
    threads: u64,
    argument: i64,
    value: impl for<'a> Fn(&Builder<'a>, Expr<'a>, Expr<'a>) -> Expr<'a>,
) -> (bool, String) {
    let sample = Sample::new("", vec![int(0)], |b, params| {
        let out = block(b, F32, 1);
        b.launch_map("index", 1, |thread| b.store(out, 0, b.cast(value(b, thread, params[0].into()), F32)));
        vec![]
    });
    let (program, kernel) = (sample.program.program(), sample.program.program().kernels()[0]);
    let arg = |used| match used {
        Use::Scalar(_) => Arg::Scalar(argument.into()),
        _ => Arg::Memory { buffer: &(), offset: 0 },
    };
    let args: Vec<_> = kernel.all_uses(program).into_iter().map(arg).collect();
    let shader = emit_wgsl(program, kernel, &GpuTarget::WEBGPU, &[]).unwrap();
    let launch = Launch { grid: Grid::Map { threads }, args: &args, local: &[], tag: 0 };
    let layout = shader.plan(&launch, 0, |()| BufferInfo { id: 0, bytes: 4 }).unwrap().layout;
    let source = shader.source(&layout);
    let main = source.split_once("fn main").unwrap().1.split_once("\n}").unwrap().0;
    (layout.is_narrow, main.to_owned())
}

/// The sum of `argument` over a loop, which no range bounds.
fn summed<'a>(b: &Builder<'a>, count: Expr<'a>, argument: Expr<'a>) -> Expr<'a> {
    let sum = b.declare(0);
    b.repeat(0, count, 2, |_| b.assign(sum, b.add(sum, argument)));
    sum.into()
}

/// The last value below `end` of a counter that takes these steps.
fn counted<'a>(b: &Builder<'a>, step: Expr<'a>, end: Expr<'a>) -> Expr<'a> {
    let last = b.declare(0);
    b.repeat_while(
        &[0.into()],
        |state| b.lt(state[0], end),
        |state| {
            b.assign(last, state[0]);
            b.assign(state[0], b.add(state[0], step));
        },
    );
    last.into()
}

#[test]
fn the_sizes_of_a_launch_pick_the_form() {
    let transposed = |threads, width| {
        plan(threads, width, |b, thread, width| {
            b.add(b.mul(b.rem(thread, width), 4096), b.div(thread, width))
        })
    };
    let (is_narrow, code) = transposed(1 << 24, 4096);
    assert!(is_narrow && !code.contains("64("), "{code}");
    let (is_narrow, code) = transposed(1 << 32, 4096);
    assert!(!is_narrow && code.contains("div_i64("), "{code}");
    assert!(transposed(1 << 24, 1 << 18).0 && !transposed(1 << 24, 1 << 20).0 && !transposed(256, -3).0);

    let offset = |argument| plan(256, argument, |b, thread, argument| b.add(thread, argument)).0;
    let edges = [WORD_MAX - 255, WORD_MAX - 254, -WORD_MAX - 1, -WORD_MAX - 2];
    assert_eq!(edges.map(offset), [true, false, true, false]);
}

#[test]
fn a_hash_stays_wide_among_narrow_indices() {
    let (is_narrow, code) = plan(1 << 24, 1000, |b, thread, width| {
        b.add(b.bind(b.rem(b.mul(b.div(thread, width), 0x7f4a_7c15_7f4a_7c15), width)), 1)
    });
    assert!(
        is_narrow && code.contains("div_u32(") && code.contains("mul64(") && !code.contains("add64("),
        "{code}"
    );
}

#[test]
fn a_loop_is_narrow_if_its_counter_cannot_pass_the_limit() {
    let by_twos = |count| plan(1, count, |b, _, count| summed(b, count, count));
    assert_eq!([WORD_MAX - 1, WORD_MAX].map(|count| by_twos(count).0), [true, false]);
    assert!(by_twos(5).1.contains("add64(") && !by_twos(5).1.contains("lt_i64("));

    let stepping = |step| plan(1, step, |b, _, step| counted(b, step, 1000.into()));
    assert_eq!([WORD_MAX - 999, WORD_MAX - 998, -1].map(|step| stepping(step).0), [true, false, false]);
    assert!(!stepping(5).1.contains("add64("));
}

/// A kernel for each operation and each kind of loop, launched on each pair of some edge values.
pub(crate) fn at_the_limits() -> Sample {
    let edges = [-WORD_MAX - 2, -WORD_MAX - 1, -7, -1, 3, 31, 32, 46341, WORD_MAX, WORD_MAX + 1];
    Sample::new("operations at the limits of 32 bits", vec![vector(I64, edges)], |b, params| {
        on_each_pair(b, params, edges.len() as i64)
    })
}

fn on_each_pair<'a>(b: &Builder<'a>, params: &[Var], count: i64) -> Results<'a> {
    let is_binary = |op: &ScalarOp| op.result(&[I64; 2]).is_some();
    let operations: Vec<_> = ScalarOp::all()
        .filter(is_binary)
        .filter(|op| !op.is_written_out(I64))
        .chain([ScalarOp::Neg, ScalarOp::Abs])
        .collect();
    let total = count * count * (operations.len() as i64 + 2);
    let (out, place) = (block(b, I64, total), b.declare(0));
    b.repeat(0, count, 1, |first| {
        let x = b.bind(b.load(params[0], first));
        b.repeat(0, count, 1, |second| {
            let y = b.bind(b.load(params[0], second));
            let launch = |name: &str, value: &dyn Fn() -> Expr<'a>| {
                let at = b.bind(place);
                b.launch_map(name, 1, |_| b.store(out, at, b.cast(value(), I64)));
                b.assign(place, b.add(at, 1));
            };
            operations.iter().for_each(|&op| launch(op.name(), &|| b.op(op, &[x, y][..op.arity()])));
            let (step, end) = (b.bind(b.max(y, 1 << 30)), b.bind(b.max(x, 0)));
            launch("while", &|| counted(b, step, end));
            launch("for", &|| {
                let last = b.declare(0);
                b.repeat(x, y, 1 << 29, |index| b.assign(last, index));
                last.into()
            });
        });
    });
    gives(out, total)
}
