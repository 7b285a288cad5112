//! Building IR one statement at a time.

mod arrays;

use std::mem;

use crate::typing::result_types;
use crate::{
    Atom, Body, Check, Fault, Function, FunctionId, Linkage, Op, Prim, Program, ScalarOp, Span, Stage, Stmt,
    Substitution, Type, VarId, Vars,
};

/// Appends statements to the innermost open body, naming their results and inferring their types.
/// It panics on operands that it cannot type, and leaves all other checking to the verifier.
#[derive(Debug, Default)]
pub struct Builder {
    /// The types of all variables so far.
    pub vars: Vars,
    /// The finished functions, which calls may refer to.
    pub functions: Vec<Function>,
    /// The position that new statements get.
    pub span: Span,
    open: Vec<Body>,
}

impl Builder {
    /// A builder with no function and no open body.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the body of each function by what `rewrite` makes of it, callees first, and moves
    /// the program to `stage`. `rewrite` also gets the function's position.
    pub fn rewrite(
        program: Program,
        stage: Stage,
        mut rewrite: impl FnMut(&mut Self, FunctionId, Body) -> Body,
    ) -> Program {
        let mut builder = Self { vars: program.vars, ..Self::default() };
        for (position, mut function) in program.functions.into_iter().enumerate() {
            function.body = rewrite(&mut builder, FunctionId(position), mem::take(&mut function.body));
            builder.functions.push(function);
        }
        builder.finish(stage)
    }

    /// Adds a function. The last one added is the entry point.
    pub fn define(&mut self, name: impl Into<String>, linkage: Linkage, body: Body) -> FunctionId {
        self.functions.push(Function { name: name.into(), linkage, body });
        FunctionId(self.functions.len() - 1)
    }

    /// The program of all functions defined.
    ///
    /// # Panics
    /// If a body is still open.
    pub fn finish(self, stage: Stage) -> Program {
        assert!(self.open.is_empty(), "every body that was entered is exited");
        Program { stage, vars: self.vars, functions: self.functions }
    }

    /// Opens a body inside the current one.
    pub fn enter(&mut self) {
        self.open.push(Body::default());
    }

    /// Closes the innermost open body.
    ///
    /// # Panics
    /// If no body is open.
    pub fn exit(&mut self, results: Vec<Atom>) -> Body {
        Body { results, ..self.open.pop().expect("a body is open") }
    }

    /// The body that `fill` builds. It declares the parameters and returns the results.
    pub fn body(&mut self, fill: impl FnOnce(&mut Self) -> Vec<Atom>) -> Body {
        self.enter();
        let results = fill(self);
        self.exit(results)
    }

    /// The bodies that are open, outermost first, for code that hoists statements.
    pub fn open_bodies(&mut self) -> &mut [Body] {
        &mut self.open
    }

    fn current(&mut self) -> &mut Body {
        self.open.last_mut().expect("a body is open")
    }

    /// Adds a parameter, whose sizes are bound elsewhere, to the innermost open body.
    pub fn param(&mut self, ty: Type) -> VarId {
        let param = self.vars.declare(ty);
        self.current().params.push(param);
        param
    }

    /// Adds a parameter that binds all of its sizes, as those of a function do.
    pub fn binding_param(&mut self, prim: Prim, rank: usize) -> VarId {
        let param = self.vars.declare_binding(prim, vec![None; rank]);
        self.current().params.push(param);
        param
    }

    /// Adds `count` parameters of type `i64`.
    pub fn index_params(&mut self, count: usize) -> Vec<Atom> {
        (0..count).map(|_| self.param(Type::scalar(Prim::I64)).into()).collect()
    }

    /// A statement with newly named results, which is not yet in any body.
    pub fn stmt(&mut self, op: Op) -> Stmt {
        let mut results: Vec<VarId> = Vec::new();
        for ty in result_types(&op, &self.vars, &self.functions) {
            let shape = ty.shape.iter().map(|size| size.known(&results));
            results.push(self.vars.declare_binding(ty.prim, shape));
        }
        Stmt { results, op, span: self.span }
    }

    /// Appends a statement as it is.
    pub fn append(&mut self, stmt: Stmt) {
        self.current().stmts.push(stmt);
    }

    /// Appends an operation and gives its results.
    pub fn push(&mut self, op: Op) -> Vec<VarId> {
        let stmt = self.stmt(op);
        let results = stmt.results.clone();
        self.append(stmt);
        results
    }

    /// Appends an operation that has one result.
    ///
    /// # Panics
    /// If the operation has another number of results.
    pub fn value(&mut self, op: Op) -> VarId {
        let [result] = self.push(op)[..] else { panic!("the operation has one result") };
        result
    }

    /// Appends a scalar operation.
    pub fn scalar(&mut self, op: ScalarOp, operands: impl Into<Vec<Atom>>) -> Atom {
        self.value(Op::Scalar(op, operands.into())).into()
    }

    /// Appends a read of an element or a row. With no index, it gives the array.
    pub fn index(&mut self, array: VarId, indices: &[Atom]) -> Atom {
        if indices.is_empty() { array } else { self.value(Op::Index { array, indices: indices.to_vec() }) }
            .into()
    }

    /// Appends a check.
    pub fn check(&mut self, holds: Atom, fault: Fault, values: impl Into<Vec<Atom>>) {
        self.push(Op::Check(Check { holds, fault, values: values.into() }));
    }

    /// Appends a branch.
    pub fn branch(
        &mut self,
        test: Atom,
        yes: impl FnOnce(&mut Self) -> Vec<Atom>,
        no: impl FnOnce(&mut Self) -> Vec<Atom>,
    ) -> Vec<VarId> {
        let (yes, no) = (self.body(yes), self.body(no));
        self.push(Op::If { test, yes, no })
    }

    /// Appends a copy of the statements of `body`, applied to `args`, and gives its results.
    pub fn inline(&mut self, body: &Body, args: &[Atom]) -> Vec<Atom> {
        let mut renaming = Substitution::default();
        renaming.bind_all(&self.vars, &body.params, args);
        for stmt in &body.stmts {
            let copy = renaming.duplicate(&mut self.vars, stmt);
            self.append(copy);
        }
        body.results.iter().map(|&result| renaming.atom(result)).collect()
    }
}
