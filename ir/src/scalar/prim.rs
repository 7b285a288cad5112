//! The scalar types.

use std::fmt;

/// A scalar type, named as in Rust. In memory a `Bool` is one byte that holds 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the variants are Rust's own types")]
pub enum Prim {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

impl Prim {
    /// Every scalar type.
    pub const ALL: &[Self] = {
        use Prim::*;
        &[Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64]
    };

    /// The name that Rust and the text format use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// The size in memory.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The size in memory, in bits.
    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// Whether this is `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is an integer type of either sign.
    pub const fn is_int(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The signed integer type of the same size.
    pub const fn signed(self) -> Self {
        [Self::I8, Self::I16, Self::I32, Self::I64][self.bytes().ilog2() as usize]
    }

    /// The unsigned integer type of the same size.
    pub const fn unsigned(self) -> Self {
        [Self::U8, Self::U16, Self::U32, Self::U64][self.bytes().ilog2() as usize]
    }

    /// The least and the greatest value of an integer type or of `Bool`.
    pub const fn int_range(self) -> Option<(i128, i128)> {
        match self {
            Self::F32 | Self::F64 => None,
            Self::Bool => Some((0, 1)),
            _ if self.is_signed() => Some((-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1)),
            _ => Some((0, (1 << self.bits()) - 1)),
        }
    }
}

impl fmt::Display for Prim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
