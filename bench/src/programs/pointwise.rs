//! Workloads whose elements are independent.

use kenaz::prelude::*;

/// A sum over a chain of element-wise operations.
pub fn dot_chain(a: Val<f32>, x: Arr1<f32>, y: Arr1<f32>) -> Val<f32> {
    ((a * x + y) * (x - y)).sum()
}

/// The prices of European calls and puts. It uses `ln_fast` and `exp_fast`.
pub fn black_scholes(
    spot: Arr1<f32>,
    strike: Arr1<f32>,
    years: Arr1<f32>,
    rate: Val<f32>,
    volatility: Val<f32>,
) -> (Arr1<f32>, Arr1<f32>) {
    let prices = spot.zip(strike).zip(years).map(|((spot, strike), years)| {
        let spread = volatility * years.sqrt();
        let d1 = ((spot / strike).ln_fast() + (rate + 0.5 * volatility * volatility) * years) / spread;
        let value = strike * (-rate * years).exp_fast();
        let call = spot * normal_cdf(d1) - value * normal_cdf(d1 - spread);
        (call, call + value - spot)
    });
    prices.unzip()
}

fn normal_cdf(d: Val<f32>) -> Val<f32> {
    let k = 1.0 / (1.0 + 0.231_641_9 * d.abs());
    let series =
        k * (0.319_381_53 + k * (-0.356_563_78 + k * (1.781_477_9 + k * (-1.821_256 + k * 1.330_274_4))));
    let tail = 0.398_942_3 * (-0.5 * d * d).exp_fast() * series;
    select(d.gt(0.0), 1.0 - tail, tail)
}

/// The escape time at each point of a grid.
pub fn mandelbrot(re: Arr1<f32>, im: Arr1<f32>, limit: Val<i32>) -> Arr2<i32> {
    im.map(|im| {
        re.map(|re| {
            let (.., count) = while_loop(
                (0.0f32, 0.0f32, 0),
                |(x, y, count)| (x * x + y * y).le(4.0) & count.lt(limit),
                |(x, y, count)| (x * x + (re - y * y), 2.0 * x * y + im, count + 1),
            );
            count
        })
    })
}
