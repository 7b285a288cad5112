//! Pass tests as files: a program whose comments say which passes to run and what must hold.
//!
//! ```text
//! // passes: checks simplify fuse
//! // input: [1, 2, 3]
//! // result: 12
//! // structure: kernels=1 buffers=0
//! ```
//!
//! `docs/ir.md` lists the directives. Beyond those, each pass must leave a program that verifies,
//! whose text reads back, and whose statements all have a source position.

mod case;
mod directives;
mod structure;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kenaz_ir::text::{parse, parse_named};
use kenaz_ir::{Program, Span};
use kenaz_passes::{Options, Pass};

pub use self::case::show;
use self::directives::Directives;
pub use self::directives::read_options;

/// Runs the test in `text`. `file` names it in spans and messages.
///
/// # Errors
/// If the file is malformed, or anything that it says does not hold.
pub fn run(file: &str, text: &str) -> Result<(), TestFailure> {
    let fail = |message: String| TestFailure(format!("{file}:{message}"));
    let before = parse_named(file, text).map_err(|error| fail(error.to_string()))?;
    before.verify().map_err(|error| fail(format!(" {error}\n\n{before}")))?;
    let Directives { passes, options, cases, structure } = Directives::read(text).map_err(fail)?;
    for case in &cases {
        case.check_before(&before).map_err(fail)?;
    }

    let mut steps: Vec<(Pass, Program)> = Vec::new();
    for pass in passes {
        let program = steps.last().map_or(&before, |(_, program)| program);
        let next =
            run_pass(pass, program, &options).map_err(|why| fail(format!(" `{}` {why}", pass.name())))?;
        steps.push((pass, next));
    }

    let after = steps.last().map_or(&before, |(_, program)| program);
    let wrong_results = cases.iter().filter_map(|case| case.check_after(&before, &steps).err());
    let wrong_counts = structure.iter().filter_map(|count| count.check(after).err());
    let problems: Vec<_> =
        wrong_results.chain(wrong_counts).map(|problem| format!("{file}:{problem}\n")).collect();
    if problems.is_empty() { Ok(()) } else { Err(TestFailure(format!("{}\n{after}", problems.concat()))) }
}

/// What went wrong, with the program as it then was. `Debug` shows the same text as `Display`, so
/// that `unwrap` is readable.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TestFailure(String);

impl fmt::Debug for TestFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Turns a panic into its message.
#[doc(hidden)]
pub fn catching<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<&str>().map(|&text| text.to_owned());
        text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}

fn run_pass(pass: Pass, program: &Program, options: &Options) -> Result<Program, String> {
    if !pass.accepts(program.stage) {
        return Err(format!("does not take the {} stage", program.stage.name()));
    }
    let next = catching(|| pass.run(program.clone(), options))
        .map_err(|message| format!("panicked: {message}\n\n{program}"))?;
    next.verify().map_err(|error| format!("made a program that does not verify: {error}\n\n{next}"))?;
    let text = next.to_string();
    let reread =
        parse(&text).map_err(|error| format!("made a program that does not parse: {error}\n\n{text}"))?;
    if reread.to_string() != text {
        return Err(format!("made a program that reads back as another:\n\n{text}\n{reread}"));
    }
    match (unplaced_op(program), unplaced_op(&next)) {
        (None, Some(name)) => Err(format!("made a `{name}` with no source position\n\n{text}")),
        _ => Ok(next),
    }
}

fn unplaced_op(program: &Program) -> Option<&'static str> {
    let mut found = None;
    for function in &program.functions {
        function.body.for_each_stmt(&mut |stmt| {
            found = found.or((stmt.span == Span::UNKNOWN).then(|| stmt.op.name()))
        });
    }
    found
}
