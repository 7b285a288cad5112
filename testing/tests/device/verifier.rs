//! Each rule of the ImpCode verifier rejects a program.

use kenaz_codegen_cpu::{CpuTarget, Isa, lower, vectorise};
use kenaz_imp::DeviceQuery::{GetSize, LocalId, LockstepWidth};
use kenaz_imp::Machine::{self, Cpu, Device};
use kenaz_imp::device::Error;
use kenaz_imp::{
    AtomicOp, Builder, Bump, Callee, Expr, Function, Instr, Kernel, LaneOp, Program, Query, Rule, SiteId,
    SizeClass, SizeId, Space, Type, Var, verify,
};
use kenaz_ir::Prim::{F32, I32, I64, U8};
use kenaz_ir::{MathFn, Scalar, ScalarOp, Span};
use kenaz_passes::{Options, optimise};
use kenaz_testing::hand_built::{block, function, program};
use kenaz_testing::random::Case;

use crate::support::run;

type Fill = for<'a> fn(&Builder<'a>);

fn of_bodies<'a>(arena: &'a Bump, bodies: &[Fill]) -> Program<'a> {
    let b = Builder::new(arena);
    let of_body = |fill: &Fill| {
        function(&b, &[], |_| {
            fill(&b);
            vec![]
        })
    };
    let functions = bodies.iter().map(of_body).collect();
    b.finish(functions, vec![])
}

fn broken(machine: Machine, bodies: &[Fill]) -> Option<Rule> {
    verify(&of_bodies(&Bump::new(), bodies), machine).err().map(|error| error.rule)
}

#[track_caller]
fn rejects(machine: Machine, rule: Rule, bodies: &[Fill]) {
    for (position, &body) in bodies.iter().enumerate() {
        assert_eq!(broken(machine, &[body]), Some(rule), "program {position}");
    }
}

fn in_kernel(b: &Builder, fill: impl FnOnce()) {
    b.launch_map("kernel", 1, |_| fill());
}

fn call_first(b: &Builder) {
    b.emit(Instr::Call { callee: Callee::Defined(0), args: &[], results: &[] });
}

#[test]
fn code_for_the_cpu_verifies_before_and_after_the_vectoriser() {
    for (seed, isa) in (0..30).zip([Isa::Portable, Isa::Avx2, Isa::Avx512].into_iter().cycle()) {
        let (arena, target) = (Bump::new(), CpuTarget::new(isa));
        let placed = optimise(Case::generate(seed, 8).program, &Options::default());
        let lowered = lower(&arena, placed.verify().unwrap(), &target);
        assert_eq!(verify(&lowered, Cpu), Ok(()), "seed {seed}");
        assert_eq!(verify(&vectorise(&arena, &lowered, &target), Cpu), Ok(()), "seed {seed}, vectorised");
    }
}

#[test]
fn scope() {
    rejects(
        Cpu,
        Rule::Scope,
        &[
            |b| _ = b.name(b.var(Type::Scalar(I64)).into()),
            |b| {
                let (inner, var) = b.block_with(|| b.declare(0));
                b.emit(Instr::If { test: Scalar::from(true).into(), yes: inner, no: &[] });
                b.assign(var, 1);
            },
            |b| _ = b.name(Var { ty: Type::Scalar(I32), ..b.declare(0) }.into()),
        ],
    );
}

#[test]
fn declaration() {
    rejects(
        Cpu,
        Rule::Declaration,
        &[
            |b| b.emit(Instr::Let(b.declare(0), 1.into())),
            |b| b.emit(Instr::Let(Var { id: 9, ty: Type::Scalar(I64) }, 1.into())),
        ],
    );
}

#[test]
fn types() {
    rejects(
        Device,
        Rule::Type,
        &[
            |b| b.emit(Instr::Let(b.var(Type::Scalar(I32)), 1.into())),
            |b| {
                _ = b.name(Expr::Op(
                    ScalarOp::Add,
                    Type::Scalar(I64),
                    b.slice(&[1.into(), Scalar::from(1).into()]),
                ))
            },
            |b| b.store(block(b, I32, 1), 0, 1),
            |b| b.store(block(b, I64, 1), Scalar::from(0), 1),
            |b| b.store(b.declare(0), 0, 1),
            |b| b.emit(Instr::If { test: 1.into(), yes: &[], no: &[] }),
            |b| b.repeat(0, 1, 0, |_| ()),
            |b| b.transpose(block(b, I32, 1), block(b, F32, 1), [1.into(); 3]),
            |b| in_kernel(b, || _ = b.atomic(AtomicOp::Add, b.scratch(F32, 1), 0, Scalar::zero(F32))),
            |b| in_kernel(b, || _ = b.atomic(AtomicOp::Exchange, b.scratch(U8, 1), 0, Scalar::zero(U8))),
            |b| b.dispatch(b.general_kernel("kernel", &[], &[], |_| _ = b.bind(LocalId(3))), &[]),
        ],
    );
    let extra_argument: Fill =
        |b| b.emit(Instr::Call { callee: Callee::Defined(0), args: b.slice(&[1.into()]), results: &[] });
    assert_eq!(broken(Cpu, &[|_| (), extra_argument]), Some(Rule::Type));
    let arena = Bump::new();
    let mut extra_result = of_bodies(&arena, &[|_| ()]);
    extra_result.functions[0] = Function { results: arena.alloc([1.into()]), ..extra_result.functions[0] };
    assert_eq!(verify(&extra_result, Cpu).unwrap_err().rule, Rule::Type);
}

#[test]
fn assignment() {
    rejects(
        Cpu,
        Rule::Assignment,
        &[
            |b| b.assign(b.name(0.into()), 1),
            |b| {
                let host = b.declare(0);
                in_kernel(b, || b.assign(host, 1));
            },
            |b| {
                let outer = b.declare(0);
                b.lanes(4, |_| b.emit(Instr::EachLane(b.block(|| b.assign(outer, 1)))));
            },
        ],
    );
}

#[test]
fn place() {
    rejects(
        Device,
        Rule::Place,
        &[
            |b| b.barrier(Space::Local),
            |b| in_kernel(b, || b.barrier(Space::Local)),
            |b| in_kernel(b, || _ = b.bind(LocalId(0))),
            |b| b.fence(Space::Global),
            |b| _ = b.bind(LockstepWidth),
            |b| _ = b.atomic(AtomicOp::Add, block(b, I64, 1), 0, 1),
            |b| in_kernel(b, || b.launch_map("inner", 1, |_| ())),
            |b| in_kernel(b, || _ = b.bind(b.get_size_max(SizeClass::Tile))),
            |b| in_kernel(b, || b.transpose(Expr::Null(I32), Expr::Null(I32), [0.into(); 3])),
            |b| b.dispatch(b.kernel("map", b.var(Type::Scalar(I64)), &[]), &[]),
            |b| b.lanes(4, |_| ()),
            |b| _ = b.bind(Expr::Query(Query::Workers)),
            |b| _ = b.bind(b.op(ScalarOp::Math(MathFn::Exp), &[b.declare(Scalar::zero(F32)).into()])),
        ],
    );
    rejects(
        Cpu,
        Rule::Place,
        &[
            |b| in_kernel(b, || b.fence(Space::Global)),
            |b| _ = b.bind(b.get_size_max(SizeClass::Tile)),
            |b| b.emit(Instr::InTurn(&[])),
            |b| b.lanes(4, |_| b.lanes(4, |_| ())),
            |b| b.lanes(4, |_| _ = b.scratch(I32, 1)),
            |b| _ = b.bind(b.across_lanes(LaneOp::Extract(0), &[0.into()])),
        ],
    );
    let from_a_kernel: Fill = |b| in_kernel(b, || call_first(b));
    assert_eq!(broken(Device, &[|b| b.launch_map("inner", 1, |_| ()), from_a_kernel]), Some(Rule::Place));
    assert_eq!(broken(Device, &[|b| _ = block(b, I32, 1), from_a_kernel]), None);
}

#[test]
fn uses() {
    fn launch(b: &Builder, is_read: bool, is_listed: bool) {
        let var = b.name(0.into());
        let body = b.block(|| _ = is_read.then(|| b.name(var.into())));
        let uses = b.slice(&[var][..usize::from(is_listed)]);
        let kernel = b.arena().alloc(Kernel { uses, ..*b.kernel("kernel", b.var(Type::Scalar(I64)), body) });
        b.emit(Instr::Launch { kernel, threads: 1.into(), parallel: Scalar::from(true).into() });
    }
    rejects(Cpu, Rule::Uses, &[|b| launch(b, true, false), |b| launch(b, false, true)]);
    assert_eq!(broken(Cpu, &[|b| launch(b, true, true)]), None);
}

#[test]
fn references() {
    rejects(
        Device,
        Rule::Reference,
        &[
            call_first,
            |b| b.emit(Instr::Call { callee: Callee::Foreign(0), args: &[], results: &[] }),
            |b| _ = b.name(Expr::Data(0, I32)),
            |b| _ = b.bind(GetSize(SizeId(0))),
            |b| {
                block(b, I32, 1);
                b.emit(Instr::Fail(SiteId(0), &[]));
            },
        ],
    );
    assert_eq!(broken(Cpu, &[]), Some(Rule::Reference));
}

#[test]
fn names() {
    rejects(Device, Rule::Name, &[|b| (0..2).for_each(|_| in_kernel(b, || ()))]);
    let arena = Bump::new();
    let mut sized = of_bodies(&arena, &[|b| _ = b.named_size("size", SizeClass::Tile, None)]);
    sized.sizes.push(sized.sizes[0].clone());
    assert_eq!(verify(&sized, Device).unwrap_err().rule, Rule::Name);
}

#[test]
fn a_rejected_program_is_not_loaded() {
    let invalid = program(&[], |b, _| {
        b.set_span(Span::new("user.rs", 3, 7));
        in_kernel(b, || b.barrier(Space::Local));
        vec![]
    });
    let Err(Error::Invalid(error)) = run(&invalid, &[]) else { panic!("it was loaded") };
    let expected =
        "user.rs:3:7: ImpCode in `kernel` breaks the Place rule: a barrier is outside a general kernel";
    assert_eq!(error.to_string(), expected);
}
