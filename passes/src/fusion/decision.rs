//! The record of what fusion did, and of why it did no more.

use std::fmt;

use kenaz_ir::Span;

use super::Rule;

/// What became of one rule at one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// Where the user wrote the operation.
    pub span: Span,
    /// The rule that was considered.
    pub rule: Rule,
    /// Why it did not apply, or `None` if it did.
    pub refusal: Option<Refusal>,
}

/// Why a rule did not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// The options disable the rule.
    Disabled,
    /// The array is a result, a loop's state, a destination or an argument.
    UsedWhole,
    /// Lines must be printed once each, in order.
    Prints,
    /// A foreign function must be called exactly once for each element.
    CallsForeign,
    /// No reader would run the assertion for every element in time.
    Asserts,
    /// The code would be copied too often or nested too deeply.
    TooLarge,
    /// The read would move past an update of what it reads, which would then need a copy.
    CrossesUpdate,
    /// The cost model prefers the stored array.
    Costlier,
    /// A random extraction chose otherwise.
    Chance,
    /// The operation needs a finished result of the previous kernel over its space.
    Depends,
    /// The kernel is full.
    KernelFull,
    /// Something needs the places of the kept elements.
    NeedsPositions,
    /// A size differs between the rows of a nest, so their values make no regular array.
    Irregular,
    /// The bound of a loop or the condition of a branch differs between the rows of a nest.
    Varies,
    /// The operator of a fold of rows does not keep their columns apart.
    NotElementwise,
    /// The points of the map do not share what a fold inside it reads.
    NothingShared,
    /// At every size, a version that is kept is about as fast.
    NoGain,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: `{}` ", self.span, self.rule.name())?;
        match self.refusal {
            None => f.write_str("applied"),
            Some(refusal) => write!(f, "refused: {refusal}"),
        }
    }
}

impl Refusal {
    /// Its name as the cause of a remark, and a clause for people.
    pub(super) fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Disabled => ("disabled", "the rule is disabled"),
            Self::UsedWhole => ("used_whole", "the array is needed whole"),
            Self::Prints => ("prints", "it prints"),
            Self::CallsForeign => ("calls_foreign", "it must call a foreign function once for each element"),
            Self::Asserts => ("asserts", "no reader would run its assertion for every element"),
            Self::TooLarge => ("too_large", "the code would grow too large"),
            Self::CrossesUpdate => ("crosses_update", "an update of what it reads would need a copy"),
            Self::Costlier => ("costlier", "storing the array is cheaper"),
            Self::Chance => ("chance", "the extraction is random"),
            Self::Depends => ("depends", "it needs a finished result of an earlier kernel"),
            Self::KernelFull => ("kernel_full", "the kernel is full"),
            Self::NeedsPositions => ("needs_positions", "the places of the kept elements are needed"),
            Self::Irregular => ("irregular", "a size differs from row to row"),
            Self::Varies => ("varies", "its bound or its condition differs from row to row"),
            Self::NotElementwise => ("not_elementwise", "the operator does not work element by element"),
            Self::NothingShared => ("nothing_shared", "the points do not share what a fold reads"),
            Self::NoGain => ("no_gain", "another version is about as fast at every size"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.wording().1)
    }
}
