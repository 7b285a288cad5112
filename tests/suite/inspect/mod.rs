//! Seeing what the compiler did: the stages and the explanation.

mod explain;
mod stages;

use kenaz::{GpuTarget, Isa, Target};

/// A CPU, which need not be this one.
fn avx2() -> Target {
    Target::cpu().isa(Isa::Avx2).c_compiler("/no/such/compiler")
}

/// One target for each back end. Neither needs a tool or a device.
fn machines() -> [Target; 2] {
    [avx2(), Target::described_gpu(GpuTarget::WEBGPU)]
}

/// The number of the first line of `source` that holds `text`.
fn line_with(source: &str, text: &str) -> u32 {
    source.lines().position(|line| line.contains(text)).expect("the source holds the text") as u32 + 1
}
