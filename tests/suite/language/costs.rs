//! What views and unspecified arrays promise not to cost.

use kenaz::ir::{Op, Program};
use kenaz::passes;
use kenaz::prelude::*;

use super::matrix;
use crate::support::cpu;

const SHAPE: (usize, usize) = (300, 400);
/// The bytes of one array of that shape.
const ARRAY: usize = 4 * SHAPE.0 * SHAPE.1;
/// Enough for partial sums, and for none of the views.
const ROOM: usize = ARRAY / 8;

/// The most memory that `f` holds at once, beside its input.
fn bytes_held(f: impl FnOnce(Arr2<i32>) -> Val<i32>) -> usize {
    compile_for(&cpu(), f).unwrap().call(matrix(SHAPE)).unwrap();
    kenaz::last_call_memory().expect("native code ran").peak_bytes
}

/// Depends on the place of each element, so that no view can be skipped.
fn checksum(m: Arr2<i32>) -> Val<i32> {
    m.map(|row| row.enumerate().map(|(j, x)| x ^ j.cast::<i32>()).sum()).sum()
}

type View = fn(Arr2<i32>) -> Arr2<i32>;

const VIEWS: &[(&str, View)] = &[
    ("slice", |m| m.slice(1, m.len()).slice_axis(1, 2, m.len())),
    ("step_by", |m| m.step_by(-1).step_by_axis(1, m.len() / 300)),
    ("rev", |m| m.rev().rev_axis(1)),
    ("rotate", |m| m.rotate(7).rotate_axis(1, -m.len())),
    ("t", |m| m.t()),
    ("reshape", |m| m.reshape([600, 200])),
    ("reshape of a view", |m| m.rev().flatten().unflatten([600, 200])),
    ("broadcast", |m| m.at(0).broadcast([300, 400])),
    ("concat", |m| m.concat(m).concat_axis(1, m.concat(m))),
    ("pad", |m| m.pad_nd([1, 2], [3, 4], 0)),
    ("windows", |m| m.at(0).windows(m.len())),
    ("zip", |m| m.zip(m.rev()).unzip().1),
];

#[test]
fn a_view_fuses_into_its_reader() {
    let gather: (&str, View) = ("gather", |m| m.gather(iota(300) / 2));
    let stored = VIEWS.iter().chain([&gather]).filter(|(_, view)| bytes_held(|m| checksum(view(m))) > ROOM);
    assert_eq!(Vec::from_iter(stored.map(|(name, _)| *name)), [""; 0]);
}

#[test]
fn a_view_checks_nothing_for_each_element() {
    let checks_in_a_kernel = |view: View| {
        let program = passes::optimise(kenaz::trace(view).unwrap(), &passes::Options::default());
        let mut is_check = |op: &Op| matches!(op, Op::Check(_));
        let mut has_one = |op: &Op| matches!(op, Op::Seg(_)) && op.any(&mut is_check);
        program.entry().body.stmts.iter().any(|stmt| stmt.op.any(&mut has_one))
    };
    let checking = VIEWS.iter().filter(|(_, view)| checks_in_a_kernel(*view));
    assert_eq!(Vec::from_iter(checking.map(|(name, _)| *name)), [""; 0]);
}

#[test]
fn a_scatter_into_unspecified_values_holds_one_array() {
    let held = bytes_held(|m| {
        let xs = m.flatten();
        Arr1::<i32>::unspecified([xs.len()]).scatter(iota(xs.len()).rev(), xs).at(5)
    });
    assert!((ARRAY..2 * ARRAY).contains(&held), "{held} bytes");
}

/// The number of kernels and copies, with optimisation off and on.
fn launches(program: Program) -> [usize; 2] {
    [false, true].map(|optimise| {
        let mut options = passes::Options::default();
        options.optimise = optimise;
        let mut count = 0;
        for stmt in &passes::optimise(program.clone(), &options).entry().body.stmts {
            stmt.op.any(&mut |op: &Op| {
                count += usize::from(matches!(op, Op::Seg(_) | Op::Copy(_)));
                false
            });
        }
        count
    })
}

#[test]
fn zipping_and_unzipping_launch_nothing() {
    type Pair = fn(Arr2<i32>, Arr2<f32>) -> Arr<(Arr1<i32>, Arr1<f32>)>;
    let through = |pair: Pair| {
        let program = kenaz::trace(|a: Arr2<i32>, b: Arr2<f32>, i: Val<i64>| {
            let (a, b) = pair(a, b).unzip();
            let (a, b, _) = a.zip3(b, a).unzip3();
            (a.zip_cells(b).at_nd([i, i]), b.at_nd([i, i]))
        });
        launches(program.unwrap())
    };
    assert_eq!(through(|a, b| a.zip(b)), [0, 0]);
    // The same pairs from a map do count.
    assert_ne!(through(|a, b| generate(a.len(), |i| (a.at(i), b.at(i))))[0], 0);
}

#[test]
fn an_unspecified_destination_launches_nothing_beside_the_scatter() {
    let into = |destination: fn(Val<i64>) -> Arr1<i32>| {
        let program =
            kenaz::trace(|n: Val<i64>, at: Arr1<i64>, xs: Arr1<i32>| destination(n).scatter(at, xs));
        launches(program.unwrap())
    };
    assert_eq!(into(|n| Arr1::unspecified([n])), [1, 1]);
    assert_eq!(into(|n| replicate(n, 0)), [2, 2]);
}
