//! The code around kernels: calls, blocks, constants and turns.

use kenaz_codegen_cpu::Isa;
use kenaz_imp::{Callee, Contents, Expr, Function, Instr, Query, Type};
use kenaz_ir::{ArrayValue, Prim, Scalar, ScalarOp};

use crate::operations::edge_values;
use crate::suite::{Setting, Suite};

#[test]
fn gcc() {
    Setting { isa: Isa::Portable, ..Setting::AVX2 }.check(cases);
}

#[test]
fn clang() {
    Setting { compiler: "clang", ..Setting::AVX2 }.check(cases);
}

#[test]
fn cranelift() {
    Setting { compiler: "cranelift", isa: Isa::Portable, vector_bits: 128, count: 4 }.check(cases);
}

#[test]
#[ignore = "slow"]
fn cranelift_neon() {
    Setting { compiler: "cranelift", isa: Isa::Neon, vector_bits: 128, count: 4 }.check(cases);
}

fn cases(suite: &Suite) {
    let b = &suite.b;
    for &prim in Prim::ALL {
        let values = edge_values(prim);
        let [literals, data] =
            ["literals", "data"].map(|name| suite.output(name, prim, values.iter().copied()));
        (0..).zip(&values).for_each(|(k, &value)| b.store(literals, k, value));
        let count = (values.len() as i64).into();
        b.emit(Instr::Copy {
            to: data.into(),
            from: b.data(&ArrayValue::new(prim, vec![values.len()], values)),
            count,
        });
    }

    // A frame of many pages, in which blocks are aligned and apart.
    let ends = suite.int_output("frame", Prim::I64, [0, 7, 0, 8]);
    suite.case(|| {
        let (blocks, last) = ([(); 2].map(|()| b.scratch(Prim::I64, 10_001)), suite.hidden(10_000_i64));
        (7_i64..).zip(blocks).for_each(|(mark, block)| b.store(block, last, mark));
        for (k, block) in [0_i64, 2].into_iter().zip(blocks) {
            b.store(ends, k, b.op(ScalarOp::And, &[Expr::Query(Query::Address(block)), 63.into()]));
            b.store(ends, k + 1, b.load(block, 10_000));
        }
    });

    // A function that gives a new block holding the sums 0, 0 + 1, ..., each made in its turn.
    let length = b.var(Type::Scalar(Prim::I64));
    let (body, sums) = b.block_with(|| {
        let sums = b.allocate(Prim::I64, &[length.into()], Contents::Zeros, None);
        suite.launch(4, |thread| {
            b.emit(Instr::InTurn(
                b.block(|| b.store(sums, b.add(thread, 1), b.add(b.load(sums, thread), thread))),
            ));
        });
        sums
    });
    let (params, results) = (b.slice(&[length]), b.slice(&[sums.into(), Expr::Const(Scalar::from(2.5f32))]));
    let name = "any */ \"text\"\n";
    suite.callees.borrow_mut().push(Function {
        name,
        param_slots: &[],
        result_slots: &[],
        params,
        body,
        results,
    });

    let results = b.slice(&[b.var(sums.ty), b.var(Type::Scalar(Prim::F32))]);
    b.emit(Instr::Call { callee: Callee::Defined(0), args: b.slice(&[5.into()]), results });
    let to = suite.int_output("sums", Prim::I64, [0, 0, 1, 3, 6]).into();
    b.emit(Instr::Copy { to, from: results[0].into(), count: 5.into() });
    b.emit(Instr::Free(results[0].into()));
    b.store(suite.output("scalar result", Prim::F32, [2.5f32.into()]), 0, results[1]);
}
