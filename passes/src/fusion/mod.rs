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

mod cost;
mod decision;
mod effects;
mod emit;
mod extract;
mod filters;
mod forms;
mod kernels;
mod options;
mod remarks;
mod rows;
mod scans;
mod segment;
mod summary;

use std::mem;

use kenaz_ir::{Body, Builder, Op, Program, Stage, VarId, Vars};
use rustc_hash::FxHashMap;

use self::cost::Place;
pub use self::decision::{Decision, Refusal};
use self::effects::Effects;
use self::extract::Extractor;
use self::kernels::KernelGraph;
pub use self::options::{FusionOptions, Rule, UnknownRule};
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
    let mut fusion = Fusion { options, random, callees: Vec::new(), decisions: Vec::new() };
    let program = Builder::rewrite(program, Stage::Segmented, |builder, _, mut body| {
        segment::segment(builder, &mut body);
        if Rule::ALL.iter().any(|&rule| options.allows(rule)) {
            fusion.fuse_nest(builder, &mut body, Place::Host);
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
}

impl Fusion<'_> {
    fn fuse_nest(&mut self, builder: &mut Builder, body: &mut Body, place: Place) {
        if body.stmts.iter().any(|stmt| matches!(stmt.op, Op::Seg(_))) {
            let earlier = self.decisions.len();
            self.prepare(builder, body);
            self.decisions[earlier..].iter().for_each(remarks::of_decision);
            self.fuse_body(builder, body, place);
        }
        for stmt in &mut body.stmts {
            let place = if matches!(stmt.op, Op::Seg(_)) { Place::Kernel } else { place };
            stmt.op.for_each_body_mut(|nested| self.fuse_nest(builder, nested, place));
        }
    }

    fn prepare(&mut self, builder: &mut Builder, body: &mut Body) {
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

/// How often `body` mentions each variable, at any depth. Those it never mentions are absent.
fn mentions(vars: &Vars, body: &Body) -> FxHashMap<VarId, usize> {
    let mut counts = FxHashMap::default();
    body.for_each_use(vars, &mut |var| *counts.entry(var).or_default() += 1);
    counts
}
