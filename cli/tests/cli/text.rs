//! Reading IR text: `check`, `opt` and `test`.

use kenaz::prelude::*;
use serde_json::json;

use crate::support::Folder;

#[test]
fn check_gives_the_type_of_each_program_and_goes_on_after_a_fault() {
    let folder = Folder::new();
    let scale = "scale.kir: source stage, main([][]f32, f32) -> ([]f32, f32)\n";
    assert_eq!(folder.ok("kenaz check scale.kir"), scale);
    let ended = folder.run("kenaz check missing.kir scale.kir rows.npy");
    assert_eq!((ended.status, &*ended.stdout), (1, scale));
    assert!(ended.stderr.contains("cannot read `missing.kir`"), "{ended:?}");
    assert!(ended.stderr.contains("rows.npy:1: expected text in UTF-8"), "{ended:?}");
}

#[test]
fn a_fault_has_its_place_a_caret_and_what_was_expected() {
    let folder = Folder::new();
    let pick = folder.text("pick.kir");
    folder.write("bad.kir", pick.replace("[%i]", "[%i %n]"));
    let expected = "\
error: expected `,` or `]`, found `%n`
 --> bad.kir:4:21
  |
4 |   %x = index %xs[%i %n]
  |                     ^^
";
    for command in ["check", "opt", "show", "explain", "run", "bench", "sizes", "tune -o out.json"] {
        folder.fails(&format!("kenaz {command} bad.kir"), 1, expected);
    }
    for (text, expected) in [
        ("", "expected a header such as `kenaz 1 source`, found the end of the text\n --> bad.kir:1:1"),
        ("kenaz 2 source", "expected version 1 of the format, found `2`\n --> bad.kir:1:7"),
        ("kenaz 1 source fn \"é漢\"(é", "bad.kir:1:24"),
        (pick.trim_end_matches(['}', '\n']), "found the end of the text\n --> bad.kir:5:11"),
        (&pick.replace("[?%n]", "[3]"), "(rule `functions`)\n --> bad.kir:3:1"),
        // A rule is broken in this text and in its names, whichever line of Rust it came from.
        (&pick.replace("%x = index %xs[%i]", "%x: i32 = index %xs[%xs] @ \"a.rs\":9:9"), "bad.kir:4:3"),
        (&pick.replace("%x = index %xs[%i]", "%x: i32 = index %xs[%xs]"), "error: %xs "),
    ] {
        folder.write("bad.kir", text);
        folder.fails("kenaz check bad.kir", 1, expected);
    }
}

const PASS_TEST: &str = "\
// passes: contract
// input: 3
// result: 10
// structure: mul_add=1
kenaz 1 checked
fn main(%x: f64) {
  %square = mul(%x, %x)
  %sum = add(%square, 1.0)
  yield %sum
}
";

#[test]
fn line_ends_a_byte_order_mark_and_tabs_change_nothing() {
    let folder = Folder::new();
    let outcomes = |change: fn(&str) -> String| {
        folder.write("good.kir", change(PASS_TEST));
        folder.write("bad.kir", change(&PASS_TEST.replace("%sum =", "%sum +")));
        let fault = folder.run("kenaz check bad.kir").stderr;
        // The caret is under the word, wherever a tab puts that.
        let [.., line, caret] = fault.lines().collect::<Vec<_>>()[..] else { panic!("{fault}") };
        assert_eq!(line.find('+'), caret.find('^'), "{fault}");
        (
            folder.ok("kenaz test good.kir; kenaz opt --spans - < good.kir"),
            fault.lines().take(2).collect::<String>(),
        )
    };
    let clean = outcomes(str::to_owned);
    let changes: [fn(&str) -> String; 5] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| text.replace(' ', "\t"),
        |text| text.trim_end().to_owned(),
    ];
    changes.into_iter().for_each(|change| assert_eq!(outcomes(change), clean));
}

#[test]
fn a_closure_is_saved_with_its_source_positions() {
    let folder = Folder::new();
    let (text, line) = (kenaz::ir_text(|xs: Arr1<i32>, i: Val<i64>| xs.at(i) * 2).unwrap(), line!());
    folder.write("saved.kir", text);
    assert_eq!(folder.ok("kenaz run saved.kir '[4, 5]' 1 -t interp"), "10\n");
    folder.fails("kenaz run saved.kir [] 1 -t interp", 1, &format!("{}:{line}:", file!()));
}

#[test]
fn opt_runs_the_passes_that_are_named_or_all_that_remain() {
    let folder = Folder::new();
    let checked = folder.ok("kenaz opt pick.kir --passes checks,simplify");
    assert!(checked.starts_with("kenaz 1 checked") && checked.contains("index_out_of_range"), "{checked}");
    let whole = folder.ok("kenaz opt pick.kir");
    assert!(whole.starts_with("kenaz 1 memory"));
    assert_eq!(folder.ok("kenaz opt pick.kir -p checks | kenaz opt - -o out.kir; cat out.kir"), whole);

    folder.write("fma.kir", PASS_TEST);
    assert!(folder.ok("kenaz opt fma.kir").contains("mul_add"));
    assert!(!folder.ok("kenaz opt fma.kir --option has_fma=false").contains("mul_add"));
    folder.fails("kenaz opt pick.kir --option fma=no", 2, "there is no option `fma`");
    folder.fails("kenaz opt pick.kir --passes checks,fuze", 2, "a similar value exists: 'fuse'");
    folder.fails(
        "kenaz opt pick.kir -p fuse -o new.kir",
        1,
        "`fuse` does not take a program at the source stage",
    );
    folder.fails("kenaz run out.kir [1] 0", 1, "only a source-stage program");
}

#[test]
fn test_runs_files_and_folders() {
    let folder = Folder::new();
    folder.ok("mkdir -p suite/inner empty");
    folder.write("suite/a.kir", PASS_TEST);
    folder.write("suite/notes.txt", "");
    assert_eq!(folder.ok("kenaz test suite"), "ok      suite/a.kir\n1 file passed\n");

    folder.write("suite/inner/b.kir", PASS_TEST.replace("result: 10", "result: 11"));
    let ended = folder.run("kenaz test suite");
    assert_eq!((ended.status, &*ended.stderr), (1, "error: 1 of 2 files failed\n"));
    assert!(
        ended.stdout.contains("suite/inner/b.kir:2: before the passes, expected 11, found 10.0"),
        "{ended:?}"
    );
    let report = folder.json("kenaz test suite --json || true");
    assert_eq!(
        json!([report["passed"], report["failed"], report["failures"][0]["file"]]),
        json!([1, 1, "suite/inner/b.kir"])
    );
    folder.fails("kenaz test empty", 1, "found no `.kir` file");
}
