use std::f32::consts::PI;

use rayon::prelude::*;

use crate::array::Array;
use crate::job::{Job, Result};
use crate::math::{exp, horner, ln, max};

const FIXINGS: usize = 4;
/// Paths whose random numbers are drawn together, in loops that the compiler vectorises.
const PATHS: usize = 64;

pub fn run(job: &Job) -> Result {
    let [spot, strike]: [f32; 2] = [job.scalar("spot")?, job.scalar("strike")?];
    let [rate, volatility]: [f32; 2] = [job.scalar("rate")?, job.scalar("volatility")?];
    let (months, seed) = (job.count("months")?, job.scalar("seed")?);
    let mut payoffs = Array::zeros(&[job.count("paths")?]);
    let (price, error) = job.time(|| {
        let step = 1.0 / (12 * FIXINGS) as f32;
        let (drift, spread) =
            ((rate - 0.5 * volatility * volatility) * step, volatility * step.sqrt());
        let (discount, share) =
            ((-rate * months as f32 / 12.0).exp(), spot / (FIXINGS * months) as f32);
        payoffs.par_chunks_mut(PATHS).enumerate().for_each_init(
            || [(); 2].map(|()| Array::zeros(&[PATHS * months])),
            |[growths, totals], (chunk, payoffs)| {
                simulate(seed, chunk * PATHS * months, drift, spread, growths, totals);
                for (payoff, path) in
                    payoffs.iter_mut().zip(growths.chunks(months).zip(totals.chunks(months)))
                {
                    let backwards = path.0.iter().zip(path.1).rev();
                    let total = backwards
                        .fold(0.0, |later: f32, (&growth, &own)| later.mul_add(growth, own));
                    *payoff = discount * max(total.mul_add(share, -strike), 0.0);
                }
            },
        );
        let (count, chunks) = (payoffs.len() as f32, || payoffs.par_chunks(1024));
        let mean = chunks().map(|chunk| chunk.iter().sum::<f32>()).sum::<f32>() / count;
        let squares =
            chunks().map(|chunk| chunk.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>());
        (mean, (squares.sum::<f32>() / (count - 1.0) / count).sqrt())
    });
    job.write("price", &[], &[price])?;
    job.write("error", &[], &[error])
}

/// For each month from `first` on, and a price of 1 at its start: the last price, and the sum of all.
#[inline(never)]
fn simulate(
    seed: u32,
    first: usize,
    drift: f32,
    spread: f32,
    growths: &mut [f32],
    totals: &mut [f32],
) {
    for (index, (growth, total)) in (first..).zip(growths.iter_mut().zip(totals)) {
        let [a, b, c, d] = philox([index as u32, (index >> 32) as u32, 0, 0], [seed, 0]);
        let ([a, b], [c, d]) = (normals(a, b), normals(c, d));
        (*growth, *total) = (1.0, 0.0);
        for normal in [a, b, c, d] {
            *growth *= exp(spread.mul_add(normal, drift));
            *total += *growth;
        }
    }
}

#[inline(always)]
fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let [a, b, c, d] = counter;
        let (p, q) = (u64::from(a) * 0xd251_1f53, u64::from(c) * 0xcd9e_8d57);
        counter =
            [(q >> 32) as u32 ^ b ^ key[0], q as u32, (p >> 32) as u32 ^ d ^ key[1], p as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

/// The Box-Muller transform. The series are those of half the angle, which needs no reduction.
#[inline(always)]
fn normals(a: u32, b: u32) -> [f32; 2] {
    let uniform = |bits: u32| (bits >> 8) as i32 as f32 / (1 << 24) as f32;
    let (radius, half) = ((-2.0 * ln(1.0 - uniform(a))).sqrt(), PI * (uniform(b) - 0.5));
    let square = half * half;
    let sine =
        half * horner(square, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
    let cosine =
        horner(square, [-1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    [radius * (2.0 * cosine).mul_add(cosine, -1.0), radius * 2.0 * sine * cosine]
}
