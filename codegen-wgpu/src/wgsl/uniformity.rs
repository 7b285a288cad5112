//! Finds what statements do, and which tests around barriers threads must vote on.
//!
//! Note [Reaching every barrier]
//!
//! WGSL allows a barrier only where it can prove that all threads of a group arrive together. So in
//! a kernel with barriers no thread returns early. One that has failed clears its flag `alive`, and
//! from then on skips every statement that has an effect or a loop, unless that holds a barrier. It
//! still evaluates plain definitions, so it can follow a branch or a loop whose test is *uniform*:
//! computed from uses and the group's position alone.
//!
//! Any other test around a barrier is put to a *vote*. The whole group enters the block if any live
//! thread wants to, and a mask keeps the rest idle in it, as if they had failed. A loop that can
//! fail is voted on too, because failing may be its only way out.

use kenaz_imp::{Block, DeviceOp, DeviceQuery, Expr, Instr, Kernel, Part, Query, Stmt, Var};
use rustc_hash::{FxHashMap, FxHashSet};

/// What a statement, or one nested in it, may do.
#[derive(Clone, Copy, Default)]
pub(super) struct Effects {
    pub(super) has_barrier: bool,
    pub(super) has_fence: bool,
    /// Fail, or find the arena full.
    pub(super) stops: bool,
    pub(super) prints: bool,
}

impl Effects {
    pub(super) fn reports(self) -> bool {
        self.stops || self.prints
    }

    fn or(self, other: Self) -> Self {
        Self {
            has_barrier: self.has_barrier || other.has_barrier,
            has_fence: self.has_fence || other.has_fence,
            stops: self.stops || other.stops,
            prints: self.prints || other.prints,
        }
    }
}

/// Statements are told apart by their addresses in the arena.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StmtId(usize);

impl StmtId {
    fn of(stmt: &Stmt) -> Self {
        Self(std::ptr::from_ref(stmt).addr())
    }
}

/// Something that may differ among the threads of a group.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    /// It always does.
    Thread,
    Var(Var),
    /// The test of a branch or a loop that holds a barrier.
    Test(StmtId),
}

#[derive(Default)]
pub(super) struct Uniformity {
    effects: FxHashMap<StmtId, Effects>,
    varying: FxHashSet<Node>,
}

impl Uniformity {
    pub(super) fn new(kernel: &Kernel) -> Self {
        let mut this = Self::default();
        if this.note_effects(kernel.body).has_barrier {
            let mut flow = Flow {
                facts: &this,
                edges: FxHashMap::default(),
                open: Vec::new(),
                depths: FxHashMap::default(),
            };
            flow.edge(Node::Thread, Node::Var(kernel.thread));
            flow.block(kernel.body);
            let (mut edges, mut pending) = (flow.edges, vec![Node::Thread]);
            while let Some(node) = pending.pop() {
                this.varying.insert(node);
                pending.extend(edges.remove(&node).into_iter().flatten());
            }
        }
        this
    }

    pub(super) fn effects(&self, stmt: &Stmt) -> Effects {
        self.effects.get(&StmtId::of(stmt)).copied().unwrap_or_default()
    }

    pub(super) fn effects_of(&self, block: Block) -> Effects {
        block.iter().map(|stmt| self.effects(stmt)).fold(Effects::default(), Effects::or)
    }

    pub(super) fn is_uniform(&self, var: Var) -> bool {
        !self.varying.contains(&Node::Var(var))
    }

    pub(super) fn needs_vote(&self, stmt: &Stmt) -> bool {
        self.varying.contains(&Node::Test(StmtId::of(stmt)))
    }

    pub(super) fn has_votes(&self) -> bool {
        self.varying.iter().any(|node| matches!(node, Node::Test(_)))
    }

    fn note_effects(&mut self, block: Block) -> Effects {
        for stmt in block {
            let mut effects = Effects {
                has_barrier: matches!(stmt.instr, Instr::Device(DeviceOp::Barrier(_))),
                has_fence: matches!(stmt.instr, Instr::Device(DeviceOp::Fence(_))),
                stops: matches!(stmt.instr, Instr::Fail(..) | Instr::Allocate { .. }),
                prints: matches!(stmt.instr, Instr::Print(..)),
            };
            stmt.instr.for_each_part(|part| {
                if let Part::Block(nested) = part {
                    effects = effects.or(self.note_effects(nested));
                }
            });
            self.effects.insert(StmtId::of(stmt), effects);
        }
        self.effects_of(block)
    }
}

/// Builds the graph of what makes what vary.
struct Flow<'f> {
    facts: &'f Uniformity,
    edges: FxHashMap<Node, Vec<Node>>,
    /// The tests around the present statement.
    open: Vec<Node>,
    /// How many tests each variable is declared inside.
    depths: FxHashMap<Var, usize>,
}

impl Flow<'_> {
    fn block(&mut self, block: Block) {
        for stmt in block {
            let test = Node::Test(StmtId::of(stmt));
            let effects = self.facts.effects(stmt);
            match stmt.instr {
                Instr::Let(var, value) | Instr::Declare(var, value) => self.declare(var, value),
                Instr::Assign(var, value) => {
                    self.flows(value, Node::Var(var));
                    for depth in self.depths.get(&var).copied().unwrap_or(0)..self.open.len() {
                        self.edge(self.open[depth], Node::Var(var));
                    }
                }
                Instr::Scratch(..) => {}
                _ if !effects.has_barrier => self.skippable(stmt),
                Instr::If { test: value, yes, no } => {
                    self.flows(value, test);
                    self.within(test, |this| [yes, no].into_iter().for_each(|side| this.block(side)));
                }
                Instr::For { index, start, end, body, .. } => {
                    [start, end].into_iter().for_each(|bound| self.flows(bound, test));
                    self.flows(start, Node::Var(index));
                    self.within(test, |this| this.block(body));
                }
                Instr::While { state, head, test: value, body } => self.within(test, |this| {
                    state.iter().for_each(|&(var, first)| this.declare(var, first));
                    this.flows(value, test);
                    if effects.stops {
                        this.edge(Node::Thread, test);
                    }
                    [head, body].into_iter().for_each(|part| this.block(part));
                }),
                _ => {}
            }
        }
    }

    /// Whatever a statement sets varies if some threads may skip it.
    fn skippable(&mut self, stmt: &Stmt) {
        stmt.instr.for_each_part(|part| match part {
            Part::Declares(var) | Part::Assigns(var) => self.edge(Node::Thread, Node::Var(var)),
            Part::Block(nested) => nested.iter().for_each(|stmt| self.skippable(stmt)),
            Part::Expr(_) => {}
        });
    }

    fn within(&mut self, test: Node, inside: impl FnOnce(&mut Self)) {
        self.open.push(test);
        inside(self);
        self.open.pop();
    }

    fn declare(&mut self, var: Var, value: Expr) {
        self.depths.insert(var, self.open.len());
        self.flows(value, Node::Var(var));
    }

    fn flows(&mut self, value: Expr, to: Node) {
        use DeviceQuery::{GlobalId, LocalId};
        value.for_each_node(&mut |node| match node {
            Expr::Var(var) => self.edge(Node::Var(var), to),
            Expr::Load(..) | Expr::Query(Query::Device(LocalId(_) | GlobalId(_))) => {
                self.edge(Node::Thread, to)
            }
            _ => {}
        });
    }

    fn edge(&mut self, from: Node, to: Node) {
        self.edges.entry(from).or_default().push(to);
    }
}
