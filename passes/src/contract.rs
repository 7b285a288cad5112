//! Picks multiply-adds.

use kenaz_ir::Program;

pub(crate) fn contract(program: Program) -> Program {
    program
}
