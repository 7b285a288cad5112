//! Elects the winners of scatters.

use kenaz_ir::Program;

pub(crate) fn elect_winners(program: Program) -> Program {
    program
}
