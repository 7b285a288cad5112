//! Which addresses may lie in one block of memory.

use kenaz_imp::{Block, Expr, Instr, Program, Type, Var, for_each_stmt};
use petgraph::unionfind::UnionFind;

/// A partition of the variables, in which an address shares a class with any that it is made from.
pub(super) struct Aliases(UnionFind<u32>);

impl Aliases {
    pub(super) fn in_program(program: &Program) -> Self {
        let mut aliases = Self(UnionFind::new(program.var_count as usize));
        for function in &program.functions {
            // A caller may pass one array twice.
            for pair in function.params.windows(2) {
                aliases.0.union(pair[0].id, pair[1].id);
            }
            aliases.join(function.body);
        }
        aliases
    }

    /// The partition that one block alone gives rise to.
    pub(super) fn in_block(block: Block, var_count: u32) -> Self {
        let mut aliases = Self(UnionFind::new(var_count as usize));
        aliases.join(block);
        aliases
    }

    pub(super) fn class(&self, memory: Var) -> u32 {
        self.0.find(memory.id)
    }

    fn join(&mut self, block: Block) {
        for_each_definition(block, |var, value| {
            if let (Type::Memory(_), Expr::Var(source) | Expr::Offset(source, _)) = (var.ty, value) {
                self.0.union(var.id, source.id);
            }
        });
    }
}

/// Visits each expression that a variable is given, at any depth and in order.
pub(super) fn for_each_definition<'a>(block: Block<'a>, mut f: impl FnMut(Var, Expr<'a>)) {
    for_each_stmt(block, &mut |stmt| match stmt.instr {
        Instr::Let(var, value) | Instr::Declare(var, value) | Instr::Assign(var, value) => f(var, value),
        Instr::While { state, .. } => state.iter().for_each(|&(var, first)| f(var, first)),
        _ => {}
    });
}
