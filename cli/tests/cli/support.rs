//! Running the command in a folder of its own.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

/// A working directory with a copy of `tests/data`.
pub(crate) struct Folder(TempDir);

/// How a command ended.
#[derive(Debug, PartialEq)]
pub(crate) struct Ended {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Folder {
    pub(crate) fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data")).unwrap().flatten()
        {
            fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        }
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub(crate) fn names(&self) -> Vec<PathBuf> {
        let mut names: Vec<_> = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path()).collect();
        names.sort();
        names
    }

    /// A line for the shell, in which `kenaz` is the command under test.
    pub(crate) fn command(&self, line: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_kenaz")).parent().unwrap();
        let mut command = Command::new("sh");
        command.args(["-ec", line]).current_dir(&self.0).stdin(Stdio::null());
        command.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()));
        command.env("KENAZ_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("kenaz-cache"));
        for name in ["KENAZ_TARGET", "KENAZ_TUNING", "NO_COLOR", "CLICOLOR_FORCE"] {
            command.env_remove(name);
        }
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ended {
        self.command(line).output().unwrap().into()
    }

    /// The output of a line that succeeds.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        let Ended { status, stdout, stderr } = self.run(line);
        assert_eq!(status, 0, "{line}\n{stdout}{stderr}");
        stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(line)).unwrap()
    }

    /// Tests that a line ends with a status and a message, prints nothing else, and leaves no file.
    #[track_caller]
    pub(crate) fn fails(&self, line: &str, expected_status: i32, message: &str) {
        let before = self.names();
        let Ended { status, stdout, stderr } = self.run(line);
        assert!(stderr.contains(message), "{line}\nlacks: {message}\n{stderr}");
        assert_eq!((status, &*stdout), (expected_status, ""), "{line}\n{stderr}");
        assert_eq!(self.names(), before, "{line}");
    }
}

impl From<Output> for Ended {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: status.code().unwrap(), stdout: text(stdout), stderr: text(stderr) }
    }
}

/// The targets that compile. With `CI` set, a build that can use a GPU must find one.
pub(crate) fn targets() -> &'static [&'static str] {
    static HAS_GPU: LazyLock<bool> = LazyLock::new(|| {
        let found =
            kenaz::Target::gpu().inspect_err(|error| say_skipped(&format!("commands on a GPU: {error}")));
        assert!(found.is_ok() || !cfg!(feature = "gpu") || env::var_os("CI").is_none(), "CI is set");
        found.is_ok()
    });
    &["cpu", "sim", "gpu"][..2 + usize::from(*HAS_GPU)]
}

/// Writes past the test harness, which hides the output of a test that passes.
pub(crate) fn say_skipped(what: &str) {
    _ = writeln!(io::stderr(), "skipping {what}");
}
