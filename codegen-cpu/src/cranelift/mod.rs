//! The Cranelift emitter, which needs no C compiler.
//!
//! [`emit_clif`] assumes a program that is vectorised for [`CpuTarget::for_cranelift`], and translates
//! it node by node into Cranelift's IR, CLIF. [`Clif::compile`] turns that into an [`Image`] of machine
//! code, which follows the same [`abi`](crate::abi) as the C and has no instruction that can trap.
//!
//! Note [Short vectors]
//!
//! Cranelift's back ends agree only on vectors of 128 bits. A shorter one is the low lanes of such a
//! register, and the other lanes hold anything. Whatever looks across lanes or touches memory leaves
//! them out, and nothing that is done to them can trap.

mod builder;
mod calls;
mod convert;
mod image;
mod integer;
mod memory;
mod scalar;
mod schedule;
mod stmt;
mod vector;

use cranelift_codegen::ir;
use indexmap::{IndexMap, IndexSet};
use kenaz_imp::{Kernel, Program};
use kenaz_ir::text::Listing;
use kenaz_ir::{Span, stack};

use self::builder::Emitter;
pub use self::image::{CompileError, Image, Symbol};
use crate::{CpuTarget, Isa};

/// The CLIF of a vectorised program.
///
/// # Panics
/// If the program has a vector of more than 128 bits.
pub fn emit_clif(program: &Program, target: &CpuTarget) -> Clif {
    stack::with_room(|| translate(program, target))
}

fn translate(program: &Program, target: &CpuTarget) -> Clif {
    let mut unit = Unit::new(program, target.isa);
    let entry = program.functions.len() - 1;
    let mut functions = Vec::new();
    for (position, function) in program.functions.iter().enumerate() {
        let code = Emitter::define(&mut unit, position, |emitter| match position == entry {
            true => emitter.entry(function),
            false => emitter.callee(function),
        });
        functions.push(Definition { name: function.name.into(), is_kernel: false, code });
    }
    for (kernel, span) in unit.kernels.values().copied().collect::<Vec<_>>() {
        let code = Emitter::define(&mut unit, functions.len(), |emitter| emitter.kernel(kernel, span));
        functions.push(Definition { name: kernel.name.into(), is_kernel: true, code });
    }
    Clif { target: *target, functions, entry, data: unit.data, spans: unit.spans }
}

/// A program in Cranelift's IR.
#[derive(Clone, Debug)]
pub struct Clif {
    target: CpuTarget,
    /// The program's functions, and then its kernels.
    functions: Vec<Definition>,
    entry: usize,
    data: Vec<u8>,
    spans: IndexSet<Span>,
}

#[derive(Clone, Debug)]
struct Definition {
    name: String,
    is_kernel: bool,
    code: ir::Function,
}

impl Clif {
    /// The text, before Cranelift has optimised it, with the source position of each line.
    pub fn listing(&self) -> Listing {
        let mut listing = Listing::default();
        for Definition { name, is_kernel, code } in &self.functions {
            if listing.line_count() > 0 {
                listing.line(Span::UNKNOWN, 0, "");
            }
            let first = listing.line_count();
            listing.line(Span::UNKNOWN, 0, format_args!("; {}", name.escape_debug()));
            for line in code.display().to_string().lines() {
                // Cranelift starts an instruction with its location, which is a position in `spans`.
                let located = line.strip_prefix('@').and_then(|line| line.split_once(' '));
                let span = located.and_then(|(digits, _)| usize::from_str_radix(digits, 16).ok());
                let text = located.map_or(line, |(_, text)| text);
                let indent = if text.starts_with(' ') { 2 } else { 0 };
                listing.line(span.map_or(Span::UNKNOWN, |span| self.spans[span]), indent, text.trim_start());
            }
            if *is_kernel {
                listing.end_kernel(name, first);
            }
        }
        listing
    }
}

/// What the functions of a program share while they are emitted.
struct Unit<'a> {
    isa: Isa,
    function_count: usize,
    /// Those that are launched so far, and where each first is.
    kernels: IndexMap<(&'a str, u32), (&'a Kernel<'a>, Span)>,
    /// The constant arrays, and then the tables.
    data: Vec<u8>,
    /// Where in `data` each constant array starts.
    constants: Vec<usize>,
    /// Where the table that packs lanes starts, for each size of a lane.
    pack_tables: [Option<usize>; 4],
    spans: IndexSet<Span>,
}

impl Unit<'_> {
    fn new(program: &Program, isa: Isa) -> Self {
        let mut unit = Self {
            isa,
            function_count: program.functions.len(),
            kernels: IndexMap::new(),
            data: Vec::new(),
            constants: Vec::new(),
            pack_tables: [None; 4],
            spans: IndexSet::new(),
        };
        unit.constants = program.constants.iter().map(|array| unit.add_data(array.bytes())).collect();
        unit
    }

    /// Appends read-only bytes, and gives their position.
    fn add_data(&mut self, bytes: &[u8]) -> usize {
        let start = self.data.len().next_multiple_of(Image::ALIGNMENT);
        self.data.resize(start, 0);
        self.data.extend_from_slice(bytes);
        start
    }

    /// Whether the code may use the instructions that only Cranelift's x86 back end has.
    fn is_x86(&self) -> bool {
        matches!(self.isa, Isa::Avx2 | Isa::Avx512)
    }
}
