//! Scalar constants.

use std::fmt;

use super::Prim;

/// A scalar of any type. Equality and hashing go by bits, so NaN equals itself and `-0.0` differs
/// from `0.0`. `Display` gives the bare value, and `Debug` adds the type as a suffix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scalar {
    prim: Prim,
    bits: u64,
}

impl Scalar {
    /// The scalar with the given low bits. A `Bool` takes only the lowest.
    pub const fn from_bits(prim: Prim, bits: u64) -> Self {
        let width = if matches!(prim, Prim::Bool) { 1 } else { prim.bits() };
        Self { prim, bits: bits & (u64::MAX >> (64 - width)) }
    }

    /// `value as prim`: it wraps for an integer type and rounds for a float type.
    pub fn from_int(prim: Prim, value: i128) -> Self {
        match prim {
            Prim::Bool => (value != 0).into(),
            Prim::F32 => (value as f32).into(),
            Prim::F64 => (value as f64).into(),
            _ => Self::from_bits(prim, value as u64),
        }
    }

    /// `value as prim`: it truncates and saturates for an integer type.
    pub fn from_float(prim: Prim, value: f64) -> Self {
        match (prim, prim.int_range()) {
            (Prim::Bool, _) => (value != 0.0).into(),
            (_, Some((least, greatest))) => Self::from_int(prim, (value as i128).clamp(least, greatest)),
            (Prim::F32, None) => (value as f32).into(),
            (_, None) => value.into(),
        }
    }

    /// Zero, or `false`.
    pub const fn zero(prim: Prim) -> Self {
        Self { prim, bits: 0 }
    }

    /// The type.
    pub const fn prim(self) -> Prim {
        self.prim
    }

    /// The representation in memory, extended with zeros.
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer, or 0 or 1 for a `Bool`.
    pub const fn as_int(self) -> Option<i128> {
        let unused = 64 - self.prim.bits();
        match self.prim {
            Prim::F32 | Prim::F64 => None,
            prim if prim.is_signed() => Some(((self.bits << unused) as i64 >> unused) as i128),
            _ => Some(self.bits as i128),
        }
    }

    /// The value of a float.
    pub const fn as_float(self) -> Option<f64> {
        match self.prim {
            Prim::F32 => Some(f32::from_bits(self.bits as u32) as f64),
            Prim::F64 => Some(f64::from_bits(self.bits)),
            _ => None,
        }
    }

    /// The value of a `Bool`.
    pub const fn as_bool(self) -> Option<bool> {
        if matches!(self.prim, Prim::Bool) { Some(self.bits != 0) } else { None }
    }
}

macro_rules! conversions {
    ($($rust:ident $prim:ident $to_bits:expr;)+) => {$(
        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Self {
                Self::from_bits(Prim::$prim, $to_bits(value) as u64)
            }
        }
    )+};
}

conversions! {
    bool Bool u8::from;
    i8 I8 i8::cast_unsigned;
    i16 I16 i16::cast_unsigned;
    i32 I32 i32::cast_unsigned;
    i64 I64 i64::cast_unsigned;
    u8 U8 u8::from;
    u16 U16 u16::from;
    u32 U32 u32::from;
    u64 U64 u64::from;
    f32 F32 f32::to_bits;
    f64 F64 f64::to_bits;
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.prim, self.as_int()) {
            (Prim::Bool, _) => write!(f, "{}", self.bits != 0),
            (_, Some(value)) => write!(f, "{value}"),
            (Prim::F32, None) => write!(f, "{:?}", f32::from_bits(self.bits as u32)),
            (_, None) => write!(f, "{:?}", f64::from_bits(self.bits)),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.prim == Prim::Bool { write!(f, "{self}") } else { write!(f, "{self}{}", self.prim) }
    }
}
