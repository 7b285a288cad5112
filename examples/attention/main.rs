//! Uses a layer of attention as a memory: each token takes on what the tokens most like it hold.

mod program;

use anyhow::Result;
use fastrand::Rng;
use ndarray::Array2;

const TOKENS: usize = 512;
const FEATURES: usize = 256;
const HEADS: i64 = 4;
const PATTERNS: usize = 16;

fn main() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    let patterns = Array2::from_shape_simple_fn((PATTERNS, FEATURES), || if rng.bool() { 1.0 } else { -1.0 });
    let clean = Array2::from_shape_fn((TOKENS, FEATURES), |(token, k)| patterns[[token % PATTERNS, k]]);
    let noisy = clean.mapv(|x: f32| x + 2.0 * (rng.f32() - 0.5));

    let same = Array2::<f32>::eye(FEATURES);
    let recalled = kenaz::compile(program::attention)?.call(&noisy, [&same; 4], HEADS)?;

    let noise = |tokens: Array2<f32>| ((tokens - &clean).pow2().sum() / clean.len() as f32).sqrt();
    println!("{TOKENS} noisy copies of {PATTERNS} patterns");
    println!("noise before attention {:.3}", noise(noisy));
    println!("noise after attention  {:.3}", noise(recalled.into()));
    Ok(())
}
