//! Appending IR to the running trace. All of it expects that an `Operation` has begun.
//!
//! Nothing here ties a result's Rust type to the IR's: the public operations' signatures do that.

use kenaz_ir::{self as ir, Atom, Fault, Op, Scalar, ScalarOp, Type, VarId};

use super::trace::{self, Sees};
use super::value::{assemble, leaves, parts};
use super::{Leaf, Prim, Val, Value};

pub(super) fn push(op: Op) -> Vec<VarId> {
    trace::with(|trace| trace.builder.push(op))
}

pub(super) fn type_of(operand: impl Into<Atom>) -> Type {
    trace::with(|trace| trace.builder.vars.type_of(operand.into()))
}

/// The extent of each axis of an operand.
pub(super) fn shape(operand: impl Into<Atom>) -> Vec<Val<i64>> {
    type_of(operand).shape.into_iter().map(Val::new).collect()
}

pub(super) fn atoms(indices: &[Val<i64>]) -> Vec<Atom> {
    indices.iter().map(|index| index.atom()).collect()
}

pub(super) fn scalar<T: Prim>(op: ScalarOp, operands: &[Atom]) -> Val<T> {
    Val::new(scalar_atom(op, operands))
}

/// Outside any `compile`, an operation on constants gives a constant, which stays valid.
pub(super) fn scalar_atom(op: ScalarOp, operands: &[Atom]) -> Atom {
    let evaluate =
        || op.eval(&operands.iter().map(|operand| operand.as_const()).collect::<Option<Vec<_>>>()?);
    trace::with(|trace| match trace.is_scratch.then(evaluate).flatten() {
        Some(constant) => constant.into(),
        None => trace.builder.scalar(op, operands),
    })
}

pub(super) fn check(holds: Val<bool>, fault: Fault, values: impl Value) {
    let (holds, values) = (holds.atom(), leaves(values));
    trace::with(|trace| trace.builder.check(holds, fault, values));
}

/// The element or row of each column at `indices`.
pub(super) fn read(columns: &[VarId], indices: &[Val<i64>]) -> Vec<Atom> {
    let indices = atoms(indices);
    trace::with(|trace| columns.iter().map(|&column| trace.builder.index(column, &indices)).collect())
}

/// One column for each result of `element`, which is traced at an index into `space`.
pub(super) fn map(space: &[Val<i64>], element: impl FnOnce(&[Val<i64>]) -> Vec<Atom>) -> Vec<VarId> {
    let space = atoms(space);
    let body = trace::body(Sees::Surroundings, || element(&index_params(space.len())));
    trace::with(|trace| trace.builder.map_of(&space, body))
}

/// [`map`] for typed elements. `A` is `E` inside one `Arr` for each axis of `space`.
pub(super) fn tabulate<A: Value, E: Value>(space: &[Val<i64>], element: impl FnOnce(&[Val<i64>]) -> E) -> A {
    assemble(map(space, |indices| parts(element(indices))))
}

pub(super) fn branch(
    test: Val<bool>,
    yes: impl FnOnce() -> Vec<Atom>,
    no: impl FnOnce() -> Vec<Atom>,
) -> Vec<Atom> {
    let test = test.atom();
    let (yes, no) = (trace::body(Sees::Surroundings, yes), trace::body(Sees::Surroundings, no));
    push(Op::If { test, yes, no }).into_iter().map(Atom::from).collect()
}

/// Adds parameters of type `i64` to the open body.
pub(super) fn index_params(count: usize) -> Vec<Val<i64>> {
    trace::with(|trace| trace.builder.index_params(count)).into_iter().map(Val::new).collect()
}

/// Adds parameters with the exact types of `models` to the open body.
pub(super) fn params_like<V: Value>(models: &[Atom]) -> V {
    let declare = |ty| trace::with(|trace| trace.builder.param(ty));
    assemble(models.iter().map(|&model| declare(type_of(model))))
}

/// Adds parameters that bind their own sizes to the open body.
pub(super) fn binding_params<V: Value>(leaves: Vec<Leaf>) -> V {
    let declare = |leaf: Leaf| trace::with(|trace| trace.builder.binding_param(leaf.prim, leaf.rank));
    assemble(leaves.into_iter().map(declare))
}

/// A scalar or an array whose contents do not matter.
pub(super) fn placeholder(prim: ir::Prim, shape: Vec<Atom>) -> Atom {
    if shape.is_empty() {
        Scalar::zero(prim).into()
    } else {
        push(Op::Unspecified(Type { prim, shape }))[0].into()
    }
}
