//! Segmented operations as chunked loops.

use kenaz_imp::{Bump, Program};
use kenaz_ir::Verified;

use crate::CpuTarget;

/// Lowers a memory-stage program to ImpCode whose kernels run in lanes.
pub fn lower<'a>(_arena: &'a Bump, _program: Verified, _target: &CpuTarget) -> Program<'a> {
    unimplemented!()
}
