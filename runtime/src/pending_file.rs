//! Writing a file so that no reader, and no failure, leaves half of it to be seen.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that takes its place when it is [finished](Self::finish), and is removed if it is dropped
/// before. A path that names a device or a pipe is written directly.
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
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return Ok(Self(Destination::Stream(File::options().write(true).open(path)?)));
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
        let file = tempfile::Builder::new().prefix(".kenaz-").permissions(permissions).tempfile_in(folder);
        // The error would name the temporary file.
        Ok(Self(Destination::Replaces(file.map_err(|error| error.kind())?, path)))
    }

    /// Puts the file in its place.
    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            Destination::Replaces(file, path) => file.persist(path).map(drop).map_err(|failed| failed.error),
            Destination::Stream(_) => Ok(()),
        }
    }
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
