//! Folders that cannot hold or run code do not stop a program.
#![cfg(target_os = "linux")]

use std::env;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use super::child::{finish, start, start_through, write_script};
use crate::support::skips;

const FULL: &str = "size=64k; head -c 64k /dev/zero > $0/filler";
/// The source fits, so it is the compiler that runs out of room.
const NEARLY_FULL: &str = "size=24k";
const NO_FILES_LEFT: &str = "nr_inodes=4";

/// What a child reports if its cache and its temporary folder are each on a file system of their own. Each
/// is described by the options of a mount, and perhaps by a command that follows, in which it is `$0`.
fn report_with(cache: &str, temporary: &str, compiler: &Path) -> Option<Result<String, String>> {
    let folder = tempdir().unwrap();
    let mount =
        |name, how| format!("mkdir {name}; sh -ec 'mount -t tmpfs tmpfs $0 -o mode=700,{how}' {name}");
    let in_private_mounts = |script: &str| {
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", script]).current_dir(&folder);
        command
    };
    if !in_private_mounts(&mount("trial", "rw")).output().is_ok_and(|trial| trial.status.success()) {
        skips("a test that mounts file systems, which only root may");
        return None;
    }
    let mut command = in_private_mounts(&format!(
        r#"{}; {}; exec "$0" "$@""#,
        mount("cache", cache),
        mount("tmp", temporary)
    ));
    command.arg(env::current_exe().unwrap());
    let [cache, temporary] = ["cache", "tmp"].map(|name| folder.path().join(name));
    Some(finish(start_through(command, &cache, &[("TMPDIR", &temporary), ("KENAZ_CC", &compiler)])))
}

#[track_caller]
fn assert_origin(cache: &str, temporary: &str, origin: &str) {
    if let Some(report) = report_with(cache, temporary, Path::new("")) {
        assert!(
            report.as_ref().is_ok_and(|text| text.contains(&format!("Some({origin})"))),
            "{cache}, {temporary}: {report:?}"
        );
    }
}

#[test]
fn the_temporary_folder_stands_in_for_the_cache() {
    for cache in ["ro", "noexec", FULL, NEARLY_FULL, NO_FILES_LEFT] {
        assert_origin(cache, "rw", "Temporary");
    }
}

#[test]
fn a_good_cache_needs_no_temporary_folder() {
    assert_origin("rw", "ro,noexec", "Built");
}

#[test]
fn cranelift_stands_in_for_both() {
    for both in ["ro", "noexec", FULL, NEARLY_FULL, NO_FILES_LEFT, "mode=777"] {
        assert_origin(both, both, "InMemory");
    }
}

#[test]
fn a_read_only_cache_still_serves_what_it_holds() {
    let fill = format!(
        r#"rw; KENAZ_CACHE=$0 "{}" --exact host::child::twice_the_sum; mount -o remount,ro $0"#,
        env::current_exe().unwrap().display()
    );
    assert_origin(&fill, "ro", "Cached");
}

#[test]
fn a_bad_folder_does_not_hide_a_bad_compiler() {
    let folder = tempdir().unwrap();
    let compiler = folder.path().join("cc");
    write_script(&compiler, "echo licence expired >&2; exit 3");
    for (cache, temporary) in [("noexec", "rw"), ("rw", FULL)] {
        let report = report_with(cache, temporary, &compiler);
        assert!(report.is_none_or(|report| report.is_err_and(|text| text.contains("licence expired"))));
    }
}

#[test]
fn a_limit_on_the_size_of_files_does_not_end_the_process() {
    // In blocks of 512 bytes. The larger leaves room for a build only if its source is empty.
    for blocks in [1, 2049] {
        let (folder, mut command) = (tempdir().unwrap(), Command::new("sh"));
        command
            .args(["-c", &format!(r#"ulimit -f {blocks}; exec "$0" "$@""#)])
            .arg(env::current_exe().unwrap());
        let report = finish(start_through(command, &folder.path().join("cache"), &[])).unwrap();
        assert!(report.contains("Some(InMemory)"), "{report}");
    }
}

#[test]
fn a_program_runs_without_a_home_or_a_temporary_folder() {
    let none = Path::new("");
    let report = |temporary: &Path| {
        finish(start(none, &[("HOME", &"/dev/null"), ("XDG_CACHE_HOME", &""), ("TMPDIR", &temporary)]))
    };
    let temporary = tempdir().unwrap();
    assert!(report(temporary.path()).unwrap().contains("Some(Temporary)"));
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    assert!(report(&temporary.path().join("missing")).unwrap().contains("Some(InMemory)"));
}
