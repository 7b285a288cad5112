//! The programs that are built for other platforms. Their results leave a target no freedom.

use std::fs;
use std::path::Path;

use kenaz::ir::{ArrayValue, Scalar, Value as IrValue};
use kenaz::prelude::*;
use kenaz::{Trace, trace};
use kenaz_testing::random::Case;

pub(super) type Named = (String, Case);

/// Each instruction that is named outright, and each function that a compiler may call for one.
pub(super) fn operations() -> Named {
    fn floats<T: Float>(xs: Arr1<T>) -> [Arr1<T>; 7] {
        let ys = xs.rev();
        // Short products are exact, so this tests the order of the operands and not the rounding.
        let short = |xs: Arr1<T>| xs.cast::<i8>().cast::<T>();
        let fused = short(xs).mul_add(short(ys), short(xs.rotate(3)));
        [xs.sqrt(), xs.floor(), xs.ceil(), xs.trunc(), xs.round_ties_even(), xs.min(ys), fused]
    }
    let edges = [0.5, -0.5, 1.5, 2.5, -2.5, 2.7, -2.7, 0.0, 1e-40, 3e9, -1e30, f64::INFINITY, f64::NAN];
    let xs = || edges.into_iter().cycle().take(67);
    let program = |singles: Arr1<f32>, doubles: Arr1<f64>| {
        let bits = doubles.bitcast::<u64>();
        let copied = bits.update(1, (bits.at(0).count_ones() + bits.at(2).leading_zeros()).cast::<u64>());
        (floats(singles), floats(doubles), singles.cast::<i32>(), copied)
    };
    case("operations", program, [array(&[67], xs().map(|x| x as f32)), array(&[67], xs())])
}

/// Kernels with frames of many pages, wide spills, shuffles and masks.
pub(super) fn kernels() -> Vec<Named> {
    let small = |count: usize| (0..count as i32).map(|k| k * 7919 % 23 - 11);
    let matrix = |rows, columns| array(&[rows, columns], small(rows * columns).map(|k| k as f32));
    let product = |a: Arr2<f32>, b: Arr2<f32>| (a.map(|row| b.t().map(|column| (row * column).sum())), a.t());
    let folds = |xs: Arr1<i32>| {
        let bins = replicate(8, 0).scatter_reduce(xs, xs, 0, |a, b| a + b);
        (
            xs.cast::<i8>().filter(|x| x.gt(0)),
            xs.scan(0, |a, b| a + b),
            xs.argmax(),
            bins,
            xs.gather(xs.abs()),
        )
    };
    let stencil = |m: Arr2<f32>| {
        let blurred = m.stencil_2d(Boundary::Mirror, |w| w.at([-1, 0]) + w.at([0, 1]));
        let escapes =
            |x: Val<f32>| while_loop((x.abs(), val(0)), |(x, _)| x.lt(40.0), |(x, n)| (x + 3.0, n + 1)).1;
        // No exact value is near enough to a whole number for an error of a few bits to show.
        (blurred.map_cells(escapes), (m.exp().ln_1p() + 0.5).floor())
    };
    vec![
        case("product", product, [matrix(37, 29), matrix(29, 41)]),
        case("folds", folds, [array(&[3001], small(3001))]),
        case("stencil", stencil, [matrix(19, 45)]),
    ]
}

/// Every `stride`-th of the pass tests that have an input at the source stage, and one outcome.
pub(super) fn pass_tests(stride: usize) -> Vec<Named> {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let folders = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes"));
    let mut files: Vec<_> = folders.flat_map(|folder| entries(&folder).collect::<Vec<_>>()).collect();
    files.sort();
    let read = |(position, file): (usize, &Path)| {
        let text = fs::read_to_string(file).unwrap();
        let is_definite =
            !text.contains("after:") && !text.contains("unspecified") && text.contains("kenaz 1 source");
        let case = Case::from_file(&text).ok().filter(|_| is_definite)?;
        Some((format!("{}_{position}", file.file_stem()?.display()), case))
    };
    files.iter().map(|file| &**file).enumerate().filter_map(read).step_by(stride).collect()
}

pub(super) fn random(count: u64) -> Vec<Named> {
    (0..count).map(|seed| (format!("seed_{seed}"), Case::generate(seed, 6))).collect()
}

fn case<S>(name: &str, f: impl Trace<S>, inputs: impl Into<Vec<IrValue>>) -> Named {
    (name.into(), Case { program: trace(f).unwrap(), inputs: inputs.into() })
}

fn array(shape: &[usize], elements: impl Iterator<Item: Into<Scalar>>) -> IrValue {
    let elements: Vec<Scalar> = elements.map(Into::into).collect();
    IrValue::Array(ArrayValue::new(elements[0].prim(), shape.to_vec(), elements))
}
