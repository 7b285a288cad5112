use kenaz::prelude::*;
use ndarray::{Array1, Array2, Array3, Array4, Axis, array, concatenate, s};

use super::{LENGTHS, SHAPES, cube, fails, matrix, numbers};
use crate::support::on_every_target;

#[test]
fn slices_take_steps_in_both_directions() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, start: Val<i64>, end: Val<i64>, step: Val<i64>| {
            let nested = m.map(|row| row.slice(start, end).step_by(step));
            [
                m.slice_axis(1, start, end).step_by_axis(1, step),
                m.t().slice(start, end).step_by(step).t(),
                nested,
            ]
        })?;
        let m = matrix((3, 41));
        for (start, end) in [(0, 0), (41, 41), (5, 6), (0, 41), (3, 38)] {
            for step in [1, 2, 7, 100, -1, -2, -7, -100] {
                for got in f.call(&m, start as i64, end as i64, step as i64)? {
                    assert_eq!(got, m.slice(s![.., start..end; step]).to_owned());
                }
            }
        }
        assert_eq!(f.call(&m, 2, 9, i64::MIN)?[0], m.slice(s![.., 8..9]).to_owned());
        assert_eq!(f.call(&m, 2, 9, i64::MAX)?[0], m.slice(s![.., 2..3]).to_owned());
        fails(f.call(&m, 0, 4, 0), "the step is zero");
        fails(f.call(&m, -1, 4, 1), "slice -1..4 is out of range for length 41");
        fails(f.call(&m, 5, 4, 1), "slice 5..4 is out of range for length 41");
        fails(f.call(&m, 5, 42, 1), "slice 5..42 is out of range for length 41");
        fails(f.call(&m, 1, i64::MIN, 1), "is out of range for length 41");
        Ok(())
    });
}

#[test]
fn vectors_reverse_and_rotate() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, by: Val<i64>| {
            [xs.rev(), xs.rotate(by), xs.rotate(by.cast::<u64>())]
        })?;
        for len in LENGTHS {
            let xs = numbers(len);
            let rotated = |by: i128| {
                Vec::from_iter((0..len as i128).map(|i| xs[(i + by).rem_euclid(len as i128) as usize]))
            };
            for by in [0, 1, -1, 5, -200, i64::MAX, i64::MIN] {
                let [reversed, signed, unsigned] = f.call(&xs, by)?;
                assert!(reversed.iter().eq(xs.iter().rev()));
                assert_eq!(*signed, rotated(by.into()));
                assert_eq!(*unsigned, rotated(by.cast_unsigned().into()));
            }
        }
        Ok(())
    });
}

#[test]
fn matrices_transpose_reverse_and_rotate() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| {
            (
                [m.t(), m.rev(), m.rev_axis(1), m.rotate_axis(1, 2), m.rev().t().rev() + 1],
                m.dim(),
                m.is_empty(),
            )
        })?;
        for (r, c) in SHAPES {
            let m = matrix((r, c));
            let ([transposed, flipped, mirrored, rotated, chained], dim, is_empty) = f.call(&m)?;
            assert_eq!(transposed, m.t().to_owned());
            assert_eq!(flipped, m.slice(s![..;-1, ..]).to_owned());
            assert_eq!(mirrored, m.slice(s![.., ..;-1]).to_owned());
            assert_eq!(rotated, Array2::from_shape_fn((r, c), |(i, j)| m[[i, (j + 2) % c]]));
            assert_eq!(chained, &m.slice(s![..;-1, ..;-1]).t() + 1);
            assert_eq!((dim, is_empty), ((r as i64, c as i64), r == 0));
        }
        Ok(())
    });
}

#[test]
fn axes_permute_in_every_order() {
    const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    on_every_target(|target| {
        let f = compile_for(target, |a: Arr3<i32>| {
            (ORDERS.map(|order| a.permute(order)), a.t(), a.shape::<3>(), a.element_count())
        })?;
        for (h, r, c) in [(2, 3, 19), (0, 2, 3), (2, 0, 3), (1, 1, 1)] {
            let a = cube((h, r, c));
            let (permuted, transposed, shape, count) = f.call(&a)?;
            for (got, order) in permuted.into_iter().zip(ORDERS) {
                assert_eq!(got, a.clone().permuted_axes(order));
            }
            assert_eq!(transposed, a.clone().permuted_axes([1, 0, 2]));
            assert_eq!((shape, count), ([h, r, c].map(|n| n as i64), a.len() as i64));
        }
        Ok(())
    });
}

#[test]
fn reshaping_keeps_row_major_order() {
    on_every_target(|target| {
        let f = compile_for(target, |a: Arr3<i32>, r: Val<i64>, c: Val<i64>| {
            (
                a.reshape([r, c]),
                a.t().flatten(),
                a.map(|m| m.t().flatten()),
                a.flatten().unflatten([a.dim().1, a.len()]),
            )
        })?;
        for ((h, i, j), (r, c)) in
            [((2, 3, 4), (8, 3)), ((3, 5, 7), (1, 105)), ((2, 0, 4), (0, 9)), ((2, 3, 0), (5, 0))]
        {
            let a = cube((h, i, j));
            let (reshaped, joined, nested, split) = f.call(&a, r as i64, c as i64)?;
            assert_eq!(reshaped, a.to_shape((r, c)).unwrap().to_owned());
            assert_eq!(joined, a.view().permuted_axes([1, 0, 2]).to_shape((i * h, j)).unwrap().to_owned());
            assert_eq!(nested, a.view().permuted_axes([0, 2, 1]).to_shape((h, j * i)).unwrap().to_owned());
            assert_eq!(split, a.to_shape((i, h, j)).unwrap().to_owned());
        }
        let a = cube((2, 3, 4));
        fails(f.call(&a, 5, 5), "cannot reshape 24 elements into 25");
        fails(f.call(&a, -4, -6), "is negative");
        // The product wraps to 24.
        fails(f.call(&a, (1 << 62) + 6, 4), "the size made from 4611686018427387910 and 4 overflows");
        Ok(())
    });
}

#[test]
fn unflattening_counts_empty_rows() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| m.unflatten([2, 2]))?;
        assert_eq!(f.call(matrix((4, 0)))?.shape(), [2, 2, 0]);
        fails(f.call(matrix((3, 0))), "cannot reshape 3 elements into 4");
        Ok(())
    });
}

#[test]
fn broadcasting_repeats_axes_of_extent_one() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, r: Val<i64>, c: Val<i64>| m.broadcast([val(2), r, c]))?;
        for (from, (r, c)) in
            [((3, 1), (3, 19)), ((1, 5), (4, 5)), ((1, 1), (0, 3)), ((0, 1), (0, 2)), ((2, 3), (2, 3))]
        {
            let m = matrix(from);
            assert_eq!(f.call(&m, r as i64, c as i64)?, m.broadcast((2, r, c)).unwrap().to_owned());
        }
        fails(f.call(matrix((2, 3)), 4, 3), "sizes differ: 2 and 4");
        fails(f.call(matrix((0, 3)), 1, 3), "sizes differ: 0 and 1");
        fails(f.call(matrix((1, 1)), -1, 3), "size -1 is negative");
        Ok(())
    });
}

#[test]
fn concatenation_works_along_any_axis() {
    on_every_target(|target| {
        let f = compile_for(target, |a: Arr2<i32>, b: Arr2<i32>| {
            let (rows, sums) = a.zip(a.sum_axis(1)).concat(b.zip(b.sum_axis(1))).unzip();
            ([a.concat(b), a.t().concat_axis(1, b.t()).t(), rows], sums)
        })?;
        for (above, below, cols) in [(0, 0, 3), (0, 2, 3), (2, 0, 3), (2, 3, 0), (19, 22, 5)] {
            let (a, b) = (matrix((above, cols)), -matrix((below, cols)));
            let (joined, sums) = f.call(&a, &b)?;
            let want = concatenate![Axis(0), a, b];
            joined.into_iter().for_each(|got| assert_eq!(got, want));
            assert_eq!(sums, want.sum_axis(Axis(1)));
        }
        fails(f.call(matrix((2, 3)), matrix((2, 4))), "sizes differ: 3 and 4");
        Ok(())
    });
}

#[test]
fn padding_adds_elements_rows_and_borders() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, fill: Arr1<i32>, before: Val<i64>, after: Val<i64>| {
            [
                m.pad(before, after, fill),
                m.pad_nd([before, after], [after, before], 7),
                m.map(|row| row.pad(1, 2, 7)),
            ]
        })?;
        for ((r, c), (before, after)) in
            SHAPES.into_iter().zip([(0, 0), (2, 0), (0, 3), (1, 20)].into_iter().cycle())
        {
            let (m, fill) = (matrix((r, c)), Array1::from_iter(0..c as i32));
            let [rows, border, nested] = f.call(&m, &fill, before as i64, after as i64)?;
            let filling = |n| fill.broadcast((n, c)).unwrap();
            assert_eq!(rows, concatenate![Axis(0), filling(before), m, filling(after)]);
            let framed = |top, left, extra_rows, extra_cols| {
                let mut frame = Array2::from_elem((r + extra_rows, c + extra_cols), 7);
                frame.slice_mut(s![top..top + r, left..left + c]).assign(&m);
                frame
            };
            assert_eq!(border, framed(before, after, before + after, before + after));
            assert_eq!(nested, framed(0, 1, 0, 3));
        }
        let m = matrix((2, 2));
        fails(f.call(&m, &[1, 2, 3], 1, 1), "sizes differ: 2 and 3");
        fails(f.call(&m, &[1, 2], -1, 1), "size -1 is negative");
        fails(f.call(&m, &[1, 2], i64::MAX, 0), "overflows");
        Ok(())
    });
}

#[test]
fn windows_slide() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, size: Val<i64>| {
            (xs.windows(size), xs.windows(size).map(Arr::sum))
        })?;
        for (len, size) in LENGTHS.into_iter().flat_map(|len| [(len, 1), (len, 3), (len, 33)]) {
            let xs = numbers(len);
            let (windows, sums) = f.call(&xs, size as i64)?;
            assert_eq!(windows.shape(), [xs.windows(size).len(), size]);
            assert!(windows.iter().eq(xs.windows(size).flatten()));
            assert_eq!(*sums, Vec::from_iter(xs.windows(size).map(|window| window.iter().sum::<i32>())));
        }
        assert_eq!(f.call(&[1, 2], 0)?.0.shape(), [3, 0]);
        fails(f.call(&[1, 2], -1), "size -1 is negative");
        Ok(())
    });
}

#[test]
fn gathers_read_elements_and_rows() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, at: Arr1<u16>| {
            let by_function = m.backpermute([at.len(), m.dim().1], |[k, j]| [at.at(k).cast(), j]);
            [m.gather(at), by_function, m.t().map(|column| column.gather(at)).t()]
        })?;
        let m = matrix((17, 3));
        for len in LENGTHS {
            let at = Vec::from_iter(numbers(len).into_iter().map(|x| x.rem_euclid(17) as u16));
            let want = m.select(Axis(0), &Vec::from_iter(at.iter().map(|&i| usize::from(i))));
            f.call(&m, &at)?.into_iter().for_each(|got| assert_eq!(got, want));
        }
        fails(f.call(&m, &[0, 17]), "index 17 is out of range for length 17");
        assert_eq!(f.call(&array![[1, 2], [3, 4]], &[1])?[0], array![[3, 4]]);
        Ok(())
    });
}

#[test]
fn windows_slide_along_any_axes() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, h: Val<i64>, w: Val<i64>| {
            (m.windows_axis(1, w), m.windows_nd([h, w]))
        })?;
        for (rows, cols) in SHAPES {
            let m = matrix((rows, cols));
            for (h, w) in [(1, 1), (2, 3), (4, 0)] {
                let (down, across) = ((rows + 1).saturating_sub(h), (cols + 1).saturating_sub(w));
                let (runs, blocks) = f.call(&m, h as i64, w as i64)?;
                assert_eq!(runs, Array3::from_shape_fn((rows, across, w), |(i, j, l)| m[[i, j + l]]));
                assert_eq!(
                    blocks,
                    Array4::from_shape_fn((down, across, h, w), |(i, j, k, l)| m[[i + k, j + l]])
                );
            }
        }
        fails(f.call(matrix((2, 2)), -1, 1), "size -1 is negative");
        Ok(())
    });
}

#[test]
fn gathers_take_indices_of_any_rank_and_for_several_axes() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, rows: Arr2<u8>, cols: Arr2<u8>| {
            let pairs = rows.zip_cells(cols).map_cells(|(i, j)| [i, j]);
            (m.gather(rows), m.gather_nd(pairs), m.gather_nd(pairs.flatten()))
        })?;
        let m = array![[1, 2, 3], [4, 5, 6]];
        let (rows, cells, flat) = f.call(&m, &array![[1, 0], [1, 1]], &array![[2, 1], [0, 2]])?;
        assert_eq!(rows, array![[[4, 5, 6], [1, 2, 3]], [[4, 5, 6], [4, 5, 6]]]);
        assert_eq!(cells, array![[6, 2], [4, 6]]);
        assert_eq!(*flat, [6, 2, 4, 6]);
        let none = Array2::<u8>::zeros((2, 0));
        assert_eq!(f.call(&m, &none, &none)?.0.shape(), [2, 0, 3]);
        fails(f.call(&m, &array![[2]], &array![[0]]), "index 2 is out of range for length 2");
        fails(f.call(&m, &array![[0]], &array![[3]]), "index 3 is out of range for length 3");
        Ok(())
    });
}
