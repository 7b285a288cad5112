//! Checks that a program keeps the [rules](Rule) of ImpCode, in time linear in its size.
//!
//! Code for the CPU may be checked before or after the vectoriser. Operations on whole vectors are
//! checked only for scope and place, and the C compiler checks their types.

mod expr;
mod place;
mod stmt;

use std::fmt::Display;

use kenaz_ir::{Span, stack};
use rustc_hash::{FxHashMap, FxHashSet};

use self::place::Place;
use crate::{Expr, Function, Kernel, Program, Slot, Type, Var};

/// What a program is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// The CPU, which has lanes and vectors.
    Cpu,
    /// A [`Device`](crate::device::Device), which has groups and atomics.
    Device,
}

/// A rule that every program keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// A variable is used only in the scope of its declaration, and with the type that it has there.
    Scope,
    /// A variable is declared once, and its id is below the program's count.
    Declaration,
    /// Operands, arguments and results have the types that are needed, and constant parts of an
    /// instruction are in range.
    Type,
    /// Only the variable of a `Declare` or a loop's state is assigned, and not from inside a kernel
    /// or an `EachLane` that it is outside.
    Assignment,
    /// Each operation is one that the machine has, in the kind of code that may use it.
    Place,
    /// A kernel's uses are its free variables.
    Uses,
    /// Functions, constants, sites and sizes that are mentioned exist and are of the right kind.
    /// There is an entry point, and a function calls only earlier ones.
    Reference,
    /// A name stands for one kernel, or for one size.
    Name,
}

/// The rule that a program breaks, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{span}: ImpCode in `{function}` breaks the {rule:?} rule: {detail}")]
#[non_exhaustive]
pub struct VerifyError {
    /// The rule.
    pub rule: Rule,
    /// How it is broken.
    pub detail: String,
    /// The name of the kernel, or else of the function, if the fault is in one.
    pub function: String,
    /// The position of the statement, or [`Span::UNKNOWN`].
    pub span: Span,
}

/// Finds the first rule that a program breaks.
///
/// # Errors
/// That rule, if there is one.
pub fn verify(program: &Program, machine: Machine) -> Result<(), VerifyError> {
    let mut verifier = Verifier {
        program,
        machine,
        vars: vec![Binding::Undeclared; program.var_count as usize],
        in_scope: Vec::new(),
        kernels: FxHashMap::default(),
        host_only: Vec::new(),
        context: Context::default(),
        span: Span::UNKNOWN,
    };
    verifier.require(!program.functions.is_empty(), Rule::Reference, "there is no entry point")?;
    let mut names = FxHashSet::default();
    for size in &program.sizes {
        verifier.require(
            names.insert(&size.name),
            Rule::Name,
            format_args!("two sizes are named {:?}", size.name),
        )?;
    }
    stack::with_room(|| program.functions.iter().try_for_each(|function| verifier.function(function)))
}

type Verdict = Result<(), VerifyError>;

struct Verifier<'p, 'a> {
    program: &'p Program<'a>,
    machine: Machine,
    /// By id.
    vars: Vec<Binding>,
    /// Oldest first.
    in_scope: Vec<Var>,
    kernels: FxHashMap<&'a str, &'a Kernel<'a>>,
    /// For each function up to the present one, whether it does something that a kernel cannot.
    host_only: Vec<bool>,
    context: Context<'a>,
    span: Span,
}

#[derive(Clone, Copy)]
enum Binding {
    Undeclared,
    /// With its position in `in_scope`.
    InScope(usize, Mutability),
    OutOfScope,
}

#[derive(Clone, Copy, PartialEq)]
enum Mutability {
    Fixed,
    Assignable,
}

/// What surrounds the code that is being checked.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    name: &'a str,
    place: Place,
    in_lanes: bool,
    /// Variables at lower positions in `in_scope` cannot be assigned.
    first_assignable: usize,
}

impl<'a> Verifier<'_, 'a> {
    fn function(&mut self, function: &Function<'a>) -> Verdict {
        self.host_only.push(false);
        self.span = Span::UNKNOWN;
        self.within(Context { name: function.name, ..Context::default() }, |this| {
            this.flattened(
                function.param_slots,
                function.params.iter().map(|param| param.ty),
                "the parameters",
            )?;
            function.params.iter().try_for_each(|&param| this.declare(param, Mutability::Fixed))?;
            this.stmts(function.body)?;
            this.values(function.result_slots, function.results, "the results")
        })
    }

    /// Runs `check` in a context, and then ends the scope of what it declared.
    fn within(&mut self, context: Context<'a>, check: impl FnOnce(&mut Self) -> Verdict) -> Verdict {
        let (outer, span, declared) =
            (std::mem::replace(&mut self.context, context), self.span, self.in_scope.len());
        check(self)?;
        self.in_scope.drain(declared..).for_each(|var| self.vars[var.id as usize] = Binding::OutOfScope);
        (self.context, self.span) = (outer, span);
        Ok(())
    }

    fn declare(&mut self, var: Var, mutability: Mutability) -> Verdict {
        match self.vars.get(var.id as usize) {
            Some(Binding::Undeclared) => {}
            Some(_) => return self.broken(Rule::Declaration, format_args!("{var} is declared twice")),
            None => {
                return self.broken(Rule::Declaration, format_args!("{var} is beyond the program's count"));
            }
        }
        if let Type::Vector { .. } | Type::Mask { .. } = var.ty {
            self.on(Machine::Cpu, "a vector")?;
        }
        self.vars[var.id as usize] = Binding::InScope(self.in_scope.len(), mutability);
        self.in_scope.push(var);
        Ok(())
    }

    /// Whether a variable, which must be in scope, may be assigned here.
    fn look_up(&self, var: Var) -> Result<bool, VerifyError> {
        let Some(&Binding::InScope(position, mutability)) = self.vars.get(var.id as usize) else {
            return self.broken(Rule::Scope, format_args!("{var} is not in scope"));
        };
        let declared = self.in_scope[position].ty;
        self.require(
            declared == var.ty,
            Rule::Scope,
            format_args!("{var} is declared as {declared}, not {}", var.ty),
        )?;
        Ok(mutability == Mutability::Assignable && position >= self.context.first_assignable)
    }

    fn values(&mut self, slots: &[Slot], values: &[Expr<'a>], what: &str) -> Verdict {
        values.iter().try_for_each(|&value| self.expr(value))?;
        self.flattened(slots, values.iter().map(|value| value.ty()), what)
    }

    fn flattened(&self, slots: &[Slot], found: impl Iterator<Item = Type>, what: &str) -> Verdict {
        self.require(Slot::flatten(slots).eq(found), Rule::Type, format_args!("{what} do not fit {slots:?}"))
    }

    fn require(&self, holds: bool, rule: Rule, detail: impl Display) -> Verdict {
        if holds { Ok(()) } else { self.broken(rule, detail) }
    }

    fn broken<T>(&self, rule: Rule, detail: impl Display) -> Result<T, VerifyError> {
        Err(VerifyError {
            rule,
            detail: detail.to_string(),
            function: self.context.name.into(),
            span: self.span,
        })
    }
}
