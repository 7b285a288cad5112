//! Refuses a kernel that the device, or WGSL, cannot express. Printing then cannot fail.

use kenaz_imp::{Block, Callee, DeviceOp, Expr, Instr, Kernel, Part, Program, StoreHint, Use};
use kenaz_ir::{Prim, Span};

use super::{Limit, ShaderError, WgslFunction, status, uniform};
use crate::GpuTarget;

/// WGSL allows 127 levels of braces. The printer adds a few, and expressions share a limit on the
/// parser's recursion with them.
const MAX_NESTING: usize = 120;

pub(super) fn check(
    program: &Program,
    kernel: &Kernel,
    uses: &[Use],
    target: &GpuTarget,
    foreign: &[WgslFunction],
) -> Result<(), ShaderError> {
    let error = |limit, span| ShaderError { kernel: kernel.name.to_owned(), limit, span };
    let checker = Checker { program, target, foreign };
    checker.block(kernel.body, 0).map_err(|(limit, span)| error(limit, Some(span)))?;
    match uniform::size(uses) {
        bytes @ uniform::TOO_LARGE.. => {
            Err(error(Limit::Uniform { bytes, most: uniform::TOO_LARGE - 1 }, None))
        }
        _ => Ok(()),
    }
}

struct Checker<'c, 'a> {
    program: &'c Program<'a>,
    target: &'c GpuTarget,
    foreign: &'c [WgslFunction],
}

impl Checker<'_, '_> {
    fn block(&self, block: Block, depth: usize) -> Result<(), (Limit, Span)> {
        for stmt in block {
            let (mut has_f64, mut nested) = (false, Vec::new());
            stmt.instr.for_each_part(|part| match part {
                Part::Declares(var) | Part::Assigns(var) => has_f64 |= var.ty.prim() == Prim::F64,
                Part::Expr(value) => {
                    value.for_each_node(&mut |node: Expr| has_f64 |= node.ty().prim() == Prim::F64)
                }
                Part::Block(block) => nested.push(block),
            });
            // The bits of an `f64` are reached only through a 64-bit integer.
            let limit = if has_f64 && !(self.target.has_f64 && self.target.has_int64) {
                Some(Limit::F64)
            } else if depth == MAX_NESTING && !nested.is_empty() {
                Some(Limit::Nesting { most: MAX_NESTING })
            } else {
                self.instr(stmt.instr)
            };
            if let Some(limit) = limit {
                return Err((limit, stmt.span));
            }
            nested.into_iter().try_for_each(|block| self.block(block, depth + 1))?;
        }
        Ok(())
    }

    fn instr(&self, instr: Instr) -> Option<Limit> {
        match instr {
            Instr::Fail(_, values) if values.len() > status::MAX_VALUES => {
                Some(Limit::FailureValues { count: values.len(), most: status::MAX_VALUES })
            }
            Instr::Device(DeviceOp::Atomic { old, .. }) if old.ty.prim().bytes() == 8 => {
                (!self.target.has_wide_atomics()).then_some(Limit::WideAtomic(old.ty.prim()))
            }
            Instr::Store { memory, hint: StoreHint::Colliding, .. } => {
                let prim = memory.ty.prim();
                (!self.target.stores_whole(prim)).then_some(Limit::WideCollision(prim))
            }
            Instr::Call { callee: Callee::Foreign(position), .. } => {
                let function = &self.program.foreign[position];
                if !self.foreign.iter().any(|wgsl| wgsl.name == function.name) {
                    return Some(Limit::ForeignMissing(function.name.clone()));
                }
                let has_array =
                    function.param_slots.iter().chain(&function.result_slots).any(|slot| slot.rank > 0);
                has_array.then(|| Limit::ForeignArray(function.name.clone()))
            }
            _ => None,
        }
    }
}
