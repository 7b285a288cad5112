//! Reducing a failing case to a small one.
//!
//! The shrinker tries one edit at a time, and keeps it if the program still verifies, ends and
//! fails. It leaves operators and neutral elements alone, so that they stay associative. It does
//! not guard the generator's other promises: if the small case has duplicate indices in a scatter
//! or reads an unspecified value, look at the original too.

use kenaz_ir::{
    ArrayValue, Atom, Body, Conflict, Monoid, Op, Program, Scalar, Scatter, Stmt, Substitution, Value, VarId,
    Vars,
};
use rustc_hash::FxHashSet;

use super::{Case, observe};

/// Enough for the largest generated case.
const STEPS: u64 = 10_000_000;

/// The smallest case found that still `fails`. The last case for which `fails` held is the result.
pub fn shrink(mut case: Case, mut fails: impl FnMut(&Case) -> bool) -> Case {
    // Each takes the number of an edit, and gives `None` past the last.
    let editors: [fn(&mut Case, usize) -> Option<()>; 6] =
        [shorten_inputs, drop_result, return_early, remove_stmt, drop_map_result, drop_param];
    loop {
        let before = weight(&case);
        for editor in editors {
            let mut edit = 0;
            loop {
                let mut edited = case.clone();
                if editor(&mut edited, edit).is_none() {
                    break;
                }
                // Dead code is swept in the same step, unless the fault needs it.
                let candidates = (weight(&edited) < weight(&case) && runs(&edited)).then(|| {
                    let swept =
                        Case { program: sweep(edited.program.clone()), inputs: edited.inputs.clone() };
                    [(weight(&swept) < weight(&edited) && runs(&swept)).then_some(swept), Some(edited)]
                });
                match candidates.into_iter().flatten().flatten().find(&mut fails) {
                    Some(smaller) => case = smaller,
                    None => edit += 1,
                }
            }
        }
        if weight(&case) == before {
            return case;
        }
    }
}

fn runs(case: &Case) -> bool {
    observe(&case.program, &case.inputs, STEPS).is_ok()
}

/// Every edit that is kept lowers this, so shrinking ends.
fn weight(case: &Case) -> usize {
    let mut weight = 0;
    for function in &case.program.functions {
        weight += 1 + function.body.params.len() + function.body.results.len();
        function.body.for_each_stmt(&mut |stmt| weight += 1 + stmt.results.len());
    }
    let extents =
        |input: &Value| if let Value::Array(array) = input { array.shape().iter().sum() } else { 0 };
    weight + case.inputs.iter().map(extents).sum::<usize>()
}

fn entry(case: &mut Case) -> &mut Body {
    &mut case.program.functions.last_mut().expect("a program has an entry point").body
}

/// Shortens every axis that has one extent, so that sizes that were equal stay so.
fn shorten_inputs(case: &mut Case, edit: usize) -> Option<()> {
    let arrays = case.inputs.iter_mut().filter_map(|input| match input {
        Value::Array(array) => Some(array),
        Value::Scalar(_) => None,
    });
    let arrays: Vec<_> = arrays.collect();
    let mut extents: Vec<_> = arrays.iter().flat_map(|array| array.shape()).copied().collect();
    extents.sort_by(|a, b| b.cmp(a));
    extents.dedup();
    let cuts =
        |old: usize| [2, 1, 0, old / 2, old - old / 8, old.saturating_sub(1)].map(|new| (old, new.min(old)));
    let (old, new) = extents.into_iter().flat_map(cuts).nth(edit)?;
    for array in arrays {
        let shape: Vec<_> =
            array.shape().iter().map(|&extent| if extent == old { new } else { extent }).collect();
        let positions = shape.iter().zip(array.shape()).fold(vec![0], |outer, (&kept, &whole)| {
            outer
                .into_iter()
                .flat_map(|position| (0..kept).map(move |index| position * whole + index))
                .collect()
        });
        *array =
            ArrayValue::new(array.prim(), shape, positions.into_iter().map(|position| array.get(position)));
    }
    Some(())
}

fn drop_result(case: &mut Case, edit: usize) -> Option<()> {
    let results = &mut entry(case).results;
    (edit < results.len()).then(|| _ = results.remove(edit))
}

/// Ends the entry point after one of its statements, with that statement's results.
fn return_early(case: &mut Case, edit: usize) -> Option<()> {
    let body = entry(case);
    body.results = body.stmts.get(edit)?.results.iter().map(|&result| result.into()).collect();
    body.stmts.truncate(edit + 1);
    Some(())
}

fn drop_param(case: &mut Case, edit: usize) -> Option<()> {
    let param = *case.program.entry().body.params.get(edit)?;
    let mut constants = Substitution::default();
    match case.inputs.remove(edit) {
        Value::Scalar(value) => constants.bind(&case.program.vars, param, value),
        Value::Array(array) => {
            for (axis, size) in case.program.vars.bound_sizes(param) {
                constants.bind(&case.program.vars, size, Atom::size(array.shape()[axis] as i64));
            }
        }
    }
    entry(case).params.remove(edit);
    substitute(&mut case.program, &constants);
    Some(())
}

/// Removes a statement. Its results become zeros, or those of one of its branches, or values that
/// it reads.
fn remove_stmt(case: &mut Case, edit: usize) -> Option<()> {
    const WAYS: usize = 3;
    let (way, mut replaced) = (edit % WAYS, Substitution::default());
    edit_stmt(&mut case.program, edit / WAYS, |vars, stmts, position| {
        let stmt = stmts.remove(position);
        if let (Op::If { yes, no, .. }, 1..) = (&stmt.op, way) {
            let branch = if way == 1 { yes } else { no };
            stmts.splice(position..position, branch.stmts.iter().cloned());
            return replaced.bind_all(vars, &stmt.results, &branch.results);
        }
        let read = stmt.free_vars(vars);
        for &result in &stmt.results {
            let kind = |var: VarId| (vars[var].prim, vars[var].rank());
            let mut alike = read.iter().filter(|&&var| kind(var) == kind(result)).map(|&var| Atom::from(var));
            let replacement = match (vars[result].is_array(), way) {
                (true, _) => alike.nth(way),
                (false, 0) => Some(Scalar::zero(vars[result].prim).into()),
                (false, _) => alike.nth(way - 1).or(Some(Scalar::from_int(vars[result].prim, 1).into())),
            };
            replacement.into_iter().for_each(|replacement| replaced.bind(vars, result, replacement));
        }
    })?;
    substitute(&mut case.program, &replaced);
    Some(())
}

/// Removes the first or the last result of a map or a branch.
fn drop_map_result(case: &mut Case, edit: usize) -> Option<()> {
    edit_stmt(&mut case.program, edit / 2, |_, stmts, position| {
        let Stmt { results, op, .. } = &mut stmts[position];
        if results.len() > 1 && matches!(op, Op::Map(_) | Op::If { .. }) {
            let dropped = edit % 2 * (results.len() - 1);
            results.remove(dropped);
            op.for_each_body_mut(|body| _ = body.results.remove(dropped));
            if let Op::Map(map) = op {
                map.elements.remove(dropped);
            }
        }
    })
}

fn substitute(program: &mut Program, substitution: &Substitution) {
    for function in &mut program.functions {
        substitution.apply_to_body(&mut program.vars, &mut function.body);
    }
}

/// Gives `change` the list that holds the `nth` statement that may be edited, and its place there.
/// Outer statements come first, and among them later ones, whose removal frees the most.
fn edit_stmt(
    program: &mut Program,
    mut nth: usize,
    change: impl FnOnce(&Vars, &mut Vec<Stmt>, usize),
) -> Option<()> {
    let mut neutral = FxHashSet::<Atom>::default();
    for function in &program.functions {
        function
            .body
            .for_each_stmt(&mut |stmt| neutral.extend(monoid(&stmt.op).map_or(&[][..], |m| &m.neutral)));
    }
    let is_free = |stmt: &Stmt| !stmt.results.iter().any(|&result| neutral.contains(&result.into()));
    let mut bodies: Vec<_> = program.functions.iter_mut().map(|function| &mut function.body).collect();
    while let Some(body) = bodies.pop() {
        let free: Vec<_> = (0..body.stmts.len()).rev().filter(|&k| is_free(&body.stmts[k])).collect();
        if let Some(&position) = free.get(nth) {
            change(&program.vars, &mut body.stmts, position);
            return Some(());
        }
        nth -= free.len();
        for stmt in body.stmts.iter_mut().filter(|stmt| is_free(stmt) && monoid(&stmt.op).is_none()) {
            stmt.op.for_each_body_mut(|nested| bodies.push(nested));
        }
    }
    None
}

fn monoid(op: &Op) -> Option<&Monoid> {
    match op {
        Op::Reduce { monoid, .. }
        | Op::ReduceSegments { monoid, .. }
        | Op::Scan { monoid, .. }
        | Op::Scatter { target: Scatter { conflict: Conflict::Combine(monoid), .. }, .. } => Some(monoid),
        _ => None,
    }
}

/// Removes unused statements that have results, and functions that are not called. It does not use
/// the simplifier, which may be the pass at fault.
fn sweep(mut program: Program) -> Program {
    let mut live = FxHashSet::default();
    let mut called = FxHashSet::from_iter([program.functions.len() - 1]);
    for position in (0..program.functions.len()).rev() {
        if called.contains(&position) {
            sweep_body(&program.vars, &mut program.functions[position].body, &mut live, &mut called);
        } else {
            program.functions.remove(position);
            program.functions.iter_mut().for_each(|function| renumber_calls(&mut function.body, position));
        }
    }
    program
}

fn sweep_body(vars: &Vars, body: &mut Body, live: &mut FxHashSet<VarId>, called: &mut FxHashSet<usize>) {
    live.extend(body.results.iter().filter_map(|result| result.as_var()));
    body.stmts.reverse();
    body.stmts.retain_mut(|stmt| {
        let mut bound = stmt.results.iter().flat_map(|&result| vars.with_sizes(result));
        let is_live = stmt.results.is_empty() || bound.any(|var| live.contains(&var));
        if is_live {
            stmt.op.for_each_body_mut(|nested| sweep_body(vars, nested, live, called));
            stmt.for_each_use(vars, &mut |var| _ = live.insert(var));
            called.extend(if let Op::Call { function, .. } = stmt.op { Some(function.0) } else { None });
        }
        is_live
    });
    body.stmts.reverse();
}

fn renumber_calls(body: &mut Body, removed: usize) {
    for stmt in &mut body.stmts {
        match &mut stmt.op {
            Op::Call { function, .. } => function.0 -= usize::from(function.0 > removed),
            op => op.for_each_body_mut(|nested| renumber_calls(nested, removed)),
        }
    }
}
