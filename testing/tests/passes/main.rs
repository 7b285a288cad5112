//! Tests of the IR and its passes. `files` runs every `tests/passes/**/*.kir` of the workspace, or
//! those whose path contains the value of `KENAZ_TEST_FILES`.

mod campaign;
mod footprint;
mod found;
mod fusion;
mod harness;
mod interpreter;
mod invariance;
mod nests;
mod random;
mod round_trip;
mod schedules;
mod simplify;
mod text;
mod verifier;

use std::path::{Path, PathBuf};
use std::{env, fs};

use kenaz_testing::file_test;

#[test]
fn files() {
    let filter = env::var("KENAZ_TEST_FILES").unwrap_or_default();
    let files: Vec<_> = test_files().into_iter().filter(|(name, _)| name.contains(&filter)).collect();
    assert!(!files.is_empty(), "no test file has `{filter}` in its path");
    let mut failed = Vec::new();
    for (name, text) in &files {
        if let Err(failure) = file_test::run(name, text) {
            println!("{failure}\n");
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "{} of {} files failed: {failed:#?}", failed.len(), files.len());
}

/// The path within the workspace and the text of each test file, in order of path.
fn test_files() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in a workspace");
    let mut pending = vec![PathBuf::from("tests/passes")];
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        let full = root.join(&path);
        if full.is_dir() {
            pending.extend(fs::read_dir(full).unwrap().map(|entry| path.join(entry.unwrap().file_name())));
        } else if path.extension().is_some_and(|extension| extension == "kir") {
            files.push((path.display().to_string(), fs::read_to_string(full).unwrap()));
        }
    }
    files.sort();
    files
}
