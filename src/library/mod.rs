//! The standard library: routines written in the public language, as a user could write them.
//!
//! Nothing here touches the IR, and the compiler knows none of it by name. The one private item that a
//! routine uses is `Operation::begin`, which puts the caller's position on what its closures trace.
