//! Running a program on the simulator.

use kenaz_imp::device::{Error, Loaded, OwnedProgram};
use kenaz_imp::sim::{Simulator, Violation};
use kenaz_ir::Value;
use kenaz_testing::hand_built::Recorder;

pub(crate) type Outcome = Result<Vec<Value>, Error<Violation>>;

pub(crate) fn run_on(simulator: &mut Simulator, program: &OwnedProgram, args: &[Value]) -> Outcome {
    Loaded::new(program, simulator, &[])?.run_values(simulator, args, &mut Recorder::default())
}

pub(crate) fn run(program: &OwnedProgram, args: &[Value]) -> Outcome {
    run_on(&mut Simulator::new(0), program, args)
}
