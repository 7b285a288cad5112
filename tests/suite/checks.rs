//! The checks that are left inside the loops of ordinary programs. A view tests its arguments once, and
//! the simplifier must then prove or hoist each read, in the very form that the language writes it.

use kenaz::ir::{Op, Program};
use kenaz::passes::{Options, Pass};
use kenaz::prelude::*;
use kenaz::trace;

/// The program after the first run of the simplifier, and the number of its checks that are nested.
fn nested_checks(mut program: Program) -> (Program, usize) {
    for pass in [Pass::Inline, Pass::Prune, Pass::Checks, Pass::Simplify] {
        program = pass.run(program, &Options::default());
    }
    let mut count = 0;
    for stmt in &program.entry().body.stmts {
        stmt.op.for_each_body(|body| {
            body.for_each_stmt(&mut |stmt| count += usize::from(matches!(stmt.op, Op::Check(_))));
        });
    }
    (program, count)
}

#[test]
fn views_and_regular_reads_leave_no_check_in_a_loop() {
    let programs = [
        trace(|xs: Arr1<f32>, start: Val<i64>, end: Val<i32>| xs.slice(start, end).rev()),
        trace(|xs: Arr1<f32>, step: Val<i64>| xs.step_by(step)),
        trace(|xs: Arr1<f32>, by: Val<i64>, far: Val<u64>| xs.rotate(by).rotate(far)),
        trace(|xs: Arr1<f32>, ys: Arr1<f32>| xs.concat(ys).concat(xs)),
        trace(|xs: Arr1<f32>, before: Val<i64>| xs.pad(before, 2, 0.0)),
        trace(|xs: Arr1<f32>, size: Val<i64>| xs.windows(size).map(|window| window.sum())),
        trace(|xs: Arr1<f32>, n: Val<i64>, m: Val<i64>| xs.broadcast([n, m])),
        trace(|xs: Arr1<f32>, n: Val<i64>, m: Val<i64>| generate_2d(n, m, |i, j| xs.at(i * m + j))),
        trace(|xs: Arr1<f32>| generate(xs.len(), |i| cond(i.gt(0), || xs.at(i - 1), || 0.0f32))),
        trace(|a: Arr2<f32>, b: Arr2<f32>| a + b.t()),
        trace(|a: Arr2<f32>, b: Arr2<f32>| a.map(|row| b.t().map(|column| (row * column).sum()))),
        trace(|a: Arr2<f32>| a.map(|row| row.rev()).flatten()),
        trace(|bytes: Arr1<u8>| iota(256).gather(bytes)),
        trace(|xs: Arr1<f32>, steps: Val<i64>| for_loop(steps, xs, |_, ys| ys.rotate(1) + xs)),
    ];
    let left: Vec<_> = (programs.into_iter().map(|program| nested_checks(program.unwrap())))
        .filter(|&(_, count)| count > 0)
        .map(|(program, _)| program.to_string())
        .collect();
    assert!(left.is_empty(), "{}", left.concat());
}

#[test]
fn a_gather_keeps_its_check() {
    let (program, count) = nested_checks(trace(|xs: Arr1<f32>, at: Arr1<i64>| xs.gather(at)).unwrap());
    assert_eq!(count, 1, "{program}");
}
