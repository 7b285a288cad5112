//! The HTML page.

mod browser;
mod harris;

use std::fs;
use std::path::Path;

use kenaz::ir::text::{parse, parse_named};
use kenaz::prelude::*;
use kenaz::{GpuTarget, Inspection, Isa, inspect, inspect_program};
use serde_json::{Value, json};

use self::browser::Browser;
use self::harris::harris;

type Outcome = Result<(), kenaz::Error>;

const MARKUP: &str = "</script><img src=x onerror=\"document.title='broken'\"><!-- &amp; {data} \u{2028}漢";

fn avx2() -> Target {
    Target::cpu().isa(Isa::Avx2)
}

fn machines() -> [Target; 2] {
    [avx2(), Target::described_gpu(GpuTarget::WEBGPU)]
}

/// The data that the page's scripts get.
fn data(inspection: &Inspection) -> Value {
    let html = inspection.html();
    let (_, rest) = html.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

/// A program with markup in the name of its file, in that of a function and in a message.
fn with_markup() -> Inspection {
    let text = format!(
        "kenaz 1 source\r\nhost fn {MARKUP:?}(%x: bool) {{\r\n\tcheck %x else assertion {:?} ()\r\n\tyield %x\r\n}}\r\n\
         fn main(%b: bool) {{ // {MARKUP}\r\n  %c = call {MARKUP:?}(%b)\r\n  yield %c\r\n}}",
        MARKUP.replace(['{', '}'], "")
    );
    inspect_program(&avx2(), parse_named(MARKUP, &text).unwrap()).unwrap().with_source(MARKUP, text)
}

/// Everything shares one browser, which is slow to start.
#[test]
fn the_page_works_in_a_browser() -> Outcome {
    let Some(mut browser) = Browser::start() else { return Ok(()) };
    for (target, code) in machines().iter().zip(["c", "wgsl"]) {
        follows_the_pointer(&mut browser, &inspect(target, harris)?, code);
    }
    folds_and_shows_stages(&mut browser);
    has_two_themes(&mut browser);
    assert_eq!(browser.complaints(), [] as [&Value; 0]);

    shows_a_profile(&mut browser)?;

    browser.open(&with_markup().html());
    assert_eq!(browser.texts("#files .title"), [MARKUP]);
    assert!(browser.texts("#files .text").contains(&format!("fn main(%b: bool) {{ // {MARKUP}")));
    assert!(browser.texts(".node .label").contains(&format!("call {MARKUP}")));
    assert_eq!(browser.evaluate("[document.images.length, document.scripts.length]"), json!([0, 2]));
    assert_eq!(browser.complaints(), [] as [&Value; 0]);

    browser.open(
        &inspect_program(&avx2(), parse("kenaz 1 source fn f(%x: f32) { %y = sqrt(%x) yield %y }").unwrap())?
            .html(),
    );
    assert!(browser.texts("#files .note")[0].contains("not found"));
    browser.point_at("#files .row.live");
    assert!(browser.texts("[data-name=c] .row.lit").concat().contains("sqrt"));
    assert_eq!(browser.complaints(), [] as [&Value; 0]);
    Ok(())
}

fn follows_the_pointer(browser: &mut Browser, harris: &Inspection, code: &str) {
    // It is kept for people to look at.
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("harris-{code}.html")), harris.html())
        .unwrap();
    browser.open(&harris.html());
    assert_eq!(browser.texts(".lit"), [""; 0]);

    let line =
        include_str!("harris.rs").lines().position(|line| line.contains("let trace")).unwrap() as u32 + 1;
    browser.point_at(&format!("#files .row[data-line='{line}']"));
    let listing = &harris.stage(code).unwrap().listing;
    let lines: Vec<_> = listing.lines().enumerate().filter(|(_, (_, span))| span.line == line).collect();
    let kernels =
        listing.kernels().iter().filter(|(_, range)| lines.iter().any(|(at, _)| range.contains(at)));
    let kernels: Vec<_> = kernels.map(|(name, _)| name.as_str()).collect();
    assert!(!kernels.is_empty());
    assert_eq!(browser.texts(".kernel.lit .label"), kernels);
    let lines: Vec<_> = lines.iter().map(|(_, (text, _))| *text).collect();
    assert_eq!(browser.texts(&format!("[data-name={code}] .row.lit .text")), lines);
    assert!(browser.texts("[data-name=explain] .lit").concat().contains("fused"));

    // A click holds the light, so that the mouse can reach what the line became, and go back from there.
    browser.click(&format!("#files .row[data-line='{line}']"));
    browser.click(&format!("[data-name={code}] .row.lit"));
    assert_eq!(browser.texts("#files .row.lit .gutter"), [line.to_string()]);
    assert!(!browser.texts("[data-name=memory] .row.lit").is_empty());
    browser.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": "Escape" }));
    assert_eq!(browser.texts(".lit"), [""; 0]);
    assert_eq!(browser.complaints(), [] as [&Value; 0]);
}

fn folds_and_shows_stages(browser: &mut Browser) {
    assert_eq!(browser.texts("#files .row[hidden]"), [""; 0]);
    browser.click("#files button.fold");
    assert!(browser.texts("#files .row[hidden]").concat().contains("let trace"));

    assert_eq!(browser.texts("[data-name=source]"), [""; 0]);
    browser.click("#pipeline button");
    assert!(browser.texts("[data-name=source] .marked").contains(&"map".to_owned()));
}

fn has_two_themes(browser: &mut Browser) {
    let background =
        |browser: &mut Browser| browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let [light, dark] = ["light", "dark"].map(|scheme| {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        browser.call("Emulation.setEmulatedMedia", json!({ "features": features }));
        background(browser)
    });
    assert_ne!(light, dark);
    browser.click("#theme");
    assert_eq!(background(browser), light);
}

fn shows_a_profile(browser: &mut Browser) -> Outcome {
    let normalise = |xs: Arr1<f32>| {
        let total = xs.sum();
        xs / total
    };
    let function = compile_for(&Target::sim(), normalise)?;
    let (result, profile) = kenaz::profile(|| function.call(&[1.0, 3.0]));
    assert_eq!(result?, [0.25, 0.75]);
    browser.open(&inspect(&Target::sim(), normalise)?.html_with(&profile));
    let names: Vec<_> = profile.kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    assert_eq!(browser.texts("[data-name=profile] td:first-child"), names);
    browser.point_at("[data-name=profile] tr:last-child td");
    assert_eq!(browser.texts(".kernel.lit .label"), names[names.len() - 1..]);
    assert!(browser.texts("#files .row.lit").concat().contains("xs / total"));
    assert_eq!(browser.complaints(), [] as [&Value; 0]);
    Ok(())
}

#[test]
fn names_and_source_never_become_markup() {
    let inspection = with_markup();
    let html = inspection.html();
    assert!(!html.contains("<img") && !html.contains("<!--"));
    assert_eq!(html.matches("</script>").count(), 2);
    assert_eq!(data(&inspection)["files"][0]["name"], MARKUP);
}

#[test]
fn only_source_code_is_read_into_the_page() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    for (name, is_read) in [("program.kir", true), ("program.rs", true), ("diary.txt", false)] {
        let path = folder.path().join(name);
        fs::write(&path, b"first \xff line").unwrap();
        let text = format!(
            "kenaz 1 source fn f(%x: f32) {{ %y = neg(%x) @ {path:?}:1:1 %z = abs(%y) @ {path:?}:99:900 yield %z }}"
        );
        let inspection = inspect_program(&avx2(), parse(&text).unwrap())?;
        assert_eq!(inspection.html().contains("first \u{fffd} line"), is_read, "{name}");
    }
    Ok(())
}

#[test]
fn the_graph_links_kernels_through_their_buffers() -> Outcome {
    for target in machines() {
        let graph = &data(&inspect(&target, |xs: Arr1<f32>, unused: Arr1<f32>, ys: Arr1<f32>| {
            let _ = unused;
            let total = xs.sum();
            ys.map(|y| y / total)
        })?)["graph"];
        let buffers = |task: &Value, key: &str| -> Vec<_> {
            task[key].as_array().unwrap().iter().map(|buffer| buffer.as_u64().unwrap() as usize).collect()
        };
        let roles = |list: Vec<usize>| {
            format!("{:?}", list.into_iter().map(|at| &graph["buffers"][at]["roles"]).collect::<Vec<_>>())
        };
        let tasks = graph["tasks"].as_array().unwrap();
        let [.., before, last] = &tasks[..] else { panic!("{graph}") };
        assert!(roles(buffers(&tasks[0], "reads")).contains("argument 0"), "{graph}");
        let read = roles(buffers(last, "reads"));
        assert!(read.contains("argument 2") && !read.contains("argument 0"), "{graph}");
        assert!(roles(buffers(last, "writes")).contains("result 0"), "{graph}");
        let inputs = [buffers(last, "reads"), buffers(last, "scalars")].concat();
        assert!(buffers(before, "writes").iter().any(|total| inputs.contains(total)), "{graph}");
    }
    Ok(())
}
