//! How the time of compiling grows with the size of a program: `scaling [STATEMENTS...]`.
//!
//! It is an example so that `kenaz-testing`, which is not published, is needed only in development.

use std::time::Instant;

use anyhow::{Result, ensure};
use kenaz::{Target, Tier, compile_program};
use kenaz_testing::huge::LONG;

fn main() -> Result<()> {
    let given = std::env::args().skip(1).map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    let sizes = if given.is_empty() { vec![3_000, 12_000] } else { given };
    let targets = [
        ("C", Target::cpu().no_cache()),
        ("Cranelift", Target::cpu().tier(Tier::Cranelift)),
        ("simulator", Target::sim()),
    ];
    println!("  microseconds for each statement");
    for shape in LONG {
        for &size in &sizes {
            let case = shape.case(size);
            print!("  {:<26}{size:>6}", shape.name);
            for (name, target) in &targets {
                let start = Instant::now();
                let compiled = compile_program(target, case.program.clone())?;
                print!("   {name} {:>5.0}", start.elapsed().as_secs_f64() * 1e6 / size as f64);
                ensure!(compiled.call(&case.inputs)? == case.expected()?, "{name} gives a wrong result");
            }
            println!();
        }
    }
    Ok(())
}
