//! The printer and the parser, on chosen texts.

use kenaz_ir::text::{PrintOptions, parse, parse_named, parse_value, print};
use kenaz_ir::{ArrayValue, Atom, MAX_NESTING, Op, Prim, Program, Scalar, Span, Value};

fn in_main(body: &str) -> String {
    format!("kenaz 1 source\nfn main(%xs: [?%n]f32) {{\n{body}\n}}")
}

fn reread(program: &Program) -> Program {
    let text = print(program, &PrintOptions::default().with_width(60).with_spans(true));
    parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

#[test]
fn the_printer_numbers_variables_and_fits_the_width() {
    let program = parse(&in_main(
        "%total, %sums = scan(%xs) right exclusive from (0f32) commutative |%a, %b| { %c = add(%a, %b) yield %c }
         %any = if true { yield %sums } else { %k = constant<f32> [1, 2] yield %k }
         yield %any",
    ))
    .unwrap();
    let expected = "\
kenaz 1 source

fn main(%0: [?%1]f32) {
  %2: f32, %3: [%1]f32 = scan(%0) right
      exclusive from (0.0f32) commutative
      |%4: f32, %5: f32| {
    %6: f32 = add(%4, %5)
    yield %6
  }
  %7: [?%8]f32 = if true { yield %3 } else {
    %9: [2]f32 = constant<f32> [1.0, 2.0]
    yield %9
  }
  yield %7
}
";
    assert_eq!(print(&program, &PrintOptions::default().with_width(44)), expected);
}

#[test]
fn errors_say_where_and_what_was_expected() {
    for (text, expected) in [
        ("", "1:1: expected a header such as `kenaz 1 source`, found the end of the text"),
        ("kenaz 2 $$$", "1:7: expected version 1 of the format, found `2`"),
        ("kenaz 1 fused", "1:9: expected one of `source`, `checked`, `segmented`, `memory`, found `fused`"),
        ("kenaz 1 source\n", "2:1: expected `fn`, found the end of the text"),
        ("kenaz 1 source fn f(%x) {}", "1:21: expected a type for `%x`, since nothing gives it one"),
        ("kenaz 1 source fn f() {", "1:24: expected a statement, `yield` or `}`, found the end of the text"),
        ("kenaz 1 source fn f(%x: []f32) {}", "1:26: expected a size, or `?` to bind one, found `]`"),
    ] {
        assert_eq!(parse(text).unwrap_err().to_string(), expected);
    }
    for (body, expected) in [
        ("%a = plus(1, 2)", "3:6: expected an operation, found `plus`"),
        ("%a = add(1 2)", "3:12: expected `,` or `)`, found `2`"),
        ("%a = neg(%a)", "3:10: expected a variable that is in scope, found `%a`"),
        ("map [1] |%i| {} yield %i", "3:23: expected a variable that is in scope, found `%i`"),
        ("%n = neg(1)", "3:1: expected a name that is not yet in scope, found `%n`"),
        ("%a = index %xs[%xs]", "3:6: %xs is []f32, not i64"),
        ("%a, %b = neg(1)", "3:10: the number of results is 1, not 2"),
        ("call main(%xs)", "3:6: expected an earlier function, found `main`"),
        ("yield 256u8", "3:7: expected a value of type u8, found `256u8`"),
        ("yield 1e39f32", "3:7: expected a value of type f32, found `1e39f32`"),
        ("yield nan:0x1_f32", "3:7: expected a value of type f32, found `nan:0x1_f32`"),
        ("constant<i8> [[1], [2, 3]]", "3:25: expected a row of length 1, found one of length 2"),
        ("constant<i8> empty[2]", "3:14: expected a size of 0 in the shape of an empty array"),
        ("print \"é\" é", "3:11: expected a statement, `yield` or `}`, found `é`"),
        ("print \"open", "3:7: expected a string, found a string that does not end on its line"),
        ("print \"\" @ \"f\":1:4294967296", "3:18: expected a column number, found `4294967296`"),
    ] {
        assert_eq!(parse(&in_main(body)).unwrap_err().to_string(), expected);
    }
    for escape in [r"\q", r"\é", r"\x80", r"\x1", r"\u{d800}", r"\u{41", r"\u{+41}"] {
        let error = parse(&in_main(&format!("print \"{escape}\""))).unwrap_err();
        assert!(error.message.contains("escapes"), "{error}");
    }
}

#[test]
fn a_statement_has_its_written_span_or_else_its_place_in_the_text() {
    let text = "\u{feff}// one\r\nkenaz 1 source\r\nfn f() { // two\r\n\t%a = neg(1)\r\n\
                %b = neg(1) @ \"C:\\\\a b.rs\":7:8\r\n%c = neg(1) @ unknown }// three";
    let program = parse_named("f.kir", text).unwrap();
    for program in [reread(&program), program] {
        let spans: Vec<_> = program.entry().body.stmts.iter().map(|stmt| stmt.span).collect();
        assert_eq!(spans, [Span::new("f.kir", 4, 2), Span::new("C:\\a b.rs", 7, 8), Span::UNKNOWN]);
    }
}

#[test]
fn constants_keep_every_bit() {
    let patterns = [0, 1, 0x80, 0x8000, 0x7fff_ffff, 0x8000_0000, 1 << 63, u64::MAX >> 1, u64::MAX];
    let singles = [0x7f80_0000, 0xff80_0000, 0x7fc0_0000, 0xffc0_0000, 0x7f80_0001, 0x7fc0_0f32, 0x7f7f_ffff];
    let doubles = [0x7ff << 52, 0xfff << 52, 0x7ff8 << 48, (0x7ff << 52) + 0xf64, 0.1_f64.to_bits()];
    for &prim in Prim::ALL {
        let scalars: Vec<_> = patterns
            .iter()
            .chain(&singles)
            .chain(&doubles)
            .map(|&bits| Scalar::from_bits(prim, bits))
            .collect();
        let arrays = [
            ArrayValue::new(prim, vec![3, 1, 7], scalars.clone()),
            ArrayValue::new(prim, vec![i64::MAX as usize, 0, 3], []),
            ArrayValue::new(prim, vec![1; 10_000], [scalars[1]]),
            ArrayValue::new(prim, vec![5000], scalars.iter().copied().cycle().take(5000)),
        ];
        for array in arrays {
            let mut program = parse(&in_main("constant<i8> []")).unwrap();
            let body = &mut program.functions[0].body;
            body.stmts[0].op = Op::Constant(array.clone());
            body.results = scalars.iter().copied().map(Atom::Const).collect();
            let again = reread(&program);
            assert_eq!(again.entry().body.results, program.entry().body.results);
            assert!(matches!(&again.entry().body.stmts[0].op, Op::Constant(found) if *found == array));
        }
    }
}

#[test]
fn names_and_messages_hold_any_character() {
    let long = "\\\"".repeat(100_000);
    for text in ["", "fn", "nan", "a::b<c>", "9", "\"\\\n\r\t\0\u{7f}\u{feff}e\u{301}\u{10ffff} // {}", &long]
    {
        let mut program = parse("kenaz 1 source host fn f() { print \"\" } fn main() { call f() }").unwrap();
        program.functions[0].name = text.to_owned();
        program.functions[0].body.stmts[0].op = Op::Print { template: text.to_owned(), values: Vec::new() };
        assert_eq!(format!("{:?}", reread(&program)), format!("{program:?}"));
    }
}

#[test]
fn values_take_their_type_and_rank_from_the_caller() {
    let array = |shape: &[usize], elements: &[u8]| {
        Ok(Value::Array(ArrayValue::from_bytes(Prim::U8, shape.to_vec(), elements.to_vec())))
    };
    assert_eq!(parse_value("-2", Prim::F32, 0), Ok(Value::Scalar((-2_f32).into())));
    assert_eq!(parse_value("[[1, 0xff], [1_0, 4u8,],]", Prim::U8, 2), array(&[2, 2], &[1, 255, 10, 4]));
    assert_eq!(parse_value("[]", Prim::U8, 2), array(&[0, 0], &[]));
    assert_eq!(parse_value("[[], []]", Prim::U8, 3), array(&[2, 0, 0], &[]));
    assert_eq!(parse_value("empty[0][3]", Prim::U8, 2), array(&[0, 3], &[]));
    for wrong in
        ["1", "[1]", "[[[1]]]", "[[1], []]", "[[1i8]]", "[[1.5]]", "[[1]] 2", "[[1]", "[,]", "empty[0]"]
    {
        assert!(parse_value(wrong, Prim::U8, 2).is_err(), "{wrong}");
    }
}

/// It runs on a test thread's stack of 2 MiB, with a debug build's frames.
#[test]
fn nesting_has_a_limit_that_the_stack_can_hold() {
    for (stage, open, close) in [
        ("source", "if true {} else {", "}"),
        ("source", "%d# = scatter(%is) at (%is) into (%is) combine from (0) |%a#, %b#| {", "yield 0 }"),
        (
            "segmented",
            "%d# = seg_hist [1] |%i| { yield 0, 0 } into (%is) combine from (0) |%a#, %b#| {",
            "yield 0 }",
        ),
        ("segmented", "%d# = seg_red [1] |%i#| {", "yield 0 }"),
    ] {
        let nested = |depth: usize| {
            let opened: String = (0..depth).map(|level| open.replace('#', &level.to_string())).collect();
            parse(&format!("kenaz 1 {stage} fn f(%is: [?]i64) {{ {opened} {} }}", close.repeat(depth)))
        };
        let most = if stage == "source" { MAX_NESTING } else { 2 * MAX_NESTING };
        reread(&nested(most).unwrap()).verify().unwrap();
        for depth in [most + 1, 5000] {
            assert_eq!(nested(depth).unwrap_err().message, format!("bodies nest more than {most} deep"));
        }
    }
}

#[test]
fn a_long_body_on_one_line_is_read_verified_and_printed() {
    let chain: String = (0..10_000).map(|step| format!("%v{} = add(%v{step}, 1) ", step + 1)).collect();
    let program = reread(&parse(&in_main(&format!("%v0 = neg(%n) {chain}"))).unwrap());
    assert_eq!(program.verify().unwrap().entry().body.stmts.len(), 10_001);
}

#[test]
fn the_reference_shows_programs_that_verify_and_names_every_operation() {
    let reference = include_str!("../../../docs/ir.md");
    let examples: Vec<_> = reference.split("```").filter_map(|block| block.strip_prefix("kir")).collect();
    assert_eq!(examples.len(), 2);
    parse(examples[0]).unwrap().verify().unwrap();
    kenaz_testing::file_test::run("ir.md", examples[1]).unwrap();
    for name in Op::NAMES {
        assert!(reference.contains(&format!("`{name}")), "{name}");
    }
}
