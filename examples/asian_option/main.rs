//! Prices an Asian option with more and more paths.

mod program;

use anyhow::Result;
use program::Contract;

const CONTRACT: Contract = Contract { spot: 100.0, strike: 100.0, rate: 0.05, volatility: 0.2, months: 12 };
const SEED: u64 = 1;

fn main() -> Result<()> {
    let price = kenaz::compile(program::price)?;
    println!("{CONTRACT:?}\n\n   paths  price");
    for paths in [100i64, 10_000, 1_000_000] {
        let (mean, error) = price.call(CONTRACT, paths, SEED)?;
        println!("{paths:8}  {mean:.3} ± {error:.3}");
    }
    Ok(())
}
