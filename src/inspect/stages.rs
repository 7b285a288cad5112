//! The text of a program at each stage, and the names of the stages.

use std::fmt;
use std::ops::Deref;

use kenaz_ir::text::{self, Listing, PrintOptions};
use kenaz_ir::{Program, Stage};
use kenaz_runtime::generate::Step;

use crate::{Error, ErrorKind};

/// A program at one stage. It displays as its text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageListing {
    /// `source`, the name of a pass, `imp`, `vectorised`, `c`, `clif` or `wgsl`. A pass's second run
    /// is, for example, `simplify.2`.
    pub name: String,
    /// What the text is in.
    pub language: Language,
    /// The text, with the source position of each line.
    pub listing: Listing,
}

/// What a [`StageListing`] is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// The IR's text format, at a stage.
    Ir(Stage),
    /// ImpCode.
    Imp,
    /// C for GCC or Clang.
    C,
    /// Cranelift's IR.
    Clif,
    /// A module of WGSL for each kernel.
    Wgsl,
}

impl Language {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ir(_) => "ir",
            Self::Imp => "imp",
            Self::C => "c",
            Self::Clif => "clif",
            Self::Wgsl => "wgsl",
        }
    }
}

impl fmt::Display for StageListing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.listing.fmt(f)
    }
}

/// The stages so far, in order.
#[derive(Clone)]
pub(super) struct Stages(Vec<StageListing>);

impl Stages {
    pub(super) fn starting_from(source: &Program) -> Self {
        let mut stages = Self(Vec::new());
        stages.push_ir("source", source);
        stages
    }

    pub(super) fn record(&mut self, step: Step) {
        match step {
            Step::Passed(pass, program) => self.push_ir(pass.name(), program),
            Step::Lowered(code) => self.push("imp", Language::Imp, code.listing()),
            Step::Vectorised(code) => self.push("vectorised", Language::Imp, code.listing()),
            _ => {}
        }
    }

    pub(super) fn finish_with(&mut self, language: Language, listing: Listing) {
        self.push(language.name(), language, listing);
    }

    fn push_ir(&mut self, name: &str, program: &Program) {
        self.push(name, Language::Ir(program.stage), text::list(program, &PrintOptions::default()));
    }

    fn push(&mut self, name: &str, language: Language, listing: Listing) {
        let name = match self.iter().filter(|stage| stage.name.split('.').next() == Some(name)).count() {
            0 => name.to_owned(),
            earlier => format!("{name}.{}", earlier + 1),
        };
        self.0.push(StageListing { name, language, listing });
    }

    pub(super) fn named(&self, name: &str) -> Result<&StageListing, Error> {
        let is_at_stage =
            |stage: &&StageListing| matches!(stage.language, Language::Ir(at) if at.name() == name);
        let found = self.iter().find(|stage| stage.name == name).or_else(|| self.iter().rfind(is_at_stage));
        found.ok_or_else(|| {
            let names = self.iter().map(|stage| stage.name.as_str()).collect::<Vec<_>>().join(", ");
            Error::new(
                ErrorKind::Settings,
                format!("this target has no stage `{name}`; its stages are {names}"),
            )
        })
    }
}

impl Deref for Stages {
    type Target = [StageListing];

    fn deref(&self) -> &[StageListing] {
        &self.0
    }
}
