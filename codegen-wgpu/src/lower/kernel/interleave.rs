//! Spreads the arrays of threads out, so that their accesses coalesce.
//!
//! Neighbouring threads tend to be at the same index of their own arrays. So element `k` of a thread's
//! part of a buffer lies at `k * threads + thread`, and an address into it has a *stride* that scales
//! each index. A variable that changes may point into other memory too, so it gets a second variable
//! for its stride.

use kenaz_imp::{Block, Builder, DeviceOp, Expr, Instr, Rewrite, Type, Var, for_each_stmt};
use kenaz_ir::Prim;
use rustc_hash::{FxHashMap, FxHashSet};

/// Whether no address leaves the body for code that takes its array to be contiguous.
pub(super) fn is_possible(body: Block) -> bool {
    let mut escapes = false;
    for_each_stmt(body, &mut |stmt| {
        if let Instr::Print(_, args) | Instr::Call { args, .. } = stmt.instr {
            escapes |= args.iter().any(|arg| matches!(arg.ty(), Type::Memory(_)));
        }
    });
    !escapes
}

/// The body with a stride for some of its free addresses, and for all that derive from them.
pub(super) fn interleave<'a>(
    b: &Builder<'a>,
    strides: FxHashMap<Var, Expr<'a>>,
    body: Block<'a>,
) -> Block<'a> {
    if strides.is_empty() {
        return body;
    }
    let derived = derived_addresses(body, strides.keys().copied().collect());
    Interleaver { b, derived, strides, first_new_id: b.var_count() }.block(body)
}

fn derived_addresses(body: Block, mut pending: Vec<Var>) -> FxHashSet<Var> {
    let mut copies = FxHashMap::<Var, Vec<Var>>::default();
    let mut note =
        |to, value| base(value).into_iter().for_each(|from| copies.entry(from).or_default().push(to));
    for_each_stmt(body, &mut |stmt| match stmt.instr {
        Instr::Let(var, value) | Instr::Declare(var, value) | Instr::Assign(var, value) => note(var, value),
        Instr::While { state, .. } => state.iter().for_each(|&(var, first)| note(var, first)),
        _ => {}
    });
    let mut derived = FxHashSet::default();
    while let Some(var) = pending.pop() {
        derived.insert(var);
        pending.extend(copies.remove(&var).into_iter().flatten());
    }
    derived
}

/// The variable that an address counts from.
fn base(address: Expr) -> Option<Var> {
    match address {
        Expr::Var(var @ Var { ty: Type::Memory(_), .. }) | Expr::Offset(var, _) => Some(var),
        _ => None,
    }
}

struct Interleaver<'i, 'a> {
    b: &'i Builder<'a>,
    /// The variables that may point into a thread's part of a buffer.
    derived: FxHashSet<Var>,
    /// For those of them that are declared so far.
    strides: FxHashMap<Var, Expr<'a>>,
    /// The variables that are made to hold strides have this id or a higher one.
    first_new_id: u32,
}

impl<'a> Rewrite<'a> for Interleaver<'_, 'a> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let b = self.b;
        match instr {
            Instr::Let(var, value) if self.derived.contains(&var) => {
                self.keep(instr);
                let stride = self.stride(value);
                let may_change = matches!(stride, Expr::Var(var) if var.id >= self.first_new_id);
                self.strides.insert(var, if may_change { b.bind(stride) } else { stride });
            }
            Instr::Declare(var, first) if self.derived.contains(&var) => {
                self.keep(instr);
                self.strides.insert(var, b.declare(self.stride(first)).into());
            }
            Instr::Assign(var, value) if self.derived.contains(&var) => {
                let Expr::Var(stride) = self.strides[&var] else { panic!("only a variable is assigned") };
                self.keep(instr);
                b.assign(stride, self.stride(value));
            }
            Instr::While { state, head, test, body } => {
                let mut longer = state.to_vec();
                for &(var, first) in state {
                    if self.derived.contains(&var) {
                        let stride = b.var(Type::Scalar(Prim::I64));
                        longer.push((stride, self.stride(first)));
                        self.strides.insert(var, stride.into());
                    }
                }
                self.keep(Instr::While { state: b.slice(&longer), head, test, body });
            }
            Instr::Store { memory, index, value, hint } => {
                self.keep(Instr::Store { memory, index: self.scaled(memory, index), value, hint });
            }
            Instr::Device(&DeviceOp::Atomic { old, op, memory, index, value }) => {
                let atomic = DeviceOp::Atomic { old, op, memory, index: self.scaled(memory, index), value };
                self.keep(Instr::Device(b.arena().alloc(atomic)));
            }
            Instr::Copy { to, from, count } if self.has_stride(to) || self.has_stride(from) => {
                let [to, from] = [to, from].map(|address| self.name(address));
                b.repeat(0, self.expr(count), 1, |index| {
                    b.store(to, self.scaled(to, index), b.load(from, self.scaled(from, index)));
                });
            }
            Instr::Device(&DeviceOp::AllowReads { memory, count }) if self.has_stride(memory) => {
                let memory = self.name(memory);
                b.repeat(0, self.expr(count), 1, |index| {
                    b.allow_reads(b.offset(memory, self.scaled(memory, index)), 1)
                });
            }
            _ => self.keep(instr),
        }
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        match self.operands_of(expr) {
            Expr::Load(memory, &index) => self.b.load(memory, self.scaled(memory, index)),
            Expr::Offset(memory, &index) => self.b.offset(memory, self.scaled(memory, index)),
            expr => expr,
        }
    }
}

impl<'a> Interleaver<'_, 'a> {
    fn has_stride(&self, address: Expr) -> bool {
        base(address).is_some_and(|var| self.derived.contains(&var))
    }

    fn stride(&self, address: Expr) -> Expr<'a> {
        base(address).and_then(|var| self.strides.get(&var).copied()).unwrap_or(1.into())
    }

    fn scaled(&self, memory: Var, index: Expr<'a>) -> Expr<'a> {
        self.b.mul(index, self.stride(memory.into()))
    }

    fn name(&mut self, address: Expr<'a>) -> Var {
        let var = self.b.var(address.ty());
        self.derived.extend(self.has_stride(address).then_some(var));
        self.instr(Instr::Let(var, address));
        var
    }
}
