//! Applying a scalar operation to every element of arrays of any rank.

use kenaz_ir::Atom;

use super::{Arr, Lift, Prim, Tensor, Val, Value, emit, size};

/// The other operand of an element-wise operation on the array type `A`: an array of the same shape,
/// a traced scalar, or a Rust constant.
pub trait Operand<A> {
    #[doc(hidden)]
    fn into_atom(self) -> Atom;
}

impl<T: Prim, E: Tensor<Scalar = T>> Operand<Arr<E>> for T {
    fn into_atom(self) -> Atom {
        self.lift().atom()
    }
}

impl<T: Prim, E: Tensor<Scalar = T>> Operand<Arr<E>> for Val<T> {
    fn into_atom(self) -> Atom {
        self.atom()
    }
}

impl<E: Tensor> Operand<Arr<E>> for Arr<E> {
    fn into_atom(self) -> Atom {
        self.columns()[0].into()
    }
}

/// One map over every axis of the operands that are arrays, of which there is at least one.
pub(super) fn apply<T: Prim, U: Prim, A: Value, const N: usize>(
    operands: [Atom; N],
    op: impl FnOnce([Val<T>; N]) -> Val<U>,
) -> A {
    let mut shapes = operands.into_iter().map(emit::shape).filter(|shape| !shape.is_empty());
    let space = shapes.next().expect("an operand is an array");
    shapes.for_each(|shape| size::require_equal(&space, &shape));
    emit::tabulate(&space, |indices| {
        op(operands.map(|operand| match operand {
            Atom::Var(array) if emit::type_of(array).is_array() => Val::new(emit::read(&[array], indices)[0]),
            scalar => Val::new(scalar),
        }))
    })
}

/// Defines methods of `Val<T>`, and their element-wise forms on arrays of `T`. In a body, the first
/// name is the receiver and all names are of type `Val<T>`. The leading attributes document the
/// element-wise forms as a family.
macro_rules! methods {
    ($(#[$family:meta])+ for T: $bound:ident;
     $($(#[$doc:meta])* fn $name:ident($x:ident $(, $arg:ident)*) -> $result:ident $body:block)+) => {
        impl<T: $bound> Val<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self $(, $arg: impl Lift<Self>)*) -> Val<$result> {
                let _op = Operation::begin();
                let $x = self;
                $(let $arg = $arg.lift();)*
                $body
            }
        )+}

        $(#[$family])+
        impl<T: $bound, E: Tensor<Scalar = T>> Arr<E> {$(
            #[doc = concat!("[`Val::", stringify!($name), "`] of each element. See there for an example.")]
            #[track_caller]
            pub fn $name(self $(, $arg: impl Operand<Self>)*) -> pointwise::methods!(@array_of $result) {
                let _op = Operation::begin();
                let operands = [Operand::<Self>::into_atom(self) $(, $arg.into_atom())*];
                pointwise::apply(operands, |[$x $(, $arg)*]: [Val<T>; _]| $x.$name($($arg),*))
            }
        )+}
    };
    (@array_of T) => { Self };
    (@array_of $other:ident) => { Arr<E::WithCell<Val<$other>>> };
}
pub(super) use methods;

impl<E: Tensor> Arr<E> {
    /// [`apply`] for one operand.
    pub(super) fn map_scalars<U: Prim, A: Value>(self, op: impl FnOnce(Val<E::Scalar>) -> Val<U>) -> A {
        apply([Operand::<Self>::into_atom(self)], |[x]| op(x))
    }
}
