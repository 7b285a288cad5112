//! An array compiler that lives inside Rust.
