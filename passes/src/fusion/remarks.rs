//! Fusion's decisions, in the user's terms.

use kenaz_ir::Span;
use kenaz_ir::remark::{self, Outcome, Remark};
use rustc_hash::FxHashSet;

use super::cost::Place;
use super::extract::Plan;
use super::kernels::KernelGraph;
use super::summary::{Role, Summaries};
use super::{Decision, Refusal, Rule};

/// Tells which maps of a body are stored, and which statements share a pass over their elements.
pub(super) fn of_body(summaries: &Summaries, plan: &Plan, graph: &KernelGraph, place: Place) {
    if !remark::is_wanted() {
        return;
    }
    let mut users = vec![Users::default(); summaries.len()];
    for summary in summaries.iter() {
        summary.reads.iter().for_each(|read| users[read.producer].readers.push(summary.span));
        summary.uses.iter().for_each(|&used| users[used].whole.push(summary.span));
    }
    // The maps of a pipeline make one pass between them, whichever needs which.
    let has_pipeline = (0..summaries.len()).any(|stmt| plan[stmt].is_local);
    let stages = summaries.iter().filter(|summary| has_pipeline && summary.is_stage);
    let stages: FxHashSet<_> = stages.map(|summary| summary.span).collect();
    for decision in graph.decisions(summaries).filter(|decision| !stages.contains(&decision.span)) {
        of_decision(&decision);
    }
    let leaders = graph.leaders(summaries);
    for (stmt, summary) in summaries.iter().enumerate() {
        let (span, choice) = (summary.span, &plan[stmt]);
        if summaries[leaders[stmt]].span != span {
            remark::emit(|| {
                Remark::new(
                    span,
                    Outcome::Fused,
                    "it shares one pass over the elements with another operation",
                )
                .see("the other is", summaries[leaders[stmt]].span)
            });
        }
        if summary.role != Role::Map {
            continue;
        } else if !choice.stays {
            let what = "this array is never built: its elements are computed where they are read";
            let hosts = choice.contexts.iter().map(|context| summaries[context.root].span);
            let fused = see_all(Remark::new(span, Outcome::Fused, what), "computed in the operation", hosts);
            // The parts of one operation of the language all have its position, and the user sees none.
            if !fused.related.is_empty() {
                remark::emit(|| fused);
            }
            continue;
        }
        if choice.is_local {
            let local =
                Remark::new(span, Outcome::Tiled, "only the part of this array that is being read is kept")
                    .because("stencil_readers", "stencils alone read it, so it is computed along with them");
            remark::emit(|| see_all(local, "read", users[stmt].readers.iter().copied()));
            continue;
        }
        let refusal = choice.refusal.unwrap_or(Refusal::UsedWhole);
        // What a map's body gives is built in its place in the map's own array.
        let is_a_row = place != Place::Host && refusal == Refusal::UsedWhole && users[stmt].whole.is_empty();
        if !is_a_row {
            remark::emit(|| stored(span, place, refusal, &users[stmt]));
        }
    }
}

/// The places that use an array.
#[derive(Clone, Default)]
struct Users {
    readers: Vec<Span>,
    whole: Vec<Span>,
}

fn stored(span: Span, place: Place, refusal: Refusal, Users { readers, whole }: &Users) -> Remark {
    let what = match place {
        Place::Host => "this array is written to memory",
        _ => "this array is kept in a buffer, for each element of the operation around it",
    };
    let stored = Remark::new(span, Outcome::Stored, what);
    let stored = match refusal {
        Refusal::UsedWhole if whole.is_empty() => {
            return stored.because("result", "it is a result of the function, a branch or a loop's body");
        }
        Refusal::UsedWhole => {
            return see_all(because(stored, refusal), "needed whole", whole.iter().copied());
        }
        Refusal::Costlier if readers.len() > 1 => stored.because(
            "costly_readers",
            format!("computing it anew for each of its {} reads would cost more", readers.len()),
        ),
        Refusal::Costlier => stored.because(
            "reused",
            "its elements are read many times or as whole rows, and computing them each time would cost more",
        ),
        _ => because(stored, refusal),
    };
    see_all(stored, "read", readers.iter().copied())
}

/// Tells of a decision about a scan, a filter or a kernel that did not merge.
pub(super) fn of_decision(&Decision { span, rule, refusal }: &Decision) {
    let (outcome, what) = match (rule, refusal) {
        (Rule::ScanMap, None) => (Outcome::Fused, "it runs inside the scan that it reads"),
        (Rule::ScanTotal, None) => {
            (Outcome::Fused, "only this scan's total is used, so it runs as a reduction")
        }
        (Rule::Filter, None) => (Outcome::Fused, "this filter moves nothing: its readers skip what it drops"),
        (Rule::Filter, Some(_)) => {
            (Outcome::Stored, "the elements that this filter keeps are written to memory")
        }
        (Rule::Horizontal | Rule::ScanMap, Some(_)) => {
            (Outcome::Separate, "it makes a pass of its own over the elements")
        }
        _ => return,
    };
    remark::emit(|| refusal.into_iter().fold(Remark::new(span, outcome, what), because));
}

fn because(remark: Remark, refusal: Refusal) -> Remark {
    let (name, text) = refusal.wording();
    remark.because(name, text)
}

fn see_all(remark: Remark, part: &'static str, spans: impl Iterator<Item = Span>) -> Remark {
    spans.fold(remark, |remark, span| remark.see(part, span))
}
