//! Random numbers as pure functions of a seed and an index.
//!
//! The generator is Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy
//! as 1, 2, 3" (2011). It turns a key of two words and a counter of four into a block of four.

use std::any::Any;
use std::f64::consts::TAU;

use crate::{Float, Idx, Int, Lift, Operation, Val, assert, example, lit, val};

const ROUNDS: u32 = 10;
const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// Sets the counters that make new streams apart from those that make numbers.
const STREAM_MARK: u32 = 1 << 31;

/// A source of random numbers. It has no state: each index has its own [`Draws`], which do not depend on the
/// target, the number of threads or the order of work.
///
/// ```
/// use kenaz::Random;
/// use kenaz::prelude::*;
///
/// let pi = compile(|seed: Val<u64>, n: Val<i64>| {
///     let random = Random::new(seed);
///     let hits = generate(n, |i| {
///         let mut draws = random.at(i);
///         let (x, y) = (draws.uniform::<f32>(), draws.uniform::<f32>());
///         (x * x + y * y).lt(1.0).cast::<i64>()
///     });
///     4.0 * hits.sum().cast::<f32>() / n.cast::<f32>()
/// })?;
/// assert!((pi.call(7, 10_000)? - std::f32::consts::PI).abs() < 0.05);
/// # Ok::<(), kenaz::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Random {
    key: [Val<u32>; 2],
    /// The high half of every counter.
    stream: [Val<u32>; 2],
}

impl Random {
    /// The source that `seed` names. The seed is Philox's key, low word first.
    #[doc = example!(|seed: Val<u64>| kenaz::Random::new(seed).at(0).bits::<u32>(); 0 => 0x6627_e8d5)]
    #[track_caller]
    pub fn new(seed: impl Lift<Val<u64>>) -> Self {
        let _op = Operation::begin();
        Self { key: words(seed.lift()), stream: [val(0); 2] }
    }

    /// The numbers at `index`. The same index always gives the same ones.
    #[doc = example!(|i: Val<i64>| {
        let random = kenaz::Random::new(1);
        random.at(i).bits::<u64>().eq(random.at(5).bits::<u64>())
    }; 5 => true)]
    #[track_caller]
    pub fn at(self, index: impl Idx) -> Draws {
        let _op = Operation::begin();
        let index = words(index.to_val().cast());
        Draws { source: self, index, blocks: 0, spare_words: Vec::new(), spare_normal: None }
    }

    /// An independent source for each `index`, such as one for each path of a simulation or for each use
    /// in a program. It has streams of its own.
    #[doc = example!(|path: Val<i64>| {
        let random = kenaz::Random::new(1);
        random.stream(path).at(0).bits::<u64>().eq(random.at(0).bits::<u64>())
    }; 0 => false)]
    #[track_caller]
    pub fn stream(self, index: impl Idx) -> Self {
        let _op = Operation::begin();
        let [low, high] = words(index.to_val().cast());
        let [a, b, c, d] = self.block([low, high, self.stream[0], self.stream[1] ^ STREAM_MARK]);
        Self { key: [a, b], stream: [c, d] }
    }

    /// Philox4x32-10 of `counter`, under this source's key.
    #[doc = example!(|| kenaz::Random::new(0).block([0u32; 4]);
        => [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8])]
    #[track_caller]
    pub fn block(self, counter: impl Lift<[Val<u32>; 4]>) -> [Val<u32>; 4] {
        let _op = Operation::begin();
        (0..ROUNDS).fold(counter.lift(), |[a, b, c, d], round| {
            let key = [0, 1].map(|k| self.key[k] + KEY_STEPS[k].wrapping_mul(round));
            let [first, second] = MULTIPLIERS;
            [c.mul_high(second) ^ (b ^ key[0]), c * second, a.mul_high(first) ^ (d ^ key[1]), a * first]
        })
    }
}

fn words(bits: Val<u64>) -> [Val<u32>; 2] {
    [bits.cast(), (bits >> 32).cast()]
}

/// The sequence of random numbers at one index of a [`Random`].
///
/// Each call takes the next number. The sequence advances while tracing, so a loop body or a branch cannot
/// draw from one that was made outside it: give each step its own index. Numbers come four 32-bit words at a
/// time, so a few draws at one index cost less than one draw at each of a few indices.
#[derive(Debug)]
#[must_use]
pub struct Draws {
    source: Random,
    index: [Val<u32>; 2],
    blocks: u32,
    /// The next is last.
    spare_words: Vec<Val<u32>>,
    /// The second of a pair, as a `Val<f32>` or a `Val<f64>`.
    spare_normal: Option<Box<dyn Any>>,
}

impl Draws {
    /// Any value of an integer type, each as likely as the others.
    #[doc = example!(|| kenaz::Random::new(0).at(0).bits::<u64>(); => 0xe169_c58d_6627_e8d5)]
    #[track_caller]
    pub fn bits<T: Int>(&mut self) -> Val<T> {
        let _op = Operation::begin();
        let low = self.word();
        if size_of::<T>() <= 4 {
            return low.cast();
        }
        (low.cast::<u64>() | (self.word().cast::<u64>() << 32)).cast()
    }

    /// An integer from `low` below `high`. The call fails if there is none.
    ///
    /// Each has its fair chance to within one part in 2³², or in 2⁶⁴ for a type of 64 bits.
    #[doc = example!(|| kenaz::Random::new(0).at(0).range::<i32>(1, 7); => 3)]
    #[track_caller]
    pub fn range<T: Int>(&mut self, low: impl Lift<Val<T>>, high: impl Lift<Val<T>>) -> Val<T> {
        let _op = Operation::begin();
        let (low, high) = (low.lift(), high.lift());
        assert(low.lt(high), "the range {}..{} is empty", (low, high));
        let count = (high - low).cast::<T::Unsigned>();
        low + if size_of::<T>() <= 4 {
            self.below(count.cast::<u32>()).cast()
        } else {
            self.below(count.cast::<u64>()).cast::<T>()
        }
    }

    /// The whole part of `count` times a random fraction that has two digits of type `U`.
    fn below<U: Int>(&mut self, count: Val<U>) -> Val<U> {
        let (first, second) = (self.bits::<U>(), self.bits::<U>());
        let fraction = first * count;
        let carries = (fraction + second.mul_high(count)).lt(fraction);
        first.mul_high(count) + carries.cast::<U>()
    }

    /// A float from 0 below 1: a multiple of 2⁻²⁴ for `f32`, and of 2⁻⁵³ for `f64`.
    #[doc = example!(|seed: Val<u64>| kenaz::Random::new(seed).at(0).uniform::<f32>(); 0 => about 0.399_046)]
    #[track_caller]
    pub fn uniform<T: Float>(&mut self) -> Val<T> {
        let _op = Operation::begin();
        // Every step is exact, so no target rounds differently.
        let mut leading = |bits: u32| (self.word() >> (32 - bits)).cast::<i32>().cast::<T>();
        if size_of::<T>() == 4 {
            leading(24) * lit::<T>(2f64.powi(-24))
        } else {
            leading(27) * lit::<T>(2f64.powi(-27)) + leading(26) * lit::<T>(2f64.powi(-53))
        }
    }

    /// A normal float with mean 0 and variance 1, by the Box-Muller transform, which makes two at a time.
    ///
    /// It is below 5.77 in magnitude for `f32`, and below 8.58 for `f64`. Any two targets agree to within
    /// 16 times `T::EPSILON`, relatively.
    #[doc = example!(|seed: Val<u64>| kenaz::Random::new(seed).at(0).normal::<f32>().abs(); 0 => about 0.737_926)]
    #[track_caller]
    pub fn normal<T: Float>(&mut self) -> Val<T> {
        let _op = Operation::begin();
        if let Some(spare) = self.spare_normal.take().and_then(|spare| spare.downcast().ok()) {
            return *spare;
        }
        let radius = ((val(T::ONE) - self.uniform::<T>()).ln() * lit::<T>(-2.0)).sqrt();
        let [cosine, sine] = on_circle(self.uniform::<T>() - lit::<T>(0.5));
        self.spare_normal = Some(Box::new(radius * sine));
        radius * cosine
    }

    fn word(&mut self) -> Val<u32> {
        if self.spare_words.is_empty() {
            let ([low, high], [block, stream]) = (self.index, self.source.stream);
            self.spare_words.extend(self.source.block([low, high, block ^ self.blocks, stream]).iter().rev());
            self.blocks += 1;
        }
        self.spare_words.pop().expect("a block has words")
    }
}

/// The cosine and the sine of at most half a turn. In turns, reflections reduce an angle exactly, which takes
/// half the work of `cos` and `sin`.
fn on_circle<T: Float>(turns: Val<T>) -> [Val<T>; 2] {
    let complement = |angle: Val<T>| lit::<T>(0.25) - angle.abs();
    let to_axis = complement(turns);
    [to_axis, complement(to_axis).copysign(turns)].map(sine_of_turns)
}

/// Taylor's series, with enough terms for a quarter of a turn.
fn sine_of_turns<T: Float>(turns: Val<T>) -> Val<T> {
    let terms = if size_of::<T>() == 4 { 6 } else { 11 };
    let coefficient =
        |k: u32| lit::<T>((1..=k).fold(TAU, |last, k| -last * TAU * TAU / f64::from(2 * k * (2 * k + 1))));
    let square = turns * turns;
    turns * (0..terms - 1).rfold(coefficient(terms - 1), |sum, k| sum * square + coefficient(k))
}
