//! Sizes for one program on one device, as a file.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use kenaz_ir::{Program, Span};
use nojson::{JsonParseError, RawJson, RawJsonValue};
use sha2::{Digest, Sha256};

use crate::{CompiledProgram, Error, ErrorKind};

const FORMAT: &str = "kenaz-tuning";
const VERSION: u64 = 1;

/// The values of a program's named sizes for one kind of device, which
/// [`Target::tuning`](crate::Target::tuning) applies. `Display` and `FromStr` write and read its JSON.
#[derive(Clone, Debug)]
pub struct Tuning {
    program: ProgramId,
    device: String,
    sizes: Vec<(String, i64)>,
    /// Where it was read from.
    file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
struct ProgramId {
    /// For people.
    name: String,
    /// A hash of what the program computes, whichever file or line it is written on.
    fingerprint: String,
}

impl Tuning {
    /// Reads a file that [`save`](Self::save) or `kenaz tune` wrote.
    ///
    /// # Errors
    /// If the file cannot be read, or holds no tuning.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = fs::read_to_string(path).map_err(|error| format!("cannot be read: {error}"));
        let tuning = text.and_then(|text| Self::read(&text)).map_err(|why| refusal(Some(path), why))?;
        Ok(Self { file: Some(path.into()), ..tuning })
    }

    /// Writes a file, whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let written = kenaz_runtime::PendingFile::create(path).and_then(|mut file| {
            file.write_all(self.to_string().as_bytes())?;
            file.finish()
        });
        written.map_err(|error| refusal(Some(path), format!("cannot be written: {error}")))
    }

    /// Each size's name and value.
    pub fn sizes(&self) -> impl Iterator<Item = (&str, i64)> {
        self.sizes.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// An error is the rest of a sentence about the file.
    fn read(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |error: JsonParseError| match error.get_line_and_column_numbers(text) {
            Some((line, column)) => format!("is malformed at line {line}, column {column}: {error}"),
            None => format!("is malformed: {error}"),
        };
        let json = RawJson::parse(text).map_err(malformed)?;
        let json = json.value();
        if string(json, "format").ok().as_deref() != Some(FORMAT) {
            return Err(format!("lacks `\"format\": \"{FORMAT}\"`, so it is some other kind of JSON"));
        }
        let version = member(json, "version").map_err(malformed)?.as_raw_str();
        if version != VERSION.to_string() {
            return Err(format!("has version {version}, and this release of kenaz reads version {VERSION}"));
        }
        Self::of_json(json).map_err(malformed)
    }

    fn of_json(json: RawJsonValue) -> Result<Self, JsonParseError> {
        let size = |(name, value): (RawJsonValue, RawJsonValue)| Ok((name.try_into()?, value.try_into()?));
        Ok(Self {
            program: ProgramId { name: string(json, "program")?, fingerprint: string(json, "fingerprint")? },
            device: string(json, "device")?,
            sizes: member(json, "sizes")?.to_object()?.map(size).collect::<Result<_, JsonParseError>>()?,
            file: None,
        })
    }
}

fn member<'t, 'r>(object: RawJsonValue<'t, 'r>, name: &str) -> Result<RawJsonValue<'t, 'r>, JsonParseError> {
    object.to_member(name)?.required()
}

fn string(object: RawJsonValue, name: &str) -> Result<String, JsonParseError> {
    member(object, name)?.try_into()
}

impl CompiledProgram {
    /// Its present sizes, in the form that can be saved.
    pub fn tuning(&self) -> Tuning {
        let sizes = self.sizes().iter().map(|size| (size.name.clone(), size.value)).collect();
        Tuning { program: ProgramId::of(self.source()), device: self.device_name(), sizes, file: None }
    }

    /// The same code with the sizes of a tuning.
    ///
    /// # Errors
    /// If the tuning is for another program or device.
    pub fn with_tuning(&self, tuning: &Tuning) -> Result<Self, Error> {
        let refuse = |why| refusal(tuning.file.as_deref(), format!("{why}; tune the program again"));
        let (program, device) = (ProgramId::of(self.source()), self.device_name());
        if tuning.program.fingerprint != program.fingerprint {
            return Err(refuse(format!("is for the program {}, not {program}", tuning.program)));
        }
        if tuning.device != device {
            return Err(refuse(format!("is for the device `{}`, not `{device}`", tuning.device)));
        }
        self.with_sizes(&tuning.sizes().collect::<Vec<_>>())
            .map_err(|error| refuse(format!("does not fit: {error}")))
    }
}

fn refusal(file: Option<&Path>, why: String) -> Error {
    let subject = file.map_or("the tuning".into(), |path| format!("the tuning file `{}`", path.display()));
    Error::new(ErrorKind::Settings, format!("{subject} {why}"))
}

impl ProgramId {
    fn of(source: &Program) -> Self {
        let entry = source.entry();
        let name = match entry.body.stmts.iter().map(|stmt| stmt.span).find(|&span| span != Span::UNKNOWN) {
            Some(Span { file, line, .. }) => format!("{} at {file}:{line}", entry.name),
            None => entry.name.clone(),
        };
        // How the printer breaks lines is no part of the program.
        let text: String = source.to_string().split_whitespace().collect();
        Self {
            name,
            fingerprint: Sha256::digest(text)[..8].iter().map(|byte| format!("{byte:02x}")).collect(),
        }
    }
}

impl fmt::Display for ProgramId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` ({})", self.name, self.fingerprint)
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ProgramId { name, fingerprint } = &self.program;
        let json = nojson::json(|f| {
            f.set_indent_size(2);
            f.set_spacing(true);
            f.object(|f| {
                f.member("format", FORMAT)?;
                f.member("version", VERSION)?;
                f.members([("program", name), ("fingerprint", fingerprint), ("device", &self.device)])?;
                f.member("sizes", nojson::object(|f| f.members(self.sizes())))
            })
        });
        writeln!(f, "{json}")
    }
}

impl FromStr for Tuning {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::read(text).map_err(|why| refusal(None, why))
    }
}
