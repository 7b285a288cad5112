//! Maps that divide their last index, or that pick among shared results along a short axis.

use kenaz::last_call_memory;
use kenaz::prelude::*;
use ndarray::{Array2, Array3};

use crate::language::fails;
use crate::support::{Outcome, cpu, on_targets};

/// Reads `xs` in runs of length `run`, and gives three results for each position.
fn butterflies(xs: Arr2<i32>, run: Val<i64>) -> Arr3<i32> {
    generate_nd([xs.len(), val(3), xs.dim().1], |[row, pick, i]| {
        let (q, j) = (i / run, i % run);
        let (w, a, b) = (xs.at_nd([row, q]), xs.at_nd([row, j]), xs.at_nd([row, i]));
        let (c, d) = (a * w + b, xs.at_nd([row, i - j]) - b * b);
        select(pick.eq(0), c + d, select(pick.eq(1), c - d, c * d))
    })
}

#[test]
fn runs_of_any_length_and_unrolled_axes_cover_the_space() {
    on_targets(&["cpu", "cpu-cranelift", "cpu-512"], |target| {
        let f = compile_for(&target.clone().threads(3).streaming_bytes(1 << 20), butterflies)?;
        let numbers = |shape| Array2::from_shape_fn(shape, |(i, j)| ((i * 31 + j * j) % 23) as i32 - 11);
        for shape in [(0, 5), (2, 0), (3, 100), (2, 70_001)] {
            for run in [1, 3, 8, 19, 64, 1000, i64::MAX, -101 * shape.1 as i64 - 1] {
                let xs = numbers(shape);
                let want = Array3::from_shape_fn((shape.0, 3, shape.1), |(row, pick, i)| {
                    let (q, j) = ((i as i64 / run) as usize, (i as i64 % run) as usize);
                    let [w, a, b, start] = [q, j, i, i - j].map(|at| xs[[row, at]]);
                    let (c, d) = (a * w + b, start - b * b);
                    [c + d, c - d, c * d][pick]
                });
                assert!(f.call(&xs, run)? == want, "{shape:?} in runs of {run}");
            }
        }
        fails(f.call(numbers((1, 40)), 0), "by zero");
        fails(f.call(numbers((1, 40)), -20), "index -1 is out of range for length 40");
        Ok(())
    });
}

#[test]
fn only_light_bodies_take_runs_and_only_shared_work_is_unrolled() -> Outcome {
    let methods = |inspection: kenaz::Inspection| {
        let explanation = inspection.explain().to_string();
        ["each run of equal quotients", "each lane computes"].map(|words| explanation.contains(words))
    };
    assert_eq!(methods(kenaz::inspect(&cpu(), butterflies)?), [true, true]);
    let heavy = |xs: Arr1<f32>, run: Val<i64>| generate(xs.len(), |i| xs.at(i % run).sin().exp());
    let short = |xs: Arr1<f32>| generate(xs.len(), |i| xs.at(i % 3));
    let unshared = |xs: Arr1<f32>| generate_2d(2, xs.len(), |k, i| (xs.at(i) + k.cast::<f32>()).sin());
    assert_eq!(methods(kenaz::inspect(&cpu(), heavy)?), [false, false]);
    assert_eq!(methods(kenaz::inspect(&cpu(), short)?), [false, false]);
    assert_eq!(methods(kenaz::inspect(&cpu(), unshared)?), [false, false]);
    Ok(())
}

#[test]
fn a_loop_that_reshapes_its_state_reuses_its_blocks() -> Outcome {
    let turns = compile_for(&cpu(), |steps: Val<i64>, xs: Arr1<i32>, rows: Val<i64>, len: Val<i64>| {
        let cols = xs.len() / rows;
        for_loop(steps, xs.reshape([len]), |_, xs| {
            generate_2d(cols, rows, |j, i| xs.at(i * cols + j)).reshape([len])
        })
    })?;
    let xs = Vec::from_iter(0..20 * 37);
    let turned = Vec::from_iter((0..740).map(|k| k % 20 * 37 + k / 20));
    assert_eq!(turns.call(1, &xs, 20, 740)?, turned);
    let allocations =
        |steps| turns.call(steps, &xs, 20, 740).map(|_| last_call_memory().map(|m| m.allocations));
    assert_eq!(allocations(3)?, allocations(200)?);
    fails(turns.call(1, &xs, 30, 740), "cannot reshape 720 elements into 740");
    Ok(())
}
