//! Loops that lanes leave at different times. One runs until the last lane has left.

use kenaz_imp::{Block, Expr, Instr, Part, Stmt, Type, Var, VectorOp, for_each_stmt};
use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Prim, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};

use super::control::{Lanes, given_any, speculation_cost};
use super::facts::{assigned_in, for_each_expr};
use super::value::Value;
use super::variables::{Binding, all_lanes};

/// The most operations in the body of a tight loop. Such a body runs ahead of the test.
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
        if self.is_crowded(source)
            && let Some(copies) = self.exit_copies(source)
        {
            return self.crowded_loop(source, &copies, region);
        }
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
        r.b.emit(match whole {
            // What the body shares with the head then need not outlive the test.
            Instr::While { state, head, test, body } if is_tight(source) => Instr::While {
                state,
                head: self.by_register([head, body].concat(), &remaining),
                test,
                body: &[],
            },
            _ => whole,
        });
    }

    /// Whether a loop's state, its masks and one result would leave too few registers to work in.
    fn is_crowded(&self, source: While<'a>) -> bool {
        let r = self.registers;
        let registers = |&(var, _): &(Var, Expr)| match self.bindings[&var] {
            Binding::Mutable { vars, .. } if vars[0].ty.lanes() > 1 => vars.len(),
            _ => 0,
        };
        let (state, widest) =
            source.state.iter().map(registers).fold((0, 0), |(sum, most), n| (sum + n, n.max(most)));
        r.count <= 64 && widest > 2 && state + 2 * widest > r.target.vector_registers() as usize * 3 / 4
    }

    /// If a loop is tight and needs its mask only for the head's copies to outer variables, those
    /// variables.
    fn exit_copies(&self, source: While<'a>) -> Option<FxHashSet<Var>> {
        let (inner, uses) = (declared_in(source.state, [source.head, source.body]), Uses::of(source));
        let copied = source
            .head
            .iter()
            .filter_map(|stmt| if let Instr::Assign(var, _) = stmt.instr { Some(var) } else { None });
        let is_copy =
            |var: &Var| !inner.contains(var) && uses.is_only_set(*var) && self.facts.varies((*var).into());
        let copies: FxHashSet<_> = copied.filter(is_copy).collect();
        let head = speculation_cost(source.head, &|var| inner.contains(&var) || copies.contains(&var));
        (is_tight(source) && head.is_some_and(|cost| cost <= TIGHT) && !uses.needs_mask).then_some(copies)
    }

    /// Runs all lanes unmasked, with the remaining ones as the bits of a scalar. The head's copies
    /// are made only on a trip in which some lane leaves, so the registers hold just the state.
    fn crowded_loop(
        &mut self,
        While { head, test, body, .. }: While<'a>,
        copies: &FxHashSet<Var>,
        region: usize,
    ) {
        let (r, b) = (self.registers, self.registers.b);
        let (remaining, none) = (b.declare(r.words(self.active)[0]), Expr::from(Scalar::from(0u64)));
        let head = self.scope(|lanes| {
            let mut results = Vec::new();
            let (trip, (goes_on, staying)) = b.block_with(|| {
                lanes.under(all_lanes(), region, |lanes| {
                    for stmt in head {
                        match stmt.instr {
                            Instr::Assign(var, value) if copies.contains(&var) => {
                                results.push((var, lanes.contents(var, value)))
                            }
                            _ => lanes.block(std::slice::from_ref(stmt)),
                        }
                    }
                    let (goes_on, mask) = match lanes.value(test) {
                        Value::Test(And, &[Value::Uniform(scalar), mask]) => (scalar, mask),
                        mask => (Scalar::from(true).into(), mask),
                    };
                    let staying = r.words(mask)[0];
                    lanes.block(body);
                    (goes_on, staying)
                })
            });
            b.splice(lanes.by_register(trip.into(), &[]));
            let before = b.bind(remaining);
            let leaving = b.or(b.not(goes_on), b.cast(b.and(before, b.not(staying)), Prim::Bool));
            lanes.when(r.vector(VectorOp::Seldom, leaving.ty(), &[leaving]), |lanes| {
                let present = r.lanes_of_word(before);
                for (var, value) in results {
                    let merged = r.op(Select, &[present, value, lanes.read(var)]);
                    lanes.overwrite(var, merged);
                }
                b.assign(remaining, b.select(goes_on, b.and(before, staying), none));
            });
        });
        b.emit(Instr::While { state: &[], head, test: b.cast(remaining, Prim::Bool), body: &[] });
    }

    fn head(&mut self, head: Block<'a>, test: Expr<'a>) -> Value<'a> {
        self.block(head);
        self.value(test)
    }

    /// The pairs of an outer variable and a scalar counter such that the loop does nothing with
    /// the first but copy the second to it in its head, and each trip adds 1 to the second.
    fn trip_counts(&self, source: While<'a>) -> Vec<(Var, Var)> {
        let (While { state, head, body, .. }, uses) = (source, Uses::of(source));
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
                Instr::Assign(var, value) if uses.assignments[&var] == 1 => match as_sum(value, &known) {
                    Some((counter, 0)) if position < head.len() && uses.is_only_set(var) => {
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

    /// Sorts straight code by the lanes that it works on, so that one register's temporaries are
    /// dead before the next one's are made. The processor still overlaps them.
    fn by_register(&self, mut stmts: Vec<Stmt<'a>>, remaining: &[Var]) -> Block<'a> {
        let r = self.registers;
        let mut first_lanes = FxHashMap::default();
        let mut place =
            |vars: &[Var]| first_lanes.extend((0..).zip(vars).map(|(k, &var)| (var, k * var.ty.lanes())));
        place(remaining);
        for binding in self.bindings.values() {
            if let Binding::Mutable { vars, .. } = binding {
                place(vars);
            }
        }
        let assigned = assigned_in(r.b.slice(&stmts));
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
        r.b.slice(&stmts)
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

/// What a loop does with variables and with its mask.
#[derive(Default)]
struct Uses {
    assignments: FxHashMap<Var, usize>,
    read: FxHashSet<Var>,
    /// Whether it asks anything across the active lanes.
    needs_mask: bool,
}

impl Uses {
    fn of(While { head, test, body, .. }: While) -> Self {
        let mut uses = Self::default();
        let mut visit = |expr: Expr| {
            expr.for_each_node(&mut |node| match node {
                Expr::Var(var) => _ = uses.read.insert(var),
                Expr::Lane(..) => uses.needs_mask = true,
                _ => {}
            });
        };
        visit(test);
        for block in [head, body] {
            for_each_expr(block, &mut visit);
            for_each_stmt(block, &mut |stmt| {
                if let Instr::Assign(var, _) = stmt.instr {
                    *uses.assignments.entry(var).or_default() += 1;
                }
            });
        }
        uses
    }

    /// Whether the loop assigns a variable in one place and never reads it.
    fn is_only_set(&self, var: Var) -> bool {
        self.assignments.get(&var) == Some(&1) && !self.read.contains(&var)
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
