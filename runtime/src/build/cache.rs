//! Built libraries, kept on disk between runs.
//!
//! An entry is `KEY.so` and its checksum `KEY.sum`. Each is written under another name and then
//! renamed, so processes share the folder without a lock, and none sees half a file. The checksum
//! catches what a power cut or a bad copy leaves, which the loader would crash on.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use kenaz_codegen_cpu::CpuTarget;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::compiler::Compiler;
use crate::{BuildError, os};

/// The size that the libraries are trimmed to, oldest first.
const CACHE_BYTES: u64 = 512 << 20;
const WORK_PREFIX: &str = "kenaz-build-";
/// A build folder this old was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// `kenaz` in the user's cache folder, if there is one.
pub fn default_cache_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("kenaz"))
}

/// How much a cache holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The number of built programs.
    pub programs: usize,
    /// Their size in all.
    pub bytes: u64,
}

/// What the cache in a folder holds. A folder that does not exist holds nothing.
pub fn cache_usage(folder: &Path) -> io::Result<CacheUsage> {
    let libraries = Contents::of(folder)?.libraries;
    Ok(CacheUsage { programs: libraries.len(), bytes: libraries.iter().map(|&(_, bytes, _)| bytes).sum() })
}

/// Removes the built programs from a folder, and nothing else. Those that are loaded keep running.
pub fn clear_cache(folder: &Path) -> io::Result<()> {
    trim(folder, 0)
}

/// A hash of everything that decides a library's contents, in hexadecimal.
pub(super) struct Key(String);

impl Key {
    pub(super) fn new(source: &str, compiler: &Compiler, cpu: &CpuTarget) -> Self {
        let version = env!("CARGO_PKG_VERSION");
        Self(checksum(format!("{version}\n{cpu:?}\n{}\n{source}", compiler.identity()).as_bytes()))
    }
}

fn checksum(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A folder that no other user can change.
pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// Creates the folder if need be. `None` if that fails, or if others could plant code in it.
    pub(super) fn open(folder: &Path) -> Result<Option<Self>, BuildError> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        if created
            .is_err_and(|error| matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory))
        {
            return Err(BuildError::CacheIsNotAFolder(folder.to_owned()));
        }
        let holds =
            |path: &Path, test: fn(&Metadata) -> bool| fs::metadata(path).is_ok_and(|found| test(&found));
        let private = |folder: &PathBuf| {
            holds(folder, is_ours_alone)
                && folder.ancestors().skip(1).all(|above| holds(above, protects_its_entries))
        };
        Ok(fs::canonicalize(folder).ok().filter(private).map(|folder| Self { folder }))
    }

    /// The path of an entry's library, if it is there and intact.
    pub(super) fn find(&self, key: &Key) -> Option<PathBuf> {
        let library = self.library(key);
        fs::symlink_metadata(&library).ok().filter(|file| file.is_file() && is_ours_alone(file))?;
        let expected = fs::read_to_string(library.with_extension("sum")).ok()?;
        (checksum(&fs::read(&library).ok()?) == expected).then_some(library)
    }

    /// Stores the library that `build` makes in the folder that it is given, and gives its path.
    pub(super) fn store(
        &self,
        key: &Key,
        build: impl FnOnce(&Path) -> Result<PathBuf, BuildError>,
    ) -> Result<PathBuf, BuildError> {
        // Listing a large cache takes a while, so only one key in 256 pays for it.
        if key.0.starts_with("00") {
            let _ = trim(&self.folder, CACHE_BYTES);
        }
        let work = private_folder_in(&self.folder)?;
        let (built, library) = (build(work.path())?, self.library(key));
        fs::write(built.with_extension("sum"), checksum(&fs::read(&built)?))?;
        fs::set_permissions(&built, Permissions::from_mode(0o700))?;
        fs::rename(&built, &library)?;
        fs::rename(built.with_extension("sum"), library.with_extension("sum"))?;
        Ok(library)
    }

    fn library(&self, key: &Key) -> PathBuf {
        self.folder.join(&key.0).with_extension("so")
    }
}

/// Removes abandoned builds, and the oldest entries beyond `limit` bytes. It leaves alone whatever
/// another process removes first.
fn trim(folder: &Path, limit: u64) -> io::Result<()> {
    let Contents { mut libraries, abandoned } = Contents::of(folder)?;
    abandoned.iter().for_each(|build| _ = fs::remove_dir_all(build));
    libraries.sort();
    let mut total = 0;
    for (_, bytes, library) in libraries {
        total += bytes;
        if total > limit || limit == 0 {
            let _ = fs::remove_file(library.with_extension("sum"));
            fs::remove_file(library)
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
    }
    Ok(())
}

/// What we have put in a folder. Whatever we would not have named is left out.
#[derive(Default)]
struct Contents {
    /// With their ages and sizes.
    libraries: Vec<(Duration, u64, PathBuf)>,
    abandoned: Vec<PathBuf>,
}

impl Contents {
    fn of(folder: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(contents),
            entries => entries?,
        };
        for entry in entries.flatten() {
            let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else {
                continue;
            };
            let age = metadata.modified()?.elapsed().unwrap_or_default();
            let is_key = |stem: &str| stem.len() == 64 && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
            if name.strip_suffix(".so").is_some_and(is_key) {
                contents.libraries.push((age, metadata.len(), entry.path()));
            } else if name.starts_with(WORK_PREFIX) && age > ABANDONED_AFTER {
                contents.abandoned.push(entry.path());
            }
        }
        Ok(contents)
    }
}

/// A new folder that only this user can enter, and that is removed when dropped.
pub(super) fn private_folder_in(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(WORK_PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

fn is_ours_alone(file: &Metadata) -> bool {
    file.uid() == os::user_and_group().0 && file.mode() & 0o022 == 0
}

/// Whether other users are kept from replacing what we own in a folder. Our own group passes, since
/// many systems give each user one and make folders writable by it.
fn protects_its_entries(folder: &Metadata) -> bool {
    let (user, group) = os::user_and_group();
    let others_write = folder.mode() & if folder.gid() == group { 0o002 } else { 0o022 } != 0;
    let sticky = folder.mode() & 0o1000 != 0;
    [0, user].contains(&folder.uid()) && (sticky || !others_write)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn trimming_removes_old_entries_and_abandoned_builds_and_nothing_else() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let key = |digit: &str, extension| format!("{}.{extension}", digit.repeat(64));
        let backdate =
            |path: PathBuf, days| File::open(path)?.set_modified(SystemTime::now() - ABANDONED_AFTER * days);
        for (name, days) in
            [(key("a", "so"), 1), (key("b", "so"), 3), (key("b", "sum"), 3), ("mine.so".into(), 9)]
        {
            fs::write(folder.path().join(&name), [0; 100])?;
            backdate(folder.path().join(name), days)?;
        }
        for (name, days) in [("kenaz-build-dead", 2), ("kenaz-build-live", 0)] {
            fs::create_dir(folder.path().join(name))?;
            backdate(folder.path().join(name), days)?;
        }

        trim(folder.path(), 150)?;

        let mut left: Vec<_> = fs::read_dir(&folder)?.flatten().map(|entry| entry.file_name()).collect();
        left.sort();
        assert_eq!(left, [&key("a", "so"), "kenaz-build-live", "mine.so"]);
        Ok(())
    }
}
