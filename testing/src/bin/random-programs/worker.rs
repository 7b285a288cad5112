//! Tests cases in a child process, so that one which crashes or hangs is a failure like any other.
//!
//! The child lives until a case ends it. A request is a seed and a case, which is empty for the seed's
//! own. An answer is the parts of a mismatch, which are empty if there is none. Each part is sent as
//! its length on a line, and then its text.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, panic, thread};

use kenaz_testing::random::{Case, Mismatch, Native};
use tempfile::NamedTempFile;

use crate::hunt::{Hunt, Mode, address_sanitiser};

/// The first argument of a child.
pub(crate) const COMMAND: &str = "serve";
/// The culprit of a case that does not end.
pub(crate) const HANG: &str = "the case hangs";

/// The seconds of CPU time after which a case is taken to be endless, unless `KENAZ_TEST_PATIENCE` says.
const PATIENCE: u64 = 60;
/// A case that only waits gets this many times as long.
const WAITING_FACTOR: u64 = 10;

pub(crate) struct Worker {
    hunt: Hunt,
    patience: u64,
    /// What the child has written to its standard error.
    log: NamedTempFile,
    process: Option<Process>,
}

struct Process {
    child: Child,
    requests: ChildStdin,
    answers: Receiver<[String; 3]>,
}

impl Worker {
    /// It fails if the machine lacks something that the mode needs.
    pub(crate) fn new(hunt: Hunt) -> io::Result<Self> {
        if let Some(why) = hunt.mode.missing() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, why));
        }
        let patience = env::var("KENAZ_TEST_PATIENCE").map_or(Ok(PATIENCE), |text| text.parse());
        let patience = patience.map_err(|_| io::Error::other("KENAZ_TEST_PATIENCE is not a whole number"))?;
        Ok(Self { hunt, patience, log: NamedTempFile::new()?, process: None })
    }

    /// Tests a case as the seed configures it. Without one, it tests the seed's own.
    pub(crate) fn check(&mut self, seed: u64, case: Option<&Case>) -> io::Result<Result<(), Mismatch>> {
        let mut process = self.process.take().map_or_else(|| self.start(), Ok)?;
        self.log.as_file().set_len(0)?;
        let text = case.map(|case| case.to_file("")).unwrap_or_default();
        let (start, mut seconds) = (process.cpu_seconds(), 0);
        send(&mut process.requests, [&seed.to_string(), &text])?;
        let (culprit, detail) = loop {
            match process.answers.recv_timeout(Duration::from_secs(1)) {
                Ok([culprit, detail, directives]) => {
                    self.process = Some(process);
                    let mismatch = Mismatch { culprit, detail, directives };
                    return Ok(if mismatch.culprit.is_empty() { Ok(()) } else { Err(mismatch) });
                }
                Err(RecvTimeoutError::Timeout) => seconds += 1,
                Err(RecvTimeoutError::Disconnected) => break self.cause_of_death(&mut process)?,
            }
            let used = process.cpu_seconds() - start;
            if used > self.patience || seconds > self.patience * WAITING_FACTOR {
                break (HANG, format!("it has used {used} s of CPU time in {seconds} s"));
            }
        };
        Ok(Err(Mismatch { culprit: culprit.into(), detail, directives: "// passes: all".into() }))
    }

    fn start(&self) -> io::Result<Process> {
        let mut command = Command::new(env::current_exe()?);
        command.arg(COMMAND).args(self.hunt.args("-"));
        if self.hunt.mode == Mode::Native(Native::SanitisedC) {
            command.envs(address_sanitiser().map(|library| ("LD_PRELOAD", library)));
            command.env("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0");
        }
        let log = fs::File::options().append(true).open(self.log.path())?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()?;
        let (requests, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let ((sender, answers), mut output) = (mpsc::channel(), BufReader::new(output));
        thread::spawn(
            move || while receive(&mut output).is_some_and(|answer| sender.send(answer).is_ok()) {},
        );
        Ok(Process { child, requests, answers })
    }

    fn cause_of_death(&self, process: &mut Process) -> io::Result<(&'static str, String)> {
        let status = process.child.wait()?;
        let log = String::from_utf8_lossy(&fs::read(self.log.path())?).into_owned();
        let is_report = |line: &&str| line.contains("Sanitizer") || line.contains("runtime error");
        Ok(match log.lines().skip_while(|line| !is_report(line)).take(12).collect::<Vec<_>>() {
            report if !report.is_empty() => ("a sanitiser reports", report.join("\n")),
            _ => ("the case crashes", format!("{status}; {}", log.lines().last().unwrap_or("no message"))),
        })
    }
}

impl Process {
    /// The CPU time of all its threads, or 0 where the system does not tell.
    fn cpu_seconds(&self) -> u64 {
        const TICKS_PER_SECOND: u64 = 100;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap_or_default();
        let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let user_and_system = after_name.skip(11).take(2).flat_map(str::parse::<u64>);
        user_and_system.sum::<u64>() / TICKS_PER_SECOND
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The child's side.
pub(crate) fn serve(hunt: Hunt) -> io::Result<()> {
    // A mismatch holds the message of a panic, and this keeps its place too, in one line.
    panic::set_hook(Box::new(|panic| eprintln!("{}", panic.to_string().replace('\n', " "))));
    while let Some([seed, text]) = receive(&mut io::stdin().lock()) {
        let seed = seed.parse().map_err(io::Error::other)?;
        let case = if text.is_empty() { Ok(hunt.case(seed)) } else { Case::from_file(&text) };
        let answer = match &hunt.check(&case.map_err(io::Error::other)?, seed) {
            Ok(()) => send(&mut io::stdout(), [""; 3]),
            Err(found) => send(&mut io::stdout(), [&found.culprit, &found.detail, &found.directives]),
        };
        answer?;
    }
    Ok(())
}

fn send<const N: usize>(pipe: &mut impl Write, parts: [&str; N]) -> io::Result<()> {
    pipe.write_all(parts.map(|part| format!("{}\n{part}", part.len())).concat().as_bytes())?;
    pipe.flush()
}

/// Gives `None` once the other side has gone.
fn receive<const N: usize>(pipe: &mut impl BufRead) -> Option<[String; N]> {
    let mut part = || {
        let length = pipe.by_ref().lines().next()?.ok()?.parse().ok()?;
        io::read_to_string(Read::take(pipe.by_ref(), length)).ok()
    };
    (0..N).map(|_| part()).collect::<Option<Vec<_>>>()?.try_into().ok()
}
