//! The graph of the statements that stay: which of them merge into one kernel, and in what order
//! they run.
//!
//! Each node has a *level*. An edge that leaves a kernel or an update goes up at least one level,
//! and no edge goes down. So there is no path between two kernels of one level, and those over one
//! space can merge. A statement that reads a map or a scan only at its own indices joins that
//! kernel, if its other inputs are ready by then.
//!
//! Every statement depends on the last check before it (Note [Checks are ordered]), but a check
//! depends only on its operands and on the previous check. So a kernel may sink below a check to
//! meet another, and never rises above one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kenaz_ir::{Atom, VarId};
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::extract::Plan;
use super::summary::{Role, Summaries, Summary};
use super::{Decision, FusionOptions, Refusal, Rule, cost};

pub(super) struct KernelGraph {
    graph: DiGraph<Node, ()>,
    /// The node of each statement that stays.
    nodes: Vec<Option<NodeIndex>>,
    /// The updates that each statement should precede if it can, because it reads their destination.
    precedes: Vec<Vec<usize>>,
    /// The statement, the rule, and why it was refused.
    outcomes: Vec<(usize, Rule, Option<Refusal>)>,
}

struct Node {
    /// Statements in program order. Several make one kernel: maps and reductions, or a scan and
    /// the maps after it.
    members: Vec<usize>,
    level: usize,
}

/// A statement that must run first, unless the edge is `aligned` and the two share a kernel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Input {
    stmt: usize,
    aligned: bool,
}

impl KernelGraph {
    pub(super) fn new(summaries: &Summaries, plan: &Plan, options: &FusionOptions) -> Self {
        let (inputs, precedes) = dependencies(summaries, plan);
        let mut kernels = Self {
            graph: DiGraph::new(),
            nodes: vec![None; summaries.len()],
            precedes,
            outcomes: Vec::new(),
        };
        let mut open = Open::default();
        for (stmt, inputs) in inputs.iter().enumerate().filter(|&(stmt, _)| plan[stmt].stays) {
            let node = kernels.place(stmt, inputs, &mut open, summaries, options);
            kernels.graph[node].members.push(stmt);
            kernels.nodes[stmt] = Some(node);
            for input in inputs {
                let source = kernels.node(input.stmt);
                if source != node {
                    kernels.graph.add_edge(source, node, ());
                }
            }
        }
        kernels
    }

    fn node(&self, stmt: usize) -> NodeIndex {
        self.nodes[stmt].expect("an input stays, and comes earlier")
    }

    fn leader<'a>(&self, node: NodeIndex, summaries: &'a Summaries) -> &'a Summary {
        &summaries[self.graph[node].members[0]]
    }

    /// Finds or makes the node of a statement.
    fn place<'a>(
        &mut self,
        stmt: usize,
        inputs: &[Input],
        open: &mut Open<'a>,
        summaries: &'a Summaries,
        options: &FusionOptions,
    ) -> NodeIndex {
        let summary = &summaries[stmt];
        let level_after = |input: &Input| {
            let raises = summaries[input.stmt].role.is_kernel() || summaries[input.stmt].overwrites;
            self.graph[self.node(input.stmt)].level + usize::from(raises)
        };
        let level = inputs.iter().map(level_after).max().unwrap_or(0);

        // Only the kernel of an input that alone sets the level can be joined.
        let mut last = inputs.iter().filter(|input| level_after(input) == level);
        if let Some(first) = last.next()
            && let host = self.node(first.stmt)
            && first.aligned
            && last.all(|input| input.aligned && self.node(input.stmt) == host)
            && let Some(rule) = joining_rule(self.leader(host, summaries), summary)
            && options.allows(rule)
            && self.admits(host, stmt, rule)
        {
            return host;
        }

        // A map of nothing shares no read with another, and is best made just before it is needed.
        let merges = is_mergeable(summary) && !(summary.is_view && summary.arrays.is_empty());
        if !merges || !options.allows(Rule::Horizontal) {
            return self.graph.add_node(Node { members: Vec::new(), level });
        }
        let levels = open.entry(&summary.space).or_default();
        match levels.get(&level) {
            Some(&node) if self.admits(node, stmt, Rule::Horizontal) => return node,
            None if !levels.is_empty() => {
                self.outcomes.push((stmt, Rule::Horizontal, Some(Refusal::Depends)))
            }
            _ => {}
        }
        let node = self.graph.add_node(Node { members: Vec::new(), level });
        levels.insert(level, node);
        node
    }

    /// Whether `node` has room for `stmt`. It records the answer.
    fn admits(&mut self, node: NodeIndex, stmt: usize, rule: Rule) -> bool {
        let has_room = self.graph[node].members.len() < cost::MAX_MEMBERS;
        self.outcomes.push((stmt, rule, (!has_room).then_some(Refusal::KernelFull)));
        has_room
    }

    /// For each statement, the first one whose body runs in the same loop.
    pub(super) fn leaders(&self, summaries: &Summaries) -> Vec<usize> {
        let leader = |(stmt, node): (usize, &Option<NodeIndex>)| {
            let members = node.map_or(&[][..], |node| &self.graph[node].members);
            // The maps after a scan do not share its body.
            let is_scan = |stmt: usize| summaries[stmt].role == Role::Scan;
            members.iter().copied().find(|&member| is_scan(member) == is_scan(stmt)).unwrap_or(stmt)
        };
        self.nodes.iter().enumerate().map(leader).collect()
    }

    pub(super) fn extends_a_scan(&self) -> bool {
        self.outcomes.iter().any(|&(_, rule, refusal)| rule == Rule::ScanMap && refusal.is_none())
    }

    pub(super) fn decisions(&self, summaries: &Summaries) -> impl Iterator<Item = Decision> {
        self.outcomes.iter().map(|&(stmt, rule, refusal)| Decision {
            span: summaries[stmt].span,
            rule,
            refusal,
        })
    }

    /// The members of each node, in the order to run them. That is program order, except that an
    /// update waits for the readers of its destination for as long as anything else can run.
    pub(super) fn schedule(&self, summaries: &Summaries) -> Vec<&[usize]> {
        let graph = &self.graph;
        let mut blockers: Vec<_> =
            graph.node_indices().map(|node| graph.neighbors_directed(node, Incoming).count()).collect();
        let mut readers = vec![0usize; graph.node_count()];
        self.precedes.iter().flatten().for_each(|&update| readers[self.node(update).index()] += 1);

        let entry = |node: NodeIndex, readers: &[usize]| {
            Reverse((readers[node.index()] > 0, self.due(node, summaries), node))
        };
        let sources = graph.node_indices().filter(|node| blockers[node.index()] == 0);
        let mut ready: BinaryHeap<_> = sources.map(|node| entry(node, &readers)).collect();
        let mut done = vec![false; graph.node_count()];
        let mut order = Vec::with_capacity(graph.node_count());
        while let Some(Reverse((.., node))) = ready.pop() {
            if std::mem::replace(&mut done[node.index()], true) {
                continue;
            }
            order.push(&graph[node].members[..]);
            for &update in graph[node].members.iter().flat_map(|&member| &self.precedes[member]) {
                let update = self.node(update);
                readers[update.index()] -= 1;
                if readers[update.index()] == 0 && blockers[update.index()] == 0 {
                    ready.push(entry(update, &readers));
                }
            }
            for next in graph.neighbors_directed(node, Outgoing) {
                blockers[next.index()] -= 1;
                if blockers[next.index()] == 0 {
                    ready.push(entry(next, &readers));
                }
            }
        }
        assert_eq!(order.len(), graph.node_count(), "merging kernels makes no cycle");
        order
    }

    /// The position at which a node would like to run. A map that reads no array of this body lets
    /// none be freed, so it waits until its result is needed.
    fn due(&self, node: NodeIndex, summaries: &Summaries) -> usize {
        let position = |node: NodeIndex| *self.graph[node].members.last().expect("a node has a member");
        let only_allocates =
            self.graph[node].members.iter().map(|&member| &summaries[member]).all(|summary| {
                summary.role == Role::Map
                    && summary.arrays.iter().all(|&array| summaries.definer(array).is_none())
            });
        let first_use = self.graph.neighbors_directed(node, Outgoing).map(position).min();
        first_use.filter(|_| only_allocates).unwrap_or(position(node))
    }
}

/// The kernel that takes more maps and reductions, for each space and level.
type Open<'a> = FxHashMap<&'a [Atom], FxHashMap<usize, NodeIndex>>;

fn is_mergeable(summary: &Summary) -> bool {
    !summary.effects.prints
        && (summary.role == Role::Map || (summary.role == Role::Reduction && !summary.has_rows))
}

/// The rule by which `reader` may join the kernel that `leader` began.
fn joining_rule(leader: &Summary, reader: &Summary) -> Option<Rule> {
    if leader.role == Role::Scan {
        // What follows a scan's partial folds cannot be distributed.
        let fits = reader.role == Role::Map && !reader.has_rows && !reader.is_nest && !leader.effects.prints;
        (fits && is_mergeable(reader)).then_some(Rule::ScanMap)
    } else {
        (is_mergeable(leader) && is_mergeable(reader)).then_some(Rule::Horizontal)
    }
}

/// For each statement that stays, its inputs, counting those of the bodies inlined into it, and the
/// earlier updates that it should precede.
fn dependencies(summaries: &Summaries, plan: &Plan) -> (Vec<Vec<Input>>, Vec<Vec<usize>>) {
    let mut inputs = vec![Vec::new(); summaries.len()];
    let mut precedes = vec![Vec::new(); summaries.len()];
    let after = |stmt| Input { stmt, aligned: false };
    let overwriter = |array: &VarId| summaries.overwriters.get(array).copied();
    let mut guard = None;
    let mut since_fence = Vec::new();
    for (stmt, summary) in summaries.iter().enumerate() {
        for context in &plan[stmt].contexts {
            let root = context.root;
            let shares_memory = root == stmt && summary.role == Role::Reshape;
            let loads =
                summary.reads.iter().filter(|read| shares_memory || !plan[read.producer].is_inlined());
            inputs[root].extend(summary.uses.iter().copied().map(after));
            inputs[root].extend(loads.map(|read| Input {
                stmt: read.producer,
                aligned: read.aligned
                    && context.is_aligned()
                    && summaries[read.producer].role != Role::Reshape,
            }));
            for update in summary.arrays.iter().filter_map(overwriter) {
                if root < update {
                    inputs[update].push(after(root));
                } else if root > update {
                    precedes[root].push(update);
                }
            }
        }
        if plan[stmt].stays {
            inputs[stmt].extend(guard.map(after));
            if summary.effects.is_fence() {
                inputs[stmt].extend(since_fence.drain(..).map(after));
            }
            since_fence.push(stmt);
            if summary.effects.is_fence() || summary.role == Role::Check {
                guard = Some(stmt);
            }
        }
    }
    for inputs in &mut inputs {
        inputs.sort_unstable();
        inputs.dedup();
    }
    (inputs, precedes)
}
