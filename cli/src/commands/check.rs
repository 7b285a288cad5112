//! `kenaz check`.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::arguments::{slots, type_list};
use crate::error::{Error, Result};
use crate::output;
use crate::source::Source;

/// Parse and verify programs, and print their types
#[derive(Args)]
#[command(after_help = "Examples:\n  kenaz check sum.kir\n  kenaz opt sum.kir | kenaz check -")]
pub(crate) struct Check {
    /// IR text at any stage
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

impl Check {
    pub(super) fn run(self) -> Result {
        let (mut summaries, mut faults) = (String::new(), Vec::new());
        for file in &self.files {
            match summary(file) {
                Ok(summary) => summaries += &summary,
                Err(Error::Failed(fault)) => faults.push(fault),
                Err(other) => return Err(other),
            }
        }
        let printed = output::print(summaries);
        if faults.is_empty() { printed } else { Err(Error::Failed(faults.join("\n\n"))) }
    }
}

fn summary(file: &Path) -> Result<String> {
    let source = Source::read(file)?;
    let program = source.program()?;
    let (entry, stage) = (program.entry(), program.stage.name());
    let params = type_list(&slots(&program, &entry.body.params));
    let results = type_list(&slots(&program, &entry.body.results));
    Ok(format!("{}: {stage} stage, {}({params}) -> ({results})\n", source.name, entry.name))
}
