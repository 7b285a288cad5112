//! Building for another platform as its runtime would, and running there through `driver.c`.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kenaz::codegen_cpu::{CpuTarget, Isa, Toolchain, abi};
use kenaz::imp::Slot;
use kenaz::ir::{ArrayValue, Scalar, Value};
use kenaz::passes::Options;
use kenaz::runtime::{Interface, generate};
use kenaz_testing::random::{Case, agree};

use crate::support::skips;

/// A compiler and the machine that it builds for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Platform {
    /// A command line.
    pub(super) compiler: &'static str,
    pub(super) toolchain: Toolchain,
    pub(super) isa: Isa,
}

/// The command lines that build a program for a platform, and that run one.
pub(super) struct Emulator {
    pub(super) compiler: &'static str,
    pub(super) runner: &'static str,
}

impl Platform {
    /// Compiles and links each case.
    pub(super) fn build(self, cases: &[(String, Case)]) {
        if has_tools(&[program(self.compiler), "ld.lld"]) {
            let folder = tempfile::tempdir().unwrap();
            cases.iter().for_each(|(name, case)| _ = self.library(name, case, folder.path()));
        }
    }

    /// Tests that each case gives what the interpreter does.
    pub(super) fn run(self, emulator: &Emulator, cases: &[(String, Case)]) {
        if !has_tools(&[self.compiler, emulator.compiler, emulator.runner].map(program)) {
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let prepare = |(name, case): &(String, Case)| {
            let interface = self.library(name, case, folder);
            fs::write(folder.join(format!("{name}.in")), request(&interface, &case.inputs)).unwrap();
            interface
        };
        let interfaces: Vec<_> = cases.iter().map(prepare).collect();
        fs::write(folder.join("driver.c"), [abi::DECLARATIONS, include_str!("driver.c")].concat()).unwrap();
        succeed(command(emulator.compiler, folder).args(["driver.c", "-o", "driver.exe"]));
        succeed(
            command(emulator.runner, folder).arg("./driver.exe").args(cases.iter().map(|(name, _)| name)),
        );

        for ((name, case), interface) in cases.iter().zip(interfaces) {
            let reply = fs::read(folder.join(format!("{name}.out"))).unwrap();
            let verdict = match (case.expected(), results(&interface.results, &reply)) {
                (expected, Some(results)) => agree(&expected, &Ok(results)),
                (Ok(_), None) => Err("a failure was added".into()),
                (Err(_), None) => Ok(()),
            };
            verdict.unwrap_or_else(|difference| panic!("in `{name}` on {self:?}, {difference}"));
        }
    }

    fn library(self, name: &str, case: &Case, folder: &Path) -> Interface {
        let (cpu, program) = (CpuTarget::new(self.isa), case.program.verify().unwrap());
        let (source, interface) = generate::for_cpu(program, &Options::default(), &[], &cpu, &mut |_| ());
        let [input, output] = ["c", "dll"].map(|suffix| format!("{name}.{suffix}"));
        fs::write(folder.join(&input), [self.toolchain.prelude(), source.text()].concat()).unwrap();
        succeed(
            command(self.compiler, folder).args([&input, "-o", &output]).args(self.toolchain.flags(&cpu)),
        );
        fs::rename(folder.join(output), folder.join(format!("{name}.lib"))).unwrap();
        interface
    }
}

fn request(interface: &Interface, args: &[Value]) -> Vec<u8> {
    let words = |words: &[usize]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let ty = |slot: &Slot| words(&[slot.rank, slot.prim.bytes()]);
    let mut bytes = words(&[interface.sizes.iter().count()]);
    bytes.extend(interface.sizes.iter().flat_map(|size| size.value.to_le_bytes()));
    bytes.extend(words(&[args.len()]));
    for (slot, arg) in interface.params.iter().zip(args) {
        bytes.extend(ty(slot));
        match arg {
            Value::Scalar(scalar) => bytes.extend(scalar.bits().to_le_bytes()),
            Value::Array(array) => bytes.extend([&words(array.shape()), array.bytes()].concat()),
        }
    }
    bytes.extend(words(&[interface.results.len()]));
    bytes.extend(interface.results.iter().flat_map(ty));
    bytes
}

/// `None` after a failure.
fn results(slots: &[Slot], mut reply: &[u8]) -> Option<Vec<Value>> {
    let word = |reply: &mut &[u8]| u64::from_le_bytes(reply.split_off(..8).unwrap().try_into().unwrap());
    let status = word(&mut reply);
    let result = |&Slot { prim, rank }: &Slot| {
        if rank == 0 {
            return Value::Scalar(Scalar::from_bits(prim, word(&mut reply)));
        }
        let shape: Vec<_> = (0..rank).map(|_| word(&mut reply) as usize).collect();
        let elements = reply.split_off(..shape.iter().product::<usize>() * prim.bytes()).unwrap();
        Value::Array(ArrayValue::from_bytes(prim, shape, elements.to_vec()))
    };
    (status == 0).then(|| slots.iter().map(result).collect())
}

fn has_tools(programs: &[&str]) -> bool {
    let search = env::var_os("PATH").unwrap_or_default();
    let missing =
        programs.iter().find(|name| !env::split_paths(&search).any(|folder| folder.join(name).is_file()));
    missing.inspect(|name| skips(&format!("a test that needs `{name}`"))).is_none()
}

fn program(line: &str) -> &str {
    line.split(' ').next().unwrap()
}

fn command(line: &str, folder: &Path) -> Command {
    let mut command = Command::new(program(line));
    command.args(line.split(' ').skip(1)).current_dir(folder);
    command
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{command:?}: {}\n{out}{errors}", output.status);
}
