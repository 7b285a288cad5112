//! Loops that lanes leave at different times. One runs until the last lane has left.

use kenaz_imp::{Block, Expr, Instr, Part, Stmt, Type, Var, for_each_stmt};
use kenaz_ir::Prim;
use kenaz_ir::ScalarOp::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::control::{Lanes, given_any, speculation_cost};
use super::facts::for_each_expr;
use super::value::Value;
use super::variables::Binding;

/// The most operations in the body of a tight loop. See [`Lanes::tighten`].
const TIGHT: usize = 32;

/// The parts of an [`Instr::While`].
#[derive(Clone, Copy)]
pub(super) struct While<'a> {
    pub(super) state: &'a [(Var, Expr<'a>)],
    pub(super) head: Block<'a>,
    pub(super) test: Expr<'a>,
    pub(super) body: Block<'a>,
}

impl<'a> Lanes<'a, '_> {
    pub(super) fn while_loop(&mut self, source: While<'a>) {
        let (r, While { state, head, test, body }) = (self.registers, source);
        if !self.facts.varies(test) {
            state.iter().for_each(|&(var, first)| self.declare(var, first, self.region));
            let rest = |lanes: &mut Self| lanes.block(body);
            return r.b.emit(self.masked_loop(self.region, |lanes| lanes.head(head, test), rest));
        }
        let region = self.new_region();
        state.iter().for_each(|&(var, first)| self.declare(var, first, region));
        let bits = self.facts.mask_bits(&[head], Some(test)).unwrap_or(r.mask_bits);
        let remaining: Vec<_> = r.mask(self.active, bits).iter().map(|&part| r.b.declare(part)).collect();

        // To count the heads that a lane runs is cheaper than to blend the counter in at each.
        let counts = self.trip_counts(source);
        for &(copy, counter) in &counts {
            self.assign(copy, r.b.sub(counter, r.b.cast(1, counter.ty.prim())));
        }
        let is_count = |stmt: &Stmt| matches!(stmt.instr, Instr::Assign(var, _) if counts.iter().any(|&(copy, _)| copy == var));
        let head = r.b.slice(&head.iter().copied().filter(|stmt| !is_count(stmt)).collect::<Vec<_>>());

        let whole = self.masked_loop(
            region,
            |lanes| {
                lanes.active = Value::Varying(r.collect(remaining.iter().map(|&part| r.b.bind(part))));
                for &(copy, _) in &counts {
                    let ty = r.ty(copy.ty.prim());
                    let minus_one = Value::Varying(r.reinterpret(r.mask(lanes.active, ty.prim().bits()), ty));
                    let counted = r.op(Sub, &[lanes.value(copy.into()), minus_one]);
                    lanes.overwrite(copy, counted);
                }
                lanes.head(head, test)
            },
            |lanes| {
                remaining
                    .iter()
                    .zip(r.mask(lanes.active, bits))
                    .for_each(|(&var, &part)| r.b.assign(var, part));
                lanes.block(body);
            },
        );
        r.b.emit(if is_tight(source) { self.tighten(whole, &remaining) } else { whole });
    }

    fn head(&mut self, head: Block<'a>, test: Expr<'a>) -> Value<'a> {
        self.block(head);
        self.value(test)
    }

    /// The pairs of an outer variable and a scalar counter such that the loop does nothing with
    /// the first but copy the second to it in its head, and each trip adds 1 to the second.
    fn trip_counts(&self, While { state, head, test, body }: While<'a>) -> Vec<(Var, Var)> {
        let (mut assignments, mut read) = (FxHashMap::<Var, usize>::default(), FxHashSet::default());
        test.for_each_var(&mut |var| _ = read.insert(var));
        for block in [head, body] {
            for_each_expr(block, &mut |expr| expr.for_each_var(&mut |var| _ = read.insert(var)));
            for_each_stmt(block, &mut |stmt| {
                if let Instr::Assign(var, _) = stmt.instr {
                    *assignments.entry(var).or_default() += 1;
                }
            });
        }
        let is_integer = |var: Var| matches!(var.ty, Type::Scalar(prim) if prim.is_int());
        let counters = state
            .iter()
            .map(|&(var, _)| var)
            .filter(|&var| is_integer(var) && !self.facts.varies(var.into()));
        // Each known variable is a counter's value at the start of the trip, plus a constant.
        let mut known: FxHashMap<_, _> = counters.map(|counter| (counter, (counter, 0))).collect();
        let (mut copies, mut stepped) = (Vec::new(), FxHashSet::default());
        for (position, stmt) in head.iter().chain(body).enumerate() {
            match stmt.instr {
                Instr::Let(var, value) if let Some(sum) = as_sum(value, &known) => _ = known.insert(var, sum),
                Instr::Assign(var, value) if assignments[&var] == 1 => match as_sum(value, &known) {
                    Some((counter, 0)) if position < head.len() && !read.contains(&var) => {
                        copies.push((var, counter))
                    }
                    Some((counter, 1)) if position >= head.len() && var == counter => {
                        _ = stepped.insert(counter)
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        let is_outer = |var| {
            matches!(self.bindings.get(&var), Some(Binding::Mutable { .. })) && self.facts.varies(var.into())
        };
        let inner = declared_in(state, [head, body]);
        copies.retain(|&(copy, counter)| {
            stepped.contains(&counter) && is_outer(copy) && !inner.contains(&copy)
        });
        copies
    }

    /// Rearranges a short loop to need fewer registers.
    ///
    /// The body moves ahead of the test, which is harmless as it changes only what dies with the
    /// loop, and then what it shares with the head need not outlive the test. The statements are
    /// sorted by the lanes that they work on, so that one register's temporaries are dead before
    /// the next one's are made. The processor still overlaps them.
    fn tighten(&self, whole: Instr<'a>, remaining: &[Var]) -> Instr<'a> {
        let r = self.registers;
        let Instr::While { state, head, test, body } = whole else { unreachable!("a loop is a `While`") };
        let mut stmts = [head, body].concat();
        let mut first_lanes = FxHashMap::default();
        let mut place =
            |vars: &[Var]| first_lanes.extend((0..).zip(vars).map(|(k, &var)| (var, k * var.ty.lanes())));
        place(remaining);
        for binding in self.bindings.values() {
            if let Binding::Mutable { vars, .. } = binding {
                place(vars);
            }
        }
        let assigned = super::facts::assigned_in(r.b.slice(&stmts));
        if stmts.iter().all(|stmt| matches!(stmt.instr, Instr::Let(..) | Instr::Assign(..))) {
            // No statement gets a lower key than one that it must follow, and the sort is stable.
            let mut keyed: Vec<(u16, Stmt)> = Vec::new();
            for stmt in stmts {
                let (mut read, mut ordered) = (Vec::new(), Vec::new());
                stmt.instr.for_each_part(|part| match part {
                    Part::Expr(expr) => expr.for_each_var(&mut |var| read.push(var)),
                    Part::Declares(var) | Part::Assigns(var) => ordered.push(var),
                    Part::Block(_) => {}
                });
                ordered.extend(read.iter().filter(|var| assigned.contains(var)));
                let key = read
                    .iter()
                    .chain(&ordered)
                    .filter_map(|var| first_lanes.get(var).copied())
                    .max()
                    .unwrap_or(0);
                first_lanes.extend(ordered.into_iter().map(|var| (var, key)));
                keyed.push((key, stmt));
            }
            keyed.sort_by_key(|&(key, _)| key);
            stmts = keyed.into_iter().map(|(_, stmt)| stmt).collect();
        }
        Instr::While { state, head: r.b.slice(&stmts), test, body: &[] }
    }

    /// A counted loop whose bounds differ between lanes. The count of trips stays a scalar.
    pub(super) fn divergent_for(
        &mut self,
        index: Var,
        start: Value<'a>,
        end: Value<'a>,
        step: i64,
        body: Block<'a>,
    ) {
        let r = self.registers;
        // A lane that has finished may count on until it wraps, so each is held to its distance.
        let distance = |[start, end]: [Value<'a>; 2]| {
            r.op(Cast(start.prim().unsigned()), &[r.op(Sub, &[r.op(Max, &[start, end]), start])])
        };
        let (first, origin, limit) = match (start, r.narrow_pair(start, end)) {
            (Value::Uniform(start), _) => (start, Value::int(Prim::I64, 0), end),
            (_, Some(narrow)) => (0.into(), start, r.op(Cast(Prim::I64), &[distance(narrow)])),
            (_, None) => (0.into(), start, distance([start, end])),
        };
        let (counter, region) = (r.b.declare(first), self.new_region());
        let now = || Value::Uniform(r.b.bind(counter));
        r.b.emit(self.masked_loop(
            region,
            |_| r.op(Lt, &[r.op(Cast(limit.prim()), &[now()]), limit]),
            |lanes| {
                lanes.iteration(index, r.op(Add, &[origin, now()]), body);
                r.b.assign(counter, r.b.add(counter, step));
            },
        ));
    }

    /// A loop that repeats `body`, in the active lanes where `head` gives true, while there are any.
    fn masked_loop(
        &mut self,
        region: usize,
        head: impl FnOnce(&mut Self) -> Value<'a>,
        body: impl FnOnce(&mut Self),
    ) -> Instr<'a> {
        let r = self.registers;
        // The head's variables are in scope in the body, so the two are one scope.
        let whole = self.scope(|lanes| {
            lanes.under(lanes.active, region, |lanes| {
                let (head, test) = r.b.block_with(|| match head(lanes) {
                    Value::Uniform(test) => test,
                    test => {
                        let staying = r.and(lanes.active, test);
                        lanes.active = given_any(staying);
                        r.any(staying)
                    }
                });
                r.b.emit(Instr::While { state: &[], head, test, body: r.b.block(|| body(lanes)) });
            });
        });
        whole[0].instr
    }
}

/// Whether a loop's body is short, and may run once more than it should.
fn is_tight(While { state, head, body, .. }: While) -> bool {
    let inner = declared_in(state, [head, body]);
    speculation_cost(body, &|var| inner.contains(&var)).is_some_and(|cost| cost <= TIGHT)
}

fn declared_in(state: &[(Var, Expr)], blocks: [Block; 2]) -> FxHashSet<Var> {
    let mut declared: FxHashSet<_> = state.iter().map(|&(var, _)| var).collect();
    for block in blocks {
        for_each_stmt(block, &mut |stmt| {
            if let Instr::Declare(var, _) = stmt.instr {
                declared.insert(var);
            }
        });
    }
    declared
}

/// An expression as a counter plus a constant.
fn as_sum(expr: Expr, known: &FxHashMap<Var, (Var, i128)>) -> Option<(Var, i128)> {
    match expr {
        Expr::Var(var) => known.get(&var).copied(),
        Expr::Op(Add, _, &[a, Expr::Const(step)] | &[Expr::Const(step), a]) => {
            as_sum(a, known).and_then(|(counter, sum)| Some((counter, sum + step.as_int()?)))
        }
        _ => None,
    }
}
