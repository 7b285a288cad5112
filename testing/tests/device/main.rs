//! ImpCode for devices: the verifier, the host interpreter, the simulator and the GPU lowering.

mod checks;
mod counters;
mod host;
mod lowering;
mod support;
mod verifier;
