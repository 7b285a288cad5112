//! The legaliser: how a block's lanes are spread over registers, and moved between them.
//!
//! A value takes as many registers as its lanes fill, so `f64` takes twice as many as `f32`. Where
//! they fill less than one, the vector is shorter.

use std::cell::RefCell;

use indexmap::IndexMap;
use kenaz_imp::{Block, Builder, Expr, Instr, Type, Var, VectorOp};
use kenaz_ir::{Prim, Scalar, ScalarOp};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::value::{Parts, Value};
use crate::CpuTarget;

/// Emits the operations of one block of lanes, each into a variable of its own.
pub(super) struct Registers<'a, 'c> {
    pub(super) b: &'c Builder<'a>,
    pub(super) target: &'c CpuTarget,
    /// The number of lanes in the block.
    pub(super) count: u16,
    /// The width of a mask that nothing else decides.
    pub(super) mask_bits: u32,
    /// The pure operations whose results are in scope, oldest first.
    computed: RefCell<IndexMap<Expr<'a>, Var, FxBuildHasher>>,
    /// The register and the lane that each extracted scalar came from.
    extracted: RefCell<FxHashMap<Expr<'a>, (Expr<'a>, u16)>>,
}

impl<'a, 'c> Registers<'a, 'c> {
    pub(super) fn new(b: &'c Builder<'a>, target: &'c CpuTarget, count: u16, mask_bits: u32) -> Self {
        Self { b, target, count, mask_bits, computed: RefCell::default(), extracted: RefCell::default() }
    }

    /// The block of what `fill` emits, whose variables are then out of scope.
    pub(super) fn scope<R>(&self, fill: impl FnOnce() -> R) -> (Block<'a>, R) {
        let known = self.computed.borrow().len();
        let filled = self.b.block_with(fill);
        self.computed.borrow_mut().truncate(known);
        filled
    }

    /// Names a pure operation on unchanging operands, unless it has a name already.
    pub(super) fn pure(&self, expr: Expr<'a>) -> Expr<'a> {
        match expr {
            Expr::Const(_) | Expr::Var(_) | Expr::Vector(VectorOp::Broadcast, _, [Expr::Const(_)]) => expr,
            _ => (*self.computed.borrow_mut().entry(expr).or_insert_with(|| self.b.name(expr))).into(),
        }
    }

    /// Whether `name` holds the result of a pure operation.
    pub(super) fn names(&self, name: Expr<'a>, expr: Expr<'a>) -> bool {
        self.computed.borrow().get(&expr).is_some_and(|&var| name == var.into())
    }

    pub(super) fn scalar(&self, op: ScalarOp, operands: &[Expr<'a>]) -> Expr<'a> {
        self.pure(self.b.op(op, operands))
    }

    pub(super) fn vector(&self, op: VectorOp<'a>, ty: Type, operands: &[Expr<'a>]) -> Expr<'a> {
        self.pure(Expr::Vector(op, ty, self.b.slice(operands)))
    }

    /// The type of the registers of a value.
    pub(super) fn ty(&self, prim: Prim) -> Type {
        match prim {
            Prim::Bool => self.mask_ty(self.mask_bits),
            _ => Type::Vector { prim, lanes: self.mask_ty(prim.bits()).lanes() },
        }
    }

    pub(super) fn mask_ty(&self, bits: u32) -> Type {
        Type::Mask { bits: bits as u8, lanes: self.count.min((self.target.vector_bits / bits) as u16) }
    }

    /// One register of type `ty` for each group of lanes, made from the number of its first lane.
    pub(super) fn each(&self, ty: Type, make: impl FnMut(u16) -> Expr<'a>) -> Parts<'a> {
        self.collect((0..self.count).step_by(ty.lanes().into()).map(make))
    }

    pub(super) fn collect(&self, parts: impl IntoIterator<Item = Expr<'a>>) -> Parts<'a> {
        self.b.slice(&parts.into_iter().collect::<Vec<_>>())
    }

    /// Computes a value in registers.
    pub(super) fn parts(&self, value: Value<'a>) -> Parts<'a> {
        let (prim, ty) = (value.prim(), self.ty(value.prim()));
        let sum = |op, a, b| self.parts(self.lanewise(op, &[Value::Uniform(a), Value::Varying(b)]));
        match value {
            Value::Varying(parts) => parts,
            Value::Uniform(scalar) => self.broadcast(scalar, ty),
            Value::Affine { base, stride } => {
                let steps = match stride.as_int() {
                    Some(stride) => self.constants(prim, |lane| stride * i128::from(lane)),
                    None => sum(ScalarOp::Mul, stride, self.constants(prim, i128::from)),
                };
                if base.as_int() == Some(0) { steps } else { sum(ScalarOp::Add, base, steps) }
            }
            Value::Widened { offset, narrow } if offset.as_int() == Some(0) => self.resize(narrow, prim),
            Value::Widened { offset, narrow } => sum(ScalarOp::Add, offset, self.resize(narrow, prim)),
            Value::Piecewise(piecewise) => self.parts(self.general_op(piecewise.op, piecewise.operands)),
            Value::Test(..) => self.mask(value, self.natural_bits(&[value])),
        }
    }

    pub(super) fn broadcast(&self, scalar: Expr<'a>, ty: Type) -> Parts<'a> {
        let source = self.extracted.borrow().get(&scalar).copied();
        let part = match source {
            // The value need not leave the vector registers.
            Some((source, lane)) if source.ty() == ty => {
                self.permute(source, source, (0..ty.lanes()).map(|_| lane))
            }
            _ => self.vector(VectorOp::Broadcast, ty, &[scalar]),
        };
        self.each(ty, |_| part)
    }

    fn constants(&self, prim: Prim, of_lane: impl Fn(u16) -> i128) -> Parts<'a> {
        self.build(prim, |lane| Scalar::from_int(prim, of_lane(lane)).into())
    }

    /// Registers filled lane by lane.
    pub(super) fn build(&self, prim: Prim, mut of_lane: impl FnMut(u16) -> Expr<'a>) -> Parts<'a> {
        let ty = self.ty(prim);
        self.each(ty, |first| {
            self.vector(
                VectorOp::Build,
                ty,
                &(first..first + ty.lanes()).map(&mut of_lane).collect::<Vec<_>>(),
            )
        })
    }

    /// An operation on numbers of one type, done register by register.
    pub(super) fn lanewise(&self, op: ScalarOp, operands: &[Value<'a>]) -> Value<'a> {
        let ty = self.ty(operands[0].prim());
        let ty = if op.is_comparison() { ty.mask() } else { ty };
        Value::Varying(self.zip(&self.all_parts(operands), |parts| Expr::Op(op, ty, parts)))
    }

    /// The same for an operation that only vectors have.
    pub(super) fn lanewise_vector(&self, op: VectorOp<'a>, operands: &[Value<'a>]) -> Value<'a> {
        Value::Varying(self.zip(&self.all_parts(operands), |parts| Expr::Vector(op, parts[0].ty(), parts)))
    }

    fn all_parts(&self, values: &[Value<'a>]) -> Vec<Parts<'a>> {
        values.iter().map(|&value| self.parts(value)).collect()
    }

    /// A pure operation on the corresponding registers of each operand.
    pub(super) fn zip(&self, operands: &[Parts<'a>], make: impl Fn(Parts<'a>) -> Expr<'a>) -> Parts<'a> {
        self.collect(
            (0..operands[0].len())
                .map(|k| self.pure(make(self.collect(operands.iter().map(|parts| parts[k]))))),
        )
    }

    pub(super) fn reinterpret(&self, parts: Parts<'a>, ty: Type) -> Parts<'a> {
        self.zip(&[parts], |part| Expr::Vector(VectorOp::Reinterpret, ty, part))
    }

    /// The same lanes in longer or shorter vectors.
    pub(super) fn regroup(&self, mut parts: Parts<'a>, lanes: u16) -> Parts<'a> {
        while parts[0].ty().lanes() < lanes {
            let joined = 0..2 * parts[0].ty().lanes();
            parts = self.collect(parts.chunks(2).map(|pair| self.permute(pair[0], pair[1], joined.clone())));
        }
        self.collect(parts.iter().flat_map(|&part| {
            let firsts = (0..part.ty().lanes()).step_by(lanes.into());
            firsts.map(move |first| self.permute(part, part, first..first + lanes))
        }))
    }

    /// A shuffle of two registers.
    pub(super) fn permute(&self, a: Expr<'a>, b: Expr<'a>, pattern: impl Iterator<Item = u16>) -> Expr<'a> {
        let pattern: Vec<_> = pattern.collect();
        if pattern.iter().copied().eq(0..a.ty().lanes()) {
            return a;
        }
        let lanes = pattern.len() as u16;
        let ty = match a.ty() {
            Type::Mask { bits, .. } => Type::Mask { bits, lanes },
            ty => Type::Vector { prim: ty.prim(), lanes },
        };
        self.vector(VectorOp::Shuffle(self.b.slice(&pattern)), ty, &[a, b])
    }

    /// A register whose each lane is a given lane of a given register.
    pub(super) fn assemble(&self, sources: &[(Expr<'a>, u16)]) -> Expr<'a> {
        let (mut result, lanes) = (sources[0].0, sources.len() as u16);
        // Where each lane is in `result`, once it is there.
        let mut places: Vec<_> =
            sources.iter().map(|&(source, lane)| (source == result).then_some(lane)).collect();
        loop {
            let missing = places.iter().position(Option::is_none);
            let next = missing.map_or(result, |lane| sources[lane].0);
            let pattern: Vec<_> = (0..lanes)
                .zip(sources)
                .zip(&mut places)
                .map(|((position, &(source, lane)), place)| {
                    let from = place.or((source == next).then_some(lanes + lane));
                    *place = from.map(|_| position);
                    from.unwrap_or(position)
                })
                .collect();
            result = self.permute(result, next, pattern.into_iter());
            if missing.is_none() {
                return result;
            }
        }
    }

    /// See [`LaneOp::Shuffle`](kenaz_imp::LaneOp::Shuffle).
    pub(super) fn shuffle(&self, operands: [Value<'a>; 2], pattern: &[u16]) -> Value<'a> {
        let bits = self.natural_bits(&operands);
        let parts = operands.map(|x| if x.prim() == Prim::Bool { self.mask(x, bits) } else { self.parts(x) });
        let lanes = parts[0][0].ty().lanes();
        let is_fill = |entry: u16| operands[usize::from(entry / self.count)].as_uniform().is_some();
        Value::Varying(self.collect(pattern.chunks(lanes.into()).map(|entries| {
            // Any lane of a uniform value will do. One that continues the run of its neighbours
            // makes the shuffle a shift, which machines do faster.
            let shift = (0..)
                .zip(entries)
                .find(|&(_, &entry)| !is_fill(entry))
                .map(|(at, &entry)| entry + lanes - at);
            let source = |(at, &entry): (u16, &u16)| {
                let part = parts[usize::from(entry / self.count)][usize::from(entry % self.count / lanes)];
                (part, if is_fill(entry) { shift.unwrap_or(0) + at } else { entry } % lanes)
            };
            self.assemble(&(0..).zip(entries).map(source).collect::<Vec<_>>())
        })))
    }

    pub(super) fn reverse(&self, value: Value<'a>) -> Value<'a> {
        self.shuffle([value; 2], &(0..self.count).rev().collect::<Vec<_>>())
    }

    /// The scalar in one lane.
    pub(super) fn extract(&self, value: Value<'a>, lane: Expr<'a>) -> Expr<'a> {
        let b = self.b;
        let in_lane = |op, operands: &[Value<'a>]| {
            self.scalar(op, &operands.iter().map(|&operand| self.extract(operand, lane)).collect::<Vec<_>>())
        };
        let parts = match value {
            Value::Uniform(scalar) => return scalar,
            Value::Affine { base, stride } => {
                return self.pure(b.add(base, b.mul(b.cast(lane, value.prim()), stride)));
            }
            Value::Widened { offset, narrow } => {
                return self
                    .pure(b.add(offset, b.cast(self.extract(Value::Varying(narrow), lane), Prim::I64)));
            }
            Value::Test(op, operands) => return in_lane(op, operands),
            Value::Piecewise(piecewise) => return in_lane(piecewise.op, piecewise.operands),
            Value::Varying(parts) => parts,
        };
        let (prim, lanes) = (parts[0].ty().lane(), parts[0].ty().lanes());
        let scalar = if let Some(lane) = lane.as_int() {
            let (part, lane) = (parts[lane as usize / usize::from(lanes)], lane as u16 % lanes);
            let scalar = self.vector(VectorOp::Extract(lane), Type::Scalar(prim), &[part]);
            self.extracted.borrow_mut().insert(scalar, (part, lane));
            scalar
        } else {
            let spilled = b.scratch(prim, self.count.into());
            (0..)
                .step_by(lanes.into())
                .zip(self.reinterpret(parts, Type::Vector { prim, lanes }))
                .for_each(|(first, &part)| b.store(spilled, first, part));
            b.bind(b.load(spilled, lane))
        };
        self.pure(b.cast(scalar, value.prim()))
    }

    /// Runs scalar code for one active lane after another, given the lane's number.
    pub(super) fn for_each_lane(&self, active: Value<'a>, fill: impl FnOnce(Expr<'a>)) {
        let b = self.b;
        b.repeat(0, i64::from(self.count), 1, |lane| {
            b.splice(self.scope(|| b.when(self.extract(active, lane), || fill(lane))).0);
        });
    }

    /// The value that one of two pieces of code computes, as a scalar test decides.
    pub(super) fn either(
        &self,
        test: Expr<'a>,
        prim: Prim,
        mut side: impl FnMut(bool) -> Value<'a>,
    ) -> Value<'a> {
        if let Some(known) = test.as_int() {
            return side(known != 0);
        }
        let results: Vec<_> =
            self.parts(Scalar::zero(prim).into()).iter().map(|&zero| self.b.declare(zero)).collect();
        let [yes, no] = [true, false].map(|holds| {
            let fill = || {
                results.iter().zip(self.parts(side(holds))).for_each(|(&var, &part)| self.b.assign(var, part))
            };
            self.scope(fill).0
        });
        self.b.emit(Instr::If { test, yes, no });
        Value::Varying(self.collect(results.into_iter().map(Expr::Var)))
    }
}
