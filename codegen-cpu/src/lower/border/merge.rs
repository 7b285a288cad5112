//! Maps whose last two axes can be swept as one, such as those of the pixels and the channels of an image.
//!
//! Note [Merged axes]
//!
//! Let a body use its last index only as the last index of reads, from arrays of that same extent, and the
//! index before it only to step from and to read at, in the place before. Where no step meets a boundary,
//! each read's position is then a constant plus `column * channels + channel`. So the body gives the
//! same values if it is run at column 0, with that whole sum as the channel. Its rows are then long
//! however few the channels are.

use kenaz_ir::{Access, Atom, Coordinate, Footprint, Op, ScalarOp, SegOp, VarId, Vars};
use rustc_hash::FxHashSet;

/// Whether a map is as Note [Merged axes] describes.
pub(in crate::lower) fn can_merge(vars: &Vars, op: &SegOp) -> bool {
    let (&[.., column, channel], Some(channels)) = (&op.body.params[..], op.space.last()) else {
        return false;
    };
    let footprint = Footprint::along(vars, &op.body, &[column, channel]);
    let steps: FxHashSet<_> = footprint.boundaries.iter().map(|&(var, _)| var).collect();
    let is_plain = |read: &&Access| {
        let [.., Coordinate::Follows(across), Coordinate::Follows(within)] = &read.indices[..] else {
            return false;
        };
        let shape = &vars[read.array].shape;
        (across.axis, within.axis) == (0, 1)
            && shape.len() == read.indices.len()
            && shape.last() == Some(channels)
    };
    let reads: FxHashSet<_> = footprint.reads.iter().filter(is_plain).map(|read| read.result).collect();

    // Each use of the channel, or of a column that steps lead to, must be accounted for.
    let mut columns = FxHashSet::from_iter([column]);
    let mut allowed_uses = 0;
    op.body.for_each_stmt(&mut |stmt| {
        let is_column = |columns: &FxHashSet<VarId>, index: Atom| {
            index.as_var().is_some_and(|var| columns.contains(&var))
        };
        match &stmt.op {
            Op::Scalar(ScalarOp::Stencil(_), operands)
                if steps.contains(&stmt.results[0]) && is_column(&columns, operands[0]) =>
            {
                allowed_uses += 1;
                columns.extend(stmt.results.iter().filter(|&&result| vars.prim(result).is_int()));
            }
            Op::Index { indices, .. } if reads.contains(&stmt.results[0]) => {
                let last = indices.len() - 1;
                allowed_uses += 2 * usize::from(
                    indices[last] == channel.into() && is_column(&columns, indices[last - 1]),
                );
            }
            _ => {}
        }
    });
    let mut uses = 0;
    op.body.for_each_use(vars, &mut |var| uses += usize::from(var == channel || columns.contains(&var)));
    uses == allowed_uses
}
