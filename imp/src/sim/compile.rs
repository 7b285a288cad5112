//! Compiles a kernel of a verified program to bytecode. Calls are inlined.

use kenaz_ir::{Prim, Scalar, ScalarOp, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bytecode::{Atomic, Code, Inst, Kernel, Rare, Register, fixed};
use super::counters::Port;
use super::{Violation, ViolationKind};
use crate::{
    AtomicOp, Block, Callee, DeviceOp, DeviceQuery, Expr, Instr, Program, Query, Site, StoreHint, Use, Var,
};

pub(super) fn compile<'a>(program: &Program<'a>, kernel: &crate::Kernel<'a>) -> Result<Kernel, Violation> {
    let local = kernel.local().iter().map(|block| block.memory.ty.prim()).collect();
    let registers = vec![0; fixed::ARGS as usize];
    let mut compiler = Compiler {
        program,
        out: Kernel { name: kernel.name.into(), registers, local, ..Kernel::default() },
        leaves: FxHashMap::from_iter([(kernel.thread.into(), fixed::THREAD)]),
        assignable: FxHashSet::default(),
        temporaries: Vec::new(),
        temporaries_in_use: 0,
        scratch: Vec::new(),
        span: Span::UNKNOWN,
    };
    let uses = kernel.all_uses(program).into_iter().map(|used| match used {
        Use::Scalar(var) | Use::Memory(var) => var.into(),
        Use::Data(position, prim) => Expr::Data(position, prim),
        Use::Size(size) => DeviceQuery::GetSize(size).into(),
    });
    for leaf in uses.chain(kernel.local().iter().map(|block| block.memory.into())) {
        compiler.declare(leaf);
    }
    compiler.block(kernel.body)?;
    compiler.emit(inst(Code::End));
    Ok(compiler.out)
}

struct Compiler<'p, 'a> {
    program: &'p Program<'a>,
    out: Kernel,
    /// The registers of variables, constants and uses.
    leaves: FxHashMap<Expr<'a>, Register>,
    assignable: FxHashSet<Register>,
    /// Registers for the parts of one statement's expressions.
    temporaries: Vec<Register>,
    temporaries_in_use: usize,
    /// The `Scratch` addresses of the open blocks.
    scratch: Vec<Register>,
    span: Span,
}

impl<'a> Compiler<'_, 'a> {
    fn block(&mut self, block: Block<'a>) -> Result<(), Violation> {
        let outer = self.scratch.len();
        self.stmts(block)?;
        self.close_scratch(outer);
        Ok(())
    }

    fn stmts(&mut self, block: Block<'a>) -> Result<(), Violation> {
        for stmt in block {
            (self.span, self.temporaries_in_use) = (stmt.span, 0);
            match stmt.instr {
                Instr::If { test, yes, no } => {
                    let a = self.value(test);
                    let mut skip = self.emit(Inst { a, ..inst(Code::JumpUnless) });
                    self.block(yes)?;
                    if !no.is_empty() {
                        let to_no = std::mem::replace(&mut skip, self.emit(inst(Code::Jump)));
                        self.land(to_no);
                        self.block(no)?;
                    }
                    self.land(skip);
                }
                Instr::For { index, start, end, step, body } => {
                    let (b, a) = (self.snapshot(end), self.declare(index.into()));
                    self.compute(a, start);
                    let enter = self.emit(Inst { a, b, ..inst(Code::EnterFor) });
                    self.block(body)?;
                    self.emit(Inst { a, b, c: enter + 1, bits: step as u64, ..inst(Code::NextFor) });
                    self.land(enter);
                }
                Instr::While { state, head, test, body } => {
                    state.iter().for_each(|&(var, first)| self.simple(Instr::Declare(var, first)));
                    let (top, outer) = (self.out.code.len() as u32, self.scratch.len());
                    self.stmts(head)?;
                    let a = self.value(test);
                    let leave = self.emit(Inst { a, ..inst(Code::JumpUnless) });
                    self.block(body)?;
                    self.end_scratch(outer);
                    self.span = stmt.span;
                    self.emit(Inst { c: top, ..inst(Code::NextWhile) });
                    self.land(leave);
                    self.close_scratch(outer);
                }
                Instr::Call { callee, args, results } => self.call(callee, args, results)?,
                instr => self.simple(instr),
            }
        }
        Ok(())
    }

    fn call(&mut self, callee: Callee, args: &[Expr<'a>], results: &[Var]) -> Result<(), Violation> {
        let function = match callee {
            Callee::Defined(position) => self.program.functions[position],
            Callee::Foreign(position) => {
                let detail =
                    format!("it calls the foreign function `{}`", self.program.foreign[position].name);
                let violation = Violation::new(ViolationKind::Unsupported, detail);
                return Err(Violation { kernel: Some(self.out.name.clone()), span: self.span, ..violation });
            }
        };
        let outer = self.scratch.len();
        function.params.iter().zip(args).for_each(|(&param, &arg)| self.simple(Instr::Let(param, arg)));
        self.stmts(function.body)?;
        results
            .iter()
            .zip(function.results)
            .for_each(|(&result, &value)| self.simple(Instr::Let(result, value)));
        self.close_scratch(outer);
        Ok(())
    }

    /// Compiles an instruction that holds no other.
    fn simple(&mut self, instr: Instr<'a>) {
        let rare = match instr {
            Instr::Let(var, value) => {
                let register = self.snapshot(value);
                self.leaves.insert(var.into(), register);
                return;
            }
            Instr::Declare(var, value) => {
                let to = self.declare(var.into());
                self.assignable.insert(to);
                return self.compute(to, value);
            }
            Instr::Assign(var, value) => return self.compute(self.leaves[&var.into()], value),
            Instr::Store { memory, index, value, hint } => return self.store(memory, index, value, hint),
            Instr::Device(&DeviceOp::Atomic { old, op, memory, index, value }) => {
                return self.atomic(old, op, memory, index, value);
            }
            Instr::Device(&DeviceOp::Barrier(space)) => {
                self.out.has_barrier = true;
                self.emit(inst(Code::Barrier(space)));
                return;
            }
            // One thread runs at a time, so its accesses take effect in order.
            Instr::Device(DeviceOp::Fence(_)) => return,
            Instr::Device(&DeviceOp::AllowReads { memory, count }) => {
                Rare::AllowReads { memory: self.value(memory), count: self.value(count) }
            }
            Instr::Copy { to, from, count } => {
                let ports = [true, false].map(|reads| self.port(to.ty().prim(), reads, !reads));
                Rare::Copy { to: self.value(to), from: self.value(from), count: self.value(count), ports }
            }
            Instr::Scratch(memory, count) => {
                let to = self.declare(memory.into());
                self.scratch.push(to);
                Rare::Scratch { to, prim: memory.ty.prim(), count }
            }
            Instr::Allocate { memory, shape, contents, result: _, site } => {
                let (prim, shape) = (memory.ty.prim(), self.values(shape));
                Rare::Allocate { to: self.declare(memory.into()), prim, shape, contents, site }
            }
            Instr::Free(memory) => Rare::Free(self.value(memory)),
            Instr::Fail(site, values) => Rare::Fail(site, self.values(values)),
            Instr::Print(site, values) => {
                let Site::Print { values: slots, .. } = &self.program.sites[site.0] else {
                    panic!("{site:?} is not a print")
                };
                let port = self.out.ports.len() as u32;
                slots.iter().for_each(|slot| _ = self.port(slot.prim, true, false));
                Rare::Print { site, slots: slots.clone(), words: self.values(values), port }
            }
            _ => panic!("a device's kernel has no {instr:?}"),
        };
        self.rare(rare);
    }

    fn store(&mut self, memory: Var, index: Expr<'a>, value: Expr<'a>, hint: StoreHint) {
        let (place, collides) = (self.access(memory, index, false, true), hint == StoreHint::Colliding);
        if let Expr::Load(source, &position) = value {
            let take = Inst { code: Code::Take, ..self.access(source, position, true, false) };
            self.emit(take);
            self.emit(Inst { code: if collides { Code::PutColliding } else { Code::Put }, ..place });
        } else {
            let to = self.value(value);
            self.emit(Inst { code: if collides { Code::StoreColliding } else { Code::Store }, to, ..place });
        }
    }

    fn atomic(&mut self, old: Var, op: AtomicOp<'a>, memory: Var, index: Expr<'a>, value: Expr<'a>) {
        let (place, value, to) =
            (self.access(memory, index, true, true), self.value(value), self.declare(old.into()));
        let op = match op {
            AtomicOp::Add => Atomic::Add,
            AtomicOp::SignedMin => Atomic::Min { signed: true },
            AtomicOp::SignedMax => Atomic::Max { signed: true },
            AtomicOp::UnsignedMin => Atomic::Min { signed: false },
            AtomicOp::UnsignedMax => Atomic::Max { signed: false },
            AtomicOp::And => Atomic::And,
            AtomicOp::Or => Atomic::Or,
            AtomicOp::Xor => Atomic::Xor,
            AtomicOp::Exchange => Atomic::Exchange,
            AtomicOp::CompareExchange(expected) => {
                self.compute(to, expected);
                Atomic::CompareExchange
            }
        };
        self.emit(Inst { code: Code::Atomic(op), to, bits: value.into(), ..place });
    }

    /// A load of an element, with a port of its own.
    fn access(&mut self, memory: Var, index: Expr<'a>, reads: bool, writes: bool) -> Inst {
        let (a, b) = (self.value(memory.into()), self.value(index));
        Inst { a, b, c: self.port(memory.ty.prim(), reads, writes), ..inst(Code::Load) }
    }

    fn port(&mut self, prim: Prim, reads: bool, writes: bool) -> u32 {
        self.out.ports.push(Port { scale: prim.bytes().ilog2(), reads, writes });
        self.out.ports.len() as u32 - 1
    }

    /// The register that holds an expression without any code, if there is one.
    fn leaf(&mut self, expr: Expr<'a>) -> Option<Register> {
        Some(match expr {
            Expr::Const(value) => self.constant(value.bits()),
            Expr::Null(_) => fixed::ZERO,
            Expr::Query(Query::Address(memory)) => self.leaves[&memory.into()],
            Expr::Query(Query::Device(query)) => match query {
                DeviceQuery::GroupId(dimension) => fixed::GROUP_ID + u32::from(dimension),
                DeviceQuery::LocalId(dimension) => fixed::LOCAL_ID + u32::from(dimension),
                DeviceQuery::GlobalId(dimension) => fixed::GLOBAL_ID + u32::from(dimension),
                DeviceQuery::LocalSize(dimension) => fixed::LOCAL_SIZE + u32::from(dimension),
                DeviceQuery::GlobalSize(dimension) => fixed::GLOBAL_SIZE + u32::from(dimension),
                DeviceQuery::LockstepWidth => self.constant(1),
                DeviceQuery::GetSize(_) | DeviceQuery::GetSizeMax(_) => self.leaves[&expr],
            },
            Expr::Var(_) | Expr::Data(..) => self.leaves[&expr],
            _ => return None,
        })
    }

    /// A register that holds a value until the end of the statement.
    fn value(&mut self, expr: Expr<'a>) -> Register {
        self.leaf(expr).unwrap_or_else(|| {
            if self.temporaries_in_use == self.temporaries.len() {
                let register = self.register();
                self.temporaries.push(register);
            }
            let to = self.temporaries[self.temporaries_in_use];
            self.temporaries_in_use += 1;
            self.compute(to, expr);
            to
        })
    }

    fn values(&mut self, exprs: &[Expr<'a>]) -> Vec<Register> {
        exprs.iter().map(|&expr| self.value(expr)).collect()
    }

    /// A register that keeps a value until the end of the enclosing block.
    fn snapshot(&mut self, expr: Expr<'a>) -> Register {
        self.leaf(expr).filter(|register| !self.assignable.contains(register)).unwrap_or_else(|| {
            let to = self.register();
            self.compute(to, expr);
            to
        })
    }

    /// Only the last instruction writes `to`, so the expression may read it.
    fn compute(&mut self, to: Register, expr: Expr<'a>) {
        let in_use = self.temporaries_in_use;
        let last = match expr {
            Expr::Op(op, _, operands) => self.operation(op, operands),
            Expr::Load(memory, &index) => self.access(memory, index, true, false),
            Expr::Offset(memory, &index) => {
                Inst { a: self.value(memory.into()), b: self.value(index), ..inst(Code::Offset) }
            }
            _ => Inst {
                a: self.leaf(expr).unwrap_or_else(|| panic!("a device's kernel has no {expr}")),
                ..inst(Code::Move)
            },
        };
        self.emit(Inst { to, ..last });
        self.temporaries_in_use = in_use;
    }

    fn operation(&mut self, op: ScalarOp, operands: &[Expr<'a>]) -> Inst {
        use ScalarOp::*;
        let (prim, mut registers) = (operands[0].ty().prim(), self.values(operands));
        registers.resize(3, fixed::ZERO);
        let on = |code, bits| Inst {
            code,
            to: fixed::ZERO,
            a: registers[0],
            b: registers[1],
            c: registers[2],
            bits,
        };
        let ones = |prim| Scalar::from_bits(prim, u64::MAX).bits();
        let sign = u64::from(prim.is_signed()) << (prim.bits() - 1);
        let shift = |code| Inst { c: prim.bits() - 1, ..on(code, ones(prim)) };
        match (op, prim) {
            (Select, _) => on(Code::Select, 0),
            (Bitcast(_), _) => on(Code::Move, 0),
            (Add, Prim::F32) => on(Code::AddF32, 0),
            (Sub, Prim::F32) => on(Code::SubF32, 0),
            (Mul, Prim::F32) => on(Code::MulF32, 0),
            (Lt, Prim::F32) => on(Code::LtF32, 0),
            (Add, Prim::F64) => on(Code::AddF64, 0),
            (Sub, Prim::F64) => on(Code::SubF64, 0),
            (Mul, Prim::F64) => on(Code::MulF64, 0),
            (Lt, Prim::F64) => on(Code::LtF64, 0),
            (_, Prim::F32 | Prim::F64) => on(Code::Eval(op, prim), 0),
            (Add, _) => on(Code::Add, ones(prim)),
            (Sub, _) => on(Code::Sub, ones(prim)),
            (Mul, _) => on(Code::Mul, ones(prim)),
            (And, _) => on(Code::And, 0),
            (Or, _) => on(Code::Or, 0),
            (Xor, _) => on(Code::Xor, 0),
            (Not, _) => Inst { b: self.constant(ones(prim)), ..on(Code::Xor, 0) },
            (Eq, _) => on(Code::Eq, 0),
            (Ne, _) => on(Code::Ne, 0),
            (Lt, _) => on(Code::Lt, sign),
            (Le, _) => on(Code::Le, sign),
            (Min, _) => on(Code::Min, sign),
            (Max, _) => on(Code::Max, sign),
            (Shl, _) => shift(Code::Shl),
            (Shr, Prim::I64) => shift(Code::ShrI64),
            (Div, Prim::I64) => on(Code::DivI64, 0),
            (Rem, Prim::I64) => on(Code::RemI64, 0),
            (Shr, _) if sign == 0 => shift(Code::ShrUnsigned),
            (Div, _) if sign == 0 => on(Code::DivUnsigned, 0),
            (Rem, _) if sign == 0 => on(Code::RemUnsigned, 0),
            (Cast(to), _) if to.is_int() => Inst { b: self.constant(sign), ..on(Code::Resize, ones(to)) },
            _ => on(Code::Eval(op, prim), 0),
        }
    }

    fn constant(&mut self, bits: u64) -> Register {
        let key = Scalar::from(bits).into();
        self.leaves.get(&key).copied().unwrap_or_else(|| {
            let register = self.declare(key);
            self.out.registers[register as usize] = bits;
            register
        })
    }

    fn declare(&mut self, leaf: Expr<'a>) -> Register {
        let register = self.register();
        self.leaves.insert(leaf, register);
        register
    }

    fn register(&mut self) -> Register {
        self.out.registers.push(0);
        self.out.registers.len() as Register - 1
    }

    fn end_scratch(&mut self, outer: usize) {
        (outer..self.scratch.len()).for_each(|position| self.rare(Rare::EndScratch(self.scratch[position])));
    }

    fn close_scratch(&mut self, outer: usize) {
        self.end_scratch(outer);
        self.scratch.truncate(outer);
    }

    fn rare(&mut self, rare: Rare) {
        self.emit(Inst { c: self.out.rare.len() as u32, ..inst(Code::Rare) });
        self.out.rare.push(rare);
    }

    /// Gives the instruction's position.
    fn emit(&mut self, inst: Inst) -> u32 {
        self.out.code.push(inst);
        self.out.spans.push(self.span);
        self.out.code.len() as u32 - 1
    }

    /// Makes a jump go to the next instruction.
    fn land(&mut self, jump: u32) {
        self.out.code[jump as usize].c = self.out.code.len() as u32;
    }
}

fn inst(code: Code) -> Inst {
    Inst { code, to: fixed::ZERO, a: fixed::ZERO, b: fixed::ZERO, c: 0, bits: 0 }
}
