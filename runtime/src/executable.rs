//! From a program at any stage to loaded native code.
#![expect(unsafe_code, reason = "decides which code may run")]

use std::sync::Arc;

use kenaz_codegen_cpu::cranelift::Clif;
use kenaz_imp::{Bump, ForeignFunction, Site, SizeError, Sizes, Slot};
use kenaz_ir::text::Listing;
use kenaz_ir::{Op, Program, Stage, Verified, stack};
use kenaz_passes::Options;

use crate::build::{self, JitCode, Library};
use crate::memory::Tenant;
use crate::run::{EntryFn, Probes, Workers, word_count};
use crate::{BuildError, Config, Foreign, Origin, Tier, generate};

/// A program as native code, loaded into this process.
#[derive(Clone, Debug)]
pub struct Executable {
    code: Code,
    interface: Interface,
    /// In the order of `interface.foreign`.
    foreign: Vec<Foreign>,
    workers: Arc<Workers>,
    /// How many words the flattened arguments take, and how many the results.
    word_counts: (usize, usize),
    defines_every_element: bool,
    /// The values of `interface.sizes`, as generated code reads them.
    size_values: Box<[i64]>,
    tenant: Tenant,
}

#[derive(Clone, Debug)]
enum Code {
    Library(Library),
    Jit(JitCode),
}

/// All that the runtime must know about some native code.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Interface {
    /// What the entry point takes.
    pub params: Vec<Slot>,
    /// What it gives.
    pub results: Vec<Slot>,
    /// How many of its first parameters it may overwrite, and return as results.
    pub donated: usize,
    /// The foreign functions that it calls.
    pub foreign: Vec<ForeignFunction>,
    /// The places that can fail or print.
    pub sites: Vec<Site>,
    /// The numbers that it reads from its context.
    pub sizes: Sizes,
    pub(crate) probes: Probes,
}

impl Interface {
    /// That of some ImpCode.
    pub fn of(program: &kenaz_imp::Program, donated: usize) -> Self {
        Self {
            params: program.entry().param_slots.to_vec(),
            results: program.entry().result_slots.to_vec(),
            donated,
            foreign: program.foreign.clone(),
            sites: program.sites.clone(),
            sizes: Sizes::on_cpu(program),
            probes: Probes::of(program),
        }
    }
}

impl Executable {
    /// Compiles a source-stage program. The options' `has_fma` and `implemented` are replaced by
    /// what `config` and `foreign` say.
    ///
    /// # Errors
    /// If the program is past the source stage, a setting is bad, or the code cannot be built or loaded.
    pub fn compile(
        program: Verified,
        options: &Options,
        foreign: &[Foreign],
        config: &Config,
    ) -> Result<Self, BuildError> {
        if program.stage != Stage::Source {
            return Err(BuildError::Stage(program.stage));
        }
        // SAFETY: a source-stage program that verifies tests all of its own preconditions.
        let executable = unsafe { Self::from_ir(program, options, foreign, config) }?;
        Ok(Self { defines_every_element: !has_unspecified(&program), ..executable })
    }

    /// Compiles a program at any stage, through the passes that remain. The options are treated as
    /// by [`compile`](Self::compile).
    ///
    /// # Errors
    /// If a setting is bad, or the code cannot be built or loaded.
    ///
    /// # Safety
    /// On all arguments of the right types, each operation's preconditions hold when it runs. At the
    /// memory stage, the program overwrites no parameter but the first `options.donated`.
    pub unsafe fn from_ir(
        program: Verified,
        options: &Options,
        foreign: &[Foreign],
        config: &Config,
    ) -> Result<Self, BuildError> {
        let c = || generate::for_cpu(program, options, foreign, &config.cpu, &mut |_| ());
        let clif = || generate::for_cranelift(program, options, foreign, &config.cpu, &mut |_| ());
        // SAFETY: the passes, the lowering, the vectoriser and the emitters keep what the caller promised.
        stack::with_room(|| unsafe { Self::from_either(c, clif, foreign, config) })
    }

    /// Vectorises and compiles ImpCode.
    ///
    /// # Errors
    /// If a setting is bad, a foreign function is missing, or the code cannot be built or loaded.
    ///
    /// # Safety
    /// On all arguments of the right types and all named sizes, the code keeps the rules that [`kenaz_imp`] documents:
    /// it touches only live memory, within bounds and without a data race, and each `bool` that it
    /// stores or returns is 0 or 1. It overwrites no parameter but the first `donated`.
    pub unsafe fn from_imp<'a>(
        arena: &'a Bump,
        program: &kenaz_imp::Program<'a>,
        donated: usize,
        foreign: &[Foreign],
        config: &Config,
    ) -> Result<Self, BuildError> {
        let c = || generate::c_of_imp(arena, program, donated, &config.cpu, &mut |_| ());
        let clif = || generate::clif_of_imp(arena, program, donated, &config.cpu, &mut |_| ());
        // SAFETY: the vectoriser and the emitters keep what the caller promised.
        unsafe { Self::from_either(c, clif, foreign, config) }
    }

    /// Generates and compiles the code of the tier that `config` comes to.
    ///
    /// # Safety
    /// As for [`from_c`](Self::from_c), of what either closure gives.
    unsafe fn from_either(
        c: impl FnOnce() -> (Listing, Interface),
        clif: impl FnOnce() -> (Clif, Interface),
        foreign: &[Foreign],
        config: &Config,
    ) -> Result<Self, BuildError> {
        config.check()?;
        if config.expected_tier() == Tier::C {
            let (source, interface) = c();
            // SAFETY: the caller's promise.
            match unsafe { Self::from_c(source.text(), interface, foreign, config) } {
                Err(error) if config.falls_back_after(&error) => {
                    tracing::warn!(%error, "Cranelift stands in")
                }
                built => return built,
            }
        }
        let (clif, interface) = clif();
        Self::new(interface, foreign, config, || JitCode::new(clif, config.threads).map(Code::Jit))
    }

    /// Compiles C that follows [`kenaz_codegen_cpu::abi`], whatever [`Config::tier`] is.
    ///
    /// # Errors
    /// As [`from_imp`](Self::from_imp). Nothing stands in for a missing C compiler or folder.
    ///
    /// # Safety
    /// The code has this interface, keeps the promises of [`from_imp`](Self::from_imp), and may run
    /// on several threads at once.
    pub unsafe fn from_c(
        source: &str,
        interface: Interface,
        foreign: &[Foreign],
        config: &Config,
    ) -> Result<Self, BuildError> {
        config.check()?;
        // SAFETY: the caller vouches for the source.
        Self::new(interface, foreign, config, || unsafe { build::build(source, config) }.map(Code::Library))
    }

    fn new(
        interface: Interface,
        foreign: &[Foreign],
        config: &Config,
        build: impl FnOnce() -> Result<Code, BuildError>,
    ) -> Result<Self, BuildError> {
        let implementation = |declared: &ForeignFunction| {
            let found = foreign.iter().find(|foreign| foreign.name() == declared.name);
            found.cloned().ok_or_else(|| BuildError::MissingForeign(declared.name.clone()))
        };
        let foreign = interface.foreign.iter().map(implementation).collect::<Result<_, _>>()?;
        let code = build()?;
        let workers = Workers::shared(config.threads);
        let word_counts = (word_count(&interface.params), word_count(&interface.results));
        let size_values = values(&interface.sizes);
        Ok(Self {
            code,
            interface,
            foreign,
            workers,
            word_counts,
            defines_every_element: false,
            size_values,
            tenant: Tenant::default(),
        })
    }

    /// The named sizes, and the values that calls use.
    pub fn sizes(&self) -> &Sizes {
        &self.interface.sizes
    }

    /// The same code, with other values for some named sizes. Nothing is compiled.
    ///
    /// # Errors
    /// If the program has no size of some name, or a value is out of range.
    pub fn with_sizes(&self, changes: &[(impl AsRef<str>, i64)]) -> Result<Self, SizeError> {
        let mut changed = self.clone();
        changed.interface.sizes = self.sizes().with(changes)?;
        changed.size_values = values(changed.sizes());
        Ok(changed)
    }

    /// What the code takes, gives and calls.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Whether the code was built or found in the cache.
    pub fn origin(&self) -> Origin {
        match &self.code {
            Code::Library(library) => library.origin(),
            Code::Jit(_) => Origin::InMemory,
        }
    }

    /// What made the machine code.
    pub fn tier(&self) -> Tier {
        match self.code {
            Code::Library(_) => Tier::C,
            Code::Jit(_) => Tier::Cranelift,
        }
    }

    /// Valid for as long as `self` is.
    pub(crate) fn entry(&self) -> EntryFn {
        match &self.code {
            Code::Library(library) => library.entry(),
            Code::Jit(code) => code.entry(),
        }
    }

    pub(crate) fn foreign(&self, position: usize) -> (&ForeignFunction, &Foreign) {
        (&self.interface.foreign[position], &self.foreign[position])
    }

    pub(crate) fn size_values(&self) -> &[i64] {
        &self.size_values
    }

    pub(crate) fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    pub(crate) fn word_counts(&self) -> (usize, usize) {
        self.word_counts
    }

    pub(crate) fn workers(&self) -> &Workers {
        &self.workers
    }

    /// Whether every element of every array is known to be written before it is read or returned.
    pub(crate) fn defines_every_element(&self) -> bool {
        self.defines_every_element
    }
}

fn values(sizes: &Sizes) -> Box<[i64]> {
    sizes.iter().map(|size| size.value).collect()
}

fn has_unspecified(program: &Program) -> bool {
    let mut stmts = program.functions.iter().flat_map(|function| &function.body.stmts);
    stmts.any(|stmt| stmt.op.any(&mut |op| matches!(op, Op::Unspecified(_))))
}
