//! A program's arguments, from literals and `.npy` files.

use std::ffi::OsString;
use std::path::Path;

use kenaz::imp::Slot;
use kenaz::ir::text::parse_value;
use kenaz::ir::{Atom, Prim, Program, Value};

use crate::error::{Error, Result, counted};
use crate::npy;
use crate::source::{self, Source};

/// A value for each parameter of a program.
pub(crate) fn read(program: &Program, words: &[OsString]) -> Result<Vec<Value>> {
    let params = slots(program, &program.entry().body.params);
    if words.len() != params.len() {
        let (wanted, types, given) = (counted(params.len(), "argument"), type_list(&params), words.len());
        return Err(Error::usage(format!("the program takes {wanted} ({types}), and got {given}")));
    }
    words
        .iter()
        .zip(params)
        .zip(1..)
        .map(|((word, slot), number)| value(Path::new(word), slot, number))
        .collect()
}

fn value(word: &Path, slot: Slot, number: usize) -> Result<Value> {
    let literal = |source: Source| {
        let wanted = type_name(slot);
        parse_value(&source.text, slot.prim, slot.rank).map_err(|error| {
            source.error(
                error.line,
                error.column,
                &format!("argument {number} must be {wanted}: {}", error.message),
            )
        })
    };
    let is_npy = word.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    if !is_npy && !source::is_standard(word) {
        let value = Source::new(format!("<argument {number}>"), word.as_os_str().as_encoded_bytes())
            .and_then(literal);
        if value.is_ok() || !(word.exists() || looks_like_file(word)) {
            return value;
        }
    }
    let (name, bytes) = (source::name_of(word), source::read(word)?);
    if !is_npy && !bytes.starts_with(npy::MAGIC) && str::from_utf8(&bytes).is_ok() {
        return Source::new(name, &bytes).and_then(literal);
    }
    npy::read(&bytes, slot).map_err(|found| {
        Error::new(format!("`{name}` {found}; argument {number} must be {}", type_name(slot)))
    })
}

/// Whether a word that is no literal was more likely meant as the name of a file.
fn looks_like_file(word: &Path) -> bool {
    let text = word.to_string_lossy();
    let has_extension = word
        .extension()
        .is_some_and(|extension| extension.as_encoded_bytes().first().is_some_and(u8::is_ascii_alphabetic));
    !text.contains('[') && (has_extension || text.contains('/'))
}

/// Keeps a literal such as `-1e-3` or `-inf` from being taken for options, by a space before it.
pub(crate) fn shield_negative(word: OsString) -> OsString {
    let is_number = |text: &str| Prim::ALL.iter().any(|&prim| parse_value(text, prim, 0).is_ok());
    match word.to_str() {
        Some(text) if text.starts_with('-') && is_number(text) => format!(" {text}").into(),
        _ => word,
    }
}

/// The types of some parameters or results.
pub(crate) fn slots(program: &Program, atoms: &[impl Into<Atom> + Copy]) -> Vec<Slot> {
    let slot = |&atom| Slot { prim: program.vars.prim(atom), rank: program.vars.shape(atom).len() };
    atoms.iter().map(slot).collect()
}

pub(crate) fn type_list(slots: &[Slot]) -> String {
    slots.iter().copied().map(type_name).collect::<Vec<_>>().join(", ")
}

fn type_name(Slot { prim, rank }: Slot) -> String {
    "[]".repeat(rank) + prim.name()
}
