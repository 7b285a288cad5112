//! Programs that the verifier must reject, by rule.

use kenaz_ir::text::parse;
use kenaz_ir::{Atom, Body, FunctionId, MAX_NESTING, Op, Prim, Program, Rule, Span, Stage, Stmt, Type, Vars};

/// A function with a parameter of each useful type, after one that it may call.
fn program(stage: Stage, body: &str) -> Program {
    let text = format!(
        "kenaz 1 {}
        fn same(%a: [?]f32) {{ yield %a }}
        foreign fn outside(%a: [?]f32) {{ yield %a }}
        fn main(%xs: [?%n]f32, %ys: [?%m]f32, %grid: [?%h][?%w]f32, %is: [?]i64, %flags: [?]bool, %c: bool) {{
            {body}
        }}",
        stage.name()
    );
    parse(&text).unwrap_or_else(|error| panic!("{error} in {body}"))
}

#[track_caller]
fn assert_breaks(program: &Program, rule: Rule, detail: &str) {
    let Err(error) = program.verify() else { panic!("this verifies:\n{program}") };
    assert!(error.rule == rule && error.detail.contains(detail), "{error}\n{program}");
}

#[track_caller]
fn assert_all_break(stage: Stage, rule: Rule, cases: &[(&str, &str)]) {
    for (body, detail) in cases {
        assert_breaks(&program(stage, body), rule, detail);
    }
}

fn main_body(program: &mut Program) -> &mut Body {
    &mut program.functions.last_mut().unwrap().body
}

#[test]
fn an_error_names_the_rule_function_span_and_statement() {
    let text = r#"kenaz 1 source
        fn scale(%xs: [?%n]f32) {
          %ys: [%n]f32 = map [%n] |%i| {
            %z: f32 = if %i { yield 1f32 } else { yield 2f32 } @ "user.rs":7:9
            yield %z
          }
        }"#;
    assert_eq!(
        parse(text).unwrap().verify().unwrap_err().to_string(),
        "user.rs:7:9: rule `operand type` is broken in function `scale`: %3 is i64, not bool\n  \
         %4: f32 = if %3 { ... } else { ... }"
    );
}

#[test]
fn functions() {
    let none = Program { stage: Stage::Source, vars: Vars::default(), functions: Vec::new() };
    assert_breaks(&none, Rule::Functions, "no entry point");
    for (text, detail) in [
        ("fn f() {} fn f() {}", "has this name"),
        ("fn f(%xs: [3]f32) {}", "does not bind"),
        ("fn f(%xs: [?%n]f32, %ys: [%n]f32) {}", "does not bind"),
    ] {
        assert_breaks(&parse(&format!("kenaz 1 source {text}")).unwrap(), Rule::Functions, detail);
    }
}

#[test]
fn nesting() {
    let mut program = program(Stage::Source, "");
    for depth in 1..=MAX_NESTING + 1 {
        let body = main_body(&mut program);
        let yes = Body { stmts: std::mem::take(&mut body.stmts), ..Body::default() };
        let op = Op::If { test: body.params[5].into(), yes, no: Body::default() };
        body.stmts.push(Stmt { results: Vec::new(), op, span: Span::UNKNOWN });
        assert_eq!(program.verify().is_ok(), depth <= MAX_NESTING);
    }
    assert_breaks(&program, Rule::Nesting, "deep");
}

#[test]
fn stage() {
    assert_all_break(Stage::Source, Rule::Stage, &[("seg_map [1] |%i| {}", "seg_map"), ("free %xs", "free")]);
    assert_all_break(Stage::Checked, Rule::Stage, &[("if %c { seg_map [1] |%i| {} } else {}", "seg_map")]);
    assert_all_break(Stage::Segmented, Rule::Stage, &[("map [1] |%i| {}", "map"), ("%a = copy %xs", "copy")]);
    assert_all_break(Stage::Memory, Rule::Stage, &[("%k = filter() keep %flags", "filter")]);
}

#[test]
fn scope() {
    let inner_size = "%rows = map [%n] |%i| { %row = unspecified [%i]f32  yield %row }";
    assert_all_break(Stage::Checked, Rule::Scope, &[(inner_size, "not bound")]);

    let mut early = program(Stage::Source, "%a = neg(%n)  %b = neg(%a)");
    main_body(&mut early).stmts.reverse();
    assert_breaks(&early, Rule::Scope, "not bound before");

    let mut leaked = program(Stage::Source, "");
    main_body(&mut leaked).results = leaked.functions[0].body.results.clone();
    assert_breaks(&leaked, Rule::Scope, "outside the body");

    let mut stranger = program(Stage::Source, "%a = neg(%n)  yield %a");
    stranger.vars = program(Stage::Source, "").vars;
    assert_breaks(&stranger, Rule::Scope, "another program");
    assert!(stranger.to_string().contains("yield %unbound_"));
}

#[test]
fn single_binding() {
    let mut twice = program(Stage::Source, "%a = neg(%n)");
    main_body(&mut twice).stmts.extend_from_within(..);
    assert_breaks(&twice, Rule::SingleBinding, "bound twice");

    let mut square = program(Stage::Source, "");
    let grid = main_body(&mut square).params[2];
    square.vars[grid].shape[1] = square.vars[grid].shape[0];
    assert_breaks(&square, Rule::SingleBinding, "bound twice");

    let mut posing = program(Stage::Source, "%a = neg(%n)");
    let array = posing.vars.declare_binding(Prim::F32, [None]);
    main_body(&mut posing).stmts[0].results[0] = posing.vars.shape(array)[0].as_var().unwrap();
    assert_breaks(&posing, Rule::SingleBinding, "that an array binds");
}

#[test]
fn call_order() {
    for callee in [2, 3, usize::MAX] {
        let mut program = program(Stage::Source, "%a = call same(%xs)");
        let Op::Call { function, .. } = &mut main_body(&mut program).stmts[0].op else { unreachable!() };
        *function = FunctionId(callee);
        assert_breaks(&program, Rule::CallOrder, "not an earlier function");
    }
}

#[test]
fn arity() {
    let source = [
        ("%a: i64 = add(1)", "operands is 1, not 2"),
        ("neg(1)", "results is 0, not 1"),
        ("index %xs[]", "one index"),
        ("reshape %xs to []", "one axis"),
        ("unspecified f32", "one axis"),
        ("map [] {}", "one axis"),
        ("map [1, 2] |%i| {}", "parameters of the body is 1, not 2"),
        ("map [1] -> (f32) |%i| {}", "results of the body is 0, not 1"),
        ("scan() left inclusive from () {}", "one part"),
        ("reduce(%is, %is) from (0) |%a, %b| { yield %a }", "parts of the neutral element is 1, not 2"),
        ("scatter() at (%is) into () one_wins", "one destination"),
        ("scatter(%grid) at () into (%xs) one_wins", "one indexed dimension"),
        ("scatter(%xs) at (%is) into (%grid) depth 2 one_wins", "index arrays is 1, not 2"),
        ("scatter() at (%is) into (%xs) one_wins", "value arrays is 0, not 1"),
        ("if %c { yield 1 } else {}", "results of the body"),
        ("if %c |%i: i64| {} else {}", "parameters of the body"),
        ("for 1 from () {}", "parameters of the body"),
        ("while from (1) |%s| { yield true } do |%s| {}", "results of the body"),
        ("call same()", "arguments is 0, not 1"),
    ];
    assert_all_break(Stage::Source, Rule::Arity, &source);
    let segmented = [
        ("seg_red [1, 2] |%i, %j| {}", "axes is 2, not 1"),
        ("seg_red [1] |%i| {} from (0) |%a, %b| { yield %a }", "parts of the neutral element"),
        ("seg_filter [1] |%i| {}", "one result"),
        ("seg_hist [1] |%i| { yield %i } into (%xs) distinct", "results of the body is 1, not 2"),
        (
            "seg_scan [1] |%i| { yield %i } left inclusive from (0) |%a, %b| { yield %a } after |%i| {}",
            "is 1, not 2",
        ),
    ];
    assert_all_break(Stage::Segmented, Rule::Arity, &segmented);
}

#[test]
fn operand_type() {
    let source = [
        ("add(1, 1i32)", "does not take (i64, i32)"),
        ("neg(%xs)", "[]f32, not f32"),
        ("index %xs[0i32]", "i32, not i64"),
        ("index %xs[0, 0]", "rank 2 or more"),
        ("reshape %n to [1]", "rank 1 or more"),
        ("update %grid[0] with 1f32", "f32, not []f32"),
        ("update_slice %grid[0] with %xs", "[]f32, not [][]f32"),
        ("%a: [%c]f32 = unspecified [1]f32", "bool, not i64"),
        ("map [%is] |%i| {}", "[]i64, not i64"),
        ("map [1] |%i: i32| {}", "i32, not i64"),
        ("map [1] -> ([1.0]f32) |%i| { yield %xs }", "f64, not i64"),
        ("reduce(%xs) from (0) |%a, %b| { yield %a }", "i64, not f32"),
        ("reduce(%is) from (0) |%a, %b| { yield true }", "bool, not i64"),
        ("reduce_segments(%is) offsets %xs count 1 from (0) |%a, %b| { yield %a }", "vector of integers"),
        ("filter(%xs) keep %is", "[]i64, not []bool"),
        ("scatter(%xs) at (%xs) into (%xs) distinct", "[]f32, not []i64"),
        ("scatter(%xs) at (%is) into (%grid) distinct", "[]f32, not [][]f32"),
        ("scatter(%xs) at (%is) into (%xs) depth 9223372036854775807 distinct", "or more"),
        ("scatter(%xs) at (%is) into (%xs) combine from (0) |%a, %b| { yield %a }", "i64, not f32"),
        ("if %c { yield 1 } else { yield %is }", "[]i64, not i64"),
        ("for 1.0 from () |%i| {}", "f64, not i64"),
        ("for 1 from (1) |%i, %s| { yield 1u8 }", "u8, not i64"),
        ("while from () { yield 1 } do {}", "i64, not bool"),
        ("call same(%grid)", "[][]f32, not []f32"),
        ("check %n else zero_step", "i64, not bool"),
        ("check %c else zero_step(%xs)", "[]f32, not f32"),
    ];
    assert_all_break(Stage::Source, Rule::OperandType, &source);
    let memory = [
        ("seg_filter [1] |%i| { yield %i }", "i64, not bool"),
        ("seg_hist [1] |%i| { yield 1f32, %i } into (%xs) distinct", "f32, not i64"),
        ("free %n", "rank 1 or more"),
    ];
    assert_all_break(Stage::Memory, Rule::OperandType, &memory);

    let mut narrow = program(Stage::Source, "");
    let xs = main_body(&mut narrow).params[0];
    let Atom::Var(len) = narrow.vars.shape(xs)[0] else { unreachable!() };
    narrow.vars[len] = Type::scalar(Prim::I32);
    assert_breaks(&narrow, Rule::OperandType, "i32, not i64");
}

#[test]
fn result_type() {
    let cases = [("%a: i64 = lt(1, 2)", "gives bool"), ("%a: f32 = index %grid[0]", "gives []f32")];
    assert_all_break(Stage::Checked, Rule::ResultType, &cases);
}

#[test]
fn sizes_are_exact_at_the_source_stage_only() {
    let cases = [
        ("%a: [%m]f32 = update %xs[0] with 1f32", "must have size"),
        ("%a: [%h]f32 = index %grid[0]", "must have size"),
        ("%a: [3]i8 = constant<i8> [1, 2]", "must have size 2"),
        ("%a: [?]f32 = unspecified [%n]f32", "must have size"),
        ("%k, %a: [%n]f32 = filter(%xs) keep %flags", "must have size"),
        ("%a: [%n]f32 = if %c { yield %xs } else { yield %ys }", "must bind"),
        ("%a: [%m]f32 = call same(%xs)", "must have size"),
        ("%a: [%n]f32 = call outside(%xs)", "must bind"),
        ("%a = for 1 from (%xs) |%i, %s| { yield %ys }", "receives"),
        ("%a = for 1 from (%ys) |%i, %s: [%n]f32| { yield %s }", "receives"),
        ("%a: [%n]f32 = for 1 from (%xs) |%i, %s: [?]f32| { yield %ys }", "must bind"),
        ("%a = while from (%xs) |%s| { yield %c } do |%s: [?]f32| { yield %ys }", "receives"),
        ("%a = reduce(%grid) from (%xs) |%l, %r: [%w]f32| { yield %l }", "receives"),
    ];
    assert_all_break(Stage::Source, Rule::Sizes, &cases);
    for (body, _) in cases {
        program(Stage::Checked, body).verify().unwrap();
    }
}

#[test]
fn sizes_may_differ_where_the_operation_tests_or_binds_them() {
    for body in [
        "%a = map [2] -> ([%m]f32) |%i| { yield %xs }",
        "%a = reduce(%grid) from (%xs) |%l, %r| { yield %ys }",
        "%a = update %grid[0] with %xs",
        "%a = for 1 from (%xs) |%i, %s: [?]f32| { yield %ys }",
        "%a: [?]f32 = if %c { yield %xs } else { yield %xs }",
        "%a: [%n]f32 = call same(%xs)",
    ] {
        program(Stage::Source, body).verify().unwrap();
    }
}

#[test]
fn ownership() {
    let with_holder = |body: &str| {
        let text = "kenaz 1 memory fn main(%xs: [?][?]f32, %c: bool) { %a = copy %xs";
        parse(&format!("{text} {body} }}")).unwrap()
    };
    for (body, detail) in [
        ("", "neither freed nor handed over"),
        ("free %a  free %a", "used after"),
        ("yield %a, %a", "used after"),
        ("%b = update %a[0, 0] with 1f32  %x = index %a[0, 0]  yield %b", "used after"),
        ("%row = index %a[0]  free %a  %x = index %row[0]", "view of an array that was"),
        ("%row = index %a[0]  %b = update %a[1] with %row  yield %b", "view of an array that was"),
        ("%v = lend %a  %b = update %a[0, 0] with 1f32  %x = index %v[0, 0]", "view of an array that was"),
        ("free %xs", "is a view"),
        ("%b = update %xs[0, 0] with 1f32", "may be a view"),
        ("free %a  yield %xs", "may be a view"),
        ("%b = if %c { yield %a } else { free %a  yield %xs }  yield %b", "may be a view"),
        ("if %c { free %a } else {}", "one side only"),
        ("for 2 from () |%i| { free %a }", "may run again"),
        ("%b = adopt %a", "cannot be adopted"),
    ] {
        assert_breaks(&with_holder(body), Rule::Ownership, detail);
    }
    let owned = "%b = if %c { yield %a } else { free %a  yield %xs }  %d = own %b  yield %d";
    with_holder(owned).verify().unwrap();
}
