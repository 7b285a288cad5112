//! Counted loops that update their state in place.
//!
//! The memory stage has each step own an array before it overwrites it. If every step does so, only the
//! first can copy. That is done ahead of the loop, which then carries neither an address nor a tenure.

use kenaz_ir::{Atom, Body, Op, SegKind, SegOp, VarId};
use rustc_hash::FxHashMap;

use super::operand::WRITABLE;
use super::{Array, Lowering, Operand};

impl<'a> Lowering<'a, '_> {
    /// Emits the counted loop `op`, which has these operands, and gives its last state.
    pub(super) fn overwriting_loop(
        &self,
        op: &Op,
        count: Atom,
        init: &[Atom],
        step: &Body,
    ) -> Vec<Operand<'a>> {
        let runs = self.b.lt(0, self.operand(count).scalar());
        let own = |(owner, &first): (Option<VarId>, &Atom)| {
            owner.map(|owner| self.own_if(runs, owner, self.operand(first).array()))
        };
        let owned: Vec<_> = owners(step).zip(init).map(own).collect();
        let writable = |array| Array { tenure: WRITABLE, ..array }.into();
        let fixed: Vec<_> = owned.iter().map(|array| array.map(writable)).collect();
        let last = self.control(op, &fixed, &|body| self.statements(&body.stmts));
        owned.into_iter().zip(last).map(|(array, carried)| array.map_or(carried, Operand::from)).collect()
    }
}

/// For each part of the state, the result of its `Own`, if the step gives that block back in the same place.
fn owners(step: &Body) -> impl Iterator<Item = Option<VarId>> {
    // What was owned, and the result of doing so, by each array that has the block afterwards.
    let mut origins = FxHashMap::default();
    for stmt in &step.stmts {
        let dests = match &stmt.op {
            Op::Own(array) => {
                origins.insert(stmt.results[0], (*array, stmt.results[0]));
                continue;
            }
            Op::Update { array, .. } => std::slice::from_ref(array),
            Op::Seg(SegOp { kind: SegKind::Hist(target), .. }) => &target.dests,
            _ => continue,
        };
        for (dest, &result) in dests.iter().zip(&stmt.results) {
            if let Some(origin) = origins.remove(dest) {
                origins.insert(result, origin);
            }
        }
    }
    step.params[1..].iter().zip(&step.results).map(move |(&param, next)| {
        let &(source, owner) = origins.get(&next.as_var()?)?;
        (source == param).then_some(owner)
    })
}
