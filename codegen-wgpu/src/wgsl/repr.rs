//! How scalars are held in WGSL.
//!
//! An 8 or 16-bit integer is an `i32` or a `u32` that is in its type's range. A 64-bit integer of
//! either sign is a `Long`, which the library defines as a `u64` or as a pair of words. The *bits*
//! of a scalar are a `u32` or a `Long`.

use kenaz_ir::Prim;

pub(super) fn is_wide(prim: Prim) -> bool {
    prim.bytes() == 8
}

pub(super) fn value_type(prim: Prim) -> &'static str {
    match prim {
        Prim::I8 | Prim::I16 | Prim::I32 => "i32",
        Prim::U8 | Prim::U16 | Prim::U32 => "u32",
        Prim::I64 | Prim::U64 => "Long",
        Prim::Bool | Prim::F32 | Prim::F64 => prim.name(),
    }
}

/// The bits of a value. Those above a narrow type's width are zeros.
pub(super) fn bits_of(prim: Prim, value: &str) -> String {
    match prim {
        Prim::U8 | Prim::U16 | Prim::U32 | Prim::I64 | Prim::U64 => value.to_owned(),
        Prim::Bool | Prim::I32 => format!("u32({value})"),
        Prim::I8 | Prim::I16 => format!("wrap_{}(u32({value}))", prim.unsigned()),
        Prim::F32 | Prim::F64 => format!("bits_of_{prim}({value})"),
    }
}

/// The value with these bits. Those above a narrow type's width are ignored.
pub(super) fn from_bits(prim: Prim, bits: &str) -> String {
    match prim {
        Prim::U32 | Prim::I64 | Prim::U64 => bits.to_owned(),
        Prim::I32 => format!("i32({bits})"),
        Prim::Bool => format!("bool(wrap_u8({bits}))"),
        Prim::U8 | Prim::U16 => format!("wrap_{prim}({bits})"),
        Prim::I8 | Prim::I16 => format!("wrap_{prim}(i32({bits}))"),
        Prim::F32 | Prim::F64 => format!("bitcast<{prim}>({bits})"),
    }
}

/// The bits of a value, as a `Long` whatever its type.
pub(super) fn long_bits_of(prim: Prim, value: &str) -> String {
    let bits = bits_of(prim, value);
    if is_wide(prim) { bits } else { format!("widen_u32({bits})") }
}

/// A constant `Long`.
pub(super) fn long(bits: u64) -> String {
    match i32::try_from(bits as i64) {
        Ok(small) => format!("widen_i32({small})"),
        Err(_) => format!("long({:#x}u, {:#x}u)", bits as u32, bits >> 32),
    }
}
