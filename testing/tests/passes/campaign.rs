//! The command `random-programs`: a sample of its campaign, and that it notices each kind of fault.

use std::io::{Seek, Write};
use std::process::Command;

use kenaz_testing::random::{Case, Family, check_sim};

fn command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_random-programs"));
    command.args(args.split(' '));
    command
}

/// The exit status and all that was written.
fn run(command: &mut Command, input: &str) -> (i32, String) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let output = command.stdin(file).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_sample_of_each_part_of_the_campaign_passes() {
    let (status, text) = run(&mut command("campaign 0.05"), "");
    assert!(status == 0 && text.contains("0 of 10 seeds failed"), "{text}");
    // Written directly, since the harness hides what a passing test prints.
    for (part, outcome) in
        text.lines().zip(text.lines().skip(1)).filter(|(_, next)| next.starts_with("skipped"))
    {
        writeln!(std::io::stderr(), "random-programs {part}: {outcome}").unwrap();
    }
}

#[test]
fn the_command_searches_and_refuses_bad_arguments() {
    let run = |args| run(&mut command(args), "");
    for search in ["passes 1..3 2", "survey stencils sim 1..3 1", "lying nests sim 1..3 1"] {
        assert_eq!(run(search), (0, "0 of 2 seeds failed\n".to_owned()));
    }
    assert_eq!(Case::from_file(&run("show 1 3").1).unwrap().inputs, Case::generate(1, 3).inputs);
    for bad in ["passes", "passes 3", "cpu 1..x", "tpu 1..2", "show 1 -1", "campaign 0", "survey", "lying"] {
        let (status, text) = run(bad);
        assert!(status == 2 && text.starts_with("usage:"), "{bad}: {text}");
    }
    let (status, text) = run("replay sim 1");
    assert!(status == 2 && text.starts_with("cannot read the case"), "{text}");
}

/// Each fault is planted by a C compiler that redefines the call for a block.
#[test]
#[cfg(target_os = "linux")]
fn overruns_crashes_and_hangs_are_reported() {
    use std::os::unix::fs::PermissionsExt;
    use std::{env, fs};

    const SQUARES: &str = "// input: 3
        kenaz 1 source
        fn main(%n: i64) {
          %squares = map [%n] |%i| { %square = mul(%i, %i)  yield %square }
          yield %squares
        }";
    let faults = [
        // Three elements in 21 bytes, which is well within a block's usual padding.
        ("sanitised", "7", "a sanitiser reports: "),
        ("sanitised", "(bytes << (site | 32))", "a sanitiser reports: "),
        ("quick-c", "(__builtin_trap(), bytes)", "the case crashes: "),
        ("quick-c", "({ for (;;); bytes; })", "the case hangs: "),
    ];
    let path = env::var("PATH").unwrap();
    for (mode, bytes, report) in faults {
        let folder = tempfile::tempdir().unwrap();
        let define = format!(
            "allocate(context, site, shape, rank, bytes, zeroed, result)=\
            allocate(context, site, shape, rank, {bytes}, zeroed, -1)"
        );
        for name in ["cc", "gcc", "clang"] {
            let script = folder.path().join(name);
            fs::write(&script, format!("#!/bin/sh\nPATH='{path}' exec {name} \"$@\" '-D{define}'\n"))
                .unwrap();
            fs::set_permissions(script, fs::Permissions::from_mode(0o700)).unwrap();
        }
        let mut replay = command(&format!("replay {mode} 0"));
        replay.env("PATH", format!("{}:{path}", folder.path().display()));
        replay.envs(report.contains("hangs").then_some(("KENAZ_TEST_PATIENCE", "1")));
        match run(&mut replay, SQUARES) {
            (2, why) if env::var_os("CI").is_none() => {
                writeln!(std::io::stderr(), "random-programs {mode}: skipped: {why}").unwrap();
            }
            (status, text) => assert!(status == 1 && text.starts_with(report), "{bytes}: {text}"),
        }
    }
}

#[test]
fn lies_change_results() {
    let differs = |family: Family, seed| {
        let found = check_sim(&family.lying_case(seed, 3), seed).err();
        found.inspect(|found| assert!(found.may_come_of_a_lie(), "seed {seed}: {found}")).is_some()
    };
    assert!((0..40).any(|seed| differs(Family::Nests, seed)));
}
