//! Windows.

use std::ffi::c_void;
use std::fs::{self, DirBuilder, File, Metadata};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::sync::LazyLock;
use std::{io, slice};

use libloading::os::windows::{LOAD_LIBRARY_SEARCH_SYSTEM32, Library};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DISABLED_BY_POLICY, ERROR_INVALID_IMAGE_HASH, ERROR_SUCCESS,
    ERROR_SYSTEM_INTEGRITY_POLICY_VIOLATION, GENERIC_ALL, GENERIC_WRITE, LocalFree,
};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, GetNamedSecurityInfoW, SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, DACL_SECURITY_INFORMATION, GetAce, GetTokenInformation, INHERIT_ONLY_ACE,
    OWNER_SECURITY_INFORMATION, PSID, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_APPEND_DATA, FILE_DELETE_CHILD, FILE_WRITE_DATA, WRITE_DAC, WRITE_OWNER,
};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// Whether a loaded library's file may be removed.
pub(crate) const REMOVES_LOADED_FILES: bool = false;

/// The rights that let their holder replace an entry of a folder, or grant itself that.
const REPLACES_ENTRIES: u32 = FILE_DELETE_CHILD | WRITE_DAC | WRITE_OWNER | GENERIC_ALL;

/// The size of the machine's memory, if the system tells.
pub(crate) fn physical_bytes() -> Option<usize> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the record is valid for writing, and states its length.
    (unsafe { GlobalMemoryStatusEx(&raw mut status) } != 0).then_some(status.ullTotalPhys as usize)
}

/// Does nothing, since large pages need a privilege that users lack.
pub(crate) fn advise_huge_pages(_: NonNull<u8>, _: usize) {}

/// The size past which writing a file ends the process.
pub(crate) fn largest_file() -> u64 {
    u64::MAX
}

/// Whether a shell would try to run a file that has a program's suffix.
pub(crate) fn is_program(file: &Metadata) -> bool {
    file.is_file()
}

/// Makes folders, which are as private as the one that they are in.
pub(crate) fn private_folders() -> DirBuilder {
    DirBuilder::new()
}

/// Does nothing, since a new file is as private as its folder.
pub(crate) fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Whether no other user can change a file or a folder. A link does not pass.
pub(crate) fn is_private(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| !found.is_symlink())
        && others_lack(REPLACES_ENTRIES | DELETE | FILE_WRITE_DATA | FILE_APPEND_DATA | GENERIC_WRITE, path)
}

/// Whether other users are kept from replacing what we own in a folder, and from moving the folder.
pub(crate) fn protects_its_entries(folder: &Path) -> bool {
    others_lack(REPLACES_ENTRIES | if folder.parent().is_some() { DELETE } else { 0 }, folder)
}

/// Whether a file's owner is trusted, and so is everyone whom it grants any of some rights.
fn others_lack(rights: u32, path: &Path) -> bool {
    const ALLOWS: u8 = 0;
    const DENIES: u8 = 1;
    let name: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), null_mut());
    // SAFETY: the name ends in a zero. The owner, the list and its entries lie in the descriptor, which
    // is freed last. Every entry starts with a header and a mask, and one that allows goes on with an id.
    unsafe {
        let status = GetNamedSecurityInfoW(
            name.as_ptr(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
            &raw mut owner,
            null_mut(),
            &raw mut list,
            null_mut(),
            &raw mut descriptor,
        );
        if status != ERROR_SUCCESS {
            return false;
        }
        let is_harmless = |position: u16| {
            let mut entry = null_mut();
            GetAce(list, position.into(), &raw mut entry) != 0 && {
                let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
                let (header, granted) = ((*entry).Header, (*entry).Mask);
                header.AceType == DENIES
                    || u32::from(header.AceFlags) & INHERIT_ONLY_ACE != 0
                    || granted & rights == 0
                    || (header.AceType == ALLOWS && is_trusted((&raw mut (*entry).SidStart).cast()))
            }
        };
        // A missing list, as on FAT, grants everything to everyone.
        let is_safe = is_trusted(owner) && !list.is_null() && (0..(*list).AceCount).all(is_harmless);
        LocalFree(descriptor);
        is_safe
    }
}

/// Whether an id stands for this user, or for those who control the machine anyway.
///
/// # Safety
/// The id is null or valid.
unsafe fn is_trusted(id: PSID) -> bool {
    const SYSTEM: &str = "S-1-5-18";
    const ADMINISTRATORS: &str = "S-1-5-32-544";
    const INSTALLER: &str = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464";
    const OWNER: &str = "S-1-3-4";
    /// What an app's sandbox is granted only narrows what its user is.
    const SANDBOXES: &str = "S-1-15-";
    // SAFETY: the caller's promise.
    unsafe { id_as_text(id) }.is_some_and(|id| {
        [SYSTEM, ADMINISTRATORS, INSTALLER, OWNER].contains(&&*id)
            || id.starts_with(SANDBOXES)
            || USER.as_ref() == Some(&id)
    })
}

/// The id of the user that the process acts as.
static USER: LazyLock<Option<String>> = LazyLock::new(|| {
    let (mut token, mut record, mut length) = (null_mut(), [0_u64; 32], 0);
    let (room, record) = (size_of_val(&record) as u32, record.as_mut_ptr().cast::<c_void>());
    // SAFETY: a token that was opened is ours to close. The record is aligned, has the stated room, and
    // is read only after a success has filled it.
    unsafe {
        let is_open = OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token) != 0;
        let token = is_open.then(|| OwnedHandle::from_raw_handle(token))?;
        let is_read =
            GetTokenInformation(token.as_raw_handle(), TokenUser, record, room, &raw mut length) != 0;
        is_read.then(|| id_as_text((*record.cast::<TOKEN_USER>()).User.Sid))?
    }
});

/// # Safety
/// The id is null or valid.
unsafe fn id_as_text(id: PSID) -> Option<String> {
    let mut wide = null_mut();
    // SAFETY: the caller's promise. A success gives text that ends in a zero and is ours to free.
    unsafe {
        if id.is_null() || ConvertSidToStringSidW(id, &raw mut wide) == 0 {
            return None;
        }
        let length = (0..).take_while(|&k| wide.add(k).read() != 0).count();
        let text = String::from_utf16_lossy(slice::from_raw_parts(wide, length));
        LocalFree(wide.cast());
        Some(text)
    }
}

/// Passes, since only the loader knows the policies on code.
pub(crate) fn may_run_code_beside(_: &File) -> io::Result<()> {
    Ok(())
}

/// Loads a library, and nothing from the working directory or the `PATH` with it.
///
/// # Safety
/// Loading and unloading it run nothing unsound.
pub(crate) unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller's promise.
    unsafe { Library::load_with_flags(path, LOAD_LIBRARY_SEARCH_SYSTEM32) }.map(Into::into)
}

/// Whether the loader's message says that a policy forbids the library, which is not itself at fault.
pub(crate) fn is_refusal_by_policy(message: &str) -> bool {
    [ERROR_ACCESS_DISABLED_BY_POLICY, ERROR_INVALID_IMAGE_HASH, ERROR_SYSTEM_INTEGRITY_POLICY_VIOLATION]
        .iter()
        .any(|code| message.ends_with(&format!("(os error {code})")))
}
