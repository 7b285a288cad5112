//! Finding and running the system's C compiler.

use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use kenaz_codegen_cpu::c_flags;

use crate::{BuildError, Config};

const USUAL_NAMES: [&str; 3] = ["cc", "gcc", "clang"];

/// Generated code has no constructors, so it needs no start files.
#[cfg(not(target_vendor = "apple"))]
const LINK_FLAGS: &[&str] = &["-pipe", "-shared", "-nostartfiles", "-Wl,--as-needed", "-lm"];
#[cfg(target_vendor = "apple")]
const LINK_FLAGS: &[&str] = &["-pipe", "-shared"];

/// How much of a compiler's output an error shows, in characters.
const OUTPUT_SHOWN: usize = 4000;

/// A C compiler and the flags that it gets.
pub(super) struct Compiler {
    /// Absolute, with links unresolved, since a compiler may act on the name that it is run by.
    pub(super) path: PathBuf,
    metadata: fs::Metadata,
    flags: Vec<&'static str>,
}

impl Compiler {
    pub(super) fn find(config: &Config) -> Result<Self, BuildError> {
        let names = config.compiler.as_deref().map_or(USUAL_NAMES.map(Path::new).into(), |name| vec![name]);
        let Some((path, metadata)) = names.iter().find_map(|name| locate(name)) else {
            let quoted: Vec<_> = names.iter().map(|name| format!("`{}`", name.display())).collect();
            return Err(BuildError::NoCompiler { tried: quoted.join(", ") });
        };
        Ok(Self { path, metadata, flags: [&c_flags(&config.cpu), LINK_FLAGS].concat() })
    }

    /// Text that changes when the compiler or its flags do. Asking the compiler for its version
    /// would cost more than all the rest of a cache hit.
    pub(super) fn identity(&self) -> String {
        let Self { path, metadata, flags } = self;
        let file = (fs::canonicalize(path).ok(), metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        format!("{:?} {file:?} {flags:?}", path.file_name())
    }

    /// Builds a shared library in an empty folder, and gives its path.
    pub(super) fn compile(&self, source: &str, folder: &Path) -> Result<PathBuf, BuildError> {
        // With fixed, relative names, one source always gives the same bytes.
        let (input, output) = ("kenaz.c", "kenaz.so");
        fs::write(folder.join(input), source)?;
        let mut command = Command::new(&self.path);
        command.current_dir(folder).env("TMPDIR", folder).stdin(Stdio::null());
        let failed = |output| BuildError::Compiler { compiler: self.path.clone(), output };
        let run = command.args([input, "-o", output]).args(&self.flags).output();
        let run = run.map_err(|error| failed(format!("it did not start: {error}")))?;

        let library = folder.join(output);
        if run.status.success() && library.is_file() {
            return Ok(library);
        }
        let written = [run.stderr, run.stdout].concat();
        let shown: String = String::from_utf8_lossy(&written).chars().take(OUTPUT_SHOWN).collect();
        Err(failed(format!("it made no library ({})\n{shown}", run.status).trim_end().to_owned()))
    }
}

/// The program that a shell would run for a name.
fn locate(name: &Path) -> Option<(PathBuf, fs::Metadata)> {
    let program = |path: PathBuf| {
        let metadata = fs::metadata(&path).ok().filter(|file| file.is_file() && file.mode() & 0o111 != 0)?;
        Some((path::absolute(path).ok()?, metadata))
    };
    if name.components().count() > 1 {
        return program(name.to_owned());
    }
    env::split_paths(&env::var_os("PATH")?).find_map(|folder| program(folder.join(name)))
}
