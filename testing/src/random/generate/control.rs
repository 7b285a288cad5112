//! Branches, loops and calls.

use kenaz_ir::ScalarOp::*;
use kenaz_ir::{Atom, Body, FunctionId, Linkage, Op, Prim, Type, VarId};

use super::Generator;
use super::scope::{ONE, Scope, ZERO};

/// One part of a loop's state.
struct Carried {
    init: Atom,
    /// For an array whose length changes, the most that it may reach.
    longest: Option<i64>,
}

impl Generator {
    /// Appends a branch that has one result.
    pub(super) fn choose(
        &mut self,
        test: Atom,
        yes: impl FnOnce(&mut Self) -> Atom,
        no: impl FnOnce(&mut Self) -> Atom,
    ) -> Atom {
        let (yes, no) = (self.nested(1, |g| vec![yes(g)]), self.nested(1, |g| vec![no(g)]));
        self.emit_branch(test, yes, no)[0].into()
    }

    fn emit_branch(&mut self, test: Atom, yes: Body, no: Body) -> Vec<VarId> {
        let origins = [yes.results.clone(), no.results.clone()].concat();
        let results = self.emit(Op::If { test, yes, no });
        results.iter().cycle().zip(origins).for_each(|(&result, origin)| self.inherit_limits(result, origin));
        results
    }

    pub(super) fn branch(&mut self) -> Option<()> {
        let (test, first_inner) = (self.scalar(Prim::Bool), self.builder.vars.len());
        let yes = self.nested(1, Self::open_body);
        let no = self.nested(1, |g| {
            g.produce_some();
            let mut types: Vec<_> = yes.results.iter().map(|&result| g.type_of(result)).collect();
            for size in types.iter_mut().flat_map(|ty| &mut ty.shape) {
                if size.as_var().is_some_and(|size| size.index() >= first_inner) || g.chance(20) {
                    *size = g.size(g.limit(*size).max(1));
                }
            }
            g.typed_results(&types)
        });
        let results =
            if self.chance(50) { self.emit_branch(test, yes, no) } else { self.emit_branch(test, no, yes) };
        self.offer(results);
        Some(())
    }

    /// A body that may give anything.
    fn open_body(&mut self) -> Vec<Atom> {
        self.produce_some();
        if self.fuel > 0 && self.depth < super::DEEPEST && self.chance(60) {
            self.produce();
        }
        self.free_results(|_, _| true)
    }

    pub(super) fn for_loop(&mut self) -> Option<()> {
        let count = self.trip_count();
        let state = self.initial_state(self.limit(count));
        let step = self.nested(self.limit(count), |g| {
            let index = g.builder.index_params(1)[0];
            g.offer_index(index, count);
            let params = g.state_params(&state);
            g.next_state(&state, &params)
        });
        let params = step.params[1..].to_vec();
        let results = self.emit(Op::For { count, init: state.iter().map(|part| part.init).collect(), step });
        self.offer_last_state(&results, &params);
        Some(())
    }

    /// A loop that a counter bounds, and that its data may end sooner.
    pub(super) fn while_loop(&mut self) -> Option<()> {
        let count = self.trip_count();
        let state = self.initial_state(self.limit(count) + 1);
        let test = self.nested(self.limit(count) + 1, |g| {
            let counter = g.builder.index_params(1)[0];
            g.state_params(&state);
            let has_time = g.op(Lt, [counter, count]);
            let (reason, may_go_on) = (g.scalar(Prim::Bool), g.small(0..=3));
            let is_early = g.op(Lt, [counter, may_go_on]);
            let goes_on = g.op(Or, [reason, is_early]);
            vec![if g.chance(70) { g.op(And, [has_time, goes_on]) } else { has_time }]
        });
        let step = self.nested(self.limit(count), |g| {
            let counter = g.builder.index_params(1)[0];
            g.offer_index(counter, count);
            let params = g.state_params(&state);
            [vec![g.op(Add, [counter, ONE])], g.next_state(&state, &params)].concat()
        });
        let params = step.params.clone();
        let init = [ZERO].into_iter().chain(state.iter().map(|part| part.init)).collect();
        let results = self.emit(Op::While { init, test, step });
        self.offer_last_state(&results, &params);
        Some(())
    }

    /// Often one that differs between the lanes of an enclosing map, and may be negative.
    fn trip_count(&mut self) -> Atom {
        let most = self.room().min(if self.chance(70) { 4 } else { 300 });
        if self.chance(55) {
            return self.size(most);
        }
        let any = self.scalar(Prim::I64);
        let count = self.op(Rem, [any, Atom::size(most.min(7) + 1)]);
        self.set_limit(count, most.min(7));
        count
    }

    fn initial_state(&mut self, trips: i64) -> Vec<Carried> {
        let room = self.room() / trips.max(1);
        let parts = self.rng.usize(1..=3);
        let part = |_| {
            let fits = |g: &Self, value| g.builder.vars[value].is_array() && g.volume(value) <= room;
            let Some(array) = self.chance(55).then(|| self.pick(fits)).flatten() else {
                let prim = self.prim();
                let scalar = self.scalar(prim);
                return Carried { init: self.tame(scalar), longest: None };
            };
            let longest = self.chance(30).then(|| self.limit(self.shape(array)[0]) + 2);
            Carried { init: self.tame(array), longest }
        };
        (0..parts).map(part).collect()
    }

    fn state_params(&mut self, state: &[Carried]) -> Vec<VarId> {
        let mut params = Vec::new();
        for part in state {
            let ty = self.type_of(part.init);
            let is_given = |axis| axis > 0 || part.longest.is_none();
            let shape = ty.shape.iter().enumerate().map(|(axis, &size)| is_given(axis).then_some(size));
            let param = self.builder.vars.declare_binding(ty.prim, shape);
            if let Some(longest) = part.longest {
                self.set_limit(self.shape(param)[0], longest);
            }
            params.push(param);
        }
        self.builder.open_bodies().last_mut().expect("the loop's body is open").params.extend(&params);
        self.offer(params.iter().copied());
        params
    }

    fn next_state(&mut self, state: &[Carried], params: &[VarId]) -> Vec<Atom> {
        self.produce_some();
        let mut next = Vec::new();
        for (part, &param) in state.iter().zip(params) {
            let mut ty = self.type_of(param);
            self.used.insert(param);
            next.push(match (part.longest, self.rng.u32(..10)) {
                (Some(_), 0..4) => self.keep_some(vec![param])[1].into(),
                (Some(longest), _) => {
                    let grown = self.op(Add, [ty.shape[0], ONE]);
                    ty.shape[0] = self.op(Min, [grown, Atom::size(longest)]);
                    self.set_limit(ty.shape[0], longest);
                    self.used.remove(&param);
                    self.tabulate(&ty).into()
                }
                (None, 0..4) if ty.is_array() => self.updated(param),
                (None, 0..7) => {
                    let change = self.scalar(ty.prim);
                    self.elementwise(param.into(), |g, old| g.mix(old, change))
                }
                (None, _) => self.value(&ty),
            });
        }
        self.absorb_unused(&mut next);
        next.into_iter().map(|part| self.tame(part)).collect()
    }

    fn offer_last_state(&mut self, results: &[VarId], params: &[VarId]) {
        results.iter().zip(params).for_each(|(&result, &param)| self.inherit_limits(result, param.into()));
        self.offer(results.iter().copied());
    }

    /// Calls a new function, or again one that was called elsewhere. A second call often follows.
    pub(super) fn call(&mut self) -> Option<()> {
        let known: Vec<_> = self.callees.iter().filter(|&&(_, runs)| self.runs <= runs).copied().collect();
        let function = match self.rng.choice(known).filter(|_| self.chance(60)) {
            Some((function, _)) => function,
            None => {
                let count = self.rng.usize(1..=3);
                let fits = |g: &Self, value| g.volume(value) <= g.room();
                let args: Vec<_> = (0..count).filter_map(|_| self.pick(fits)).collect();
                let function = self.define(&args);
                self.emit_call(function, args.into_iter().map(Atom::from).collect());
                if self.chance(60) {
                    return Some(());
                }
                function
            }
        };
        let params = self.builder.functions[function.0].body.params.clone();
        let argument = |param: VarId| {
            let shape = self.shape(param).into_iter().map(|size| self.size(self.limit(size))).collect();
            self.value(&Type { prim: self.prim_of(param), shape })
        };
        let args = params.into_iter().map(argument).collect();
        self.emit_call(function, args);
        Some(())
    }

    /// A function whose parameters are as large as `args`, and tame.
    fn define(&mut self, args: &[VarId]) -> FunctionId {
        let body = self.nested(1, |g| {
            g.scope = Scope::default();
            for &arg in args {
                let param = g.builder.binding_param(g.prim_of(arg), g.shape(arg).len());
                g.inherit_limits(param, arg.into());
                g.offer([param]);
            }
            g.open_body()
        });
        let linkage = self.one_of(&[Linkage::Inline, Linkage::Host, Linkage::Foreign]);
        let function = self.builder.define(format!("f{}", self.builder.functions.len()), linkage, body);
        self.callees.push((function, self.runs * 4));
        function
    }

    fn emit_call(&mut self, function: FunctionId, args: Vec<Atom>) {
        let args = args.into_iter().map(|arg| self.tame(arg)).collect();
        let results = self.emit(Op::Call { function, args });
        let returned = self.builder.functions[function.0].body.results.clone();
        for (&result, origin) in results.iter().zip(returned) {
            self.inherit_limits(result, origin);
            self.set_grid(result, self.grid(origin));
        }
        self.offer(results);
    }
}
