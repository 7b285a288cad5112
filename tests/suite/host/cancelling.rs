//! Cancelling. Each long call here would run for hours, so a test that ends has stopped it.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use kenaz::imp::sim::Simulator;
use kenaz::prelude::*;
use kenaz::{CancelToken, Error, ErrorKind};

use crate::support::{Outcome, cpu, may_flush, on_each_backend, on_native_targets};

const FOR_EVER: i64 = 1 << 48;
/// Lets a call get well under way. A test passes whether or not it has.
const HEAD_START: Duration = Duration::from_millis(25);

type Long = Compiled<fn(Val<i64>, Val<i64>) -> Val<u32>>;
type Case<'c> = &'c dyn Fn() -> Val<u32>;

/// A step that no compiler can sum in closed form.
fn mix(x: Val<u32>) -> Val<u32> {
    x * x + 3
}

fn counted(n: Val<i64>, first: Val<u32>) -> Val<u32> {
    for_loop(n, first, |_, x| mix(x))
}

fn uncounted(n: Val<i64>, first: Val<u32>) -> Val<u32> {
    while_loop((n, first), |(left, _)| left.gt(0), |(left, x)| (left - 1 - (x & 1).cast::<i64>(), mix(x))).1
}

fn seeds(len: i64) -> Arr1<u32> {
    iota(len).map(|i| i.cast::<u32>())
}

fn start(f: &Long, token: &CancelToken, case: i64) -> Receiver<Result<u32, Error>> {
    let (f, (sender, outcome)) = (f.cancelled_by(token), mpsc::channel());
    thread::spawn(move || sender.send(f.call(case, FOR_EVER)));
    thread::sleep(HEAD_START);
    outcome
}

#[track_caller]
fn assert_stops(token: &CancelToken, outcome: &Receiver<Result<u32, Error>>, case: i64) {
    token.cancel();
    let outcome = outcome.recv_timeout(Duration::from_secs(120));
    assert!(
        matches!(&outcome, Ok(Err(error)) if error.kind() == ErrorKind::Cancelled),
        "case {case}: {outcome:?}"
    );
}

/// Cancels each case of a program, and then checks a short call of it against the interpreter.
fn cancel_each(target: &Target, cases: i64, program: fn(Val<i64>, Val<i64>) -> Val<u32>) -> Outcome {
    let (f, oracle) =
        (compile_for(&target.clone().cancellable(true), program)?, compile_for(&Target::interp(), program)?);
    for case in 0..cases {
        let token = CancelToken::new();
        assert_stops(&token, &start(&f, &token, case), case);
        assert_eq!(f.cancelled_by(&CancelToken::new()).call(case, 3)?, oracle.call(case, 3)?, "case {case}");
    }
    Ok(())
}

#[test]
fn a_call_stops_in_host_loops_and_between_kernels() {
    on_each_backend(|target| {
        cancel_each(target, 5, |case, n| {
            let blur = |xs: Arr1<u32>| xs.stencil_1d(Boundary::Clamp, |w| w.at([-1]) + w.at([1]));
            let cases: [Case; 4] = [
                &|| counted(n, n.cast()),
                &|| uncounted(n, n.cast()),
                &|| for_loop(n, seeds(40), |_, xs| xs.rev().map(mix)).sum(),
                &|| for_loop(n, seeds(40), |_, xs| blur(xs)).sum(),
            ];
            switch(case, &cases, || {
                let shrink = |(left, xs): (Val<i64>, Arr1<u32>)| {
                    (left - 1 - (xs.sum() & 1).cast::<i64>(), xs.map(mix))
                };
                while_loop((n, seeds(40)), |(left, _)| left.gt(0), shrink).1.sum()
            })
        })
    });
}

#[test]
fn a_call_stops_inside_a_kernel_except_on_a_gpu() {
    on_each_backend(|target| {
        if may_flush(target) {
            return Ok(());
        }
        // The interpreter would otherwise store the elements of the first case.
        cancel_each(&target.clone().optimise(true).threads(3), 6, |case, n| {
            let cases: [Case; 5] = [
                &|| iota(n).map(|i| mix(i.cast())).sum(),
                &|| seeds(99).map(|x| counted(n, x)).sum(),
                &|| seeds(99).map(|x| uncounted(n, x)).sum(),
                // Lanes leave this loop at different times.
                &|| seeds(99).map(|x| counted(n + (x & 1).cast::<i64>(), x)).sum(),
                // This loop reads an array, but does not step through it.
                &|| {
                    seeds(9)
                        .map(|x| for_loop(n, x, |i, x| mix(x) + constant(&[5u32, 7]).at(i * (n & val(0i64)))))
                        .sum()
                },
            ];
            // Later chunks wait for the turn of the first, which never ends.
            let slow_start = |x: Val<u32>| counted(select(x.eq(0), n, 0), x);
            let len = select(n.lt(9), val(50i64), 50_000);
            switch(case, &cases, || iota(len).map(|i| slow_start(i.cast())).scan(0, |a, b| a + b).rev().at(1))
        })
    });
}

#[test]
fn a_call_stops_in_a_tree_of_calls_that_has_no_loop() {
    on_each_backend(|target| {
        let f = compile_for(&target.clone().cancellable(true), |_: Val<i64>, n: Val<i64>| {
            let mut inner = function("leaf", |x: Val<u32>| {
                assert(mix(x).ne(0), "no square is -3", ());
                mix(x)
            });
            for _ in 0..40 {
                inner = function("twice", |x: Val<u32>| inner.call(inner.call(x)));
            }
            inner.call(n.cast())
        })?;
        let token = CancelToken::new();
        assert_stops(&token, &start(&f, &token, 0), 0);
        Ok(())
    });
}

#[test]
fn a_token_stops_its_own_calls_and_no_others() {
    on_each_backend(|target| {
        let f = compile_for(target, |_: Val<i64>, n: Val<i64>| counted(n, val(1)))?;
        let (first, second) = (CancelToken::new(), CancelToken::new());
        // On a device, the second call is still waiting for the first when it is cancelled.
        let (running, waiting) = (start(&f, &first, 0), start(&f, &second, 0));
        assert_stops(&second, &waiting, 0);
        assert!(running.try_recv().is_err() && !first.is_cancelled());
        assert_stops(&first, &running, 0);
        assert_eq!(f.call(0, 2)?, 19);
        assert_eq!(f.cancelled_by(&first).cancelled_by(&CancelToken::new()).call(0, 2)?, 19);
        Ok(())
    });
}

#[test]
fn a_call_in_place_stops() {
    on_each_backend(|target| {
        let f = compile_for(target, |xs: Arr1<u32>, n: Val<i64>| for_loop(n, xs, |_, xs| xs.map(mix)))?;
        let (token, mut state) = (CancelToken::new(), vec![1, 2]);
        let stoppable = f.cancelled_by(&token);
        stoppable.call_in_place(&mut state, 1)?;
        assert_eq!(state, [4, 7]);
        thread::scope(|scope| {
            let call = scope.spawn(|| stoppable.call_in_place(&mut state, FOR_EVER));
            thread::sleep(HEAD_START);
            token.cancel();
            assert_eq!(call.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
        });
        assert_eq!(state.len(), 2);
        Ok(())
    });
}

#[test]
fn a_call_with_a_token_queues_few_kernels_ahead_of_a_device() -> Outcome {
    let target = Target::sim_with(Simulator::new(0));
    let f = compile_for(&target, |xs: Arr1<u32>, n: Val<i64>| for_loop(n, xs, |_, xs| xs.map(mix)))?;
    type Steps = fn(Arr1<u32>, Val<i64>) -> Arr1<u32>;
    let counters = |f: &Compiled<Steps>| f.call(&[1], 600).map(|_| target.take_counters().unwrap());
    let (plain, paced) = (counters(&f)?, counters(&f.cancelled_by(&CancelToken::new()))?);
    assert!(plain.launches >= 600 && plain.waits == 1 && paced.waits >= 8, "{plain:?} and {paced:?}");
    Ok(())
}

#[test]
fn only_cancellable_code_polls_and_not_in_a_loop_that_steps_through_an_array() -> Outcome {
    let polls = |target: &Target, step: i64| -> Result<usize, Error> {
        let program = |xs: Arr1<u32>, n: Val<i64>| for_loop(n, 0u32, |i, x| mix(x) + xs.at(i * step));
        Ok(kenaz::inspect(target, program)?.stage("c")?.listing.text().matches("*cx->halt").count())
    };
    let cancellable = cpu().cancellable(true);
    assert_eq!([polls(&cpu(), 0)?, polls(&cancellable, 0)?, polls(&cancellable, 2)?], [0, 1, 0]);
    Ok(())
}

#[test]
fn a_loop_in_strips_makes_each_trip_once() {
    on_native_targets(|target| {
        let program = |n: Val<i64>| (for_loop(n, 0i64, |i, x| 3 * x + i), iota(n).map(|i| i * i).sum());
        let f = compile_for(&target.clone().cancellable(true), program)?;
        for n in [0, 1, 1 << 18, 3_000_001] {
            let chain = (0..n).fold(0i64, |x, i| x.wrapping_mul(3).wrapping_add(i));
            assert_eq!(f.call(n)?, (chain, (0..n).map(|i| i * i).sum()));
        }
        Ok(())
    });
}

#[test]
fn a_cancelled_token_refuses_every_way_to_call() {
    on_each_backend(|target| {
        let token = CancelToken::new();
        let f = compile_for(target, |xs: Arr1<i32>| xs + 1)?.cancelled_by(&token);
        let mut state = vec![1];
        token.clone().cancel();
        let (sample, line) = (f.sample(&[1])?, line!() + 2);
        let errors = [
            f.call(&[1]).unwrap_err(),
            f.call_into(&[1], &mut state).unwrap_err(),
            f.call_in_place(&mut state).unwrap_err(),
            f.with_sizes(&[])?.call(&[1]).unwrap_err(),
            f.program().call(&sample).unwrap_err(),
            f.program().prepare(&sample)?.time().unwrap_err(),
        ];
        assert!(errors.iter().all(|error| error.kind() == ErrorKind::Cancelled), "{errors:?}");
        assert!(errors[0].to_string().ends_with(": the call was cancelled"));
        assert_eq!((errors[0].location().unwrap().line, state), (line, vec![1]));
        Ok(())
    });
}

#[test]
fn a_call_that_is_cancelled_at_any_point_is_right_or_says_so() -> Outcome {
    let f = compile_for(&cpu().threads(3).cancellable(true), |n: Val<i64>| {
        iota(n).scan(0, |a, b| a + b).filter(|x| x.ge(0))
    })?;
    let expected = f.call(1 << 20)?;
    for delay in 0..40 {
        let (token, mut out) = (CancelToken::new(), Vec::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_micros(100 * delay));
                token.cancel();
            });
            match f.cancelled_by(&token).call_into(1 << 20, &mut out) {
                Ok(()) => assert!(expected == out),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Cancelled),
            }
        });
    }
    Ok(())
}
