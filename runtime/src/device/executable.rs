//! From a source-stage program to kernels on a device, and calling them.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use kenaz_codegen_wgpu::wgsl::WgslFunction;
use kenaz_imp::device::{DeviceValue, ForeignError, Host, Loaded, OwnedProgram, Watcher};
use kenaz_imp::{SizeError, Sizes};
use kenaz_ir::{Allowance, Program, Stage, Value, Verified, interpret, stack};
use kenaz_passes::Options;

use super::array::{self, Resident};
use super::watch::Watch;
use super::{DeviceError, Driver, Presence, SharedDevice, lock_unless_cancelled, with_driver};
use crate::memory::Tenant;
use crate::{Arg, CallError, Returned, generate};

/// A program that is loaded onto a device.
pub struct DeviceExecutable {
    code: OwnedProgram,
    /// A [`Loaded`] of the device's own types.
    loaded: Box<dyn AnyLoaded>,
    /// For each foreign function of the code, a program that is its fallback.
    fallbacks: Arc<[Program]>,
    donated: usize,
    /// That of the source program, which bounds the recursion of its host code.
    nesting: usize,
    /// Last, so that it is dropped after the constants.
    presence: Arc<Presence>,
}

/// An argument of a call on a device.
#[derive(Clone, Copy, Debug)]
pub enum DeviceArg<'a> {
    /// A scalar, or an array that is uploaded for the call and never changed.
    Host(&'a Arg<'a>),
    /// An array that is there already. For a donated parameter it may be overwritten.
    Resident(&'a Resident),
}

/// Asks that a result stay on the device, to take the place of an array.
#[derive(Clone, Copy, Debug)]
pub struct Keep<'a> {
    /// The position of the result.
    pub result: usize,
    /// If an application holds this array's buffer too, the result must have its shape, and ends up
    /// in that buffer.
    pub replaces: &'a Resident,
}

/// A result of a call on a device.
#[derive(Debug)]
pub enum DeviceReturned {
    /// A scalar, or an array that was downloaded.
    Host(Returned),
    /// An array that was [kept](Keep).
    Resident(Resident),
}

impl DeviceExecutable {
    /// Compiles a source-stage program. The options' `has_fma` and `implemented` are replaced by what
    /// the device and `foreign` say. The simulator runs every foreign function's fallback.
    ///
    /// # Errors
    /// If the program is past the source stage or needs what the device lacks, or if the device fails.
    pub fn compile(
        program: Verified,
        options: &Options,
        foreign: &[WgslFunction],
        device: &SharedDevice,
    ) -> Result<Self, DeviceError> {
        if program.stage != Stage::Source {
            return Err(DeviceError::Stage(program.stage));
        }
        let target = device.target();
        let foreign = if with_driver!(device, |driver| runs_wgsl(driver)) { foreign } else { &[] };
        let code = generate::for_gpu(program, options, foreign, &target, &mut |_| ())?;
        let loaded = with_driver!(device, |driver| load(driver, &code, foreign))?;
        let fallbacks =
            code.program().foreign.iter().map(|function| ending_at(&program, &function.name)).collect();
        let presence = Arc::new(Presence { device: device.clone(), tenant: Tenant::default() });
        Ok(Self { code, loaded, fallbacks, donated: options.donated, nesting: program.nesting(), presence })
    }

    /// Where it runs.
    pub fn device(&self) -> &SharedDevice {
        &self.presence.device
    }

    /// Its host code and kernels.
    pub fn code(&self) -> &OwnedProgram {
        &self.code
    }

    /// The named sizes, and the values that calls use.
    pub fn sizes(&self) -> &Sizes {
        self.loaded.sizes()
    }

    /// The same kernels, with other values for some named sizes.
    ///
    /// # Errors
    /// If the program has no size of some name, or a value is out of range.
    pub fn with_sizes(&self, changes: &[(impl AsRef<str>, i64)]) -> Result<Self, SizeError> {
        let changes: Vec<_> = changes.iter().map(|(name, value)| (name.as_ref(), *value)).collect();
        let (presence, code, fallbacks) = (self.presence.clone(), self.code.clone(), self.fallbacks.clone());
        Ok(Self { code, loaded: self.loaded.with_sizes(&changes)?, fallbacks, presence, ..*self })
    }

    /// Runs the program, and waits for it to finish. Results that are not kept are downloaded.
    ///
    /// # Errors
    /// If the arguments do not fit or lie on another device, or if the program or the device fails.
    pub fn call(&self, args: &[DeviceArg], kept: &[Keep]) -> Result<Vec<DeviceReturned>, DeviceError> {
        self.call_within(&Allowance::default(), args, kept)
    }

    /// A [`call`](Self::call) that can be cancelled, or has a memory budget.
    ///
    /// # Errors
    /// As that does, and if the call is cancelled or passes its budget.
    pub fn call_within(
        &self,
        allowance: &Allowance,
        args: &[DeviceArg],
        kept: &[Keep],
    ) -> Result<Vec<DeviceReturned>, DeviceError> {
        let mut residents =
            args.iter().filter_map(DeviceArg::resident).chain(kept.iter().map(|keep| keep.replaces));
        if residents.any(|array| array.device() != self.device()) {
            return Err(DeviceError::WrongDevice);
        }
        with_driver!(
            self.device(),
            |shared| lock_unless_cancelled(shared, allowance.token.as_ref())?,
            |driver| {
                let mut host = CallHost { executable: self, allowance, watch: Watch::begin(driver) };
                let outcome =
                    stack::for_nesting(self.nesting, || self.call_on(driver, args, kept, &mut host));
                if let Some(watch) = host.watch {
                    watch.end(driver, matches!(outcome, Ok(_) | Err(DeviceError::Call(_))));
                }
                outcome.inspect_err(|_| driver.abandon_call())
            }
        )
    }

    fn call_on<D: Driver>(
        &self,
        driver: &mut D,
        args: &[DeviceArg],
        kept: &[Keep],
        host: &mut CallHost,
    ) -> Result<Vec<DeviceReturned>, DeviceError> {
        let loaded: &Loaded<D::Kernel, D::Buffer> =
            (&*self.loaded as &dyn Any).downcast_ref().expect("it was loaded onto this device");
        let values = (0..args.len()).map(|position| self.pass(driver, args, position));
        let values: Vec<_> = values.collect::<Result<_, _>>()?;
        let mut results = loaded.run(driver, &values, host).map_err(DeviceError::of_generated)?;
        self.move_into_place(driver, &mut results, args, kept)?;
        let receive = |(position, result)| {
            Ok(match result {
                DeviceValue::Scalar(scalar) => DeviceReturned::Host(Returned::Scalar(scalar)),
                DeviceValue::Array { buffer, prim, shape }
                    if kept.iter().any(|keep| keep.result == position) =>
                {
                    DeviceReturned::Resident(Resident::new(self.device(), prim, &shape, buffer))
                }
                DeviceValue::Array { buffer, prim, shape } => {
                    let array = array::download(driver, &buffer, prim, &shape)?;
                    DeviceReturned::Host(Returned::Array(array.used_by(&self.presence.tenant)))
                }
            })
        };
        results.into_iter().enumerate().map(receive).collect()
    }

    fn pass<D: Driver>(
        &self,
        driver: &mut D,
        args: &[DeviceArg],
        position: usize,
    ) -> Result<DeviceValue<D::Buffer>, DeviceError> {
        let (buffer, prim, shape) = match args[position] {
            DeviceArg::Host(&Arg::Scalar(scalar)) => return Ok(DeviceValue::Scalar(scalar)),
            DeviceArg::Host(arg) => {
                let view = arg.view().expect("what is not a scalar is an array");
                (array::upload(driver, &view)?, view.prim(), view.shape().to_vec())
            }
            // Two arrays may be made from one buffer of an application's, and only one is donated.
            DeviceArg::Resident(array)
                if position < self.donated && lies_elsewhere::<D>(array.buffer(), args, position) =>
            {
                (
                    array::duplicate(driver, array.buffer(), array.prim(), array.shape())?,
                    array.prim(),
                    array.shape().to_vec(),
                )
            }
            DeviceArg::Resident(array) => return Ok(array.value()),
        };
        Ok(DeviceValue::Array { buffer, prim, shape })
    }

    /// Gives each result a buffer that no other array has, and then moves those that replace an
    /// application's array into its buffer.
    fn move_into_place<D: Driver>(
        &self,
        driver: &mut D,
        results: &mut [DeviceValue<D::Buffer>],
        args: &[DeviceArg],
        kept: &[Keep],
    ) -> Result<(), DeviceError> {
        let mut is_busy = false;
        for (position, result) in results.iter_mut().enumerate() {
            let own = if position < self.donated { position } else { usize::MAX };
            if let DeviceValue::Array { buffer, prim, shape } = result
                && lies_elsewhere::<D>(buffer, args, own)
            {
                (*buffer, is_busy) = (array::duplicate(driver, buffer, *prim, shape)?, true);
            }
        }
        for &Keep { result, replaces } in kept.iter().filter(|keep| D::is_shared(keep.replaces.buffer())) {
            let Some(DeviceValue::Array { buffer, prim, shape }) = results.get_mut(result) else { continue };
            if (*prim, &shape[..]) != (replaces.prim(), replaces.shape()) {
                let fixed = replaces.shape();
                let message =
                    format!("a result of shape {shape:?} does not fit a shared buffer of shape {fixed:?}");
                return Err(CallError::Arguments(message).into());
            }
            let home: &D::Buffer = replaces.buffer();
            if buffer != home {
                array::copy(driver, home, buffer, shape)?;
                (*buffer, is_busy) = (home.clone(), true);
            }
        }
        if is_busy { array::finish(driver) } else { Ok(()) }
    }
}

impl<'a> DeviceArg<'a> {
    fn resident(&self) -> Option<&'a Resident> {
        match *self {
            Self::Resident(array) => Some(array),
            Self::Host(_) => None,
        }
    }
}

impl fmt::Debug for DeviceExecutable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kernels: Vec<_> = self.code.program().kernels().into_iter().map(|kernel| kernel.name).collect();
        f.debug_struct("DeviceExecutable").field("kernels", &kernels).finish_non_exhaustive()
    }
}

/// What can be asked of a [`Loaded`] without its device.
trait AnyLoaded: Any + Send + Sync {
    fn sizes(&self) -> &Sizes;
    fn with_sizes(&self, changes: &[(&str, i64)]) -> Result<Box<dyn AnyLoaded>, SizeError>;
}

impl<K: Send + Sync + 'static, B: Clone + Send + Sync + 'static> AnyLoaded for Loaded<K, B> {
    fn sizes(&self) -> &Sizes {
        self.sizes()
    }

    fn with_sizes(&self, changes: &[(&str, i64)]) -> Result<Box<dyn AnyLoaded>, SizeError> {
        Ok(Box::new(self.with_sizes(changes)?))
    }
}

/// Whether the buffer is that of any argument but the one at `own`.
fn lies_elsewhere<D: Driver>(buffer: &D::Buffer, args: &[DeviceArg], own: usize) -> bool {
    let mut others = args.iter().enumerate().filter(|&(position, _)| position != own);
    others.any(|(_, arg)| arg.resident().is_some_and(|array| array.buffer::<D::Buffer>() == buffer))
}

fn runs_wgsl<D: Driver>(_: &D) -> bool {
    D::RUNS_WGSL
}

fn load<D: Driver>(
    driver: &mut D,
    code: &OwnedProgram,
    foreign: &[WgslFunction],
) -> Result<Box<dyn AnyLoaded>, DeviceError> {
    let _span = tracing::info_span!("load").entered();
    driver.supply(foreign);
    Ok(Box::new(stack::with_room(|| Loaded::new(code, driver, &[])).map_err(DeviceError::of_generated)?))
}

/// The program whose entry point is the function of this name. A function calls only earlier ones.
fn ending_at(program: &Program, name: &str) -> Program {
    let mut program = program.clone();
    let position = program.functions.iter().position(|function| function.name == name);
    program.functions.truncate(position.expect("a foreign function comes from the source") + 1);
    program
}

struct CallHost<'e> {
    executable: &'e DeviceExecutable,
    allowance: &'e Allowance,
    watch: Option<Watch>,
}

impl Host for CallHost<'_> {
    fn allowance(&self) -> Allowance {
        self.allowance.clone()
    }

    fn watcher(&mut self) -> Option<&mut dyn Watcher> {
        Some(self.watch.as_mut()?)
    }

    /// WGSL runs only in kernels, so a call from host code interprets the fallback.
    fn call_foreign(&mut self, position: usize, args: &[Value]) -> Result<Vec<Value>, ForeignError> {
        let fallback = self.executable.fallbacks[position].verify().expect("the start of a program verifies");
        let mut options = interpret::Options::default();
        options.allowance = self.allowance();
        interpret::run_with(fallback, args, options).map_err(|error| match error {
            interpret::Error::Cancelled => error.into(),
            interpret::Error::Failed(failure) => failure.into(),
            bug => panic!("host code called a foreign function wrongly: {bug}"),
        })
    }
}
