//! The commands that the manual shows.

use crate::support::Folder;

/// In a `console` block, a line after `$ ` is run. What follows it must be its output, where `...`
/// stands for any lines. A `kir` block that starts with the name of a file is saved first.
fn run_examples(page: &str) -> usize {
    let (folder, mut count) = (Folder::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        if let Some(text) = block.strip_prefix("kir\n") {
            let name = text
                .lines()
                .next()
                .and_then(|line| line.strip_prefix("// "))
                .filter(|name| name.ends_with(".kir"));
            name.iter().for_each(|name| folder.write(name, text));
        }
        for example in block.strip_prefix("console").into_iter().flat_map(|block| block.split("\n$ ").skip(1))
        {
            let (line, expected) = example.split_once('\n').unwrap_or((example, ""));
            let ended = folder.run(line);
            assert_eq!(ended.status != 0, expected.starts_with("error"), "{line}\n{ended:?}");
            let output = ended.stdout + &ended.stderr;
            if expected.contains("...") {
                let is_shown = |shown: &str| output.lines().any(|line| line == shown);
                assert!(expected.lines().all(|shown| shown == "..." || is_shown(shown)), "{line}\n{output}");
            } else {
                assert_eq!(output.trim_end(), expected.trim_end(), "{line}");
            }
            count += 1;
        }
    }
    count
}

#[test]
fn the_examples_give_what_they_show() {
    assert!(run_examples(include_str!("../../../docs/tools.md")) >= 8);
    assert!(run_examples(include_str!("../../../docs/ir.md")) >= 2);
}
