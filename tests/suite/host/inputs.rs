//! Arguments, and the arrays that come back.

use kenaz::prelude::*;
use kenaz::{Array, ErrorKind};
use ndarray::{Array2, Array6, ArrayRef2, ShapeBuilder, array, s};

use crate::support::{Outcome, cpu, on_every_target};

#[test]
fn every_scalar_type_crosses_unchanged_at_the_greatest_arity() {
    type Scalars = (Val<bool>, Val<i8>, Val<i16>, Val<i32>, Val<i64>, Val<u8>, Val<u16>, Val<u32>, Val<u64>);
    on_every_target(|target| {
        let f = compile_for(target, |a, b, c, d, e, f, g, h, i, x: Val<f32>, y: Val<f64>, nothing: ()| {
            let integers: Scalars = (a, b, c, d, e, f, g, h, i);
            (integers, [x, -x], y, nothing)
        })?;
        let got =
            f.call(true, -8, i16::MIN, -32, i64::MIN, 255, 65535, u32::MAX, u64::MAX, 1e-45, f64::MAX, ())?;
        let integers = (true, -8, i16::MIN, -32, i64::MIN, 255, 65535, u32::MAX, u64::MAX);
        assert_eq!(got, (integers, [1e-45, -1e-45], f64::MAX, ()));
        assert_eq!(compile_for(target, || val(4u8))?.call()?, 4);
        Ok(())
    });
}

#[test]
fn a_vector_comes_from_any_container() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i16>| xs + 1)?;
        let (vec, spaced) = (vec![1, 2, 3], array![3, 0, 2, 0, 1]);
        for got in [
            f.call(&[1, 2, 3])?,
            f.call(&[0, 1, 2, 3][1..])?,
            f.call(&vec)?,
            f.call(vec.clone())?,
            f.call(&f.call(&[0, 1, 2])?)?,
            f.call(Array::from(vec))?,
            f.call(&array![1, 2, 3])?,
            f.call(spaced.slice(s![..;-2]))?,
        ] {
            assert_eq!(got, [2, 3, 4]);
        }
        assert_eq!(f.call(&[])?.shape(), [0]);
        Ok(())
    });
}

#[test]
fn a_matrix_comes_in_any_layout() {
    let element = |(i, j)| (100 * i + j) as i32;
    let (rows, columns) =
        (Array2::from_shape_fn((37, 70), element), Array2::from_shape_fn((37, 70).f(), element));
    let row = array![1, 2, 3];
    on_every_target(|target| {
        let f = compile_for(target, |m: Arr2<i32>| m * 2)?;
        let spaced = rows.slice(s![1..;3, ..;-2]);
        let repeated = row.broadcast((4, 3)).unwrap();
        for view in [rows.view(), columns.view(), rows.t(), spaced, rows.slice(s![.., 5..9]), repeated] {
            assert_eq!(f.call(view)?, &view * 2);
        }
        assert_eq!(f.call(&columns as &ArrayRef2<i32>)?, &rows * 2);
        assert_eq!(f.call(columns.slice(s![..0, ..;2]))?.shape(), [0, 35]);
        assert_eq!(f.call(Array2::zeros((3, 0)))?.shape(), [3, 0]);
        Ok(())
    });
}

#[test]
fn arrays_cross_up_to_rank_six() {
    let array = Array6::from_shape_vec([2, 1, 3, 2, 1, 4], (0..48u8).collect()).unwrap();
    on_every_target(|target| {
        let f = compile_for(target, |a: Arr6<u8>| (a, a.at(1), a.at_nd([1, 0]), a.at_nd([1, 0, 2])))?;
        let turned = array.view().permuted_axes([3, 1, 5, 0, 4, 2]);
        let (six, five, four, three) = f.call(turned)?;
        assert_eq!(six, turned);
        assert_eq!(five, turned.slice(s![1, .., .., .., .., ..]));
        assert_eq!(four, turned.slice(s![1, 0, .., .., .., ..]));
        assert_eq!(three, turned.slice(s![1, 0, 2, .., .., ..]));
        Ok(())
    });
}

#[test]
fn tuples_and_fixed_arrays_of_inputs_are_inputs() {
    on_every_target(|target| {
        let f = compile_for(target, |(k, [xs, ys]): (Val<i32>, [Arr1<i32>; 2])| [ys * k, xs, xs])?;
        let [scaled, first, again] = f.call((10, [&[1, 2][..], &[3]]))?;
        assert!(scaled == [30] && first == [1, 2] && again == [1, 2]);
        Ok(())
    });
}

#[test]
fn arrays_of_tuples_and_of_fixed_arrays_cross_both_ways() {
    type Item = (Val<f32>, [Val<u8>; 2], (Val<bool>,));
    let turn = |(x, [a, b], (flag,)): Item| (x + 0.5, [b, a], (!flag,));
    on_every_target(|target| {
        let f = compile_for(target, |items: Arr<Item>| items.map(turn))?;
        let got: Vec<_> = f.call(vec![(1.0, [1, 2], (true,)), (2.0, [3, 4], (false,))])?.into();
        assert_eq!(got, [(1.5, [2, 1], (false,)), (2.5, [4, 3], (true,))]);
        assert!(f.call(&[])?.is_empty());

        let swap = compile_for(target, |m: Arr<Arr<(Val<i8>, Val<f64>)>>| m.map_cells(|(a, b)| (b, a)))?;
        let pairs = array![[(1, 1.5), (2, 2.5), (3, 3.5)], [(4, 4.5), (5, 5.5), (6, 6.5)]];
        assert_eq!(swap.call(pairs.t())?, pairs.t().map(|&(a, b)| (b, a)));
        Ok(())
    });
}

#[test]
fn an_array_of_nothing_keeps_its_length() {
    on_every_target(|target| {
        let f =
            compile_for(target, |units: Arr<()>, after: Val<i64>| (replicate(units.len() + 1, ()), after))?;
        let (units, after) = f.call(&[(); 3], 7)?;
        assert_eq!((units.len(), after), (4, 7));
        Ok(())
    });
}

#[test]
fn no_lent_input_is_changed() {
    on_every_target(|target| {
        let f = compile_for(target, |xs: Arr1<i32>, ys: Arr1<i32>| xs.update(0, 7) + ys.update(1, 9))?;
        let (lent, mut state) = (vec![1, 2], vec![10, 20]);
        assert_eq!(f.call(&lent, &lent)?, [8, 11]);
        f.call_in_place(&mut state, &lent)?;
        assert_eq!((lent, state), (vec![1, 2], vec![8, 29]));
        Ok(())
    });
}

#[test]
fn a_result_is_aligned_and_outlives_its_function() -> Outcome {
    let mut table = compile_for(&cpu(), |n: Val<i64>| generate_2d(n, 3, |i, j| 10 * i + j))?.call(2)?;
    assert!(table.as_ptr().addr().is_multiple_of(64));
    table[0] = -1;
    table.view_mut()[[1, 1]] = -2;
    assert_eq!(ndarray::Array::from(table.clone()), array![[-1, 1, 2], [10, -2, 12]]);
    assert_eq!(format!("{table:?}"), "Array { shape: [2, 3], elements: [-1, 1, 2, 10, -2, 12] }");
    assert_eq!(table.into_vec(), [-1, 1, 2, 10, -2, 12]);
    Ok(())
}

#[test]
fn arrays_are_equal_only_in_the_same_shape() -> Outcome {
    let wide = Array::from_shape_vec([1, 2], vec![1, 2])?;
    assert!(wide == wide.clone() && wide == array![[1, 2]] && array![[1], [2]].t() == wide);
    assert!(
        wide != Array::from_shape_vec([2, 1], vec![1, 2])?
            && wide != array![[1], [2]]
            && wide != array![[1, 3]]
    );
    assert_eq!(Array::from_shape_vec([2, 2], vec![1, 2]).unwrap_err().kind(), ErrorKind::Mismatch);
    Ok(())
}
