//! Cases for each atomic, on each type and in each space.

use kenaz_imp::DeviceQuery::{GlobalId, LocalId};
use kenaz_imp::{AtomicOp, Builder, Contents, Expr, Space, Var};
use kenaz_ir::Prim::{self, F32, I32, I64, U32, U64};
use kenaz_ir::{Scalar, ScalarOp};

use super::{Case, block, gives, vector};

const THREADS: i64 = 48;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = vec![tickets(), float_sum()];
    for prim in [I32, U32, I64, U64] {
        for space in [Space::Global, Space::Local] {
            let needs = (prim.bytes() == 8).then_some(prim);
            cases
                .extend([each_alone(prim, space), contended(prim, space)].map(|case| Case { needs, ..case }));
        }
    }
    cases
}

/// The atomics whose order does not matter, and then the others.
fn ops<'a>(expected: Expr<'a>) -> [AtomicOp<'a>; 10] {
    use AtomicOp::*;
    [Add, SignedMin, SignedMax, UnsignedMin, UnsignedMax, And, Or, Xor, Exchange, CompareExchange(expected)]
}

/// What an atomic leaves, for numbers that are extended by their top bit.
fn model(op: AtomicOp, old: i64, value: i64, expected: i64) -> i64 {
    match op {
        AtomicOp::Add => old.wrapping_add(value),
        AtomicOp::SignedMin => old.min(value),
        AtomicOp::SignedMax => old.max(value),
        AtomicOp::UnsignedMin => (old as u64).min(value as u64) as i64,
        AtomicOp::UnsignedMax => (old as u64).max(value as u64) as i64,
        AtomicOp::And => old & value,
        AtomicOp::Or => old | value,
        AtomicOp::Xor => old ^ value,
        AtomicOp::CompareExchange(_) if old != expected => old,
        AtomicOp::Exchange | AtomicOp::CompareExchange(_) => value,
    }
}

/// Numbers of both signs that fill the type, extended by their top bit.
fn numbers(prim: Prim, seed: u64) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..THREADS).map(|_| random.i64(..) >> (64 - prim.bits())).collect()
}

/// Runs one group, in which `update` gets the address of a copy of `count` elements of `first` in
/// a space. It gives what they become.
fn on_copy<'a>(b: &Builder<'a>, space: Space, first: Var, count: i64, update: impl FnOnce(Var)) -> Var {
    let (prim, out) = (first.ty.prim(), block(b, first.ty.prim(), count));
    let kernel = b.general_kernel("atomics", &[THREADS.into()], &[(prim, count.into())], |local| {
        let cells = if space == Space::Local { local[0] } else { out };
        let copy =
            |to, from| b.repeat(LocalId(0), count, THREADS, |index| b.store(to, index, b.load(from, index)));
        copy(cells, first);
        b.barrier(space);
        update(cells);
        if space == Space::Local {
            b.barrier(space);
            copy(out, cells);
        }
    });
    b.dispatch(kernel, &[]);
    out
}

fn each_alone(prim: Prim, space: Space) -> Case {
    let (first, values) = (numbers(prim, 1), numbers(prim, 2));
    // Half of the guesses are right, and the others are wrong only in the top bit.
    let guesses: Vec<_> = (0..).zip(&first).map(|(k, old)| old ^ (-(k % 2) << (prim.bits() - 1))).collect();
    let updated = ops(0.into())
        .map(|op| (0..first.len()).map(|k| model(op, first[k], values[k], guesses[k])).collect::<Vec<_>>());
    let before = vector(prim, first.repeat(10));
    let args = vec![before.clone(), vector(prim, values), vector(prim, guesses)];
    let name = format!("each atomic on {prim} in {space:?} memory gives the old value");
    Case::new(name, args, vec![vector(prim, updated.concat()), before], |b, params| {
        let olds = block(b, prim, 10 * THREADS);
        let cells = on_copy(b, space, params[0], 10 * THREADS, |cells| {
            for (row, op) in (0..).zip(ops(b.load(params[4], LocalId(0)))) {
                let index = b.add(row * THREADS, LocalId(0));
                b.store(olds, index, b.atomic(op, cells, index, b.load(params[2], LocalId(0))));
            }
        });
        [gives(cells, 10 * THREADS), gives(olds, 10 * THREADS)].concat()
    })
}

fn contended(prim: Prim, space: Space) -> Case {
    let (first, values) = (numbers(prim, 3), numbers(prim, 4));
    let folded =
        (0..8).map(|k| values.iter().fold(first[k], |old, &value| model(ops(0.into())[k], old, value, 0)));
    let (expected, args) = (vec![vector(prim, folded)], vec![vector(prim, first), vector(prim, values)]);
    Case::new(format!("threads contend for a {prim} in {space:?} memory"), args, expected, |b, params| {
        let cells = on_copy(b, space, params[0], 8, |cells| {
            for (index, op) in (0..8_i64).zip(ops(0.into())) {
                b.atomic(op, cells, index, b.load(params[2], LocalId(0)));
                b.fence(space);
            }
        });
        gives(cells, 8)
    })
}

fn tickets() -> Case {
    Case::new("threads of many groups draw distinct tickets", vec![], vec![vector(I32, [1; 640])], |b, _| {
        let [next, drawn] = [1, 640].map(|count| b.allocate(I32, &[count.into()], Contents::Zeros, None));
        let kernel = b.general_kernel("tickets", &[64.into()], &[], |_| {
            let ticket = b.atomic(AtomicOp::Add, next, 0, Scalar::from(1));
            b.store(drawn, b.cast(ticket, I64), b.cast(b.le(0, GlobalId(0)), I32));
        });
        b.dispatch(kernel, &[10.into()]);
        gives(drawn, 640)
    })
}

fn float_sum() -> Case {
    Case::new("a loop of compare-exchange adds floats", vec![], vec![vector(F32, [4950])], |b, _| {
        let sum = b.allocate(F32, &[1.into()], Contents::Zeros, None);
        b.launch_map("add", 100, |thread| {
            let attempt = |guess: &[Var]| {
                let old = b.atomic(
                    AtomicOp::CompareExchange(guess[0].into()),
                    sum,
                    0,
                    b.add(guess[0], b.cast(thread, F32)),
                );
                let [found, guessed] =
                    [old, guess[0].into()].map(|value| b.op(ScalarOp::Bitcast(U32), &[value]));
                let missed = b.bind(b.not(b.eq(found, guessed)));
                b.assign(guess[0], old);
                missed
            };
            b.repeat_while(&[Scalar::zero(F32).into()], attempt, |_| ());
        });
        gives(sum, 1)
    })
}
