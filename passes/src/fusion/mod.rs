//! Fusion.

use kenaz_ir::Program;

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
    program
}
