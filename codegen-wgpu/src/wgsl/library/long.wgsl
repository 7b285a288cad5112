// The operations on 64-bit integers that derive from the basic ones.

fn from_pair(words: vec2<u32>) -> Long { return long(words.x, words.y); }

fn to_pair(a: Long) -> vec2<u32> { return vec2(low(a), high(a)); }

fn is_negative64(a: Long) -> bool { return i32(high(a)) < 0; }

fn neg64(a: Long) -> Long { return sub64(Long(), a); }

fn abs64(a: Long) -> Long { return select(a, neg64(a), is_negative64(a)); }

fn le_u64(a: Long, b: Long) -> bool { return !lt_u64(b, a); }

fn le_i64(a: Long, b: Long) -> bool { return !lt_i64(b, a); }

fn min_u64(a: Long, b: Long) -> Long { return select(a, b, lt_u64(b, a)); }

fn max_u64(a: Long, b: Long) -> Long { return select(a, b, lt_u64(a, b)); }

fn min_i64(a: Long, b: Long) -> Long { return select(a, b, lt_i64(b, a)); }

fn max_i64(a: Long, b: Long) -> Long { return select(a, b, lt_i64(a, b)); }

// Bits are counted word by word, because naga cannot translate the built-ins on 64 bits.
fn count_ones64(a: Long) -> u32 { return countOneBits(low(a)) + countOneBits(high(a)); }

fn leading_zeros64(a: Long) -> u32 {
    return select(countLeadingZeros(high(a)), 32u + countLeadingZeros(low(a)), high(a) == 0u);
}

fn trailing_zeros64(a: Long) -> u32 {
    return select(countTrailingZeros(low(a)), 32u + countTrailingZeros(high(a)), low(a) == 0u);
}

// No GPU divides 64-bit integers quickly, and most of them are indices that fit a word.
fn div_u64(a: Long, b: Long) -> Long {
    if (high(a) | high(b)) == 0u { return widen_u32(low(a) / low(b)); }
    return divide_long(a, b);
}

fn div_i64(a: Long, b: Long) -> Long {
    let magnitude = div_u64(abs64(a), abs64(b));
    return select(magnitude, neg64(magnitude), is_negative64(a ^ b));
}

fn rem_u64(a: Long, b: Long) -> Long { return sub64(a, mul64(div_u64(a, b), b)); }

fn rem_i64(a: Long, b: Long) -> Long { return sub64(a, mul64(div_i64(a, b), b)); }

fn mul_words(a: u32, b: u32) -> Long { return long(a * b, mul_high_u32(a, b)); }

fn mul_high_u64(a: Long, b: Long) -> Long {
    let first = add64(mul_words(high(a), low(b)), widen_u32(mul_high_u32(low(a), low(b))));
    let second = add64(mul_words(low(a), high(b)), widen_u32(low(first)));
    return add64(add64(mul_words(high(a), high(b)), widen_u32(high(first))), widen_u32(high(second)));
}

fn mul_high_i64(a: Long, b: Long) -> Long {
    return sub64(sub64(mul_high_u64(a, b), shr_i64(a, 63u) & b), shr_i64(b, 63u) & a);
}
