//! The printed names of variables, and the small phrases that are made of them.

use super::literal;
use crate::verify::Limits;
use crate::{Atom, Body, Program, Type, VarId, Vars, stack};

/// A name for each variable. Any other, which only a broken program has, is shown as unbound.
#[derive(Debug, Default)]
pub(crate) struct Names {
    names: Vec<Option<String>>,
    count: usize,
}

impl Names {
    /// Numbers the variables of a program in order of binding, so that the text does not depend on
    /// the order in which passes declared them.
    pub(crate) fn of(program: &Program) -> Self {
        let mut names = Self::default();
        for function in &program.functions {
            names.number_body(&program.vars, &function.body, 0);
        }
        names
    }

    fn number_body(&mut self, vars: &Vars, body: &Body, depth: usize) {
        self.number(vars, &body.params);
        if depth > Limits::LATER.nesting {
            return;
        }
        for stmt in &body.stmts {
            self.number(vars, &stmt.results);
            stmt.op.for_each_body(|nested| {
                stack::for_nesting(depth, || self.number_body(vars, nested, depth + 1))
            });
        }
    }

    fn number(&mut self, vars: &Vars, binders: &[VarId]) {
        for &binder in binders.iter().filter(|binder| binder.index() < vars.len()) {
            let sizes = vars[binder].shape.iter().filter(|&&size| binds(vars, binder, size));
            for var in [binder].into_iter().chain(sizes.filter_map(|size| size.as_var())) {
                if self.get(var).is_none() {
                    self.insert(var, format!("%{}", self.count));
                }
            }
        }
    }

    pub(super) fn insert(&mut self, var: VarId, name: String) {
        self.names.resize(self.names.len().max(var.index() + 1), None);
        self.names[var.index()] = Some(name);
        self.count += 1;
    }

    fn get(&self, var: VarId) -> Option<&String> {
        self.names.get(var.index())?.as_ref()
    }

    pub(crate) fn atom(&self, atom: impl Into<Atom>) -> String {
        match atom.into() {
            Atom::Var(var) => self.get(var).cloned().unwrap_or_else(|| format!("%unbound_{}", var.index())),
            Atom::Const(value) => literal::suffixed(value),
        }
    }

    pub(crate) fn ty(&self, ty: &Type) -> String {
        self.marked_type(ty, |_| false)
    }

    /// A variable and its type, with `?` before each size that it binds.
    pub(crate) fn binder(&self, vars: &Vars, var: VarId) -> String {
        if var.index() >= vars.len() {
            return self.atom(var);
        }
        format!("{}: {}", self.atom(var), self.marked_type(&vars[var], |size| binds(vars, var, size)))
    }

    fn marked_type(&self, ty: &Type, is_bound: impl Fn(Atom) -> bool) -> String {
        let dimension =
            |&size: &Atom| format!("[{}{}]", if is_bound(size) { "?" } else { "" }, self.atom(size));
        ty.shape.iter().map(dimension).collect::<String>() + ty.prim.name()
    }
}

fn binds(vars: &Vars, array: VarId, size: Atom) -> bool {
    size.as_var().is_some_and(|size| size.index() < vars.len() && vars.binder(size) == Some(array))
}
