//! Programs at the limits of nesting and rank compile and run on a small stack.

use kenaz::codegen_wgpu::GpuTarget;
use kenaz::ir::text::{parse_values, parse_verified};
use kenaz::ir::{MAX_NESTING, MAX_RANK, Prim};
use kenaz::prelude::*;
use kenaz::{ErrorKind, compile_program, inspect_program};
use kenaz_testing::huge::{DEEP, Shape};
use kenaz_testing::random::Case;

use super::{agrees, cranelift, on_a_small_stack, quick_cpu};
use crate::support::{Outcome, cpu, on_every_target, on_gpus};

fn runs_at_the_limit(shape: Shape, targets: &[Target]) -> Outcome {
    on_a_small_stack(|| {
        let case = shape.case(MAX_NESTING);
        assert_eq!(case.program.verify()?.nesting(), MAX_NESTING, "{}", shape.name);
        targets.iter().try_for_each(|target| agrees(target, &case))
    })
}

#[test]
fn every_kind_of_body_nests_to_the_limit() -> Outcome {
    runs_at_the_limit(Shape::named(DEEP, "each kind in turn"), &[cranelift(), Target::sim()])
}

#[test]
fn calls_nest_to_the_limit() -> Outcome {
    let targets = [quick_cpu(), cranelift(), Target::sim(), Target::interp().optimise(true)];
    runs_at_the_limit(Shape::named(DEEP, "host calls"), &targets)?;
    runs_at_the_limit(Shape::named(DEEP, "inlined calls"), &targets)
}

/// Clang refuses more than 256 open braces.
#[test]
fn deep_code_is_split_into_shallow_functions() -> Outcome {
    on_a_small_stack(|| {
        let case = Shape::named(DEEP, "loops in a map").case(MAX_NESTING);
        let inspection = inspect_program(&cpu().optimise(false), case.program)?;
        let indents =
            inspection.stage("c")?.listing.lines().map(|(line, _)| line.len() - line.trim_start().len());
        assert!((40..64).contains(&(indents.max().unwrap() / 2)));
        Ok(())
    })
}

/// The host combines the chunks of a fold, so each operator is lowered both there and in a kernel.
#[test]
fn code_is_linear_in_how_deep_operators_nest() -> Outcome {
    on_a_small_stack(|| {
        let case = |depth| Shape::named(DEEP, "operators").case(depth);
        let lines = |depth| -> Result<usize, kenaz::Error> {
            let inspection = inspect_program(&cpu().optimise(false), case(depth).program)?;
            Ok(inspection.stage("c")?.listing.lines().count())
        };
        let (shallow, deep) = (lines(10)?, lines(40)?);
        assert!(deep < 8 * shallow, "{shallow} lines grew to {deep}");
        [quick_cpu(), cranelift()]
            .into_iter()
            .try_for_each(|target| agrees(&target.optimise(false), &case(6)))
    })
}

#[test]
fn a_kernel_too_deep_for_wgsl_is_refused_at_its_statement() {
    let shape = Shape::named(DEEP, "loops in a map");
    let is_refused = |error: kenaz::Error| {
        assert_eq!((error.kind(), error.location().unwrap().file), (ErrorKind::Unsupported, shape.name));
        assert!(error.to_string().contains("120"), "{error}");
    };
    on_a_small_stack(|| {
        let described = Target::described_gpu(GpuTarget::WEBGPU).optimise(false);
        is_refused(inspect_program(&described, shape.case(130).program).unwrap_err());
        on_gpus(|target| {
            is_refused(compile_program(target, shape.case(130).program).unwrap_err());
            agrees(target, &Shape::named(DEEP, "branches in a map").case(40))
        });
    });
}

#[test]
fn closures_nest_to_the_limit() -> Outcome {
    fn nest(depth: usize, x: Val<i32>) -> Val<i32> {
        if depth == 0 { x } else { for_loop(1, x, |_, x| nest(depth - 1, x + 1)) }
    }
    on_a_small_stack(|| {
        assert_eq!(compile_for(&Target::interp(), |x: Val<i32>| nest(MAX_NESTING, x))?.call(1)?, 201);
        Ok(())
    })
}

/// Each fold has a table of 4 KiB.
#[test]
fn the_tables_of_many_folds_do_not_fill_the_stack() -> Outcome {
    on_a_small_stack(|| {
        let f = compile_for(&cranelift(), |xs: Arr1<i64>| {
            (0..300).fold(val(0i64), |total, _| (xs + total).maximum())
        })?;
        assert_eq!(f.call(&[1, 3, 2])?, 900);
        Ok(())
    })
}

#[test]
fn arrays_of_the_greatest_rank_are_mapped_and_read() {
    let list = |item: &dyn Fn(usize) -> String| (0..MAX_RANK).map(item).collect::<Vec<_>>().join(", ");
    let shape = list(&|axis| if axis % 21 == 0 { "%two".into() } else { "1".into() });
    let (forwards, backwards) =
        (list(&|axis| format!("%i{axis}")), list(&|axis| format!("%i{}", MAX_RANK - 1 - axis)));
    let text = format!(
        "kenaz 1 source fn main(%xs: [?%n]i32, %two: i64) {{
            %wide = reshape %xs to [{shape}]
            %turned = map [{shape}] |{forwards}| {{ %x = index %wide[{backwards}] yield %x }}
            %flat = reshape %turned to [%n]
            yield %flat }}"
    );
    let xs: Vec<_> = (0..16).collect();
    let inputs = parse_values(&format!("{xs:?}, 2"), &[(Prim::I32, 1), (Prim::I64, 0)]).unwrap();
    let case = Case { program: parse_verified("rank.kir", &text).unwrap(), inputs };
    assert!(case.expected().unwrap()[0].to_string().starts_with("[0, 8, 4, 12, 2,"));
    on_a_small_stack(|| on_every_target(|target| agrees(target, &case)));
}

#[test]
#[ignore = "takes minutes"]
fn each_shape_nests_to_the_limit_with_every_compiler() -> Outcome {
    let machines = [cpu(), cpu().c_compiler("clang"), cranelift(), Target::sim(), Target::interp()];
    let targets: Vec<_> =
        machines.iter().flat_map(|machine| [true, false].map(|on| machine.clone().optimise(on))).collect();
    DEEP.iter().try_for_each(|&shape| runs_at_the_limit(shape, &targets))
}
