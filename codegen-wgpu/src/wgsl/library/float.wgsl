// The operations on a float type, once for each.

fn hide_FLOAT(a: FLOAT) -> FLOAT { return hidden_FLOAT(bits_of_FLOAT(a)); }

fn add_FLOAT(a: FLOAT, b: FLOAT) -> FLOAT { return hide_FLOAT(a + b); }

// With `b` in sight, `x - x` would become 0 and `x / x` would become 1.
fn sub_FLOAT(a: FLOAT, b: FLOAT) -> FLOAT { return hide_FLOAT(a - hide_FLOAT(b)); }

fn mul_FLOAT(a: FLOAT, b: FLOAT) -> FLOAT { return hide_FLOAT(a * b); }

fn div_FLOAT(a: FLOAT, b: FLOAT) -> FLOAT { return hide_FLOAT(a / hide_FLOAT(b)); }

fn sqrt_FLOAT(a: FLOAT) -> FLOAT { return hide_FLOAT(sqrt(a)); }

// It is a function because naga cannot evaluate the built-in on a constant `f64`.
fn abs_FLOAT(a: FLOAT) -> FLOAT { return abs(a); }

fn is_zero_FLOAT(a: FLOAT) -> bool { return magnitude_FLOAT(a) == 0; }

fn is_finite_FLOAT(a: FLOAT) -> bool { return exponent_FLOAT(a) <= BIAS_FLOAT; }

fn are_numbers_FLOAT(a: FLOAT, b: FLOAT) -> bool { return !(is_nan_FLOAT(a) | is_nan_FLOAT(b)); }

fn eq_FLOAT(a: FLOAT, b: FLOAT) -> bool { return (a == b) & are_numbers_FLOAT(a, b); }

fn lt_FLOAT(a: FLOAT, b: FLOAT) -> bool { return (a < b) & are_numbers_FLOAT(a, b); }

fn le_FLOAT(a: FLOAT, b: FLOAT) -> bool { return (a <= b) & are_numbers_FLOAT(a, b); }

fn min_FLOAT(a: FLOAT, b: FLOAT) -> FLOAT { return select(a, b, is_nan_FLOAT(a) | lt_FLOAT(b, a)); }

fn max_FLOAT(a: FLOAT, b: FLOAT) -> FLOAT { return select(a, b, is_nan_FLOAT(a) | lt_FLOAT(a, b)); }

// WGSL saturates to the last integer that the float type holds, and leaves NaN unspecified.
fn i32_from_FLOAT(a: FLOAT) -> i32 { return select(select(i32(a), 0x7fffffff, a >= 2147483648.0), 0, is_nan_FLOAT(a)); }

fn u32_from_FLOAT(a: FLOAT) -> u32 { return select(select(u32(a), 0xffffffffu, a >= 4294967296.0), 0u, is_nan_FLOAT(a)); }

fn u64_from_FLOAT(a: FLOAT) -> Long {
    if !lt_FLOAT(0.5, a) { return Long(); }
    if a >= two_to_FLOAT(64) { return ~Long(); }
    let upper = floor_FLOAT(mul_FLOAT(a, two_to_FLOAT(-32)));
    return long(u32(sub_FLOAT(a, upper * two_to_FLOAT(32))), u32(upper));
}

fn i64_from_FLOAT(a: FLOAT) -> Long {
    let magnitude = u64_from_FLOAT(abs(a));
    if a < 0.0 { return neg64(min_u64(magnitude, long(0u, 0x80000000u))); }
    return min_u64(magnitude, long(0xffffffffu, 0x7fffffffu));
}

fn FLOAT_from_i64(a: Long) -> FLOAT {
    let magnitude = FLOAT_from_u64(abs64(a));
    return select(magnitude, neg_FLOAT(magnitude), is_negative64(a));
}

fn fused_mul_add_FLOAT(a: FLOAT, b: FLOAT, c: FLOAT) -> FLOAT { return hide_FLOAT(fma(a, b, c)); }

// Boldo and Melquiond's method, on operands that are scaled so that no step leaves the range. Only a
// subnormal result is rounded twice.
fn emulated_mul_add_FLOAT(a: FLOAT, b: FLOAT, c: FLOAT) -> FLOAT {
    let is_plain = is_finite_FLOAT(a) & is_finite_FLOAT(b) & !is_zero_FLOAT(a) & !is_zero_FLOAT(b);
    if !is_plain { return add_FLOAT(mul_FLOAT(a, b), c); }
    if is_zero_FLOAT(c) { return mul_FLOAT(a, b); }
    let exponent = exponent_FLOAT(a) + exponent_FLOAT(b);
    let gap = exponent_FLOAT(c) - exponent;
    if !is_finite_FLOAT(c) | (gap > 3 * PRECISION_FLOAT) { return c; }

    let product = exact_product_FLOAT(scale_FLOAT(a, -exponent_FLOAT(a)), scale_FLOAT(b, -exponent_FLOAT(b)));
    let sum = exact_sum_FLOAT(scale_FLOAT(c, max(gap, -4 * PRECISION_FLOAT) - exponent_FLOAT(c)), product.x);
    let rest = exact_sum_FLOAT(sum.y, product.y);
    // Rounds `rest` to odd.
    var bits = bits_of_FLOAT(rest.x);
    if !is_zero_FLOAT(rest.y) {
        if (rest.x < 0.0) != (rest.y < 0.0) { bits -= 1; }
        bits |= 1;
    }
    return scale_FLOAT(add_FLOAT(sum.x, hidden_FLOAT(bits)), exponent);
}

// Multiplies by a power of two that may itself be out of range.
fn scale_FLOAT(a: FLOAT, exponent: i32) -> FLOAT {
    let third = two_to_FLOAT(exponent / 3);
    return mul_FLOAT(mul_FLOAT(mul_FLOAT(a, third), third), two_to_FLOAT(exponent - exponent / 3 * 2));
}

// The rounded sum and its error.
fn exact_sum_FLOAT(a: FLOAT, b: FLOAT) -> vec2<FLOAT> {
    let sum = add_FLOAT(a, b);
    let from_b = sub_FLOAT(sum, a);
    return vec2(sum, add_FLOAT(sub_FLOAT(a, sub_FLOAT(sum, from_b)), sub_FLOAT(b, from_b)));
}

// The rounded product and its error.
fn exact_product_FLOAT(a: FLOAT, b: FLOAT) -> vec2<FLOAT> {
    let product = mul_FLOAT(a, b);
    let x = halves_FLOAT(a);
    let y = halves_FLOAT(b);
    let upper = add_FLOAT(sub_FLOAT(x.x * y.x, product), x.x * y.y);
    return vec2(product, add_FLOAT(add_FLOAT(upper, x.y * y.x), x.y * y.y));
}

// Two floats of half the precision whose sum is `a`.
fn halves_FLOAT(a: FLOAT) -> vec2<FLOAT> {
    let lifted = mul_FLOAT(a, two_to_FLOAT((PRECISION_FLOAT + 1) / 2) + 1.0);
    let upper = sub_FLOAT(lifted, sub_FLOAT(lifted, a));
    return vec2(upper, sub_FLOAT(a, upper));
}
