//! Branches, loops, assertions and printing. Closures are `Fn`, so that they cannot change a
//! captured variable: each runs once, while tracing, however often the program runs its code.

use kenaz_ir::{Fault, Op, ScalarOp};

use super::trace::{self, Mistake, Sees};
use super::value::{assemble, leaves, parts};
use super::{Idx, IntoValue, Leaf, Lift, Operation, Val, Value, emit, example, size};

/// `yes` if `test` holds, and otherwise `no`. Both have been evaluated, so neither is guarded.
#[doc = example!(|x: Val<i32>| select(x.lt(0), -x, 10); -3 => 3)]
#[track_caller]
pub fn select<Y: IntoValue>(test: Val<bool>, yes: Y, no: impl Lift<Y::Value>) -> Y::Value {
    let _op = Operation::begin();
    let pairs = leaves(yes.into_value()).into_iter().zip(leaves(no.lift()));
    assemble(pairs.map(|(yes, no)| {
        if emit::type_of(yes).is_array() {
            emit::branch(test, || vec![yes], || vec![no])[0]
        } else {
            emit::scalar_atom(ScalarOp::Select, &[test.atom(), yes, no])
        }
    }))
}

/// Evaluates only the side that is taken. Arrays may differ in size between the sides.
#[doc = example!(|d: Val<i32>| cond(d.eq(0), || -1, || 12 / d); 0 => -1)]
#[track_caller]
pub fn cond<Y: IntoValue, N: Lift<Y::Value>>(
    test: Val<bool>,
    yes: impl Fn() -> Y,
    no: impl Fn() -> N,
) -> Y::Value {
    let _op = Operation::begin();
    assemble(emit::branch(test, || leaves(yes().into_value()), || leaves(no().lift())))
}

/// Evaluates only `cases[index]`, or `otherwise` if there is no such case.
#[doc = example!(|k: Val<u8>, x: Val<i32>| switch(k, &[&|| x + 1, &|| x * x], || 0); 1, 7 => 49)]
#[track_caller]
pub fn switch<Y: IntoValue, N: Lift<Y::Value>>(
    index: impl Idx,
    cases: &[&dyn Fn() -> Y],
    otherwise: impl Fn() -> N,
) -> Y::Value {
    let _op = Operation::begin();
    let index = size::widen(index);
    if cases.is_empty() {
        return otherwise().lift();
    }
    let is_listed = size::is_in_range(index, size::widen(cases.len()));
    cond(is_listed, || bisect(index, 0, cases), otherwise)
}

/// A balanced tree of branches, so that many cases neither nest deeply nor take many tests.
fn bisect<Y: IntoValue>(index: Val<i64>, first: usize, cases: &[&dyn Fn() -> Y]) -> Y::Value {
    if let [case] = cases {
        return case().into_value();
    }
    let (low, high) = cases.split_at(cases.len() / 2);
    let middle = first + low.len();
    cond(index.lt(size::widen(middle)), || bisect(index, first, low), || bisect(index, middle, high))
}

/// Applies `body` to each index from 0 below `n`, in order, and to the state so far. A negative `n`
/// gives `init`. Arrays in the state may change size.
#[doc = example!(|n: Val<i64>| for_loop(n, 1i64, |i, product| product * (i + 1)); 5 => 120)]
#[track_caller]
pub fn for_loop<S: IntoValue>(
    n: impl Idx,
    init: S,
    body: impl Fn(Val<i64>, S::Value) -> S::Value,
) -> S::Value {
    let _op = Operation::begin();
    counted_loop(size::widen(n), init.into_value(), state_params, body)
}

/// `params` declares the state in the step.
pub(super) fn counted_loop<S: Value>(
    count: Val<i64>,
    init: S,
    params: impl FnOnce() -> S,
    body: impl FnOnce(Val<i64>, S) -> S,
) -> S {
    let (count, init) = (count.atom(), parts(init));
    let step = trace::body(Sees::Surroundings, || parts(body(emit::index_params(1)[0], params())));
    assemble(emit::push(Op::For { count, init, step }))
}

/// Applies `body` to the state for as long as `go_on` holds for it. Arrays in the state may change size.
#[doc = example!(|n: Val<i32>| while_loop(1, |power| power.lt(n), |power| power * 2); 100 => 128)]
#[track_caller]
pub fn while_loop<S: IntoValue>(
    init: S,
    go_on: impl Fn(S::Value) -> Val<bool>,
    body: impl Fn(S::Value) -> S::Value,
) -> S::Value {
    let _op = Operation::begin();
    let init = parts(init.into_value());
    let test = trace::body(Sees::Surroundings, || leaves(go_on(state_params())));
    let step = trace::body(Sees::Surroundings, || parts(body(state_params())));
    assemble(emit::push(Op::While { init, test, step }))
}

fn state_params<S: Value>() -> S {
    emit::binding_params(Leaf::parts_of::<S>())
}

/// Makes the call fail unless `holds`, even if no result depends on it. Each `{}` in `message` shows
/// the next scalar of `values`, which may be `()`.
///
/// ```
/// # use kenaz::prelude::*;
/// let f = compile(|x: Val<i32>| {
///     assert(x.lt(10), "{} is too large", x);
///     x
/// })?;
/// assert!(f.call(12).unwrap_err().to_string().contains("12 is too large"));
/// # Ok::<(), kenaz::Error>(())
/// ```
#[track_caller]
pub fn assert(holds: Val<bool>, message: &str, values: impl IntoValue) {
    let _op = Operation::begin();
    let values = values.into_value();
    if leaves(values).into_iter().any(|leaf| emit::type_of(leaf).is_array()) {
        return trace::with(|trace| trace.fail(Mistake::ArrayInAssertion));
    }
    emit::check(holds, Fault::Assertion(message.to_owned()), values);
}

/// Writes a line to standard error when the program runs. Each `{}` in `message` shows the next scalar
/// or array of `values`. The lines of a parallel operation come in any order.
#[doc = example!(|xs: Arr1<i32>| {
    debug_print("summing {} numbers: {}", (xs.len(), xs));
    xs.sum()
}; &[1, 2] => 3)]
#[track_caller]
pub fn debug_print(message: &str, values: impl IntoValue) {
    let _op = Operation::begin();
    emit::push(Op::Print { template: message.to_owned(), values: leaves(values.into_value()) });
}
