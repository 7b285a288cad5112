//! Fourier transforms of any length, from one piece of code.
//!
//! A length with only small prime factors is laid out as a matrix that is about square, for the four steps of
//! Bailey, "FFTs in external or hierarchical memory" (1990): transform the columns, turn each element by a
//! root of unity, transpose, and transform the columns again. The columns are transformed side by side, by
//! Stockham's passes, so every pass reads and writes whole rows in order and none permutes.
//!
//! Any other length becomes a cyclic convolution whose length is a power of two, by Bluestein's identity
//! `2jk = j² + k² - (k - j)²`.

use std::array;
use std::f64::consts::FRAC_PI_2;

use crate::{
    Arr, ComplexVal, Float, Operation, Val, Value, cond, example, for_loop, generate, generate_2d, lit,
    select, val, while_loop,
};

/// The greatest prime that gets a pass. The work of a pass grows with its radix, and so does its error.
const GREATEST_RADIX: i64 = 31;

type Signal<T> = Arr<ComplexVal<T>>;

impl<T: Float> Arr<ComplexVal<T>> {
    /// The discrete Fourier transform: element `k` is the sum of `self[j] * exp(-2πi·jk / len)`.
    ///
    /// Any length takes time `O(len log len)`. Powers of two are fastest, and a length with a prime factor
    /// above 31 is about ten times slower than its neighbours.
    #[doc = example!(|xs: Arr1<f32>| xs.map(|x| kenaz::ComplexVal::new(x, 0.0)).fft().map(|z| z.im);
        &[0.0, 1.0, 0.0, 0.0] => array![0.0, -1.0, 0.0, 1.0])]
    #[track_caller]
    pub fn fft(self) -> Self {
        let _op = Operation::begin();
        let n = self.len();
        let (own, is_smooth) = Layout::of(n);
        let plan = Plan::new(select(is_smooth, own, Layout::of_power(bits_for(2 * n - 1))));
        let len = plan.len;

        // Bluestein's method takes three transforms. They share the code of the one that a smooth length takes.
        let chirp = generate(select(is_smooth, val(0), n), |j| root(square_modulo(j, 2 * n), 2 * n));
        let filter =
            || generate(len, |j| chirp.get_or(j.min(len - j), ComplexVal::new(T::ZERO, T::ZERO)).conj());
        let weighted = || {
            generate(len, |j| {
                cond(j.lt(n), || self.at(j) * chirp.at(j), || ComplexVal::new(T::ZERO, T::ZERO))
            })
        };
        let first = cond(is_smooth, || self.reshape([len]), filter);
        let (last, _) =
            for_loop(select(is_smooth, val(1i64), 3), (first, first), |round, (signal, response)| {
                let spectrum = plan.transform(signal);
                let scale = len.cast::<T>().recip();
                // The inverse transform is the forward one between two conjugations.
                let product = || spectrum.zip(response).map(|(z, w)| (z * (w * scale)).conj());
                let next = || cond(round.eq(0), || (weighted(), spectrum), || (product(), response));
                cond(is_smooth | round.eq(2), || (spectrum, response), next)
            });
        cond(is_smooth, || last.reshape([n]), || generate(n, |k| last.at(k).conj() * chirp.at(k)))
    }

    /// The inverse of [`fft`](Self::fft), which has the other sign in its exponent and divides by the length.
    #[doc = example!(|zs: Arr<kenaz::ComplexVal<f32>>| zs.ifft().map(|z| z.re);
        &[kenaz::Complex::new(3.0, 0.0); 4] => array![3.0, 0.0, 0.0, 0.0])]
    #[track_caller]
    pub fn ifft(self) -> Self {
        let _op = Operation::begin();
        self.map(swapped).fft().map(|z| swapped(z) / self.len().cast::<T>())
    }
}

impl<T: Float> Arr<Arr<ComplexVal<T>>> {
    /// [`fft`](Arr::fft) along both axes.
    #[doc = example!(|m: Arr2<f32>| m.map_cells(|x| kenaz::ComplexVal::new(x, 0.0)).fft_2d().map_cells(|z| z.re);
        &array![[1.0, 2.0], [3.0, 4.0]] => array![[10.0, -2.0], [-4.0, 0.0]])]
    #[track_caller]
    pub fn fft_2d(self) -> Self {
        let _op = Operation::begin();
        let (rows, cols) = self.dim();
        for_loop(2, self, |_, matrix| matrix.map(|row| row.fft()).t()).reshape([rows, cols])
    }

    /// The inverse of [`fft_2d`](Self::fft_2d).
    #[doc = example!(|m: Arr2<f32>| m.map_cells(|x| kenaz::ComplexVal::new(x, 0.0)).ifft_2d().map_cells(|z| z.re);
        &array![[10.0, -2.0], [-4.0, 0.0]] => array![[1.0, 2.0], [3.0, 4.0]])]
    #[track_caller]
    pub fn ifft_2d(self) -> Self {
        let _op = Operation::begin();
        let count = self.element_count().cast::<T>();
        self.map_cells(swapped).fft_2d().map_cells(|z| swapped(z) / count)
    }
}

/// Between two of these, a transform runs backwards. Unlike a conjugation, it moves no data.
fn swapped<T: Float>(z: ComplexVal<T>) -> ComplexVal<T> {
    ComplexVal::new(z.im, z.re)
}

/// The matrix that a length is laid out as.
#[derive(Clone, Copy, Value)]
struct Layout {
    height: Val<i64>,
    width: Val<i64>,
    /// How many odd prime factors the height has, and the width.
    odd_factors: [Val<i64>; 2],
}

impl Layout {
    /// The layout of `n`, and whether it has one.
    fn of(n: Val<i64>) -> (Self, Val<bool>) {
        let twos = n.max(1).trailing_zeros().cast::<i64>();
        let (_, rest, layout) = while_loop(
            (val(3i64), n >> twos, Self::of_power(twos)),
            |(radix, rest, _)| radix.le(GREATEST_RADIX) & rest.gt(1),
            |(radix, rest, layout)| {
                select(
                    (rest % radix).eq(0),
                    (radix, rest / radix, layout.times(radix)),
                    (radix + 2, rest, layout),
                )
            },
        );
        (layout, rest.eq(1))
    }

    /// The layout of `1 << bits`, of which at most one side needs a pass of radix 2.
    fn of_power(bits: Val<i64>) -> Self {
        let lesser = select((bits & 1).eq(0), (bits >> 2) << 1, bits >> 1);
        Self { height: 1 << lesser, width: 1 << (bits - lesser), odd_factors: [val(0); 2] }
    }

    /// Gives an odd prime factor to the shorter side.
    fn times(self, prime: Val<i64>) -> Self {
        let Self { height, width, odd_factors: [down, across] } = self;
        let taller = Self { height: height * prime, width, odd_factors: [down + 1, across] };
        select(
            height.le(width),
            taller,
            Self { height, width: width * prime, odd_factors: [down, across + 1] },
        )
    }
}

/// All that follows from a layout alone. It leaves any map around the transform.
#[derive(Clone, Copy)]
struct Plan<T: Float> {
    layout: Layout,
    len: Val<i64>,
    /// The roots of unity whose order is the height, and then those whose order is the width.
    roots: Signal<T>,
    /// What each element is multiplied by between the two halves.
    turns: Arr<Signal<T>>,
}

impl<T: Float> Plan<T> {
    fn new(layout: Layout) -> Self {
        let Layout { height, width, .. } = layout;
        let len = height * width;
        let roots = generate(height + width, |k| {
            let (k, order) = select(k.lt(height), (k, height), (k - height, width));
            root(k, order)
        });
        Self { layout, len, roots, turns: generate_2d(height, width, |i, j| root(i * j, len)) }
    }

    fn transform(self, signal: Signal<T>) -> Signal<T> {
        let Layout { height, width, odd_factors: [down, across] } = self.layout;
        for_loop(2, signal, |half, signal| {
            let is_first = half.eq(0);
            let (order, odd_factors, first_root) =
                select(is_first, (height, down, val(0)), (width, across, height));
            let signal = Columns { plan: self, order, first_root }.transform(signal, odd_factors);
            let transposed = || {
                let matrix = signal.reshape([height, width]);
                generate_2d(width, height, |j, i| matrix.at_nd([i, j]) * self.turns.at_nd([i, j]))
                    .reshape([self.len])
            };
            cond(is_first, transposed, || signal)
        })
    }
}

/// The transform of each column of a flattened matrix with `order` rows.
///
/// Between passes it has the shape `[done, run]`: row `k` holds element `k` of the transforms of `run`
/// interleaved sequences of length `done`. A pass merges those sequences `radix` at a time.
#[derive(Clone, Copy)]
struct Columns<T: Float> {
    plan: Plan<T>,
    order: Val<i64>,
    /// Where the roots of this order start.
    first_root: Val<i64>,
}

impl<T: Float> Columns<T> {
    fn transform(self, signal: Signal<T>, odd_factors: Val<i64>) -> Signal<T> {
        let twos = self.order.trailing_zeros().cast::<i64>();
        let signal = for_loop(twos >> 1, signal, |pass, signal| self.radix_4(signal, 2 * pass));
        let state =
            for_loop((twos & 1) + odd_factors, (val(1) << (twos & !1), signal), |_, (done, signal)| {
                let rest = self.order / done;
                let radix = while_loop(2i64, |radix| (rest % radix).ne(0), |radix| radix + 1);
                (done * radix, self.any_radix(signal, done, radix))
            });
        state.1
    }

    /// The pass after `1 << bits` are done.
    fn radix_4(self, signal: Signal<T>, bits: Val<i64>) -> Signal<T> {
        let len = self.plan.len;
        let (run, stride) = (len >> (bits + 2), self.order >> (bits + 2));
        let source = signal.reshape([val(1) << bits, val(4), run]);
        let quarters = generate_2d(4, len >> 2, |quarter, position| {
            let (k, j) = (position / run, position % run);
            let [u, v, w] = [1, 2, 3].map(|q| self.root(k * stride * q));
            let [a, b, c, d] = array::from_fn(|q| source.at_nd([k, val(q as i64), j]));
            let (b, c, d) = (b * u, c * v, d * w);
            let (even, odd) = ((a + c, a - c), (b + d, swapped(b - d).conj()));
            let lower = select(quarter.eq(0), even.0 + odd.0, even.1 + odd.1);
            select(quarter.lt(2), lower, select(quarter.eq(2), even.0 - odd.0, even.1 - odd.1))
        });
        quarters.reshape([len])
    }

    /// A pass that computes each element as the sum that defines it.
    fn any_radix(self, signal: Signal<T>, done: Val<i64>, radix: Val<i64>) -> Signal<T> {
        let len = self.plan.len;
        let (run, stride) = (len / (done * radix), self.order / (done * radix));
        let source = signal.reshape([done * radix, run]);
        generate(len, |position| {
            let (k, j) = (position / run, position % run);
            let (first, step) = (k % done * radix, k * stride);
            let (_, sum) = for_loop(radix - 1, (step, source.at_nd([first, j])), |q, (power, sum)| {
                let next = power + step;
                let term = self.root(power) * source.at_nd([first + q + 1, j]);
                (select(next.lt(self.order), next, next - self.order), sum + term)
            });
            sum
        })
    }

    fn root(self, power: Val<i64>) -> ComplexVal<T> {
        self.plan.roots.at(self.first_root + power)
    }
}

/// `exp(-2πi·k / n)`, for `k` from 0 below `n`. Whole quarter turns come off first, in integers, so they are
/// exact and the angle that is rounded is small.
fn root<T: Float>(k: Val<i64>, n: Val<i64>) -> ComplexVal<T> {
    let [past_1, past_3, past_5, past_7] = [1, 3, 5, 7].map(|eighths| (8 * k).gt(eighths * n));
    let rest = [past_1, past_3, past_5, past_7]
        .into_iter()
        .fold(4 * k, |rest, is_past| select(is_past, rest - n, rest));
    let z = small_turn(rest.cast::<T>() / n.cast::<T>() * lit::<T>(-FRAC_PI_2));
    let z = select(past_1 ^ past_3 ^ past_5 ^ past_7, swapped(z).conj(), z);
    select(past_3 & !past_7, -z, z)
}

/// [`ComplexVal::cis`] within π/4 of zero, by Taylor's series. It is a tenth of the code that any angle takes, and
/// more accurate.
fn small_turn<T: Float>(angle: Val<T>) -> ComplexVal<T> {
    let (terms, square) = (if size_of::<T>() == 4 { 5 } else { 9 }, angle * angle);
    // What follows the term of degree `first`, over `angle` to the power `first`.
    let series = |first: u32| {
        let factorial = |n: u32| (1..=n).map(f64::from).product::<f64>();
        let coefficient = |k: u32| lit::<T>((-1f64).powf(k.into()) / factorial(first + 2 * k));
        (1..terms).rev().fold(coefficient(terms), |sum, k| sum * square + coefficient(k)) * square
    };
    ComplexVal::new(series(0) + T::ONE, series(1) * angle + angle)
}

/// `j * j % modulus`, where both are below 2⁴¹.
fn square_modulo(j: Val<i64>, modulus: Val<i64>) -> Val<i64> {
    const LOW_BITS: i64 = 20;
    ((((j >> LOW_BITS) * j % modulus) << LOW_BITS) + (j & ((1 << LOW_BITS) - 1)) * j) % modulus
}

/// The exponent of the least power of two that is at least `n`.
fn bits_for(n: Val<i64>) -> Val<i64> {
    64 - (n - 1).max(0).leading_zeros().cast::<i64>()
}
