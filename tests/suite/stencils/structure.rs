//! What the code of a stencil reads and tests.

use kenaz::codegen_cpu::{self, CpuTarget};
use kenaz::imp::{Block, Bump, Expr, Instr, Type, for_each_stmt};
use kenaz::ir::{self, Op, ScalarOp};
use kenaz::passes::{Options, optimise};
use kenaz::prelude::*;
use kenaz::{Isa, Trace};

use super::edges;

fn optimised<S>(f: impl Trace<S>) -> ir::Program {
    optimise(kenaz::trace(f).unwrap(), &Options::default())
}

/// How many operations inside the program's kernels pass a test.
fn count(program: &ir::Program, test: impl Fn(&Op) -> bool) -> usize {
    let mut count = 0;
    for kernel in program.entry().body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Seg(_))) {
        kernel.op.for_each_body(|body| body.for_each_stmt(&mut |stmt| count += usize::from(test(&stmt.op))));
    }
    count
}

fn reads_of(program: &ir::Program, param: usize) -> usize {
    let param = program.entry().body.params[param];
    count(program, |op| matches!(op, Op::Index { array, .. } if *array == param))
}

fn steps(program: &ir::Program) -> usize {
    count(program, |op| matches!(op, Op::Scalar(ScalarOp::Stencil(_), _)))
}

fn five_by_five<E: Value>(w: Window<E, 2>) -> [[E; 5]; 5] {
    [-2, -1, 0, 1, 2].map(|dy| [-2, -1, 0, 1, 2].map(|dx| w.at([dy, dx])))
}

#[test]
fn five_used_cells_make_five_reads_and_no_check() {
    for edge in edges().into_iter().chain([Boundary::Constant(val(0.0))]) {
        let cross = optimised(|m: Arr2<f32>| {
            m.stencil_2d(edge, |w| {
                let cells = five_by_five(w);
                cells[0][2] + cells[2][0] + cells[2][2] + cells[2][4] + cells[4][2]
            })
        });
        assert_eq!(reads_of(&cross, 0), 5);
        assert_eq!(steps(&cross), if matches!(edge, Boundary::Constant(_)) { 8 } else { 4 });
        assert_eq!(count(&cross, |op| matches!(op, Op::Check(_) | Op::If { .. })), 0);
    }
}

#[test]
fn each_field_has_its_own_footprint() {
    let program = optimised(|a: Arr2<i32>, b: Arr2<i32>, c: Arr2<i32>| {
        a.zip_cells(b.zip_cells(c)).stencil_2d(Boundary::Mirror, |w| {
            let cells = five_by_five(w);
            cells[2].iter().fold(cells[0][2].1.0, |sum, (a, _)| sum + *a)
        })
    });
    assert_eq!([0, 1, 2].map(|param| reads_of(&program, param)), [5, 1, 0]);
}

#[test]
fn the_centre_meets_no_boundary() {
    let program = optimised(|m: Arr2<i32>| {
        m.stencil_2d(Boundary::Constant(val(1)), |w| w.centre() + w.at([w.index()[0].min(0), val(0)]))
    });
    assert_eq!((reads_of(&program, 0), steps(&program)), (1, 0));
}

/// The lane count of the widest block of lanes, its loads, and its operations that could test a boundary.
fn main_loop(program: &ir::Program) -> (u16, usize, usize) {
    fn widest<'a>(block: Block<'a>, found: &mut (u16, Block<'a>)) {
        for_each_stmt(block, &mut |stmt| match stmt.instr {
            Instr::Launch { kernel, .. } => widest(kernel.body, found),
            Instr::Lanes { count, body, .. } if count > found.0 => *found = (count, body),
            _ => {}
        });
    }
    let arena = Bump::new();
    let lowered = codegen_cpu::lower(&arena, program.verify().unwrap(), &CpuTarget::new(Isa::Avx2));
    let (mut found, mut loads, mut tests) = ((0, &[][..]), 0, 0);
    lowered.functions.iter().for_each(|function| widest(function.body, &mut found));
    let mut visit = |node: Expr| match node {
        Expr::Load(..) => loads += 1,
        Expr::Op(ScalarOp::Add | ScalarOp::Sub | ScalarOp::Mul, ..) => {}
        Expr::Op(op, _, operands) => {
            let is_on_indices = operands.iter().any(|operand| operand.ty() == Type::Scalar(ir::Prim::I64));
            tests += usize::from(is_on_indices || op == ScalarOp::Select);
        }
        _ => {}
    };
    for_each_stmt(found.1, &mut |stmt| stmt.instr.for_each_node(&mut visit));
    (found.0, loads, tests)
}

#[test]
fn the_interior_holds_no_boundary_test() {
    type Stencil = fn(Arr3<u8>, Boundary<Val<u8>>) -> Arr3<u8>;
    let stencils: [Stencil; 3] = [
        |a, edge| a.stencil_3d(edge, |w| w.at([1, 0, -2]) + w.at([0, -1, 1])),
        |a, edge| a.map_axis(2, |row| row.stencil_1d(edge, |w| w.at([-2]) + w.at([1]))),
        // Interleaved channels.
        |a, edge| a.stencil_3d(edge, |w| w.at([1, -2, 0]) + w.at([0, 1, 0])),
    ];
    for stencil in stencils {
        for edge in edges().into_iter().chain([Boundary::Constant(val(9))]) {
            let (lanes, loads, tests) = main_loop(&optimised(|a: Arr3<u8>| stencil(a, edge)));
            assert!(lanes >= 64, "{edge:?}: bytes stay bytes, but there are {lanes} lanes");
            assert!(loads >= 2 && tests == 0, "{edge:?}: {loads} loads and {tests} tests");
        }
    }
    let folded =
        |m: Arr2<i32>| m.stencil_2d(Boundary::Wrap, |w| w.at([1, -2]) + w.at([0, 1])).flatten().sum();
    assert_eq!(main_loop(&optimised(folded)), (32, 2, 0));
    // A reversed stencil's steps do not follow the lanes, so they stay.
    let reversed = |xs: Arr1<i32>| xs.stencil_1d(Boundary::Clamp, |w| w.at([1])).rev();
    assert_ne!(main_loop(&optimised(reversed)).2, 0);
}
