//! Builds and runs `reference.c`.

use std::env;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A result to more than the precision of `f64`: `nearest * (1 + rest)`.
#[derive(Clone, Copy)]
pub(super) struct Exact {
    pub(super) nearest: f64,
    pub(super) rest: f64,
}

/// With no C compiler, it is what an earlier run has built, if any.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/maths/reference.c");
    // Another test process may be running the last build, so the new one replaces it whole.
    let draft = tempfile::tempdir_in(folder).unwrap();
    let name = format!("maths-reference{}", env::consts::EXE_SUFFIX);
    let (built, program) = (draft.path().join(&name), folder.join(&name));
    let named = env::var_os("KENAZ_CC").filter(|name| !name.is_empty() && name != "none");
    let compiler = named.unwrap_or_else(|| if cfg!(windows) { "gcc" } else { "cc" }.into());
    if Command::new(&compiler).arg("--version").output().is_err() {
        return program;
    }
    run(Command::new(compiler).arg(source).arg("-o").arg(&built).arg("-lm"));
    std::fs::rename(built, &program).unwrap();
    program
});

pub(super) fn is_built() -> bool {
    PROGRAM.exists()
}

/// The number of significant bits in the reference's results.
pub(super) fn precision() -> i32 {
    String::from_utf8(run(&mut Command::new(&*PROGRAM))).unwrap().parse().unwrap()
}

pub(super) fn evaluate(name: &str, points: &[[f64; 2]]) -> Vec<Exact> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(bytemuck::cast_slice(points)).unwrap();
    input.rewind().unwrap();
    let output = run(Command::new(&*PROGRAM).arg(name).stdin(input));
    assert_eq!(output.len(), size_of_val(points));
    let pairs = output.chunks(size_of::<[f64; 2]>()).map(bytemuck::pod_read_unaligned::<[f64; 2]>);
    pairs.map(|[nearest, rest]| Exact { nearest, rest }).collect()
}

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
