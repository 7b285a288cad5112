//! The memory budget.

use kenaz::ir::Fault;
use kenaz::prelude::*;
use kenaz::{Error, ErrorKind};

use super::environment::assert_reports;
use crate::support::{Outcome, cpu, on_each_backend, on_native_targets};

const BUDGET: u64 = 100_000;

#[track_caller]
fn assert_over_budget<T>(outcome: Result<T, Error>) -> Error {
    let error = outcome.map(drop).unwrap_err();
    assert_eq!((error.kind(), error.fault()), (ErrorKind::Failure, Some(&Fault::OverBudget)), "{error}");
    error
}

#[test]
fn an_array_past_the_budget_is_a_located_error_that_says_what_was_asked_for() {
    on_each_backend(|target| {
        let (f, line) = (compile_for(&target.clone().memory_budget(800), |n: Val<i64>| iota(n))?, line!());
        let error = assert_over_budget(f.call(101));
        let message =
            "an array of 101 elements needs 808 bytes beside the 0 in use, and the memory budget is 800";
        assert!(error.to_string().ends_with(message), "{error}");
        assert_eq!(error.location().map(|span| (span.file, span.line)), Some((file!(), line)));
        assert_eq!(assert_over_budget(f.call(1_000_000_000_000)).values()[1], 8_000_000_000_000u64.into());
        assert_over_budget(f.call(i64::MAX));
        assert_over_budget(f.call_into(101, &mut Vec::new()));
        assert_over_budget(f.with_sizes(&[])?.program().call(&f.sample(101)?));
        assert_eq!(f.call(100)?.len(), 100);
        Ok(())
    });
}

#[test]
fn arrays_count_together_but_only_while_they_live_and_arguments_do_not() {
    on_each_backend(|target| {
        let f = compile_for(&target.clone().memory_budget(2000), |xs: Arr1<i64>, n: Val<i64>| {
            for_loop(30, generate(n, |i| xs.at(i)), |_, state| generate(n, |i| state.at(n - 1 - i) + 1))
        })?;
        let xs = vec![0; 1000];
        assert_eq!(f.call(&xs, 80)?, [30; 80]);
        let error = assert_over_budget(f.call(&xs, 150));
        assert_eq!(error.values()[1..], [1200u64.into(), 1200u64.into(), 2000u64.into()]);
        Ok(())
    });
}

#[test]
fn arrays_inside_a_kernel_count() {
    on_each_backend(|target| {
        let f = compile_for(&target.clone().memory_budget(20 * BUDGET), |lens: Arr1<i64>| {
            lens.map(|len| for_loop(2, iota(len), |_, xs| xs.scan(0, |a, b| a + b)).at(2))
        })?;
        let error = assert_over_budget(f.call(&[1 << 28; 3]));
        assert_eq!(error.values()[..2], [(1i64 << 28).into(), (8u64 << 28).into()]);
        assert_eq!(f.call(&[3, 9, 4])?, [4; 3]);
        Ok(())
    });
}

#[test]
fn the_callers_own_memory_does_not_count_and_a_foreign_result_does() {
    on_native_targets(|target| {
        let f = compile_for(&target.clone().memory_budget(BUDGET), |n: Val<i64>, m: Val<i64>| {
            let zeros = foreign("zeros", |m: Val<i64>| replicate(m, 0u8), |m| vec![0u8; m as usize]);
            (iota(n), zeros.call(m).sum())
        })?;
        f.call_into(50_000, 1, (&mut vec![0; 50_000][..], &mut 0))?;
        f.call_into(50_000, 1, (&mut Vec::with_capacity(50_000), &mut 0))?;
        assert_over_budget(f.call(1, BUDGET as i64 + 1));
        Ok(())
    });
}

#[test]
fn each_call_has_the_whole_budget() -> Outcome {
    let f = compile_for(&cpu().memory_budget(BUDGET), |n: Val<i64>| iota(n))?;
    let held = (0..3).map(|_| f.call(BUDGET as i64 / 8)).collect::<Result<Vec<_>, _>>()?;
    assert_eq!(held.len(), 3);
    Ok(())
}

#[test]
fn the_variable_sets_a_budget_and_is_checked() {
    let budget = |value, expected| {
        assert_reports(&[("KENAZ_TARGET", &"interp"), ("KENAZ_MEMORY_BUDGET", value)], expected)
    };
    budget(&"1K", Ok("Interpreted"));
    budget(&"11", Err("needs 12 bytes beside the 0 in use, and the memory budget is 11"));
    budget(&"-1", Err(r#"Settings(KENAZ_MEMORY_BUDGET is "-1"; set it to a number of bytes"#));
}
