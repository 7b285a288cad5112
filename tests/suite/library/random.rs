//! Random numbers, against Philox's published vectors and plain Rust.

use std::f64::consts::TAU;

use kenaz::Random;
use kenaz::prelude::*;

use super::fails_in;
use crate::support::{Outcome, cpu, on_each_backend};

/// The counter, the key and the block of each `philox4x32 10` line in `tests/kat_vectors` of D. E. Shaw
/// Research's Random123.
const KNOWN_ANSWERS: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
    ([u32::MAX; 4], [u32::MAX; 2], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
    (
        [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
        [0xa409_3822, 0x299f_31d0],
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ),
];

fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (p, q) = (u64::from(counter[0]) * 0xd251_1f53, u64::from(counter[2]) * 0xcd9e_8d57);
        counter = [
            (q >> 32) as u32 ^ counter[1] ^ key[0],
            q as u32,
            (p >> 32) as u32 ^ counter[3] ^ key[1],
            p as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

const KEY: [u32; 2] = [0x89ab_cdef, 0x0123_4567];
const SEED: u64 = 0x0123_4567_89ab_cdef;
/// The indices cross from one word into two.
const FIRST: u64 = (1 << 32) - 20;

/// The words at an index, as the manual lays them out.
fn words(index: u64) -> Vec<u32> {
    (0..4).flat_map(|block| philox([index as u32, (index >> 32) as u32, block, 0], KEY)).collect()
}

/// Whole quarters of a turn come off first, so that rounding the angle does not spoil a result near zero.
fn normals(radius: f64, turns: f64) -> [f64; 2] {
    let (radius, quarters) = ((-2.0 * (1.0 - radius).ln()).sqrt(), (4.0 * turns).round());
    let (sine, cosine) = ((turns - quarters / 4.0) * TAU).sin_cos();
    (0..quarters as u32 + 2).fold([radius * cosine, radius * sine], |[x, y], _| [-y, x])
}

#[test]
fn every_target_draws_the_published_bits() {
    on_each_backend(|target| {
        let f = compile_for(target, |seed: Val<u64>, counter: [Val<u32>; 4], low: Val<i8>, n: Val<i64>| {
            let random = Random::new(seed);
            let draws = generate(n, |i| {
                let mut draws = random.at(FIRST + i.cast::<u64>());
                let normal = [draws.normal::<f32>(), draws.normal()];
                let plain = (draws.uniform::<f32>(), draws.bits::<i16>(), draws.bits::<u64>());
                let ranged = (draws.range::<i8>(low, 100), draws.range::<i64>(i64::MIN, 1 << 62));
                (normal, plain, ranged, random.stream(i).at(7).bits::<u32>())
            });
            (random.block(counter), draws)
        })?;
        for (counter, key, block) in KNOWN_ANSWERS {
            assert_eq!(philox(counter, key), block);
            assert_eq!(f.call(u64::from(key[1]) << 32 | u64::from(key[0]), counter, 0, 0)?.0, block);
        }

        for (i, &(normal, plain, ranged, streamed)) in (0..).zip(f.call(SEED, [0; 4], -100, 70)?.1.iter()) {
            let w = words(FIRST + i);
            let uniform = |k: usize| (w[k] >> 8) as f32 / 16_777_216.0;
            let long = |k: usize| u128::from(w[k + 1]) << 32 | u128::from(w[k]);
            // Half the bound on each side.
            for (got, want) in normal.into_iter().zip(normals(uniform(0).into(), uniform(1).into())) {
                assert!((f64::from(got) - want).abs() <= 8.0 * f64::from(f32::EPSILON) * want.abs());
            }
            assert_eq!(plain, (uniform(2), w[3] as i16, long(4) as u64));
            let small = ((u128::from(w[6]) << 32 | u128::from(w[7])) * 200) >> 64;
            let large = (long(8) * (3 << 62) + ((long(10) * (3 << 62)) >> 64)) >> 64;
            assert_eq!(ranged, ((small as i32 - 100) as i8, i64::MIN.wrapping_add(large as i64)));
            let [a, b, c, d] = philox([i as u32, 0, 0, 1 << 31], KEY);
            assert_eq!(streamed, philox([7, 0, c, d], [a, b])[0]);
        }
        fails_in(f.call(SEED, [0; 4], 100, 1), "range", "the range 100..100 is empty");
        Ok(())
    });
}

#[test]
fn doubles_have_all_their_bits() {
    on_each_backend(|target| {
        let f = compile_for(target, |n: Val<i64>| {
            generate(n, |i| {
                let mut draws = Random::new(SEED).at(i);
                ([draws.normal::<f64>(), draws.normal()], draws.uniform::<f64>())
            })
        })?;
        for (w, &(normal, got)) in (0..).map(words).zip(f.call(70)?.iter()) {
            let uniform =
                |k: usize| (u64::from(w[k] >> 5) << 26 | u64::from(w[k + 1] >> 6)) as f64 / 2f64.powi(53);
            assert_eq!(got, uniform(4));
            for (got, want) in normal.into_iter().zip(normals(uniform(0), uniform(2))) {
                assert!((got - want).abs() <= 8.0 * f64::EPSILON * want.abs());
            }
        }
        Ok(())
    });
}

#[test]
fn the_distributions_are_right_on_any_number_of_threads() -> Outcome {
    const COUNT: usize = 200_000;
    let draw = |threads| {
        let f = compile_for(&cpu().threads(threads), |seed: Val<u64>| {
            generate(COUNT, |i| {
                let mut draws = Random::new(seed).at(i);
                (draws.normal::<f32>(), draws.normal::<f32>(), draws.range::<u32>(0u32, 3u32 << 30))
            })
        })?;
        f.call(SEED)
    };
    let draws = draw(1)?;
    assert!(*draws == *draw(3)?);

    // Each is the mean of a variable, with the mean and the variance that it should have.
    type Variable = fn(f64, f64, u32) -> f64;
    let variables: [(Variable, f64, f64); 6] = [
        (|x, _, _| x, 0.0, 1.0),
        (|_, y, _| y * y, 1.0, 2.0),
        (|x, _, _| x.powi(4), 3.0, 96.0),
        (|x, y, _| x * y, 0.0, 1.0),
        // A range made from one word would favour one of these.
        (|_, _, k| f64::from(k % 3 == 0), 1.0 / 3.0, 2.0 / 9.0),
        (|_, _, k| f64::from(k < 1 << 30), 1.0 / 3.0, 2.0 / 9.0),
    ];
    for (variable, mean, variance) in variables {
        let sum: f64 = draws.iter().map(|&(x, y, k)| variable(x.into(), y.into(), k)).sum();
        assert!(
            (sum / COUNT as f64 - mean).abs() < 4.0 * (variance / COUNT as f64).sqrt(),
            "{sum}, for {mean}"
        );
    }
    Ok(())
}
