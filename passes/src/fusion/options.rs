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
    /// The kind of machine whose prices decide. Any choice runs on either kind.
    pub target: TargetKind,
    /// If set, each nest that can take this version has no other, whatever it costs. Any other
    /// takes `Thread`, or is distributed if this is `Tiled`, so that its pieces may be.
    pub version: Option<Version>,
    /// Whether each nest keeps every version that it can take, so that one compilation serves to try
    /// them all. One named `flat` then runs from `nest0.flat` rows on, which by default is never.
    pub all_versions: bool,
}

impl FusionOptions {
    /// Makes each combinator a kernel of its own, and stores every array.
    pub fn store_everything() -> Self {
        Self { disabled: Rule::ALL.to_vec(), ..Self::default() }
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
    /// Runs each row of a nest in one thread or lane. Without it, that is only the last resort.
    Sequentialise,
    /// Runs each row of a nest in one workgroup or cache tile.
    Group,
    /// Cuts a nest into perfect ones, each over a flat index space.
    Fission,
    /// Moves a map inside a loop or a branch, and a fold inside the map that is its operator.
    Interchange,
    /// Lets blocks of a map's points share what its fold reads.
    Tile,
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
        Self::Sequentialise,
        Self::Group,
        Self::Fission,
        Self::Interchange,
        Self::Tile,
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
            Self::Sequentialise => "sequentialise",
            Self::Group => "group",
            Self::Fission => "fission",
            Self::Interchange => "interchange",
            Self::Tile => "tile",
        }
    }
}

/// A kind of machine, each with its own cost model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TargetKind {
    /// Cores with caches and vector lanes.
    #[default]
    Cpu,
    /// Workgroups with local memory.
    Gpu,
}

impl TargetKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Cpu, Self::Gpu];

    /// The name in pass tests.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
        }
    }
}

/// A way to run a *nest*: a kernel with maps, folds or scans inside it. Each point of the kernel is
/// a *row*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Version {
    /// Each row has a thread or a vector lane.
    Thread,
    /// Each row has a workgroup or a cache tile, which holds its intermediate arrays.
    Group,
    /// The nest is distributed into perfect ones, and all their elements are shared out.
    Flat,
    /// Blocks of rows share what the fold inside them reads.
    Tiled,
}

impl Version {
    /// Every version.
    pub const ALL: &[Self] = &[Self::Thread, Self::Group, Self::Flat, Self::Tiled];

    /// The name in pass tests.
    pub fn name(self) -> &'static str {
        match self {
            Self::Thread => "thread",
            Self::Group => "group",
            Self::Flat => "flat",
            Self::Tiled => "tiled",
        }
    }

    /// The rule that decisions about it name.
    pub fn rule(self) -> Rule {
        match self {
            Self::Thread => Rule::Sequentialise,
            Self::Group => Rule::Group,
            Self::Flat => Rule::Fission,
            Self::Tiled => Rule::Tile,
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
