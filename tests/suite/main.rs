//! The tests of the public interface, in one binary so that they link once.

mod fusion;
mod host;
mod maths;
mod support;
