//! The printer, the parser and the verifier, on random programs at every stage.

use kenaz_ir::interpret::{self, Error};
use kenaz_ir::text::{PrintOptions, parse, print};
use kenaz_ir::{Op, Program, Stage};
use kenaz_passes::{Options, Pass};
use kenaz_testing::random::Case;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rustc_hash::FxHashMap;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn parsing_undoes_printing(seed: u64) {
        for program in stages(Case::generate(seed, 8).program) {
            for (width, spans) in [(0, true), (30, false), (100, true), (usize::MAX, false)] {
                let options = PrintOptions::default().with_width(width).with_spans(spans);
                let text = print(&program, &options);
                let again = parse(&text).unwrap();
                again.verify().unwrap();
                prop_assert_eq!(print(&again, &options), text);
                if spans {
                    prop_assert_eq!(contents(&again), contents(&program));
                }
            }
        }
    }

    #[test]
    fn no_line_is_too_wide_if_it_could_break(seed: u64, width in 20..120_usize) {
        let text = print(&Case::generate(seed, 8).program, &PrintOptions::default().with_width(width));
        for line in text.lines().filter(|line| line.len() > width && !line.contains('"')) {
            // A binder with its `=`, and a depth, are single words to the printer.
            let word = line.trim().trim_end_matches(" =").replace(": ", "").replace("-> ", "").replace("depth ", "");
            prop_assert!(!word.contains(' '), "{line}");
        }
    }

    #[test]
    fn damaged_text_is_refused_or_read_without_a_panic(seed: u64, edits in vec(any::<[Index; 3]>(), 25)) {
        for program in stages(Case::generate(seed, 3).program) {
            let text = print(&program, &PrintOptions::default().with_width(100).with_spans(seed.is_multiple_of(2)));
            for [place, other, kind] in &edits {
                let mut pieces: Vec<_> = text.split_inclusive([' ', '(', '[', '"']).collect();
                let (place, other) = (place.index(pieces.len()), other.index(pieces.len()));
                match kind.index(5) {
                    0 => pieces.truncate(place),
                    1 => pieces[place] = "",
                    2 => pieces[place] = "\\é\u{0}",
                    3 => pieces[place] = pieces[other],
                    _ => pieces.swap(place, other),
                }
                match parse(&pieces.concat()) {
                    Ok(damaged) => _ = (damaged.verify(), damaged.to_string()),
                    Err(error) => prop_assert!(error.line as usize <= 2 * text.lines().count()),
                }
            }
        }
    }

    /// The interpreter compares every array with the sizes in its type, so it shows whether the
    /// verifier lets through a program that could read out of bounds.
    #[test]
    fn a_source_program_that_verifies_has_true_sizes(seed: u64, edits in vec(any::<[Index; 2]>(), 100)) {
        let Case { program, inputs } = Case::generate(seed, 4);
        let text = program.to_string();
        let mentions: Vec<_> = text.match_indices('%').map(|(start, _)| start + 1).collect();
        let number_at = |start: usize| start..start + text[start..].find(|c: char| !c.is_ascii_digit()).unwrap();
        for [place, other] in edits.iter().filter(|_| !mentions.is_empty()) {
            // Replaces a variable by one that is mentioned a little earlier.
            let place = place.index(mentions.len());
            let other = place.saturating_sub(other.index(30));
            let mut edited = text.clone();
            edited.replace_range(number_at(mentions[place]), &text[number_at(mentions[other])]);
            let Ok(edited) = parse(&edited) else { continue };
            let Ok(verified) = edited.verify() else { continue };
            let mut discard = |_: &str| {};
            let mut options = interpret::Options::default();
            options.print = Some(&mut discard);
            options.steps = Some(100_000);
            let outcome = interpret::run_with(verified, &inputs, options);
            prop_assert!(matches!(outcome, Ok(_) | Err(Error::Failed(_) | Error::OutOfSteps)), "{outcome:?}\n{edited}");
        }
    }
}

#[test]
fn the_list_of_names_covers_every_operation() {
    for program in (0..20).flat_map(|seed| stages(Case::generate(seed, 8).program)) {
        let mut is_unlisted = |op: &Op| !matches!(op, Op::Scalar(..)) && !Op::NAMES.contains(&op.name());
        let mut stmts = program.functions.iter().flat_map(|function| &function.body.stmts);
        assert!(!stmts.any(|stmt| stmt.op.any(&mut is_unlisted)), "{program}");
    }
}

/// The program as it first is at each stage of the pipeline.
fn stages(mut program: Program) -> Vec<Program> {
    let options = Options::default();
    let mut stages = vec![program.clone()];
    for pass in Pass::pipeline(&options) {
        let before = program.stage;
        program = pass.run(program, &options);
        stages.extend((program.stage != before).then(|| program.clone()));
    }
    assert_eq!(stages.len(), Stage::ALL.len());
    stages
}

/// Every field of a program, with variables renumbered. It does not rely on the printer, so it
/// shows what that leaves out.
fn contents(program: &Program) -> String {
    let Program { stage, vars, functions } = program;
    let mut raw = format!("{stage:?} {functions:?}");
    for function in functions {
        function
            .body
            .for_each_binder(vars, &mut |var| raw += &format!("{:?} {:?}", vars[var], vars.given_shape(var)));
    }
    let mut numbers = FxHashMap::default();
    let renumber = |piece: &str| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let next = numbers.len();
        format!("%{}{rest}", numbers.entry(piece[..piece.len() - rest.len()].to_owned()).or_insert(next))
    };
    raw.split('%').map(renumber).collect()
}
