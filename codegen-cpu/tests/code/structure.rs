//! The shape of vector code, which values cannot show.

use kenaz_codegen_cpu::{CpuTarget, Isa, emit_c};
use kenaz_imp::{Builder, Bump, Expr, Function, Var};
use kenaz_ir::{Prim, Scalar, ScalarOp, Span};

use crate::control::{checked_load, mandelbrot, scan};
use crate::suite::{Setting, Suite, int};

/// The text of 32 lanes that each store one `f32`, computed from an array of `f32`, one of `i32`,
/// the index and a size.
fn map(body: impl for<'a> Fn(&Builder<'a>, [Var; 2], Expr<'a>, Expr<'a>) -> Expr<'a>) -> String {
    Setting::AVX2.text(|suite| {
        let [floats, ints, output] = [Prim::F32, Prim::I32, Prim::F32].map(|prim| suite.ints(prim, []));
        let size = suite.hidden(0i64);
        suite.map(64, |i| suite.b.store(output, i, body(&suite.b, [floats, ints], i, size)));
    })
}

#[track_caller]
fn assert_counts(text: &str, counts: &[(&str, usize)]) {
    for &(needle, count) in counts {
        assert_eq!(text.matches(needle).count(), count, "`{needle}` in\n{text}");
    }
}

#[test]
fn unit_strides_are_plain_loads() {
    let text = map(|b, [xs, _], i, n| b.add(b.load(xs, b.add(i, n)), b.load(xs, b.sub(n, i))));
    assert_counts(&text, &[("f32x8 = load(", 8), ("shuffle(", 4), ("gather(", 0), ("i64x", 0)]);
}

#[test]
fn gathers_and_their_checks_stay_in_32_bits() {
    let text = map(|b, [xs, is], i, n| checked_load(b, xs, b.cast(b.load(is, i), Prim::I64), n));
    assert_counts(&text, &[("f32x8 = gather(", 4), ("any(", 1), ("m32x8 = l", 4), ("64x", 0), ("where", 0)]);
}

#[test]
fn an_affine_check_needs_no_vector() {
    let text = map(|b, [xs, _], i, n| checked_load(b, xs, i, n));
    assert_counts(&text, &[("x8 =", 4), ("f32x8 = load(", 4), ("fail ", 1), ("where", 0)]);
}

#[test]
fn a_short_divergent_loop_is_one_block_without_blends() {
    let text = Setting { count: 16, ..Setting::AVX2 }.text(mandelbrot);
    assert_counts(&text, &[("select(", 0), ("any(", 1), (": i32 = 0i32", 1), ("seldom(", 0)]);
    let (_, after_test) = text.split_once("} while").unwrap();
    assert_eq!(after_test.lines().nth(1).unwrap().trim(), "}");
}

#[test]
fn a_crowded_loop_blends_only_when_a_lane_leaves() {
    let text = Setting::AVX2.text(mandelbrot);
    let (trip, leaving) = text.split_once("seldom(").unwrap();
    assert_counts(trip, &[("select(", 0), ("any(", 0)]);
    assert_counts(leaving, &[("x8 = select(", 4)]);
}

#[test]
fn the_loop_that_divides_long_integers_is_compiled_once() {
    let source = Setting::AVX2.c(|suite| {
        let (xs, divisor) = (suite.ints(Prim::I64, []), suite.hidden(7i64));
        suite.map(64, |i| suite.b.store(xs, i, suite.b.div(suite.b.load(xs, i), divisor)));
    });
    assert_counts(&source, &[("(noinline)) i64x4 div_i64x4(", 1)]);
}

#[test]
fn a_short_branch_is_one_blend_and_a_long_one_is_skipped() {
    let branch = |steps| {
        map(move |b, [xs, _], i, _| {
            let (x, result) = (b.bind(b.load(xs, i)), b.declare(Scalar::from(0f32)));
            let power = || b.assign(result, (0..steps).fold(x, |power, _| b.mul(power, x)));
            b.branch(b.lt(x, Scalar::from(1f32)), power, || b.assign(result, b.add(x, x)));
            result.into()
        })
    };
    assert_counts(&branch(2), &[("select(", 4), ("any(", 0)]);
    assert_counts(&branch(20), &[("select(", 4), ("any(", 1)]);
}

#[test]
fn a_skipped_branch_with_a_fallback_costs_no_blend() {
    let text = map(|b, [xs, _], i, _| {
        let (x, result) = (b.bind(b.load(xs, i)), b.declare(Scalar::from(0f32)));
        let power = || b.assign(result, (0..20).fold(x, |power, _| b.mul(power, x)));
        b.branch(b.lt(x, Scalar::from(1f32)), power, || b.assign(result, x));
        result.into()
    });
    let (_, guarded) = text.split_once("any(").unwrap();
    assert_counts(guarded.split_once('}').unwrap().0, &[("select(", 4)]);
    assert_counts(&text, &[("select(", 4)]);
}

#[test]
fn a_maximum_is_one_instruction_unless_both_sides_may_be_nan() {
    let against = |first: f32| {
        map(move |b, [xs, _], i, n| {
            let greatest = b.declare(Scalar::from(first));
            b.repeat(0, n, 1, |k| b.assign(greatest, b.max(greatest, b.load(xs, b.add(i, k)))));
            greatest.into()
        })
    };
    assert_counts(&against(f32::NEG_INFINITY), &[("greater(", 4), ("max(", 0)]);
    assert_counts(&against(f32::NAN), &[("greater(", 0), ("max(", 4)]);
}

#[test]
fn rows_are_transposed_unless_a_check_guards_them() {
    let sum = |is_checked: bool| {
        map(move |b, [xs, _], i, n| {
            let (row, sum) = (b.name(b.offset(xs, b.mul(i, n))), b.declare(Scalar::from(0f32)));
            b.repeat(0, n, 1, |k| {
                b.assign(
                    sum,
                    b.add(sum, if is_checked { checked_load(b, row, k, n) } else { b.load(row, k) }),
                );
            });
            sum.into()
        })
    };
    assert_counts(&sum(false), &[("f32x4 = load(", 32), ("gather(", 0)]);
    assert_counts(&sum(true), &[("f32x4 = load(", 0)]);
}

#[test]
fn a_clamped_index_gathers_only_at_the_border() {
    let text = map(|b, [xs, _], i, n| checked_load(b, xs, b.min(b.max(b.sub(i, 1), 0), b.sub(n, 1)), n));
    // Four loads from the array, and four from what the border's scalar loop gathers.
    assert_counts(&text, &[("f32x8 = load(", 8), ("gather(", 0), ("64x", 0)]);
}

#[test]
fn choosing_the_lesser_is_one_instruction() {
    let choose = |op| {
        map(move |b, [xs, _], i, _| {
            let (x, limit) = (b.bind(b.load(xs, i)), Scalar::from(3f32).into());
            b.select(b.bind(b.op(op, &[x, limit])), x, limit)
        })
    };
    assert_counts(&choose(ScalarOp::Lt), &[("lesser(", 4), ("select(", 0), ("lt(", 0)]);
    assert_counts(&choose(ScalarOp::Le), &[("lesser(", 0), ("select(", 4)]);
}

#[test]
fn narrow_arithmetic_stays_narrow() {
    let text = Setting::AVX2.text(|suite| {
        let (b, cells) = (&suite.b, suite.ints(Prim::U8, []));
        suite.map(40, |i| {
            let sum = b.add(b.load(cells, i), b.cast(i, Prim::U8));
            b.store(
                cells,
                i,
                b.cast(
                    b.eq(b.op(ScalarOp::Shr, &[sum, int(Prim::U8, 1).into()]), int(Prim::U8, 3)),
                    Prim::U8,
                ),
            );
        });
    });
    assert_counts(&text, &[("x16", 0), ("x8", 0), ("x4", 0), ("where", 1)]);
}

#[test]
fn nothing_about_lanes_is_left() {
    let text = Setting::AVX2.text(|suite| scan(suite, Prim::F32));
    assert_counts(&text, &[("lanes ", 0), ("extract(", 1)]);
}

#[test]
fn a_long_body_takes_linear_space() {
    let lines = |steps| {
        let chain = |suite: &Suite| {
            let (b, xs) = (&suite.b, suite.ints(Prim::I32, []));
            suite.map(32, |i| {
                let first = (b.bind(b.load(xs, i)), b.lt(i, 5));
                let (x, _) = (0..steps).fold(first, |(x, test), _| {
                    let test = b.bind(b.or(b.not(test), b.and(test, b.lt(x, int(Prim::I32, 9)))));
                    (b.bind(b.select(test, b.mul(x, x), x)), test)
                });
                b.store(xs, i, x);
            });
        };
        Setting { count: 8, ..Setting::AVX2 }.text(chain).lines().count()
    };
    assert!(lines(5000) < 11 * lines(500));
}

#[test]
fn positions_are_printed_on_request_and_never_reach_c() {
    let arena = Bump::new();
    let b = Builder::new(&arena);
    let (body, sum) = b.block_with(|| {
        let sum = b.declare(0);
        b.set_span(Span::new("user.rs", 3, 9));
        b.repeat(0, 10, 2, |i| b.assign(sum, b.add(sum, i)));
        sum
    });
    let results = b.slice(&[sum.into()]);
    let program = b.finish(
        vec![Function { name: "main", param_slots: &[], result_slots: &[], params: &[], body, results }],
        vec![],
    );
    let text = "fn main() {\n  var v0: i64 = 0\n  for v1 in 0..10 step 2 {\n    v0 = add(v0, v1)\n  }\n  return (v0)\n}\n";
    assert_eq!(program.to_string(), text);
    assert_counts(&format!("{program:#}"), &[("// user.rs:3:9", 2)]);
    assert_counts(
        &emit_c(&program, &CpuTarget::new(Isa::Avx2)),
        &[("user.rs", 0), ("#include", 0), ("f32", 0)],
    );
}
