//! A source-stage program made ready to run on a target, whatever its types.

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, OnceLock};

use kenaz_imp::Sizes;
use kenaz_ir::{Allowance, CancelToken, Program, Stage, Value, interpret, stack};
use kenaz_passes::Options;
use kenaz_runtime::{
    Arg, Buffer, BuildError, Config, DeviceError, DeviceExecutable, DeviceReturned, Executable, Keep,
    MemoryStats, Origin, Returned, SharedDevice, Tier,
};

use super::foreign::Implementations;
use super::frame::{Args, Places, Results};
use super::target::Backend;
use super::{Error, ErrorKind, Target, thresholds};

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
///
/// # Errors
/// If the program does not verify or is past the source stage, and as [`compile_for`](crate::compile_for).
pub fn compile_program(target: &Target, program: Program) -> Result<CompiledProgram, Error> {
    CompiledProgram::new(target, program, Implementations::default())
}

/// What the last call that this thread finished did with memory. `None` if it failed or did not
/// run on the CPU.
pub fn last_call_memory() -> Option<MemoryStats> {
    LAST_CALL_MEMORY.get()
}

thread_local! {
    static LAST_CALL_MEMORY: Cell<Option<MemoryStats>> = const { Cell::new(None) };
}

/// A compiled program whose types are checked when it is called. Clones share the code.
#[derive(Clone)]
pub struct CompiledProgram {
    engine: Arc<Engine>,
    allowance: Allowance,
}

#[expect(clippy::large_enum_variant, reason = "it is built once, behind an `Arc`")]
enum Engine {
    Interpreter { program: Program, sizes: Sizes, source: Arc<Program> },
    Native { executable: Executable, variants: Variants, recipe: Arc<Recipe> },
    Device { executable: DeviceExecutable, in_place: OnceLock<DeviceExecutable>, recipe: Arc<Recipe> },
}

/// Native code that only some calls need, each kind compiled on its first use.
///
/// Polls are in variants because they are not free: they cost a tenth of the time of a short scalar loop.
#[derive(Default)]
struct Variants {
    in_place: OnceLock<Executable>,
    polling: OnceLock<Executable>,
    polling_in_place: OnceLock<Executable>,
}

/// What it takes to compile another variant.
struct Recipe {
    source: Program,
    options: Options,
    foreign: Implementations,
    config: Config,
}

impl Recipe {
    fn compile(&self, donated: usize, polls: bool) -> Result<Executable, Error> {
        let mut config = self.config.clone();
        config.cpu.polls |= polls;
        Ok(Executable::compile(self.source.verify()?, &self.options(donated), &self.foreign.native, &config)?)
    }

    fn compile_for(&self, device: &SharedDevice, donated: usize) -> Result<DeviceExecutable, Error> {
        Ok(DeviceExecutable::compile(
            self.source.verify()?,
            &self.options(donated),
            &self.foreign.wgsl,
            device,
        )?)
    }

    fn options(&self, donated: usize) -> Options {
        let mut options = self.options.clone();
        options.donated = donated;
        options
    }
}

impl CompiledProgram {
    pub(super) fn new(target: &Target, source: Program, foreign: Implementations) -> Result<Self, Error> {
        stack::with_room(|| Self::compile(target, source, foreign))
    }

    fn compile(target: &Target, source: Program, foreign: Implementations) -> Result<Self, Error> {
        let config = target.config()?;
        let options = target.options();
        let mut allowance = Allowance::default();
        allowance.memory_budget = target.budget()?;
        let engine = match &target.backend {
            Backend::Interpreter => {
                if source.verify()?.stage != Stage::Source {
                    return Err(BuildError::Stage(source.stage).into());
                }
                let program = if options.optimise {
                    kenaz_passes::optimise(source.clone(), &options)
                } else {
                    source.clone()
                };
                Engine::Interpreter { sizes: thresholds::of(&program), program, source: source.into() }
            }
            Backend::Described(_) => {
                let message = "a GPU that is only described can be inspected, but runs nothing";
                return Err(Error::new(ErrorKind::Settings, message));
            }
            Backend::Cpu => {
                let mut recipe = Recipe { source, options, foreign, config };
                let executable = recipe.compile(0, false)?;
                // A variant does not look again for what was missing.
                if executable.tier() == Tier::Cranelift {
                    recipe.config.tier = Some(Tier::Cranelift);
                }
                Engine::Native { executable, variants: Variants::default(), recipe: recipe.into() }
            }
            Backend::Device(device) => {
                let recipe = Arc::new(Recipe { source, options, foreign, config });
                Engine::Device {
                    executable: recipe.compile_for(device, 0)?,
                    in_place: OnceLock::new(),
                    recipe,
                }
            }
        };
        let mut compiled = Self { engine: Arc::new(engine), allowance };
        if let Some(tuning) = &target.tuning {
            compiled = compiled.with_tuning(tuning)?;
        }
        let sizes: Vec<_> = target.sizes.iter().map(|(name, value)| (name.as_str(), *value)).collect();
        if sizes.is_empty() { Ok(compiled) } else { compiled.with_sizes(&sizes) }
    }

    /// As [`Compiled::sizes`](crate::Compiled::sizes).
    pub fn sizes(&self) -> &Sizes {
        match &*self.engine {
            Engine::Interpreter { sizes, .. } => sizes,
            Engine::Native { executable, .. } => executable.sizes(),
            Engine::Device { executable, .. } => executable.sizes(),
        }
    }

    /// The same code, with other values for some of its [`sizes`](Self::sizes).
    ///
    /// # Errors
    /// If the program has no size of some name, or a value is out of range.
    pub fn with_sizes(&self, changes: &[(&str, i64)]) -> Result<Self, Error> {
        let engine = match &*self.engine {
            Engine::Interpreter { program, sizes, source } => {
                let sizes = sizes.with(changes)?;
                Engine::Interpreter {
                    program: thresholds::set(program.clone(), &sizes),
                    sizes,
                    source: Arc::clone(source),
                }
            }
            Engine::Native { executable, variants, recipe } => {
                let executable = executable.with_sizes(changes)?;
                // It has the same sizes. Without it, tuning a clone that has a token would time the compiler.
                let polling = variants.polling.get().map(|known| known.with_sizes(changes)).transpose()?;
                let variants = Variants {
                    polling: polling.map_or_else(OnceLock::new, OnceLock::from),
                    ..Variants::default()
                };
                Engine::Native { executable, variants, recipe: Arc::clone(recipe) }
            }
            Engine::Device { executable, recipe, .. } => {
                let executable = executable.with_sizes(changes)?;
                Engine::Device { executable, in_place: OnceLock::new(), recipe: Arc::clone(recipe) }
            }
        };
        Ok(Self { engine: Arc::new(engine), allowance: self.allowance.clone() })
    }

    /// As [`Compiled::cancelled_by`](crate::Compiled::cancelled_by).
    #[must_use]
    pub fn cancelled_by(&self, token: &CancelToken) -> Self {
        let mut clone = self.clone();
        clone.allowance.token = Some(token.clone());
        // Compiling cannot be cancelled, so it is done ahead of the call, which reports any error.
        if let Engine::Native { executable, variants, recipe } = &*self.engine {
            _ = clone.native_code(executable, variants, recipe, 0);
        }
        clone
    }

    /// The source-stage program that it was compiled from.
    pub fn source(&self) -> &Program {
        match &*self.engine {
            Engine::Interpreter { source, .. } => source,
            Engine::Native { recipe, .. } | Engine::Device { recipe, .. } => &recipe.source,
        }
    }

    pub(super) fn device(&self) -> Option<&SharedDevice> {
        match &*self.engine {
            Engine::Device { executable, .. } => Some(executable.device()),
            Engine::Interpreter { .. } | Engine::Native { .. } => None,
        }
    }

    /// What a tuning is for. The number of threads is left out, since no version depends on it.
    pub(super) fn device_name(&self) -> String {
        match &*self.engine {
            Engine::Interpreter { .. } => "interpreter".into(),
            Engine::Device { executable, .. } => executable.device().name(),
            Engine::Native { executable, recipe, .. } => {
                let (tier, arch) = (executable.tier(), std::env::consts::ARCH);
                let cpu = tier.describe(recipe.config.cpu);
                let through = if tier == Tier::C { String::new() } else { format!(", {tier}") };
                format!("{arch} CPU ({:?}, {} bits{through})", cpu.isa, cpu.vector_bits)
            }
        }
    }

    /// The values here of those sizes that a variant has too.
    fn sizes_for(&self, variant: &Sizes) -> Vec<(&str, i64)> {
        let shared = self.sizes().iter().filter(|size| variant.named(&size.name).is_some());
        shared.map(|size| (size.name.as_str(), size.value)).collect()
    }

    /// The code for a call that donates so many arguments.
    #[inline]
    fn native_code<'e>(
        &self,
        plain: &'e Executable,
        variants: &'e Variants,
        recipe: &Recipe,
        donated: usize,
    ) -> Result<&'e Executable, Error> {
        let polls = self.allowance.token.is_some() && !recipe.config.cpu.polls;
        let known = match (donated, polls) {
            (0, false) => return Ok(plain),
            (_, false) => &variants.in_place,
            (0, true) => &variants.polling,
            (_, true) => &variants.polling_in_place,
        };
        variant(known, || {
            let variant = recipe.compile(donated, polls)?;
            Ok(variant.with_sizes(&self.sizes_for(variant.sizes()))?)
        })
    }

    /// Runs the program, with one value for each parameter.
    ///
    /// # Errors
    /// If the values do not fit the parameters, the program or its device fails, or the call is cancelled.
    pub fn call(&self, args: &[Value]) -> Result<Vec<Value>, Error> {
        LAST_CALL_MEMORY.set(None);
        if let Engine::Interpreter { program, .. } = &*self.engine {
            return interpret(program, args, &self.allowance);
        }
        let host = args.iter().map(Arg::from_value).collect::<Result<_, _>>()?;
        let mut results = Results::default();
        self.run(0, &mut Args { host, resident: Vec::new() }, &mut Places::default(), &mut results)?;
        Ok(results.into_values()?)
    }

    /// Whether the native code was built or found in the cache. `None` on other targets than the CPU.
    pub fn origin(&self) -> Option<Origin> {
        match &*self.engine {
            Engine::Interpreter { .. } | Engine::Device { .. } => None,
            Engine::Native { executable, .. } => Some(executable.origin()),
        }
    }

    /// What made the machine code. `None` on other targets than the CPU.
    pub fn tier(&self) -> Option<Tier> {
        match &*self.engine {
            Engine::Interpreter { .. } | Engine::Device { .. } => None,
            Engine::Native { executable, .. } => Some(executable.tier()),
        }
    }

    /// Runs the program as [`Executable::call`] does. The first `donated` arguments may be
    /// overwritten, and all calls that donate any donate as many.
    pub(super) fn run(
        &self,
        donated: usize,
        args: &mut Args,
        places: &mut Places,
        results: &mut Results,
    ) -> Result<(), Error> {
        let donates_an_array = args.resident.first().is_some_and(|&(position, _)| position < donated)
            || args.host.iter().take(donated).any(|arg| !matches!(arg, Arg::Scalar(_)));
        match &*self.engine {
            Engine::Device { executable, in_place, recipe } => {
                LAST_CALL_MEMORY.set(None);
                let compile = || {
                    let variant = recipe.compile_for(executable.device(), donated)?;
                    Ok(variant.with_sizes(&self.sizes_for(variant.sizes()))?)
                };
                let executable = if donates_an_array { variant(in_place, compile)? } else { executable };
                // A donated argument is replaced by the result at its position.
                let state = args.resident.iter().filter(|&&(position, _)| position < donated);
                let state = state.map(|&(result, replaces)| Keep { result, replaces });
                let kept: Vec<_> = state.chain(places.kept.iter().copied()).collect();
                for result in executable.call_within(&self.allowance, &args.for_device(), &kept)? {
                    match result {
                        DeviceReturned::Host(result) => results.push(result),
                        DeviceReturned::Resident(result) => results.push_resident(result),
                    }
                }
                Ok(())
            }
            _ if !args.resident.is_empty() || !places.kept.is_empty() => Err(DeviceError::WrongDevice.into()),
            Engine::Native { executable, variants, recipe } => {
                let donated = if donates_an_array { donated } else { 0 };
                let executable = self.native_code(executable, variants, recipe, donated)?;
                let receive = &mut |result| results.push(result);
                let outcome =
                    executable.call_within(&self.allowance, &mut args.host, &mut places.host, receive);
                LAST_CALL_MEMORY.set(outcome.as_ref().ok().copied());
                outcome.map(drop).map_err(Error::from)
            }
            Engine::Interpreter { .. } => {
                for result in self.call(&args.to_values()?)? {
                    results.push(match result {
                        Value::Scalar(scalar) => Returned::Scalar(scalar),
                        Value::Array(array) => Returned::Array(Buffer::from_value(&array)?),
                    });
                }
                Ok(())
            }
        }
    }
}

/// A variant, which is compiled on first use. A failure is not kept, so the next call tries again.
fn variant<E>(known: &OnceLock<E>, compile: impl FnOnce() -> Result<E, Error>) -> Result<&E, Error> {
    known.get().map_or_else(|| stack::with_room(compile).map(|compiled| known.get_or_init(|| compiled)), Ok)
}

fn interpret(program: &Program, args: &[Value], allowance: &Allowance) -> Result<Vec<Value>, Error> {
    let program = program.verify().expect("the passes make a program that verifies");
    let mut options = interpret::Options::default();
    options.allowance = allowance.clone();
    interpret::run_with(program, args, options).map_err(|error| match error {
        interpret::Error::Cancelled => Error::new(ErrorKind::Cancelled, error),
        interpret::Error::Failed(failure) => failure.into(),
        interpret::Error::Arguments(message) => Error::new(ErrorKind::Mismatch, message),
        bug => panic!("the passes made a program that breaks its own rules: {bug}"),
    })
}

impl fmt::Debug for CompiledProgram {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.engine {
            Engine::Interpreter { .. } => f.write_str("Interpreted"),
            Engine::Device { executable, .. } => executable.device().fmt(f),
            Engine::Native { executable, recipe, .. } => {
                let (tier, config) = (executable.tier(), &recipe.config);
                let mut native = f.debug_struct("Native");
                native.field("tier", &tier).field("cpu", &tier.describe(config.cpu));
                native.field("threads", &config.threads).finish()
            }
        }
    }
}
