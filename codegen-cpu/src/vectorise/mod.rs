//! The vectoriser.

use kenaz_imp::{Bump, Program};

use crate::CpuTarget;

/// Turns each block of lanes into vector code.
pub fn vectorise<'a>(_arena: &'a Bump, _program: &Program<'a>, _target: &CpuTarget) -> Program<'a> {
    unimplemented!()
}
