//! Printed code that knows where each line came from.

use std::fmt::{self, Display, Write};
use std::iter;
use std::ops::Range;

use crate::Span;

/// The text of a program at any stage, with the source position of each line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    text: String,
    /// One for each line that has ended.
    spans: Vec<Span>,
    kernels: Vec<(String, Range<usize>)>,
}

impl Listing {
    /// All of the text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Each line and its position, which is [`Span::UNKNOWN`] where no one statement is behind it.
    pub fn lines(&self) -> impl Iterator<Item = (&str, Span)> {
        self.text.split_terminator('\n').zip(self.spans.iter().copied().chain(iter::repeat(Span::UNKNOWN)))
    }

    /// The number of lines that have ended.
    pub fn line_count(&self) -> usize {
        self.spans.len()
    }

    /// The name of each kernel, and the positions of its lines.
    pub fn kernels(&self) -> &[(String, Range<usize>)] {
        &self.kernels
    }

    /// Appends text. Each line that ends in it came from `span`.
    pub fn write(&mut self, span: Span, text: impl Display) {
        let start = self.text.len();
        write!(self.text, "{text}").expect("a string takes any text");
        self.spans.extend(self.text[start..].matches('\n').map(|_| span));
    }

    /// Appends a line after `indent` spaces.
    pub fn line(&mut self, span: Span, indent: usize, text: impl Display) {
        self.write(span, format_args!("{:indent$}{text}\n", ""));
    }

    /// Appends another listing.
    pub fn append(&mut self, other: &Self) {
        let offset = self.line_count();
        let moved =
            |(name, lines): &(String, Range<_>)| (name.clone(), lines.start + offset..lines.end + offset);
        self.kernels.extend(other.kernels.iter().map(moved));
        self.text += &other.text;
        self.spans.extend(&other.spans);
    }

    /// Records that the lines from `first` to the last so far are a kernel.
    pub fn end_kernel(&mut self, name: &str, first: usize) {
        self.kernels.push((name.to_owned(), first..self.line_count()));
    }
}

/// Text that no statement is behind.
impl From<&str> for Listing {
    fn from(text: &str) -> Self {
        let mut listing = Self::default();
        listing.write(Span::UNKNOWN, text);
        listing
    }
}

impl From<Listing> for String {
    fn from(listing: Listing) -> Self {
        listing.text
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
