//! The subcommands. Each has its options and its work in a file of its own.

mod bench;
mod cache;
mod check;
mod devices;
mod explain;
mod opt;
mod run;
mod show;
mod sizes;
mod test;
mod tune;

use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

use crate::error::Result;
use crate::{Cli, output};

#[derive(Subcommand)]
pub(crate) enum Command {
    Check(check::Check),
    Opt(opt::Opt),
    Show(show::Show),
    Explain(explain::Explain),
    Run(run::Run),
    Bench(bench::Bench),
    Sizes(sizes::Sizes),
    Tune(tune::Tune),
    Test(test::Test),
    Devices(devices::Devices),
    Cache(cache::Cache),
    /// Print a script that completes commands in a shell
    #[command(after_help = "Examples:\n  source <(kenaz completions bash)")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result {
        match self {
            Self::Check(command) => command.run(),
            Self::Opt(command) => command.run(),
            Self::Show(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Bench(command) => command.run(),
            Self::Sizes(command) => command.run(),
            Self::Tune(command) => command.run(),
            Self::Test(command) => command.run(),
            Self::Devices(command) => command.run(),
            Self::Cache(command) => command.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "kenaz", &mut script);
                output::print(String::from_utf8_lossy(&script))
            }
        }
    }
}
