//! Writing a file so that no reader, and no failure, leaves half of it to be seen.

use std::fs::{self, File};
use std::io::{self, Write};
use std::iter;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that takes its place when it is [finished](Self::finish), and is removed if it is dropped
/// before. A path that names a device, a pipe or an open descriptor is written directly.
#[derive(Debug)]
pub struct PendingFile(Destination);

#[derive(Debug)]
enum Destination {
    Replaces(NamedTempFile, PathBuf),
    Stream(File),
}

impl PendingFile {
    /// Starts on a file, which shows whether its folder can be written. A link to a file stays a link.
    pub fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let is_file = existing.as_ref().is_some_and(|found| found.is_file());
        if existing.is_some() && (!is_file || is_descriptor(path)) {
            return Ok(Self(Destination::Stream(File::options().write(true).append(is_file).open(path)?)));
        }
        let path = fs::canonicalize(path).or_else(|_| in_resolved_folder(path))?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        if let Some(found) = existing {
            use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
            options.mode(found.mode() & 0o7777);
        }
        let file = tempfile::Builder::new().prefix(".kenaz-").make_in(folder, |draft| options.open(draft));
        // The error would name the temporary file.
        Ok(Self(Destination::Replaces(file.map_err(|error| error.kind())?, path)))
    }

    /// The place that it will take, with links resolved, unless it is written directly.
    pub fn place(&self) -> Option<&Path> {
        match &self.0 {
            Destination::Replaces(_, path) => Some(path),
            Destination::Stream(_) => None,
        }
    }

    /// Puts the file in its place.
    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            Destination::Replaces(file, path) => file.persist(path).map(drop).map_err(|failed| failed.error),
            Destination::Stream(_) => Ok(()),
        }
    }
}

/// Resolves all but the last part of a path, which must be a file's name.
fn in_resolved_folder(path: &Path) -> io::Result<PathBuf> {
    // `file_name` overlooks a `/` or `/.` at the end.
    let spelling = path.as_os_str().as_encoded_bytes();
    let name = path.file_name().filter(|name| spelling.ends_with(name.as_encoded_bytes()));
    let name = name.ok_or(io::ErrorKind::IsADirectory)?;
    Ok(fs::canonicalize(path.with_file_name("."))?.join(name))
}

/// Whether a path that exists leads through an open descriptor, as `/dev/stdout` does. The file
/// behind one may be a log that is being added to.
fn is_descriptor(path: &Path) -> bool {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| in_resolved_folder(&link.with_file_name(fs::read_link(link).ok()?)).ok();
    iter::successors(in_resolved_folder(path).ok(), follow).take(MOST_LINKS).any(|step| {
        step.starts_with("/dev/fd")
            || step.starts_with("/proc") && step.parent().is_some_and(|folder| folder.ends_with("fd"))
    })
}

impl Write for PendingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Destination::Replaces(file, _) => file.as_file_mut().write(bytes),
            Destination::Stream(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
