//! The simplifier.
//!
//! It assumes a program with explicit checks, and gives one with the same results that fails only
//! where the original does. A round is one forward walk that rebuilds every statement under new
//! names, followed by [`prune`]. The walk never removes what it makes dead, so a rule may emit
//! statements on trial.
//!
//! ```text
//! map [n] |i| {                          check n <= 0 || d != 0
//!   j = n - 1 - i                        last = n - 1
//!   check 0 <= j && j < n          =>    q = if 0 < n { 10 / d } else { 0 }
//!   check d != 0                         map [n] |i| { xs[last - i] * 1.5 + q }
//!   xs[j] * (3.0 / 2.0) + 10 / d }
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | [`walk`] | The scoped environment, and what every statement goes through |
//! | [`facts`] | What is known of integers, and the prover |
//! | [`scalars`], [`sums`], [`stencils`] | Scalar rules |
//! | [`control`] | Branches and loops |
//! | [`arrays`], [`maps`] | Reads and reshapes; maps, segmented operations and monoids |
//! | [`sharing`] | Equality of operations up to renaming |
//! | [`hoist`], [`bounds`] | What leaves a finished loop: invariants, and checks of affine indices |

mod arrays;
mod bounds;
mod control;
mod facts;
mod hoist;
mod maps;
mod prune;
mod scalars;
mod sharing;
mod stencils;
mod sums;
mod walk;

use kenaz_ir::Program;
pub(crate) use prune::prune;

/// Some rules match only bodies that have been pruned, so they wait for the next round. Chains of
/// such rules are short, and a bound keeps the pass linear.
const MAX_ROUNDS: usize = 5;

pub(crate) fn simplify(mut program: Program) -> Program {
    let mut before = census(&program);
    for _ in 0..MAX_ROUNDS {
        program = prune(walk::rebuild(program));
        let after = census(&program);
        if after == before {
            break;
        }
        before = after;
    }
    program
}

/// The numbers of statements and of their results. A round that changes neither has opened no way
/// for another.
fn census(program: &Program) -> (usize, usize) {
    let (mut stmts, mut results) = (0, 0);
    for function in &program.functions {
        function.body.for_each_stmt(&mut |stmt| {
            stmts += 1;
            results += stmt.results.len();
        });
    }
    (stmts, results)
}
