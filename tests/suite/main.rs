//! The tests of the public interface, in one binary so that they link once.

mod host;
mod maths;
mod support;
