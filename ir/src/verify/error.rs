//! What the verifier reports.

use std::fmt;

use crate::text::{Names, outline};
use crate::{Program, Span, Stmt};

/// A rule that every program keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// There is a function, names differ, and array parameters bind all of their sizes.
    Functions,
    /// No body lies deeper than [`MAX_NESTING`](crate::MAX_NESTING), where a call counts as a level.
    Nesting,
    /// No array has more axes than [`MAX_RANK`](crate::MAX_RANK).
    Rank,
    /// With its calls inlined, the program has at most [`MAX_STATEMENTS`](crate::MAX_STATEMENTS).
    Statements,
    /// Each operation belongs to the program's stage.
    Stage,
    /// Each variable is bound before it is used, in an enclosing body.
    Scope,
    /// No variable is bound twice.
    SingleBinding,
    /// A function calls only earlier ones.
    CallOrder,
    /// Operands, parameters and results are as many as the operation needs.
    Arity,
    /// Operands, sizes and nested bodies have the types that the operation needs.
    OperandType,
    /// Results have the scalar type and rank that the operation gives.
    ResultType,
    /// At the source stage, each size in a type is known to be the array's extent.
    Sizes,
    /// At the memory stage, each block is given up once, and is not used after that.
    Ownership,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Functions => "functions",
            Self::Nesting => "nesting",
            Self::Rank => "rank",
            Self::Statements => "statements",
            Self::Stage => "stage",
            Self::Scope => "scope",
            Self::SingleBinding => "single binding",
            Self::CallOrder => "call order",
            Self::Arity => "arity",
            Self::OperandType => "operand type",
            Self::ResultType => "result type",
            Self::Sizes => "sizes",
            Self::Ownership => "ownership",
        })
    }
}

/// The rule that a program breaks, and where. Variables have the names that printing the program
/// gives them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyError {
    /// The rule.
    pub rule: Rule,
    /// How it is broken.
    pub detail: String,
    /// The name of the function, unless the program has none.
    pub function: Option<String>,
    /// The position of the statement, or [`Span::UNKNOWN`].
    pub span: Span,
    /// The innermost statement around the fault, without what its bodies hold. A function's own
    /// parameters and results have none.
    pub statement: Option<String>,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.span != Span::UNKNOWN {
            write!(f, "{}: ", self.span)?;
        }
        write!(f, "rule `{}` is broken", self.rule)?;
        self.function.iter().try_for_each(|function| write!(f, " in function `{function}`"))?;
        write!(f, ": {}", self.detail)?;
        self.statement.iter().try_for_each(|statement| write!(f, "\n  {statement}"))
    }
}

impl std::error::Error for VerifyError {}

/// A broken rule that is not yet placed or put into words, since naming variables takes a walk
/// over the whole program.
pub(crate) struct Violation {
    pub(crate) rule: Rule,
    pub(crate) detail: Box<dyn FnOnce(&Names) -> String>,
}

impl Violation {
    /// The error for a violation in the function at a position, and in `stmt` if there is one.
    /// Without `names`, variables have their printed ones.
    pub(super) fn locate(
        self,
        program: &Program,
        names: Option<&Names>,
        function: usize,
        stmt: Option<&Stmt>,
    ) -> VerifyError {
        let printed = Names::of(program);
        let names = names.unwrap_or(&printed);
        VerifyError {
            rule: self.rule,
            detail: (self.detail)(names),
            function: program.functions.get(function).map(|function| function.name.clone()),
            span: stmt.map_or(Span::UNKNOWN, |stmt| stmt.span),
            statement: stmt.map(|stmt| outline(program, names, stmt)),
        }
    }
}

pub(crate) type Verdict = Result<(), Violation>;

pub(super) fn broken(rule: Rule, detail: impl FnOnce(&Names) -> String + 'static) -> Verdict {
    Err(Violation { rule, detail: Box::new(detail) })
}

pub(super) fn require(holds: bool, rule: Rule, detail: impl FnOnce(&Names) -> String + 'static) -> Verdict {
    if holds { Ok(()) } else { broken(rule, detail) }
}

pub(super) fn same_count(what: &'static str, found: usize, expected: usize) -> Verdict {
    require(found == expected, Rule::Arity, move |_| {
        format!("the number of {what} is {found}, not {expected}")
    })
}
