//! What becomes of each nest, in the user's terms.

use kenaz_ir::Span;
use kenaz_ir::remark::{self, Outcome, Remark};

use super::choose::{Choice, Limit, Test};
use super::{Candidate, Nest};
use crate::fusion::{Decision, Refusal, Rule, Version};

/// Tells which versions a nest has and when each runs, and repeats what was said inside them.
pub(super) fn of_versions(span: Span, nest: &Nest, candidates: &[Candidate], choice: &Choice) {
    if !remark::is_wanted() {
        return;
    }
    let arms = choice.arms.iter().filter_map(|arm| Some((&arm.tests, &candidates[arm.candidate?])));
    let arms: Vec<_> = arms.collect();
    if let [(_, only)] = arms[..] {
        remark::emit(|| {
            method(span, nest, only.version)
                .because("one_version", "no other way is open, or much faster at any size")
        });
        return only.remarks.iter().for_each(|inner| repeat(inner, &inner.conditions));
    }
    remark::emit(|| {
        Remark::new(span, Outcome::Versioned, format!("this nest has {} versions", arms.len()))
            .because("sizes_unknown", "the fastest depends on sizes that are known only when it runs")
            .advise(format!("tune the thresholds whose names start with `{}.`", choice.name))
    });
    for (position, (tests, candidate)) in arms.into_iter().enumerate() {
        let tests: Vec<_> = tests.iter().map(|test| describe(test, &choice.name)).collect();
        let condition = match (position, tests.join(" and ")) {
            (_, tests) if tests.is_empty() => "no earlier version runs".to_owned(),
            (0, tests) => tests,
            (_, tests) => format!("no earlier version runs and {tests}"),
        };
        remark::in_version(
            || condition,
            || {
                remark::emit(|| method(span, nest, candidate.version));
                candidate.remarks.iter().for_each(|inner| repeat(inner, &inner.conditions));
            },
        );
    }
}

fn repeat(inner: &Remark, conditions: &[String]) {
    match conditions {
        [] => remark::emit(|| inner.clone()),
        [first, rest @ ..] => remark::in_version(|| first.clone(), || repeat(inner, rest)),
    }
}

fn describe(test: &Test, nest: &str) -> String {
    let compare = |relation, Limit { name, default, meaning, .. }: &Limit| {
        format!("{meaning} is {relation} `{nest}.{name}` ({default} by default)")
    };
    match test {
        Test::HasRow => "there is a row".to_owned(),
        Test::Reaches(limit) => compare("at least", limit),
        Test::Below(limit) => compare("below", limit),
    }
}

fn method(span: Span, nest: &Nest, version: Version) -> Remark {
    let (outcome, what) = match version {
        Version::Thread if !nest.is_map => {
            (Outcome::Parallel, "each element is computed whole by one thread")
        }
        Version::Flat if !nest.is_map => {
            (Outcome::Parallel, "the work inside its elements is shared out too")
        }
        Version::Thread => {
            (Outcome::Parallel, "each row has one thread or vector lane, which runs all that is inside it")
        }
        Version::Group => {
            (Outcome::Parallel, "each row has one workgroup or core, which keeps its arrays close")
        }
        Version::Flat => {
            (Outcome::Parallel, "the elements of all rows are shared out together, one operation at a time")
        }
        Version::Tiled => (Outcome::Tiled, "blocks of its points share what the fold inside it reads"),
    };
    Remark::new(span, outcome, what)
}

/// Tells of an operation at `inner` whose size differs between the rows of the nest at `span`.
pub(super) fn of_irregular(span: Span, inner: Span) {
    remark::emit(|| {
        because(
            Remark::new(span, Outcome::Sequential, "part of each row runs in a single thread"),
            Refusal::Irregular,
        )
        .see("the operation whose size varies is", inner)
        .advise("keep the rows in one flat array with offsets, and use `reduce_segments` or a segmented scan")
    });
}

/// Tells why a nest lacks a version, where the user can do something about it.
pub(super) fn of_refusal(Decision { span, rule, refusal }: Decision) {
    if let (Rule::Fission, Some(refusal @ (Refusal::Prints | Refusal::Varies | Refusal::TooLarge))) =
        (rule, refusal)
    {
        let what = "only the rows are shared out, however few they are";
        remark::emit(|| because(Remark::new(span, Outcome::Sequential, what), refusal));
    }
}

/// Tells what distributing the map at `nest` does with a statement of its body.
pub(super) fn of_part(Decision { span, rule, refusal }: Decision, nest: Span) {
    let remark = match (rule, refusal) {
        (Rule::Interchange, None) => {
            Remark::new(span, Outcome::Parallel, "it goes around the map, and runs once for all rows")
        }
        (_, None) => Remark::new(span, Outcome::Parallel, "it runs for all rows at once"),
        (_, Some(refusal)) => {
            because(Remark::new(span, Outcome::Sequential, "it stays inside its row"), refusal)
        }
    };
    remark::emit(|| remark.see("the map is", nest));
}

/// Tells whether a fold of rows becomes a fold of each column.
pub(super) fn of_operator(Decision { span, refusal, .. }: Decision) {
    remark::emit(|| match refusal {
        None => Remark::new(span, Outcome::Parallel, "each column of its rows is folded on its own"),
        Some(refusal) => because(Remark::new(span, Outcome::Sequential, "it combines whole rows"), refusal),
    });
}

fn because(remark: Remark, refusal: Refusal) -> Remark {
    let (name, text) = refusal.wording();
    remark.because(name, text)
}
