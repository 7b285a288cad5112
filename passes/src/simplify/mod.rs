//! The simplifier.

use kenaz_ir::Program;

pub(crate) fn simplify(program: Program) -> Program {
    program
}
pub(crate) fn prune(program: Program) -> Program {
    program
}
