//! What can go wrong in building and in calling.

use std::path::PathBuf;

use kenaz_codegen_cpu::Isa;
use kenaz_ir::{Failure, Stage};

/// Why there is no executable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The safe entry was given a program past the source stage.
    #[error("only a source-stage program can be compiled safely, and this one is at the {0:?} stage")]
    Stage(Stage),
    /// The code would use instructions that this machine lacks.
    #[error("this machine cannot run {0:?} code; leave the instruction set to be detected")]
    Isa(Isa),
    /// There are no vectors of this width.
    #[error("there are no vectors of {0} bits; choose 128, 256 or 512")]
    VectorBits(u32),
    /// The number of threads is out of range.
    #[error("cannot run on {0} threads; choose a number from 1 to {max}", max = crate::Config::MAX_THREADS)]
    Threads(usize),
    /// None of the C compilers that were looked for exists.
    #[error(
        "found no C compiler (looked for {tried}); install GCC or Clang, or set KENAZ_CC to the path \
         of one, or set KENAZ_CC=none to run without"
    )]
    NoCompiler {
        /// Their names.
        tried: String,
    },
    /// The C compiler did not start, or made no library.
    #[error(
        "the C compiler `{}` failed; check that it is a working GCC or Clang, or set KENAZ_CC to the \
         path of one\n{output}",
        compiler.display()
    )]
    Compiler {
        /// The program that ran.
        compiler: PathBuf,
        /// How it ended and what it wrote.
        output: String,
    },
    /// The path of the cache names something that cannot become a folder.
    #[error("the cache `{}` is not a folder; set KENAZ_CACHE to the path of one", .0.display())]
    CacheIsNotAFolder(PathBuf),
    /// Neither the cache nor the temporary folder can hold a library and run it. The text says why.
    #[error(
        "no folder can hold and run generated code ({0}); set KENAZ_CACHE to a private folder that you \
         can write, and from which programs may run"
    )]
    NoFolder(String),
    /// The system refused the library.
    #[error("cannot load generated code ({0}); check that the C compiler builds for this machine")]
    Load(String),
    /// Cranelift cannot serve on this machine, or for this program.
    #[error("Cranelift made no code, since {0}; install GCC or Clang, or set KENAZ_TARGET=interp")]
    Cranelift(String),
    /// The code calls a foreign function that was not supplied.
    #[error("the foreign function `{0}` has no implementation")]
    MissingForeign(String),
}

/// Why a call has no results.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The program failed.
    #[error(transparent)]
    Failure(#[from] Failure),
    /// The arguments or the places for results do not fit the program. Nothing ran.
    #[error("{0}")]
    Arguments(String),
    /// A foreign function returned values of other types than it was declared with.
    #[error("the foreign function `{0}` returned values that do not fit its type")]
    ForeignResults(String),
    /// The call's token was cancelled.
    #[error("the call was cancelled")]
    Cancelled,
}
