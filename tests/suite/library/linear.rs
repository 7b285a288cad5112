//! Products, Cholesky and triangular solves, against `ndarray`.

use kenaz::prelude::*;
use ndarray::{Array1, Array2, Array3, Axis, array};

use super::{assert_close, fails_in, noise};
use crate::support::{Outcome, cpu, on_each_backend};

fn matrix(shape: (usize, usize), seed: u64) -> Array2<f64> {
    Array2::from_shape_vec(shape, noise(shape.0 * shape.1, seed)).unwrap()
}

#[test]
fn products_of_any_shape_agree_and_others_fail() {
    on_each_backend(|target| {
        let f = compile_for(target, |a: Arr2<i32>, b: Arr2<i32>, xs: Arr1<i32>, ys: Arr1<i32>| {
            (a.matmul(b), a.matvec(xs), xs.dot(ys), xs.outer(ys.slice(0, ys.len() / 2)))
        })?;
        let integers = |shape, seed| matrix(shape, seed).mapv(|x| (x * 100.0) as i32);
        let vector = |len, seed| integers((1, len), seed).row(0).to_owned();
        for (n, k, m) in [(0, 0, 0), (0, 2, 3), (2, 0, 3), (2, 3, 0), (1, 1, 1), (9, 35, 18)] {
            let (a, b, xs, ys) = (integers((n, k), 1), integers((k, m), 2), vector(k, 3), vector(k, 4));
            let outer = Array2::from_shape_fn((k, k / 2), |(i, j)| xs[i] * ys[j]);
            let got = f.call(&a, &b, &xs, &ys)?;
            assert!(got.0 == a.dot(&b) && got.1 == a.dot(&xs) && got.2 == xs.dot(&ys) && got.3 == outer);
        }

        let (a, b, two, three) = (integers((0, 2), 1), integers((2, 4), 2), vector(2, 3), vector(3, 4));
        fails_in(f.call(&a, &a, &two, &two), "matmul", "cannot multiply a 0 by 2 matrix by a 0 by 2 one");
        fails_in(
            f.call(&a, &b, &three, &three),
            "matvec",
            "multiply a 0 by 2 matrix by a vector of length 3",
        );
        fails_in(f.call(&a, &b, &two, &three), "dot", "sizes differ: 2 and 3");
        Ok(())
    });
}

#[test]
fn the_library_gets_the_kernels_of_the_plain_programs() -> Outcome {
    let kernels = |inspection: kenaz::Inspection| {
        let listing = inspection.stage("segmented").expect("the passes ran").to_string();
        let words =
            listing.split([' ', '(']).filter(|word| word.starts_with("seg_") || word.starts_with("\"nest"));
        let schedules = ["tiled", "group", "flat"].map(|schedule| listing.matches(schedule).count());
        (words.map(str::to_owned).collect::<Vec<_>>(), schedules)
    };
    let plain_product = |a: Arr2<f32>, b: Arr2<f32>| a.map(|row| b.t().map(|column| (row * column).sum()));
    let plain_softmax = |m: Arr2<f32>| {
        m.map(|row| {
            let weights = (row - row.maximum()).exp();
            weights / weights.sum()
        })
    };
    for target in [cpu(), Target::sim()] {
        let product = kernels(kenaz::inspect(&target, |a: Arr2<f32>, b: Arr2<f32>| a.matmul(b))?);
        assert!(product.1[0] > 0, "the product is tiled");
        assert_eq!(product, kernels(kenaz::inspect(&target, plain_product)?));
        let softmax = kernels(kenaz::inspect(&target, |m: Arr2<f32>| m.map(|row| row.softmax()))?);
        assert_eq!(softmax, kernels(kenaz::inspect(&target, plain_softmax)?));
    }
    Ok(())
}

/// A lower triangular matrix whose diagonal is positive and outweighs the rest.
fn factor(n: usize, seed: u64) -> Array2<f64> {
    let noise = matrix((n, n), seed);
    Array2::from_shape_fn((n, n), |(i, j)| if i < j { 0.0 } else { noise[[i, j]] + f64::from(i == j) * 5.0 })
}

/// The same, with NaN in the triangle that must not be read.
fn lower_half(matrix: &Array2<f64>) -> Array2<f32> {
    Array2::from_shape_fn(matrix.dim(), |(i, j)| if i < j { f32::NAN } else { matrix[[i, j]] as f32 })
}

#[test]
fn systems_are_solved_and_bad_ones_fail() {
    on_each_backend(|target| {
        let f = compile_for(target, |a: Arr2<f32>, l: Arr2<f32>, u: Arr2<f32>, [b, c]: [Arr1<f32>; 2]| {
            (a.cholesky(), l.solve_lower(b), u.solve_upper(c))
        })?;
        for n in [0, 1, 2, 19] {
            let (l, x) = (factor(n, 1), Array1::from(noise(n, 2)));
            let [b, c] = [l.dot(&x), l.t().dot(&x)].map(|side| side.mapv(|x| x as f32));
            let got = f.call(lower_half(&l.dot(&l.t())), lower_half(&l), lower_half(&l).t(), [&b, &c])?;
            assert_eq!(got.0.shape(), [n, n]);
            assert_close(&got.0, l.as_slice().unwrap(), 1e-5);
            assert_close(&[&got.1[..], &got.2].concat(), &x.to_vec().repeat(2), 1e-5);
        }

        let (good, wide, two) = (Array2::eye(2), Array2::zeros((2, 3)), &[1.0; 2][..]);
        let factorise = |a: Array2<f32>| f.call(&a, &good, &good, [two; 2]);
        for (a, pivot) in [
            (array![[1.0, 2.0], [2.0, 1.0]], "1 is -3.0"),
            (array![[0.0, 0.0], [0.0, 1.0]], "0 is 0.0"),
            (array![[1.0, 0.0], [f32::NAN, 1.0]], "1 is NaN"),
            (array![[f32::INFINITY, 0.0], [0.0, 1.0]], "0 is inf"),
        ] {
            fails_in(
                factorise(a),
                "cholesky",
                &format!("the matrix is not positive definite: pivot {pivot}"),
            );
        }
        fails_in(factorise(wide.clone()), "cholesky", "a 2 by 3 matrix is not square");
        fails_in(f.call(&good, &wide, &good, [two; 2]), "solve_lower", "a 2 by 3 matrix is not square");
        let too_short = f.call(&good, &good, &good, [two, &[1.0]]);
        fails_in(too_short, "solve_upper", "cannot solve a 2 by 2 system for a vector of length 1");
        let singular = f.call(&good, &array![[1.0, 0.0], [1.0, 0.0]], &good, [two; 2]);
        fails_in(singular, "solve_lower", "the matrix is singular: element 1 of its diagonal is zero");
        Ok(())
    });
}

#[test]
fn a_batch_of_systems_is_solved_inside_a_map() {
    on_each_backend(|target| {
        let f = compile_for(target, |all: Arr3<f32>, sides: Arr2<f32>| {
            all.zip(sides).map(|(a, b)| a.cholesky().cholesky_solve(b))
        })?;
        for (count, n) in [(0, 3), (2, 0), (37, 3), (2, 12)] {
            let (mut all, mut sides, xs) =
                (Array3::zeros((count, n, n)), Array2::zeros((count, n)), matrix((count, n), 0));
            for (k, x) in xs.axis_iter(Axis(0)).enumerate() {
                let a = factor(n, k as u64).dot(&factor(n, k as u64).t());
                all.index_axis_mut(Axis(0), k).assign(&lower_half(&a));
                sides.row_mut(k).assign(&a.dot(&x).mapv(|x| x as f32));
            }
            assert_close(&f.call(&all, &sides)?, xs.as_slice().unwrap(), 1e-5);
        }
        let one_is_bad = f.call(&array![[[4.0]], [[-1.0]]], &array![[1.0], [1.0]]);
        fails_in(one_is_bad, "cholesky()", "pivot 0 is -1.0");
        Ok(())
    });
}
