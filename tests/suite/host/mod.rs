//! Compiling and calling.

mod budget;
mod cache;
mod cancelling;
mod child;
mod derive;
mod destinations;
pub(crate) mod environment;
mod errors;
mod folders;
mod foreign;
mod heap;
mod inputs;
#[cfg(target_os = "linux")]
mod process;
mod profiles;
mod programs;
mod threads;
mod tiers;
mod tuning;
