//! Constants and scalar operations, with the meaning that [`ScalarOp::eval`] gives them.

use kenaz_ir::ScalarOp::{self, *};
use kenaz_ir::{Prim, Scalar};

use super::expr::Code;
use crate::wgsl::repr::{bits_of, from_bits, is_wide, long, value_type};

pub(super) fn constant(value: Scalar) -> Code {
    let bits = value.bits();
    Code::from(match value.prim() {
        Prim::Bool => value.to_string(),
        Prim::I32 if bits == 1 << 31 => format!("i32({value})"),
        Prim::I8 | Prim::I16 | Prim::I32 => format!("{value}i"),
        Prim::U8 | Prim::U16 | Prim::U32 => format!("{value}u"),
        Prim::I64 | Prim::U64 => long(bits),
        Prim::F32 if f32::from_bits(bits as u32).is_normal() => format!("{value}f"),
        Prim::F64 if f64::from_bits(bits).is_normal() => format!("{value}lf"),
        // WGSL has no infinity and no NaN, and drivers take a product with zero to be zero.
        Prim::F32 => format!("hidden_f32({bits:#x}u)"),
        Prim::F64 => format!("hidden_f64({bits:#x}lu)"),
    })
}

/// `prim` is the type of the last operand.
pub(super) fn operation(op: ScalarOp, prim: Prim, operands: &[Code]) -> Code {
    let (a, b) = (&operands[0], &operands[operands.len() - 1]);
    match op {
        Select => Code::call("select", &[b.clone(), operands[1].clone(), a.clone()]),
        Cast(to) => cast(a, prim, to),
        // As a constant expression, the bits of an infinity would be an error.
        Bitcast(to) if to.is_float() => a.converted(|a| bits_of(prim, a)).through(&format!("hidden_{to}")),
        Bitcast(to) => a.converted(|a| bits_of(prim, a)).converted(|bits| from_bits(to, bits)),
        Ne if prim.is_float() || is_wide(prim) => operation(Eq, prim, operands).prefix("!"),
        _ if prim.is_float() => Code::call(&format!("{}_{prim}", op.name()), operands),
        _ if prim == Prim::Bool => on_bools(op, a, b),
        And => a.infix("&", b),
        Or => a.infix("|", b),
        Xor => a.infix("^", b),
        Not => a.prefix("~").wrapped(prim),
        Abs if !prim.is_signed() => a.clone(),
        _ if is_wide(prim) => on_longs(op, prim, operands),
        _ => on_words(op, prim, operands),
    }
}

fn on_bools(op: ScalarOp, a: &Code, b: &Code) -> Code {
    match op {
        Not => a.prefix("!"),
        And => a.infix("&", b),
        Or => a.infix("|", b),
        Eq => a.infix("==", b),
        Xor | Ne => a.infix("!=", b),
        Lt => a.prefix("!").infix("&", b),
        Le => a.prefix("!").infix("|", b),
        _ => panic!("`{}` does not take bool", op.name()),
    }
}

fn on_longs(op: ScalarOp, prim: Prim, operands: &[Code]) -> Code {
    let (either_sign, this_sign) = (format!("{}64", op.name()), format!("{}_{prim}", op.name()));
    match op {
        Neg | Abs | Add | Sub | Mul | Eq => Code::call(&either_sign, operands),
        Div | Rem | MulHigh | Min | Max | Lt | Le => Code::call(&this_sign, operands),
        CountOnes | LeadingZeros | TrailingZeros => Code::call(&either_sign, operands).through("widen_u32"),
        Shl | Shr => {
            let count = operands[1].through("low").infix("&", &"63u".into());
            Code::call(if op == Shl { &either_sign } else { &this_sign }, &[operands[0].clone(), count])
        }
        _ => panic!("`{}` does not take {prim}", op.name()),
    }
}

fn on_words(op: ScalarOp, prim: Prim, operands: &[Code]) -> Code {
    let (a, b) = (&operands[0], &operands[operands.len() - 1]);
    let (ty, width) = (value_type(prim), prim.bits());
    let function = format!("{}_{ty}", op.name());
    let word = |number: u32| Code::from(format!("{number}u"));
    let bits = || a.converted(|a| bits_of(prim, a));
    match op {
        Neg => constant(Scalar::zero(prim)).infix("-", a).wrapped(prim),
        Abs => a.through("abs").wrapped(prim),
        Add => a.infix("+", b).wrapped(prim),
        Sub => a.infix("-", b).wrapped(prim),
        Mul => a.infix("*", b).wrapped(prim),
        Div | Rem => Code::call(&function, operands).wrapped(prim),
        MulHigh if width == 32 => Code::call(&function, operands),
        MulHigh => Code::call(&format!("shr_{ty}"), &[a.infix("*", b), word(width)]),
        Min | Max => Code::call(op.name(), operands),
        Shl | Shr => {
            Code::call(&function, &[a.clone(), b.through("u32").infix("&", &word(width - 1))]).wrapped(prim)
        }
        CountOnes => bits().through("countOneBits").through(ty),
        LeadingZeros => bits().through("countLeadingZeros").infix("-", &word(32 - width)).through(ty),
        TrailingZeros => Code::call("min", &[bits().through("countTrailingZeros"), word(width)]).through(ty),
        Eq => a.infix("==", b),
        Ne => a.infix("!=", b),
        Lt => a.infix("<", b),
        Le => a.infix("<=", b),
        _ => panic!("`{}` does not take {prim}", op.name()),
    }
}

fn cast(a: &Code, from: Prim, to: Prim) -> Code {
    let named = || a.through(&format!("{to}_from_{from}"));
    match (from, to) {
        _ if from == to => a.clone(),
        (Prim::F32 | Prim::F64, Prim::Bool) => a.through(&format!("is_zero_{from}")).prefix("!"),
        (_, Prim::Bool) => operation(Ne, from, &[a.clone(), constant(Scalar::zero(from))]),
        (Prim::I64 | Prim::U64, Prim::F32 | Prim::F64) => named(),
        // A constant that is too large for `f32` would be an error.
        (Prim::F64, Prim::F32) => a.through("hide_f64").through("f32").through("hide_f32"),
        (_, Prim::F32 | Prim::F64) => a.through(to.name()).through(&format!("hide_{to}")),
        (Prim::F32 | Prim::F64, _) if to.bytes() >= 4 => named(),
        (Prim::F32 | Prim::F64, _) => {
            let (least, greatest) = to.int_range().expect("an integer type has a range");
            let [least, greatest] = [least, greatest].map(|limit| constant(Scalar::from_int(to, limit)));
            Code::call("clamp", &[a.through(&format!("{}_from_{from}", value_type(to))), least, greatest])
        }
        (Prim::I64 | Prim::U64, Prim::I64 | Prim::U64) => a.clone(),
        (Prim::I64 | Prim::U64, _) => a.through("low").converted(|bits| from_bits(to, bits)),
        (Prim::Bool, Prim::I64 | Prim::U64) => a.through("u32").through("widen_u32"),
        (_, Prim::I64 | Prim::U64) => a.through(&format!("widen_{}", value_type(from))),
        _ => a.through(value_type(to)).wrapped(to),
    }
}
