//! Truth values: comparisons, logic, masks of each width, and what a branch asks of them.

use kenaz_imp::{Expr, Type, VectorOp};
use kenaz_ir::ScalarOp::{self, *};
use kenaz_ir::{Prim, Scalar};

use super::registers::Registers;
use super::value::{MOST_DEFERRED, Parts, Value};

impl<'a> Registers<'a, '_> {
    pub(super) fn compare(&self, op: ScalarOp, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        if a.prim().bits() == 64 && [a, b].iter().all(|x| x.usual().as_affine().is_some()) {
            return self.defer(op, a, b);
        }
        if narrow_and_scalar(a, b).is_some() {
            return self.defer(op, a, b);
        }
        self.lanewise(op, &self.narrow_pair(a, b).or_else(|| self.at_mask_width(a, b)).unwrap_or([a, b]))
    }

    /// A short integer and a scalar, at the width of the block's masks. To widen the integer costs no more than
    /// to widen the mask would, and nothing if it is part of a load or leaves a loop.
    fn at_mask_width(&self, a: Value<'a>, b: Value<'a>) -> Option<[Value<'a>; 2]> {
        let wide = [Prim::I16, Prim::I32].into_iter().find(|wide| wide.bits() == self.mask_bits)?;
        let has_scalar = a.as_uniform().or(b.as_uniform()).is_some();
        (has_scalar && a.prim().bits() < wide.bits()).then(|| [a, b].map(|x| self.op(Cast(wide), &[x])))
    }

    /// A comparison of a widened value and a uniform one, in the narrow type.
    fn compare_narrowly(&self, op: ScalarOp, a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
        let ((narrow, scalar), code) = (narrow_and_scalar(a, b)?, self.b);
        let (least, greatest) = narrow.prim().int_range()?;
        let clamped = self.pure(code.min(code.max(scalar, least as i64), greatest as i64));
        let cut = Value::Uniform(self.scalar(Cast(narrow.prim()), &[clamped]));
        let is_first = b.as_uniform().is_some();
        let lanes = self.op(op, &if is_first { [narrow, cut] } else { [cut, narrow] });
        // Clamping matters only to a lane that equals the clamped scalar, which this decides.
        let tie =
            Value::Uniform(self.scalar(op, &if is_first { [clamped, scalar] } else { [scalar, clamped] }));
        Some(self.op(if matches!(op, Lt | Ne) { Or } else { And }, &[tie, lanes]))
    }

    /// `0 <= x` and `x < limit`, or `x <= limit`, as one unsigned comparison of a widened `x`.
    fn range_check(&self, low: Value<'a>, high: Value<'a>) -> Option<Value<'a>> {
        let (Value::Test(Le, &[zero, x]), Value::Test(op @ (Lt | Le), &[same, Value::Uniform(limit)])) =
            (low, high)
        else {
            return None;
        };
        let (x, same, b) = (x.as_narrow()?, same.as_narrow()?, self.b);
        if zero.as_int() != Some(0) || !x.prim().is_signed() || self.parts(x) != self.parts(same) {
            return None;
        }
        let (unsigned, beyond, extra) =
            (x.prim().unsigned(), 1 << (x.prim().bits() - 1), i64::from(op == Le));
        let bound = b.add(b.min(b.max(limit, -extra), beyond - extra), extra);
        Some(self.op(Lt, &[self.cast(x, unsigned), Value::Uniform(self.scalar(Cast(unsigned), &[bound]))]))
    }

    /// An operation on `bool` values, not all of which are uniform.
    pub(super) fn logic(&self, op: ScalarOp, operands: &[Value<'a>]) -> Value<'a> {
        match (op, operands) {
            (Not, &[Value::Test(op @ (And | Or), &[a, b])]) => {
                self.op(if op == And { Or } else { And }, &[self.not(a), self.not(b)])
            }
            (Not, &[Value::Test(op, &[a, b])]) => self.defer(opposite(op), b, a),
            (And | Or, &[a, known] | &[known, a]) if let Some(known) = known.as_int() => {
                if (known != 0) == (op == And) { a } else { Scalar::from(op == Or).into() }
            }
            (And, &[a, b] | &[b, a]) if let Some(in_range) = self.range_check(a, b) => in_range,
            (And | Or, &[a, b]) if a.deferred() + b.deferred() < MOST_DEFERRED => match (a, b) {
                (Value::Varying(_), Value::Varying(_)) => self.combine(op, operands),
                (Value::Uniform(_), _) => self.defer(op, a, b),
                (_, Value::Uniform(_)) => self.defer(op, b, a),
                // A scalar operand stays outermost, where a branch finds it.
                (Value::Test(inner, &[scalar @ Value::Uniform(_), rest]), other)
                | (other, Value::Test(inner, &[scalar @ Value::Uniform(_), rest]))
                    if inner == op =>
                {
                    self.defer(op, scalar, self.op(op, &[rest, other]))
                }
                _ => self.defer(op, a, b),
            },
            (Ne, _) => self.combine(Xor, operands),
            (Eq, _) => self.not(self.combine(Xor, operands)),
            (Lt, &[a, b]) => self.and(self.not(a), b),
            (Le, &[a, b]) => self.op(Or, &[self.not(a), b]),
            _ => self.combine(op, operands),
        }
    }

    pub(super) fn and(&self, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        self.op(And, &[a, b])
    }

    pub(super) fn not(&self, a: Value<'a>) -> Value<'a> {
        self.op(Not, &[a])
    }

    fn defer(&self, op: ScalarOp, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        Value::Test(op, self.b.arena().alloc([a, b]))
    }

    fn combine(&self, op: ScalarOp, operands: &[Value<'a>]) -> Value<'a> {
        Value::Varying(self.combine_at(op, operands, self.natural_bits(operands)))
    }

    fn combine_at(&self, op: ScalarOp, operands: &[Value<'a>], bits: u32) -> Parts<'a> {
        let masks: Vec<_> = operands.iter().map(|&operand| self.mask(operand, bits)).collect();
        self.zip(&masks, |parts| Expr::Op(op, self.mask_ty(bits), parts))
    }

    /// The width at which some truth values are cheapest to combine.
    pub(super) fn natural_bits(&self, values: &[Value<'a>]) -> u32 {
        fn narrowest(values: &[Value]) -> Option<u32> {
            let bits = values.iter().filter_map(|value| match *value {
                Value::Varying(parts) | Value::Widened { narrow: parts, .. } => {
                    Some(parts[0].ty().lane().bits())
                }
                Value::Test(_, operands) => narrowest(operands),
                _ => None,
            });
            bits.min()
        }
        narrowest(values).unwrap_or(self.mask_bits)
    }

    /// Computes a truth value as masks for lanes of a given width.
    pub(super) fn mask(&self, value: Value<'a>, bits: u32) -> Parts<'a> {
        let ty = self.mask_ty(bits);
        let parts = match value {
            Value::Uniform(scalar) => self.broadcast(scalar, ty),
            Value::Test(op @ (And | Or), operands) => self.combine_at(op, operands, bits),
            Value::Test(op, &[a, b]) if let Some(narrow) = self.compare_narrowly(op, a, b) => {
                self.mask(narrow, bits)
            }
            Value::Test(op, &[a, b]) => {
                self.parts(self.arc(op, a, b, ty.lane()).unwrap_or_else(|| self.lanewise(op, &[a, b])))
            }
            _ => self.parts(value),
        };
        match parts[0].ty() {
            from if from == ty => parts,
            from => self.reinterpret(
                self.resize(self.reinterpret(parts, from.with_lane(from.lane())), ty.lane()),
                ty,
            ),
        }
    }

    /// Compares consecutive 64-bit integers with a uniform one, in lanes of type `narrow`.
    ///
    /// On the circle of wrapping integers, those that pass form an arc. Whether it holds a lane
    /// depends only on the circular order of the lane and the arc's two ends. Measured from the
    /// first lane, an end that lies beyond the last can be moved to just beyond it.
    fn arc(&self, op: ScalarOp, a: Value<'a>, b: Value<'a>, narrow: Prim) -> Option<Value<'a>> {
        let (base, stride, limit) = match (op, a, b) {
            (Ne, ..) => return Some(self.not(self.arc(Eq, a, b, narrow)?)),
            (Le, ..) => return Some(self.not(self.arc(Lt, b, a, narrow)?)),
            (_, Value::Affine { base, stride }, Value::Uniform(limit))
            | (_, Value::Uniform(limit), Value::Affine { base, stride }) => (base, stride, limit),
            _ => return None,
        };
        let stride = stride.as_int().filter(|stride| stride.abs() == 1)?;
        let (code, count) = (self.b, i128::from(self.count));
        let narrow = if count + 1 >= 1 << narrow.bits().min(16) { Prim::I32 } else { narrow };
        let word = |value| Expr::from(Scalar::from_int(Prim::U64, value));
        let (least, limit) = (word(a.prim().int_range()?.0), code.cast(limit, Prim::U64));
        let (from, to) = match (op, a) {
            (Eq, _) => (limit, code.add(limit, word(1))),
            (_, Value::Affine { .. }) => (least, limit),
            _ => (code.add(limit, word(1)), least),
        };
        let behind = if stride == 1 { 0 } else { count - 1 };
        let lowest = self.pure(code.sub(code.cast(base, Prim::U64), word(behind)));
        let [from, to] = [from, to].map(|end| self.pure(code.sub(end, lowest)));
        let from = code.min(from, code.add(word(count), code.cast(code.lt(to, from), Prim::U64)));
        let [from, to] = [from, code.min(to, word(count))].map(|end| self.pure(code.cast(end, narrow)));
        // Adding the least value to both sides makes an unsigned comparison a signed one.
        let constant = |value| Expr::from(Scalar::from_int(narrow, value));
        let origin = self.pure(code.sub(constant(narrow.int_range()?.0), from));
        let lanes = Value::affine(self.pure(code.add(origin, constant(behind))), constant(stride));
        Some(self.lanewise(Lt, &[lanes, Value::Uniform(self.pure(code.add(origin, to)))]))
    }

    /// Whether any lane is true.
    pub(super) fn any(&self, value: Value<'a>) -> Expr<'a> {
        match value {
            Value::Uniform(scalar) => scalar,
            Value::Test(op @ (And | Or), &[Value::Uniform(scalar), rest]) => {
                self.scalar(op, &[scalar, self.any(rest)])
            }
            Value::Test(op, &[a, b]) if let Some(narrow) = self.compare_narrowly(op, a, b) => {
                self.any(narrow)
            }
            _ => {
                let mut parts = self.parts(value);
                while parts.len() > 1 {
                    let (low, high) = parts.split_at(parts.len() / 2);
                    parts = self.zip(&[low, high], |pair| Expr::Op(Or, pair[0].ty(), pair));
                }
                self.vector(VectorOp::Any, Type::Scalar(Prim::Bool), parts)
            }
        }
    }

    /// A scalar test that is true if any lane is, and seldom otherwise. It needs no vector.
    pub(super) fn maybe_any(&self, value: Value<'a>) -> Expr<'a> {
        match value {
            Value::Uniform(scalar) => scalar,
            Value::Test(op @ (And | Or), operands) => match operands.map(|operand| self.maybe_any(operand)) {
                [known, other] | [other, known] if known.as_int() == Some(1) => {
                    if op == And {
                        other
                    } else {
                        known
                    }
                }
                both => self.scalar(op, &both),
            },
            Value::Test(op, &[a, b]) if op == Ne || narrow_and_scalar(a, b).is_some() => {
                Scalar::from(true).into()
            }
            Value::Test(Eq, &[a, b]) => {
                self.pure(self.b.not(self.b.or(self.surely(Lt, a, b), self.surely(Lt, b, a))))
            }
            Value::Test(op, &[a, b]) => self.scalar(Not, &[self.surely(opposite(op), b, a)]),
            _ => Scalar::from(true).into(),
        }
    }

    /// A scalar test that, where true, shows that `Lt` or `Le` holds between two affine or
    /// piecewise 64-bit values in every lane.
    pub(super) fn surely(&self, op: ScalarOp, a: Value<'a>, b: Value<'a>) -> Expr<'a> {
        let ((a_is_straight, _, highest), (b_is_straight, lowest, _)) = (self.extent(a), self.extent(b));
        self.all([a_is_straight, b_is_straight, self.scalar(op, &[highest, lowest])])
    }

    /// The conjunction of scalar tests.
    pub(super) fn all(&self, tests: impl IntoIterator<Item = Expr<'a>>) -> Expr<'a> {
        let open = tests.into_iter().filter(|test| test.as_int() != Some(1));
        open.reduce(|a, b| self.b.and(a, b)).map_or(Scalar::from(true).into(), |all| self.pure(all))
    }

    /// Whether a value is known to be affine and not to wrap, and if so its least and greatest lanes.
    pub(super) fn extent(&self, value: Value<'a>) -> (Expr<'a>, Expr<'a>, Expr<'a>) {
        let (b, is_usual, value) = (self.b, value.is_usual(), value.usual());
        let [first, last] = [0, self.count - 1].map(|lane| self.extract(value, i64::from(lane).into()));
        let Value::Affine { stride, .. } = value else { return (is_usual, first, last) };
        // Under this bound the lanes cannot go all the way round, so wrapping swaps their ends.
        const BOUND: i64 = 1 << 40;
        let stride = b.cast(stride, Prim::I64);
        let is_short = self.pure(b.and(b.lt(-BOUND, stride), b.lt(stride, BOUND)));
        let falls = self.pure(b.lt(stride, 0));
        let [low, high] = [[last, first], [first, last]].map(|[yes, no]| self.pure(b.select(falls, yes, no)));
        (self.all([is_usual, is_short, b.le(low, high)]), low, high)
    }

    /// One bit for each lane of a mask.
    pub(super) fn bits(&self, mask: Expr<'a>) -> Expr<'a> {
        self.vector(VectorOp::Bits, Type::Scalar(Prim::U64), &[mask])
    }

    /// How many lanes of one mask are true.
    pub(super) fn population(&self, mask: Expr<'a>) -> Expr<'a> {
        self.pure(self.b.cast(self.b.op(CountOnes, &[self.bits(mask)]), Prim::I64))
    }

    /// A truth value as one bit for each lane, 64 to a word.
    pub(super) fn words(&self, value: Value<'a>) -> Vec<Expr<'a>> {
        let (b, masks) = (self.b, self.parts(value));
        let lanes = u64::from(masks[0].ty().lanes());
        let word = |masks: Parts<'a>| {
            let shifted = (0..)
                .zip(masks)
                .map(|(k, &mask)| b.op(Shl, &[self.bits(mask), Scalar::from(k * lanes).into()]));
            shifted.reduce(|low, high| self.scalar(Or, &[low, high])).expect("a mask")
        };
        masks.chunks(64 / lanes as usize).map(word).collect()
    }

    /// The inverse of [`words`](Self::words), for at most 64 lanes.
    pub(super) fn lanes_of_word(&self, word: Expr<'a>) -> Value<'a> {
        let ty = self.ty(Prim::U32);
        let own =
            Value::Varying(self.build(Prim::U32, |lane| Scalar::from(1u32 << (lane % ty.lanes())).into()));
        let shifted = |first: u16| {
            self.b.cast(self.b.op(Shr, &[word, Scalar::from(u64::from(first)).into()]), Prim::U32)
        };
        let spread = self.each(ty, |first| self.broadcast(self.pure(shifted(first)), ty)[0]);
        self.op(Eq, &[self.op(And, &[Value::Varying(spread), own]), own])
    }

    /// The number of the first true lane. There must be one.
    pub(super) fn first_true(&self, value: Value<'a>) -> Expr<'a> {
        if value.as_uniform().is_some() {
            return 0.into();
        }
        let b = self.b;
        let first_in = |word| b.cast(b.op(TrailingZeros, &[word]), Prim::I64);
        let first = self.words(value).into_iter().rev().fold(None, |later: Option<Expr>, word| {
            Some(later.map_or(first_in(word), |later| {
                b.select(b.cast(word, Prim::Bool), first_in(word), b.add(later, 64))
            }))
        });
        self.pure(first.expect("a mask"))
    }
}

/// The narrow form of a widened value, and the scalar that is on either side of it.
fn narrow_and_scalar<'a>(a: Value<'a>, b: Value<'a>) -> Option<(Value<'a>, Expr<'a>)> {
    a.as_narrow().zip(b.as_uniform()).or(b.as_narrow().zip(a.as_uniform()))
}

/// The comparison of integers that, with the operands swapped, gives the other answer.
fn opposite(op: ScalarOp) -> ScalarOp {
    match op {
        Eq => Ne,
        Ne => Eq,
        Lt => Le,
        _ => Lt,
    }
}
