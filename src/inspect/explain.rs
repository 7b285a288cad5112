//! The compiler's remarks, gathered by source line.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use indexmap::{IndexMap, IndexSet};
use kenaz_imp::{DeviceOp, Instr, Program, for_each_stmt};
use kenaz_ir::Span;
use kenaz_ir::remark::{Outcome, Remark};
use rustc_hash::FxHashSet;

use super::Inspection;
use super::sources::SourceFile;

/// The most places that one sentence lists.
const MOST_PLACES: usize = 8;

/// What the compiler did with each line of a program, and why. It displays as a report.
#[derive(Clone, Debug)]
pub struct Explanation {
    heading: String,
    remarks: Vec<Remark>,
    files: BTreeMap<&'static str, Option<SourceFile>>,
}

/// What the remarks on one line that differ only in their places and versions say.
pub(super) struct Note<'e> {
    /// The first of them.
    pub(super) remark: &'e Remark,
    pub(super) spans: Vec<Span>,
    pub(super) related: Vec<(&'static str, Vec<Span>)>,
    /// The conditions of each version that it is said of.
    versions: BTreeSet<&'e [String]>,
}

impl Explanation {
    pub(super) fn of(inspection: &Inspection) -> Self {
        let mut remarks = inspection.remarks.clone();
        remarks.sort_by_key(|Remark { span, outcome, .. }| {
            (*span == Span::UNKNOWN, span.file, span.line, span.column, *outcome)
        });
        let mut files = BTreeMap::new();
        for Remark { span, .. } in &remarks {
            files.entry(span.file).or_insert_with(|| inspection.sources.open(span.file));
        }
        let machine = inspection.subject.description();
        let heading = match inspection.dataflow.kernel_count() {
            _ if inspection.stage("imp").is_err() => format!("For {machine}"),
            1 => format!("1 kernel for {machine}"),
            count => format!("{count} kernels for {machine}"),
        };
        Self { heading, remarks, files }
    }

    /// Every remark, in order of position.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    pub(super) fn heading(&self) -> &str {
        &self.heading
    }

    /// The notes on each line that has any.
    pub(super) fn lines(&self) -> impl Iterator<Item = Vec<Note<'_>>> {
        let lines = self.remarks.chunk_by(|a, b| (a.span.file, a.span.line) == (b.span.file, b.span.line));
        lines.map(|remarks| {
            let mut notes = IndexMap::new();
            for remark in remarks {
                let (spans, related, versions) = Default::default();
                let gist = (remark.outcome, &remark.what, &remark.cause, &remark.advice);
                notes.entry(gist).or_insert(Note { remark, spans, related, versions }).add(remark);
            }
            notes.into_values().collect()
        })
    }
}

/// A remark for each threshold of `code`.
pub(super) fn thresholds(code: &Program) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for function in &code.functions {
        for_each_stmt(function.body, &mut |stmt| {
            if let Instr::Device(&DeviceOp::CmpSizeLe { size, .. }) = stmt.instr {
                let what = format!("the threshold `{}` chooses between two methods", code.sizes[size.0].name);
                remarks.push(Remark::new(stmt.span, Outcome::Versioned, what));
            }
        });
    }
    remarks
}

/// Adds those of some [`thresholds`] that stand where no remark tells of versions yet.
pub(super) fn add_thresholds(remarks: &mut Vec<Remark>, thresholds: Vec<Remark>) {
    let told: FxHashSet<_> =
        remarks.iter().filter(|told| told.outcome == Outcome::Versioned).map(|told| told.span).collect();
    remarks.extend(thresholds.into_iter().filter(|new| !told.contains(&new.span)).collect::<IndexSet<_>>());
}

impl<'e> Note<'e> {
    fn add(&mut self, remark: &'e Remark) {
        self.versions.insert(&remark.conditions);
        if !self.spans.contains(&remark.span) {
            self.spans.push(remark.span);
        }
        for &(part, span) in &remark.related {
            match self.related.iter_mut().find(|(known, _)| *known == part) {
                Some((_, spans)) => spans.push(span),
                None => self.related.push((part, vec![span])),
            }
        }
    }

    /// What follows the first sentence, but for the advice.
    pub(super) fn details(&self) -> impl Iterator<Item = String> {
        let Remark { span, cause, conditions, .. } = self.remark;
        let cause = cause.iter().map(|cause| format!("because {}", cause.text));
        let related = self.related.iter().map(|(part, spans)| format!("{part} at {}", places(spans, *span)));
        let version = match self.versions.len() {
            _ if self.versions.contains(&[][..]) => None,
            1 => Some(format!("when {}", conditions.join(" and "))),
            count => Some(format!("in {count} versions")),
        };
        cause.chain(related).chain(version)
    }
}

/// Some places, in no more detail than it takes to find them from `here`.
fn places(spans: &[Span], here: Span) -> String {
    let mut places: Vec<_> = spans
        .iter()
        .map(|&Span { file, line, column }| match (file == here.file, line == here.line) {
            (true, true) => ("", line, column),
            (true, false) => ("", line, 0),
            (false, _) => (file, line, 0),
        })
        .collect();
    places.sort_unstable();
    places.dedup();
    let word = |place: &(&str, u32, u32)| match *place {
        ("", line, 0) => format!("line {line}"),
        ("", _, column) => format!("column {column}"),
        (file, line, _) => format!("{file}:{line}"),
    };
    let mut words: Vec<_> = places.iter().take(MOST_PLACES).map(word).collect();
    words.extend((places.len() > MOST_PLACES).then(|| format!("{} more", places.len() - MOST_PLACES)));
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}.", self.heading)?;
        for notes in self.lines() {
            let span = notes[0].remark.span;
            let text = self.files[span.file].as_ref().and_then(|file| file.line(span.line));
            match span {
                Span::UNKNOWN => writeln!(f, "\n{span}")?,
                _ => writeln!(f, "\n{}:{}", span.file, span.line)?,
            }
            // A source file must not steer the terminal.
            let shown = text.map(|text| text.trim().replace(char::is_control, "\u{fffd}"));
            shown.iter().try_for_each(|shown| writeln!(f, "  | {shown}"))?;
            let mut marked: &[Span] = &[];
            for note in &notes {
                if note.spans != marked && span != Span::UNKNOWN {
                    marked = &note.spans;
                    writeln!(f, "  | {}", marks(marked, text))?;
                }
                writeln!(f, "  {}: {}", note.remark.outcome.name(), note.remark.what)?;
                note.details().try_for_each(|detail| writeln!(f, "    {detail}"))?;
                note.remark.advice.iter().try_for_each(|advice| writeln!(f, "    help: {advice}"))?;
            }
        }
        Ok(())
    }
}

/// Carets under the columns of a line that is shown without its indentation, or else their numbers.
fn marks(spans: &[Span], text: Option<&str>) -> String {
    // Carets further along would be lost among wrapped lines.
    const LAST_COLUMN: usize = 1000;
    let columns = || spans.iter().map(|span| span.column as usize);
    let shown =
        text.map(|text| (text.len() - text.trim_start_matches(' ').len(), text.len().min(LAST_COLUMN)));
    match shown {
        Some((indent, len)) if columns().all(|column| (indent + 1..=len).contains(&column)) => {
            columns().fold(String::new(), |marks, column| format!("{marks:0$}^", column - indent - 1))
        }
        _ => places(spans, spans[0]),
    }
}
