//! Programs, functions and kernels.

use indexmap::{IndexMap, IndexSet};
use kenaz_ir::{ArrayValue, Fault, Prim, Span};

use crate::{
    Block, Callee, DeviceQuery, Expr, Group, Instr, LocalMemory, NamedSize, Query, SizeId, Type, Var,
    for_each_stmt, free_vars,
};

/// A whole program.
#[derive(Clone, Debug)]
pub struct Program<'a> {
    /// The last is the entry point. A function calls only earlier ones.
    pub functions: Vec<Function<'a>>,
    /// The functions that the caller supplies.
    pub foreign: Vec<ForeignFunction>,
    /// The arrays that are known when compiling.
    pub constants: Vec<ArrayValue>,
    /// The places that can fail or print.
    pub sites: Vec<Site>,
    /// The numbers that may be tuned.
    pub sizes: Vec<NamedSize>,
    /// Above the id of every variable.
    pub var_count: u32,
}

impl<'a> Program<'a> {
    /// The function that a call of the program runs.
    ///
    /// # Panics
    /// If the program has no function.
    pub fn entry(&self) -> &Function<'a> {
        self.functions.last().expect("a program has an entry point")
    }

    /// The distinct kernels, in order of first mention.
    pub fn kernels(&self) -> Vec<&'a Kernel<'a>> {
        let mut kernels = IndexMap::new();
        for function in &self.functions {
            for_each_stmt(function.body, &mut |stmt| {
                if let Some(kernel) = stmt.instr.kernel() {
                    kernels.entry(kernel.name).or_insert(kernel);
                }
            });
        }
        kernels.into_values().collect()
    }

    /// The positions of the functions that a block calls, directly or not, callees first.
    pub fn callees(&self, block: Block<'a>) -> Vec<usize> {
        let (mut called, mut pending) = (IndexSet::new(), vec![block]);
        while let Some(block) = pending.pop() {
            for_each_stmt(block, &mut |stmt| {
                if let Instr::Call { callee: Callee::Defined(position), .. } = stmt.instr
                    && called.insert(position)
                {
                    pending.push(self.functions[position].body);
                }
            });
        }
        called.sort_unstable();
        called.into_iter().collect()
    }
}

/// A parameter or a result. It is flattened to one scalar, or to the address of a contiguous
/// row-major array followed by its extents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The type of the scalar or of the elements.
    pub prim: Prim,
    /// The number of dimensions, which is 0 for a scalar.
    pub rank: usize,
}

impl Slot {
    /// The types that values are flattened to.
    pub fn flatten(slots: &[Self]) -> impl Iterator<Item = Type> {
        slots.iter().flat_map(|&Self { prim, rank }| {
            let first = if rank == 0 { Type::Scalar(prim) } else { Type::Memory(prim) };
            [first].into_iter().chain(std::iter::repeat_n(Type::Scalar(Prim::I64), rank))
        })
    }
}

/// Host code with a name. Array parameters are lent to it. Each array result is the start of a
/// block of its own, which the caller then owns.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    /// Any text.
    pub name: &'a str,
    /// What it takes.
    pub param_slots: &'a [Slot],
    /// What it gives.
    pub result_slots: &'a [Slot],
    /// The flattened parameters.
    pub params: &'a [Var],
    /// What it does.
    pub body: Block<'a>,
    /// The flattened results, evaluated at the end of `body` and in its scope.
    pub results: &'a [Expr<'a>],
}

/// A function that the caller of a program supplies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignFunction {
    /// What it is found by.
    pub name: String,
    /// What it takes.
    pub param_slots: Vec<Slot>,
    /// What it gives.
    pub result_slots: Vec<Slot>,
}

/// Code that many threads run. On the CPU a thread is a chunk of a loop.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<'a> {
    /// A readable name, unique in the program.
    pub name: &'a str,
    /// The thread's number, an `i64`. The threads of a general kernel are numbered group by group.
    pub thread: Var,
    /// The host's variables that the body reads. It assigns none of them.
    pub uses: &'a [Var],
    /// What a general kernel has, and a map kernel lacks.
    pub group: Option<Group<'a>>,
    /// What each thread does.
    pub body: Block<'a>,
}

impl<'a> Kernel<'a> {
    /// The blocks of local memory.
    pub fn local(&self) -> &'a [LocalMemory<'a>] {
        self.group.map_or(&[], |group| group.local)
    }

    /// Everything that a device's kernel gets from the host: its variables, and then the constants
    /// and sizes that it or a function that it calls mentions.
    pub fn all_uses(&self, program: &Program<'a>) -> Vec<Use> {
        let of_var =
            |&var: &Var| if let Type::Memory(_) = var.ty { Use::Memory(var) } else { Use::Scalar(var) };
        let mut uses: IndexSet<_> = self.uses.iter().map(of_var).collect();
        let mut note = |value: Expr<'a>| {
            value.for_each_node(&mut |node| match node {
                Expr::Data(position, prim) => _ = uses.insert(Use::Data(position, prim)),
                Expr::Query(Query::Device(DeviceQuery::GetSize(size))) => _ = uses.insert(Use::Size(size)),
                _ => {}
            });
        };
        let callees = program.callees(self.body).into_iter().map(|position| &program.functions[position]);
        for (body, results) in [(self.body, &[][..])].into_iter().chain(callees.map(|f| (f.body, f.results)))
        {
            for_each_stmt(body, &mut |stmt| stmt.instr.for_each_expr(&mut note));
            results.iter().copied().for_each(&mut note);
        }
        uses.into_iter().collect()
    }

    /// What `uses` must be.
    pub(crate) fn free_vars(&self) -> Vec<Var> {
        let is_own = |var| var == self.thread || self.local().iter().any(|block| block.memory == var);
        free_vars(self.body).into_iter().filter(|&var| !is_own(var)).collect()
    }
}

/// Something that a kernel gets from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// A scalar variable.
    Scalar(Var),
    /// An address variable.
    Memory(Var),
    /// An [`Expr::Data`].
    Data(usize, Prim),
    /// A [`DeviceQuery::GetSize`].
    Size(SizeId),
}

/// A position in [`Program::sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(pub usize);

/// A place where a program reports something. Keeping the text here leaves the generated code
/// free of it, so that moving a program within its source file does not change that code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// An [`Instr::Fail`](crate::Instr::Fail).
    Fail {
        /// What went wrong.
        fault: Fault,
        /// The types of the values.
        values: Vec<Prim>,
        /// Where the user wrote the operation.
        span: Span,
    },
    /// An [`Instr::Allocate`](crate::Instr::Allocate), at the operation that makes the array.
    Allocate(Span),
    /// An [`Instr::Print`](crate::Instr::Print).
    Print {
        /// The text, in the form that [`kenaz_ir::fill_template`] takes.
        template: String,
        /// What is shown.
        values: Vec<Slot>,
    },
}
