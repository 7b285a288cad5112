//! Launches, turns, and foreign calls from workers.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use kenaz_runtime::Arg;
use rayon::prelude::*;

use super::*;

/// Lists the threads in the order of their turns. Each checks that its worker is its own, calls the
/// foreign function, and fails if its number is the second argument.
const IN_TURN: &str = "
struct uses { i64 *order, *next, *busy, failing; };
KERNEL(kernel) {
  const struct uses *u = uses;
  if (cx->worker < 0 || cx->worker >= cx->workers) FAIL(-1);
  if (__atomic_exchange_n(&u->busy[cx->worker], 1, __ATOMIC_SEQ_CST)) FAIL(-2);
  kz_word word = thread;
  TRY(RT->foreign(cx, 0, &word, &word));
  if (thread == u->failing) FAIL(thread);
  TRY(RT->await_turn(cx, thread));
  u->order[(*u->next)++] = word;
  RT->end_turn(cx, thread);
  __atomic_store_n(&u->busy[cx->worker], 0, __ATOMIC_SEQ_CST);
  return 0;
}
ENTRY {
  NEW(order, args[0], 0, 0);
  NEW(busy, cx->workers, 1, -1);
  i64 next = 0;
  TRY(RT->launch(cx, kernel, &(struct uses){order, &next, busy, args[1]}, args[0], args[2], 0));
  RETURN_VECTOR(order, next);
}";

fn in_turn(threads: usize, in_each_thread: impl Fn(i64) + Send + Sync + 'static) -> Executable {
    let foreign = Foreign::new("observe", move |args, give| {
        let [Arg::Scalar(thread)] = *args else { panic!("got {args:?}") };
        in_each_thread(thread.bits() as i64);
        give(Arg::Scalar(thread));
        Ok(())
    });
    Program { params: &[SCALAR; 3], results: &[VECTOR], foreign: &[foreign], source: IN_TURN, donated: 0 }
        .on_threads(threads)
}

fn assert_runs_in_order(executable: &Executable, threads: i64) {
    assert_eq!(run(executable, &[threads, -1, 1]), Ok(vec![vector(0..threads)]));
}

#[test]
fn each_thread_runs_once_and_takes_its_turn_in_order() {
    for workers in [1, 2, 7, 33] {
        let executable = in_turn(workers, |_| {});
        [0, 1, 2, 5, 300].into_iter().for_each(|threads| assert_runs_in_order(&executable, threads));
    }
}

#[test]
fn a_launch_that_is_not_parallel_stays_on_the_calling_thread() {
    let caller = thread::current().id();
    let executable = in_turn(4, move |_| assert_eq!(thread::current().id(), caller));
    assert_eq!(run(&executable, &[500, -1, 0]), Ok(vec![vector(0..500)]));
}

#[test]
fn a_parallel_launch_runs_on_all_workers_at_once_and_the_caller_is_one() {
    let (barrier, seen) = (Barrier::new(5), Arc::new(Mutex::new(Vec::new())));
    let record = Arc::clone(&seen);
    let executable = in_turn(5, move |_| {
        record.lock().unwrap().push(thread::current().id());
        barrier.wait();
    });
    assert_runs_in_order(&executable, 5);
    assert!(seen.lock().unwrap().contains(&thread::current().id()));
}

#[test]
fn a_failure_releases_those_who_wait_and_no_more_threads_start() {
    for workers in [1, 2, 7] {
        let executable = in_turn(workers, move |thread| assert!(thread < 10 + workers as i64));
        assert_eq!(run(&executable, &[100_000, 10, 1]), Err(failed_on(10)));
        assert_runs_in_order(&executable, 10);
    }
}

#[test]
fn a_panic_on_any_worker_resumes_in_the_caller() {
    let executable = in_turn(3, |thread| {
        if thread >= 20 {
            panic::resume_unwind(Box::new("too far"));
        }
    });
    for _ in 0..20 {
        let payload = panic::catch_unwind(AssertUnwindSafe(|| run(&executable, &[100, -1, 1]))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"too far"));
        assert_runs_in_order(&executable, 20);
    }
}

#[test]
fn many_callers_share_the_workers_from_inside_a_pool_of_their_own() {
    let executable = in_turn(3, |_| {});
    let pool = rayon::ThreadPoolBuilder::new().num_threads(6).build().unwrap();
    pool.install(|| (0..60).into_par_iter().for_each(|threads| assert_runs_in_order(&executable, threads)));
}

#[test]
fn a_foreign_function_may_use_rayon_and_launch_again() {
    let inner = in_turn(4, |_| {});
    let outer = in_turn(4, move |_| (0..4).into_par_iter().for_each(|_| assert_runs_in_order(&inner, 6)));
    (0..40).for_each(|_| assert_runs_in_order(&outer, 12));
}

#[test]
fn foreign_results_of_the_wrong_number_or_type_are_an_error() {
    let source = "ENTRY { return RT->foreign(cx, 0, args, results); }";
    for results in [vec![], vec![scalar(1), scalar(2)], vec![Value::Scalar(1i32.into())], vec![vector([1])]] {
        let foreign = Foreign::new("misfit", move |_, give| {
            results.iter().try_for_each(|result| Arg::from_value(result).map(&mut *give))
        });
        let program =
            Program { params: &[SCALAR], results: &[SCALAR], foreign: &[foreign], source, donated: 0 };
        assert_eq!(run(&program.on_threads(1), &[0]), Err(CallError::ForeignResults("misfit".into())));
    }
}
