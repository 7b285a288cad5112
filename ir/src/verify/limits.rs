//! The limits on a program. They hold with its calls inlined, which is measured here without doing it.

use super::error::{Verdict, Violation, require};
use super::{Rule, VerifyError};
use crate::text::Names;
use crate::{Body, Check, Fault, Linkage, Op, Program, Stage, Stmt, VarId, stack};

/// The most operations and calls that a statement of a source-stage program may lie inside.
pub const MAX_NESTING: usize = 200;

/// The most axes that an array or an index space of a source-stage program may have.
pub const MAX_RANK: usize = 64;

/// The most statements that a source-stage program may have once its calls are inlined. A statement
/// counts once for each variable that it binds, and once more for every eight operands.
pub const MAX_STATEMENTS: usize = 1_000_000;

const OPERANDS_OF_A_STATEMENT: usize = 8;
/// Inlining copies messages too.
const BYTES_OF_AN_OPERAND: usize = 32;

/// The limits at one stage.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) nesting: usize,
    rank: usize,
    statements: usize,
}

impl Limits {
    const SOURCE: Self = Self { nesting: MAX_NESTING, rank: MAX_RANK, statements: MAX_STATEMENTS };
    /// Passes add guards, axes and copies. They stop optimising well short of these, and so never fail.
    pub(crate) const LATER: Self =
        Self { nesting: 2 * MAX_NESTING, rank: 4 * MAX_RANK, statements: usize::MAX };

    pub(crate) fn at(stage: Stage) -> Self {
        if stage == Stage::Source { Self::SOURCE } else { Self::LATER }
    }

    pub(crate) fn check_nesting(self, levels: usize) -> Verdict {
        require(levels <= self.nesting, Rule::Nesting, move |_| {
            format!("bodies nest more than {} deep", self.nesting)
        })
    }

    pub(crate) fn check_rank(self, axes: usize) -> Verdict {
        require(axes <= self.rank, Rule::Rank, move |_| {
            format!("there are {axes} axes, and an array may have at most {}", self.rank)
        })
    }
}

/// Checks a program that keeps the other rules, and gives how deep its bodies and calls nest.
pub(super) fn verify(program: &Program, names: Option<&Names>) -> Result<usize, VerifyError> {
    let limits = Limits::at(program.stage);
    let mut walk = Walk { program, limits, callees: Vec::new(), own: Bulk::default(), room: 0, stmt: None };
    let mut room = limits.statements;
    for (position, function) in program.functions.iter().enumerate() {
        let is_compiled = function.linkage != Linkage::Inline || position + 1 == program.functions.len();
        (walk.own, walk.room) = (Bulk::default(), if is_compiled { room } else { limits.statements });
        walk.body(&function.body, 0, Place::Host)
            .map_err(|violation| violation.locate(program, names, position, walk.stmt))?;
        room -= if is_compiled { walk.own.on_host } else { 0 };
        walk.callees.push(walk.own);
    }
    Ok(walk.callees.iter().map(|function| function.nesting).max().unwrap_or(0))
}

/// What a function amounts to.
#[derive(Clone, Copy, Default)]
struct Bulk {
    nesting: usize,
    /// Its statements where the calls of host functions stay.
    on_host: usize,
    /// Its statements inside an array combinator, where every call is inlined.
    in_combinator: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Host,
    InCombinator,
}

struct Walk<'p> {
    program: &'p Program,
    limits: Limits,
    callees: Vec<Bulk>,
    /// That of the current function so far.
    own: Bulk,
    /// The statements that it may have.
    room: usize,
    /// The innermost current statement. A violation leaves it as it was found.
    stmt: Option<&'p Stmt>,
}

impl<'p> Walk<'p> {
    fn body(&mut self, body: &'p Body, depth: usize, place: Place) -> Verdict {
        self.own.nesting = self.own.nesting.max(depth);
        let own = self.bind(&body.params)? + body.results.len() / OPERANDS_OF_A_STATEMENT;
        self.grow(own, own)?;
        let outer = self.stmt;
        for stmt in &body.stmts {
            self.stmt = Some(stmt);
            self.statement(stmt, depth, place)?;
        }
        self.stmt = outer;
        Ok(())
    }

    fn statement(&mut self, stmt: &'p Stmt, depth: usize, place: Place) -> Verdict {
        let mut operands = match &stmt.op {
            Op::Print { template, .. } | Op::Check(Check { fault: Fault::Assertion(template), .. }) => {
                template.len() / BYTES_OF_AN_OPERAND
            }
            _ => 0,
        };
        stmt.op.for_each_part(|_| operands += 1);
        let own = self.bind(&stmt.results)?.max(1) + operands / OPERANDS_OF_A_STATEMENT;
        self.grow(own, own)?;

        let inner = match &stmt.op {
            Op::Call { function, .. } => return self.call(function.0, depth, place),
            Op::If { .. } | Op::For { .. } | Op::While { .. } => place,
            Op::Map(map) if self.program.stage == Stage::Source => {
                self.limits.check_rank(map.space.len()).map(|()| Place::InCombinator)?
            }
            _ => Place::InCombinator,
        };
        let mut verdict = Ok(());
        stmt.op.for_each_body(|body| {
            if verdict.is_ok() {
                verdict = stack::for_nesting(depth, || self.body(body, depth + 1, inner));
            }
        });
        verdict
    }

    fn call(&mut self, function: usize, depth: usize, place: Place) -> Verdict {
        let (callee, most) = (self.callees[function], self.limits.nesting);
        self.own.nesting = self.own.nesting.max(depth + 1 + callee.nesting);
        require(self.own.nesting <= most, Rule::Nesting, move |_| {
            format!("bodies and calls nest more than {most} deep")
        })?;
        let on_host = match place {
            // Inlining is over, and the calls that are left stay.
            _ if self.program.stage != Stage::Source => 0,
            Place::InCombinator => callee.in_combinator,
            Place::Host if self.program.functions[function].linkage == Linkage::Host => 0,
            Place::Host => callee.on_host,
        };
        self.grow(on_host, callee.in_combinator)
    }

    /// Checks the ranks of binders, and gives the number of variables that come with them.
    fn bind(&self, binders: &[VarId]) -> Result<usize, Violation> {
        let vars = &self.program.vars;
        binders.iter().try_for_each(|&binder| self.limits.check_rank(vars[binder].rank()))?;
        Ok(binders.iter().map(|&binder| vars.with_sizes(binder).count()).sum())
    }

    fn grow(&mut self, on_host: usize, in_combinator: usize) -> Verdict {
        self.own.on_host = self.own.on_host.saturating_add(on_host);
        self.own.in_combinator = self.own.in_combinator.saturating_add(in_combinator);
        require(self.own.on_host <= self.room, Rule::Statements, |_| {
            format!("with its calls inlined, the program has more than {MAX_STATEMENTS} statements")
        })
    }
}
