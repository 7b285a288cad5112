//! Inlines calls.

use kenaz_ir::Program;

pub(crate) fn inline(program: Program, _implemented: &[String]) -> Program {
    program
}
