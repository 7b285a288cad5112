//! What the files in `tests/passes/nests` cannot say by themselves: that every version agrees with
//! them, what is reported, that large programs stay small, and that the manual is true.

use std::fmt::Write;
use std::{env, fs};

use kenaz_ir::remark::{self, Outcome};
use kenaz_ir::{MAX_NESTING, Op, Program, text};
use kenaz_passes::fusion::{Refusal, Rule, Version, fuse_explained};
use kenaz_passes::{Options, Pass};
use kenaz_testing::file_test::{self, read_options};
use kenaz_testing::random::{Case, Trial, check_cpu, check_sim, check_versions, search_among};

use super::fusion::file;

fn options_of(text: &str) -> Options {
    read_options(text.lines().find_map(|line| line.strip_prefix("// options:")).unwrap_or("")).unwrap()
}

fn optimised(text: &str) -> Program {
    let options = options_of(text);
    let program = Pass::Simplify.run(Pass::Fuse.run(text::parse(text).unwrap(), &options), &options);
    program.verify().unwrap();
    program
}

fn thresholds(program: &Program) -> Vec<String> {
    let mut found = Vec::new();
    program.entry().body.for_each_stmt(&mut |stmt| {
        if let Op::CmpSizeLe { threshold, .. } = &stmt.op {
            found.push(format!("{}={}", threshold.name, threshold.default));
        }
    });
    found
}

#[test]
fn every_version_gives_the_same_results() {
    let files = super::test_files().into_iter().filter(|(name, _)| name.contains("/nests/"));
    // A version that is forced has no guard against running out of memory.
    for (name, text) in
        files.filter(|(name, text)| text.contains("// input:") && !name.contains("would_wrap"))
    {
        let text = text.replace("// structure:", "// Structure:");
        for version in Version::ALL.iter().map(|version| version.name()) {
            if let Err(failure) = file_test::run(&name, &format!("{text}// options: version={version}\n")) {
                panic!("as {version}: {failure}");
            }
        }
    }
}

#[test]
fn an_unknown_version_or_target_is_refused() {
    let message = read_options("version=warp").unwrap_err();
    assert_eq!(message, "cannot read `warp`: it must be one of thread, group, flat, tiled");
    assert!(read_options("target=tpu").is_err());
}

#[test]
fn refusals_have_a_reason_and_a_position() {
    for (stem, rule, reason, line) in [
        ("refuses_a_thread_for_each_column", Rule::Sequentialise, Refusal::NoGain, "%sums ="),
        ("refuses_to_share_out_prints", Rule::Group, Refusal::Prints, "%sums ="),
        ("refuses_to_share_out_prints", Rule::Fission, Refusal::Prints, "%sums ="),
        ("refuses_a_workgroup_for_an_irregular_array", Rule::Group, Refusal::Irregular, "%out ="),
        ("refuses_to_cut_an_irregular_array", Rule::Fission, Refusal::Irregular, "%running ="),
        ("refuses_a_loop_whose_count_varies", Rule::Fission, Refusal::Varies, "%out ="),
        ("refuses_an_operator_that_mixes_columns", Rule::Interchange, Refusal::NotElementwise, "%all ="),
        ("refuses_to_tile_a_matrix_times_a_vector", Rule::Tile, Refusal::NothingShared, "%out ="),
    ] {
        let text = file(stem);
        let line = text.lines().position(|content| content.contains(line)).unwrap() as u32 + 1;
        let (_, decisions) =
            fuse_explained(text::parse_named(stem, &text).unwrap(), &options_of(&text).fusion);
        let mut found =
            decisions.iter().map(|decision| (decision.rule, decision.refusal, decision.span.line));
        assert!(found.any(|decision| decision == (rule, Some(reason), line)), "{stem} has {decisions:#?}");
    }
}

#[test]
fn remarks_are_about_the_versions_that_are_kept() {
    let (_, remarks) = remark::collect(|| optimised(&file("softmax")));
    assert_eq!(remarks.iter().filter(|remark| remark.outcome == Outcome::Versioned).count(), 1);
    let mut stored: Vec<_> =
        remarks.iter().filter(|remark| remark.cause_name() == Some("costly_readers")).collect();
    assert_eq!(stored.len(), 2, "the exponentials are stored by two versions of three: {remarks:#?}");
    let in_a_tile = &stored.remove(0).conditions;
    assert!(
        matches!(&in_a_tile[..], [only] if only.contains("at least `nest0.wide_row` (64")),
        "{in_a_tile:?}"
    );

    let (_, remarks) = remark::collect(|| optimised(&file("refuses_a_thread_for_each_column")));
    assert!(remarks.iter().all(|remark| remark.conditions.is_empty() && !remark.what.contains("one thread")));
}

#[test]
fn thresholds_are_named_after_their_nests() {
    let of = |stem| thresholds(&optimised(&file(stem)));
    assert_eq!(of("softmax"), ["nest0.many_rows=32", "nest0.long_row=65536", "nest0.wide_row=64"]);
    assert_eq!(of("softmax_on_a_gpu"), ["nest0.many_rows=256", "nest0.long_row=1024"]);
    let imperfect = of("a_product_inside_an_imperfect_nest");
    for name in ["nest0.memory_limit=134217728", "nest0.0.many_rows=64"] {
        assert!(imperfect.iter().any(|found| found == name), "{imperfect:?}");
    }
    let all = thresholds(&optimised(&format!("// options: all_versions=true\n{}", file("row_sums"))));
    assert_eq!(all, ["flat", "group"].map(|version| format!("nest0.{version}={}", i64::MAX)));
}

/// The statements after fusion of `count` softmaxes, each of the one before.
fn size_of_softmaxes(count: usize) -> usize {
    let one = file("softmax");
    let nest = &one[one.find("  %out =").unwrap()..one.find("  yield %out").unwrap()];
    let mut text = "kenaz 1 checked\nfn main(%m0: [?%r][?%n]f64) {\n".to_owned();
    for k in 0..count {
        text += &nest.replace("%m[", &format!("%m{k}[")).replace("%out", &format!("%m{}", k + 1));
    }
    write!(text, "yield %m{count} }}").unwrap();
    let mut size = 0;
    Pass::Fuse
        .run(text::parse(&text).unwrap(), &Options::default())
        .entry()
        .body
        .for_each_stmt(&mut |_| size += 1);
    size
}

#[test]
fn the_code_of_chained_nests_adds_up() {
    assert!(size_of_softmaxes(100) <= 100 * size_of_softmaxes(1));
}

#[test]
fn versions_stay_within_the_limit_on_nesting() {
    let one = file("row_sums");
    let nest = &one[one.find("  %sums =").unwrap()..one.find("  yield %sums").unwrap()];
    let depth = MAX_NESTING - 2;
    let (open, close) = ("if %on {\n".repeat(depth), "} else {}\n".repeat(depth));
    let text = format!(
        "kenaz 1 checked fn main(%m: [?%r][?%n]i64, %on: bool) {{ {open} {nest} print \"{{}}\" (%sums) {close} }}"
    );
    let fused = Pass::Fuse.run(text::parse(&text).unwrap(), &Options::default());
    assert!(fused.verify().unwrap().nesting() <= MAX_NESTING);
}

#[test]
fn random_nests_agree_with_the_interpreter_in_every_version() {
    for seed in 0..16 {
        let trial = Trial { seed, all_versions: true };
        let test = |case: &Case| {
            check_sim(case, trial)?;
            if seed < 8 {
                check_versions(case)
            } else if seed < 10 {
                check_cpu(case, trial)
            } else {
                Ok(())
            }
        };
        if let Some(counterexample) = search_among(|seed| Case::nested(seed, 3), [seed], test).next() {
            panic!("\n{counterexample}");
        }
    }
}

#[test]
fn the_manual_shows_what_the_passes_give() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/optimiser.md");
    let manual = fs::read_to_string(path).unwrap();
    let mut parts: Vec<_> = manual.split("```kir\n").map(str::to_owned).collect();
    assert!(parts.len() > 1 && parts.len() % 2 == 1, "the examples come in pairs");
    for [example, outcome] in parts[1..].as_chunks_mut().0 {
        let program = optimised(&example[..example.find("```").unwrap()]);
        outcome.replace_range(..outcome.find("```").unwrap(), &program.to_string());
    }
    let true_manual = parts.join("```kir\n");
    if env::var_os("KENAZ_BLESS").is_some() {
        fs::write(path, &true_manual).unwrap();
    } else {
        assert!(manual == true_manual, "docs/optimiser.md is out of date. KENAZ_BLESS=1 rewrites it.");
    }
}
