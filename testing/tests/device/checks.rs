//! Each check of the simulator fires where it must, and only there.

use kenaz_imp::DeviceQuery::{GlobalId, GroupId, LocalId};
use kenaz_imp::device::Error;
use kenaz_imp::sim::ViolationKind::{self, *};
use kenaz_imp::sim::{Limits, Simulator};
use kenaz_imp::{AtomicOp, Builder, Contents, Expr, Instr, Space, Var};
use kenaz_ir::Prim::I64;
use kenaz_ir::Span;
use kenaz_testing::hand_built::{block, gives, program};

use crate::support::{Outcome, run, run_on};

fn kind(outcome: Outcome) -> Option<ViolationKind> {
    match outcome {
        Ok(_) => None,
        Err(Error::Device(violation)) => Some(violation.kind),
        Err(other) => panic!("{other}"),
    }
}

/// What two groups of 40 threads do wrong, given 80 zeros in global memory and 40 local elements.
fn violation(body: impl for<'a> Fn(&Builder<'a>, Var, Var)) -> Option<ViolationKind> {
    let checked = program(&[], |b, _| {
        let global = b.allocate(I64, &[80.into()], Contents::Zeros, None);
        let kernel =
            b.general_kernel("checked", &[40.into()], &[(I64, 40.into())], |local| body(b, global, local[0]));
        b.dispatch(kernel, &[2.into()]);
        gives(global, 80)
    });
    let mut limits = Limits::default();
    limits.iterations = 1000;
    let kinds = [0, 1, 2].map(|seed| kind(run_on(&mut Simulator::with_limits(seed, limits), &checked, &[])));
    assert_eq!(kinds, [kinds[0]; 3], "the order of threads matters");
    kinds[0]
}

#[test]
fn a_scan_without_either_barrier_races() {
    let scan = |barriers: [bool; 2]| {
        violation(|b, global, local| {
            let barrier = |k: usize| barriers[k].then(|| b.barrier(Space::Local));
            let (me, sum) = (Expr::from(LocalId(0)), b.declare(1));
            b.store(local, me, 1);
            b.barrier(Space::Local);
            for distance in [1, 2, 4, 8, 16, 32] {
                b.when(b.le(distance, me), || b.assign(sum, b.add(sum, b.load(local, b.sub(me, distance)))));
                barrier(0);
                b.store(local, me, sum);
                barrier(1);
            }
            b.store(global, GlobalId(0), sum);
        })
    };
    assert_eq!([[true, true], [false, true], [true, false]].map(scan), [None, Some(Race), Some(Race)]);
}

/// Random accesses to one element, between random barriers, against the definition of a race.
#[test]
fn races_are_exactly_those_of_the_definition() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Step {
        Barrier(Space),
        Read(i64),
        Write(i64),
        Collide(i64),
        Add(i64),
    }
    let mut random = fastrand::Rng::with_seed(0);
    let mut races = 0;
    for _ in 0..1500 {
        let space = [Space::Global, Space::Local][random.usize(..2)];
        let kinds = [0; 2].map(|_| [Step::Read, Step::Write, Step::Collide, Step::Add][random.usize(..4)]);
        let step = |_| match random.usize(..7) {
            0 => Step::Barrier(Space::Local),
            1 => Step::Barrier(Space::Global),
            _ => kinds[random.usize(..2)]([0, 0, 1, 1, 2, 3][random.usize(..6)]),
        };
        let steps: Vec<_> = (0..6).map(step).collect();
        let thread = |step| match step {
            Step::Barrier(_) => None,
            Step::Read(thread) | Step::Write(thread) | Step::Collide(thread) | Step::Add(thread) => {
                Some(thread)
            }
        };
        let race = |first: usize, second: usize| {
            let (Some(a), Some(b)) = (thread(steps[first]), thread(steps[second])) else { return false };
            let pair = (steps[first], steps[second]);
            let commute = matches!(
                pair,
                (Step::Read(_), Step::Read(_))
                    | (Step::Collide(_), Step::Collide(_))
                    | (Step::Add(_), Step::Add(_))
            );
            let fenced = steps[first..second]
                .iter()
                .any(|&step| step == Step::Barrier(Space::Global) || step == Step::Barrier(space));
            !commute && if a / 3 == b / 3 { a != b && !fenced } else { space == Space::Global }
        };
        let expected = (0..6).any(|second| (0..second).any(|first| race(first, second)));
        let racing = program(&[], |b, _| {
            let global = b.allocate(I64, &[1.into()], Contents::Zeros, None);
            let kernel = b.general_kernel("racing", &[3.into()], &[(I64, 1.into())], |local| {
                let cell = if space == Space::Local { local[0] } else { global };
                b.allow_reads(cell, 1);
                for &step in &steps {
                    b.when(
                        b.eq(thread(step).map_or(Expr::from(0), |thread| b.sub(GlobalId(0), thread)), 0),
                        || match step {
                            Step::Barrier(space) => b.barrier(space),
                            Step::Read(_) => _ = b.bind(b.load(cell, 0)),
                            Step::Write(_) => b.store(cell, 0, 1),
                            Step::Collide(_) => b.store_colliding(cell, 0, 1),
                            Step::Add(_) => _ = b.atomic(AtomicOp::Add, cell, 0, 1),
                        },
                    );
                }
            });
            b.dispatch(kernel, &[2.into()]);
            vec![]
        });
        let found = kind(run_on(&mut Simulator::new(random.u64(..)), &racing, &[]));
        assert_eq!(found, expected.then_some(Race), "{space:?} {steps:?}");
        races += usize::from(expected);
    }
    assert!((300..1200).contains(&races), "{races} of the programs race");
}

#[test]
fn the_threads_of_a_map_kernel_race_also_through_aliases() {
    let span = Span::new("user.rs", 3, 7);
    let shifting = program(&[], |b, _| {
        let first = b.allocate(I64, &[3.into()], Contents::Zeros, None);
        let second = b.name(b.offset(first, 1));
        b.set_span(span);
        b.launch_map("shift", 2, |thread| b.store(first, thread, b.load(second, thread)));
        vec![]
    });
    let message = run(&shifting, &[]).unwrap_err().to_string();
    assert!(message.starts_with("user.rs:3:7: data race in kernel `shift`: a thread "), "{message}");
    assert!(message.contains("index 1 of global memory"), "{message}");
}

#[test]
fn barriers_must_not_diverge() {
    let under = |test: for<'a> fn(&Builder<'a>) -> Expr<'a>| {
        violation(|b, _, _| b.when(test(b), || b.barrier(Space::Local)))
    };
    assert_eq!(under(|b| b.eq(GroupId(0), 0)), None);
    assert_eq!(under(|b| b.lt(LocalId(0), 32)), Some(DivergentBarrier));
    let both_sides = violation(|b, _, _| {
        b.branch(b.eq(LocalId(0), 3), || b.barrier(Space::Local), || b.barrier(Space::Local))
    });
    assert_eq!(both_sides, Some(DivergentBarrier));
    assert_eq!(
        violation(|b, _, _| b.repeat(-1, LocalId(0), 1, |_| b.barrier(Space::Local))),
        Some(DivergentBarrier)
    );
}

#[test]
fn accesses_must_be_in_range() {
    assert_eq!(violation(|b, global, _| b.store(global, b.add(GlobalId(0), 1), 0)), Some(OutOfRange));
    assert_eq!(violation(|b, _, local| b.store(local, b.sub(LocalId(0), 1), 0)), Some(OutOfRange));
    assert_eq!(violation(|b, _, _| b.store(b.scratch(I64, 2), 2, 0)), Some(OutOfRange));
    assert_eq!(violation(|b, _, _| b.store(block(b, I64, 2), 2, 0)), Some(OutOfRange));
    assert_eq!(
        violation(|b, global, _| _ = b.bind(b.load(b.name(b.offset(global, 1 << 40)), 0))),
        Some(OutOfRange)
    );
    assert_eq!(violation(|b, global, _| _ = b.bind(b.load(b.name(b.offset(global, -5)), 5))), None);
}

#[test]
fn blocks_must_be_live() {
    let after_free = |in_kernel: bool| {
        let using = program(&[], |b, _| {
            let freed = || {
                let memory = block(b, I64, 1);
                b.emit(Instr::Free(memory.into()));
                memory
            };
            let on_host = freed();
            b.launch_map("use", 1, |_| b.store(if in_kernel { freed() } else { on_host }, 0, 0));
            vec![]
        });
        kind(run(&using, &[]))
    };
    assert_eq!([false, true].map(after_free), [Some(UseAfterFree); 2]);
    assert_eq!(violation(|b, global, _| b.emit(Instr::Free(global.into()))), Some(UseAfterFree));
    assert_eq!(violation(|b, _, _| b.emit(Instr::Free(Expr::Null(I64)))), None);
    let out_of_scope = violation(|b, _, _| {
        let escaped = b.declare(Expr::Null(I64));
        b.repeat(0, 1, 1, |_| b.assign(escaped, b.scratch(I64, 1)));
        b.store(escaped, 0, 0);
    });
    assert_eq!(out_of_scope, Some(UseAfterFree));
}

#[test]
fn elements_must_be_written_before_they_are_read() {
    let read = |source: for<'a> fn(&Builder<'a>, Var) -> Var| {
        violation(|b, _, local| _ = b.bind(b.load(source(b, local), 0)))
    };
    assert_eq!(
        [read(|_, local| local), read(|b, _| b.scratch(I64, 1)), read(|b, _| block(b, I64, 1))],
        [Some(Uninitialised); 3]
    );
    assert_eq!(violation(|b, _, local| _ = b.atomic(AtomicOp::Add, local, 0, 1)), Some(Uninitialised));
    for writer in 0..2 {
        let from_the_other_group = violation(|b, _, local| {
            b.when(b.eq(GroupId(0), writer), || b.store(local, LocalId(0), 1));
            b.bind(b.load(local, LocalId(0)));
        });
        assert_eq!(from_the_other_group, Some(Uninitialised));
    }
}

#[test]
fn copies_carry_what_is_unwritten() {
    let read_copy = |index: i64, allowed: bool| {
        let copying = program(&[], |b, _| {
            let (first, second, third) =
                (block(b, I64, 2), block(b, I64, 2), b.allocate(I64, &[2.into()], Contents::Zeros, None));
            b.store(first, 0, 5);
            if allowed {
                b.allow_reads(first, 2);
            }
            b.emit(Instr::Copy { to: second.into(), from: first.into(), count: 2.into() });
            b.launch_map("copy", 2, |thread| b.store(third, thread, b.load(second, thread)));
            vec![vec![b.load(third, index)]]
        });
        kind(run(&copying, &[]))
    };
    assert_eq!(
        [read_copy(0, false), read_copy(1, false), read_copy(1, true)],
        [None, Some(Uninitialised), None]
    );
}

#[test]
fn divisors_loops_and_local_memory_are_checked() {
    assert_eq!(violation(|b, _, _| _ = b.bind(b.rem(1, LocalId(0)))), Some(DivisionByZero));
    let spinning = violation(|b, global, _| {
        b.repeat_while(&[], |_| b.eq(b.atomic(AtomicOp::Or, global, 0, 0), 0), |_| ())
    });
    assert_eq!(spinning, Some(Unsupported));
    let greedy = program(&[], |b, _| {
        b.dispatch(b.general_kernel("greedy", &[], &[(I64, (1 << 20).into())], |_| ()), &[]);
        vec![]
    });
    assert_eq!(kind(run(&greedy, &[])), Some(Unsupported));
}
