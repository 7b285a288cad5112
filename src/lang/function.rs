//! Tracing whole functions: the entry point, and the named functions that it calls.

use std::any::Any;
use std::marker::PhantomData;
use std::{fmt, mem};

use kenaz_ir::{self as ir, Atom, Body, FunctionId, Linkage, Op, Program, Stage};

use super::trace::{self, Running, Sees, TraceId};
use super::value::{assemble, leaves};
use super::{IntoValue, Leaf, Lift, Operation, TraceError, Value, emit, example, size};

const ENTRY_NAME: &str = "main";

/// What a trace gives.
pub(crate) struct Traced {
    /// At the source stage. The entry point's parameters and results are the closure's leaves.
    pub(crate) program: Program,
    /// What [`Function::attach`] was given, each with the function's name in `program`.
    pub(crate) attachments: Vec<(String, Box<dyn Any>)>,
}

/// Runs `f` once, on handles, and gives the program that it describes.
#[track_caller]
pub(crate) fn trace_program<A: Value, R: Value>(f: impl FnOnce(A) -> R) -> Result<Traced, TraceError> {
    let running = Running::start();
    let _op = Operation::begin();
    let body = running.outcome(|| function_body(f))?;
    Ok(trace::with(|trace| {
        let mut builder = mem::take(&mut trace.builder);
        builder.define(ENTRY_NAME, Linkage::Host, body);
        Traced { program: builder.finish(Stage::Source), attachments: mem::take(&mut trace.attachments) }
    }))
}

fn function_body<A: Value, R: Value>(f: impl FnOnce(A) -> R) -> Body {
    trace::body(Sees::Nothing, || {
        let argument: A = emit::binding_params(Leaf::all_of::<A>());
        // Each column binds sizes of its own. Once they are known to agree, one test of an index serves all.
        for (pair, leaf) in leaves(argument).windows(2).zip(Leaf::all_of::<A>().iter().skip(1)) {
            size::require_equal(&emit::shape(pair[0])[..leaf.shared_axes], &emit::shape(pair[1]));
        }
        leaves(f(argument))
    })
}

/// A named function from `A` to `R`, made by [`function`]. It is valid anywhere in the `compile`
/// that made it.
pub struct Function<A, R> {
    trace: TraceId,
    id: FunctionId,
    signature: PhantomData<fn(A) -> R>,
}

/// Traces `body` once, as a function whose calls stay calls on the host, so that its code is
/// compiled once. Inside an array operation it is inlined, as a Rust function always is.
///
/// Several arguments go in a tuple. `body` may use no traced value but its argument.
#[doc = example!(|xs: Arr1<f32>, ys: Arr1<f32>| {
    let norm = function("norm", |v: Arr1<f32>| (v * v).sum().sqrt());
    norm.call(xs) + norm.call(ys)
}; &[3.0, 4.0], &[2.0] => 7.0)]
#[track_caller]
pub fn function<A: Value, R: IntoValue>(name: &str, body: impl Fn(A) -> R) -> Function<A, R::Value> {
    define_function(name, Linkage::Host, |argument| body(argument).into_value())
}

/// Adds a function to the running trace, under an unused name that resembles `name`.
#[track_caller]
pub(crate) fn define_function<A: Value, R: Value>(
    name: &str,
    linkage: Linkage,
    body: impl FnOnce(A) -> R,
) -> Function<A, R> {
    let _op = Operation::begin();
    let body = function_body(body);
    trace::with(|trace| {
        let name = unused_name(name, &trace.builder.functions);
        Function { trace: trace.id, id: trace.builder.define(name, linkage, body), signature: PhantomData }
    })
}

/// An identifier, so that every printer can write it as it is.
fn unused_name(wanted: &str, functions: &[ir::Function]) -> String {
    let mut name = wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert(0, 'f');
    }
    while name == ENTRY_NAME || functions.iter().any(|function| function.name == name) {
        name = format!("{name}_{}", functions.len());
    }
    name
}

impl<A: Value, R: Value> Function<A, R> {
    /// Calls the function. See [`function`] for an example.
    #[track_caller]
    pub fn call(self, argument: impl Lift<A>) -> R {
        let _op = Operation::begin();
        let args = leaves(argument.lift());
        if trace::with(|trace| trace.owns(self.trace)) {
            assemble(emit::push(Op::Call { function: self.id, args }))
        } else {
            let stand_in = |leaf: Leaf| emit::placeholder(leaf.prim, vec![Atom::size(0); leaf.rank]);
            assemble(Leaf::all_of::<R>().into_iter().map(stand_in))
        }
    }

    /// Hands `data` to the caller of [`trace_program`], with this function's name.
    #[track_caller]
    pub(crate) fn attach(self, data: Box<dyn Any>) {
        let _op = Operation::begin();
        if trace::with(|trace| trace.owns(self.trace)) {
            trace::with(|trace| {
                trace.attachments.push((trace.builder.functions[self.id.0].name.clone(), data))
            });
        }
    }
}

impl<A, R> Clone for Function<A, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, R> Copy for Function<A, R> {}

impl<A, R> fmt::Debug for Function<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Function").field(&self.id.0).finish()
    }
}
