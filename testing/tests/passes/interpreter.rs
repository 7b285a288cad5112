//! The interpreter's scalar operations, errors and costs. The files under `tests/passes/interpret`
//! and `tests/passes/checks` hold its array operations and its faults.

use kenaz_ir::interpret::{Error, Options, run_with};
use kenaz_ir::text::{parse, parse_values};
use kenaz_ir::{Fault, MathFn, Prim, Scalar, ScalarOp, Value};

/// Runs a function with a budget of steps, and shows its results.
fn run(stage: &str, function: &str, input: &str, steps: u64) -> Result<String, Error> {
    let program = parse(&format!("kenaz 1 {stage}\n{function}")).unwrap();
    let params = program.entry().body.params.iter().map(|&param| &program.vars[param]);
    let args = parse_values(input, &params.map(|ty| (ty.prim, ty.rank())).collect::<Vec<_>>()).unwrap();
    let mut options = Options::default();
    options.steps = Some(steps);
    let results = run_with(program.verify().unwrap(), &args, options)?;
    Ok(results.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
}

#[test]
fn each_scalar_operation_gives_what_rust_does() {
    let table = [
        ("neg(-128i8)", "-128"),
        ("not(5u8)", "250"),
        ("not(true)", "false"),
        ("abs(-3i16)", "3"),
        ("sqrt(6.25f32)", "2.5"),
        ("floor(-1.5)", "-2.0"),
        ("ceil(-1.5)", "-1.0"),
        ("trunc(-1.75)", "-1.0"),
        ("round_even(2.5)", "2.0"),
        ("count_ones(-1i16)", "16"),
        ("leading_zeros(1u16)", "15"),
        ("trailing_zeros(0i8)", "8"),
        ("add(200u8, 100u8)", "44"),
        ("add(16777216.0f32, 1.0f32)", "16777216.0"),
        ("sub(0u16, 1u16)", "65535"),
        ("mul(18446744073709551615u64, 18446744073709551615u64)", "1"),
        ("div(-7, 2)", "-3"),
        ("div(-9223372036854775808, -1)", "-9223372036854775808"),
        ("rem(-7, 2)", "-1"),
        ("rem(-7.5, 2.0)", "-1.5"),
        ("mul_high(18446744073709551615u64, 18446744073709551615u64)", "18446744073709551614"),
        ("mul_high(-1i32, 2i32)", "-1"),
        ("min(nan_f32, 2.0f32)", "2.0"),
        ("max(2.0f32, nan_f32)", "2.0"),
        ("max(255u8, 1u8)", "255"),
        ("and(12, 10)", "8"),
        ("or(12, 10)", "14"),
        ("xor(true, true)", "false"),
        ("shl(1u8, 9u8)", "2"),
        ("shl(1i32, -1i32)", "-2147483648"),
        ("shr(-8i8, 1i8)", "-4"),
        ("shr(248u8, 1u8)", "124"),
        ("eq(0.0, -0.0)", "true"),
        ("ne(nan_f32, nan_f32)", "true"),
        ("lt(-1i8, 0i8)", "true"),
        ("le(255u8, 0u8)", "false"),
        ("mul_add(4097.0f32, 4097.0f32, -16785408.0f32)", "1.0"),
        ("select(false, 1, 2)", "2"),
        ("cast<u8>(-1)", "255"),
        ("cast<u8>(300.0)", "255"),
        ("cast<i32>(nan_f32)", "0"),
        ("cast<bool>(256)", "true"),
        ("bitcast<u32>(1.0f32)", "1065353216"),
        ("step_clamp(2, 9223372036854775807, 5)", "4"),
        ("step_clamp(9, -1, 5)", "3"),
        ("step_mirror(0, -7, 3)", "1"),
        ("step_mirror(0, 1, 1)", "0"),
        ("step_wrap(2, 9223372036854775807, 5)", "4"),
        ("step_wrap(2, 1, -5)", "0"),
        ("stays_inside(2, 2, 5)", "true"),
        ("stays_inside(5, -1, 5)", "false"),
        ("limit_offset(-7, 2)", "-2"),
        ("limit_offset(7, -2)", "0"),
    ];
    for (call, expected) in table {
        let function = format!("fn main() {{ %x = {call} yield %x }}");
        assert_eq!(run("source", &function, "", 10).unwrap(), expected, "{call}");
    }
    for op in ScalarOp::all().filter(|op| !matches!(op, ScalarOp::Math(_))) {
        assert!(table.iter().any(|(call, _)| call.split(['(', '<']).next() == Some(op.name())), "{op:?}");
    }
}

#[test]
fn each_maths_function_is_the_one_that_it_names() {
    let (x, y) = (0.5f64, 3.0f64);
    for &function in MathFn::ALL {
        let expected = match function {
            MathFn::Exp | MathFn::ExpFast => x.exp(),
            MathFn::Exp2 => x.exp2(),
            MathFn::ExpM1 => x.exp_m1(),
            MathFn::Ln | MathFn::LnFast => x.ln(),
            MathFn::Ln1p => x.ln_1p(),
            MathFn::Log2 => -1.0,
            MathFn::Log10 => x.log10(),
            MathFn::Pow => 0.125,
            MathFn::Sin => x.sin(),
            MathFn::Cos => x.cos(),
            MathFn::Tan => x.tan(),
            MathFn::Asin => x.asin(),
            MathFn::Acos => x.acos(),
            MathFn::Atan => x.atan(),
            MathFn::Atan2 => x.atan2(y),
            MathFn::Sinh => x.sinh(),
            MathFn::Cosh => x.cosh(),
            MathFn::Tanh => x.tanh(),
            MathFn::Cbrt => x.cbrt(),
            MathFn::Hypot => x.hypot(y),
            MathFn::Erf => 0.520_499_877_813_046_5,
            MathFn::RecipFast => 2.0,
            MathFn::RsqrtFast => 2f64.sqrt(),
        };
        let operands = [x, y].map(Scalar::from);
        let actual = ScalarOp::Math(function).eval(&operands[..function.arity()]).unwrap();
        assert!((actual.as_float().unwrap() - expected).abs() < 1e-15, "{function:?} gives {actual}");
    }
}

#[test]
fn wrong_arguments_are_an_error() {
    let program = parse("kenaz 1 source fn main(%xs: [?]i32) { yield %xs }").unwrap();
    let message = |args: &[Value]| match run_with(program.verify().unwrap(), args, Options::default()) {
        Err(Error::Arguments(message)) => message,
        other => panic!("{other:?}"),
    };
    assert_eq!(message(&[]), "the number of arguments is 0, not 1");
    assert_eq!(message(&[Value::Scalar(1i32.into())]), "argument 0 must be []i32, but is i32");
    let floats = parse_values("[1.0]", &[(Prim::F32, 1)]).unwrap();
    assert_eq!(message(&floats), "argument 0 must be []i32, but is []f32");
}

#[test]
fn a_precondition_is_the_users_only_at_the_source_stage() {
    let read = "fn main(%xs: [?]i32) {\n %x = index %xs[2]\n yield %x }";
    let Err(Error::Failed(failure)) = run("source", read, "[1, 2]", 100) else { panic!() };
    assert_eq!((&failure.fault, failure.span.line), (&Fault::IndexOutOfRange, 3));
    assert_eq!(failure.values, [2i64, 2].map(Scalar::from));
    assert_eq!(run("checked", read, "[1, 2]", 100), Err(Error::Unchecked(failure)));
}

#[test]
fn a_row_of_the_wrong_shape_is_blamed_on_its_map() {
    let ragged = "fn main() {
        %rows = map [2] -> ([0]i64) |%i| {
            %row = map [%i] |%j| { yield %j }
            yield %row }
        yield %rows }";
    let Err(Error::Unchecked(failure)) = run("checked", ragged, "", 100) else { panic!() };
    assert_eq!((failure.fault, failure.span.line), (Fault::RaggedRows, 3));
}

#[test]
fn a_type_that_lies_is_a_bug() {
    let lie = "fn main(%n: i64) { %xs: [3]i64 = map [%n] |%i| { yield %i } yield %xs }";
    assert_eq!(run("checked", lie, "3", 100).unwrap(), "[0, 1, 2]");
    assert!(matches!(run("checked", lie, "2", 100), Err(Error::WrongShape { declared: 3, actual: 2, .. })));
}

#[test]
fn the_budget_ends_an_endless_loop() {
    let endless = "fn main() { %x = while from (0) |%a| { yield true } do |%b| { yield %b } yield %x }";
    assert_eq!(run("source", endless, "", 1000), Err(Error::OutOfSteps));
}

#[test]
fn updates_in_a_loop_copy_nothing() {
    let fill = |last: &str| {
        let function = format!(
            "fn main(%n: i64) {{
                %blank = unspecified [%n]i64
                %filled = for %n from (%blank) |%i, %xs| {{
                    %is_first = eq(%i, 0)
                    %ys = if %is_first {{ yield %xs }} else {{
                        %before = sub(%i, 1)
                        %x = index %xs[%before]
                        %y = add(%x, 2)
                        %zs = update %xs[%i] with %y
                        yield %zs }}
                    {last}
                    yield %ys }}
                %x = index %filled[999]
                yield %x }}"
        );
        run("source", &function, "1000", 20_000)
    };
    assert_eq!(fill("").unwrap(), "1998");
    assert_eq!(fill("%old = index %xs[0]"), Err(Error::OutOfSteps), "a later read needs a copy");
}
