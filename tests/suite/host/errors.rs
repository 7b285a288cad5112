//! What an error tells.

use kenaz::ir::{Fault, Scalar};
use kenaz::prelude::*;
use kenaz::runtime::host_supports;
use kenaz::{ErrorKind, Isa, last_call_memory};
use ndarray::array;

use crate::support::{Outcome, cpu, on_every_target};

#[test]
fn a_failure_has_its_fault_its_values_and_its_place() {
    on_every_target(|target| {
        let (f, line) = (compile_for(target, |xs: Arr1<u8>, at: Val<i64>| xs.at(at))?, line!());
        let error = f.call(&[1, 2], -3).unwrap_err();
        assert_eq!((error.kind(), error.fault()), (ErrorKind::Failure, Some(&Fault::IndexOutOfRange)));
        assert_eq!(error.values(), [-3i64, 2].map(Scalar::from));
        let place = error.location().unwrap();
        assert_eq!((place.file, place.line), (file!(), line));
        assert_eq!(error.to_string(), format!("{place}: index -3 is out of range for length 2"));
        assert_eq!(last_call_memory(), None);
        assert_eq!(f.call(&[1, 2], 1)?, 2);
        Ok(())
    });
}

#[test]
fn an_array_too_large_for_memory_is_a_failure_where_it_is_made() {
    on_every_target(|target| {
        let (f, line) = (compile_for(target, |n: Val<i64>| iota(n))?, line!());
        let mut out = vec![];
        for n in [1 << 55, i64::MAX] {
            for error in [f.call(n).unwrap_err(), f.call_into(n, &mut out).unwrap_err()] {
                assert_eq!((error.fault(), error.values()), (Some(&Fault::OutOfMemory), &[n.into()][..]));
                assert_eq!(error.location().unwrap().line, line);
            }
        }
        assert_eq!(f.call(2)?, [0, 1]);
        Ok(())
    });
}

#[test]
fn an_input_too_large_to_copy_is_a_failure_at_the_call() {
    on_every_target(|target| {
        let (f, one) = (compile_for(target, |xs: Arr1<f32>| xs.len())?, array![1.0]);
        let (error, line) = (f.call(one.broadcast(1 << 55).unwrap()).unwrap_err(), line!());
        assert_eq!((error.fault(), error.location().unwrap().line), (Some(&Fault::OutOfMemory), line));
        Ok(())
    });
}

#[test]
fn an_extent_that_is_no_size_is_refused() {
    on_every_target(|target| {
        let empty = kenaz::Array::from_shape_vec([usize::MAX, 0], vec![])?;
        let error = compile_for(target, |m: Arr2<u8>| m.len())?.call(&empty).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        Ok(())
    });
}

#[test]
fn a_misused_handle_is_an_error_of_the_program() -> Outcome {
    let mut leaked = None;
    compile_for(&Target::interp(), |x: Val<i32>| *leaked.insert(x))?;
    let (error, line) = (compile_for(&cpu(), |y: Val<i32>| y + leaked.unwrap()).unwrap_err(), line!());
    assert_eq!(
        (error.kind(), error.fault(), error.location().unwrap().line),
        (ErrorKind::Program, None, line)
    );
    Ok(())
}

#[test]
fn bad_settings_are_errors_that_say_what_to_choose() {
    let foreign_isa = [Isa::Neon, Isa::Avx2].into_iter().find(|&isa| !host_supports(isa)).unwrap();
    for (target, advice) in [
        (cpu().threads(0), "choose a number from 1 to 1024"),
        (cpu().threads(usize::MAX), "choose a number from 1 to 1024"),
        (cpu().vector_bits(100), "choose 128, 256 or 512"),
        (cpu().isa(foreign_isa), "leave the instruction set to be detected"),
    ] {
        let error = compile_for(&target, |x: Val<i32>| x).unwrap_err();
        assert_eq!((error.kind(), error.location()), (ErrorKind::Settings, None));
        assert!(error.to_string().ends_with(advice), "{error}");
    }
}
