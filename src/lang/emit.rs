//! Appending IR to the running trace. All of it expects that an `Operation` has begun.

use kenaz_ir::{self as ir, Atom, Op, Scalar, Type, VarId};

use super::value::assemble;
use super::{Leaf, Value, trace};

pub(super) fn push(op: Op) -> Vec<VarId> {
    trace::with(|trace| trace.builder.push(op))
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
