//! What a stencil may run over, and where it may stand.

use kenaz::prelude::*;
use ndarray::{Array1, Array2, Array3, Axis, array};

use super::{clamp, mirror, noise, wrap};
use crate::language::{IDENTITY, compose, composed, fails};
use crate::support::{Outcome, cpu, on_every_target, on_every_width};

/// Empty, smaller than a footprint, narrower than a vector, and with groups of vectors of bytes.
const SHAPES: [[usize; 2]; 7] = [[0, 0], [0, 4], [4, 0], [1, 1], [2, 3], [9, 6], [5, 301]];

/// A lopsided stencil, in which each tap has its own weight.
fn skew(m: Arr2<i32>) -> Arr2<i32> {
    m.stencil_2d(Boundary::Mirror, |w| w.at([-1, 3]) + 3 * w.at([2, -1]) + 9 * w.centre())
}

fn skew_on_host(m: ndarray::ArrayView2<i32>) -> Array2<i32> {
    let at = |y: usize, x: usize, dy, dx| {
        m[[mirror(y as i128 + dy, m.nrows()), mirror(x as i128 + dx, m.ncols())]]
    };
    Array2::from_shape_fn(m.dim(), |(y, x)| at(y, x, -1, 3) + 3 * at(y, x, 2, -1) + 9 * m[[y, x]])
}

#[test]
fn two_arrays_have_their_own_types_footprints_and_boundaries() {
    on_every_width(|target| {
        let f = compile_for(target, |levels: Arr2<u8>, flags: Arr2<bool>| {
            levels.zip_stencil_2d(Boundary::Wrap, flags, Boundary::Constant(val(true)), |level, flag| {
                let [y, x] = level.index();
                select(flag.at([1, -2]), level.at([0, 1]) * 7, level.at([-1, 0])) + (y * 16 + x).cast::<u8>()
            })
        })?;
        for shape @ [height, width] in SHAPES {
            let (levels, flags) = (noise(shape).mapv(|n| n as u8), noise(shape).mapv(|n| n % 3 == 0));
            let wanted = Array2::from_shape_fn(shape, |(y, x)| {
                let level = match flags.get([y + 1, x.wrapping_sub(2)]).copied().unwrap_or(true) {
                    true => levels[[y, wrap(x as i128 + 1, width)]].wrapping_mul(7),
                    false => levels[[wrap(y as i128 - 1, height), x]],
                };
                level.wrapping_add((y * 16 + x) as u8)
            });
            assert_eq!(f.call(&levels, &flags)?, wanted);
        }
        fails(f.call(Array2::zeros((2, 3)), Array2::from_elem((2, 4), true)), "sizes differ: 3 and 4");
        fails(f.call(Array2::zeros((0, 3)), Array2::from_elem((1, 3), true)), "sizes differ: 0 and 1");
        Ok(())
    });
}

#[test]
fn elements_may_be_tuples_and_rows() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| {
            let pairs = m.at(0).map(|x| (x, x.cast::<f32>() / 2.0));
            let fill = Boundary::Constant((val(-1), val(0.25)));
            let swapped = pairs.stencil_1d(fill, |w| (w.at([1]).1, w.at([-1]).0)).unzip();
            (swapped, m.stencil_1d(Boundary::Constant(m.at(0).rev()), |w| w.at([1]) - w.centre()))
        })?;
        let ((halves, wholes), rows) = f.call(&array![[1, 2], [30, 50]])?;
        assert_eq!(halves, array![1.0, 0.25]);
        assert_eq!(wholes, array![-1, 1]);
        assert_eq!(rows, array![[29, 48], [-28, -49]]);
        Ok(())
    });
}

#[test]
fn an_offset_beyond_the_radius_is_a_located_error() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, radius: Val<i64>| {
            xs.stencil_1d(Boundary::Clamp, |w| w.within([radius]).at([w.centre()]))
        })?;
        let mut xs = noise(90).mapv(|n| n % 5 - 2).to_vec();
        let wanted = Array1::from_shape_fn(90, |i| xs[clamp(i as i128 + i128::from(xs[i]), 90)]);
        assert_eq!(f.call(&xs, 2)?, wanted);
        for (place, offset) in [(0, -3), (40, 3), (89, i32::MIN)] {
            let kept = std::mem::replace(&mut xs[place], offset);
            fails(f.call(&xs, 2), &format!("offset {offset} is beyond the declared radius 2"));
            xs[place] = kept;
        }
        fails(f.call(&xs, -1), "size -1 is negative");
        assert!(f.call(&xs[..0], 0)?.is_empty());
        Ok(())
    });
}

#[test]
fn stencils_nest_in_maps_and_fuse_into_folds() {
    let as_map = |n: i32| ((2 * n + 1) << 16) | n;
    on_every_target(|target| {
        let batch = compile_for(target, |batch: Arr3<i32>| batch.map(skew))?;
        let rows = compile_for(target, |m: Arr2<i32>| skew(m).map(|row| row.sum()))?;
        let in_order = compile_for(target, |m: Arr2<i32>| {
            skew(m).flatten().map(|n| ((2 * n + 1) << 16) | n).reduce(IDENTITY, compose)
        })?;
        for shape @ [height, width] in SHAPES {
            let planes = noise([2, height, width]);
            let wanted =
                Array3::from_shape_vec(planes.dim(), planes.outer_iter().flat_map(skew_on_host).collect())
                    .unwrap();
            assert_eq!(batch.call(&planes)?, wanted);
            let (m, wanted) = (planes.index_axis(Axis(0), 0), wanted.index_axis(Axis(0), 0));
            assert_eq!(rows.call(m)?, wanted.sum_axis(Axis(1)), "{shape:?}");
            assert_eq!(in_order.call(m)?, composed(&Vec::from_iter(wanted.iter().copied().map(as_map))));
        }
        Ok(())
    });
}

#[test]
fn channels_may_be_interleaved() {
    on_every_target(|target| {
        let f = compile_for(target, |image: Arr3<i32>| {
            image.stencil_3d(Boundary::Mirror, |w| w.at([-1, 3, 0]) + 3 * w.at([2, -1, 0]) + 9 * w.centre())
        })?;
        for shape in [[2, 0, 3], [2, 3, 0], [1, 2, 3], [3, 61, 3], [2, 6, 37]] {
            let image = noise(shape);
            let mut wanted = image.clone();
            for (mut plane, channel) in wanted.axis_iter_mut(Axis(2)).zip(image.axis_iter(Axis(2))) {
                plane.assign(&skew_on_host(channel));
            }
            assert_eq!(f.call(&image)?, wanted);
        }
        Ok(())
    });
}

#[test]
fn chunks_may_end_anywhere_in_a_row_and_write_past_the_cache() -> Outcome {
    let target = cpu().threads(3).streaming_bytes(0);
    let (stored, summed) =
        (compile_for(&target, skew)?, compile_for(&target, |m: Arr2<i32>| skew(m).flatten().sum())?);
    for shape in [[301, 203], [2, 30_011], [20_011, 3]] {
        let m = noise(shape);
        let wanted = skew_on_host(m.view());
        assert_eq!(summed.call(&m)?, wanted.sum());
        assert_eq!(stored.call(&m)?, wanted);
    }
    Ok(())
}
