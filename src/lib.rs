//! An array compiler that lives inside Rust.
//!
//! Write a data-parallel program as ordinary closures, with no schedule and no kernel code. kenaz
//! fuses it, vectorises it, and runs it on every core.
//!
//! ```
//! use kenaz::prelude::*;
//!
//! // One pass over memory, with no array in between.
//! let distance = compile(|xs: Arr1<f32>, ys: Arr1<f32>| (xs - ys).map(|d| d * d).sum().sqrt())?;
//! assert_eq!(distance.call(&[4.0, 6.0], &[1.0, 2.0])?, 5.0);
//!
//! // One compilation serves every size, and a mistake is an error that points at the source.
//! let error = distance.call(&[1.0, 2.0, 3.0], &[1.0]).unwrap_err();
//! assert!(error.to_string().ends_with("sizes differ: 3 and 1"));
//! # Ok::<(), kenaz::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Write a program | [`Val`] for scalars, [`Arr`] for arrays, and the functions of the [`prelude`] |
//! | Use your own structs and Rust functions in it | [`derive@Value`], [`foreign`] |
//! | Compile it | [`compile`], [`compile_for`], [`Target`] |
//! | Call it | [`Compiled`], with [`Input`], [`Output`] and [`Dest`] for the data that crosses |
//! | Stop a call, or bound its memory | [`CancelToken`], [`Compiled::cancelled_by`], [`Target::memory_budget`] |
//! | Keep data on a GPU | [`Target::gpu`], [`DeviceArray`] |
//! | See what it became, and why | [`inspect()`], [`Inspection`] |
//! | Time its kernels, and tune it | [`profile`], [`Tuner`], [`Tuning`] |
//! | Build a compiler on its stages | [`trace`], [`compile_program`], [`ir`], [`passes`], [`imp`], [`codegen_cpu`], [`codegen_wgpu`], [`runtime`] |
//!
//! # Features
//!
//! `gpu`, which is on by default, runs programs on GPUs through wgpu. Without it, kenaz builds sooner, and
//! still has the simulator and the WGSL emitter.
//!
//! # Stability
//!
//! What this documentation leaves out is not part of the API, though it may be `pub`. So a trait with hidden
//! methods, such as [`trait@Value`] or [`Input`], is implemented only by kenaz and its derive macro. The operations
//! and scalar types of the IR and of ImpCode are exhaustive enums, so that a new one breaks the build of a pass that
//! would miss it.

// The code of `#[derive(Value)]` names this crate as its users do.
extern crate self as kenaz;

mod host;
mod inspect;
mod lang;
mod library;

pub use host::*;
pub use inspect::{Explanation, Inspection, Language, StageListing, inspect, inspect_program};
pub use kenaz_codegen_cpu::{self as codegen_cpu, Isa};
pub use kenaz_codegen_wgpu::{self as codegen_wgpu, GpuTarget};
pub use kenaz_derive::Value;
pub use kenaz_imp::{self as imp, SizeClass, SizeSetting, Sizes};
pub use kenaz_ir::{self as ir, CancelToken};
pub use kenaz_passes as passes;
pub use kenaz_runtime::{self as runtime, MemoryStats, Origin, Profile, Tier, profile, release_memory};
#[cfg(feature = "gpu")]
pub use kenaz_runtime::{gpu::GpuOptions, wgpu};
pub use lang::*;
pub use library::*;

/// All that it takes to write, compile and call a program.
pub mod prelude {
    pub use crate::{
        Arr, Arr1, Arr2, Arr3, Arr4, Arr5, Arr6, Bits, Float, Int, Num, Prim, Tensor, Val, Value,
    };
    pub use crate::{Boundary, NOWHERE, Segments, Window, flat_index, lit, multi_index, val};
    pub use crate::{Compiled, DeviceArray, Target, compile, compile_for, foreign, function};
    pub use crate::{assert, cond, debug_print, for_loop, select, switch, while_loop};
    pub use crate::{constant, generate, generate_2d, generate_nd, iota, replicate, stack};
}

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;

#[cfg(doctest)]
#[doc = include_str!("../docs/coming-from.md")]
struct ComingFrom;

#[cfg(doctest)]
#[doc = include_str!("../docs/calling.md")]
struct CallingManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/language.md")]
struct LanguageManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/gpu.md")]
struct GpuManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/optimiser.md")]
struct OptimiserManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/tools.md")]
struct ToolsManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/ir.md")]
struct IrManual;

/// Runs the README's code as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
