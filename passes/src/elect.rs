//! Elects a winner ahead of each parallel scatter whose elements span several words.
//!
//! When two threads write such an element at once, its words may come from different writers, but
//! [`Conflict::OneWins`] promises that one writer wins all of it. A single word cannot tear, so the
//! writers first scatter their own positions. Each then reads back who won, and only winners write:
//!
//! ```text
//! %winners = scatter(iota) at (%is) into (unspecified) one_wins
//! %elected = map [%n] |%j| { %is[%j] if it is in range and %winners[%is[%j]] == %j, else -1 }
//! %results = scatter(%values) at (%elected) into (%dests) distinct
//! ```
//!
//! It takes the checked stage, so lengths are known to agree. Afterwards each `OneWins` scatter
//! writes one word, or lies inside a combinator, where a single thread runs it. A later pass may
//! hoist one out, so a back end still asks [`Scatter::may_tear`].

use kenaz_ir::{Atom, Body, Builder, Conflict, Op, Prim, Program, Scalar, ScalarOp, Scatter, Type, VarId};

pub(crate) fn elect_winners(program: Program) -> Program {
    let stage = program.stage;
    Builder::rewrite(program, stage, |builder, _, mut body| {
        elect_in(builder, &mut body);
        body
    })
}

fn elect_in(builder: &mut Builder, body: &mut Body) {
    builder.enter();
    for mut stmt in std::mem::take(&mut body.stmts) {
        match &mut stmt.op {
            Op::Scatter { target, indices, .. } if target.may_tear(&builder.vars) => {
                builder.span = stmt.span;
                // A write is dropped if any of its indices is out of range, so the first suffices.
                indices[0] = elect(builder, target, indices);
                target.conflict = Conflict::Distinct;
            }
            op @ (Op::If { .. } | Op::For { .. } | Op::While { .. }) => {
                op.for_each_body_mut(|nested| elect_in(builder, nested));
            }
            _ => {}
        }
        builder.append(stmt);
    }
    body.stmts = builder.exit(Vec::new()).stmts;
}

/// Gives the outermost index of each write that wins, and -1 for each that does not.
fn elect(builder: &mut Builder, target: &Scatter, indices: &[VarId]) -> VarId {
    let writers = [builder.vars.shape(indices[0])[0]];
    let extents = contested_extents(builder, target);
    let ballot = builder.value(Op::Unspecified(Type { prim: Prim::I64, shape: extents.clone() }));
    let positions = builder.map(&writers, |_, writer| writer.to_vec());
    let winners = builder.value(Op::Scatter {
        target: Scatter { dests: vec![ballot], depth: target.depth, conflict: Conflict::OneWins },
        indices: indices.to_vec(),
        values: positions,
    });
    let elected = builder.map(&writers, |builder, writer| {
        let place: Vec<_> = indices.iter().map(|&array| builder.index(array, writer)).collect();
        let in_range = is_in_range(builder, &place, &extents);
        let has_won = |builder: &mut Builder| {
            let winner = builder.index(winners, &place);
            vec![builder.scalar(ScalarOp::Eq, [winner, writer[0]])]
        };
        let won = builder.branch(in_range, has_won, |_| vec![Scalar::from(false).into()])[0];
        vec![builder.scalar(ScalarOp::Select, [won.into(), place[0], Atom::size(-1)])]
    });
    elected[0]
}

/// The indexed dimensions, made empty if every row is. Such a destination takes no memory however
/// long it is, so a winner for each of its places might not fit.
fn contested_extents(builder: &mut Builder, Scatter { dests, depth, .. }: &Scatter) -> Vec<Atom> {
    let mut extents = builder.vars.shape(dests[0])[..*depth].to_vec();
    if dests.iter().all(|&dest| builder.vars[dest].rank() > *depth) {
        let mut widest = Atom::size(0);
        for &dest in dests {
            let row = builder.vars[dest].element(*depth).shape;
            let least = row.into_iter().reduce(|a, b| builder.scalar(ScalarOp::Min, [a, b]));
            widest = builder.scalar(ScalarOp::Max, [widest, least.expect("a row has a dimension")]);
        }
        let has_words = builder.scalar(ScalarOp::Lt, [Atom::size(0), widest]);
        extents[0] = builder.scalar(ScalarOp::Select, [has_words, extents[0], Atom::size(0)]);
    }
    extents
}

fn is_in_range(builder: &mut Builder, place: &[Atom], extents: &[Atom]) -> Atom {
    let mut tests = Vec::new();
    for (&index, &extent) in place.iter().zip(extents) {
        tests.push(builder.scalar(ScalarOp::Le, [Atom::size(0), index]));
        tests.push(builder.scalar(ScalarOp::Lt, [index, extent]));
    }
    let all = tests.into_iter().reduce(|a, b| builder.scalar(ScalarOp::And, [a, b]));
    all.expect("a scatter indexes a dimension")
}
