//! The HTML page.
//!
//! All that comes from the program goes in as one JSON value, which the scripts turn into text
//! nodes. So no name or line of source is ever parsed as markup.

mod json;

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use kenaz_ir::Span;
use kenaz_runtime::{Choice, KernelProfile, Profile, readable_bytes, readable_time};

use self::json::{Value, json};
use super::dataflow::{Buffer, Dataflow, Task};
use super::explain::Note;
use super::sources::{SourceFile, Sources};
use super::{Inspection, Language, StageListing};

/// The lines of source that are shown before and after each one that the program mentions.
const CONTEXT_LINES: u32 = 6;

pub(super) fn render(inspection: &Inspection, profile: Option<&Profile>) -> String {
    let mut places = Places::default();
    let explanation = inspection.explain();
    let data = json!({
        "heading": explanation.heading(),
        "stages": inspection.stages.iter().map(|stage| places.stage(stage)).collect::<Value>(),
        "notes": explanation.lines().flatten().map(|note| places.note(&note)).collect::<Value>(),
        "graph": places.graph(&inspection.dataflow),
        "profile": profile.map(|profile| places.profile(profile)),
        "files": places.files(&inspection.sources),
        "spans": places.0.iter().map(|span| json!([span.file, span.line, span.column])).collect::<Value>(),
    });
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        // Inside a script element, only `<` can start anything but text.
        data = data.0.replace('<', "\\u003c"),
        script = [
            include_str!("text.js"),
            include_str!("panes.js"),
            include_str!("graph.js"),
            include_str!("page.js")
        ]
        .concat(),
    )
}

/// The positions that the page mentions, which it names by number.
#[derive(Default)]
struct Places(IndexSet<Span>);

impl Places {
    fn number(&mut self, span: Span) -> Option<usize> {
        (span != Span::UNKNOWN).then(|| self.0.insert_full(span).0)
    }

    fn numbers<'s>(&mut self, spans: impl IntoIterator<Item = &'s Span>) -> Value {
        spans.into_iter().filter_map(|&span| self.number(span)).collect()
    }

    fn stage(&mut self, StageListing { name, language, listing }: &StageListing) -> Value {
        let kernels = listing.kernels().iter().map(|(name, lines)| json!([name, lines.start, lines.end]));
        json!({
            "name": name,
            "language": language.name(),
            "level": if let Language::Ir(stage) = language { Some(stage.name()) } else { None },
            "text": listing.text(),
            "spans": listing.lines().map(|(_, span)| self.number(span)).collect::<Value>(),
            "kernels": kernels.collect::<Value>(),
        })
    }

    fn note(&mut self, note: &Note) -> Value {
        json!({
            "outcome": note.remark.outcome.name(),
            "what": note.remark.what,
            "details": note.details().collect::<Value>(),
            "advice": note.remark.advice,
            "spans": self.numbers(&note.spans),
            "related": self.numbers(note.related.iter().flat_map(|(_, spans)| spans)),
        })
    }

    fn graph(&mut self, Dataflow { tasks, buffers }: &Dataflow) -> Value {
        let list = |buffers: &BTreeSet<usize>| buffers.iter().copied().collect::<Value>();
        let task = |task: &Task| {
            json!({
                "name": task.name,
                "isKernel": task.is_kernel,
                "isInLoop": task.is_in_loop,
                "span": self.number(task.span),
                "spans": self.numbers(&task.spans),
                "reads": list(&task.reads),
                "scalars": list(&task.scalars),
                "writes": list(&task.writes),
            })
        };
        let tasks: Value = tasks.iter().map(task).collect();
        let buffer = |Buffer { slot, span, roles, is_used, .. }: &Buffer| {
            let ty = format!("{}{}", "[]".repeat(slot.rank), slot.prim);
            json!({ "type": ty, "span": self.number(*span), "roles": roles, "isUsed": is_used })
        };
        json!({ "tasks": tasks, "buffers": buffers.iter().map(buffer).collect::<Value>() })
    }

    fn profile(&mut self, profile: &Profile) -> Value {
        let kernel = |kernel: &KernelProfile| {
            json!({
                "name": kernel.name,
                "span": self.number(kernel.span),
                "calls": kernel.calls,
                "time": readable_time(kernel.time),
                "bytes": readable_bytes(kernel.bytes),
                "share": kernel.time.as_secs_f64() / profile.wall.as_secs_f64().max(1e-9),
            })
        };
        let choice = |Choice { threshold, limit, value, reached, count, .. }: &Choice| {
            let outcome = if *reached { "reached" } else { "did not reach" };
            format!("{value} {outcome} {threshold} = {limit} ({count}×)")
        };
        json!({
            "summary": format!("{} in all, {} at the peak", readable_time(profile.wall), readable_bytes(profile.peak_bytes)),
            "kernels": profile.kernels.iter().map(kernel).collect::<Value>(),
            "choices": profile.choices.iter().map(choice).collect::<Value>(),
        })
    }

    /// The part of each file that has been mentioned so far.
    fn files(&self, sources: &Sources) -> Value {
        let mut mentioned = BTreeMap::<_, BTreeSet<_>>::new();
        self.0.iter().for_each(|span| _ = mentioned.entry(span.file).or_default().insert(span.line));
        mentioned.into_iter().map(|(name, lines)| excerpt(name, sources.open(name), &lines)).collect()
    }
}

/// The lines of a file that is missing, or has become too short, have no text.
fn excerpt(name: &str, file: Option<SourceFile>, mentioned: &BTreeSet<u32>) -> Value {
    let text = |number| file.as_ref().and_then(|file| file.line(number));
    let around = |&line: &u32| line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES);
    let mut shown = mentioned.clone();
    shown.extend(mentioned.iter().flat_map(around).filter(|&number| text(number).is_some()));
    json!({
        "name": name,
        "isFound": file.is_some(),
        "language": if file.as_ref().is_some_and(|file| file.is_rust) { "rust" } else { "ir" },
        "lines": shown.into_iter().map(|number| json!([number, text(number).unwrap_or("")])).collect::<Value>(),
    })
}
