//! Running a test in a process of its own, since the environment belongs to the whole process.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use kenaz::prelude::*;

use crate::support::{Outcome, cpu};

const MARK: &str = "KENAZ_TEST_CHILD";

/// What a child runs. It reports how it was compiled, on standard error.
#[test]
fn twice_the_sum() -> Outcome {
    let program = |xs: Arr1<i32>| {
        debug_print("got {} of length {}", (xs, xs.len()));
        (2 * xs).sum()
    };
    let f = if env::var_os(MARK).is_some() { compile(program)? } else { compile_for(&cpu(), program)? };
    assert_eq!(f.call(&[1, 2, 3])?, 12);
    eprintln!("{f:?} from {:?}", f.origin());
    Ok(())
}

/// Starts [`twice_the_sum`] with this cache, and no other `KENAZ_` variable than those given.
pub(super) fn start(cache: &Path, variables: &[(&str, &dyn AsRef<OsStr>)]) -> Child {
    start_through(Command::new(env::current_exe().unwrap()), cache, variables)
}

/// Like [`start`], with a command that runs this executable on the arguments that are added to it.
pub(super) fn start_through(
    mut command: Command,
    cache: &Path,
    variables: &[(&str, &dyn AsRef<OsStr>)],
) -> Child {
    command.args(["--exact", "host::child::twice_the_sum", "--nocapture"]);
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KENAZ_")) {
        command.env_remove(name);
    }
    command.env(MARK, "1").env("KENAZ_CACHE", cache).envs(variables.iter().copied());
    command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// What a child wrote, as an error if it failed.
pub(super) fn finish(child: Child) -> Result<String, String> {
    let output = child.wait_with_output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr).into_owned();
    if output.status.success() { Ok(report) } else { Err(report) }
}

/// Makes an executable shell script. Another process writes it: a file that we held open for writing
/// while another test started a child could not be run until that child had started.
#[cfg(unix)]
pub(super) fn write_script(path: &Path, body: &str) {
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
    assert!(Command::new("sh").args(["-c", write]).arg(path).arg(body).status().unwrap().success());
}
