//! The device memory that holds the scalars of host code.
//!
//! No function is recursive and the queue keeps its order, so each scalar has one fixed cell. Its
//! value as an operand is a load of that cell. In a kernel that is cheap, and on the host it waits.

use std::cell::RefCell;

use indexmap::IndexMap;
use kenaz_imp::lower::Lowering;
use kenaz_imp::{Builder, Contents, Expr, Instr, Type, Var};
use kenaz_ir::{Prim, VarId};
use rustc_hash::FxHashMap;

/// The cells of the function that is being lowered.
#[derive(Default)]
pub(in crate::lower) struct Cells {
    /// A block for each type, with its number of cells.
    blocks: RefCell<IndexMap<Prim, (Var, i64)>>,
    assigned: RefCell<FxHashMap<VarId, Cell>>,
}

#[derive(Clone, Copy)]
pub(in crate::lower) struct Cell {
    block: Var,
    index: i64,
}

impl Cells {
    /// Emits the code that `fill` builds, between the allocation and the freeing of its cells.
    pub(super) fn around(&self, b: &Builder, fill: impl FnOnce()) {
        let code = b.block(fill);
        let blocks = self.blocks.take();
        for (&prim, &(block, count)) in &blocks {
            b.emit(Instr::Let(block, b.allocate(prim, &[count.into()], Contents::Unspecified, None).into()));
        }
        b.splice(code);
        blocks.values().for_each(|&(block, _)| b.emit(Instr::Free(block.into())));
    }

    /// The cell of a scalar variable.
    pub(in crate::lower) fn of(&self, cx: &Lowering, var: VarId) -> Cell {
        *self.assigned.borrow_mut().entry(var).or_insert_with(|| {
            let (prim, mut blocks) = (cx.program.vars.prim(var), self.blocks.borrow_mut());
            let (block, count) = blocks.entry(prim).or_insert_with(|| (cx.b.var(Type::Memory(prim)), 0));
            *count += 1;
            Cell { block: *block, index: *count - 1 }
        })
    }

    /// The cell of a variable, if it has been given one.
    pub(in crate::lower) fn reserved(&self, var: VarId) -> Option<Cell> {
        self.assigned.borrow().get(&var).copied()
    }

    /// Whether an expression is the [value](Cell::value) of a cell.
    pub(in crate::lower) fn is_read(&self, expr: Expr) -> bool {
        let Expr::Load(memory, _) = expr else { return false };
        self.blocks.borrow().get(&memory.ty.prim()).is_some_and(|&(block, _)| block == memory)
    }
}

impl Cell {
    pub(in crate::lower) fn value<'a>(self, b: &Builder<'a>) -> Expr<'a> {
        b.load(self.block, self.index)
    }

    pub(in crate::lower) fn set<'a>(self, b: &Builder<'a>, value: Expr<'a>) {
        b.store(self.block, self.index, value);
    }
}
