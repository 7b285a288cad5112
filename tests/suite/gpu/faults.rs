//! A device that is missing, lost, full or faulty.

use std::env;

use kenaz::ir::Fault;
use kenaz::prelude::*;
use kenaz::{ErrorKind, GpuOptions};

use super::{assert_refused, on_own_gpu};
use crate::host::environment::assert_reports;
use crate::support::{self, Outcome, on_gpus};

#[test]
fn the_variable_picks_the_gpu_and_its_kernels_print() {
    if support::gpu().is_some() {
        assert_reports(&[("KENAZ_TARGET", &"gpu")], Ok("Gpu"));
        assert_reports(&[("KENAZ_TARGET", &"gpu")], Ok("got [1, 2, 3] of length 3\n"));
        assert_reports(&[("KENAZ_TARGET", &"gpu"), ("KENAZ_GPU", &"abacus")], Err("no GPU has `abacus`"));
    }
}

#[test]
fn no_adapter_is_an_error() {
    // kenaz leaves out wgpu's back end for OpenGL.
    assert_reports(&[("KENAZ_TARGET", &"gpu"), ("WGPU_BACKEND", &"gl")], Err("Device(found no GPU"));
}

#[test]
fn a_driver_that_cuts_loops_short_is_refused() {
    let Some(manifest) = env::var_os("KENAZ_TEST_CUTTING_DRIVER") else {
        assert!(env::var_os("CI").is_none(), "CI is set, and KENAZ_TEST_CUTTING_DRIVER is not");
        return support::say_skipped(
            "a driver that cuts loops: set KENAZ_TEST_CUTTING_DRIVER to its Vulkan manifest",
        );
    };
    assert_reports(&[("KENAZ_TARGET", &"gpu"), ("VK_DRIVER_FILES", &manifest)], Err("cuts long loops short"));
}

#[test]
fn a_long_loop_runs_to_its_end() {
    on_gpus(|target| {
        let f = compile_for(target, |ns: Arr1<i32>| ns.map(|n| for_loop(n, val(1u32), |_, x| x * 3 + 1)))?;
        let expected = |n| (0..n).fold(1u32, |x, _| x.wrapping_mul(3).wrapping_add(1));
        assert_eq!(f.call(&[70_000, 300_000])?, [expected(70_000), expected(300_000)]);
        Ok(())
    });
}

#[test]
fn a_lost_device_is_an_error_whoever_owns_it() -> Outcome {
    on_own_gpu(
        |_| {},
        |owner| {
            let (device, queue) = owner.to_wgpu().unwrap();
            let targets = [owner.clone(), Target::from_wgpu(device.clone(), queue)?];
            let mut prepared = Vec::new();
            for target in &targets {
                let (f, xs) =
                    (compile_for(target, |xs: Arr1<i32>| xs + 1)?, DeviceArray::upload(target, &[1])?);
                assert_eq!(f.call(&xs)?, [2]);
                prepared.push((target, f, xs));
            }
            device.destroy();
            for (target, f, mut xs) in prepared {
                assert_refused(f.call(&xs), ErrorKind::Device, "lost");
                assert_refused(f.call(vec![1; 100_000]), ErrorKind::Device, "lost");
                assert_refused(f.call_in_place(&mut xs), ErrorKind::Device, "lost");
                assert_refused(xs.download(), ErrorKind::Device, "lost");
                assert_refused(DeviceArray::<Arr1<i32>>::upload(target, &[1]), ErrorKind::Device, "lost");
            }
            Ok(())
        },
    )
}

#[test]
fn exhausted_memory_is_a_failure_after_which_calls_work() -> Outcome {
    let budget = |options: &mut GpuOptions| options.max_memory_bytes = Some(1 << 20);
    on_own_gpu(budget, |target| {
        let (line, f) = (line!(), compile_for(target, |n: Val<i64>| iota(n))?);
        for count in [1 << 18, 1 << 40, i64::MAX] {
            let error = f.call(count).unwrap_err();
            assert_eq!((error.fault(), error.values()), (Some(&Fault::OutOfMemory), &[count.into()][..]));
            assert!(error.to_string().contains(&format!("{}:{line}:", file!())), "{error}");
        }
        let upload = |len| DeviceArray::<Arr1<u8>>::upload(target, vec![1; len]);
        let held = upload(700_000)?;
        assert_eq!(upload(600_000).unwrap_err().fault(), Some(&Fault::OutOfMemory));
        drop(held);
        assert_eq!(upload(600_000)?.shape(), [600_000]);
        assert_eq!(f.call(3)?, [0, 1, 2]);
        Ok(())
    })
}

#[test]
fn a_refused_shader_is_an_error_with_the_reason() {
    on_gpus(|target| {
        let with = |source: &'static str| {
            compile_for(target, move |xs: Arr1<u32>| {
                let same = foreign("same", |x: Val<u32>| x, |x| x).with_wgsl("same", source);
                xs.map(|x| same.call(x))
            })
        };
        assert_refused(with("fn same(x: u32) -> u32 { return nonsense; }"), ErrorKind::Device, "nonsense");
        assert_refused(with("fn same(x: f32) -> f32 { return x; }"), ErrorKind::Device, "refused the shader");
        assert_eq!(with("fn same(x: u32) -> u32 { return x; }")?.call(&[5])?, [5]);
        Ok(())
    });
}
