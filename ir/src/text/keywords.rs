//! The words for stages, operations and their variants.

use crate::{Direction, Inclusion, Linkage, Op, Stage};

impl Stage {
    /// Every stage, in the order of the pipeline.
    pub const ALL: &[Self] = &[Self::Source, Self::Checked, Self::Segmented, Self::Memory];

    /// The name in the text format.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Checked => "checked",
            Self::Segmented => "segmented",
            Self::Memory => "memory",
        }
    }
}

impl Op {
    /// The [`name`](Self::name) of every operation that is not a [`ScalarOp`](crate::ScalarOp).
    pub const NAMES: &[&str] = &[
        "constant",
        "unspecified",
        "index",
        "reshape",
        "update",
        "update_slice",
        "map",
        "reduce",
        "reduce_segments",
        "scan",
        "filter",
        "scatter",
        "seg_map",
        "seg_red",
        "seg_red_segments",
        "seg_scan",
        "seg_filter",
        "seg_hist",
        "cmp_size_le",
        "if",
        "for",
        "while",
        "call",
        "check",
        "print",
        "copy",
        "lend",
        "own",
        "adopt",
        "free",
    ];

    /// The word that the operation starts with in the text format.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Scalar(op, _) => op.name(),
            Self::Constant(_) => "constant",
            Self::Unspecified(_) => "unspecified",
            Self::Index { .. } => "index",
            Self::Reshape { .. } => "reshape",
            Self::Update { .. } => "update",
            Self::UpdateSlice { .. } => "update_slice",
            Self::Map(_) => "map",
            Self::Reduce { .. } => "reduce",
            Self::ReduceSegments { .. } => "reduce_segments",
            Self::Scan { .. } => "scan",
            Self::Filter { .. } => "filter",
            Self::Scatter { .. } => "scatter",
            Self::Seg(seg) => seg.kind.name(),
            Self::CmpSizeLe { .. } => "cmp_size_le",
            Self::If { .. } => "if",
            Self::For { .. } => "for",
            Self::While { .. } => "while",
            Self::Call { .. } => "call",
            Self::Check(_) => "check",
            Self::Print { .. } => "print",
            Self::Copy(_) => "copy",
            Self::Lend(_) => "lend",
            Self::Own(_) => "own",
            Self::Adopt(_) => "adopt",
            Self::Free(_) => "free",
        }
    }
}

pub(super) fn linkage_word(linkage: Linkage) -> &'static str {
    match linkage {
        Linkage::Inline => "inline",
        Linkage::Host => "host",
        Linkage::Foreign => "foreign",
    }
}

pub(super) fn direction_word(direction: Direction) -> &'static str {
    match direction {
        Direction::FromLeft => "left",
        Direction::FromRight => "right",
    }
}

pub(super) fn inclusion_word(inclusion: Inclusion) -> &'static str {
    match inclusion {
        Inclusion::Inclusive => "inclusive",
        Inclusion::Exclusive => "exclusive",
    }
}
