//! The order of the passes, and the driver that runs them.

use std::str::FromStr;

use kenaz_ir::{Program, Stage, stack};

use crate::fusion::{FusionOptions, TargetKind, fuse};
use crate::{checks, contract, elect, inline, memory, simplify, steps};

/// What the passes know of the target, and what the user chose.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// When false, only the passes run that a back end needs, and every array is stored.
    pub optimise: bool,
    /// Whether the target has a fused multiply-add.
    pub has_fma: bool,
    /// The foreign functions that the target implements. The others are replaced by their fallbacks.
    pub implemented: Vec<String>,
    /// How many of the entry point's first parameters the caller gives up, so that they may be
    /// overwritten. The caller still frees them.
    pub donated: usize,
    /// What fusion may do.
    pub fusion: FusionOptions,
    /// Whether to verify after each pass. It is on in debug builds.
    pub verify: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimise: true,
            has_fma: true,
            implemented: Vec::new(),
            donated: 0,
            fusion: FusionOptions::default(),
            verify: cfg!(debug_assertions),
        }
    }
}

/// Takes a source-stage program to the memory stage.
///
/// # Panics
/// If the program does not verify or is at a later stage.
pub fn optimise(program: Program, options: &Options) -> Program {
    let passes = Pass::pipeline(options).into_iter();
    stack::with_room(|| passes.fold(program, |program, pass| pass.run(program, options)))
}

macro_rules! passes {
    ($($variant:ident $name:literal $stages:pat, $doc:literal,)+) => {
        /// A pass, which tests and tools select by its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Pass {
            $(#[doc = $doc] $variant,)+
        }

        impl Pass {
            /// Every pass.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that [`FromStr`] reads.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// Whether the pass takes programs at a stage.
            pub fn accepts(self, stage: Stage) -> bool {
                use Stage::*;
                match self { $(Self::$variant => matches!(stage, $stages),)+ }
            }
        }
    };
}

passes! {
    Inline "inline" Source, "Inlines every call that does not stay on the host.",
    Prune "prune" Source | Checked | Segmented, "Removes dead code and dead results.",
    Checks "checks" Source, "Turns each precondition into an explicit check.",
    Simplify "simplify" Checked | Segmented, "Folds, shares, hoists, and removes what is dead or proved.",
    Elect "elect" Checked, "Elects a winner ahead of each parallel scatter whose elements span several words.",
    Fuse "fuse" Checked, "Fuses the array combinators into segmented operations.",
    Steps "steps" Segmented, "Lets several steps of a loop of stencils run on one tile.",
    Contract "contract" Checked | Segmented, "Picks the fused multiply-adds.",
    Memory "memory" Segmented, "Makes updates in place, and inserts copies and frees.",
}

impl Pass {
    /// The passes that [`optimise`] runs, in order.
    pub fn pipeline(options: &Options) -> Vec<Self> {
        use Pass::*;
        if !options.optimise {
            return vec![Inline, Checks, Elect, Fuse, Memory];
        }
        // Pruning comes first because an explicit check outlives the dead value that it guarded.
        let mut passes = vec![Inline, Prune, Checks, Simplify, Elect, Fuse, Simplify];
        passes.extend((options.fusion.target == TargetKind::Cpu).then_some(Steps));
        // Fusion brings products and sums together, so contraction follows it.
        passes.extend(options.has_fma.then_some(Contract));
        passes.push(Memory);
        passes
    }

    /// Runs the pass.
    ///
    /// # Panics
    /// If the program does not verify, or the pass does not [accept](Self::accepts) its stage.
    pub fn run(self, program: Program, options: &Options) -> Program {
        assert!(self.accepts(program.stage), "`{}` does not take the {:?} stage", self.name(), program.stage);
        let _span = tracing::info_span!("pass", name = self.name()).entered();
        stack::with_room(|| self.run_and_verify(program, options))
    }

    fn run_and_verify(self, program: Program, options: &Options) -> Program {
        let program = match self {
            Self::Inline => inline::inline(program, &options.implemented),
            Self::Prune => simplify::prune(program),
            Self::Checks => checks::expose_checks(program),
            Self::Simplify => simplify::simplify(program),
            Self::Elect => elect::elect_winners(program),
            Self::Fuse if options.optimise => fuse(program, &options.fusion),
            Self::Fuse => fuse(program, &FusionOptions::store_everything()),
            Self::Steps => steps::tile_in_time(program),
            Self::Contract => contract::contract(program),
            Self::Memory => memory::place(program, options.donated),
        };
        tracing::debug!(statements = statement_count(&program), stage = program.stage.name(), "finished");
        if options.verify
            && let Err(error) = program.verify()
        {
            panic!("`{}` made a program that does not verify: {error}", self.name());
        }
        program
    }
}

fn statement_count(program: &Program) -> usize {
    let mut count = 0;
    program.functions.iter().for_each(|function| function.body.for_each_stmt(&mut |_| count += 1));
    count
}

/// No pass has this name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no pass `{0}`; the passes are {names}", names = Pass::ALL.iter().map(|pass| pass.name()).collect::<Vec<_>>().join(", "))]
pub struct UnknownPass(String);

impl FromStr for Pass {
    type Err = UnknownPass;

    fn from_str(name: &str) -> Result<Self, UnknownPass> {
        Self::ALL.iter().copied().find(|pass| pass.name() == name).ok_or_else(|| UnknownPass(name.to_owned()))
    }
}
