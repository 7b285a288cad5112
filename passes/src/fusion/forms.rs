//! The e-graph of the forms that each array may take.
//!
//! It holds choices and never compositions. A node names its statement by position, and bodies stay
//! outside, so each rule adds one form to a class and the graph stays linear in the program.
//!
//! | Rule | From | Adds |
//! |---|---|---|
//! | lower | `Lift` of a producer | `Store(Gen)` |
//! | segment | `Lift` of any other kernel | `Store(Fold)` |
//! | inline | `Store(Gen)` that does not print | `Inline(Gen)` |
//! | local | `Store(Gen)` that can be a stage | `Local(Gen)` |
//! | sequentialise | `Nest` | `Run(Thread)` |
//! | group | `Nest` of a map that does not print | `Run(Group)` |
//! | tile | `Nest` of a map that does not print, with an exposed operation | `Run(Tiled)` |
//! | fission | `Nest` that does not print, with an exposed operation | `Run(Flat)` |
//! | interchange | `Nest` that does not print, with one in a loop, a branch or an operator | `Run(Flat)` |
//!
//! What a kernel has inside it depends on what is inlined and merged. So it enters the graph as a
//! `Nest` once that is decided, and the statements inside each of its versions enter in their turn.

use std::time::Duration;
use std::{mem, slice};

use egg::{
    Applier, EGraph, Id, Language, PatternAst, Rewrite, Runner, SearchMatches, Searcher, SimpleScheduler,
    StopReason, Subst, Symbol, Var,
};

use super::nests::Nest;
use super::summary::Summaries;
use super::{FusionOptions, Rule, Version};

/// How the readers of an array get its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// They load them.
    Store,
    /// They compute them.
    Inline,
    /// They load them from a few rows or a tile, which are computed along with them.
    Local,
    /// They load them, after this version of a nest has stored them.
    Run(Version),
}

/// The forms of each statement. One that is neither a kernel nor a producer has only `Store`.
pub(super) fn saturate(summaries: &Summaries, options: &FusionOptions) -> Vec<Vec<Form>> {
    let mut graph = Graph::default();
    let mut classes: Vec<Option<Id>> = Vec::with_capacity(summaries.len());
    for (stmt, summary) in summaries.iter().enumerate() {
        let operands = summary.reads.iter().map(|read| read.producer).chain(summary.uses.iter().copied());
        let operands = operands.filter_map(|operand| classes[operand]).collect();
        let is_producer = summary.role.is_producer();
        let work =
            Work { stmt, is_producer, prints: summary.effects.prints, is_stage: summary.is_stage, operands };
        classes.push((is_producer || summary.role.is_kernel()).then(|| graph.add(Node::Lift(work))));
    }

    let graph = saturated(graph, options);
    let forms = |class: Id| {
        let forms: Vec<_> = graph[class].iter().filter_map(Node::form).collect();
        assert!(forms.contains(&Form::Store), "every array can be stored");
        forms
    };
    classes.into_iter().map(|class| class.map_or_else(|| vec![Form::Store], forms)).collect()
}

/// The versions that a nest may take, in order.
pub(super) fn of_nest(nest: &Nest, options: &FusionOptions) -> Vec<Version> {
    let mut graph = Graph::default();
    let &Nest { is_map, prints, is_exposed, is_enclosed, .. } = nest;
    let class = graph.add(Node::Nest(Levels { is_map, prints, is_exposed, is_enclosed }));
    let graph = saturated(graph, options);
    let is_offered =
        |&version: &Version| graph[class].iter().any(|node| node.form() == Some(Form::Run(version)));
    Version::ALL.iter().copied().filter(is_offered).collect()
}

fn saturated(graph: Graph, options: &FusionOptions) -> Graph {
    let optional: [(Rule, FindForm); 7] = [
        (Rule::Inline, inline),
        (Rule::Local, local),
        (Rule::Sequentialise, |_, node| version(node, Version::Thread, |_| true)),
        (Rule::Group, |_, node| version(node, Version::Group, |nest| nest.is_map && !nest.prints)),
        (Rule::Tile, |_, node| {
            version(node, Version::Tiled, |nest| nest.is_map && nest.is_exposed && !nest.prints)
        }),
        (Rule::Fission, |_, node| version(node, Version::Flat, |nest| nest.is_exposed && !nest.prints)),
        (Rule::Interchange, |_, node| version(node, Version::Flat, |nest| nest.is_enclosed && !nest.prints)),
    ];
    let mut rules = vec![rewrite("lower", lower), rewrite("segment", segment)];
    let allowed = optional.into_iter().filter(|&(rule, _)| options.allows(rule));
    rules.extend(allowed.map(|(rule, find)| rewrite(rule.name(), find)));
    let runner = Runner::default()
        .with_egraph(graph)
        .with_scheduler(SimpleScheduler)
        .with_node_limit(usize::MAX)
        .with_time_limit(Duration::MAX)
        .run(&rules);
    assert!(matches!(runner.stop_reason, Some(StopReason::Saturated)), "rules only lower, so they saturate");
    runner.egraph
}

type Graph = EGraph<Node, ()>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Node {
    /// A statement that is yet to be lowered.
    Lift(Work),
    /// A computation of each element on its own.
    Gen(Work),
    /// A computation that combines or moves elements: a reduction, a scan, a filter or a scatter.
    Fold(Work),
    /// The results of a computation, in memory.
    Store(Id),
    /// The results of a computation, repeated at each read.
    Inline(Id),
    /// The results of a computation, a part at a time.
    Local(Id),
    /// A kernel with parallelism inside it, which is yet to get a version.
    Nest(Levels),
    /// One version of such a kernel.
    Version(Version, Levels),
    /// The results of a version, in memory.
    Run(Version, Id),
}

/// What the rules need to know of a [`Nest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Levels {
    is_map: bool,
    prints: bool,
    is_exposed: bool,
    is_enclosed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Work {
    stmt: usize,
    is_producer: bool,
    prints: bool,
    is_stage: bool,
    operands: Box<[Id]>,
}

impl Node {
    fn form(&self) -> Option<Form> {
        match self {
            Self::Store(_) => Some(Form::Store),
            Self::Inline(_) => Some(Form::Inline),
            Self::Local(_) => Some(Form::Local),
            Self::Run(version, _) => Some(Form::Run(*version)),
            Self::Lift(_) | Self::Gen(_) | Self::Fold(_) | Self::Nest(_) | Self::Version(..) => None,
        }
    }

    fn stmt(&self) -> Option<usize> {
        match self {
            Self::Lift(work) | Self::Gen(work) | Self::Fold(work) => Some(work.stmt),
            _ => None,
        }
    }
}

impl Language for Node {
    type Discriminant = mem::Discriminant<Self>;

    fn discriminant(&self) -> Self::Discriminant {
        mem::discriminant(self)
    }

    fn matches(&self, other: &Self) -> bool {
        match self {
            Self::Nest(_) | Self::Version(..) => self == other,
            _ => {
                (self.discriminant(), self.stmt(), self.form())
                    == (other.discriminant(), other.stmt(), other.form())
            }
        }
    }

    fn children(&self) -> &[Id] {
        match self {
            Self::Lift(work) | Self::Gen(work) | Self::Fold(work) => &work.operands,
            Self::Store(computation)
            | Self::Inline(computation)
            | Self::Local(computation)
            | Self::Run(_, computation) => slice::from_ref(computation),
            Self::Nest(_) | Self::Version(..) => &[],
        }
    }

    fn children_mut(&mut self) -> &mut [Id] {
        match self {
            Self::Lift(work) | Self::Gen(work) | Self::Fold(work) => &mut work.operands,
            Self::Store(computation)
            | Self::Inline(computation)
            | Self::Local(computation)
            | Self::Run(_, computation) => slice::from_mut(computation),
            Self::Nest(_) | Self::Version(..) => &mut [],
        }
    }
}

/// A form, and the computation that it is a form of.
type Addition = (Form, Node);

fn lower(_: &Graph, node: &Node) -> Option<Addition> {
    let Node::Lift(work) = node else { return None };
    work.is_producer.then(|| (Form::Store, Node::Gen(work.clone())))
}

fn segment(_: &Graph, node: &Node) -> Option<Addition> {
    let Node::Lift(work) = node else { return None };
    (!work.is_producer).then(|| (Form::Store, Node::Fold(work.clone())))
}

fn inline(graph: &Graph, node: &Node) -> Option<Addition> {
    let Node::Store(computation) = node else { return None };
    let silent = graph[*computation].iter().find(|node| matches!(node, Node::Gen(work) if !work.prints));
    silent.map(|node| (Form::Inline, node.clone()))
}

fn local(graph: &Graph, node: &Node) -> Option<Addition> {
    let Node::Store(computation) = node else { return None };
    let stage = graph[*computation].iter().find(|node| matches!(node, Node::Gen(work) if work.is_stage));
    stage.map(|node| (Form::Local, node.clone()))
}

fn version(node: &Node, version: Version, applies: fn(&Levels) -> bool) -> Option<Addition> {
    let Node::Nest(nest) = node else { return None };
    applies(nest).then_some((Form::Run(version), Node::Version(version, *nest)))
}

type FindForm = fn(&Graph, &Node) -> Option<Addition>;

/// A rule that adds one form to each class that lacks it and has a node that gives it.
#[derive(Clone, Copy)]
struct AddForm(FindForm);

fn rewrite(name: &str, rule: FindForm) -> Rewrite<Node, ()> {
    Rewrite::new(name, AddForm(rule), AddForm(rule)).expect("the rule has no pattern variable")
}

impl AddForm {
    fn addition(self, graph: &Graph, class: Id) -> Option<Addition> {
        let class = &graph[class];
        let addition = class.iter().find_map(|node| self.0(graph, node))?;
        class.iter().all(|node| node.form() != Some(addition.0)).then_some(addition)
    }
}

impl Searcher<Node, ()> for AddForm {
    fn search_eclass_with_limit(
        &self,
        graph: &Graph,
        eclass: Id,
        _: usize,
    ) -> Option<SearchMatches<'_, Node>> {
        self.addition(graph, eclass).map(|_| SearchMatches {
            eclass,
            substs: vec![Subst::default()],
            ast: None,
        })
    }

    fn vars(&self) -> Vec<Var> {
        Vec::new()
    }
}

impl Applier<Node, ()> for AddForm {
    fn apply_one(
        &self,
        graph: &mut Graph,
        class: Id,
        _: &Subst,
        _: Option<&PatternAst<Node>>,
        _: Symbol,
    ) -> Vec<Id> {
        let Some((form, computation)) = self.addition(graph, class) else { return Vec::new() };
        let computation = graph.add(computation);
        let value = graph.add(match form {
            Form::Store => Node::Store(computation),
            Form::Inline => Node::Inline(computation),
            Form::Local => Node::Local(computation),
            Form::Run(version) => Node::Run(version, computation),
        });
        graph.union(class, value);
        vec![class]
    }
}
