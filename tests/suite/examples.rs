//! Programs that must compile as written, and pass, on every target.

use std::cell::RefCell;

use kenaz::prelude::*;
use ndarray::array;

use crate::support::{Outcome, on_every_target};

thread_local! {
    static TARGET: RefCell<Target> = RefCell::new(Target::interp());
}

/// Shadows the prelude's `compile`, whose target is one for the whole process.
#[track_caller]
fn compile<S>(f: impl kenaz::Trace<S>) -> Result<Compiled<S>, kenaz::Error> {
    compile_for(&TARGET.with_borrow(Target::clone), f)
}

fn everywhere(example: impl Fn() -> Outcome) {
    on_every_target(|target| {
        TARGET.set(target.clone());
        example()
    });
}

#[test]
fn dot_product() {
    everywhere(|| {
        let dot = compile(|xs: Arr1<f32>, ys: Arr1<f32>| (xs * ys).sum())?;
        assert_eq!(dot.call(&[1.0, 2.0, 3.0], &[4.0, 5.0, 6.0])?, 32.0);
        assert!(dot.call(&[1.0, 2.0], &[4.0]).is_err());
        Ok(())
    });
}

#[test]
fn scalars_and_literals_mix() {
    everywhere(|| {
        let f = compile(|a: Val<f32>, xs: Arr1<f32>| xs.map(|x| (2.0 * a * x + 1.0).sqrt().min(4.0)))?;
        assert_eq!(f.call(2.0, &[0.0, 2.0, 6.0])?, array![1.0, 3.0, 4.0]);
        Ok(())
    });
}

fn escape_time(re: Val<f32>, im: Val<f32>) -> Val<i32> {
    let (_, _, steps) = while_loop(
        (0.0f32, 0.0f32, 0),
        |(x, y, steps)| (x * x + y * y).le(4.0) & steps.lt(50),
        |(x, y, steps)| (x * x - y * y + re, 2.0 * x * y + im, steps + 1),
    );
    steps
}

#[test]
fn plain_functions_are_the_unit_of_reuse() {
    everywhere(|| {
        let f = compile(|n: Val<i64>| generate_2d(n, n, |i, j| escape_time(j.cast(), i.cast())))?;
        assert_eq!(f.call(2)?, array![[50, 3], [50, 2]]);
        Ok(())
    });
}

#[test]
fn nested_maps_multiply_matrices() {
    everywhere(|| {
        let matmul = compile(|a: Arr2<f32>, b: Arr2<f32>| a.map(|row| b.t().map(|col| (row * col).sum())))?;
        let a = array![[1.0, 2.0], [3.0, 4.0]];
        assert_eq!(matmul.call(&a, a.t())?, array![[5.0, 11.0], [11.0, 25.0]]);
        Ok(())
    });
}

#[test]
fn softmax_of_each_row() {
    everywhere(|| {
        let softmax = compile(|m: Arr2<f32>| {
            m.map(|row| {
                let top = row.maximum();
                let weights = row.map(|x| (x - top).exp());
                weights / weights.sum()
            })
        })?;
        let got = softmax.call(&array![[900.0, 900.0], [0.0, 1.0]])?;
        let want = [0.5, 0.5, 0.268_941_4, 0.731_058_6];
        assert!(got.iter().zip(want).all(|(g, w)| (g - w).abs() < 1e-6));
        Ok(())
    });
}

#[test]
fn reductions_need_not_commute() {
    everywhere(|| {
        let best_run = compile(|xs: Arr1<i32>| {
            let (best, ..) = xs.map(|x| (x.max(0), x.max(0), x.max(0), x)).reduce(
                (0, 0, 0, 0),
                |(best_l, pre_l, suf_l, sum_l), (best_r, pre_r, suf_r, sum_r)| {
                    let best = best_l.max(best_r).max(suf_l + pre_r);
                    (best, pre_l.max(sum_l + pre_r), suf_r.max(suf_l + sum_r), sum_l + sum_r)
                },
            );
            best
        })?;
        assert_eq!(best_run.call(&[3, -4, 5, -1, 2, -9, 4])?, 6);
        Ok(())
    });
}

#[test]
fn sparse_matrix_times_vector() {
    everywhere(|| {
        let spmv = compile(|offsets: Arr1<u32>, cols: Arr1<u32>, vals: Arr1<f32>, x: Arr1<f32>| {
            let products = cols.zip(vals).map(|(c, v)| v * x.at(c));
            products.reduce_segments(offsets, 0.0, |a, b| a + b)
        })?;
        let y = spmv.call(&[0, 2, 2, 3], &[0, 1, 1], &[1.0, 2.0, 3.0], &[10.0, 100.0])?;
        assert_eq!(y, array![210.0, 0.0, 300.0]);
        Ok(())
    });
}

#[test]
fn histogram_of_the_even_keys() {
    everywhere(|| {
        let count = compile(|bins: Val<i64>, keys: Arr1<i64>| {
            let even = keys.filter(|k| (k % 2).eq(0));
            replicate(bins, 0u32).scatter_reduce(even, even.map(|_| 1), 0, |a, b| a + b)
        })?;
        assert_eq!(count.call(3, &[0, 1, 2, 2, 8, -2])?, array![1, 0, 2]);
        Ok(())
    });
}

#[test]
fn stencil_in_a_loop() {
    everywhere(|| {
        let spread = compile(|steps: Val<i64>, grid: Arr2<i32>| {
            for_loop(steps, grid, |_, g| g.stencil_2d(Boundary::Wrap, |w| w.at([0, -1]) + w.at([1, 0])))
        })?;
        assert_eq!(spread.call(1, &array![[1, 2, 3], [10, 20, 30]])?, array![[13, 21, 32], [31, 12, 23]]);
        Ok(())
    });
}

fn conjugate_gradient<T: Float>(a: Arr2<T>, b: Arr1<T>) -> Arr1<T> {
    let start = (b * lit::<T>(0.0), b, b, (b * b).sum(), 0);
    let (x, ..) = while_loop(
        start,
        |(.., error, steps)| error.gt(lit::<T>(1e-10)) & steps.lt(100),
        |(x, r, p, error, steps)| {
            let ap = a.map(|row| (row * p).sum());
            let alpha = error / (p * ap).sum();
            let r = r - alpha * ap;
            let next = (r * r).sum();
            (x + alpha * p, r, r + (next / error) * p, next, steps + 1)
        },
    );
    x
}

#[test]
fn code_can_be_generic_over_the_float_type() {
    everywhere(|| {
        let x = compile(conjugate_gradient::<f32>)?.call(&array![[4.0, 1.0], [1.0, 3.0]], &[6.0, 7.0])?;
        assert!((x[0] - 1.0).abs() < 1e-4 && (x[1] - 2.0).abs() < 1e-4);
        Ok(())
    });
}

#[test]
fn a_guard_protects_a_read() {
    everywhere(|| {
        let rises =
            compile(|xs: Arr1<i32>| generate(xs.len(), |i| i.gt(0).and(|| xs.at(i - 1).lt(xs.at(i)))))?;
        assert_eq!(rises.call(&[5, 6, 2])?, array![false, true, false]);
        Ok(())
    });
}

#[test]
fn buffers_can_be_reused() {
    everywhere(|| {
        let shift = compile(|xs: Arr1<i32>, by: Val<i32>| xs.rev() + by)?;
        let mut state = vec![];
        shift.call_into(&[1, 2, 3], 10, &mut state)?;
        shift.call_in_place(&mut state, 100)?;
        assert_eq!(state, [111, 112, 113]);
        Ok(())
    });
}

#[test]
fn a_bad_index_is_an_error_that_points_at_the_source() {
    everywhere(|| {
        let gather = compile(|xs: Arr1<f32>, at: Arr1<i64>| at.map(|i| xs.at(i)))?;
        let message = gather.call(&[1.0, 2.0], &[0, 7]).unwrap_err().to_string();
        assert!(message.contains('7') && message.contains(file!()), "{message}");
        assert_eq!(gather.call(&[1.0, 2.0], &[1])?, array![2.0]);
        Ok(())
    });
}
