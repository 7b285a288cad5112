//! Which tier makes the CPU's code, and what is Cranelift's own. The corpus runs on both.

use std::thread;

use kenaz::prelude::*;
use kenaz::{ErrorKind, Isa, Origin, Tier, inspect, profile};

use super::environment::assert_reports;
use crate::support::{Outcome, cpu};

const ON_CRANELIFT: Result<&str, &str> = Ok("Native { tier: Cranelift");

fn cranelift() -> Target {
    cpu().tier(Tier::Cranelift)
}

fn roots(xs: Arr1<f32>) -> Arr1<f32> {
    xs.map(|x| x.sqrt())
}
const ROOTS_LINE: u32 = line!() - 2;

#[test]
fn cranelift_runs_where_no_c_compiler_is_on_the_path_or_none_is_wanted() {
    assert_reports(&[("PATH", &tempfile::tempdir().unwrap().path())], ON_CRANELIFT);
    assert_reports(&[("KENAZ_CC", &"none")], ON_CRANELIFT);
    assert_reports(&[("KENAZ_CC", &"none")], Ok("got [1, 2, 3] of length 3\n"));
    // It needs no folder either.
    assert_reports(&[("KENAZ_CC", &"none"), ("KENAZ_CACHE", &file!()), ("TMPDIR", &file!())], ON_CRANELIFT);
}

#[cfg(unix)]
#[test]
fn a_compiler_that_is_found_and_fails_is_not_hidden() {
    let folder = tempfile::tempdir().unwrap();
    super::child::write_script(&folder.path().join("cc"), "echo licence expired >&2; exit 3");
    assert_reports(&[("PATH", &folder.path())], Err("licence expired"));
    assert_reports(&[("PATH", &folder.path()), ("KENAZ_CC", &"none")], ON_CRANELIFT);
}

#[test]
fn the_api_chooses_the_tier() -> Outcome {
    let missing = cpu().c_compiler("no-such-cc");
    for target in
        [missing.clone().tier(Tier::Cranelift), cpu().c_compiler("none"), cranelift().vector_bits(512)]
    {
        let f = compile_for(&target, roots)?;
        assert_eq!((f.tier(), f.origin()), (Some(Tier::Cranelift), Some(Origin::InMemory)));
        let mut state = f.call(&[16.0; 37])?.to_vec();
        f.call_in_place(&mut state)?;
        assert_eq!(state, [2.0; 37]);
    }
    let refusal = |target| compile_for(&target, roots).unwrap_err().kind();
    assert_eq!([missing.clone(), missing.tier(Tier::C)].map(refusal), [ErrorKind::Toolchain; 2]);
    assert_eq!([cranelift().vector_bits(100), cranelift().threads(0)].map(refusal), [ErrorKind::Settings; 2]);
    assert_eq!(cpu().c_compiler("none").tier(Tier::C).config()?.expected_tier(), Tier::C);
    assert_eq!(compile_for(&Target::interp().tier(Tier::Cranelift), roots)?.tier(), None);
    Ok(())
}

#[test]
fn inspection_names_the_tier_and_lists_the_code_of_both() -> Outcome {
    let [on_c, on_cranelift] =
        [Tier::C, Tier::Cranelift].map(|tier| inspect(&cpu().isa(Isa::Avx512).tier(tier), roots));
    let (on_c, on_cranelift) = (on_c?, on_cranelift?);
    for (inspection, heading, last) in [
        (&on_c, "512-bit vectors (Avx512), on the C tier.\n", "c"),
        (&on_cranelift, "128-bit vectors (Avx2), on the Cranelift tier.\n", "clif"),
    ] {
        assert!(inspection.explain().to_string().contains(heading), "{}", inspection.explain());
        assert_eq!(inspection.stages().last().unwrap().name, last);
    }
    for name in ["c", "clif"] {
        assert_eq!(on_c.stage(name)?.listing, on_cranelift.stage(name)?.listing);
    }
    let clif = &on_cranelift.stage("clif")?.listing;
    let (_, span) = clif.lines().find(|(line, _)| line.contains("= sqrt")).unwrap();
    assert_eq!((span.file, span.line, clif.kernels().len()), (file!(), ROOTS_LINE, 1), "{clif}");
    Ok(())
}

#[test]
fn a_tuning_is_for_one_tier() -> Outcome {
    let tuning = compile_for(&cranelift(), roots)?.program().tuning();
    assert_eq!(compile_for(&cranelift().tuning(tuning.clone()), roots)?.call(&[9.0])?, [3.0]);
    let on_c = cpu().vector_bits(128);
    if on_c.config()?.expected_tier() == Tier::C {
        let error = compile_for(&on_c.tuning(tuning), roots).unwrap_err();
        assert!(error.kind() == ErrorKind::Settings && error.to_string().contains("Cranelift"), "{error}");
    }
    Ok(())
}

#[test]
fn a_multiply_add_rounds_once_with_and_without_the_instruction() -> Outcome {
    let (x, y) = (1.0 + f32::EPSILON, 1.0 + f64::EPSILON);
    for target in [cranelift(), cranelift().isa(Isa::Portable)] {
        let f = compile_for(&target, |xs: Arr1<f32>, ys: Arr1<f64>| {
            (xs.map(|x| x.mul_add(x, -(x * x))), ys.map(|y| y.mul_add(y, -(y * y))))
        })?;
        let (xs, ys) = f.call(&[x; 19], &[y; 19])?;
        assert!(xs == [f32::EPSILON.powi(2); 19] && ys == [f64::EPSILON.powi(2); 19]);
    }
    Ok(())
}

#[test]
fn the_code_outlives_its_thread_and_all_but_its_last_clone() -> Outcome {
    let compile = || compile_for(&cranelift().threads(3), |n: Val<i64>| iota(n).map(|i| i % 7).sum());
    let first = thread::spawn(compile).join().unwrap()?;
    let last = first.with_sizes(&[])?;
    drop(first);
    let (total, profile) = profile(|| last.call(7 << 20));
    assert!(total? == 21 << 20 && !profile.kernels.is_empty());
    Ok(())
}
