//! Expressions. An operation is a C operator where one means the same, and otherwise a call of a
//! helper that is defined on first use.

use kenaz_imp::{DeviceQuery, Expr, Query, Type, VectorOp};
use kenaz_ir::{Prim, Scalar, ScalarOp};

use super::unit::{Unit, commas};

/// What a helper does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation<'a> {
    Op(ScalarOp),
    Vector(VectorOp<'a>),
    /// Puts two vectors end to end.
    Join,
    /// Takes an address, a vector and a mask.
    StoreMasked,
    /// Takes an address, a vector of indices, a vector and a mask.
    Scatter,
    /// Takes an aligned address and a vector.
    Stream,
    /// Takes the address written, the address read and a count.
    Copy,
}

/// An operation at particular types.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instance<'a> {
    pub(super) operation: Operation<'a>,
    pub(super) params: &'a [Type],
    pub(super) result: Option<Type>,
}

impl Instance<'_> {
    /// The type that it works on: that of its result if it has lanes, or else of what it stores or
    /// tests.
    pub(super) fn ty(self) -> Type {
        match (self.operation, self.result) {
            (Operation::Vector(VectorOp::Any | VectorOp::Bits) | Operation::Copy, _) => self.params[0],
            (_, Some(result)) => result,
            (Operation::Scatter, None) => self.params[2],
            (_, None) => self.params[1],
        }
    }

    /// A name that no other instance has.
    fn name(self) -> String {
        let verb = match self.operation {
            Operation::Op(op) => op.name(),
            Operation::Vector(op) => op.name(),
            Operation::Join => "join",
            Operation::StoreMasked => "store",
            Operation::Scatter => "scatter",
            Operation::Stream => "stream",
            Operation::Copy => "copy",
        };
        let mut types: Vec<_> = self.params.iter().copied().chain(self.result).collect();
        types.dedup();
        types.iter().fold(verb.to_owned(), |name, ty| format!("{name}_{ty}").replace('*', "p"))
    }
}

impl Unit {
    /// An expression that may be the operand of any prefix or infix operator.
    pub(super) fn expr(&mut self, expr: Expr) -> String {
        match expr {
            Expr::Const(value) => self.constant(value),
            Expr::Var(var) => var.to_string(),
            Expr::Load(memory, &index) => format!("{memory}[{}]", self.bare(index)),
            Expr::Offset(memory, index) if index.as_int() == Some(0) => memory.to_string(),
            Expr::Offset(memory, &index) => format!("({memory} + {})", self.expr(index)),
            Expr::Data(position, _) => format!("({})data{position}", self.ty(expr.ty())),
            Expr::Null(_) => format!("({})0", self.ty(expr.ty())),
            Expr::Query(Query::Workers) => "cx->workers".into(),
            Expr::Query(Query::Worker) => "cx->worker".into(),
            Expr::Query(Query::Device(DeviceQuery::GetSize(size))) => format!("cx->sizes[{}]", size.0),
            Expr::Query(Query::Device(query)) => panic!("the CPU does not know {query}"),
            Expr::Query(Query::Address(memory)) => format!("({}){memory}", self.prim(Prim::I64)),
            // C compilers turn this into multiplications and shifts, in vectors too.
            Expr::Op(op @ (ScalarOp::Div | ScalarOp::Rem), _, &[a, b]) if is_plain_divisor(b) => {
                format!("({} {} {})", self.expr(a), infix(op).expect("C divides"), self.expr(b))
            }
            Expr::Op(op, ty, operands) => self.operation(Operation::Op(op), Some(ty), operands),
            Expr::Vector(VectorOp::Shuffle(pattern), ty, operands)
                if pattern.iter().copied().eq(0..2 * operands[0].ty().lanes()) =>
            {
                self.operation(Operation::Join, Some(ty), operands)
            }
            Expr::Vector(op, ty, operands) => self.operation(Operation::Vector(op), Some(ty), operands),
            Expr::Lane(..) => panic!("the vectoriser leaves no operation across lanes"),
        }
    }

    /// An expression without the parentheses around it.
    pub(super) fn bare(&mut self, expr: Expr) -> String {
        let text = self.expr(expr);
        let mut depth = 0;
        let first_closed = text.bytes().position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        });
        if text.starts_with('(') && first_closed == Some(text.len() - 1) {
            text[1..text.len() - 1].into()
        } else {
            text
        }
    }

    /// A call of a helper that has no result.
    pub(super) fn effect(&mut self, operation: Operation, operands: &[Expr]) -> String {
        self.operation(operation, None, operands)
    }

    fn operation(&mut self, operation: Operation, result: Option<Type>, operands: &[Expr]) -> String {
        let params: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
        let args: Vec<_> = operands.iter().map(|&operand| self.expr(operand)).collect();
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        self.apply(Instance { operation, params: &params, result }, &args)
    }

    /// An operation whose operands and result all have one type.
    pub(super) fn apply_at(&mut self, operation: Operation, ty: Type, args: &[&str]) -> String {
        self.apply(Instance { operation, params: &vec![ty; args.len()], result: Some(ty) }, args)
    }

    pub(super) fn apply(&mut self, instance: Instance, args: &[&str]) -> String {
        let is_scalar = instance.params.iter().chain(&instance.result).all(|ty| ty.lanes() == 1);
        let inline =
            if is_scalar { self.scalar_inline(instance, args) } else { self.vector_inline(instance, args) };
        inline.unwrap_or_else(|| {
            let name = instance.name();
            // Lanes divide one by one. A call adds little to that, and copies of the loop are slow to compile.
            let divides = matches!(instance.operation, Operation::Op(op) if op.divides(instance.ty().prim()));
            self.helper(&name, is_scalar || !divides, instance.result, instance.params, |unit| {
                if is_scalar {
                    return unit.scalar_body(instance);
                }
                match unit.x86_body(instance).or_else(|| unit.neon_body(instance)) {
                    None => unit.portable_body(instance),
                    Some(Native::Both(body)) => body,
                    Some(Native::Each { gcc, clang }) => either(&gcc, &clang),
                    Some(Native::GccOnly(gcc)) => either(&gcc, &unit.portable_body(instance)),
                }
            });
            format!("{name}({})", commas(args))
        })
    }

    pub(super) fn bitcast(&mut self, value: &str, from: Prim, to: Prim) -> String {
        let operation = Operation::Op(ScalarOp::Bitcast(to));
        self.apply(
            Instance { operation, params: &[Type::Scalar(from)], result: Some(Type::Scalar(to)) },
            &[value],
        )
    }

    pub(super) fn constant(&mut self, value: Scalar) -> String {
        let prim = value.prim();
        let suffix = match prim {
            Prim::F32 => "f",
            Prim::U32 => "u",
            Prim::I64 => "ll",
            Prim::U64 => "ull",
            _ => "",
        };
        let text = match (value.as_int(), value.as_float()) {
            // C has no negative literals, and the magnitude of the least integer is out of range.
            (Some(int), _) if prim.bits() >= 32 && int == -(1 << (prim.bits() - 1)) => {
                format!("{}{suffix} - 1", int + 1)
            }
            (Some(int), _) => format!("{int}{suffix}"),
            (_, Some(float)) if float.is_finite() => format!("{value}{suffix}"),
            (_, Some(float)) if float.is_infinite() => {
                format!("{}__builtin_inf{suffix}()", if float < 0.0 { "-" } else { "" })
            }
            _ => self.bitcast(&format!("{:#x}u", value.bits()), prim.unsigned(), prim),
        };
        if text.starts_with('-') { format!("({text})") } else { text }
    }

    /// Undoes C's promotion of narrow integers to `int`.
    pub(super) fn demoted(&mut self, value: String, ty: Type) -> String {
        match ty {
            Type::Scalar(prim) if prim.is_int() && prim.bits() < 32 => {
                format!("({}){value}", self.prim(prim))
            }
            _ => value,
        }
    }
}

/// The body of a helper that names a machine's own instructions.
pub(super) enum Native {
    Both(String),
    Each {
        gcc: String,
        clang: String,
    },
    /// Clang finds the instruction from the portable form.
    GccOnly(String),
}

fn either(gcc: &str, clang: &str) -> String {
    format!("#ifdef __clang__\n{clang}\n#else\n{gcc}\n#endif")
}

/// C's operator for an operation on two values.
pub(super) fn infix(op: ScalarOp) -> Option<&'static str> {
    use ScalarOp::*;
    Some(match op {
        Add => "+",
        Sub => "-",
        Mul => "*",
        Div => "/",
        Rem => "%",
        And => "&",
        Or => "|",
        Xor => "^",
        Shl => "<<",
        Shr => ">>",
        Eq => "==",
        Ne => "!=",
        Lt => "<",
        Le => "<=",
        _ => return None,
    })
}

/// Whether this is an integer constant by which C's division is always defined.
fn is_plain_divisor(divisor: Expr) -> bool {
    match divisor {
        Expr::Vector(VectorOp::Broadcast, _, &[scalar]) => is_plain_divisor(scalar),
        _ => divisor.as_int().is_some_and(|value| value != 0 && value != -1),
    }
}
