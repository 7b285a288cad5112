//! Foreign functions.

use std::panic::{self, AssertUnwindSafe};

use kenaz::prelude::*;
use ndarray::array;

use crate::support::{Outcome, cpu, on_every_target, on_native_targets};

#[test]
fn the_cpu_runs_the_rust_function_and_the_interpreter_the_fallback() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            // The two differ only so that the test can tell which ran.
            let mark = foreign("mark", |x: Val<i32>| x + 100, |x| x + 200);
            (mark.call(1), xs.map(|x| mark.call(x)))
        })?;
        let base = if f.origin().is_some() { 200 } else { 100 };
        let (one, each) = f.call((0..37).collect::<Vec<_>>())?;
        assert_eq!((one, each.to_vec()), (base + 1, (base..base + 37).collect()));
        Ok(())
    });
}

#[test]
fn a_function_runs_only_where_its_guard_holds() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            let divide =
                foreign("divide", |(a, b): (Val<i32>, Val<i32>)| (a / b, a % b), |(a, b)| (a / b, a % b));
            xs.map(|x| cond(x.ne(0), || divide.call((7, x)), || (0, 0)))
        })?;
        assert_eq!(f.call(&[2, 0, 3])?, [(3, 1), (0, 0), (2, 1)]);
        Ok(())
    });
}

#[test]
fn whole_arrays_go_in_and_come_back_in_any_size() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| {
            let turn = foreign("turn", |m: Arr2<i32>| m.t(), |m| m.view().t().to_owned());
            let positive = foreign(
                "positive",
                |xs: Arr1<i32>| xs.filter(|x| x.gt(0)),
                |xs| xs.iter().copied().filter(|&x| x > 0).collect::<Vec<_>>(),
            );
            let turned = turn.call(m * 10);
            (turned, positive.call(turned.flatten()), m.map(|row| positive.call(row).sum()))
        })?;
        let (turned, kept, sums) = f.call(&array![[1, -2, 3], [-4, -5, -6]])?;
        assert!(turned == array![[10, -40], [-20, -50], [30, -60]] && kept == [10, 30] && sums == [4, 0]);
        assert_eq!(f.call(ndarray::Array2::zeros((0, 3)))?.0.shape(), [3, 0]);
        Ok(())
    });
}

#[test]
fn arrays_of_tuples_go_in_and_come_back() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<f32>| {
            let reverse = foreign(
                "reverse",
                |pairs: Arr<(Val<i64>, Val<f32>)>| pairs.rev(),
                |pairs| pairs.iter().rev().copied().collect::<Vec<_>>(),
            );
            reverse.call(xs.enumerate()).map(|(i, x)| x * i.cast::<f32>())
        })?;
        assert_eq!(f.call(&[5.0, 6.0, 7.0])?, [14.0, 6.0, 0.0]);
        Ok(())
    });
}

#[test]
fn functions_with_one_name_keep_their_own_implementations_and_state() {
    on_every_target(|target| {
        let add = |k: i32| foreign("add k!", move |x: Val<i32>| x + k, move |x| x + k);
        let f = compile_for(target, |xs: Arr1<i32>| xs.map(|x| add(1).call(x) * add(2).call(x)))?;
        let mut state = vec![3];
        f.call_in_place(&mut state)?;
        assert_eq!(state, [20]);
        Ok(())
    });
}

#[test]
fn a_result_of_an_unexpected_size_is_checked_like_any_array() -> Outcome {
    let f =
        compile_for(&cpu(), |xs: Arr1<i32>| xs + foreign("short", |xs: Arr1<i32>| xs, |_| vec![1]).call(xs))?;
    assert!(f.call(&[1, 2]).unwrap_err().to_string().ends_with("sizes differ: 2 and 1"));
    assert_eq!(f.call(&[1])?, [2]);
    Ok(())
}

#[test]
fn a_panic_reaches_the_caller_and_the_function_stays_usable() {
    on_native_targets(|target| {
        let f = compile_for(&target.clone().threads(3), |n: Val<i64>, bad: Val<i64>| {
            let picky = foreign(
                "picky",
                |(i, _): (Val<i64>, Val<i64>)| i,
                |(i, bad)| if i == bad { panic::resume_unwind(Box::new(i)) } else { i },
            );
            iota(n).map(|i| picky.call((i, bad))).sum()
        })?;
        for bad in [0, 30_000, 59_999] {
            let payload = panic::catch_unwind(AssertUnwindSafe(|| f.call(60_000, bad))).unwrap_err();
            assert_eq!(payload.downcast_ref::<i64>(), Some(&bad));
        }
        assert_eq!(f.call(60_000, -1)?, 60_000 * 59_999 / 2);
        Ok(())
    });
}

#[test]
fn a_foreign_function_may_call_a_compiled_one() -> Outcome {
    let inner = compile_for(&cpu(), |xs: Arr1<i32>| xs.scan(0, |a, b| a + b))?;
    let outer = compile_for(&cpu(), |m: Arr2<i32>| {
        let sums =
            foreign("sums", |xs: Arr1<i32>| xs.scan(0, |a, b| a + b), move |xs| inner.call(&xs[..]).unwrap());
        m.map(|row| sums.call(row).maximum())
    })?;
    assert_eq!(outer.call(&array![[1, 2, -9], [3, -1, 4]])?, [3, 6]);
    Ok(())
}
