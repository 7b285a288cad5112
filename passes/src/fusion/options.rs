//! The rules of fusion, and the options that select them.

use std::str::FromStr;

/// What fusion may do, and how it chooses.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FusionOptions {
    /// The rules that must not apply.
    pub disabled: Vec<Rule>,
    /// If set, extraction ignores costs and picks legal forms at random from this seed. That tests
    /// plans that the cost model would never choose.
    pub seed: Option<u64>,
}

impl FusionOptions {
    /// Makes each combinator a kernel of its own, and stores every array.
    pub fn store_everything() -> Self {
        Self { disabled: Rule::ALL.to_vec(), seed: None }
    }

    pub(super) fn allows(&self, rule: Rule) -> bool {
        !self.disabled.contains(&rule)
    }
}

/// An optimisation that can be disabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// Computes the elements of a map where they are read.
    Inline,
    /// Keeps a few rows or a tile of a map that stencils read, and not the whole array.
    Local,
    /// Reads through rows and reshapes, to the array beneath.
    Views,
    /// Merges maps and reductions over one space into one kernel.
    Horizontal,
    /// Runs a map of a scan's result inside the scan.
    ScanMap,
    /// Turns a scan whose total alone is used into a reduction.
    ScanTotal,
    /// Lets the readers of a filter skip the dropped elements, so that none are compacted.
    Filter,
}

impl Rule {
    /// Every rule.
    pub const ALL: &[Self] = &[
        Self::Inline,
        Self::Local,
        Self::Views,
        Self::Horizontal,
        Self::ScanMap,
        Self::ScanTotal,
        Self::Filter,
    ];

    /// The name that [`FromStr`] reads.
    pub fn name(self) -> &'static str {
        match self {
            Self::Inline => "inline",
            Self::Local => "local",
            Self::Views => "views",
            Self::Horizontal => "horizontal",
            Self::ScanMap => "scan_map",
            Self::ScanTotal => "scan_total",
            Self::Filter => "filter",
        }
    }
}

/// No fusion rule has this name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no fusion rule `{0}`; the rules are {names}", names = Rule::ALL.iter().map(|rule| rule.name()).collect::<Vec<_>>().join(", "))]
pub struct UnknownRule(String);

impl FromStr for Rule {
    type Err = UnknownRule;

    fn from_str(name: &str) -> Result<Self, UnknownRule> {
        Self::ALL.iter().copied().find(|rule| rule.name() == name).ok_or_else(|| UnknownRule(name.to_owned()))
    }
}
