//! False promises, for testing that memory safety and termination never rest on one.
//!
//! A lying program has operators that are not associative, wrong neutral elements, false claims that an
//! operator commutes, duplicate indices in a distinct scatter and bad offsets of segments. It also
//! reads unspecified values and has inexact floats, so two evaluations of one expression may differ.
//! What comes of these flows into indices, sizes and counts like any other value.

use kenaz_ir::ScalarOp::Select;
use kenaz_ir::{Atom, Prim, Scalar};

use super::Generator;

impl Generator {
    /// Whether to lie here. It draws nothing for an honest program.
    pub(super) fn lies(&mut self, percent: u32) -> bool {
        self.is_lying && self.chance(percent)
    }

    /// A scalar, or as a lie one that differs from it always or at times.
    pub(super) fn falsified(&mut self, value: Atom) -> Atom {
        if !self.lies(30) {
            return value;
        }
        let prim = self.prim_of(value);
        if self.chance(50) {
            return self.literal(prim).into();
        }
        let (test, other) = (self.scalar(Prim::Bool), self.scalar(prim));
        self.op(Select, [test, other, value])
    }

    /// A result of an operator, or as a lie one that shows how the operands were grouped.
    pub(super) fn skewed(&mut self, result: Atom, operands: &[Atom]) -> Atom {
        if !self.lies(50) {
            return result;
        }
        let operand = self.one_of(operands);
        let operand = self.convert(operand, self.prim_of(result));
        let change = self.literal(self.prim_of(result)).into();
        let changed = self.mix(operand, change);
        self.mix(result, changed)
    }

    pub(super) fn wild_float(&mut self, prim: Prim) -> Scalar {
        let value = self.one_of(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.1, -1e30, 3e9, 1e-40]);
        Scalar::from_float(prim, value)
    }
}
