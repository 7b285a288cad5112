//! Takes the parallelism out of a fold: out of its body, and out of an operator that works on rows.
//!
//! ```text
//! reduce [n] (a, b => map [m] j => a[j] + b[j]) i => xs[i]
//!                    =>    map [m] j => reduce [n] (+) i => xs[i, j]
//! ```

use std::mem;

use kenaz_ir::{
    Atom, Body, Builder, Monoid, Op, Schedule, SegKind, SegOp, Stmt, Substitution, Type, VarId, Vars,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::remarks;
use crate::fusion::{Decision, Refusal, Rule};

/// Moves the body of a kernel that is not a map into a map, and gives that and what is left, which
/// only reads the map's arrays.
pub(super) fn peel(builder: &mut Builder, mut stmt: Stmt) -> [Stmt; 2] {
    let Op::Seg(seg) = &mut stmt.op else { panic!("a kernel is a segmented operation") };
    builder.span = stmt.span;
    let (space, elements) = (seg.space.clone(), seg.elements.clone());
    let kind = SegKind::Map(Schedule::Thread);
    let mut map = builder.stmt(Op::Seg(SegOp { space, elements, body: mem::take(&mut seg.body), kind }));
    if let SegKind::Red(monoids) = &seg.kind {
        let folded = monoids.iter().map(|monoid| monoid.neutral.len()).sum();
        map.results.splice(folded.., stmt.results.drain(folded..));
        seg.elements.truncate(folded);
    }
    seg.body = builder.body(|builder| {
        let indices = builder.index_params(seg.space.len());
        map.results[..seg.elements.len()].iter().map(|&array| builder.index(array, &indices)).collect()
    });
    [map, stmt]
}

/// Interchanges the folds of `body` whose operators are maps, and tells whether there was one.
/// Nothing in it may have been fused.
///
/// Unless `all` is set, that leaves out a scan, whose result would need a transposition, and a fold
/// of computed rows, which would have to be stored.
pub(in crate::fusion) fn interchange_operators(
    builder: &mut Builder,
    body: &mut Body,
    all: bool,
    decisions: &mut Vec<Decision>,
) -> bool {
    let (mut computed_rows, mut changed) = (FxHashSet::default(), false);
    for stmt in mem::take(&mut body.stmts) {
        let Op::Seg(seg) = &stmt.op else {
            body.stmts.push(stmt);
            continue;
        };
        if matches!(seg.kind, SegKind::Map(_)) && seg.elements.iter().any(Type::is_array) {
            computed_rows.extend(stmt.results.iter().copied());
        }
        let pays = || matches!(seg.kind, SegKind::Red(_)) && !stmt.uses_any(&builder.vars, &computed_rows);
        if !folds_rows(seg) || !is_elementwise(&seg.body) || !(all || pays()) {
            body.stmts.push(stmt);
            continue;
        }
        let stmts = interchange(builder, &stmt, decisions);
        changed |= stmts.is_some();
        body.stmts.extend(stmts.unwrap_or_else(|| vec![stmt]));
    }
    changed
}

/// Whether the elements that are folded have rows. Those that a merged map stores do not count.
pub(super) fn folds_rows(seg: &SegOp) -> bool {
    let folded = seg.kind.monoids().iter().map(|monoid| monoid.neutral.len()).sum();
    matches!(seg.kind, SegKind::Red(_) | SegKind::Scan { .. })
        && seg.elements[..folded].iter().any(Type::is_array)
}

/// Whether one element of the rows that `body` gives can be computed alone, and without losing a check.
pub(super) fn is_elementwise(body: &Body) -> bool {
    let mut is_plain = true;
    body.for_each_stmt(&mut |stmt| {
        is_plain &= match &stmt.op {
            Op::Scalar(..) | Op::Index { .. } | Op::Reshape { .. } | Op::Constant(_) => true,
            Op::Seg(seg) => matches!(seg.kind, SegKind::Map(_)),
            _ => false,
        }
    });
    is_plain
}

/// The statements that give the results of a fold of rows by folding each column, if its operator
/// keeps the columns apart. The fold's body [is elementwise](is_elementwise).
pub(super) fn interchange(
    builder: &mut Builder,
    stmt: &Stmt,
    decisions: &mut Vec<Decision>,
) -> Option<Vec<Stmt>> {
    let Op::Seg(seg) = &stmt.op else { panic!("a fold is a segmented operation") };
    let [monoid] = seg.kind.monoids() else { panic!("folds of rows are never merged") };
    let axes = columns(&builder.vars, monoid);
    let decision = Decision {
        span: stmt.span,
        rule: Rule::Interchange,
        refusal: axes.is_none().then_some(Refusal::NotElementwise),
    };
    remarks::of_operator(decision);
    decisions.push(decision);
    let (axes, parts) = (axes?, monoid.neutral.len());

    builder.span = stmt.span;
    let space = seg.elements[0].shape[..axes].to_vec();
    let elements: Vec<_> = seg.elements.iter().map(|element| element.element(axes)).collect();
    let body = builder.body(|builder| {
        let column = builder.index_params(axes);
        let read = |builder: &mut Builder, rows: &[Atom]| -> Vec<Atom> {
            rows.iter()
                .map(|row| builder.index(row.as_var().expect("a row is a variable"), &column))
                .collect()
        };
        let body = builder.body(|builder| {
            let index = builder.index_params(1);
            let rows = builder.inline(&seg.body, &index);
            read(builder, &rows)
        });
        let neutral = read(builder, &monoid.neutral);
        let combine = operator_at(builder, monoid, &neutral, &column);
        let monoid = Monoid { neutral, combine, commutative: monoid.commutative };
        let kind = match &seg.kind {
            SegKind::Scan { kind, after, .. } => {
                assert!(after.stmts.is_empty(), "nothing is fused after a scan of rows");
                let kept = after.results.iter().map(|&result| {
                    after.params[1..].iter().position(|&param| result == param.into()).expect("it is a part")
                });
                let kept: Vec<_> = kept.collect();
                let after = builder.body(|builder| {
                    builder.index_params(1);
                    let parts: Vec<_> = elements.iter().map(|part| builder.param(part.clone())).collect();
                    kept.iter().map(|&part| parts[part].into()).collect()
                });
                let outputs = kept.iter().map(|&part| elements[part].clone()).collect();
                SegKind::Scan { monoid, kind: *kind, after, outputs }
            }
            _ => SegKind::Red(vec![monoid]),
        };
        let fold = SegOp { space: seg.space.clone(), elements: elements.clone(), body, kind };
        builder.push(Op::Seg(fold)).into_iter().map(Atom::from).collect()
    });

    let elements = body.results.iter().map(|&result| builder.vars.type_of(result)).collect();
    let kind = SegKind::Map(Schedule::Thread);
    let mut map = builder.stmt(Op::Seg(SegOp { space: space.clone(), elements, body, kind }));
    map.results[..parts].copy_from_slice(&stmt.results[..parts]);
    let scans = map.results[parts..].to_vec();
    let turned = scans.iter().zip(&stmt.results[parts..]).map(|(&by_column, &by_row)| {
        let body = builder.body(|builder| {
            let mut indices = builder.index_params(1 + axes);
            indices.rotate_left(1);
            vec![builder.index(by_column, &indices)]
        });
        let (space, elements) =
            ([&seg.space[..], &space].concat(), vec![builder.vars[by_row].element(1 + axes)]);
        let op = Op::Seg(SegOp { space, elements, body, kind: SegKind::Map(Schedule::Thread) });
        Stmt { results: vec![by_row], op, span: stmt.span }
    });
    Some([map].into_iter().chain(turned).collect())
}

/// The number of outer axes along which an operator keeps the elements of its rows apart. It does
/// if it is made of maps over those axes, which read its operands and each other only at their own
/// indices.
fn columns(vars: &Vars, Monoid { neutral, combine, .. }: &Monoid) -> Option<usize> {
    let mut rows: FxHashSet<VarId> = combine.params.iter().copied().collect();
    let mut space: Option<&[Atom]> = None;
    for stmt in &combine.stmts {
        let Op::Seg(map @ SegOp { kind: SegKind::Map(_), .. }) = &stmt.op else { return None };
        if *space.get_or_insert(&map.space) != map.space
            || stmt.op.any(&mut |op| matches!(op, Op::Print { .. }))
        {
            return None;
        }
        let own: Vec<Atom> = map.body.params.iter().map(|&index| index.into()).collect();
        let (mut uses, mut aligned) = (0, 0);
        map.body.for_each_use(vars, &mut |var| uses += usize::from(rows.contains(&var)));
        map.body.for_each_stmt(&mut |stmt| {
            if let Op::Index { array, indices } = &stmt.op {
                aligned += usize::from(rows.contains(array) && indices.starts_with(&own));
            }
        });
        if uses != aligned {
            return None;
        }
        rows.extend(&stmt.results);
    }
    let space = space?;
    let gives_rows =
        combine.results.iter().all(|result| result.as_var().is_some_and(|var| rows.contains(&var)));
    (gives_rows && neutral.iter().all(|&part| vars.shape(part).starts_with(space))).then_some(space.len())
}

/// What an operator that has [`columns`] does in one of them.
fn operator_at(builder: &mut Builder, monoid: &Monoid, neutral: &[Atom], column: &[Atom]) -> Body {
    builder.body(|builder| {
        let mut elements: FxHashMap<VarId, Atom> = FxHashMap::default();
        for (&row, &part) in monoid.combine.params.iter().zip(neutral.iter().cycle()) {
            elements.insert(row, builder.param(builder.vars.type_of(part)).into());
        }
        for stmt in &monoid.combine.stmts {
            let Op::Seg(map) = &stmt.op else { panic!("the operator is made of maps") };
            let mut copy = builder.body(|builder| builder.inline(&map.body, column));
            let mut replaced = Substitution::default();
            read_elements(&builder.vars, &mut copy, &elements, column.len(), &mut replaced);
            replaced.apply_to_body(&mut builder.vars, &mut copy);
            copy.stmts.into_iter().for_each(|stmt| builder.append(stmt));
            elements.extend(stmt.results.iter().copied().zip(copy.results));
        }
        let element = |row: &Atom| elements[&row.as_var().expect("a row is a variable")];
        monoid.combine.results.iter().map(element).collect()
    })
}

/// Makes each read of a row in `body` a read of its element, or notes that the element replaces it.
fn read_elements(
    vars: &Vars,
    body: &mut Body,
    elements: &FxHashMap<VarId, Atom>,
    axes: usize,
    replaced: &mut Substitution,
) {
    body.stmts.retain_mut(|stmt| {
        if let Op::Index { array, indices } = &mut stmt.op
            && let Some(&element) = elements.get(array)
        {
            indices.drain(..axes);
            if indices.is_empty() {
                replaced.bind(vars, stmt.results[0], element);
                return false;
            }
            *array = element.as_var().expect("an array is a variable");
        }
        stmt.op.for_each_body_mut(|nested| read_elements(vars, nested, elements, axes, replaced));
        true
    });
}
