//! Stencils: maps that see the neighbours of each element. See Note [Stencils are maps] in the IR.

use std::{array, fmt};

use kenaz_ir::{Edge, Fault, ScalarOp, StencilOp};

use super::{
    Arr, Boundaries, Boundary, Idx, IntoValue, Operation, Val, Value, cond, emit, example, select, size,
};

macro_rules! stencils {
    ($($rank:literal $nest:ident $one:ident $zipped:ident [$($one_doc:tt)*] [$($zipped_doc:tt)*])+) => {$(
        impl<E: Value> $nest!(E) {
            /// `f` of the neighbourhood of each element. `edge` says what lies beyond the ends. The result
            /// has the shape of the array.
            #[doc = example!($($one_doc)*)]
            #[track_caller]
            pub fn $one<R: IntoValue>(
                self,
                edge: impl Boundaries<E, $rank>,
                f: impl Fn(Window<E, $rank>) -> R,
            ) -> $nest!(R::Value) {
                let _op = Operation::begin();
                let source = Source::new(self, edge);
                emit::tabulate(&source.shape, |centre| f(source.around(centre)).into_value())
            }

            #[doc = concat!("[`", stringify!($one), "`](Self::", stringify!($one), ") over two arrays,")]
            /// each with its own boundary and footprint. The call fails if their shapes differ.
            #[doc = example!($($zipped_doc)*)]
            #[track_caller]
            pub fn $zipped<F: Value, R: IntoValue>(
                self,
                edge: impl Boundaries<E, $rank>,
                other: $nest!(F),
                other_edge: impl Boundaries<F, $rank>,
                f: impl Fn(Window<E, $rank>, Window<F, $rank>) -> R,
            ) -> $nest!(R::Value) {
                let _op = Operation::begin();
                let (first, second) = (Source::new(self, edge), Source::new(other, other_edge));
                size::require_equal(&first.shape, &second.shape);
                emit::tabulate(&first.shape, |centre| f(first.around(centre), second.around(centre)).into_value())
            }
        }
    )+};
}

macro_rules! vector { ($element:ty) => { Arr<$element> }; }
macro_rules! matrix { ($element:ty) => { Arr<Arr<$element>> }; }
macro_rules! volume { ($element:ty) => { Arr<Arr<Arr<$element>>> }; }

stencils! {
    1 vector stencil_1d zip_stencil_1d
    [|xs: Arr1<i32>| xs.stencil_1d(Boundary::Clamp, |w| w.at([1]) - w.at([-1])); &[1, 4, 9] => array![3, 8, 5]]
    [|xs: Arr1<i32>, ys: Arr1<i32>| {
        xs.zip_stencil_1d(Boundary::Wrap, ys, Boundary::Constant(val(0)), |x, y| x.at([1]) + y.at([-1]))
    }; &[1, 2], &[10, 20] => array![2, 11]]

    2 matrix stencil_2d zip_stencil_2d
    [|m: Arr2<i32>| m.stencil_2d([Boundary::Clamp, Boundary::Wrap], |w| w.at([1, 1]));
        &array![[1, 2], [3, 4]] => array![[4, 3], [4, 3]]]
    [|a: Arr2<i32>, b: Arr2<i32>| {
        a.zip_stencil_2d(Boundary::Mirror, b, Boundary::Clamp, |a, b| a.at([0, 1]) * b.centre())
    }; &array![[1, 2]], &array![[10, 100]] => array![[20, 100]]]

    3 volume stencil_3d zip_stencil_3d
    [|a: Arr3<i32>| a.stencil_3d(Boundary::Wrap, |w| w.at([1, 0, 0])); &array![[[1]], [[2]]] => array![[[2]], [[1]]]]
    [|a: Arr3<i32>| a.zip_stencil_3d(Boundary::Wrap, -a, Boundary::Clamp, |a, b| a.at([0, 0, 1]) + b.at([0, 0, 1]));
        &array![[[1, 2]]] => array![[[0, -1]]]]
}

/// An array with `RANK` axes around elements of type `E`, and what lies beyond it.
#[derive(Clone, Copy)]
struct Source<E, const RANK: usize> {
    /// Only `read` knows the true type of its rows.
    array: Arr<()>,
    read: fn(Arr<()>, &[Val<i64>]) -> E,
    shape: [Val<i64>; RANK],
    boundaries: [Boundary<E>; RANK],
}

impl<E: Value, const RANK: usize> Source<E, RANK> {
    fn new<Row: Value>(array: Arr<Row>, edge: impl Boundaries<E, RANK>) -> Self {
        let (extents, boundaries) = (array.extents(RANK), edge.per_axis());
        for boundary in boundaries {
            if let Boundary::Function(function) = boundary {
                function.require_rank(RANK);
            }
        }
        let read = |array: Arr<()>, index: &[Val<i64>]| array.retyped::<Row>().read(index);
        Self { array: array.retyped(), read, shape: array::from_fn(|axis| extents[axis]), boundaries }
    }

    fn around(self, centre: &[Val<i64>]) -> Window<E, RANK> {
        Window { source: self, centre: array::from_fn(|axis| centre[axis]), radius: None }
    }
}

/// The neighbourhood of one element. The offsets whose values are used are the stencil's footprint.
#[derive(Clone, Copy)]
pub struct Window<E, const RANK: usize> {
    source: Source<E, RANK>,
    centre: [Val<i64>; RANK],
    radius: Option<[Val<i64>; RANK]>,
}

impl<E: Value, const RANK: usize> Window<E, RANK> {
    /// The element at an offset from the centre, outermost axis first. The offset may be of any size, and
    /// may be known only at run time: see [`within`](Self::within).
    #[doc = example!(|xs: Arr1<i32>| xs.stencil_1d(Boundary::Mirror, |w| w.at([-2])); &[1, 2, 3] => array![3, 2, 1])]
    #[track_caller]
    pub fn at(self, offset: [impl Idx; RANK]) -> E {
        let _op = Operation::begin();
        let Source { array, read, shape, boundaries } = self.source;
        let offset: [_; RANK] = array::from_fn(|axis| self.limited(axis, size::widen(offset[axis])));
        let moves = |axis: usize| offset[axis].atom().as_int() != Some(0);
        let operands = |axis: usize| emit::atoms(&[self.centre[axis], offset[axis], shape[axis]]);
        let inside: [_; RANK] = array::from_fn(|axis| {
            let step = StencilOp::Step(boundaries[axis].edge().unwrap_or(Edge::Clamp));
            if moves(axis) {
                emit::scalar(ScalarOp::Stencil(step), &operands(axis))
            } else {
                self.centre[axis]
            }
        });
        let outside = || -> [_; RANK] {
            array::from_fn(|axis| {
                boundaries[axis].edge().map_or_else(|| self.centre[axis] + offset[axis], |_| inside[axis])
            })
        };
        let stays_inside =
            |axis| -> Val<bool> { emit::scalar(ScalarOp::Stencil(StencilOp::StaysInside), &operands(axis)) };
        (0..RANK).rev().filter(|&axis| moves(axis)).fold(read(array, &inside), |value, axis| {
            match boundaries[axis] {
                Boundary::Clamp | Boundary::Mirror | Boundary::Wrap => value,
                Boundary::Constant(constant) => select(stays_inside(axis), value, constant),
                Boundary::Function(function) => {
                    // The function may fail, so it must not run where an outer axis gives the value.
                    let outer = (0..axis).filter(|&outer| moves(outer) && boundaries[outer].edge().is_none());
                    let is_spared =
                        outer.fold(stays_inside(axis), |spared, outer| spared | !stays_inside(outer));
                    cond(is_spared, || value, || function.at(&outside()).unwrap_or(value))
                }
            }
        })
    }

    /// The element at the centre.
    #[doc = example!(|xs: Arr1<i32>| xs.stencil_1d(Boundary::Clamp, |w| w.at([1]) - w.centre()); &[1, 4] => array![3, 0])]
    #[track_caller]
    pub fn centre(self) -> E {
        self.at([0; RANK])
    }

    /// The index of the centre.
    #[doc = example!(|xs: Arr1<i64>| xs.stencil_1d(Boundary::Wrap, |w| w.at([1]) * w.index()[0]); &[5, 6, 7] => array![0, 7, 10])]
    pub fn index(self) -> [Val<i64>; RANK] {
        self.centre
    }

    /// The same window with a declared radius along each axis. The call fails if it is read further from
    /// the centre. Offsets that vary inside the stencil need one for the interior to run without tests.
    #[doc = example!(|xs: Arr1<i32>, weights: Arr1<i32>| {
        let radius = weights.len() / 2;
        xs.stencil_1d(Boundary::Clamp, |w| {
            let w = w.within([radius]);
            weights.enumerate().map(|(k, weight)| weight * w.at([k - radius])).sum()
        })
    }; &[1, 2, 3], &[1, 10, 100] => array![211, 321, 332])]
    #[track_caller]
    pub fn within(self, radius: [impl Idx; RANK]) -> Self {
        let _op = Operation::begin();
        Self { radius: Some(radius.map(size::checked)), ..self }
    }

    fn limited(self, axis: usize, offset: Val<i64>) -> Val<i64> {
        let Some(radius) = self.radius.map(|radius| radius[axis]) else { return offset };
        emit::check(offset.le(radius) & offset.ge(-radius), Fault::OffsetBeyondRadius, (offset, radius));
        match offset.as_constant() {
            Some(_) => offset,
            None => emit::scalar(ScalarOp::Stencil(StencilOp::LimitOffset), &emit::atoms(&[offset, radius])),
        }
    }
}

impl<E, const RANK: usize> fmt::Debug for Window<E, RANK> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Window").field("rank", &RANK).finish_non_exhaustive()
    }
}
