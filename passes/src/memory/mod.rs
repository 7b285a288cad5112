//! The memory stage: decides which updates run in place, and when each block is given up.
//!
//! It takes a segmented program, in which every operation is pure. In the result, updates and
//! scatters overwrite their destination, and the rules of Note [Holders and views] at
//! [`Op::Copy`] hold. An array is handed over at its last use if the body holds it, and is otherwise
//! lent or copied:
//!
//! ```text
//! ys = update xs[0] 1          t  = copy xs       xs is a parameter, so it is only lent
//! zs = update ys[1] 2    =>    ys = update t[0] 1
//!                              zs = update ys[1] 2    ys is dead, so its block is reused
//! ```
//!
//! One forward walk is enough: a view that is made later needs a use of an array that is known now.

mod lifetimes;
mod recycle;
mod remarks;

use kenaz_ir::{Atom, Body, Builder, Op, Program, SegKind, SegOp, Stage, Stmt, VarId};
use rustc_hash::FxHashMap;

use self::lifetimes::{Lifetimes, Standing, Tenure};

/// The entry point may overwrite its first `donated` parameters.
pub(crate) fn place(program: Program, donated: usize) -> Program {
    let entry = program.functions.len() - 1;
    let program = Builder::rewrite(program, Stage::Memory, |b, function, mut body| {
        if function.0 == entry {
            adopt(b, &mut body, donated);
        }
        Placer { b, standings: FxHashMap::default() }.body(body, &[], Results::Owned)
    });
    remarks::of_program(&program);
    program
}

fn adopt(b: &mut Builder, body: &mut Body, donated: usize) {
    let mut renaming = kenaz_ir::Substitution::default();
    let mut adoptions = Vec::new();
    b.span = body.stmts.first().map_or(b.span, |first| first.span);
    for &param in body.params.iter().take(donated) {
        if b.vars[param].is_array() {
            let adoption = b.stmt(Op::Adopt(param));
            renaming.bind(&b.vars, param, adoption.results[0]);
            adoptions.push(adoption);
        }
    }
    renaming.apply_to_body(&mut b.vars, body);
    body.stmts.splice(..0, adoptions);
}

/// What a body's array results must be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Results {
    /// Each has a block of its own.
    Owned,
    /// They may also be views of arrays that outlive the body.
    MayBeLent,
}

struct Placer<'b> {
    b: &'b mut Builder,
    /// An array that is not here is lent by something that outlives the function.
    standings: FxHashMap<VarId, Standing>,
}

impl Placer<'_> {
    /// `held` are the arrays that the body starts with, and must hand over or free.
    fn body(&mut self, mut body: Body, held: &[VarId], results: Results) -> Body {
        recycle::recycle(&self.b.vars, &mut body, held);
        let mut live = Lifetimes::new(&self.b.vars, &body, held, &self.standings);
        self.b.enter();
        self.free_dead(&mut live, held);
        for stmt in body.stmts {
            self.b.span = stmt.span;
            let mut touched = live.advance(&self.standings);
            touched.extend(&stmt.results);
            self.stmt(&mut live, stmt);
            self.free_dead(&mut live, &touched);
        }
        let touched = live.advance(&self.standings);
        let results = self.results(&live, body.results, results, &touched);
        Body { params: body.params, ..self.b.exit(results) }
    }

    fn nested(&mut self, body: &mut Body, held: &[VarId], results: Results) {
        let span = self.b.span;
        *body = self.body(std::mem::take(body), held, results);
        self.b.span = span;
    }

    fn stmt(&mut self, live: &mut Lifetimes, mut stmt: Stmt) {
        let mut standings = vec![Standing::OWNED; stmt.results.len()];
        match &mut stmt.op {
            // Copying a row is cheaper than copying the array that is about to be overwritten.
            Op::Index { array, .. } if live.outlives_overwrite(stmt.results[0], *array) => {
                let row = self.b.value(stmt.op);
                stmt.op = Op::Copy(row);
            }
            Op::Index { array, .. } => standings[0] = self.view_of(*array),
            Op::Constant(_) => standings[0] = Standing::LENT,
            Op::Reshape { array, .. } => {
                *array = self.hand_over(live, *array);
                standings[0] = self.standing(*array).clone();
            }
            Op::Update { array, .. } => *array = self.writable(live, *array),
            Op::Seg(op) => self.segmented(live, op),
            Op::If { yes, no, .. } => {
                let held = live.take_last_needed();
                self.nested(yes, &held, Results::MayBeLent);
                self.nested(no, &held, Results::MayBeLent);
                let either = |(&yes, &no)| self.uncertain(&[yes, no]);
                standings = yes.results.iter().zip(&no.results).map(either).collect();
            }
            Op::For { init, step, .. } => standings = self.iterate(live, init, step),
            Op::While { init, test, step } => {
                self.nested(test, &[], Results::MayBeLent);
                standings = self.iterate(live, init, step);
            }
            _ => {}
        }
        for (&result, standing) in stmt.results.iter().zip(standings) {
            if self.b.vars[result].is_array() {
                live.define(result, &standing);
                self.standings.insert(result, standing);
            }
        }
        self.b.append(stmt);
    }

    fn segmented(&mut self, live: &mut Lifetimes, op: &mut SegOp) {
        self.nested(&mut op.body, &[], Results::MayBeLent);
        // An operator's results replace its operands, so they must not be views of them.
        let monoids = match &mut op.kind {
            SegKind::Map(_) | SegKind::Filter => &mut [],
            SegKind::Red(monoids) => monoids.as_mut_slice(),
            SegKind::RedSegments { monoid, .. } => std::slice::from_mut(monoid),
            SegKind::Scan { monoid, after, .. } => {
                self.nested(after, &[], Results::MayBeLent);
                std::slice::from_mut(monoid)
            }
            SegKind::Hist(target) => {
                target.dests.iter_mut().for_each(|dest| *dest = self.writable(live, *dest));
                match &mut target.conflict {
                    kenaz_ir::Conflict::Combine(monoid) => std::slice::from_mut(monoid),
                    _ => &mut [],
                }
            }
        };
        monoids.iter_mut().for_each(|monoid| self.nested(&mut monoid.combine, &[], Results::Owned));
    }

    /// Places a loop, and gives the standing of its last state.
    fn iterate(&mut self, live: &mut Lifetimes, init: &mut [Atom], step: &mut Body) -> Vec<Standing> {
        for first in init.iter_mut() {
            if let Some(array) = self.as_array(*first) {
                *first = self.hand_over(live, array).into();
            }
        }
        // What lends to the state outlives the loop and stays as it is, so the step can ignore it.
        let state: Vec<_> = step.params.iter().filter_map(|&param| self.as_array(param.into())).collect();
        self.standings.extend(state.iter().map(|&array| (array, Standing::UNCERTAIN)));
        self.nested(step, &state, Results::MayBeLent);

        // Parts of the state may trade places, unless they are made anew.
        let any_part = self.uncertain(&[init, step.results.as_slice()].concat());
        let last = init.iter().zip(&step.results).map(|(&first, &next)| match self.as_array(next) {
            Some(next) if self.standing(next).tenure != Tenure::Owned => any_part.clone(),
            _ => self.uncertain(&[first]),
        });
        last.collect()
    }

    /// Ends a body: hands over its results, and frees the rest of the blocks that they have `touched`.
    fn results(
        &mut self,
        live: &Lifetimes,
        mut results: Vec<Atom>,
        demand: Results,
        touched: &[VarId],
    ) -> Vec<Atom> {
        let mut handed_over = FxHashMap::default();
        for (position, result) in results.iter_mut().enumerate() {
            let Some(array) = self.as_array(*result) else { continue };
            let view = self.view_of(array);
            if live.holds(array) && !handed_over.contains_key(&array) {
                handed_over.insert(array, position);
            } else if demand == Results::Owned || live.holds_any(&view.lenders) {
                *result = self.derive(Op::Copy(array), Standing::OWNED).into();
            } else {
                *result = self.lend(array).into();
            }
        }
        let mut held: Vec<_> = touched.iter().copied().filter(|&array| live.holds(array)).collect();
        self.sort_views_first(&mut held);
        for array in held {
            let standing = self.standing(array);
            let must_own = demand == Results::Owned || live.holds_any(&standing.lenders);
            match handed_over.get(&array) {
                Some(&position) if standing.tenure == Tenure::Uncertain && must_own => {
                    results[position] = self.derive(Op::Own(array), Standing::OWNED).into();
                }
                Some(_) => {}
                None => _ = self.b.push(Op::Free(array)),
            }
        }
        results
    }

    /// The operand for a place that takes `array` over: itself at its last use, or else a view.
    fn hand_over(&mut self, live: &mut Lifetimes, array: VarId) -> VarId {
        if live.take(array) { array } else { self.lend(array) }
    }

    /// An array with the elements of `array` that the current statement may overwrite.
    fn writable(&mut self, live: &mut Lifetimes, array: VarId) -> VarId {
        match (live.take(array), self.standing(array).tenure) {
            (true, Tenure::Owned) => array,
            (true, _) => self.derive(Op::Own(array), Standing::OWNED),
            (false, _) => self.derive(Op::Copy(array), Standing::OWNED),
        }
    }

    fn lend(&mut self, array: VarId) -> VarId {
        match self.standing(array).tenure {
            Tenure::Lent => array,
            _ => self.derive(Op::Lend(array), self.view_of(array)),
        }
    }

    fn derive(&mut self, op: Op, standing: Standing) -> VarId {
        let array = self.b.value(op);
        self.standings.insert(array, standing);
        array
    }

    fn free_dead(&mut self, live: &mut Lifetimes, candidates: &[VarId]) {
        let mut dead: Vec<_> = candidates.iter().copied().filter(|&array| live.expire(array)).collect();
        self.sort_views_first(&mut dead);
        dead.into_iter().for_each(|array| _ = self.b.push(Op::Free(array)));
    }

    /// An array must be done with before its lenders, and has more lenders than any of them.
    fn sort_views_first(&self, arrays: &mut [VarId]) {
        arrays.sort_by_key(|&array| std::cmp::Reverse(self.standing(array).lenders.len()));
    }

    fn standing(&self, array: VarId) -> &Standing {
        self.standings.get(&array).unwrap_or(const { &Standing::LENT })
    }

    fn view_of(&self, array: VarId) -> Standing {
        let standing = self.standing(array);
        let mut lenders = standing.lenders.clone();
        lenders.extend((standing.tenure != Tenure::Lent).then_some(array));
        Standing { tenure: Tenure::Lent, lenders }
    }

    /// The standing of an array that took over one of `sources`.
    fn uncertain(&self, sources: &[Atom]) -> Standing {
        let sources = sources.iter().filter_map(|source| source.as_var());
        let mut lenders: Vec<_> =
            sources.flat_map(|source| &self.standing(source).lenders).copied().collect();
        lenders.sort();
        lenders.dedup();
        Standing { tenure: Tenure::Uncertain, lenders }
    }

    fn as_array(&self, atom: Atom) -> Option<VarId> {
        atom.as_var().filter(|&var| self.b.vars[var].is_array())
    }
}
