//! Fusion: turns the array combinators into segmented operations, and stores as few arrays as pays.
//!
//! It takes a program at the checked stage, and does best when equal sizes share one atom. It gives
//! a program at the segmented stage with the same results, prints and failed assertions. Another
//! failure may be dropped if nothing reads the element that has it, and none is added.
//!
//! ```text
//! ys = map [n] i => xs[i] * xs[i]
//! a  = reduce (+) xs                =>    a, b = seg_red [n] (+) (+) i => (xs[i], xs[i] * xs[i])
//! b  = reduce (+) ys
//! ```
//!
//! Each body is fused on its own, outer ones first, so that what is inlined into a kernel fuses
//! again inside it. The steps for one body are:
//!
//! | Module | Job |
//! |---|---|
//! | `rows`, `scans`, `filters` | Expose reads of rows, scans that are reductions, and filters that need not compact |
//! | `summary` | Finds what each statement reads, where and how often |
//! | `forms` | Lists the forms that each array may take, in an e-graph |
//! | `extract` | Chooses among them, at the prices in `cost` |
//! | `kernels` | Merges the remaining kernels and orders the statements |
//! | `emit` | Composes the bodies, once |
//! | `nests` | In host code, gives each kernel with parallelism inside it the versions that it needs |
//!
//! Note [Fused again]
//!
//! Distribution fuses a body before it cuts it, and a piece that keeps several passes over a row is a nest
//! of its own. So every step must take what fusion gives: a reduction with several operators and with stored
//! arrays, and a scan with maps after it.

mod cost;
mod decision;
mod effects;
mod emit;
mod extract;
mod filters;
mod forms;
mod kernels;
mod nests;
mod options;
mod remarks;
mod rows;
mod scans;
mod segment;
mod summary;

use std::mem;

use kenaz_ir::{Atom, Body, Builder, Linkage, MAX_NESTING, MAX_STATEMENTS, Op, Program, Stage, Stmt, stack};
use rustc_hash::{FxHashMap, FxHashSet};

use self::cost::Place;
pub use self::decision::{Decision, Refusal};
use self::effects::Effects;
use self::extract::Extractor;
use self::kernels::KernelGraph;
pub use self::options::{FusionOptions, Rule, TargetKind, UnknownRule, Version};
use self::summary::Summaries;

pub(crate) fn fuse(program: Program, options: &FusionOptions) -> Program {
    fuse_explained(program, options).0
}

/// Fuses a program, and tells what was decided at each place where a rule could apply.
///
/// # Panics
/// If the program does not verify or is not at the checked stage.
pub fn fuse_explained(program: Program, options: &FusionOptions) -> (Program, Vec<Decision>) {
    assert_eq!(program.stage, Stage::Checked, "fusion takes the checked stage");
    let random = options.seed.map(fastrand::Rng::with_seed);
    let (callees, decisions, guards, unclamped) = Default::default();
    let mut fusion = Fusion {
        options,
        random,
        callees,
        decisions,
        guards,
        unclamped,
        path: vec![0],
        depth: 0,
        spare: MAX_STATEMENTS,
    };
    // A foreign function's fallback stands for one element.
    let place = |linkage| if linkage == Linkage::Foreign { Place::Kernel } else { Place::Host };
    let places: Vec<_> = program.functions.iter().map(|function| place(function.linkage)).collect();
    let program = Builder::rewrite(program, Stage::Segmented, |builder, function, mut body| {
        segment::segment(builder, &mut body);
        if Rule::ALL.iter().any(|&rule| options.allows(rule)) {
            stack::with_room(|| fusion.fuse_nest(builder, &mut body, places[function.0]));
        }
        fusion.callees.push(Effects::of_body(&body, &fusion.callees));
        body
    });
    (program, fusion.decisions)
}

struct Fusion<'a> {
    options: &'a FusionOptions,
    random: Option<fastrand::Rng>,
    /// The effects of each function so far.
    callees: Vec<Effects>,
    decisions: Vec<Decision>,
    /// The tests so far that choose between two versions.
    guards: FxHashSet<Atom>,
    /// For each size that distribution has raised to at least zero, the one that it started from.
    unclamped: FxHashMap<Atom, Atom>,
    /// The number of the next nest, after those of the nests that it is a part of.
    path: Vec<usize>,
    /// At most how many bodies lie around the current one.
    depth: usize,
    /// How many more statements the versions of nests may add to the program.
    spare: usize,
}

impl Fusion<'_> {
    /// Fuses a body, and then all that is nested in it.
    fn fuse_nest(&mut self, builder: &mut Builder, body: &mut Body, place: Place) {
        self.fuse_level(builder, body, place);
        self.fuse_nested(builder, body, place);
    }

    fn fuse_level(&mut self, builder: &mut Builder, body: &mut Body, place: Place) {
        // Inlining a map takes its body deeper, and would again at each level.
        let has_room = |stmt: &Stmt| self.depth + nests::height(&stmt.op) <= MAX_NESTING;
        if body.stmts.iter().any(|stmt| matches!(stmt.op, Op::Seg(_))) && body.stmts.iter().all(has_room) {
            let earlier = self.decisions.len();
            self.prepare(builder, body, place);
            self.decisions[earlier..].iter().for_each(remarks::of_decision);
            self.fuse_body(builder, body, place);
        }
    }

    fn fuse_nested(&mut self, builder: &mut Builder, body: &mut Body, place: Place) {
        if place == Place::Host {
            builder.enter();
            mem::take(&mut body.stmts).into_iter().for_each(|stmt| self.host_stmt(builder, stmt));
            body.stmts = builder.exit(Vec::new()).stmts;
            return;
        }
        self.depth += 1;
        for stmt in &mut body.stmts {
            let place = if matches!(stmt.op, Op::Seg(_)) { Place::Kernel } else { place };
            stmt.op.for_each_body_mut(|nested| self.fuse_nest(builder, nested, place));
        }
        self.depth -= 1;
    }

    fn prepare(&mut self, builder: &mut Builder, body: &mut Body, place: Place) {
        if self.options.allows(Rule::Views) {
            rows::read_through_rows(builder, body);
        }
        if self.options.allows(Rule::ScanTotal) {
            scans::drop_unread_outputs(&builder.vars, body);
            scans::reduce_for_totals(body, &mut self.decisions);
        }
        if self.options.allows(Rule::Filter) {
            filters::mask_filters(builder, body, &mut self.decisions);
        }
        if self.options.allows(Rule::Interchange)
            && nests::interchange_operators(builder, body, place == Place::Flat, &mut self.decisions)
            && self.options.allows(Rule::Views)
        {
            rows::read_from_bases(&builder.vars, body);
        }
    }

    fn fuse_body(&mut self, builder: &mut Builder, body: &mut Body, place: Place) {
        let summaries = Summaries::of(&builder.vars, body, &self.callees, place, self.options);
        let offers = forms::saturate(&summaries, self.options);
        let extractor = Extractor::new(&summaries, &offers, place);

        // Which statements share a kernel depends on what is stored, and the reverse. So the first
        // plan assumes that none do, and the second knows the kernels that the first one led to.
        let apart: Vec<_> = (0..summaries.len()).collect();
        let mut plan = extractor.extract(&apart, self.random.as_mut());
        let mut graph = KernelGraph::new(&summaries, &plan, self.options);
        let together = graph.leaders(&summaries);
        if together != apart && self.random.is_none() {
            plan = extractor.extract(&together, None);
            graph = KernelGraph::new(&summaries, &plan, self.options);
        }

        self.decisions.extend(plan.decisions(&summaries).chain(graph.decisions(&summaries)));
        remarks::of_body(&summaries, &plan, &graph, place);
        let old = mem::take(body);
        *body = emit::emit(builder, old, &summaries, &plan, &graph.schedule(&summaries));
        if graph.extends_a_scan() {
            scans::drop_unread_outputs(&builder.vars, body);
        }
    }
}
