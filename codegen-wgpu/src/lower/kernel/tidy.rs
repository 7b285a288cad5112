//! Drops the values that a kernel never uses, and reads each [cell](Cells) once, at the start.
//!
//! A kernel that wants only some results of a body would otherwise load and bind the others'
//! arrays. And because reads of cells come first, its writes to them take effect together.

use indexmap::IndexMap;
use kenaz_imp::{Block, Builder, Expr, Instr, Rewrite, Stmt, Var};
use rustc_hash::FxHashSet;

use crate::lower::host::Cells;

pub(super) fn tidy<'a>(b: &Builder<'a>, cells: &Cells, body: Block<'a>) -> Block<'a> {
    let mut tidier = Tidier { b, cells, reads: IndexMap::new(), used: FxHashSet::default() };
    let body = tidier.block(body);
    b.block(|| {
        tidier.reads.iter().for_each(|(&read, &var)| b.emit(Instr::Let(var, read)));
        b.splice(body);
    })
}

/// Walks backwards, and so meets each use before its declaration.
struct Tidier<'t, 'a> {
    b: &'t Builder<'a>,
    cells: &'t Cells,
    reads: IndexMap<Expr<'a>, Var>,
    used: FxHashSet<Var>,
}

impl<'a> Rewrite<'a> for Tidier<'_, 'a> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn block(&mut self, block: Block<'a>) -> Block<'a> {
        let mut kept = Vec::new();
        for &Stmt { instr, span } in block.iter().rev() {
            let instr = match instr {
                Instr::Let(var, _) if !self.used.contains(&var) => continue,
                Instr::While { state, head, test, body } => {
                    let (body, test, head) = (self.block(body), self.expr(test), self.block(head));
                    let state: Vec<_> = state.iter().map(|&(var, first)| (var, self.expr(first))).collect();
                    Instr::While { state: self.b.slice(&state), head, test, body }
                }
                _ => self.parts_of(instr),
            };
            kept.push(Stmt { instr, span });
        }
        kept.reverse();
        self.b.slice(&kept)
    }

    fn var(&mut self, var: Var) -> Var {
        self.used.insert(var);
        var
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        if self.cells.is_read(expr) {
            return (*self.reads.entry(expr).or_insert_with(|| self.b.var(expr.ty()))).into();
        }
        self.operands_of(expr)
    }
}
