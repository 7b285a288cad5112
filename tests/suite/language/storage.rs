//! What the language promises not to store.

use kenaz::prelude::*;

use super::matrix;
use crate::support::{Outcome, cpu};

const SHAPE: (usize, usize) = (300, 400);

/// The most memory that `f` holds at once, beside its input, in whole arrays of the input's size.
fn arrays_held(f: impl FnOnce(Arr2<i32>) -> Val<i32>) -> Result<usize, kenaz::Error> {
    let m = matrix(SHAPE);
    compile_for(&cpu(), f)?.call(&m)?;
    let peak = kenaz::last_call_memory().expect("native code ran").peak_bytes as usize;
    Ok((peak as f64 / (4 * m.len()) as f64).round() as usize)
}

/// Depends on the place of each element, so that no view can be skipped.
fn checksum(m: Arr2<i32>) -> Val<i32> {
    m.map(|row| row.enumerate().map(|(j, x)| x ^ j.cast::<i32>()).sum()).sum()
}

#[test]
fn a_view_fuses_into_its_reader() -> Outcome {
    type View = fn(Arr2<i32>) -> Arr2<i32>;
    let views: [(&str, View); _] = [
        ("slice", |m| m.slice(1, m.len()).slice_axis(1, 2, 390)),
        ("step_by", |m| m.step_by(-1).step_by_axis(1, m.len() / 300)),
        ("rev and rotate", |m| m.rev().rev_axis(1).rotate(7).rotate_axis(1, -3)),
        ("t", |m| m.t()),
        ("reshape", |m| m.reshape([600, 200])),
        ("reshape of a view", |m| m.rev().flatten().unflatten([600, 200])),
        ("broadcast", |m| m.at(0).broadcast([300, 400])),
        ("concat", |m| m.concat(m).concat_axis(1, m.concat(m))),
        ("pad", |m| m.pad_nd([1, 2], [3, 4], 0)),
        ("windows", |m| m.flatten().slice(0, 800).windows(200)),
        ("gather", |m| m.gather(iota(300) / 2)),
        ("zip", |m| m.zip(m.rev()).unzip().1),
    ];
    let mut stored = Vec::new();
    for (name, view) in views {
        if arrays_held(|m| checksum(view(m)))? > 0 {
            stored.push(name);
        }
    }
    assert!(stored.is_empty(), "these views are stored: {stored:?}");
    Ok(())
}

#[test]
fn a_scatter_into_unspecified_values_holds_one_array() -> Outcome {
    let held = arrays_held(|m| {
        let xs = m.flatten();
        Arr1::<i32>::unspecified([xs.len()]).scatter(iota(xs.len()).rev(), xs).at(5)
    })?;
    assert_eq!(held, 1);
    Ok(())
}
