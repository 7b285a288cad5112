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
/// Lets a struct be a value, an element, a parameter and a result of a compiled program.
///
/// A struct has a traced form and a host form, as `Val<f32>` and `f32` do. You write one of them,
/// with named or numbered fields, and the macro declares the other beside it.
///
/// **A struct of host data,** whose fields are scalars, or tuples, `[T; N]` or such structs of them,
/// gets a traced twin with the suffix `Val`. It must be `Copy`. The struct itself is what calls take
/// and give, and it serves as a constant inside a program.
///
/// ```
/// use kenaz::prelude::*;
///
/// #[derive(Clone, Copy, Debug, PartialEq, Value)]
/// struct Particle {
///     position: [f32; 2],
///     mass: f32,
/// }
///
/// let heavier = compile(|ps: Arr<ParticleVal>| ps.map(|p| ParticleVal { mass: 2.0 * p.mass, ..p }))?;
/// let got = heavier.call(&[Particle { position: [1.0, 2.0], mass: 3.0 }])?;
/// assert_eq!(got, [Particle { position: [1.0, 2.0], mass: 6.0 }]);
/// # Ok::<(), kenaz::Error>(())
/// ```
///
/// **A struct of traced values** may hold arrays too. It must be `Copy`. Its twin has the suffix
/// `Host`, and a type parameter for each field, so that it can hold inputs, results or destinations.
///
/// ```
/// use kenaz::prelude::*;
///
/// #[derive(Clone, Copy, Value)]
/// struct Scaled {
///     values: Arr1<f32>,
///     scale: Val<f32>,
/// }
///
/// let apply = compile(|s: Scaled| Scaled { values: s.values * s.scale, scale: val(1.0) })?;
/// let got = apply.call(ScaledHost { values: &[1.0, 2.0], scale: 3.0 })?;
/// assert_eq!((got.values.to_vec(), got.scale), (vec![3.0, 6.0], 1.0));
/// # Ok::<(), kenaz::Error>(())
/// ```
///
/// A struct counts as traced if the type of a field mentions `Val`, `Arr`, `Arr1` to `Arr6`, a name
/// that ends in `Val`, or a type parameter bound by `Value` or `Tensor`. Where that guess is wrong,
/// put `#[value(traced)]` or `#[value(host)]` on the struct.
///
/// Enums, unions and structs that borrow are refused:
///
/// ```compile_fail
/// #[derive(Clone, Copy, kenaz::Value)]
/// enum Shape { Circle(f32), Square(f32) }
/// ```
///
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
