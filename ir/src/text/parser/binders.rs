//! Binders, types and scopes.

use rustc_hash::FxHashMap;

use super::tokens::{Class, Token};
use super::{Parsed, Parser};
use crate::text::Names;
use crate::verify::{Limits, Verdict};
use crate::{Atom, Prim, Stage, Type, VarId, Vars};

/// A binder as it is written. Its names are resolved later, since a statement's results come
/// before its operation in the text and after it in scope.
pub(super) struct Pattern<'t> {
    name: Token<'t>,
    ty: Option<(Prim, Vec<Dimension<'t>>)>,
}

enum Dimension<'t> {
    /// `[%n]` or `[3]`.
    Given(Token<'t>),
    /// `[?%n]`, or `[?]` for a size that nothing mentions.
    Bound(Option<Token<'t>>),
}

impl Pattern<'_> {
    pub(super) fn has_type(&self) -> bool {
        self.ty.is_some()
    }
}

impl<'t> Parser<'t> {
    pub(super) fn pattern(&mut self) -> Parsed<Pattern<'t>> {
        let name = self.tokens.expect_class(Class::Variable, "a variable")?;
        if !self.tokens.eat(":") {
            return Ok(Pattern { name, ty: None });
        }
        let mut shape = Vec::new();
        while self.tokens.eat("[") {
            let binds = self.tokens.eat("?");
            let size = self.tokens.peek();
            shape.push(match size.class {
                Class::Variable if binds => Dimension::Bound(Some(self.tokens.take())),
                _ if binds => Dimension::Bound(None),
                _ if size.class == Class::Variable || size.is_literal() => {
                    Dimension::Given(self.tokens.take())
                }
                _ => return Err(size.is_not("a size, or `?` to bind one")),
            });
            self.tokens.expect("]")?;
        }
        Ok(Pattern { name, ty: Some((self.tokens.prim()?, shape)) })
    }

    /// A type that binds nothing.
    pub(super) fn ty(&mut self) -> Parsed<Type> {
        let mut shape = Vec::new();
        while self.tokens.eat("[") {
            shape.push(self.atom()?);
            self.tokens.expect("]")?;
        }
        Ok(Type { prim: self.tokens.prim()?, shape })
    }
}

/// All variables so far, and the names that are in scope.
pub(super) struct Scope<'t> {
    pub(super) vars: Vars,
    /// As they are written, for messages.
    pub(super) names: Names,
    pub(super) limits: Limits,
    visible: FxHashMap<&'t str, VarId>,
    /// The keys of `visible`, in order of binding.
    order: Vec<&'t str>,
}

impl<'t> Scope<'t> {
    pub(super) fn new() -> Self {
        let (vars, names, visible, order) = Default::default();
        Self { vars, names, limits: Limits::at(Stage::Source), visible, order }
    }

    /// Reports a broken rule at a token.
    pub(super) fn blame(&self, token: Token, verdict: Verdict) -> Parsed<()> {
        verdict.map_err(|violation| token.error((violation.detail)(&self.names)))
    }

    /// Declares a binder with its written type, or else with `inferred`, where `None` is a size
    /// that it binds.
    pub(super) fn declare(
        &mut self,
        Pattern { name, ty }: &Pattern<'t>,
        inferred: Option<(Prim, Vec<Option<Atom>>)>,
    ) -> Parsed<VarId> {
        let var = match (ty, inferred) {
            (Some((prim, shape)), _) => self.declare_written(*prim, shape)?,
            (None, Some((prim, shape))) => self.vars.declare_binding(prim, shape),
            (None, None) => {
                return Err(
                    name.error(format!("expected a type for `{}`, since nothing gives it one", name.text))
                );
            }
        };
        self.blame(*name, self.limits.check_rank(self.vars[var].rank()))?;
        self.name(var, *name)?;
        Ok(var)
    }

    fn declare_written(&mut self, prim: Prim, shape: &[Dimension<'t>]) -> Parsed<VarId> {
        let given = shape.iter().map(|dimension| match dimension {
            Dimension::Given(size) => self.atom(*size).map(Some),
            Dimension::Bound(_) => Ok(None),
        });
        let given: Vec<_> = given.collect::<Parsed<_>>()?;
        let var = self.vars.declare_binding(prim, given);
        for (axis, size) in self.vars.bound_sizes(var).collect::<Vec<_>>() {
            match shape[axis] {
                Dimension::Bound(Some(name)) => self.name(size, name)?,
                _ => self.names.insert(size, "?".to_owned()),
            }
        }
        Ok(var)
    }

    fn name(&mut self, var: VarId, name: Token<'t>) -> Parsed<()> {
        if self.visible.insert(name.text, var).is_some() {
            return Err(name.is_not("a name that is not yet in scope"));
        }
        self.order.push(name.text);
        self.names.insert(var, name.text.to_owned());
        Ok(())
    }

    pub(super) fn atom(&self, token: Token) -> Parsed<Atom> {
        match token.class {
            Class::Variable => self.variable(token).map(Atom::Var),
            _ if token.is_literal() => token.scalar(None).map(Atom::Const),
            _ => Err(token.is_not("a variable or a constant")),
        }
    }

    pub(super) fn variable(&self, token: Token) -> Parsed<VarId> {
        self.visible.get(token.text).copied().ok_or_else(|| token.is_not("a variable that is in scope"))
    }

    /// The number of names in scope.
    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    /// Ends the scope of all but the first `len` names.
    pub(super) fn truncate(&mut self, len: usize) {
        self.order.drain(len..).for_each(|name| _ = self.visible.remove(name));
    }
}
