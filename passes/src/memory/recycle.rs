//! Lets a loop fill the array that it is using up, as a row of a dynamic program replaces the row before.
//!
//! ```text
//! new = unspecified [n]
//! for n from (new) |i, out| {              for n from (old) |i, out| {
//!   x = index old[i]                =>       x = index out[i]
//!   yield update out[i] with f(x)            yield update out[i] with f(x)
//! }                                        }
//! ```
//!
//! Trip `i` is the first to write element `i`, so it still finds the old value there. That holds for any
//! array. It pays only for one that the body owns and needs no longer, since any other would be copied.

use kenaz_ir::{Atom, Body, Op, Stmt, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

/// Rewrites the loops among a body's own statements. `held` are the arrays that it starts with.
pub(super) fn recycle(vars: &Vars, body: &mut Body, held: &[VarId]) {
    let is_blank = |stmt: &&Stmt| matches!(stmt.op, Op::Unspecified(_));
    let blanks: FxHashSet<_> =
        body.stmts.iter().filter(is_blank).map(|stmt| Atom::from(stmt.results[0])).collect();
    if blanks.is_empty() {
        return;
    }
    let mut uses = body.mentions(vars);
    let mut owned: FxHashSet<_> = held.iter().copied().collect();
    let mut unused = FxHashSet::default();
    for stmt in &mut body.stmts {
        // What is left of an array's uses is in this statement and after it.
        let mut here = FxHashMap::<VarId, usize>::default();
        stmt.for_each_use(vars, &mut |var| *here.entry(var).or_default() += 1);
        if let Op::For { init, step, .. } = &mut stmt.op {
            for (part, first) in init.iter_mut().enumerate().filter(|(_, first)| blanks.contains(first)) {
                let is_spent = |array, reads| owned.contains(&array) && uses[&array] == reads;
                if let Some(old) = read_in_place(vars, step, part, is_spent) {
                    unused.extend(first.as_var());
                    *first = old.into();
                    owned.remove(&old);
                }
            }
        }
        here.into_iter().for_each(|(var, count)| _ = uses.entry(var).and_modify(|left| *left -= count));
        if matches!(stmt.op, Op::Seg(_) | Op::For { .. } | Op::Update { .. }) {
            owned.extend(&stmt.results);
        }
    }
    if !unused.is_empty() {
        body.for_each_use(vars, &mut |var| _ = unused.remove(&var));
        body.stmts.retain(|stmt| !stmt.results.iter().any(|result| unused.contains(result)));
    }
}

/// Finds an array for a part of the state to start as, and makes the step read it from there. `is_spent` says
/// whether so many reads are all that is left of an array's uses.
fn read_in_place(
    vars: &Vars,
    step: &mut Body,
    part: usize,
    is_spent: impl Fn(VarId, usize) -> bool,
) -> Option<VarId> {
    let (trip, out) = ([Atom::from(step.params[0])], step.params[1 + part]);
    let writes = |stmt: &Stmt| {
        matches!(&stmt.op, Op::Update { array, indices, .. } if *array == out && indices[..] == trip)
            && step.results[part] == stmt.results[0].into()
    };
    let write = step.stmts.iter().position(writes).filter(|_| vars[out].rank() == 1)?;
    let read = |stmt: &Stmt| match &stmt.op {
        Op::Index { array, indices } if indices[..] == trip => Some(*array),
        _ => None,
    };
    let read_before: Vec<_> = step.stmts[..write].iter().filter_map(read).collect();
    let old = read_before.iter().copied().find(|&array| {
        vars[array] == vars[out]
            && is_spent(array, read_before.iter().filter(|&&other| other == array).count())
    })?;
    for stmt in &mut step.stmts[..write] {
        if let Op::Index { array, .. } = &mut stmt.op
            && *array == old
        {
            *array = out;
        }
    }
    Some(old)
}
