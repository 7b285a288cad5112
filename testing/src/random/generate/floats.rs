//! Floats that are always exact, so that contraction and regrouping change no result.
//!
//! Each float has a [`Grid`] that holds all of its possible values. An operation whose result would
//! need more bits than the mantissa has first gets its operands tamed. So does whatever crosses a
//! loop, a call or an operator. The sign of a zero is left open, and nothing may observe it.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, MathFn, Prim, Scalar, ScalarOp};

use super::Generator;

/// The multiples of `2^-fraction` whose magnitude is at most `2^magnitude`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Grid {
    magnitude: u32,
    fraction: u32,
}

impl Grid {
    /// Holds every literal. A sum of `2^17` of its values fits an `f32`.
    pub(super) const TAME: Self = Self { magnitude: 5, fraction: 2 };
    pub(super) const TAME_BOUND: i64 = 1 << Self::TAME.magnitude;

    pub(super) fn join(self, other: Self) -> Self {
        Self { magnitude: self.magnitude.max(other.magnitude), fraction: self.fraction.max(other.fraction) }
    }

    pub(super) fn sum_of(self, terms: i64) -> Self {
        Self { magnitude: self.magnitude + (terms as u64).next_power_of_two().ilog2(), ..self }
    }

    fn plus(self, other: Self) -> Self {
        self.join(other).sum_of(2)
    }

    fn times(self, other: Self) -> Self {
        Self { magnitude: self.magnitude + other.magnitude, fraction: self.fraction + other.fraction }
    }

    pub(super) fn fits(self, prim: Prim) -> bool {
        self.magnitude + self.fraction
            <= if prim == Prim::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }
    }
}

impl Generator {
    pub(super) fn grid(&self, value: impl Into<Atom>) -> Grid {
        value.into().as_var().and_then(|value| self.grids.get(&value).copied()).unwrap_or(Grid::TAME)
    }

    pub(super) fn set_grid(&mut self, value: impl Into<Atom>, grid: Grid) {
        let float = value.into().as_var().filter(|&value| self.prim_of(value).is_float());
        self.grids.extend(float.map(|float| (float, grid)));
    }

    fn on_grid(&mut self, value: Atom, grid: Grid) -> Atom {
        self.set_grid(value, grid);
        value
    }

    /// A scalar or array of the same type that lies on [`Grid::TAME`].
    pub(super) fn tame(&mut self, value: impl Into<Atom>) -> Atom {
        let value = value.into();
        if self.grid(value) == Grid::TAME {
            return value;
        }
        self.elementwise(value, |g, wild| {
            let prim = g.prim_of(wild);
            let whole = g.op(Cast(Prim::I64), [wild]);
            let small = g.op(Rem, [whole, Atom::size(Grid::TAME_BOUND - 1)]);
            g.op(Cast(prim), [small])
        })
    }

    pub(super) fn convert_to_float(&mut self, value: Atom, to: Prim) -> Atom {
        let from = self.prim_of(value);
        if from.is_float() {
            let exact = if self.grid(value).fits(to) { value } else { self.tame(value) };
            self.op(Cast(to), [exact])
        } else if from.bits() <= 16 {
            let float = self.op(Cast(to), [value]);
            self.on_grid(float, Grid::TAME.join(Grid { magnitude: from.bits(), fraction: 0 }))
        } else {
            let mask = Scalar::from_int(from, i128::from(Grid::TAME_BOUND - 1)).into();
            let reduction = self.one_of(&[And, Rem]);
            let small = self.op(reduction, [value, mask]);
            self.op(Cast(to), [small])
        }
    }

    /// Applies an operation whose result lies on the grid that `grid` makes of its operands' grids.
    fn exact<const N: usize>(
        &mut self,
        op: ScalarOp,
        mut operands: [Atom; N],
        grid: impl Fn([Grid; N]) -> Grid,
    ) -> Atom {
        if !grid(operands.map(|operand| self.grid(operand))).fits(self.prim_of(operands[0])) {
            operands = operands.map(|operand| self.tame(operand));
        }
        let result = self.op(op, operands);
        self.on_grid(result, grid(operands.map(|operand| self.grid(operand))))
    }

    pub(super) fn float_sum(&mut self, a: Atom, b: Atom) -> Atom {
        let op = self.one_of(&[Add, Add, Sub]);
        self.exact(op, [a, b], |[a, b]| a.plus(b))
    }

    pub(super) fn float_arithmetic(&mut self, a: Atom) -> Atom {
        let prim = self.prim_of(a);
        let constant = |value| Atom::Const(Scalar::from_float(prim, value));
        match self.rng.u32(..20) {
            0..3 => {
                let op = self.one_of(&[Neg, Abs, Floor, Ceil, Trunc, RoundEven]);
                self.op(op, [a])
            }
            3 => {
                let divisor = constant(self.one_of(&[2.0, -2.0, 1.0]));
                self.exact(Div, [a, divisor], |[a, _]| Grid { fraction: a.fraction + 1, ..a })
            }
            4 => {
                let divisor = constant(self.one_of(&[3.0, -1.5, 7.25]));
                self.exact(Rem, [a, divisor], |[a, _]| a)
            }
            5 => {
                let a = self.tame(a);
                let square = self.op(Mul, [a, a]);
                self.op(Sqrt, [square])
            }
            6 => self.power_of_two(a),
            7 => {
                // Adding zero settles the sign of a zero, which its bits would show.
                let settled = self.op(Add, [a, constant(0.0)]);
                let bits = self.op(Bitcast(prim.unsigned()), [settled]);
                let grid = self.grid(a);
                let float = self.chance(50).then(|| self.op(Bitcast(prim), [bits]));
                float.map_or(bits, |float| self.on_grid(float, grid))
            }
            draw => {
                let b = self.scalar(prim);
                match draw {
                    8 | 9 => {
                        let op = self.one_of(&[Min, Max]);
                        self.op(op, [a, b])
                    }
                    10..14 => self.float_sum(a, b),
                    14 | 15 => self.exact(Mul, [a, b], |[a, b]| a.times(b)),
                    16 => {
                        let c = self.scalar(prim);
                        self.exact(MulAdd, [a, b, c], |[a, b, c]| a.times(b).plus(c))
                    }
                    _ => {
                        let (product, c) = (self.exact(Mul, [a, b], |[a, b]| a.times(b)), self.scalar(prim));
                        self.float_sum(product, c)
                    }
                }
            }
        }
    }

    /// A costly maths function whose error rounding removes.
    fn power_of_two(&mut self, value: Atom) -> Atom {
        let whole = self.op(Cast(Prim::I64), [value]);
        let exponent = self.op(And, [whole, Atom::size(3)]);
        let exponent = self.op(Cast(self.prim_of(value)), [exponent]);
        let power = self.op(Math(MathFn::Exp2), [exponent]);
        self.op(RoundEven, [power])
    }
}
