//! The text of the files that a program's positions name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The files that the caller has supplied.
#[derive(Clone, Default)]
pub(super) struct Sources(BTreeMap<String, String>);

impl Sources {
    pub(super) fn supply(&mut self, file: &str, text: String) {
        self.0.insert(file.to_owned(), text);
    }

    /// The file as it was supplied, or as it is on disk now.
    pub(super) fn open(&self, file: &str) -> Option<SourceFile> {
        let text = self.0.get(file).cloned().or_else(|| read(Path::new(file)))?;
        let is_rust = file.ends_with(".rs");
        // A column counts a tab as four in Rust, and as one in IR text.
        let without_tabs = |line: &str| line.replace('\t', if is_rust { "    " } else { " " });
        let lines = text.strip_prefix('\u{feff}').unwrap_or(&text).lines().map(without_tabs).collect();
        Some(SourceFile { lines, is_rust })
    }
}

/// IR text may name any file, and what is read here ends up in a page that people pass on. So only
/// source code is read.
fn read(file: &Path) -> Option<String> {
    file.extension().filter(|&extension| extension == "rs" || extension == "kir")?;
    // Cargo names a file from the root of its workspace, which may be above the package.
    let starts = env::current_dir().into_iter().chain(env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from));
    let mut places =
        starts.flat_map(|start| start.ancestors().map(|root| root.join(file)).collect::<Vec<_>>());
    Some(String::from_utf8_lossy(&fs::read(places.find(|path| path.is_file())?).ok()?).into_owned())
}

#[derive(Clone, Debug)]
pub(super) struct SourceFile {
    lines: Vec<String>,
    pub(super) is_rust: bool,
}

impl SourceFile {
    /// The line with this number, from 1.
    pub(super) fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }
}
