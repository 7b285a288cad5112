//! A block of memory with a place for each variable that several functions share.

use kenaz_imp::{Builder, Contents, Expr, Instr, Query, Rewrite, Type, Var, VectorOp};
use kenaz_ir::Prim;
use rustc_hash::FxHashMap;

/// A larger frame is allocated, since the stack belongs to whoever calls the program.
const MOST_ON_THE_STACK: usize = 2 << 10;
const SCRATCH_ALIGNMENT: usize = 64;

pub(super) struct Frame {
    /// In bytes.
    offsets: FxHashMap<Var, usize>,
    bytes: usize,
}

/// A frame's address as that of each of [`Prim::ALL`], in the function that is being built.
pub(super) struct Views(Vec<Var>);

impl Frame {
    /// A variable may be listed many times.
    pub(super) fn of(vars: impl IntoIterator<Item = Var>) -> Self {
        let mut frame = Self { offsets: FxHashMap::default(), bytes: 0 };
        for var in vars {
            if !frame.holds(var) {
                let bytes = stored_as(var.ty).bytes() * usize::from(var.ty.lanes());
                let offset = frame.reserve(bytes, bytes);
                frame.offsets.insert(var, offset);
            }
        }
        frame
    }

    pub(super) fn holds(&self, var: Var) -> bool {
        self.offsets.contains_key(&var)
    }

    fn reserve(&mut self, bytes: usize, alignment: usize) -> usize {
        let offset = self.bytes.next_multiple_of(alignment);
        self.bytes = offset + bytes;
        offset
    }

    /// Emits what `fill` does, which gets the frame's address as an `i64`, while the frame exists.
    pub(super) fn around<R>(mut self, b: &Builder, fill: impl FnOnce(&mut Self, Var) -> R) -> R {
        let address = b.var(Type::Scalar(Prim::I64));
        let (body, result) = b.block_with(|| fill(&mut self, address));
        let is_small = self.bytes <= MOST_ON_THE_STACK;
        let memory = match is_small {
            true => b.scratch(Prim::U8, self.bytes as u32),
            false => b.allocate(Prim::U8, &[(self.bytes as i64).into()], Contents::Unspecified, None),
        };
        b.emit(Instr::Let(address, Expr::Query(Query::Address(memory))));
        b.splice(body);
        if !is_small {
            b.emit(Instr::Free(memory.into()));
        }
        result
    }

    /// An address that serves as that of an [`Instr::Scratch`], and outlives the present function.
    pub(super) fn scratch<'a>(&mut self, b: &Builder<'a>, views: &Views, prim: Prim, count: u32) -> Expr<'a> {
        let offset = self.reserve(prim.bytes() * count as usize, SCRATCH_ALIGNMENT);
        b.offset(views.of(prim), (offset / prim.bytes()) as i64)
    }

    /// The value that is in the place of `var`.
    pub(super) fn load<'a>(&self, b: &Builder<'a>, views: &Views, var: Var) -> Expr<'a> {
        let (memory, index) = self.place(views, var);
        let vector = || {
            Expr::Vector(VectorOp::Load, var.ty.with_lane(var.ty.lane()), b.slice(&[b.offset(memory, index)]))
        };
        match var.ty {
            Type::Scalar(_) => b.load(memory, index),
            Type::Memory(_) => reinterpret(b, b.load(memory, index), var.ty),
            Type::Vector { .. } => vector(),
            Type::Mask { .. } => reinterpret(b, vector(), var.ty),
        }
    }

    /// Puts the value of `copy` in the place of `var`.
    pub(super) fn store(&self, b: &Builder, views: &Views, var: Var, copy: Var) {
        let (memory, index) = self.place(views, var);
        let value = match var.ty {
            Type::Scalar(_) | Type::Vector { .. } => copy.into(),
            Type::Memory(_) => Expr::Query(Query::Address(copy)),
            Type::Mask { .. } => reinterpret(b, copy.into(), var.ty.with_lane(var.ty.lane())),
        };
        b.store(memory, index, value);
    }

    fn place(&self, views: &Views, var: Var) -> (Var, i64) {
        let prim = stored_as(var.ty);
        (views.of(prim), (self.offsets[&var] / prim.bytes()) as i64)
    }
}

impl Views {
    pub(super) fn declare(b: &Builder, address: Var) -> Self {
        Self(
            Prim::ALL
                .iter()
                .map(|&prim| b.name(reinterpret(b, address.into(), Type::Memory(prim))))
                .collect(),
        )
    }

    fn of(&self, prim: Prim) -> Var {
        *self.0.iter().find(|view| view.ty.prim() == prim).expect("there is a view for each type")
    }
}

fn stored_as(ty: Type) -> Prim {
    if let Type::Memory(_) = ty { Prim::I64 } else { ty.lane() }
}

fn reinterpret<'a>(b: &Builder<'a>, value: Expr<'a>, ty: Type) -> Expr<'a> {
    Expr::Vector(VectorOp::Reinterpret, ty, b.slice(&[value]))
}

/// Rewrites code to use the copies that have been loaded from a frame.
pub(super) struct Renaming<'a, 'b> {
    b: &'b Builder<'a>,
    pub(super) copies: FxHashMap<Var, Var>,
}

impl<'a, 'b> Renaming<'a, 'b> {
    pub(super) fn new(b: &'b Builder<'a>) -> Self {
        Self { b, copies: FxHashMap::default() }
    }
}

impl<'a> Rewrite<'a> for Renaming<'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn var(&mut self, var: Var) -> Var {
        self.copies.get(&var).copied().unwrap_or(var)
    }
}
