//! What programs do to their process. Each test runs in one of its own, and watches it through `/proc`.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use kenaz::ir::Fault;
use kenaz::prelude::*;

use crate::support::{Outcome, cpu, may_flush, on_each_backend, on_native_targets};

const MARK: &str = "KENAZ_TEST_ALONE";
const MIB: usize = 1 << 20;

/// Runs `test`, which has this name, in a new process that has run a shell command first.
fn alone(name: &str, setup: &str, test: impl FnOnce()) {
    if env::var_os(MARK).is_some() {
        return test();
    }
    let (_, module) = module_path!().split_once("::").unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"{setup} && exec "$0" "$@""#)]).arg(env::current_exe().unwrap());
    command.args(["--exact", &format!("{module}::{name}"), "--nocapture"]).env(MARK, "1");
    // Otherwise what the allocator and a software GPU map depends on the cores and on timing.
    command.envs([("MALLOC_ARENA_MAX", "1"), ("LP_NUM_THREADS", "1")]);
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains("1 passed"), "{}: {report}", output.status);
    println!("{report}");
}

#[derive(Clone, Copy, Debug)]
struct Usage {
    /// Without the pages of files, which the system takes back when it likes.
    resident_bytes: usize,
    mappings: usize,
    /// Of those that can be executed.
    code_bytes: usize,
    files: usize,
    threads: usize,
}

fn usage() -> Usage {
    let [status, maps] =
        ["status", "maps"].map(|name| fs::read_to_string(format!("/proc/self/{name}")).unwrap());
    let field = |name| -> usize {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    let code = maps.lines().filter_map(|line| line.split_once(" r-x")?.0.split_once('-'));
    let address = |digits| usize::from_str_radix(digits, 16).unwrap();
    Usage {
        resident_bytes: field("RssAnon:") << 10,
        mappings: maps.lines().count(),
        code_bytes: code.map(|(start, end)| address(end) - address(start)).sum(),
        files: fs::read_dir("/proc/self/fd").unwrap().count(),
        threads: field("Threads:"),
    }
}

#[test]
fn under_a_cap_on_the_address_space_a_huge_array_is_an_error_and_the_next_call_works() {
    // A hardware driver may not start under the cap, which `CI` would make an error.
    let setup = "ulimit -v 2097152 && unset CI";
    alone("under_a_cap_on_the_address_space_a_huge_array_is_an_error_and_the_next_call_works", setup, || {
        on_each_backend(|target| {
            let f = compile_for(&target.clone().threads(2), |n: Val<i64>| iota(n))?;
            // Only the cap refuses the second size, and what a GPU holds is not subject to it.
            for n in [1_000_000_000_000, 1 << 28].into_iter().take(if may_flush(target) { 1 } else { 2 }) {
                let start = Instant::now();
                let errors = [f.call(n).unwrap_err(), f.call_into(n, &mut Vec::new()).unwrap_err()];
                println!("refused {n} elements twice in {:?}", start.elapsed());
                for error in errors {
                    assert_eq!((error.fault(), error.values()), (Some(&Fault::OutOfMemory), &[n.into()][..]));
                    assert_eq!(error.location().map(|span| span.file), Some(file!()));
                }
                assert_eq!(f.call(3)?, [0, 1, 2]);
            }
            Ok(())
        });
    });
}

#[test]
fn an_argument_that_there_is_no_room_to_copy_is_an_error() {
    alone("an_argument_that_there_is_no_room_to_copy_is_an_error", "ulimit -v 2097152", || {
        // It is never touched, so it takes only address space.
        let (large, fault) = (vec![0u64; 1100 * MIB / 8], Some(&Fault::OutOfMemory));
        for target in [Target::interp(), cpu(), Target::sim()] {
            let f = compile_for(&target, |xs: Arr1<u64>| xs).unwrap();
            assert_eq!(
                (f.call(&large).unwrap_err().fault(), f.sample(&large).unwrap_err().fault()),
                (fault, fault)
            );
            assert_eq!(f.call(&large[..2]).unwrap(), [0, 0]);
        }
    });
}

#[test]
fn dropping_the_last_clone_frees_its_code_its_blocks_and_its_foreign_functions() {
    alone("dropping_the_last_clone_frees_its_code_its_blocks_and_its_foreign_functions", "true", || {
        on_native_targets(|target| {
            let (captured, before) = (Arc::new(1), usage());
            let f = compile_for(&target.clone().threads(1), |n: Val<i64>| {
                let one = Arc::clone(&captured);
                iota(n) + foreign("one", |x: Val<i64>| x, move |x| x * *one).call(n)
            })?;
            let clone = f.with_sizes(&[])?;
            let (kept, dropped) = (f.call(5 << 20)?, f.call(5 << 20)?);
            drop((dropped, f));
            let held = usage();
            assert!(held.code_bytes > before.code_bytes && Arc::strong_count(&captured) == 2);
            assert_eq!(clone.call(1)?, [1]);

            drop(clone);
            let after = usage();
            assert_eq!((after.code_bytes, Arc::strong_count(&captured)), (before.code_bytes, 1));
            assert!(after.resident_bytes + 30 * MIB < held.resident_bytes, "{held:?} and {after:?}");
            assert_eq!(kept[1], 1 + (5 << 20));
            drop(kept);
            assert!(usage().resident_bytes + 30 * MIB < after.resident_bytes, "a late result is not pooled");
            Ok(())
        });
    });
}

#[test]
fn the_helpers_of_thread_counts_that_are_no_longer_used_end() {
    alone("the_helpers_of_thread_counts_that_are_no_longer_used_end", "true", || {
        let before = usage().threads;
        for count in [9, 8, 7, 2] {
            let f = compile_for(&cpu().threads(count), |n: Val<i64>| iota(n).sum()).unwrap();
            assert_eq!(f.call(1 << 22).unwrap(), (1 << 43) - (1 << 21));
        }
        let mut counts =
            (0..6000).map(|_| usage().threads).inspect(|_| thread::sleep(Duration::from_millis(10)));
        assert!(counts.any(|count| count == before + 1), "{:?}", usage());
    });
}

/// `KENAZ_TEST_ROUNDS` sets their number.
#[test]
fn rounds_of_compile_call_and_drop_leave_the_process_level() {
    alone("rounds_of_compile_call_and_drop_leave_the_process_level", "true", || {
        let rounds = env::var("KENAZ_TEST_ROUNDS").map_or(25, |count| count.parse().unwrap());
        on_each_backend(|target| {
            let round = |round: i32| -> Outcome {
                // The C compiler runs in one round of 200. The other targets have no cache.
                let target = if round % 200 == 0 { target.clone().no_cache() } else { target.clone() };
                let f =
                    compile_for(&target.threads(2), |n: Val<i64>, k: Val<i32>| replicate(n, k + round % 2))?;
                let n = if f.origin().is_some() { 1 << 18 } else { 16 };
                assert_eq!(f.call(n, round)?.last(), Some(&(round + round % 2)));
                assert_eq!(f.call(-1, round).unwrap_err().fault(), Some(&Fault::NegativeSize));
                Ok(())
            };
            (0..10).try_for_each(round)?;
            let before = usage();
            (0..rounds).try_for_each(round)?;
            let after = usage();
            println!("{rounds} rounds took {before:?}\n  to {after:?}");
            assert_eq!((after.files, after.threads), (before.files, before.threads));
            // A driver may keep the code of the last kernels. A leak would be a page or more in each round.
            assert!(after.code_bytes <= before.code_bytes + (64 << 10));
            assert!(
                after.mappings <= before.mappings + 4
                    && after.resident_bytes <= before.resident_bytes + 4 * MIB
            );
            Ok(())
        });
    });
}
