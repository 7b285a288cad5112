//! The tests of the public interface, in one binary so that they link once.

mod examples;
mod fusion;
mod host;
mod language;
mod maths;
mod pitfalls;
mod support;
