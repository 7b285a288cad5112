//! Reading the comments that describe a test.

use std::fmt::Display;
use std::str::FromStr;

use kenaz_passes::fusion::{Rule, TargetKind, Version};
use kenaz_passes::{Options, Pass};

use super::case::{Case, Expected};
use super::structure::Count;

pub(super) struct Directives<'t> {
    pub(super) passes: Vec<Pass>,
    pub(super) options: Options,
    pub(super) cases: Vec<Case<'t>>,
    pub(super) structure: Vec<Count<'t>>,
}

impl<'t> Directives<'t> {
    /// An error starts with its line number, if it has one.
    pub(super) fn read(text: &'t str) -> Result<Self, String> {
        let mut read = Self::blank();
        let mut pass_lines = Vec::new();
        for (line, name, value) in directives(text) {
            let added = match name {
                "passes" => {
                    pass_lines.push((line, value));
                    Ok(())
                }
                "options" => value.split_whitespace().try_for_each(|option| read.set_option(option)),
                "structure" => value
                    .split_whitespace()
                    .try_for_each(|count| Count::read(line, count).map(|count| read.structure.push(count))),
                _ => read.add_to_case(line, name, value),
            };
            added.map_err(|why| format!("{line}: {why}"))?;
        }
        // What `all` stands for depends on the options, wherever they are written.
        for &(line, names) in &pass_lines {
            for name in names.split_whitespace() {
                match name {
                    "all" => read.passes.extend(Pass::pipeline(&read.options)),
                    _ => read.passes.push(name.parse().map_err(|error| format!("{line}: {error}"))?),
                }
            }
        }
        if pass_lines.is_empty() {
            return Err(" there is no `// passes:` line".to_owned());
        }
        if read.cases.is_empty() && read.structure.is_empty() {
            return Err(
                " the file tests nothing: it needs an `// input:` or a `// structure:` line".to_owned()
            );
        }
        Ok(read)
    }

    fn blank() -> Self {
        let mut read = Self {
            passes: Vec::new(),
            options: Options::default(),
            cases: Vec::new(),
            structure: Vec::new(),
        };
        // The harness verifies, so that it can show the program.
        read.options.verify = false;
        read
    }

    fn set_option(&mut self, option: &str) -> Result<(), String> {
        let (name, value) =
            option.split_once('=').ok_or_else(|| format!("expected NAME=VALUE, found `{option}`"))?;
        match name {
            "optimise" => self.options.optimise = read_value(value)?,
            "has_fma" => self.options.has_fma = read_value(value)?,
            "donated" => self.options.donated = read_value(value)?,
            "implemented" => self.options.implemented.extend(value.split(',').map(str::to_owned)),
            "disable" => {
                let rules = value.split(',').map(read_value::<Rule>).collect::<Result<Vec<_>, _>>()?;
                self.options.fusion.disabled.extend(rules);
            }
            "seed" => self.options.fusion.seed = Some(read_value(value)?),
            "all_versions" => self.options.fusion.all_versions = read_value(value)?,
            "target" => self.options.fusion.target = read_name(value, TargetKind::ALL, TargetKind::name)?,
            "version" => self.options.fusion.version = Some(read_name(value, Version::ALL, Version::name)?),
            _ => return Err(format!("there is no option `{name}`")),
        }
        Ok(())
    }

    fn add_to_case(&mut self, line: usize, name: &str, value: &'t str) -> Result<(), String> {
        if name == "input" {
            self.cases.push(Case { line, input: value, ..Case::default() });
            return Ok(());
        }
        let case =
            self.cases.last_mut().ok_or_else(|| format!("`{name}` needs an `// input:` line before it"));
        let replaced = match name {
            "result" => case?.expected.replace(Expected::Results(value)),
            "failure" => case?.expected.replace(Expected::Failure(value)),
            "result_after" => case?.expected_after.replace(Expected::Results(value)),
            "prints" => return case.map(|case| case.prints.push(value)),
            _ => return Err(format!("there is no directive `{name}`")),
        };
        if replaced.is_some() { Err("this input already has an outcome".to_owned()) } else { Ok(()) }
    }
}

/// The options that the value of an `// options:` line describes.
///
/// # Errors
/// If an option is unknown, or its value is malformed.
pub fn read_options(text: &str) -> Result<Options, String> {
    let mut read = Directives::blank();
    text.split_whitespace().try_for_each(|option| read.set_option(option))?;
    Ok(read.options)
}

/// The line, name and value of each comment that fills a line and starts with a lower-case word
/// and a colon. So a misspelt directive is an error, not prose.
fn directives(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    text.trim_start_matches('\u{feff}').lines().zip(1..).filter_map(|(content, line)| {
        let (name, value) = content.trim_start().strip_prefix("//")?.trim_start().split_once(':')?;
        name.chars().all(|c| c.is_ascii_lowercase() || c == '_').then_some((line, name, value.trim()))
    })
}

pub(super) fn read_value<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| format!("cannot read `{text}`: {error}"))
}

fn read_name<T: Copy>(text: &str, all: &[T], name: fn(T) -> &'static str) -> Result<T, String> {
    all.iter().copied().find(|&item| name(item) == text).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|&item| name(item)).collect();
        format!("cannot read `{text}`: it must be one of {}", names.join(", "))
    })
}
