//! Sorts, selection, search and runs, against `std`.

use std::cmp::Ordering;

use kenaz::prelude::*;
use ndarray::Array2;

use crate::support::{Outcome, cpu, on_targets};

/// Empty, tiny, around a piece of a merge, and on both sides of the length that is sorted pair by pair.
const LENGTHS: [usize; 8] = [0, 1, 2, 7, 64, 65, 128, 129];
/// More than one block of a radix sort.
const BLOCKS: usize = 1100;
/// Enough for wide digits, and for several threads.
const LONG: usize = 270_001;

/// Runs `test` on each kind of machine, with the lengths that it is quick on.
fn on_each_machine(test: impl Fn(&Target, &[usize]) -> Outcome) {
    on_targets(&["interp", "sim"], |target| test(target, &LENGTHS));
    on_targets(&["cpu", "gpu"], |target| test(target, &[&LENGTHS[..], &[BLOCKS, LONG]].concat()));
}

fn noise(len: usize) -> Vec<u64> {
    let mix = |z: u64| (z ^ (z >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (1..=len as u64).map(|i| mix(mix(i.wrapping_mul(0x9e37_79b9_7f4a_7c15) + len as u64))).collect()
}

const SPECIAL_FLOATS: [f32; 10] =
    [-f32::NAN, f32::NEG_INFINITY, -1.0, -1e-40, -0.0, 0.0, 1e-40, 1.0, f32::INFINITY, f32::NAN];

/// Any bits, and many repeats of the special values.
fn floats(len: usize) -> Vec<f32> {
    let float = |z: u64| *SPECIAL_FLOATS.get((z >> 32) as usize % 30).unwrap_or(&f32::from_bits(z as u32));
    noise(len).into_iter().map(float).collect()
}

fn bits(floats: &[f32]) -> Vec<u32> {
    floats.iter().map(|x| x.to_bits()).collect()
}

fn sorted_by<T: Clone>(items: &[T], order: impl Fn(&T, &T) -> Ordering) -> Vec<T> {
    let mut items = items.to_vec();
    items.sort_by(order);
    items
}

fn indices_by<T>(items: &[T], order: impl Fn(&T, &T) -> Ordering) -> Vec<i64> {
    let indices = Vec::from_iter(0..items.len() as i64);
    sorted_by(&indices, |&i, &j| order(&items[i as usize], &items[j as usize]))
}

#[test]
fn floats_are_sorted_as_by_total_cmp() {
    let test = |target: &Target, lengths: &[usize]| {
        let f = compile_for(target, |xs: Arr1<f32>| xs.sort())?;
        for xs in lengths.iter().copied().map(floats).chain([floats(BLOCKS), vec![2.5; 200]]) {
            assert!(bits(&f.call(&xs)?) == bits(&sorted_by(&xs, f32::total_cmp)), "{} elements", xs.len());
        }
        Ok(())
    };
    on_each_machine(test);
    on_targets(&["cpu-cranelift", "gpu-webgpu"], |target| test(target, &[7, LONG]));
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
struct Record {
    flag: bool,
    score: i64,
    serial: u32,
}

#[test]
fn sorts_by_a_key_and_by_a_comparison_are_stable() {
    on_each_machine(|target, lengths| {
        let f = compile_for(target, |records: Arr<RecordVal>, rows: Arr2<u8>| {
            let by_key = records.zip(rows).sort_by_key(|(record, _)| (record.flag, record.score));
            (by_key.unzip(), records.zip(rows).sort_by(|(a, _), (b, _)| a.score.gt(b.score)).unzip())
        })?;
        for &len in lengths {
            // Both halves of a score count, and many are equal.
            let record = |(serial, z): (u32, u64)| Record {
                flag: z >> 63 == 1,
                score: ((z >> 40) as i64 % 41 - 20) * 0x3001_0203,
                serial,
            };
            let records = Vec::from_iter((0..).zip(noise(len)).map(record));
            let rows_of = |records: &[Record]| {
                Array2::from_shape_fn((len, 2), |(i, j)| records[i].serial.to_le_bytes()[j])
            };
            let (by_key, by_comparison) = f.call(&records, rows_of(&records))?;
            for ((got, rows), want) in [
                (by_key, sorted_by(&records, |a, b| (a.flag, a.score).cmp(&(b.flag, b.score)))),
                (by_comparison, sorted_by(&records, |a, b| b.score.cmp(&a.score))),
            ] {
                assert!(got == want && rows == rows_of(&want), "{len} elements");
            }
        }
        Ok(())
    });
}

#[test]
fn a_comparison_that_is_no_order_gives_elements_of_the_array() {
    on_each_machine(|target, _| {
        // Bit `k` of the rule answers for the operands whose low bits together are `k`.
        let f = compile_for(target, |xs: Arr1<u32>, rule: Val<u32>| {
            xs.sort_by(|a, b| ((rule >> ((a & 3) * 4 + (b & 3))) & 1).eq(1))
        })?;
        for (len, rule) in [1, 65, 200].into_iter().flat_map(|len| [0xffff, 0x5a3c, 0x1842].map(|r| (len, r)))
        {
            let got = f.call(Vec::from_iter(1000..1000 + len), rule)?;
            assert!(got.len() == len as usize && got.iter().all(|x| (1000..1000 + len).contains(x)));
        }
        Ok(())
    });
}

#[test]
fn the_top_k_come_first_and_a_k_out_of_range_fails() {
    on_each_machine(|target, lengths| {
        let line = line!() + 1;
        let f = compile_for(target, |xs: Arr1<f32>, k: Val<i64>| xs.top_k(k).unzip())?;
        let rising = Vec::from_iter((0..BLOCKS).map(|i| (i / 2) as f32));
        for xs in lengths.iter().copied().map(floats).chain([rising]) {
            let order = indices_by(&xs, |a, b| b.total_cmp(a));
            let ks = if xs.len() < BLOCKS { vec![0, 1, xs.len()] } else { vec![2, 150] };
            for k in ks.into_iter().filter(|&k| k <= xs.len()) {
                let (indices, values) = f.call(&xs, k as i64)?;
                assert_eq!(*indices, order[..k]);
                assert_eq!(bits(&values), Vec::from_iter(indices.iter().map(|&i| xs[i as usize].to_bits())));
            }
        }
        for (len, k) in [(3, 4), (3, -1), (0, 1), (3, i64::MAX)] {
            let error = f.call(floats(len), k).unwrap_err().to_string();
            assert!(error.starts_with(&format!("{}:{line}:", file!())), "{error}");
            assert!(error.ends_with(&format!("cannot take the top {k} of {len} elements")), "{error}");
        }
        Ok(())
    });
}

#[test]
fn searches_and_runs_agree_with_std() {
    on_each_machine(|target, lengths| {
        let f = compile_for(target, |xs: Arr1<i16>, keys: Arr1<i16>| {
            let distinct = xs.unique();
            let places =
                keys.map(|key| (distinct.binary_search(key), distinct.partition_point(|x| x.le(key))));
            (distinct, places, xs.dedup(), xs.run_length_encode())
        })?;
        let keys = Vec::from_iter(-8..8);
        for &len in lengths {
            let xs = Vec::from_iter(noise(len).iter().map(|z| (z >> 61) as i16 / 2 * 3 - 5));
            let (distinct, places, deduplicated, runs) = f.call(&xs, &keys)?;
            let mut want = sorted_by(&xs, Ord::cmp);
            want.dedup();
            assert_eq!(distinct, want);
            let place = |key| {
                let found = want.binary_search(key);
                let index = found.unwrap_or_else(|index| index) as i64;
                ((found.is_ok(), index), want.partition_point(|x| x <= key) as i64)
            };
            assert_eq!(places, Vec::from_iter(keys.iter().map(place)));
            let want = Vec::from_iter(xs.chunk_by(PartialEq::eq).map(|run| (run[0], run.len() as i64)));
            assert!(runs == want && deduplicated.iter().eq(want.iter().map(|(x, _)| x)), "{len} elements");
        }
        Ok(())
    });
}

#[test]
fn each_row_of_a_matrix_is_sorted_inside_a_map() {
    on_each_machine(|target, _| {
        let f = compile_for(target, |m: Arr2<u8>| {
            m.map(|row| {
                let merged = row.sort_by(|a, b| a.lt(b));
                let counts = (merged.run_length_encode().len(), merged.binary_search(100).1);
                (row.argsort().zip(merged), row.top_k(row.len().min(3)).unzip().0, counts)
            })
            .unzip3()
        })?;
        for (rows, len) in [(0, 5), (3, 0), (19, 5), (2, 130)] {
            let cells = Vec::from_iter(noise(rows * len).iter().map(|z| (z >> 56) as u8));
            let m = Array2::from_shape_vec((rows, len), cells).unwrap();
            let (pairs, top, counts) = f.call(&m)?;
            for (i, row) in m.rows().into_iter().enumerate() {
                let (row, k) = (row.to_vec(), len.min(3));
                let sorted = sorted_by(&row, Ord::cmp);
                let want = Vec::from_iter(indices_by(&row, Ord::cmp).into_iter().zip(sorted.clone()));
                assert_eq!(pairs[i * len..][..len], want);
                assert_eq!(top[i * k..][..k], indices_by(&row, |a, b| b.cmp(a))[..k]);
                let runs = sorted.chunk_by(PartialEq::eq).count();
                assert_eq!(counts[i], (runs as i64, sorted.partition_point(|&x| x < 100) as i64));
            }
        }
        Ok(())
    });
}

/// Whether a search finds each of some ascending values at its own index, and so sees them ascend.
fn ascend<T: Prim>(values: &[T]) -> Val<bool>
where
    for<'v> &'v [T]: kenaz::Embed<Array = Arr1<T>>,
{
    let values = constant(values);
    let is_found = |(i, value): (Val<i64>, Val<T>)| {
        let (found, index) = values.binary_search(value);
        found & index.eq(i)
    };
    values.enumerate().map(is_found).all()
}

#[test]
fn keys_of_every_type_have_rusts_order() {
    macro_rules! integers {
        ($($int:ty)+) => {
            [$(ascend(&[<$int>::MIN, <$int>::MIN + 1, <$int>::MAX / 2, <$int>::MAX / 2 + 1, <$int>::MAX])),+]
        };
    }
    on_each_machine(|target, _| {
        let f = compile_for(target, || {
            let tuples = constant(&[(-1i8, [9u64, 9]), (0, [1, 1 << 40]), (0, [2, 0])]);
            let is_second = tuples.binary_search(tuples.at(1)).1.eq(1);
            (
                integers!(i8 i16 i32 i64 u8 u16 u32 u64),
                [ascend(&[false, true]), ascend(&SPECIAL_FLOATS), is_second],
            )
        })?;
        assert_eq!(f.call()?, ([true; 8], [true; 3]));
        let doubles =
            [-f64::NAN, f64::MIN, -1.0 - f64::EPSILON, -1.0, -0.0, 0.0, 5e-324, f64::INFINITY, f64::NAN];
        assert!(compile_for(target, || ascend(&doubles))?.call()?);
        Ok(())
    });
}

#[test]
fn a_failure_in_a_comparison_or_a_key_is_at_its_own_line() -> Outcome {
    let line = line!() + 3;
    let f = compile_for(&Target::interp(), |xs: Arr1<i32>| {
        xs.sort_by(|a, b| {
            let ratio = a / b;
            ratio.lt(1)
        })
    })?;
    let error = f.call(&[0, 0]).unwrap_err().to_string();
    assert!(error.starts_with(&format!("{}:{line}:", file!())), "{error}");
    Ok(())
}

#[test]
fn a_radix_sort_refuses_more_elements_than_it_can_count() -> Outcome {
    let line = line!() + 1;
    let f = compile_for(&cpu(), |n: Val<i64>| replicate(n, true).sort().at(0))?;
    let error = f.call(1 << 32).unwrap_err().to_string();
    assert!(error.starts_with(&format!("{}:{line}:", file!())), "{error}");
    assert!(error.ends_with("4294967296 elements are too many for a radix sort"), "{error}");
    Ok(())
}

#[test]
fn long_rows_and_wide_floats_are_sorted_in_little_memory() {
    on_targets(&["interp", "cpu-cranelift"], |target| {
        let f = compile_for(&target.clone().memory_budget(1 << 20), |m: Arr2<f64>| {
            (m.sort_by(|a, b| a.at(0).lt(b.at(0))), m.at(0).slice(0, 6).argsort())
        })?;
        let mut m = Array2::from_shape_fn((2, 4000), |(i, _)| -(i as f64));
        m.row_mut(0).iter_mut().zip([1.0, f64::NAN, 0.0, -f64::NAN, -0.0, 1.0]).for_each(|(to, x)| *to = x);
        let (rows, order) = f.call(&m)?;
        assert_eq!((rows[0], rows[4000], &order[..]), (-1.0, 1.0, &[3, 4, 2, 0, 5, 1][..]));
        Ok(())
    });
}
