//! The `kenaz` command, run as a user would, and the HTML page in a browser.
//!
//! The tests are lines for a Unix shell.
#![cfg(unix)]

mod conventions;
mod looking;
mod manual;
mod npy;
mod page;
mod running;
mod support;
mod text;
