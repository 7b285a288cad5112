//! Nested parallelism through the public interface: thresholds, and the pitfalls of folds inside a
//! map, with each version forced in turn.

use kenaz::passes::fusion::Version;
use kenaz::prelude::*;
use ndarray::{Array2, Axis, array, s};

use crate::pitfalls::{EMPTY, join};
use crate::support::{Outcome, cpu, on_every_target, on_every_version};

#[test]
fn every_setting_of_the_thresholds_gives_the_same_results() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| m.map(|row| row * row.sum()))?;
        let names: Vec<_> = f.sizes().iter().map(|size| size.name.to_string()).collect();
        let m = Array2::from_shape_fn((35, 9), |(i, j)| (i * j % 7) as i32);
        let expected = &m * &m.sum_axis(Axis(1)).insert_axis(Axis(1));
        let thresholds: Vec<_> = names.iter().filter(|name| name.starts_with("nest")).collect();
        for set in 0..1 << thresholds.len() {
            let value = |bit: usize| if set >> bit & 1 == 0 { 0 } else { i64::MAX };
            let sizes: Vec<_> =
                thresholds.iter().enumerate().map(|(bit, name)| (name.as_str(), value(bit))).collect();
            assert_eq!(f.with_sizes(&sizes)?.call(&m)?, expected, "{sizes:?}");
        }
        Ok(())
    });
}

#[test]
fn scans_and_sums_of_rows_cross_block_boundaries() {
    on_every_version(|target| {
        let f = compile_for(target, |m: Arr2<i32>| {
            m.map(|row| {
                let ranges = row.zip(row);
                (ranges.scan(EMPTY, join).unzip().0, ranges.scan_right(EMPTY, join).unzip().1, row.sum())
            })
            .unzip3()
        })?;
        for (rows, cols) in [(0, 3), (2, 0), (33, 1), (33, 7), (2, 257), (1, 1099)] {
            let (firsts, lasts, sums) = f.call(Array2::from_shape_fn((rows, cols), |(_, j)| j as i32))?;
            assert_eq!(firsts, Array2::zeros((rows, cols)));
            assert_eq!(lasts, Array2::from_elem((rows, cols), cols as i32 - 1));
            assert_eq!(*sums, vec![(0..cols as i32).sum::<i32>(); rows]);
        }
        Ok(())
    });
}

#[test]
fn rows_have_empty_segments_and_histograms_of_pairs() {
    const NONE: (i32, i32) = (i32::MAX, i32::MAX);
    on_every_version(|target| {
        let f = compile_for(target, |m: Arr2<i32>, lengths: Arr1<i64>| {
            m.map(|row| {
                let two_smallest = |(a, b): (Val<i32>, Val<i32>), (c, d): (Val<i32>, Val<i32>)| {
                    (a.min(c), a.max(c).min(b).min(d))
                };
                let bins = replicate(2, NONE).scatter_reduce(
                    row % 2,
                    row.map(|v| (v, i32::MAX)),
                    NONE,
                    two_smallest,
                );
                (row.segments_of_lengths(lengths).sum(), bins.unzip().1)
            })
            .unzip()
        })?;
        let (sums, seconds) = f.call(&array![[1, 2, 3, 4], [8, 7, 6, 5]], &[0, 3, 0, 1, 0])?;
        assert_eq!(sums, array![[0, 6, 0, 4, 0], [0, 21, 0, 5, 0]]);
        assert_eq!(seconds, array![[4, 3], [8, 7]]);
        Ok(())
    });
}

#[test]
fn a_distributed_nest_fails_only_where_its_rows_do() {
    on_every_version(|target| {
        let f = compile_for(target, |m: Arr2<i32>, picks: Arr1<i64>, steps: Val<i64>| {
            picks.map(|pick| for_loop(steps, m.at(pick), |_, row| row + row.sum()))
        })?;
        let m = array![[1, 2], [0, 1]];
        assert_eq!(f.call(&m, &[1, 0], 2)?, array![[4, 5], [13, 14]]);
        assert!(f.call(&m, &[], i64::MAX)?.is_empty());
        for steps in [0, 2] {
            let message = f.call(&m, &[1, 7], steps).unwrap_err().to_string();
            assert!(message.contains('7') && message.contains(file!()), "{message}");
        }
        Ok(())
    });
}

#[test]
fn the_passes_of_a_loop_fetch_the_next_row_and_the_result() -> Outcome {
    let target = cpu().passes(|options| options.fusion.version = Some(Version::Group));
    let program = |m: Arr2<i32>, steps: Val<i64>| m.map(|row| for_loop(steps, row, |_, row| row + row.rev()));
    let code = kenaz::inspect(&target, program)?.stage("imp")?.to_string();
    assert_eq!(code.matches("prefetch").count(), 2, "{code}");
    let f = compile_for(&target, program)?;
    // Less than a share, several, and more than is ever fetched.
    for width in [0, 3, 700, 5000] {
        let m = Array2::from_shape_fn((5, width), |(i, j)| (i * j % 7) as i32);
        assert_eq!(f.call(&m, 3)?, (&m + &m.slice(s![.., ..;-1])) * 4);
    }
    Ok(())
}
