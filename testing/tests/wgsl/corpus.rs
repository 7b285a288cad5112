//! Programs for what WGSL makes hard. The simulator says what each must do.

use kenaz_codegen_wgpu::wgsl::WgslFunction;
use kenaz_imp::DeviceQuery::{GlobalId, GroupId, LocalId};
use kenaz_imp::device::OwnedProgram;
use kenaz_imp::{
    Builder, Callee, Contents, Expr, ForeignFunction, Instr, Query, Site, Slot, Space, Type, Var,
};
use kenaz_ir::Prim::{self, Bool, F32, I8, I16, I32, I64, U8, U16, U64};
use kenaz_ir::{Fault, Scalar, ScalarOp, Value};
use kenaz_testing::hand_built::{Results, block, function, gives, int, program, vector};

#[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "only a driver needs the arguments"))]
pub(crate) struct Sample {
    pub(crate) name: String,
    pub(crate) program: OwnedProgram,
    pub(crate) args: Vec<Value>,
}

impl Sample {
    pub(crate) fn new(
        name: &str,
        args: Vec<Value>,
        fill: impl for<'a> FnOnce(&Builder<'a>, &[Var]) -> Results<'a>,
    ) -> Self {
        Self { name: name.into(), program: program(&args, fill), args }
    }
}

pub(crate) fn samples() -> Vec<Sample> {
    vec![
        float_identities(),
        colliding_neighbours(),
        voted_tests(-1),
        voted_tests(37),
        loop_that_ends_by_failing(),
        many_arrays(),
        one_buffer_for_two_uses(),
        recycled_arena(),
        arena_that_grows_in_a_loop(),
        crate::narrowing::at_the_limits(),
        many_groups(),
        prints_of_every_shape(),
    ]
}

fn float_identities() -> Sample {
    let values = [1.0, -0.0, 0.3, 1e8, 3e38, f32::INFINITY, f32::NAN].map(Scalar::from);
    let args = vec![Value::Array(kenaz_ir::ArrayValue::new(F32, vec![values.len()], values))];
    Sample::new("floats are not rewritten as real numbers", args, |b, params| {
        let out = block(b, F32, b.mul(params[1], 12));
        b.launch_map("identities", params[1], |thread| {
            let x = b.bind(b.load(params[0], thread));
            let [zero, big, third] = [0.0, 1e8, 1.0 / 3.0_f32].map(Scalar::from);
            let negated = b.op(ScalarOp::Neg, &[x]);
            let results = [
                b.sub(b.add(x, big), big),
                b.sub(b.add(x, big), x),
                b.mul(x, zero),
                b.add(x, zero),
                b.sub(x, x),
                b.add(x, negated),
                b.div(x, x),
                b.div(x, Scalar::from(7.0_f32)),
                b.mul(b.mul(x, big), Scalar::from(1e-8_f32)),
                b.sub(b.mul(x, third), b.mul(x, third)),
                b.cast(b.not(b.lt(x, zero)), F32),
                b.mul(x, b.cast(b.lt(thread, 0), F32)),
            ];
            (0..).zip(results).for_each(|(k, result)| b.store(out, b.add(b.mul(thread, 12), k), result));
        });
        gives(out, b.mul(params[1], 12))
    })
}

fn colliding_neighbours() -> Sample {
    Sample::new("a colliding store of a byte mixes no values", vec![], |b, _| {
        let (bytes, out) = (block(b, U8, 7), block(b, Bool, 7));
        b.launch_map("collide", 2000, |thread| {
            let value = b.select(b.eq(b.rem(thread, 2), 0), Scalar::from(0x0f_u8), Scalar::from(0xf0_u8));
            b.store_colliding(bytes, b.rem(thread, 7), value);
        });
        b.launch_map("judge", 7, |thread| {
            let is = |value: u8| b.eq(b.load(bytes, thread), Scalar::from(value));
            b.store(out, thread, b.or(is(0x0f), is(0xf0)));
        });
        gives(out, 7)
    })
}

/// The thread `failing`, if there is one, fails between two barriers.
fn voted_tests(failing: i64) -> Sample {
    let args = vec![vector(I64, [0, 3, 1, 6]), int(failing)];
    Sample::new("tests around barriers that WGSL cannot prove uniform", args, |b, params| {
        let out = block(b, I64, 128);
        let kernel = b.general_kernel("rotate", &[32.into()], &[(I64, 32.into())], |local| {
            let (rounds, own) = (b.bind(b.load(params[0], GroupId(0))), b.declare(GlobalId(0)));
            let rotate = || {
                b.store(local[0], LocalId(0), own);
                b.barrier(Space::Local);
                b.assign(own, b.add(b.load(local[0], b.rem(b.add(LocalId(0), 1), 32)), own));
                b.barrier(Space::Local);
            };
            b.repeat(0, rounds, 1, |_| {
                rotate();
                b.repeat(0, 2, 1, |_| {
                    b.check(b.not(b.eq(GlobalId(0), params[2])), Fault::NegativeSize, &[own.into()])
                });
            });
            b.branch(b.lt(rounds, 2), rotate, || b.assign(own, b.mul(own, 3)));
            // Threads disagree on this loop, but none of them reaches its barrier.
            b.repeat(0, LocalId(0), 5, |step| {
                b.assign(own, b.add(own, step));
                b.when(b.lt(rounds, 0), || b.barrier(Space::Local));
            });
            b.store(out, GlobalId(0), own);
        });
        b.dispatch(kernel, &[4.into()]);
        gives(out, 128)
    })
}

fn loop_that_ends_by_failing() -> Sample {
    Sample::new("a loop with a barrier ends when its threads have failed", vec![], |b, _| {
        let kernel = b.general_kernel("forever", &[8.into()], &[], |_| {
            let step = |state: &[Var]| {
                b.barrier(Space::Local);
                b.check(b.lt(state[0], 5), Fault::NegativeSize, &[state[0].into()]);
                b.assign(state[0], b.add(state[0], 1));
            };
            b.repeat_while(&[0.into()], |_| Scalar::from(true).into(), step);
        });
        b.dispatch(kernel, &[]);
        vec![]
    })
}

fn many_arrays() -> Sample {
    let prims = [U8, I64, I16, F32, Bool, I32, U64, I8, U16];
    let args: Vec<_> =
        (0..54).map(|k| vector(prims[k % prims.len()], (0..13).map(|n| n * n - k as i64))).collect();
    Sample::new("more arrays than bindings", args, |b, params| {
        let ins: Vec<_> = params.iter().copied().step_by(2).collect();
        let outs: Vec<_> = ins.iter().take(10).map(|array| block(b, array.ty.prim(), 13)).collect();
        b.launch_map("mix", 13, |thread| {
            let sum = ins
                .iter()
                .fold(0.into(), |sum, &array| b.bind(b.add(sum, b.cast(b.load(array, thread), I64))));
            outs.iter().for_each(|&out| b.store(out, thread, b.cast(sum, out.ty.prim())));
        });
        outs.into_iter().map(|out| vec![out.into(), 13.into()]).collect()
    })
}

fn one_buffer_for_two_uses() -> Sample {
    Sample::new(
        "one buffer is read and written, and addresses are compared",
        vec![vector(I16, 0..9)],
        |b, params| {
            let (both, same) = (block(b, I16, 18), block(b, Bool, 18));
            b.emit(Instr::Copy { to: both.into(), from: params[0].into(), count: 9.into() });
            let (upper, null) = (b.name(b.offset(both, 9)), b.name(Expr::Null(I16)));
            b.launch_map("mirror", 9, |thread| {
                b.store(upper, thread, b.load(both, b.sub(8, thread)));
                let chosen = b.declare(Expr::Null(I16));
                b.when(b.lt(2, thread), || b.assign(chosen, b.offset(both, b.add(thread, 5))));
                b.when(b.lt(7, thread), || b.assign(chosen, b.offset(params[0], 9)));
                let is =
                    |other| b.eq(Expr::Query(Query::Address(chosen)), Expr::Query(Query::Address(other)));
                b.store(same, thread, is(upper));
                b.store(same, b.add(thread, 9), is(null));
            });
            [gives(both, 18), gives(same, 18)].concat()
        },
    )
}

fn recycled_arena() -> Sample {
    Sample::new("a thread reuses the blocks that it frees", vec![], |b, _| {
        let out = block(b, I64, 5);
        b.launch_map("grow", 5, |thread| {
            let (held, sum) = (b.declare(Expr::Null(I16)), b.declare(0));
            b.repeat(0, 40, 1, |length| {
                let (longer, flags) = (
                    block(b, I16, b.add(length, 1)),
                    b.allocate(U64, &[length, 2.into()], Contents::Zeros, None),
                );
                b.emit(Instr::Copy { to: longer.into(), from: held.into(), count: length });
                b.store(longer, length, b.cast(b.sub(thread, length), I16));
                b.repeat(0, length, 1, |k| b.assign(sum, b.add(sum, b.cast(b.load(flags, k), I64))));
                [held, flags].into_iter().for_each(|freed| b.emit(Instr::Free(freed.into())));
                b.assign(held, longer);
            });
            b.repeat(0, 40, 1, |k| b.assign(sum, b.add(b.mul(sum, 3), b.cast(b.load(held, k), I64))));
            b.store(out, thread, sum);
        });
        gives(out, 5)
    })
}

fn arena_that_grows_in_a_loop() -> Sample {
    Sample::new("launches are repeated from the one that finds the arena full", vec![], |b, _| {
        let state = b.allocate(I64, &[4.into()], Contents::Zeros, None);
        b.repeat(1, 6, 1, |step| {
            let sums = block(b, I64, 4);
            b.launch_map("fill", 4, |thread| {
                let len = b.bind(b.mul(b.mul(step, step), 400));
                let (own, sum) = (block(b, I64, len), b.declare(b.load(state, thread)));
                b.repeat(0, len, 1, |k| b.store(own, k, b.add(k, thread)));
                b.repeat(0, len, 1, |k| b.assign(sum, b.add(sum, b.load(own, k))));
                b.store(sums, thread, sum);
            });
            b.launch_map("absorb", 4, |thread| {
                b.store(state, thread, b.add(b.mul(b.load(state, thread), 3), b.load(sums, thread)));
            });
            b.emit(Instr::Free(sums.into()));
            b.when(b.eq(step, 4), || b.store(state, 0, 7));
        });
        gives(state, 4)
    })
}

fn many_groups() -> Sample {
    Sample::new("more groups than one dimension takes", vec![], |b, _| {
        let out = block(b, I32, 65537);
        let kernel =
            b.general_kernel("number", &[], &[], |_| b.store(out, GlobalId(0), b.cast(GroupId(0), I32)));
        b.dispatch(kernel, &[65537.into()]);
        gives(out, 65537)
    })
}

fn prints_of_every_shape() -> Sample {
    Sample::new("a kernel prints scalars and matrices", vec![vector(I8, -3..3)], |b, params| {
        b.launch_map("talk", 1, |thread| {
            let slots =
                [(F32, 0), (I8, 2), (Bool, 0), (I8, 2), (I64, 0)].map(|(prim, rank)| Slot { prim, rank });
            let site = b.site(Site::Print { template: "{} {} {} {} {}".into(), values: slots.into() });
            let (float, truth, array) = (Scalar::from(1.5_f32).into(), b.eq(thread, 0), params[0].into());
            let values = [float, array, 2.into(), 3.into(), truth, array, 4.into(), thread, i64::MIN.into()];
            b.emit(Instr::Print(site, b.slice(&values)));
        });
        vec![]
    })
}

/// Reverses an array of `count` elements.
pub(crate) fn reversal(prim: Prim, count: i64) -> Sample {
    Sample::new("a reversal", vec![vector(prim, (0..count).map(|n| n * 0x1_0000_0101 / 7))], |b, params| {
        let out = block(b, prim, count);
        b.launch_map("reverse", count, |thread| {
            b.store(out, thread, b.load(params[0], b.sub(count - 1, thread)))
        });
        gives(out, count)
    })
}

/// Branches that nest `depth` deep, around an expression that is deeper than WGSL's parsers take.
pub(crate) fn nested(depth: i64) -> Sample {
    fn within<'a>(b: &Builder<'a>, depth: i64, thread: Expr<'a>, out: Var) {
        if depth > 0 {
            return b.when(b.lt(thread, depth + 1), || within(b, depth - 1, thread, out));
        }
        b.store(out, thread, b.cast((0..150).fold(thread, |sum, k| b.add(b.mul(sum, 3), k)), I32));
        b.check(b.lt(thread, 9), Fault::NegativeSize, &[thread]);
    }
    Sample::new("deep nesting", vec![], |b, _| {
        let out = b.allocate(I32, &[4.into()], Contents::Zeros, None);
        // The check at the bottom is one more branch.
        b.launch_map("deep", 4, |thread| within(b, depth - 1, thread, out));
        gives(out, 4)
    })
}

/// Gives `min(min(t, 2) << 40, 2^41 - 1) + (100 t as i8)` for each thread `t` of 4. The inner minimum
/// and the cast come from a foreign function that is named like a built-in.
pub(crate) fn foreign_call() -> (Sample, WgslFunction) {
    let program = OwnedProgram::new(|arena| {
        let b = Builder::new(arena);
        let entry = function(&b, &[], |_| {
            let out = block(&b, I64, 4);
            b.launch_map("call", 4, |thread| {
                let results = [I64, I8].map(|prim| b.var(Type::Scalar(prim)));
                b.emit(Instr::Call {
                    callee: Callee::Foreign(0),
                    args: b.slice(&[thread]),
                    results: b.slice(&results),
                });
                let narrow = b.min(b.cast(results[1], I32), Scalar::from(127));
                b.store(out, thread, b.add(b.min(results[0], (1 << 41) - 1), b.cast(narrow, I64)));
            });
            gives(out, 4)
        });
        let slots = |prims: &[Prim]| prims.iter().map(|&prim| Slot { prim, rank: 0 }).collect();
        let foreign = ForeignFunction {
            name: "split".into(),
            param_slots: slots(&[I64]),
            result_slots: slots(&[I64, I8]),
        };
        b.finish(vec![entry], vec![foreign])
    });
    let source = "struct Both { r0: vec2<u32>, r1: i32 }
        fn low(t: vec2<u32>) -> u32 { return select(t.x, 2u, t.x > 2u); }
        fn /* not the built-in */ min(t: vec2<u32>) -> Both { return Both(vec2(0u, low(t) << 8u), i32(t.x) * 100); }";
    let wgsl = WgslFunction { name: "split".into(), entry: "min".into(), source: source.into() };
    (Sample { name: "a foreign call".into(), program, args: Vec::new() }, wgsl)
}

/// Runs a test on a stack that is large enough for an unoptimised naga to parse deep nesting.
pub(crate) fn with_large_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(256 << 20).spawn(test).unwrap();
    thread.join().unwrap();
}
