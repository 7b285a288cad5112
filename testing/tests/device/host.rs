//! The host interpreter, and what the simulator computes.

use std::collections::BTreeSet;

use kenaz_imp::device::{DeviceValue, Error, Loaded, OwnedProgram, StderrHost};
use kenaz_imp::sim::{self, Limits, Simulator};
use kenaz_imp::{
    AtomicOp, Builder, Callee, Contents, Expr, ForeignFunction, Instr, Site, SizeClass, Slot, Type, Var,
};
use kenaz_ir::Prim::{self, I32, I64};
use kenaz_ir::{ArrayValue, Fault, Scalar, ScalarOp, Value};
use kenaz_testing::hand_built::{Recorder, block, cases, check_all, function, gives, int, program, vector};

use crate::support::{run, run_on};

#[test]
fn hand_built_programs_run_on_the_simulator() {
    (0..3).for_each(|seed| check_all(&mut Simulator::new(seed), |_| true));
}

#[test]
fn a_loaded_program_can_be_shared_between_threads() {
    let doubling = program(&[vector(I64, [])], |b, params| {
        let out = block(b, I64, params[1]);
        b.launch_map("double", params[1], |thread| b.store(out, thread, b.mul(b.load(params[0], thread), 2)));
        gives(out, params[1])
    });
    let loaded = Loaded::new(&doubling, &mut Simulator::new(0), &[]).unwrap();
    let first = DeviceValue::upload(&mut Simulator::new(0), &vector(I64, 0..99)).unwrap();
    let twice = || {
        let mut simulator = Simulator::new(1);
        let once = loaded.run(&mut simulator, std::slice::from_ref(&first), &mut StderrHost).unwrap();
        let twice = loaded.run(&mut simulator, &once, &mut StderrHost).unwrap();
        assert_eq!(twice[0].download(&mut simulator).unwrap(), vector(I64, (0..99).map(|k| 4 * k)));
    };
    std::thread::scope(|scope| _ = [scope.spawn(twice), scope.spawn(twice)]);
}

#[test]
fn every_scalar_operation_agrees_with_its_definition() {
    let samples = |prim: Prim| {
        let top = 1_u64 << (prim.bits() - 1);
        let bits = [0, 1, 35, u64::MAX, top, top - 1].map(|bits| Scalar::from_bits(prim, bits));
        bits.into_iter().chain([-7.5, 2.25].map(|value| Scalar::from_float(prim, value)))
    };
    for (op, &prim) in ScalarOp::all().flat_map(|op| Prim::ALL.iter().map(move |prim| (op, prim))) {
        let prims = &[if op == ScalarOp::Select { Prim::Bool } else { prim }, prim, prim][..op.arity()];
        let Some(result) = op.result(prims).filter(|_| !op.is_written_out(prim)) else { continue };
        let rows = prims.iter().fold(vec![vec![]], |rows: Vec<Vec<Scalar>>, &prim| {
            rows.iter().flat_map(|row| samples(prim).map(|next| [&row[..], &[next]].concat())).collect()
        });
        let rows: Vec<_> = rows.into_iter().filter(|row| op.eval(row).is_some()).collect();
        let column = |(k, &prim)| {
            Value::Array(ArrayValue::new(prim, vec![rows.len()], rows.iter().map(|row: &Vec<_>| row[k])))
        };
        let args: Vec<_> = (0_usize..).zip(prims).map(column).collect();
        let mapping = program(&args, |b, params| {
            let out = block(b, result, params[1]);
            b.launch_map("apply", params[1], |thread| {
                let operands: Vec<_> =
                    params.iter().step_by(2).map(|&column| b.load(column, thread)).collect();
                b.store(out, thread, Expr::Op(op, Type::Scalar(result), b.slice(&operands)));
            });
            gives(out, params[1])
        });
        let Value::Array(found) = run(&mapping, &args).unwrap().remove(0) else { panic!("not an array") };
        for (row, found) in rows.iter().zip(found.elements()) {
            let wanted = op.eval(row).unwrap();
            let is_nan = |value: Scalar| value.as_float().is_some_and(f64::is_nan);
            assert!(found == wanted || is_nan(found) && is_nan(wanted), "{op:?} of {row:?} is {found:?}");
        }
    }
}

#[test]
fn kernels_call_functions() {
    let calling = OwnedProgram::new(|arena| {
        let b = Builder::new(arena);
        let Value::Array(table) = vector(I64, [10, 20, 30]) else { unreachable!() };
        let look_up = function(&b, &[int(0)], |params| vec![vec![b.load(b.name(b.data(&table)), params[0])]]);
        let call = |arg| {
            let result = b.var(Type::Scalar(I64));
            b.emit(Instr::Call {
                callee: Callee::Defined(0),
                args: b.slice(&[arg]),
                results: b.slice(&[result]),
            });
            result
        };
        let entry = function(&b, &[], |_| {
            let out = block(&b, I64, 2);
            b.launch_map("call", 2, |thread| {
                b.store(out, thread, b.add(call(thread), call(b.add(thread, 1))))
            });
            gives(out, 2)
        });
        b.finish(vec![look_up, entry], vec![])
    });
    assert_eq!(run(&calling, &[]).unwrap(), [vector(I64, [30, 50])]);
}

#[test]
fn the_seed_decides_the_order_of_threads() {
    let last_writer = program(&[], |b, _| {
        let last = b.allocate(I64, &[1.into()], Contents::Zeros, None);
        b.launch_map("exchange", 500, |thread| _ = b.atomic(AtomicOp::Exchange, last, 0, thread));
        vec![vec![b.load(last, 0)]]
    });
    let last = |seed| run_on(&mut Simulator::new(seed), &last_writer, &[]).unwrap()[0].to_string();
    assert_eq!(last(5), last(5));
    assert!((0..10).map(last).collect::<BTreeSet<_>>().len() > 5);
}

#[test]
fn a_failed_call_frees_its_blocks() {
    let failing = program(&[], |b, _| {
        let (first, _, _) = (block(b, I32, 5), block(b, I32, 0), b.scratch(I32, 2));
        b.launch_map("fail", 1, |thread| b.check(b.lt(thread, 0), Fault::ZeroStep, &[]));
        gives(first, 5)
    });
    let mut simulator = Simulator::new(0);
    assert!(matches!(run_on(&mut simulator, &failing, &[]), Err(Error::Failed(_))));
    assert_eq!((simulator.counters().allocations, simulator.counters().frees), (3, 3));
}

#[test]
fn a_repeated_launch_prints_once_and_a_full_log_says_so() {
    let printing = program(&[], |b, _| {
        let site = b.site(Site::Print { template: "hello".into(), values: vec![] });
        b.launch_map("before", 1, |_| b.emit(Instr::Print(site, &[])));
        b.launch_map("allocate", 5, |_| {
            b.emit(Instr::Print(site, &[]));
            block(b, I64, 30_000);
        });
        vec![]
    });
    let mut limits = Limits::default();
    limits.printed_lines = 3;
    let (mut simulator, mut host) = (Simulator::with_limits(0, limits), Recorder::default());
    Loaded::new(&printing, &mut simulator, &[]).unwrap().run(&mut simulator, &[], &mut host).unwrap();
    assert!(simulator.counters().launches > 2);
    assert_eq!(
        host.lines,
        ["hello", "hello", "hello", "hello", "(2 more lines did not fit in the device's log)"]
    );
}

#[test]
fn a_thread_reuses_what_it_frees() {
    let churning = program(&[], |b, _| {
        b.launch_map("churn", 2, |_| {
            b.repeat(0, 3000, 1, |_| b.emit(Instr::Free(block(b, I64, 1000).into())))
        });
        vec![]
    });
    let mut simulator = Simulator::new(0);
    run_on(&mut simulator, &churning, &[]).unwrap();
    assert_eq!(simulator.counters().launches, 1);
}

#[test]
fn bad_arguments_and_sizes_are_errors() {
    let sized = program(&[int(0)], |b, params| {
        let size = b.get_size(b.named_size("group", SizeClass::GroupSize, Some(4096)));
        b.dispatch(b.general_kernel("idle", &[size, params[0].into()], &[], |_| ()), &[]);
        vec![vec![size]]
    });
    assert_eq!(run(&sized, &[int(1)]).unwrap(), [int(1024)]);
    let message = |args: &[Value]| run(&sized, args).unwrap_err().to_string();
    assert_eq!(message(&[vector(I32, [])]), "the arguments are ([]i32) instead of (i64)");
    assert_eq!(
        message(&[int(2)]),
        "kernel `idle` has groups of [1024, 2, 1] threads, but this device takes 1 to 1024"
    );
    let message =
        |name, value| Loaded::new(&sized, &mut Simulator::new(0), &[(name, value)]).unwrap_err().to_string();
    assert_eq!(message("grope", 1), "the program has no size named `grope`; it has `group`");
    assert_eq!(message("group", 0), "the size `group` cannot be 0; choose from 1 to 1024");
}

#[test]
fn foreign_functions_may_be_missing_or_wrong() {
    let calling = |in_kernel: bool| {
        OwnedProgram::new(|arena| {
            let b = Builder::new(arena);
            let call = || {
                b.emit(Instr::Call { callee: Callee::Foreign(0), args: b.slice(&[1.into()]), results: &[] })
            };
            let entry = function(&b, &[], |_| {
                if in_kernel {
                    b.launch_map("call", 1, |_| call())
                } else {
                    call()
                }
                vec![]
            });
            let param_slots = vec![Slot { prim: I64, rank: 0 }];
            b.finish(
                vec![entry],
                vec![ForeignFunction { name: "sink".into(), param_slots, result_slots: vec![] }],
            )
        })
    };
    assert_eq!(
        run(&calling(false), &[]).unwrap_err().to_string(),
        "the results of `sink` are (i64) instead of ()"
    );
    let mut simulator = Simulator::new(0);
    let missing =
        Loaded::new(&calling(false), &mut simulator, &[]).unwrap().run(&mut simulator, &[], &mut StderrHost);
    assert!(matches!(missing, Err(Error::Foreign(_))));
    let refused = run(&calling(true), &[]);
    assert!(
        matches!(refused, Err(Error::Device(violation)) if violation.kind == sim::ViolationKind::Unsupported)
    );
}

#[test]
fn host_code_without_a_meaning_is_an_error() {
    let detail = |misuse: for<'a> fn(&Builder<'a>, Var, Var)| {
        let args = [vector(I64, [0])];
        let misusing = program(&args, |b, params| {
            misuse(b, block(b, I64, 4), params[0]);
            vec![]
        });
        match run(&misusing, &args) {
            Err(Error::Undefined { detail, .. }) => detail,
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(detail(|b, own, _| b.store(own, 4, 0)), "uses 1 elements from 4 in a block of 4");
    assert_eq!(detail(|b, _, lent| _ = b.bind(b.load(lent, -1))), "uses 1 elements from -1 in a block of 1");
    assert_eq!(detail(|b, _, lent| b.emit(Instr::Free(lent.into()))), "frees a block that it does not own");
    assert_eq!(detail(|b, _, lent| _ = b.bind(b.div(1, b.load(lent, 0)))), "divides by zero");
    assert_eq!(detail(|b, _, _| _ = block(b, I64, -1)), "has a negative extent");
    let overlapping =
        detail(|b, own, _| b.emit(Instr::Copy { to: own.into(), from: b.offset(own, 1), count: 2.into() }));
    assert_eq!(overlapping, "copies between ranges that overlap");
    let freed = detail(|b, own, _| {
        b.emit(Instr::Free(own.into()));
        b.store(own, 0, 0);
    });
    assert_eq!(freed, "uses an address that is null or freed");
}

#[test]
fn a_transpose_has_one_kernel_for_each_type() {
    let transposing = program(&[], |b, _| {
        b.launch_map("transpose_i32", 0, |_| ());
        for (prim, side) in [(I32, 2), (Prim::U8, 3), (I32, 40)] {
            b.transpose(Expr::Null(prim), Expr::Null(prim), [0, side, side].map(Expr::from));
        }
        vec![]
    });
    let names: Vec<_> = transposing.program().kernels().iter().map(|kernel| kernel.name).collect();
    assert_eq!(names, ["transpose_i32_", "transpose_u8", "transpose_i32"]);
    for case in cases() {
        assert_eq!(
            kenaz_imp::verify(case.program.program(), kenaz_imp::Machine::Device),
            Ok(()),
            "{}",
            case.name
        );
    }
}

#[test]
fn device_code_prints() {
    let printed = program(&[vector(I32, [])], |b, params| {
        let size = b.named_size("group", SizeClass::GroupSize, Some(64));
        let wide = b.cmp_size_le(size, b.get_size_max(SizeClass::GroupSize));
        let kernel = b.general_kernel("count", &[b.get_size(size)], &[(I32, params[1].into())], |local| {
            let old = b.atomic(AtomicOp::CompareExchange(b.cast(wide, I32)), local[0], 0, Scalar::from(2));
            b.fence(kenaz_imp::Space::Global);
            b.barrier(kenaz_imp::Space::Local);
            b.store_colliding(params[0], kenaz_imp::DeviceQuery::GroupId(1), old);
        });
        b.dispatch(kernel, &[2.into(), 3.into()]);
        vec![]
    });
    let expected = r#"size0: group_size "group" = 64
fn main(v0: *i32, v1: i64) {
  let v2: bool = cmp_size_le(size0, get_size_max(group_size))
  dispatch count(v2, v0) for v4 in [2, 3, 1] groups of [get_size(size0), 1, 1] local (v3: *i32[v1]) {
    let v5: i32 = atomic_compare_exchange(v3[0], cast<i32>(v2), 2i32)
    fence global
    barrier local
    collide v0[group_id(1)] = v5
  }
  return ()
}
"#;
    assert_eq!(printed.program().to_string(), expected);
}
