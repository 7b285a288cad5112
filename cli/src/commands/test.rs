//! `kenaz test`.

use std::fs;
use std::path::{Path, PathBuf};

use anstream::adapter::strip_str;
use clap::Args;
use clap::builder::styling::{AnsiColor, Style};
use serde_json::{Value, json};

use crate::error::{BAD, Error, Result, counted};
use crate::output;
use crate::source::{Source, name_of};

/// Run pass tests: programs whose comments say which passes to run and what must hold
#[derive(Args)]
#[command(after_help = "Examples:\n  kenaz test contract.kir\n  kenaz test tests/passes --json")]
pub(crate) struct Test {
    /// Files, and folders to search for `.kir` files
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const GOOD: Style = AnsiColor::Green.on_default();

impl Test {
    pub(super) fn run(self) -> Result {
        let mut files = Vec::new();
        self.paths.iter().try_for_each(|path| gather(path, &mut files))?;
        if files.is_empty() {
            return Err(Error::new("found no `.kir` file"));
        }
        // The status tells the outcome even when nobody reads to the end.
        let say = |line: String| {
            if self.json { Ok(()) } else { output::unless_closed(output::print_styled(&line)) }
        };
        let mut failures = Vec::new();
        for file in &files {
            let name = name_of(file);
            match run_file(file) {
                Ok(()) => say(format!("{GOOD}ok{GOOD:#}      {name}"))?,
                Err(failure) => {
                    let why = failure.into_text();
                    say(format!("{BAD}FAILED{BAD:#}  {name}\n{}\n", why.trim_end()))?;
                    failures.push(json!({ "file": name, "message": strip_str(&why).to_string() }));
                }
            }
        }
        let (total, failed) = (counted(files.len(), "file"), failures.len());
        let report =
            json!({ "passed": files.len() - failed, "failed": failed, "failures": Value::from(failures) });
        let printed = if self.json { output::print_json(&report) } else { Ok(()) };
        if failed > 0 {
            return Err(Error::new(format!("{failed} of {total} failed")));
        }
        say(format!("{total} passed"))?;
        printed
    }
}

fn run_file(file: &Path) -> Result {
    let source = Source::read(file)?;
    source.program()?;
    kenaz_filetest::run(&source.name, &source.text).map_err(Error::new)
}

/// Adds a file, or those in a folder in order of path. It follows no link to a folder within one.
fn gather(path: &Path, files: &mut Vec<PathBuf>) -> Result {
    if !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<_> =
        entries.map_err(|error| Error::new(format!("cannot read `{}`: {error}", path.display())))?;
    entries.sort();
    entries.retain(|entry| {
        if entry.is_dir() { !entry.is_symlink() } else { entry.extension() == Some("kir".as_ref()) }
    });
    entries.iter().try_for_each(|entry| gather(entry, files))
}
