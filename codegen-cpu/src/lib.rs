//! The CPU back end of kenaz: chunked loops, the vectoriser, and the emitters for C and Cranelift.
//!
//! [`lower`], [`vectorise`], [`add_polls`], [`split_functions`] and then [`emit_c`] or
//! [`cranelift::emit_clif`] run in that order. Each is a pure function of a program and a [`CpuTarget`].

pub mod abi;
mod c;
mod cold;
pub mod cranelift;
mod lower;
mod polls;
mod split;
mod target;
mod tight;
mod vectorise;

#[doc(hidden)]
pub use c::{IMPORTS_SYMBOL, Toolchain};
pub use c::{c_flags, emit_c, list_c};
pub use lower::lower;
pub use polls::add_polls;
pub use split::split_functions;
pub use target::{CpuTarget, Isa};
pub use vectorise::vectorise;
