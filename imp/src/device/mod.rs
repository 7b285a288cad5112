//! Running ImpCode on a device: the host code is interpreted, and a [`Device`] does the rest.
//!
//! An [`OwnedProgram`] is [`Loaded`] onto a device once, and then runs any number of times.

mod blocks;
mod error;
mod interface;
mod interpret;
mod journal;
mod owned;
mod pace;
mod queue;
mod transpose;
mod value;
mod watcher;

use std::io::{self, Write};
use std::sync::Arc;

use kenaz_ir::{Allowance, Value};
use rustc_hash::FxHashMap;

pub use self::error::{Error, ForeignError};
pub use self::interface::{Arg, Device, Grid, Launch, Printed, Report, Stop};
use self::interpret::Interpreter;
pub use self::owned::OwnedProgram;
pub use self::value::DeviceValue;
pub(crate) use self::value::element_count;
pub use self::watcher::{Launched, Watcher};
use crate::{Instr, Kernel, Program, SizeError, Sizes, Slot, Use, for_each_stmt};

/// A program with its kernels `K` compiled for one device, and its constants in that device's
/// buffers `B`.
#[derive(Debug)]
pub struct Loaded<K, B> {
    program: OwnedProgram,
    kernels: Arc<FxHashMap<String, LoadedKernel<K>>>,
    constants: Vec<B>,
    sizes: Sizes,
}

#[derive(Debug)]
struct LoadedKernel<K> {
    compiled: K,
    uses: Vec<Use>,
    effects: Effects,
}

/// What a kernel may have to report.
#[derive(Clone, Copy, Debug, Default)]
struct Effects {
    allocates: bool,
    fails: bool,
    prints: bool,
}

impl<K, B: Clone> Loaded<K, B> {
    /// Compiles the kernels and uploads the constants. `overrides` gives values to named sizes.
    ///
    /// # Errors
    /// If the program does not verify, a named size is unknown or out of range, or the device fails.
    pub fn new<D: Device<Kernel = K, Buffer = B>>(
        owned: &OwnedProgram,
        device: &mut D,
        overrides: &[(&str, i64)],
    ) -> Result<Self, Error<D::Error>> {
        owned.verdict().map_err(Error::Invalid)?;
        let program = owned.program();
        let sizes = Sizes::new(program, |class| (device.default_size(class), device.max_size(class)));
        let sizes = sizes.with(overrides).map_err(|error| Error::Size(error.to_string()))?;
        let mut kernels = FxHashMap::default();
        for kernel in program.kernels() {
            let compiled = device.compile(program, kernel).map_err(Error::Device)?;
            let (uses, effects) = (kernel.all_uses(program), Effects::of(program, kernel));
            kernels.insert(kernel.name.into(), LoadedKernel { compiled, uses, effects });
        }
        let constants = program.constants.iter().map(|array| value::upload_array(device, array));
        let constants = constants.collect::<Result<_, _>>()?;
        Ok(Self { program: owned.clone(), kernels: Arc::new(kernels), constants, sizes })
    }

    /// The same kernels and constants, with other values for some named sizes.
    ///
    /// # Errors
    /// If the program has no size of some name, or a value is out of range.
    pub fn with_sizes(&self, changes: &[(impl AsRef<str>, i64)]) -> Result<Self, SizeError> {
        let (program, kernels) = (self.program.clone(), Arc::clone(&self.kernels));
        Ok(Self { program, kernels, constants: self.constants.clone(), sizes: self.sizes.with(changes)? })
    }

    /// The program.
    pub fn program(&self) -> &Program<'_> {
        self.program.program()
    }

    /// The value of each of [`Program::sizes`].
    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    /// Calls the entry point on the device that it was loaded onto, and waits for it to finish.
    ///
    /// The arguments stay the caller's, although the buffer of one that the program was compiled
    /// to consume may come back in a result. Every other block is freed, also when the call fails.
    ///
    /// # Errors
    /// If the arguments do not fit, the program or the device fails, or the call is cancelled.
    pub fn run<D: Device<Kernel = K, Buffer = B>>(
        &self,
        device: &mut D,
        args: &[DeviceValue<B>],
        host: &mut dyn Host,
    ) -> Result<Vec<DeviceValue<B>>, Error<D::Error>> {
        check_slots("the arguments", self.program().entry().param_slots, args.iter().map(DeviceValue::slot))?;
        Interpreter::new(self, device, host).run(args)
    }

    /// Like [`run`](Self::run), with arguments and results in the host's memory.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn run_values<D: Device<Kernel = K, Buffer = B>>(
        &self,
        device: &mut D,
        args: &[Value],
        host: &mut dyn Host,
    ) -> Result<Vec<Value>, Error<D::Error>> {
        // A result may share its buffer with an argument, so only one of the lists can be freed.
        // The arguments' blocks go when their handles do.
        let args: Vec<_> =
            args.iter().map(|arg| DeviceValue::upload(device, arg)).collect::<Result<_, _>>()?;
        let results = self.run(device, &args, host)?;
        let values = results.iter().map(|result| result.download(device)).collect();
        results.into_iter().for_each(|result| result.free(device));
        values
    }
}

/// What a running program asks of the process around it.
pub trait Host {
    /// Shows a line of a `Print`, which has no line break at its end.
    fn print(&mut self, line: &str) {
        // A closed standard error is no reason to stop a program.
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }

    /// Runs an entry of [`Program::foreign`] for host code.
    fn call_foreign(&mut self, position: usize, _args: &[Value]) -> Result<Vec<Value>, ForeignError> {
        Err(format!("foreign function {position} was not supplied").into())
    }

    /// What cancels the call, and the memory that it may hold. It is asked once.
    fn allowance(&self) -> Allowance {
        Allowance::default()
    }

    /// What profiles the call, if anything does.
    fn watcher(&mut self) -> Option<&mut dyn Watcher> {
        None
    }
}

/// A [`Host`] that prints to standard error and has no foreign functions.
#[derive(Clone, Copy, Debug, Default)]
pub struct StderrHost;

impl Host for StderrHost {}

impl Effects {
    fn of<'a>(program: &Program<'a>, kernel: &Kernel<'a>) -> Self {
        let mut effects = Self::default();
        let callees =
            program.callees(kernel.body).into_iter().map(|position| program.functions[position].body);
        for body in callees.chain([kernel.body]) {
            for_each_stmt(body, &mut |stmt| match stmt.instr {
                Instr::Allocate { .. } => effects.allocates = true,
                Instr::Fail(..) => effects.fails = true,
                Instr::Print(..) => effects.prints = true,
                _ => {}
            });
        }
        effects
    }
}

fn check_slots<E>(what: &str, wanted: &[Slot], found: impl Iterator<Item = Slot>) -> Result<(), Error<E>> {
    let found: Vec<_> = found.collect();
    if found == wanted {
        return Ok(());
    }
    let show = |slots: &[Slot]| {
        let types: Vec<_> = slots.iter().map(|slot| "[]".repeat(slot.rank) + slot.prim.name()).collect();
        types.join(", ")
    };
    Err(Error::Argument(format!("{what} are ({}) instead of ({})", show(&found), show(wanted))))
}
