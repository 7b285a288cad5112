//! `kenaz cache`.

use clap::{Args, ValueEnum};
use kenaz::Target;
use kenaz::runtime::{cache_usage, clear_cache, readable_bytes};
use serde_json::json;

use crate::error::{Error, Result, counted};
use crate::output;

/// Show or clear the native code that is kept between runs
#[derive(Args)]
#[command(after_help = "Examples:\n  kenaz cache\n  KENAZ_CACHE=build/cache kenaz cache clear")]
pub(crate) struct Cache {
    /// What to do
    #[arg(default_value = "show")]
    action: Action,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Action {
    /// Print the folder and how much it holds
    Show,
    /// Remove the built programs, and no other file
    Clear,
}

impl Cache {
    pub(super) fn run(self) -> Result {
        let config = Target::cpu().config()?;
        let folder =
            config.cache.ok_or_else(|| Error::new("there is no cache; set KENAZ_CACHE to a folder"))?;
        let (name, clears) = (folder.to_string_lossy(), self.action == Action::Clear);
        let cannot = |verb, error| Error::new(format!("cannot {verb} the cache `{name}`: {error}"));
        let usage = cache_usage(&folder).map_err(|error| cannot("read", error))?;
        if clears {
            clear_cache(&folder).map_err(|error| cannot("clear", error))?;
        }
        if self.json {
            let json = json!({
                "folder": name,
                "programs": usage.programs,
                "bytes": usage.bytes,
                "limit": config.cache_limit,
                "exposed": usage.is_exposed,
                "cleared": clears,
            });
            return output::print_json(&json);
        }
        let (programs, bytes) = (counted(usage.programs, "program"), readable_bytes(usage.bytes));
        if clears {
            return output::print(format_args!("{name}: removed {programs}, {bytes}\n"));
        }
        let warning = if usage.is_exposed { "; not used, since other users can change it" } else { "" };
        output::print(format_args!(
            "{name}: {programs}, {bytes} of {}{warning}\n",
            readable_bytes(config.cache_limit)
        ))
    }
}
