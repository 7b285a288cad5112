//! The embedded language.
