//! Programs that run into a limit of devices, which kenaz hides.

use kenaz::imp::sim::Simulator;
use kenaz::ir::{ArrayValue, Prim, Value};
use kenaz::prelude::*;
use kenaz::{compile_program, trace};

use crate::support::{Outcome, on_every_target, on_gpus};

#[test]
fn a_map_has_more_groups_than_one_axis_takes() {
    on_gpus(|target| {
        let xs: Vec<u32> = (0..65_535 * 256 + 1).collect();
        let ys = compile_for(target, |xs: Arr1<u32>| xs + 1)?.call(&xs)?;
        assert!(ys[..xs.len() - 1] == xs[1..] && ys.last() == Some(&(xs.len() as u32)));
        Ok(())
    });
}

#[test]
fn a_kernel_has_more_arrays_than_the_device_has_bindings() {
    on_every_target(|target| {
        let add = trace(|arrays: [Arr1<i32>; 40]| arrays.into_iter().reduce(|a, b| a + b).unwrap())?;
        let thrice = |k: i32| Value::Array(ArrayValue::new(Prim::I32, vec![3], vec![k.into(); 3]));
        assert_eq!(
            compile_program(target, add)?.call(&(1..=40).map(thrice).collect::<Vec<_>>())?,
            [thrice(820)]
        );

        let spread = compile_for(target, |xs: Arr1<u8>| std::array::from_fn::<_, 12, _>(|k| xs + k as u8))?;
        assert!(spread.call(&[1, 2, 3])?.iter().zip(0..).all(|(ys, k)| *ys == [1 + k, 2 + k, 3 + k]));
        Ok(())
    });
}

type Gather = Compiled<fn(Arr1<i32>, Arr1<i32>) -> Arr1<i32>>;

/// Each step launches a kernel that may fail.
fn thousand_steps(target: &Target) -> Result<Gather, kenaz::Error> {
    compile_for(target, |xs: Arr1<i32>, is: Arr1<i32>| for_loop(1000, xs, |_, xs| is.map(|i| xs.at(i) + 1)))
}

#[test]
fn a_counted_loop_waits_for_the_simulator_once() -> Outcome {
    let target = Target::sim_with(Simulator::new(0));
    assert_eq!(thousand_steps(&target)?.call(&[0, 10, 20], &[1, 2, 0])?, [1010, 1020, 1000]);
    let counters = target.take_counters().unwrap();
    assert!(counters.launches >= 1000 && counters.waits == 1, "{counters:?}");
    Ok(())
}

#[cfg(feature = "gpu")]
mod on_a_driver {
    use kenaz::{ErrorKind, GpuOptions};

    use super::super::{assert_refused, counters, on_own_gpu};
    use super::*;

    const BINDING: u64 = GpuOptions::MIN_BINDING_BYTES;

    fn narrow(options: &mut GpuOptions) {
        (options.webgpu_defaults, options.max_binding_bytes) = (true, Some(BINDING));
    }

    #[test]
    fn a_counted_loop_waits_once_and_recycles_everything() -> Outcome {
        on_own_gpu(
            |_| {},
            |target| {
                let (f, mut out) = (thousand_steps(target)?, DeviceArray::empty(target)?);
                let (xs, is) =
                    (DeviceArray::upload(target, &[0, 10, 20])?, DeviceArray::upload(target, &[1, 2, 0])?);
                f.call_into(&xs, &is, &mut out)?;
                let before = counters(target);
                f.call_into(&xs, &is, &mut out)?;
                let after = counters(target);
                assert!(
                    after.launches >= before.launches + 1000 && after.submissions < before.submissions + 20
                );
                assert_eq!((after.waits, after.pipelines), (before.waits + 1, before.pipelines));
                assert!(after.new_buffers < 12, "{after:?}");
                assert_eq!((after.bytes_uploaded, after.bytes_downloaded), (24, 0));
                assert_eq!(out.download()?, [1010, 1020, 1000]);
                Ok(())
            },
        )
    }

    #[test]
    fn indices_are_wide_only_in_the_launches_that_need_it() -> Outcome {
        on_own_gpu(narrow, |target| {
            let f = compile_for(target, |first: Val<i64>| {
                generate(1000, |i| (first + i) / 7).scan(0, |a, b| a ^ b)
            })?;
            for (first, is_wide) in [(5, false), (i64::from(i32::MAX) - 500, true)] {
                let last = (first..first + 1000).fold(0, |all, i| all ^ (i / 7));
                assert_eq!(f.call(first)?[999], last);
                assert_eq!(counters(target).wide_launches > 0, is_wide);
            }
            Ok(())
        })
    }

    #[test]
    fn an_array_is_three_times_a_binding() -> Outcome {
        on_own_gpu(narrow, |target| {
            let xs: Vec<u32> =
                (0..3 * BINDING as u32 / 4).map(|i| i.wrapping_mul(2_654_435_761) >> 24).collect();
            let sums: Vec<_> = xs
                .iter()
                .scan(0, |sum, x| {
                    *sum += x;
                    Some(*sum)
                })
                .collect();
            let mut bins = vec![0; 256];
            xs.iter().for_each(|&x| bins[x as usize] += 1);

            assert!(
                compile_for(target, |xs: Arr1<u32>| xs + 1)?
                    .call(&xs)?
                    .iter()
                    .zip(&xs)
                    .all(|(y, x)| *y == x + 1)
            );
            assert_eq!(compile_for(target, |xs: Arr1<u32>| xs.sum())?.call(&xs)?, sums[xs.len() - 1]);
            assert!(compile_for(target, |xs: Arr1<u32>| xs.scan(0, |a, b| a + b))?.call(&xs)? == sums);
            let count =
                |xs: Arr1<u32>| replicate(256, 0u32).scatter_reduce(xs, xs.map(|_| 1), 0, |a, b| a + b);
            assert_eq!(compile_for(target, count)?.call(&xs)?, bins);
            Ok(())
        })
    }

    #[test]
    fn an_array_beyond_all_the_bindings_is_an_error() -> Outcome {
        on_own_gpu(narrow, |target| {
            let f = compile_for(target, |xs: Arr1<u8>| xs + 1)?;
            assert_refused(f.call(vec![0; 8 * BINDING as usize]), ErrorKind::Unsupported, "storage bindings");
            assert_eq!(f.call(&[1, 2])?, [2, 3]);
            Ok(())
        })
    }

    #[test]
    fn f64_is_an_error_at_its_line_where_the_device_lacks_it() -> Outcome {
        on_own_gpu(narrow, |target| {
            let (line, f) = (line!(), |xs: Arr1<f32>| xs.map(|x| x.cast::<f64>().sqrt().cast::<f32>()));
            assert_refused(compile_for(target, f), ErrorKind::Unsupported, "f64");
            assert_refused(compile_for(target, f), ErrorKind::Unsupported, &format!("{}:{line}:", file!()));
            let (line, passing) = (line!(), compile_for(target, |x: Val<f64>| x));
            assert_refused(passing, ErrorKind::Unsupported, &format!("{}:{line}:", file!()));
            Ok(())
        })
    }
}
