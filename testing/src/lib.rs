//! Random programs and pass-test files for testing kenaz.

pub mod file_test;
pub mod random;
