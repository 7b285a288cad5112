//! Expressions, and the variables that they read.

use kenaz_imp::{Expr, LaneOp, Query, Type, Var};
use kenaz_ir::ScalarOp::{self, *};
use kenaz_ir::{Prim, Scalar};

use super::control::Lanes;
use super::value::{Address, Value};

/// What stands for a variable that is declared in the block. For an address it is the offset.
#[derive(Clone, Copy)]
pub(super) enum Binding<'a> {
    Fixed(Value<'a>),
    /// One scalar variable, or one for each register.
    Mutable {
        vars: &'a [Var],
        /// In this region, the lanes that are not active never read it again.
        region: usize,
    },
}

impl<'a> Lanes<'a, '_> {
    pub(super) fn value(&mut self, expr: Expr<'a>) -> Value<'a> {
        let r = self.registers;
        match expr {
            Expr::Var(var) => self.read(var),
            Expr::Load(..) if let Some(&parts) = self.tiled.get(&expr) => {
                r.cast(Value::Varying(parts), expr.ty().prim())
            }
            Expr::Load(memory, index) => r.load(self.address(Expr::Offset(memory, index)), self.active),
            Expr::Op(op, _, operands) => self.operation(op, operands),
            Expr::Vector(op, ty, operands) => match self.value(operands[0]) {
                Value::Uniform(scalar) => Value::Uniform(r.vector(op, ty, &[scalar])),
                value => r.lanewise_vector(op, &[value]),
            },
            Expr::Lane(op, _, operands) => {
                let first = self.value(operands[0]);
                match op {
                    LaneOp::Shuffle(pattern) => r.shuffle([first, self.value(operands[1])], pattern),
                    LaneOp::Extract(lane) => Value::Uniform(r.extract(first, i64::from(lane).into())),
                    LaneOp::Any => Value::Uniform(r.any(r.and(self.active, first))),
                    LaneOp::Count => {
                        let masks = r.parts(r.and(self.active, first));
                        Value::Uniform(
                            masks
                                .iter()
                                .fold(0.into(), |sum, &mask| r.scalar(Add, &[sum, r.population(mask)])),
                        )
                    }
                }
            }
            Expr::Query(Query::Address(memory)) => {
                let bytes = Value::int(Prim::I64, memory.ty.prim().bytes() as i128);
                r.op(Mul, &[r.absolute(self.address(memory.into())), bytes])
            }
            Expr::Const(_) | Expr::Query(_) => Value::Uniform(r.pure(expr)),
            Expr::Offset(..) | Expr::Null(_) | Expr::Data(..) => panic!("an address is not an operand"),
        }
    }

    fn operation(&mut self, op: ScalarOp, operands: &[Expr<'a>]) -> Value<'a> {
        let (r, prim) = (self.registers, operands[0].ty().prim());
        let values: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
        match (op, &values[..]) {
            (Min | Max, &[a, b]) if prim.is_float() && self.facts.is_number(operands[1]) => {
                r.extreme(op, a, b)
            }
            (Min | Max, &[a, b]) if prim.is_float() && self.facts.is_number(operands[0]) => {
                r.extreme(op, b, a)
            }
            (_, &[a, divisor]) if op.divides(prim) && divisor.as_uniform().is_none() => {
                r.op(op, &[a, r.op(Select, &[self.active, divisor, Value::int(prim, 1)])])
            }
            _ => r.op(op, &values),
        }
    }

    pub(super) fn address(&mut self, expr: Expr<'a>) -> Address<'a> {
        let (r, prim, zero) = (self.registers, expr.ty().prim(), Value::int(Prim::I64, 0));
        match expr {
            Expr::Offset(memory, &index) => {
                let address = self.address(memory.into());
                Address { offset: r.op(Add, &[address.offset, self.value(index)]), ..address }
            }
            Expr::Var(var) if let Some(&base) = self.bases.get(&var) => {
                Address { prim, base, offset: self.read(var) }
            }
            Expr::Var(outer) if !self.facts.is_assigned(outer) => {
                Address { prim, base: Some(outer), offset: zero }
            }
            Expr::Null(_) => Address { prim, base: None, offset: zero },
            _ => Address { prim, base: Some(r.b.name(expr)), offset: zero },
        }
    }

    /// The scalar or the address that an expression has in one lane.
    pub(super) fn in_lane(&mut self, expr: Expr<'a>, lane: Expr<'a>) -> Expr<'a> {
        let r = self.registers;
        if let Type::Memory(_) = expr.ty() {
            let address = self.address(expr);
            return r.pointer(address, r.extract(address.offset, lane)).into();
        }
        r.extract(self.value(expr), lane)
    }

    /// The same for an active lane. Finding the lane is dead code where the value is uniform.
    pub(super) fn in_first_lane(&mut self, expr: Expr<'a>) -> Expr<'a> {
        let lane = if self.facts.varies(expr) { self.registers.first_true(self.active) } else { 0.into() };
        self.in_lane(expr, lane)
    }

    pub(super) fn read(&mut self, var: Var) -> Value<'a> {
        let r = self.registers;
        // The copies keep their value when the variable changes.
        let copy = |var: Var| Expr::from(r.b.name(var.into()));
        match self.bindings.get(&var) {
            Some(&Binding::Fixed(value)) => value,
            None if !self.facts.is_assigned(var) => Value::Uniform(var.into()),
            binding => *self.latest.entry(var).or_insert_with(|| match binding {
                Some(Binding::Mutable { vars, .. }) if vars[0].ty.lanes() > 1 => {
                    Value::Varying(r.collect(vars.iter().map(|&part| copy(part))))
                }
                Some(Binding::Mutable { vars, .. }) => Value::Uniform(copy(vars[0])),
                _ => Value::Uniform(copy(var)),
            }),
        }
    }

    /// The value that a variable is given, which for an address is the offset from its base.
    pub(super) fn contents(&mut self, var: Var, expr: Expr<'a>) -> Value<'a> {
        let Type::Memory(_) = var.ty else { return self.value(expr) };
        let address = self.address(expr);
        let keeps_base = !self.facts.is_assigned(var) || self.facts.is_anchored(var);
        self.bases.insert(var, address.base.filter(|_| keeps_base));
        if keeps_base { address.offset } else { self.registers.absolute(address) }
    }

    pub(super) fn declare(&mut self, var: Var, first: Expr<'a>, region: usize) {
        let (r, first) = (self.registers, self.contents(var, first));
        if !self.facts.is_assigned(var) {
            self.bindings.insert(var, Binding::Fixed(first));
            return;
        }
        let ty = if self.facts.varies(var.into()) { r.ty(first.prim()) } else { Type::Scalar(first.prim()) };
        let vars: Vec<_> = self.pieces(first, ty).iter().map(|&piece| r.b.declare(piece)).collect();
        self.bindings.insert(var, Binding::Mutable { vars: r.b.slice(&vars), region });
        self.latest.insert(var, first);
    }

    pub(super) fn assign(&mut self, var: Var, expr: Expr<'a>) {
        let r = self.registers;
        let Some(&Binding::Mutable { region, .. }) = self.bindings.get(&var) else {
            r.b.assign(var, self.in_first_lane(expr));
            self.latest.remove(&var);
            return;
        };
        let mut value = self.contents(var, expr);
        if region != self.region {
            value = r.op(Select, &[self.active, value, self.read(var)]);
        }
        self.overwrite(var, value);
    }

    /// Changes a variable of the block in every lane, active or not.
    pub(super) fn overwrite(&mut self, var: Var, value: Value<'a>) {
        let Binding::Mutable { vars, .. } = self.bindings[&var] else { panic!("{var} is not mutable") };
        vars.iter()
            .zip(self.pieces(value, vars[0].ty))
            .for_each(|(&var, &piece)| self.registers.b.assign(var, piece));
        self.latest.insert(var, value);
    }

    /// A value as expressions of one type.
    fn pieces(&self, value: Value<'a>, ty: Type) -> &'a [Expr<'a>] {
        let r = self.registers;
        match ty {
            Type::Mask { bits, .. } => r.mask(value, bits.into()),
            Type::Vector { .. } => r.parts(value),
            _ => r.collect([value.as_uniform().expect("lanes agree on a variable that is not varying")]),
        }
    }
}

/// The mask with every lane active.
pub(super) fn all_lanes<'a>() -> Value<'a> {
    Scalar::from(true).into()
}
