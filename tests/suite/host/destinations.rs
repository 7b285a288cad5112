//! `call_into` and `call_in_place`.

use kenaz::prelude::*;
use kenaz::{Array, ErrorKind, last_call_memory};
use ndarray::{Array2, ShapeBuilder, array, s};

use crate::support::{Outcome, cpu, on_every_target};

#[test]
fn a_vec_and_an_array_take_the_size_of_each_result() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| xs.filter(|x| x.gt(0)))?;
        let (mut vec, mut array) = (vec![], Array::default());
        for xs in [&[1, -2, 3][..], &[4, -5], &[], &[6; 100], &[-1; 100], &[7]] {
            f.call_into(xs, &mut vec)?;
            f.call_into(xs, &mut array)?;
            let kept: Vec<_> = xs.iter().copied().filter(|&x| x > 0).collect();
            assert!(vec == kept && array == kept && array.shape() == [kept.len()], "{vec:?} {array:?}");
        }
        Ok(())
    });
}

#[test]
fn a_slice_receives_a_result_of_its_length_and_nothing_around_it_changes() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| xs.filter(|x| x.gt(0)))?;
        let mut memory = [9; 40];
        f.call_into(&[1, -2, 3], &mut memory[1..3])?;
        f.call_into(&[4; 19], &mut memory[5..24])?;
        assert_eq!(memory[..], [&[9, 1, 3, 9, 9][..], &[4; 19], &[9; 16]].concat());
        Ok(())
    });
}

#[test]
fn a_destination_of_another_shape_is_an_error_at_the_call() {
    on_every_target(|target| {
        let f = compile_for(target, |n: Val<i64>| iota(n))?;
        let (error, line) = (f.call_into(3, &mut [0; 2]).unwrap_err(), line!());
        assert_eq!((error.kind(), error.location().unwrap().line), (ErrorKind::Mismatch, line));
        assert!(error.to_string().ends_with("a result of shape [3] does not fit a destination of shape [2]"));
        assert!(f.call_into(3, &mut [0; 4]).is_err());

        let turn = compile_for(target, |m: Arr2<i32>| m.t())?;
        assert!(turn.call_into(Array2::zeros((2, 3)), &mut Array2::zeros((2, 3))).is_err());
        assert!(turn.call_in_place(&mut Array2::zeros((2, 3))).is_err());
        Ok(())
    });
}

#[test]
fn a_matrix_is_stored_and_updated_in_any_layout() {
    let input = Array2::from_shape_fn((3, 40), |(i, j)| (100 * i + j) as i32);
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| m + 1)?;
        for mut out in [Array2::zeros((3, 40)), Array2::zeros((3, 40).f())] {
            f.call_into(&input, &mut out)?;
            f.call_in_place(out.view_mut())?;
            assert_eq!(out, &input + 2);
        }
        let mut canvas = Array2::zeros((3, 4));
        f.call_into(&array![[1, 2], [3, 4]], canvas.slice_mut(s![..;-2, 1..;2]))?;
        f.call_in_place(&mut canvas.slice_mut(s![.., ..1]))?;
        assert_eq!(canvas, array![[1, 4, 0, 5], [1, 0, 0, 0], [1, 2, 0, 3]]);
        Ok(())
    });
}

#[test]
fn each_part_of_a_result_goes_to_its_own_destination() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>| {
            (xs.sum(), xs.zip(xs.map(|x| x.gt(1))), [xs, xs * 2], [xs.len(); 2])
        })?;
        let (mut total, mut pairs, mut same, mut twice, mut lengths) = (0, vec![], vec![], vec![], [0; 2]);
        f.call_into(&[1, 2], (&mut total, &mut pairs, [&mut same, &mut twice], &mut lengths))?;
        assert_eq!((total, pairs, lengths), (3, vec![(1, false), (2, true)], [2, 2]));
        assert_eq!([same, twice], [[1, 2], [2, 4]]);
        Ok(())
    });
}

#[test]
fn an_array_of_tuples_is_stored_and_updated_in_any_container() {
    on_every_target(|target| {
        let f = compile_for(target, |pairs: Arr<(Val<i32>, Val<i32>)>| pairs.map(|(a, b)| (b, a + b)))?;
        let (mut vec, mut fixed, mut spaced) =
            (vec![(0, 1), (2, 3)], [(0, 0); 2], array![(0, 1), (9, 9), (2, 3)]);
        f.call_into(&vec, &mut fixed)?;
        f.call_in_place(&mut vec)?;
        f.call_in_place(spaced.slice_mut(s![..;2]))?;
        assert_eq!(
            (fixed, vec, spaced),
            ([(1, 1), (3, 5)], vec![(1, 1), (3, 5)], array![(1, 1), (9, 9), (3, 5)])
        );
        Ok(())
    });
}

#[test]
fn a_state_may_grow_shrink_and_trade_its_arrays() {
    on_every_target(|target| {
        let f = compile_for(target, |(xs, ys, steps): (Arr1<i32>, Arr1<i32>, Val<u8>), more: Arr1<i32>| {
            (ys.concat(more), xs, steps + 1)
        })?;
        let (mut xs, mut ys, mut steps) = (vec![1], Array::from(vec![2, 3]), 0);
        f.call_in_place((&mut xs, &mut ys, &mut steps), &[4])?;
        assert!(xs == [2, 3, 4] && ys == [1] && steps == 1);
        f.call_in_place((&mut xs, &mut ys, &mut steps), &[])?;
        assert!(xs == [1] && ys == [2, 3, 4] && steps == 2);
        Ok(())
    });
}

#[test]
fn a_state_may_be_a_scalar_or_stay_as_it_is_or_change_its_shape() {
    on_every_target(|target| {
        let (mut total, mut vec) = (1, vec![true, false]);
        compile_for(target, |total: Val<i32>, xs: Arr1<i32>| total + xs.sum())?
            .call_in_place(&mut total, &[2, 3])?;
        compile_for(target, |flags: Arr1<bool>| flags)?.call_in_place(&mut vec)?;
        assert_eq!((total, vec), (6, vec![true, false]));

        let mut matrix = Array::from_shape_vec([1, 4], vec![1, 2, 3, 4])?;
        compile_for(target, |m: Arr2<i32>| m.reshape([2, 2]))?.call_in_place(&mut matrix)?;
        assert_eq!(matrix, array![[1, 2], [3, 4]]);
        Ok(())
    });
}

#[test]
fn after_a_failure_the_state_and_the_destination_can_be_used_again() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, by: Val<i32>| xs.update(0, 8).map(|x| x / by))?;
        let (mut state, mut out) = (vec![4; 50], vec![]);
        assert!(f.call_in_place(&mut state, 0).is_err() && f.call_into(&state, 0, &mut out).is_err());
        state.fill(8);
        f.call_in_place(&mut state, 2)?;
        f.call_into(&state, 4, &mut out)?;
        assert_eq!((state, out[0], &out[1..]), (vec![4; 50], 2, &[1; 49][..]));
        Ok(())
    });
}

#[test]
fn unspecified_elements_reach_a_new_vec_initialised() -> Outcome {
    let f = compile_for(&cpu(), |n: Val<i64>| Arr1::<u8>::unspecified([n]).update(0, 5))?;
    let mut out = vec![0xff; 1000];
    out.clear();
    f.call_into(1000, &mut out)?;
    assert!(out[0] == 5 && (last_call_memory().unwrap().allocations > 0 || out[1..] == [0; 999]));
    Ok(())
}

#[test]
fn a_result_is_built_in_its_destination() -> Outcome {
    let f = compile_for(&cpu(), |xs: Arr1<f32>| (xs * 2.0, xs + 1.0))?;
    let (mut vec, mut slice) = (vec![], [0.0; 3]);
    f.call_into(&[1.0, 2.0, 3.0], (&mut vec, &mut slice))?;
    assert_eq!(last_call_memory().unwrap().allocations, 0);
    assert_eq!((vec, slice), (vec![2.0, 4.0, 6.0], [2.0, 3.0, 4.0]));

    f.call(&[1.0, 2.0, 3.0])?;
    assert_eq!(last_call_memory().map(|stats| (stats.allocations, stats.peak_bytes)), Some((2, 24)));
    Ok(())
}

#[test]
fn a_filter_is_built_in_its_vec() -> Outcome {
    let f = compile_for(&cpu().threads(1), |xs: Arr1<i32>| xs.filter(|x| x.gt(0)))?;
    let (xs, mut kept): (Vec<_>, _) = ((-500_000..500_000).collect(), vec![]);
    for _ in 0..2 {
        f.call_into(&xs, &mut kept)?;
        assert!(kept.iter().copied().eq(1..500_000));
        assert!(last_call_memory().unwrap().peak_bytes < size_of_val(xs.as_slice()) / 4);
    }
    Ok(())
}

#[test]
fn an_update_of_the_state_is_made_in_place() -> Outcome {
    let f = compile_for(&cpu(), |xs: Arr1<i64>, at: Val<i64>| xs.update(at, at))?;
    let mut state = vec![9; 4];
    for at in 1..3 {
        f.call_in_place(&mut state, at)?;
        assert_eq!(last_call_memory().unwrap().allocations, 0);
    }
    assert_eq!(state, [9, 1, 2, 9]);
    Ok(())
}
