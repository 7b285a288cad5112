//! The steps of stencils. See Note [Stencils are maps].

use kenaz_ir::ScalarOp::{Add, Stencil};
use kenaz_ir::{Atom, Edge, StencilOp};

use super::walk::Simplifier;

impl Simplifier {
    pub(super) fn stencil(&mut self, op: StencilOp, [a, b, c]: [Atom; 3]) -> Option<Atom> {
        match op {
            StencilOp::LimitOffset => self.facts.proves_le(Atom::size(0), b, a.as_int()?.abs()).then_some(a),
            StencilOp::StaysInside => self.stays_inside(a, b, c).then_some(Atom::Const(true.into())),
            StencilOp::Step(_) if self.stays_inside(a, b, c) => Some(self.scalar(Add, &[a, b])),
            StencilOp::Step(edge) => self.joined_steps(edge, a, b, c),
        }
    }

    fn stays_inside(&mut self, index: Atom, offset: Atom, extent: Atom) -> bool {
        let Some(offset) = offset.as_int() else { return false };
        self.facts.proves_le(Atom::size(0), index, (-offset).max(0))
            && self.facts.proves_le(index, extent, 1 + offset.max(0))
    }

    /// One step in place of two under one rule, so that the reads of fused stages coincide. A clamp
    /// forgets how far it overshot, and a mirror which way it faces.
    fn joined_steps(&mut self, edge: Edge, index: Atom, second: Atom, extent: Atom) -> Option<Atom> {
        let op = Stencil(StencilOp::Step(edge));
        let [start, first, first_extent] = self.facts.operands_of(op, index)?;
        let (first, second) = (first.as_int()?, second.as_int()?);
        let both = i64::try_from(first + second).ok()?;
        let joins = match edge {
            Edge::Clamp => first.signum() == second.signum(),
            Edge::Mirror => false,
            Edge::Wrap => true,
        };
        (joins && self.facts.canonical(first_extent) == extent)
            .then(|| self.scalar(op, &[start, Atom::size(both), extent]))
    }
}
