//! Building ImpCode.

mod device;

use std::cell::{Cell, RefCell};

use bumpalo::Bump;
use kenaz_ir::{ArrayValue, Fault, Prim, Scalar, ScalarOp, Span};

use crate::{
    Block, Contents, Expr, ForeignFunction, Function, Group, Instr, Kernel, LaneOp, NamedSize, Program, Site,
    SiteId, Stmt, StoreHint, Type, Var,
};

/// Makes expressions, and appends statements to the innermost open block. Every method takes
/// `&self`, so that calls nest.
#[derive(Debug)]
pub struct Builder<'a> {
    arena: &'a Bump,
    open: RefCell<Vec<Vec<Stmt<'a>>>>,
    constants: RefCell<Vec<ArrayValue>>,
    sites: RefCell<Vec<Site>>,
    sizes: RefCell<Vec<NamedSize>>,
    var_count: Cell<u32>,
    span: Cell<Span>,
}

macro_rules! binary_operations {
    ($($name:ident $op:ident),+) => {$(
        #[doc = concat!("[`ScalarOp::", stringify!($op), "`] of two values.")]
        pub fn $name(&self, a: impl Into<Expr<'a>>, b: impl Into<Expr<'a>>) -> Expr<'a> {
            self.op(ScalarOp::$op, &[a.into(), b.into()])
        }
    )+};
}

impl<'a> Builder<'a> {
    /// A builder for a new program.
    pub fn new(arena: &'a Bump) -> Self {
        Self {
            arena,
            open: RefCell::default(),
            constants: RefCell::default(),
            sites: RefCell::default(),
            sizes: RefCell::default(),
            var_count: Cell::new(0),
            span: Cell::default(),
        }
    }

    /// A builder that adds to the variables and sites of `program`, for a pass that rewrites it.
    pub fn resume(arena: &'a Bump, program: &Program<'a>) -> Self {
        Self {
            constants: RefCell::new(program.constants.clone()),
            sites: RefCell::new(program.sites.clone()),
            sizes: RefCell::new(program.sizes.clone()),
            var_count: Cell::new(program.var_count),
            ..Self::new(arena)
        }
    }

    /// The program of these functions, the last of which is the entry point.
    pub fn finish(self, functions: Vec<Function<'a>>, foreign: Vec<ForeignFunction>) -> Program<'a> {
        let (constants, sites) = (self.constants.into_inner(), self.sites.into_inner());
        Program {
            functions,
            foreign,
            constants,
            sites,
            sizes: self.sizes.into_inner(),
            var_count: self.var_count.get(),
        }
    }

    /// The arena that holds the nodes.
    pub fn arena(&self) -> &'a Bump {
        self.arena
    }

    /// Copies a list into the arena.
    pub fn slice<T: Copy>(&self, items: &[T]) -> &'a [T] {
        self.arena.alloc_slice_copy(items)
    }

    /// The position that new statements get.
    pub fn span(&self) -> Span {
        self.span.get()
    }

    /// Sets the position that new statements get.
    pub fn set_span(&self, span: Span) {
        self.span.set(span);
    }

    /// A new variable, which no statement declares yet.
    pub fn var(&self, ty: Type) -> Var {
        Var { id: self.var_count.replace(self.var_count.get() + 1), ty }
    }

    /// The number of variables so far. Each later one has an id at least as high.
    pub fn var_count(&self) -> u32 {
        self.var_count.get()
    }

    /// The address of a constant array. Equal arrays are embedded once.
    pub fn data(&self, array: &ArrayValue) -> Expr<'a> {
        let mut constants = self.constants.borrow_mut();
        let position = constants.iter().position(|known| known == array).unwrap_or_else(|| {
            constants.push(array.clone());
            constants.len() - 1
        });
        Expr::Data(position, array.prim())
    }

    /// Records a place that fails or prints.
    pub fn site(&self, site: Site) -> SiteId {
        let mut sites = self.sites.borrow_mut();
        sites.push(site);
        SiteId(sites.len() - 1)
    }

    /// An operation on scalars. It folds constants, and the identities of index arithmetic.
    ///
    /// # Panics
    /// If the operation does not take these types.
    pub fn op(&self, op: ScalarOp, operands: &[Expr<'a>]) -> Expr<'a> {
        let prims: Vec<_> = operands.iter().map(|operand| operand.ty().prim()).collect();
        let prim = op.result(&prims).unwrap_or_else(|| panic!("`{}` does not take {prims:?}", op.name()));
        fold(op, operands).unwrap_or_else(|| Expr::Op(op, Type::Scalar(prim), self.slice(operands)))
    }

    binary_operations!(add Add, sub Sub, mul Mul, div Div, rem Rem, min Min, max Max, and And, or Or, eq Eq, lt Lt, le Le);

    /// The complement of a `bool` or an integer.
    pub fn not(&self, a: impl Into<Expr<'a>>) -> Expr<'a> {
        self.op(ScalarOp::Not, &[a.into()])
    }

    /// `a / b` rounded up, for `i64` values where `a` is not negative and `b` is positive.
    pub fn div_ceil(&self, a: impl Into<Expr<'a>>, b: impl Into<Expr<'a>>) -> Expr<'a> {
        let (a, b) = (a.into(), b.into());
        self.add(self.div(a, b), self.cast(self.lt(0, self.rem(a, b)), Prim::I64))
    }

    /// The product of `i64` values, which is 1 if there are none.
    pub fn product(&self, factors: &[Expr<'a>]) -> Expr<'a> {
        factors.iter().fold(1.into(), |product, &factor| self.mul(product, factor))
    }

    /// Whether all of some `bool` values hold. Each is evaluated.
    pub fn all(&self, tests: impl IntoIterator<Item = Expr<'a>>) -> Expr<'a> {
        tests.into_iter().reduce(|all, test| self.and(all, test)).unwrap_or(Scalar::from(true).into())
    }

    /// Rust's `as`.
    pub fn cast(&self, a: impl Into<Expr<'a>>, to: Prim) -> Expr<'a> {
        self.op(ScalarOp::Cast(to), &[a.into()])
    }

    /// One of two values, both of which are evaluated.
    pub fn select(&self, test: Expr<'a>, yes: impl Into<Expr<'a>>, no: impl Into<Expr<'a>>) -> Expr<'a> {
        self.op(ScalarOp::Select, &[test, yes.into(), no.into()])
    }

    /// The scalar at an index from an address.
    pub fn load(&self, memory: Var, index: impl Into<Expr<'a>>) -> Expr<'a> {
        Expr::Load(memory, self.arena.alloc(index.into()))
    }

    /// The address at an index from another.
    pub fn offset(&self, memory: Var, index: impl Into<Expr<'a>>) -> Expr<'a> {
        let index = index.into();
        if index.as_int() == Some(0) { memory.into() } else { Expr::Offset(memory, self.arena.alloc(index)) }
    }

    /// An operation across lanes.
    pub fn across_lanes(&self, op: LaneOp<'a>, operands: &[Expr<'a>]) -> Expr<'a> {
        let ty = if op == LaneOp::Count { Type::Scalar(Prim::I64) } else { operands[0].ty() };
        Expr::Lane(op, ty, self.slice(operands))
    }

    /// Appends a statement.
    ///
    /// # Panics
    /// If no block is open.
    pub fn emit(&self, instr: Instr<'a>) {
        self.open.borrow_mut().last_mut().expect("a block is open").push(Stmt { instr, span: self.span() });
    }

    /// Appends the statements of a finished block.
    ///
    /// # Panics
    /// If no block is open.
    pub fn splice(&self, block: Block<'a>) {
        self.open.borrow_mut().last_mut().expect("a block is open").extend(block);
    }

    /// The block of the statements that `fill` emits, and what it returns.
    pub fn block_with<R>(&self, fill: impl FnOnce() -> R) -> (Block<'a>, R) {
        let span = self.open_block();
        let result = fill();
        (self.close_block(span), result)
    }

    /// Starts a block, and gives the position to restore at its end.
    pub(crate) fn open_block(&self) -> Span {
        self.open.borrow_mut().push(Vec::new());
        self.span()
    }

    pub(crate) fn close_block(&self, span: Span) -> Block<'a> {
        self.set_span(span);
        self.slice(&self.open.borrow_mut().pop().expect("the block is still open"))
    }

    /// The block of the statements that `fill` emits.
    pub fn block(&self, fill: impl FnOnce()) -> Block<'a> {
        self.block_with(fill).0
    }

    /// Computes a value now, and gives an expression that is free to mention again.
    pub fn bind(&self, value: impl Into<Expr<'a>>) -> Expr<'a> {
        let value = value.into();
        if matches!(value, Expr::Const(_)) { value } else { self.name(value).into() }
    }

    /// Declares a variable that never changes.
    pub fn name(&self, value: Expr<'a>) -> Var {
        let var = self.var(value.ty());
        self.emit(Instr::Let(var, value));
        var
    }

    /// Declares a variable that may be assigned.
    pub fn declare(&self, first: impl Into<Expr<'a>>) -> Var {
        let first = first.into();
        let var = self.var(first.ty());
        self.emit(Instr::Declare(var, first));
        var
    }

    /// Changes a variable.
    ///
    /// # Panics
    /// If the value has another type, or no block is open.
    pub fn assign(&self, var: Var, value: impl Into<Expr<'a>>) {
        let value = value.into();
        assert_eq!(var.ty, value.ty(), "an assignment keeps the variable's type");
        self.emit(Instr::Assign(var, value));
    }

    /// Writes a scalar through the cache.
    pub fn store(&self, memory: Var, index: impl Into<Expr<'a>>, value: impl Into<Expr<'a>>) {
        self.emit(Instr::Store { memory, index: index.into(), value: value.into(), hint: StoreHint::Cached });
    }

    /// Declares a small block that lasts until the end of the enclosing block.
    pub fn scratch(&self, prim: Prim, count: u32) -> Var {
        let memory = self.var(Type::Memory(prim));
        self.emit(Instr::Scratch(memory, count));
        memory
    }

    /// Declares a new block. See [`Instr::Allocate`].
    pub fn allocate(&self, prim: Prim, shape: &[Expr<'a>], contents: Contents, result: Option<usize>) -> Var {
        let memory = self.var(Type::Memory(prim));
        let site = self.site(Site::Allocate(self.span()));
        self.emit(Instr::Allocate { memory, shape: self.slice(shape), contents, result, site });
        memory
    }

    /// Fails unless `holds` is true.
    pub fn check(&self, holds: Expr<'a>, fault: Fault, values: &[Expr<'a>]) {
        self.when(self.not(holds), || {
            let prims = values.iter().map(|value| value.ty().prim()).collect();
            let site = self.site(Site::Fail { fault, values: prims, span: self.span() });
            self.emit(Instr::Fail(site, self.slice(values)));
        });
    }

    /// Appends a branch, or just one side of it if `test` is a constant.
    pub fn branch(&self, test: Expr<'a>, yes: impl FnOnce(), no: impl FnOnce()) {
        match test.as_int() {
            Some(0) => no(),
            Some(_) => yes(),
            None => self.emit(Instr::If { test, yes: self.block(yes), no: self.block(no) }),
        }
    }

    /// Appends a branch with one side.
    pub fn when(&self, test: Expr<'a>, yes: impl FnOnce()) {
        self.branch(test, yes, || ());
    }

    /// Appends a counted loop, whose body `fill` builds from the index.
    pub fn repeat(
        &self,
        start: impl Into<Expr<'a>>,
        end: impl Into<Expr<'a>>,
        step: i64,
        fill: impl FnOnce(Expr<'a>),
    ) {
        let index = self.var(Type::Scalar(Prim::I64));
        let body = self.block(|| fill(index.into()));
        self.emit(Instr::For { index, start: start.into(), end: end.into(), step, body });
    }

    /// Appends an [`Instr::While`]. Both closures get the state, and `head` gives the test.
    pub fn repeat_while(
        &self,
        first: &[Expr<'a>],
        head: impl FnOnce(&[Var]) -> Expr<'a>,
        body: impl FnOnce(&[Var]),
    ) {
        let vars: Vec<_> = first.iter().map(|value| self.var(value.ty())).collect();
        let state: Vec<_> = vars.iter().copied().zip(first.iter().copied()).collect();
        let (head, test) = self.block_with(|| head(&vars));
        self.emit(Instr::While { state: self.slice(&state), head, test, body: self.block(|| body(&vars)) });
    }

    /// Appends an [`Instr::Lanes`], whose body `fill` builds from the lane's number.
    pub fn lanes(&self, count: u16, fill: impl FnOnce(Expr<'a>)) {
        let lane = self.var(Type::Scalar(Prim::I64));
        let body = self.block(|| fill(lane.into()));
        self.emit(Instr::Lanes { lane, count, body });
    }

    /// A map kernel, whose uses are the free variables of its body.
    pub fn kernel(&self, name: &str, thread: Var, body: Block<'a>) -> &'a Kernel<'a> {
        self.grouped_kernel(name, thread, None, body)
    }

    /// A kernel of either kind, whose uses are the free variables of its body.
    pub fn grouped_kernel(
        &self,
        name: &str,
        thread: Var,
        group: Option<Group<'a>>,
        body: Block<'a>,
    ) -> &'a Kernel<'a> {
        let kernel = Kernel { name: self.arena.alloc_str(name), thread, uses: &[], group, body };
        self.arena.alloc(Kernel { uses: self.slice(&kernel.free_vars()), ..kernel })
    }
}

fn fold<'a>(op: ScalarOp, operands: &[Expr<'a>]) -> Option<Expr<'a>> {
    use ScalarOp::*;
    if let Some(constants) = operands.iter().map(|operand| operand.as_const()).collect::<Option<Vec<_>>>() {
        return op.eval(&constants).map(Expr::Const);
    }
    let is = |operand: Expr, value| operand.as_int() == Some(value);
    match (op, operands) {
        (Add | Sub | Or | Shl | Shr, &[a, b]) if is(b, 0) => Some(a),
        (Add | Or, &[a, b]) if is(a, 0) => Some(b),
        (Mul | Div, &[a, b]) if is(b, 1) => Some(a),
        (Mul, &[a, b]) if is(a, 1) => Some(b),
        (Mul | And, &[a, b]) if is(a, 0) || is(b, 0) => Some(Scalar::zero(a.ty().prim()).into()),
        (Cast(to) | Bitcast(to), &[a]) if a.ty().prim() == to => Some(a),
        (Not, &[Expr::Op(Not, _, &[a])]) => Some(a),
        (Select, &[Expr::Const(test), yes, no]) => Some(if test.bits() != 0 { yes } else { no }),
        _ => None,
    }
}
