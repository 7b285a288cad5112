//! Builds, caches, loads and runs the native code that kenaz generates.
