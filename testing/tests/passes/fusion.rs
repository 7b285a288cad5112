//! What the files in `tests/passes/{fuse,nests}` cannot say by themselves: that they depend on their
//! rules, that other plans agree with them, that large programs stay small, and what fusion reports.

use std::fmt::Write;

use kenaz_ir::{Op, Program, text};
use kenaz_passes::fusion::{FusionOptions, Refusal, Rule, fuse_explained};
use kenaz_testing::file_test;

fn files() -> Vec<(String, String)> {
    let folders = ["tests/passes/fuse/", "tests/passes/nests/"];
    let is_fusion = |name: &str| folders.iter().any(|folder| name.starts_with(folder));
    super::test_files().into_iter().filter(|(name, _)| is_fusion(name)).collect()
}

pub(super) fn file(stem: &str) -> String {
    let found = files().into_iter().find(|(name, _)| name.ends_with(&format!("/{stem}.kir")));
    found.expect("the file exists").1
}

fn fused(text: &str) -> Program {
    fuse_explained(text::parse(text).unwrap(), &FusionOptions::default()).0
}

#[test]
fn each_rule_is_needed_by_a_file() {
    let needs = [
        (Rule::Inline, "map_map"),
        (Rule::Local, "stencil_of_a_stencil"),
        (Rule::Views, "flatten_and_sum"),
        (Rule::Horizontal, "sum_and_sum_of_squares"),
        (Rule::ScanMap, "maps_around_a_scan"),
        (Rule::ScanTotal, "total_of_a_scan"),
        (Rule::Filter, "map_filter_map_sum"),
        (Rule::Sequentialise, "row_sums"),
        (Rule::Group, "softmax"),
        (Rule::Fission, "three_levels"),
        (Rule::Interchange, "a_loop_goes_around_the_map"),
        (Rule::Tile, "a_product_is_tiled"),
    ];
    assert_eq!(needs.map(|(rule, _)| rule), Rule::ALL);
    for (rule, stem) in needs {
        let text = format!("// options: disable={}\n{}", rule.name(), file(stem));
        assert!(file_test::run(stem, &text).is_err(), "{stem} passes without `{}`", rule.name());
    }
}

#[test]
fn other_plans_give_the_same_results() {
    let seeds = (0..8).map(|seed| format!("seed={seed}"));
    let options: Vec<_> =
        Rule::ALL.iter().map(|rule| format!("disable={}", rule.name())).chain(seeds).collect();
    // Nests have other plans to try, in `nests.rs`.
    for (name, text) in files().into_iter().filter(|(name, _)| name.contains("/fuse/")) {
        let text = text.replace("// structure:", "// Structure:");
        for option in &options {
            if let Err(failure) = file_test::run(&name, &format!("{text}// options: {option}\n")) {
                panic!("with {option}: {failure}");
            }
        }
    }
}

#[test]
fn refusals_have_a_reason_and_a_position() {
    for (stem, rule, reason) in [
        ("refuses_to_repeat_a_costly_producer", Rule::Inline, Refusal::Costlier),
        ("refuses_to_drop_an_assertion", Rule::Inline, Refusal::Asserts),
        ("refuses_to_move_prints", Rule::Inline, Refusal::Prints),
        ("refuses_to_skip_a_foreign_call", Rule::Inline, Refusal::CallsForeign),
        ("refuses_to_read_past_a_scatter", Rule::Inline, Refusal::CrossesUpdate),
        ("refuses_to_merge_a_reversed_read", Rule::Horizontal, Refusal::Depends),
        ("refuses_a_filter_that_is_a_result", Rule::Filter, Refusal::NeedsPositions),
    ] {
        let program = text::parse_named(stem, &file(stem)).unwrap();
        let (_, decisions) = fuse_explained(program, &FusionOptions::default());
        let refusal =
            decisions.iter().find(|decision| (decision.rule, decision.refusal) == (rule, Some(reason)));
        let message = refusal.unwrap_or_else(|| panic!("{stem} has {decisions:#?}")).to_string();
        assert!(message.starts_with(stem) && message.ends_with(&reason.to_string()), "{message}");
    }
}

#[test]
fn a_later_reader_runs_before_an_update() {
    let program = fused(&file("reader_precedes_an_update"));
    let order: Vec<_> = program.entry().body.stmts.iter().map(|stmt| stmt.op.name()).collect();
    assert_eq!(order, ["seg_red", "update", "seg_red"]);
}

#[test]
fn a_destination_is_filled_just_before_its_scatter() {
    let program = fused(
        "kenaz 1 checked
        fn main(%is: [?%n]i64) {
          %zeros = map [%n] |%i| { yield 0 }
          %ones = map [%n] |%i| { yield 1 }
          %first = scatter(%is) at (%is) into (%zeros) distinct
          %second = scatter(%is) at (%first) into (%ones) distinct
          yield %second
        }",
    );
    let order: Vec<_> = program.entry().body.stmts.iter().map(|stmt| stmt.op.name()).collect();
    assert_eq!(order, ["seg_map", "seg_hist", "seg_map", "seg_hist"]);
}

/// Runs a file test of `links` copies of `link`, in which `$in` is the previous array and `$out`
/// the next. `end` follows them.
fn chain(links: usize, link: &str, end: &str, directives: &str) {
    let mut text = format!("// passes: fuse\n{directives}\nkenaz 1 checked\nfn main(%a0: [?%n]i64) {{\n");
    text.push_str("%last = sub(%n, 1)\n");
    for k in 0..links {
        writeln!(text, "{}", link.replace("$in", &format!("%a{k}")).replace("$out", &format!("%a{}", k + 1)))
            .unwrap();
    }
    writeln!(text, "{} }}", end.replace("$in", &format!("%a{links}"))).unwrap();
    file_test::run("chain", &text).unwrap_or_else(|failure| panic!("{:.400}", failure.to_string()));
}

const INCREMENT: &str = "$out = map [%n] |%i| { %x = index $in[%i]  %y = add(%x, 1)  yield %y }";

#[test]
fn ten_thousand_maps_become_one_kernel() {
    let directives =
        "// input: [1, 2]\n// result: [10001, 10002]\n// structure: kernels=1 buffers=1 add=10000";
    chain(10_000, INCREMENT, "yield $in", directives);
}

#[test]
fn a_long_chain_of_views_becomes_one_kernel() {
    let reverse = "$out = map [%n] |%i| { %j = sub(%last, %i)  %x = index $in[%j]  yield %x }";
    chain(
        5001,
        reverse,
        "yield $in",
        "// input: [1, 2]\n// result: [2, 1]\n// structure: kernels=1 buffers=1",
    );
}

#[test]
fn a_long_chain_of_cheap_maps_is_not_repeated_for_a_second_kernel() {
    let end = "%top = reduce($in) from (0) |%a, %b| { %c = max(%a, %b)  yield %c }
        %gaps = map [%n] |%i| { %x = index $in[%i]  %y = sub(%top, %x)  yield %y }
        yield %gaps";
    chain(1000, INCREMENT, end, "// input: [1, 5]\n// result: [4, 0]\n// structure: kernels=2 add=1000");
}

#[test]
fn diamonds_duplicate_nothing() {
    let diamond = "$out_left = map [%n] |%i| { %x = index $in[%i]  %y = mul(%x, 3)  yield %y }
        $out_right = map [%n] |%i| { %x = index $in[%i]  %y = neg(%x)  yield %y }
        $out = map [%n] |%i| { %x = index $out_left[%i]  %y = index $out_right[%i]  %z = add(%x, %y)  yield %z }";
    let directives =
        "// input: [1]\n// result: [1073741824]\n// structure: kernels=1 buffers=1 mul=30 neg=30 add=30";
    chain(30, diamond, "yield $in", directives);
}

#[test]
fn views_with_fan_out_stay_small() {
    let swap_odd = "$out = map [%n] |%i| {
          %bit = and(%i, 1)
          %even = eq(%bit, 0)
          %x = if %even { %y = index $in[%i]  yield %y } else { %j = sub(%n, %i)  %y = index $in[%j]  yield %y }
          yield %x
        }";
    let directives = "// input: [1, 2, 3, 4]\n// result: [1, 4, 3, 2]\n// structure: statements<=10000";
    chain(61, swap_odd, "yield $in", directives);
}

#[test]
fn a_chain_of_guarded_views_does_not_nest_without_bound() {
    let shift = "$out = map [%n] |%i| {
          %inside = lt(%i, %last)
          %x = if %inside { %j = add(%i, 1)  %y = index $in[%j]  yield %y } else { yield 7 }
          yield %x
        }";
    chain(500, shift, "yield $in", "// input: [1, 2]\n// result: [7, 7]\n// structure: kernels<=25");
}

#[test]
fn storing_everything_keeps_every_combinator_apart() {
    let program = text::parse(&file("dot_chain")).unwrap();
    let (program, decisions) = fuse_explained(program, &FusionOptions::store_everything());
    assert_eq!(program.entry().body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Seg(_))).count(), 5);
    assert_eq!(decisions, []);
}
