//! Compiling closures and calling them.
