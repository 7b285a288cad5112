//! Where to cut. Sizes are counted in the nodes of expressions, of which a statement has about four.

use kenaz_imp::{Block, Builder, Expr, Instr, Part, Stmt};

use crate::CpuTarget;

/// The most blocks around a statement, and the most operations around a value. Clang allows 256 brackets.
pub(super) const DEEPEST: usize = 48;

/// A part of a block.
pub(super) enum Piece<'a> {
    /// Statements that become a function.
    Run(Block<'a>),
    /// A branch, a loop without state or a turn, with the pieces of each of its blocks.
    Control { stmt: Stmt<'a>, blocks: Vec<Vec<Piece<'a>>>, has_turn: bool },
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The largest function or kernel that is left whole. Tuned kernels of ordinary programs are smaller.
    function: usize,
    /// The largest branch or loop that is left whole in one that is split. A cut costs time in each iteration.
    statement: usize,
    /// The size of a run. GCC's time for each statement is least at a few hundred of them.
    run: usize,
    /// The most uses that a launch lists.
    pub(super) uses: usize,
}

impl Limits {
    pub(super) fn of(target: &CpuTarget) -> Self {
        let function = target.function_nodes;
        Self {
            function,
            statement: function / 3,
            run: (function / 8).min(1500),
            uses: (function / 32).min(375),
        }
    }

    pub(super) fn is_huge(self, block: Block) -> bool {
        let Bulk { nodes, depth, operations, .. } = Bulk::of_block(block);
        nodes > self.function || depth.max(operations) > DEEPEST
    }

    /// The loops of `block` must have no state of their own.
    pub(super) fn pieces<'a>(self, b: &Builder<'a>, block: Block<'a>) -> Vec<Piece<'a>> {
        let mut cutter = Cutter { b, limits: self, pieces: Vec::new(), run: Vec::new(), nodes: 0 };
        block.iter().for_each(|&stmt| cutter.add(stmt));
        cutter.end_run();
        cutter.pieces
    }
}

struct Cutter<'a, 'b> {
    b: &'b Builder<'a>,
    limits: Limits,
    pieces: Vec<Piece<'a>>,
    run: Vec<Stmt<'a>>,
    /// The size of `run`.
    nodes: usize,
}

impl<'a> Cutter<'a, '_> {
    fn add(&mut self, stmt: Stmt<'a>) {
        let Bulk { nodes, depth, has_turn, .. } = Bulk::of(stmt.instr);
        if depth == 0 || (nodes <= self.limits.statement && depth <= DEEPEST && !has_turn) {
            if self.nodes + nodes > self.limits.run {
                self.end_run();
            }
            self.run.push(stmt);
            self.nodes += nodes;
            return;
        }
        self.end_run();
        let mut blocks = Vec::new();
        stmt.instr.for_each_part(|part| {
            if let Part::Block(block) = part {
                blocks.push(self.limits.pieces(self.b, block));
            }
        });
        self.pieces.push(Piece::Control { stmt, blocks, has_turn });
    }

    fn end_run(&mut self) {
        if !self.run.is_empty() {
            self.pieces.push(Piece::Run(self.b.slice(&self.run)));
            self.run.clear();
            self.nodes = 0;
        }
    }
}

/// What some code amounts to in its own function, and so without the kernels that it launches.
#[derive(Clone, Copy, Default)]
struct Bulk {
    nodes: usize,
    /// The most blocks around a statement.
    depth: usize,
    /// The most operations around a value.
    operations: usize,
    /// Only a kernel itself can take its turn.
    has_turn: bool,
}

impl Bulk {
    fn of(instr: Instr) -> Self {
        let kernel = instr.kernel();
        let nodes = 1 + kernel.map_or(0, |kernel| kernel.uses.len());
        let mut bulk = Self { nodes, has_turn: matches!(instr, Instr::InTurn(_)), ..Self::default() };
        instr.for_each_part(|part| match part {
            Part::Expr(expr) => bulk.add(expr, 0),
            Part::Block(block) if kernel.is_none() => {
                let inner = Self::of_block(block);
                bulk = bulk.and(Self { depth: inner.depth + 1, ..inner });
            }
            Part::Block(_) | Part::Declares(_) | Part::Assigns(_) => {}
        });
        bulk
    }

    fn add(&mut self, expr: Expr, around: usize) {
        (self.nodes, self.operations) = (self.nodes + 1, self.operations.max(around));
        match expr {
            Expr::Load(_, &index) | Expr::Offset(_, &index) => self.add(index, around + 1),
            Expr::Op(_, _, operands) | Expr::Vector(_, _, operands) => {
                operands.iter().for_each(|&operand| self.add(operand, around + 1));
            }
            _ => {}
        }
    }

    fn of_block(block: Block) -> Self {
        block.iter().fold(Self::default(), |bulk, stmt| bulk.and(Self::of(stmt.instr)))
    }

    fn and(self, other: Self) -> Self {
        Self {
            nodes: self.nodes + other.nodes,
            depth: self.depth.max(other.depth),
            operations: self.operations.max(other.operations),
            has_turn: self.has_turn || other.has_turn,
        }
    }
}
