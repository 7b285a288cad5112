// The basic operations on 64-bit integers, as pairs of words with the low one first.

alias Long = vec2<u32>;

fn long(low_word: u32, high_word: u32) -> Long { return Long(low_word, high_word); }

fn low(a: Long) -> u32 { return a.x; }

fn high(a: Long) -> u32 { return a.y; }

fn widen_u32(a: u32) -> Long { return Long(a, 0u); }

fn widen_i32(a: i32) -> Long { return Long(u32(a), u32(a >> 31u)); }

fn add64(a: Long, b: Long) -> Long {
    let sum = a.x + b.x;
    return Long(sum, a.y + b.y + u32(sum < a.x));
}

fn sub64(a: Long, b: Long) -> Long { return Long(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

fn mul64(a: Long, b: Long) -> Long { return Long(a.x * b.x, mul_high_u32(a.x, b.x) + a.x * b.y + a.y * b.x); }

fn mul_high_u32(a: u32, b: u32) -> u32 {
    let a0 = a & 0xffffu;
    let a1 = a >> 16u;
    let b0 = b & 0xffffu;
    let b1 = b >> 16u;
    let first = a1 * b0 + ((a0 * b0) >> 16u);
    let second = a0 * b1 + (first & 0xffffu);
    return a1 * b1 + (first >> 16u) + (second >> 16u);
}

// The bits that cross between the words move in two steps, because a shift by 32 does nothing.
fn shl64(a: Long, count: u32) -> Long {
    let n = count & 31u;
    let near = Long(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
    return select(near, Long(0u, near.x), count >= 32u);
}

fn shr_u64(a: Long, count: u32) -> Long {
    let n = count & 31u;
    let near = Long((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
    return select(near, Long(near.y, 0u), count >= 32u);
}

fn shr_i64(a: Long, count: u32) -> Long {
    let signs = Long(u32(i32(a.y) >> 31u));
    return shr_u64(a ^ signs, count) ^ signs;
}

fn eq64(a: Long, b: Long) -> bool { return all(a == b); }

fn lt_u64(a: Long, b: Long) -> bool { return select((a.y < b.y), (a.x < b.x), a.y == b.y); }

fn lt_i64(a: Long, b: Long) -> bool { return select((i32(a.y) < i32(b.y)), (a.x < b.x), a.y == b.y); }

// Finds the quotient bit by bit, from the highest that can be set.
fn divide_long(a: Long, b: Long) -> Long {
    var quotient = Long();
    var rest = a;
    for (var bit = i32(leading_zeros64(b)) - i32(leading_zeros64(a)); bit >= 0; bit--) {
        let multiple = shl64(b, u32(bit));
        let fits = le_u64(multiple, rest);
        rest = select(rest, sub64(rest, multiple), fits);
        quotient = shl64(quotient, 1u) | widen_u32(u32(fits));
    }
    return quotient;
}
