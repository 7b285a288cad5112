//! What an operation does beside giving results, which limits how it may move.

use std::ops::BitOrAssign;

use kenaz_ir::{Body, Check, Fault, Op};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effects {
    pub(super) asserts: bool,
    pub(super) prints: bool,
    /// Inside a kernel, only calls of foreign functions remain.
    pub(super) calls: bool,
    /// It has a `while` loop outside any kernel, which an earlier assertion may keep from running
    /// for ever.
    loops: bool,
}

impl Effects {
    /// `callees` has the effects of each function that may be called.
    pub(super) fn of(op: &Op, callees: &[Self]) -> Self {
        let mut effects = Self::default();
        op.for_each_body(|body| effects |= Self::of_body(body, callees));
        match op {
            Op::Check(Check { fault: Fault::Assertion(_), .. }) => effects.asserts = true,
            Op::Print { .. } => effects.prints = true,
            Op::Call { function, .. } => effects = Self { calls: true, ..callees[function.0] },
            Op::While { .. } => effects.loops = true,
            Op::Seg(_) => effects.loops = false,
            _ => {}
        }
        effects
    }

    pub(super) fn of_body(body: &Body, callees: &[Self]) -> Self {
        let mut effects = Self::default();
        body.stmts.iter().for_each(|stmt| effects |= Self::of(&stmt.op, callees));
        effects
    }

    /// Whether statements must stay on their side of this one, and so must inlined assertions.
    pub(super) fn is_fence(self) -> bool {
        self.prints || self.loops
    }
}

impl BitOrAssign for Effects {
    fn bitor_assign(&mut self, other: Self) {
        self.asserts |= other.asserts;
        self.prints |= other.prints;
        self.calls |= other.calls;
        self.loops |= other.loops;
    }
}
