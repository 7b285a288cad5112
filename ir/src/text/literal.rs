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

/// Reads a literal. Its type is that of its suffix, or else `expected`, or else `i64`, `f64` or
/// `bool` by its form. On failure it gives the type that the text is not a value of.
pub(super) fn read(text: &str, expected: Option<Prim>) -> Result<Scalar, Prim> {
    let (digits, suffix) = split_suffix(text);
    let prim = expected.or(suffix).unwrap_or(match digits {
        "true" | "false" => Prim::Bool,
        _ if digits.contains(['n', 'N']) || (!digits.contains("0x") && digits.contains(['.', 'e', 'E'])) => {
            Prim::F64
        }
        _ => Prim::I64,
    });
    let digits = digits.replace('_', "");
    let value = match prim {
        Prim::Bool => text.parse::<bool>().ok().map(Scalar::from),
        Prim::F32 | Prim::F64 => read_float(&digits, prim),
        _ => read_int(&digits, prim),
    };
    value.filter(|_| suffix.is_none_or(|suffix| suffix == prim)).ok_or(prim)
}

/// Whether a word is a literal, not a keyword.
pub(super) fn is_word(word: &str) -> bool {
    matches!(split_suffix(word).0, "true" | "false" | "inf" | "nan" | "NaN")
}

fn split_suffix(text: &str) -> (&str, Option<Prim>) {
    let split = |&prim: &Prim| {
        let digits = text.strip_suffix(prim.name())?;
        // `f32` and `f64` are hexadecimal digits too, unless an underscore sets them apart.
        let attached = (!prim.is_float() || !digits.contains("0x")).then_some(digits);
        Some((digits.strip_suffix('_').or(attached)?, Some(prim)))
    };
    Prim::ALL.iter().find_map(split).unwrap_or((text, None))
}

fn read_int(digits: &str, prim: Prim) -> Option<Scalar> {
    let radix = if digits.trim_start_matches('-').starts_with("0x") { 16 } else { 10 };
    let value = i128::from_str_radix(&digits.replacen("0x", "", usize::from(radix == 16)), radix).ok()?;
    let (least, greatest) = prim.int_range()?;
    (least..=greatest).contains(&value).then(|| Scalar::from_int(prim, value))
}

fn read_float(digits: &str, prim: Prim) -> Option<Scalar> {
    if let Some(hex) = digits.strip_prefix("nan:0x") {
        let bits = u64::from_str_radix(hex, 16).ok()?;
        let value = Scalar::from_bits(prim, bits);
        return (value.bits() == bits && value.as_float()?.is_nan()).then_some(value);
    }
    if matches!(digits, "nan" | "NaN") {
        return Some(plain_nan(prim));
    }
    // Going through `f64` would round an `f32` twice.
    let value: Scalar = if prim == Prim::F32 {
        digits.parse::<f32>().ok()?.into()
    } else {
        digits.parse::<f64>().ok()?.into()
    };
    (value.as_float()?.is_finite() || matches!(digits, "inf" | "-inf")).then_some(value)
}

/// Spelled out, because Rust does not promise the bits of `NAN`.
fn plain_nan(prim: Prim) -> Scalar {
    Scalar::from_bits(prim, if prim == Prim::F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 })
}
