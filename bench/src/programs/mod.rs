//! The workloads, as a user would write them: no schedule, tile size or blocking.

pub mod dense;
pub mod library;
pub mod pointwise;
pub mod rows;
pub mod stencils;
pub mod streams;
