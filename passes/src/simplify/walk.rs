//! The forward walk: its scoped environment, and what every statement goes through.
//!
//! The walk reads a body and emits new statements, under new names, into the open bodies. It may
//! read a body more than once, and it may read what it has itself built, once that is closed.

use std::mem;
use std::rc::Rc;

use kenaz_ir::{
    Atom, Body, Builder, Check, Op, PartMut, Prim, Program, ScalarOp, SegKind, Stmt, Type, VarId, Vars,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arrays::Origin;
use super::bounds::Bounds;
use super::facts::{Expr, Facts, Mark};
use super::sharing::{self, Key, Token};

/// Simplifies each statement once, and leaves what that makes dead.
pub(super) fn rebuild(Program { stage, vars, functions }: Program) -> Program {
    let mut simplifier = Simplifier::new(vars);
    for mut function in functions {
        let Closed { body, .. } = simplifier.within(Scope::Function, |this| {
            this.params(&function.body.params);
            this.statements(&function.body)
        });
        function.body = body;
        simplifier.builder.functions.push(function);
    }
    simplifier.builder.finish(stage)
}

/// Whether a body may report a failure.
///
/// Note [Used values keep their checks]
///
/// A statement whose results are unused goes, and takes its checks along. So while a body may fail, no
/// result of its statement is replaced by an equal value from outside: a map that validates its input
/// and gives it back would vanish, though its result is used.
pub(super) fn may_fail(body: &Body) -> bool {
    let mut fails = |op: &Op| match op {
        Op::Check(_) | Op::Call { .. } | Op::ReduceSegments { .. } => true,
        Op::Seg(seg) => matches!(seg.kind, SegKind::RedSegments { .. }),
        _ => false,
    };
    body.stmts.iter().any(|stmt| stmt.op.any(&mut fails))
}

pub(super) struct Simplifier {
    /// It names and types results, and holds the span of the statement that is being read.
    pub(super) builder: Builder,
    pub(super) facts: Facts,
    /// How arrays were made, where a rule can use that.
    pub(super) origins: FxHashMap<VarId, Origin>,
    /// The variables of loop state about which a guess has failed.
    pub(super) refuted: FxHashSet<VarId>,
    /// What stands for each variable that has been read.
    renamed: Vec<Option<Atom>>,
    /// For each new variable, the position in `open` of the body that binds it.
    depths: Vec<u32>,
    /// Outermost first.
    open: Vec<Open>,
    /// The scalar operations in scope.
    scalars: FxHashMap<Expr, VarId>,
    /// The other operations in scope that may be shared.
    shared: FxHashMap<Rc<Key>, Vec<VarId>>,
    /// Room for the key of one operation.
    key: Vec<Token>,
}

/// How often a body runs for each run of the one around it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Function,
    /// At most once.
    Branch,
    /// Any number of times.
    Loop,
}

struct Open {
    scope: Scope,
    built: Closed,
    facts: Mark,
    /// The keys of `scalars` and `shared` that go out of scope with the body.
    scalars: Vec<Expr>,
    shared: Vec<Rc<Key>>,
}

/// A finished body, from which nothing has been hoisted but total scalar operations.
#[derive(Default)]
pub(super) struct Closed {
    pub(super) body: Body,
    /// The checks that test an index, by position in the body.
    pub(super) bounds: Vec<(usize, Bounds)>,
}

impl Simplifier {
    fn new(vars: Vars) -> Self {
        let mut builder = Builder::new();
        let facts = Facts::new(vars.len());
        builder.vars = vars;
        let (origins, refuted, renamed, depths, open, scalars, shared, key) = Default::default();
        Self { builder, facts, origins, refuted, renamed, depths, open, scalars, shared, key }
    }

    /// The body that `fill` builds. What is learnt inside is forgotten at its end.
    pub(super) fn within(&mut self, scope: Scope, fill: impl FnOnce(&mut Self) -> Vec<Atom>) -> Closed {
        let (built, scalars, shared) = Default::default();
        self.open.push(Open { scope, built, facts: self.facts.mark(), scalars, shared });
        let span = self.builder.span;
        let results = fill(self);
        self.builder.span = span;
        let mut open = self.open.pop().expect("a body is open");
        self.facts.rewind(open.facts);
        open.scalars.iter().for_each(|expr| _ = self.scalars.remove(expr));
        open.shared.iter().for_each(|key| _ = self.shared.remove(key));
        open.built.body.results = results;
        open.built
    }

    /// Reads the statements of a body whose parameters are bound, and gives its results.
    pub(super) fn statements(&mut self, body: &Body) -> Vec<Atom> {
        self.open.last_mut().expect("a body is open").built.body.stmts.reserve(body.stmts.len());
        body.stmts.iter().for_each(|stmt| self.stmt(stmt));
        self.atoms(&body.results)
    }

    /// Reads a body in place, applied to `args`.
    pub(super) fn apply(&mut self, body: &Body, args: &[Atom]) -> Vec<Atom> {
        self.bind_all(&body.params, args);
        self.statements(body)
    }

    pub(super) fn stmt(&mut self, stmt: &Stmt) {
        let outer_span = mem::replace(&mut self.builder.span, stmt.span);
        match &stmt.op {
            Op::Scalar(op, operands) => {
                let expr = Expr::new(*op, operands);
                let value = self.scalar(*op, &expr.args.map(|operand| self.atom(operand))[..operands.len()]);
                self.bind(stmt.results[0], value);
            }
            Op::Check(Check { holds, fault, values }) => {
                let check =
                    Check { holds: self.atom(*holds), fault: fault.clone(), values: self.atoms(values) };
                let bounds = self.as_bounds(&check);
                self.check(check, bounds);
            }
            op => {
                let values = self.operation(op, &stmt.results);
                for (&result, value) in stmt.results.iter().zip(values) {
                    self.bind(result, value);
                    self.keep_given_sizes(result, value);
                }
            }
        }
        self.builder.span = outer_span;
    }

    fn operation(&mut self, op: &Op, results: &[VarId]) -> Vec<Atom> {
        match op {
            Op::Index { array, indices } => vec![self.index(self.array(*array), self.atoms(indices))],
            Op::Reshape { array, shape } => vec![self.reshape(self.array(*array), self.atoms(shape)).into()],
            Op::If { test, yes, no } => self.branch(self.atom(*test), yes, no, results),
            Op::For { count, init, step } => self.counted_loop(self.atom(*count), init, step),
            Op::While { init, test, step } => self.while_loop(init, test, step),
            Op::Map(map) => self.map(map),
            Op::Seg(seg) => self.seg(seg),
            Op::Reduce { .. } | Op::ReduceSegments { .. } | Op::Scan { .. } | Op::Scatter { .. } => {
                self.fold(op)
            }
            _ => self.emit(self.with_new_operands(op)),
        }
    }

    /// A copy of an operation with its own operands replaced, and its bodies as they were.
    pub(super) fn with_new_operands(&self, op: &Op) -> Op {
        let mut op = op.clone();
        op.for_each_part_mut(|part| match part {
            PartMut::Atom(atom) => *atom = self.atom(*atom),
            PartMut::Array(array) => *array = self.array(*array),
            PartMut::Body(_) => {}
        });
        op
    }

    /// Emits a check, unless it is proved, and learns from it.
    pub(super) fn check(&mut self, check: Check, bounds: Option<Bounds>) {
        let holds = self.facts.canonical(check.holds);
        if holds == Atom::Const(true.into()) {
            return;
        }
        let stmt = self.builder.stmt(Op::Check(check));
        let built = &mut self.open.last_mut().expect("a body is open").built;
        built.bounds.extend(bounds.map(|bounds| (built.body.stmts.len(), bounds)));
        built.body.stmts.push(stmt);

        for (part, truth) in self.facts.implied(holds, true) {
            let Some([a, b, _]) = self.facts.operands_of(ScalarOp::Eq, part).filter(|_| truth) else {
                continue;
            };
            if self.prim(a) == Prim::I64 {
                self.facts.unify(a, b);
            }
            if let (Some([x, y, _]), Some(0)) = (self.facts.operands_of(ScalarOp::MulHigh, a), b.as_int()) {
                let product = self.scalar(ScalarOp::Mul, &[x, y]);
                self.facts.assume_product(x, y, product);
            }
        }
        self.facts.assume(holds, true);
    }

    /// Emits an operation whose parts are all new, unless an equal one is in scope.
    pub(super) fn emit(&mut self, op: Op) -> Vec<Atom> {
        let may_share = sharing::may_share(&op, &self.builder.functions);
        if may_share {
            sharing::write_key(&mut self.key, &op, &self.builder.vars);
            if let Some(results) = self.shared.get(&self.key[..]) {
                return results.iter().map(|&result| self.facts.canonical(result.into())).collect();
            }
        }
        let depth = if matches!(op, Op::Constant(_)) { 0 } else { self.depth() };
        let stmt = self.builder.stmt(op);
        stmt.results.iter().for_each(|&result| self.introduce(result, depth));
        self.learn_from(&stmt);
        if may_share {
            let key: Rc<Key> = self.key.drain(..).collect();
            self.open[depth].shared.push(Rc::clone(&key));
            self.shared.insert(key, stmt.results.clone());
        }
        let results = stmt.results.iter().map(|&result| result.into()).collect();
        self.open[depth].built.body.stmts.push(stmt);
        results
    }

    /// Emits a scalar operation as it is, unless it is in scope.
    pub(super) fn intern(&mut self, expr: Expr) -> Atom {
        let var = self.scalars.get(&expr).copied().unwrap_or_else(|| {
            let depth = self.place(expr);
            let prims = expr.args.map(|operand| self.prim(operand));
            let prim = expr.op.result(&prims[..expr.op.arity()]).expect("the operands are well typed");
            let var = self.builder.vars.declare(Type::scalar(prim));
            self.declare(var, depth, Some(expr));
            self.scalars.insert(expr, var);
            let op = Op::Scalar(expr.op, expr.operands().to_vec());
            self.open[depth].scalars.push(expr);
            self.open[depth].built.body.stmts.push(Stmt { results: vec![var], op, span: self.builder.span });
            var
        });
        self.facts.bound_by_operands(var);
        self.facts.canonical(var.into())
    }

    /// The value of a scalar operation that is in scope.
    pub(super) fn existing(&self, expr: Expr) -> Option<Atom> {
        self.scalars.get(&expr).map(|&var| self.facts.canonical(var.into()))
    }

    /// The body that a scalar operation goes to: the one just outside the last loop that it can leave.
    fn place(&self, expr: Expr) -> usize {
        let mut place = self.depth();
        if self.is_total(expr.op, expr.operands()) {
            let floor = expr.args.iter().map(|&operand| self.depth_of(operand)).max().unwrap_or(0);
            for depth in (floor + 1..self.open.len()).rev() {
                match self.open[depth].scope {
                    Scope::Loop => place = depth - 1,
                    Scope::Branch if !self.is_costly(expr.op, expr.operands()) => {}
                    Scope::Branch | Scope::Function => break,
                }
            }
        }
        place
    }

    /// Adds a parameter to the innermost body. It binds a size for each `None`.
    pub(super) fn param(&mut self, prim: Prim, shape: Vec<Option<Atom>>) -> Atom {
        let param = self.builder.vars.declare_binding(prim, shape);
        self.introduce(param, self.depth());
        self.open.last_mut().expect("a body is open").built.body.params.push(param);
        param.into()
    }

    /// Adds a parameter with the type of a new value.
    pub(super) fn param_like(&mut self, value: Atom) -> Atom {
        self.param(self.prim(value), self.shape(value).into_iter().map(Some).collect())
    }

    /// Adds a parameter like each of `old`, and binds that to it.
    pub(super) fn params(&mut self, old: &[VarId]) {
        for &old in old {
            let param = self.param(self.prim(old), self.given_shape(old));
            self.bind(old, param);
        }
    }

    /// Adds a parameter for each axis of an index space, and binds the first of `old` to them.
    pub(super) fn index_params(&mut self, old: &[VarId], space: &[Atom]) {
        for (&old, &extent) in old.iter().zip(space) {
            let index = self.param(Prim::I64, Vec::new());
            self.facts.assume_index(index, extent);
            self.bind(old, index);
        }
    }

    pub(super) fn introduce(&mut self, var: VarId, depth: usize) {
        for axis in 0..self.builder.vars[var].rank() {
            let Atom::Var(size) = self.builder.vars[var].shape[axis] else { continue };
            if self.builder.vars.binder(size) == Some(var) {
                self.declare(size, depth, None);
            }
            if self.facts.range(size.into()).least < 0 {
                self.facts.assume_le(Atom::size(0), size.into(), 0);
            }
        }
        self.declare(var, depth, None);
    }

    fn declare(&mut self, var: VarId, depth: usize, definition: Option<Expr>) {
        self.facts.declare(var, self.prim(var), definition);
        self.depths.resize(self.builder.vars.len(), 0);
        self.depths[var.index()] = depth as u32;
    }

    /// Lets `new` stand for `old`, and its sizes for those that `old` binds.
    pub(super) fn bind(&mut self, old: VarId, new: Atom) {
        let vars = &self.builder.vars;
        let sizes = vars.bound_sizes(old).map(|(axis, size)| (size, vars.shape(new)[axis]));
        for (old, new) in sizes.chain([(old, new)]) {
            if self.renamed.len() <= old.index() {
                self.renamed.resize(vars.len(), None);
            }
            self.renamed[old.index()] = Some(new);
        }
    }

    pub(super) fn bind_all(&mut self, old: &[VarId], new: &[Atom]) {
        old.iter().zip(new).for_each(|(&old, &new)| self.bind(old, new));
    }

    /// Where `new` binds a size that the type of `old` gave, the given one is used from here on.
    fn keep_given_sizes(&mut self, old: VarId, new: Atom) {
        let Atom::Var(array) = new else { return };
        for (axis, size) in self.builder.vars.bound_sizes(array).collect::<Vec<_>>() {
            if let Some(given) = self.given_shape(old)[axis] {
                self.facts.unify(size.into(), given);
            }
        }
    }

    /// What stands for an operand of the body that is being read.
    pub(super) fn atom(&self, old: impl Into<Atom>) -> Atom {
        let old = old.into();
        let new = old.as_var().and_then(|var| *self.renamed.get(var.index())?);
        self.facts.canonical(new.unwrap_or(old))
    }

    pub(super) fn atoms(&self, old: &[impl Into<Atom> + Copy]) -> Vec<Atom> {
        old.iter().map(|&old| self.atom(old)).collect()
    }

    pub(super) fn array(&self, old: VarId) -> VarId {
        self.atom(old).as_var().expect("an array stands for an array")
    }

    pub(super) fn types(&self, old: &[Type]) -> Vec<Type> {
        old.iter().map(|ty| Type { prim: ty.prim, shape: self.atoms(&ty.shape) }).collect()
    }

    /// What stands for each size of `old`, with `None` for those that it binds.
    pub(super) fn given_shape(&self, old: VarId) -> Vec<Option<Atom>> {
        self.builder.vars.given_shape(old).into_iter().map(|size| Some(self.atom(size?))).collect()
    }

    /// The shape of a new value.
    pub(super) fn shape(&self, value: impl Into<Atom>) -> Vec<Atom> {
        self.builder.vars.shape(value).iter().map(|&size| self.facts.canonical(size)).collect()
    }

    pub(super) fn prim(&self, value: impl Into<Atom>) -> Prim {
        self.builder.vars.prim(value)
    }

    /// The number of bodies around the innermost open one.
    pub(super) fn depth(&self) -> usize {
        self.open.len() - 1
    }

    /// The depth of the body that binds a new value.
    pub(super) fn depth_of(&self, value: impl Into<Atom>) -> usize {
        value.into().as_var().map_or(0, |var| self.depths[var.index()] as usize)
    }

    /// Whether a value that a closed body mentions is in scope here.
    pub(super) fn is_visible(&self, value: impl Into<Atom>) -> bool {
        self.depth_of(value) <= self.depth()
    }
}
