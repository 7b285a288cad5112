//! What a runtime needs to know of an emitted kernel.

use kenaz_imp::{Use, Var};
use kenaz_ir::text::Listing;
use kenaz_ir::{Prim, Span};

use super::access::Needs;
use super::narrow::Guard;
use super::plan::Layout;
use super::points_to::Root;
use crate::GpuTarget;

/// A kernel in WGSL, apart from its bindings, which depend on the buffers of a launch.
///
/// For each launch, make a [`plan`](Self::plan). Its layout gives the [`source`](Self::source) of a
/// module, and its overrides make that a pipeline. Both are worth caching. The module relies on
/// bounds checks, because a thread that has failed may go on reading, and it does not need workgroup
/// memory to be zeroed.
#[derive(Clone, Debug)]
pub struct Shader {
    pub(super) name: String,
    pub(super) target: GpuTarget,
    pub(super) uses: Vec<Use>,
    pub(super) local: Vec<Var>,
    /// The memory that the code reaches through accessors.
    pub(super) memories: Vec<(Root, Needs)>,
    /// The entry point, and the functions that do not depend on the layout.
    pub(super) wide_code: Listing,
    /// The same for the launches that `guard` admits. See Note [Narrowing].
    pub(super) narrow_code: Listing,
    pub(super) guard: Guard,
    pub(super) foreign_code: String,
    pub(super) reports: bool,
    pub(super) prints: bool,
    /// Whether it has the word of workgroup memory that threads vote in.
    pub(super) votes: bool,
}

impl Shader {
    /// The name of the compute entry point.
    pub const ENTRY_POINT: &str = "main";

    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it may write to the [status buffer](super::status).
    pub fn reports(&self) -> bool {
        self.reports
    }

    /// Whether it may write to the log, which lies past the head of the status buffer.
    pub fn prints(&self) -> bool {
        self.prints
    }

    /// Whether it takes blocks from the arena.
    pub fn allocates(&self) -> bool {
        self.memories.iter().any(|(root, _)| matches!(root, Root::Arena(_)))
    }

    /// The module for a layout that this shader has planned.
    pub fn source(&self, layout: &Layout) -> String {
        self.listing(layout).into()
    }

    /// What [`source`](Self::source) gives, with the source position of each line.
    pub fn listing(&self, layout: &Layout) -> Listing {
        super::module::assemble(self, layout)
    }

    pub(super) fn error(&self, limit: Limit) -> ShaderError {
        ShaderError { kernel: self.name.clone(), limit, span: None }
    }
}

/// The WGSL for a foreign function.
///
/// Parameters and results are scalars. An 8 or 16-bit integer is widened to `i32` or `u32`, and a
/// 64-bit integer is a `vec2<u32>` with the low word first. Several results are returned as a
/// structure with the members `r0`, `r1` and so on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WgslFunction {
    /// The foreign function's name in the program.
    pub name: String,
    /// The function of `source` that implements it.
    pub entry: String,
    /// Declarations, with no directive and no binding.
    pub source: String,
}

/// A kernel, or a launch of one, that the device cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel `{kernel}` {limit}")]
#[non_exhaustive]
pub struct ShaderError {
    /// The kernel's name.
    pub kernel: String,
    /// What it runs into.
    pub limit: Limit,
    /// The statement that does, if one is to blame.
    pub span: Option<Span>,
}

/// What a [`ShaderError`] runs into.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum Limit {
    #[error("uses f64, which this device lacks")]
    F64,
    #[error("has an atomic operation on {0}, and this device has none on 64 bits")]
    WideAtomic(Prim),
    #[error("has a colliding store of {0}, which could tear on a device with no atomics on 64 bits")]
    WideCollision(Prim),
    #[error("nests its branches and loops more than {most} deep, which WGSL does not allow")]
    Nesting { most: usize },
    #[error("reports {count} values in one failure, and a device has room for {most}")]
    FailureValues { count: usize, most: usize },
    #[error("calls the foreign function `{0}`, which has no WGSL")]
    ForeignMissing(String),
    #[error("passes an array to or from the foreign function `{0}`, and WGSL functions take only scalars")]
    ForeignArray(String),
    #[error("gets {bytes} bytes of values from the host, and a uniform buffer holds {most}")]
    Uniform { bytes: usize, most: usize },
    #[error("needs {bytes} bytes of local memory, and this device has {most}")]
    LocalMemory { bytes: u64, most: u32 },
    #[error(
        "needs {needed} storage bindings for its arrays, and this device has {most} of {bytes} bytes each"
    )]
    Bindings { needed: usize, most: u32, bytes: u64 },
    #[error("uses an array of {0} elements, and addresses on a device have 32 bits")]
    Elements(u64),
    #[error("has {0} groups, which is more than one dispatch takes")]
    Groups(u128),
}
