//! The lists of permissions that a file on Unix may have beside its mode.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Whether a file has a list that may let another user change it.
pub(super) fn may_let_others_write(path: &Path) -> bool {
    CString::new(path.as_os_str().as_bytes()).is_ok_and(|name| grants_writing(path, &name))
}

/// The mode's bits for the group are the most that any entry of the list grants.
#[cfg(target_os = "linux")]
fn grants_writing(path: &Path, name: &CStr) -> bool {
    use std::os::unix::fs::MetadataExt;

    let list = c"system.posix_acl_access";
    // SAFETY: both names end in a zero, and a length of zero only asks for the size.
    let has_list = unsafe { libc::getxattr(name.as_ptr(), list.as_ptr(), std::ptr::null_mut(), 0) } > 0;
    has_list && path.metadata().is_ok_and(|found| found.mode() & 0o020 != 0)
}

/// The mode says nothing about the list. Those of home folders only deny.
#[cfg(target_vendor = "apple")]
fn grants_writing(_: &Path, name: &CStr) -> bool {
    use std::ffi::{c_char, c_int, c_void};

    unsafe extern "C" {
        fn acl_get_file(name: *const c_char, kind: c_int) -> *mut c_void;
        fn acl_get_entry(list: *mut c_void, which: c_int, entry: *mut *mut c_void) -> c_int;
        fn acl_get_tag_type(entry: *mut c_void, tag: *mut c_int) -> c_int;
        fn acl_get_permset_mask_np(entry: *mut c_void, rights: *mut u64) -> c_int;
        fn acl_free(list: *mut c_void) -> c_int;
    }
    const EXTENDED: c_int = 0x100;
    const FIRST: c_int = 0;
    const NEXT: c_int = -1;
    const ALLOW: c_int = 1;
    /// To write, delete, append, delete a child, change the list, and change the owner.
    const CHANGES: u64 = 1 << 2 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 12 | 1 << 13;

    // SAFETY: the name ends in a zero. Entries are read only while their list lives, into places of
    // the types that <sys/acl.h> gives.
    unsafe {
        let list = acl_get_file(name.as_ptr(), EXTENDED);
        if list.is_null() {
            return false;
        }
        let (mut which, mut entry, mut granted) = (FIRST, std::ptr::null_mut(), 0);
        while acl_get_entry(list, which, &raw mut entry) == 0 {
            let (mut tag, mut rights) = (ALLOW, CHANGES);
            acl_get_tag_type(entry, &raw mut tag);
            acl_get_permset_mask_np(entry, &raw mut rights);
            granted |= if tag == ALLOW { rights } else { 0 };
            which = NEXT;
        }
        acl_free(list);
        granted & CHANGES != 0
    }
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn grants_writing(_: &Path, _: &CStr) -> bool {
    false
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::os::{is_private, protects_its_entries};

    #[test]
    fn a_list_that_lets_another_user_write_exposes_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        let name = CString::new(folder.path().as_os_str().as_bytes()).unwrap();
        for (rights, is_safe) in [(0o5, true), (0o7, false)] {
            // The version, and then a tag, rights and an id for the owner, a user, the group, the mask and the rest.
            let entries = [(0x1, 0o7, 0), (0x2, rights, 54321), (0x4, 0, 0), (0x10, rights, 0), (0x20, 0, 0)];
            let mut list = vec![2_u32];
            list.extend(
                entries.into_iter().flat_map(|(tag, rights, id): (u32, u32, u32)| [tag | (rights << 16), id]),
            );
            let (key, bytes) = (c"system.posix_acl_access", size_of_val(list.as_slice()));
            // SAFETY: both names end in a zero, and the list has that many bytes.
            if unsafe { libc::setxattr(name.as_ptr(), key.as_ptr(), list.as_ptr().cast(), bytes, 0) } != 0 {
                assert!(std::env::var_os("CI").is_none(), "CI is set, and the folder takes no access list");
                return eprintln!("skipping a test of access lists, which the temporary folder lacks");
            }
            assert_eq!([is_private(folder.path()), protects_its_entries(folder.path())], [is_safe; 2]);
        }
    }
}
