//! Exposes checks.

use kenaz_ir::Program;

pub(crate) fn expose_checks(program: Program) -> Program {
    program
}
