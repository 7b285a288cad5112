//! What must be known of a block of lanes before its first statement is translated, because a loop
//! carries it backwards.

use kenaz_imp::{Block, Expr, Instr, LaneOp, Type, Var, for_each_stmt, free_vars};
use kenaz_ir::{Prim, ScalarOp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::aliases::{Aliases, for_each_definition};

pub(super) struct Facts {
    /// The variables that active lanes may disagree on.
    varying: FxHashSet<Node>,
    assigned: FxHashSet<Var>,
    /// The floats declared in the block that are never NaN.
    numbers: FxHashSet<Var>,
    /// The addresses whose every value is at some distance from one unchanging outer address.
    anchored: FxHashSet<Var>,
}

impl Facts {
    pub(super) fn of(lane: Var, body: Block, var_count: u32) -> Self {
        let mut graph = Influences::default();
        graph.block(body);
        let assigned = assigned_in(body);
        let anchored = anchored(body, &assigned, var_count);
        Self { varying: graph.reached_from(Node::Var(lane)), assigned, numbers: numbers(body), anchored }
    }

    pub(super) fn varies(&self, expr: Expr) -> bool {
        let mut varies = false;
        for_each_influence(expr, &mut |node| varies |= self.varying.contains(&node));
        varies
    }

    pub(super) fn is_assigned(&self, var: Var) -> bool {
        self.assigned.contains(&var)
    }

    pub(super) fn is_anchored(&self, memory: Var) -> bool {
        self.anchored.contains(&memory)
    }

    pub(super) fn is_number(&self, expr: Expr) -> bool {
        is_number(expr, &self.numbers)
    }

    /// The width that most comparisons and selections in some blocks have, and so the best for
    /// the masks that they keep in variables. Indices do not count: they are seldom in registers.
    pub(super) fn mask_bits(&self, blocks: &[Block], test: Option<Expr>) -> Option<u32> {
        let mut votes = [0; 4];
        let mut vote = |expr: Expr| {
            expr.for_each_node(&mut |node| match node {
                Expr::Op(op, _, &[.., operand]) if op.is_comparison() || op == ScalarOp::Select => {
                    let prim = operand.ty().prim();
                    if !matches!(prim, Prim::Bool | Prim::I64) && self.varies(node) {
                        votes[prim.bytes().ilog2() as usize] += 1;
                    }
                }
                _ => {}
            });
        };
        test.into_iter().for_each(&mut vote);
        blocks.iter().for_each(|block| for_each_expr(block, &mut vote));
        (0..4).filter(|&size| votes[size] > 0).max_by_key(|&size| votes[size]).map(|size| 8 << size)
    }
}

/// Whether no lane that enters a block comes out of it.
pub(super) fn fails(block: Block) -> bool {
    matches!(block.last().map(|stmt| stmt.instr), Some(Instr::Fail(..)))
}

pub(super) fn assigned_in(block: Block) -> FxHashSet<Var> {
    let mut assigned = FxHashSet::default();
    for_each_stmt(block, &mut |stmt| {
        if let Instr::Assign(var, _) = stmt.instr {
            assigned.insert(var);
        }
    });
    assigned
}

/// Visits the outermost expressions of the statements at any depth.
pub(super) fn for_each_expr<'a>(block: Block<'a>, f: &mut impl FnMut(Expr<'a>)) {
    for_each_stmt(block, &mut |stmt| stmt.instr.for_each_expr(&mut *f));
}

/// Something that lanes may disagree on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Var(Var),
    /// Whether to enter a branch, or to stay in a loop.
    Decision(usize),
    /// The result of any shuffle.
    Shuffle,
}

/// A graph along whose edges disagreement spreads.
#[derive(Default)]
struct Influences {
    edges: FxHashMap<Node, Vec<Node>>,
    /// The decisions around the statement in hand, outermost first.
    around: Vec<Node>,
    /// How many decisions were around each variable's declaration.
    depths: FxHashMap<Var, usize>,
    decisions: usize,
}

impl Influences {
    fn block(&mut self, block: Block) {
        for stmt in block {
            match stmt.instr {
                Instr::Let(var, value) | Instr::Declare(var, value) => self.declare(var, value),
                Instr::Assign(var, value) => {
                    // Lanes agree on a variable from outside the block, by its rules.
                    let Some(&depth) = self.depths.get(&var) else { continue };
                    self.flow(value, Node::Var(var));
                    for &decision in &self.around[depth..] {
                        self.edges.entry(decision).or_default().push(Node::Var(var));
                    }
                }
                Instr::If { test, yes, no } => {
                    // Every lane that goes on took the side that does not fail.
                    let (first, second) = if fails(yes) || !fails(no) { (yes, no) } else { (no, yes) };
                    self.decided(&[test], |graph| graph.block(first));
                    if fails(first) {
                        self.block(second)
                    } else {
                        self.decided(&[test], |graph| graph.block(second))
                    }
                }
                Instr::For { index, start, end, step: _, body } => self.decided(&[start, end], |graph| {
                    graph.declare(index, start);
                    graph.block(body);
                }),
                // Lanes that have left have no say in the state, so it is declared inside.
                Instr::While { state, head, test, body } => self.decided(&[test], |graph| {
                    state.iter().for_each(|&(var, first)| graph.declare(var, first));
                    graph.block(head);
                    graph.block(body);
                }),
                _ => {}
            }
        }
    }

    fn declare(&mut self, var: Var, value: Expr) {
        self.depths.insert(var, self.around.len());
        self.flow(value, Node::Var(var));
    }

    fn decided(&mut self, by: &[Expr], inside: impl FnOnce(&mut Self)) {
        let decision = Node::Decision(self.decisions);
        self.decisions += 1;
        by.iter().for_each(|&expr| self.flow(expr, decision));
        self.around.push(decision);
        inside(self);
        self.around.pop();
    }

    fn flow(&mut self, from: Expr, to: Node) {
        for_each_influence(from, &mut |node| self.edges.entry(node).or_default().push(to));
    }

    fn reached_from(mut self, lane: Node) -> FxHashSet<Node> {
        let (mut reached, mut pending) = (FxHashSet::default(), vec![lane, Node::Shuffle]);
        while let Some(node) = pending.pop() {
            reached.insert(node);
            pending.extend(self.edges.remove(&node).unwrap_or_default());
        }
        reached
    }
}

fn for_each_influence(expr: Expr, f: &mut impl FnMut(Node)) {
    match expr {
        Expr::Lane(LaneOp::Shuffle(_), ..) => f(Node::Shuffle),
        Expr::Lane(LaneOp::Extract(_) | LaneOp::Any | LaneOp::Count, ..) => {}
        Expr::Load(memory, &index) | Expr::Offset(memory, &index) => {
            f(Node::Var(memory));
            for_each_influence(index, f);
        }
        Expr::Op(_, _, operands) | Expr::Vector(_, _, operands) => {
            operands.iter().for_each(|&operand| for_each_influence(operand, f));
        }
        _ => expr.for_each_var(&mut |var| f(Node::Var(var))),
    }
}

/// Assumes that no float is NaN, and withdraws that from each one that some definition refutes.
fn numbers(body: Block) -> FxHashSet<Var> {
    let (mut definitions, mut readers) = (Vec::new(), FxHashMap::<Var, Vec<usize>>::default());
    for_each_definition(body, |var, value| {
        if var.ty.prim().is_float() {
            value.for_each_var(&mut |read| readers.entry(read).or_default().push(definitions.len()));
            definitions.push((var, value));
        }
    });
    let mut numbers: FxHashSet<_> = definitions.iter().map(|&(var, _)| var).collect();
    for outer in free_vars(body) {
        numbers.remove(&outer);
    }
    let mut pending: Vec<_> = (0..definitions.len()).rev().collect();
    while let Some(position) = pending.pop() {
        let (var, value) = definitions[position];
        if !is_number(value, &numbers) && numbers.remove(&var) {
            pending.extend(readers.remove(&var).unwrap_or_default());
        }
    }
    numbers
}

fn is_number(expr: Expr, numbers: &FxHashSet<Var>) -> bool {
    use ScalarOp::*;
    let holds = |&operand: &Expr| is_number(operand, numbers);
    match expr {
        _ if !expr.ty().prim().is_float() => true,
        Expr::Const(value) => value.as_float().is_some_and(|value| !value.is_nan()),
        Expr::Var(var) => numbers.contains(&var),
        Expr::Op(Min | Max, _, operands) => operands.iter().any(holds),
        Expr::Op(Neg | Abs | Floor | Ceil | Trunc | RoundEven | Cast(_) | Select, _, operands)
        | Expr::Lane(_, _, operands) => operands.iter().all(holds),
        _ => false,
    }
}

fn anchored(body: Block, assigned: &FxHashSet<Var>, var_count: u32) -> FxHashSet<Var> {
    let is_address = |var: &Var| matches!(var.ty, Type::Memory(_));
    if !assigned.iter().any(is_address) {
        return FxHashSet::default();
    }
    let aliases = Aliases::in_block(body, var_count);
    let mut has_one_anchor = FxHashMap::default();
    for outer in free_vars(body).into_iter().filter(is_address) {
        has_one_anchor
            .entry(aliases.class(outer))
            .and_modify(|one| *one = false)
            .or_insert(!assigned.contains(&outer));
    }
    for_each_definition(body, |var, value| {
        if matches!(value, Expr::Null(_) | Expr::Data(..)) {
            has_one_anchor.insert(aliases.class(var), false);
        }
    });
    let is_anchored = |var: &Var| is_address(var) && has_one_anchor.get(&aliases.class(*var)) == Some(&true);
    assigned.iter().copied().filter(is_anchored).collect()
}
