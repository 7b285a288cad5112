//! The wgpu device itself.

use kenaz::ErrorKind;
use kenaz::imp::Contents;
use kenaz::imp::device::Device;
use kenaz::ir::Prim;
use kenaz::prelude::*;
use kenaz_testing::hand_built;
use kenaz_testing::random::{Case, check_gpu, search, search_among};

use super::assert_refused;
use crate::support::{self, on_gpus};

#[test]
fn each_hand_built_program_runs() {
    on_gpus(|target| {
        let gpu = &mut *target.device().unwrap().gpu().unwrap();
        let has = gpu.target();
        hand_built::check_all(
            gpu,
            |prim| if prim == Prim::F64 { has.has_f64 } else { has.has_int64_atomics },
        );
        Ok(())
    });
}

#[test]
fn a_sample_of_random_programs_agrees_with_the_interpreter() {
    for seed in (0..12).filter(|_| support::gpu().is_some()) {
        if let Some(counterexample) = search([seed], 5, |case| check_gpu(case, seed)).next() {
            panic!("{counterexample}");
        }
    }
}

#[test]
fn a_sample_of_stencil_pipelines_agrees_with_the_interpreter() {
    for seed in (0..4).filter(|_| support::gpu().is_some()) {
        let test = |case: &Case| check_gpu(case, seed);
        if let Some(counterexample) =
            search_among(|seed| Case::stencil_pipeline(seed, 3), [seed], test).next()
        {
            panic!("{counterexample}");
        }
    }
}

#[test]
fn transfers_of_any_alignment_leave_their_neighbours_alone() {
    on_gpus(|target| {
        const LEN: usize = 6001;
        let gpu = &mut *target.device().unwrap().gpu().unwrap();
        let blocks = [(); 2].map(|()| gpu.allocate(Prim::U8, LEN as u64, Contents::Zeros).unwrap().unwrap());
        let (mut model, mut rng) = ([vec![0; LEN], vec![0; LEN]], fastrand::Rng::with_seed(1));
        for _ in 0..120 {
            let (to, from, len) =
                (rng.usize(..2), rng.usize(..2), rng.choice([1, 3, 4, 8, 9, 5000, 5002]).unwrap());
            let [at, source] = [(); 2].map(|()| rng.choice([0, 1, 2, 4, 16, 19, LEN - len]).unwrap());
            if rng.bool() || (to == from && at.abs_diff(source) < len) {
                rng.fill(&mut model[to][at..][..len]);
                gpu.write(&blocks[to], at as u64, &model[to][at..][..len]).unwrap();
            } else {
                let bytes = model[from][source..][..len].to_vec();
                model[to][at..][..len].copy_from_slice(&bytes);
                gpu.copy((&blocks[to], at as u64), (&blocks[from], source as u64), len as u64).unwrap();
            }
            if rng.u8(..3) == 0 {
                let (start, mut bytes) = (rng.usize(..4), vec![0; LEN - 3]);
                gpu.read(&blocks[to], start as u64, &mut bytes).unwrap();
                assert!(bytes == model[to][start..][..LEN - 3]);
            }
        }
        Ok(())
    });
}

#[test]
fn kernels_run_the_wgsl_of_a_foreign_function_and_host_code_its_fallback() {
    on_gpus(|target| {
        let f = compile_for(target, |x: Val<i32>, xs: Arr1<i32>| {
            // The three differ only so that the test can tell which ran.
            let mark = foreign("mark", |x: Val<i32>| x + 100, |x| x + 200)
                .with_wgsl("add", "const BASE = 300;\nfn add(x: i32) -> i32 { return x + BASE; }");
            (mark.call(x), xs.map(|x| mark.call(x)))
        })?;
        let (one, each) = f.call(1, &[2, 3])?;
        assert_eq!((one, each.to_vec()), (101, vec![302, 303]));
        Ok(())
    });
}

#[test]
fn only_a_foreign_function_takes_wgsl() {
    let f = |x: Val<i32>| function("plain", |x: Val<i32>| x).with_wgsl("f", "").call(x);
    assert_refused(
        compile_for(&Target::interp(), f),
        ErrorKind::Program,
        "`plain` is not a foreign function",
    );
}
