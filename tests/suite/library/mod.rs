//! The standard library, against independent answers.

mod sort;
