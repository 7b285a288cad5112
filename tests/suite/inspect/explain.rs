//! The line and the cause that each remark names.

use kenaz::ir::remark::{self, Remark};
use kenaz::prelude::*;
use kenaz::{Explanation, Trace, inspect};
use remark::Outcome::{Copied, Fused, InPlace, Scalar, Sequential, Stored, Vectorised, Versioned};

use super::{avx2, line_with, machines};
use crate::support::Outcome;

fn line(text: &str) -> u32 {
    line_with(include_str!("explain.rs"), text)
}

fn explain<S>(target: &Target, program: impl Trace<S>) -> Explanation {
    inspect(target, program).unwrap().explain()
}

fn all(explanation: &Explanation, outcome: remark::Outcome) -> Vec<&Remark> {
    explanation.remarks().iter().filter(|remark| remark.outcome == outcome).collect()
}

/// The first remark with this outcome on the line that holds `text`.
#[track_caller]
fn on<'e>(explanation: &'e Explanation, text: &str, outcome: remark::Outcome) -> &'e Remark {
    let is_here = |remark: &&Remark| (remark.span.file, remark.span.line) == (file!(), line(text));
    all(explanation, outcome).into_iter().find(is_here).unwrap_or_else(|| panic!("{explanation}"))
}

fn related_lines(remark: &Remark) -> Vec<u32> {
    remark.related.iter().map(|(_, span)| span.line).collect()
}

fn two_readers(xs: Arr1<f32>) -> Arr1<f32> {
    let cheap = xs.map(|x| x + 1.0);
    let costly = cheap.map(|x| x.exp().sin().ln());
    let total = costly.sum();
    costly.map(|y| y / total)
}

#[test]
fn a_producer_with_two_costly_readers_is_stored() {
    for target in machines() {
        let explanation = explain(&target, two_readers);
        let stored = on(&explanation, "let costly", Stored);
        assert_eq!(stored.cause_name(), Some("costly_readers"));
        assert_eq!(related_lines(stored), [line("let total"), line("y / total")]);
        assert_eq!(related_lines(on(&explanation, "let cheap", Fused)), [line("let costly")]);
        assert_eq!(on(&explanation, "y / total", Stored).cause_name(), Some("result"));
        assert_eq!(all(&explanation, Stored).len(), 2, "{explanation}");
    }
}

#[test]
fn the_report_shows_each_line_with_its_remarks() {
    let report = explain(&avx2(), two_readers).to_string();
    assert!(
        report.starts_with("2 kernels for a CPU with 256-bit vectors (Avx2), on the C tier.\n"),
        "{report}"
    );
    let (first, second) = (line("let total"), line("y / total"));
    let entry = format!(
        "
{}:{}
  | let costly = cheap.map(|x| x.exp().sin().ln());
  |                    ^
  stored: this array is written to memory
    because computing it anew for each of its 2 reads would cost more
    read at line {first} and line {second}
",
        file!(),
        line("let costly"),
    );
    assert!(report.contains(&entry), "{report}");
}

#[test]
fn a_copy_in_a_loop_comes_with_what_to_change() {
    let needs_the_old = |xs: Arr1<i32>, n: Val<i64>| {
        for_loop(n, xs, |i, xs| {
            let changed = xs.update(i, 0);
            changed + xs.rev().map(|x| x * 3)
        })
    };
    let starts_afresh = |xs: Arr1<i32>, n: Val<i64>| {
        for_loop(n, 0, |i, total| {
            let afresh = xs.update(i, 1);
            total + afresh.sum()
        })
    };
    let lends_to_an_inner_loop = |xs: Arr1<i32>, n: Val<i64>| {
        for_loop(n, 1, |outer, total| {
            let inner = for_loop(outer, xs, |i, state| state.update(i, total));
            inner.sum()
        })
    };
    for target in machines() {
        for (explanation, text, cause) in [
            (explain(&target, needs_the_old), "let changed", "used_later"),
            (explain(&target, starts_afresh), "let afresh", "made_outside"),
            (explain(&target, lends_to_an_inner_loop), "let inner", "made_outside"),
        ] {
            let copy = on(&explanation, text, Copied);
            assert_eq!(copy.cause_name(), Some(cause), "{explanation}");
            assert!(copy.what.ends_with("in every iteration") && copy.advice.is_some(), "{explanation}");
            assert_eq!(related_lines(copy)[0], line(text) - 1, "it names the loop: {explanation}");
            assert_eq!(all(&explanation, Copied).len(), 1, "{explanation}");
        }
        let explanation = explain(&target, needs_the_old);
        assert_eq!(related_lines(on(&explanation, "let changed", Copied))[1], line("changed + xs"));
    }
}

#[test]
fn a_loop_that_updates_its_state_copies_only_an_argument_and_only_once() -> Outcome {
    for target in machines() {
        let inspection = inspect(&target, |xs: Arr1<i32>| for_loop(xs.len(), xs, |i, own| own.update(i, 2)))?;
        let explanation = inspection.explain();
        on(&explanation, "own.update", InPlace);
        let copy = on(&explanation, "own.update", Copied);
        assert_eq!(
            (copy.cause_name(), &*copy.what),
            (Some("argument"), "the array is copied at its first update")
        );
        assert!(all(&inspection.in_place()?.explain(), Copied).is_empty());
    }
    Ok(())
}

#[test]
fn a_loop_left_scalar_comes_with_what_to_change() {
    let prints = |xs: Arr1<i32>| {
        let noisy = xs.map(|x| {
            debug_print("{}", x);
            x
        });
        noisy.rev()
    };
    let calls = |xs: Arr1<u32>| {
        let root = foreign("root", |x: Val<u32>| x / 2, |x| x / 2);
        let rooted = xs.map(|x| {
            let half = root.call(x);
            half + 1
        });
        (rooted, xs.len())
    };
    let divides = |xs: Arr1<i32>| {
        let folded = xs.reduce(1, |a, b| {
            let part = a / b;
            part * b
        });
        folded + 1
    };
    for (explanation, text, cause) in [
        (explain(&avx2(), prints), "let noisy", "prints"),
        (explain(&avx2(), calls), "let rooted", "calls_foreign"),
        (explain(&avx2(), divides), "let folded", "partial_operator"),
    ] {
        let scalar = on(&explanation, text, Scalar);
        assert_eq!((scalar.cause_name(), related_lines(scalar)), (Some(cause), vec![line(text) + 1]));
        assert!(scalar.advice.is_some());
        assert!(all(&explanation, Vectorised).iter().all(|other| other.span != scalar.span), "{explanation}");
    }
    assert_eq!(on(&explain(&avx2(), prints), "let noisy", Sequential).cause_name(), Some("prints"));

    let plain = explain(&avx2(), two_readers);
    assert!(on(&plain, "y / total", Vectorised).what.contains("8 lanes") && all(&plain, Scalar).is_empty());
    for target in machines() {
        let walk = explain(&target, |xs: Arr1<i32>| for_loop(xs.len(), 0, |i, walked| walked + xs.at(i)));
        assert!(on(&walk, "walked +", Sequential).advice.is_some());
    }
}

#[test]
fn a_host_that_waits_for_the_device_is_told_of() {
    let [_, gpu] = machines();
    let explanation = explain(&gpu, |xs: Arr1<i64>| {
        let length = xs.maximum();
        let sums = iota(length).scan(0, |a, b| a + b);
        sums.sum()
    });
    assert_eq!(on(&explanation, "let length", Sequential).cause_name(), Some("host_needs"));
    assert_eq!(all(&explanation, Sequential).len(), 1, "{explanation}");
}

#[test]
fn an_irregular_nest_names_the_operation_whose_size_varies() {
    for target in machines() {
        let explanation = explain(&target, |lengths: Arr1<i64>| {
            let nest = lengths.map(|length| {
                let ragged = iota(length).map(|i| i * i % 7).sum();
                ragged + 1
            });
            (nest, lengths.len())
        });
        let remark = on(&explanation, "let nest", Sequential);
        assert_eq!(
            (remark.cause_name(), related_lines(remark)),
            (Some("irregular"), vec![line("let ragged")])
        );
        assert!(remark.advice.is_some());
    }
}

#[test]
fn each_version_says_when_it_runs() {
    for target in machines() {
        let explanation = explain(&target, |rows: Arr2<f32>| {
            let shares = rows.map(|row| {
                let powers = row.map(|x| x.exp());
                powers / powers.sum()
            });
            (shares, rows.len())
        });
        on(&explanation, "let shares", Versioned);
        let report = explanation.to_string();
        assert!(report.contains("\n    when ") && report.contains("`nest0."), "{report}");
        // What a back end says of one version is not said of all.
        let vectorised = all(&explanation, Vectorised);
        assert!(vectorised.iter().all(|remark| !remark.conditions.is_empty()), "{report}");
    }
}

#[test]
fn a_scatter_leaves_its_lanes_only_for_places_that_all_come_from_data() {
    let is_scalar = |places: fn(Arr1<i64>) -> Arr1<i64>| {
        let explanation = explain(&avx2(), |dest: Arr1<i64>, xs: Arr1<i64>| dest.scatter(places(xs), -xs));
        all(&explanation, Scalar).iter().any(|remark| remark.cause_name() == Some("scattered"))
    };
    assert!(is_scalar(|xs| xs));
    assert!(!is_scalar(|xs| iota(xs.len()) + xs.at(0)));
    assert!(!is_scalar(|xs| xs.map(|x| select(x.lt(9), x, NOWHERE))));
}
