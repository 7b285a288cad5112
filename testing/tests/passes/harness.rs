//! A test file fails when what it claims is false, or when it is misspelt.

use kenaz_testing::file_test;

const PROGRAM: &str = r#"kenaz 1 memory
fn main(%xs: [?%n]f32, %k: i64) {
  %ok = lt(%k, %n)
  check %ok else index_out_of_range(%k, %n)
  print "k is {}" (%k)
  %start = lend %xs
  %last = for 1 from (%start) |%step, %state| {
    %sum, %ys = seg_red [%n] |%i| {
      %inner = seg_map [%n] |%j| { %x = index %state[%j]  yield %x }
      %y = index %inner[%i]
      free %inner
      yield %y, %y
    } from (0f32) |%a, %b| { %c = add(%a, %b)  yield %c }
    free %state
    yield %ys
  }
  %own = copy %last
  %first = index %own[%k]
  free %own
  free %last
  yield %first
}"#;

fn run(directives: &str) -> Result<(), String> {
    let comments: String = directives.split("; ").map(|line| format!("// {line}\n")).collect();
    file_test::run("t.kir", &(comments + PROGRAM)).map_err(|failure| failure.to_string())
}

#[test]
fn true_claims_pass() {
    run(
        "passes:; input: [1, nan], 1; result: nan; prints: k is 1; input: [], 0; failure: index_out_of_range",
    )
    .unwrap();
    run("passes:; input: [], 5; failure: index 5 is out of range").unwrap();
    run("passes:; structure: kernels=1 buffers=2 seg_map=1 index=3 kernel/index=2 loop/kernel/seg_map/index=1").unwrap();
    run("passes:; structure: kernel/kernel=0 add<=1 add>=1 loops=1 kernel/statements=5").unwrap();
}

#[test]
fn false_claims_and_mistakes_fail_at_their_line() {
    for (directives, expected) in [
        ("passes:; input: [1], 0; result: 2", "t.kir:2: before the passes, expected 2, found 1.0"),
        ("passes:; input: [0], 0; result: -0.0", "expected -0.0, found 0.0"),
        ("passes:; input: [1], 0; result: 1; result_after: 2", "t.kir:2: after the passes, expected 2"),
        ("passes:; input: [1], 1; failure: zero_step", "expected the failure `zero_step`, found the error"),
        ("passes:; input: [1], 0; failure: zero_step", "expected the failure `zero_step`, found 1.0"),
        ("passes:; input: [1], 0; result: 1; prints: k is 2", "expected the lines"),
        ("passes:; input: [1]; result: 1", "expected `,` and value 2 of 2"),
        ("passes:; input: [1], 0", "needs a `// result:`"),
        ("passes:; input: [1], 0; result: 2; result: 1", "t.kir:4: this input already has an outcome"),
        ("passes:; structure: kernels=2", "t.kir:2: expected kernels=2, found 1"),
        ("passes:; structure: index<=2", "expected index<=2, found 3"),
        ("passes:; structure: mpa=0", "t.kir:2: `mpa` is not an operation"),
        ("passes:; structur: map=0", "t.kir:2: there is no directive `structur`"),
        ("passes:; options: fma=true", "there is no option `fma`"),
        ("passes: fuze; structure: map=0", "t.kir:1: there is no pass `fuze`"),
        ("passes: fuse; structure: map=0", "`fuse` does not take the memory stage"),
        ("passes:", "tests nothing"),
        ("structure: map=0", "no `// passes:` line"),
    ] {
        let failure = run(directives).expect_err(directives);
        assert!(failure.contains(expected), "{failure}");
    }
}
