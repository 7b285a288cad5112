//! The WGSL emitter: what naga makes of its shaders, what they compute on a driver, and its limits.

mod corpus;
#[cfg(feature = "gpu")]
mod driver;
mod limits;
mod narrowing;
mod scalars;
mod translate;
