//! What holds for every command.

use std::io;

use crate::support::{Ended, Folder};

#[test]
fn every_command_has_examples_and_completes() {
    let folder = Folder::new();
    let help = folder.ok("kenaz --help");
    let commands =
        help.split_once("Commands:\n").unwrap().1.lines().map_while(|line| line.split_whitespace().next());
    let commands: Vec<_> = commands.filter(|&command| command != "help").collect();
    assert_eq!(commands.len(), 12);
    let scripts = ["bash", "zsh", "fish"].map(|shell| folder.ok(&format!("kenaz completions {shell}")));
    for command in commands {
        let help = folder.ok(&format!("kenaz {command} --help"));
        assert!(help.split_once("Examples:").unwrap().1.contains(&format!("kenaz {command}")));
        assert!(scripts.iter().all(|script| script.contains(command)));
    }
    assert_eq!(folder.ok("kenaz --version"), format!("kenaz {}\n", env!("CARGO_PKG_VERSION")));
    folder.fails("kenaz", 2, "Usage:");
    folder.fails("kenaz chek", 2, "'check'");
    folder.fails("KENAZ_TARGET=tpu kenaz run pick.kir [1] 0", 1, "KENAZ_TARGET is \"tpu\"");
    folder.fails("KENAZ_TARGET=webgpu kenaz run pick.kir [1] 0", 1, "KENAZ_TARGET is \"webgpu\"");
}

#[test]
fn no_color_is_honoured() {
    let folder = Folder::new();
    for line in ["kenaz check make.py", "kenaz test pick.kir", "kenaz --help"] {
        let has_colour = |settings| {
            let Ended { stdout, stderr, .. } = folder.run(&format!("{settings} {line}"));
            (stdout + &stderr).contains('\x1b')
        };
        assert_eq!(
            ["", "CLICOLOR_FORCE=1", "CLICOLOR_FORCE=1 NO_COLOR=1"].map(has_colour),
            [false, true, false]
        );
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let folder = Folder::new();
    for line in
        ["check pick.kir", "opt pick.kir", "run -t interp pick.kir [1] 0", "completions bash", "--help"]
    {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let ended: Ended = folder.command(&format!("kenaz {line}")).stdout(writer).output().unwrap().into();
        assert_eq!((ended.status, &*ended.stderr), (0, ""), "{line}");
    }
}

#[test]
fn a_failed_command_leaves_its_outputs_as_they_were() {
    let folder = Folder::new();
    folder.write("old.npy", "old");
    folder.ok("mkdir folder");
    let run = "kenaz run -t interp scale.kir rows.npy 1 -o old.npy";
    folder.fails(run, 2, "the program has 2 results, and `--output` names 1 file");
    folder.fails(&format!("{run} -o missing/b.npy"), 1, "cannot write `missing/b.npy`");
    folder.fails(&format!("{run} -o folder"), 1, "cannot write `folder`");
    folder.fails(&format!("{run} -o old.npy"), 2, "`old.npy` is named for two outputs");
    folder.fails(&format!("{run} -o ./old.npy"), 2, "`./old.npy` is named for two outputs");
    let run_anew = "kenaz run -t interp scale.kir rows.npy 1 -o new.npy";
    folder.fails(&format!("{run_anew} -o folder/../new.npy"), 2, "is named for two outputs");
    for path in ["other/", "other/.", "old.npy/"] {
        folder.fails(&format!("{run_anew} -o {path}"), 1, &format!("cannot write `{path}`"));
    }
    // The first output is complete by the time that the second fails.
    if cfg!(target_os = "linux") {
        folder.fails(&format!("{run} -o /dev/full"), 1, "cannot write `/dev/full`");
    }
    assert_eq!(folder.text("old.npy"), "old");

    folder.ok("ln -s old.npy link.npy; kenaz run -t interp scale.kir rows.npy 1 -o /dev/null -o link.npy");
    assert!(folder.path("link.npy").is_symlink() && folder.read("old.npy").starts_with(b"\x93NUMPY"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_standard_output_fails_a_command_before_it_saves() {
    let folder = Folder::new();
    folder.write("good.kir", format!("// passes: simplify\n{}", folder.text("pick.kir")));
    for line in [
        "run -t interp scale.kir rows.npy 1 -o new.npy -o -",
        "show pick.kir --html new.html --stage source",
        "bench pick.kir [1] 0 -t sim --runs 1 --trace new.json",
        "tune pick.kir [1] 0 -t sim --budget 0 -o new.json",
        "test good.kir",
    ] {
        folder.fails(&format!("kenaz {line} > /dev/full"), 1, "cannot write to standard output");
    }
}

#[test]
fn a_closed_pipe_does_not_keep_files_from_being_saved() {
    let folder = Folder::new();
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let mut command = folder.command("kenaz run -t interp scale.kir rows.npy 1 -o - -o new.npy");
    assert!(command.stdout(writer).status().unwrap().success() && folder.path("new.npy").exists());
}

#[test]
fn an_open_descriptor_is_added_to() {
    let folder = Folder::new();
    let program = folder.ok("kenaz opt pick.kir");
    for output in ["/dev/stdout >> log", "/dev/stderr 2>> log", "/dev/fd/3 3>> log"] {
        folder.ok(&format!("echo first > log; kenaz opt pick.kir -o {output}"));
        assert_eq!(folder.text("log"), format!("first\n{program}"), "{output}");
    }
}

#[test]
fn a_file_has_a_standard_stream_to_itself() {
    let folder = Folder::new();
    let call = "pick.kir [1] 0 -t sim";
    assert!(folder.json(&format!("kenaz bench {call} --runs 1 --trace -"))["traceEvents"].is_array());
    folder.fails(&format!("kenaz bench {call} --trace - --html -"), 2, "cannot share standard output");
    folder.fails("kenaz show pick.kir --html - --stage source", 2, "cannot share standard output");

    folder.ok(&format!("kenaz tune {call} --budget 0 -o - > sizes.json"));
    folder.ok(&format!("kenaz bench {call} --runs 1 --html page.html --tuning - < sizes.json"));
    folder.fails("kenaz sizes scale.kir -t sim --tuning - < sizes.json", 1, "is for the program");
}
