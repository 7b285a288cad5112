// Integers of up to 32 bits. Shifts and divisions are functions because WGSL refuses them on some
// constant operands, even in code that never runs.

fn wrap_u8(a: u32) -> u32 { return a & 0xffu; }

fn wrap_u16(a: u32) -> u32 { return a & 0xffffu; }

fn wrap_i8(a: i32) -> i32 { return extractBits(a, 0u, 8u); }

fn wrap_i16(a: i32) -> i32 { return extractBits(a, 0u, 16u); }

fn shl_u32(a: u32, count: u32) -> u32 { return a << count; }

fn shl_i32(a: i32, count: u32) -> i32 { return i32(u32(a) << count); }

fn shr_u32(a: u32, count: u32) -> u32 { return a >> count; }

fn shr_i32(a: i32, count: u32) -> i32 { return a >> count; }

fn div_u32(a: u32, b: u32) -> u32 { return a / b; }

fn div_i32(a: i32, b: i32) -> i32 { return a / b; }

fn rem_u32(a: u32, b: u32) -> u32 { return a % b; }

// Vulkan leaves the remainder of negative numbers undefined.
fn rem_i32(a: i32, b: i32) -> i32 { return a - a / b * b; }

fn mul_high_i32(a: i32, b: i32) -> i32 {
    return i32(mul_high_u32(u32(a), u32(b))) - ((a >> 31u) & b) - ((b >> 31u) & a);
}

fn signed_min32(a: u32, b: u32) -> u32 { return u32(min(i32(a), i32(b))); }

fn signed_max32(a: u32, b: u32) -> u32 { return u32(max(i32(a), i32(b))); }
