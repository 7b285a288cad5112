//! Loads and stores of each shape. Arrays are exactly as long as their cases need, so an inactive
//! lane that touches memory crashes the driver.

use kenaz_imp::{Expr, Instr, LaneOp, StoreHint};
use kenaz_ir::{Prim, Scalar};

use crate::control::checked_load;
use crate::suite::{Suite, in_each_setting, int};

in_each_setting!(cases);

const LENGTH: i64 = 75;

fn cases(suite: &Suite) {
    for prim in [Prim::Bool, Prim::U8, Prim::I16, Prim::F32, Prim::I64] {
        for stride in [1, -1, 3, -5] {
            strided(suite, prim, stride);
        }
        compress(suite, prim);
        rows(suite, prim, 37, true);
    }
    for (prim, index) in [
        (Prim::F32, Prim::I32),
        (Prim::F64, Prim::U32),
        (Prim::I32, Prim::I64),
        (Prim::U8, Prim::U8),
        (Prim::I64, Prim::I64),
    ] {
        indexed(suite, prim, index);
    }
    [3, 4, 10].into_iter().for_each(|width| rows(suite, Prim::I32, width, false));
    [Prim::Bool, Prim::F32].into_iter().for_each(|prim| strided_at_run_time(suite, prim));
    rows_in_place(suite);
    borders(suite);
    last_lane_wins(suite);
    streaming(suite);
    chosen_rows(suite);
}

/// Distinct from its neighbours, and sometimes zero.
fn element(k: i64) -> i64 {
    k * 7 % 101 * (k % 3).min(1)
}

/// Short strides have code of their own. Each load ends at the array's last element.
fn strided_at_run_time(suite: &Suite, prim: Prim) {
    let b = &suite.b;
    let strides = 1..6;
    let wanted = strides
        .clone()
        .flat_map(|stride| (0..LENGTH).map(move |i| element((LENGTH - 1) * (5 - stride) + i * stride)));
    let loaded = suite.int_output(&format!("{prim} load by any stride"), prim, wanted);
    let input = suite.ints(prim, (0..=(LENGTH - 1) * 5).map(element));
    b.repeat(strides.start, strides.end, 1, |stride| {
        let first = b.bind(b.mul(b.sub(5, stride), LENGTH - 1));
        suite.map(LENGTH, |i| {
            let value = b.bind(b.load(input, b.add(first, b.mul(i, stride))));
            b.store(loaded, b.add(b.mul(b.sub(stride, 1), LENGTH), i), value);
        });
    });
}

fn strided(suite: &Suite, prim: Prim, stride: i64) {
    let (b, span) = (&suite.b, (LENGTH - 1) * stride.abs() + 1);
    let first = if stride < 0 { span - 1 } else { 0 };
    let input = suite.ints(prim, (0..span).map(element));
    let loaded = suite.int_output(
        &format!("{prim} load by {stride}"),
        prim,
        (0..LENGTH).map(|i| element(first + i * stride)),
    );
    let hit = |k| if k % stride == 0 { element(k) } else { 0 };
    let stored = suite.int_output(&format!("{prim} store by {stride}"), prim, (0..span).map(hit));
    suite.map(LENGTH, |i| {
        let at = b.bind(b.add(first, b.mul(i, stride)));
        let value = b.bind(b.load(input, at));
        b.store(loaded, i, value);
        b.store(stored, at, value);
    });
}

/// A gather and a scatter, with wild indices in the lanes that a branch turns off.
fn indexed(suite: &Suite, prim: Prim, index: Prim) {
    let b = &suite.b;
    let target = |i: i64| (i % 5 != 0).then_some(i * 11 % LENGTH);
    let indices = suite.ints(index, (0..LENGTH).map(|i| target(i).unwrap_or(0x7fff_fff0)));
    let input = suite.ints(prim, (0..LENGTH).map(element));
    let gathered = suite.int_output(
        &format!("{prim} at {index}"),
        prim,
        (0..LENGTH).map(|i| target(i).map_or(0, element)),
    );
    let clamped = (0..LENGTH).map(|i| element(target(i).unwrap_or(LENGTH - 1)));
    let clamped = suite.int_output(&format!("{prim} at clamped {index}"), prim, clamped);
    let source = |k| (0..LENGTH).find(|&i| target(i) == Some(k)).unwrap_or(0);
    let scattered = suite.int_output(&format!("{prim} to {index}"), prim, (0..LENGTH).map(source));
    suite.map(LENGTH, |i| {
        let at = b.bind(b.cast(b.load(indices, i), Prim::I64));
        b.store(clamped, i, b.load(input, b.min(at, LENGTH - 1)));
        b.when(b.lt(at, LENGTH), || {
            b.store(gathered, i, b.load(input, at));
            b.store(scattered, at, b.cast(i, prim));
        });
    });
}

fn compress(suite: &Suite, prim: Prim) {
    let (b, count) = (&suite.b, i64::from(suite.count));
    let length = 600;
    let keeps = |i: i64| (i * i / 7 + i / 64) % 3 != 0 || i / 64 == 2;
    let input = suite.ints(prim, (0..length).map(element));
    let flags = suite.array(Prim::Bool, (0..length).map(|i| keeps(i).into()));
    let kept =
        suite.int_output(&format!("kept {prim}"), prim, (0..length).filter(|&i| keeps(i)).map(element));
    let room = suite.ints(prim, vec![0; (length + count) as usize]);
    suite.case(|| {
        let written = b.declare(0);
        b.lanes(suite.count, |lane| {
            b.repeat(0, length, count, |first| {
                let i = b.bind(b.add(first, lane));
                b.when(b.lt(i, length), || {
                    let keep = b.bind(b.load(flags, i));
                    b.emit(Instr::Compress {
                        memory: room,
                        index: written.into(),
                        value: b.load(input, i),
                        keep,
                    });
                    b.assign(written, b.add(written, b.across_lanes(LaneOp::Count, &[keep])));
                });
            });
        });
        b.emit(Instr::Copy { to: kept.into(), from: room.into(), count: written.into() });
    });
}

/// Each lane folds a row, in a way that shows any change of order.
fn rows(suite: &Suite, prim: Prim, width: i64, hides_width: bool) {
    let b = &suite.b;
    let input = suite.ints(prim, (0..LENGTH * width).map(element));
    let value = |k| if prim == Prim::Bool { element(k).min(1) } else { element(k) };
    let hash = |row: i64| {
        (1..width).fold(0i64, |hash, k| hash.wrapping_mul(31).wrapping_add(value(row * width + k) ^ k))
    };
    let output = suite.int_output(&format!("rows of {width} {prim}"), Prim::I32, (0..LENGTH).map(hash));
    let width = if hides_width { suite.hidden(width) } else { width.into() };
    suite.map(LENGTH, |i| {
        let (row, hash) = (b.name(b.offset(input, b.mul(i, width))), b.declare(int(Prim::I32, 0)));
        b.repeat(1, width, 1, |k| {
            let term =
                b.op(kenaz_ir::ScalarOp::Xor, &[b.cast(b.load(row, k), Prim::I32), b.cast(k, Prim::I32)]);
            b.assign(hash, b.add(b.mul(hash, int(Prim::I32, 31)), term));
        });
        b.store(output, i, hash);
    });
}

/// Each iteration reads what the one before wrote, through another name.
fn rows_in_place(suite: &Suite) {
    let (b, width) = (&suite.b, 20);
    let sums = suite.int_output("rows in place", Prim::I32, (0..LENGTH * width).map(|k| k % width));
    let shifted = b.name(b.offset(sums, 1));
    suite.map(LENGTH, |i| {
        b.repeat(0, width - 1, 1, |k| {
            let at = b.bind(b.add(b.mul(i, width), k));
            b.store(shifted, at, b.add(b.load(sums, at), int(Prim::I32, 1)));
        });
    });
}

/// Indices that are affine in pieces.
fn borders(suite: &Suite) {
    let (b, n) = (&suite.b, 200);
    let (input, length) = (suite.ints(Prim::I32, 0..n), suite.hidden(n));
    let [clamped, rotated, wrapped, divided] = [
        suite.int_output("clamped", Prim::I32, (0..n).map(|i| (2 * i - 70).clamp(0, n - 1))),
        suite.int_output("rotated", Prim::I32, (0..n).map(|i| (i + 45) % n)),
        suite.int_output("wrapped", Prim::I32, (0..n).map(|i| (50 - i) % (n / 2) + 99)),
        suite.int_output("divided", Prim::I32, (0..n).map(|i| (i - 40) / 70)),
    ];
    suite.map(n, |i| {
        b.store(clamped, i, b.load(input, b.min(b.max(b.sub(b.mul(i, 2), 70), 0), b.sub(length, 1))));
        let rest = b.bind(b.sub(length, 45));
        b.store(
            rotated,
            i,
            checked_load(b, input, b.select(b.lt(i, rest), b.add(i, 45), b.sub(i, rest)), length),
        );
        b.store(wrapped, i, b.load(input, b.add(b.rem(b.sub(50, i), b.div(length, 2)), 99)));
        b.store(divided, i, b.load(input, b.div(b.sub(i, 40), 70)));
    });
}

fn last_lane_wins(suite: &Suite) {
    let b = &suite.b;
    let one_place = suite.int_output("one place", Prim::I32, [LENGTH - 1]);
    let two_places = suite.int_output("two places", Prim::I32, [LENGTH - 1, LENGTH - 2]);
    suite.map(LENGTH, |i| {
        b.store(one_place, 0, b.cast(i, Prim::I32));
        b.store(two_places, b.and(i, 1), b.cast(i, Prim::I32));
    });
}

fn streaming(suite: &Suite) {
    let b = &suite.b;
    let output = suite.int_output("streamed", Prim::F32, 0..128);
    suite.map(128, |i| {
        b.emit(Instr::Prefetch(output, b.add(i, 1 << 40)));
        b.emit(Instr::Store {
            memory: output,
            index: i,
            value: b.cast(i, Prim::F32),
            hint: StoreHint::Streaming,
        });
        b.emit(Instr::StoreFence);
    });
}

/// Addresses that lanes disagree on, within one array and between two.
fn chosen_rows(suite: &Suite) {
    let b = &suite.b;
    let [low, high] = [0, 1000].map(|first| suite.ints(Prim::I32, first..first + 2 * LENGTH));
    let table = kenaz_ir::ArrayValue::new(Prim::I32, vec![2], [-5, -6].map(Scalar::from));
    let within =
        suite.int_output("within", Prim::I32, (0..LENGTH).map(|i| if i % 3 == 0 { 2 * i + 1 } else { 1 }));
    let between =
        suite.int_output("between", Prim::I32, (0..LENGTH).map(|i| [1001 + i, -6, 1][i as usize % 3]));
    suite.map(LENGTH, |i| {
        let (near, far) = (b.declare(low), b.declare(Expr::Null(Prim::I32)));
        b.assign(far, low);
        b.when(b.eq(b.rem(i, 3), 0), || {
            b.assign(near, b.offset(near, b.mul(i, 2)));
            b.assign(far, b.offset(high, i));
        });
        b.when(b.eq(b.rem(i, 3), 1), || b.assign(far, b.data(&table)));
        b.store(within, i, b.load(near, 1));
        b.store(between, i, b.load(far, 1));
    });
}
