//! The walk over a program: scopes, stages and the types of results.

use rustc_hash::FxHashSet;

use super::error::{Verdict, broken, require, same_count};
use super::operands::{Kind, Operands};
use super::{Limits, Rule, VerifyError};
use crate::text::Names;
use crate::typing::result_types;
use crate::{Atom, Body, Function, Op, Part, Program, Stage, Stmt, VarId, stack};

pub(super) fn verify(program: &Program, names: Option<&Names>) -> Result<(), VerifyError> {
    let states = vec![State::Unbound; program.vars.len()];
    let mut walk = Walk { program, states, in_scope: Vec::new(), position: 0, path: Vec::new() };
    walk.functions()
        .map_err(|violation| violation.locate(program, names, walk.position, walk.path.last().copied()))
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unbound,
    InScope,
    /// Bound in a body that has ended.
    Expired,
}

/// A variable's type is read only once the variable is bound, which shows that its id and those in
/// its type are valid.
struct Walk<'p> {
    program: &'p Program,
    states: Vec<State>,
    /// In order of binding.
    in_scope: Vec<VarId>,
    /// That of the current function.
    position: usize,
    /// The current statement and those around it. A violation leaves it as it was found.
    path: Vec<&'p Stmt>,
}

impl<'p> Walk<'p> {
    fn functions(&mut self) -> Verdict {
        let Program { functions, vars, .. } = self.program;
        require(!functions.is_empty(), Rule::Functions, |_| "there is no entry point".into())?;
        let mut taken = FxHashSet::default();
        for (position, Function { name, body, .. }) in functions.iter().enumerate() {
            self.position = position;
            require(taken.insert(name), Rule::Functions, |_| "an earlier function has this name".into())?;
            self.body(body)?;
            for &param in &body.params {
                require(
                    vars.bound_sizes(param).count() == vars[param].rank(),
                    Rule::Functions,
                    move |names| {
                        format!("the parameter {} does not bind all of its sizes", names.atom(param))
                    },
                )?;
            }
        }
        Ok(())
    }

    fn body(&mut self, body: &'p Body) -> Verdict {
        Limits::at(self.program.stage).check_nesting(self.path.len())?;
        let outer = self.in_scope.len();
        body.params.iter().try_for_each(|&param| self.bind(param))?;
        for stmt in &body.stmts {
            self.path.push(stmt);
            self.stmt(stmt)?;
            self.path.pop();
        }
        body.results.iter().try_for_each(|&result| self.visible(result))?;
        self.in_scope.drain(outer..).for_each(|var| self.states[var.index()] = State::Expired);
        Ok(())
    }

    fn stmt(&mut self, stmt: &'p Stmt) -> Verdict {
        let (stage, name) = (self.program.stage, stmt.op.name());
        require(belongs_to(&stmt.op, stage), Rule::Stage, move |_| {
            format!("`{name}` does not belong to the {} stage", stage.name())
        })?;
        let mut verdict = Ok(());
        stmt.op.for_each_part(|part| {
            if verdict.is_ok() {
                verdict = match part {
                    Part::Atom(&atom) => self.visible(atom),
                    Part::Array(&array) => self.visible(array.into()),
                    Part::Body(body) => stack::for_nesting(self.path.len(), || self.body(body)),
                };
            }
        });
        verdict?;
        self.operands().check(&stmt.op)?;
        stmt.results.iter().try_for_each(|&result| self.bind(result))?;
        self.results(stmt)
    }

    fn operands(&self) -> Operands<'p> {
        let Program { stage, vars, functions } = self.program;
        Operands { vars, callees: &functions[..self.position], exact_sizes: *stage == Stage::Source }
    }

    fn results(&self, stmt: &Stmt) -> Verdict {
        let Operands { vars, callees, exact_sizes } = self.operands();
        let given = result_types(&stmt.op, vars, callees);
        same_count("results", stmt.results.len(), given.len())?;
        // Binding a size that is also known outside is true, and inlining leaves such results.
        let may_bind = matches!(stmt.op, Op::If { .. } | Op::For { .. } | Op::While { .. } | Op::Call { .. });
        for (&result, given) in stmt.results.iter().zip(given) {
            let (found, expected) =
                (Kind::from(&vars[result]), Kind { prim: given.prim, rank: given.shape.len() });
            require(found == expected, Rule::ResultType, move |names| {
                format!("{} is declared as {found}, but the operation gives {expected}", names.atom(result))
            })?;
            if !exact_sizes {
                continue;
            }
            for (axis, (declared, size)) in vars.given_shape(result).into_iter().zip(given.shape).enumerate()
            {
                let size = size.known(&stmt.results);
                require(declared == size || (may_bind && declared.is_none()), Rule::Sizes, move |names| {
                    let must =
                        size.map_or("bind its size".into(), |size| format!("have size {}", names.atom(size)));
                    format!("{} must {must} along axis {axis}", names.atom(result))
                })?;
            }
        }
        Ok(())
    }

    /// Brings a parameter or a result into scope, with the sizes that it binds.
    fn bind(&mut self, binder: VarId) -> Verdict {
        let vars = &self.program.vars;
        self.declared(binder)?;
        for &size in &vars[binder].shape {
            size.as_var().into_iter().try_for_each(|size| self.declared(size))?;
            match size {
                Atom::Var(size) if vars.binder(size) == Some(binder) => self.enter_scope(size)?,
                _ => self.visible(size)?,
            }
            self.operands().is(size, Kind::SIZE)?;
        }
        // Passes take a size that has a binder to be an extent, and so never negative.
        let posing = self.program.stage == Stage::Source && vars.binder(binder).is_some();
        require(!posing, Rule::SingleBinding, move |names| {
            format!("{} is a size that an array binds", names.atom(binder))
        })?;
        self.enter_scope(binder)
    }

    fn enter_scope(&mut self, var: VarId) -> Verdict {
        let state = std::mem::replace(&mut self.states[var.index()], State::InScope);
        self.in_scope.push(var);
        require(state == State::Unbound, Rule::SingleBinding, move |names| {
            format!("{} is bound twice", names.atom(var))
        })
    }

    fn declared(&self, var: VarId) -> Verdict {
        require(var.index() < self.states.len(), Rule::Scope, move |names| {
            format!("{} belongs to another program", names.atom(var))
        })
    }

    fn visible(&self, atom: Atom) -> Verdict {
        let Atom::Var(var) = atom else { return Ok(()) };
        self.declared(var)?;
        let problem = match self.states[var.index()] {
            State::InScope => return Ok(()),
            State::Unbound => "is not bound before this use",
            State::Expired => "is used outside the body that binds it",
        };
        broken(Rule::Scope, move |names| format!("{} {problem}", names.atom(var)))
    }
}

fn belongs_to(op: &Op, stage: Stage) -> bool {
    match op {
        Op::Map(_)
        | Op::Reduce { .. }
        | Op::ReduceSegments { .. }
        | Op::Scan { .. }
        | Op::Filter { .. }
        | Op::Scatter { .. } => stage < Stage::Segmented,
        Op::Seg(_) | Op::CmpSizeLe { .. } => stage >= Stage::Segmented,
        Op::Copy(_) | Op::Lend(_) | Op::Own(_) | Op::Adopt(_) | Op::Free(_) => stage == Stage::Memory,
        Op::Scalar(..)
        | Op::Constant(_)
        | Op::Unspecified(_)
        | Op::Index { .. }
        | Op::Reshape { .. }
        | Op::Update { .. }
        | Op::UpdateSlice { .. }
        | Op::If { .. }
        | Op::For { .. }
        | Op::While { .. }
        | Op::Call { .. }
        | Op::Check(_)
        | Op::Print { .. } => true,
    }
}
