//! `kenaz sizes`.

use std::path::PathBuf;

use clap::Args;
use kenaz::SizeSetting;
use serde_json::{Value, json};

use crate::error::Result;
use crate::options::RunOptions;
use crate::output;
use crate::source::Source;

/// List a program's thresholds, and its tile and group sizes
#[derive(Args)]
#[command(
    after_help = "Examples:\n  kenaz sizes softmax.kir --target gpu\n  kenaz sizes softmax.kir --tuning softmax.json"
)]
pub(crate) struct Sizes {
    /// IR text at the source stage
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: RunOptions,
}

impl Sizes {
    pub(super) fn run(self) -> Result {
        let program = Source::read(&self.file)?.compile(&self.options.target()?)?;
        if !self.json {
            return output::print(table(program.sizes()));
        }
        let size = |SizeSetting { name, class, default, value, range, .. }: &SizeSetting| {
            let (class, range) = (class.to_string(), [range.start(), range.end()]);
            json!({ "name": name, "class": class, "default": default, "value": value, "range": range })
        };
        output::print_json(&json!({ "sizes": program.sizes().iter().map(size).collect::<Value>() }))
    }
}

pub(super) fn table(sizes: &[SizeSetting]) -> String {
    if sizes.is_empty() {
        return "the program has no named sizes on this target\n".into();
    }
    let number = |value: i64| if value == i64::MAX { "max".into() } else { value.to_string() };
    let row = |size: &SizeSetting| {
        [size.name.clone(), size.class.to_string(), number(size.default), number(size.value)]
    };
    let heading = ["size", "class", "default", "value"].map(String::from);
    output::table(&[heading].into_iter().chain(sizes.iter().map(row)).collect::<Vec<_>>())
}
