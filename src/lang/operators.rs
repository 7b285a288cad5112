//! Rust's operators, on scalars and element-wise on arrays. They are generic over the scalar type,
//! except with a constant on the left, where the orphan rule demands one impl for each type.

use std::{iter, ops};

use kenaz_ir::ScalarOp;

use super::{Arr, Bits, Int, Lift, Num, Operand, Operation, Tensor, Val, pointwise, val};

#[track_caller]
fn on_arrays<E: Tensor>(op: ScalarOp, left: impl Operand<Arr<E>>, right: impl Operand<Arr<E>>) -> Arr<E> {
    let _op = Operation::begin();
    let operands = [left.into_atom(), right.into_atom()];
    pointwise::apply(operands, |[a, b]: [Val<E::Scalar>; 2]| a.binary::<E::Scalar>(op, b))
}

/// One impl of a binary operator.
macro_rules! operator {
    ([$($generics:tt)*] $trait:ident $method:ident($left:ty, $right:ty) -> $output:ty = $function:expr) => {
        impl<$($generics)*> ops::$trait<$right> for $left {
            type Output = $output;

            #[track_caller]
            fn $method(self, right: $right) -> $output {
                let _op = Operation::begin();
                $function(self, right)
            }
        }
    };
}

macro_rules! binary_operators {
    ($bound:ident $constants:tt: $($trait:ident $method:ident $assign:ident $assign_method:ident $op:ident),+) => {$(
        operator!([T: $bound] $trait $method(Val<T>, Val<T>) -> Self = |a: Self, b| a.binary(ScalarOp::$op, b));
        operator!([T: $bound] $trait $method(Val<T>, T) -> Self = |a: Self, b| a.binary(ScalarOp::$op, b));
        binary_operators!(@arrays [E: Tensor<Scalar: $bound>] $trait $method $op (Val<E::Scalar>, Arr<E>));
        binary_operators!(@arrays [E: Tensor<Scalar: $bound>] $trait $method $op (Arr<E>, Arr<E>));
        binary_operators!(@arrays [T: $bound, E: Tensor<Scalar = T>] $trait $method $op (Arr<E>, T));
        binary_operators!(@arrays [T: $bound, E: Tensor<Scalar = T>] $trait $method $op (Arr<E>, Val<T>));
        binary_operators!(@constants $constants $trait $method $op);

        impl<T: $bound, R: Lift<Val<T>>> ops::$assign<R> for Val<T> {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                *self = self.binary(ScalarOp::$op, right);
            }
        }

        impl<E: Tensor<Scalar: $bound>, R: Operand<Arr<E>>> ops::$assign<R> for Arr<E> {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                *self = on_arrays(ScalarOp::$op, *self, right);
            }
        }
    )+};
    (@arrays $generics:tt $trait:ident $method:ident $op:ident $operands:tt) => {
        operator!($generics $trait $method $operands -> Arr<E> = |a, b| on_arrays(ScalarOp::$op, a, b));
    };
    (@constants [$($rust:ident)+] $trait:ident $method:ident $op:ident) => {$(
        operator!([] $trait $method($rust, Val<$rust>) -> Val<$rust> = |a: $rust, b| a.lift().binary(ScalarOp::$op, b));
        binary_operators!(@arrays [E: Tensor<Scalar = $rust>] $trait $method $op ($rust, Arr<E>));
    )+};
}

binary_operators!(Num [i8 i16 i32 i64 u8 u16 u32 u64 f32 f64]:
    Add add AddAssign add_assign Add,
    Sub sub SubAssign sub_assign Sub,
    Mul mul MulAssign mul_assign Mul,
    Div div DivAssign div_assign Div,
    Rem rem RemAssign rem_assign Rem
);
binary_operators!(Bits [bool i8 i16 i32 i64 u8 u16 u32 u64]:
    BitAnd bitand BitAndAssign bitand_assign And,
    BitOr bitor BitOrAssign bitor_assign Or,
    BitXor bitxor BitXorAssign bitxor_assign Xor
);
binary_operators!(Int [i8 i16 i32 i64 u8 u16 u32 u64]:
    Shl shl ShlAssign shl_assign Shl,
    Shr shr ShrAssign shr_assign Shr
);

macro_rules! unary_operators {
    ($($bound:ident $trait:ident $method:ident),+) => {$(
        impl<T: $bound> ops::$trait for Val<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self) -> Self {
                self.unary(ScalarOp::$trait)
            }
        }

        impl<E: Tensor<Scalar: $bound>> ops::$trait for Arr<E> {
            type Output = Self;

            #[track_caller]
            fn $method(self) -> Self {
                let _op = Operation::begin();
                self.map_scalars(ops::$trait::$method)
            }
        }
    )+};
}

unary_operators!(Num Neg neg, Bits Not not);

/// Adds neighbours in pairs while tracing, so it suits a few values such as those of a `[Val<T>; N]`.
impl<T: Num> iter::Sum for Val<T> {
    #[track_caller]
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        let _op = Operation::begin();
        in_pairs(&terms.collect::<Vec<_>>(), T::ZERO, ScalarOp::Add)
    }
}

/// Multiplies neighbours in pairs while tracing.
impl<T: Num> iter::Product for Val<T> {
    #[track_caller]
    fn product<I: Iterator<Item = Self>>(factors: I) -> Self {
        let _op = Operation::begin();
        in_pairs(&factors.collect::<Vec<_>>(), T::ONE, ScalarOp::Mul)
    }
}

/// A balanced tree, whose operations wait less for each other than those of a chain.
fn in_pairs<T: Num>(values: &[Val<T>], neutral: T, op: ScalarOp) -> Val<T> {
    match values {
        [] => val(neutral),
        [value] => *value,
        _ => {
            let (left, right) = values.split_at(values.len() / 2);
            in_pairs(left, neutral, op).binary(op, in_pairs(right, neutral, op))
        }
    }
}
