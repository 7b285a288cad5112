//! Scalar literals, which keep every bit of a constant.

use crate::{Prim, Scalar};

/// The literal for `value`, with a suffix unless it is an `i64` or a `bool`.
pub(super) fn suffixed(value: Scalar) -> String {
    match value.prim() {
        Prim::Bool | Prim::I64 => bare(value),
        prim if value.as_float().is_some_and(|value| !value.is_finite()) => format!("{}_{prim}", bare(value)),
        prim => format!("{}{prim}", bare(value)),
    }
}

/// The literal for `value` in a place that fixes its type.
pub(super) fn bare(value: Scalar) -> String {
    match value.as_float() {
        Some(_) if value == plain_nan(value.prim()) => "nan".to_owned(),
        Some(float) if float.is_nan() => format!("nan:{:#x}", value.bits()),
        _ => value.to_string(),
    }
}

/// Spelled out, because Rust does not promise the bits of `NAN`.
fn plain_nan(prim: Prim) -> Scalar {
    Scalar::from_bits(prim, if prim == Prim::F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 })
}
