//! Linux, macOS and their relatives.

use std::ffi::{CStr, c_char};
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::LazyLock;
use std::{io, iter};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::access_lists;

/// Whether a loaded library's file may be removed.
pub(crate) const REMOVES_LOADED_FILES: bool = true;

const GROUP_WRITES: u32 = 0o020;
const ANYONE_WRITES: u32 = 0o002;
const STICKY: u32 = 0o1000;

/// The size of the machine's memory, if the system tells.
pub(crate) fn physical_bytes() -> Option<usize> {
    // SAFETY: `sysconf` accepts any name.
    let query = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
    query(libc::_SC_PHYS_PAGES)?.checked_mul(query(libc::_SC_PAGESIZE)?)
}

/// Asks for a range to be backed by huge pages, which makes first touches and TLB misses far
/// cheaper. A refusal only costs time.
pub(crate) fn advise_huge_pages(start: NonNull<u8>, bytes: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: this advice changes neither the contents nor the validity of any memory.
    unsafe {
        libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, bytes);
}

/// The size past which writing a file ends the process.
pub(crate) fn largest_file() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for writing, and stays as it is after a failure.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur as _
}

/// Whether a shell would try to run a file.
pub(crate) fn is_program(file: &Metadata) -> bool {
    file.is_file() && file.mode() & 0o111 != 0
}

/// Makes folders that only this user can enter.
pub(crate) fn private_folders() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

/// Keeps others from writing a new file, whatever the process's mask is.
pub(crate) fn make_private(file: &Path) -> io::Result<()> {
    fs::set_permissions(file, Permissions::from_mode(0o700))
}

/// Whether no other user can change a file or a folder. A link does not pass.
pub(crate) fn is_private(path: &Path) -> bool {
    let is_ours_alone = |found: Metadata| {
        !found.is_symlink() && found.uid() == user() && found.mode() & (GROUP_WRITES | ANYONE_WRITES) == 0
    };
    fs::symlink_metadata(path).is_ok_and(is_ours_alone) && !access_lists::may_let_others_write(path)
}

/// Whether other users are kept from replacing what we own in a folder.
pub(crate) fn protects_its_entries(path: &Path) -> bool {
    let Ok(folder) = fs::metadata(path) else { return false };
    let has = |bit| folder.mode() & bit != 0;
    let others_write = || {
        has(ANYONE_WRITES)
            || (has(GROUP_WRITES) && Some(folder.gid()) != *OWN_GROUP)
            || access_lists::may_let_others_write(path)
    };
    [0, user()].contains(&folder.uid()) && (has(STICKY) || !others_write())
}

fn user() -> libc::uid_t {
    // SAFETY: it takes no argument and cannot fail.
    unsafe { libc::geteuid() }
}

/// The group that has the user's name and no other member. Many systems give each user one, and
/// make folders writable by it. Others put all users in one group, which is not this.
static OWN_GROUP: LazyLock<Option<libc::gid_t>> = LazyLock::new(|| {
    let (mut account, mut group) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (mut found_account, mut found_group) = (ptr::null_mut(), ptr::null_mut());
    let mut texts = [vec![0; 1 << 14], vec![0; 1 << 14]];
    let [(account_text, length), (group_text, _)] =
        texts.each_mut().map(|text| (text.as_mut_ptr(), text.len()));
    // SAFETY: each call gets a record and a buffer of the stated length, which outlive all that points
    // into them. It gives null, or the record, whose names end in a zero and whose list ends in null.
    unsafe {
        libc::getpwuid_r(user(), account.as_mut_ptr(), account_text, length, &raw mut found_account);
        let account = found_account.as_ref()?;
        libc::getgrgid_r(account.pw_gid, group.as_mut_ptr(), group_text, length, &raw mut found_group);
        let group = found_group.as_ref()?;
        let members = (0..).map(|k| group.gr_mem.add(k).read_unaligned()).take_while(|name| !name.is_null());
        let is_user = |name: *mut c_char| CStr::from_ptr(name) == CStr::from_ptr(account.pw_name);
        iter::once(group.gr_name).chain(members).all(is_user).then_some(group.gr_gid)
    }
});

/// Tests whether this process may run code that lies beside an open file.
pub(crate) fn may_run_code_beside(file: &File) -> io::Result<()> {
    let refusal = |reason| Err(io::Error::new(io::ErrorKind::PermissionDenied, reason));
    if cfg!(target_feature = "crt-static") {
        return refusal("a statically linked program loads no library");
    }
    if forbids_code(file) { refusal("programs may not run from it") } else { Ok(()) }
}

/// Trying also finds the refusals of SELinux and its kind, which no flag of the mount shows.
#[cfg(not(target_vendor = "apple"))]
fn forbids_code(file: &File) -> bool {
    let access = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the system picks an unused address, and nothing touches the mapping before it is removed.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), 1, access, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        if start == libc::MAP_FAILED {
            return io::Error::last_os_error().kind() == io::ErrorKind::PermissionDenied;
        }
        libc::munmap(start, 1);
    }
    false
}

/// Trying would tell nothing, since only a signed file can be mapped as code.
#[cfg(target_vendor = "apple")]
fn forbids_code(file: &File) -> bool {
    let mut mount = MaybeUninit::uninit();
    // SAFETY: the record is valid for writing, and is read only after a success has filled it.
    unsafe {
        libc::fstatfs(file.as_raw_fd(), mount.as_mut_ptr()) == 0
            && mount.assume_init_ref().f_flags & libc::MNT_NOEXEC as u32 != 0
    }
}

/// Loads a library, whose symbols no other library sees.
///
/// # Safety
/// Loading and unloading it run nothing unsound.
pub(crate) unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // Binding now makes a missing symbol an error here, and not a crash in some call.
    // SAFETY: the caller's promise.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
}

/// Whether the loader's message says that a policy forbids the library, which is not itself at fault.
pub(crate) fn is_refusal_by_policy(message: &str) -> bool {
    cfg!(target_vendor = "apple") && message.contains("not valid for use in process")
}
