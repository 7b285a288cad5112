//! Finds the memory that each address may point into.
//!
//! WGSL's pointers cannot be offset or reassigned, so an address is a `u32` that counts elements
//! from the start of a [`Root`]. Nearly always only one root is possible, and an access names it.
//! Otherwise the address is a `vec2<u32>` that also holds the root's number. Addresses are never
//! stored, so following assignments, in any order, finds every possibility.

use std::collections::BTreeSet;
use std::fmt;

use indexmap::IndexSet;
use kenaz_imp::{Expr, Instr, Kernel, Query, Type, Use, Var, for_each_stmt};
use kenaz_ir::Prim;
use rustc_hash::FxHashMap;

/// Memory that has its own accessors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Root {
    /// The buffer of the use at this position.
    Use(usize, Prim),
    /// The block of local memory at this position.
    Local(usize, Prim),
    /// A `Scratch`, with its number of elements.
    Scratch(Var, u32),
    Arena(Prim),
    Null(Prim),
}

impl Root {
    pub(super) fn prim(self) -> Prim {
        match self {
            Self::Use(_, prim) | Self::Local(_, prim) | Self::Arena(prim) | Self::Null(prim) => prim,
            Self::Scratch(var, _) => var.ty.prim(),
        }
    }

    /// Whether other threads can reach what this thread does.
    pub(super) fn is_shared(self) -> bool {
        matches!(self, Self::Use(..) | Self::Local(..))
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Use(position, _) => write!(f, "arg{position}"),
            Self::Local(position, _) => write!(f, "local{position}"),
            Self::Scratch(var, _) => write!(f, "scratch{}", var.id),
            Self::Arena(prim) => write!(f, "arena_{prim}"),
            Self::Null(prim) => write!(f, "null_{prim}"),
        }
    }
}

pub(super) struct PointsTo<'u> {
    uses: &'u [Use],
    /// A root's number is its position.
    roots: IndexSet<Root>,
    possible: FxHashMap<Var, BTreeSet<usize>>,
}

impl<'u> PointsTo<'u> {
    pub(super) fn new(kernel: &Kernel, uses: &'u [Use]) -> Self {
        let mut this = Self { uses, roots: IndexSet::new(), possible: FxHashMap::default() };
        let mut found = Vec::new();
        for (position, &used) in uses.iter().enumerate() {
            if let Use::Memory(var) = used {
                found.push((var, Root::Use(position, var.ty.prim())));
            }
        }
        for (position, block) in kernel.local().iter().enumerate() {
            found.push((block.memory, Root::Local(position, block.memory.ty.prim())));
        }
        let (mut copies, mut compares) = (FxHashMap::<Var, Vec<Var>>::default(), false);
        for_each_stmt(kernel.body, &mut |stmt| {
            let mut copy = |var: Var, value| match value {
                _ if !matches!(var.ty, Type::Memory(_)) => {}
                Expr::Var(source) | Expr::Offset(source, _) => copies.entry(source).or_default().push(var),
                _ => found.push((var, this.root_of_constant(value))),
            };
            match stmt.instr {
                Instr::Let(var, value) | Instr::Declare(var, value) | Instr::Assign(var, value) => {
                    copy(var, value)
                }
                Instr::While { state, .. } => state.iter().for_each(|&(var, first)| copy(var, first)),
                Instr::Scratch(var, count) => found.push((var, Root::Scratch(var, count))),
                Instr::Allocate { memory, .. } => found.push((memory, Root::Arena(memory.ty.prim()))),
                _ => {}
            }
            stmt.instr.for_each_node(|node| compares |= matches!(node, Expr::Query(Query::Address(_))));
        });
        this.roots.extend(found.iter().map(|&(_, root)| root));
        while let Some((var, root)) = found.pop() {
            let number = this.number(root);
            if this.possible.entry(var).or_default().insert(number) {
                found.extend(copies.get(&var).into_iter().flatten().map(|&copy| (copy, root)));
            }
        }
        if !compares {
            // Nothing is accessed through null, so it may as well be the start of another root.
            for numbers in this.possible.values_mut().filter(|numbers| numbers.len() > 1) {
                numbers.retain(|&number| !matches!(this.roots[number], Root::Null(_)));
            }
        }
        this
    }

    /// The roots that an address may point into, in a fixed order. There is at least one.
    pub(super) fn roots(&self, address: Expr) -> Vec<Root> {
        match address {
            Expr::Var(var) | Expr::Offset(var, _) => {
                self.possible[&var].iter().map(|&k| self.roots[k]).collect()
            }
            _ => vec![self.root_of_constant(address)],
        }
    }

    /// Whether a variable holds the number of a root beside its offset.
    pub(super) fn is_tagged(&self, var: Var) -> bool {
        self.possible.get(&var).is_some_and(|numbers| numbers.len() > 1)
    }

    /// The number of a root that some variable may point into.
    pub(super) fn number(&self, root: Root) -> usize {
        self.roots.get_index_of(&root).expect("a variable points into the root")
    }

    fn root_of_constant(&self, address: Expr) -> Root {
        match address {
            Expr::Null(prim) => Root::Null(prim),
            Expr::Data(position, prim) => {
                let used = self.uses.iter().position(|&used| used == Use::Data(position, prim));
                Root::Use(used.expect("each constant is a use"), prim)
            }
            _ => panic!("{address} is not a constant address"),
        }
    }
}
