//! Operations on scalars, each meaning exactly what [`ScalarOp::eval`] does.

use kenaz_imp::{Type, VectorOp};
use kenaz_ir::{Prim, Scalar, ScalarOp};

use super::expr::{Instance, Operation, infix};
use super::unit::{Unit, commas};

impl Unit {
    /// The operation as an expression that mentions each operand once, if there is one.
    pub(super) fn scalar_inline(&mut self, instance: Instance, args: &[&str]) -> Option<String> {
        use ScalarOp::*;
        let (ty, prim, a) = (instance.result?, instance.params[0].prim(), args[0]);
        let op = match instance.operation {
            Operation::Op(op) => op,
            Operation::Vector(VectorOp::Reinterpret) => return Some(format!("({}){a}", self.ty(ty))),
            Operation::Vector(VectorOp::Seldom) => return Some(format!("__builtin_expect({a}, 0)")),
            _ => return None,
        };
        let libm =
            |name| format!("__builtin_{name}{}({})", if prim == Prim::F32 { "f" } else { "" }, commas(args));
        let promoted = match op {
            Math(_) | Stencil(_) => panic!("`{}` is written out before C is emitted", op.name()),
            Rem if prim.is_float() => panic!("float remainders are lowered before C is emitted"),
            Div | Rem if prim.is_signed() => return None,
            Neg => format!("(-{a})"),
            Not if prim == Prim::Bool => format!("(!{a})"),
            Not => format!("(~{a})"),
            Abs if prim.is_float() => libm("fabs"),
            Abs if !prim.is_signed() => a.into(),
            Sqrt => libm("sqrt"),
            Floor => libm("floor"),
            Ceil => libm("ceil"),
            Trunc => libm("trunc"),
            RoundEven => libm("rint"),
            MulAdd => libm("fma"),
            CountOnes => {
                format!("({})__builtin_popcountll(({}){a})", self.prim(prim), self.prim(prim.unsigned()))
            }
            MulHigh => {
                let wide = match (prim.is_signed(), prim.bits()) {
                    (true, 64) => "__int128",
                    (false, 64) => "unsigned __int128",
                    (true, _) => self.prim(Prim::I64),
                    (false, _) => self.prim(Prim::U64),
                };
                format!("({})(({wide}){a} * {} >> {})", self.prim(prim), args[1], prim.bits())
            }
            Shl | Shr => format!("({a} {} ({} & {}))", infix(op)?, args[1], prim.bits() - 1),
            Select => return Some(format!("({a} ? {} : {})", args[1], args[2])),
            Cast(Prim::Bool) => format!("({a} != 0)"),
            Cast(to) if prim.is_float() && to.is_int() => return None,
            Bitcast(to) if prim.is_float() != to.is_float() => return None,
            Cast(to) | Bitcast(to) => return Some(format!("({}){a}", self.prim(to))),
            _ => format!("({a} {} {})", infix(op)?, args[1]),
        };
        Some(self.demoted(promoted, ty))
    }

    /// The body of the helper for an operation that has no inline form.
    pub(super) fn scalar_body(&mut self, instance: Instance) -> String {
        use ScalarOp::*;
        let prim = instance.params[0].prim();
        let op = match instance.operation {
            Operation::Op(op) => op,
            Operation::Copy => return "if (c > 0 && a != b) __builtin_memcpy(a, b, c * sizeof *a);".into(),
            // A value gets the same estimate whether or not it is in a vector.
            estimate @ Operation::Vector(VectorOp::RecipEstimate | VectorOp::RsqrtEstimate)
                if self.is_x86() =>
            {
                let ty = Type::Vector { prim, lanes: 4 };
                let vector = self.broadcast(ty, "a");
                return format!("return {}[0];", self.apply_at(estimate, ty, &[&vector]));
            }
            Operation::Vector(VectorOp::RecipEstimate) => return "return 1 / a;".into(),
            Operation::Vector(VectorOp::RsqrtEstimate) => return "return 1 / __builtin_sqrtf(a);".into(),
            other => panic!("{other:?} does not take scalars"),
        };
        let bits = prim.bits();
        let value = match op {
            Abs => "a < 0 ? -a : a".into(),
            Div => "b == -1 ? -a : a / b".into(),
            Rem => "b == -1 ? 0 : a % b".into(),
            // In this order, a `b` that is known to be a number leaves one instruction.
            Min if prim.is_float() => "b != b ? a : a < b ? a : b".into(),
            Max if prim.is_float() => "b != b ? a : a > b ? a : b".into(),
            Min => "a < b ? a : b".into(),
            Max => "a > b ? a : b".into(),
            LeadingZeros => {
                format!("a ? __builtin_clzll(({})a) - {} : {bits}", self.prim(prim.unsigned()), 64 - bits)
            }
            TrailingZeros => format!("a ? __builtin_ctzll(a) : {bits}"),
            Bitcast(to) => format!("(union {{ {} from; {} to; }}){{a}}.to", self.prim(prim), self.prim(to)),
            Cast(to) => {
                let (least, greatest) = to.int_range().expect("other casts are inline");
                // Both limits are powers of two or zero, and so exact as floats.
                let [low, high] =
                    [least, greatest + 1].map(|limit| self.constant(Scalar::from_int(prim, limit)));
                let [least, greatest] =
                    [least, greatest].map(|limit| self.constant(Scalar::from_int(to, limit)));
                format!("a != a ? 0 : a <= {low} ? {least} : a >= {high} ? {greatest} : ({})a", self.prim(to))
            }
            _ => panic!("`{}` is inline for {prim}", op.name()),
        };
        format!("return {value};")
    }
}
