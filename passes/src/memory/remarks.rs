//! Tells which updates run in place, where arrays are copied, and why.
//!
//! It reads the finished memory stage, so it tells what the program does, whatever led to that.

use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Atom, Body, Op, Program, SegKind, SegOp, Span, Stmt, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn of_program(program: &Program) {
    if !remark::is_wanted() {
        return;
    }
    for function in &program.functions {
        let mut survey = Survey::new(&program.vars);
        function.body.params.iter().for_each(|&param| survey.define(param, Source::Argument, Site::HOST));
        survey.body(&function.body, Site::HOST);
        survey.report();
    }
}

/// Where a statement stands.
#[derive(Clone, Copy)]
struct Site {
    span: Span,
    /// The number of loops and segmented operations around it.
    depth: usize,
    /// The innermost of them.
    within: Option<Repeater>,
}

impl Site {
    const HOST: Self = Self { span: Span::UNKNOWN, depth: 0, within: None };

    fn inside(self, repeater: Repeater) -> Self {
        Self { depth: self.depth + 1, within: Some(repeater), ..self }
    }
}

#[derive(Clone, Copy)]
enum Repeater {
    Loop(Span),
    Elements(Span),
}

/// Where an array's block comes from.
enum Source {
    Argument,
    Constant,
    /// It is a view of this array, which is none.
    View(VarId),
    /// It takes over one of these arrays, each handed over at a site.
    OneOf(Vec<(VarId, Site)>),
    Copy,
    Fresh,
}

struct Survey<'p> {
    vars: &'p Vars,
    arrays: FxHashMap<VarId, (Source, Site)>,
    /// The last place that needs each block, and whether it is a result there.
    last_use: FxHashMap<VarId, (Span, bool)>,
    overwritten: FxHashSet<VarId>,
    returned: FxHashSet<VarId>,
    branch_results: FxHashSet<VarId>,
    /// Copies and updates.
    events: Vec<(&'p Stmt, Site)>,
}

impl<'p> Survey<'p> {
    fn new(vars: &'p Vars) -> Self {
        let (arrays, last_use, overwritten, returned, branch_results, events) = Default::default();
        Self { vars, arrays, last_use, overwritten, returned, branch_results, events }
    }

    fn body(&mut self, body: &'p Body, site: Site) {
        body.stmts.iter().for_each(|stmt| self.stmt(stmt, Site { span: stmt.span, ..site }));
        for result in body.results.iter().filter_map(|result| result.as_var()) {
            self.returned.insert(result);
            self.last_use.insert(self.base(result), (site.span, true));
        }
    }

    fn stmt(&mut self, stmt: &'p Stmt, site: Site) {
        if !matches!(stmt.op, Op::Free(_)) {
            stmt.op.for_each_part(|part| match part {
                kenaz_ir::Part::Array(&var) | kenaz_ir::Part::Atom(&Atom::Var(var)) => {
                    self.last_use.insert(self.base(var), (stmt.span, false));
                }
                _ => {}
            });
        }
        self.overwritten.extend(destinations(&stmt.op));
        if matches!(stmt.op, Op::Copy(_) | Op::Own(_)) || !destinations(&stmt.op).is_empty() {
            self.events.push((stmt, site));
        }

        let inner = match stmt.op {
            Op::For { .. } | Op::While { .. } => site.inside(Repeater::Loop(stmt.span)),
            Op::Seg(_) => site.inside(Repeater::Elements(stmt.span)),
            _ => site,
        };
        let one_of = |choices: &[(Atom, Site)]| {
            Source::OneOf(choices.iter().filter_map(|&(atom, site)| Some((atom.as_var()?, site))).collect())
        };
        if let Op::For { init, step, .. } | Op::While { init, step, .. } = &stmt.op {
            let state = &step.params[step.params.len() - init.len()..];
            for ((&param, &first), &next) in state.iter().zip(init).zip(&step.results) {
                self.define(param, one_of(&[(first, site), (next, inner)]), inner);
            }
        }
        stmt.op.for_each_body(|body| self.body(body, inner));
        for (position, &result) in stmt.results.iter().enumerate() {
            let source = match &stmt.op {
                Op::Constant(_) => Source::Constant,
                Op::Copy(_) => Source::Copy,
                Op::Index { array, .. } | Op::Lend(array) => Source::View(self.base(*array)),
                Op::Reshape { array, .. } if self.is_lent(*array) => Source::View(self.base(*array)),
                Op::Reshape { array, .. } => one_of(&[((*array).into(), site)]),
                Op::If { yes, no, .. } => {
                    self.branch_results.insert(result);
                    one_of(&[(yes.results[position], site), (no.results[position], site)])
                }
                Op::For { init, step, .. } | Op::While { init, step, .. } => {
                    one_of(&[(init[position], site), (step.results[position], inner)])
                }
                _ => Source::Fresh,
            };
            self.define(result, source, site);
        }
    }

    fn define(&mut self, var: VarId, source: Source, site: Site) {
        if self.vars[var].is_array() {
            self.arrays.insert(var, (source, site));
        }
    }

    fn source(&self, array: VarId) -> Option<&Source> {
        self.arrays.get(&array).map(|(source, _)| source)
    }

    fn base(&self, array: VarId) -> VarId {
        if let Some(&Source::View(base)) = self.source(array) { base } else { array }
    }

    /// The operands of an operator, which are not defined here, are lent too.
    fn is_lent(&self, array: VarId) -> bool {
        matches!(self.source(array), None | Some(Source::Argument | Source::Constant | Source::View(_)))
    }

    fn report(&self) {
        for &(stmt, site) in &self.events {
            let result = stmt.results[0];
            let remark = match stmt.op {
                Op::Copy(array) if self.overwritten.contains(&result) => {
                    Some(self.before_update(site.span, "before this update", array, site))
                }
                Op::Copy(_) if self.returned.contains(&result) => Some(of_result(site)),
                Op::Copy(_) => Some(of_row(site)),
                Op::Own(array) if self.overwritten.contains(&result) => self
                    .last_lender(array)
                    .map(|(view, lent)| self.before_update(site.span, "at its first update", view, lent)),
                // A loop hands back a view only if it never replaced its state.
                Op::Own(array) if self.branch_results.contains(&array) => {
                    self.last_lender(array).map(|_| of_result(site))
                }
                Op::Own(_) => None,
                _ => self.in_place(stmt),
            };
            remark.into_iter().for_each(|remark| remark::emit(|| remark));
        }
    }

    /// Of the views that an uncertain holder may have been handed, the one that is lent most often.
    fn last_lender(&self, holder: VarId) -> Option<(VarId, Site)> {
        let (mut pending, mut seen, mut views) = (vec![holder], FxHashSet::default(), Vec::new());
        while let Some(array) = pending.pop() {
            let Some(Source::OneOf(choices)) = self.source(array) else { continue };
            for &(choice, site) in choices {
                if self.is_lent(choice) {
                    views.push((choice, site));
                } else if seen.insert(choice) {
                    pending.push(choice);
                }
            }
        }
        views.into_iter().max_by_key(|(_, site)| site.depth)
    }

    /// The remark on a copy of `array` that an update needs, once for each run of `site`.
    fn before_update(&self, span: Span, when: &str, array: VarId, site: Site) -> Remark {
        let copied = copied(span, &format!("the array is copied {when}"), site);
        let base = self.base(array);
        let (source, made) =
            self.arrays.get(&base).map_or((None, site), |(source, made)| (Some(source), *made));
        match (site.within, source) {
            // A constant is lifted out of loops, so where it stands now says nothing of the source.
            (within, Some(Source::Constant)) => {
                let copied = copied.because("constant", "it is a constant, which every call shares");
                match within {
                    None => copied,
                    Some(Repeater::Loop(_)) => copied.advise(
                        "make the array part of the loop's state, or choose the changed element with `select` where it is read",
                    ),
                    Some(Repeater::Elements(_)) => copied.advise("choose the changed element with `select` where it is read"),
                }
            }
            (Some(Repeater::Loop(_)), _) if made.depth < site.depth => copied
                .because(
                    "made_outside",
                    "it comes from outside the loop, and each iteration needs it unchanged",
                )
                .see("made", made.span)
                .advise("make the array part of the loop's state, and update the state"),
            (Some(Repeater::Elements(_)), _) if made.depth < site.depth => copied
                .because("made_outside", "it comes from outside the operation, whose elements all share it")
                .see("made", made.span)
                .advise(
                    "compute the changed elements with `map` and `select`, or write them with one `scatter`",
                ),
            (_, Some(Source::Argument)) => copied
                .because("argument", "it is an argument, which the caller keeps")
                .advise("if the result replaces the first argument, call the function with `call_in_place`"),
            (_, None) => copied
                .because("operand", "it is an operand of an operator, which only borrows it")
                .advise("build the operator's result with `map`, and not by updates"),
            _ => {
                let (last, is_result) = self.last_use.get(&base).copied().unwrap_or_default();
                copied
                    .because("used_later", "its old elements are still needed afterwards")
                    .see(if is_result { "kept as a result of the body" } else { "used again" }, last)
                    .advise("take what you need from the old array before the update, and then use only the new one")
            }
        }
    }

    fn in_place(&self, stmt: &Stmt) -> Option<Remark> {
        // An operation of the language that fills an array of its own making is no update to the user.
        let is_users = |dest| {
            let (source, made) = self.arrays.get(dest)?;
            let is_own_making = matches!(stmt.op, Op::Seg(_)) && made.span == stmt.span;
            Some(!matches!(source, Source::Copy) && !is_own_making)
        };
        let in_place = destinations(&stmt.op).iter().all(|dest| is_users(dest) == Some(true));
        in_place.then(|| Remark::new(stmt.span, Outcome::InPlace, "this update overwrites its array"))
    }
}

fn of_result(site: Site) -> Remark {
    let copied = copied(site.span, "an array is copied to be a result", site).because(
        "shared_result",
        "a result needs memory of its own, and this is an argument, a row, or a result twice",
    );
    match site.within {
        Some(_) => {
            copied.advise("hand on the whole array, once, and take the row or second use where it is read")
        }
        None => copied,
    }
}

fn of_row(site: Site) -> Remark {
    copied(site.span, "this row is copied", site)
        .because("row_outlives", "it is still needed after its array is updated")
        .advise("finish with the row before the update, or read just the elements that are needed")
}

fn copied(span: Span, what: &str, site: Site) -> Remark {
    let remark = |how_often| Remark::new(span, Outcome::Copied, format!("{what}{how_often}"));
    match site.within {
        None => remark(""),
        Some(Repeater::Loop(at)) => remark(", in every iteration").see("the loop is", at),
        Some(Repeater::Elements(at)) => remark(", for every element").see("the operation around it is", at),
    }
}

fn destinations(op: &Op) -> &[VarId] {
    match op {
        Op::Update { array, .. } => std::slice::from_ref(array),
        Op::Seg(SegOp { kind: SegKind::Hist(target), .. }) => &target.dests,
        _ => &[],
    }
}
