//! The `KENAZ_` variables.

use std::ffi::OsStr;

#[cfg(unix)]
use super::child::write_script;
use super::child::{finish, start};

#[track_caller]
pub(crate) fn assert_reports(variables: &[(&str, &dyn AsRef<OsStr>)], expected: Result<&str, &str>) {
    let cache = tempfile::tempdir().unwrap();
    match (finish(start(&cache.path().join("cache"), variables)), expected) {
        (Ok(report), Ok(part)) | (Err(report), Err(part)) if report.contains(part) => {}
        (report, _) => panic!("expected {expected:?} in {report:?}"),
    }
}

#[test]
fn the_target_is_the_cpu_unless_the_variable_names_another() {
    assert_reports(&[], Ok("Native"));
    assert_reports(&[("KENAZ_TARGET", &"cpu")], Ok("Native"));
    assert_reports(&[("KENAZ_TARGET", &"interp"), ("PATH", &"")], Ok("Interpreted"));
    assert_reports(&[("KENAZ_TARGET", &"sim"), ("PATH", &"")], Ok("Simulator"));
}

#[test]
fn empty_variables_count_as_unset() {
    assert_reports(&[("KENAZ_TARGET", &""), ("KENAZ_THREADS", &""), ("KENAZ_CC", &"")], Ok("Native"));
}

#[test]
fn a_bad_target_is_an_error_that_lists_the_good_ones() {
    let advice = r#"Settings(KENAZ_TARGET is "tpu"; set it to `cpu`, `gpu`, `sim` or `interp`, or unset it)"#;
    assert_reports(&[("KENAZ_TARGET", &"tpu")], Err(advice));
    #[cfg(unix)]
    assert_reports(
        &[("KENAZ_TARGET", &<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"cpu\xff"))],
        Err("set it to `cpu`, `gpu`, `sim` or `interp`"),
    );
}

#[test]
fn the_number_of_threads_is_read_and_checked() {
    assert_reports(&[("KENAZ_THREADS", &"7")], Ok("threads: 7"));
    for (target, bad) in [("cpu", "0"), ("cpu", "-1"), ("cpu", "1.5"), ("cpu", "99999"), ("interp", "all")] {
        let advice = format!("KENAZ_THREADS is {bad:?}; set it to a whole number from 1 to 1024");
        assert_reports(&[("KENAZ_TARGET", &target), ("KENAZ_THREADS", &bad)], Err(&advice));
    }
}

#[test]
fn a_missing_compiler_is_an_error_that_says_what_to_do() {
    assert_reports(
        &[("KENAZ_CC", &"no-such-cc")],
        Err("Toolchain(found no C compiler (looked for `no-such-cc`)"),
    );
}

#[cfg(unix)]
#[test]
fn a_failing_compiler_is_an_error_with_its_output() {
    let folder = tempfile::tempdir().unwrap();
    let compiler = folder.path().join("cc");
    for (script, part) in [
        (
            "echo licence expired >&2; exit 3",
            "set KENAZ_CC to the path of one\nit made no library (exit status: 3)\nlicence expired",
        ),
        ("exit 0", "it made no library (exit status: 0)"),
        ("echo nonsense > $3", "cannot load generated code"),
    ] {
        write_script(&compiler, script);
        assert_reports(&[("KENAZ_CC", &compiler)], Err(part));
    }
}

#[cfg(unix)]
#[test]
fn a_compiler_that_is_too_old_or_foreign_is_passed_over_unless_it_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let compiler = folder.path().join("cc");
    let pose_as = |release: u32, processor: &str| {
        let macros =
            format!("#define __GNUC__ {release}\n#define __SIZEOF_POINTER__ 8\n#define __{processor}__ 1");
        write_script(&compiler, &format!("[ $1 = -dM ] && echo '{macros}' && exit; echo bad value; exit 1"));
    };
    let search = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    for (release, processor) in [(9, std::env::consts::ARCH), (12, "sparc")] {
        pose_as(release, processor);
        assert_reports(&[("PATH", &search)], Ok("Some(Built)"));
        assert_reports(&[("PATH", &folder.path())], Ok("Some(InMemory)"));
        assert_reports(&[("KENAZ_CC", &compiler)], Err("bad value"));
    }
    pose_as(12, std::env::consts::ARCH);
    assert_reports(&[("PATH", &search)], Err("bad value"));
}

#[test]
fn the_limit_of_the_cache_is_read_and_checked() {
    assert_reports(&[("KENAZ_CACHE_LIMIT", &"1 MiB")], Ok("Some(Built)"));
    assert_reports(&[("KENAZ_CACHE_LIMIT", &"1K")], Ok("Some(Temporary)"));
    for bad in ["-1", "lots", "99999999999T"] {
        assert_reports(
            &[("KENAZ_CACHE_LIMIT", &bad)],
            Err(&format!("KENAZ_CACHE_LIMIT is {bad:?}; set it to a ")),
        );
    }
}

#[test]
fn a_cache_that_is_a_file_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for cache in [file.path().to_owned(), file.path().join("below")] {
        assert_reports(
            &[("KENAZ_CACHE", &cache)],
            Err("is not a folder; set KENAZ_CACHE to the path of one"),
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_cache_is_in_the_users_cache_folder_by_default() {
    let home = tempfile::tempdir().unwrap();
    assert_reports(&[("KENAZ_CACHE", &""), ("XDG_CACHE_HOME", &home.path())], Ok("Some(Built)"));
    assert_eq!(std::fs::read_dir(home.path().join("kenaz")).unwrap().count(), 2);
}

#[test]
fn a_program_prints_to_standard_error() {
    for target in ["cpu", "interp"] {
        assert_reports(&[("KENAZ_TARGET", &target)], Ok("got [1, 2, 3] of length 3\n"));
    }
}
