//! An input and what the program must make of it.

use kenaz_ir::interpret::{self, Error};
use kenaz_ir::text::parse_values;
use kenaz_ir::{Atom, Program, Scalar, Value};
use kenaz_passes::Pass;

/// Ends a loop that a pass has made endless.
const STEPS: u64 = 20_000_000;

#[derive(Default)]
pub(super) struct Case<'t> {
    pub(super) line: usize,
    pub(super) input: &'t str,
    pub(super) expected: Option<Expected<'t>>,
    /// Where the passes use a freedom, such as contraction or dropping an unused failure.
    pub(super) expected_after: Option<Expected<'t>>,
    /// All printed lines. With none, printing is not compared.
    pub(super) prints: Vec<&'t str>,
}

#[derive(Clone, Copy)]
pub(super) enum Expected<'t> {
    Results(&'t str),
    /// The fault's name, or a part of its message.
    Failure(&'t str),
}

impl Case<'_> {
    pub(super) fn check_before(&self, program: &Program) -> Result<(), String> {
        self.check(program, self.expected).map_err(|why| format!("{}: before the passes, {why}", self.line))
    }

    /// `steps` holds the program after each pass, so that the one at fault can be named.
    pub(super) fn check_after(&self, before: &Program, steps: &[(Pass, Program)]) -> Result<(), String> {
        let expected = self.expected_after.or(self.expected);
        let after = steps.last().map_or(before, |(_, program)| program);
        self.check(after, expected).map_err(|why| {
            let culprit = steps.iter().find(|(_, program)| self.check(program, self.expected).is_err());
            let hint = culprit.map(|(pass, _)| format!(" (the outcome first changes in `{}`)", pass.name()));
            format!("{}: after the passes, {why}{}", self.line, hint.unwrap_or_default())
        })
    }

    fn check(&self, program: &Program, expected: Option<Expected>) -> Result<(), String> {
        let expected = expected.ok_or("the input needs a `// result:` or a `// failure:` line")?;
        let entry = &program.entry().body;
        let args = read_values(program, self.input, &entry.params)?;
        let mut printed = Vec::new();
        let mut print = |line: &str| printed.push(line.to_owned());
        let mut options = interpret::Options::default();
        options.print = Some(&mut print);
        options.steps = Some(STEPS);
        let outcome =
            interpret::run_with(program.verify().expect("the program was verified"), &args, options);

        let agrees = match (expected, &outcome) {
            (Expected::Results(text), Ok(found)) => {
                read_values(program, text, &entry.results)?.iter().zip(found).all(|(a, b)| same_value(a, b))
            }
            (Expected::Failure(text), Err(Error::Failed(failure))) => {
                failure.fault.name() == text || failure.to_string().contains(text)
            }
            _ => false,
        };
        if !agrees {
            let found = match outcome {
                Ok(values) => values.iter().map(show).collect::<Vec<_>>().join(", "),
                Err(error) => format!("the error `{error}`"),
            };
            return Err(match expected {
                Expected::Results(text) => format!("expected {text}, found {found}"),
                Expected::Failure(text) => format!("expected the failure `{text}`, found {found}"),
            });
        }
        if !self.prints.is_empty() && self.prints != printed {
            return Err(format!("expected the lines {:?}, found {printed:?}", self.prints));
        }
        Ok(())
    }
}

fn read_values(program: &Program, text: &str, like: &[impl Into<Atom> + Copy]) -> Result<Vec<Value>, String> {
    let types: Vec<_> =
        like.iter().map(|&atom| (program.vars.prim(atom), program.vars.shape(atom).len())).collect();
    parse_values(text, &types).map_err(|error| format!("cannot read `{text}`: {}", error.message))
}

/// Any NaN equals any other. The sign of a zero counts, since no pass may change it.
fn same_value(a: &Value, b: &Value) -> bool {
    let is_nan = |scalar: Scalar| scalar.as_float().is_some_and(f64::is_nan);
    let same = |(a, b): (Scalar, Scalar)| a == b || (is_nan(a) && is_nan(b));
    match (a, b) {
        (&Value::Scalar(a), &Value::Scalar(b)) => same((a, b)),
        (Value::Array(a), Value::Array(b)) => {
            a.shape() == b.shape() && a.elements().zip(b.elements()).all(same)
        }
        _ => false,
    }
}

/// A value as a directive writes it.
pub fn show(value: &Value) -> String {
    match value {
        Value::Array(array) if array.bytes().is_empty() => {
            array.shape().iter().fold("empty".to_owned(), |text, size| format!("{text}[{size}]"))
        }
        _ => value.to_string(),
    }
}
