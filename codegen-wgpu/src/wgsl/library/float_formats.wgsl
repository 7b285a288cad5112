// What differs between the two float types.
//
// Drivers rewrite floats as if they were real numbers: they turn `(x + c) - c` into `x`, `x * 0` into
// 0, and `!(a < b)` into `a >= b`. So every result is hidden from them, by adding to its bits a zero
// that only the host knows, and NaN is recognised by its bits. An exclusive or would not do: a value
// that is hidden twice would be in sight again.

const PRECISION_f32 = 24;

const PRECISION_f64 = 53;

const BIAS_f32 = 127;

const BIAS_f64 = 1023;

fn bits_of_f32(a: f32) -> u32 { return bitcast<u32>(a); }

fn bits_of_f64(a: f64) -> Long { return bitcast<u64>(a); }

fn hidden_f32(bits: u32) -> f32 { return bitcast<f32>(bits + uses.zero); }

fn hidden_f64(bits: Long) -> f64 { return bitcast<f64>(bits + u64(uses.zero)); }

fn neg_f32(a: f32) -> f32 { return hidden_f32(bits_of_f32(a) ^ 0x80000000u); }

fn neg_f64(a: f64) -> f64 { return hidden_f64(bits_of_f64(a) ^ 0x8000000000000000lu); }

fn magnitude_f32(a: f32) -> u32 { return bits_of_f32(a) & 0x7fffffffu; }

fn magnitude_f64(a: f64) -> Long { return bits_of_f64(a) & 0x7ffffffffffffffflu; }

fn is_nan_f32(a: f32) -> bool { return magnitude_f32(a) > 0x7f800000u; }

fn is_nan_f64(a: f64) -> bool { return magnitude_f64(a) > 0x7ff0000000000000lu; }

fn exponent_f32(a: f32) -> i32 { return i32(magnitude_f32(a) >> 23u) - BIAS_f32; }

fn exponent_f64(a: f64) -> i32 { return i32(magnitude_f64(a) >> 52u) - BIAS_f64; }

fn two_to_f32(exponent: i32) -> f32 { return bitcast<f32>(u32(exponent + BIAS_f32) << 23u); }

fn two_to_f64(exponent: i32) -> f64 { return bitcast<f64>(u64(exponent + BIAS_f64) << 52u); }

fn trunc_f32(a: f32) -> f32 { return trunc(a); }

fn floor_f32(a: f32) -> f32 { return floor(a); }

fn ceil_f32(a: f32) -> f32 { return ceil(a); }

fn round_even_f32(a: f32) -> f32 { return round(a); }

// The built-ins cannot be trusted on `f64`: Mesa rounds 1.5 to 1, and leaves 6e10 + 0.5 untruncated.
fn round_even_f64(a: f64) -> f64 {
    let rounded = sub_f64(add_f64(abs(a), two_to_f64(52)), two_to_f64(52));
    return select(a, with_sign_of(a, rounded), exponent_f64(a) < 52);
}

fn floor_f64(a: f64) -> f64 {
    let nearest = round_even_f64(a);
    return select(nearest, sub_f64(nearest, 1.0), lt_f64(a, nearest));
}

fn ceil_f64(a: f64) -> f64 { return neg_f64(floor_f64(neg_f64(a))); }

fn trunc_f64(a: f64) -> f64 { return with_sign_of(a, floor_f64(abs(a))); }

fn with_sign_of(a: f64, magnitude: f64) -> f64 {
    return hidden_f64(bits_of_f64(magnitude) | (bits_of_f64(a) & 0x8000000000000000lu));
}

// The bits that do not fit a word are folded into its lowest, so that the value is rounded once.
fn f32_from_u64(a: Long) -> f32 {
    let shift = 32u - countLeadingZeros(high(a));
    let kept = shr_u64(a, shift);
    let is_inexact = !eq64(shl64(kept, shift), a);
    return mul_f32(hide_f32(f32(low(kept) | u32(is_inexact))), two_to_f32(i32(shift)));
}

fn f64_from_u64(a: Long) -> f64 { return add_f64(f64(high(a)) * 4294967296.0, f64(low(a))); }
