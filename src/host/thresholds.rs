//! The named sizes of a program that is interpreted, which are the thresholds in its statements.

use kenaz_imp::Sizes;
use kenaz_ir::{Body, Op, Program};

pub(super) fn of(program: &Program) -> Sizes {
    let mut thresholds = Vec::<(&str, i64)>::new();
    for function in &program.functions {
        function.body.for_each_stmt(&mut |stmt| {
            if let Op::CmpSizeLe { threshold, .. } = &stmt.op
                && thresholds.iter().all(|&(name, _)| name != threshold.name)
            {
                thresholds.push((&threshold.name, threshold.default));
            }
        });
    }
    Sizes::of_thresholds(thresholds)
}

/// The interpreter compares with a threshold's default, so that is what changes.
pub(super) fn set(mut program: Program, sizes: &Sizes) -> Program {
    program.functions.iter_mut().for_each(|function| set_in(&mut function.body, sizes));
    program
}

fn set_in(body: &mut Body, sizes: &Sizes) {
    for stmt in &mut body.stmts {
        if let Op::CmpSizeLe { threshold, .. } = &mut stmt.op {
            threshold.default = sizes.named(&threshold.name).expect("the sizes are the program's").value;
        }
        stmt.op.for_each_body_mut(|inner| set_in(inner, sizes));
    }
}
