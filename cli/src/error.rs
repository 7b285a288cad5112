//! Why a command stops, and how that is shown.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use clap::builder::styling::{AnsiColor, Style};

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

pub(crate) enum Error {
    /// The command failed. The text has its colours, which are taken out where they are not wanted.
    Failed(String),
    /// The command line asks for something that cannot be.
    Usage(String),
    /// Whoever read the output has seen enough.
    ClosedPipe,
}

/// A position in a text, with both numbers from 1.
pub(crate) struct Place<'t> {
    pub(crate) name: &'t str,
    pub(crate) text: &'t str,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self::Failed(headed(message))
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::Usage(headed(message))
    }

    /// A failure that is shown with its line, and a caret under the word at its column.
    pub(crate) fn at(Place { name, text, line, column }: Place, message: &str) -> Self {
        let before = |number: u32| number.saturating_sub(1) as usize;
        let line_start: usize = text.split_inclusive('\n').take(before(line)).map(str::len).sum();
        let indent: usize = text[line_start..].chars().take(before(column)).map(char::len_utf8).sum();
        let start = line_start + indent;
        let is_in_word = |&c: &char| c.is_ascii_alphanumeric() || "%_.-".contains(c);
        let word = start..start + text[start..].chars().take_while(is_in_word).count();
        let snippet = Snippet::source(text).path(name).annotation(AnnotationKind::Primary.span(word));
        Self::Failed(Renderer::styled().render(&[Level::ERROR.primary_title(message).element(snippet)]))
    }

    pub(crate) fn report(self) -> ExitCode {
        let (text, status) = match self {
            Self::Failed(text) => (text, 1),
            Self::Usage(text) => (text, 2),
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        // With standard error closed, the status still tells.
        _ = writeln!(anstream::stderr(), "{text}");
        ExitCode::from(status)
    }

    /// What [`report`](Self::report) would show.
    pub(crate) fn into_text(self) -> String {
        match self {
            Self::Failed(text) | Self::Usage(text) => text,
            Self::ClosedPipe => String::new(),
        }
    }
}

impl From<kenaz::Error> for Error {
    fn from(error: kenaz::Error) -> Self {
        Self::new(error)
    }
}

pub(crate) const BAD: Style = AnsiColor::BrightRed.on_default().bold();

fn headed(message: impl Display) -> String {
    format!("{BAD}error{BAD:#}: {message}")
}

/// A count and its noun.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
