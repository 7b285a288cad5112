//! What the runtime asks of the operating system beyond the standard library.
//!
//! Each kind of system has a module with the same functions.
#![expect(unsafe_code, reason = "calls the system's libraries")]

#[cfg(unix)]
mod access_lists;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;
