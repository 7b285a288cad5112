//! Stencil stages, and steps of loops, that slide down tiles together on the CPU.

use kenaz::prelude::*;
use kenaz::{Compiled, Trace, last_call_memory};
use ndarray::{Array, Array2, ArrayViewMut2, IntoDimension};

use crate::support::{Outcome, cpu};

/// Empty, smaller than a footprint, within one tile, and cut both ways.
const GRIDS: [[usize; 2]; 9] =
    [[0, 5], [5, 0], [1, 1], [2, 3], [3, 200], [9, 64], [70, 2], [67, 131], [150, 321]];
const STEPS: [i64; 5] = [-1, 0, 1, 2, 13];

fn noise<D: IntoDimension>(shape: D) -> Array<i32, D::Dim> {
    let mut random = fastrand::Rng::with_seed(7);
    Array::from_shape_simple_fn(shape.into_dimension(), || random.i32(..))
}

/// The program with every array stored, and the same program as a pipeline under several settings.
fn builds<S>(program: impl Trace<S> + Copy) -> Result<(Compiled<S>, Vec<Compiled<S>>), kenaz::Error> {
    let mut tiled = Vec::new();
    for (threads, row_bytes, steps) in [(1, 1, 32), (3, 1, 3), (2, 1 << 16, 1), (2, 1 << 13, 12)] {
        let compiled = compile_for(&cpu().threads(threads).streaming_bytes(1 << 12), program)?;
        let mut sizes = vec![("stencil_row_bytes", row_bytes), ("stencil_steps", steps)];
        sizes.retain(|&(name, _)| compiled.sizes().iter().any(|size| size.name == name));
        assert!(!sizes.is_empty(), "the program has a pipeline");
        tiled.push(compiled.with_sizes(&sizes)?);
    }
    Ok((compile_for(&cpu().optimise(false), program)?, tiled))
}

/// A lopsided stencil in which every tap has its own weight.
fn skew(grid: Arr2<i32>, edges: [Boundary<Val<i32>>; 2]) -> Arr2<i32> {
    grid.stencil_2d(edges, |w| {
        w.at([-2, 1]) * 3 + w.at([1, -1]) * 5 + (w.at([0, 3]) >> 2) - w.at([-1, 0]) * 7 + w.at([1, 1])
    })
}

#[test]
fn stages_keep_their_own_boundaries() -> Outcome {
    use Boundary::*;
    let (stored, tiled) = builds(|grid: Arr2<i32>| {
        let first = skew(grid, [Wrap, Wrap]);
        let second = skew(first, [Mirror, Clamp]);
        let third = skew(second + first, [Constant(val(9)), Mirror]);
        (skew(third, [Wrap, Clamp]) ^ first, second)
    })?;
    for grid in GRIDS.map(noise) {
        let expected = stored.call(&grid)?;
        for f in &tiled {
            let (last, second) = f.call(&grid)?;
            assert!(last[..] == expected.0[..] && second[..] == expected.1[..], "at {:?}", grid.dim());
        }
    }
    Ok(())
}

#[test]
fn steps_see_their_own_index_and_scalars() -> Outcome {
    use Boundary::*;
    let (stored, tiled) = builds(|steps: Val<i64>, grid: Arr2<i32>| {
        for_loop(steps, (grid, 1), |step, (state, gain)| {
            let middle = skew(state, [Clamp, Mirror]) * gain + step.cast::<i32>();
            (skew(middle, [Mirror, Constant(gain)]) + grid, gain * 3 + 2)
        })
    })?;
    for (grid, steps) in GRIDS.map(noise).iter().flat_map(|grid| STEPS.map(|steps| (grid, steps))) {
        let expected = stored.call(steps, grid)?;
        for f in &tiled {
            let (last, gain) = f.call(steps, grid)?;
            assert!(last[..] == expected.0[..] && gain == expected.1, "{steps} steps at {:?}", grid.dim());
        }
    }
    Ok(())
}

#[test]
fn a_leapfrog_on_a_torus_is_tiled_in_time() -> Outcome {
    let (stored, tiled) = builds(|steps: Val<i64>, grid: Arr2<i32>| {
        for_loop(steps, (grid, grid), |_, (now, old)| (skew(now, [Boundary::Wrap; 2]) - old, now)).0
    })?;
    for (grid, steps) in GRIDS.map(noise).iter().flat_map(|grid| STEPS.map(|steps| (grid, steps))) {
        let expected = stored.call(steps, grid)?;
        for f in &tiled {
            assert!(f.call(steps, grid)?[..] == expected[..], "{steps} steps at {:?}", grid.dim());
            // The last pass writes straight to a destination, which need not start on a cache line.
            let mut memory = vec![0; grid.len() + 1];
            f.call_into(steps, grid, ArrayViewMut2::from_shape(grid.dim(), &mut memory[1..]).unwrap())?;
            assert!(memory[1..] == expected[..], "{steps} steps into a destination at {:?}", grid.dim());
        }
    }
    Ok(())
}

#[test]
fn steps_may_run_in_place() -> Outcome {
    let spread =
        |grid: Arr2<i32>, steps: Val<i64>| for_loop(steps, grid, |_, grid| skew(grid, [Boundary::Mirror; 2]));
    let (f, grid) = (compile_for(&cpu(), spread)?, noise([67, 131]));
    for steps in STEPS {
        let mut state = grid.clone();
        f.call_in_place(&mut state, steps)?;
        assert!(f.call(&grid, steps)? == state, "{steps} steps");
    }
    Ok(())
}

#[test]
fn vectors_volumes_and_batches_are_tiled() -> Outcome {
    let (stored, tiled) = builds(|steps: Val<i64>, volume: Arr3<i32>| {
        let line = for_loop(steps, volume.flatten().flatten(), |_, line| {
            line.stencil_1d(Boundary::Mirror, |w| w.at([-2]) * 3 + w.at([1]))
        });
        let spread = for_loop(steps, volume, |_, volume| {
            let edges = [Boundary::Wrap, Boundary::Clamp, Boundary::Wrap];
            volume.stencil_3d(edges, |w| w.at([1, 0, -1]) * 3 + w.at([-1, 1, 0]) * 5 + w.at([0, -1, 2]))
        });
        (line, spread, volume.map(|image| skew(skew(image, [Boundary::Clamp; 2]), [Boundary::Mirror; 2])))
    })?;
    for volume in [[0, 2, 2], [2, 2, 0], [1, 1, 1], [3, 2, 4], [40, 70, 19]].map(noise) {
        let expected = stored.call(7, &volume)?;
        for f in &tiled {
            let (line, spread, images) = f.call(7, &volume)?;
            assert!(line[..] == expected.0[..] && spread[..] == expected.1[..], "at {:?}", volume.dim());
            assert!(images[..] == expected.2[..], "at {:?}", volume.dim());
        }
    }
    Ok(())
}

#[test]
fn a_halo_fails_only_where_the_stage_does() -> Outcome {
    let (_, tiled) = builds(|steps: Val<i64>, grid: Arr2<i32>| {
        for_loop(steps, grid, |_, grid| {
            grid.stencil_2d(Boundary::Clamp, |w| {
                assert(w.centre().gt(0), "it fell to {}", w.centre());
                w.at([1, 1]).max(w.at([-1, -1])) - 1
            })
        })
    })?;
    let grid = Array2::from_elem([150, 321], 10);
    for f in &tiled {
        assert!(f.call(10, &grid)?.iter().all(|&cell| cell == 0));
        assert!(f.call(11, &grid).is_err_and(|error| error.to_string().contains("it fell to 0")));
    }
    Ok(())
}

#[test]
fn harris_stores_no_whole_intermediate() -> Outcome {
    let harris = |image: Arr2<f32>| {
        let sobel = |tap: &dyn Fn(i32) -> Val<f32>| tap(-1) + 2.0 * tap(0) + tap(1);
        let gx = image.stencil_2d(Boundary::Clamp, |w| sobel(&|d| w.at([d, 1]) - w.at([d, -1])));
        let gy = image.stencil_2d(Boundary::Clamp, |w| sobel(&|d| w.at([1, d]) - w.at([-1, d])));
        let [xx, yy, xy] = [gx * gx, gy * gy, gx * gy].map(|product| {
            product.stencil_2d(Boundary::Clamp, |w| {
                (1..9).fold(w.at([-1, -1]), |sum, k| sum + w.at([k / 3 - 1, k % 3 - 1]))
            })
        });
        xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)
    };
    let image = Array2::<f32>::ones([512, 512]);
    let peak_in_images = |target: &Target| {
        compile_for(target, harris)?.call(&image)?;
        let stats = last_call_memory().expect("the call was native");
        Ok::<_, kenaz::Error>(stats.peak_bytes as f64 / size_of::<[[f32; 512]; 512]>() as f64)
    };
    assert!(peak_in_images(&cpu().threads(2))? < 1.1);
    assert!(peak_in_images(&cpu().optimise(false))? > 3.0);
    Ok(())
}
