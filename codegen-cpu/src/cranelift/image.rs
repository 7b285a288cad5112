//! From CLIF to machine code.

use std::sync::Mutex;
use std::{fmt, panic, thread};

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self, ExternalName, LibCall, UserExternalName};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CodegenError, Context, FinalizedRelocTarget};

use super::Clif;
use super::schedule::schedule;
use crate::Isa;

/// The name of the read-only data. Functions are named by their positions, in namespace 0.
pub(super) const DATA_NAME: UserExternalName = UserExternalName { namespace: 1, index: 0 };

/// Another thread repays its start for about this many instructions.
const INSTRUCTIONS_PER_THREAD: usize = 1000;

/// Machine code and its data, which may be loaded at any addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Image {
    /// The functions.
    pub code: Vec<u8>,
    /// What they only read.
    pub data: Vec<u8>,
    /// The position in `code` of the [entry point](crate::abi::ENTRY_SYMBOL).
    pub entry: usize,
    /// The positions in `code` of unaligned little-endian words, to each of which the loader adds an address.
    pub relocations: Vec<(usize, Symbol)>,
}

impl Image {
    /// What the addresses of the code and the data must be multiples of.
    pub const ALIGNMENT: usize = 64;
}

/// An address that an [`Image`] needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Symbol {
    /// That of its code.
    Code,
    /// That of its data.
    Data,
    /// C's `memmove`.
    Memmove,
    /// C's `fmaf`.
    Fmaf,
    /// C's `fma`.
    Fma,
}

/// Why Cranelift made no code: it has no back end for the machine, or a function is too large.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileError(String);

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CompileError {}

impl Clif {
    /// Compiles for this operating system, on at most this many threads, which change nothing in the
    /// image. [`Isa::Portable`] stands for this machine's architecture, and on x86-64 for level 2: SSE4.2
    /// and `popcnt`.
    ///
    /// # Errors
    /// If the architecture is not this machine's, or is neither x86-64 nor AArch64, or if a function
    /// exceeds Cranelift's limits.
    pub fn compile(self, threads: usize) -> Result<Image, CompileError> {
        let back_end = back_end(self.target.isa)?;
        let functions = self.functions.into_iter().map(|function| function.code).collect();
        // A few hold what a block does not use.
        let registers = self.target.vector_registers() as usize - 3;
        let objects =
            compile_all(functions, threads, &|function| compile_one(function, &*back_end, registers))?;

        let mut image = Image { data: self.data, ..Image::default() };
        let mut starts = Vec::new();
        for object in &objects {
            starts.push(image.code.len());
            image.code.extend(&object.code);
            image.code.resize(image.code.len().next_multiple_of(Image::ALIGNMENT), 0);
        }
        image.entry = starts[self.entry];
        for (object, start) in objects.iter().zip(&starts) {
            for &Reference { at, symbol, function, addend } in &object.references {
                let distance = addend + function.map_or(0, |function| starts[function] as i64);
                image.code[start + at..][..size_of::<i64>()].copy_from_slice(&distance.to_le_bytes());
                image.relocations.push((start + at, symbol));
            }
        }
        Ok(image)
    }
}

/// One compiled function.
struct Object {
    code: Vec<u8>,
    references: Vec<Reference>,
}

struct Reference {
    at: usize,
    symbol: Symbol,
    /// Which function of [`Symbol::Code`].
    function: Option<usize>,
    addend: i64,
}

fn compile_all(
    functions: Vec<ir::Function>,
    threads: usize,
    compile: &(dyn Fn(ir::Function) -> Result<Object, CompileError> + Sync),
) -> Result<Vec<Object>, CompileError> {
    let mut queue: Vec<_> = functions.into_iter().enumerate().collect();
    queue.sort_by_key(|(_, function)| function.dfg.num_insts());
    // The calling thread takes the longest.
    let others: usize = queue.iter().rev().skip(1).map(|(_, function)| function.dfg.num_insts()).sum();
    let helpers = (others / INSTRUCTIONS_PER_THREAD).min(threads.min(queue.len()).saturating_sub(1));
    let queue = Mutex::new(queue);
    let work = || {
        let next = || queue.lock().expect("nothing panics with the queue").pop();
        let compiled = |(position, function)| (position, compile(function));
        std::iter::from_fn(next).map(compiled).collect::<Vec<_>>()
    };
    let mut objects = thread::scope(|scope| {
        // A thread that cannot start leaves its share to the rest.
        let helpers: Vec<_> =
            (0..helpers).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut objects = work();
        for helper in helpers {
            objects.extend(helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        objects
    });
    objects.sort_by_key(|&(position, _)| position);
    objects.into_iter().map(|(_, object)| object).collect()
}

fn compile_one(
    function: ir::Function,
    back_end: &dyn TargetIsa,
    registers: usize,
) -> Result<Object, CompileError> {
    let explain = |error| match error {
        CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge => {
            CompileError("a function is too large".into())
        }
        bug => panic!("Cranelift refuses the emitter's code: {bug:?}"),
    };
    let (mut context, mut control) = (Context::for_function(function), ControlPlane::default());
    debug_assert_eq!(cranelift_codegen::verify_function(&context.func, back_end), Ok(()));
    let written = context.func.dfg.num_insts();
    context.optimize(back_end, &mut control).map_err(explain)?;
    schedule(&mut context.func, written, registers);
    context.flowgraph();
    let Context { func, domtree, .. } = &context;
    let stencil = back_end.compile_function(func, domtree, &mut Default::default(), false, &mut control);
    let compiled = stencil.map_err(explain)?.apply_params(&func.params);
    assert!(compiled.buffer.alignment as usize <= Image::ALIGNMENT, "an image aligns its functions enough");

    let references = compiled.buffer.relocs().iter().map(|relocation| {
        let (Reloc::Abs8, FinalizedRelocTarget::ExternalName(name)) = (relocation.kind, &relocation.target)
        else {
            panic!("the emitter asks only for whole addresses, and not for {relocation:?}")
        };
        let (symbol, function) = match *name {
            ExternalName::User(name) => match &func.params.user_named_funcs()[name] {
                &DATA_NAME => (Symbol::Data, None),
                name => (Symbol::Code, Some(name.index as usize)),
            },
            ExternalName::LibCall(LibCall::Memmove) => (Symbol::Memmove, None),
            ExternalName::LibCall(LibCall::FmaF32) => (Symbol::Fmaf, None),
            ExternalName::LibCall(LibCall::FmaF64) => (Symbol::Fma, None),
            _ => panic!("every target has an instruction in place of {name:?}"),
        };
        Reference { at: relocation.offset as usize, symbol, function, addend: relocation.addend }
    });
    Ok(Object { code: compiled.code_buffer().into(), references: references.collect() })
}

fn back_end(isa: Isa) -> Result<OwnedTargetIsa, CompileError> {
    const SETTINGS: [(&str, &str); 6] = [
        ("opt_level", "speed"),
        ("enable_verifier", "false"),
        // Nothing unwinds through generated code.
        ("unwind_info", "false"),
        ("preserve_frame_pointers", "true"),
        // A large frame must not skip the guard page, nor the pages that Windows commits in order.
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ];
    const LEVEL_2: &[&str] = &["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"];
    const LEVEL_3: &[&str] = &["has_avx", "has_avx2", "has_bmi1", "has_bmi2", "has_fma", "has_lzcnt"];

    let platform = Platform::of(isa);
    let unknown = || CompileError(format!("it makes no {isa:?} code on {}", std::env::consts::ARCH));
    let mut builder =
        platform.triple().and_then(|triple| isa::lookup_by_name(triple).ok()).ok_or_else(unknown)?;
    let features = match (platform, isa) {
        (Platform::X86 | Platform::X86Windows, Isa::Portable) => LEVEL_2.to_vec(),
        (Platform::X86 | Platform::X86Windows, _) => [LEVEL_2, LEVEL_3].concat(),
        _ => Vec::new(),
    };
    features.iter().for_each(|feature| builder.enable(feature).expect("Cranelift knows the feature"));
    let mut flags = settings::builder();
    SETTINGS.iter().for_each(|(name, value)| flags.set(name, value).expect("Cranelift knows the setting"));
    builder.finish(settings::Flags::new(flags)).map_err(|error| CompileError(error.to_string()))
}

/// An architecture with its calling convention for C.
#[derive(Clone, Copy)]
pub(super) enum Platform {
    X86,
    X86Windows,
    Arm,
    ArmApple,
    Other,
}

impl Platform {
    /// That of some instructions, on this operating system.
    pub(super) fn of(isa: Isa) -> Self {
        let x86 = if cfg!(windows) { Self::X86Windows } else { Self::X86 };
        let arm = if cfg!(target_vendor = "apple") { Self::ArmApple } else { Self::Arm };
        match isa {
            Isa::Avx2 | Isa::Avx512 => x86,
            Isa::Neon => arm,
            Isa::Portable if cfg!(target_arch = "x86_64") => x86,
            Isa::Portable if cfg!(target_arch = "aarch64") => arm,
            Isa::Portable => Self::Other,
        }
    }

    pub(super) fn convention(self) -> CallConv {
        match self {
            Self::X86Windows => CallConv::WindowsFastcall,
            Self::ArmApple => CallConv::AppleAarch64,
            Self::X86 | Self::Arm | Self::Other => CallConv::SystemV,
        }
    }

    /// A system with this convention, which is all that Cranelift takes from it.
    fn triple(self) -> Option<&'static str> {
        match self {
            Self::X86 => Some("x86_64-unknown-linux-gnu"),
            Self::X86Windows => Some("x86_64-pc-windows-msvc"),
            Self::Arm => Some("aarch64-unknown-linux-gnu"),
            Self::ArmApple => Some("aarch64-apple-darwin"),
            Self::Other => None,
        }
    }
}
