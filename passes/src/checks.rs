//! Turns each precondition into explicit checks, and so takes a program from the source stage to
//! the checked stage. The memory safety of compiled code rests on this pass.
//!
//! The checks of a statement come just before it, and fail with the same fault, values and span as
//! the statement does in the interpreter. Those on the shape of a body's results end that body.
//!
//! ```text
//! x = xs[i]        check and(le(0, i), lt(i, n)), index_out_of_range(i, n)
//!             =>   x = xs[i]
//! ```
//!
//! A check is left out only where the text alone proves it: sizes that are the same operand,
//! constants, the extent of an array, or the index of a map or loop over that very extent. The
//! simplifier removes those that take analysis.

use std::mem;

use kenaz_ir::ScalarOp::{Add, And, Eq, Le, Lt, Mul, MulHigh, Ne, Select, Sub};
use kenaz_ir::{
    Atom, Body, Builder, Conflict, Fault, Map, Monoid, Op, Prim, Program, Scalar, ScalarOp, Scatter, Stage,
    VarId,
};
use rustc_hash::FxHashMap;

pub(crate) fn expose_checks(program: Program) -> Program {
    Builder::rewrite(program, Stage::Checked, |builder, _, mut body| {
        Checker { builder, extents: FxHashMap::default() }.body(&mut body);
        body
    })
}

struct Checker<'b> {
    builder: &'b mut Builder,
    /// For the index of each map and counted loop, the size that it stays below.
    extents: FxHashMap<VarId, Atom>,
}

const ZERO: Atom = Atom::Const(Scalar::zero(Prim::I64));

impl Checker<'_> {
    fn body(&mut self, body: &mut Body) {
        self.builder.enter();
        for mut stmt in mem::take(&mut body.stmts) {
            match &stmt.op {
                Op::Map(map) => self.extents.extend(map.body.params.iter().copied().zip(map.space.clone())),
                Op::For { count, step, .. } => self.extents.extend([(step.params[0], *count)]),
                _ => {}
            }
            stmt.op.for_each_body_mut(|nested| self.body(nested));
            self.builder.span = stmt.span;
            self.preconditions(&mut stmt.op);
            self.builder.append(stmt);
        }
        body.stmts = self.builder.exit(Vec::new()).stmts;
    }

    /// No operation is left to a wildcard, so that a new one does not build until it is listed.
    fn preconditions(&mut self, op: &mut Op) {
        match op {
            Op::Scalar(op, operands) => self.divisor(*op, operands),
            Op::Unspecified(ty) => self.not_negative(&ty.shape),
            Op::Index { array, indices } => self.in_range(*array, indices),
            Op::Reshape { array, shape } => self.reshape(*array, shape),
            Op::Update { array, indices, value } => {
                self.in_range(*array, indices);
                self.same_shape(&self.shape(*array)[indices.len()..], &self.shape(*value));
            }
            Op::UpdateSlice { array, start, value } => self.block_inside(*array, start, *value),
            Op::Map(Map { space, elements, body }) => {
                self.not_negative(space);
                elements.iter().for_each(|element| self.not_negative(&element.shape));
                let shapes: Vec<_> = elements.iter().map(|element| element.shape.clone()).collect();
                self.results_have_shapes(body, &shapes, Fault::RaggedRows);
            }
            Op::Reduce { inputs, monoid } | Op::Scan { inputs, monoid, kind: _ } => {
                self.one_length(inputs.iter());
                self.folds(monoid, inputs);
            }
            Op::ReduceSegments { inputs, offsets, count, monoid } => {
                self.one_length(inputs.iter());
                self.folds(monoid, inputs);
                self.not_negative(&[*count]);
                let boundaries = self.scalar(Add, [*count, Atom::size(1)]);
                self.same_shape(&[boundaries], &self.shape(*offsets));
            }
            Op::Filter { keep, inputs } => self.one_length([&*keep].into_iter().chain(inputs.iter())),
            Op::Scatter { target, indices, values } => {
                self.one_length(indices.iter().chain(values.iter()));
                self.scatters(target, values);
            }
            Op::Constant(_)
            | Op::If { .. }
            | Op::For { .. }
            | Op::While { .. }
            | Op::Call { .. }
            | Op::Check(_)
            | Op::Print { .. } => {}
            Op::Seg(_)
            | Op::CmpSizeLe { .. }
            | Op::Copy(_)
            | Op::Lend(_)
            | Op::Own(_)
            | Op::Adopt(_)
            | Op::Free(_) => {
                unreachable!("the source stage has no such operation")
            }
        }
    }

    fn divisor(&mut self, op: ScalarOp, operands: &[Atom]) {
        let prim = self.builder.vars.prim(operands[0]);
        if op.divides(prim) {
            let holds = self.scalar(Ne, [operands[1], Scalar::zero(prim).into()]);
            self.check(holds, Fault::DivisionByZero, [operands[0]]);
        }
    }

    fn not_negative(&mut self, sizes: &[Atom]) {
        for &size in sizes {
            if size.as_var().is_none_or(|size| self.builder.vars.binder(size).is_none()) {
                let holds = self.scalar(Le, [ZERO, size]);
                self.check(holds, Fault::NegativeSize, [size]);
            }
        }
    }

    fn in_range(&mut self, array: VarId, indices: &[Atom]) {
        for (&index, len) in indices.iter().zip(self.shape(array)) {
            if index.as_var().and_then(|index| self.extents.get(&index)) != Some(&len) {
                let sides = [self.scalar(Le, [ZERO, index]), self.scalar(Lt, [index, len])];
                let holds = self.scalar(And, sides);
                self.check(holds, Fault::IndexOutOfRange, [index, len]);
            }
        }
    }

    fn block_inside(&mut self, array: VarId, start: &[Atom], block: VarId) {
        let (outer, inner) = (self.shape(array), self.shape(block));
        for ((&first, &len), &extent) in start.iter().zip(&outer).zip(&inner) {
            // The difference of two sizes cannot wrap, as `first + extent` can.
            let room = self.scalar(Sub, [len, extent]);
            let sides = [self.scalar(Le, [ZERO, first]), self.scalar(Le, [first, room])];
            let (holds, end) = (self.scalar(And, sides), self.scalar(Add, [first, extent]));
            self.check(holds, Fault::SliceOutOfRange, [first, end, len]);
        }
        self.same_shape(&outer[start.len()..], &inner[start.len()..]);
    }

    fn reshape(&mut self, array: VarId, shape: &[Atom]) {
        self.not_negative(shape);
        // A later zero excuses an overflow among the extents before it.
        let mut product = shape[0];
        for &extent in shape.iter().skip(2) {
            let is_zero = self.scalar(Eq, [extent, ZERO]);
            product = self.scalar(Select, [is_zero, ZERO, product]);
        }
        for &extent in &shape[1..] {
            let (low, high) = (self.scalar(Mul, [product, extent]), self.scalar(MulHigh, [product, extent]));
            let halves = [self.scalar(Eq, [high, ZERO]), self.scalar(Le, [ZERO, low])];
            let fits = self.scalar(And, halves);
            self.check(fits, Fault::SizeOverflow, [product, extent]);
            product = low;
        }
        // The array exists, so its own product fits, or has a zero factor that survives wrapping.
        let count = self.shape(array).into_iter().reduce(|a, b| self.scalar(Mul, [a, b]));
        self.equal(&[count.expect("an array has a dimension")], &[product], Fault::BadReshape);
    }

    fn one_length<'a>(&mut self, arrays: impl Iterator<Item = &'a VarId>) {
        let lengths: Vec<_> = arrays.map(|&array| self.builder.vars.shape(array)[0]).collect();
        lengths.iter().for_each(|&len| self.same_shape(&lengths[..1], &[len]));
    }

    fn folds(&mut self, monoid: &mut Monoid, inputs: &[VarId]) {
        let shapes: Vec<_> = monoid.neutral.iter().map(|&part| self.shape(part)).collect();
        for (shape, &input) in shapes.iter().zip(inputs) {
            self.same_shape(shape, &self.shape(input)[1..]);
        }
        self.results_have_shapes(&mut monoid.combine, &shapes, Fault::SizeMismatch);
    }

    fn scatters(&mut self, target: &mut Scatter, values: &[VarId]) {
        let first = self.shape(target.dests[0]);
        for (&dest, &value) in target.dests.iter().zip(values) {
            let shape = self.shape(dest);
            let (indexed, element) = shape.split_at(target.depth);
            self.same_shape(&first[..target.depth], indexed);
            self.same_shape(element, &self.shape(value)[1..]);
        }
        if let Conflict::Combine(monoid) = &mut target.conflict {
            self.folds(monoid, values);
        }
    }

    /// Ends `body` with the checks of its results.
    fn results_have_shapes(&mut self, body: &mut Body, shapes: &[Vec<Atom>], fault: Fault) {
        self.builder.enter();
        for (shape, &result) in shapes.iter().zip(&body.results) {
            self.equal(shape, &self.shape(result), fault.clone());
        }
        body.stmts.extend(self.builder.exit(Vec::new()).stmts);
    }

    fn same_shape(&mut self, wanted: &[Atom], actual: &[Atom]) {
        self.equal(wanted, actual, Fault::SizeMismatch);
    }

    fn equal(&mut self, wanted: &[Atom], actual: &[Atom], fault: Fault) {
        assert_eq!(wanted.len(), actual.len(), "a verified program has one rank here");
        for (&wanted, &actual) in wanted.iter().zip(actual).filter(|(wanted, actual)| wanted != actual) {
            let holds = self.scalar(Eq, [wanted, actual]);
            self.check(holds, fault.clone(), [wanted, actual]);
        }
    }

    fn shape(&self, operand: impl Into<Atom>) -> Vec<Atom> {
        self.builder.vars.shape(operand).to_vec()
    }

    /// Appends a total operation, unless its operands are all constant.
    fn scalar<const N: usize>(&mut self, op: ScalarOp, operands: [Atom; N]) -> Atom {
        let constants: Option<Vec<_>> = operands.iter().map(|operand| operand.as_const()).collect();
        let folded = constants.and_then(|constants| op.eval(&constants));
        folded.map_or_else(|| self.builder.scalar(op, operands), Atom::Const)
    }

    fn check(&mut self, holds: Atom, fault: Fault, values: impl Into<Vec<Atom>>) {
        if holds != Atom::Const(true.into()) {
            self.builder.check(holds, fault, values);
        }
    }
}
