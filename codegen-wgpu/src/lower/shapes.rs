//! The shapes of bodies that have a better kernel than the general one.

use kenaz_imp::AtomicOp;
use kenaz_ir::{Atom, Body, Monoid, Op, Prim, ScalarOp, SegOp, Stmt, Type, VarId, Vars};
use rustc_hash::FxHashSet;

/// Whether a thread that runs `body` may need a block.
pub(super) fn may_allocate(vars: &Vars, body: &Body) -> bool {
    let mut found = false;
    body.for_each_stmt(&mut |stmt| {
        found |= match &stmt.op {
            Op::Index { .. } | Op::Constant(_) | Op::Lend(_) | Op::Reshape { .. } | Op::If { .. } => false,
            Op::Seg(op) if op.elements.iter().any(Type::is_array) => true,
            _ => stmt.results.iter().any(|&result| vars[result].is_array()),
        };
    });
    found
}

/// The variables that a body binds. Any other has one value at all the points of its operation.
pub(super) struct Binders(FxHashSet<VarId>);

impl Binders {
    pub(super) fn of(vars: &Vars, body: &Body) -> Self {
        let mut binders = FxHashSet::default();
        body.for_each_binder(vars, &mut |var| _ = binders.insert(var));
        Self(binders)
    }

    /// Whether none of `atoms` is among them.
    pub(super) fn lack(&self, atoms: &[Atom]) -> bool {
        atoms.iter().filter_map(|atom| atom.as_var()).all(|var| !self.0.contains(&var))
    }
}

/// A map that only swaps two neighbouring runs of axes, the second of which is the last.
pub(super) struct Transposition {
    /// The array that each result is read from.
    pub(super) sources: Vec<VarId>,
    /// The map's axes in the order that the sources have them.
    pub(super) axes: Vec<usize>,
    /// How many outer axes stay where they are.
    pub(super) batch: usize,
}

pub(super) fn transposition(map: &SegOp) -> Option<Transposition> {
    let Body { params, stmts, results } = &map.body;
    let Op::Index { indices: order, .. } = &stmts.first()?.op else { return None };
    let source = |(stmt, &result): (&Stmt, &Atom)| match &stmt.op {
        Op::Index { array, indices } if indices == order && result == stmt.results[0].into() => Some(*array),
        _ => None,
    };
    let sources = stmts.iter().zip(results).map(source).collect::<Option<_>>()?;
    let axis = |&index: &Atom| params.iter().position(|&param| index == param.into());
    let axes: Vec<_> = order.iter().map(axis).collect::<Option<_>>()?;
    let batch = axes.iter().enumerate().position(|(position, &axis)| position != axis)?;
    let swaps = axes[batch..].iter().copied().eq((axes[batch]..params.len()).chain(batch..axes[batch]));
    let only_reads = stmts.len() == results.len() && !map.elements.iter().any(Type::is_array);
    (swaps && axes[batch] > batch && only_reads).then_some(Transposition { sources, axes, batch })
}

/// For each part of an element, the atomic that combines it, if the operator is nothing more.
pub(super) fn atomics(vars: &Vars, monoid: &Monoid) -> Option<Vec<AtomicOp<'static>>> {
    let Body { params, stmts, results } = &monoid.combine;
    let atomic = |(part, &result): (usize, &Atom)| {
        let stmt = stmts.iter().find(|stmt| stmt.results.first().is_some_and(|&own| result == own.into()))?;
        let Op::Scalar(op, operands) = &stmt.op else { return None };
        let (left, right) = (params[part].into(), params[results.len() + part].into());
        let prim: Prim = vars.prim(result);
        if prim.is_float() || (operands[..] != [left, right] && operands[..] != [right, left]) {
            return None;
        }
        Some(match (op, prim.is_signed()) {
            (ScalarOp::Add, _) => AtomicOp::Add,
            (ScalarOp::Min, true) => AtomicOp::SignedMin,
            (ScalarOp::Max, true) => AtomicOp::SignedMax,
            (ScalarOp::Min, false) => AtomicOp::UnsignedMin,
            (ScalarOp::Max, false) => AtomicOp::UnsignedMax,
            (ScalarOp::And, _) => AtomicOp::And,
            (ScalarOp::Or, _) => AtomicOp::Or,
            (ScalarOp::Xor, _) => AtomicOp::Xor,
            _ => return None,
        })
    };
    (stmts.len() == results.len()).then(|| results.iter().enumerate().map(atomic).collect())?
}
