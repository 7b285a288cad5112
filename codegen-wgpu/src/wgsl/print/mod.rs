//! Prints the entry point of a legalised kernel.

mod barriers;
mod effects;
mod expr;
mod scalar;
mod stmt;

use std::fmt::Display;

use indexmap::IndexMap;
use kenaz_imp::{Kernel, Program, Use, Var};
use kenaz_ir::Span;
use kenaz_ir::text::Listing;

use super::foreign::Foreign;
use super::points_to::PointsTo;
use super::repr::{from_bits, is_wide};
use super::uniformity::{Effects, Uniformity};

const SIGNATURE: &str = "@compute @workgroup_size(group_size)
fn main(
    @builtin(workgroup_id) place: vec3<u32>,
    @builtin(num_workgroups) places: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
) {
";

/// The entry point, and after it the accessors for addresses that have several possible roots.
pub(super) fn entry_point(
    program: &Program,
    kernel: &Kernel,
    uses: &[Use],
    points_to: &PointsTo,
    uniformity: &Uniformity,
    foreign: &Foreign,
) -> Listing {
    let mut printer = Printer {
        program,
        uses,
        points_to,
        uniformity,
        foreign,
        effects: uniformity.effects_of(kernel.body),
        out: SIGNATURE.into(),
        span: Span::UNKNOWN,
        depth: 1,
        temporaries: 0,
        mask: None,
        is_declared: false,
        switches: IndexMap::new(),
    };
    printer.prologue(kernel);
    if printer.effects.has_barrier {
        printer.group_block(kernel.body)
    } else {
        printer.block(kernel.body)
    }
    let Printer { mut out, switches, .. } = printer;
    out.write(Span::UNKNOWN, "}\n");
    out.end_kernel(kernel.name, 0);
    out.write(Span::UNKNOWN, format_args!("\n{}", switches.into_values().collect::<String>()));
    out
}

struct Printer<'p, 'a> {
    program: &'p Program<'a>,
    uses: &'p [Use],
    points_to: &'p PointsTo<'p>,
    uniformity: &'p Uniformity,
    foreign: &'p Foreign,
    /// Those of the whole kernel.
    effects: Effects,
    out: Listing,
    /// That of the statement being printed.
    span: Span,
    depth: usize,
    temporaries: usize,
    /// The variable that says whether the thread wanted to enter the innermost block that was voted on.
    mask: Option<String>,
    /// Whether the results of the present statement have been declared ahead of it.
    is_declared: bool,
    /// Accessors that choose among roots, by name.
    switches: IndexMap<String, String>,
}

impl Printer<'_, '_> {
    fn prologue(&mut self, kernel: &Kernel) {
        self.line("let group = place.x + places.x * (place.y + places.y * place.z);");
        self.line("if group >= uses.groups { return; }");
        if kernel.group.is_none() {
            self.line("if group == uses.groups - 1u && lane >= uses.threads_in_last { return; }");
        }
        // WGSL counts the flag as uniform only if no thread can write it.
        self.line(match (self.effects.reports(), self.effects.has_barrier) {
            (false, _) => "if status[HAS_STOPPED] != 0u { return; }",
            (true, false) => "if atomicLoad(&status[HAS_STOPPED]) != 0u { return; }",
            (true, true) => "var alive = atomicLoad(&status[HAS_STOPPED]) == 0u;",
        });
        if self.uniformity.has_votes() {
            self.line("var ballot = 0u;");
            self.line("if lane == 0u { atomicStore(&last_aye, 0u); }");
            self.line("workgroupBarrier();");
        }
        if self.effects.has_fence {
            self.line("var atomics_seen = 0u;");
            self.line("var after_fence = 0u;");
        }
        self.line(format_args!("let {} = position(group, group_size, lane);", name(kernel.thread)));
        for (k, &used) in self.uses.iter().enumerate() {
            match used {
                Use::Scalar(var) => {
                    let prim = var.ty.prim();
                    let bits = if is_wide(prim) {
                        format!("from_pair(uses.arg{k})")
                    } else {
                        format!("uses.arg{k}")
                    };
                    self.line(format_args!("let {} = {};", name(var), from_bits(prim, &bits)));
                }
                Use::Memory(var) => self.line(format_args!("let {} = uses.arg{k};", name(var))),
                Use::Data(..) | Use::Size(_) => {}
            }
        }
        kernel.local().iter().for_each(|block| self.line(format_args!("let {} = 0u;", name(block.memory))));
        self.out.write(Span::UNKNOWN, "\n");
    }

    fn line(&mut self, text: impl Display) {
        self.out.line(self.span, 4 * self.depth, text);
    }

    /// Prints `heading { ... }`.
    fn braces(&mut self, heading: impl Display, inside: impl FnOnce(&mut Self)) {
        self.line(format!("{heading} {{").trim_start());
        self.indented(inside);
        self.line("}");
    }

    fn indented(&mut self, inside: impl FnOnce(&mut Self)) {
        let span = self.span;
        self.depth += 1;
        inside(self);
        self.span = span;
        self.depth -= 1;
    }

    fn fresh(&mut self, purpose: &str) -> String {
        self.temporaries += 1;
        format!("{purpose}{}", self.temporaries)
    }

    /// Computes a value now, and gives its name.
    fn bind(&mut self, purpose: &str, value: impl Display) -> String {
        let name = self.fresh(purpose);
        self.line(format_args!("let {name} = {value};"));
        name
    }
}

fn name(var: Var) -> String {
    format!("v{}", var.id)
}
