//! Shaders compute on a driver what the simulator does.

use kenaz_imp::device::{Device, Error, Loaded};
use kenaz_imp::sim::Simulator;
use kenaz_imp::{Instr, Site, Slot};
use kenaz_ir::{Failure, Prim, Scalar, ScalarOp, Value};
use kenaz_runtime::gpu::{GpuDevice, GpuError, GpuOptions};
use kenaz_testing::hand_built::{Recorder, vector};

use crate::corpus::{self, Sample};
use crate::scalars;

/// Runs a test with every feature of the adapter, and with none.
fn on_both_devices(mut test: impl FnMut(&mut GpuDevice)) {
    for webgpu_defaults in [false, true] {
        let mut options = GpuOptions::default();
        options.webgpu_defaults = webgpu_defaults;
        options.max_binding_bytes = Some(GpuOptions::MIN_BINDING_BYTES);
        match GpuDevice::open(&options) {
            Ok(mut device) => test(&mut device),
            Err(error @ (GpuError::NoAdapter | GpuError::CutsLoops(_)))
                if std::env::var_os("CI").is_none() =>
            {
                return eprintln!("skipped: {error}");
            }
            Err(error) => panic!("{error}"),
        }
    }
}

/// The outcome, and the lines that are printed.
fn run<D: Device<Error: std::fmt::Debug>>(
    sample: &Sample,
    device: &mut D,
) -> (Result<Vec<Value>, Failure>, Vec<String>) {
    let mut host = Recorder::default();
    let loaded = Loaded::new(&sample.program, device, &[]);
    match loaded.and_then(|loaded| loaded.run_values(device, &sample.args, &mut host)) {
        Ok(results) => (Ok(results), host.lines),
        Err(Error::Failed(failure)) => (Err(failure), host.lines),
        Err(error) => panic!("{}: {error:?}", sample.name),
    }
}

fn elements(value: &Value) -> Vec<Scalar> {
    let Value::Array(array) = value else { panic!("{value:?} is not an array") };
    array.elements().collect()
}

fn is_same(a: Scalar, b: Scalar) -> bool {
    a == b || [a, b].iter().all(|value| value.as_float().is_some_and(f64::is_nan))
}

/// A driver may take such a value for zero.
fn is_subnormal(value: Scalar) -> bool {
    match value.prim() {
        Prim::F32 => f32::from_bits(value.bits() as u32).is_subnormal(),
        _ => value.as_float().is_some_and(f64::is_subnormal),
    }
}

fn compare(sample: &Sample, device: &mut GpuDevice) {
    let context = format!("{} on {:?}", sample.name, device.target());
    let ((expected, expected_lines), (actual, lines)) =
        (run(sample, &mut Simulator::new(0)), run(sample, device));
    assert_eq!(lines, expected_lines, "{context}");
    let (Ok(expected), Ok(actual)) = (&expected, &actual) else {
        return assert_eq!(actual, expected, "{context}");
    };
    for (result, (expected, actual)) in expected.iter().zip(actual).enumerate() {
        for (k, (a, b)) in elements(expected).into_iter().zip(elements(actual)).enumerate() {
            assert!(
                is_same(a, b) || is_subnormal(a),
                "{context}: result {result} has {b:?} at {k}, not {a:?}"
            );
        }
    }
}

fn prims(device: &GpuDevice) -> Vec<Prim> {
    Prim::ALL.iter().copied().filter(|&prim| prim != Prim::F64 || device.target().has_f64).collect()
}

#[test]
fn every_scalar_operation_on_edge_values() {
    let mut wrong = Vec::new();
    on_both_devices(|device| {
        let target = device.target();
        for prim in prims(device) {
            let sample = scalars::on_variables(prim, target.has_f64);
            let columns: Vec<_> = sample.args.iter().map(elements).collect();
            let expected = run(&sample, &mut Simulator::new(0)).0.unwrap();
            let results = expected.iter().zip(run(&sample, device).0.unwrap());
            for ((op, _), (expected, actual)) in
                scalars::operations(prim, target.has_f64).into_iter().zip(results)
            {
                let mut cases = elements(expected).into_iter().zip(elements(&actual)).enumerate();
                wrong.extend(cases.find_map(|(k, (a, b))| {
                    let operands: Vec<_> = columns[..op.arity()].iter().map(|column| column[k]).collect();
                    let is_tie = matches!(op, ScalarOp::Min | ScalarOp::Max)
                        && [a, b].map(Scalar::as_float) == [Some(0.0); 2];
                    let is_right =
                        is_same(a, b) || is_tie || operands.iter().copied().chain([a]).any(is_subnormal);
                    (!is_right).then(|| {
                        format!("{op:?}{operands:?} is {b:?}, not {a:?} (native: {})", target.has_int64)
                    })
                }));
            }
        }
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_scalar_operation_on_constants() {
    on_both_devices(|device| {
        for prim in prims(device) {
            compare(&scalars::on_constants(prim, device.target().has_f64), device);
        }
    });
}

#[test]
fn the_corpus() {
    on_both_devices(|device| corpus::samples().iter().for_each(|sample| compare(sample, device)));
}

#[test]
fn arrays_of_three_bindings() {
    on_both_devices(|device| {
        for prim in [Prim::U16, Prim::I64] {
            let count = 3 * device.target().max_binding_bytes as i64 / prim.bytes() as i64;
            let sample = corpus::reversal(prim, count);
            let mut reversed = elements(&run(&sample, device).0.unwrap()[0]);
            reversed.reverse();
            assert!(reversed == elements(&sample.args[0]), "{prim}");
        }
    });
}

#[test]
fn a_foreign_function_replaces_no_other() {
    let (sample, wgsl) = corpus::foreign_call();
    on_both_devices(|device| {
        device.set_foreign(std::slice::from_ref(&wgsl));
        let expected = [0, (1 << 40) + 100, (1 << 41) - 1 - 56, (1 << 41) - 1 + 44];
        assert_eq!(run(&sample, device).0, Ok(vec![vector(Prim::I64, expected)]));
    });
}

#[test]
fn lines_that_overflow_the_log_are_counted() {
    let sample = Sample::new("a flood", vec![], |b, _| {
        let site =
            b.site(Site::Print { template: "{}".into(), values: vec![Slot { prim: Prim::I64, rank: 0 }] });
        b.launch_map("flood", 20000, |thread| b.emit(Instr::Print(site, b.slice(&[thread]))));
        vec![]
    });
    on_both_devices(|device| {
        let mut lines = run(&sample, device).1;
        let last = lines.pop().unwrap();
        assert_eq!(last, format!("({} more lines did not fit in the device's log)", 20000 - lines.len()));
        assert!(lines.iter().all(|line| line.parse::<u32>().unwrap() < 20000));
    });
}
