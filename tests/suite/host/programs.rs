//! Programs as IR, called with the IR's values.

use kenaz::ir::text::{parse, parse_values};
use kenaz::ir::{Prim, Stage, Value};
use kenaz::passes::{Options, Pass};
use kenaz::prelude::*;
use kenaz::runtime::{Config, Executable};
use kenaz::{ErrorKind, compile_program, trace};

use crate::support::{Outcome, on_every_target};

fn scale() -> kenaz::ir::Program {
    trace(|(xs, k): (Arr1<i64>, Val<i64>)| (xs * k, xs.len())).unwrap()
}

fn values(text: &str) -> Vec<Value> {
    let types = [(Prim::I64, 1), (Prim::I64, 0)];
    parse_values(text, &types).unwrap()
}

#[test]
fn a_traced_program_survives_printing_and_runs_on_values() {
    on_every_target(|target| {
        let f = compile_program(target, parse(&scale().to_string()).unwrap())?;
        assert_eq!(f.call(&values("[1, 2], 10"))?, values("[10, 20], 2"));
        Ok(())
    });
}

#[test]
fn values_of_the_wrong_number_type_or_rank_are_refused() {
    on_every_target(|target| {
        let (f, good) = (compile_program(target, scale())?, values("[1], 2"));
        let (array, scalar, narrow) = (&good[0], &good[1], &Value::Scalar(2i32.into()));
        for bad in [vec![], vec![array], vec![array, narrow], vec![scalar, scalar], vec![array, array]] {
            let bad: Vec<_> = bad.into_iter().cloned().collect();
            assert_eq!(f.call(&bad).unwrap_err().kind(), ErrorKind::Mismatch);
        }
        Ok(())
    });
}

#[test]
fn only_a_valid_source_program_compiles_safely() {
    on_every_target(|target| {
        let (mut later, mut invalid) = (scale(), scale());
        later.stage = Stage::Checked;
        invalid.functions[0].body.params.clear();
        for program in [later, invalid] {
            assert_eq!(compile_program(target, program).unwrap_err().kind(), ErrorKind::Program);
        }
        Ok(())
    });
}

#[test]
#[expect(unsafe_code, reason = "runs later stages natively")]
fn a_compiler_writer_may_run_the_program_after_any_pass() -> Outcome {
    let (options, mut config, mut program) = (Options::default(), Config::default(), scale());
    config.cache = None;
    for pass in Pass::pipeline(&options) {
        program = pass.run(program, &options);
        // SAFETY: the passes keep a source program safe.
        let executable = unsafe { Executable::from_ir(program.verify()?, &options, &[], &config) }?;
        assert_eq!(executable.call_with_values(&values("[1, 2], 10"))?.0, values("[10, 20], 2"), "{pass:?}");
    }
    Ok(())
}
