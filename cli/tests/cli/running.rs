//! `run`, `bench`, `sizes` and `tune`.

use kenaz::prelude::{Val, for_loop, iota};
use serde_json::{Value, json};

use crate::npy::contents;
use crate::support::{Folder, targets};

#[test]
fn run_prints_and_saves_results_on_each_target() {
    let folder = Folder::new();
    for target in targets().iter().chain(&["interp"]) {
        let run = format!("kenaz run -t {target}");
        assert_eq!(
            folder.ok(&format!("{run} scale.kir '[[1, 2], [3, 4]]' -2.5e-1")),
            "[-0.75, -1.75]\n-2.5\n"
        );
        assert_eq!(folder.ok(&format!("{run} scale.kir rows.npy half.npy -o a.npy -o b.npy")), "");
        assert_eq!(contents(&folder.read("a.npy")), contents(&folder.read("scaled.npy")));
        assert_eq!(contents(&folder.read("b.npy")), contents(&folder.read("total.npy")));
        let failure = "error: index -1 is out of range for length 2\n --> pick.kir:4:3\n";
        folder.fails(&format!("{run} pick.kir '[7, 8]' -1 -o c.npy"), 1, failure);
    }
}

#[test]
fn run_stops_at_a_time_limit_and_at_a_memory_budget() {
    let folder = Folder::new();
    let text = kenaz::ir_text(|n: Val<i64>, size: Val<i64>| iota(size) + for_loop(n, n, |_, x| x * x + 3));
    folder.write("long.kir", text.unwrap());
    for target in targets().iter().chain(&["interp"]) {
        let run = format!("kenaz run -t {target} --memory-budget 1K long.kir");
        assert_eq!(folder.ok(&format!("{run} 1 2 --time-limit 1h")), "[4, 5]\n");
        folder.fails(&format!("{run} 1000000000000000 2 --time-limit 20ms"), 1, "it ran past `--time-limit`");
        folder.fails(
            &format!("{run} 1 129"),
            1,
            "needs 1032 bytes beside the 0 in use, and the memory budget is 1024",
        );
    }
    folder.fails("kenaz run long.kir 1 2 --memory-budget much", 2, "expected a number of bytes");
    folder.fails("kenaz run long.kir 1 2 --time-limit soon", 2, "expected a time");
}

#[test]
fn literals_are_checked_and_results_read_back() {
    let folder = Folder::new();
    let run = "KENAZ_TARGET=interp kenaz run scale.kir";
    assert_eq!(folder.ok(&format!("{run} [] 1")), "[]\n0.0\n");
    assert_eq!(folder.ok(&format!("echo '[[2]]' | {run} - -inf")), "[-inf]\n-inf\n");
    let results = &folder.json(&format!("{run} '[[0.1], [nan]]' 1 --json"))["results"];
    assert_eq!(results[0]["elements"], json!([0.1, "NaN"]));
    folder.fails(&format!("{run} [[1]]"), 2, "the program takes 2 arguments ([][]f32, f32), and got 1");
    folder.fails(
        &format!("{run} '[[1], [2, 3]]' 1"),
        1,
        "argument 1 must be [][]f32: expected a row of length 1",
    );
    folder.fails(
        &format!("{run} [[1]] one"),
        1,
        "expected a value of type f32, found `one`\n --> <argument 2>:1:1",
    );
    folder.fails("kenaz run - - 1 < scale.kir", 2, "only one file can be `-`");
}

#[test]
fn bench_times_profiles_and_traces_on_each_target() {
    let folder = Folder::new();
    for target in targets() {
        let bench = format!("kenaz bench scale.kir rows.npy 2 -t {target} --runs 3 --profile");
        let report = folder.json(&format!("{bench} --json --trace trace.json --html page.html"));
        let time = |name: &str| report[name].as_f64().unwrap();
        assert!(
            report["runs"] == 3 && time("min") <= time("median") && time("median") <= time("max"),
            "{report}"
        );

        let kernels = report["profile"]["kernels"].as_array().unwrap();
        assert!(kernels.iter().any(|kernel| kernel["bytes"].as_u64() >= Some(24)), "{report}");
        assert!(kernels.iter().all(|kernel| kernel["source"]["file"] == "scale.kir"), "{report}");
        let trace: Value = serde_json::from_str(&folder.text("trace.json")).unwrap();
        let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
        let names: Vec<_> = slices
            .filter(|slice| slice["ts"].is_number() && slice["dur"].is_number())
            .map(|slice| &slice["name"])
            .collect();
        assert_eq!(
            names,
            kernels.iter().map(|kernel| &kernel["name"]).chain([&json!("call")]).collect::<Vec<_>>()
        );
        assert!(folder.text("page.html").starts_with("<!doctype html>"));

        let table = folder.ok(&bench);
        assert!(
            table.starts_with("3 runs: min ")
                && table.contains("\nscale.kir:")
                && table.contains("peak memory"),
            "{table}"
        );
    }
    assert!(folder.json("kenaz bench pick.kir [1] 0 -t interp --time 0s --json")["runs"] == 3);
    folder.fails("kenaz bench pick.kir [1] 1 --trace new.json", 1, "index 1 is out of range");
    folder.fails("kenaz bench pick.kir [1] 0 -t interp --profile", 2, "the interpreter has no profile");
    folder.fails("kenaz bench pick.kir [1] 0 --runs 0", 2, "--runs");
}

#[test]
fn tune_saves_sizes_that_the_other_commands_load_on_each_target() {
    let folder = Folder::new();
    for target in targets() {
        let samples = "--sample rows.npy 1 --sample [[1]] -2";
        let report = folder
            .json(&format!("kenaz tune scale.kir {samples} -t {target} --budget 200ms -o sizes.json --json"));
        assert_eq!(
            (report["after"].as_array().unwrap().len(), &report["rejected"]),
            (2, &json!([])),
            "{report}"
        );

        let listed = folder.json(&format!("kenaz sizes scale.kir -t {target} --tuning sizes.json --json"));
        let listed = listed["sizes"].as_array().unwrap().iter();
        let listed: Value =
            listed.map(|size| (size["name"].as_str().unwrap(), size["value"].clone())).collect();
        assert_eq!(listed, report["sizes"]);
        let run = format!("KENAZ_TUNING=sizes.json kenaz run -t {target}");
        assert_eq!(folder.ok(&format!("{run} scale.kir rows.npy 2")), "[12.0, 30.0]\n42.0\n");

        let refusal = "the tuning file `sizes.json` is for the program `main at scale.kir:5`";
        folder.fails(&format!("{run} pick.kir [1] 0"), 1, refusal);
        folder.fails(
            "kenaz run -t interp --tuning sizes.json scale.kir [] 1",
            1,
            "`sizes.json` is for the device `",
        );
    }
    let report =
        folder.ok("kenaz tune scale.kir rows.npy 1 -t sim --budget 0 --size group_size=3 -o sizes.json");
    assert!(
        report.contains("the budget ran out") && folder.text("sizes.json").contains("\"group_size\": 3"),
        "{report}"
    );
    folder.fails("kenaz tune pick.kir [1] 5 -t sim -o new.json", 1, "index 5 is out of range");
    folder.fails("kenaz tune pick.kir [1] 0 --budget soon -o new.json", 2, "expected a time such as");
    folder.fails("kenaz sizes scale.kir -t sim --size grope=1", 1, "no size named `grope`");
    folder.fails("kenaz sizes scale.kir -t sim --size group_size=max", 1, "choose from 1 to");
}
