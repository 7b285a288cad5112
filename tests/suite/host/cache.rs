//! The disk cache.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use kenaz::prelude::*;
use kenaz::{Isa, Origin};
use tempfile::tempdir;

use super::child::{finish, start, write_script};

/// Where the code of `x + constant` comes from.
fn origin(target: &Target, constant: i32) -> Origin {
    let f = compile_for(target, |x: Val<i32>| x + constant).unwrap();
    assert_eq!(f.call(1).unwrap(), 1 + constant);
    f.origin().unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn library(folder: &Path) -> PathBuf {
    files(folder)
        .into_iter()
        .find(|file| file.extension().is_some_and(|extension| extension == "so"))
        .unwrap()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn eight_processes_fill_one_cache_at_once_and_a_ninth_finds_the_entry() {
    let folder = tempdir().unwrap();
    let cache = folder.path().join("new");
    let children: Vec<_> = (0..8).map(|_| start(&cache, &[])).collect();
    for child in children {
        assert!(!finish(child).unwrap().contains("Temporary"));
    }
    assert!(finish(start(&cache, &[])).unwrap().contains("Some(Cached)"));
    assert_eq!(files(&cache).len(), 2, "one library, its checksum, and nothing left over");
}

#[test]
fn the_key_covers_the_program_and_the_cpu_but_not_the_threads() {
    let cache = tempdir().unwrap();
    let target = Target::cpu().cache_folder(cache.path());
    assert_eq!([origin(&target, 1), origin(&target, 1)], [Origin::Built, Origin::Cached]);
    assert_eq!(origin(&target.clone().threads(5), 1), Origin::Cached);
    assert_eq!(origin(&target, 2), Origin::Built);
    assert_eq!(origin(&target.clone().isa(Isa::Portable).vector_bits(256), 1), Origin::Built);
    assert_eq!(origin(&target.clone().isa(Isa::Portable).vector_bits(512), 1), Origin::Built);
    assert_eq!(origin(&target.no_cache(), 1), Origin::Temporary);
}

#[test]
fn a_hit_does_not_run_the_compiler_and_a_changed_compiler_is_a_miss() {
    let folder = tempdir().unwrap();
    let (compiler, log) = (folder.path().join("wrapper"), folder.path().join("log"));
    let target = Target::cpu().cache_folder(folder.path().join("cache")).c_compiler(&compiler);
    for version in ["1", "2.0"] {
        write_script(&compiler, &format!("echo {version} >> '{}'; exec cc \"$@\"", log.display()));
        assert_eq!([origin(&target, 1), origin(&target, 1)], [Origin::Built, Origin::Cached]);
    }
    assert_eq!(fs::read_to_string(log).unwrap(), "1\n2.0\n");
}

#[test]
fn one_entry_serves_two_places_in_the_source_and_each_reports_its_own() {
    let cache = tempdir().unwrap();
    let target = Target::cpu().cache_folder(cache.path());
    let first = (compile_for(&target, |x: Val<i32>| 1 / x).unwrap(), line!());
    let second = (compile_for(&target, |x: Val<i32>| 1 / x).unwrap(), line!());
    assert_eq!(second.0.origin(), Some(Origin::Cached));
    for (f, line) in [first, second] {
        assert_eq!(f.call(0).unwrap_err().location().unwrap().line, line);
    }
}

#[test]
fn a_new_cache_is_private() {
    let folder = tempdir().unwrap();
    let cache = folder.path().join("a/b");
    assert_eq!(origin(&Target::cpu().cache_folder(&cache), 1), Origin::Built);
    for path in [folder.path().join("a"), library(&cache), cache] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn nothing_is_loaded_from_where_others_can_write() {
    let above = tempdir().unwrap();
    let cache = above.path().join("cache");
    let target = Target::cpu().cache_folder(&cache);
    assert_eq!(origin(&target, 1), Origin::Built);
    for (folder, mode) in [(&*cache, 0o770), (&cache, 0o1777), (above.path(), 0o777)] {
        set_mode(folder, mode);
        assert_eq!(origin(&target, 1), Origin::Temporary);
        set_mode(folder, 0o700);
    }
    set_mode(above.path(), 0o1777);
    assert_eq!(origin(&target, 1), Origin::Cached, "a sticky folder keeps others from replacing the cache");
    set_mode(&library(&cache), 0o666);
    assert_eq!([origin(&target, 1), origin(&target, 1)], [Origin::Built, Origin::Cached]);
}

#[test]
fn a_damaged_entry_is_built_again() {
    let cache = tempdir().unwrap();
    let target = Target::cpu().cache_folder(cache.path());
    assert_eq!(origin(&target, 1), Origin::Built);
    let library = library(cache.path());
    let damages: [&dyn Fn(); 3] = [
        &|| fs::write(&library, &fs::read(&library).unwrap()[..1000]).unwrap(),
        &|| fs::remove_file(library.with_extension("sum")).unwrap(),
        &|| fs::remove_dir_all(cache.path()).unwrap(),
    ];
    for damage in damages {
        damage();
        assert_eq!([origin(&target, 1), origin(&target, 1)], [Origin::Built, Origin::Cached]);
    }
}
