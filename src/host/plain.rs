//! Values without arrays in them, and arrays of those.
//!
//! The host keeps an array of tuples or structs element by element, and a program keeps it as one
//! *column* for each scalar of an element. So those are converted at each call, while arrays of
//! scalars cross as they are.

use std::array;

use kenaz_ir::{self as ir, Failure, Span};
use kenaz_runtime::{Buffer, Elements, Place, View, ViewMut};

use super::frame::element_count;
use crate::{Arr, Leaf, Prim, Val, Value};

/// A scalar, or a tuple, `[V; N]` or struct of such values. These are the elements of the arrays
/// that cross a call.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a scalar, nor a tuple, `[V; N]` or struct of scalars"
)]
pub trait Plain: Value {
    /// The type that the host holds it as, such as `(f32, i32)` for `(Val<f32>, Val<i32>)`.
    type Host: Copy + 'static;

    #[doc(hidden)]
    const SCALARS: usize;
    /// An element without scalars has a column of `false`: see Note [Values without leaves].
    #[doc(hidden)]
    const COLUMNS: usize = if Self::SCALARS == 0 { 1 } else { Self::SCALARS };
    #[doc(hidden)]
    const DIRECT: Option<Direct<Self::Host>> = None;

    /// Puts each scalar, in field order.
    #[doc(hidden)]
    fn write_scalars(host: Self::Host, sink: &mut impl Sink);
    /// Gets each scalar, in field order.
    #[doc(hidden)]
    fn read_scalars(source: &mut impl Source) -> Self::Host;
}

/// An array with `RANK` dimensions, from 1 to 6, of [`Plain`] elements.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an array of rank {RANK} with plain elements")]
pub trait Dense<const RANK: usize>: Value {
    /// What `RANK` indices select.
    type Element: Plain;
}

macro_rules! dense {
    ($rank:literal, $array:ty) => {
        impl<E: Plain> Dense<$rank> for $array {
            type Element = E;
        }
    };
}
for_each_rank!(dense);

/// Takes scalars one by one.
pub trait Sink {
    /// Takes the next.
    fn put<T: Prim>(&mut self, value: T);
}

/// Gives scalars one by one.
pub trait Source {
    /// Gives the next.
    fn get<T: Prim>(&mut self) -> T;
}

/// Proof that `H` is a scalar: what the runtime can do with its arrays without converting them.
pub struct Direct<H> {
    pub(super) prim: ir::Prim,
    pub(super) view: for<'a> fn(&'a [H], &[usize]) -> View<'a>,
    pub(super) view_mut: for<'a> fn(&'a mut [H], &[usize]) -> ViewMut<'a>,
    pub(super) slice_place: for<'a> fn(&'a mut [H]) -> Place<'a>,
    pub(super) vec_place: for<'a> fn(&'a mut Vec<H>) -> Place<'a>,
    pub(super) elements: for<'a> fn(&View<'a>) -> &'a [H],
    pub(super) elements_mut: fn(&mut Buffer) -> &mut [H],
    pub(super) into_elements: fn(Buffer) -> Elements<H>,
}

impl<T: Prim> Plain for Val<T> {
    type Host = T;

    const SCALARS: usize = 1;
    const DIRECT: Option<Direct<T>> = Some(Direct {
        prim: T::PRIM,
        view: |elements, shape| View::new(elements, shape),
        view_mut: |elements, shape| ViewMut::new(elements, shape),
        slice_place: |elements| Place::slice(elements),
        vec_place: |elements| Place::vec(elements),
        elements: |view| view.elements(),
        elements_mut: Buffer::elements_mut,
        into_elements: Buffer::into_elements,
    });

    fn write_scalars(host: T, sink: &mut impl Sink) {
        sink.put(host);
    }

    fn read_scalars(source: &mut impl Source) -> T {
        source.get()
    }
}

impl<E: Plain, const N: usize> Plain for [E; N] {
    type Host = [E::Host; N];

    const SCALARS: usize = N * E::SCALARS;

    fn write_scalars(host: Self::Host, sink: &mut impl Sink) {
        host.into_iter().for_each(|item| E::write_scalars(item, sink));
    }

    fn read_scalars(source: &mut impl Source) -> Self::Host {
        array::from_fn(|_| E::read_scalars(source))
    }
}

macro_rules! tuple {
    ($(($field:tt $value:ident $_:ident))*) => {
        impl<$($value: Plain),*> Plain for ($($value,)*) {
            type Host = ($($value::Host,)*);

            const SCALARS: usize = 0 $(+ $value::SCALARS)*;

            fn write_scalars(host: Self::Host, sink: &mut impl Sink) {
                $($value::write_scalars(host.$field, sink);)*
            }

            fn read_scalars(source: &mut impl Source) -> Self::Host {
                ($($value::read_scalars(source),)*)
            }
        }
    };
}
for_each_tuple!(tuple);

/// The columns of elements that come in row-major order.
pub(super) fn split<E: Plain>(
    elements: impl Iterator<Item = E::Host>,
    shape: &[usize],
) -> Result<Vec<Buffer>, Failure> {
    if E::SCALARS == 0 {
        let mut column = Buffer::new(ir::Prim::Bool, shape)?;
        column.elements_mut().fill(false);
        return Ok(vec![column]);
    }
    let columns = Leaf::all_of::<E>().into_iter().map(|leaf| Buffer::new(leaf.prim, shape));
    let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
    elements.enumerate().for_each(|(index, element)| {
        E::write_scalars(element, &mut Row { columns: columns.iter_mut(), index });
    });
    Ok(columns)
}

/// The elements that some columns hold, in row-major order.
pub(super) fn join<E: Plain>(columns: &[View]) -> impl ExactSizeIterator<Item = E::Host> {
    let indices = 0..element_count(columns[0].shape());
    indices.map(|index| E::read_scalars(&mut Row { columns: columns.iter(), index }))
}

/// Replaces the contents of a vector, unless memory is exhausted.
pub(super) fn refill<H>(vec: &mut Vec<H>, elements: impl ExactSizeIterator<Item = H>) -> Result<(), Failure> {
    vec.clear();
    if vec.try_reserve_exact(elements.len()).is_err() {
        return Err(Failure::out_of_memory(elements.len() as i64, Span::UNKNOWN));
    }
    vec.extend(elements);
    Ok(())
}

/// One element, across the columns that remain.
struct Row<Columns> {
    columns: Columns,
    index: usize,
}

impl<'c, Columns: Iterator<Item = &'c mut Buffer>> Sink for Row<Columns> {
    fn put<T: Prim>(&mut self, value: T) {
        self.columns.next().expect("each scalar has a column").elements_mut()[self.index] = value;
    }
}

impl<'c, Columns: Iterator<Item = &'c View<'c>>> Source for Row<Columns> {
    fn get<T: Prim>(&mut self) -> T {
        self.columns.next().expect("each scalar has a column").elements()[self.index]
    }
}
