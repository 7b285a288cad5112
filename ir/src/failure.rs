//! The ways in which a running program fails. Every target reports them in the same words.

use std::fmt::{self, Display, Write};

use crate::{Scalar, Span};

macro_rules! faults {
    ($($variant:ident $name:literal $template:literal,)+) => {
        /// What went wrong. Each `{}` in a message shows one value.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Fault {
            $(#[doc = $template] $variant,)+
            /// A user's `assert` failed. It holds the message, in the form that [`fill_template`]
            /// takes. Unlike the other faults, it is reported even where no result depends on it.
            Assertion(String),
        }

        impl Fault {
            /// Every fault but `Assertion`.
            pub const BUILT_IN: &[Self] = &[$(Self::$variant),+];

            /// The name in the text format.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                    Self::Assertion(_) => "assertion",
                }
            }

            /// The message, in the form that [`fill_template`] takes.
            pub fn template(&self) -> &str {
                match self {
                    $(Self::$variant => $template,)+
                    Self::Assertion(template) => template,
                }
            }
        }
    };
}

faults! {
    IndexOutOfRange "index_out_of_range" "index {} is out of range for length {}",
    SliceOutOfRange "slice_out_of_range" "slice {}..{} is out of range for length {}",
    SizeMismatch "size_mismatch" "sizes differ: {} and {}",
    RaggedRows "ragged_rows" "rows differ in length: {} and {}",
    NegativeSize "negative_size" "size {} is negative",
    SizeOverflow "size_overflow" "the size made from {} and {} overflows",
    BadReshape "bad_reshape" "cannot reshape {} elements into {}",
    ZeroStep "zero_step" "the step is zero",
    OffsetsFall "offsets_fall" "offsets fall from {} to {}",
    OffsetOutOfRange "offset_out_of_range" "offset {} is out of range for length {}",
    OffsetBeyondRadius "offset_beyond_radius" "offset {} is beyond the declared radius {}",
    EmptyFold "empty_fold" "there is no element to fold, and no neutral element",
    DivisionByZero "division_by_zero" "division of {} by zero",
    OutOfMemory "out_of_memory" "out of memory for an array of {} elements",
    OverBudget "over_budget" "an array of {} elements needs {} bytes beside the {} in use, and the memory budget is {}",
}

/// A failure of a running program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What went wrong.
    pub fault: Fault,
    /// The offending values.
    pub values: Vec<Scalar>,
    /// Where the user wrote the operation that failed.
    pub span: Span,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = if matches!(self.fault, Fault::Assertion(_)) { "assertion failed: " } else { "" };
        write!(f, "{}: {prefix}{}", self.span, fill_template(self.fault.template(), &self.values))
    }
}

impl std::error::Error for Failure {}

/// Replaces each `{}` in `template` by the next value. Values that are left over follow at the
/// end, and a `{}` that has none stays as it is, so no pairing is an error.
pub fn fill_template(template: &str, values: &[impl Display]) -> String {
    let mut pieces = template.splitn(values.len() + 1, "{}");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for value in values {
        let written = match pieces.next() {
            Some(piece) => write!(text, "{value}{piece}"),
            None => write!(text, " {value}"),
        };
        written.expect("writing to a string succeeds");
    }
    text
}
