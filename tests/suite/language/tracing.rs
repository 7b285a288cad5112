//! Misused handles and source positions. Tracing is the same for every target.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use kenaz::prelude::*;
use kenaz::{Error, Function};

use super::fails;
use crate::support::on_every_target;

const ESCAPED: &str = "is used outside the closure, branch or loop body that made it";
const OTHER_TRACE: &str = "is used outside the `compile` that made it, or on another thread";

fn interpreted<S>(f: impl kenaz::Trace<S>) -> Result<Compiled<S>, Error> {
    compile_for(&Target::interp(), f)
}

#[test]
fn a_handle_cannot_leave_its_body() {
    type Body<'a> = &'a dyn Fn(Val<i64>) -> Val<i64>;
    type Construct = fn(Arr1<i64>, Body) -> Val<i64>;
    let constructs: [Construct; 6] = [
        |xs, body| xs.map(body).len(),
        |xs, body| xs.reduce(0, |a, _| body(a)),
        |xs, body| cond(xs.is_empty(), || body(xs.len()), || 0),
        |xs, body| for_loop(3, xs.len(), |_, n| body(n)),
        |xs, body| while_loop(xs.len(), |n| body(n).lt(0), |n| n),
        |xs, body| function("f", body).call(xs.len()),
    ];
    for construct in constructs {
        let leaked = Cell::new(None);
        let leak = |xs| {
            let _ = construct(xs, &|x| {
                leaked.set(Some((x + 1, iota(x).map(|i| (i, iota(2))))));
                x
            });
            leaked.get().unwrap()
        };
        fails(interpreted(|xs: Arr1<i64>| leak(xs).0), ESCAPED);
        fails(interpreted(|xs: Arr1<i64>| xs.map(|_| leak(xs).0 * 2)), ESCAPED);
        fails(interpreted(|xs: Arr1<i64>| leak(xs).1.rev().unzip().1.t().flatten().sum()), ESCAPED);
    }
}

#[test]
fn a_handle_cannot_cross_to_the_other_branch() {
    let leaked = Cell::new(val(0));
    let f = interpreted(|x: Val<i32>| cond(x.gt(0), || leaked.replace(x + 1), || leaked.get()));
    fails(f, ESCAPED);
}

#[test]
fn a_function_sees_only_its_argument() {
    fails(
        interpreted(|k: Val<i32>| function("scale", |x: Val<i32>| x * k).call(2)),
        "pass it as an argument",
    );
}

#[test]
fn a_handle_cannot_leave_its_compile() {
    type Halves = Function<Val<i64>, (Val<i64>, Arr1<i64>)>;
    let leaked = Cell::new(None::<(Arr1<i64>, Halves)>);
    let first = interpreted(|xs: Arr1<i64>| {
        leaked.set(Some((xs, function("halves", |n: Val<i64>| (n / 2, iota(n / 2))))));
        xs
    });
    assert!(first.is_ok());
    let (xs, halves) = leaked.get().unwrap();
    let outside = xs.scan1(Val::max).sum();
    fails(interpreted(|| xs.sum()), OTHER_TRACE);
    fails(interpreted(|| outside), OTHER_TRACE);
    fails(interpreted(|| halves.call(4).1.sum()), OTHER_TRACE);
}

#[test]
fn a_handle_cannot_go_to_another_thread() {
    let used = interpreted(|x: Val<i32>| thread::spawn(move || x + 1).join().unwrap());
    fails(used, OTHER_TRACE);
    let lost = interpreted(|x: Val<i32>| {
        thread::spawn(move || assert(x.gt(0), "this would never run", ())).join().unwrap();
        x
    });
    fails(lost, OTHER_TRACE);
}

#[test]
fn scalar_constants_are_valid_anywhere() -> Result<(), Error> {
    let three = select(val(1.0).lt(2.0), val(9.0f32).sqrt(), lit::<f32>(0.0));
    let (undefined, array) = (val(1) / 0, iota(3));
    assert_eq!(interpreted(|x: Val<f32>| x * three)?.call(2.0)?, 6.0);
    fails(interpreted(|| undefined), OTHER_TRACE);
    fails(interpreted(|| array), OTHER_TRACE);
    Ok(())
}

#[test]
fn a_traced_closure_may_compile_another() -> Result<(), Error> {
    let f = interpreted(|xs: Arr1<i64>| {
        xs.map(|x| {
            fails(interpreted(|y: Val<i64>| x + y), OTHER_TRACE);
            x * interpreted(|n: Val<i64>| iota(n).sum()).unwrap().call(5).unwrap()
        })
    })?;
    assert_eq!(*f.call(&[1, 2])?, [10, 20]);
    Ok(())
}

#[test]
fn tracing_survives_a_panic() -> Result<(), Error> {
    let explode = |xs: Arr1<i32>| xs.map(|x| cond(x.gt(0), || -> Val<i32> { panic!("on purpose") }, || x));
    assert!(catch_unwind(|| interpreted(explode).is_ok()).is_err());
    let f = interpreted(|xs: Arr1<i32>| catch_unwind(AssertUnwindSafe(|| explode(xs))).unwrap_or(xs + 1))?;
    assert_eq!(*f.call(&[1, 2])?, [2, 3]);
    Ok(())
}

#[test]
fn mistakes_about_axes_are_errors() {
    fails(interpreted(|m: Arr2<i32>| m.sum_axis(2)), "there is no axis 2 in an array with 2 axes");
    fails(interpreted(|m: Arr2<i32>| m.map_axis(7, Arr::rev)), "there is no axis 7");
    fails(interpreted(|m: Arr2<i32>| m.concat_axis(2, m)), "there is no axis 2");
    fails(interpreted(|m: Arr2<i32>| m.permute([1, 1])), "[1, 1] does not name each axis once");
    fails(interpreted(|| Arr2::<i32>::unspecified([3])), "needs a size for each of its axes");
    let shows_an_array = |xs: Arr1<i32>| {
        assert(xs.is_empty(), "{}", xs);
        xs
    };
    fails(interpreted(shows_an_array), "can show scalars, but not arrays");
}

#[test]
fn a_failure_names_the_line_of_the_users_operation() {
    on_every_target(|target| {
        let first_line = line!() + 3;
        let f = compile_for(target, |k: Val<u32>, xs: Arr1<i64>| {
            let cases: [&dyn Fn() -> Arr1<i64>; _] = [
                &|| xs.gather(xs),
                &|| xs.expand(|x| x, |x, _| x),
                &|| xs.segments(xs).scan1(Val::max),
                &|| xs.slice(0, 0).windows(0).map(Arr::maximum),
                &|| 1 / (xs + 1),
                &|| xs.rem_euclid(xs + 1),
                &|| xs.map(|x| x + 1).concat(xs.slice(0, 5)),
                &|| xs.expand(|_| 1, |x, _| read_elsewhere(xs, x)),
            ];
            switch(k, &cases, || xs)
        })?;
        for k in 0..7 {
            fails(f.call(k, &[-1]), &format!("{}:{}:", file!(), first_line + k));
        }
        fails(f.call(7, &[-1]), &format!("{}:{READ_LINE}:", file!()));
        Ok(())
    });
}

const READ_LINE: u32 = line!() + 2;
fn read_elsewhere(xs: Arr1<i64>, index: Val<i64>) -> Val<i64> {
    xs.at(index)
}
