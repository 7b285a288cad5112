//! The state of the running trace: the IR so far, what each handle stands for, and the first error.
//!
//! Each thread has a stack of traces, since a traced closure may itself call `compile`. Guards pop
//! what they push, so a panic in a user's closure leaves the stack sound. Operations cannot return
//! errors, so a mistake is recorded, a stand-in of the right type takes the place of the bad
//! operand, and `compile` reports the first mistake when the closure has returned.
//!
//! A closure that passes a limit may never return: it may be a Rust function that calls itself under
//! a traced condition. So that mistake unwinds the closure, where the build allows unwinding.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use kenaz_ir::{Atom, Body, Builder, MAX_NESTING, MAX_STATEMENTS, Span, stack};

thread_local! {
    static TRACES: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
}

/// The first error of each running trace. It is shared so that a thread which misuses a handle can
/// fail the trace that made it.
fn first_errors() -> MutexGuard<'static, BTreeMap<TraceId, Option<TraceError>>> {
    static FIRST_ERRORS: Mutex<BTreeMap<TraceId, Option<TraceError>>> = Mutex::new(BTreeMap::new());
    FIRST_ERRORS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A mistake that shows while tracing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{span}: {mistake}")]
pub(crate) struct TraceError {
    pub(crate) span: Span,
    mistake: Mistake,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Mistake {
    #[error("a value made at {0} is used outside the closure, branch or loop body that made it")]
    Escaped(Span),
    #[error("a function uses a value made outside it, at {0}; pass it as an argument")]
    Captured(Span),
    #[error("a value is used outside the `compile` that made it, or on another thread")]
    OtherTrace,
    #[error("there is no axis {axis} in an array with {axes} axes")]
    NoSuchAxis { axis: usize, axes: usize },
    #[error("{0:?} does not name each axis once")]
    NotAPermutation(Vec<usize>),
    #[error("an array of unspecified values needs a size for each of its axes")]
    UnsizedAxis,
    #[error("the message of an `assert` can show scalars, but not arrays")]
    ArrayInAssertion,
    #[error("a boundary function of {function} indices does not fit a stencil of rank {stencil}")]
    BoundaryRank { function: usize, stencil: usize },
    #[error(
        "bodies nest more than {MAX_NESTING} deep; tracing takes both sides of a branch, so a Rust function \
         cannot stop calling itself on a traced condition"
    )]
    TooDeep,
    #[error(
        "the program has more than {MAX_STATEMENTS} statements; tracing unrolls a Rust loop, so use a loop \
         of the language"
    )]
    TooLarge,
}

/// Unique in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TraceId(u64);

/// Where a trace keeps the operands that a handle stands for.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    trace: TraceId,
    entry: usize,
}

struct Entry {
    atoms: Range<usize>,
    scope: usize,
    span: Span,
}

/// A body of the IR. Scopes are numbered in the order in which they open.
struct Scope {
    is_open: bool,
    /// The outermost scope of the function that this one is in.
    function: usize,
}

/// What a body may use beside its own values.
#[derive(Clone, Copy)]
pub(super) enum Sees {
    Surroundings,
    Nothing,
}

pub(super) struct Trace {
    pub(super) id: TraceId,
    pub(super) builder: Builder,
    /// Data for whoever runs the program, by the name of the function that it belongs to.
    pub(super) attachments: Vec<(String, Box<dyn Any>)>,
    /// Whether the trace exists only to absorb one operation outside any `compile`.
    pub(super) is_scratch: bool,
    /// Bodies that were traced once, to be copied wherever they are used.
    pub(super) templates: Vec<Body>,
    atoms: Vec<Atom>,
    entries: Vec<Entry>,
    scopes: Vec<Scope>,
    current_scope: usize,
}

impl Trace {
    pub(super) fn store(&mut self, atoms: &[Atom]) -> Slot {
        let start = self.atoms.len();
        self.atoms.extend(atoms);
        let (scope, span) = (self.current_scope, self.builder.span);
        self.entries.push(Entry { atoms: start..self.atoms.len(), scope, span });
        Slot { trace: self.id, entry: self.entries.len() - 1 }
    }

    /// What a handle stands for. If it may not be used here, the trace fails.
    pub(super) fn load(&self, slot: Slot) -> Option<&[Atom]> {
        if !self.owns(slot.trace) {
            return None;
        }
        let entry = &self.entries[slot.entry];
        let scope = &self.scopes[entry.scope];
        if !scope.is_open {
            self.fail(Mistake::Escaped(entry.span));
        } else if scope.function != self.scopes[self.current_scope].function {
            self.fail(Mistake::Captured(entry.span));
        } else {
            return Some(&self.atoms[entry.atoms.clone()]);
        }
        None
    }

    /// Whether a handle that `maker` made belongs here. If not, this trace fails, or else `maker`
    /// does when nobody would hear of this one.
    pub(super) fn owns(&self, maker: TraceId) -> bool {
        if maker != self.id {
            self.report_to(if self.is_scratch { maker } else { self.id }, Mistake::OtherTrace);
        }
        maker == self.id
    }

    pub(super) fn fail(&self, mistake: Mistake) {
        self.report_to(self.id, mistake);
    }

    fn report_to(&self, trace: TraceId, mistake: Mistake) {
        if let Some(first) = first_errors().get_mut(&trace) {
            first.get_or_insert(TraceError { span: self.builder.span, mistake });
        }
    }
}

/// Gives access to this thread's innermost trace. `f` must not run an operation or a user's code.
pub(super) fn with<R>(f: impl FnOnce(&mut Trace) -> R) -> R {
    TRACES.with_borrow_mut(|traces| f(traces.last_mut().expect("an `Operation` has begun")))
}

/// Keeps a trace on top of this thread's stack.
pub(super) struct Running(TraceId);

impl Running {
    pub(super) fn start() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = TraceId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        first_errors().insert(id, None);
        let trace = Trace {
            id,
            builder: Builder::new(),
            attachments: Vec::new(),
            is_scratch: false,
            templates: Vec::new(),
            atoms: Vec::new(),
            entries: Vec::new(),
            scopes: vec![Scope { is_open: true, function: 0 }],
            current_scope: 0,
        };
        TRACES.with_borrow_mut(|traces| traces.push(trace));
        Self(id)
    }

    /// What a user's closure gives, or else the first mistake that it made.
    pub(super) fn outcome<R>(&self, closure: impl FnOnce() -> R) -> Result<R, TraceError> {
        let outcome = panic::catch_unwind(AssertUnwindSafe(closure));
        let first_error = first_errors().get(&self.0).cloned().flatten();
        match (outcome, first_error) {
            (Ok(result), None) => Ok(result),
            (Ok(_), Some(error)) => Err(error),
            (Err(payload), Some(error)) if payload.is::<Abandoned>() => Err(error),
            (Err(payload), _) => panic::resume_unwind(payload),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        first_errors().remove(&self.0);
        // An attachment's destructor is a user's code, so it runs after the borrow.
        drop(TRACES.with_borrow_mut(Vec::pop));
    }
}

/// What a closure is unwound with.
struct Abandoned;

/// Fails the trace, and leaves its closure for [`Running::outcome`].
fn abandon(mistake: Mistake) {
    let is_awaited = with(|trace| {
        trace.fail(mistake);
        !trace.is_scratch
    });
    if is_awaited && cfg!(panic = "unwind") && !thread::panicking() {
        panic::resume_unwind(Box::new(Abandoned));
    }
}

/// Held for the length of each public operation. It puts the user's position on the statements
/// made meanwhile, and provides a scratch trace outside any `compile`.
#[must_use]
pub(crate) struct Operation {
    outer_span: Span,
    _scratch: Option<Running>,
}

impl Operation {
    #[track_caller]
    pub(crate) fn begin() -> Self {
        let scratch = TRACES.with_borrow(Vec::is_empty).then(Running::start);
        let caller = Span::caller();
        let (operation, variables) = with(|trace| {
            if scratch.is_some() {
                trace.is_scratch = true;
                trace.builder.enter();
            }
            let outer_span = trace.builder.span;
            if is_users(caller.file) {
                trace.builder.span = caller;
            }
            (Self { outer_span, _scratch: scratch }, trace.builder.vars.len())
        });
        if variables > MAX_STATEMENTS {
            abandon(Mistake::TooLarge);
        }
        operation
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        with(|trace| trace.builder.span = self.outer_span);
    }
}

/// `#[track_caller]` does not see through closures, so an operation that a library definition calls
/// is told apart by its file, and keeps the position of the operation around it. So does one that
/// is passed by name, as in `xs.map(Val::sqrt)`, whose caller is the standard library's `Fn` shim.
fn is_users(file: &str) -> bool {
    const CRATE_SOURCES: &str = file!().split_at(file!().len() - "lang/trace.rs".len()).0;
    !file.starts_with(CRATE_SOURCES) && !file.ends_with("core/src/ops/function.rs")
}

/// The body that `fill` builds. The handles made meanwhile are valid only inside it.
pub(super) fn body(sees: Sees, fill: impl FnOnce() -> Vec<Atom>) -> Body {
    struct Open {
        outer_scope: usize,
        depth: usize,
    }

    impl Drop for Open {
        fn drop(&mut self) {
            with(|trace| {
                trace.scopes[trace.current_scope].is_open = false;
                trace.current_scope = self.outer_scope;
                // Only after a panic in `fill` is the body still open.
                if trace.builder.open_bodies().len() > self.depth {
                    trace.builder.exit(Vec::new());
                }
            });
        }
    }

    let open = with(|trace| {
        let open = Open { outer_scope: trace.current_scope, depth: trace.builder.open_bodies().len() };
        trace.current_scope = trace.scopes.len();
        let function = match sees {
            Sees::Surroundings => trace.scopes[open.outer_scope].function,
            Sees::Nothing => trace.current_scope,
        };
        trace.scopes.push(Scope { is_open: true, function });
        trace.builder.enter();
        open
    });
    if open.depth > MAX_NESTING {
        abandon(Mistake::TooDeep);
    }
    let results = stack::for_nesting(open.depth, fill);
    with(|trace| trace.builder.exit(results))
}
