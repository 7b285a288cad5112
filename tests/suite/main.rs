//! The tests of the public interface, in one binary so that they link once.

// A test of the limit on axes nests `Arr` 65 deep.
#![recursion_limit = "256"]

mod api;
mod checks;
mod examples;
mod factors;
mod fusion;
mod gpu;
mod host;
mod inspect;
mod kernels;
mod lanes;
mod language;
mod library;
mod limits;
mod maths;
mod memory;
mod nests;
mod pipelines;
mod pitfalls;
mod platforms;
mod programs;
mod random;
mod stages;
mod stencils;
mod support;
mod tiles;
