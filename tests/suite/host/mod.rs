//! Compiling and calling.

mod cache;
mod child;
mod derive;
mod destinations;
pub(crate) mod environment;
mod errors;
mod foreign;
mod heap;
mod inputs;
mod profiles;
mod programs;
mod threads;
mod tuning;
