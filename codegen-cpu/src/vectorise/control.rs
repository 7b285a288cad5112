//! Statements. A branch on which lanes disagree becomes a mask.
//!
//! Note [Some lane is active]. Code runs with no active lane only if it is short and does nothing
//! but compute. Everything else under a mask is behind a test that some lane is active. A uniform
//! load, store or division is therefore one that the scalar program does too.

use std::mem;

use kenaz_imp::{Block, Expr, Instr, Part, Rewrite, Stmt, Type, Var, free_vars};
use kenaz_ir::Prim;
use kenaz_ir::ScalarOp::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{Facts, fails, for_each_expr};
use super::loops::While;
use super::registers::Registers;
use super::value::{Parts, Value};
use super::variables::{Binding, all_lanes};
use super::{Context, OneLane};

/// The most operations that are cheaper to run than to ask whether any lane needs them.
const CHEAPER_THAN_A_TEST: usize = 6;

/// The vector code for a block of more than one lane.
pub(super) fn vectorise_lanes<'a>(
    context: Context<'a, '_>,
    lane: Var,
    count: u16,
    body: Block<'a>,
) -> Block<'a> {
    assert!(count.is_power_of_two(), "a block has a power of two of lanes");
    let facts = &Facts::of(lane, body, context.b.var_count());
    let filling = (context.target.vector_bits / u32::from(count)).clamp(8, 32);
    let registers =
        &Registers::new(context.b, context.target, count, facts.mask_bits(&[body], None).unwrap_or(filling));
    let mut lanes = Lanes {
        context,
        facts,
        registers,
        bindings: [(lane, Binding::Fixed(Value::affine(0.into(), 1.into())))].into_iter().collect(),
        bases: FxHashMap::default(),
        latest: FxHashMap::default(),
        tiled: FxHashMap::default(),
        active: all_lanes(),
        region: 0,
        regions: 0,
    };
    lanes.scope(|lanes| lanes.block(body))
}

/// The state of the walk over one block of lanes.
pub(super) struct Lanes<'a, 'c> {
    pub(super) context: Context<'a, 'c>,
    pub(super) facts: &'c Facts,
    pub(super) registers: &'c Registers<'a, 'c>,
    pub(super) bindings: FxHashMap<Var, Binding<'a>>,
    /// The base of each address that is declared in the block.
    pub(super) bases: FxHashMap<Var, Option<Var>>,
    /// The values that mutable variables are known to have at this point.
    pub(super) latest: FxHashMap<Var, Value<'a>>,
    /// The loads that a transposed tile has done already.
    pub(super) tiled: FxHashMap<Expr<'a>, Parts<'a>>,
    pub(super) active: Value<'a>,
    /// Names the code that runs under the current mask.
    pub(super) region: usize,
    regions: usize,
}

impl<'a> Lanes<'a, '_> {
    pub(super) fn block(&mut self, block: Block<'a>) {
        let r = self.registers;
        for stmt in block {
            r.b.set_span(stmt.span);
            match stmt.instr {
                Instr::Let(var, value) | Instr::Declare(var, value) => self.declare(var, value, self.region),
                Instr::Assign(var, value) => self.assign(var, value),
                Instr::Store { memory, index, value, hint } => {
                    let address = self.address(r.b.offset(memory, index));
                    r.store(address, self.value(value), self.active, hint);
                }
                Instr::Compress { memory, index, value, keep } => {
                    let (first, value, keep) =
                        (self.in_first_lane(r.b.offset(memory, index)), self.value(value), self.value(keep));
                    r.compress(r.b.name(first), value, r.and(self.active, keep));
                }
                Instr::Prefetch(memory, index) => {
                    let first = self.in_lane(r.b.offset(memory, index), 0.into());
                    r.b.emit(Instr::Prefetch(r.b.name(first), 0.into()));
                }
                Instr::StoreFence => r.b.emit(Instr::StoreFence),
                Instr::Fail(site, values) => {
                    r.b.emit(Instr::Fail(
                        site,
                        r.collect(values.iter().map(|&value| self.in_first_lane(value))),
                    ));
                }
                Instr::Allocate { memory, shape, contents, result, site } => {
                    let shape = r.collect(shape.iter().map(|&extent| self.in_first_lane(extent)));
                    r.b.emit(Instr::Allocate { memory, shape, contents, result, site });
                }
                Instr::Free(memory) => r.b.emit(Instr::Free(self.in_first_lane(memory))),
                Instr::If { test, yes, no } => self.branch(test, yes, no),
                Instr::For { index, start, end, step, body } => match (self.value(start), self.value(end)) {
                    (Value::Uniform(start), Value::Uniform(end)) => {
                        if step != 1 || !self.tile(index, start, end, body) {
                            self.repeat(start, end, step, |lanes, at| {
                                lanes.iteration(index, Value::Uniform(at), body)
                            });
                        }
                    }
                    (start, end) => self.divergent_for(index, start, end, step, body),
                },
                Instr::While { state, head, test, body } => {
                    self.while_loop(While { state, head, test, body })
                }
                Instr::EachLane(body) => self.each_lane(body),
                other => panic!("a block of lanes holds {other:?} only inside `EachLane`"),
            }
        }
    }

    /// The block of what `fill` emits. It may run any number of times.
    pub(super) fn scope(&mut self, fill: impl FnOnce(&mut Self)) -> Block<'a> {
        self.latest = FxHashMap::default();
        let (block, ()) = self.registers.scope(|| fill(self));
        self.latest = FxHashMap::default();
        block
    }

    pub(super) fn when(&mut self, test: Expr<'a>, fill: impl FnOnce(&mut Self)) {
        match test.as_int() {
            Some(0) => {}
            Some(_) => fill(self),
            None => self.registers.b.emit(Instr::If { test, yes: self.scope(fill), no: &[] }),
        }
    }

    pub(super) fn repeat(
        &mut self,
        start: Expr<'a>,
        end: Expr<'a>,
        step: i64,
        fill: impl FnOnce(&mut Self, Expr<'a>),
    ) {
        let b = self.registers.b;
        let index = b.var(Type::Scalar(Prim::I64));
        b.emit(Instr::For { index, start, end, step, body: self.scope(|lanes| fill(lanes, index.into())) });
    }

    pub(super) fn iteration(&mut self, index: Var, at: Value<'a>, body: Block<'a>) {
        self.bindings.insert(index, Binding::Fixed(at));
        self.block(body);
    }

    pub(super) fn new_region(&mut self) -> usize {
        self.regions += 1;
        self.regions
    }

    pub(super) fn under<R>(
        &mut self,
        active: Value<'a>,
        region: usize,
        fill: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let outer = (mem::replace(&mut self.active, active), mem::replace(&mut self.region, region));
        let result = fill(self);
        (self.active, self.region) = outer;
        result
    }

    fn branch(&mut self, test: Expr<'a>, yes: Block<'a>, no: Block<'a>) {
        let (r, test) = (self.registers, self.value(test));
        if let Value::Uniform(test) = test {
            let [yes, no] = [yes, no].map(|side| self.scope(|lanes| lanes.block(side)));
            return r.b.emit(Instr::If { test, yes, no });
        }
        let regions = [self.new_region(), self.new_region()];
        if fails(yes) || fails(no) {
            let (test, failing, rest) = if fails(yes) { (test, yes, no) } else { (r.not(test), no, yes) };
            self.side(test, regions[0], failing);
            return self.block(rest);
        }
        // A side that only names the values to fall back on goes first, in all lanes. Where no lane takes
        // the other side, the branch then costs no blend.
        for (fallback, other, is_yes) in [(no, yes, true), (yes, no, false)] {
            if self.is_fallback(fallback, other) {
                self.block(fallback);
                return self.side(if is_yes { test } else { r.not(test) }, regions[0], other);
            }
        }
        // What the second side overwrites, the first may write in every lane.
        let overwritten = self.overwritten_by(no);
        self.move_to_region(&overwritten, regions[0]);
        self.side(test, regions[0], yes);
        self.move_to_region(&overwritten, self.region);
        self.side(r.not(test), regions[1], no);
    }

    /// Whether a block does nothing but copy values that `other` leaves alone to variables that it overwrites.
    fn is_fallback(&self, block: Block<'a>, other: Block<'a>) -> bool {
        let is_copy = |stmt: &Stmt| matches!(stmt.instr, Instr::Assign(_, Expr::Const(_) | Expr::Var(_)));
        if block.is_empty() || !block.iter().all(is_copy) {
            return false;
        }
        let overwritten: FxHashSet<_> = self.overwritten_by(other).into_iter().collect();
        block.iter().all(|stmt| match stmt.instr {
            Instr::Assign(_, Expr::Var(source)) if self.facts.is_assigned(source) => false,
            Instr::Assign(var, _) => overwritten.contains(&var),
            _ => false,
        })
    }

    /// The variables of this region that a block always assigns and never reads.
    fn overwritten_by(&self, block: Block<'a>) -> Vec<Var> {
        let mut read = FxHashSet::default();
        for_each_expr(block, &mut |expr| expr.for_each_var(&mut |var| _ = read.insert(var)));
        let assigned = block
            .iter()
            .filter_map(|stmt| if let Instr::Assign(var, _) = stmt.instr { Some(var) } else { None });
        let is_here = |var: &Var| matches!(self.bindings.get(var), Some(&Binding::Mutable { region, .. }) if region == self.region);
        assigned.filter(|var| is_here(var) && !read.contains(var)).collect()
    }

    fn move_to_region(&mut self, vars: &[Var], to: usize) {
        for var in vars {
            if let Some(Binding::Mutable { region, .. }) = self.bindings.get_mut(var) {
                *region = to;
            }
        }
    }

    /// Runs a block in the active lanes where a test holds.
    fn side(&mut self, test: Value<'a>, region: usize, block: Block<'a>) {
        let r = self.registers;
        let active = r.and(self.active, test);
        if speculation_cost(block, &|var| self.facts.varies(var.into()))
            .is_some_and(|cost| cost <= CHEAPER_THAN_A_TEST)
        {
            return self.under(active, region, |lanes| lanes.block(block));
        }
        let hint = r.maybe_any(test);
        self.when(hint, |lanes| {
            // Where scalars rule a failure out, a loop to find it is far less code than vectors.
            if let [Stmt { instr: Instr::Fail(site, values), span }] = *block
                && hint.as_const().is_none()
                && values.iter().all(|value| matches!(value, Expr::Var(_) | Expr::Const(_)))
            {
                let values: Vec<_> = values.iter().map(|&value| lanes.value(value)).collect();
                r.b.set_span(span);
                return r.for_each_lane(active, |lane| {
                    r.b.emit(Instr::Fail(
                        site,
                        r.collect(values.iter().map(|&value| r.extract(value, lane))),
                    ));
                });
            }
            lanes.when(r.any(active), |lanes| {
                lanes.under(given_any(active), region, |lanes| lanes.block(block))
            });
        });
    }

    fn each_lane(&mut self, body: Block<'a>) {
        let (r, mut inner) = (self.registers, free_vars(body));
        inner.retain(|var| self.bindings.contains_key(var));
        r.b.splice(self.scope(|lanes| {
            r.for_each_lane(lanes.active, |lane| {
                let renamed =
                    inner.into_iter().map(|var| (var, r.b.name(lanes.in_lane(var.into(), lane)))).collect();
                r.b.splice(OneLane { context: lanes.context, renamed }.block(body));
            });
        }));
    }
}

/// The number of operations in a block, if it may run with no active lane. See
/// Note [Some lane is active].
pub(super) fn speculation_cost(block: Block, may_assign: &impl Fn(Var) -> bool) -> Option<usize> {
    let (mut cost, mut is_safe) = (0, true);
    for stmt in block {
        is_safe &= match stmt.instr {
            Instr::Let(..) | Instr::Declare(..) | Instr::If { .. } => true,
            Instr::Assign(var, _) => may_assign(var),
            _ => return None,
        };
        stmt.instr.for_each_part(|part| match part {
            Part::Expr(expr) => expr.for_each_node(&mut |node| match node {
                Expr::Load(..) => is_safe = false,
                Expr::Op(op, ty, &[_, divisor]) if op.divides(ty.prim()) => {
                    is_safe &= divisor.as_int().is_some_and(|divisor| divisor != 0);
                    cost += 6;
                }
                Expr::Op(Div | Sqrt, ..) => cost += 6,
                Expr::Op(..) | Expr::Vector(..) | Expr::Lane(..) => cost += 1,
                _ => {}
            }),
            Part::Block(nested) => match speculation_cost(nested, may_assign) {
                Some(nested) => cost += nested,
                None => is_safe = false,
            },
            Part::Declares(_) | Part::Assigns(_) => {}
        });
    }
    is_safe.then_some(cost)
}

/// A mask without the scalar conditions that must hold once any of its lanes does.
pub(super) fn given_any(mask: Value) -> Value {
    if let Value::Test(And, &[Value::Uniform(_), rest]) = mask { given_any(rest) } else { mask }
}
