//! Gives the arrays of threads a place before the kernel runs.
//!
//! An allocation whose size the host can bound gets room in a buffer that has an
//! [interleaved](interleave) part for each thread, or in the thread's own `Scratch` if it is small. Any
//! other is left to the arena.
//!
//! An allocation may sit in a branch that is never taken, so the host must not fail for its sake.
//! It grants at most what a buffer can hold, and a thread that does need more fails itself. So
//! memory safety does not rest on the bounds.

use indexmap::IndexMap;
use kenaz_imp::lower::{Array, Lowering};
use kenaz_imp::{Block, Builder, Contents, Expr, Instr, Query, Rewrite, Var};
use kenaz_ir::{Fault, Prim, Scalar, ScalarOp};
use rustc_hash::FxHashMap;

use super::blocks::Survey;
use super::interleave;
use crate::GpuTarget;

/// The most that the expanded arrays of one kernel take, unless a single thread needs more.
const BUDGET_BYTES: u64 = 256 << 20;
/// The most elements of a block. The product of two such numbers does not overflow.
const MOST_ELEMENTS: i64 = 1 << 30;
/// The elements that a thread keeps in `Scratch`, which a device tries to hold in registers.
const SCRATCH_ELEMENTS: i64 = 128;
/// A larger constant bound, as from a clamp, says too little about the real size.
const LOOSEST_CONSTANT: i128 = 4096;
/// The most blocks of one allocation that a thread keeps track of, in the bits of a word.
const MOST_COPIES: i64 = 32;
/// How many operations deep the search for a bound goes.
const SEARCH_DEPTH: u32 = 6;

pub(super) struct Expansion<'k, 'a, 'p> {
    cx: &'k Lowering<'a, 'p>,
    budget: i64,
    /// By the variable that the allocation declares.
    rooms: IndexMap<Var, Room<'a>>,
    /// For each type, the elements that a thread has in its buffer.
    pitches: IndexMap<Prim, Expr<'a>>,
    /// For each variable, the expanded allocations whose blocks it may hold.
    sources: FxHashMap<Var, Vec<Var>>,
}

/// The room for one allocation's blocks.
struct Room<'a> {
    /// The elements of a block: at least one, so that the addresses of blocks differ.
    capacity: Expr<'a>,
    copies: i64,
    /// Where it starts in the thread's part of a buffer, unless it is in `Scratch`.
    start: Option<Expr<'a>>,
}

impl<'k, 'a, 'p> Expansion<'k, 'a, 'p> {
    /// Emits the host code that sizes the rooms. Variables below `first_kernel_var` are the host's.
    pub(super) fn plan(
        cx: &'k Lowering<'a, 'p>,
        target: &GpuTarget,
        body: Block<'a>,
        first_kernel_var: u32,
        mut bounds: FxHashMap<Var, Expr<'a>>,
    ) -> Self {
        let (b, survey) = (&cx.b, Survey::of(body));
        bounds.extend(&survey.ends);
        let knowledge = Knowledge { b, first_kernel_var, values: &survey.values, bounds };
        let budget = target.max_binding_bytes.min(BUDGET_BYTES) as i64;
        let mut plan = Self {
            cx,
            budget,
            rooms: IndexMap::new(),
            pitches: IndexMap::new(),
            sources: FxHashMap::default(),
        };
        let mut scratch_left = SCRATCH_ELEMENTS;
        for allocation in &survey.allocations {
            let (prim, holders) = (allocation.memory.ty.prim(), survey.holders(allocation));
            let copies = survey.most_live(allocation, &holders);
            let most =
                (target.max_binding_bytes / prim.bytes() as u64 / copies as u64).min(MOST_ELEMENTS as u64);
            let capacity = (copies <= MOST_COPIES).then(|| knowledge.capacity(allocation.shape, most as i64));
            let Some(capacity) = capacity.flatten() else { continue };
            let elements = b.mul(capacity, copies);
            let start = match elements.as_int() {
                Some(elements) if elements as i64 <= scratch_left => {
                    scratch_left -= elements as i64;
                    None
                }
                _ => {
                    let pitch = plan.pitches.entry(prim).or_insert(0.into());
                    Some(std::mem::replace(pitch, b.bind(b.add(*pitch, elements))))
                }
            };
            plan.rooms.insert(allocation.memory, Room { capacity, copies, start });
            holders
                .into_iter()
                .for_each(|holder| plan.sources.entry(holder).or_default().push(allocation.memory));
        }
        plan
    }

    /// How many threads there is memory for, unless they need no buffer.
    pub(super) fn affordable_threads(&self) -> Option<Expr<'a>> {
        let b = &self.cx.b;
        let bytes = self.pitches.iter().map(|(prim, &pitch)| b.mul(pitch, prim.bytes() as i64));
        Some(b.max(b.div(self.budget, bytes.reduce(|sum, bytes| b.add(sum, bytes))?), 1))
    }

    /// The buffers for some threads, which the caller releases.
    pub(super) fn buffers(&self, threads: Expr<'a>) -> Vec<Array<'a>> {
        self.pitches.iter().map(|(&prim, &pitch)| self.cx.allocate(prim, &[threads, pitch])).collect()
    }

    /// Emits the body that was planned, for a thread.
    pub(super) fn emit(&self, buffers: &[Array<'a>], thread: Expr<'a>, body: Block<'a>) {
        let b = &self.cx.b;
        let (interleaves, mut strides) = (interleave::is_possible(body), FxHashMap::default());
        let place = |(&memory, room): (&Var, &Room<'a>)| {
            let prim = memory.ty.prim();
            let first = match (room.start, room.capacity.as_int()) {
                (None, Some(capacity)) => b.scratch(prim, capacity as u32 * room.copies as u32),
                (start, _) => {
                    let buffer =
                        buffers.iter().find(|buffer| buffer.prim() == prim).expect("a buffer for each type");
                    let start = start.expect("only a constant size is in `Scratch`");
                    let threads = buffer.shape[0];
                    let position = match interleaves {
                        true => b.add(b.mul(start, threads), thread),
                        false => buffer.position(b, &[thread, start]),
                    };
                    let first = b.name(b.offset(buffer.memory, position));
                    strides.extend(interleaves.then_some((first, threads)));
                    first
                }
            };
            (memory, Place { first, taken: (room.copies > 1).then(|| b.declare(Scalar::from(0_u32))) })
        };
        let places = self.rooms.iter().map(place).collect();
        b.splice(interleave::interleave(b, strides, Expander { b, plan: self, places }.block(body)));
    }
}

/// What the host knows of a kernel's values.
struct Knowledge<'k, 'a> {
    b: &'k Builder<'a>,
    first_kernel_var: u32,
    values: &'k FxHashMap<Var, Expr<'a>>,
    bounds: FxHashMap<Var, Expr<'a>>,
}

impl<'a> Knowledge<'_, 'a> {
    /// The elements to set aside for a block of this shape, from 1 to `most`.
    fn capacity(&self, shape: &[Expr<'a>], most: i64) -> Option<Expr<'a>> {
        let b = self.b;
        let bounds: Vec<_> =
            shape.iter().map(|&extent| self.bound(extent, SEARCH_DEPTH)).collect::<Option<_>>()?;
        let count = saturating_product(b, &bounds);
        let is_exact = shape.iter().all(|&extent| self.value(extent, SEARCH_DEPTH).is_some());
        let capacity = if is_exact { b.select(b.le(count, most), count, 0) } else { b.min(count, most) };
        Some(b.bind(b.max(capacity, 1)))
    }

    /// A host expression with the same value, which cannot fail.
    fn value(&self, expr: Expr<'a>, depth: u32) -> Option<Expr<'a>> {
        match expr {
            Expr::Const(_) => Some(expr),
            Expr::Var(var) if var.id < self.first_kernel_var => Some(expr),
            Expr::Var(var) => self.value(*self.values.get(&var)?, depth),
            Expr::Op(op, ty, operands)
                if !op.divides(ty.prim()) || operands[1].as_int().is_some_and(|by| by != 0) =>
            {
                let operands = operands.iter().map(|&operand| self.value(operand, depth.checked_sub(1)?));
                Some(self.b.op(op, &operands.collect::<Option<Vec<_>>>()?))
            }
            _ => None,
        }
    }

    /// A host expression that an `i64` does not exceed, or else one that is beyond every capacity.
    fn bound(&self, expr: Expr<'a>, depth: u32) -> Option<Expr<'a>> {
        if let Some(value) = self.value(expr, depth) {
            return Some(value);
        }
        let b = self.b;
        let of = |operand| {
            let bound = self.bound(operand, depth.checked_sub(1)?)?;
            bound.as_int().is_none_or(|bound| bound <= LOOSEST_CONSTANT).then_some(bound)
        };
        match expr {
            Expr::Var(var) => match self.bounds.get(&var) {
                Some(&bound) => of(bound),
                None => self.bound(*self.values.get(&var)?, depth),
            },
            Expr::Op(ScalarOp::Min, _, &[x, y]) => {
                [x, y].into_iter().filter_map(of).reduce(|x, y| b.min(x, y))
            }
            Expr::Op(ScalarOp::Max, _, &[x, y]) | Expr::Op(ScalarOp::Select, _, &[_, x, y]) => {
                Some(b.max(of(x)?, of(y)?))
            }
            // Adding a negative number could wrap to a large one.
            Expr::Op(ScalarOp::Add, _, &[x, step @ Expr::Const(_)] | &[step @ Expr::Const(_), x])
                if step.as_int() >= Some(0) =>
            {
                Some(b.add(b.min(of(x)?, MOST_ELEMENTS + 1), of(step)?))
            }
            _ => None,
        }
    }
}

/// The number of elements in a shape, or more than [`MOST_ELEMENTS`] if it is. A negative extent
/// counts as 0.
pub(in crate::lower) fn saturating_product<'a>(b: &Builder<'a>, shape: &[Expr<'a>]) -> Expr<'a> {
    let saturated = |count| b.min(count, MOST_ELEMENTS + 1);
    let extents = shape.iter().map(|&extent| saturated(b.max(extent, 0)));
    b.bind(extents.reduce(|count, extent| saturated(b.mul(count, extent))).unwrap_or(1.into()))
}

/// A thread's room for one allocation.
#[derive(Clone, Copy)]
struct Place {
    first: Var,
    /// If there are several blocks: a bit for each that is live.
    taken: Option<Var>,
}

struct Expander<'e, 'k, 'a, 'p> {
    b: &'e Builder<'a>,
    plan: &'e Expansion<'k, 'a, 'p>,
    places: FxHashMap<Var, Place>,
}

impl<'a> Expander<'_, '_, 'a, '_> {
    fn allocate(&self, memory: Var, shape: &[Expr<'a>], contents: Contents) {
        let (b, Place { first, taken }) = (self.b, self.places[&memory]);
        let (capacity, count) = (self.plan.rooms[&memory].capacity, saturating_product(b, shape));
        b.check(b.le(count, capacity), Fault::OutOfMemory, &[b.max(b.product(shape), count)]);
        let copy = taken.map_or(0.into(), |taken| {
            let copy = b.bind(b.op(ScalarOp::TrailingZeros, &[b.not(taken)]));
            b.assign(taken, b.or(taken, b.op(ScalarOp::Shl, &[Scalar::from(1_u32).into(), copy])));
            b.cast(copy, Prim::I64)
        });
        b.emit(Instr::Let(memory, b.offset(first, b.mul(copy, capacity))));
        if contents == Contents::Zeros {
            b.repeat(0, count, 1, |index| b.store(memory, index, Scalar::zero(memory.ty.prim())));
        }
    }

    /// If the block is the arena's after all, it stays taken until the launch ends.
    fn free(&self, memory: Var) {
        let (b, address) = (self.b, |memory| Expr::Query(Query::Address(memory)));
        for source in &self.plan.sources[&memory] {
            let (room, Place { first, taken }) = (&self.plan.rooms[source], self.places[source]);
            let Some(taken) = taken else { continue };
            for copy in 0..room.copies {
                let block = b.name(b.offset(first, b.mul(room.capacity, copy)));
                b.when(b.eq(address(memory), address(block)), || {
                    b.assign(taken, b.and(taken, Scalar::from(!(1_u32 << copy))));
                });
            }
        }
    }
}

impl<'a> Rewrite<'a> for Expander<'_, '_, 'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        match instr {
            Instr::Allocate { memory, shape, contents, .. } if self.places.contains_key(&memory) => {
                self.allocate(memory, shape, contents);
            }
            Instr::Free(Expr::Var(memory)) if self.plan.sources.contains_key(&memory) => self.free(memory),
            _ => self.keep(instr),
        }
    }
}
