//! Random programs, pass-test files and hand-built device programs for testing kenaz.

pub mod hand_built;
pub mod huge;
pub mod random;
#[cfg(feature = "shaders")]
pub mod shaders;

pub use kenaz_filetest as file_test;
