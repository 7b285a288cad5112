//! Moves what is invariant out of a finished loop, map or operator.
//!
//! Total scalar operations never get here, because the walk places them outside at once. The rest
//! have preconditions, so Note [Checks are ordered] decides. They are read again in the enclosing
//! body, where the facts of the loop no longer hold:
//!
//! - A check becomes `count <= 0 || holds`. It never overtakes a print or an `assert`.
//! - An operation that is proved safe outside moves as it is.
//! - Any other moves under the guard `0 < count`, if no check that stays comes before it. The first
//!   iteration would have run it with the same operands, after the same checks.
//!
//! Note [Views stay]
//!
//! An invariant map that is cheap costs nothing where it is, since fusion inlines it into its readers.
//! Behind a guard it would be stored. So it stays, and an operation that leaves takes a copy along.

use kenaz_ir::ScalarOp::{And, Le, Lt, Math, Ne, Or};
use kenaz_ir::{Atom, Body, Check, Map, Op, Scalar, SegKind, SegOp, Stmt, Substitution, Type, VarId};
use rustc_hash::FxHashMap;

use super::walk::{Closed, Simplifier};

/// The longest chain of views that an operation takes along. It keeps the copying linear.
const MAX_VIEWS: usize = 16;

/// The statements in the body of a map that still counts as a view.
const MAX_VIEW_SIZE: usize = 24;

/// A body from which statements are being hoisted.
pub(super) struct Loop<'a> {
    /// The count of iterations along each axis, where that is known beforehand.
    pub(super) space: Option<&'a [Atom]>,
    /// The index along each axis, then any other parameters.
    pub(super) params: &'a [VarId],
    stmts: &'a [Stmt],
    /// What the hoisted results have become.
    moved: Substitution,
    /// For each result and bound size that is invariant: the positions in `stmts` of the views that
    /// it needs, which are none if it was hoisted.
    invariant: FxHashMap<VarId, Vec<usize>>,
    follows_check: bool,
    follows_effect: bool,
}

impl Simplifier {
    /// Emits what can leave a body that runs at every point of `space`, and gives the rest.
    pub(super) fn hoist(&mut self, Closed { mut body, bounds }: Closed, space: Option<&[Atom]>) -> Body {
        let (Body { params, stmts, .. }, (moved, invariant)) = (&body, Default::default());
        let mut from =
            Loop { space, params, stmts, moved, invariant, follows_check: false, follows_effect: false };
        let mut bounds = bounds.into_iter().peekable();
        let mut gone = Vec::new();
        let span = self.builder.span;
        for (position, stmt) in stmts.iter().enumerate() {
            self.builder.span = stmt.span;
            let tested = bounds.next_if(|&(at, _)| at == position).map(|(_, bounds)| bounds);
            let leaves = match &stmt.op {
                Op::Check(_) if from.follows_effect => false,
                Op::Check(check) => {
                    tested.is_some_and(|bounds| self.hoist_bounds(&from, bounds, check))
                        || self.hoist_check(&from, check)
                }
                _ => self.hoist_value(&mut from, position),
            };
            if leaves {
                gone.push(position);
            } else {
                from.follows_check |= matches!(stmt.op, Op::Check(_));
                from.follows_effect |= stmt.op.is_observable(&self.builder.functions);
            }
        }
        self.builder.span = span;
        let moved = from.moved;
        if !gone.is_empty() {
            let mut positions = 0..;
            body.stmts
                .retain(|_| positions.next().is_some_and(|position| gone.binary_search(&position).is_err()));
            moved.apply_to_body(&mut self.builder.vars, &mut body);
        }
        body
    }

    /// The value outside the loop of a scalar that is invariant.
    pub(super) fn outside(&self, from: &Loop, value: Atom) -> Option<Atom> {
        let value = from.moved.atom(value);
        self.is_visible(value).then(|| self.facts.canonical(value))
    }

    /// Whether the loop has no iteration.
    pub(super) fn is_empty(&mut self, space: &[Atom]) -> Atom {
        space.iter().fold(Atom::Const(false.into()), |any, &count| {
            let none = self.scalar(Le, &[count, Atom::size(0)]);
            self.scalar(Or, &[any, none])
        })
    }

    fn hoist_check(&mut self, from: &Loop, Check { holds, fault, values }: &Check) -> bool {
        // If it fails at all, it does so in the first iteration.
        let indices = &from.params[..from.space.map_or(0, <[_]>::len)];
        let at_first =
            |value: Atom| indices.iter().any(|&index| value == index.into()).then_some(Atom::size(0));
        let values = values.iter().map(|&value| self.outside(from, value).or(at_first(value))).collect();
        let (Some(space), Some(holds), Some(values)) = (from.space, self.outside(from, *holds), values)
        else {
            return false;
        };
        let is_empty = self.is_empty(space);
        let holds = self.scalar(Or, &[is_empty, holds]);
        self.check(Check { holds, fault: fault.clone(), values }, None);
        true
    }

    fn hoist_value(&mut self, from: &mut Loop, position: usize) -> bool {
        let stmt = &from.stmts[position];
        let Some(mut views) = self.needed_views(from, stmt) else { return false };
        if stmt.op.is_observable(&self.builder.functions) {
            return false;
        }
        let may_guard = !from.follows_check && !from.follows_effect;
        if self.is_view(stmt) && views.len() < MAX_VIEWS {
            views.push(position);
            stmt.results.iter().for_each(|&result| _ = from.invariant.insert(result, views.clone()));
            return false;
        }
        if views.is_empty() && self.is_safe(&stmt.op) {
            self.stmt(stmt);
        } else if let Some(space) = from.space.filter(|_| may_guard) {
            let stmts = views.into_iter().map(|view| &from.stmts[view]).chain([stmt]).cloned().collect();
            self.guarded(space, stmts);
        } else {
            return false;
        }
        for &result in &stmt.results {
            from.moved.bind(&self.builder.vars, result, self.atom(result));
            from.invariant.extend(self.builder.vars.with_sizes(result).map(|var| (var, Vec::new())));
        }
        true
    }

    /// The views that an invariant statement needs, in order, or `None` if it is not invariant.
    fn needed_views(&self, from: &Loop, stmt: &Stmt) -> Option<Vec<usize>> {
        let mut views = Some(Vec::new());
        stmt.for_each_use(&self.builder.vars, &mut |var| {
            if views.is_some() && self.depth_of(var) == self.depth() + 1 && !stmt.results.contains(&var) {
                views = views.take().zip(from.invariant.get(&var)).map(|(mut views, needed)| {
                    views.extend(needed);
                    views
                });
            }
        });
        let mut views = views?;
        views.sort_unstable();
        views.dedup();
        Some(views)
    }

    /// See Note [Views stay]. A destination stays too, because one from outside would be copied.
    fn is_view(&self, stmt: &Stmt) -> bool {
        match &stmt.op {
            Op::Index { .. } => self.builder.vars[stmt.results[0]].is_array(),
            Op::Reshape { .. } | Op::Unspecified(_) | Op::Update { .. } | Op::UpdateSlice { .. } => true,
            Op::Map(Map { body, .. }) | Op::Seg(SegOp { body, kind: SegKind::Map(_), .. }) => {
                let mut size = 0;
                body.for_each_stmt(&mut |stmt| {
                    size += match &stmt.op {
                        Op::Scalar(Math(_), _) => MAX_VIEW_SIZE + 1,
                        Op::Scalar(..) | Op::Index { .. } | Op::Check(_) | Op::If { .. } | Op::Map(_) => 1,
                        _ => MAX_VIEW_SIZE + 1,
                    }
                });
                size <= MAX_VIEW_SIZE
            }
            _ => false,
        }
    }

    /// Whether an invariant operation meets its preconditions here, and cannot fail.
    fn is_safe(&mut self, op: &Op) -> bool {
        match op {
            Op::Scalar(op, operands) => {
                let operands = self.atoms(operands);
                let zero = Scalar::zero(self.prim(operands[0])).into();
                self.is_total(*op, &operands)
                    || self.scalar(Ne, &[operands[1], zero]) == Atom::Const(true.into())
            }
            Op::Index { array, indices } => {
                let mut axes = self.atoms(indices).into_iter().zip(self.shape(self.array(*array)));
                axes.all(|(index, len)| self.facts.proves_in_range(index, len))
            }
            _ => false,
        }
    }

    /// Reads `stmts` under the guard that the loop runs, and binds the results of the last.
    fn guarded(&mut self, space: &[Atom], stmts: Vec<Stmt>) {
        let runs = space.iter().fold(Atom::Const(true.into()), |all, &count| {
            let some = self.scalar(Lt, &[Atom::size(0), count]);
            self.scalar(And, &[all, some])
        });
        let results = stmts.last().expect("something is hoisted").results.clone();
        let mut no = Body::default();
        for &result in &results {
            let Type { prim, shape } = &self.builder.vars[result];
            let placeholder = match shape.len() {
                0 => Scalar::zero(*prim).into(),
                rank => {
                    let empty = self
                        .builder
                        .stmt(Op::Unspecified(Type { prim: *prim, shape: vec![Atom::size(0); rank] }));
                    no.stmts.push(empty);
                    no.stmts[no.stmts.len() - 1].results[0].into()
                }
            };
            no.results.push(placeholder);
        }
        let yes = Body {
            params: Vec::new(),
            stmts,
            results: results.iter().map(|&result| result.into()).collect(),
        };
        let values = self.branch(runs, &yes, &no, &[]);
        self.bind_all(&results, &values);
    }
}
