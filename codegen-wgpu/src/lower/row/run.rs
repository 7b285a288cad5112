//! The code of a team for one row.
//!
//! Whatever writes to the team's blocks ends with a barrier. It also starts with one where threads may
//! still be reading what it overwrites.

use kenaz_imp::lower::{Operand, Range, Segmented, operands};
use kenaz_imp::{Builder, Contents, Expr, Instr, Query, Rewrite, Space, Var};
use kenaz_ir::{Body, Fault, Op, Prim, Scalar, ScalarOp, SegKind, SegOp, VarId};

use super::Need;
use super::plan::{Plan, is_joint};
use crate::lower::kernel::saturating_product;
use crate::lower::nest::Nest;
use crate::lower::operator::Operator;
use crate::lower::points::Points;
use crate::lower::scan::Sweep;
use crate::lower::team::Team;
use crate::lower::worker::scalar_prims;

pub(super) struct Row<'t, 'n, 'a, 'p> {
    pub(super) points: &'t Points<'t, 'n, 'a, 'p>,
    pub(super) plan: &'t Plan<'t>,
    pub(super) team: Team<'t, 'a>,
    pub(super) pools: Vec<Pool<'a>>,
    /// Where the blocks lie.
    pub(super) space: Space,
}

impl<'a> Row<'_, '_, 'a, '_> {
    pub(super) fn run(&self, row: Expr<'a>) {
        let (points, cx) = (self.points, self.points.nest.cx);
        points.enter(row);
        self.body(&points.map.body, row);
        for (&result, &output) in points.map.body.results.iter().zip(&points.outputs) {
            match cx.operand(result) {
                Operand::Array(_)
                    if result.as_var().is_some_and(|var| self.plan.direct.contains_key(&var)) => {}
                Operand::Array(array) => {
                    self.copy(output.row(&cx.b, &[row]).memory, array.memory, array.count(&cx.b))
                }
                scalar => self.team.lead(|| cx.write(output, &[row], scalar)),
            }
        }
    }

    fn body(&self, body: &Body, row: Expr<'a>) {
        let cx = self.points.nest.cx;
        for stmt in &body.stmts {
            cx.b.set_span(stmt.span);
            match &stmt.op {
                _ if !is_joint(&cx.program.vars, stmt) => cx.statements([stmt]),
                Op::Seg(SegOp { kind: SegKind::Hist(_), .. }) => {
                    self.between_barriers(|| self.team.lead(|| cx.statements([stmt])))
                }
                Op::Seg(op) => cx.define(&stmt.results, self.operation(op, &stmt.results, row)),
                Op::If { .. } | Op::For { .. } | Op::While { .. } => {
                    let carried = vec![None; stmt.results.len()];
                    cx.define(&stmt.results, cx.control(&stmt.op, &carried, &|body| self.body(body, row)));
                }
                _ => self.jointly(|| cx.statements([stmt])),
            }
        }
    }

    fn operation(&self, op: &SegOp, results: &[VarId], row: Expr<'a>) -> Vec<Operand<'a>> {
        let (outer, team) = (self.points.nest, self.team);
        let (b, nest) = (outer.b, Nest::new(outer.gpu, Segmented::new(outer.cx, op, results)));
        let folds = op.kind.monoids().iter().map(|monoid| monoid.neutral.len()).sum();
        let place = |result: &VarId| match self.plan.direct.get(result) {
            Some(&output) => self.points.outputs[output].row(b, &[row]),
            None => self.jointly(|| outer.cx.allocate_result(*result)),
        };
        let outputs: Vec<_> = results[folds..].iter().map(place).collect();
        if self.plan.reads_between {
            b.barrier(self.space);
        }
        let totals = match &op.kind {
            SegKind::Red(monoids) => {
                let element = &|index| nest.store_element(&outputs, index);
                let fold = nest.in_team(team).fold(
                    Operator::Monoids(monoids),
                    Range::new(b, 0, nest.total),
                    element,
                );
                team.group.recycle_slots();
                self.broadcast(&nest, &fold)
            }
            SegKind::Scan { monoid, kind, after, .. } => {
                let sweep = Sweep { monoid, kind: *kind, parts: &op.elements, len: nest.total };
                nest.scan_by(&nest.in_team(team), sweep, after, &outputs)
            }
            _ => {
                let flat = nest.flattened(&outputs, op.space.len());
                team.share_out(nest.total, |position| _ = nest.store_element(&flat, position));
                Vec::new()
            }
        };
        b.barrier(self.space);
        team.group.recycle_slots();
        [totals, operands(&outputs)].concat()
    }

    /// The leader's scalars, in each thread.
    fn broadcast(&self, nest: &Nest<'_, 'a, '_>, values: &[Operand<'a>]) -> Vec<Operand<'a>> {
        let (slots, slot) = (self.team.group.slots(&scalar_prims(values), 1), self.team.slot(1, 0.into()));
        self.team.lead(|| nest.write(&slots, slot, values));
        nest.b.barrier(Space::Local);
        nest.read(&slots, slot)
    }

    fn copy(&self, to: Var, from: Var, count: Expr<'a>) {
        let b = self.team.b;
        self.team.share_out(count, |index| b.store(to, index, b.load(from, index)));
    }

    /// Emits the code that `fill` builds for a single thread, changed so that the team does it once.
    fn jointly<R>(&self, fill: impl FnOnce() -> R) -> R {
        let (code, result) = self.team.b.block_with(fill);
        self.team.b.splice(Joiner(self).block(code));
        result
    }

    fn between_barriers(&self, fill: impl FnOnce()) {
        self.team.b.barrier(self.space);
        fill();
        self.team.b.barrier(self.space);
    }

    fn pool(&self, prim: Prim) -> Option<&Pool<'a>> {
        self.pools.iter().find(|pool| pool.need.prim == prim)
    }
}

struct Joiner<'j, 't, 'n, 'a, 'p>(&'j Row<'t, 'n, 'a, 'p>);

impl<'a> Rewrite<'a> for Joiner<'_, '_, '_, 'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.0.team.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let (row, b) = (self.0, self.0.team.b);
        match instr {
            Instr::Allocate { memory, shape, contents, .. } => {
                let prim = memory.ty.prim();
                let count = row.pool(prim).expect("the plan has blocks of each type").take(b, memory, shape);
                if contents == Contents::Zeros {
                    row.between_barriers(|| {
                        row.team.share_out(count, |index| b.store(memory, index, Scalar::zero(prim)))
                    });
                }
            }
            Instr::Free(memory) => {
                row.pool(memory.ty().prim()).into_iter().for_each(|pool| pool.give_back(b, memory))
            }
            Instr::Copy { to, from, count } => {
                row.between_barriers(|| row.copy(b.name(to), b.name(from), count))
            }
            Instr::Store { .. } => row.between_barriers(|| row.team.lead(|| b.emit(instr))),
            Instr::Print(..) => row.team.lead(|| b.emit(instr)),
            _ => self.keep(instr),
        }
    }
}

/// A team's blocks of one type. Each of its threads keeps the same account of them.
pub(super) struct Pool<'a> {
    need: Need<'a>,
    first: Var,
    /// The distance from one block to the next.
    pitch: Expr<'a>,
    /// If there are several: a bit for each that is in use.
    taken: Option<Var>,
}

impl<'a> Pool<'a> {
    pub(super) fn new(b: &Builder<'a>, need: Need<'a>, first: Var, pitch: Expr<'a>) -> Self {
        Self { need, first, pitch, taken: (need.count > 1).then(|| b.declare(Scalar::from(0_u32))) }
    }

    /// Declares `memory` as a block for an array, and gives the number of its elements.
    fn take(&self, b: &Builder<'a>, memory: Var, shape: &[Expr<'a>]) -> Expr<'a> {
        let count = saturating_product(b, shape);
        b.check(b.le(count, self.need.capacity), Fault::OutOfMemory, &[b.max(b.product(shape), count)]);
        let block = self.taken.map_or(0.into(), |taken| {
            let block = b.bind(b.op(ScalarOp::TrailingZeros, &[b.not(taken)]));
            b.assign(taken, b.or(taken, b.op(ScalarOp::Shl, &[Scalar::from(1_u32).into(), block])));
            b.cast(block, Prim::I64)
        });
        b.emit(Instr::Let(memory, b.offset(self.first, b.mul(block, self.pitch))));
        count
    }

    fn give_back(&self, b: &Builder<'a>, memory: Expr<'a>) {
        let (Some(taken), address) = (self.taken, |memory| Expr::Query(Query::Address(b.name(memory))))
        else {
            return;
        };
        let freed = address(memory);
        for block in 0..self.need.count {
            let is_freed = b.eq(freed, address(b.offset(self.first, b.mul(self.pitch, block))));
            b.assign(taken, b.select(is_freed, b.and(taken, Scalar::from(!(1_u32 << block))), taken));
        }
    }
}
