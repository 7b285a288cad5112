//! What the compiler did with each part of a program, and why, in the user's terms.
//!
//! A pass or a back end calls [`emit`] where it decides something. The remark is built only if
//! someone listens: a caller of [`collect`] on this thread, or a `tracing` subscriber that takes
//! the target `kenaz::remark` at the debug level. Remarks never affect the code.
//!
//! ```
//! use kenaz_ir::Span;
//! use kenaz_ir::remark::{self, Outcome, Remark};
//!
//! let ((), remarks) = remark::collect(|| {
//!     remark::emit(|| {
//!         Remark::new(Span::new("a.rs", 3, 9), Outcome::Scalar, "this map takes one element at a time")
//!             .because("prints", "lines must be printed in order")
//!             .advise("remove the print")
//!     });
//! });
//! assert_eq!(remarks[0].cause_name(), Some("prints"));
//! ```

use std::cell::RefCell;
use std::fmt;

use rustc_hash::FxHashSet;

use crate::Span;

/// One decision about one operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Remark {
    /// Where the user wrote the operation.
    pub span: Span,
    /// The kind of decision.
    pub outcome: Outcome,
    /// What happens, as a clause.
    pub what: String,
    /// Why.
    pub cause: Option<Cause>,
    /// The other places that have a part in it, each after a few words for that part.
    pub related: Vec<(&'static str, Span)>,
    /// What the user could change.
    pub advice: Option<String>,
    /// When the version of the code that this is about runs, outermost test first. It is empty for
    /// code that is in no version.
    pub conditions: Vec<String>,
}

/// The reason for a decision.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Cause {
    /// A name in snake case, for programs to match on.
    pub name: &'static str,
    /// A clause, for people.
    pub text: String,
}

macro_rules! outcomes {
    ($($variant:ident $name:literal $doc:literal,)+) => {
        /// The kinds of decision, in the order in which they are listed for one line of source.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Outcome {
            $(#[doc = $doc] $variant,)+
        }

        impl Outcome {
            /// The word that people see.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }
    };
}

outcomes! {
    Fused "fused" "An operation runs as part of another.",
    Stored "stored" "An array is written to memory.",
    Separate "separate" "An operation needs a pass of its own over its elements.",
    InPlace "in place" "An update overwrites its destination.",
    Copied "copied" "An array is copied.",
    Versioned "versioned" "There are several versions of some code, and sizes choose among them.",
    Parallel "parallel" "An operation is shared among threads.",
    Sequential "sequential" "One thread runs all of an operation.",
    Tiled "tiled" "An operation runs in tiles that stay in registers, the cache or local memory.",
    Vectorised "vectorised" "A loop runs in vector lanes.",
    Scalar "scalar" "A loop takes one element at a time.",
}

impl Remark {
    /// A remark with no cause, related place or advice.
    pub fn new(span: Span, outcome: Outcome, what: impl Into<String>) -> Self {
        let (related, conditions) = Default::default();
        Self { span, outcome, what: what.into(), cause: None, related, advice: None, conditions }
    }

    /// Gives the [`Cause`].
    #[must_use]
    pub fn because(self, name: &'static str, text: impl Into<String>) -> Self {
        Self { cause: Some(Cause { name, text: text.into() }), ..self }
    }

    /// Adds a related place, unless it is unknown, the remark's own or there already. `part` is
    /// shown as in "`part` at line 7".
    #[must_use]
    pub fn see(mut self, part: &'static str, span: Span) -> Self {
        if span != Span::UNKNOWN && span != self.span && !self.related.contains(&(part, span)) {
            self.related.push((part, span));
        }
        self
    }

    /// Says what to change.
    #[must_use]
    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    /// The name of the cause, if there is one.
    pub fn cause_name(&self) -> Option<&'static str> {
        self.cause.as_ref().map(|cause| cause.name)
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}: {}", self.span, self.outcome.name(), self.what)?;
        self.cause.iter().try_for_each(|cause| write!(f, ", because {}", cause.text))
    }
}

thread_local! {
    static LISTENERS: RefCell<Vec<Listener>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
struct Listener {
    remarks: Vec<Remark>,
    conditions: Vec<String>,
}

/// Runs `work`, and gives the distinct remarks that it emitted on this thread, in order.
pub fn collect<R>(work: impl FnOnce() -> R) -> (R, Vec<Remark>) {
    LISTENERS.with_borrow_mut(|listeners| listeners.push(Listener::default()));
    let _stop = OnDrop(|| _ = LISTENERS.with_borrow_mut(Vec::pop));
    let result = work();
    let mut remarks = listener(|listener| std::mem::take(&mut listener.remarks)).unwrap_or_default();
    let mut seen = FxHashSet::default();
    remarks.retain(|remark| seen.insert(remark.clone()));
    (result, remarks)
}

/// Whether anyone listens. Work that serves only remarks is skipped otherwise.
pub fn is_wanted() -> bool {
    listener(|_| ()).is_some() || tracing::enabled!(target: "kenaz::remark", tracing::Level::DEBUG)
}

/// Reports the remark that `make` builds, if anyone listens.
pub fn emit(make: impl FnOnce() -> Remark) {
    if is_wanted() {
        record(make());
    }
}

fn record(remark: Remark) {
    tracing::debug!(target: "kenaz::remark", outcome = remark.outcome.name(), cause = remark.cause_name(), "{remark}");
    listener(|listener| listener.remarks.push(Remark { conditions: listener.conditions.clone(), ..remark }));
}

/// Runs `work`, whose remarks are about a version that runs only when `condition` holds.
pub fn in_version<R>(condition: impl FnOnce() -> String, work: impl FnOnce() -> R) -> R {
    let _leave = listener(|_| ()).map(|()| {
        let condition = condition();
        listener(|listener| listener.conditions.push(condition));
        OnDrop(|| _ = listener(|listener| listener.conditions.pop()))
    });
    work()
}

fn listener<R>(f: impl FnOnce(&mut Listener) -> R) -> Option<R> {
    LISTENERS.with_borrow_mut(|listeners| listeners.last_mut().map(f))
}

struct OnDrop(fn());

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}
