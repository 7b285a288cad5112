//! `kenaz opt`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use kenaz::ir::text::{PrintOptions, print};
use kenaz::passes::Pass;
use kenaz::runtime::generate::finish_passes;

use crate::error::{Error, Result};
use crate::output;
use crate::source::Source;

/// Run passes on a program, and print the result
#[derive(Args)]
#[command(after_help = "\
Examples:
  kenaz opt sum.kir --passes checks,simplify
  kenaz opt sum.kir --option has_fma=false -o optimised.kir")]
pub(crate) struct Opt {
    /// IR text at any stage
    file: PathBuf,
    /// The passes, in order [default: all of the pipeline that remain]
    #[arg(short, long, value_name = "A,B", value_delimiter = ',', value_parser = pass_parser())]
    passes: Option<Vec<Pass>>,
    /// Set an option of the passes, as the `options` line of a pass test does
    #[arg(long, value_name = "NAME=VALUE")]
    option: Vec<String>,
    /// Show each statement's source position
    #[arg(long)]
    spans: bool,
    /// Where the program goes
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

impl Opt {
    pub(super) fn run(self) -> Result {
        let mut options = kenaz_filetest::read_options(&self.option.join(" ")).map_err(Error::usage)?;
        options.verify = true;
        let mut program = Source::read(&self.file)?.program()?;
        if self.passes.is_none() {
            program = finish_passes(program.verify().expect("it was verified"), &options, &mut |_| ());
        }
        for pass in self.passes.into_iter().flatten() {
            if !pass.accepts(program.stage) {
                let fitting = Pass::ALL.iter().filter(|pass| pass.accepts(program.stage));
                let fitting: Vec<_> = fitting.map(|pass| pass.name()).collect();
                let (name, stage) = (pass.name(), program.stage.name());
                let others = if fitting.is_empty() {
                    "none does".into()
                } else {
                    format!("these do: {}", fitting.join(", "))
                };
                return Err(Error::new(format!(
                    "`{name}` does not take a program at the {stage} stage; {others}"
                )));
            }
            program = pass.run(program, &options);
        }
        let style = PrintOptions::default().with_spans(self.spans);
        output::save(&[(&self.output, print(&program, &style).as_bytes())])
    }
}

fn pass_parser() -> impl TypedValueParser<Value = Pass> {
    PossibleValuesParser::new(Pass::ALL.iter().map(|pass| pass.name())).try_map(|name| name.parse::<Pass>())
}
