//! The stages, used one by one as a compiler writer would.

use kenaz::codegen_cpu::{emit_c, lower, vectorise};
use kenaz::imp::Bump;
use kenaz::ir::text::{parse, parse_values};
use kenaz::ir::{
    Builder, Linkage, Monoid, Op, Prim, Program, Scalar, ScalarOp, Span, Stage, Type, interpret,
};
use kenaz::passes::{Options, Pass};
use kenaz::runtime::{Config, Executable, Interface};

const SQUARE_SPAN: Span = Span { file: "squares.toy", line: 3, column: 7 };

fn sum_of_squares() -> Program {
    let mut b = Builder::new();
    b.span = SQUARE_SPAN;
    let body = b.body(|b| {
        let xs = b.binding_param(Prim::I32, 1);
        let len = b.vars.shape(xs).to_vec();
        let squares = b.map(&len, |b, index| {
            let x = b.index(xs, index);
            vec![b.scalar(ScalarOp::Mul, [x, x])]
        });
        let combine = b.body(|b| {
            let operands = [(); 2].map(|()| b.param(Type::scalar(Prim::I32)).into());
            vec![b.scalar(ScalarOp::Add, operands)]
        });
        let monoid = Monoid { neutral: vec![Scalar::from(0i32).into()], combine, commutative: false };
        vec![b.value(Op::Reduce { inputs: squares, monoid }).into()]
    });
    b.define("sum_of_squares", Linkage::Inline, body);
    b.finish(Stage::Source)
}

#[test]
#[expect(unsafe_code, reason = "runs the emitted C")]
fn ir_is_built_optimised_printed_lowered_emitted_and_run() {
    let one_to_100 = format!("{:?}", (1..=100).collect::<Vec<_>>());
    let args = parse_values(&one_to_100, &[(Prim::I32, 1)]).unwrap();
    let expected = parse_values("338350", &[(Prim::I32, 0)]).unwrap();

    let (mut program, options) = (sum_of_squares(), Options::default());
    for pass in Pass::pipeline(&options) {
        program = pass.run(program, &options);
        let reread = parse(&program.to_string()).unwrap();
        assert_eq!(interpret::run(reread.verify().unwrap(), &args).unwrap(), expected, "{}", pass.name());
    }
    let text = program.to_string();
    assert!(
        text.matches("seg_").count() == 1 && text.contains("seg_red") && !text.contains("check"),
        "{text}"
    );

    let mut config = Config::default();
    (config.cache, config.cpu.vector_bits) = (None, 128);
    let arena = Bump::new();
    let in_lanes = lower(&arena, program.verify().unwrap(), &config.cpu);
    let vectorised = vectorise(&arena, &in_lanes, &config.cpu);
    assert!(in_lanes.to_string().contains("lanes") && !vectorised.to_string().contains("lanes"));
    assert!(format!("{vectorised:#}").contains(&SQUARE_SPAN.to_string()), "{vectorised:#}");
    let source = emit_c(&vectorised, &config.cpu);
    assert!(source.contains("i32x4"), "{source}");

    // SAFETY: the source is what the stages made of a source-stage program that verifies.
    let executable =
        unsafe { Executable::from_c(&source, Interface::of(&vectorised, 0), &[], &config) }.unwrap();
    assert_eq!(executable.call_with_values(&args).unwrap().0, expected);
}
