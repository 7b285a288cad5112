//! Random programs through the passes, and tests of the tools that make, compare and shrink them.

use std::collections::BTreeSet;

use kenaz_ir::text::{parse, parse_values};
use kenaz_ir::{Conflict, Failure, Fault, Op, Prim, Program, Scalar, ScalarOp, Span, Stmt, Value};
use kenaz_testing::file_test;
use kenaz_testing::random::{
    Case, Outcome, agree, check_cpu, check_passes, check_sim, check_target, search, search_among,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    // `search` does the shrinking, since a smaller seed is no smaller program.
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_pass_keeps_the_outcome(seed: u64, size in 2..10usize) {
        if let Some(counterexample) = search([seed], size, check_passes).next() {
            prop_assert!(false, "\n{counterexample}");
        }
    }

    #[test]
    fn a_seed_gives_one_program_and_its_text_reads_back(seed: u64) {
        let text = Case::generate(seed, 10).program.to_string();
        prop_assert_eq!(&Case::generate(seed, 10).program.to_string(), &text);
        prop_assert_eq!(parse(&text).unwrap().to_string(), text);
    }
}

#[test]
fn native_code_agrees_with_the_interpreter() {
    for seed in 0..25 {
        if let Some(counterexample) = search([seed], 5, |case| check_cpu(case, seed)).next() {
            panic!("\n{counterexample}");
        }
    }
}

#[test]
fn pipelines_of_stencils_agree_with_the_interpreter() {
    for seed in 0..6 {
        let test = |case: &Case| check_cpu(case, seed).and_then(|()| check_sim(case, seed));
        if let Some(counterexample) =
            search_among(|seed| Case::stencil_pipeline(seed, 3), [seed], test).next()
        {
            panic!("\n{counterexample}");
        }
    }
}

fn statements(program: &Program) -> Vec<&Stmt> {
    let mut found = Vec::new();
    program.functions.iter().for_each(|function| function.body.for_each_stmt(&mut |stmt| found.push(stmt)));
    found
}

/// The names of the features that a statement shows.
fn features(program: &Program, stmt: &Stmt) -> Vec<String> {
    let mut names = vec![stmt.op.name().to_owned()];
    for &result in &stmt.results {
        names.push(program.vars.prim(result).to_string());
        names.extend(program.vars.bound_sizes(result).map(|_| format!("{} binds a size", stmt.op.name())));
    }
    names.extend(match &stmt.op {
        Op::Scan { kind, .. } => Some(format!("{:?} {:?}", kind.direction, kind.inclusion)),
        Op::Call { function, .. } => Some(format!("{:?}", program.functions[function.0].linkage)),
        Op::Reduce { monoid, .. } if !program.vars.shape(monoid.neutral[0]).is_empty() => Some("rows".into()),
        Op::Scatter { target, .. } => Some(match target.conflict {
            Conflict::OneWins => format!("one wins {}", target.depth),
            Conflict::Distinct => format!("distinct {}", target.depth),
            Conflict::Combine(_) => format!("combine {}", target.depth),
        }),
        _ => None,
    });
    names
}

#[test]
fn the_generator_covers_every_source_operation() {
    let mut seen = BTreeSet::new();
    for seed in 0..300 {
        let program = Case::generate(seed, 12).program;
        program.verify().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        seen.extend(statements(&program).into_iter().flat_map(|stmt| features(&program, stmt)));
    }
    let later = ["cmp_size_le", "copy", "free", "lend", "own", "adopt"];
    let is_later = |name: &&str| name.starts_with("seg_") || later.contains(name);
    let operations = Op::NAMES.iter().copied().filter(|name| !is_later(name));
    // Maths functions are not exact, and have tests of their own.
    let scalar = ScalarOp::all().filter(|op| !matches!(op, ScalarOp::Math(_))).map(ScalarOp::name);
    let forms = "FromLeft Inclusive, FromLeft Exclusive, FromRight Inclusive, FromRight Exclusive, Inline, Host, \
        Foreign, rows, one wins 1, one wins 2, distinct 1, distinct 2, combine 1, combine 2, if binds a size, \
        for binds a size, while binds a size, call binds a size";
    let wanted =
        operations.chain(scalar).chain(Prim::ALL.iter().map(|prim| prim.name())).chain(forms.split(", "));
    let missing: Vec<_> = wanted.filter(|&name| !seen.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn some_programs_fail_and_most_do_not() {
    let failed = (0..100).filter(|&seed| Case::generate(seed, 8).expected().is_err()).count();
    assert!((2..20).contains(&failed), "{failed} of 100 fail");
}

#[test]
fn agreement_allows_only_the_stated_freedoms() {
    let floats = |text| -> Outcome { Ok(parse_values(text, &[(Prim::F32, 2)]).unwrap()) };
    let failure = |fault| -> Outcome { Err(Failure { fault, values: Vec::new(), span: Span::UNKNOWN }) };
    let scalar = |value: Scalar| -> Outcome { Ok(vec![Value::Scalar(value)]) };
    let (assertion, division) = (failure(Fault::Assertion(String::new())), failure(Fault::DivisionByZero));
    let table = [
        (floats("[[0.0, 1.0]]"), floats("[[-0.0, 1.0]]"), true),
        (floats("[[0.0, 1.0]]"), floats("[[0.0, 1.0000001]]"), false),
        (floats("[[0.0, 1.0]]"), floats("[[0.0], [1.0]]"), false),
        (floats("empty[0][1]"), floats("empty[0][2]"), false),
        (scalar(f32::NAN.into()), scalar((-f32::NAN).into()), true),
        (scalar(f32::NAN.into()), scalar(0f32.into()), false),
        (scalar(1f32.into()), scalar(1f64.into()), false),
        (scalar(1i8.into()), Ok(Vec::new()), false),
        (scalar(1i8.into()), division.clone(), false),
        (division.clone(), scalar(1i8.into()), true),
        (assertion.clone(), division, true),
        (assertion, scalar(1i8.into()), false),
    ];
    for (expected, actual, agrees) in table {
        assert_eq!(agree(&expected, &actual).is_ok(), agrees, "{expected:?} and {actual:?}");
    }
}

#[test]
fn a_planted_fault_is_found_and_shrunk_to_a_file_that_runs() {
    let forgets_to_update = |case: &Case| {
        let mut broken = case.clone();
        for stmt in &mut broken.program.functions.last_mut().unwrap().body.stmts {
            if let Op::UpdateSlice { array, .. } = stmt.op {
                stmt.op = Op::Reshape { array, shape: broken.program.vars.shape(array).to_vec() };
            }
        }
        broken.expected()
    };
    let found = search(0..200, 8, |case| check_target(case, "it", forgets_to_update)).next().unwrap();
    assert_eq!(found.mismatch.culprit, "it disagrees");
    assert!(statements(&Case::generate(found.seed, 8).program).len() > 30);
    assert!(statements(&found.case.program).len() <= 6, "{found}");
    file_test::run("shrunk", &found.to_string()).unwrap();
}

#[test]
fn a_panic_is_a_mismatch() {
    let mismatch = check_target(&Case::generate(0, 1), "it", |_| panic!("lost {}", 1)).unwrap_err();
    assert_eq!(mismatch.to_string(), "it panics: lost 1");
}
