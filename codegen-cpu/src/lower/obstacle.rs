//! What keeps an operation from giving each of its elements a lane, and how the user is told.

use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Atom, Body, Footprint, Op, SegKind, SegOp, Span, Stmt, Vars};

use super::plan::{Lanes, for_each_body};

/// A reason to leave an operation's innermost axis scalar. Those that say most come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Prints,
    Calls,
    /// The operator cannot be applied to operands that the program never pairs, as idle lanes do.
    PartialOperator,
    /// An operation inside has a length that differs between lanes.
    Irregular,
    Updates,
    /// An operation inside makes an array, or reads with a stride across the lanes. It gets them.
    InnerAxis,
    /// Some other statement needs memory of its own.
    OwnArray,
    /// The elements are whole rows, which are copied.
    Rows,
}

/// Whether each element of `op` can have a lane, and no operation inside makes better use of them.
pub(super) fn takes_lanes(vars: &Vars, op: &SegOp) -> bool {
    first_obstacle(vars, op).is_none()
}

/// The obstacle that says most, and the statement to blame.
fn first_obstacle(vars: &Vars, op: &SegOp) -> Option<(Obstacle, Span)> {
    let mut found = Vec::new();
    let outputs = if let SegKind::Scan { outputs, .. } = &op.kind { &outputs[..] } else { &[] };
    if op.elements.iter().chain(outputs).any(|element| element.is_array()) {
        found.push((Obstacle::Rows, Span::UNKNOWN));
    }
    let mut search = |body: &Body, test: &dyn Fn(&Stmt) -> Option<Obstacle>| {
        body.for_each_stmt(&mut |stmt| found.extend(test(stmt).map(|obstacle| (obstacle, stmt.span))));
    };
    for_each_body(op, |body| search(body, &|stmt| against_lockstep(vars, stmt)));
    for monoid in op.kind.monoids() {
        search(&monoid.combine, &|stmt| (!is_total(vars, &stmt.op)).then_some(Obstacle::PartialOperator));
    }
    let lane = *op.body.params.last().expect("a space has an axis");
    let varying = op.body.dependents(vars, &[lane]);
    let varies = |atom: &Atom| atom.as_var().is_some_and(|var| varying.contains(&var));
    // A stencil's read moves with the lane, whatever its offset.
    let steps = Footprint::along(vars, &op.body, &[lane]).boundaries;
    let is_contiguous = |index: &Atom| {
        index.as_var().is_some_and(|var| var == lane || steps.iter().any(|step| step.0 == var))
    };
    search(&op.body, &|stmt| {
        let Op::Seg(inner) = &stmt.op else { return None };
        if inner.space.iter().any(varies) {
            return Some(Obstacle::Irregular);
        }
        let moving = inner.body.dependents(vars, &inner.body.params[..1]);
        let is_better_inside = stmt.op.any(&mut |op| {
            let Op::Index { array, indices } = op else { return false };
            let (last, outer) = indices.split_last().expect("a read has an index");
            let strided =
                varying.contains(array) || outer.iter().any(varies) || varies(last) && !is_contiguous(last);
            strided && last.as_var().is_some_and(|last| moving.contains(&last))
        });
        is_better_inside.then_some(Obstacle::InnerAxis)
    });
    found.into_iter().min_by_key(|&(obstacle, _)| obstacle)
}

/// Lanes in lockstep need no memory of their own, and have no effect but failure.
fn against_lockstep(vars: &Vars, stmt: &Stmt) -> Option<Obstacle> {
    let gives_scalars = stmt.results.iter().all(|&result| !vars[result].is_array());
    Some(match &stmt.op {
        Op::Scalar(..)
        | Op::Constant(_)
        | Op::Index { .. }
        | Op::Reshape { .. }
        | Op::Lend(_)
        | Op::Check(_) => {
            return None;
        }
        Op::If { .. } | Op::For { .. } | Op::While { .. } | Op::Seg(SegOp { kind: SegKind::Red(_), .. })
            if gives_scalars =>
        {
            return None;
        }
        Op::Print { .. } => Obstacle::Prints,
        Op::Call { .. } => Obstacle::Calls,
        Op::Update { .. } => Obstacle::Updates,
        Op::Seg(_) => Obstacle::InnerAxis,
        _ => Obstacle::OwnArray,
    })
}

fn is_total(vars: &Vars, op: &Op) -> bool {
    match op {
        Op::Scalar(op, operands) => op.is_total(vars, operands),
        Op::If { .. } => true,
        _ => false,
    }
}

pub(super) fn remark_on_lanes(span: Span, op: &SegOp, Lanes { register, .. }: Lanes) {
    remark::emit(|| {
        let what = match &op.kind {
            SegKind::Hist(_) if !op.kind.monoids().is_empty() => {
                format!(
                    "its tables are merged in vectors of {register} lanes, but elements reach their bins one by one"
                )
            }
            _ => format!("it runs in vectors of {register} lanes"),
        };
        Remark::new(span, Outcome::Vectorised, what)
    });
}

/// Tells why `op` got no lanes, unless they are better used inside it or it only copies.
pub(super) fn remark_on_scalar(span: Span, vars: &Vars, op: &SegOp) {
    let Some((obstacle, culprit)) = remark::is_wanted().then(|| first_obstacle(vars, op)).flatten() else {
        return;
    };
    let (cause, why, part, advice) = match obstacle {
        Obstacle::Prints => ("prints", "it prints", "the print is", "remove the `debug_print`"),
        Obstacle::Calls => (
            "calls_foreign",
            "it calls a foreign function for each element",
            "the call is",
            "write that function in the language, or give it a whole array",
        ),
        Obstacle::PartialOperator => (
            "partial_operator",
            "its operator divides integers, reads an array, loops or can fail, which idle lanes must not",
            "that is",
            "move that work into a `map` before it, and leave only plain arithmetic in the operator",
        ),
        Obstacle::Irregular => (
            "irregular",
            "an operation inside it has a different length for each element",
            "that operation is",
            "if those lengths are short, fold or scan one flat array with `segments`",
        ),
        Obstacle::Updates => (
            "updates",
            "each element updates an array of its own",
            "the update is",
            "keep a small state in scalars, a tuple or a Rust array, or compute the array with `map`",
        ),
        Obstacle::OwnArray => (
            "own_array",
            "each element needs memory for an array of its own",
            "that array is",
            "let branches and loops give scalars, and read arrays inside them",
        ),
        Obstacle::InnerAxis | Obstacle::Rows => return,
    };
    remark::emit(|| {
        let scalar = Remark::new(span, Outcome::Scalar, "it takes one element at a time");
        scalar.because(cause, why).see(part, culprit).advise(advice)
    });
}
