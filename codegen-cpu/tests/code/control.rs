//! Branches, loops, failures and the operations across lanes.

use kenaz_imp::{Builder, Callee, Expr, Instr, LaneOp, Site, Slot, Type, Var};
use kenaz_ir::{Fault, Prim, Scalar, ScalarOp};

use crate::suite::{Suite, in_each_setting, int};

in_each_setting!(cases);

const LENGTH: i64 = 75;

fn cases(suite: &Suite) {
    mandelbrot(suite);
    collatz(suite);
    segments(suite);
    untaken_sides(suite);
    bounds_checks(suite);
    each_lane(suite);
    for prim in [Prim::U8, Prim::F32, Prim::I64] {
        scan(suite, prim);
    }
    running_maximum(suite);
    [Prim::I8, Prim::I32, Prim::U32].into_iter().for_each(|prim| narrow_comparisons(suite, prim));
    for prim in [Prim::I64, Prim::U64] {
        for op in [ScalarOp::Lt, ScalarOp::Le, ScalarOp::Eq] {
            wrapping_comparisons(suite, prim, op);
        }
    }
}

pub(crate) fn mandelbrot(suite: &Suite) {
    let (b, length, limit, im) = (&suite.b, 128, 50, 0.375f32);
    let re = |i: i64| i as f32 / 48.0 - 2.0;
    let escape = |re: f32| {
        let orbit =
            std::iter::successors(Some((0f32, 0f32)), |&(x, y)| Some((x * x - y * y + re, (x + x) * y + im)));
        orbit.take(limit).take_while(|(x, y)| x * x + y * y <= 4.0).count() as i64
    };
    let input = suite.array(Prim::F32, (0..length).map(|i| re(i).into()));
    let output = suite.int_output("mandelbrot", Prim::I32, (0..length).map(re).map(escape));
    let (limit, im) = (suite.hidden(limit as i32), suite.hidden(im));
    suite.map(length, |i| {
        let re = b.bind(b.load(input, i));
        let first = [Scalar::from(0f32), 0f32.into(), 0i32.into()].map(Expr::Const);
        let results = first.map(|value| b.declare(value));
        b.repeat_while(
            &first,
            |state| {
                results.iter().zip(state).for_each(|(&result, &now)| b.assign(result, now));
                let norm = b.add(b.mul(state[0], state[0]), b.mul(state[1], state[1]));
                b.and(b.lt(state[2], limit), b.le(norm, Scalar::from(4f32)))
            },
            |state| {
                let (x, y) = (b.bind(state[0]), b.bind(state[1]));
                b.assign(state[0], b.add(b.sub(b.mul(x, x), b.mul(y, y)), re));
                b.assign(state[1], b.add(b.mul(b.add(x, x), y), im));
                b.assign(state[2], b.add(state[2], int(Prim::I32, 1)));
            },
        );
        b.store(output, i, results[2]);
    });
}

/// A loop under a mask, with a branch inside and varying results.
fn collatz(suite: &Suite) {
    let b = &suite.b;
    let peak = |n: i64| {
        let orbit = std::iter::successors(Some(n), |&n| {
            (n != 1).then_some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 })
        });
        if n % 5 == 0 { -1 } else { orbit.take(21).max().unwrap() }
    };
    let output = suite.int_output("collatz", Prim::I64, (0..LENGTH).map(peak));
    suite.map(LENGTH, |i| {
        let result = b.declare(-1);
        b.when(b.lt(0, b.rem(i, 5)), || {
            b.repeat_while(
                &[i, i, 0.into()],
                |state| {
                    b.assign(result, state[1]);
                    b.and(b.lt(1, state[0]), b.lt(state[2], 20))
                },
                |state| {
                    let halve = || b.assign(state[0], b.op(ScalarOp::Shr, &[state[0].into(), 1.into()]));
                    b.branch(b.eq(b.and(state[0], 1), 0), halve, || {
                        b.assign(state[0], b.add(b.mul(state[0], 3), 1))
                    });
                    b.assign(state[1], b.max(state[0], state[1]));
                    b.assign(state[2], b.add(state[2], 1));
                },
            );
        });
        b.store(output, i, result);
    });
}

/// Loops whose bounds differ between lanes, some of them empty or backwards.
fn segments(suite: &Suite) {
    let b = &suite.b;
    let bound = |i: i64| i * i % 23;
    let values = suite.ints(Prim::I32, (0..22).map(|k| k * k));
    for (prim, step) in [(Prim::I32, 1), (Prim::I64, 3)] {
        let bounds = suite.ints(prim, (0..=LENGTH).map(bound));
        let sum = |i| (bound(i)..bound(i + 1)).step_by(step).map(|k| k * k).sum();
        let output = suite.int_output(&format!("segments of {prim}"), Prim::I32, (0..LENGTH).map(sum));
        suite.map(LENGTH, |i| {
            let [start, end] = [i, b.add(i, 1)].map(|at| b.cast(b.load(bounds, at), Prim::I64));
            let sum = b.declare(int(Prim::I32, 0));
            b.repeat(start, end, step as i64, |k| b.assign(sum, b.add(sum, b.load(values, k))));
            b.store(output, i, sum);
        });
    }
}

/// What would fault is done by no lane, or not by the lanes where it would.
fn untaken_sides(suite: &Suite) {
    let b = &suite.b;
    let divisors = suite.ints(Prim::I64, (0..LENGTH).map(|i| i % 4));
    let output =
        suite.int_output("untaken", Prim::I64, (0..LENGTH).map(|i| 1000i64.checked_div(i % 4).unwrap_or(-1)));
    let zero = suite.hidden(0i64);
    suite.map(LENGTH, |i| {
        let (divisor, result) = (b.bind(b.load(divisors, i)), b.declare(-1));
        b.when(b.lt(0, divisor), || b.assign(result, b.div(1000, divisor)));
        b.when(b.lt(9, divisor), || b.assign(result, b.div(1000, zero)));
        b.when(b.lt(8, divisor), || b.assign(result, b.load(divisors, b.add(zero, 1 << 40))));
        b.store(output, i, result);
    });
}

pub(crate) fn checked_load<'a>(b: &Builder<'a>, memory: Var, index: Expr<'a>, length: Expr<'a>) -> Expr<'a> {
    let index = b.bind(index);
    b.check(b.and(b.le(0, index), b.lt(index, length)), Fault::IndexOutOfRange, &[index, length]);
    b.bind(b.load(memory, index))
}

/// The first lane that fails is the one reported.
fn bounds_checks(suite: &Suite) {
    let b = &suite.b;
    let (input, sink, length) =
        (suite.ints(Prim::I32, 0..LENGTH), suite.ints(Prim::I32, 0..LENGTH), suite.hidden(LENGTH));
    for (first, stride, failure) in
        [(0i64, 1, None), (1, 1, Some(LENGTH)), (40, -1, Some(-1)), (0, i64::MIN, Some(i64::MIN))]
    {
        let (first, stride) =
            (suite.hidden(first), if stride == 1 { 1.into() } else { suite.hidden(stride) });
        suite.map(LENGTH, |i| {
            b.store(sink, i, checked_load(b, input, b.add(first, b.mul(i, stride)), length))
        });
        failure.inspect(|index| suite.expect_line(&format!("fail {index}")));
    }
    let indices = suite.ints(Prim::I32, (0..LENGTH).map(|i| if i < 45 { i } else { -i }));
    let huge = suite.hidden((1i64 << 32) + 3);
    suite.map(LENGTH, |i| {
        b.store(sink, i, checked_load(b, input, b.cast(b.load(indices, i), Prim::I64), huge))
    });
    suite.expect_line("fail -45");

    // A check may stop a loop before its loads leave the array.
    let rows = suite.ints(Prim::I32, 0..64 * 6);
    suite.map(64, |i| {
        let row = b.name(b.offset(rows, b.mul(i, 6)));
        b.repeat(0, 100, 1, |k| b.store(sink, i, checked_load(b, row, k, 6.into())));
    });
    suite.expect_line("fail 6");
}

fn each_lane(suite: &Suite) {
    let b = &suite.b;
    let input = suite.ints(Prim::I16, (0..LENGTH).map(|i| i * 3));
    let output =
        suite.int_output("each lane", Prim::I64, (0..LENGTH).map(|i| if i % 30 == 7 { 6 * i } else { 0 }));
    let site = b.site(Site::Print { template: "{}".into(), values: vec![Slot { prim: Prim::I64, rank: 0 }] });
    suite.map(LENGTH, |i| {
        let (value, place) = (b.bind(b.load(input, i)), b.name(b.offset(output, i)));
        b.when(b.eq(b.rem(value, int(Prim::I16, 90)), int(Prim::I16, 21)), || {
            b.emit(Instr::EachLane(b.block(|| {
                let (args, doubled) = (b.slice(&[b.cast(value, Prim::I64)]), b.var(Type::Scalar(Prim::I64)));
                b.emit(Instr::Call { callee: Callee::Foreign(0), args, results: b.slice(&[doubled]) });
                b.store(place, 0, doubled);
                b.emit(Instr::Print(site, b.slice(&[i])));
            })));
        });
    });
    [7, 37, 67].into_iter().for_each(|i| suite.expect_line(&format!("print {i}")));
}

pub(crate) fn scan(suite: &Suite, prim: Prim) {
    let (b, count, length) = (&suite.b, suite.count, 128);
    let input = suite.ints(prim, 0..length);
    let output = suite.int_output(&format!("scan of {prim}"), prim, (0..length).map(|i| i * (i + 1) / 2));
    let mixed = |i: i64| i / i64::from(count) * i64::from(count) + i * 5 % i64::from(count);
    let permuted = suite.int_output(&format!("permutation of {prim}"), prim, (0..length).map(mixed));
    let shuffle = |operands: [_; 2], entry: &dyn Fn(u16) -> u16| {
        b.across_lanes(LaneOp::Shuffle(b.slice(&(0..count).map(entry).collect::<Vec<_>>())), &operands)
    };
    suite.case(|| {
        b.lanes(count, |lane| {
            let carry = b.declare(Scalar::zero(prim));
            b.repeat(0, length, count.into(), |first| {
                let i = b.bind(b.add(first, lane));
                let mut sums = b.bind(b.load(input, i));
                b.store(permuted, i, shuffle([sums; 2], &|l| l * 5 % count));
                for distance in (0..count.ilog2()).map(|step| 1 << step) {
                    let moved = shuffle([sums, Scalar::zero(prim).into()], &|l| {
                        l.checked_sub(distance).unwrap_or(count)
                    });
                    sums = b.bind(b.add(moved, sums));
                }
                let sums = b.bind(b.add(carry, sums));
                b.store(output, i, sums);
                b.assign(carry, b.across_lanes(LaneOp::Extract(count - 1), &[sums]));
            });
        });
    });
}

/// NaN is skipped whether or not the accumulator can hold it.
fn running_maximum(suite: &Suite) {
    let b = &suite.b;
    let input =
        suite.array(Prim::F32, (0..LENGTH + 2).map(|k| if k % 4 < 3 { f32::NAN } else { k as f32 }.into()));
    for first in [-1.0, f32::NAN] {
        let greatest = |i: i64| if i % 4 == 0 { first } else { (i / 4 * 4 + 3) as f32 }.into();
        let output = suite.output("maximum", Prim::F32, (0..LENGTH).map(greatest));
        suite.map(LENGTH, |i| {
            let greatest = b.declare(Scalar::from(first));
            b.repeat(0, 3, 1, |k| b.assign(greatest, b.max(greatest, b.load(input, b.add(i, k)))));
            b.store(output, i, greatest);
        });
    }
}

/// Consecutive integers against a limit, where either is near a point at which integers wrap.
fn wrapping_comparisons(suite: &Suite, prim: Prim, op: ScalarOp) {
    let (b, count) = (&suite.b, i64::from(suite.count));
    let near = |point: i64| [-70, -9, -1, 0, 1, 5].map(|by| point.wrapping_add(by));
    let points: Vec<_> = [0, i64::MIN, 1 << 32].into_iter().flat_map(near).collect();
    let (table, n) = (suite.ints(prim, points.clone()), points.len() as i64);
    for (stride, is_swapped) in [(1, false), (1, true), (-1, false), (3, true)] {
        let expected = (0..n * n * count).map(|k| {
            let lanes = points[(k / count / n) as usize].wrapping_add(k % count * stride);
            let mut operands = [lanes, points[(k / count % n) as usize]].map(|value| int(prim, value));
            operands.rotate_left(is_swapped.into());
            op.eval(&operands).unwrap()
        });
        let output = suite.output(&format!("{op:?} of {prim} by {stride}"), Prim::Bool, expected);
        suite.case(|| {
            b.lanes(suite.count, |lane| {
                b.repeat(0, n * n, 1, |pair| {
                    let lanes = b.add(b.load(table, b.div(pair, n)), b.cast(b.mul(lane, stride), prim));
                    let mut operands = [lanes, b.load(table, b.rem(pair, n))];
                    operands.rotate_left(is_swapped.into());
                    b.when(b.op(op, &operands), || {
                        b.store(output, b.add(b.mul(pair, count), lane), Scalar::from(true))
                    });
                });
            });
        });
    }
}

/// Narrow integers as `i64`, against limits in and beyond their range.
fn narrow_comparisons(suite: &Suite, prim: Prim) {
    let (b, (least, greatest)) = (&suite.b, prim.int_range().unwrap());
    let (least, greatest) = (least as i64, greatest as i64);
    let values = [least, least + 1, 0, 1, 5, greatest / 2 + 1, greatest - 1, greatest];
    let limits = [i64::MIN, least - 1, least, -1, 0, 5, greatest, greatest + 1, 1 << 32, i64::MAX];
    let answers = |x: i64, n: i64| {
        [x < n, x <= n, n < x, n <= x, x == n, x != n, (0..n).contains(&x), (0..=n).contains(&x)]
    };
    let packed = |x, n| answers(x, n).iter().fold(0, |bits, &answer| 2 * bits + i64::from(answer));
    let column = || values.into_iter().cycle().take(64);
    let expected = limits.iter().flat_map(|&n| column().map(move |x| packed(x, n)));
    let output = suite.int_output(&format!("comparisons of {prim}"), Prim::I32, expected);
    let (input, table) = (suite.ints(prim, column()), suite.ints(Prim::I64, limits));
    suite.map(64, |i| {
        b.repeat(0, limits.len() as i64, 1, |k| {
            let (x, n) = (b.bind(b.cast(b.load(input, i), Prim::I64)), b.bind(b.load(table, k)));
            let (below, at_most, natural) = (b.lt(x, n), b.le(x, n), b.le(0, x));
            let answers = [
                below,
                at_most,
                b.lt(n, x),
                b.le(n, x),
                b.eq(x, n),
                b.not(b.eq(x, n)),
                b.and(natural, below),
                b.and(at_most, natural),
            ];
            let bits = answers.map(|answer| b.cast(answer, Prim::I32)).into_iter();
            b.store(
                output,
                b.add(b.mul(k, 64), i),
                bits.reduce(|bits, bit| b.add(b.mul(bits, int(Prim::I32, 2)), bit)).unwrap(),
            );
        });
    });
}
