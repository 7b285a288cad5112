//! The options of the passes for one trial.

use fastrand::Rng;
use kenaz_passes::fusion::{Rule, TargetKind};
use kenaz_passes::{Options, optimise};

use super::{Case, is_out_of_steps, observe};
use crate::file_test::{catching, read_options};

/// The interpreter's steps from which a random plan is too slow to try.
const MOST_STEPS: u64 = 5_000_000;

/// Random options, and how a pass-test file writes them.
pub(super) fn options(
    rng: &mut Rng,
    case: &Case,
    all_versions: bool,
    target: TargetKind,
) -> (Options, String) {
    let plan = match rng.u32(..10) {
        0 if !all_versions => "optimise=false".to_owned(),
        1 => format!("disable={}", Rule::ALL[rng.usize(..Rule::ALL.len())].name()),
        2..5 => format!("seed={}", rng.u32(..1000)),
        _ => "optimise=true".to_owned(),
    };
    let donated = if rng.u32(..4) == 0 { case.inputs.len() } else { 0 };
    let target = if target == TargetKind::Gpu { "gpu" } else { "cpu" };
    let with_plan = |plan: &str| {
        let written = format!("{plan} donated={donated} all_versions={all_versions} target={target}");
        (read_options(&written).expect("the options are well formed"), written)
    };
    Some(with_plan(&plan))
        .filter(|(options, _)| {
            options.fusion.seed.is_none() || !recomputes_too_much(case, options, MOST_STEPS)
        })
        .unwrap_or_else(|| with_plan("optimise=true"))
}

/// A random plan ignores costs, and may compute a whole row again for each element that is read of it.
fn recomputes_too_much(case: &Case, options: &Options, steps: u64) -> bool {
    // Any other fault shows again in the trial.
    let run = catching(|| observe(&optimise(case.program.clone(), options), &case.inputs, steps));
    run.is_ok_and(|run| is_out_of_steps(&run))
}

#[cfg(test)]
mod tests {
    use kenaz_ir::{ArrayValue, Prim, Scalar, Value};

    use super::*;

    #[test]
    fn only_a_random_plan_makes_a_row_for_each_of_its_elements() {
        let text = "// input: [[0]]
            kenaz 1 source
            fn main(%m: [?%h][?%w]i64) {
              %rows = map [%h] -> ([%w]i64) |%y| {
                %row = index %m[%y]
                %last = for 4 from (%row) |%step, %old: [%w]i64| {
                  %new = map [%w] |%x| { %at = step_clamp(%x, 1, %w)  %next = index %old[%at]  yield %next }
                  yield %new
                }
                yield %last
              }
              %count = mul(%h, %w)
              %cells = reshape %rows to [%count]
              %sum = reduce(%cells) from (0) |%a, %b| { %c = add(%a, %b)  yield %c }
              yield %sum
            }";
        let row = ArrayValue::new(Prim::I64, vec![1, 200], (0..200i64).map(Scalar::from));
        let case = Case { inputs: vec![Value::Array(row)], ..Case::from_file(text).unwrap() };
        let is_slow = |written: &str| recomputes_too_much(&case, &read_options(written).unwrap(), 50_000);
        assert!(!is_slow("target=cpu") && !is_slow("target=gpu"));
        assert!((0..20).any(|seed| is_slow(&format!("seed={seed}"))));
    }
}
