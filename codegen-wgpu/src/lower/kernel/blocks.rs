//! The blocks that a kernel's body allocates, and how many of each a thread holds at once.

use kenaz_imp::{Block, Expr, Instr, Part, Type, Var};
use rustc_hash::{FxHashMap, FxHashSet};

/// An `Allocate`.
pub(super) struct Allocation<'a> {
    pub(super) memory: Var,
    pub(super) shape: &'a [Expr<'a>],
    /// The loops around it, as positions in [`Survey::carriers`].
    loops: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Survey<'a> {
    pub(super) allocations: Vec<Allocation<'a>>,
    /// The value of each variable that never changes.
    pub(super) values: FxHashMap<Var, Expr<'a>>,
    /// The end of the loop that each index belongs to.
    pub(super) ends: FxHashMap<Var, Expr<'a>>,
    /// The variables that each address is copied to.
    copied_to: FxHashMap<Var, Vec<Var>>,
    /// For each loop, the outer address variables that it assigns.
    carriers: Vec<FxHashSet<Var>>,
    /// The number of loops around each address variable.
    depths: FxHashMap<Var, usize>,
    open_loops: Vec<usize>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(body: Block<'a>) -> Self {
        let mut survey = Self::default();
        survey.block(body);
        survey
    }

    /// The variables that may hold the address of an allocation's block.
    pub(super) fn holders(&self, allocation: &Allocation) -> FxHashSet<Var> {
        let (mut holders, mut pending) = (FxHashSet::default(), vec![allocation.memory]);
        while let Some(holder) = pending.pop() {
            if holders.insert(holder) {
                pending.extend(self.copied_to.get(&holder).into_iter().flatten());
            }
        }
        holders
    }

    /// A bound on an allocation's blocks that are live at once. Each but the newest was made in an
    /// earlier iteration of some loop, and so was in one of that loop's carriers when this one began.
    pub(super) fn most_live(&self, allocation: &Allocation, holders: &FxHashSet<Var>) -> i64 {
        let carried = allocation.loops.iter().map(|&open| self.carriers[open].intersection(holders).count());
        1 + carried.sum::<usize>() as i64
    }

    fn block(&mut self, block: Block<'a>) {
        for stmt in block {
            match stmt.instr {
                Instr::Let(var, value) => {
                    self.values.insert(var, value);
                    self.copy(var, value);
                }
                Instr::Declare(var, first) => self.declare(var, first),
                Instr::Assign(var @ Var { ty: Type::Memory(_), .. }, value) => {
                    self.copy(var, value);
                    for &open in &self.open_loops[self.depths[&var]..] {
                        self.carriers[open].insert(var);
                    }
                }
                Instr::Allocate { memory, shape, .. } => {
                    self.allocations.push(Allocation { memory, shape, loops: self.open_loops.clone() });
                }
                Instr::For { index, end, body, .. } => {
                    self.ends.insert(index, end);
                    self.repeated(&[body]);
                }
                Instr::While { state, head, body, .. } => {
                    state.iter().for_each(|&(var, first)| self.declare(var, first));
                    self.repeated(&[head, body]);
                }
                instr => instr.for_each_part(|part| {
                    if let Part::Block(nested) = part {
                        self.block(nested);
                    }
                }),
            }
        }
    }

    fn repeated(&mut self, blocks: &[Block<'a>]) {
        self.open_loops.push(self.carriers.len());
        self.carriers.push(FxHashSet::default());
        blocks.iter().for_each(|block| self.block(block));
        self.open_loops.pop();
    }

    fn declare(&mut self, var: Var, first: Expr<'a>) {
        self.depths.insert(var, self.open_loops.len());
        self.copy(var, first);
    }

    /// An address with an offset is a view, which never outlives the holder of its block.
    fn copy(&mut self, to: Var, value: Expr<'a>) {
        if let Expr::Var(from @ Var { ty: Type::Memory(_), .. }) = value {
            self.copied_to.entry(from).or_default().push(to);
        }
    }
}
