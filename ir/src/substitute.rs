//! Replacing variables, and duplicating code under new names.

use rustc_hash::FxHashMap;

use crate::{Atom, Body, PartMut, Stmt, VarId, Vars};

/// A mapping from variables to the operands that replace them. It is applied once, not repeatedly.
#[derive(Clone, Debug, Default)]
pub struct Substitution(FxHashMap<VarId, Atom>);

impl Substitution {
    /// Replaces `old` by `new`, and each size that `old` binds by the matching size of `new`.
    pub fn bind(&mut self, vars: &Vars, old: VarId, new: impl Into<Atom>) {
        let new = new.into();
        self.0.insert(old, new);
        self.0.extend(vars.bound_sizes(old).map(|(axis, size)| (size, vars.shape(new)[axis])));
    }

    /// [`bind`](Self::bind) for each pair.
    ///
    /// # Panics
    /// If the lists differ in length.
    pub fn bind_all(&mut self, vars: &Vars, old: &[VarId], new: &[impl Into<Atom> + Copy]) {
        assert_eq!(old.len(), new.len(), "each variable needs one replacement");
        old.iter().zip(new).for_each(|(&old, &new)| self.bind(vars, old, new));
    }

    /// What replaces an operand, which is itself if nothing does.
    pub fn atom(&self, atom: impl Into<Atom>) -> Atom {
        let atom = atom.into();
        atom.as_var().and_then(|var| self.0.get(&var).copied()).unwrap_or(atom)
    }

    /// What replaces an array.
    ///
    /// # Panics
    /// If a constant replaces it.
    pub fn array(&self, array: VarId) -> VarId {
        self.atom(array).as_var().expect("an array is replaced by an array")
    }

    /// Rewrites the uses in `stmt` at any depth, and the types of what it binds. Binders keep
    /// their names.
    pub fn apply(&self, vars: &mut Vars, stmt: &mut Stmt) {
        stmt.op.for_each_part_mut(|part| match part {
            PartMut::Atom(atom) => *atom = self.atom(*atom),
            PartMut::Array(array) => *array = self.array(*array),
            PartMut::Body(body) => self.apply_to_body(vars, body),
        });
        self.apply_to_types(vars, &stmt.results);
    }

    /// [`apply`](Self::apply) for a whole body.
    pub fn apply_to_body(&self, vars: &mut Vars, body: &mut Body) {
        self.apply_to_types(vars, &body.params);
        body.stmts.iter_mut().for_each(|stmt| self.apply(vars, stmt));
        body.results.iter_mut().for_each(|result| *result = self.atom(*result));
    }

    /// Rewrites the sizes in the types of `binders`.
    pub fn apply_to_types(&self, vars: &mut Vars, binders: &[VarId]) {
        for &binder in binders {
            vars[binder].shape.iter_mut().for_each(|size| *size = self.atom(*size));
        }
    }

    /// A copy of `stmt` with its uses rewritten and a new name for all that it binds. The new
    /// names join the substitution.
    pub fn duplicate(&mut self, vars: &mut Vars, stmt: &Stmt) -> Stmt {
        let mut copy = stmt.clone();
        self.rename(vars, &mut copy);
        copy
    }

    /// [`duplicate`](Self::duplicate) for a whole body, parameters included.
    pub fn duplicate_body(&mut self, vars: &mut Vars, body: &Body) -> Body {
        let mut copy = body.clone();
        self.rename_body(vars, &mut copy);
        copy
    }

    fn rename(&mut self, vars: &mut Vars, stmt: &mut Stmt) {
        stmt.op.for_each_part_mut(|part| match part {
            PartMut::Atom(atom) => *atom = self.atom(*atom),
            PartMut::Array(array) => *array = self.array(*array),
            PartMut::Body(body) => self.rename_body(vars, body),
        });
        self.rename_binders(vars, &mut stmt.results);
    }

    fn rename_body(&mut self, vars: &mut Vars, body: &mut Body) {
        self.rename_binders(vars, &mut body.params);
        body.stmts.iter_mut().for_each(|stmt| self.rename(vars, stmt));
        body.results.iter_mut().for_each(|result| *result = self.atom(*result));
    }

    fn rename_binders(&mut self, vars: &mut Vars, binders: &mut [VarId]) {
        for binder in binders {
            let shape = vars.given_shape(*binder).into_iter().map(|size| Some(self.atom(size?)));
            let fresh = vars.declare_binding(vars.prim(*binder), shape);
            self.bind(vars, *binder, fresh);
            *binder = fresh;
        }
    }
}
