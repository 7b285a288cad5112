use kenaz::prelude::*;
use ndarray::{Array2, array, s};

use super::{LENGTHS, SHAPES, at_two_scales, fails, matrix, numbers};
use crate::support::on_every_target;

#[test]
fn updates_replace_an_element_or_a_row_and_leave_the_original() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, row: Arr1<i32>, i: Val<i64>, j: Val<i64>| {
            let (rows, sums) = m.zip(m.sum_axis(1)).update(i, (row, 0)).unzip();
            ([m.update_nd([i, j], 0), rows, m.map(|row| row.update(j, 0)), m + 0], sums)
        })?;
        let m = array![[1, 2, 3], [4, 5, 6]];
        let ([cell, rows, nested, original], sums) = f.call(&m, &[7, 8, 9], 1, 2)?;
        assert_eq!(cell, array![[1, 2, 3], [4, 5, 0]]);
        assert_eq!(rows, array![[1, 2, 3], [7, 8, 9]]);
        assert_eq!(nested, array![[1, 2, 0], [4, 5, 0]]);
        assert_eq!(original, m);
        assert_eq!(*sums, [6, 0]);
        fails(f.call(&m, &[7, 8, 9], 2, 0), "index 2 is out of range for length 2");
        fails(f.call(&m, &[7, 8, 9], 0, -1), "index -1 is out of range for length 3");
        fails(f.call(&m, &[7, 8], 0, 0), "sizes differ: 3 and 2");
        Ok(())
    });
}

#[test]
fn updates_replace_a_block() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, block: Arr2<i32>, i: Val<i64>, j: Val<i64>| {
            // The second block overlaps the place that it goes to.
            [m.update_slice_nd([i, j], block), m.update_slice(1, m.slice(0, m.len() - 1))]
        })?;
        let m = matrix((5, 37));
        for ((r, c), (i, j)) in [((0, 0), (5, 37)), ((2, 19), (1, 3)), ((5, 37), (0, 0))] {
            let block = -matrix((r, c));
            let [placed, shifted] = f.call(&m, &block, i as i64, j as i64)?;
            let mut want = m.clone();
            want.slice_mut(s![i..i + r, j..j + c]).assign(&block);
            assert_eq!(placed, want);
            assert_eq!(shifted, m.select(ndarray::Axis(0), &[0, 0, 1, 2, 3]));
        }
        fails(f.call(&m, matrix((2, 2)), 4, 0), "slice 4..6 is out of range for length 5");
        fails(f.call(&m, matrix((2, 2)), 0, -1), "slice -1..1 is out of range for length 37");
        Ok(())
    });
}

#[test]
fn scatters_drop_what_is_out_of_range() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, at: Arr1<i64>, values: Arr1<i32>| {
            let nested = generate(2, |_| xs.scatter(at, values)).at(1);
            [
                xs.scatter(at, values),
                xs.scatter_distinct(at, values),
                xs.scatter(at.cast::<u64>(), values),
                nested,
            ]
        })?;
        for len in LENGTHS {
            let at =
                Vec::from_iter((-2..len as i64 + 2).rev().step_by(2).chain([i64::MIN, i64::MAX, 1 << 32]));
            let (mut xs, values) = (numbers(len), Vec::from_iter(100..100 + at.len() as i32));
            let got = f.call(&xs, &at, &values)?;
            for (&i, &value) in at.iter().zip(&values).filter(|(i, _)| (0..len as i64).contains(i)) {
                xs[i as usize] = value;
            }
            got.into_iter().for_each(|got| assert_eq!(*got, xs));
        }
        fails(f.call(&[1], &[0, 1], &[5]), "sizes differ: 2 and 1");
        Ok(())
    });
}

#[test]
fn one_writer_wins_the_whole_element() {
    at_two_scales(|target, long| {
        let f = compile_for(target, |n: Val<i64>| {
            let values = generate(n, |i| (i, replicate(3, i.cast::<i32>())));
            replicate(5, (-1i64, replicate(3, -1))).scatter(iota(n) % 5, values).unzip()
        })?;
        let (winners, rows) = f.call(long as i64)?;
        for (bin, (&winner, row)) in (0..).zip(winners.iter().zip(rows.chunks(3))) {
            assert_eq!((winner % 5, row), (bin, &[winner as i32; 3][..]));
        }
        Ok(())
    });
}

#[test]
fn an_unspecified_array_takes_a_scatter() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, rows: Val<i64>| {
            let (_, cols) = m.dim();
            let places = generate_2d(rows, cols, |i, j| [j, i]).flatten();
            let unwritten = Arr1::<bool>::unspecified([rows]).cast::<u8>().le(1).all();
            (Arr2::<i32>::unspecified([cols, rows]).scatter_distinct_nd(places, m.flatten()), unwritten)
        })?;
        for shape in SHAPES {
            let (transposed, bools_are_valid) = f.call(matrix(shape), shape.0 as i64)?;
            assert_eq!(transposed, matrix(shape).t().to_owned());
            assert!(bools_are_valid);
        }
        fails(f.call(matrix((2, 2)), -1), "size -1 is negative");
        Ok(())
    });
}

#[test]
fn values_fold_into_their_bins() {
    at_two_scales(|target, long| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            let add = |a, b| a + b;
            let even_only = xs.map(|x| select((x & 1).eq(0), x.cast::<i64>(), NOWHERE));
            let pairs = xs.map(|x| generate(2, |k| x * k.cast::<i32>() + 1));
            let zeros = replicate(2, 0);
            (
                replicate(20, 1000).scatter_reduce(even_only, xs, 0, add),
                replicate(3, replicate(4, 0)).scatter_reduce_nd(xs.map(|x| [x % 4, x % 5]), xs, 0, add),
                replicate(20, zeros).scatter_reduce(xs, pairs, zeros, |a, b| a + b),
                generate(2, |k| {
                    replicate(20, -99).scatter_reduce(xs / 2, xs * k.cast::<i32>(), i32::MIN, Val::max)
                }),
            )
        })?;
        for len in LENGTHS.into_iter().chain([long]) {
            let xs = numbers(len);
            let (even, grid, rows, nested) = f.call(&xs)?;
            let those = |test: &dyn Fn(i32) -> bool| Vec::from_iter(xs.iter().copied().filter(|&x| test(x)));
            let sum = |test: &dyn Fn(i32) -> bool| those(test).iter().sum::<i32>();
            assert_eq!(*even, Vec::from_iter((0..20).map(|bin| 1000 + sum(&|x| x == bin && x % 2 == 0))));
            assert_eq!(
                grid,
                Array2::from_shape_fn((3, 4), |(i, j)| sum(&|x| (x % 4, x % 5) == (i as i32, j as i32)))
            );
            let pair = |(bin, k)| those(&|x| x == bin as i32).iter().map(|x| x * k as i32 + 1).sum::<i32>();
            assert_eq!(rows, Array2::from_shape_fn((20, 2), pair));
            let greatest =
                |(k, bin)| those(&|x| x / 2 == bin as i32).iter().fold(-99, |a, x| a.max(x * k as i32));
            assert_eq!(nested, Array2::from_shape_fn((2, 20), greatest));
        }
        Ok(())
    });
}
