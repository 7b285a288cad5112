//! Folds whose inputs many points share, in tiles on the CPU.

use kenaz::codegen_cpu::Isa;
use kenaz::ir::remark::Outcome::Tiled;
use kenaz::passes::fusion::Version;
use kenaz::prelude::*;
use kenaz::{Tier, Trace, inspect};
use ndarray::{Array1, Array2, Array3, Axis, s};

use crate::language::{IDENTITY, compose, composed};
use crate::support::{Outcome, cpu, on_every_target};

/// Takes the tiled version at every size.
fn tiled() -> Target {
    cpu().threads(3).passes(|options| options.fusion.version = Some(Version::Tiled))
}

/// From -8 to 7, so that sums of products are exact as floats too.
fn noise(rows: usize, columns: usize) -> Array2<i32> {
    let hash = |i: i32| i.wrapping_mul(i).wrapping_mul(0x2545_f491) >> 28;
    Array2::from_shape_fn((rows, columns), |(i, j)| hash((i * columns + j + 7 * rows) as i32))
}

fn floats(rows: usize, columns: usize) -> Array2<f32> {
    noise(rows, columns).mapv(|x| x as f32)
}

fn product(a: Arr2<f32>, b: Arr2<f32>) -> Arr2<f32> {
    a.map(|row| b.t().map(|column| (row * column).sum()))
}

fn batched_product(a: Arr3<f32>, b: Arr3<f32>) -> Arr3<f32> {
    a.zip(b).map(|(a, b)| product(a, b))
}

fn squared_distance(a: Arr1<f32>, b: Arr1<f32>) -> Val<f32> {
    (a - b).map(|gap| gap * gap).sum()
}

fn nearest(points: Arr2<f32>, centres: Arr2<f32>) -> Arr1<i64> {
    points.map(|point| centres.map(|centre| squared_distance(point, centre)).argmin())
}

/// The register tiles that the CPU uses for a program, as "rows by columns".
fn tiles<S>(isa: Isa, program: impl Trace<S>) -> Vec<String> {
    let explanation = inspect(&Target::cpu().isa(isa).tier(Tier::C), program).unwrap().explain();
    let tiled = explanation.remarks().iter().filter(|remark| remark.outcome == Tiled);
    let tile = |what: &str| {
        Some(what.strip_prefix("this map keeps ")?.strip_suffix(" folds in registers")?.to_owned())
    };
    let mut tiles: Vec<_> = tiled.filter_map(|remark| tile(&remark.what)).collect();
    // Several versions of a nest may be tiled.
    tiles.dedup();
    tiles
}

#[test]
fn one_tiling_serves_every_kind_of_product() {
    let max_plus = |a: Arr2<f32>, b: Arr2<f32>| a.map(|row| b.t().map(|column| (row + column).maximum()));
    let distances = |a: Arr2<f32>, b: Arr2<f32>| a.map(|p| b.map(|q| squared_distance(p, q).sqrt()));
    let found = [
        tiles(Isa::Avx2, product),
        tiles(Isa::Avx2, batched_product),
        tiles(Isa::Avx2, |a: Arr2<f32>, b: Arr2<f32>| product(a.t(), b.t())),
        tiles(Isa::Avx2, |a: Arr2<f32>, b: Arr2<u8>| product(a.abs(), b.cast::<f32>() - 128.0)),
        tiles(Isa::Avx2, max_plus),
        tiles(Isa::Avx2, distances),
        tiles(Isa::Avx2, nearest),
    ];
    assert_eq!(found[..5], [["6 by 16"]; 5]);
    assert_eq!(found[5..], [["4 by 16"]; 2]);
}

/// See Note [The C compiler unrolls].
#[test]
fn the_steps_of_a_tight_tile_are_written_out_only_for_cranelift() -> Outcome {
    let target = |tier| Target::cpu().isa(Isa::Avx2).tier(tier);
    let products = |tier| -> Result<usize, kenaz::Error> {
        Ok(inspect(&target(tier), product)?.stage("imp")?.to_string().matches("mul_add(").count())
    };
    // One for each row of a step. Cranelift has four steps in a trip, and a loop for the rest.
    assert_eq!((products(Tier::C)?, products(Tier::Cranelift)?), (6, 5 * 5));
    let unrolled = |c: &kenaz::StageListing| c.to_string().matches("#pragma GCC unroll 4").count();
    assert_eq!(unrolled(inspect(&target(Tier::C), product)?.stage("c")?), 1);
    let heavy = |a: Arr2<f32>, b: Arr2<f32>| a.map(|p| b.map(|q| ((p - q).abs() / (p + q)).sum()));
    assert_eq!(unrolled(inspect(&target(Tier::C), heavy)?.stage("c")?), 0);
    Ok(())
}

#[test]
fn tiles_fill_the_registers_of_the_target() {
    assert_eq!(tiles(Isa::Avx512, product), ["6 by 64"]);
    assert_eq!(tiles(Isa::Neon, product), ["6 by 16"]);
    let doubles = |a: Arr2<f64>, b: Arr2<f64>| a.map(|row| b.map(|column| (row * column).sum()));
    assert_eq!(tiles(Isa::Avx2, doubles), ["6 by 8"]);
    let two_sums = |a: Arr2<f32>, b: Arr2<f32>| a.map(|p| b.map(|q| (p * q).sum() / (p - q).abs().sum()));
    assert_eq!(tiles(Isa::Avx2, two_sums), ["2 by 16"]);
}

#[test]
fn folds_that_share_nothing_or_differ_in_length_or_print_are_not_tiled() {
    let own_inputs = |a: Arr3<f32>, b: Arr3<f32>| (a * b).map(|plane| plane.map(|row| row.sum()));
    let triangular = |a: Arr2<f32>| {
        generate_2d(a.len(), a.len(), |i, j| generate(j, |k| a.at_nd([i, k]) * a.at_nd([k, j])).sum())
    };
    let printing = |a: Arr2<f32>, b: Arr2<f32>| {
        a.map(|row| {
            b.map(|column| {
                let sum = (row * column).sum();
                debug_print("{}", sum);
                sum
            })
        })
    };
    let found = [tiles(Isa::Avx2, own_inputs), tiles(Isa::Avx2, triangular), tiles(Isa::Avx2, printing)];
    assert_eq!(found, [[""; 0]; 3]);
}

/// Sizes that end inside a tile and inside a block along each level, and a fold that is cut into pieces.
const AWKWARD: [(usize, usize, usize); 9] = [
    (0, 3, 4),
    (3, 0, 4),
    (3, 4, 0),
    (1, 1, 1),
    (6, 256, 64),
    (7, 257, 17),
    (590, 3, 70),
    (13, 300, 530),
    (5, 2500, 9),
];

#[test]
fn products_are_right_at_every_edge_and_width() -> Outcome {
    for bits in [128, 256, 512] {
        let f = compile_for(&tiled().vector_bits(bits), batched_product)?;
        for (m, k, n) in AWKWARD {
            let (a, b) = (floats(2 * m, k), floats(2 * k, n));
            let (a, b) =
                (a.into_shape_with_order((2, m, k)).unwrap(), b.into_shape_with_order((2, k, n)).unwrap());
            let mut expected = Array3::zeros((2, m, n));
            for (batch, mut plane) in expected.outer_iter_mut().enumerate() {
                plane.assign(&a.index_axis(Axis(0), batch).dot(&b.index_axis(Axis(0), batch)));
            }
            assert!(f.call(&a, &b)? == expected, "{m} by {k} by {n} at {bits} bits");
        }
    }
    Ok(())
}

#[test]
fn tiles_keep_the_order_of_an_operator_and_the_statements_around_it() -> Outcome {
    let f = compile_for(&tiled(), |a: Arr2<i32>, b: Arr2<i32>| {
        let folds = a.t().enumerate().map(|(i, row)| {
            b.enumerate().map(|(j, column)| {
                let skew = (i - j).cast::<i32>();
                let maps = (row * 0x1357_9bdf + (column + 9) * 0x0246_8ace + skew) | 0x1_0001;
                (maps.reduce(IDENTITY, compose) ^ skew, row.lt(column).any())
            })
        });
        (folds.map(|row| row.unzip().0), folds.map(|row| row.unzip().1))
    })?;
    for (m, k, n) in AWKWARD.into_iter().filter(|&(m, k, n)| m * k * n < 200_000) {
        let (a, b) = (noise(k, m), noise(n, k));
        let expected = Array2::from_shape_fn((m, n), |(i, j)| {
            let (skew, pairs) = (i as i32 - j as i32, || a.column(i).into_iter().zip(b.row(j)));
            let map = |(x, y): (&i32, &i32)| {
                x.wrapping_mul(0x1357_9bdf).wrapping_add((y + 9) * 0x0246_8ace + skew) | 0x1_0001
            };
            (composed(&pairs().map(map).collect::<Vec<_>>()) ^ skew, pairs().any(|(x, y)| x < y))
        });
        let (folds, any_less) = f.call(&a, &b)?;
        assert!(
            folds == expected.mapv(|pair| pair.0) && any_less == expected.mapv(|pair| pair.1),
            "{m} by {k} by {n}"
        );
    }
    Ok(())
}

#[test]
fn the_nearest_of_many_is_the_first_among_equals() -> Outcome {
    for bits in [128, 256] {
        let f = compile_for(&tiled().vector_bits(bits), nearest)?;
        for (points, dims, centres) in
            [(0, 2, 0), (3, 0, 2), (1, 1, 1), (1601, 3, 13), (21, 2, 600), (17, 300, 7)]
        {
            let (points, mut centres) = (floats(points, dims), floats(centres, dims));
            centres.slice_mut(s![..;5, ..]).fill(f32::NAN);
            let expected = points.outer_iter().map(|point| {
                let distance = |centre| {
                    point.iter().zip(centres.row(centre)).map(|(p, c)| (p - c) * (p - c)).sum::<f32>()
                };
                let numbers = (0..centres.nrows())
                    .map(|centre| (distance(centre), centre))
                    .filter(|(d, _)| !d.is_nan());
                numbers.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, centre)| centre as i64)
            });
            assert_eq!(f.call(&points, &centres)?, expected.collect::<Vec<_>>());
        }
    }
    Ok(())
}

#[test]
fn an_outer_fold_keeps_its_order_and_may_be_empty() -> Outcome {
    let f = compile_for(&tiled(), |a: Arr2<i32>, b: Arr2<i32>| {
        a.map(|p| {
            let norm = (p * p).sum();
            b.map(|q| ((p * -q).sum() * 0x0135_79bd + norm) | 0x1_0001).reduce(IDENTITY, compose) + norm
        })
    })?;
    for (points, dims, others) in [(5, 3, 0), (35, 4, 531), (9, 260, 11)] {
        let (a, b) = (noise(points, dims), noise(others, dims));
        let expected = a.outer_iter().map(|p| {
            let map = |dot: i32| (-dot).wrapping_mul(0x0135_79bd).wrapping_add(p.dot(&p)) | 0x1_0001;
            composed(&b.outer_iter().map(|q| map(p.dot(&q))).collect::<Vec<_>>()).wrapping_add(p.dot(&p))
        });
        assert_eq!(f.call(&a, &b)?, expected.collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn points_in_one_row_share_each_element() -> Outcome {
    let pulls = |xs: Arr1<f32>, weights: Arr1<f32>| xs.map(|own| ((xs - own) * weights).sum());
    assert_eq!(tiles(Isa::Avx2, pulls), ["1 by 32"]);
    let f = compile_for(&tiled(), pulls)?;
    for len in [0, 1, 32, 77] {
        let both = floats(2, len);
        let (xs, weights) = (both.row(0), both.row(1));
        assert!(f.call(xs, weights)? == xs.mapv(|own| (&xs - own).dot(&weights)));
    }
    Ok(())
}

#[test]
fn tiles_report_each_failure_and_their_padding_adds_none() -> Outcome {
    let f = compile_for(&tiled(), |a: Arr2<i32>, b: Arr2<i32>, table: Arr1<i32>| {
        a.map(|row| {
            b.t().map(|column| {
                let sum = row.zip(column).map(|(x, y)| table.at(x) * (840 / y) / (x - y)).sum();
                assert(sum.lt(1_000_000), "the sum is {}", sum);
                sum
            })
        })
    })?;
    // Zeros as padding would fail in both divisions.
    let (a, b, table) = (Array2::from_elem((7, 5), 1), Array2::from_elem((5, 19), 3), [0, 2, 0, 4, 9999]);
    assert!(f.call(&a, &b, &table)? == Array2::from_elem((7, 19), -1400));
    for (x, y, message) in [
        (5, 3, "index 5 is out of range for length 5"),
        (1, 0, "division of 840 by zero"),
        (0, 1, "division of 1680 by zero"),
        (4, 3, "the sum is 2798600"),
    ] {
        let (mut a, mut b) = (a.clone(), b.clone());
        (a[(6, 4)], b[(4, 18)]) = (x, y);
        let error = f.call(&a, &b, &table).unwrap_err().to_string();
        assert!(error.contains(message) && error.contains(file!()), "{error}");
    }
    // No point reads the zeros.
    assert_eq!(f.call(Array2::zeros((0, 5)), Array2::zeros((5, 19)), &table)?.shape(), [0, 19]);
    Ok(())
}

#[test]
fn tiles_give_the_same_bits_on_any_number_of_threads() -> Outcome {
    let [one, several] = [1, 5].map(|threads| compile_for(&tiled().threads(threads), batched_product));
    let (one, several) = (one?, several?);
    for (m, k, n) in [(100, 300, 150), (9, 20_000, 7)] {
        let [a, b] = [floats(m, k), floats(k, n)].map(|exact| (exact / 7.0).insert_axis(Axis(0)));
        assert!(one.call(&a, &b)?.to_vec() == several.call(&a, &b)?.to_vec());
    }
    Ok(())
}

#[test]
fn rows_are_folded_into_their_bins() {
    on_every_target(|target| {
        let f = compile_for(target, |keys: Arr1<i32>, rows: Arr2<i32>| {
            let none = (0, replicate(rows.dim().1, 0));
            let values = rows.map(|row| (val(1), row));
            let sums = replicate(5, none).scatter_reduce(keys, values, none, |a, b| (a.0 + b.0, a.1 + b.1));
            // Each place of the result depends on the first of the left row, so it cannot overwrite it.
            let greater = |a: Arr1<i32>, b: Arr1<i32>| {
                generate(a.len(), |i| select(a.at(i.min(0)).lt(b.at(i.min(0))), b.at(i), a.at(i)))
            };
            let lowest = replicate(rows.dim().1, i32::MIN);
            let numbered = rows.enumerate().map(|(i, row)| row + 16 * i.cast::<i32>());
            (sums.unzip(), replicate(5, lowest).scatter_reduce(keys, numbered, lowest, greater))
        })?;
        for (len, width) in [(0, 3), (9, 0), (40, 19)] {
            let (keys, rows) = (noise(1, len).remove_axis(Axis(0)), noise(len, width));
            let (mut counts, mut sums) = (Array1::zeros(5), Array2::zeros((5, width)));
            let mut last = Array2::from_elem((5, width), i32::MIN);
            for (i, &key) in keys.iter().enumerate().filter(|(_, key)| (0..5).contains(*key)) {
                counts[key as usize] += 1;
                sums.row_mut(key as usize).scaled_add(1, &rows.row(i));
                last.row_mut(key as usize).assign(&(&rows.row(i) + 16 * i as i32));
            }
            let ((found_counts, found_sums), found_last) = f.call(&keys, &rows)?;
            assert!(found_counts == counts && found_sums == sums && found_last == last);
        }
        Ok(())
    });
}
