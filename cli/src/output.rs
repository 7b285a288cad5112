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

/// Prints a line with its colours, where those are wanted.
pub(crate) fn print_styled(line: &str) -> Result {
    writeln!(anstream::stdout(), "{line}").map_err(cannot_print)
}

pub(crate) fn print_json(json: &serde_json::Value) -> Result {
    print(format_args!("{json}\n"))
}

/// Writes all of some files, or none if one cannot be written. `-` is standard output.
pub(crate) fn save(files: &[(&Path, &[u8])]) -> Result {
    save_and_print(files, "")
}

/// Also prints a report, unless one of the files takes standard output.
pub(crate) fn save_and_print(files: &[(&Path, &[u8])], report: &str) -> Result {
    let (streamed, named): (Vec<_>, Vec<_>) = files.iter().copied().partition(|&(path, _)| is_stdout(path));
    let mut pending = Vec::<(&Path, PendingFile)>::new();
    for (path, bytes) in named {
        let mut file = PendingFile::create(path).map_err(|error| cannot_write(path, error))?;
        let place = file.place().unwrap_or(path);
        if path != "/dev/null" && pending.iter().any(|(path, file)| file.place().unwrap_or(path) == place) {
            return Err(Error::usage(format!("`{}` is named for two outputs", path.display())));
        }
        file.write_all(bytes).map_err(|error| cannot_write(path, error))?;
        pending.push((path, file));
    }
    // Printing can fail too, so it comes before any file takes its place.
    unless_closed(if streamed.is_empty() {
        print(report)
    } else {
        streamed.iter().try_for_each(|(_, bytes)| to_stdout(bytes))
    })?;
    pending.into_iter().try_for_each(|(path, file)| file.finish().map_err(|error| cannot_write(path, error)))
}

pub(crate) fn is_stdout(path: &Path) -> bool {
    is_standard(path) || ["/dev/stdout", "/dev/fd/1"].iter().any(|name| path == Path::new(name))
}

/// For work that goes on when nobody reads to the end.
pub(crate) fn unless_closed(printed: Result) -> Result {
    if matches!(printed, Err(Error::ClosedPipe)) { Ok(()) } else { printed }
}

/// Tells ahead of long work whether its result will have a place.
pub(crate) fn check_writable(path: &Path) -> Result {
    // Opening and closing a pipe would end it.
    let is_stream = is_stdout(path) || path.exists() && !path.is_file() && !path.is_dir();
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
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(cannot_print)
}

fn cannot_print(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::BrokenPipe => Error::ClosedPipe,
        _ => Error::new(format!("cannot write to standard output: {error}")),
    }
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::new(format!("cannot write `{}`: {error}", path.display()))
}
