//! Folds, and the monoids that folds, scans and scatters share.

use kenaz_ir::{Fault, Monoid, Op, Scalar};

use super::trace::{self, Sees};
use super::value::{assemble, parts};
use super::{Arr, Arr1, Lift, Num, Operation, Val, Value, cond, emit, example, replicate, select, val};

/// Whether an operator's operands may be swapped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Fixed,
    Any,
}

pub(super) fn monoid<E: Value>(neutral: E, order: Order, op: impl Fn(E, E) -> E) -> Monoid {
    let neutral = parts(neutral);
    let operand = || emit::params_like(&neutral);
    let combine = trace::body(Sees::Surroundings, || parts(op(operand(), operand())));
    Monoid { neutral, combine, commutative: order == Order::Any }
}

/// An element, and whether it is there. The one that is not is the neutral element of any operator.
pub(super) type Optional<E> = (Val<bool>, E);

/// `op` never sees an element that is not there, on which it might fail.
pub(super) fn on_optionals<E: Value>(
    op: impl Fn(E, E) -> E,
) -> impl Fn(Optional<E>, Optional<E>) -> Optional<E> {
    move |(has_a, a), (has_b, b)| (has_a | has_b, cond(has_a & has_b, || op(a, b), || select(has_a, a, b)))
}

impl<E: Value> Arr<E> {
    /// Folds the elements with `op`, which is associative and need not commute, and for which
    /// `neutral` changes nothing. An empty array gives `neutral`.
    #[doc = example!(|xs: Arr1<i32>| xs.reduce(0, |a, b| select(b.eq(0), a, b)); &[3, 0, 5, 0] => 5)]
    #[track_caller]
    pub fn reduce(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> E {
        let _op = Operation::begin();
        self.fold(neutral.lift(), Order::Fixed, op)
    }

    /// [`reduce`](Self::reduce), with the promise that `op` commutes, which allows faster code. The
    /// compiler finds that out by itself for plain operators such as `+`.
    #[doc = example!(|xs: Arr1<i32>| xs.reduce_commutative(0, |a, b| a + b - a * b); &[2, 3] => -1)]
    #[track_caller]
    pub fn reduce_commutative(self, neutral: impl Lift<E>, op: impl Fn(E, E) -> E) -> E {
        let _op = Operation::begin();
        self.fold(neutral.lift(), Order::Any, op)
    }

    /// [`reduce`](Self::reduce) without a neutral element. The call fails if the array is empty.
    #[doc = example!(|xs: Arr1<i32>| xs.reduce1(|_, last| last); &[3, 4, 5] => 5)]
    #[track_caller]
    pub fn reduce1(self, op: impl Fn(E, E) -> E) -> E {
        let _op = Operation::begin();
        self.fold1(Order::Fixed, op)
    }

    /// [`reduce1`](Self::reduce1), with the promise that `op` commutes.
    #[doc = example!(|xs: Arr1<u8>| xs.reduce1_commutative(|a, b| a & b); &[7, 13] => 5)]
    #[track_caller]
    pub fn reduce1_commutative(self, op: impl Fn(E, E) -> E) -> E {
        let _op = Operation::begin();
        self.fold1(Order::Any, op)
    }

    fn fold(self, neutral: E, order: Order, op: impl Fn(E, E) -> E) -> E {
        assemble(emit::push(Op::Reduce { inputs: self.columns(), monoid: monoid(neutral, order, op) }))
    }

    fn fold1(self, order: Order, op: impl Fn(E, E) -> E) -> E {
        self.require_an_element();
        let (elements, none) = self.optionals();
        elements.fold(none, order, on_optionals(op)).1
    }

    fn require_an_element(self) {
        emit::check(self.len().gt(0), Fault::EmptyFold, ());
    }

    /// The elements, each marked as there, and one of their shape that is not.
    pub(super) fn optionals(self) -> (Arr<Optional<E>>, Optional<E>) {
        let element_types = self.columns().into_iter().map(|column| emit::type_of(column).element(1));
        let absent = assemble(element_types.map(|ty| emit::placeholder(ty.prim, ty.shape)));
        (replicate(self.len(), true).zip(self), (val(false), absent))
    }
}

/// `min` and `max` are the element-wise forms.
impl<T: Num> Arr1<T> {
    /// The sum, which is 0 for an empty array.
    #[doc = example!(|xs: Arr1<i32>| xs.sum(); &[2, 3, 4] => 9)]
    #[track_caller]
    pub fn sum(self) -> Val<T> {
        self.reduce_commutative(T::ZERO, |a, b| a + b)
    }

    /// The product, which is 1 for an empty array.
    #[doc = example!(|xs: Arr1<i32>| xs.product(); &[2, 3, 4] => 24)]
    #[track_caller]
    pub fn product(self) -> Val<T> {
        self.reduce_commutative(T::ONE, |a, b| a * b)
    }

    /// The least element. It is NaN only if all are. The call fails if the array is empty.
    #[doc = example!(|xs: Arr1<f32>| xs.minimum(); &[3.0, f32::NAN, 1.0] => 1.0)]
    #[track_caller]
    pub fn minimum(self) -> Val<T> {
        self.extreme(Extreme::Least)
    }

    /// The greatest element. It is NaN only if all are. The call fails if the array is empty.
    #[doc = example!(|xs: Arr1<f32>| xs.maximum(); &[3.0, f32::NAN, 1.0] => 3.0)]
    #[track_caller]
    pub fn maximum(self) -> Val<T> {
        self.extreme(Extreme::Greatest)
    }

    /// The first index of the least element. It skips NaN, and is 0 if all are NaN. The call fails if
    /// the array is empty.
    #[doc = example!(|xs: Arr1<i32>| xs.argmin(); &[3, 1, 1] => 1)]
    #[track_caller]
    pub fn argmin(self) -> Val<i64> {
        self.index_of(Extreme::Least)
    }

    /// The first index of the greatest element. It skips NaN, and is 0 if all are NaN. The call fails
    /// if the array is empty.
    #[doc = example!(|xs: Arr1<f32>| xs.argmax(); &[1.0, f32::NAN, 3.0] => 2)]
    #[track_caller]
    pub fn argmax(self) -> Val<i64> {
        self.index_of(Extreme::Greatest)
    }

    #[track_caller]
    fn extreme(self, extreme: Extreme) -> Val<T> {
        let _op = Operation::begin();
        self.require_an_element();
        self.reduce_commutative(extreme.neutral::<T>(), |a, b| extreme.of(a, b))
    }

    #[track_caller]
    fn index_of(self, extreme: Extreme) -> Val<i64> {
        let _op = Operation::begin();
        self.require_an_element();
        let (index, best) =
            self.enumerate().reduce_commutative(extreme.no_candidate::<T>(), |a, b| extreme.better(a, b));
        select(best.eq(best), index, 0)
    }
}

/// The end of the order that a fold looks for.
#[derive(Clone, Copy)]
pub(super) enum Extreme {
    Least,
    Greatest,
}

/// An index and the element there.
type Candidate<T> = (Val<i64>, Val<T>);

impl Extreme {
    pub(super) fn of<T: Num>(self, a: Val<T>, b: Val<T>) -> Val<T> {
        match self {
            Self::Least => a.min(b),
            Self::Greatest => a.max(b),
        }
    }

    /// The neutral element of [`of`](Self::of).
    pub(super) fn neutral<T: Num>(self) -> Val<T> {
        match self {
            Self::Least => float_or(f64::NAN, T::MAX),
            Self::Greatest => float_or(f64::NAN, T::MIN),
        }
    }

    /// NaN loses to any number, and numbers are totally ordered by value and then by index. So it commutes, but
    /// for the index that comes with a NaN.
    pub(super) fn better<T: Num>(self, (i, x): Candidate<T>, (j, y): Candidate<T>) -> Candidate<T> {
        let holds = match self {
            Self::Least => x.le(y),
            Self::Greatest => x.ge(y),
        };
        select((!holds & y.eq(y)) | (x.eq(y) & j.lt(i)), (j, y), (i, x))
    }

    /// The neutral element of [`better`](Self::better). The worst integer needs an index that loses every tie.
    /// NaN ties with nothing, and one before all others spares a fold in order from comparing indices.
    pub(super) fn no_candidate<T: Num>(self) -> Candidate<T> {
        (val(if T::PRIM.is_float() { -1 } else { i64::MAX }), self.neutral())
    }
}

/// `float` if `T` is a float type, and otherwise `integer`.
fn float_or<T: Num>(float: f64, integer: T) -> Val<T> {
    if T::PRIM.is_float() { Val::new(Scalar::from_float(T::PRIM, float).into()) } else { val(integer) }
}

impl Arr1<bool> {
    /// Whether no element is false.
    #[doc = example!(|xs: Arr1<i32>| xs.gt(0).all(); &[3, -1] => false)]
    #[track_caller]
    pub fn all(self) -> Val<bool> {
        self.reduce_commutative(true, |a, b| a & b)
    }

    /// Whether an element is true.
    #[doc = example!(|xs: Arr1<i32>| xs.gt(0).any(); &[3, -1] => true)]
    #[track_caller]
    pub fn any(self) -> Val<bool> {
        self.reduce_commutative(false, |a, b| a | b)
    }
}
