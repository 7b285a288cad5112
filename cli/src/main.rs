//! The `kenaz` command, which works on IR text. `docs/tools.md` is its manual.

mod arguments;
mod commands;
mod error;
mod npy;
mod options;
mod output;
mod source;

use std::env;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;

/// Checks, shows, runs, profiles and tunes array programs, given as kenaz's IR text
#[derive(Parser)]
#[command(name = "kenaz", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  kenaz check sum.kir
  kenaz explain sum.kir
  kenaz run sum.kir '[1, 2, 3]'
  kenaz bench sum.kir xs.npy --profile

`kenaz::ir_text` gives the text of any closure. A file named `-` is standard input or output.
The exit status is 0 for success, 1 for a failure and 2 for a mistake in the command line.";

fn main() -> ExitCode {
    let cli = Cli::parse_from(env::args_os().map(arguments::shield_negative));
    cli.command.run().map_or_else(error::Error::report, |()| ExitCode::SUCCESS)
}
