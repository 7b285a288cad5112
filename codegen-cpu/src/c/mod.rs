//! The C emitter.
//!
//! It assumes a vectorised program, and translates it node by node into GNU C that GCC 11 and
//! Clang 14 accept. The source includes no header, declares only the types and helpers that it
//! uses, and mentions no source position. Compiled with [`c_flags`], it has no undefined behaviour
//! beyond that of the ImpCode.

mod expr;
mod neon;
mod portable;
mod scalar;
mod stmt;
mod toolchain;
mod unit;
mod x86;

use std::fmt::Write;

use kenaz_imp::{Function, Program, for_each_stmt};
use kenaz_ir::text::Listing;
use kenaz_ir::{ArrayValue, stack};

pub use self::toolchain::{IMPORTS_SYMBOL, Toolchain};
use self::unit::{Unit, commas};
use crate::abi::ENTRY_SYMBOL;
use crate::{CpuTarget, Isa};

/// The statements from which a function is never inlined. Compilers would otherwise put together again
/// what [`split_functions`](crate::split_functions) took apart.
const LONG_FUNCTION: usize = 64;

/// The C source of a vectorised program.
///
/// # Panics
/// If the program is not vectorised ImpCode for the CPU.
pub fn emit_c(program: &Program, target: &CpuTarget) -> String {
    list_c(program, target).into()
}

/// What [`emit_c`] gives, with the source position of each line.
///
/// # Panics
/// As [`emit_c`] does.
pub fn list_c(program: &Program, target: &CpuTarget) -> Listing {
    let mut unit = Unit::new(target.isa, program.functions.iter().map(|function| function.name));
    for (position, array) in program.constants.iter().enumerate() {
        unit.data(position, array);
    }
    let (entry, callees) = program.functions.split_last().expect("a program has an entry point");
    stack::with_room(|| {
        callees.iter().enumerate().for_each(|(position, function)| unit.callee(position, function));
        unit.entry(entry);
    });
    unit.finish()
}

/// The flags that GCC and Clang need to compile that source, apart from those of linking. Where
/// the target lacks an instruction, the code may call the C maths library.
pub fn c_flags(target: &CpuTarget) -> Vec<&'static str> {
    let mut flags = vec![
        "-std=gnu11",
        "-O2",
        // What the source means depends on these four.
        "-fwrapv",
        "-ffp-contract=off",
        "-fno-strict-aliasing",
        "-flax-vector-conversions",
        "-fno-math-errno",
        "-fno-tree-vectorize",
        "-fno-tree-slp-vectorize",
        // GCC would move each value down to its use, which undoes the interleaving of independent vectors.
        "-fno-tree-ter",
        // Nobody can act on a warning about generated code.
        "-w",
        "-Wno-psabi",
    ];
    flags.extend_from_slice(match target.isa {
        Isa::Portable | Isa::Neon => &[],
        Isa::Avx2 => &["-march=x86-64-v3"],
        Isa::Avx512 => &["-march=x86-64-v4", "-mprefer-vector-width=512"],
    });
    flags
}

impl Unit {
    /// A constant array. Compilers read a string many times faster than a list of numbers.
    fn data(&mut self, position: usize, array: &ArrayValue) {
        let name = format!("data{position}");
        self.once(&name, |_| {
            let mut text = format!("static _Alignas(64) const char {name}[] = \"");
            for (k, byte) in array.bytes().iter().enumerate() {
                let line_break = if k % 32 == 0 { "\"\n  \"" } else { "" };
                write!(text, "{line_break}\\{byte:o}").expect("a string takes any text");
            }
            text + "\";"
        });
    }

    /// A function that others call. It writes its results through pointers.
    fn callee(&mut self, position: usize, function: &Function) {
        let mut params = vec!["kz_context *cx".to_owned()];
        params.extend(function.params.iter().map(|&param| self.declarator(param.ty, param)));
        for (k, result) in function.results.iter().enumerate() {
            params.push(self.declarator(result.ty(), format_args!("*result{k}")));
        }
        let mut length = 0;
        for_each_stmt(function.body, &mut |_| length += 1);
        let attribute = if length >= LONG_FUNCTION { "__attribute__((noinline)) " } else { "" };
        let signature = format!("{attribute}static int {}({})", self.function_name(position), commas(params));
        self.define(&signature, |unit| {
            unit.stmts(function.body);
            for (k, &result) in function.results.iter().enumerate() {
                let result = unit.bare(result);
                unit.line(format_args!("*result{k} = {result};"));
            }
        });
    }

    fn entry(&mut self, function: &Function) {
        self.define(
            &format!("int {ENTRY_SYMBOL}(kz_context *cx, const kz_word *args, kz_word *results)"),
            |unit| {
                unit.unpack(function.params, "args");
                unit.stmts(function.body);
                for (k, &result) in function.results.iter().enumerate() {
                    let word = unit.word(result);
                    unit.line(format_args!("results[{k}] = {word};"));
                }
            },
        );
    }
}
