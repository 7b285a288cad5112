//! Fusion.

mod segment;

use kenaz_ir::{Builder, Program, Stage};

/// What fusion may do, and how it chooses.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FusionOptions {}

impl FusionOptions {
    /// Makes each combinator a kernel of its own, and stores every array.
    pub fn store_everything() -> Self {
        Self {}
    }
}

pub(crate) fn fuse(program: Program, _options: &FusionOptions) -> Program {
    Builder::rewrite(program, Stage::Segmented, |builder, _, mut body| {
        segment::segment(builder, &mut body);
        body
    })
}
