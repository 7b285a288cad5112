//! Built libraries, kept on disk between runs.
//!
//! An entry is `KEY.so`, or the system's own suffix, and its checksum `KEY.sum`. Each is written in a
//! [`Workshop`] and then renamed, so processes share the folder without a lock or an index, and none
//! sees half a file. The checksum catches what a power cut or a bad copy leaves, which the loader would
//! crash on. Its modification time is that of the entry's last use.

use std::collections::BTreeMap;
use std::env::consts::DLL_EXTENSION;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use kenaz_codegen_cpu::CpuTarget;
use sha2::{Digest, Sha256};

use super::compiler::Compiler;
use super::folder::{self, Workshop, unusable};
use crate::{BuildError, os};

const SUM_EXTENSION: &str = "sum";
/// A process measures the cache again before it has added this fraction of the limit.
const UNMEASURED_SHARE: u64 = 16;

/// `kenaz` in the user's cache folder, if there is one.
#[must_use]
pub fn default_cache_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir().filter(|folder| folder.is_absolute())?.join("kenaz"))
}

/// How much a cache holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The number of built programs.
    pub programs: usize,
    /// Their size in all.
    pub bytes: u64,
    /// Whether other users can change the folder, so that it is not used.
    pub is_exposed: bool,
}

/// What the cache in a folder holds. A folder that does not exist holds nothing.
///
/// # Errors
/// If the folder cannot be listed.
pub fn cache_usage(folder: &Path) -> io::Result<CacheUsage> {
    let entries = entries(folder, |_| ())?;
    Ok(CacheUsage {
        programs: entries.iter().filter(|entry| entry.has_library).count(),
        bytes: entries.iter().map(|entry| entry.bytes).sum(),
        is_exposed: folder.exists() && private(folder).is_err(),
    })
}

/// Removes the built programs from a folder, and nothing else. Those that are loaded keep running.
///
/// # Errors
/// If the folder cannot be listed, or if a program cannot be removed, as a loaded one cannot on
/// Windows. The others are still removed.
pub fn clear_cache(folder: &Path) -> io::Result<()> {
    let removals: Vec<_> = entries(folder, folder::remove_if_abandoned)?
        .iter()
        .map(|entry| entry.key.remove_from(folder))
        .collect();
    removals.into_iter().collect()
}

/// A hash of everything that decides a library's contents, in hexadecimal.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(String);

impl Key {
    pub(super) fn new(source: &str, compiler: &Compiler, cpu: &CpuTarget) -> Self {
        let setting = format!("{}\n{cpu:?}\n{}\n", env!("CARGO_PKG_VERSION"), compiler.identity(cpu));
        Self(hash(&setting, source.as_bytes()))
    }

    fn parse(text: &str) -> Option<Self> {
        (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| Self(text.into()))
    }

    /// The library and its checksum.
    fn files_in(&self, folder: &Path) -> [PathBuf; 2] {
        [DLL_EXTENSION, SUM_EXTENSION].map(|extension| folder.join(&self.0).with_extension(extension))
    }

    /// It covers the key, so that a whole entry under another's name is damaged too.
    fn checksum(&self, library: &Path) -> io::Result<String> {
        Ok(hash(&self.0, &fs::read(library)?))
    }

    /// Another process may remove the same entry first.
    fn remove_from(&self, folder: &Path) -> io::Result<()> {
        self.files_in(folder).iter().try_for_each(|file| {
            match if file.is_dir() { fs::remove_dir_all(file) } else { fs::remove_file(file) } {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                removed => removed,
            }
        })
    }
}

fn hash(heading: &str, bytes: &[u8]) -> String {
    let digest = Sha256::new().chain_update(heading).chain_update(bytes).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A folder that no other user can change.
pub(super) struct Cache {
    folder: PathBuf,
    limit: u64,
}

impl Cache {
    /// Creates the folder if need be.
    pub(super) fn open(folder: &Path, limit: u64) -> Result<Self, BuildError> {
        if let Err(error) = os::private_folders().recursive(true).create(folder) {
            // A service's home may be `/dev/null`, which is no mistake of its user's.
            let is_chosen = default_cache_folder().is_none_or(|default| default != folder);
            let meets_a_file = folder.ancestors().any(|above| above.exists() && !above.is_dir());
            return Err(if is_chosen && meets_a_file {
                BuildError::CacheIsNotAFolder(folder.to_owned())
            } else {
                unusable(folder, error)
            });
        }
        Ok(Self { folder: private(folder)?, limit })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of an entry's library, if it is there and intact. That counts as a use.
    pub(super) fn find(&self, key: &Key) -> Option<PathBuf> {
        let [library, sum] = key.files_in(&self.folder);
        let is_ours = |file: &Path| file.is_file() && os::is_private(file);
        if !(is_ours(&library)
            && is_ours(&sum)
            && key.checksum(&library).ok()?.as_bytes() == fs::read(&sum).ok()?)
        {
            return None;
        }
        // A read-only cache still serves.
        _ = File::options().write(true).open(sum).and_then(|sum| sum.set_modified(SystemTime::now()));
        Some(library)
    }

    /// Whether a library that has been built is within the limit by itself.
    pub(super) fn admits(&self, built: &Path) -> bool {
        fs::metadata(built).is_ok_and(|file| entry_bytes(&file) <= self.limit)
    }

    /// Moves a library from a workshop in this cache to its place, and gives that.
    pub(super) fn store(&self, key: &Key, built: &Path, workshop: &Workshop) -> Result<PathBuf, BuildError> {
        let places = key.files_in(&self.folder);
        let store = || {
            let sum = built.with_extension(SUM_EXTENSION);
            fs::write(&sum, key.checksum(built)?)?;
            if places.iter().any(|place| place.is_dir()) {
                key.remove_from(&self.folder)?;
            }
            [built, &sum].into_iter().zip(&places).try_for_each(|(file, place)| {
                os::make_private(file)?;
                fs::rename(file, place)
            })
        };
        match store() {
            Ok(()) => Ok(places[0].clone()),
            // Windows refuses to replace what a quicker process has stored and loaded.
            Err(error) => self.find(key).ok_or_else(|| workshop.unusable(error)),
        }
    }

    pub(super) fn remove(&self, key: &Key) {
        _ = key.remove_from(&self.folder);
    }

    /// Brings the cache within its limit after a build.
    ///
    /// Measuring a large cache takes as long as a small build. So a process measures at its first
    /// addition, and then only when it has used up an allowance that kept it within the limit.
    pub(super) fn make_room_after(&self, key: &Key) {
        static ALLOWANCES: Mutex<BTreeMap<(PathBuf, u64), u64>> = Mutex::new(BTreeMap::new());
        let [library, _] = key.files_in(&self.folder);
        let added = fs::metadata(library).map_or(u64::MAX, |file| entry_bytes(&file));
        let mut allowances = ALLOWANCES.lock().unwrap_or_else(PoisonError::into_inner);
        let allowance = allowances.entry((self.folder.clone(), self.limit)).or_default();
        *allowance = allowance.checked_sub(added).unwrap_or_else(|| self.trim());
    }

    /// Removes abandoned workshops and, past the limit, the entries that were used longest ago. Gives
    /// the number of bytes that may be added before the next time.
    fn trim(&self) -> u64 {
        let Ok(mut entries) = entries(&self.folder, folder::remove_if_abandoned) else { return 0 };
        let (mut total, margin) =
            (entries.iter().map(|entry| entry.bytes).sum::<u64>(), self.limit / UNMEASURED_SHARE);
        if total > self.limit {
            entries.sort_by_key(|entry| entry.used);
            // The margin spares the next few builds the work, but is not worth the newest entry.
            for (position, entry) in entries.iter().enumerate() {
                let goal = if position + 1 == entries.len() { self.limit } else { self.limit - margin };
                if total > goal && entry.key.remove_from(&self.folder).is_ok() {
                    total -= entry.bytes;
                }
            }
        }
        margin.min(self.limit.saturating_sub(total))
    }
}

/// The path of a folder without links, if no other user can change it or its place.
fn private(folder: &Path) -> Result<PathBuf, BuildError> {
    let resolved = folder::protected(folder)?;
    if os::is_private(&resolved) { Ok(resolved) } else { Err(unusable(folder, "other users can change it")) }
}

/// The size of a library and its checksum.
fn entry_bytes(library: &fs::Metadata) -> u64 {
    library.len() + 64
}

/// The files of one key. A process that was killed may have left only one.
struct Entry {
    key: Key,
    has_library: bool,
    bytes: u64,
    used: SystemTime,
}

/// What we have stored in a folder. Whatever we would not have named so goes to `other`.
fn entries(folder: &Path, other: impl Fn(&fs::DirEntry)) -> io::Result<Vec<Entry>> {
    let files = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound && !folder.exists() => return Ok(Vec::new()),
        files => files?,
    };
    let mut entries = BTreeMap::new();
    for file in files.flatten() {
        let name = file.file_name();
        let parts = name.to_str().and_then(|name| name.split_once('.'));
        let ours = parts.filter(|&(_, extension)| [DLL_EXTENSION, SUM_EXTENSION].contains(&extension));
        let Some((key, extension)) = ours.and_then(|(stem, extension)| Some((Key::parse(stem)?, extension)))
        else {
            other(&file);
            continue;
        };
        let Ok(metadata) = file.metadata() else { continue };
        let used = metadata.modified()?;
        let entry = entries.entry(key.clone()).or_insert(Entry { key, has_library: false, bytes: 0, used });
        entry.has_library |= extension == DLL_EXTENSION;
        entry.bytes += metadata.len();
        entry.used = entry.used.max(used);
    }
    Ok(entries.into_values().collect())
}
