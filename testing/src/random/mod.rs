//! Random programs, compared with the interpreter.
//!
//! [`Case::generate`] makes a source-stage program whose results leave a target no freedom, and
//! inputs for it. [`search`] tries a range of seeds with any test, and shrinks the cases that fail.
//! [`check_passes`] interprets the program after each pass, [`check_native`] runs it as native code,
//! [`check_sim`] as kernels on the simulator, and [`check_target`] compares any other way of running
//! it. The command `random-programs` of this crate searches with these.
//!
//! ```
//! use kenaz_testing::random::{Case, check_target, search};
//!
//! let run = |case: &Case| case.expected(); // Here a back end would compile and call the program.
//! let mut failures = search(0..5, 6, |case| check_target(case, "my back end", run));
//! assert!(failures.next().is_none());
//! ```

mod agree;
mod call;
mod cpu;
mod foreign;
mod generate;
#[cfg(feature = "gpu")]
mod gpu;
mod options;
mod passes;
mod search;
mod shrink;
mod sim;
mod versions;

use kenaz_ir::interpret::{self, Error};
use kenaz_ir::text::{parse, parse_values};
use kenaz_ir::{Failure, Program, Value};

pub use agree::agree;
pub use cpu::{Native, check_cpu, check_native};
#[cfg(feature = "gpu")]
pub use gpu::{check_gpu, missing_gpu};
pub use passes::{check_passes, check_versions};
pub use search::{Counterexample, Mismatch, check_target, search, search_among};
pub use shrink::shrink;
pub use sim::check_sim;
pub use versions::Trial;

/// What a run of a program gives.
pub type Outcome = Result<Vec<Value>, Failure>;

/// A source-stage program and the arguments to run it on.
#[derive(Clone, Debug)]
pub struct Case {
    /// It verifies.
    pub program: Program,
    /// One for each parameter of the entry point.
    pub inputs: Vec<Value>,
}

/// A kind of program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// That of [`Case::generate`].
    General,
    /// That of [`Case::nested`].
    Nests,
    /// That of [`Case::stencil_pipeline`].
    Stencils,
}

impl Family {
    /// The case for a seed.
    pub fn case(self, seed: u64, size: usize) -> Case {
        generate::generate(self, seed, size, false)
    }

    /// A case whose promises may be false, so that it may give any values. It still must end, and touch
    /// only its own memory.
    pub fn lying_case(self, seed: u64, size: usize) -> Case {
        generate::generate(self, seed, size, true)
    }
}

/// Far more than a generated program takes, so only an endless loop or an explosion of work ends here.
const STEPS: u64 = 50_000_000;

impl Case {
    /// The case for a seed. `size` is about the number of array operations, branches, loops and
    /// calls in it, leaving out those that only prepare another's operands. Use 4 to 20.
    pub fn generate(seed: u64, size: usize) -> Self {
        Family::General.case(seed, size)
    }

    /// A case that is one pipeline of up to `size` stencils, some of them in loops.
    pub fn stencil_pipeline(seed: u64, size: usize) -> Self {
        Family::Stencils.case(seed, size)
    }

    /// A case that is one nest of maps, folds and loops for every four of `size`. Below four, the
    /// nest is smaller.
    pub fn nested(seed: u64, size: usize) -> Self {
        Family::Nests.case(seed, size)
    }

    /// What the interpreter gives. Printed lines are discarded.
    ///
    /// # Panics
    /// If the program does not verify, take its inputs, or end.
    pub fn expected(&self) -> Outcome {
        interpreted(&self.program, &self.inputs)
    }

    /// Whether the interpreter ends within its limit. The generator only estimates the work, and about one case
    /// in ten thousand has far more.
    pub fn ends_soon(&self) -> bool {
        !is_out_of_steps(&observe(&self.program, &self.inputs, STEPS))
    }

    /// The case as a [pass-test file](crate::file_test). `header` holds its `// passes:` line and
    /// any other comments.
    pub fn to_file(&self, header: &str) -> String {
        let outcome = match self.expected() {
            Ok(results) => format!("result: {}", show_all(&results)),
            Err(failure) => format!("failure: {}", failure.fault.name()),
        };
        format!("{header}\n// input: {}\n// {outcome}\n{}", show_all(&self.inputs), self.program)
    }

    /// The program of a pass-test file, with its first input.
    pub fn from_file(text: &str) -> Result<Self, String> {
        let program = parse(text).map_err(|error| error.to_string())?;
        program.verify().map_err(|error| error.to_string())?;
        let input =
            text.lines().find_map(|line| line.strip_prefix("// input:")).ok_or("there is no input")?;
        let params = program.entry().body.params.iter().map(|&param| &program.vars[param]);
        let types: Vec<_> = params.map(|ty| (ty.prim, ty.rank())).collect();
        let inputs = parse_values(input, &types).map_err(|error| error.message)?;
        Ok(Self { program, inputs })
    }
}

fn show_all(values: &[Value]) -> String {
    values.iter().map(crate::file_test::show).collect::<Vec<_>>().join(", ")
}

fn interpreted(program: &Program, inputs: &[Value]) -> Outcome {
    observe(program, inputs, STEPS).unwrap_or_else(|why| panic!("the case {why}")).outcome
}

fn is_out_of_steps(run: &Result<Observation, String>) -> bool {
    run.as_ref().is_err_and(|why| why.ends_with(&Error::OutOfSteps.to_string()))
}

struct Observation {
    outcome: Outcome,
    /// Sorted, since the iterations of a map have no order.
    printed: Vec<String>,
}

/// Interprets a program. The error is for anything that is not the user's failure.
fn observe(program: &Program, inputs: &[Value], steps: u64) -> Result<Observation, String> {
    let program = program.verify().map_err(|error| format!("does not verify: {error}"))?;
    let mut printed = Vec::new();
    let mut print = |line: &str| printed.push(line.to_owned());
    let mut options = interpret::Options::default();
    options.print = Some(&mut print);
    options.steps = Some(steps);
    let outcome = match interpret::run_with(program, inputs, options) {
        Ok(results) => Ok(results),
        Err(Error::Failed(failure)) => Err(failure),
        Err(error) => return Err(format!("does not run: {error}")),
    };
    printed.sort();
    Ok(Observation { outcome, printed })
}
