//! `kenaz show`.

use std::path::PathBuf;

use clap::Args;
use kenaz::Inspection;

use crate::error::{Error, Result};
use crate::options::TargetOptions;
use crate::output;
use crate::source::Source;

/// Print a stage of compiling, or write a page with all of them; needs no device or C compiler
#[derive(Args)]
#[command(after_help = "\
Examples:
  kenaz show sum.kir --stage segmented
  kenaz show sum.kir --stage wgsl --target gpu
  kenaz show sum.kir --isa neon --html sum.html")]
pub(crate) struct Show {
    /// A pass, or source, checked, segmented, imp, vectorised, c, clif or wgsl [default: the last]
    #[arg(short, long)]
    stage: Option<String>,
    /// Print the names of the stages
    #[arg(long, conflicts_with = "stage")]
    list: bool,
    /// Write a self-contained page with the source, every stage and the explanation
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    subject: Subject,
}

/// What is looked at.
#[derive(Args)]
pub(super) struct Subject {
    /// IR text at the source stage
    file: PathBuf,
    /// Take the variant that may overwrite its first arguments with its results
    #[arg(long)]
    in_place: bool,
    #[command(flatten)]
    target: TargetOptions,
}

impl Subject {
    pub(super) fn inspect(&self) -> Result<Inspection> {
        let inspection = Source::read(&self.file)?.inspect(&self.target.described()?)?;
        Ok(if self.in_place { inspection.in_place()? } else { inspection })
    }
}

impl Show {
    pub(super) fn run(self) -> Result {
        if self.html.as_deref().is_some_and(output::is_stdout) && (self.stage.is_some() || self.list) {
            return Err(Error::usage("the page and `--stage` or `--list` cannot share standard output"));
        }
        let inspection = self.subject.inspect()?;
        let text = match (&self.stage, &self.html) {
            (Some(name), _) => inspection.stage(name).map_err(Error::usage)?.to_string(),
            _ if self.list => inspection.stages().iter().map(|stage| format!("{}\n", stage.name)).collect(),
            (None, None) => inspection.stages().last().expect("the source is a stage").to_string(),
            (None, Some(_)) => String::new(),
        };
        match &self.html {
            Some(path) => output::save_and_print(&[(path, inspection.html().as_bytes())], &text),
            None => output::print(text),
        }
    }
}
