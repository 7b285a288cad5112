//! The folders that code is built in and loaded from.

use std::fmt::Display;
use std::fs::{self, DirEntry, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{BuildError, os};

const WORKSHOP_PREFIX: &str = "kenaz-build-";
/// The file that a workshop's process keeps locked. It is empty until the lock is held.
const LOCK: &str = "lock";
/// A workshop that was never locked is taken for abandoned at this age.
const UNLOCKED_LIFETIME: Duration = Duration::from_secs(60 * 60);

/// The error for a folder that cannot hold or run code.
pub(super) fn unusable(folder: &Path, reason: impl Display) -> BuildError {
    BuildError::NoFolder(format!("`{}`: {reason}", folder.display()))
}

/// The path of a folder without links, if no other user can replace it or what we put in it.
pub(super) fn protected(folder: &Path) -> Result<PathBuf, BuildError> {
    let resolved = fs::canonicalize(folder).map_err(|error| unusable(folder, error))?;
    match resolved.ancestors().find(|above| !os::protects_its_entries(above)) {
        Some(open) => Err(unusable(folder, format_args!("other users can change `{}`", open.display()))),
        None => Ok(resolved),
    }
}

/// A private folder for one build, from which code may run. It is removed when dropped, or else by
/// another process once this one has died.
#[derive(Debug)]
pub(super) struct Workshop {
    path: PathBuf,
    lock: Option<File>,
}

impl Workshop {
    /// Makes one in a [`protected`] folder.
    pub(super) fn new(parent: &Path) -> Result<Self, BuildError> {
        Self::create(parent).map_err(|error| unusable(parent, error))
    }

    fn create(parent: &Path) -> io::Result<Self> {
        Self::check_file_limit("")?;
        let mut names = tempfile::Builder::new();
        names.prefix(WORKSHOP_PREFIX).disable_cleanup(true);
        let made = names.make_in(parent, |path| os::private_folders().create(path))?;
        let mut workshop = Self { path: made.path().to_owned(), lock: None };
        if !os::is_private(&workshop.path) {
            return Err(io::Error::other("other users can change what is made in it"));
        }
        let lock = workshop.lock.insert(File::create_new(workshop.path.join(LOCK))?);
        // Some network file systems have no locks.
        if lock.try_lock().is_ok() {
            lock.write_all(b"\n")?;
        }
        os::may_run_code_beside(lock)?;
        Ok(workshop)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a source to a file in it.
    pub(super) fn write(&self, name: &str, source: &str) -> Result<(), BuildError> {
        let written = Self::check_file_limit(source).and_then(|()| fs::write(self.path.join(name), source));
        written.map_err(|error| self.unusable(error))
    }

    /// The error for a failure to write in it.
    pub(super) fn unusable(&self, reason: impl Display) -> BuildError {
        unusable(self.path.parent().unwrap_or(&self.path), reason)
    }

    /// Tests that there is room for all that a compiler makes of a source. A compiler's own report
    /// cannot tell us, since its wording varies and it removes its files as it fails.
    pub(super) fn check_room(&self, source: &str) -> Result<(), BuildError> {
        const FILES: usize = 8;
        let share = vec![1; Self::room_for(source) as usize / FILES];
        let filled = (0..FILES).try_for_each(|k| fs::write(self.path.join(format!("room-{k}")), &share));
        filled.map_err(|error| self.unusable(error))
    }

    /// Writing past the limit would end the process.
    fn check_file_limit(source: &str) -> io::Result<()> {
        if os::largest_file() < Self::room_for(source) {
            return Err(io::Error::other("the process may write only small files"));
        }
        Ok(())
    }

    fn room_for(source: &str) -> u64 {
        (1 << 20) + 4 * source.len() as u64
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        // Windows and NFS keep a folder that has an open file.
        self.lock = None;
        _ = fs::remove_dir_all(&self.path);
    }
}

/// Removes an entry of a folder if it is one of our workshops, and its process has died.
pub(super) fn remove_if_abandoned(entry: &DirEntry) {
    if !entry.file_name().as_encoded_bytes().starts_with(WORKSHOP_PREFIX.as_bytes()) {
        return;
    }
    let (path, lock) = (entry.path(), entry.path().join(LOCK));
    let is_abandoned = || match fs::metadata(&lock) {
        Ok(found) if found.len() > 0 => {
            File::options().write(true).open(&lock).is_ok_and(|lock| lock.try_lock().is_ok())
        }
        _ => (entry.metadata().and_then(|found| found.modified()))
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UNLOCKED_LIFETIME)),
    };
    if os::is_private(&path) && is_abandoned() {
        _ = fs::remove_dir_all(&path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_workshops_without_a_living_process_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let living = Workshop::new(parent.path()).unwrap();
        let mut dead = Workshop::new(parent.path()).unwrap();
        dead.lock.take().unwrap().unlock().unwrap();
        let (starting, foreign) = (parent.path().join("kenaz-build-starting"), parent.path().join("other"));
        for folder in [&starting, &foreign] {
            os::private_folders().create(folder).unwrap();
        }

        fs::read_dir(&parent).unwrap().for_each(|entry| remove_if_abandoned(&entry.unwrap()));

        assert_eq!(
            [living.path(), dead.path(), &starting, &foreign].map(Path::exists),
            [true, false, true, true]
        );
    }
}
