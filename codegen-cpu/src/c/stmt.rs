//! Statements and kernels.

use kenaz_imp::{Block, Callee, Contents, DeviceOp, Expr, Instr, Kernel, StoreHint, Type, Var};
use kenaz_ir::{Prim, ScalarOp};

use super::expr::Operation;
use super::unit::{Unit, commas, identifier};
use crate::cold::is_cold;
use crate::tight::{TIGHT_STEPS, is_tight};

/// Some of GCC's passes take quadratic time in a run of code without a label.
const LONGEST_RUN: usize = 200;

/// Defines a statement that ends such a run, and is no instruction.
pub(super) const END_RUN: &str = "\
#ifdef __clang__
#define KZ_END_RUN
#else
#define KZ_END_RUN { __label__ next; __asm__ goto(\"\" :::: next); next:; }
#endif
";

impl Unit {
    pub(super) fn stmts(&mut self, block: Block) {
        let outer = self.span;
        for (position, stmt) in block.iter().enumerate() {
            self.span = stmt.span;
            if position > 0 && position % LONGEST_RUN == 0 {
                self.line("KZ_END_RUN");
            }
            self.instr(stmt.instr);
        }
        self.span = outer;
    }

    fn instr(&mut self, instr: Instr) {
        let line = match instr {
            Instr::Let(var, value) | Instr::Declare(var, value) => {
                format!("{} = {};", self.declarator(var.ty, var), self.bare(value))
            }
            Instr::Assign(var, value) => format!("{var} = {};", self.bare(value)),
            Instr::Store { memory, index, value, hint } => self.store(memory, index, value, hint),
            Instr::StoreMasked { memory, index, value, mask } => {
                let call = match index.ty() {
                    Type::Scalar(_) => {
                        self.effect(Operation::StoreMasked, &[Expr::Offset(memory, &index), value, mask])
                    }
                    _ => self.effect(Operation::Scatter, &[memory.into(), index, value, mask]),
                };
                format!("{call};")
            }
            Instr::Prefetch(memory, index) => {
                format!("__builtin_prefetch({});", self.bare(Expr::Offset(memory, &index)))
            }
            Instr::StoreFence if self.is_x86() => "__builtin_ia32_sfence();".into(),
            // Only x86 code has streaming stores.
            Instr::StoreFence => return,
            Instr::Poll => "if (__builtin_expect(*cx->halt, 0)) return 1;".into(),
            Instr::Copy { to, from, count } => {
                format!("{};", self.effect(Operation::Copy, &[to, from, count]))
            }
            Instr::If { test, yes, no } => return self.branch(test, yes, no),
            Instr::For { index, start, end, step, body } => {
                let (first, start, end) =
                    (self.declarator(index.ty, index), self.bare(start), self.bare(end));
                let heading = format!(
                    "for ({first} = {start}, {index}_end = {end}; {index} < {index}_end; {index} += {step})"
                );
                if is_tight(body) {
                    self.line(format_args!("#pragma GCC unroll {TIGHT_STEPS}"));
                }
                return self.braces(&heading, |unit| unit.stmts(body));
            }
            Instr::While { state, head, test, body } => {
                state.iter().for_each(|&(var, first)| self.instr(Instr::Declare(var, first)));
                return self.braces("for (;;)", |unit| {
                    unit.stmts(head);
                    let test = unit.expr(test);
                    unit.line(format_args!("if (!{test}) break;"));
                    unit.stmts(body);
                });
            }
            Instr::Scratch(memory, count) => {
                format!("_Alignas(64) {} {memory}[{}];", self.element(memory.ty.prim()), count.max(1))
            }
            Instr::Allocate { memory, shape, contents, result, site } => {
                let extents = array("long long", shape.iter().map(|&extent| self.bare(extent)).collect());
                let declarator = self.declarator(memory.ty, memory);
                self.line(format_args!(
                    "{declarator} = cx->runtime->allocate(cx, {}, {extents}, {}, {}, {}, {});",
                    site.0,
                    shape.len(),
                    memory.ty.prim().bytes(),
                    u8::from(contents == Contents::Zeros),
                    result.map_or(-1, |result| result as i64),
                ));
                format!("if (!{memory}) return 1;")
            }
            Instr::Free(memory) => format!("cx->runtime->free(cx, {});", self.bare(memory)),
            Instr::Fail(site, values) => {
                format!("return cx->runtime->fail(cx, {}, {});", site.0, self.words(values))
            }
            Instr::Print(site, values) => {
                format!("cx->runtime->print(cx, {}, {});", site.0, self.words(values))
            }
            Instr::Call { callee, args, results } => return self.call(callee, args, results),
            Instr::Launch { kernel, threads, parallel } => {
                let name = self.kernel(kernel);
                let uses = match kernel.uses {
                    [] => "0".into(),
                    uses => format!("&({name}_uses){{{}}}", commas(uses)),
                };
                let (threads, parallel) = (self.bare(threads), self.bare(parallel));
                let id = kernel.thread.id;
                return self.attempt(&format!(
                    "cx->runtime->launch(cx, {name}, {uses}, {threads}, {parallel}, {id})"
                ));
            }
            Instr::InTurn(body) => {
                self.attempt("cx->runtime->await_turn(cx, thread)");
                self.braces("", |unit| unit.stmts(body));
                "cx->runtime->end_turn(cx, thread);".into()
            }
            Instr::Device(&DeviceOp::CmpSizeLe { result, size, value }) => {
                let (declarator, value) = (self.declarator(result.ty, result), self.bare(value));
                format!("{declarator} = cx->runtime->reaches(cx, {}, {value}, {});", size.0, result.id)
            }
            Instr::Device(op) => panic!("the CPU does not run {op:?}"),
            Instr::Lanes { .. } | Instr::EachLane(_) | Instr::Compress { .. } => {
                panic!("the vectoriser leaves no statement about lanes")
            }
        };
        self.line(line);
    }

    fn store(&mut self, memory: Var, index: Expr, value: Expr, hint: StoreHint) -> String {
        let address = Expr::Offset(memory, &index);
        match (value.ty(), hint) {
            (Type::Scalar(_), _) => format!("{memory}[{}] = {};", self.bare(index), self.bare(value)),
            (_, StoreHint::Streaming) => format!("{};", self.effect(Operation::Stream, &[address, value])),
            (ty, StoreHint::Cached | StoreHint::Colliding) => {
                format!("*({} *){} = {};", self.unaligned(ty), self.expr(address), self.bare(value))
            }
        }
    }

    fn branch(&mut self, test: Expr, yes: Block, no: Block) {
        let test = match (self.bare(test), is_cold(yes), is_cold(no)) {
            (test, true, false) => format!("__builtin_expect({test}, 0)"),
            (test, false, true) => format!("__builtin_expect({test}, 1)"),
            (test, ..) => test,
        };
        self.line(format_args!("if ({test}) {{"));
        self.indented(|unit| unit.stmts(yes));
        if !no.is_empty() {
            self.line("} else {");
            self.indented(|unit| unit.stmts(no));
        }
        self.line("}");
    }

    fn call(&mut self, callee: Callee, args: &[Expr], results: &[Var]) {
        match callee {
            Callee::Defined(position) => {
                let mut all = vec!["cx".to_owned()];
                all.extend(args.iter().map(|&arg| self.bare(arg)));
                for &result in results {
                    let declarator = self.declarator(result.ty, result);
                    self.line(format_args!("{declarator};"));
                    all.push(format!("&{result}"));
                }
                self.attempt(&format!("{}({})", self.function_name(position), commas(all)));
            }
            Callee::Foreign(position) => {
                let buffer =
                    results.first().map_or("(kz_word[1]){0}".into(), |first| format!("{first}_words"));
                if !results.is_empty() {
                    self.line(format_args!("kz_word {buffer}[{}];", results.len()));
                }
                let args = self.words(args);
                self.attempt(&format!("cx->runtime->foreign(cx, {position}, {args}, {buffer})"));
                self.unpack(results, &buffer);
            }
        }
    }

    /// Makes a call that gives a status, and passes a failure on.
    fn attempt(&mut self, call: &str) {
        self.line(format_args!("{{ int status = {call}; if (status) return status; }}"));
    }

    /// Defines a kernel, unless an earlier launch has, and gives its name.
    fn kernel(&mut self, kernel: &Kernel) -> String {
        let (position, is_new) = self.kernels.insert_full(format!("{} {}", kernel.name, kernel.thread));
        let name = format!("kernel{position}_{}", identifier(kernel.name));
        if is_new {
            let fields: Vec<_> = kernel.uses.iter().map(|&var| self.declarator(var.ty, var)).collect();
            if !fields.is_empty() {
                self.typedef(&format!("{name}_uses"), || {
                    format!("struct {{ {}; }} {name}_uses", fields.join("; "))
                });
            }
            // A blank line comes first.
            let first_line = self.functions.line_count() + 1;
            self.define(
                &format!("static int {name}(kz_context *cx, const void *uses, long long thread)"),
                |unit| {
                    // Copies stay in registers, whereas any store might change the struct.
                    for (field, var) in fields.iter().zip(kernel.uses) {
                        unit.line(format_args!("{field} = ((const {name}_uses *)uses)->{var};"));
                    }
                    let thread = unit.declarator(kernel.thread.ty, kernel.thread);
                    unit.line(format_args!("{thread} = thread;"));
                    unit.stmts(kernel.body);
                },
            );
            self.functions.end_kernel(kernel.name, first_line);
        }
        name
    }

    /// Declares variables from an array of words.
    pub(super) fn unpack(&mut self, vars: &[Var], words: &str) {
        for (k, &var) in vars.iter().enumerate() {
            let word = format!("{words}[{k}]");
            let value = match var.ty {
                Type::Scalar(prim) if prim.is_float() => self.bitcast(&word, prim.unsigned(), prim),
                ty => format!("({}){word}", self.ty(ty)),
            };
            let declarator = self.declarator(var.ty, var);
            self.line(format_args!("{declarator} = {value};"));
        }
    }

    /// A scalar or an address as a word.
    pub(super) fn word(&mut self, value: Expr) -> String {
        match value.ty() {
            Type::Scalar(prim) if prim != Prim::Bool => self.bare(Expr::Op(
                ScalarOp::Bitcast(prim.unsigned()),
                Type::Scalar(prim.unsigned()),
                &[value],
            )),
            _ => format!("(kz_word){}", self.expr(value)),
        }
    }

    fn words(&mut self, values: &[Expr]) -> String {
        array("kz_word", values.iter().map(|&value| self.word(value)).collect())
    }
}

/// A pointer to a list, which is never null.
fn array(element: &str, items: Vec<String>) -> String {
    format!("({element}[]){{{}}}", if items.is_empty() { "0".into() } else { commas(items) })
}
