//! The graph of a program's kernels and of the buffers between them.
//!
//! It comes from ImpCode, so its kernels are those that run and that a profile names. Host code is
//! walked once, with each variable standing for the blocks that it may point to or the buffers that
//! it was computed from. A block that is written again after it was read becomes a new buffer. So
//! the graph has no cycle, and shows one iteration of each loop.

use std::collections::BTreeSet;

use kenaz_imp::{
    Block, Callee, DeviceOp, Expr, Function, Instr, Kernel, Part, Program, Query, Slot, Type, Var,
    for_each_stmt,
};
use kenaz_ir::Span;
use rustc_hash::{FxHashMap, FxHashSet};

/// The most blocks or buffers that one variable stands for, which keeps the walk linear.
const MOST_ORIGINS: usize = 16;

/// Tasks in the order of the host code, and buffers.
#[derive(Clone, Debug, Default)]
pub(super) struct Dataflow {
    pub(super) tasks: Vec<Task>,
    pub(super) buffers: Vec<Buffer>,
}

/// A kernel, or a copy or a call that the host makes.
#[derive(Clone, Debug)]
pub(super) struct Task {
    pub(super) name: String,
    pub(super) is_kernel: bool,
    pub(super) span: Span,
    /// The position of each statement in it.
    pub(super) spans: Vec<Span>,
    pub(super) is_in_loop: bool,
    /// Positions in [`Dataflow::buffers`].
    pub(super) reads: BTreeSet<usize>,
    /// The buffers that reach it as scalars, through the host.
    pub(super) scalars: BTreeSet<usize>,
    pub(super) writes: BTreeSet<usize>,
}

/// What a block holds for a while.
#[derive(Clone, Debug)]
pub(super) struct Buffer {
    pub(super) slot: Slot,
    pub(super) span: Span,
    /// Such as "argument 0" and "result 1".
    pub(super) roles: Vec<String>,
    /// Whether anything uses it but the tasks that write it.
    pub(super) is_used: bool,
    /// Whether it starts with contents.
    is_given: bool,
}

impl Dataflow {
    pub(super) fn of(program: &Program) -> Self {
        let mut graph = Self::default();
        for (position, function) in program.functions.iter().enumerate() {
            let is_entry = position + 1 == program.functions.len();
            let (blocks, origins, named) = Default::default();
            let cells = cell_blocks(function);
            let mut walk = Walk { program, graph: &mut graph, blocks, origins, cells, named, loops: 0 };
            walk.function(function, &if is_entry { String::new() } else { format!(" of {}", function.name) });
        }
        graph
    }

    pub(super) fn kernel_count(&self) -> usize {
        let kernels = self.tasks.iter().filter(|task| task.is_kernel);
        kernels.map(|task| &task.name).collect::<FxHashSet<_>>().len()
    }
}

/// Memory as code names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Var(Var),
    /// One scalar of one of the [`cell_blocks`].
    Cell(Var, i128),
    Data(usize),
}

/// The places that some code reads and writes.
#[derive(Default)]
struct Accesses {
    reads: Vec<Place>,
    writes: Vec<Place>,
}

struct Walk<'w, 'a> {
    program: &'w Program<'a>,
    graph: &'w mut Dataflow,
    /// The present buffer of each block.
    blocks: Vec<usize>,
    /// Blocks for an address, and buffers for a scalar.
    origins: FxHashMap<Var, BTreeSet<usize>>,
    cells: FxHashSet<Var>,
    /// The blocks of cells and constants.
    named: FxHashMap<Place, usize>,
    loops: usize,
}

impl<'a> Walk<'_, 'a> {
    fn function(&mut self, function: &Function<'a>, owner: &str) {
        for (position, slot, param) in by_slot(function.param_slots, function.params) {
            if slot.rank > 0 {
                let block = self.new_block(slot, Span::UNKNOWN, Some(format!("argument {position}{owner}")));
                self.origins.insert(param, [block].into());
            }
        }
        self.block(function.body);
        for (position, slot, result) in by_slot(function.result_slots, function.results) {
            let origins = self.origins_of(result);
            for buffer in origins.into_iter().map(|id| if slot.rank > 0 { self.blocks[id] } else { id }) {
                self.graph.buffers[buffer].roles.push(format!("result {position}{owner}"));
                self.graph.buffers[buffer].is_used = true;
            }
        }
    }

    fn block(&mut self, block: Block<'a>) {
        for stmt in block {
            let span = stmt.span;
            match stmt.instr {
                Instr::Let(var, value) | Instr::Declare(var, value) => self.set(var, value, false),
                Instr::Assign(var, value) => self.set(var, value, true),
                Instr::Allocate { memory, shape, .. } => self.allocate(memory, shape.len(), span),
                Instr::Scratch(memory, _) => self.allocate(memory, 1, span),
                Instr::Call { callee, args, results } => self.call(callee, args, results, span),
                Instr::Copy { .. } => _ = self.task("copy", span, &self.accesses(std::slice::from_ref(stmt))),
                instr => match instr.kernel() {
                    Some(kernel) => self.kernel(kernel, span),
                    None => self.control(instr),
                },
            }
        }
    }

    fn control(&mut self, instr: Instr<'a>) {
        if let Instr::While { state, .. } = instr {
            state.iter().for_each(|&(var, first)| self.set(var, first, false));
        }
        let repeats = usize::from(matches!(instr, Instr::For { .. } | Instr::While { .. }));
        self.loops += repeats;
        instr.for_each_part(|part| match part {
            Part::Block(nested) => self.block(nested),
            Part::Expr(value) => _ = self.origins_of(value),
            Part::Declares(_) | Part::Assigns(_) => {}
        });
        self.loops -= repeats;
    }

    /// An assignment may not run, so it adds to what the variable stood for. Null takes all away.
    fn set(&mut self, var: Var, value: Expr<'a>, adds: bool) {
        let mut origins = self.origins_of(value);
        if adds && !matches!(value, Expr::Null(_)) {
            origins.extend(self.origins.remove(&var).into_iter().flatten());
        }
        self.origins.insert(var, origins.into_iter().rev().take(MOST_ORIGINS).collect());
    }

    fn origins_of(&mut self, value: Expr<'a>) -> BTreeSet<usize> {
        match value {
            Expr::Var(var) | Expr::Offset(var, _) => self.origins.get(&var).cloned().unwrap_or_default(),
            Expr::Data(position, _) => self.blocks_at(Place::Data(position)),
            Expr::Load(memory, &index) => self.read(self.element(memory, index)),
            Expr::Op(_, _, operands) => {
                operands.iter().flat_map(|&operand| self.origins_of(operand)).collect()
            }
            _ => BTreeSet::new(),
        }
    }

    fn element(&self, memory: Var, index: Expr) -> Place {
        let cell = index.as_int().filter(|_| self.cells.contains(&memory));
        cell.map_or(Place::Var(memory), |index| Place::Cell(memory, index))
    }

    fn blocks_at(&mut self, place: Place) -> BTreeSet<usize> {
        let (slot, role) = match place {
            Place::Var(var) => return self.origins.get(&var).cloned().unwrap_or_default(),
            Place::Cell(var, _) => (Slot { prim: var.ty.prim(), rank: 0 }, None),
            Place::Data(position) => {
                let array = &self.program.constants[position];
                (Slot { prim: array.prim(), rank: array.shape().len() }, Some("constant".to_owned()))
            }
        };
        let block =
            self.named.get(&place).copied().unwrap_or_else(|| self.new_block(slot, Span::UNKNOWN, role));
        self.named.insert(place, block);
        [block].into()
    }

    /// The buffers with contents that a read of `place` may see.
    fn read(&mut self, place: Place) -> BTreeSet<usize> {
        let buffers = self.blocks_at(place).into_iter().map(|block| self.blocks[block]);
        let filled: BTreeSet<_> = buffers.filter(|&buffer| self.graph.buffers[buffer].is_given).collect();
        filled.iter().for_each(|&buffer| self.graph.buffers[buffer].is_used = true);
        filled
    }

    fn allocate(&mut self, memory: Var, rank: usize, span: Span) {
        let block = self.new_block(Slot { prim: memory.ty.prim(), rank }, span, None);
        self.origins.insert(memory, [block].into());
    }

    /// A block with a role has contents.
    fn new_block(&mut self, slot: Slot, span: Span, role: Option<String>) -> usize {
        let (is_given, roles) = (role.is_some(), role.into_iter().collect());
        self.graph.buffers.push(Buffer { slot, span, roles, is_used: false, is_given });
        self.blocks.push(self.graph.buffers.len() - 1);
        self.blocks.len() - 1
    }

    fn kernel(&mut self, kernel: &Kernel<'a>, span: Span) {
        let scalars = kernel.uses.iter().filter(|var| matches!(var.ty, Type::Scalar(_)));
        let scalars = scalars.flat_map(|&var| self.origins_of(var.into())).collect();
        let task = self.task(kernel.name, span, &self.accesses(kernel.body));
        (task.is_kernel, task.scalars) = (true, scalars);
        let mut seen = FxHashSet::from_iter([span]);
        for_each_stmt(kernel.body, &mut |stmt| {
            task.spans.extend(seen.insert(stmt.span).then_some(stmt.span))
        });
    }

    fn call(&mut self, callee: Callee, args: &[Expr<'a>], results: &[Var], span: Span) {
        let (name, slots) = match callee {
            Callee::Defined(at) => (self.program.functions[at].name, self.program.functions[at].result_slots),
            Callee::Foreign(at) => (&*self.program.foreign[at].name, &*self.program.foreign[at].result_slots),
        };
        let mut accesses =
            Accesses { reads: args.iter().flat_map(|&arg| roots(arg)).collect(), writes: Vec::new() };
        for (_, slot, result) in by_slot(slots, results).filter(|(_, slot, _)| slot.rank > 0) {
            self.allocate(result, slot.rank, span);
            accesses.writes.push(Place::Var(result));
        }
        self.task(&format!("call {name}"), span, &accesses);
    }

    fn task(&mut self, name: &str, span: Span, accesses: &Accesses) -> &mut Task {
        let reads = accesses.reads.iter().flat_map(|&place| self.read(place)).collect();
        let written: BTreeSet<_> = accesses.writes.iter().flat_map(|&place| self.blocks_at(place)).collect();
        let writes = written.into_iter().map(|block| self.write(block, span)).collect();
        let (name, spans, is_in_loop) = (name.to_owned(), vec![span], self.loops > 0);
        let task =
            Task { name, is_kernel: false, span, spans, is_in_loop, reads, scalars: BTreeSet::new(), writes };
        self.graph.tasks.push_mut(task)
    }

    /// The buffer that a write to a block goes to.
    fn write(&mut self, block: usize, span: Span) -> usize {
        let buffers = &mut self.graph.buffers;
        let old = &buffers[self.blocks[block]];
        if old.is_used || !old.roles.is_empty() {
            buffers.push(Buffer { span, roles: Vec::new(), is_used: false, ..*old });
            self.blocks[block] = buffers.len() - 1;
        }
        let buffer = &mut buffers[self.blocks[block]];
        buffer.is_given = true;
        if buffer.span == Span::UNKNOWN {
            buffer.span = span;
        }
        self.blocks[block]
    }

    /// What a block of kernel code does to the host's memory.
    fn accesses(&self, body: Block<'a>) -> Accesses {
        let (mut direct, mut aliases) = (Accesses::default(), FxHashMap::<Var, Vec<Place>>::default());
        for_each_stmt(body, &mut |stmt| {
            let mut alias = |var: Var, value| aliases.entry(var).or_default().extend(roots(value));
            match stmt.instr {
                Instr::Let(var, value) | Instr::Declare(var, value) | Instr::Assign(var, value) => {
                    alias(var, value)
                }
                Instr::While { state, .. } => state.iter().for_each(|&(var, first)| alias(var, first)),
                Instr::Store { memory, index, .. } => direct.writes.push(self.element(memory, index)),
                Instr::Compress { memory, .. } => direct.writes.push(Place::Var(memory)),
                Instr::Device(&DeviceOp::Atomic { memory, .. }) => {
                    direct.reads.push(Place::Var(memory));
                    direct.writes.push(Place::Var(memory));
                }
                Instr::Copy { to, from, .. } => {
                    direct.reads.extend(roots(from));
                    direct.writes.extend(roots(to));
                }
                Instr::Call { args, .. } => direct.reads.extend(args.iter().flat_map(|&arg| roots(arg))),
                _ => {}
            }
            stmt.instr.for_each_node(|node| {
                if let Expr::Load(memory, &index) = node {
                    direct.reads.push(self.element(memory, index));
                }
            });
        });
        let resolve = |mut pending: Vec<Place>| {
            let (mut seen, mut places) = (FxHashSet::default(), Vec::new());
            while let Some(place) = pending.pop() {
                match place {
                    _ if !seen.insert(place) => {}
                    Place::Var(var) if aliases.contains_key(&var) => pending.extend(&aliases[&var]),
                    _ => places.push(place),
                }
            }
            places
        };
        Accesses { reads: resolve(direct.reads), writes: resolve(direct.writes) }
    }
}

/// The memory that an address points into. A scalar has none.
fn roots(address: Expr) -> Option<Place> {
    match address {
        Expr::Var(var @ Var { ty: Type::Memory(_), .. }) | Expr::Offset(var, _) => Some(Place::Var(var)),
        Expr::Data(position, _) => Some(Place::Data(position)),
        _ => None,
    }
}

/// The variables that a function uses only at constant indices, and that point to a block of its
/// own. A device keeps unrelated scalars in one such block.
fn cell_blocks(function: &Function) -> FxHashSet<Var> {
    let (mut own, mut other_uses) = (FxHashSet::default(), FxHashMap::<Var, isize>::default());
    let mut count = |var, uses| *other_uses.entry(var).or_default() += uses;
    function.results.iter().for_each(|result| result.for_each_node(&mut |node| count_use(node, &mut count)));
    for_each_stmt(function.body, &mut |stmt| {
        match stmt.instr {
            Instr::Allocate { memory, shape: [Expr::Const(_)], .. } | Instr::Scratch(memory, _) => {
                own.insert(memory);
            }
            Instr::Let(var, Expr::Var(block)) if own.contains(&block) => _ = own.insert(var),
            Instr::Store { memory, index: Expr::Const(_), .. } | Instr::Free(Expr::Var(memory)) => {
                count(memory, -1)
            }
            _ => {}
        }
        stmt.instr.for_each_node(|node| count_use(node, &mut count));
    });
    own.retain(|var| other_uses.get(var) == Some(&0));
    own
}

fn count_use(node: Expr, count: &mut impl FnMut(Var, isize)) {
    match node {
        Expr::Var(var) => count(var, 1),
        Expr::Load(var, Expr::Const(_)) | Expr::Query(Query::Address(var)) => count(var, -1),
        _ => {}
    }
}

/// Each slot, with its position and the first of the words that it is flattened to.
fn by_slot<T: Copy>(slots: &[Slot], words: &[T]) -> impl Iterator<Item = (usize, Slot, T)> {
    slots.iter().enumerate().scan(0, |next, (position, &slot)| {
        let first = words[std::mem::replace(next, *next + 1 + slot.rank)];
        Some((position, slot, first))
    })
}
