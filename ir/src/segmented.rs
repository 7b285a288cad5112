//! Segmented operations: what fusion turns the array combinators into.

use crate::{Atom, Body, Conflict, Monoid, ScanKind, Scatter, Type, VarId};

/// A body that runs at every point of an index space, and what becomes of its results.
#[derive(Clone, Debug)]
pub struct SegOp {
    /// The extent of each axis, outermost first. Only `Map` and `Hist` may have more than one.
    pub space: Vec<Atom>,
    /// The type of each result of the body, in sizes that are bound outside it.
    pub elements: Vec<Type>,
    /// From an index for each axis to the values that `kind` describes.
    pub body: Body,
    /// What becomes of them.
    pub kind: SegKind,
}

impl SegOp {
    /// Whether it is a map whose arrays are kept in tiles for the stencils that read them.
    pub fn is_local(&self) -> bool {
        matches!(self.kind, SegKind::Map(Schedule::Local))
    }
}

/// What a [`SegOp`] does with the results of its body.
#[derive(Clone, Debug)]
pub enum SegKind {
    /// `SegMap`: each is stored in an array over the space.
    Map(Schedule),
    /// `SegRed`: the first ones are folded by these monoids, in turn, and the rest are stored as by
    /// `Map`. The operation gives the folds, then the arrays.
    Red(Vec<Monoid>),
    /// `SegRed` over irregular segments: all are folded as by
    /// [`Op::ReduceSegments`](crate::Op::ReduceSegments). The body runs at every index, even one
    /// outside all segments.
    RedSegments {
        /// A vector of `count + 1` integers, whose values the operation tests.
        offsets: VarId,
        /// The number of segments.
        count: Atom,
        /// How elements combine.
        monoid: Monoid,
    },
    /// `SegScan`: the first ones are scanned. The operation gives their total, then an array for
    /// each result of `after`.
    Scan {
        /// How elements combine.
        monoid: Monoid,
        /// Which partial folds `after` sees.
        kind: ScanKind,
        /// From the index, the partial fold and the body's remaining results to the values stored.
        after: Body,
        /// The type of each result of `after`, in sizes that are bound outside it.
        outputs: Vec<Type>,
    },
    /// `SegFilter`: the first is a `bool` that says whether the rest are kept. The operation gives
    /// the number kept, then the arrays.
    Filter,
    /// `SegHist`: the first [`depth`](Scatter::depth) are an index, and the rest are written there,
    /// one to each destination. The operation gives the new destinations.
    Hist(Scatter),
}

/// How the points of a `SegMap` are given to the machine. It never changes what the map means. A
/// back end follows it where the body has the shape that it needs, and otherwise takes `Thread`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schedule {
    /// Each point is a thread of a GPU or a vector lane of a CPU. What is nested runs sequentially.
    #[default]
    Thread,
    /// Each point is a workgroup or a cache tile, whose threads or lanes run the nested operations.
    /// Their arrays stay in local memory.
    Group,
    /// The map and the one operation inside it are shared out as one flat index space.
    Flat,
    /// The map is around a fold, and blocks of points share what the fold reads.
    Tiled,
    /// The array need not be stored whole. It is computed in rows or tiles, along with the maps that
    /// follow and read it.
    Local,
}

impl Schedule {
    /// Every schedule.
    pub const ALL: &[Self] = &[Self::Thread, Self::Group, Self::Flat, Self::Tiled, Self::Local];

    /// The name in printed code.
    pub fn name(self) -> &'static str {
        match self {
            Self::Thread => "thread",
            Self::Group => "group",
            Self::Flat => "flat",
            Self::Tiled => "tiled",
            Self::Local => "local",
        }
    }
}

/// A size at which one version of some code gives way to another. It may be tuned.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Threshold {
    /// Thresholds of one name are one threshold, and have one default.
    pub name: String,
    /// Its value unless it is set, and always in the interpreter.
    pub default: i64,
}

impl SegKind {
    /// The monoids that the operation folds with.
    pub fn monoids(&self) -> &[Monoid] {
        match self {
            Self::Red(monoids) => monoids,
            Self::RedSegments { monoid, .. }
            | Self::Scan { monoid, .. }
            | Self::Hist(Scatter { conflict: Conflict::Combine(monoid), .. }) => std::slice::from_ref(monoid),
            Self::Map(_) | Self::Filter | Self::Hist(_) => &[],
        }
    }

    /// The operation's name in printed code.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Map(_) => "seg_map",
            Self::Red(_) => "seg_red",
            Self::RedSegments { .. } => "seg_red_segments",
            Self::Scan { .. } => "seg_scan",
            Self::Filter => "seg_filter",
            Self::Hist(_) => "seg_hist",
        }
    }
}
