//! The Rust types of the IR's scalars.

use std::fmt::Debug;

use kenaz_ir::{Prim, Scalar};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that generated code shares: `bool`, an integer of 8 to 64 bits, `f32` or `f64`.
///
/// The trait is sealed, because unsafe code relies on each of these having no padding, the size
/// that its [`Prim`] states, an alignment no greater, and all zeros as its default.
pub trait Element: sealed::Sealed + Copy + Debug + Default + Send + Sync + 'static {
    /// The IR's name for the type.
    const PRIM: Prim;

    /// The value as a scalar of the IR.
    fn to_scalar(value: Self) -> Scalar;

    /// The value of a scalar.
    ///
    /// # Panics
    /// If it has another type.
    fn from_scalar(scalar: Scalar) -> Self;
}

macro_rules! elements {
    ($($rust:ident $prim:ident |$bits:ident| $value:expr;)+) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const PRIM: Prim = Prim::$prim;

            #[inline]
            fn to_scalar(value: Self) -> Scalar {
                value.into()
            }

            #[inline]
            fn from_scalar(scalar: Scalar) -> Self {
                assert_eq!(scalar.prim(), Self::PRIM, "a scalar is read as its own type");
                let $bits = scalar.bits();
                $value
            }
        }
    )+};
}

elements! {
    bool Bool |bits| bits != 0;
    i8 I8 |bits| bits as i8;
    i16 I16 |bits| bits as i16;
    i32 I32 |bits| bits as i32;
    i64 I64 |bits| bits as i64;
    u8 U8 |bits| bits as u8;
    u16 U16 |bits| bits as u16;
    u32 U32 |bits| bits as u32;
    u64 U64 |bits| bits;
    f32 F32 |bits| f32::from_bits(bits as u32);
    f64 F64 |bits| f64::from_bits(bits);
}
