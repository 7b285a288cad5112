//! Counts of what the passes leave. Values cannot show that an optimisation happened.

use std::ops::RangeInclusive;

use kenaz_ir::{Body, Op, Program, ScalarOp, Schedule, SegKind, SegOp, Stmt, Vars};

use super::directives::read_value;

/// A claim such as `kernels=1` or `loop/index<=2`.
pub(super) struct Count<'t> {
    line: usize,
    text: &'t str,
    /// What is counted lies inside each of these, outermost first and at any depth.
    inside: Vec<Thing<'t>>,
    counted: Thing<'t>,
    allowed: RangeInclusive<usize>,
}

#[derive(Clone, Copy)]
enum Thing<'t> {
    Op(&'t str),
    /// A segmented map with this schedule.
    Scheduled(Schedule),
    Statement,
    /// A `for` or a `while`.
    Loop,
    /// A segmented operation that is not inside another.
    Kernel,
    /// An array that a kernel gives, or a copy.
    Buffer,
}

impl<'t> Count<'t> {
    pub(super) fn read(line: usize, text: &'t str) -> Result<Self, String> {
        let (path, number) =
            text.split_once('=').ok_or_else(|| format!("expected NAME=COUNT, found `{text}`"))?;
        let number = read_value(number)?;
        let (path, allowed) = match (path.strip_suffix('<'), path.strip_suffix('>')) {
            (Some(path), _) => (path, 0..=number),
            (_, Some(path)) => (path, number..=usize::MAX),
            _ => (path, number..=number),
        };
        let mut inside = path.split('/').map(Thing::read).collect::<Result<Vec<_>, _>>()?;
        let counted = inside.pop().expect("splitting gives at least one piece");
        Ok(Self { line, text, inside, counted, allowed })
    }

    pub(super) fn check(&self, program: &Program) -> Result<(), String> {
        let in_function = |body| self.count(&program.vars, body, &self.inside, false);
        let found = program.functions.iter().map(|function| in_function(&function.body)).sum();
        if self.allowed.contains(&found) {
            return Ok(());
        }
        Err(format!("{}: expected {}, found {found}", self.line, self.text))
    }

    /// `to_enter` is the part of `inside` that `body` does not yet lie in.
    fn count(&self, vars: &Vars, body: &Body, to_enter: &[Thing], in_kernel: bool) -> usize {
        let mut total = 0;
        for stmt in &body.stmts {
            let mut rest = to_enter;
            match to_enter.first() {
                None => total += self.counted.number_in(vars, stmt, in_kernel),
                Some(outer) if outer.number_in(vars, stmt, in_kernel) > 0 => rest = &to_enter[1..],
                Some(_) => {}
            }
            let in_kernel = in_kernel || matches!(stmt.op, Op::Seg(_));
            stmt.op.for_each_body(|nested| total += self.count(vars, nested, rest, in_kernel));
        }
        total
    }
}

impl<'t> Thing<'t> {
    fn read(name: &'t str) -> Result<Self, String> {
        match name.strip_suffix('s').unwrap_or(name) {
            "statement" => Ok(Self::Statement),
            "loop" => Ok(Self::Loop),
            "kernel" => Ok(Self::Kernel),
            "buffer" => Ok(Self::Buffer),
            _ if Op::NAMES.contains(&name) || ScalarOp::all().any(|op| op.name() == name) => {
                Ok(Self::Op(name))
            }
            _ if let Some(&schedule) = Schedule::ALL.iter().find(|schedule| schedule.name() == name) => {
                Ok(Self::Scheduled(schedule))
            }
            _ => Err(format!(
                "`{name}` is not an operation, a schedule, `kernels`, `buffers`, `loops` or `statements`"
            )),
        }
    }

    /// How many of this the statement itself is.
    fn number_in(self, vars: &Vars, stmt: &Stmt, in_kernel: bool) -> usize {
        let is_kernel = matches!(stmt.op, Op::Seg(_)) && !in_kernel;
        match self {
            Self::Op(name) => usize::from(stmt.op.name() == name),
            Self::Scheduled(wanted) => usize::from(
                matches!(stmt.op, Op::Seg(SegOp { kind: SegKind::Map(own), .. }) if own == wanted),
            ),
            Self::Statement => 1,
            Self::Loop => usize::from(matches!(stmt.op, Op::For { .. } | Op::While { .. })),
            Self::Kernel => usize::from(is_kernel),
            Self::Buffer if is_kernel => {
                stmt.results.iter().filter(|&&result| vars[result].is_array()).count()
            }
            Self::Buffer => usize::from(matches!(stmt.op, Op::Copy(_))),
        }
    }
}
