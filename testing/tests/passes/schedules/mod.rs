//! The CPU's lowering of each schedule. Each program takes a matrix of `i32`, and has `SCHEDULE` where
//! one is named.
#![expect(unsafe_code, reason = "runs segmented IR natively")]

use kenaz_imp::{Bump, Machine};
use kenaz_ir::text::parse;
use kenaz_ir::{ArrayValue, Failure, Fault, Prim, Program, Scalar, Value, interpret};
use kenaz_passes::{Options, Pass};
use kenaz_runtime::{CallError, Config, Executable};

/// Around the multiples of pieces, registers and groups of lanes.
const SMALL: &[[usize; 2]] = &[
    [0, 0],
    [0, 5],
    [5, 0],
    [130, 0],
    [1, 1],
    [129, 1],
    [64, 2],
    [131, 3],
    [32, 4],
    [33, 7],
    [65, 8],
    [128, 10],
    [31, 17],
    [3, 129],
    [70, 33],
];
/// Shapes that take many threads, cut rows into pieces, or both. They are too slow to interpret.
const LARGE: &[[usize; 2]] =
    &[[1, 300_001], [3, 131_072], [100_003, 3], [40_001, 9], [1500, 301], [40, 9001], [130, 4200]];

#[test]
fn rows_make_and_return_arrays() {
    let text = include_str!("normalise.kir");
    agree(text, &[("thread", 128), ("thread", 256), ("thread", 512), ("group", 256)]);
    assert!(imp(text, "thread").contains("lanes"));
}

#[test]
fn rows_loop_branch_and_update() {
    agree(include_str!("control.kir"), &[("thread", 256), ("group", 128)]);
}

#[test]
fn rows_have_several_axes_and_types() {
    agree(include_str!("planes.kir"), &[("thread", 256), ("flat", 128)]);
}

#[test]
fn row_folds_keep_their_order() {
    agree(include_str!("row_folds.kir"), &[("thread", 128), ("group", 512), ("flat", 256)]);
}

#[test]
fn column_folds_keep_their_order() {
    agree(include_str!("column_folds.kir"), &[("thread", 128), ("flat", 256), ("flat", 512)]);
}

#[test]
fn row_scans_keep_their_order() {
    agree(include_str!("row_scans.kir"), &[("thread", 512), ("group", 128), ("flat", 256)]);
}

#[test]
fn column_scans_keep_their_order() {
    agree(include_str!("column_scans.kir"), &[("group", 128), ("flat", 256)]);
}

#[test]
fn lanes_run_on_across_the_ends_of_rows() {
    agree(include_str!("short_rows.kir"), &[("thread", 128), ("thread", 512)]);
}

#[test]
fn lanes_refuse_rows_that_would_not_allocate_together() {
    let text = include_str!("divergent.kir");
    assert_eq!(imp(text, "thread"), imp(text, "group"));
    assert_eq!(imp(text, "flat"), imp(text, "group"));
    agree(text, &[("thread", 256)]);
    let regular = include_str!("control.kir");
    assert_ne!(imp(regular, "thread"), imp(regular, "group"));
}

#[test]
fn a_failure_in_any_row_is_reported() {
    for schedule in ["thread", "group", "flat"] {
        let code = compile(include_str!("failing.kir"), schedule, 256, 3);
        for [rows, width] in [[2, 3], [100, 3], [70, 40], [2, 200_000]] {
            let with = |position: usize, value: i32| {
                let elements =
                    (0..rows * width).map(|at| Scalar::from(if at == position { value } else { 1 }));
                call(&code, &[Value::Array(ArrayValue::new(Prim::I32, vec![rows, width], elements))])
            };
            for position in [0, width, rows * width - 1] {
                assert_eq!(with(position, 0).unwrap_err().fault, Fault::DivisionByZero, "{schedule}");
                let failure = with(position, -1).unwrap_err();
                assert_eq!(failure.values, [Scalar::from((position / width) as i64)], "{schedule}");
            }
            assert!(with(0, 1).is_ok());
        }
    }
}

#[test]
fn float_folds_have_the_same_bits_on_any_number_of_threads() {
    let codes = [1, 5].map(|threads| compile(include_str!("float_sums.kir"), "flat", 256, threads));
    for &shape in LARGE {
        let args = [matrix(shape)];
        assert!(call(&codes[0], &args) == call(&codes[1], &args), "{shape:?}");
    }
}

/// Tests schedules, each at a width of vector, against the interpreter on small shapes and against each
/// other on large ones.
fn agree(text: &str, variants: &[(&str, u32)]) {
    let codes: Vec<_> = variants.iter().map(|&(schedule, bits)| compile(text, schedule, bits, 3)).collect();
    let program = program(text, "thread");
    for &shape in SMALL.iter().chain(if codes.len() > 1 { LARGE } else { &[] }) {
        let args = [matrix(shape)];
        let expected = match SMALL.contains(&shape) {
            true => interpret::run(program.verify().unwrap(), &args).unwrap(),
            false => call(&codes[0], &args).unwrap(),
        };
        for (code, variant) in codes.iter().zip(variants) {
            assert!(call(code, &args).unwrap() == expected, "{variant:?} at {shape:?}");
        }
    }
}

fn program(text: &str, schedule: &str) -> Program {
    parse(&text.replace("SCHEDULE", schedule)).unwrap_or_else(|error| panic!("{error}"))
}

fn in_memory(text: &str, schedule: &str) -> Program {
    Pass::Memory.run(program(text, schedule), &Options::default())
}

fn imp(text: &str, schedule: &str) -> String {
    let (arena, program) = (Bump::new(), in_memory(text, schedule));
    let code = kenaz_codegen_cpu::lower(&arena, program.verify().unwrap(), &Config::default().cpu);
    kenaz_imp::verify(&code, Machine::Cpu).unwrap();
    code.to_string()
}

fn compile(text: &str, schedule: &str, vector_bits: u32, threads: usize) -> Executable {
    let mut config = Config::default();
    (config.threads, config.cpu.vector_bits, config.cpu.streaming_bytes) = (threads, vector_bits, 1 << 12);
    config.cache = Some(concat!(env!("CARGO_TARGET_TMPDIR"), "/kenaz-cache").into());
    let program = in_memory(text, schedule);
    // SAFETY: each program's indices are in range by construction, and it checks its divisors.
    unsafe { Executable::from_ir(program.verify().unwrap(), &Options::default(), &[], &config) }
        .unwrap_or_else(|error| panic!("{error}"))
}

fn call(code: &Executable, args: &[Value]) -> Result<Vec<Value>, Failure> {
    match code.call_with_values(args) {
        Ok((results, _)) => Ok(results),
        Err(CallError::Failure(failure)) => Err(failure),
        Err(error) => panic!("{error}"),
    }
}

fn matrix([rows, width]: [usize; 2]) -> Value {
    let mut bytes = vec![0; rows * width * 4];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    Value::Array(ArrayValue::from_bytes(Prim::I32, vec![rows, width], bytes))
}
