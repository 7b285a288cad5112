//! The memory stage.

use kenaz_ir::Program;

pub(crate) fn place(program: Program, _donated: usize) -> Program {
    program
}
