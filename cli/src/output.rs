//! Writing to standard output and to files.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use kenaz::runtime::PendingFile;

use crate::error::{Error, Result};
use crate::source::is_standard;

pub(crate) fn print(text: impl Display) -> Result {
    to_stdout(text.to_string().as_bytes())
}

pub(crate) fn print_json(json: &serde_json::Value) -> Result {
    print(format_args!("{json}\n"))
}

/// Writes all of some files, or none if one cannot be written. `-` is standard output.
pub(crate) fn save(files: &[(&Path, &[u8])]) -> Result {
    let mut pending = Vec::new();
    for (position, &(path, bytes)) in files.iter().enumerate().filter(|(_, (path, _))| !is_standard(path)) {
        if path != "/dev/null" && files[..position].iter().any(|&(earlier, _)| earlier == path) {
            return Err(Error::usage(format!("`{}` is named for two outputs", path.display())));
        }
        let written = PendingFile::create(path).and_then(|mut file| file.write_all(bytes).map(|()| file));
        pending.push((path, written.map_err(|error| cannot_write(path, error))?));
    }
    pending
        .into_iter()
        .try_for_each(|(path, file)| file.finish().map_err(|error| cannot_write(path, error)))?;
    files.iter().filter(|(path, _)| is_standard(path)).try_for_each(|(_, bytes)| to_stdout(bytes))
}

/// Tells ahead of long work whether its result will have a place.
pub(crate) fn check_writable(path: &Path) -> Result {
    // Opening and closing a pipe would end it.
    let is_stream = is_standard(path) || path.exists() && !path.is_file() && !path.is_dir();
    if is_stream {
        Ok(())
    } else {
        PendingFile::create(path).map(drop).map_err(|error| cannot_write(path, error))
    }
}

/// Rows of cells, in columns.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

fn to_stdout(bytes: &[u8]) -> Result {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Error::ClosedPipe,
        _ => Error::new(format!("cannot write to standard output: {error}")),
    })
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::new(format!("cannot write `{}`: {error}", path.display()))
}
