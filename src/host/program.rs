//! A source-stage program made ready to run on a target, whatever its types.

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, OnceLock};

use kenaz_ir::{Program, Stage, Value, interpret};
use kenaz_passes::Options;
use kenaz_runtime::{
    Arg, Buffer, BuildError, Config, Executable, Foreign, MemoryStats, Origin, Place, Returned,
};

use super::target::Backend;
use super::{Error, ErrorKind, Target};

/// Compiles a source-stage program of the IR, as [`trace`](crate::trace) or the IR's builder or
/// parser makes one. Its foreign functions run their fallbacks.
///
/// ```
/// use kenaz::{compile_program, ir, prelude::*, trace};
///
/// let program = trace(|x: Val<i32>| x * x)?;
/// let square = compile_program(&Target::cpu(), program)?;
/// assert_eq!(square.call(&[ir::Value::Scalar(7.into())])?, [ir::Value::Scalar(49.into())]);
/// # Ok::<(), kenaz::Error>(())
/// ```
pub fn compile_program(target: &Target, program: Program) -> Result<CompiledProgram, Error> {
    CompiledProgram::new(target, program, Vec::new())
}

/// What the last call that this thread finished did with memory. `None` if it failed or was
/// interpreted.
pub fn last_call_memory() -> Option<MemoryStats> {
    LAST_CALL_MEMORY.get()
}

thread_local! {
    static LAST_CALL_MEMORY: Cell<Option<MemoryStats>> = const { Cell::new(None) };
}

/// A compiled program whose types are checked when it is called. Clones share the code.
#[derive(Clone)]
pub struct CompiledProgram(Arc<Engine>);

#[expect(clippy::large_enum_variant, reason = "there is one for each program, behind a pointer")]
enum Engine {
    Interpreter(Program),
    Native { executable: Executable, in_place: OnceLock<Executable>, recipe: Recipe },
}

/// What it takes to compile another variant.
struct Recipe {
    source: Program,
    options: Options,
    foreign: Vec<Foreign>,
    config: Config,
}

impl Recipe {
    fn compile(&self, donated: usize) -> Result<Executable, Error> {
        let mut options = self.options.clone();
        options.donated = donated;
        Ok(Executable::compile(self.source.verify()?, &options, &self.foreign, &self.config)?)
    }
}

impl CompiledProgram {
    pub(super) fn new(target: &Target, source: Program, foreign: Vec<Foreign>) -> Result<Self, Error> {
        let config = target.config()?;
        let mut options = target.passes.clone();
        (options.donated, options.implemented) = (0, Vec::new());
        let engine = match target.backend {
            Backend::Interpreter => {
                if source.verify()?.stage != Stage::Source {
                    return Err(BuildError::Stage(source.stage).into());
                }
                Engine::Interpreter(if options.optimise {
                    kenaz_passes::optimise(source, &options)
                } else {
                    source
                })
            }
            Backend::Cpu => {
                let recipe = Recipe { source, options, foreign, config };
                Engine::Native { executable: recipe.compile(0)?, in_place: OnceLock::new(), recipe }
            }
        };
        Ok(Self(Arc::new(engine)))
    }

    /// Runs the program, with one value for each parameter.
    pub fn call(&self, args: &[Value]) -> Result<Vec<Value>, Error> {
        LAST_CALL_MEMORY.set(None);
        match &*self.0 {
            Engine::Interpreter(program) => interpret(program, args),
            Engine::Native { executable, .. } => {
                record_memory(executable.call_with_values(args).map_err(Error::from))
            }
        }
    }

    /// Whether the native code was built or found in the cache. `None` for the interpreter.
    pub fn origin(&self) -> Option<Origin> {
        match &*self.0 {
            Engine::Interpreter(_) => None,
            Engine::Native { executable, .. } => Some(executable.origin()),
        }
    }

    /// Runs the program as [`Executable::call`] does. The first `donated` arguments may be
    /// overwritten, and all calls that donate any donate as many.
    pub(super) fn run(
        &self,
        donated: usize,
        args: &mut [Arg],
        places: &mut [Place],
        receive: &mut dyn FnMut(Returned),
    ) -> Result<(), Error> {
        let Engine::Native { executable, in_place, recipe } = &*self.0 else {
            for result in self.call(&args.iter().map(Arg::to_value).collect::<Vec<_>>())? {
                receive(match result {
                    Value::Scalar(scalar) => Returned::Scalar(scalar),
                    Value::Array(array) => Returned::Array(Buffer::from_value(&array)?),
                });
            }
            return Ok(());
        };
        let donates_an_array = args[..donated].iter().any(|arg| !matches!(arg, Arg::Scalar(_)));
        let executable = match in_place.get() {
            _ if !donates_an_array => executable,
            Some(variant) => variant,
            // A failure is not kept, so the next call tries again.
            None => recipe.compile(donated).map(|variant| in_place.get_or_init(|| variant))?,
        };
        record_memory(executable.call(args, places, receive).map(|stats| ((), stats)).map_err(Error::from))
    }
}

fn record_memory<T>(outcome: Result<(T, MemoryStats), Error>) -> Result<T, Error> {
    LAST_CALL_MEMORY.set(outcome.as_ref().ok().map(|&(_, stats)| stats));
    outcome.map(|(results, _)| results)
}

fn interpret(program: &Program, args: &[Value]) -> Result<Vec<Value>, Error> {
    let program = program.verify().expect("the passes make a program that verifies");
    interpret::run(program, args).map_err(|error| match error {
        interpret::Error::Failed(failure) => failure.into(),
        interpret::Error::Arguments(message) => Error::new(ErrorKind::Mismatch, message),
        bug => panic!("the passes made a program that breaks its own rules: {bug}"),
    })
}

impl fmt::Debug for CompiledProgram {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.0 {
            Engine::Interpreter(_) => f.write_str("Interpreted"),
            Engine::Native { recipe: Recipe { config, .. }, .. } => {
                f.debug_struct("Native").field("cpu", &config.cpu).field("threads", &config.threads).finish()
            }
        }
    }
}
