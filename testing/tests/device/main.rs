//! ImpCode for devices: the verifier, the host interpreter and the simulator.

mod checks;
mod counters;
mod host;
mod support;
mod verifier;
