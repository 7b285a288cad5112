//! AArch64's own instructions, for the float operations that the vector extensions lack.

use kenaz_imp::VectorOp;
use kenaz_ir::{Prim, ScalarOp};

use super::expr::{Instance, Native, Operation};
use super::unit::{Unit, bytes};
use crate::Isa;

impl Unit {
    /// The compilers share no builtins here, so the bodies are assembly. They are guarded, which
    /// lets the same source run on any machine.
    pub(super) fn neon_body(&mut self, instance: Instance) -> Option<Native> {
        let ty = instance.ty();
        if self.isa != Isa::Neon || bytes(ty) != 16 || !ty.prim().is_float() {
            return None;
        }
        let shape = if ty.prim() == Prim::F32 { "4s" } else { "2d" };
        let unary = |mnemonic| {
            format!("__asm__(\"{mnemonic} %0.{shape}, %1.{shape}\" : \"=w\"(a) : \"w\"(a));\nreturn a;")
        };
        let body = match instance.operation {
            Operation::Op(ScalarOp::Sqrt) => unary("fsqrt"),
            Operation::Op(ScalarOp::Floor) => unary("frintm"),
            Operation::Op(ScalarOp::Ceil) => unary("frintp"),
            Operation::Op(ScalarOp::Trunc) => unary("frintz"),
            Operation::Op(ScalarOp::RoundEven) => unary("frintn"),
            Operation::Op(ScalarOp::MulAdd) => format!(
                "__asm__(\"fmla %0.{shape}, %1.{shape}, %2.{shape}\" : \"+w\"(c) : \"w\"(a), \"w\"(b));\nreturn c;"
            ),
            Operation::Vector(VectorOp::RsqrtEstimate) => {
                format!("return 1 / {};", self.apply_at(Operation::Op(ScalarOp::Sqrt), ty, &["a"]))
            }
            _ => return None,
        };
        Some(Native::Both(format!(
            "#ifdef __aarch64__\n{body}\n#else\n{}\n#endif",
            self.portable_body(instance)
        )))
    }
}
