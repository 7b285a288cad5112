//! Where the functions are tried.

use std::f64::consts::{FRAC_PI_2, LN_2, SQRT_2};

use fastrand::Rng;

use super::Format;

/// Every pair of special values, then `count` seeded points. All are values of `T`.
pub(super) fn sample<T: Format>(name: &str, count: usize) -> Vec<[f64; 2]> {
    let special = special::<T>();
    let pairs = special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y]));
    let rng = &mut Rng::with_seed(1);
    let random = (0..count).map(|_| {
        let (x, y) = (operand::<T>(rng), operand::<T>(rng));
        match (name, rng.u8(..4)) {
            // Unrelated operands mostly overflow or underflow, so aim at a finite result.
            ("powf", 0) => [x, exponent_for::<T>(x.abs(), rng).round()],
            ("powf", 1) => [x.abs(), exponent_for::<T>(x.abs(), rng)],
            ("powf", 2) => {
                let base = T::round(0.5 + rng.f64());
                [base, exponent_for::<T>(base, rng)]
            }
            ("atan2" | "hypot", 0) => [x, x * (4.0 * rng.f64() - 2.0)],
            ("rem", 0) => [y * between(rng, 0.0, 30.0).exp2().round(), y],
            _ => [x, y],
        }
    });
    pairs.chain(random).map(|point| point.map(T::round)).collect()
}

fn special<T: Format>() -> Vec<f64> {
    let (least, odd) = (T::ulp(0.0), 2f64.powi(T::DIGITS) - 1.0);
    let limits = [0.0, least, 3.0 * least, T::LEAST_NORMAL - least, T::LEAST_NORMAL, T::GREATEST];
    let plain = [0.5, 1.0 - T::ulp(0.5), 1.0, 1.0 + T::ulp(1.0), 2.0, 3.0, odd, f64::INFINITY, f64::NAN];
    // These lie unusually close to a multiple of pi / 2: two of `f32`, and one of `f64`.
    let hard =
        [252.898_208_618_164_06, 16_367_173.0 * 2f64.powi(72), 6_381_956_970_095_103.0 * 2f64.powi(797)];
    limits.into_iter().chain(plain).chain(hard).flat_map(|x| [x, -x]).collect()
}

fn operand<T: Format>(rng: &mut Rng) -> f64 {
    let digits = f64::from(T::DIGITS);
    let (bottom, top) = (T::ulp(0.0).log2(), T::GREATEST.log2());
    let magnitude = match rng.u8(..10) {
        0..3 => between(rng, bottom, top).floor().exp2() * between(rng, 1.0, 2.0),
        3 => between(rng, -digits, digits).exp2(),
        4 => between(rng, 0.0, 1.0),
        5 => between(rng, 0.0, 6.0),
        6 => between(rng, 0.0, -bottom),
        7 => between(rng, 0.0, digits).exp2().floor() * FRAC_PI_2,
        kind => {
            // Where a method changes, and where an exponential overflows or underflows.
            let seams = [1.0, 1.0, 1.0, 0.5, SQRT_2, SQRT_2 / 2.0, LN_2 / 2.0, LN_2 / 4.0];
            let ends = [top, top + 1.0, T::LEAST_NORMAL.log2(), bottom - 1.0];
            let centre = match kind {
                8 => rng.choice(seams).unwrap(),
                _ => rng.choice(ends).unwrap() * rng.choice([1.0, LN_2]).unwrap(),
            };
            centre * (1.0 + between(rng, -1.0, 1.0) * between(rng, -digits, -2.0).exp2())
        }
    };
    T::round(if rng.bool() { magnitude } else { -magnitude })
}

/// An exponent that takes `base` anywhere from just below the least value to just above the greatest.
fn exponent_for<T: Format>(base: f64, rng: &mut Rng) -> f64 {
    between(rng, T::ulp(0.0).log2() - 2.0, T::GREATEST.log2() + 2.0) / base.log2()
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}
