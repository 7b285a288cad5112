//! Pass tests that are IR text.
