//! The standard library, against independent answers.
