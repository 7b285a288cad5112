//! Reading files, and programs from them.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use kenaz::ir::text::parse_verified;
use kenaz::ir::{Program, Span, Stage};
use kenaz::{CompiledProgram, Inspection, Target};

use crate::error::{Error, Place, Result};

/// The text of a program, with no byte order mark and with plain line ends.
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::new(name_of(path), &read(path)?)
    }

    pub(crate) fn new(name: String, bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            Error::new(format!("{name}:{line}: expected text in UTF-8; save the file in that encoding"))
        })?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { name, text })
    }

    /// The program, which verifies.
    pub(crate) fn program(&self) -> Result<Program> {
        parse_verified(&self.name, &self.text)
            .map_err(|error| self.error(error.line, error.column, &error.message))
    }

    /// The program, if it is at the stage that compiling starts from.
    pub(crate) fn compilable(&self) -> Result<Program> {
        let program = self.program()?;
        if program.stage != Stage::Source {
            let (name, stage) = (&self.name, program.stage.name());
            return Err(Error::new(format!(
                "`{name}` is at the {stage} stage, and only a source-stage program can be compiled; \
                 pass the source file that it was made from"
            )));
        }
        Ok(program)
    }

    pub(crate) fn compile(&self, target: &Target) -> Result<CompiledProgram> {
        kenaz::compile_program(target, self.compilable()?).map_err(|error| self.blame(error))
    }

    pub(crate) fn inspect(&self, target: &Target) -> Result<Inspection> {
        let inspection =
            kenaz::inspect_program(target, self.compilable()?).map_err(|error| self.blame(error))?;
        Ok(inspection.with_source(&self.name, &self.text))
    }

    /// Shows the line of an error that is placed in this text.
    pub(crate) fn blame(&self, error: kenaz::Error) -> Error {
        match error.location() {
            Some(span @ Span { file, line, column }) if file == self.name => {
                self.error(line, column, error.to_string().trim_start_matches(&format!("{span}: ")))
            }
            _ => error.into(),
        }
    }

    pub(crate) fn error(&self, line: u32, column: u32, message: &str) -> Error {
        Error::at(Place { name: &self.name, text: &self.text, line, column }, message)
    }
}

pub(crate) fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call a file that is read.
pub(crate) fn name_of(path: &Path) -> String {
    if is_standard(path) { "<stdin>".into() } else { path.display().to_string() }
}

/// The contents of a file, or of standard input for `-`.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    static HAS_READ_INPUT: AtomicBool = AtomicBool::new(false);
    let bytes = if !is_standard(path) {
        fs::read(path)
    } else if HAS_READ_INPUT.swap(true, Ordering::Relaxed) {
        return Err(Error::usage("only one file can be `-`, since standard input is read once"));
    } else {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    };
    bytes.map_err(|error| Error::new(format!("cannot read `{}`: {error}", name_of(path))))
}
