//! Liveness as reachability in a graph of needs. It takes linear time however deeply loops nest,
//! and state that only feeds itself is dead.

use kenaz_ir::{
    Atom, Body, Conflict, Fault, Function, Map, Monoid, Op, Part, Program, Scatter, SegKind, SegOp, Stmt,
    Type, VarId, Vars,
};

/// What must stay of a program.
pub(super) struct Liveness {
    reached: Vec<bool>,
    first_function: usize,
}

impl Liveness {
    pub(super) fn of(program: &Program) -> Self {
        let first_function = program.vars.len();
        let mut graph = Graph {
            vars: &program.vars,
            functions: &program.functions,
            last_edge: vec![NONE; first_function + program.functions.len()],
            edges: Vec::new(),
            choices: Vec::new(),
            observable: Vec::new(),
        };
        for (position, function) in program.functions.iter().enumerate() {
            let node = Node(first_function + position);
            let observable = graph.body(node, &function.body);
            graph.needs_all(node, &function.body.results);
            graph.observable.push(observable);
        }
        Self { reached: graph.reach(Node(first_function + program.functions.len() - 1)), first_function }
    }

    pub(super) fn var(&self, var: VarId) -> bool {
        self.reached[var.index()]
    }

    pub(super) fn function(&self, position: usize) -> bool {
        self.reached[self.first_function + position]
    }
}

/// The variables come first, then the functions, then the statements.
#[derive(Clone, Copy)]
struct Node(usize);

impl From<VarId> for Node {
    fn from(var: VarId) -> Self {
        Self(var.index())
    }
}

const NONE: usize = usize::MAX;

struct Graph<'p> {
    vars: &'p Vars,
    functions: &'p [Function],
    /// For each node, the head of its list in `edges`.
    last_edge: Vec<usize>,
    /// What is needed, and the rest of the list.
    edges: Vec<(Node, usize)>,
    /// Statements that need at least one of some results, whichever it is.
    choices: Vec<(Node, &'p [VarId])>,
    /// For each function so far, whether a call of it must run.
    observable: Vec<bool>,
}

impl<'p> Graph<'p> {
    fn reach(&self, root: Node) -> Vec<bool> {
        let mut reached = vec![false; self.last_edge.len()];
        self.flood(root, &mut reached);
        let mut grew = true;
        while std::mem::take(&mut grew) {
            // Users come before what they use, so a second sweep seldom finds anything.
            for &(stmt, parts) in self.choices.iter().rev() {
                if reached[stmt.0] && !parts.iter().any(|part| reached[part.index()]) {
                    self.flood(parts[0].into(), &mut reached);
                    grew = true;
                }
            }
        }
        reached
    }

    fn flood(&self, start: Node, reached: &mut [bool]) {
        let mut pending = vec![start];
        while let Some(Node(node)) = pending.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                let mut next = self.last_edge[node];
                while let Some(&(needed, rest)) = self.edges.get(next) {
                    pending.push(needed);
                    next = rest;
                }
            }
        }
    }

    fn edge(&mut self, from: impl Into<Node>, to: impl Into<Node>) {
        let rest = std::mem::replace(&mut self.last_edge[from.into().0], self.edges.len());
        self.edges.push((to.into(), rest));
    }

    fn needs(&mut self, from: impl Into<Node>, operand: impl Into<Atom>) {
        if let Atom::Var(var) = operand.into() {
            self.edge(from, var);
        }
    }

    fn needs_all(&mut self, from: impl Into<Node> + Copy, operands: &[impl Into<Atom> + Copy]) {
        operands.iter().for_each(|&operand| self.needs(from, operand));
    }

    /// Each of `users` needs the operand at its own position.
    fn pairwise(&mut self, users: &[VarId], operands: &[impl Into<Atom> + Copy]) {
        users.iter().zip(operands).for_each(|(&user, &operand)| self.needs(user, operand));
    }

    /// Variables at the same position stay or go together.
    fn tie(&mut self, these: &[VarId], those: &[VarId]) {
        self.pairwise(these, those);
        self.pairwise(those, these);
    }

    /// An array needs the sizes in its type, and a size that it binds needs the array.
    fn sizes(&mut self, binders: &[VarId]) {
        for &binder in binders {
            for size in self.vars[binder].shape.iter().filter_map(|size| size.as_var()) {
                self.edge(binder, size);
                if self.vars.binder(size) == Some(binder) {
                    self.edge(size, binder);
                }
            }
        }
    }

    /// Gives whether the body is observable.
    fn body(&mut self, owner: Node, body: &'p Body) -> bool {
        self.sizes(&body.params);
        let mut any_observable = false;
        for stmt in &body.stmts {
            let node = Node(self.last_edge.len());
            self.last_edge.push(NONE);
            let mut observable = match &stmt.op {
                Op::Print { .. } => true,
                Op::Check(check) => matches!(check.fault, Fault::Assertion(_)),
                Op::Call { function, .. } => self.observable[function.0],
                _ => false,
            };
            stmt.op.for_each_body(|nested| observable |= self.body(node, nested));
            if observable || matches!(stmt.op, Op::Check(_)) {
                self.edge(owner, node);
            }
            any_observable |= observable;
            stmt.results.iter().for_each(|&result| self.edge(result, node));
            self.sizes(&stmt.results);
            self.stmt(node, stmt);
        }
        any_observable
    }

    fn stmt(&mut self, node: Node, stmt: &'p Stmt) {
        let results = &stmt.results[..];
        match &stmt.op {
            Op::Map(Map { space, elements, body }) => {
                self.needs_all(node, space);
                self.stores(results, &body.results, elements);
            }
            Op::Reduce { inputs, monoid } => {
                self.fold(node, results, monoid);
                self.pairwise(results, inputs);
            }
            Op::ReduceSegments { inputs, offsets, count, monoid } => {
                self.needs_all(node, &[(*offsets).into(), *count]);
                self.fold(node, results, monoid);
                self.pairwise(results, inputs);
            }
            Op::Scan { inputs, monoid, .. } => {
                let (totals, arrays) = results.split_at(inputs.len());
                self.fold(node, totals, monoid);
                self.pairwise(totals, inputs);
                self.pairwise(arrays, totals);
                // The results take their length from the first input.
                for (&total, &input) in totals.iter().zip(inputs) {
                    if self.vars[input].shape[0] != self.vars[inputs[0]].shape[0] {
                        self.edge(total, totals[0]);
                    }
                }
            }
            Op::Filter { keep, inputs } => {
                self.needs_all(node, &[*keep, results[0]]);
                self.pairwise(&results[1..], inputs);
            }
            Op::Scatter { target, indices, values } => {
                self.needs_all(node, indices);
                self.scatter(node, results, target);
                self.pairwise(results, values);
            }
            Op::Seg(seg) => self.seg(node, results, seg),
            Op::If { test, yes, no } => {
                self.needs(node, *test);
                self.pairwise(results, &yes.results);
                self.pairwise(results, &no.results);
            }
            Op::For { count, init, step } => {
                self.needs(node, *count);
                self.tie(results, &step.params[1..]);
                self.pairwise(results, init);
                self.pairwise(results, &step.results);
            }
            Op::While { init, test, step } => {
                self.needs_all(node, &test.results);
                self.tie(results, &test.params);
                self.tie(results, &step.params);
                self.pairwise(results, init);
                self.pairwise(results, &step.results);
            }
            Op::Call { function, args } => {
                self.edge(node, Node(self.vars.len() + function.0));
                self.needs_all(node, args);
                self.needs_all(node, results);
            }
            op => op.for_each_part(|part| match part {
                Part::Atom(&atom) => self.needs(node, atom),
                Part::Array(&array) => self.needs(node, array),
                Part::Body(_) => unreachable!("each operation with a body has its own case"),
            }),
        }
    }

    fn seg(&mut self, node: Node, results: &'p [VarId], SegOp { space, elements, body, kind }: &SegOp) {
        self.needs_all(node, space);
        // For each result of the body, the variable that receives it.
        let mut receivers = results;
        let mut first = 0;
        match kind {
            SegKind::Map(_) => {}
            SegKind::Red(monoids) => {
                let mut rest = results;
                for monoid in monoids {
                    let parts;
                    (parts, rest) = rest.split_at(monoid.neutral.len());
                    let mut stmts = monoid.combine.stmts.iter();
                    if stmts.any(|stmt| stmt.op.is_observable(self.functions)) {
                        self.choices.push((node, parts));
                    }
                    self.monoid(parts, monoid);
                }
            }
            SegKind::RedSegments { offsets, count, monoid } => {
                self.needs_all(node, &[(*offsets).into(), *count]);
                self.fold(node, results, monoid);
            }
            SegKind::Scan { monoid, after, outputs, .. } => {
                let (totals, arrays) = results.split_at(monoid.neutral.len());
                self.fold(node, totals, monoid);
                self.tie(totals, &after.params[1..]);
                self.stores(arrays, &after.results, outputs);
                receivers = &after.params[1..];
            }
            SegKind::Filter => self.needs(node, results[0]),
            SegKind::Hist(target) => {
                first = target.depth;
                self.needs_all(node, &body.results[..first]);
                self.scatter(node, results, target);
            }
        }
        self.stores(receivers, &body.results[first..], &elements[first..]);
    }

    fn stores(&mut self, receivers: &[VarId], values: &[Atom], elements: &[Type]) {
        self.pairwise(receivers, values);
        for (&receiver, element) in receivers.iter().zip(elements) {
            self.needs_all(receiver, &element.shape);
        }
    }

    /// The monoid of an operation that cannot do without one.
    fn fold(&mut self, node: Node, parts: &'p [VarId], monoid: &Monoid) {
        self.choices.push((node, parts));
        self.monoid(parts, monoid);
    }

    fn monoid(&mut self, parts: &[VarId], Monoid { neutral, combine, .. }: &Monoid) {
        combine.params.chunks(parts.len()).for_each(|operand| self.tie(parts, operand));
        self.pairwise(parts, neutral);
        self.pairwise(parts, &combine.results);
    }

    fn scatter(&mut self, node: Node, results: &'p [VarId], target: &Scatter) {
        self.choices.push((node, results));
        self.pairwise(results, &target.dests);
        if let Conflict::Combine(monoid) = &target.conflict {
            self.monoid(results, monoid);
        }
    }
}
