//! The lowering that all targets share.
