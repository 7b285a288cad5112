//! Which values of a fold are invariant to which levels of the map around it.
//!
//! ```text
//! seg_map [m, n] (i, j) =>                  per_row     x = exp(a[i, k])    once for all j
//!   seg_red [l] (+) k =>             =>     per_column  y = b[j, k]         once for all i
//!     exp(a[i, k]) * b[j, k]                rest        x * y               at every point
//! ```
//!
//! A back end computes the invariant values once for a tile of points, keeps them close, and runs
//! only the rest at each point. The split follows from dependence alone, so it holds for any
//! operator, any number of inputs and any producer that was fused into the fold.
//!
//! Note [Slices run at real points]
//!
//! A check protects all that follows it, whatever either depends on. So a slice with a statement
//! that has a precondition includes every earlier check, and may therefore mention the index that it
//! is invariant to. Any index in range will do for that one. A slice is then a part of what the
//! program does at some point, in the same order, and neither adds a failure nor escapes a check.
//! For the same reason a tile is padded by repeating a point, and an empty space runs no slice.

use rustc_hash::FxHashSet;

use crate::{Atom, Body, Monoid, Op, ScalarOp, SegKind, SegOp, Stmt, VarId, Vars};

/// A map around a fold, with the fold's body split by what it is invariant to.
///
/// Two levels are tiled, the *rows* and the *columns*. Any other axis of the map is a batch, on
/// which all three slices may depend. Between them the slices hold every check of the fold's body.
/// They hold only those of the statements around it that they need, so a back end still runs all of
/// [`before`](InnerFold::before) and [`after`](InnerFold::after) at each point.
#[derive(Clone, Debug)]
pub struct Tiling<'p> {
    /// The level of the rows.
    pub rows: Rows<'p>,
    /// The map's axis of the columns.
    pub columns: usize,
    /// The innermost fold. It lies in the map's body, or in that of [`Rows::Fold`].
    pub fold: InnerFold<'p>,
    /// What is the same in every column.
    pub per_row: Slice<'p>,
    /// What else is the same in every row. It is empty for [`Rows::Single`].
    pub per_column: Slice<'p>,
    /// What remains. With the `values` of the others, it defines the results of the fold's body, and
    /// all that the fold's monoids mention. It has no `values` itself.
    pub rest: Slice<'p>,
}

/// The level whose points share the values of [`Tiling::per_column`].
#[derive(Clone, Debug)]
pub enum Rows<'p> {
    /// There is none, as in a sum of forces: only the columns share values.
    Single,
    /// An axis of the map before the columns', as in a matrix product.
    Axis(usize),
    /// A fold between the map and the innermost fold, as in a search for the nearest neighbour.
    Fold(InnerFold<'p>),
}

/// A `SegRed` among the statements of a body. It folds only scalars and stores nothing, and its
/// extent is bound outside the map.
#[derive(Clone, Copy, Debug)]
pub struct InnerFold<'p> {
    /// The statements before it. They allocate nothing.
    pub before: &'p [Stmt],
    /// Its statement.
    pub stmt: &'p Stmt,
    /// Its operation, whose body allocates nothing.
    pub op: &'p SegOp,
    /// The statements after it, which allocate nothing either.
    pub after: &'p [Stmt],
}

/// Some of the statements that lead up to the results of a fold's body. See
/// Note [Slices run at real points].
#[derive(Clone, Debug, Default)]
pub struct Slice<'p> {
    /// Those from before the fold, outermost first. They may mention the index of any level.
    pub setup: Vec<&'p Stmt>,
    /// Those from the fold's body, which run for each of its indices.
    pub step: Vec<&'p Stmt>,
    /// The scalars that `step` defines for [`Tiling::rest`].
    pub values: Vec<VarId>,
}

/// Why a map has no [`Tiling`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Untiled {
    /// It is not a map of scalars with a fold among its statements.
    #[error("it is not a map of scalars around a fold")]
    NoFold,
    /// The fold's extent differs between points.
    #[error("the length of its fold varies")]
    Irregular,
    /// Its body makes arrays or calls a function.
    #[error("it needs arrays of its own or calls a function")]
    Allocates,
    /// Tiles would change the order of its prints.
    #[error("it prints")]
    Prints,
    /// All that the fold reads depends on every axis of the map.
    #[error("no input of its fold is invariant to a level")]
    NoReuse,
}

impl<'p> Tiling<'p> {
    /// The tiling of a `SegMap` that shares the most values.
    pub fn of(vars: &Vars, map: &'p SegOp) -> Result<Self, Untiled> {
        if !matches!(map.kind, SegKind::Map(_)) || map.elements.iter().any(|element| element.is_array()) {
            return Err(Untiled::NoFold);
        }
        if map.body.stmts.iter().any(|stmt| stmt.op.any(&mut |op| matches!(op, Op::Print { .. }))) {
            return Err(Untiled::Prints);
        }
        let mut inside = FxHashSet::default();
        map.body.for_each_binder(vars, &mut |var| _ = inside.insert(var));
        let by_axis = map.body.params.iter().map(|&index| map.body.dependents(vars, &[index])).collect();
        let mut search = Search { vars, inside, by_axis, best: None, refusal: Untiled::NoFold };
        for fold in search.folds(&map.body) {
            search.try_axes(fold);
            let inner_folds = search.folds(&fold.op.body);
            let by_row = fold.op.body.dependents(vars, &fold.op.body.params);
            inner_folds.into_iter().for_each(|inner| search.try_folds(fold, &by_row, inner));
        }
        let Choice { rows, columns, fold, .. } = search.best.ok_or(search.refusal)?;
        let by_row = match &rows {
            Rows::Single => None,
            Rows::Axis(axis) => Some(search.by_axis[*axis].clone()),
            Rows::Fold(outer) => Some(outer.op.body.dependents(vars, &outer.op.body.params)),
        };
        let outermost = if let Rows::Fold(outer) = &rows { outer.before } else { &[] };
        let splitter = Splitter { vars, before: outermost.iter().chain(fold.before).collect(), fold };
        let [per_row, per_column, rest] = splitter.split(by_row.as_ref(), &search.by_axis[columns]);
        Ok(Self { rows, columns, fold, per_row, per_column, rest })
    }

    /// For each part of the fold's element, its two factors, if it is a product of floats that
    /// [`rest`](Self::rest) computes and the operator only adds. A multiply-add can fold in such a part.
    pub fn summed_products(&self, vars: &Vars) -> Vec<Option<[Atom; 2]>> {
        let mut elements = self.fold.op.body.results.iter();
        let mut products = Vec::new();
        for Monoid { combine, neutral, .. } in self.fold.monoids() {
            for (part, &element) in elements.by_ref().take(neutral.len()).enumerate() {
                let (left, right) =
                    (combine.params[part].into(), combine.params[neutral.len() + part].into());
                let terms = operands_of(&combine.stmts, combine.results[part], ScalarOp::Add);
                let is_sum = terms == Some([left, right]) || terms == Some([right, left]);
                let factors = operands_of(self.rest.step.iter().copied(), element, ScalarOp::Mul);
                products.push(factors.filter(|_| is_sum && vars.prim(element).is_float()));
            }
        }
        products
    }
}

impl<'p> InnerFold<'p> {
    /// The variable of its index.
    pub fn index(&self) -> VarId {
        self.op.body.params[0]
    }

    /// The number of elements.
    pub fn extent(&self) -> Atom {
        self.op.space[0]
    }

    /// How they combine.
    pub fn monoids(&self) -> &'p [Monoid] {
        self.op.kind.monoids()
    }
}

/// The operands of `value`, if one of `stmts` computes it by the binary operation `wanted`.
fn operands_of<'s>(
    stmts: impl IntoIterator<Item = &'s Stmt>,
    value: Atom,
    wanted: ScalarOp,
) -> Option<[Atom; 2]> {
    stmts.into_iter().find_map(|stmt| match &stmt.op {
        Op::Scalar(op, operands) if *op == wanted && value == stmt.results[0].into() => {
            Some([operands[0], operands[1]])
        }
        _ => None,
    })
}

type Set = FxHashSet<VarId>;

/// Looks for the fold and the two levels.
struct Search<'v, 'p> {
    vars: &'v Vars,
    /// What the map's body binds.
    inside: Set,
    /// What depends on each axis of the map.
    by_axis: Vec<Set>,
    best: Option<Choice<'p>>,
    /// That of the fold that came closest.
    refusal: Untiled,
}

struct Choice<'p> {
    rows: Rows<'p>,
    columns: usize,
    fold: InnerFold<'p>,
    /// How many values the poorer side shares, and how many both do.
    shared: (usize, usize),
}

impl<'p> Search<'_, 'p> {
    fn folds(&mut self, body: &'p Body) -> Vec<InnerFold<'p>> {
        let mut folds = Vec::new();
        let plain = body.stmts.iter().all(|stmt| is_plain(self.vars, stmt));
        for (position, stmt) in body.stmts.iter().enumerate() {
            let Op::Seg(op @ SegOp { kind: SegKind::Red(_), .. }) = &stmt.op else { continue };
            let refusal = if op.space[0].as_var().is_some_and(|extent| self.inside.contains(&extent)) {
                Untiled::Irregular
            } else if !plain {
                Untiled::Allocates
            } else {
                folds.push(InnerFold {
                    before: &body.stmts[..position],
                    stmt,
                    op,
                    after: &body.stmts[position + 1..],
                });
                Untiled::NoReuse
            };
            self.refusal = self.refusal.max(refusal);
        }
        folds
    }

    /// Later axes are tried last, and so win ties: they are the ones that are contiguous in the results.
    fn try_axes(&mut self, fold: InnerFold<'p>) {
        let inputs = inputs(self.vars, fold);
        for columns in 0..self.by_axis.len() {
            let invariant = inputs.difference(&self.by_axis[columns]).count();
            self.offer(Choice { rows: Rows::Single, columns, fold, shared: (0, invariant) });
            for axis in 0..columns {
                let shared = shared(&inputs, &self.by_axis[axis], &self.by_axis[columns]);
                self.offer(Choice { rows: Rows::Axis(axis), columns, fold, shared });
            }
        }
    }

    fn try_folds(&mut self, outer: InnerFold<'p>, by_row: &Set, fold: InnerFold<'p>) {
        let inputs = inputs(self.vars, fold);
        for columns in 0..self.by_axis.len() {
            let shared = shared(&inputs, by_row, &self.by_axis[columns]);
            self.offer(Choice { rows: Rows::Fold(outer), columns, fold, shared });
        }
    }

    fn offer(&mut self, choice: Choice<'p>) {
        if choice.shared.1 > 0 && self.best.as_ref().is_none_or(|best| best.shared <= choice.shared) {
            self.best = Some(choice);
        }
    }
}

/// See [`Choice::shared`]. Unless both sides share something, neither counts.
fn shared(inputs: &Set, by_row: &Set, by_column: &Set) -> (usize, usize) {
    let only = |this: &Set, other: &Set| {
        inputs.iter().filter(|input| this.contains(input) && !other.contains(input)).count()
    };
    let (of_rows, of_columns) = (only(by_row, by_column), only(by_column, by_row));
    if of_rows.min(of_columns) == 0 { (0, 0) } else { (of_rows.min(of_columns), of_rows + of_columns) }
}

/// The scalars of a fold's body that change along it and are worth keeping. Cheap arithmetic on
/// indices is not: it is free to repeat, and shows a back end which reads are contiguous.
fn inputs(vars: &Vars, fold: InnerFold) -> Set {
    let moving = fold.op.body.dependents(vars, &[fold.index()]);
    let mut inputs = Set::default();
    for stmt in &fold.op.body.stmts {
        let is_cheap = match stmt.op {
            Op::Scalar(ScalarOp::Math(_) | ScalarOp::Sqrt | ScalarOp::Div | ScalarOp::Rem, _) => false,
            Op::Scalar(..) => !stmt.uses_any(vars, &inputs),
            _ => false,
        };
        inputs.extend(
            stmt.results.iter().filter(|&&var| !is_cheap && moving.contains(&var) && !vars[var].is_array()),
        );
    }
    inputs
}

/// Whether a statement makes only scalars and views, so that it can be run any number of times.
fn is_plain(vars: &Vars, stmt: &Stmt) -> bool {
    let mut plain = match &stmt.op {
        Op::Scalar(..)
        | Op::Constant(_)
        | Op::Index { .. }
        | Op::Reshape { .. }
        | Op::Lend(_)
        | Op::Check(_) => true,
        Op::If { .. } | Op::For { .. } | Op::While { .. } | Op::Seg(SegOp { kind: SegKind::Red(_), .. }) => {
            stmt.results.iter().all(|&result| !vars[result].is_array())
        }
        _ => false,
    };
    stmt.op.for_each_body(|body| plain = plain && body.stmts.iter().all(|stmt| is_plain(vars, stmt)));
    plain
}

/// Whether an earlier check may be what makes a statement safe.
fn has_precondition(vars: &Vars, stmt: &Stmt) -> bool {
    !matches!(&stmt.op, Op::Scalar(op, operands) if !op.divides(vars.prim(operands[0])))
}

/// Cuts the slices for one choice of levels.
struct Splitter<'v, 'p> {
    vars: &'v Vars,
    before: Vec<&'p Stmt>,
    fold: InnerFold<'p>,
}

/// The slice that a statement of the fold's body belongs in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Row,
    Column,
    Rest,
}

impl<'p> Splitter<'_, 'p> {
    fn split(&self, by_row: Option<&Set>, by_column: &Set) -> [Slice<'p>; 3] {
        let (vars, body) = (self.vars, &self.fold.op.body);
        let side = |stmt: &Stmt| match by_row {
            _ if !stmt.uses_any(vars, by_column) => Side::Row,
            Some(by_row) if !stmt.uses_any(vars, by_row) => Side::Column,
            _ => Side::Rest,
        };
        let sides: Vec<_> = body.stmts.iter().map(side).collect();
        let results_of = |wanted: Side| {
            body.stmts
                .iter()
                .zip(&sides)
                .filter(move |&(_, &side)| side == wanted)
                .flat_map(|(stmt, _)| &stmt.results)
        };
        let inputs = inputs(vars, self.fold);
        let given = results_of(Side::Row).chain(results_of(Side::Column)).filter(|var| inputs.contains(var));

        let mut needed: Set = body.results.iter().filter_map(|result| result.as_var()).collect();
        let mut is_guarded = false;
        for Monoid { neutral, combine, .. } in self.fold.monoids() {
            needed.extend(neutral.iter().filter_map(|part| part.as_var()).chain(combine.free_vars(vars)));
            is_guarded |= combine.stmts.iter().any(|stmt| has_precondition(vars, stmt));
        }
        let rest = self.slice(&sides, Side::Rest, &given.copied().collect(), &mut needed, is_guarded);
        let computed: Set = rest.step.iter().flat_map(|stmt| stmt.results.iter().copied()).collect();
        let [per_row, per_column] = [Side::Row, Side::Column].map(|side| {
            let values: Vec<_> = results_of(side)
                .copied()
                .filter(|var| needed.contains(var) && !computed.contains(var))
                .collect();
            let slice =
                self.slice(&sides, side, &Set::default(), &mut values.iter().copied().collect(), false);
            Slice { values, ..slice }
        });
        [per_row, per_column, rest]
    }

    /// The statements that `needed` and the checks of one side rest on, short of the `given` values.
    /// All that they use joins `needed`. `is_guarded` says whether what follows has a precondition.
    fn slice(
        &self,
        sides: &[Side],
        own: Side,
        given: &Set,
        needed: &mut Set,
        mut is_guarded: bool,
    ) -> Slice<'p> {
        let step = self.fold.op.body.stmts.iter().zip(sides.iter().copied().map(Some));
        let mut slice = Slice::default();
        for (stmt, side) in self.before.iter().map(|&stmt| (stmt, None)).chain(step).rev() {
            // The other sides have passed their checks by the time that the rest runs.
            let protects = is_guarded && (own != Side::Rest || side.is_none());
            let is_used =
                stmt.results.iter().any(|result| needed.contains(result) && !given.contains(result));
            if is_used || (side == Some(own) || protects) && stmt.op.contains_check() {
                stmt.for_each_use(self.vars, &mut |var| _ = needed.insert(var));
                is_guarded |= has_precondition(self.vars, stmt);
                if side.is_some() { &mut slice.step } else { &mut slice.setup }.push(stmt);
            }
        }
        slice.setup.reverse();
        slice.step.reverse();
        slice
    }
}
