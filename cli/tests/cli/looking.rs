//! `show`, `explain`, `devices` and `cache`.

use crate::support::{Folder, targets};

#[test]
fn show_gives_each_stage_with_no_device_and_no_c_compiler() {
    let folder = Folder::new();
    let show = "KENAZ_CC=/no/such/compiler kenaz show scale.kir";
    for (options, expected) in [
        ("", "kenaz_entry"),
        ("--stage segmented", "kenaz 1 segmented"),
        ("--tier cranelift", "brif"),
        ("--stage clif", "brif"),
        ("--stage vectorised --isa neon", "f32x4"),
        ("--target gpu", "@compute"),
        ("--stage wgsl --target webgpu", "@compute"),
        ("--list --no-optimise", "source\ninline\nchecks\n"),
    ] {
        assert!(folder.ok(&format!("{show} {options}")).contains(expected), "{options}");
    }
    assert_eq!(folder.ok("kenaz show - --html page.html < scale.kir"), "");
    assert!(folder.text("page.html").contains("%scaled = mul(%sum, %factor)"));
    folder.fails(&format!("{show} --stage wgsl --html new.html"), 2, "`wgsl`");
    folder.fails(&format!("{show} --in-place"), 1, "a call in place needs");
}

#[test]
fn explain_speaks_by_line() {
    let folder = Folder::new();
    for target in ["cpu", "gpu"] {
        let explain = format!("kenaz explain scale.kir -t {target}");
        assert!(folder.ok(&explain).contains("scale.kir:5\n"));
        let report = folder.json(&format!("{explain} --json"));
        let mut remarks = report["remarks"].as_array().unwrap().iter();
        assert!(
            remarks.any(|remark| remark["source"]["line"] == 5 && remark["outcome"] == "stored"),
            "{report}"
        );
    }
}

#[test]
fn devices_lists_what_can_be_used_and_why_the_rest_cannot() {
    let folder = Folder::new();
    let report = folder.json("KENAZ_THREADS=3 kenaz devices --json");
    let devices = report["devices"].as_array().unwrap();
    for target in ["cpu", "gpu", "sim"] {
        let is_usable = devices.iter().any(|device| device["target"] == target && device["usable"] == true);
        assert_eq!(is_usable, targets().contains(&target), "{report}");
    }
    assert_eq!(devices[0]["threads"], 3);
    assert!(
        folder.ok("KENAZ_CC=/no/such/compiler kenaz devices").contains("not usable: found no C compiler")
    );
}

#[test]
fn the_tier_is_chosen_and_told() {
    let folder = Folder::new();
    let cpu = &folder.json("KENAZ_CC=none kenaz devices --json")["devices"][0];
    assert!(cpu["tier"] == "Cranelift" && cpu["vector_bits"] == 128 && cpu["usable"] == true, "{cpu}");
    assert!(folder.ok("KENAZ_CC=none kenaz explain scale.kir -t cpu").contains("on the Cranelift tier"));
    assert!(folder.ok("KENAZ_CC=none kenaz explain scale.kir -t cpu --tier c").contains("on the C tier"));
    assert!(
        folder.ok("KENAZ_CC=/no/such/cc kenaz run pick.kir [71] 0 -t cpu --tier cranelift").contains("71")
    );
    folder.fails("kenaz run pick.kir [71] 0 --tier llvm", 2, "cranelift");
}

#[test]
fn cache_counts_and_clears_only_its_own_files() {
    let folder = Folder::new();
    let programs = || folder.json("KENAZ_CACHE=cache kenaz cache --json")["programs"].clone();
    assert_eq!(programs(), 0);
    folder.ok("KENAZ_CACHE=cache kenaz run pick.kir [1] 0; touch cache/mine.so");
    assert_eq!(programs(), 1);
    assert!(folder.ok("KENAZ_CACHE=cache kenaz cache clear").contains("cache: removed 1 program, "));
    assert_eq!(folder.ok("ls cache"), "mine.so\n");
    folder.fails("KENAZ_CACHE=pick.kir kenaz cache show", 1, "cannot read the cache");
}

#[test]
fn explain_gives_a_far_column_by_number() {
    let folder = Folder::new();
    let map = "%ys = map [%n] |%i| { yield %i }";
    folder.write(
        "far.kir",
        format!("kenaz 1 source\nfn main(%n: i64) {{{}{map} yield %ys }}", " ".repeat(70_000)),
    );
    assert!(folder.ok("kenaz explain far.kir").contains("\n  | column 700"));
}

#[test]
fn explain_knows_a_constant_that_is_updated_in_a_loop() {
    let folder = Folder::new();
    folder.write(
        "loop.kir",
        "kenaz 1 source
        fn main(%k: i64, %x: f32) {
          %r = for %k from (%x) |%i, %s| {
            %c = constant<f32> [1, 2, 3, 4]
            %u = update %c[%i] with %s
            %t = reduce(%u) from (0.0f32) |%a, %b| { %d = add(%a, %b) yield %d }
            yield %t
          }
          yield %r
        }",
    );
    let report = folder.json("kenaz explain loop.kir --json");
    let copied = report["remarks"].as_array().unwrap().iter().find(|remark| remark["outcome"] == "copied");
    assert!(
        copied.is_some_and(|copied| copied["cause"] == "constant" && copied["advice"].is_string()),
        "{report}"
    );
}

#[test]
fn a_later_stage_is_refused_with_a_hint() {
    let folder = Folder::new();
    folder.ok("kenaz opt pick.kir -o late.kir");
    for command in ["show", "explain", "run", "sizes"] {
        folder.fails(&format!("kenaz {command} late.kir"), 1, "pass the source file");
    }
}
