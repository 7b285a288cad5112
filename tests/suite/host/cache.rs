//! The disk cache.

use std::env::consts::DLL_EXTENSION;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kenaz::prelude::*;
use kenaz::runtime::{cache_usage, clear_cache};
use kenaz::{Isa, Origin};
use tempfile::{TempDir, tempdir};

use super::child::{finish, start};

/// A target whose cache is yet to be made.
struct Fresh {
    #[cfg_attr(not(unix), expect(dead_code, reason = "it is only held"))]
    above: TempDir,
    cache: PathBuf,
    target: Target,
}

fn fresh() -> Fresh {
    let above = tempdir().unwrap();
    let cache = above.path().join("my 'cache' é 缓存");
    Fresh { target: Target::cpu().cache_folder(&cache), above, cache }
}

/// Where the code of `x + constant` comes from.
fn origin(target: &Target, constant: i32) -> Origin {
    let f = compile_for(target, |x: Val<i32>| x + constant).unwrap();
    assert_eq!(f.call(1).unwrap(), 1 + constant);
    f.origin().unwrap()
}

#[track_caller]
fn assert_built_once(target: &Target) {
    assert_eq!([origin(target, 1), origin(target, 1)], [Origin::Built, Origin::Cached]);
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn library(folder: &Path) -> PathBuf {
    files(folder).into_iter().find(|file| file.extension() == Some(DLL_EXTENSION.as_ref())).unwrap()
}

/// Starts eight processes at once, and then a ninth. Each tests its own result.
fn assert_eight_processes_share(cache: &Path, variables: &[(&str, &dyn AsRef<std::ffi::OsStr>)]) {
    let children: Vec<_> = (0..8).map(|_| start(cache, variables)).collect();
    for child in children {
        let report = finish(child).unwrap();
        assert!(
            cfg!(windows) || report.contains("Some(Built)") || report.contains("Some(Cached)"),
            "{report}"
        );
    }
    assert!(finish(start(cache, variables)).unwrap().contains("Some(Cached)"));
    assert_eq!(files(cache).len(), 2, "one library, its checksum, and nothing left over");
}

#[test]
fn eight_processes_fill_one_cache_at_once_and_a_ninth_finds_the_entry() {
    assert_eight_processes_share(&fresh().cache, &[]);
}

#[test]
fn the_key_covers_the_program_and_the_cpu_but_not_the_threads() {
    let Fresh { target, .. } = &fresh();
    assert_built_once(target);
    assert_eq!(origin(&target.clone().threads(5), 1), Origin::Cached);
    assert_eq!(origin(target, 2), Origin::Built);
    assert_eq!(origin(&target.clone().isa(Isa::Portable).vector_bits(256), 1), Origin::Built);
    assert_eq!(origin(&target.clone().isa(Isa::Portable).vector_bits(512), 1), Origin::Built);
    assert_eq!(origin(&target.clone().no_cache(), 1), Origin::Temporary);
}

#[test]
fn one_entry_serves_two_places_in_the_source_and_each_reports_its_own() {
    let Fresh { target, .. } = &fresh();
    let first = (compile_for(target, |x: Val<i32>| 1 / x).unwrap(), line!());
    let second = (compile_for(target, |x: Val<i32>| 1 / x).unwrap(), line!());
    assert_eq!(second.0.origin(), Some(Origin::Cached));
    for (f, line) in [first, second] {
        assert_eq!(f.call(0).unwrap_err().location().unwrap().line, line);
    }
}

#[test]
fn a_damaged_entry_is_built_again() {
    let (Fresh { cache, target, .. }, other) = (&fresh(), fresh());
    assert_eq!([origin(target, 1), origin(&other.target, 2)], [Origin::Built; 2]);
    let [ours, others] = [cache, &other.cache].map(|cache| library(cache));
    let sum = |library: &Path| library.with_extension("sum");
    let flip_a_bit = || {
        let mut bytes = fs::read(&ours).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&ours, bytes)
    };
    let damages: [&dyn Fn() -> std::io::Result<()>; 6] = [
        &|| fs::write(&ours, &fs::read(&ours)?[..1000]),
        &flip_a_bit,
        &|| fs::remove_file(sum(&ours)),
        &|| fs::copy(&others, &ours).and(fs::copy(sum(&others), sum(&ours))).map(drop),
        &|| fs::remove_file(&ours).and(fs::create_dir(&ours)),
        &|| fs::remove_dir_all(cache),
    ];
    for damage in damages {
        damage().unwrap();
        assert_built_once(target);
    }
}

#[test]
fn past_the_limit_the_entries_that_were_used_longest_ago_go() {
    let Fresh { cache, target, .. } = &fresh();
    assert_eq!(origin(target, 1), Origin::Built);
    let limit = cache_usage(cache).unwrap().bytes * 5 / 2;
    let target = target.clone().cache_limit(limit);
    assert_eq!(origin(&target, 2), Origin::Built);
    fs::write(cache.join("notes.txt"), vec![0; limit as usize]).unwrap();
    // A file system's clock may be too coarse to tell the uses apart.
    for file in files(cache) {
        File::options()
            .write(true)
            .open(file)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(60))
            .unwrap();
    }

    assert_eq!(
        [1, 3, 1, 3].map(|k| origin(&target, k)),
        [Origin::Cached, Origin::Built, Origin::Cached, Origin::Cached]
    );
    let usage = cache_usage(cache).unwrap();
    assert!(usage.programs == 2 && usage.bytes <= limit, "{usage:?}");

    assert_eq!(origin(&target.cache_limit(100), 2), Origin::Temporary, "it does not fit");
    assert_eq!(files(cache), [cache.join("notes.txt")]);
}

#[test]
fn processes_that_trim_one_cache_at_once_all_get_their_code() {
    let Fresh { cache, target, .. } = &fresh();
    assert_eq!(origin(target, 1), Origin::Built);
    let limit = cache_usage(cache).unwrap().bytes * 2;
    let children: Vec<_> =
        (0..3).map(|_| start(cache, &[("KENAZ_CACHE_LIMIT", &limit.to_string())])).collect();
    std::thread::scope(|scope| {
        for constant in 2..6 {
            scope.spawn(move || origin(&target.clone().cache_limit(limit), constant));
        }
        scope.spawn(|| clear_cache(cache));
    });
    children.into_iter().for_each(|child| drop(finish(child).unwrap()));
    assert!(cfg!(windows) || cache_usage(cache).unwrap().bytes <= limit);
}

#[cfg(unix)]
mod on_unix {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, chown, symlink};
    use std::os::unix::process::ExitStatusExt;

    use super::*;
    use crate::host::child::write_script;
    use crate::support::skips;

    fn set_mode(path: &Path, mode: u32) {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    #[test]
    fn writers_that_are_killed_midway_leave_nothing_that_is_loaded_or_kept() {
        let Fresh { above, cache, .. } = &fresh();
        let compiler = above.path().join("cc");
        write_script(&compiler, r#"[ -z "$MIDWAY" ] && exec cc "$@"; eval "$MIDWAY"; kill -9 $PPID"#);
        let kill = |cache: &Path, midway: &str| {
            let mut child =
                start(cache, &[("KENAZ_CC", &compiler), ("MIDWAY", &midway), ("TMPDIR", &above.path())]);
            assert_eq!(child.wait().unwrap().signal(), Some(9));
        };
        let half_written = format!("echo half > kenaz.{DLL_EXTENSION}");
        for midway in ["true", &half_written, r#"cc "$@""#] {
            kill(cache, midway);
        }
        assert_eq!(files(cache).len(), 3);
        assert_eight_processes_share(cache, &[("KENAZ_CC", &compiler)]);

        // This is what a death between the two renames leaves.
        fs::remove_file(library(cache).with_extension("sum")).unwrap();
        assert!(finish(start(cache, &[("KENAZ_CC", &compiler)])).unwrap().contains("Some(Built)"));

        set_mode(cache, 0o777);
        kill(cache, &half_written);
        assert_eq!(files(above.path()).len(), 3, "the cache, the compiler and a temporary build");
        finish(start(cache, &[("TMPDIR", &above.path())])).unwrap();
        assert_eq!(files(above.path()).len(), 2);
    }

    #[test]
    fn a_hit_does_not_run_the_compiler_and_a_changed_compiler_is_a_miss() {
        let Fresh { above, target, .. } = fresh();
        let (compiler, log) = (above.path().join("my wrapper é"), above.path().join("log"));
        let target = target.c_compiler(&compiler);
        for version in ["1", "2.0"] {
            write_script(&compiler, &format!("echo {version} >> '{}'; exec cc \"$@\"", log.display()));
            assert_built_once(&target);
        }
        assert_eq!(fs::read_to_string(log).unwrap(), "1\n2.0\n");
    }

    #[test]
    fn a_new_cache_is_private() {
        let Fresh { cache: outer, .. } = &fresh();
        let cache = outer.join("inner");
        assert_eq!(origin(&Target::cpu().cache_folder(&cache), 1), Origin::Built);
        for path in [files(&cache), vec![outer.clone(), cache]].concat() {
            assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o700);
        }
    }

    #[test]
    fn nothing_is_loaded_from_where_others_can_write() {
        let Fresh { above, cache, target } = &fresh();
        assert_eq!(origin(target, 1), Origin::Built);
        for (folder, mode) in [(&**cache, 0o770), (cache, 0o1777), (above.path(), 0o777)] {
            set_mode(folder, mode);
            assert_eq!(origin(target, 1), Origin::Temporary);
            assert!(cache_usage(cache).unwrap().is_exposed);
            set_mode(folder, 0o700);
        }
        set_mode(above.path(), 0o1777);
        assert_eq!(
            origin(target, 1),
            Origin::Cached,
            "a sticky folder keeps others from replacing the cache"
        );
        for file in files(cache) {
            set_mode(&file, 0o666);
            assert_built_once(target);
        }
        let (library, elsewhere) = (library(cache), above.path().join("elsewhere"));
        fs::rename(&library, &elsewhere).and(symlink(&elsewhere, &library)).unwrap();
        assert_built_once(target);
    }

    #[test]
    fn nothing_is_loaded_from_what_another_user_or_a_shared_group_owns() {
        const OTHER: Option<u32> = Some(54321);
        let Fresh { above, cache, target } = &fresh();
        assert_eq!(origin(target, 1), Origin::Built);
        if chown(library(cache), OTHER, None).is_err() {
            return skips("a test that gives files away, which only root may");
        }
        assert_built_once(target);
        for folder in [cache, above.path()] {
            chown(folder, OTHER, None).unwrap();
            assert_eq!(origin(target, 1), Origin::Temporary);
            chown(folder, Some(0), None).unwrap();
        }
        set_mode(above.path(), 0o770);
        assert_eq!(origin(target, 1), Origin::Cached, "the group is the user's alone");
        chown(above, None, OTHER).unwrap();
        assert_eq!(origin(target, 1), Origin::Temporary);
    }
}
