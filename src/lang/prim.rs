//! The scalar types, and the classes that operations ask for.

/// A scalar type: `bool`, an integer of 8 to 64 bits, `f32` or `f64`.
pub trait Prim: kenaz_runtime::Element {}

/// An integer or float type. Its constants serve in generic code, as in `x * T::ONE`.
pub trait Num: Prim {
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;
}

/// An integer type.
pub trait Int: Num + Bits {
    /// The unsigned integer type of the same size.
    type Unsigned: Int;
}

/// `f32` or `f64`.
pub trait Float: Num {
    /// The unsigned integer type of the same size.
    type Unsigned: Int;
    /// π.
    const PI: Self;
    /// The distance from 1 to the next greater value.
    const EPSILON: Self;
    /// The least positive normal value.
    const MIN_POSITIVE: Self;
    /// ∞.
    const INFINITY: Self;
    /// −∞.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
}

/// The types with `&`, `|`, `^` and `!`.
pub trait Bits: Prim {}

macro_rules! number {
    ($rust:ident) => {
        impl Num for $rust {
            const ZERO: Self = 0 as $rust;
            const ONE: Self = 1 as $rust;
            const MIN: Self = $rust::MIN;
            const MAX: Self = $rust::MAX;
        }
    };
}

macro_rules! integers {
    ($($rust:ident $unsigned:ident),+) => {$(
        impl Prim for $rust {}
        number!($rust);
        impl Bits for $rust {}

        impl Int for $rust {
            type Unsigned = $unsigned;
        }
    )+};
}

macro_rules! floats {
    ($($rust:ident $unsigned:ident),+) => {$(
        impl Prim for $rust {}
        number!($rust);

        impl Float for $rust {
            type Unsigned = $unsigned;
            const PI: Self = std::$rust::consts::PI;
            const EPSILON: Self = $rust::EPSILON;
            const MIN_POSITIVE: Self = $rust::MIN_POSITIVE;
            const INFINITY: Self = $rust::INFINITY;
            const NEG_INFINITY: Self = $rust::NEG_INFINITY;
            const NAN: Self = $rust::NAN;
        }
    )+};
}

impl Prim for bool {}
impl Bits for bool {}
integers!(i8 u8, i16 u16, i32 u32, i64 u64, u8 u8, u16 u16, u32 u32, u64 u64);
floats!(f32 u32, f64 u64);
