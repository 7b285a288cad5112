//! Makes a read of a row's element a read of the array that has the row, so that taking a row is
//! not a use of the whole array.

use std::mem;

use kenaz_ir::{Atom, Body, Builder, Op, SegKind, SegOp, Type, VarId, Vars};
use rustc_hash::FxHashMap;

/// The array and the outer indices of each row.
type Rows = FxHashMap<VarId, (VarId, Vec<Atom>)>;

pub(super) fn read_through_rows(builder: &mut Builder, body: &mut Body) {
    for stmt in &mut body.stmts {
        if let Op::Seg(map) = &mut stmt.op {
            builder.span = stmt.span;
            spread(builder, map);
        }
    }
    read_from_bases(&builder.vars, body);
}

/// Makes a map that only picks rows a map of their scalars.
pub(super) fn spread(builder: &mut Builder, map: &mut SegOp) {
    if only_picks_rows(map) {
        map_over_scalars(builder, map);
    }
}

/// Makes each read of a row that `body` takes a read of the array beneath.
pub(super) fn read_from_bases(vars: &Vars, body: &mut Body) {
    let mut rows = Rows::default();
    merge_indices(vars, body, &mut rows);
    if !rows.is_empty() {
        let used = body.mentions(vars);
        rows.retain(|row, _| !used.contains_key(row));
        remove(body, &rows);
    }
}

/// Whether the elements are existing arrays of one shape. The body must have no check, which would
/// be lost if the rows were empty.
fn only_picks_rows(map: &SegOp) -> bool {
    let Some(first) = map.elements.first() else { return false };
    matches!(map.kind, SegKind::Map(_))
        && first.is_array()
        && map.elements.iter().all(|element| element.shape == first.shape)
        && map.body.stmts.iter().all(|stmt| matches!(stmt.op, Op::Scalar(..) | Op::Index { .. }))
}

/// Adds the axes of the rows to the space.
fn map_over_scalars(builder: &mut Builder, map: &mut SegOp) {
    let inner = map.elements[0].shape.clone();
    let rows = mem::take(&mut map.body.results);
    let reads = builder.body(|builder| {
        let indices = builder.index_params(inner.len());
        let rows = rows.iter().map(|row| row.as_var().expect("a row is a variable"));
        rows.map(|row| builder.index(row, &indices)).collect()
    });
    map.space.extend(inner);
    map.elements.iter_mut().for_each(|element| *element = Type::scalar(element.prim));
    map.body.params.extend(reads.params);
    map.body.stmts.extend(reads.stmts);
    map.body.results = reads.results;
}

fn merge_indices(vars: &Vars, body: &mut Body, rows: &mut Rows) {
    for stmt in &mut body.stmts {
        let Op::Index { array, indices } = &mut stmt.op else {
            stmt.op.for_each_body_mut(|nested| merge_indices(vars, nested, rows));
            continue;
        };
        if let Some((base, outer)) = rows.get(array) {
            *array = *base;
            indices.splice(0..0, outer.iter().copied());
        }
        if vars[stmt.results[0]].is_array() {
            rows.insert(stmt.results[0], (*array, indices.clone()));
        }
    }
}

fn remove(body: &mut Body, rows: &Rows) {
    body.stmts.retain_mut(|stmt| {
        stmt.op.for_each_body_mut(|nested| remove(nested, rows));
        !stmt.results.first().is_some_and(|result| rows.contains_key(result))
    });
}
