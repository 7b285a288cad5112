//! Routines on each matrix of a batch. The other modules run the rest inside a map.

use std::cmp::Reverse;

use kenaz::ConvolveMode::Valid;
use kenaz::prelude::*;
use ndarray::{Array2, Array3, Axis, array, s};

use super::noise;
use crate::support::on_targets;

const TARGETS: [&str; 4] = ["interp", "cpu-cranelift", "sim", "gpu"];

fn batch(count: usize) -> Array3<i32> {
    Array3::from_shape_vec((count, 3, 5), noise(count * 15, 1)).unwrap().mapv(|x| (x * 4.0) as i32)
}

#[test]
fn products_and_convolutions_work_inside_a_map() {
    on_targets(&TARGETS, |target| {
        let f = compile_for(target, |ms: Arr3<i32>, kernel: Arr2<i32>| {
            let results = ms.map(|m| {
                let (first, last) = (m.at(0), m.at(2));
                let matrices = (m.matmul(m.t()), first.outer(last), m.convolve_2d(kernel, Valid));
                (first.dot(last), m.matvec(first), matrices)
            });
            let (dots, images, matrices) = results.unzip3();
            (dots, images, matrices.unzip3())
        })?;
        for ms in [0, 9].map(batch) {
            let (dots, images, (squares, outers, steps)) = f.call(&ms, &array![[1, 0], [0, -1]])?;
            assert_eq!(dots.len(), ms.len_of(Axis(0)));
            for (i, m) in ms.outer_iter().enumerate() {
                let (first, last) = (m.row(0), m.row(2));
                assert_eq!((dots[i], images.view().row(i)), (first.dot(&last), m.dot(&first).view()));
                let outer = Array2::from_shape_fn((5, 5), |(y, x)| first[y] * last[x]);
                let step = &m.slice(s![1.., 1..]) - &m.slice(s![..2, ..4]);
                for (got, want) in [(&squares, m.dot(&m.t())), (&outers, outer), (&steps, step)] {
                    assert_eq!(got.view().index_axis(Axis(0), i), want);
                }
            }
        }
        Ok(())
    });
}

#[test]
fn sorts_by_a_key_and_distinct_elements_work_inside_a_map() {
    on_targets(&TARGETS, |target| {
        let f = compile_for(target, |ms: Arr3<i32>| {
            let results = ms.map(|m| {
                let cells = m.flatten();
                (cells.sort_by_key(|x| -x.abs()), cells.dedup().sum(), cells.unique().len())
            });
            results.unzip3()
        })?;
        let ms = batch(9);
        let (sorted, sums, counts) = f.call(&ms)?;
        for (i, m) in ms.outer_iter().enumerate() {
            let [mut by_key, mut runs, mut distinct] = [(); 3].map(|()| Vec::from_iter(m.iter().copied()));
            by_key.sort_by_key(|x| Reverse(x.abs()));
            runs.dedup();
            distinct.sort();
            distinct.dedup();
            assert_eq!(sorted[i * 15..][..15], by_key);
            assert_eq!((sums[i], counts[i]), (runs.iter().sum(), distinct.len() as i64));
        }
        Ok(())
    });
}
