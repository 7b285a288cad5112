//! The named sizes of a program that is interpreted, which are the thresholds in its statements.

use kenaz_imp::{NamedSize, SizeClass, Sizes};
use kenaz_ir::{Body, Op, Program};

pub(super) fn of(program: &Program) -> Sizes {
    let mut declared = Vec::<NamedSize>::new();
    for stmt in program.functions.iter().flat_map(|function| &function.body.stmts) {
        stmt.op.any(&mut |op| {
            if let Op::CmpSizeLe { threshold, .. } = op
                && declared.iter().all(|known| known.name != threshold.name)
            {
                let (name, default) = (threshold.name.clone(), Some(threshold.default));
                declared.push(NamedSize { name, class: SizeClass::Threshold, default });
            }
            false
        });
    }
    Sizes::on_cpu(&declared)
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
