//! Faults that array compilers have shipped, each cut down to a small program. Inputs come at run
//! time, so that constant folding cannot hide a fault.

use kenaz::Error;
use kenaz::prelude::*;
use ndarray::{Array2, array};

use crate::support::{Outcome, cpu, on_every_target, on_fast_targets};

type Range = (Val<i32>, Val<i32>);
pub(crate) const EMPTY: (i32, i32) = (-1, -1);
const BAD: (i32, i32) = (-2, -2);

/// Joins adjacent ranges. Any swapped, lost or repeated element gives `BAD`, which absorbs everything.
pub(crate) fn join(left @ (a, b): Range, right @ (c, d): Range) -> Range {
    let joined = select(a.ge(0) & c.ge(0) & c.eq(b + 1), (a, d), BAD);
    select(a.eq(EMPTY.0), right, select(c.eq(EMPTY.0), left, joined))
}

#[test]
fn a_reduction_inside_a_map_keeps_its_order() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| m.map(|row| row.zip(row).reduce(EMPTY, join)).unzip())?;
        for (rows, cols) in [(1, 256), (100, 256), (100, 512)] {
            let (firsts, lasts) = f.call(Array2::from_shape_fn((rows, cols), |(_, j)| j as i32))?;
            assert_eq!((firsts.to_vec(), lasts.to_vec()), (vec![0; rows], vec![cols as i32 - 1; rows]));
        }
        Ok(())
    });
}

fn scan_ranges(target: &Target, lengths: impl Iterator<Item = i32>) -> Outcome {
    let f = compile_for(target, |xs: Arr1<i32>| {
        (xs.zip(xs).scan(EMPTY, join).unzip(), xs.zip(xs).scan_right(EMPTY, join).unzip())
    })?;
    for n in lengths {
        let xs = Vec::from_iter(0..n);
        let (from_left, from_right) = f.call(&xs)?;
        assert!(from_left.0.iter().all(|&first| first == 0) && *from_left.1 == xs, "length {n}");
        assert!(*from_right.0 == xs && from_right.1.iter().all(|&last| last == n - 1), "length {n}");
    }
    Ok(())
}

fn sum_ones(target: &Target, lengths: impl Iterator<Item = usize>) -> Outcome {
    let f = compile_for(target, |xs: Arr1<f32>| xs.sum())?;
    for n in lengths {
        assert_eq!(f.call(vec![1.0; n])?, n as f32);
    }
    Ok(())
}

#[test]
fn a_scan_crosses_block_boundaries() {
    on_every_target(|target| scan_ranges(target, (1..1100).step_by(157)));
    on_fast_targets(|target| scan_ranges(target, (1..1100).chain([300_007; 3])));
}

#[test]
fn a_reduction_has_a_partly_filled_last_block() {
    on_every_target(|target| sum_ones(target, (0..1100).step_by(157)));
    on_fast_targets(|target| sum_ones(target, 0..1100));
}

#[test]
#[ignore = "the interpreter has no blocks, and takes a minute over this"]
fn the_interpreter_scans_and_sums_every_length() {
    on_every_target(|target| scan_ranges(target, (1..1100).chain([300_007])));
    on_every_target(|target| sum_ones(target, 0..1100));
}

#[test]
fn a_reduction_has_a_zero_extent() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| m.map(|row| row.sum()))?;
        for (rows, cols) in [(0, 1), (3, 0), (0, 0)] {
            assert_eq!(*f.call(Array2::zeros((rows, cols)))?, vec![0; rows]);
        }
        Ok(())
    });
}

#[test]
fn segments_are_empty() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, lengths: Arr1<i64>| {
            let segments = xs.segments_of_lengths(lengths);
            [segments.scan(0, |a, b| a + b), segments.sum()]
        })?;
        let call = |xs: &[i32], lengths: &[i64]| Ok::<_, Error>(f.call(xs, lengths)?.map(|got| got.to_vec()));
        assert_eq!(call(&[], &[])?, [vec![], vec![]]);
        assert_eq!(call(&[], &[0, 0, 0])?, [vec![], vec![0, 0, 0]]);
        assert_eq!(call(&[1, 2, 3], &[0, 2, 0, 1, 0])?, [vec![1, 3, 3], vec![0, 3, 0, 3, 0]]);
        Ok(())
    });
}

#[test]
fn a_histogram_of_pairs_has_no_race() {
    const NONE: (i32, i32) = (i32::MAX, i32::MAX);
    on_every_target(|target| {
        let f = compile_for(target, |bins: Arr1<i32>, values: Arr1<i32>| {
            let items = values.map(|v| (v, i32::MAX));
            let two_smallest = |(a, b): Range, (c, d): Range| (a.min(c), a.max(c).min(b).min(d));
            replicate(3, NONE).scatter_reduce(bins, items, NONE, two_smallest).unzip()
        })?;
        let (bins, values): (Vec<i32>, Vec<i32>) = (0..3000).map(|i| (i % 3, 3000 - i)).unzip();
        for _ in 0..10 {
            let (smallest, next) = f.call(&bins, &values)?;
            assert_eq!((&*smallest, &*next), (&[3, 2, 1][..], &[6, 5, 4][..]));
        }
        Ok(())
    });
}

#[test]
fn fusion_does_not_cross_an_update_in_place() {
    on_every_target(|target| {
        // The first form scatters into an array that the program owns, and so may overwrite.
        let f = compile_for(target, |given: Arr1<i32>, at: Arr1<i64>| {
            [given.scan(0, Val::max), given].map(|xs| {
                let gathered = xs.gather(at);
                let ys = xs.scatter(at, at.map(|_| 0));
                (gathered + 1, ys + 2)
            })
        })?;
        for (gathered, ys) in f.call(&[10, 20, 30], &[2, 0, 0])? {
            assert_eq!((&*gathered, &*ys), (&[31, 11, 11][..], &[2, 22, 2][..]));
        }
        Ok(())
    });
}

#[test]
fn expansion_does_not_depend_on_which_duplicate_wins() {
    on_every_target(|target| {
        let f = compile_for(target, |counts: Arr1<i32>| {
            counts.enumerate().expand(|(_, n)| n, |(owner, _), _| owner)
        })?;
        for repeats in [1, 10_000] {
            let want =
                Vec::from_iter((0..repeats as i64).flat_map(|r| [0, 0, 3, 3, 3].map(|owner| owner + 4 * r)));
            assert_eq!(*f.call([2, 0, 0, 3].repeat(repeats))?, want);
        }
        Ok(())
    });
}

#[test]
fn a_scatter_checks_each_axis() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, rows: Arr1<i64>, cols: Arr1<i64>, values: Arr1<i32>| {
            m.scatter_nd(rows.zip(cols).map(|(i, j)| [i, j]), values)
        })?;
        let got = f.call(Array2::zeros((2, 3)), &[0, 1, 1], &[3, -1, 2], &[7, 8, 9])?;
        assert_eq!(got, array![[0, 0, 0], [0, 0, 9]]);
        Ok(())
    });
}

#[test]
fn a_stencil_reaches_further_than_the_array_is_long() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            [Boundary::Wrap, Boundary::Mirror]
                .map(|edge| xs.stencil_1d(edge, |w| 10 * w.at([-1]) + w.at([4])))
        })?;
        let table: [[&[i32]; 3]; 3] = [
            [&[1, 2, 3], &[32, 13, 21], &[21, 12, 23]],
            [&[1, 2], &[21, 12], &[21, 12]],
            [&[7], &[77], &[77]],
        ];
        for [xs, wrapped, mirrored] in table {
            assert_eq!(f.call(xs)?.map(|got| got.to_vec()), [wrapped, mirrored]);
        }
        Ok(())
    });
}

#[test]
fn a_failure_does_not_escape_a_loop_that_never_runs() {
    on_every_target(|target| {
        let f = compile_for(target, |n: Val<i64>, xs: Arr1<i32>, d: Val<i32>| {
            for_loop(n, 5, |_, total| total + xs.at(2) + 10 / d)
        })?;
        assert_eq!(f.call(0, &[], 0)?, 5);
        assert_eq!(f.call(2, &[0, 0, 1], 5)?, 11);
        Ok(())
    });
}

#[test]
fn a_shared_read_stays_under_its_guards() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            let pair = |i: Val<i64>| {
                (cond(i.lt(xs.len()), || xs.at(i), || -1), cond(i.lt(xs.len()), || 2 * xs.at(i), || -2))
            };
            generate(4, pair).unzip()
        })?;
        let (once, twice) = f.call(&[4, 5])?;
        assert_eq!((&*once, &*twice), (&[4, 5, -1, -1][..], &[8, 10, -2, -2][..]));
        Ok(())
    });
}

#[test]
fn extremes_skip_nan() {
    on_every_target(|target| {
        let f =
            compile_for(target, |xs: Arr1<f32>| ((xs.maximum(), xs.argmax()), (xs.minimum(), xs.argmin())))?;
        assert_eq!(f.call(&[1.0, f32::NAN, 3.0])?, ((3.0, 2), (1.0, 0)));
        let ((greatest, at_greatest), (least, at_least)) = f.call(&[f32::NAN; 100])?;
        assert!(greatest.is_nan() && least.is_nan() && (at_greatest, at_least) == (0, 0));
        for (place, last, first) in [(0, 999, 1), (500, 999, 0), (999, 998, 0)] {
            let xs = Vec::from_iter((0..1000).map(|i| if i == place { f32::NAN } else { i as f32 }));
            assert_eq!(f.call(&xs)?, ((last as f32, last), (first as f32, first)));
        }
        Ok(())
    });
}

#[test]
fn constants_may_be_infinite_or_nan() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<f32>| {
            [f32::NEG_INFINITY, f32::INFINITY, f32::NAN]
                .map(|other| xs.map(|x| cond(x.gt(0.0), || x, || other)))
        })?;
        let [low, high, nan] = f.call(&[2.0, -1.0])?;
        assert_eq!((&*low, &*high), (&[2.0, f32::NEG_INFINITY][..], &[2.0, f32::INFINITY][..]));
        assert!(nan[0] == 2.0 && nan[1].is_nan());
        Ok(())
    });
}

/// Without sharing the program would have 3^64 operations.
#[test]
fn sharing_is_kept() {
    on_every_target(|target| {
        let f = compile_for(target, |x: Val<u32>, table: Arr1<u32>| {
            let x = (0..64).fold(x, |x, _| x * x + x + 1);
            (x, table.at(x % 10))
        })?;
        assert_eq!(f.call(1, Vec::from_iter(0..10))?, (2_187_784_833, 3));
        Ok(())
    });
}

fn count_up(target: &Target, steps: i32) -> Outcome {
    let looped = compile_for(target, |xs: Arr1<i32>, steps: Val<i32>| for_loop(steps, xs, |_, xs| xs + 1))?;
    assert_eq!(*looped.call(&[0; 1000], steps)?, [steps; 1000]);
    let step = compile_for(target, |xs: Arr1<i32>| xs + 1)?;
    let mut xs = step.call(&[0; 1000])?;
    for _ in 1..steps {
        xs = step.call(&xs)?;
    }
    assert_eq!(*xs, [steps; 1000]);
    Ok(())
}

#[test]
fn a_loop_takes_a_thousand_steps() {
    on_every_target(|target| count_up(target, 1000));
}

/// The peak is that of the process, so no other test may run meanwhile.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "takes a million steps; run it with --test-threads=1"]
fn memory_does_not_grow_in_a_loop() -> Outcome {
    let peak_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap()
    };
    count_up(&cpu(), 1000)?;
    let before = peak_kib();
    count_up(&cpu(), 1_000_000)?;
    assert!(peak_kib() < before + 4096, "the peak rose from {before} to {} KiB", peak_kib());
    Ok(())
}

#[test]
#[ignore = "needs 2 GiB"]
fn positions_beyond_32_bits_do_not_wrap() -> Outcome {
    let byte = |position: Val<i64>| (position % 251).cast::<u8>();
    let vector = compile_for(&cpu(), |n: Val<i64>| generate(n, byte))?;
    assert_eq!(vector.call((1 << 31) + 8)?.last(), Some(&194));
    drop(vector);
    let matrix = compile_for(&cpu(), |n: Val<i64>| generate_2d(n, n, |i, j| byte(i * n + j)))?;
    assert_eq!(matrix.call(46_341)?.last(), Some(&50));
    Ok(())
}
