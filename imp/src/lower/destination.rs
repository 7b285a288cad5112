//! Building a result in the place where it is going.

use kenaz_ir::{Body, Op, SegKind, SegOp, VarId};
use rustc_hash::FxHashMap;

use super::{Array, Lowering};

/// Where an array is certain to end up.
#[derive(Clone, Copy, Debug)]
pub(super) enum Destination<'a> {
    /// This result of the entry point.
    Result(usize),
    /// A row of a segmented operation's output, which nothing reads yet.
    Row(Array<'a>),
}

impl<'a> Lowering<'a, '_> {
    /// Follows each result of `body` back to the statements that may allocate its block, and
    /// records the destination for the variables on the way. It gives those variables.
    pub(super) fn aim(
        &self,
        body: &Body,
        destinations: impl Iterator<Item = Option<Destination<'a>>>,
    ) -> Vec<VarId> {
        let results = body.results.iter().zip(destinations);
        let mut wanted: FxHashMap<_, _> = results
            .filter_map(|(result, destination)| Some((result.as_var()?, destination?)))
            .filter(|&(result, _)| self.program.vars[result].is_array())
            .collect();
        let mut aimed = Vec::new();
        for stmt in body.stmts.iter().rev() {
            let found: Vec<_> = stmt.results.iter().map(|result| wanted.remove(result)).collect();
            for (position, destination) in found.iter().enumerate() {
                let Some(destination) = *destination else { continue };
                self.destinations.borrow_mut().insert(stmt.results[position], destination);
                aimed.push(stmt.results[position]);
                wanted.extend(block_source(&stmt.op, position).map(|source| (source, destination)));
            }
            if let Op::If { yes, no, .. } = &stmt.op
                && found.iter().any(Option::is_some)
            {
                aimed.extend([yes, no].into_iter().flat_map(|side| self.aim(side, found.iter().copied())));
            }
        }
        aimed
    }
}

/// The operand whose block a result takes over.
fn block_source(op: &Op, result: usize) -> Option<VarId> {
    match op {
        Op::Update { array, .. } | Op::Reshape { array, .. } | Op::Own(array) => Some(*array),
        Op::Seg(SegOp { kind: SegKind::Hist(target), .. }) => Some(target.dests[result]),
        _ => None,
    }
}
