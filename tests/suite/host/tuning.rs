//! Named sizes, the tuner and its files.

use std::fs;
use std::time::Duration;

use kenaz::prelude::*;
use kenaz::{Error, ErrorKind, SizeClass, Tuner, Tuning, profile};
use ndarray::Array2;

use crate::support::{Outcome, cpu, on_devices, on_native_targets};

/// A nest with several versions.
fn centred(rows: Arr2<i32>) -> Arr2<i32> {
    rows.map(|row| row - row.sum())
}

/// No version is forced, since that would leave nothing to choose.
#[track_caller]
fn on_each_target(test: impl Fn(&Target) -> Outcome) {
    test(&Target::interp().optimise(true)).unwrap();
    on_native_targets(&test);
    on_devices(&test);
}

fn thresholds<S>(compiled: &Compiled<S>, value: i64) -> Vec<(&str, i64)> {
    let of_nests = compiled.sizes().iter().filter(|size| size.name.starts_with("nest"));
    of_nests
        .inspect(|size| assert_eq!(size.class, SizeClass::Threshold))
        .map(|size| (&*size.name, value))
        .collect()
}

#[track_caller]
fn refusal<T>(outcome: Result<T, Error>) -> String {
    let error = outcome.err().expect("it is refused");
    assert_eq!(error.kind(), ErrorKind::Settings);
    error.to_string()
}

#[test]
fn sizes_choose_versions_and_change_no_result() {
    on_each_target(|target| {
        let usual = compile_for(target, centred)?;
        let rows = Array2::from_shape_fn((3, 5), |(y, x)| (y * x) as i32);
        let expected = usual.call(&rows)?;
        for value in [0, i64::MAX] {
            let changes = thresholds(&usual, value);
            let changed = usual.with_sizes(&changes)?;
            let mut state = rows.clone();
            let (result, profile) =
                profile(|| changed.call_in_place(&mut state).and_then(|()| changed.call(&rows)));
            assert_eq!(result?, expected);
            assert!(state.iter().eq(expected.iter()));
            let mut of_nests =
                profile.choices.iter().filter(|choice| choice.threshold.starts_with("nest")).peekable();
            assert_eq!(of_nests.peek().is_some(), profile.calls > 0 && !changes.is_empty());
            assert!(of_nests.all(
                |choice| (choice.limit, choice.reached, choice.span.file) == (value, value == 0, file!())
            ));
        }
        assert!(usual.sizes().iter().all(|size| size.value == size.default));
        assert!(
            refusal(usual.with_sizes(&[("nest", 1)]))
                .starts_with("the program has no size named `nest`; it has ")
        );
        for size in usual.sizes().iter() {
            assert!(refusal(usual.with_sizes(&[(&size.name, -1)])).contains("cannot be -1; choose from"));
        }
        Ok(())
    });
}

#[test]
fn a_tuning_is_saved_and_loaded_on_each_target() {
    on_each_target(|target| {
        let (compiled, folder) = (compile_for(target, centred)?, tempfile::tempdir().unwrap());
        let samples = [compiled.sample(Array2::ones((3, 5)))?];
        let tuned = Tuner::new(Duration::from_millis(20)).tune(compiled.program(), &samples)?;
        assert_eq!((tuned.rejected.len(), tuned.after.len()), (0, 1), "{tuned:?}");

        let file = folder.path().join("centred.json");
        compiled.with_sizes(&thresholds(&compiled, i64::MAX))?.program().tuning().save(&file)?;
        let loaded = compile_for(&target.clone().tuning(Tuning::load(&file)?), centred)?;
        assert_eq!(loaded.sizes(), compiled.with_sizes(&thresholds(&compiled, i64::MAX))?.sizes());
        Ok(())
    });
}

#[test]
fn a_setting_that_changes_the_results_is_left_out() -> Outcome {
    // The operator is not associative, so the result depends on the size of a group.
    let fold = compile_for(&Target::sim(), |xs: Arr1<i32>| xs.reduce(0, |a, b| a * 3 - b))?;
    let sample = fold.sample((0..200).collect::<Vec<_>>())?;
    let tuned = Tuner::new(Duration::MAX).tune(fold.program(), std::slice::from_ref(&sample))?;
    assert!(
        tuned.rejected.iter().any(|why| why.contains("group_size=") && why.contains("result 0 is ")),
        "{tuned:?}"
    );
    assert_eq!(fold.program().with_tuning(&tuned.tuning)?.call(&sample)?, fold.program().call(&sample)?);
    assert_eq!(Tuner::new(Duration::MAX).tune(fold.program(), &[]).unwrap_err().kind(), ErrorKind::Mismatch);
    Ok(())
}

#[test]
fn a_file_for_something_else_is_refused_by_name() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("centred.json");
    let compiled = compile_for(&cpu(), centred)?;
    let good = compiled.program().tuning().to_string();
    let load = |text: &str| {
        fs::write(&file, text).unwrap();
        compiled.program().with_tuning(&Tuning::load(&file)?)
    };
    load(&format!("\u{feff}{}", good.trim_end().replace('\n', "\r\n").replace("  ", "\t")))?;
    for (text, expected) in [
        (
            good.replace("\"version\": 1", "\"version\": 2"),
            "has version 2, and this release of kenaz reads version 1",
        ),
        (good.replace("\"fingerprint\": \"", "\"fingerprint\": \"0"), "is for the program `main at "),
        (good.replace(" CPU ", " TPU "), "TPU"),
        (good.replace("\"nest0", "\"nest9"), "does not fit: the program has no size named `nest9"),
        (good.replace("\"sizes\": {", "\"sizes\": { \"a\": 1.5,"), "is malformed at line 7"),
        (good[..good.len() / 2].into(), "is malformed at line "),
        ("[]".into(), "some other kind of JSON"),
    ] {
        let message = refusal(load(&text));
        assert!(message.contains("centred.json` ") && message.contains(expected), "{message}");
    }
    assert!(
        refusal(Tuning::load(folder.path().join("missing.json"))).contains("missing.json` cannot be read")
    );
    let on_simulator = compile_for(&Target::sim().tuning(good.parse()?), centred);
    assert!(refusal(on_simulator).contains("not `simulator`"));
    Ok(())
}
