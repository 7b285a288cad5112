//! The one traversal of an operation, and the queries that derive from it.

use rustc_hash::FxHashSet;

use crate::{
    Atom, Body, Check, Conflict, Fault, Function, FunctionId, Map, Monoid, Op, Scatter, SegKind, SegOp, Stmt,
    VarId, Vars,
};

/// A direct part of an operation.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    /// An operand that may be a constant.
    Atom(&'a Atom),
    /// An operand that is always an array.
    Array(&'a VarId),
    /// A nested body.
    Body(&'a Body),
}

/// A direct part of an operation, for changing.
#[derive(Debug)]
pub enum PartMut<'a> {
    /// An operand that may be a constant.
    Atom(&'a mut Atom),
    /// An operand that is always an array.
    Array(&'a mut VarId),
    /// A nested body.
    Body(&'a mut Body),
}

// Every field is named, so that a new one breaks the build until it is listed here.
macro_rules! traversal {
    ($name:ident, $part:ident, $iter:ident $(, $mut:tt)?) => {
        impl Monoid {
            fn $name<'a>(&'a $($mut)? self, f: &mut impl FnMut($part<'a>)) {
                let Self { neutral, combine, commutative: _ } = self;
                neutral.$iter().map($part::Atom).for_each(&mut *f);
                f($part::Body(combine));
            }
        }

        impl Scatter {
            fn $name<'a>(&'a $($mut)? self, f: &mut impl FnMut($part<'a>)) {
                let Self { dests, depth: _, conflict } = self;
                dests.$iter().map($part::Array).for_each(&mut *f);
                match conflict {
                    Conflict::OneWins | Conflict::Distinct => {}
                    Conflict::Combine(monoid) => monoid.$name(f),
                }
            }
        }

        impl SegKind {
            fn $name<'a>(&'a $($mut)? self, f: &mut impl FnMut($part<'a>)) {
                match self {
                    Self::Map(_) | Self::Filter => {}
                    Self::Red(monoids) => monoids.$iter().for_each(|monoid| monoid.$name(f)),
                    Self::RedSegments { offsets, count, monoid } => {
                        f($part::Array(offsets));
                        f($part::Atom(count));
                        monoid.$name(f);
                    }
                    Self::Scan { monoid, kind: _, after, outputs } => {
                        monoid.$name(f);
                        outputs.$iter().flat_map(|ty| ty.shape.$iter()).map($part::Atom).for_each(&mut *f);
                        f($part::Body(after));
                    }
                    Self::Hist(target) => target.$name(f),
                }
            }
        }

        impl Op {
            /// Visits each operand and each nested body, without entering the bodies.
            pub fn $name<'a>(&'a $($mut)? self, mut f: impl FnMut($part<'a>)) {
                let f = &mut f;
                let atoms = |atoms: &'a $($mut)? Vec<Atom>| atoms.$iter().map($part::Atom);
                let arrays = |arrays: &'a $($mut)? Vec<VarId>| arrays.$iter().map($part::Array);
                match self {
                    Self::Constant(_) => {}
                    Self::Scalar(_, operands)
                    | Self::Call { function: _, args: operands }
                    | Self::Print { template: _, values: operands } => atoms(operands).for_each(f),
                    Self::Unspecified(ty) => atoms(&$($mut)? ty.shape).for_each(f),
                    Self::Index { array, indices: operands } | Self::Reshape { array, shape: operands } => {
                        f($part::Array(array));
                        atoms(operands).for_each(f);
                    }
                    Self::Update { array, indices, value } => {
                        f($part::Array(array));
                        atoms(indices).chain([$part::Atom(value)]).for_each(f);
                    }
                    Self::UpdateSlice { array, start, value } => {
                        f($part::Array(array));
                        atoms(start).chain([$part::Array(value)]).for_each(f);
                    }
                    Self::Map(Map { space, elements, body }) => {
                        let sizes = elements.$iter().flat_map(|ty| atoms(&$($mut)? ty.shape));
                        atoms(space).chain(sizes).chain([$part::Body(body)]).for_each(f);
                    }
                    Self::Reduce { inputs, monoid } | Self::Scan { inputs, monoid, kind: _ } => {
                        arrays(inputs).for_each(&mut *f);
                        monoid.$name(f);
                    }
                    Self::ReduceSegments { inputs, offsets, count, monoid } => {
                        arrays(inputs).chain([$part::Array(offsets), $part::Atom(count)]).for_each(&mut *f);
                        monoid.$name(f);
                    }
                    Self::Filter { keep, inputs } => [$part::Array(keep)].into_iter().chain(arrays(inputs)).for_each(f),
                    Self::Scatter { target, indices, values } => {
                        arrays(indices).chain(arrays(values)).for_each(&mut *f);
                        target.$name(f);
                    }
                    Self::Seg(SegOp { space, elements, body, kind }) => {
                        let sizes = elements.$iter().flat_map(|ty| atoms(&$($mut)? ty.shape));
                        atoms(space).chain(sizes).chain([$part::Body(body)]).for_each(&mut *f);
                        kind.$name(f);
                    }
                    Self::If { test, yes, no } => {
                        [$part::Atom(test), $part::Body(yes), $part::Body(no)].into_iter().for_each(f);
                    }
                    Self::For { count, init, step } => {
                        f($part::Atom(count));
                        atoms(init).chain([$part::Body(step)]).for_each(f);
                    }
                    Self::While { init, test, step } => {
                        atoms(init).chain([$part::Body(test), $part::Body(step)]).for_each(f);
                    }
                    Self::CmpSizeLe { threshold: _, value } => f($part::Atom(value)),
                    Self::Check(Check { holds, fault: _, values }) => {
                        f($part::Atom(holds));
                        atoms(values).for_each(f);
                    }
                    Self::Copy(array) | Self::Lend(array) | Self::Own(array) | Self::Adopt(array) | Self::Free(array) => {
                        f($part::Array(array));
                    }
                }
            }
        }
    };
}

traversal!(for_each_part, Part, iter);
traversal!(for_each_part_mut, PartMut, iter_mut, mut);

impl Op {
    /// Visits each directly nested body.
    pub fn for_each_body<'a>(&'a self, mut f: impl FnMut(&'a Body)) {
        self.for_each_part(|part| {
            if let Part::Body(body) = part {
                f(body);
            }
        });
    }

    /// Visits each directly nested body, for changing.
    pub fn for_each_body_mut<'a>(&'a mut self, mut f: impl FnMut(&'a mut Body)) {
        self.for_each_part_mut(|part| {
            if let PartMut::Body(body) = part {
                f(body);
            }
        });
    }

    /// Whether `test` holds for this operation or for one nested in it at any depth.
    pub fn any(&self, test: &mut impl FnMut(&Op) -> bool) -> bool {
        let mut found = test(self);
        self.for_each_body(|body| found = found || body.stmts.iter().any(|stmt| stmt.op.any(test)));
        found
    }

    /// Whether this operation is a [`Check`](Op::Check), or has one nested in it at any depth.
    pub fn contains_check(&self) -> bool {
        self.any(&mut |op| matches!(op, Op::Check(_)))
    }

    /// Whether the operation must run even if nothing uses its results: it may print or reach
    /// an `assert`.
    pub fn is_observable(&self, functions: &[Function]) -> bool {
        self.reaches_effect(functions, &mut FxHashSet::default())
    }

    /// `searched` has the functions that are known to have none. Without it, functions that each call
    /// the one before twice would take exponential time.
    fn reaches_effect(&self, functions: &[Function], searched: &mut FxHashSet<FunctionId>) -> bool {
        self.any(&mut |op| match op {
            Op::Print { .. } | Op::Check(Check { fault: Fault::Assertion(_), .. }) => true,
            Op::Call { function, .. } if searched.insert(*function) => functions[function.0]
                .body
                .stmts
                .iter()
                .any(|stmt| stmt.op.reaches_effect(functions, searched)),
            _ => false,
        })
    }
}

impl Stmt {
    /// Visits every mention of a variable at any depth, as an operand or as a size in the type of
    /// something that is bound. That includes variables that the statement binds inside itself.
    pub fn for_each_use(&self, vars: &Vars, f: &mut impl FnMut(VarId)) {
        self.op.for_each_part(|part| match part {
            Part::Atom(atom) => atom.as_var().into_iter().for_each(&mut *f),
            Part::Array(&array) => f(array),
            Part::Body(body) => body.for_each_use(vars, f),
        });
        for_each_given_size(vars, &self.results, f);
    }

    /// The variables that the statement uses and does not bind, in order of first mention.
    pub fn free_vars(&self, vars: &Vars) -> Vec<VarId> {
        let mut seen: FxHashSet<_> = self.results.iter().copied().collect();
        self.op.for_each_body(|body| body.for_each_binder(vars, &mut |var| _ = seen.insert(var)));
        let mut free = Vec::new();
        self.for_each_use(vars, &mut |var| free.extend(seen.insert(var).then_some(var)));
        free
    }
}

impl Body {
    /// Visits every statement at any depth, each before those nested in it.
    pub fn for_each_stmt<'a>(&'a self, f: &mut impl FnMut(&'a Stmt)) {
        for stmt in &self.stmts {
            f(stmt);
            stmt.op.for_each_body(|body| body.for_each_stmt(f));
        }
    }

    /// Visits every variable that is bound at any depth, sizes included.
    pub fn for_each_binder(&self, vars: &Vars, f: &mut impl FnMut(VarId)) {
        let results = self.stmts.iter().flat_map(|stmt| &stmt.results);
        self.params.iter().chain(results).flat_map(|&var| vars.with_sizes(var)).for_each(&mut *f);
        for stmt in &self.stmts {
            stmt.op.for_each_body(|body| body.for_each_binder(vars, f));
        }
    }

    /// Like [`Stmt::for_each_use`], for the whole body.
    pub fn for_each_use(&self, vars: &Vars, f: &mut impl FnMut(VarId)) {
        for_each_given_size(vars, &self.params, f);
        self.stmts.iter().for_each(|stmt| stmt.for_each_use(vars, f));
        self.results.iter().filter_map(|result| result.as_var()).for_each(f);
    }

    /// The variables that the body uses and does not bind, in order of first mention.
    pub fn free_vars(&self, vars: &Vars) -> Vec<VarId> {
        let mut seen = FxHashSet::default();
        self.for_each_binder(vars, &mut |var| _ = seen.insert(var));
        let mut free = Vec::new();
        self.for_each_use(vars, &mut |var| free.extend(seen.insert(var).then_some(var)));
        free
    }
}

fn for_each_given_size(vars: &Vars, binders: &[VarId], f: &mut impl FnMut(VarId)) {
    for &binder in binders {
        let sizes = vars[binder].shape.iter().filter_map(|size| size.as_var());
        sizes.filter(|&size| vars.binder(size) != Some(binder)).for_each(&mut *f);
    }
}
