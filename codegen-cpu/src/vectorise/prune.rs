//! Drops the variables of a block on which no effect depends, and the branches that this empties.

use kenaz_imp::{Block, Builder, Expr, Instr, Rewrite, Var, for_each_stmt, free_vars};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn prune<'a>(b: &Builder<'a>, block: Block<'a>) -> Block<'a> {
    let mut sources = FxHashMap::<Var, Vec<Var>>::default();
    let mut pending = free_vars(block);
    for_each_stmt(block, &mut |stmt| {
        let reader = match defined(stmt.instr) {
            Some(var) => sources.entry(var).or_default(),
            None => &mut pending,
        };
        stmt.instr.for_each_expr(|expr| expr.for_each_var(&mut |var| reader.push(var)));
    });
    let mut needed = FxHashSet::default();
    while let Some(var) = pending.pop() {
        needed.insert(var);
        pending.extend(sources.remove(&var).unwrap_or_default());
    }
    Sweep { b, needed }.block(block)
}

/// The variable that an instruction does nothing but define.
fn defined(instr: Instr) -> Option<Var> {
    match instr {
        Instr::Let(var, _) | Instr::Declare(var, _) | Instr::Assign(var, _) | Instr::Scratch(var, _) => {
            Some(var)
        }
        _ => None,
    }
}

struct Sweep<'a, 'b> {
    b: &'b Builder<'a>,
    needed: FxHashSet<Var>,
}

impl<'a> Rewrite<'a> for Sweep<'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        match self.parts_of(instr) {
            Instr::If { yes: [], no: [], .. } | Instr::For { body: [], .. } => {}
            instr if defined(instr).is_some_and(|var| !self.needed.contains(&var)) => {}
            instr => self.b.emit(instr),
        }
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        expr
    }
}
