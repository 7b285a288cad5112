//! What is left of programs in the embedded language after all the passes. The passes before fusion
//! must hand it programs in which it can see these opportunities.

use kenaz::ir::{Body, Op, Program, SegKind, SegOp, Vars};
use kenaz::passes::fusion::Version;
use kenaz::passes::{Options, optimise};
use kenaz::prelude::*;
use kenaz::{Error, trace};

#[derive(Debug, Default, PartialEq)]
struct Structure {
    kernels: usize,
    /// New arrays and copies outside kernels, results included.
    buffers: usize,
    /// The same inside kernels.
    inner_buffers: usize,
}

impl Structure {
    fn add(&mut self, vars: &Vars, body: &Body, in_kernel: bool) {
        for stmt in &body.stmts {
            let is_seg = matches!(stmt.op, Op::Seg(_));
            let arrays = match stmt.op {
                Op::Seg(SegOp { kind: SegKind::Hist(_), .. }) => 0,
                Op::Seg(_) | Op::Copy(_) => stmt.results.iter().filter(|&&var| vars[var].is_array()).count(),
                _ => 0,
            };
            self.kernels += usize::from(is_seg && !in_kernel);
            *(if in_kernel { &mut self.inner_buffers } else { &mut self.buffers }) += arrays;
            stmt.op.for_each_body(|nested| self.add(vars, nested, in_kernel || is_seg));
        }
    }
}

#[track_caller]
fn leaves([kernels, buffers, inner_buffers]: [usize; 3], program: Result<Program, Error>) {
    // Each version of a nest would count again.
    let mut options = Options::default();
    options.fusion.version = Some(Version::Thread);
    let program = optimise(program.unwrap(), &options);
    let mut found = Structure::default();
    found.add(&program.vars, &program.entry().body, false);
    assert_eq!(found, Structure { kernels, buffers, inner_buffers }, "\n{program}");
}

#[test]
fn dot_chain() {
    leaves([1, 0, 0], trace(|a: Val<f32>, x: Arr1<f32>, y: Arr1<f32>| ((a * x + y) * (x - y)).sum()));
}

#[test]
fn statistics_share_one_pass() {
    leaves(
        [1, 0, 0],
        trace(|xs: Arr1<f32>| {
            let ys = xs.exp();
            (ys.sum(), (ys * ys).sum(), ys.maximum(), ys.argmin())
        }),
    );
}

#[test]
fn map_filter_map_sum() {
    leaves([1, 0, 0], trace(|xs: Arr1<i32>| xs.map(|x| x * x).filter(|x| x.gt(3)).map(|x| 100 / x).sum()));
}

#[test]
fn histogram_of_a_filter() {
    leaves(
        [2, 1, 0],
        trace(|bins: Val<i64>, keys: Arr1<i64>| {
            let even = keys.filter(|k| (k % 2).eq(0));
            replicate(bins, 0u32).scatter_reduce(even, even.map(|_| 1), 0, |a, b| a + b)
        }),
    );
}

#[test]
fn maps_around_a_scan() {
    leaves([1, 1, 0], trace(|xs: Arr1<i32>| (xs * xs).scan(0, |a, b| a + b) - xs));
}

#[test]
fn sparse_matrix_times_vector() {
    leaves(
        [1, 1, 0],
        trace(|offsets: Arr1<u32>, cols: Arr1<u32>, vals: Arr1<f32>, x: Arr1<f32>| {
            cols.zip(vals).map(|(c, v)| v * x.at(c)).reduce_segments(offsets, 0.0, |a, b| a + b)
        }),
    );
}

#[test]
fn views_of_a_vector() {
    leaves(
        [1, 0, 0],
        trace(|xs: Arr1<f32>, k: Val<i64>| {
            (xs * 2.0).rev().rotate(k).slice(1, k).concat(xs).pad(1, 1, 0.0).step_by(2).sum()
        }),
    );
}

#[test]
fn views_of_a_matrix() {
    leaves([1, 1, 0], trace(|m: Arr2<f32>| (m * 2.0).rev().t().slice(1, 3).concat(m) + 1.0));
}

#[test]
fn sum_of_a_flattened_matrix() {
    leaves([1, 0, 0], trace(|a: Arr2<f32>, b: Arr2<f32>| (a * b).flatten().sum()));
}

#[test]
fn sums_of_windows() {
    leaves([1, 1, 0], trace(|xs: Arr1<f32>, k: Val<i64>| xs.windows(k).map(|window| window.sum())));
}

#[test]
fn sums_of_columns() {
    leaves([1, 1, 0], trace(|m: Arr2<f32>| (m * m).sum_axis(0)));
}

#[test]
fn matrix_product() {
    leaves([1, 1, 0], trace(|a: Arr2<f32>, b: Arr2<f32>| a.map(|row| b.t().map(|col| (row * col).sum()))));
}

#[test]
fn softmax_stores_its_exponentials_and_its_result_rows() {
    leaves(
        [1, 1, 2],
        trace(|m: Arr2<f32>| {
            m.map(|row| {
                let top = row.maximum();
                let weights = row.map(|x| (x - top).exp());
                weights / weights.sum()
            })
        }),
    );
}

#[test]
fn nearest_centroid() {
    leaves(
        [1, 1, 0],
        trace(|points: Arr2<f32>, centroids: Arr2<f32>| {
            points.map(|p| centroids.map(|c| ((p - c) * (p - c)).sum()).argmin())
        }),
    );
}

#[test]
fn forces_between_all_pairs() {
    leaves(
        [1, 2, 0],
        trace(|xs: Arr1<f32>, ys: Arr1<f32>| {
            xs.zip(ys).map(|(x, y)| {
                let (dx, dy) = (xs - x, ys - y);
                let scale = (dx * dx + dy * dy + 0.1).powf(-1.5);
                ((dx * scale).sum(), (dy * scale).sum())
            })
        }),
    );
}
