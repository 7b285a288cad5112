//! The simulator's counters, on kernels whose costs are known.

use kenaz_imp::DeviceQuery::LocalId;
use kenaz_imp::sim::{Counters, Limits, Simulator};
use kenaz_imp::{AtomicOp, Builder, Contents, Expr, Instr, Var};
use kenaz_ir::Prim::{self, F32, I32, I64, U8};
use kenaz_ir::{Fault, Scalar};
use kenaz_testing::hand_built::{block, gives, program, vector};

use crate::support::run_on;

/// The cost of some host code, which gets two blocks of `count` zeros.
fn cost(prim: Prim, count: i64, fill: impl for<'a> FnOnce(&Builder<'a>, Var, Var)) -> Counters {
    let measured = program(&[], |b, _| {
        let [to, from] = [(); 2].map(|()| b.allocate(prim, &[count.into()], Contents::Zeros, None));
        fill(b, to, from);
        vec![]
    });
    let mut simulator = Simulator::new(0);
    run_on(&mut simulator, &measured, &[]).unwrap();
    let counters = simulator.take_counters();
    assert_eq!(simulator.counters(), Counters::default());
    counters
}

#[test]
fn global_accesses_are_counted_by_warp() {
    let gather = |index: for<'a> fn(&Builder<'a>, Expr<'a>) -> Expr<'a>| {
        let c = cost(I32, 4096, |b, to, from| {
            b.launch_map("gather", 64, |thread| b.store(to, thread, b.load(from, index(b, thread))))
        });
        assert_eq!((c.launches, c.threads, c.threads_that_read, c.bytes_written), (1, 64, 64, 256));
        (c.bytes_read, c.coalesced, c.uncoalesced)
    };
    assert_eq!(gather(|_, thread| thread), (256, 128, 0));
    assert_eq!(gather(|b, thread| b.sub(100, thread)), (256, 128, 0));
    assert_eq!(gather(|_, _| 7.into()), (8, 128, 0));
    assert_eq!(gather(|b, thread| b.div(thread, 2)), (128, 128, 0));
    assert_eq!(gather(|b, thread| b.mul(thread, 2)), (256, 64, 64));
}

#[test]
fn a_loop_coalesces_across_threads_and_not_within_one() {
    let sum = |across: bool| {
        cost(I64, 320, |b, _, from| {
            b.launch_map("sum", 40, |thread| {
                let index = |round| {
                    if across { b.add(b.mul(round, 32), thread) } else { b.add(b.mul(thread, 10), round) }
                };
                b.when(b.lt(thread, 32), || {
                    b.repeat(0, 10, 1, |round| _ = b.bind(b.load(from, index(round))))
                });
                b.store(b.scratch(I64, 1), 0, 0);
            });
        })
    };
    let [across, within] = [true, false].map(sum);
    assert_eq!(
        (across.threads, across.threads_that_read, across.bytes_read, across.bytes_written),
        (40, 32, 2560, 0)
    );
    assert_eq!((across.coalesced_share(), within.coalesced_share(), within.uncoalesced), (1.0, 0.0, 320));
}

#[test]
fn copies_and_atomics_both_read_and_write() {
    let copy = cost(I32, 10, |b, to, from| {
        b.emit(Instr::Copy { to: to.into(), from: from.into(), count: 9.into() })
    });
    assert_eq!((copy.launches, copy.bytes_read, copy.bytes_written), (0, 36, 36));
    let add = cost(I64, 50, |b, to, _| {
        b.launch_map("add", 50, |thread| _ = b.atomic(AtomicOp::Add, to, thread, 1))
    });
    assert_eq!((add.global_atomics, add.bytes_read, add.bytes_written), (50, 400, 400));
}

#[test]
fn strides_in_local_memory_conflict() {
    let conflicts = |prim: Prim, stride: i64| {
        let c = cost(prim, 0, |b, _, _| {
            let kernel = b.general_kernel("strided", &[32.into()], &[(prim, 1100.into())], |local| {
                b.store_colliding(local[0], b.mul(LocalId(0), stride), Scalar::zero(prim));
            });
            b.dispatch(kernel, &[]);
        });
        assert_eq!((c.bytes_written, c.coalesced + c.uncoalesced), (0, 0));
        c.bank_conflicts
    };
    assert_eq!([0, 1, 2, 32, 33].map(|stride| conflicts(I32, stride)), [0, 0, 1, 31, 0]);
    assert_eq!([1, 2, 16, 17].map(|stride| conflicts(I64, stride)), [0, 2, 30, 0]);
}

#[test]
fn a_counted_loop_of_kernels_waits_once() {
    let c = cost(I64, 1, |b, to, _| {
        b.repeat(0, 5000, 1, |round| {
            b.launch_map("step", 1, |_| {
                b.check(b.eq(b.load(to, 0), round), Fault::ZeroStep, &[]);
                b.store(to, 0, b.add(round, 1));
            });
        });
        b.bind(b.load(to, 0));
    });
    assert_eq!((c.launches, c.waits), (5000, 1));
}

#[test]
fn transposes_coalesce_without_bank_conflicts() {
    let tall = [2, 3, 4, 6, 12, 16, 24, 31].map(|columns| (F32, [1, 2048, columns]));
    let flat = [2, 5, 8, 20].map(|rows| (F32, [1, rows, 2048]));
    let others = [(F32, [1, 1024, 1024]), (I64, [2, 64, 96]), (I64, [1, 2048, 2]), (U8, [1, 64, 64])];
    let small = [(F32, [500, 3, 4]), (F32, [3, 100, 70])];
    for (prim, shape) in [&tall[..], &flat, &others, &small].concat() {
        let count: i64 = shape.iter().product();
        let c = cost(prim, count, |b, to, from| b.transpose(to, from, shape.map(Expr::from)));
        let bytes = count as u64 * prim.bytes() as u64;
        assert_eq!((c.launches, c.bytes_read, c.bytes_written), (1, bytes, bytes), "{prim} {shape:?}");
        assert!(c.coalesced_share() >= 0.99, "{prim} {shape:?}: {c:?}");
        assert!(c.bank_conflicts == 0 || small.contains(&(prim, shape)), "{prim} {shape:?}: {c:?}");
    }
}

#[test]
fn a_transpose_keeps_within_small_local_memory() {
    let matrix = [vector(I64, 0..37 * 70)];
    let turn = program(&matrix, |b, params| {
        let out = block(b, I64, params[1]);
        b.transpose(out, params[0], [1, 37, 70].map(Expr::from));
        gives(out, params[1])
    });
    for local_bytes in [8, 200, 8703, 8704] {
        let mut limits = Limits::default();
        limits.local_bytes = local_bytes;
        let turned = run_on(&mut Simulator::with_limits(0, limits), &turn, &matrix).unwrap();
        assert_eq!(turned, [vector(I64, (0..37 * 70).map(|k| k % 37 * 70 + k / 37))]);
    }
}
