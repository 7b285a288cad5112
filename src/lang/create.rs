//! Making arrays: from an index function, from a list of values, from host data, or with no contents.

use std::array;
use std::collections::VecDeque;

use kenaz_ir::{ArrayValue, Atom, Op, ScalarOp};

use super::trace::{self, Mistake};
use super::value::{assemble, parts};
use super::{
    Arr, Arr1, Axes, Idx, IntoValue, Leaf, Leaves, Nest, Operation, Val, Value, emit, example, size,
};
use crate::Plain;

/// The indices from 0 below `n`.
#[doc = example!(|n: Val<i64>| iota(n); 3 => array![0, 1, 2])]
#[track_caller]
pub fn iota(n: impl Idx) -> Arr1<i64> {
    let _op = Operation::begin();
    generate(n, |i| i)
}

/// `n` times the same element, which may be an array.
#[doc = example!(|xs: Arr1<i32>| replicate(2, xs); &[4, 5] => array![[4, 5], [4, 5]])]
#[track_caller]
pub fn replicate<E: IntoValue>(n: impl Idx, element: E) -> Arr<E::Value> {
    let _op = Operation::begin();
    let element = element.into_value();
    generate(n, |_| element)
}

/// The array of `f(i)` for each `i` from 0 below `n`.
#[doc = example!(|n: Val<i64>| generate(n, |i| i * i); 4 => array![0, 1, 4, 9])]
#[track_caller]
pub fn generate<E: IntoValue>(n: impl Idx, f: impl Fn(Val<i64>) -> E) -> Arr<E::Value> {
    let _op = Operation::begin();
    emit::tabulate(&[size::widen(n)], |index| f(index[0]).into_value())
}

/// The matrix of `f(row, column)`.
#[doc = example!(|n: Val<i64>| generate_2d(n, 2, |i, j| 10 * i + j); 2 => array![[0, 1], [10, 11]])]
#[track_caller]
pub fn generate_2d<E: IntoValue>(
    rows: impl Idx,
    cols: impl Idx,
    f: impl Fn(Val<i64>, Val<i64>) -> E,
) -> Arr<Arr<E::Value>> {
    let _op = Operation::begin();
    generate_nd([size::widen(rows), size::widen(cols)], |[i, j]| f(i, j))
}

/// The array of `f(index)` for each index into `shape`.
#[doc = example!(|| generate_nd([2, 1, 2], |[i, j, k]| i + j + k); => array![[[0, 1]], [[1, 2]]])]
#[track_caller]
pub fn generate_nd<E: IntoValue<Value: Nest<N>>, const N: usize>(
    shape: [impl Idx; N],
    f: impl Fn([Val<i64>; N]) -> E,
) -> <E::Value as Nest<N>>::Array {
    let _op = Operation::begin();
    emit::tabulate(&size::shape(shape), |index| f(array::from_fn(|axis| index[axis])).into_value())
}

/// The array of the given elements. The call fails if they are arrays of different shapes.
#[doc = example!(|x: Val<i32>| stack([x, -x, x * x]); 3 => array![3, -3, 9])]
#[doc = example!(|xs: Arr1<i32>| stack([xs, xs.rev()]); &[1, 2] => array![[1, 2], [2, 1]])]
#[track_caller]
pub fn stack<E: IntoValue, const N: usize>(elements: [E; N]) -> Arr<E::Value> {
    const { assert!(N > 0, "`stack` needs an element") };
    let _op = Operation::begin();
    let elements = elements.map(|element| parts(element.into_value()));
    // As in `concat`, each column has its own map over all of its axes.
    Arr::new((0..elements[0].len()).flat_map(|part| {
        let choices = elements.each_ref().map(|element| element[part]);
        let shape = emit::shape(choices[0]);
        choices[1..].iter().for_each(|&other| size::require_equal(&shape, &emit::shape(other)));
        emit::map(&[&[size::widen(N)], &shape[..]].concat(), |index| vec![choose(&choices, 0, index)])
    }))
}

/// Choice `index[0] - first`, at the rest of `index`, by a balanced tree of tests.
fn choose(choices: &[Atom], first: usize, index: &[Val<i64>]) -> Atom {
    match *choices {
        [Atom::Var(array)] if index.len() > 1 => return emit::read(&[array], &index[1..])[0],
        [scalar] => return scalar,
        _ => {}
    }
    let (low, high) = choices.split_at(choices.len() / 2);
    let is_low = index[0].lt(size::widen(first + low.len()));
    let (low, high) = (|| choose(low, first, index), || choose(high, first + low.len(), index));
    match index {
        [_] => emit::scalar_atom(ScalarOp::Select, &[is_low.atom(), low(), high()]),
        _ => emit::branch(is_low, || vec![low()], || vec![high()])[0],
    }
}

impl<E: Value> Arr<E> {
    /// An array whose values are unspecified, as the destination of a scatter or of updates. It costs
    /// an allocation and no work. Reading it is safe. `shape` has a size for each axis.
    #[doc = example!(|at: Arr1<i64>| Arr1::<i64>::unspecified([at.len()]).scatter(at, iota(at.len()));
        &[2, 0, 1] => array![1, 2, 0])]
    #[track_caller]
    pub fn unspecified<const N: usize>(shape: [impl Idx; N]) -> Self
    where
        Self: Axes<N>,
    {
        let _op = Operation::begin();
        let sizes = emit::atoms(&size::shape(shape));
        assemble(Leaf::all_of::<Self>().into_iter().map(|leaf| {
            if leaf.rank != N {
                trace::with(|trace| trace.fail(Mistake::UnsizedAxis));
            }
            emit::placeholder(leaf.prim, sizes.iter().copied().cycle().take(leaf.rank).collect())
        }))
    }
}

/// Host data that [`constant`] can copy into a program: a slice, a `Vec`, or an `ndarray` of any layout.
/// Its elements are scalars, or tuples, `[T; N]` or structs of them.
pub trait Embed {
    /// The traced type.
    type Array: Value;
    #[doc(hidden)]
    fn into_columns(self) -> Vec<ArrayValue>;
}

/// An array that is known when compiling. The program keeps a copy.
#[doc = example!(|i: Val<i64>| constant(&[2, 3, 5, 7]).at(i); 2 => 5)]
#[doc = example!(|i: Val<i64>| constant(&[(1, 0.5), (2, 0.25)]).at(i); 1 => (2, 0.25))]
#[track_caller]
pub fn constant<D: Embed>(data: D) -> D::Array {
    let _op = Operation::begin();
    assemble(data.into_columns().into_iter().flat_map(|column| emit::push(Op::Constant(column))))
}

/// The columns of elements that come in row-major order.
pub(crate) fn constant_columns<H: IntoValue>(
    elements: impl ExactSizeIterator<Item = H>,
    shape: &[usize],
) -> Vec<ArrayValue> {
    let (count, parts) = (elements.len(), Leaf::parts_of::<H::Value>());
    let mut scalars = Leaves(VecDeque::new());
    elements.for_each(|element| element.into_value().write_leaves(&mut scalars));
    // See Note [Values without leaves].
    scalars.0.resize(count * parts.len(), Atom::Const(false.into()));
    let column = |(position, part): (usize, &Leaf)| {
        let atoms = scalars.0.iter().skip(position).step_by(parts.len());
        let constants = atoms.map(|atom| atom.as_const().expect("host data is constant"));
        ArrayValue::new(part.prim, shape.to_vec(), constants)
    };
    parts.iter().enumerate().map(column).collect()
}

macro_rules! vectors {
    ($([$($generics:tt)*] $data:ty),+) => {$(
        impl<H: Copy + IntoValue<Value: Plain<Host = H>>, $($generics)*> Embed for &$data {
            type Array = Arr<H::Value>;

            fn into_columns(self) -> Vec<ArrayValue> {
                constant_columns(self.iter().copied(), &[self.len()])
            }
        }
    )+};
}

vectors!([] [H], [const N: usize] [H; N], [] Vec<H>);
