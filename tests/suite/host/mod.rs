//! Compiling and calling.
