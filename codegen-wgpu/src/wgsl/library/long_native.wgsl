// The basic operations on 64-bit integers, for a device that has them.

alias Long = u64;

fn long(low_word: u32, high_word: u32) -> Long { return (u64(high_word) << 32u) | u64(low_word); }

fn low(a: Long) -> u32 { return u32(a); }

fn high(a: Long) -> u32 { return u32(a >> 32u); }

fn widen_u32(a: u32) -> Long { return u64(a); }

fn widen_i32(a: i32) -> Long { return u64(i64(a)); }

fn add64(a: Long, b: Long) -> Long { return a + b; }

fn sub64(a: Long, b: Long) -> Long { return a - b; }

fn mul64(a: Long, b: Long) -> Long { return a * b; }

fn mul_high_u32(a: u32, b: u32) -> u32 { return high(u64(a) * u64(b)); }

fn shl64(a: Long, count: u32) -> Long { return a << count; }

fn shr_u64(a: Long, count: u32) -> Long { return a >> count; }

fn shr_i64(a: Long, count: u32) -> Long { return u64(i64(a) >> count); }

fn eq64(a: Long, b: Long) -> bool { return a == b; }

fn lt_u64(a: Long, b: Long) -> bool { return a < b; }

fn lt_i64(a: Long, b: Long) -> bool { return i64(a) < i64(b); }

fn divide_long(a: Long, b: Long) -> Long { return a / b; }
