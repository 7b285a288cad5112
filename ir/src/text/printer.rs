//! The printer. It trusts nothing about the program, since broken ones need printing most.

use std::fmt;

use pretty::{Arena, DocAllocator, DocBuilder, Render, RenderAnnotated};

use super::keywords::{direction_word, inclusion_word, linkage_word};
use super::{Listing, Names, VERSION, literal};
use crate::verify::Limits;
use crate::{
    ArrayValue, Atom, Body, Check, Conflict, Fault, Function, Linkage, Map, Monoid, Op, Program, ScalarOp,
    ScanKind, Scatter, Schedule, SegKind, SegOp, Span, Stmt, Threshold, Type, VarId, stack,
};

/// How [`print()`] lays a program out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrintOptions {
    /// The longest line, where indentation and the longest word leave a choice.
    pub width: usize,
    /// Whether each statement shows its source position.
    pub spans: bool,
}

impl PrintOptions {
    /// The same, with another [`width`](field@Self::width).
    #[must_use]
    pub fn with_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// The same, with or without [`spans`](field@Self::spans).
    #[must_use]
    pub fn with_spans(self, spans: bool) -> Self {
        Self { spans, ..self }
    }
}

impl Default for PrintOptions {
    fn default() -> Self {
        Self { width: 100, spans: false }
    }
}

/// The text of a program, with its variables numbered in order of binding. The program need not
/// verify. Bodies that nest too deep for any stage are shown as `{ ... }`.
pub fn print(program: &Program, options: &PrintOptions) -> String {
    list(program, options).into()
}

/// What [`print()`] gives, with the position of the statement that each line starts in.
pub fn list(program: &Program, options: &PrintOptions) -> Listing {
    let (arena, names) = (Arena::new(), Names::of(program));
    let printer = Printer {
        arena: &arena,
        program,
        names: &names,
        spans: options.spans,
        room: Limits::LATER.nesting + 1,
    };
    let mut lister = Lister::default();
    lister.listing.line(Span::UNKNOWN, 0, format_args!("kenaz {VERSION} {}", program.stage.name()));
    for function in &program.functions {
        let text = arena.hardline() + stack::with_room(|| printer.function(function)) + arena.hardline();
        text.render_raw(options.width, &mut lister).expect("a listing takes any text");
    }
    lister.listing
}

/// Renders a document whose statements are annotated with their positions.
#[derive(Default)]
struct Lister {
    listing: Listing,
    open: Vec<Span>,
    /// That of the first word of the current line.
    line_span: Option<Span>,
}

impl Render for Lister {
    type Error = ();

    fn write_str(&mut self, text: &str) -> Result<usize, ()> {
        if text.contains('\n') {
            self.listing.write(self.line_span.take().unwrap_or_default(), text);
        } else {
            if self.line_span.is_none() && !text.trim_start().is_empty() {
                self.line_span = Some(self.open.last().copied().unwrap_or_default());
            }
            self.listing.write(Span::UNKNOWN, text);
        }
        Ok(text.len())
    }

    fn fail_doc(&self) {}
}

impl RenderAnnotated<'_, Span> for Lister {
    fn push_annotation(&mut self, span: &Span) -> Result<(), ()> {
        self.open.push(*span);
        Ok(())
    }

    fn pop_annotation(&mut self) -> Result<(), ()> {
        self.open.pop().map(drop).ok_or(())
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&print(self, &PrintOptions::default()))
    }
}

/// One statement of a program without what its bodies hold, for messages.
pub(crate) fn outline(program: &Program, names: &Names, stmt: &Stmt) -> String {
    let arena = Arena::new();
    let printer = Printer { arena: &arena, program, names, spans: false, room: 0 };
    printer.stmt(stmt).pretty(PrintOptions::default().width).to_string()
}

type Doc<'a> = DocBuilder<'a, Arena<'a, Span>, Span>;

const BODY_INDENT: isize = 2;
const WRAP_INDENT: &str = "    ";

#[derive(Clone, Copy)]
struct Printer<'a> {
    arena: &'a Arena<'a, Span>,
    program: &'a Program,
    names: &'a Names,
    spans: bool,
    /// How many more levels of bodies are shown.
    room: usize,
}

/// Joins documents by spaces, each of which becomes a line break if what follows does not fit.
macro_rules! words {
    ($printer:expr, $($word:expr),+ $(,)?) => {
        $printer.words([$(pretty::Pretty::pretty($word, $printer.arena)),+])
    };
}

impl<'a> Printer<'a> {
    fn function(&self, function: &Function) -> Doc<'a> {
        let linkage = (function.linkage != Linkage::Inline).then(|| linkage_word(function.linkage));
        let signature =
            self.function_name(&function.name) + self.list("(", self.binders(&function.body.params), ")");
        words!(self, linkage, "fn", signature, self.block(&function.body))
    }

    fn function_name(&self, name: &str) -> Doc<'a> {
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_word { self.arena.text(name.to_owned()) } else { self.string(name) }
    }

    fn stmt(&self, stmt: &Stmt) -> Doc<'a> {
        let results = (!stmt.results.is_empty()).then(|| self.commas(self.binders(&stmt.results)) + " =");
        let span = self.spans.then(|| match stmt.span {
            Span::UNKNOWN => "@ unknown".to_owned(),
            Span { file, line, column } => format!("@ {file:?}:{line}:{column}"),
        });
        words!(self, results, self.op(&stmt.op), span).annotate(stmt.span)
    }

    /// Split by family, which keeps the frames that nested bodies stack up small.
    fn op(&self, op: &Op) -> Doc<'a> {
        let name = self.arena.text(op.name());
        match op {
            Op::Map(Map { space, elements, body }) => self.map(name, space, elements, body),
            Op::Seg(seg) => self.seg(name, seg),
            Op::If { .. } | Op::For { .. } | Op::While { .. } => self.control(name, op),
            Op::Reduce { .. } | Op::ReduceSegments { .. } | Op::Scan { .. } | Op::Scatter { .. } => {
                self.fold(name, op)
            }
            _ => self.flat(name, op),
        }
    }

    /// An operation with no body.
    fn flat(&self, name: Doc<'a>, op: &Op) -> Doc<'a> {
        let place = |array: &VarId, indices: &[Atom]| self.atom(*array) + self.indices(indices);
        match op {
            Op::Scalar(ScalarOp::Cast(to) | ScalarOp::Bitcast(to), operands) => {
                name + format!("<{to}>") + self.tuple(operands)
            }
            Op::Scalar(_, operands) => name + self.tuple(operands),
            Op::Constant(array) => words!(self, name + format!("<{}>", array.prim()), self.array(array)),
            Op::Unspecified(ty) => words!(self, name, self.names.ty(ty)),
            Op::Index { array, indices } => words!(self, name, place(array, indices)),
            Op::Reshape { array, shape } => words!(self, name, self.atom(*array), "to", self.indices(shape)),
            Op::Update { array, indices, value } => {
                words!(self, name, place(array, indices), "with", self.atom(*value))
            }
            Op::UpdateSlice { array, start, value } => {
                words!(self, name, place(array, start), "with", self.atom(*value))
            }
            Op::Filter { keep, inputs } => words!(self, name + self.tuple(inputs), "keep", self.atom(*keep)),
            Op::Call { function, args } => {
                let callee = match self.program.functions.get(function.0) {
                    Some(callee) => self.function_name(&callee.name),
                    None => self.arena.text(format!("<function {}>", function.0)),
                };
                words!(self, name, callee + self.tuple(args))
            }
            Op::Check(Check { holds, fault, values }) => {
                let fault = match fault {
                    Fault::Assertion(template) => words!(self, fault.name(), self.message(template, values)),
                    _ => self.arena.text(fault.name()) + self.tuple(values),
                };
                words!(self, name, self.atom(*holds), "else", fault)
            }
            Op::CmpSizeLe { threshold: Threshold { name: size, default }, value } => {
                words!(
                    self,
                    name,
                    self.function_name(size),
                    "default",
                    default.to_string(),
                    self.atom(*value)
                )
            }
            Op::Print { template, values } => words!(self, name, self.message(template, values)),
            Op::Copy(array) | Op::Lend(array) | Op::Own(array) | Op::Adopt(array) | Op::Free(array) => {
                words!(self, name, self.atom(*array))
            }
            _ => unreachable!("`{}` has a body", op.name()),
        }
    }

    fn control(&self, name: Doc<'a>, op: &Op) -> Doc<'a> {
        match op {
            Op::If { test, yes, no } => {
                words!(self, name, self.atom(*test), self.lambda(yes), "else", self.lambda(no))
            }
            Op::For { count, init, step } => {
                words!(self, name, self.atom(*count), "from", self.tuple(init), self.lambda(step))
            }
            Op::While { init, test, step } => {
                words!(self, name, "from", self.tuple(init), self.lambda(test), "do", self.lambda(step))
            }
            _ => unreachable!("`{}` is not a branch or a loop", op.name()),
        }
    }

    fn fold(&self, name: Doc<'a>, op: &Op) -> Doc<'a> {
        match op {
            Op::Reduce { inputs, monoid } => words!(self, name + self.tuple(inputs), self.monoid(monoid)),
            Op::ReduceSegments { inputs, offsets, count, monoid } => {
                words!(self, name + self.tuple(inputs), self.segments(*offsets, *count), self.monoid(monoid))
            }
            Op::Scan { inputs, monoid, kind } => {
                words!(self, name + self.tuple(inputs), self.scan_kind(*kind), self.monoid(monoid))
            }
            Op::Scatter { target, indices, values } => {
                let target = self.target(target, indices.len());
                words!(self, name + self.tuple(values), "at", self.tuple(indices), target)
            }
            _ => unreachable!("`{}` is not a fold", op.name()),
        }
    }

    fn map(&self, name: Doc<'a>, space: &[Atom], elements: &[Type], body: &Body) -> Doc<'a> {
        words!(self, name, self.indices(space), self.typed_lambda(elements, body))
    }

    fn seg(&self, name: Doc<'a>, SegOp { space, elements, body, kind }: &SegOp) -> Doc<'a> {
        let rest = match kind {
            SegKind::Map(Schedule::Thread) | SegKind::Filter => self.arena.nil(),
            SegKind::Map(schedule) => {
                return self.map(words!(self, name, schedule.name()), space, elements, body);
            }
            SegKind::Red(monoids) => self.words(monoids.iter().map(|monoid| self.monoid(monoid))),
            SegKind::RedSegments { offsets, count, monoid } => {
                words!(self, self.segments(*offsets, *count), self.monoid(monoid))
            }
            SegKind::Scan { monoid, kind, after, outputs } => {
                let after = self.typed_lambda(outputs, after);
                words!(self, self.scan_kind(*kind), self.monoid(monoid), "after", after)
            }
            SegKind::Hist(target) => self.target(target, 1),
        };
        words!(self, self.map(name, space, elements, body), rest)
    }

    fn monoid(&self, Monoid { neutral, combine, commutative }: &Monoid) -> Doc<'a> {
        words!(self, "from", self.tuple(neutral), commutative.then_some("commutative"), self.lambda(combine))
    }

    fn segments(&self, offsets: VarId, count: Atom) -> Doc<'a> {
        words!(self, "offsets", self.atom(offsets), "count", self.atom(count))
    }

    fn scan_kind(&self, kind: ScanKind) -> Doc<'a> {
        words!(self, direction_word(kind.direction), inclusion_word(kind.inclusion))
    }

    fn target(&self, Scatter { dests, depth, conflict }: &Scatter, usual_depth: usize) -> Doc<'a> {
        let depth = (*depth != usual_depth).then(|| format!("depth {depth}"));
        let conflict = match conflict {
            Conflict::OneWins => self.arena.text("one_wins"),
            Conflict::Distinct => self.arena.text("distinct"),
            Conflict::Combine(monoid) => words!(self, "combine", self.monoid(monoid)),
        };
        words!(self, "into", self.tuple(dests), depth, conflict)
    }

    /// A body and the stated types of its results, where those are not simply their own.
    fn typed_lambda(&self, stated: &[Type], body: &Body) -> Doc<'a> {
        let vars = &self.program.vars;
        let own_type = |&result: &Atom| {
            result.as_var().is_none_or(|var| var.index() < vars.len()).then(|| vars.type_of(result))
        };
        let implied = body.results.iter().map(own_type).eq(stated.iter().cloned().map(Some));
        let types = (!implied).then(|| self.list("-> (", stated.iter().map(|ty| self.names.ty(ty)), ")"));
        words!(self, types, self.lambda(body))
    }

    fn lambda(&self, body: &Body) -> Doc<'a> {
        let params = (!body.params.is_empty()).then(|| self.list("|", self.binders(&body.params), "|"));
        words!(self, params, self.block(body))
    }

    fn block(&self, body: &Body) -> Doc<'a> {
        let arena = self.arena;
        let Some(room) = self.room.checked_sub(1) else { return arena.text("{ ... }") };
        let mut inside = arena.nil();
        for stmt in &body.stmts {
            inside += arena.hardline() + Self { room, ..*self }.stmt(stmt);
        }
        if !body.results.is_empty() {
            let results = self.commas(body.results.iter().map(|&result| self.names.atom(result)));
            inside += arena.line() + words!(self, "yield", results);
        }
        let block = arena.text("{") + inside.nest(BODY_INDENT) + arena.line() + "}";
        if body.stmts.is_empty() { block.group() } else { block }
    }

    /// Nested lists, or the shape if there is no element to show it.
    fn array(&self, array: &ArrayValue) -> Doc<'a> {
        if array.bytes().is_empty() {
            let shape: String = array.shape().iter().map(|size| format!("[{size}]")).collect();
            return self.arena.text(format!("empty{shape}"));
        }
        let rows_starting_at = |position: usize| {
            let mut row_len = 1;
            let starts_row = |size: &&usize| {
                row_len *= **size;
                position.is_multiple_of(row_len)
            };
            array.shape().iter().rev().take_while(starts_row).count()
        };
        self.commas(array.elements().enumerate().map(|(position, element)| {
            let (open, close) = (rows_starting_at(position), rows_starting_at(position + 1));
            "[".repeat(open) + &literal::bare(element) + &"]".repeat(close)
        }))
    }

    fn message(&self, template: &str, values: &[Atom]) -> Doc<'a> {
        words!(self, self.string(template), self.tuple(values))
    }

    fn string(&self, text: &str) -> Doc<'a> {
        self.arena.text(format!("{text:?}"))
    }

    fn atom(&self, atom: impl Into<Atom>) -> Doc<'a> {
        self.arena.text(self.names.atom(atom))
    }

    fn binders(&self, binders: &[VarId]) -> impl Iterator<Item = String> {
        binders.iter().map(|&var| self.names.binder(&self.program.vars, var))
    }

    fn tuple(&self, atoms: &[impl Into<Atom> + Copy]) -> Doc<'a> {
        self.list("(", atoms.iter().map(|&atom| self.names.atom(atom)), ")")
    }

    fn indices(&self, atoms: &[Atom]) -> Doc<'a> {
        self.list("[", atoms.iter().map(|&atom| self.names.atom(atom)), "]")
    }

    fn list(&self, open: &'static str, items: impl Iterator<Item = String>, close: &'static str) -> Doc<'a> {
        self.arena.text(open) + self.commas(items) + close
    }

    fn commas(&self, items: impl Iterator<Item = String>) -> Doc<'a> {
        self.arena.intersperse(items, self.arena.text(",") + self.space())
    }

    /// Leaves out empty documents, and so optional words that are absent.
    fn words(&self, words: impl IntoIterator<Item = Doc<'a>>) -> Doc<'a> {
        let words = words.into_iter().filter(|word| !matches!(**word, pretty::Doc::Nil));
        self.arena.intersperse(words, self.space())
    }

    /// The indentation is text, because `pretty` indents a new line by the nesting of what follows
    /// the break, and nesting that would push bodies to the right too.
    fn space(&self) -> Doc<'a> {
        (self.arena.hardline() + WRAP_INDENT).flat_alt(" ").group()
    }
}
