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
    // The first output is complete by the time that the second fails.
    if cfg!(target_os = "linux") {
        folder.fails(&format!("{run} -o /dev/full"), 1, "cannot write `/dev/full`");
    }
    assert_eq!(folder.text("old.npy"), "old");

    folder.ok("ln -s old.npy link.npy; kenaz run -t interp scale.kir rows.npy 1 -o /dev/null -o link.npy");
    assert!(folder.path("link.npy").is_symlink() && folder.read("old.npy").starts_with(b"\x93NUMPY"));
}
