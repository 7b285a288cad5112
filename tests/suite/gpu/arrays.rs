//! `DeviceArray`.

use kenaz::imp::sim::Simulator;
use kenaz::prelude::*;
use kenaz::{ErrorKind, ir::Fault};
use ndarray::array;

use super::assert_refused;
use crate::support::{Outcome, cpu, on_devices, on_every_target};

#[test]
fn an_array_comes_back_as_it_went() {
    on_every_target(|target| {
        let bytes = DeviceArray::<Arr1<u8>>::upload(target, &[1, 2, 3, 4, 5])?;
        assert_eq!(bytes.download()?, [1, 2, 3, 4, 5]);
        assert_eq!(DeviceArray::upload(&cpu(), &bytes)?.download()?, [1, 2, 3, 4, 5]);

        let pairs =
            array![[(true, -1i64), (false, 2)], [(false, 3), (true, i64::MIN)], [(true, 5), (true, 6)]];
        let resident = DeviceArray::<Arr<Arr<(Val<bool>, Val<i64>)>>>::upload(target, pairs.t())?;
        assert_eq!(resident.shape(), [2, 3]);
        assert!(resident.download()? == pairs.t().to_owned());

        assert_eq!(DeviceArray::<Arr2<f32>>::empty(target)?.download()?.shape(), [0, 0]);
        Ok(())
    });
}

#[test]
fn it_mixes_with_host_data_as_an_argument_and_as_a_destination() {
    on_every_target(|target| {
        let f = compile_for(target, |by: Val<i32>, xs: Arr1<i32>, ys: Arr1<i32>, zs: Arr1<i32>| {
            (xs.sum(), (xs * by).filter(|x| x.gt(10)), ys - zs, xs)
        })?;
        let (xs, zs) = (DeviceArray::upload(target, &[1, 2, 3])?, DeviceArray::upload(target, &[1, 1])?);
        let (mut sum, mut difference) = (0, Vec::new());
        let (mut kept, mut same) = (DeviceArray::empty(target)?, DeviceArray::empty(target)?);
        f.call_into(10, &xs, &[5, 7], &zs, (&mut sum, &mut kept, &mut difference, &mut same))?;
        assert!(sum == 6 && kept.download()? == [20, 30] && difference == [4, 6]);
        assert_eq!(f.call(1, &kept, &zs, &[0, 2])?.0, 50);

        // A result that is an argument is an array of its own.
        compile_for(target, |xs: Arr1<i32>| xs.update(0, 9))?.call_in_place(&mut same)?;
        assert!(same.download()? == [9, 2, 3] && xs.download()? == [1, 2, 3]);
        Ok(())
    });
}

#[test]
fn a_state_may_swap_shrink_and_grow_in_place() {
    type State = (Arr1<i16>, Val<i32>, Arr1<i16>);
    on_every_target(|target| {
        let step = compile_for(target, |(a, n, b): State| (b.filter(|x| x.ne(0)), n + 1, a.concat(a)))?;
        let (mut a, mut n, mut b) = (DeviceArray::upload(target, &[1, 0, 2])?, 0, vec![0, 7]);
        for _ in 0..2 {
            step.call_in_place((&mut a, &mut n, &mut b))?;
        }
        assert!(a.download()? == [1, 2, 1, 2] && n == 2 && b == [7, 7]);

        let mut c = DeviceArray::upload(target, &[3])?;
        compile_for(target, |(a, b): (Arr1<i16>, Arr1<i16>)| (b, a))?.call_in_place((&mut a, &mut c))?;
        assert!(a.download()? == [3] && c.download()? == [1, 2, 1, 2]);
        Ok(())
    });
}

#[test]
fn a_failed_call_leaves_its_destination_and_its_device_usable() {
    on_devices(|target| {
        let gather = compile_for(target, |xs: Arr1<i32>, is: Arr1<i32>| is.map(|i| xs.at(i)))?;
        let mut xs = DeviceArray::upload(target, &[4, 5, 6])?;
        let error = gather.call_in_place(&mut xs, &[0, 3]).unwrap_err();
        assert_eq!(error.fault(), Some(&Fault::IndexOutOfRange));
        assert_eq!(xs.download()?.len(), 3);
        gather.call_into(&[7, 8], &[1, 0], &mut xs)?;
        assert_eq!(xs.download()?, [8, 7]);
        Ok(())
    });
}

#[test]
fn an_array_of_another_device_is_refused() {
    on_devices(|target| {
        let mut xs = DeviceArray::upload(target, &[1, 2])?;
        for other in [Target::sim_with(Simulator::new(0)), Target::interp(), cpu()] {
            let f = compile_for(&other, |xs: Arr1<i32>| xs + 1)?;
            assert_refused(f.call(&xs), ErrorKind::Mismatch, "another device");
            assert_refused(f.call_into(&[1], &mut xs), ErrorKind::Mismatch, "another device");
            assert_refused(f.call_in_place(&mut xs), ErrorKind::Mismatch, "another device");
            assert_eq!(f.call(&DeviceArray::upload(&other, &xs)?)?, [2, 3]);
        }
        Ok(())
    });
}

#[test]
fn an_update_in_place_touches_only_its_element() -> Outcome {
    let target = Target::sim_with(Simulator::new(0));
    let mark = compile_for(&target, |xs: Arr1<i32>, i: Val<i32>| xs.update(i, 1))?;
    let mut xs = DeviceArray::upload(&target, vec![0; 10_000])?;
    mark.call_in_place(&mut xs, 77)?;
    assert!(target.take_counters().unwrap().bytes_written <= 4);
    assert_eq!(xs.download()?.iter().position(|&x| x == 1), Some(77));
    Ok(())
}
