//! The test of the IR-to-IR passes.

use kenaz_ir::interpret::Error;
use kenaz_ir::{Body, Fault, Linkage, Op, Program};
use kenaz_passes::fusion::Version;
use kenaz_passes::{Options, Pass};
use rustc_hash::FxHashSet;

use super::{Case, Mismatch, Observation, STEPS, agree, observe};
use crate::file_test::catching;
use crate::file_test::read_options;

/// Tests that the program verifies, agrees and prints the same lines after each pass of the
/// pipeline, under several sets of options.
pub fn check_passes(case: &Case) -> Result<(), Mismatch> {
    check_options(case, option_sets(case))
}

/// Tests the same with each version of the nests forced in turn, and with those that a GPU gets.
pub fn check_versions(case: &Case) -> Result<(), Mismatch> {
    let forced = Version::ALL.iter().map(|version| format!("version={}", version.name()));
    check_options(case, forced.chain(["target=gpu".to_owned()]).collect())
}

fn check_options(case: &Case, sets: Vec<String>) -> Result<(), Mismatch> {
    let expected = observe(&case.program, &case.inputs, STEPS).unwrap_or_else(|why| panic!("the case {why}"));
    let mut passed = FxHashSet::from_iter([case.program.to_string()]);
    sets.iter().try_for_each(|options| check_pipeline(case, &expected, options, &mut passed))
}

/// Each as a pass-test file writes it.
fn option_sets(case: &Case) -> Vec<String> {
    let mut sets = vec!["optimise=false".to_owned(), "optimise=true".to_owned()];
    let foreign = case.program.functions.iter().filter(|function| function.linkage == Linkage::Foreign);
    let implemented: String = foreign.map(|function| format!(" implemented={}", function.name)).collect();
    sets.push(format!("has_fma=false donated={}{implemented}", case.inputs.len()));
    sets.extend((0..3).map(|seed| format!("seed={seed}")));
    sets
}

/// `passed` holds the text of each program that has been tested, as many passes change nothing.
fn check_pipeline(
    case: &Case,
    expected: &Observation,
    written: &str,
    passed: &mut FxHashSet<String>,
) -> Result<(), Mismatch> {
    let options: Options = read_options(written).expect("the options are well formed");
    let (mut program, mut names) = (case.program.clone(), Vec::new());
    let mut must_fail = false;
    for pass in Pass::pipeline(&options) {
        names.push(pass.name());
        let blame = |kind, detail| Mismatch {
            culprit: format!("`{}` {kind}", pass.name()),
            detail,
            directives: format!("// passes: {}\n// options: {written}", names.join(" ")),
        };
        program = catching(|| pass.run(program, &options)).map_err(|message| blame("panics", message))?;
        if pass == Pass::Checks && expected.outcome.is_err() {
            must_fail = fails_in_a_result(case, program.clone());
        }
        if program.verify().is_ok() && !passed.insert(program.to_string()) {
            continue;
        }
        let actual = match catching(|| observe(&program, &case.inputs, STEPS)).flatten() {
            // A random plan may be legal, and yet recompute too much to be interpreted.
            Err(why) if options.fusion.seed.is_some() && why.ends_with(&Error::OutOfSteps.to_string()) => {
                return Ok(());
            }
            actual => actual.map_err(|why| blame("makes a broken program", why))?,
        };
        agree(&expected.outcome, &actual.outcome).map_err(|why| blame("changes the outcome", why))?;
        if must_fail && actual.outcome.is_ok() {
            return Err(blame("loses a failure", "a result depends on the value that fails".to_owned()));
        }
        if pass == Pass::Checks && !names.contains(&Pass::Prune.name()) && expected.outcome != actual.outcome
        {
            let (expected, actual) = (expected.outcome.as_ref().err(), actual.outcome.err());
            return Err(blame("changes the failure", format!("it is {actual:?}, not {expected:?}")));
        }
        if expected.outcome.is_ok() && expected.printed != actual.printed {
            return Err(blame(
                "changes what is printed",
                format!("{:?}, not {:?}", actual.printed, expected.printed),
            ));
        }
    }
    Ok(())
}

/// Whether a checked program fails where no pass may take the failing value to be unused.
fn fails_in_a_result(case: &Case, mut program: Program) -> bool {
    assert_needed_checks(&mut program.functions.last_mut().expect("there is an entry point").body);
    let outcome = observe(&program, &case.inputs, STEPS).map(|observed| observed.outcome);
    matches!(outcome, Ok(Err(failure)) if matches!(failure.fault, Fault::Assertion(_)))
}

/// Turns into assertions the checks of a body whose results are all needed, and those of each map
/// or branch that only gives such results.
fn assert_needed_checks(body: &mut Body) {
    for stmt in &mut body.stmts {
        let is_returned = stmt.results.iter().all(|&result| body.results.contains(&result.into()));
        match &mut stmt.op {
            Op::Check(check) => check.fault = Fault::Assertion(String::new()),
            op @ (Op::Map(_) | Op::If { .. }) if is_returned && !stmt.results.is_empty() => {
                op.for_each_body_mut(assert_needed_checks);
            }
            _ => {}
        }
    }
}
