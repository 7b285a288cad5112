//! Getting, filling and giving up blocks.
//!
//! Note [Spare blocks]
//!
//! A loop keeps the blocks that it frees in *spares*, if their shape does not change while it runs,
//! and takes its next blocks of that shape from them. That hoists the allocation of a temporary,
//! and double-buffers the loop's state. Yet a loop that never runs allocates nothing, and so cannot
//! fail. Which spare serves where is planned while lowering. The code still tests each one, so a
//! branch that upsets the plan costs only time.

use kenaz_ir::{Prim, Scalar, VarId};

use super::destination::Destination;
use super::operand::{LENT, OWNED, WRITABLE};
use super::{Array, Lowering, Operand};
use crate::{Contents, Expr, Instr, Query, Type, Var};

/// The spares of a loop that is being lowered.
#[derive(Clone)]
pub(super) struct LoopSpares<'a> {
    /// Variables with lower ids were declared before the loop.
    first_inner_id: u32,
    spares: Vec<Spare<'a>>,
}

#[derive(Clone)]
struct Spare<'a> {
    /// Null, or a block.
    address: Var,
    shape: Vec<Expr<'a>>,
    /// Whether the plan has it hold a block at this point of an iteration.
    full: bool,
    /// The same for the start of an iteration, and so for its end.
    starts_full: bool,
    /// The number of variables when the plan last used it.
    used_at: u32,
}

impl<'a> Lowering<'a, '_> {
    /// Emits a loop over `start..end` that reuses its blocks.
    pub fn repeat(&self, start: Expr<'a>, end: Expr<'a>, fill: impl FnOnce(Expr<'a>)) {
        self.looping(|| self.b.repeat(start, end, 1, fill));
    }

    /// Runs `fill`, which builds code for another thread. That shares no spares with this one.
    pub fn in_other_thread<R>(&self, fill: impl FnOnce() -> R) -> R {
        let outer = self.loops.take();
        let result = fill();
        self.loops.replace(outer);
        result
    }

    /// A new array with unspecified contents, which the caller [releases](Self::release).
    pub fn allocate(&self, prim: Prim, shape: &[Expr<'a>]) -> Array<'a> {
        let b = &self.b;
        let fresh = || b.allocate(prim, shape, Contents::Unspecified, None);
        let memory = self.spare(prim, shape, true).map_or_else(fresh, |spare| {
            b.when(self.is_null(spare), || b.assign(spare, fresh()));
            let memory = b.name(spare.into());
            b.assign(spare, Expr::Null(prim));
            memory
        });
        Array { tenure: OWNED, ..Array::view(memory, b.slice(shape)) }
    }

    /// The array that `result` names, with unspecified contents, in its destination if it has one.
    pub fn allocate_result(&self, result: VarId) -> Array<'a> {
        self.allocate_for(result, &self.scalars(self.program.vars.shape(result)), Contents::Unspecified)
    }

    /// Writes an element or a row, and releases it.
    pub fn write(&self, array: Array<'a>, indices: &[Expr<'a>], value: Operand<'a>) {
        match value {
            Operand::Scalar(scalar) => self.b.store(array.memory, array.position(&self.b, indices), scalar),
            Operand::Array(row) => {
                let place = array.row(&self.b, indices);
                self.b.when(self.b.not(self.b.eq(address(place.memory), address(row.memory))), || {
                    self.backend.copy(self, place, row);
                });
                self.release(value);
            }
        }
    }

    /// Gives up the block of a value, if it has one of its own.
    pub fn release(&self, value: impl Into<Operand<'a>>) {
        let (b, Operand::Array(array)) = (&self.b, value.into()) else { return };
        b.when(b.eq(array.tenure, OWNED), || match self.spare(array.prim(), array.shape, false) {
            Some(spare) => {
                self.free_spare(spare);
                b.assign(spare, array.memory);
            }
            None => b.emit(Instr::Free(array.memory.into())),
        });
    }

    /// Like [`allocate_result`](Self::allocate_result), for a block of a given shape.
    pub fn allocate_for(&self, result: VarId, shape: &[Expr<'a>], contents: Contents) -> Array<'a> {
        let (b, prim) = (&self.b, self.program.vars.prim(result));
        let owned = |hint| Array {
            tenure: OWNED,
            ..Array::view(b.allocate(prim, shape, contents, hint), b.slice(shape))
        };
        let destination = self.destinations.borrow().get(&result).copied();
        match destination {
            Some(Destination::Result(position)) => owned(Some(position)),
            _ if contents == Contents::Zeros => owned(None),
            // The check that rows are alike may come later, so the fit is tested here.
            Some(Destination::Row(row)) if row.shape.len() == shape.len() => {
                let differing = row.shape.iter().zip(shape).filter(|(wanted, found)| wanted != found);
                let fits = b.all(differing.map(|(&wanted, &found)| b.eq(wanted, found)));
                let in_place = Array { tenure: WRITABLE, ..row.reshaped(b, shape) };
                self.unless(fits, in_place, || self.allocate(prim, shape))
            }
            _ => self.allocate_ahead_of_reshape(result, shape).unwrap_or_else(|| self.allocate(prim, shape)),
        }
    }

    /// An array for the next state of a loop whose last state `result` names. If `is_last` holds, it is
    /// where the entry point's caller wants that.
    pub fn allocate_state(&self, result: VarId, shape: &[Expr<'a>], is_last: Expr<'a>) -> Array<'a> {
        let (b, prim) = (&self.b, self.program.vars.prim(result));
        if !matches!(self.destinations.borrow().get(&result), Some(Destination::Result(_))) {
            return self.allocate(prim, shape);
        }
        let memory = b.declare(Expr::Null(prim));
        let aimed = || b.assign(memory, self.allocate_for(result, shape, Contents::Unspecified).memory);
        b.branch(is_last, aimed, || b.assign(memory, self.allocate(prim, shape).memory));
        Array { tenure: OWNED, ..Array::view(b.name(memory.into()), b.slice(shape)) }
    }

    pub(super) fn copy_for(&self, result: VarId, source: Array<'a>) -> Array<'a> {
        let copy = self.allocate_for(result, source.shape, Contents::Unspecified);
        self.backend.copy(self, copy, source);
        copy
    }

    /// Takes over `array`, or if it is a view copies it to where `result` is going.
    pub fn own(&self, result: VarId, array: Array<'a>) -> Array<'a> {
        self.own_if(Scalar::from(true).into(), result, array)
    }

    /// [`own`](Self::own) if `test` holds, and otherwise `array` as it is.
    pub(super) fn own_if(&self, test: Expr<'a>, result: VarId, array: Array<'a>) -> Array<'a> {
        self.unless(self.b.not(self.b.and(test, self.b.eq(array.tenure, LENT))), array, || {
            // Most iterations do not copy, so the plan goes on as if no spare had been taken.
            let planned = self.loops.borrow().clone();
            let copy = self.copy_for(result, array);
            for (open, planned) in self.loops.borrow_mut().iter_mut().zip(planned) {
                let created = open.spares.split_off(planned.spares.len());
                open.spares = planned.spares;
                open.spares.extend(created.into_iter().map(|spare| Spare { starts_full: false, ..spare }));
            }
            copy
        })
    }

    /// Emits the loop that `fill` builds, between the declaration and the freeing of its spares.
    pub(super) fn looping(&self, fill: impl FnOnce()) {
        let b = &self.b;
        self.loops.borrow_mut().push(LoopSpares { first_inner_id: b.var_count(), spares: Vec::new() });
        let code = b.block(fill);
        let spares = self.loops.borrow_mut().pop().expect("the loop is still open").spares;
        spares
            .iter()
            .for_each(|spare| b.emit(Instr::Declare(spare.address, Expr::Null(spare.address.ty.prim()))));
        b.splice(code);
        spares.iter().for_each(|spare| self.free_spare(spare.address));
    }

    /// `usual` if `test` holds, and otherwise the array of the same shape that `other` makes.
    fn unless(&self, test: Expr<'a>, usual: Array<'a>, other: impl FnOnce() -> Array<'a>) -> Array<'a> {
        let b = &self.b;
        if let Some(holds) = test.as_int() {
            return if holds == 0 { other() } else { usual };
        }
        let (memory, tenure) = (b.declare(usual.memory), b.declare(usual.tenure));
        b.when(b.not(test), || {
            let other = other();
            b.assign(memory, other.memory);
            b.assign(tenure, other.tenure);
        });
        Array { memory: b.name(memory.into()), tenure: b.bind(tenure), ..usual }
    }

    /// The outermost of the open loops that can keep blocks of this shape.
    pub(super) fn keeper_of(&self, shape: &[Expr<'a>]) -> Option<usize> {
        let mut newest = None;
        shape.iter().for_each(|extent| extent.for_each_var(&mut |var| newest = newest.max(Some(var.id))));
        let keeper = self.loops.borrow().iter().position(|open| newest < Some(open.first_inner_id));
        keeper.filter(|_| self.backend.keeps_spare(shape))
    }

    /// The spare to take a block from, or to put one in, if an enclosing loop can keep this shape.
    fn spare(&self, prim: Prim, shape: &[Expr<'a>], taking: bool) -> Option<Var> {
        let keeper = self.keeper_of(shape)?;
        let mut loops = self.loops.borrow_mut();
        let innermost = loops.last().expect("the keeper is open").first_inner_id;
        let (spares, used_at) = (&mut loops[keeper].spares, self.b.var_count());
        let ty = Type::Memory(prim);
        // Preferring a spare that this returns to its starting state lets the plan repeat. That matters most for
        // the innermost loop, whose iteration started with whatever the code before it had left.
        let candidates =
            spares.iter_mut().filter(|s| s.address.ty == ty && s.shape == shape && s.full == taking);
        if let Some(spare) = candidates.min_by_key(|s| (s.used_at < innermost, s.starts_full == taking)) {
            (spare.full, spare.used_at) = (!taking, used_at);
            return Some(spare.address);
        }
        let address = self.b.var(ty);
        spares.push(Spare { address, shape: shape.to_vec(), full: !taking, starts_full: taking, used_at });
        Some(address)
    }

    fn free_spare(&self, spare: Var) {
        self.b.when(self.b.not(self.is_null(spare)), || self.b.emit(Instr::Free(spare.into())));
    }

    fn is_null(&self, memory: Var) -> Expr<'a> {
        self.b.eq(address(memory), 0)
    }
}

fn address<'a>(memory: Var) -> Expr<'a> {
    Expr::Query(Query::Address(memory))
}
