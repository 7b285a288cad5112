use kenaz::prelude::*;
use ndarray::{Array2, Array3, Axis, array};

use super::{
    IDENTITY, LENGTHS, SHAPES, affine_maps, at_two_scales, compose, composed, cube, fails, matrix, numbers,
    scans_on_host,
};
use crate::support::on_every_target;

const EMPTY: &str = "there is no element to fold";

#[test]
fn folds_and_scans_keep_the_order_of_operands() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            let (before, left_total) = xs.scan_with_total(IDENTITY, compose);
            let (after, right_total) = xs.scan_right_with_total(IDENTITY, compose);
            let inclusive = [xs.scan(IDENTITY, compose), xs.scan_right(IDENTITY, compose)];
            let exclusive =
                [xs.scan_exclusive(IDENTITY, compose), xs.scan_right_exclusive(IDENTITY, compose)];
            let without_neutral = cond(xs.is_empty(), || IDENTITY, || xs.reduce1(compose));
            (
                [xs.reduce(IDENTITY, compose), without_neutral, left_total, right_total],
                [inclusive[0], exclusive[0], inclusive[1], exclusive[1]],
                [xs.scan1(compose), before, xs.scan1_right(compose), after],
            )
        })?;
        for len in LENGTHS {
            let xs = affine_maps(len);
            let (totals, scans, others) = f.call(&xs)?;
            assert_eq!(totals, [composed(&xs); 4]);
            assert_eq!(scans.map(|scan| scan.to_vec()), scans_on_host(&xs));
            assert_eq!(others.map(|scan| scan.to_vec()), scans_on_host(&xs));
        }
        Ok(())
    });
}

#[test]
fn named_folds_match_rust() {
    at_two_scales(|target, long| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            let xors =
                [xs.reduce_commutative(0, |a, b| a ^ b), xs.pad(1, 0, 0).reduce1_commutative(|a, b| a ^ b)];
            (xs.sum(), (xs | 1).product(), xs.lt(50).all(), xs.eq(50).any(), xors)
        })?;
        let extremes =
            compile_for(target, |xs: Arr1<i32>| (xs.minimum(), xs.maximum(), xs.argmin(), xs.argmax()))?;
        for len in LENGTHS.into_iter().chain([long]) {
            let xs = numbers(len);
            let product = xs.iter().fold(1i32, |product, x| product.wrapping_mul(x | 1));
            let xor = xs.iter().fold(0, |a, b| a ^ b);
            assert_eq!(
                f.call(&xs)?,
                (xs.iter().sum(), product, !xs.contains(&50), xs.contains(&50), [xor; 2])
            );
            if let (Some(&least), Some(&greatest)) = (xs.iter().min(), xs.iter().max()) {
                let first = |wanted| xs.iter().position(|&x| x == wanted).unwrap() as i64;
                assert_eq!(extremes.call(&xs)?, (least, greatest, first(least), first(greatest)));
            }
        }
        for x in [i32::MIN, i32::MAX] {
            assert_eq!(extremes.call(&[x; 3])?, (x, x, 0, 0));
        }
        Ok(())
    });
}

#[test]
fn an_infinity_beats_nan() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<f64>| (xs.minimum(), xs.maximum(), xs.argmin(), xs.argmax()))?;
        for x in [f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(f.call(&[f64::NAN, x, x])?, (x, x, 1, 1));
        }
        Ok(())
    });
}

#[test]
fn an_empty_fold_without_a_neutral_element_fails() {
    on_every_target(|target| {
        let f = compile_for(target, |k: Val<i64>, xs: Arr1<i64>| {
            switch(k, &[&|| xs.minimum(), &|| xs.maximum(), &|| xs.argmin(), &|| xs.argmax()], || {
                xs.reduce1(|a, _| a)
            })
        })?;
        for (k, want) in (0..).zip([3, 8, 1, 2, 5]) {
            fails(f.call(k, &[]), EMPTY);
            assert_eq!(f.call(k, &[5, 3, 8])?, want);
        }
        Ok(())
    });
}

#[test]
fn an_operator_without_a_neutral_element_sees_only_real_ones() {
    on_every_target(|target| {
        let greater = |a: Val<i32>, b: Val<i32>| {
            assert(a.gt(0) & b.gt(0), "{} or {} is made up", (a, b));
            a.max(b)
        };
        let f = compile_for(target, |xs: Arr1<i32>| (xs.reduce1(greater), xs.scan1_right(greater).sum()))?;
        assert_eq!(f.call(Vec::from_iter(1..=77))?, (77, 77 * 77));
        Ok(())
    });
}

#[test]
fn elements_may_be_rows() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, width: Val<i64>| {
            let zeros = replicate(width, 0);
            let (sum, count) = m.map(|row| (row, 1)).reduce((zeros, 0), |(a, m), (b, n)| (a + b, m + n));
            let sum1 = cond(m.is_empty(), || zeros, || m.reduce1(|a, b| a + b));
            ([sum, sum1], count, [m.scan(zeros, |a, b| a + b), m.scan1(|a, b| a + b)])
        })?;
        for (r, c) in SHAPES {
            let mut m = matrix((r, c));
            let (sums, count, scans) = f.call(&m, c as i64)?;
            sums.into_iter().for_each(|sum| assert_eq!(sum, m.sum_axis(Axis(0))));
            assert_eq!(count, r as i32);
            m.accumulate_axis_inplace(Axis(0), |above, x| *x += above);
            scans.into_iter().for_each(|scan| assert_eq!(scan, m));
        }
        fails(f.call(matrix((2, 3)), 4), "sizes differ");
        Ok(())
    });
}

#[test]
fn folds_and_scans_go_along_any_axis() {
    on_every_target(|target| {
        let f = compile_for(target, |a: Arr3<i32>| {
            [0, 1, 2].map(|axis| {
                let from_right = a.map_axis(axis, |lane| lane.scan_right_exclusive(IDENTITY, compose));
                (a.reduce_axis(axis, IDENTITY, compose), a.scan_axis(axis, IDENTITY, compose), from_right)
            })
        })?;
        for shape @ (h, r, c) in [(3, 5, 19), (0, 2, 3), (2, 0, 3), (2, 3, 0)] {
            let a = Array3::from_shape_vec(shape, affine_maps(h * r * c)).unwrap();
            for (axis, (folded, from_left, from_right)) in (0..).map(Axis).zip(f.call(&a)?) {
                assert_eq!(folded, a.map_axis(axis, |lane| composed(&lane.to_vec())));
                for (got, form) in [(from_left, 0), (from_right, 3)] {
                    let mut want = a.clone();
                    for mut lane in want.lanes_mut(axis) {
                        let scans = scans_on_host(&lane.to_vec());
                        lane.assign(&ndarray::aview1(&scans[form]));
                    }
                    assert_eq!(got, want);
                }
            }
        }
        Ok(())
    });
}

#[test]
fn any_function_of_a_vector_goes_along_an_axis() {
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>, a: Arr3<i32>| {
            let row = m.at(0);
            let on_a_vector = (row.sum_axis(0), row.scan_axis(0, 0, |a, b| a + b));
            (
                m.fold_axis(0, Arr::argmax),
                m.map_axis(0, |column| column.slice(1, 3)),
                a.sum_axis(1),
                on_a_vector,
            )
        })?;
        let a = cube((2, 3, 4));
        let (best, cut, sums, (sum, running)) = f.call(&array![[1, 9], [5, 2], [3, 4]], &a)?;
        assert_eq!((&*best, sum, &*running), (&[1, 0][..], 10, &[1, 10][..]));
        assert_eq!(cut, array![[5, 2], [3, 4]]);
        assert_eq!(sums, a.sum_axis(Axis(1)));
        fails(f.call(Array2::zeros((2, 2)), &a), "slice 1..3 is out of range for length 2");
        Ok(())
    });
}
