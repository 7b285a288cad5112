use std::iter;

use kenaz::prelude::*;
use ndarray::{Array2, Array3, array};

use super::{LENGTHS, SHAPES, at_two_scales, cube, fails, matrix, numbers};
use crate::support::on_every_target;

#[test]
fn arrays_are_generated_at_any_rank() {
    on_every_target(|target| {
        let f = compile_for(target, |r: Val<u8>, c: Val<i32>| {
            let plane = generate_2d(r, c, |i, j| 100 * i + j);
            let space = generate_nd([val(2), r.cast(), c], |[h, i, j]| h - i * j);
            (iota(c), replicate(r, 1.5f32), generate(c, |i| i * i), replicate(r, iota(c)), plane, space)
        })?;
        for (r, c) in SHAPES {
            let (indices, copies, squares, rows, plane, space) = f.call(r as u8, c as i32)?;
            assert_eq!(*indices, Vec::from_iter(0..c as i64));
            assert_eq!(*copies, vec![1.5; r]);
            assert_eq!(*squares, Vec::from_iter((0..c as i64).map(|i| i * i)));
            assert_eq!(rows, Array2::from_shape_fn((r, c), |(_, j)| j as i64));
            assert_eq!(plane, Array2::from_shape_fn((r, c), |(i, j)| (100 * i + j) as i64));
            assert_eq!(space, Array3::from_shape_fn((2, r, c), |(h, i, j)| h as i64 - (i * j) as i64));
        }
        fails(f.call(2, -3), "size -3 is negative");
        Ok(())
    });
}

#[test]
fn a_size_beyond_memory_is_an_error() {
    on_every_target(|target| {
        let f = compile_for(target, |n: Val<u64>| generate_2d(n, n, |i, j| i + j))?;
        for n in [1 << 25, 1 << 31] {
            fails(f.call(n), "out of memory");
        }
        assert_eq!(f.call(1)?, array![[0]]);
        Ok(())
    });
}

#[test]
fn constants_are_embedded_in_any_layout() {
    let table = matrix((3, 4));
    on_every_target(|target| {
        let f = compile_for(target, |i: Val<i64>| {
            let flags = constant(&vec![true, false]);
            (
                constant(&table).at(i),
                constant(table.t()),
                constant(&[0u8; 0]),
                flags,
                constant(&[0.5, 1.5][..]).at(i),
            )
        })?;
        let (row, transposed, empty, flags, half) = f.call(1)?;
        assert_eq!(row, table.row(1).to_owned());
        assert_eq!(transposed, table.t().to_owned());
        assert_eq!((&*empty, &*flags, half), (&[][..], &[true, false][..], 1.5));
        Ok(())
    });
}

#[test]
fn elements_are_read_by_any_integer() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, i: Val<i8>, j: Val<u64>| {
            let guarded = (m.get_or(i, m.at(0usize)), m.at(0).get_or(j, -1));
            (guarded, cond(i.lt(9), || m.at(i).at(j) + m.at_nd([i.cast::<u64>(), j]), || 1))
        })?;
        let m = array![[1, 2, 3], [4, 5, 6]];
        let ((row, element), twice) = f.call(&m, 1, 2)?;
        assert_eq!((&*row, element, twice), (&[4, 5, 6][..], 3, 12));
        for beyond in [3, 1 << 32, 1 << 63, u64::MAX] {
            let ((row, element), _) = f.call(&m, 9, beyond)?;
            assert_eq!((&*row, element), (&[1, 2, 3][..], -1));
            fails(f.call(&m, 1, beyond), "is out of range for length 3");
        }
        fails(f.call(&m, 2, 0), "index 2 is out of range for length 2");
        fails(f.call(&m, -1, 0), "is out of range for length 2");
        Ok(())
    });
}

#[test]
fn element_wise_operations_work_at_any_rank() {
    on_every_target(|target| {
        let f = compile_for(target, |a: Arr3<i32>, b: Arr3<i32>, k: Val<i32>| {
            let pairs = a.zip_cells(b).map_cells(|(a, b)| a - b);
            ([3 * a - b * k + 1, k - -a, a.max(b).min(k).clamp(-9, b.abs()), a.pow(2), pairs], a.lt(b))
        })?;
        for shape in [(0, 2, 3), (2, 0, 3), (2, 3, 0), (1, 1, 1), (3, 2, 19)] {
            let (a, b) = (cube(shape), cube(shape).mapv(|x| x * x % 23));
            let ([affine, shifted, bounded, squares, pairs], less) = f.call(&a, &b, 7)?;
            let both = || ndarray::Zip::from(&a).and(&b);
            assert_eq!(affine, 3 * &a - &b * 7 + 1);
            assert_eq!(shifted, &a + 7);
            assert_eq!(bounded, both().map_collect(|&a, &b| a.max(b).min(7).clamp(-9, b)));
            assert_eq!(squares, &a * &a);
            assert_eq!(pairs, &a - &b);
            assert_eq!(less, both().map_collect(|a, b| a < b));
        }
        fails(f.call(cube((2, 3, 4)), cube((2, 3, 5)), 0), "sizes differ: 4 and 5");
        fails(f.call(cube((0, 3, 4)), cube((0, 2, 4)), 0), "sizes differ: 3 and 2");
        Ok(())
    });
}

#[test]
fn zipping_checks_lengths() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, ys: Arr1<u8>, m: Arr2<i32>| {
            let all = xs.zip3(ys, m);
            (
                all.unzip3(),
                all.enumerate().map(|(i, (x, y, row))| i.cast::<i32>() * x + y.cast::<i32>() + row.sum()),
            )
        })?;
        let m = array![[1, 2], [3, 4]];
        let ((xs, ys, rows), sums) = f.call(&[10, 20], &[5, 6], &m)?;
        assert_eq!((&*xs, &*ys, &*sums), (&[10, 20][..], &[5, 6][..], &[8, 33][..]));
        assert_eq!(rows, m);
        fails(f.call(&[10, 20], &[5, 6, 7], &m), "sizes differ: 2 and 3");
        fails(f.call(&[], &[], &m), "sizes differ: 0 and 2");
        Ok(())
    });
}

#[test]
fn arrays_of_values_without_leaves_have_a_length() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, n: Val<i64>| {
            let units = replicate(n, ());
            let (left, kept) = units.zip(xs).filter(|((), x)| x.gt(0)).unzip();
            let (_, right) = xs.zip(units).unzip();
            let nothing =
                xs.map(|_| [0u8; 0]).zip(units).scan(([0u8; 0], ()), |a, _| a).update(0, ([0u8; 0], ()));
            let grid = replicate(2, units).t().flatten().concat(units);
            ([left.len(), right.len(), nothing.unzip().1.len(), grid.len()], kept)
        })?;
        let (lengths, kept) = f.call(&[4, -1, 2], 3)?;
        assert_eq!((lengths, &*kept), ([2, 3, 3, 9], &[4, 2][..]));
        fails(f.call(&[4, -1, 2], 2), "sizes differ");
        Ok(())
    });
}

#[test]
fn rows_have_one_shape() {
    on_every_target(|target| {
        let f = compile_for(target, |lengths: Arr1<i64>, n: Val<i64>| {
            (lengths.map(iota), lengths.map(|_| iota(n + 1)))
        })?;
        let (varying, fixed) = f.call(&[2, 2], 0)?;
        assert_eq!(varying, array![[0, 1], [0, 1]]);
        assert_eq!(fixed, array![[0], [0]]);
        let (varying, fixed) = f.call(&[], 4)?;
        assert_eq!((varying.shape(), fixed.shape()), ([0, 0], [0, 5]));
        assert_eq!(f.call(&[], -9)?.1.shape(), [0, 0]);
        fails(f.call(&[2, 3], 0), "rows differ in length: 2 and 3");
        Ok(())
    });
}

#[test]
fn filters_keep_the_order() {
    at_two_scales(|target, long| {
        let f = compile_for(target, |xs: Arr1<i32>, limit: Val<i32>| {
            let (indices, _) = xs.enumerate().filter(|(_, x)| x.lt(limit)).unzip();
            (
                xs.partition(|x| x.lt(limit)),
                indices,
                xs.map(|x| x * 2).filter(|x| x.lt(limit)).map(|x| x + 1).sum(),
            )
        })?;
        for (len, limit) in
            LENGTHS.into_iter().chain([long]).flat_map(|len| [(len, -99), (len, 3), (len, 99)])
        {
            let xs = numbers(len);
            let ((low, high), indices, sum) = f.call(&xs, limit)?;
            assert_eq!((low.to_vec(), high.to_vec()), xs.iter().partition(|&&x| x < limit));
            assert_eq!(*indices, Vec::from_iter((0..len as i64).filter(|&i| xs[i as usize] < limit)));
            assert_eq!(sum, xs.iter().map(|x| x * 2).filter(|&x| x < limit).map(|x| x + 1).sum::<i32>());
        }
        Ok(())
    });
}

#[test]
fn filters_take_rows_and_nest_in_maps() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| {
            let sorted_by_sign = m.map(|row| {
                let (negative, others) = row.partition(|x| x.lt(0));
                negative.concat(others)
            });
            (
                m.filter(|row| row.sum().gt(0)),
                m.map(|row| row.filter(|x| x.gt(0)).rev().get_or(0, 0)),
                sorted_by_sign,
            )
        })?;
        for shape in SHAPES {
            let m = matrix(shape);
            let (rows, last_positive, sorted_by_sign) = f.call(&m)?;
            let kept = Vec::from_iter((0..shape.0).filter(|&i| m.row(i).sum() > 0));
            assert_eq!(rows, m.select(ndarray::Axis(0), &kept));
            let rows = Vec::from_iter(m.outer_iter().map(|row| row.to_vec()));
            assert_eq!(
                *last_positive,
                Vec::from_iter(rows.iter().map(|row| *row.iter().rfind(|&&x| x > 0).unwrap_or(&0)))
            );
            let sorted = rows.into_iter().flat_map(|mut row| {
                row.sort_by_key(|&x| x >= 0);
                row
            });
            assert_eq!(*sorted_by_sign, Vec::from_iter(sorted));
        }
        Ok(())
    });
}

#[test]
fn indices_convert_between_flat_and_nested() {
    on_every_target(|target| {
        let f = compile_for(target, |shape: Arr1<i64>, position: Val<i64>, shift: Val<i64>| {
            let shape = [0, 1, 2].map(|axis| shape.at(axis));
            let [h, i, j] = multi_index(shape, position);
            ([h, i, j], flat_index(shape, [h, i + shift, j]))
        })?;
        for position in 0..24 {
            assert_eq!(
                f.call(&[2, 3, 4], position, 0)?,
                ([position / 12, position / 4 % 3, position % 4], position)
            );
        }
        fails(f.call(&[2, 3, 4], 24, 0), "index 24 is out of range for length 24");
        fails(f.call(&[2, 0, 4], 0, 0), "index 0 is out of range for length 0");
        fails(f.call(&[2, 3, 4], 0, 3), "index 3 is out of range for length 3");
        fails(f.call(&[2, -3, -4], 0, 0), "is negative");
        fails(f.call(&[1 << 32, 1 << 32, 1], 0, 0), "the size made from 4294967296 and 4294967296 overflows");
        Ok(())
    });
}

#[test]
fn a_shape_whose_product_overflows_is_reported_with_its_extents() {
    type Make = fn([Val<i64>; 3]) -> Arr3<i64>;
    let makers: [Make; 5] = [
        |[a, b, c]| replicate(c.min(1), generate_2d(a * c.min(1), b, |i, j| i + j)),
        |shape| generate_nd(shape, |[i, j, k]| i + j + k),
        |shape| iota(1).broadcast(shape),
        |shape| iota(1).backpermute(shape, |_| [0]),
        |shape| Arr3::unspecified(shape),
    ];
    on_every_target(|target| {
        let f = compile_for(target, |k: Val<i64>, shape: [Val<i64>; 3]| {
            let cases = makers.map(|make| move || make(shape));
            let cases = cases.each_ref().map(|case| case as &dyn Fn() -> Arr3<i64>);
            switch(k, &cases, cases[0]).element_count()
        })?;
        for k in 0..5 {
            fails(f.call(k, [1 << 32, 1 << 33, 1]), "the size made from 4294967296 and 8589934592 overflows");
            fails(f.call(k, [1 << 32, 1 << 31, 1]), "the size made from 4294967296 and 2147483648 overflows");
            fails(f.call(k, [-2, 3, 1]), "size -2 is negative");
            assert_eq!(f.call(k, [1 << 32, 1 << 33, 0])?, 0);
            assert_eq!(f.call(k, [0, i64::MAX, 2])?, 0);
            assert_eq!(f.call(k, [2, 3, 1])?, 6);
        }
        Ok(())
    });
}

#[test]
fn constants_hold_tuples_and_structs() {
    #[derive(Clone, Copy, Debug, PartialEq, Value)]
    struct Tap {
        offset: [i8; 2],
        weight: f32,
    }

    let taps = vec![Tap { offset: [-1, 0], weight: 0.25 }, Tap { offset: [2, 3], weight: 0.75 }];
    let pairs = array![[(1u8, true), (2, false)], [(3, false), (4, true)]];
    on_every_target(|target| {
        let f = compile_for(target, || (constant(&taps), constant(pairs.t()), constant(&[(); 3]).len()))?;
        let (structs, tuples, units) = f.call()?;
        assert_eq!(structs, taps);
        assert_eq!(tuples, pairs.t());
        assert_eq!(units, 3);
        Ok(())
    });
}

#[test]
fn lists_of_values_stack_and_add_up() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, ys: Arr1<i32>| {
            let rows = xs.map(|x| {
                stack([x, -x, [x, x, val(7)].into_iter().sum(), [x, x].into_iter().product(), val(1)])
            });
            let pairs = stack([xs.zip(ys), ys.zip(xs), xs.zip(xs)]).map_cells(|(a, b)| a - 2 * b);
            (rows, pairs, stack([(1, true)]), [iter::empty().sum::<Val<i32>>(), iter::empty().product()])
        })?;
        for len in LENGTHS {
            let (xs, ys) = (numbers(len), vec![3; len]);
            let (rows, pairs, single, neutrals) = f.call(&xs, &ys)?;
            assert_eq!((rows.shape(), pairs.shape()), ([len, 5], [3, len]));
            assert!(rows.iter().copied().eq(xs.iter().flat_map(|&x| [x, -x, 2 * x + 7, x * x, 1])));
            let want = (0..3).flat_map(|row| xs.iter().map(move |&x| [x - 6, 3 - 2 * x, -x][row]));
            assert!(pairs.iter().copied().eq(want));
            assert_eq!((&*single, neutrals), (&[(1, true)][..], [0, 1]));
        }
        let uneven = compile_for(target, |xs: Arr1<i32>| stack([xs, xs, xs.slice(0, 1)]))?;
        fails(uneven.call(&[1, 2]), "sizes differ: 2 and 1");
        Ok(())
    });
}
