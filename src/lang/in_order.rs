//! Walks along an array with a state, for recurrences that no associative operator describes. Each is a
//! loop, so the parallelism comes from a map around it or from the operations inside it.

use super::control::counted_loop;
use super::value::leaves;
use super::{Arr, IntoValue, Leaf, Operation, Value, emit, example, for_loop};
use crate::Plain;

impl<E: Value> Arr<E> {
    /// Applies `step` to the state so far and to each element, from the first to the last, as
    /// [`Iterator::fold`] does. Unlike [`reduce`](Self::reduce), it takes any function and any state,
    /// and runs one step after another.
    #[doc = example!(|digits: Arr1<i32>| digits.fold_in_order(0, |number, digit| 10 * number + digit);
        &[4, 0, 7] => 407)]
    #[track_caller]
    pub fn fold_in_order<S: IntoValue>(self, init: S, step: impl Fn(S::Value, E) -> S::Value) -> S::Value {
        let _op = Operation::begin();
        for_loop(self.len(), init, |index, state| step(state, self.at(index)))
    }

    /// [`fold_in_order`](Self::fold_in_order) whose `step` also gives an output, which holds no array. The
    /// result is the last state and all the outputs.
    #[doc = example!(|deposits: Arr1<i32>| {
        deposits.scan_in_order(0, |balance, deposit| ((balance + deposit).max(0), balance)).1
    }; &[5, -9, 2, 1] => array![0, 5, 0, 2])]
    #[track_caller]
    pub fn scan_in_order<S: IntoValue, R: Plain>(
        self,
        init: S,
        step: impl Fn(S::Value, E) -> (S::Value, R),
    ) -> (S::Value, Arr<R>) {
        let _op = Operation::begin();
        let outputs = Arr::<R>::unspecified([self.len()]);
        // The outputs keep their size, so that an empty map around this knows the length of its rows.
        let params =
            || (emit::binding_params(Leaf::all_of::<S::Value>()), emit::params_like(&leaves(outputs)));
        counted_loop(self.len(), (init.into_value(), outputs), params, |index, (state, outputs)| {
            let (state, output) = step(state, self.at(index));
            (state, outputs.update(index, output))
        })
    }
}
