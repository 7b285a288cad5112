//! The scalar types, and the classes that operations ask for.

use kenaz_ir as ir;

mod sealed {
    pub trait Sealed {}
}

/// A scalar type: `bool`, an integer of 8 to 64 bits, `f32` or `f64`.
pub trait Prim: Copy + Send + Sync + sealed::Sealed + 'static {
    #[doc(hidden)]
    const PRIM: ir::Prim;
    #[doc(hidden)]
    fn to_scalar(value: Self) -> ir::Scalar;
    #[doc(hidden)]
    fn from_scalar(scalar: ir::Scalar) -> Self;
}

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

macro_rules! prim {
    ($rust:ident $prim:ident $from_bits:expr) => {
        impl sealed::Sealed for $rust {}

        impl Prim for $rust {
            const PRIM: ir::Prim = ir::Prim::$prim;

            fn to_scalar(value: Self) -> ir::Scalar {
                value.into()
            }

            fn from_scalar(scalar: ir::Scalar) -> Self {
                $from_bits(scalar.bits())
            }
        }
    };
}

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
    ($($rust:ident $prim:ident $unsigned:ident),+) => {$(
        prim!($rust $prim |bits| bits as $rust);
        number!($rust);
        impl Bits for $rust {}

        impl Int for $rust {
            type Unsigned = $unsigned;
        }
    )+};
}

macro_rules! floats {
    ($($rust:ident $prim:ident $unsigned:ident),+) => {$(
        prim!($rust $prim |bits| $rust::from_bits(bits as $unsigned));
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

prim!(bool Bool |bits| bits != 0);
impl Bits for bool {}
integers!(i8 I8 u8, i16 I16 u16, i32 I32 u32, i64 I64 u64, u8 U8 u8, u16 U16 u16, u32 U32 u32, u64 U64 u64);
floats!(f32 F32 u32, f64 F64 u64);
