//! Random programs, pass-test files and hand-built device programs for testing kenaz.

pub mod file_test;
pub mod hand_built;
pub mod random;
