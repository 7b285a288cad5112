//! `kenaz run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use clap::Args;
use kenaz::ir::{Prim, Scalar, Value};
use kenaz::{CancelToken, CompiledProgram, ErrorKind, Target};
use serde_json::json;

use crate::error::{Error, Result, counted};
use crate::options::{RunOptions, duration};
use crate::source::Source;
use crate::{arguments, npy, output};

/// Run a program, and print or save its results
#[derive(Args)]
#[command(after_help = "\
Examples:
  kenaz run sum.kir '[1, 2, 3]'
  kenaz run blur.kir image.npy 0.5 -o blurred.npy --target gpu")]
pub(crate) struct Run {
    /// Save a result as `.npy`; give this once for each result
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Print JSON
    #[arg(long, conflicts_with = "output")]
    json: bool,
    /// Stop the program after so long, not counting the time to compile it: 500ms, 10s or 2m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
    #[command(flatten)]
    call: Call,
}

/// A program and its arguments.
#[derive(Args)]
pub(super) struct Call {
    /// IR text at the source stage
    pub(super) file: PathBuf,
    /// For each parameter, a literal such as 2.5 or '[[1, 2], [3, 4]]', or a `.npy` file
    pub(super) args: Vec<OsString>,
    #[command(flatten)]
    pub(super) options: RunOptions,
}

impl Call {
    /// Mistakes in the arguments show before the time to compile is spent.
    pub(super) fn load(&self) -> Result<(Source, Vec<Value>, CompiledProgram)> {
        self.load_for(|target| target)
    }

    fn load_for(
        &self,
        adjust: impl FnOnce(Target) -> Target,
    ) -> Result<(Source, Vec<Value>, CompiledProgram)> {
        let source = Source::read(&self.file)?;
        let args = arguments::read(&source.compilable()?, &self.args)?;
        let program = source.compile(&adjust(self.options.target()?))?;
        Ok((source, args, program))
    }
}

impl Run {
    pub(super) fn run(self) -> Result {
        let (source, args, program) =
            self.call.load_for(|target| target.cancellable(self.time_limit.is_some()))?;
        let count = program.source().entry().body.results.len();
        if ![0, count].contains(&self.output.len()) {
            let (results, given) = (counted(count, "result"), counted(self.output.len(), "file"));
            return Err(Error::usage(format!("the program has {results}, and `--output` names {given}")));
        }
        self.output.iter().try_for_each(|path| output::check_writable(path))?;
        let results = self.limited(program).call(&args).map_err(|error| match error.kind() {
            ErrorKind::Cancelled => Error::new("the program was stopped, since it ran past `--time-limit`"),
            _ => source.blame(error),
        })?;
        if self.json {
            return output::print_json(
                &json!({ "results": results.iter().map(as_json).collect::<Vec<_>>() }),
            );
        }
        if self.output.is_empty() {
            return results.iter().try_for_each(|result| output::print(as_literal(result) + "\n"));
        }
        let contents: Vec<_> = results.iter().map(npy::write).collect();
        output::save(
            &self.output.iter().zip(&contents).map(|(path, bytes)| (&**path, &**bytes)).collect::<Vec<_>>(),
        )
    }

    /// Starts the clock, if there is a time limit.
    fn limited(&self, program: CompiledProgram) -> CompiledProgram {
        let Some(limit) = self.time_limit else { return program };
        let token = CancelToken::new();
        let program = program.cancelled_by(&token);
        thread::spawn(move || {
            thread::sleep(limit);
            token.cancel();
        });
        program
    }
}

/// Text that reads back as the value.
fn as_literal(value: &Value) -> String {
    match value {
        Value::Array(array) if array.shape() == [0] => "[]".into(),
        _ => kenaz_filetest::show(value),
    }
}

fn as_json(value: &Value) -> serde_json::Value {
    let (prim, shape, elements): (_, &[usize], Vec<_>) = match value {
        &Value::Scalar(scalar) => (scalar.prim(), &[], vec![element(scalar)]),
        Value::Array(array) => (array.prim(), array.shape(), array.elements().map(element).collect()),
    };
    json!({ "type": prim.name(), "shape": shape, "elements": elements })
}

/// JSON has no number for an infinity or a NaN, so those are strings.
fn element(scalar: Scalar) -> serde_json::Value {
    let text = scalar.to_string();
    match scalar.prim() {
        Prim::F32 | Prim::F64 => {
            text.parse::<f64>().ok().filter(|x| x.is_finite()).map_or_else(|| json!(text), |x| json!(x))
        }
        _ => text.parse().expect("an integer or a bool is JSON"),
    }
}
