//! The rules for statements.

use kenaz_ir::Prim;
use rustc_hash::FxHashSet;

use super::Mutability::{Assignable, Fixed};
use super::expr::{BOOL, INDEX};
use super::{Context, Place, Rule, Verdict, Verifier};
use crate::{AtomicOp, Block, Callee, DeviceOp, Expr, Instr, Kernel, Site, Type, Var};

impl<'a> Verifier<'_, 'a> {
    pub(super) fn stmts(&mut self, block: Block<'a>) -> Verdict {
        for stmt in block {
            self.span = stmt.span;
            self.instr_place(stmt.instr)?;
            self.instr(stmt.instr)?;
        }
        Ok(())
    }

    fn block(&mut self, block: Block<'a>) -> Verdict {
        self.within(self.context, |this| this.stmts(block))
    }

    fn instr(&mut self, instr: Instr<'a>) -> Verdict {
        match instr {
            Instr::Let(var, value) => self.typed(value, var.ty).and_then(|()| self.declare(var, Fixed)),
            Instr::Declare(var, value) => {
                self.typed(value, var.ty).and_then(|()| self.declare(var, Assignable))
            }
            Instr::Assign(var, value) => {
                self.require(
                    self.look_up(var)?,
                    Rule::Assignment,
                    format_args!("{var} cannot be assigned here"),
                )?;
                self.typed(value, var.ty)
            }
            Instr::Store { memory, index, value, hint: _ } => self.store(memory, index, value),
            Instr::StoreMasked { memory, index, value, mask } => {
                self.address(memory.into())?;
                [index, value, mask].into_iter().try_for_each(|operand| self.expr(operand))
            }
            Instr::Compress { memory, index, value, keep } => {
                self.store(memory, index, value).and_then(|()| self.typed(keep, BOOL))
            }
            Instr::Prefetch(memory, index) => self.element(memory, index),
            Instr::StoreFence | Instr::Poll => Ok(()),
            Instr::Copy { to, from, count } => self.transfer(to, from, &[count]),
            Instr::If { test, yes, no } => {
                self.typed(test, BOOL)?;
                self.block(yes)?;
                self.block(no)
            }
            Instr::For { index, start, end, step, body } => {
                self.require(step > 0, Rule::Type, "the step is not positive")?;
                self.all_typed(&[start, end], INDEX)?;
                self.indexed(self.context, index, body)
            }
            Instr::While { state, head, test, body } => self.within(self.context, |this| {
                state.iter().try_for_each(|&(var, first)| this.instr(Instr::Declare(var, first)))?;
                this.stmts(head)?;
                this.typed(test, BOOL)?;
                this.stmts(body)
            }),
            Instr::Lanes { lane, count, body } => {
                self.require(count.is_power_of_two(), Rule::Type, "the lane count is not a power of two")?;
                self.indexed(Context { in_lanes: true, ..self.context }, lane, body)
            }
            Instr::EachLane(body) => {
                let context =
                    Context { in_lanes: false, first_assignable: self.in_scope.len(), ..self.context };
                self.within(context, |this| this.stmts(body))
            }
            Instr::InTurn(body) => self.block(body),
            Instr::Scratch(memory, _) => self.declare_as(memory, Type::Memory(memory.ty.prim())),
            Instr::Allocate { memory, shape, contents: _, result: _, site } => {
                let Some(Site::Allocate(_)) = self.program.sites.get(site.0) else {
                    return self.wrong_site();
                };
                self.all_typed(shape, INDEX)?;
                self.declare_as(memory, Type::Memory(memory.ty.prim()))
            }
            Instr::Free(memory) => self.address(memory),
            Instr::Fail(site, values) => {
                let Some(Site::Fail { values: prims, .. }) = self.program.sites.get(site.0) else {
                    return self.wrong_site();
                };
                self.require(prims.len() == values.len(), Rule::Type, "the values do not fit the site")?;
                values.iter().zip(prims).try_for_each(|(&value, &prim)| self.typed(value, Type::Scalar(prim)))
            }
            Instr::Print(site, values) => {
                let Some(Site::Print { values: slots, .. }) = self.program.sites.get(site.0) else {
                    return self.wrong_site();
                };
                self.values(slots, values, "the printed values")
            }
            Instr::Call { callee, args, results } => self.call(callee, args, results),
            Instr::Launch { kernel, threads, parallel } => {
                self.typed(threads, INDEX)?;
                self.typed(parallel, BOOL)?;
                self.kernel(kernel, Place::MapKernel)
            }
            Instr::Device(&op) => self.device_op(op),
        }
    }

    fn device_op(&mut self, op: DeviceOp<'a>) -> Verdict {
        match op {
            DeviceOp::Dispatch { kernel, groups } => {
                self.all_typed(&groups, INDEX)?;
                kernel.group.iter().try_for_each(|group| self.all_typed(&group.size, INDEX))?;
                kernel.local().iter().try_for_each(|block| self.typed(block.count, INDEX))?;
                self.kernel(kernel, Place::GeneralKernel)
            }
            DeviceOp::Transpose { to, from, count, rows, columns } => {
                self.transfer(to, from, &[count, rows, columns])
            }
            DeviceOp::CmpSizeLe { result, size, value } => {
                self.size(size)?;
                self.typed(value, INDEX)?;
                self.declare_as(result, BOOL)
            }
            DeviceOp::Barrier(_) | DeviceOp::Fence(_) => Ok(()),
            DeviceOp::Atomic { old, op, memory, index, value } => {
                let (prim, exchanges) =
                    (memory.ty.prim(), matches!(op, AtomicOp::Exchange | AtomicOp::CompareExchange(_)));
                let exists = prim.bytes() >= 4 && (exchanges || prim.is_int());
                self.require(
                    exists,
                    Rule::Type,
                    format_args!("there is no atomic `{}` of {prim}", op.name()),
                )?;
                self.store(memory, index, value)?;
                if let AtomicOp::CompareExchange(expected) = op {
                    self.typed(expected, Type::Scalar(prim))?;
                }
                self.declare_as(old, Type::Scalar(prim))
            }
            DeviceOp::AllowReads { memory, count } => {
                self.address(memory).and_then(|()| self.typed(count, INDEX))
            }
        }
    }

    fn kernel(&mut self, kernel: &'a Kernel<'a>, place: Place) -> Verdict {
        let (name, is_general) = (kernel.name, place == Place::GeneralKernel);
        self.require(
            kernel.group.is_some() == is_general,
            Rule::Place,
            format_args!("`{name}` is the other kind of kernel"),
        )?;
        kernel.uses.iter().try_for_each(|&var| self.expr(var.into()))?;
        if let Some(known) = self.kernels.insert(name, kernel) {
            // Rewriting makes a copy of a kernel for each of its launches.
            let is_same = std::ptr::eq(known, kernel) || format!("{known:?}") == format!("{kernel:?}");
            return self.require(is_same, Rule::Name, format_args!("two kernels are named `{name}`"));
        }
        let context = Context { name, place, in_lanes: false, first_assignable: self.in_scope.len() };
        self.within(context, |this| {
            kernel
                .local()
                .iter()
                .try_for_each(|block| this.declare_as(block.memory, Type::Memory(block.memory.ty.prim())))?;
            this.indexed(context, kernel.thread, kernel.body)?;
            let (free, uses) = (kernel.free_vars(), kernel.uses.iter().collect::<FxHashSet<_>>());
            let is_exact = free.len() == kernel.uses.len() && free.iter().all(|var| uses.contains(var));
            this.require(is_exact, Rule::Uses, "the uses are not the free variables")
        })
    }

    fn call(&mut self, callee: Callee, args: &[Expr<'a>], results: &[Var]) -> Verdict {
        let earlier = &self.program.functions[..self.host_only.len() - 1];
        let slots = match callee {
            Callee::Defined(position) => earlier.get(position).map(|f| (f.param_slots, f.result_slots)),
            Callee::Foreign(position) => {
                self.program.foreign.get(position).map(|f| (&*f.param_slots, &*f.result_slots))
            }
        };
        let Some((param_slots, result_slots)) = slots else {
            return self.broken(Rule::Reference, format_args!("{callee:?} is not an earlier function"));
        };
        if matches!(callee, Callee::Defined(position) if self.host_only[position]) {
            self.in_host("a call of host code")?;
        }
        self.values(param_slots, args, "the arguments")?;
        self.flattened(result_slots, results.iter().map(|result| result.ty), "the results")?;
        results.iter().try_for_each(|&result| self.declare(result, Fixed))
    }

    fn store(&mut self, memory: Var, index: Expr<'a>, value: Expr<'a>) -> Verdict {
        self.element(memory, index)?;
        let prim = memory.ty.prim();
        self.typed(
            value,
            match value.ty() {
                Type::Vector { lanes, .. } => {
                    Type::Vector { prim: if prim == Prim::Bool { Prim::U8 } else { prim }, lanes }
                }
                _ => Type::Scalar(prim),
            },
        )
    }

    fn transfer(&mut self, to: Expr<'a>, from: Expr<'a>, extents: &[Expr<'a>]) -> Verdict {
        self.address(to)?;
        self.typed(from, to.ty())?;
        self.all_typed(extents, INDEX)
    }

    fn indexed(&mut self, context: Context<'a>, index: Var, body: Block<'a>) -> Verdict {
        self.within(context, |this| this.declare_as(index, INDEX).and_then(|()| this.stmts(body)))
    }

    fn declare_as(&mut self, var: Var, ty: Type) -> Verdict {
        self.require(var.ty == ty, Rule::Type, format_args!("{var} is a {}, not a {ty}", var.ty))?;
        self.declare(var, Fixed)
    }

    fn wrong_site(&self) -> Verdict {
        self.broken(Rule::Reference, "the site is missing, or of another kind")
    }
}
