//! A shader that finds out what a driver does but does not say.
//!
//! Run [`SOURCE`] once for a device, as one group, with a storage buffer at binding 0 of group 0
//! that holds [`input`]. Then [`decode`] the buffer.

/// A module whose entry point is `main`.
pub const SOURCE: &str = include_str!("library/probe.wgsl");

/// Twice what the drivers that are known to cut loops allow.
const STEPS: u32 = 1 << 17;

/// What the probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Findings {
    /// Whether a loop ended early. Such a driver gives wrong results without a sign, so it must not
    /// be used.
    pub cuts_loops: bool,
    /// The value for [`GpuTarget::has_fma`](crate::GpuTarget::has_fma).
    pub has_fma: bool,
}

/// What the buffer holds at first.
pub fn input() -> Vec<u8> {
    let factor = 1.0 + f32::EPSILON;
    [STEPS, 1, factor.to_bits(), (-(factor * factor)).to_bits()].map(u32::to_le_bytes).concat()
}

/// What the buffer says afterwards.
///
/// # Panics
/// If it is shorter than the input.
pub fn decode(bytes: &[u8]) -> Findings {
    let word = |k: usize| u32::from_le_bytes(bytes.as_chunks().0[k]);
    let state = (0..STEPS).fold(1_u32, |state, step| (state ^ state >> 7).wrapping_mul(5).wrapping_add(step));
    Findings { cuts_loops: word(1) != state, has_fma: f32::from_bits(word(2)) == f32::EPSILON * f32::EPSILON }
}
