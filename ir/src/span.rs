//! Positions in the user's source.

use std::fmt;
use std::panic::Location;
use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashSet;

/// The place in the user's source that a statement came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The path of the file, or `""` where the position is unknown.
    pub file: &'static str,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
}

impl Span {
    /// The position of a statement that has none.
    pub const UNKNOWN: Self = Self { file: "", line: 0, column: 0 };

    /// A position in a file whose name is known only at run time. Each distinct name is kept for
    /// the life of the process, which lets a span be `Copy`.
    pub fn new(file: &str, line: u32, column: u32) -> Self {
        static FILES: LazyLock<Mutex<FxHashSet<&'static str>>> = LazyLock::new(Mutex::default);
        let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        let file = files.get(file).copied().unwrap_or_else(|| file.to_owned().leak());
        files.insert(file);
        Self { file, line, column }
    }

    /// The position of the caller, through any chain of `#[track_caller]` functions.
    #[track_caller]
    pub fn caller() -> Self {
        let location = Location::caller();
        Self { file: location.file(), line: location.line(), column: location.column() }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::UNKNOWN {
            return f.write_str("<unknown>");
        }
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}
