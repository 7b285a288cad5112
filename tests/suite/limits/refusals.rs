//! A program past a limit is refused at its statement, however it was made and whatever the target.

use std::fmt::Write;

use kenaz::ir::text::{parse, parse_verified};
use kenaz::ir::{self, Builder, Linkage, MAX_NESTING, MAX_RANK, Op, Program, Rule, Span, Stage};
use kenaz::prelude::*;
use kenaz::{Error, ErrorKind, compile_program, inspect_program};
use kenaz_testing::huge::{DEEP, Shape};

use super::on_a_small_stack;
use crate::support::{Outcome, on_every_target};

const TOO_DEEP: &str = "nest more than 200 deep";
const TOO_LARGE: &str = "more than 1000000 statements";
const TOO_MANY_AXES: &str = "there are 65 axes, and an array may have at most 64";

#[track_caller]
fn assert_refusal(error: &Error, message: &str, line: u32) {
    assert_eq!(
        (error.kind(), error.location().map(|span| span.line)),
        (ErrorKind::Program, Some(line)),
        "{error}"
    );
    assert!(error.to_string().contains(message), "{error}");
}

#[track_caller]
fn refused_everywhere(program: &Program, message: &str, line: u32) {
    on_every_target(|target| {
        assert_refusal(&compile_program(target, program.clone()).unwrap_err(), message, line);
        assert_refusal(&inspect_program(target, program.clone()).unwrap_err(), message, line);
        Ok(())
    });
}

/// A function of the builder, whose statements `fill` makes.
fn built(fill: impl FnOnce(&mut Builder)) -> Program {
    let mut builder = Builder::new();
    let body = builder.body(|builder| {
        fill(builder);
        Vec::new()
    });
    builder.define("main", Linkage::Host, body);
    builder.finish(Stage::Source)
}

/// Branches inside each other, each on the line of its depth.
fn nested_branches(depth: u32) -> Program {
    built(|builder| {
        (0..depth).for_each(|_| builder.enter());
        for line in (1..=depth).rev() {
            let yes = builder.exit(Vec::new());
            builder.span = Span::new("built.rs", line, 1);
            builder.push(Op::If { test: ir::Scalar::from(true).into(), yes, no: ir::Body::default() });
        }
    })
}

#[test]
fn a_built_program_of_any_depth_is_refused_printed_cloned_and_dropped() {
    on_a_small_stack(|| {
        refused_everywhere(&nested_branches(201), TOO_DEEP, 201);
        let program = nested_branches(100_000);
        assert!(program.to_string().contains("{ ... }"));
        assert_refusal(&compile_program(&Target::cpu(), program.clone()).unwrap_err(), TOO_DEEP, 201);
    });
}

#[test]
fn text_nested_100_000_deep_is_refused_and_the_next_call_works() -> Outcome {
    on_a_small_stack(|| {
        let (open, close) = ("if true {\n".repeat(100_000), "} else {}\n".repeat(100_000));
        let error =
            parse_verified("deep.kir", &format!("kenaz 1 source fn main() {{ {open}{close} }}")).unwrap_err();
        assert_eq!(error.to_string(), "201:9: bodies nest more than 200 deep");

        let brackets = format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000));
        let error =
            parse(&format!("kenaz 1 source fn main() {{ %a = constant<u8> {brackets} }}")).unwrap_err();
        assert!(error.message.starts_with("there are 100000 axes"), "{error}");

        assert_eq!(compile_for(&crate::support::cpu(), |xs: Arr1<i32>| xs.sum())?.call(&[1, 2])?, 3);
        Ok(())
    })
}

#[cfg(target_os = "linux")]
#[test]
fn so_it_is_with_two_gibibytes_of_address_space() {
    let test = "limits::refusals::text_nested_100_000_deep_is_refused_and_the_next_call_works";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -v 2097152 && exec "$0" --exact "$1""#]);
    let output = shell.arg(std::env::current_exe().unwrap()).arg(test).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}

#[test]
fn a_call_counts_as_a_level() {
    for name in ["host calls", "inlined calls"] {
        let text = Shape::named(DEEP, name).text(MAX_NESTING + 1);
        let error = parse_verified("calls.kir", &text).unwrap_err();
        assert_eq!(error.message, "bodies and calls nest more than 200 deep (rule `nesting`)");
        refused_everywhere(&parse(&text).unwrap(), TOO_DEEP, error.line);
    }
}

#[test]
fn nesting_adds_up_across_a_call() {
    let with_depths = |callee: usize, caller: usize| {
        let nest =
            |depth, inside| format!("{}{inside}{}", "if %c {".repeat(depth), "} else {}".repeat(depth));
        let (callee, caller) = (nest(callee, "print \"deep\""), nest(caller, "call f(%c)"));
        parse(&format!("kenaz 1 source fn f(%c: bool) {{ {callee} }} fn main(%c: bool) {{ {caller} }}"))
            .unwrap()
    };
    assert_eq!(with_depths(100, 99).verify().unwrap().nesting(), 200);
    assert_eq!(with_depths(100, 100).verify().unwrap_err().rule, Rule::Nesting);
}

#[test]
fn a_rust_function_that_recurses_on_a_traced_condition_is_refused() {
    const LINE: u32 = line!() + 2;
    fn fibonacci(n: Val<i64>) -> Val<i64> {
        cond(n.lt(2), || n, || fibonacci(n - 1) + fibonacci(n - 2))
    }
    on_a_small_stack(|| {
        on_every_target(|target| {
            assert_refusal(&compile_for(target, fibonacci).unwrap_err(), TOO_DEEP, LINE);
            Ok(())
        });
        assert_eq!(compile_for(&Target::interp(), |n: Val<i64>| n + 1).unwrap().call(1), Ok(2));
    });
}

#[test]
fn a_rust_loop_without_end_is_refused() {
    let line = line!() + 3;
    let endless = |test: Val<bool>| -> Val<bool> {
        loop {
            _ = cond(test, || [test; 100], || [test; 100]);
        }
    };
    assert_refusal(&kenaz::trace(endless).unwrap_err(), TOO_LARGE, line);
}

/// Functions on a line each, which call the one before twice, and then an entry point.
fn doubling(linkage: &str, entry: &str) -> String {
    let mut text = "kenaz 1 source fn f0(%x: i64) { %y = add(%x, 1) yield %y }\n".to_owned();
    for k in 0..60 {
        let next = k + 1;
        writeln!(text, "{linkage} fn f{next}(%x: i64) {{ %y = call f{k}(%x) %z = call f{k}(%y) yield %z }}")
            .unwrap();
    }
    text + &format!("fn main(%n: i64) {{ {entry} }}")
}

#[test]
fn exponential_inlining_is_refused_before_it_starts() {
    let text = doubling("", "%y = call f60(%n) yield %y");
    let error = parse_verified("doubling.kir", &text).unwrap_err();
    assert!(error.message.contains(TOO_LARGE), "{error}");
    refused_everywhere(&parse(&text).unwrap(), TOO_LARGE, error.line);

    let in_a_map = doubling("host", "%ys = map [%n] |%i| { %y = call f60(%i) yield %y } yield %ys");
    refused_everywhere(&parse(&in_a_map).unwrap(), TOO_LARGE, 62);
}

#[test]
fn named_functions_count_once_on_the_host_and_for_each_call_in_a_map() {
    let doubling = || {
        let first = function("f", |x: Val<i64>| x + 1);
        (0..60).fold(first, |inner, _| function("f", |x: Val<i64>| inner.call(inner.call(x))))
    };
    on_every_target(|target| {
        let on_the_host = compile_for(target, |x: Val<i64>| cond(x.lt(0), || doubling().call(x), || x))?;
        assert_eq!(on_the_host.call(5)?, 5);
        let in_a_map = |xs: Arr1<i64>| xs.map(|x| doubling().call(x));
        assert_refusal(&compile_for(target, in_a_map).unwrap_err(), TOO_LARGE, line!() - 1);
        Ok(())
    });
}

#[test]
fn too_many_axes_are_refused() {
    let ones = vec!["1"; MAX_RANK + 1].join(", ");
    let indices: String = (0..=MAX_RANK).map(|axis| format!("%i{axis}, ")).collect();
    for statement in [
        format!("%a = reshape %xs to [{ones}]"),
        format!("%a = unspecified {}u8", "[1]".repeat(MAX_RANK + 1)),
        format!("%a = map [{ones}] |{indices}| {{ yield 1 }}"),
        format!("map [{ones}] |{indices}| {{}}"),
    ] {
        let text = format!("kenaz 1 source fn main(%xs: [?]u8) {{\n{statement} }}");
        let error = parse_verified("rank.kir", &text).unwrap_err();
        assert!(error.line == 2 && error.message.starts_with(TOO_MANY_AXES), "{error}");
    }
    let program = built(|builder| {
        builder.span = Span::new("built.rs", 7, 1);
        builder.push(Op::Unspecified(ir::Type {
            prim: ir::Prim::U8,
            shape: vec![ir::Atom::size(1); MAX_RANK + 1],
        }));
    });
    refused_everywhere(&program, TOO_MANY_AXES, 7);
}

#[test]
fn a_closure_that_makes_too_many_axes_is_refused() {
    const LINE: u32 = line!() + 2;
    fn five_more<E: Value>(element: E) -> Arr<Arr<Arr<Arr<Arr<E>>>>> {
        generate_nd([1; 5], |_| element)
    }
    fn twenty_more(element: impl Value) -> impl Value {
        five_more(five_more(five_more(five_more(element))))
    }
    let too_deep = |x: Val<u8>| five_more(twenty_more(twenty_more(twenty_more(x)))).len();
    assert_refusal(&kenaz::ir_text(too_deep).unwrap_err(), TOO_MANY_AXES, LINE);
    on_every_target(|target| {
        assert_refusal(&compile_for(target, too_deep).unwrap_err(), TOO_MANY_AXES, LINE);
        Ok(())
    });
}
