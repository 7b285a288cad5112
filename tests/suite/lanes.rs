//! How the CPU gives lanes to the shapes that whole programs have: tiny rows, searches and many fields.

use std::array;

use kenaz::prelude::*;
use kenaz::{Isa, Trace};
use ndarray::{Array2, Array3};

use crate::support::{Outcome, cpu, on_targets};

const TARGETS: &[&str] = &["interp", "cpu", "cpu-cranelift", "cpu-512"];

/// The text of a stage, for AVX2.
fn stage<S>(name: &str, program: impl Trace<S>) -> String {
    kenaz::inspect(&Target::cpu().isa(Isa::Avx2), program).unwrap().stage(name).unwrap().to_string()
}

/// The lanes of the first block.
fn lanes<S>(program: impl Trace<S>) -> u32 {
    let text = stage("imp", program);
    let line = text.lines().find(|line| line.trim_start().starts_with("lanes ")).unwrap();
    line.split_once("0..").unwrap().1.trim_end_matches([' ', '{']).parse().unwrap()
}

#[test]
fn each_lane_computes_a_whole_tiny_row() {
    let channels = |m: Arr2<i32>| m.map_cells(|x| stack([x, x + 1, x * x]));
    // A row that fills a register keeps the lanes.
    assert_eq!(
        (lanes(channels), lanes(|m: Arr2<i32>| m.map_cells(|x| generate(8, |k| x << k.cast::<i32>())))),
        (8, 32)
    );

    on_targets(TARGETS, |target| {
        let f = compile_for(target, |m: Arr2<i32>| {
            let blocks = m.flatten().map(|x| generate_2d(2, 3, |i, j| x + (10 * i + j).cast::<i32>()));
            (channels(m), blocks)
        })?;
        for shape in [(0, 3), (3, 0), (1, 1), (3, 8), (5, 37)] {
            let m = Array2::from_shape_fn(shape, |(i, j)| (7 * i + j) as i32);
            let (pixels, blocks) = f.call(&m)?;
            assert!(pixels.iter().copied().eq(m.iter().flat_map(|&x| [x, x + 1, x * x])));
            assert!(blocks.iter().copied().eq(m.iter().flat_map(|&x| [0, 1, 2, 10, 11, 12].map(|k| x + k))));
        }
        Ok(())
    });
}

#[test]
fn tiny_rows_are_shared_among_threads() -> Outcome {
    let f = compile_for(&cpu().threads(3), |a: Arr2<u8>| a.map_cells(|x| stack([x, !x, x >> 1])))?;
    let a = Array2::from_shape_fn((301, 1001), |(i, j)| (i * j) as u8);
    let want = Array3::from_shape_fn((301, 1001, 3), |(i, j, k)| [a[[i, j]], !a[[i, j]], a[[i, j]] >> 1][k]);
    assert!(f.call(&a)? == want);
    Ok(())
}

/// Some steps, each to the mark whose distance has the least root. A mark below the place has none.
fn hops(places: Arr1<f32>, marks: Arr1<f32>, steps: Val<i64>) -> Arr1<f32> {
    places.map(|place| for_loop(steps, place, |_, place| marks.at((marks - place).sqrt().argmin()) + 1.0))
}

#[test]
fn a_search_in_each_lane_keeps_its_index_in_32_bits() {
    assert!(stage("vectorised", hops).contains("i32x8 = select("));
    // An index that is added up needs all its bits.
    let sums = |xs: Arr1<f32>, ys: Arr1<f32>, n: Val<i64>| {
        let below = |x: Val<f32>| ys.enumerate().map(|(k, y)| select(y.lt(x), k, 0)).sum();
        xs.map(|x| for_loop(n, x, |_, x| below(x).cast::<f32>()))
    };
    assert!(!stage("vectorised", sums).contains("i32x8 = select("));

    on_targets(TARGETS, |target| {
        let (places, marks): (Vec<_>, _) =
            ((0..70).map(|k| k as f32).collect(), [50.0, 9.0, 30.0, 9.0, 31.0]);
        let f = compile_for(target, hops)?;
        // Where all distances are NaN, the index is 0.
        let hop = |place: f32| {
            marks.into_iter().filter(|&mark| mark >= place).reduce(f32::min).unwrap_or(50.0) + 1.0
        };
        assert!(f.call(&places, &marks, 2)?.iter().copied().eq(places.iter().map(|&place| hop(hop(place)))));
        Ok(())
    });
}

#[test]
fn many_results_and_a_rare_wide_type_set_the_lanes() {
    fn fields<const N: usize>(xs: Arr1<f32>) -> Arr<[Val<f32>; N]> {
        xs.map(|x| array::from_fn(|k| x + k as f32))
    }
    assert_eq!([lanes(fields::<2>), lanes(fields::<9>)], [32, 8]);

    let mixed = |rounds| {
        move |n: Val<i64>| {
            let high = |i: Val<i64>| (i.cast::<u64>() >> 32).cast::<u32>();
            generate(n, |i| (0..rounds).fold(high(i), |x, _| (x * 69_069) ^ (x >> 7)))
        }
    };
    assert_eq!([lanes(mixed(1)), lanes(mixed(10))], [16, 32]);
}

#[test]
fn the_fields_of_an_argument_share_one_test_of_an_index() {
    let checked = stage("checked", |xs: Arr<[Val<f32>; 4]>, at: Arr1<u32>| xs.gather(at));
    assert_eq!(checked.matches("index_out_of_range").count(), 1, "{checked}");
}

#[test]
fn the_first_of_the_least_is_found_along_long_rows() {
    on_targets(TARGETS, |target| {
        let f = compile_for(target, |m: Arr2<f32>| (m.map(|row| row.argmin()), m.flatten().argmin()))?;
        let mut m = Array2::from_elem((4, 300), f32::NAN);
        // Ties within a lane, between lanes and with the tail. The first row has no number.
        for (row, columns, value) in
            [(1, [70, 134, 299], f32::INFINITY), (2, [67, 129, 299], -1.0), (3, [297, 298, 299], -1.0)]
        {
            columns.into_iter().for_each(|column| m[[row, column]] = value);
        }
        m[[3, 5]] = 0.0;
        let (of_rows, of_all) = f.call(&m)?;
        assert_eq!((&of_rows[..], of_all), (&[0, 70, 67, 297][..], 667));
        Ok(())
    });
}
