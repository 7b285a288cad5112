//! Writes out the versions of a nest, behind the comparisons that choose among them.

use std::mem;

use kenaz_ir::{Atom, Body, Builder, Op, ScalarOp, Stmt, Substitution, Threshold, VarId};
use rustc_hash::FxHashMap;

use super::choose::{Choice, Limit, Test};
use super::{Candidate, Nest, remarks};
use crate::fusion::{Decision, Fusion, Refusal};

impl Fusion<'_> {
    /// Appends what replaces `stmt`, under the names of its results.
    pub(super) fn write_versions(
        &mut self,
        builder: &mut Builder,
        stmt: &Stmt,
        nest: &Nest,
        mut candidates: Vec<Candidate>,
        choice: &Choice,
    ) {
        remarks::of_versions(stmt.span, nest, &candidates, choice);
        let lost = if self.random.is_some() { Refusal::Chance } else { Refusal::NoGain };
        for (position, candidate) in candidates.iter_mut().enumerate() {
            let is_kept = choice.arms.iter().any(|arm| arm.candidate == Some(position));
            let refusal = (!is_kept).then_some(lost);
            self.decisions.push(Decision { span: stmt.span, rule: candidate.version.rule(), refusal });
            self.decisions.extend(candidate.decisions.drain(..).filter(|_| is_kept));
        }

        builder.span = stmt.span;
        let mut chain: Option<Body> = None;
        for (position, arm) in choice.arms.iter().enumerate().rev() {
            let is_needed_again =
                choice.arms[..position].iter().any(|other| other.candidate == arm.candidate);
            let yes = match arm.candidate.map(|chosen| &mut candidates[chosen].body) {
                Some(body) if is_needed_again => {
                    Substitution::default().duplicate_body(&mut builder.vars, body)
                }
                Some(body) => mem::take(body),
                None => builder.body(|builder| {
                    let mut empty =
                        |array| builder.value(Op::Unspecified(builder.vars[array].clone())).into();
                    stmt.results.iter().map(|&array: &VarId| empty(array)).collect()
                }),
            };
            chain = Some(match chain {
                None => yes,
                Some(no) => builder.body(|builder| {
                    let tests: Vec<_> =
                        arm.tests.iter().map(|test| holds(builder, test, nest, &choice.name)).collect();
                    let test = combined(builder, ScalarOp::And, tests);
                    if choice.arms[position + 1].candidate.is_some() {
                        self.guards.insert(test);
                    }
                    builder.push(Op::If { test, yes, no }).into_iter().map(Atom::from).collect()
                }),
            });
        }
        append_as(builder, chain.expect("a nest has a version"), &stmt.results);
    }
}

fn holds(builder: &mut Builder, test: &Test, nest: &Nest, name: &str) -> Atom {
    let reaches = |builder: &mut Builder, limit: &Limit| {
        let sizes = limit.spaces.iter().map(|space| points(builder, space)).collect();
        let value = combined(builder, ScalarOp::Max, sizes);
        let threshold = Threshold { name: format!("{name}.{}", limit.name), default: limit.default };
        builder.value(Op::CmpSizeLe { threshold, value }).into()
    };
    match test {
        Test::HasRow => {
            let least = combined(builder, ScalarOp::Min, nest.space.clone());
            builder.scalar(ScalarOp::Lt, [Atom::size(0), least])
        }
        Test::Reaches(limit) => reaches(builder, limit),
        Test::Below(limit) => {
            let reached = reaches(builder, limit);
            builder.scalar(ScalarOp::Not, [reached])
        }
    }
}

/// The product of some extents. It never wraps: if it is not exact, it is at least 2³¹.
fn points(builder: &mut Builder, space: &[Atom]) -> Atom {
    let product = |a, b| {
        let factors = [a, b].map(|factor| builder.scalar(ScalarOp::Min, [factor, Atom::size(1 << 31)]));
        builder.scalar(ScalarOp::Mul, factors)
    };
    space.iter().copied().reduce(product).expect("a space has an axis")
}

fn combined(builder: &mut Builder, op: ScalarOp, operands: Vec<Atom>) -> Atom {
    operands.into_iter().reduce(|a, b| builder.scalar(op, [a, b])).expect("there is an operand")
}

/// Appends the statements of `body`, so that its results have `names`.
pub(super) fn append_as(builder: &mut Builder, Body { stmts, results, .. }: Body, names: &[VarId]) {
    let mut unnamed: FxHashMap<_, _> =
        stmts.iter().flat_map(|stmt| &stmt.results).map(|&var| (var, None)).collect();
    let (mut renaming, mut aliases) = (Substitution::default(), Vec::new());
    for (result, &name) in results.iter().zip(names) {
        let result = result.as_var().expect("a kernel's result is a variable");
        if let Some(slot @ None) = unnamed.get_mut(&result) {
            *slot = Some(name);
            renaming.bind(&builder.vars, result, name);
        } else {
            aliases.push((result, name));
        }
    }
    for mut stmt in stmts {
        renaming.apply(&mut builder.vars, &mut stmt);
        stmt.results.iter_mut().for_each(|result| *result = unnamed[result].unwrap_or(*result));
        builder.append(stmt);
    }
    // A reshape to an array's own shape is a second name for it.
    for (array, name) in aliases {
        let op = Op::Reshape { array: renaming.array(array), shape: builder.vars[name].shape.clone() };
        builder.append(Stmt { results: vec![name], op, span: builder.span });
    }
}
