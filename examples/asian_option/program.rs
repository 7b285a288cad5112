//! The price of an Asian call option, by Monte Carlo simulation of geometric Brownian motion.

use kenaz::Random;
use kenaz::prelude::*;

/// The right to what the average price of a share exceeds `strike` by. Rates are for a year.
#[derive(Clone, Copy, Debug, Value)]
pub(crate) struct Contract {
    pub(crate) spot: f32,
    pub(crate) strike: f32,
    pub(crate) rate: f32,
    pub(crate) volatility: f32,
    pub(crate) months: i32,
}

/// How often in a month the price is taken for the average.
const FIXINGS: i32 = 4;

/// The mean of the discounted payoff over some paths, and its standard error.
pub(crate) fn price(contract: ContractVal, paths: Val<i64>, seed: Val<u64>) -> (Val<f32>, Val<f32>) {
    let ContractVal { spot, strike, rate, volatility, months } = contract;
    let (random, step) = (Random::new(seed), 1.0 / (12 * FIXINGS) as f32);
    let (drift, spread) = ((rate - 0.5 * volatility * volatility) * step, volatility * step.sqrt());
    let discount = (-rate * months.cast::<f32>() / 12.0).exp();
    let payoffs = generate(paths, |path| {
        let (_, total) = for_loop(months, (spot, 0.0f32), |month, (mut price, mut total)| {
            let mut draws = random.at(path * months.cast::<i64>() + month);
            for _ in 0..FIXINGS {
                price *= (drift + spread * draws.normal::<f32>()).exp();
                total += price;
            }
            (price, total)
        });
        discount * (total / (FIXINGS * months).cast::<f32>() - strike).max(0.0)
    });
    (payoffs.mean(), (payoffs.variance(1) / paths.cast::<f32>()).sqrt())
}
