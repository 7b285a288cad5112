//! Finding and running the system's C compiler.

use std::env::consts::{DLL_EXTENSION, EXE_SUFFIX};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use kenaz_codegen_cpu::{CpuTarget, Toolchain};

use super::folder::Workshop;
use crate::{BuildError, Config, os};

/// In order of preference. On Windows, Clang is the one that aligns wide vectors on the stack.
const USUAL_NAMES: [&str; 3] = if cfg!(windows) { ["clang", "gcc", "cc"] } else { ["cc", "gcc", "clang"] };

/// Those that this system's compilers may be.
const TOOLCHAINS: &[Toolchain] = cfg_select! {
    windows => { &[Toolchain::MsvcClang, Toolchain::MinGwClang, Toolchain::MinGwGcc] }
    target_vendor = "apple" => { &[Toolchain::Apple] }
    _ => { &[Toolchain::Elf] }
};

/// Apple's compilers build for either kind of processor, and a process may be emulating the other.
const PROCESSOR_FLAGS: &[&str] = cfg_select! {
    all(target_vendor = "apple", target_arch = "aarch64") => { &["-arch", "arm64"] }
    target_vendor = "apple" => { &["-arch", "x86_64"] }
    _ => { &[] }
};

const OLDEST_GCC: u32 = 11;
const OLDEST_CLANG: u32 = 14;

/// How much of a compiler's output an error shows, in characters.
const OUTPUT_SHOWN: usize = 4000;

/// A C compiler.
pub(super) struct Compiler {
    /// Absolute, with links unresolved, since a compiler may act on the name that it is run by.
    pub(super) path: PathBuf,
    metadata: fs::Metadata,
}

impl Compiler {
    pub(super) fn find(config: &Config) -> Result<Self, BuildError> {
        let names = config.compiler.as_deref().map_or(USUAL_NAMES.map(Path::new).into(), |name| vec![name]);
        let is_worth_trying = |found: &Self| {
            config.compiler.is_some() || !(is_stub(&found.path) || unsuitable().contains(&found.path))
        };
        names.iter().flat_map(|name| locate(name)).find(is_worth_trying).ok_or_else(|| {
            let quoted: Vec<_> = names.iter().map(|name| format!("`{}`", name.display())).collect();
            BuildError::NoCompiler { tried: quoted.join(", ") }
        })
    }

    /// Text that changes when the compiler or its flags do. Asking the compiler for its version
    /// would cost more than all the rest of a cache hit.
    pub(super) fn identity(&self, cpu: &CpuTarget) -> String {
        let Self { path, metadata } = self;
        let file = (fs::canonicalize(path).ok(), metadata.len(), metadata.modified().ok());
        let recipes: Vec<_> =
            TOOLCHAINS.iter().map(|toolchain| (toolchain.flags(cpu), toolchain.prelude())).collect();
        format!("{:?} {file:?} {recipes:?} {}", path.file_name(), env::consts::ARCH)
    }

    /// Builds a shared library in an empty workshop, and gives its path.
    pub(super) fn compile(
        &self,
        source: &str,
        cpu: &CpuTarget,
        workshop: &Workshop,
    ) -> Result<PathBuf, BuildError> {
        // With fixed, relative names, one source always gives the same bytes, and the compiler need
        // not understand the letters of the folder's path.
        let (input, output) = ("kenaz.c", format!("kenaz.{DLL_EXTENSION}"));
        let (folder, toolchain) = (workshop.path(), self.toolchain());
        workshop.write(input, &[toolchain.prelude(), source].concat())?;
        let mut command = self.command();
        command.current_dir(folder).env("TMPDIR", if cfg!(windows) { Path::new(".") } else { folder });
        let failed = |output| BuildError::Compiler { compiler: self.path.clone(), output };
        let run =
            command.args([input, "-o", &output]).args(PROCESSOR_FLAGS).args(toolchain.flags(cpu)).output();
        let run = run.map_err(|error| failed(format!("it did not start: {error}")))?;

        let library = folder.join(output);
        if run.status.success() && library.is_file() {
            return Ok(library);
        }
        workshop.check_room(source)?;
        let written = [run.stderr, run.stdout].concat();
        let shown: String = String::from_utf8_lossy(&written).chars().take(OUTPUT_SHOWN).collect();
        Err(failed(format!("it made no library ({})\n{shown}", run.status).trim_end().to_owned()))
    }

    /// After a failure, tells whether the compiler is too old or builds for another machine. If so,
    /// this process no longer finds it by the usual names.
    pub(super) fn set_aside_if_unsuitable(&self) -> bool {
        let macros = self.macros();
        let is_old = match (macros.number("__clang_major__"), macros.number("__GNUC__")) {
            (Some(clang), _) => clang < OLDEST_CLANG,
            (None, Some(gcc)) => gcc < OLDEST_GCC,
            (None, None) => return false,
        };
        let is_foreign = macros.number("__SIZEOF_POINTER__") != Some(8)
            || macros.number("_WIN64").is_some() != cfg!(windows)
            || macros.number("__x86_64__").is_some() != cfg!(target_arch = "x86_64")
            || macros.number("__aarch64__").is_some() != cfg!(target_arch = "aarch64");
        if is_old || is_foreign {
            tracing::warn!(compiler = %self.path.display(), is_old, is_foreign, "a C compiler is passed over");
            unsuitable().push(self.path.clone());
        }
        is_old || is_foreign
    }

    fn toolchain(&self) -> Toolchain {
        if let &[only] = TOOLCHAINS {
            return only;
        }
        // The name does not tell: `gcc` may be Clang.
        let macros = self.macros();
        match ["_MSC_VER", "__clang__"].map(|name| macros.number(name).is_some()) {
            [true, _] => Toolchain::MsvcClang,
            [false, true] => Toolchain::MinGwClang,
            [false, false] => Toolchain::MinGwGcc,
        }
    }

    /// A compiler that does not answer has none.
    fn macros(&self) -> Macros {
        let answer = self
            .command()
            .args(["-dM", "-E", "-x", "c", "-"])
            .args(PROCESSOR_FLAGS)
            .output()
            .map(|run| run.stdout);
        Macros(String::from_utf8_lossy(&answer.unwrap_or_default()).into_owned())
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.stdin(Stdio::null());
        #[cfg(windows)]
        {
            // Or else a console would flash up over a program that has only windows.
            use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;
            std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
        }
        command
    }
}

/// A compiler's list of its predefined macros.
struct Macros(String);

impl Macros {
    fn number(&self, name: &str) -> Option<u32> {
        let start = format!("#define {name} ");
        self.0.lines().find_map(|line| line.strip_prefix(&start)?.trim().parse().ok())
    }
}

fn unsuitable() -> MutexGuard<'static, Vec<PathBuf>> {
    static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The programs that a shell would consider for a name, in its order.
fn locate(name: &Path) -> impl Iterator<Item = Compiler> {
    let paths: Vec<_> = if name.components().count() > 1 {
        vec![name.to_owned()]
    } else {
        // An empty entry is the working directory, whose files nobody has chosen to run.
        let search = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&search)
            .filter(|folder| folder != Path::new(""))
            .map(|folder| folder.join(name))
            .collect()
    };
    paths.into_iter().filter_map(|path| {
        let mut with_suffix = path.clone().into_os_string();
        with_suffix.push(EXE_SUFFIX);
        // On Windows a file without a suffix is no program.
        let spellings = [Some(PathBuf::from(with_suffix)), path.extension().is_some().then_some(path)];
        spellings.into_iter().flatten().find_map(|path| {
            let metadata = fs::metadata(&path).ok().filter(os::is_program)?;
            Some(Compiler { path: path::absolute(path).ok()?, metadata })
        })
    })
}

/// Whether this is one of macOS's stand-ins, with no tools behind it. It would only offer to install them.
fn is_stub(compiler: &Path) -> bool {
    const TOOLS: [&str; 3] = [
        "/var/db/xcode_select_link",
        "/Library/Developer/CommandLineTools/usr/bin/clang",
        "/Applications/Xcode.app",
    ];
    cfg!(target_vendor = "apple")
        && compiler.starts_with("/usr/bin")
        && env::var_os("DEVELOPER_DIR").is_none()
        && !TOOLS.iter().any(|tools| Path::new(tools).exists())
}
