//! Operations in which a chunk's results depend on a fold of all earlier chunks, in one pass over memory.
//!
//! A thread computes its chunk into buffers that stay in the cache. It then waits its turn to take that fold
//! and to pass on its own, and writes the buffers out. This is the chained scan of Yan, Long and Zhang's
//! StreamScan. The wait is short, because all the work lies outside the turn.
//!
//! Note [A chunk is written during the next]
//!
//! A core moves far more if it reads and writes memory at once. So where outputs go past the cache, a worker
//! writes only the ragged ends of a chunk, and *owes* the rest. It writes that group by group while it computes
//! its next chunk, just before it overwrites each part of the buffers. A short last chunk could not pay a whole
//! debt, so it has buffers of its own. One more thread for each worker pays what is left: once it has its
//! turn, no chunk is computing.

use kenaz_imp::lower::{Accumulator, Array, Operand};
use kenaz_imp::{Expr, Instr, StoreHint};
use kenaz_ir::{Prim, Type};

use super::nest::{Nest, Range, scalars};
use super::sweep::PARTIAL_LINES;
use super::{Level, plan};

/// The greatest [size](plan::size) of an operation that waits for memory.
const LIGHT: i64 = 100;

/// Runs in a block of lanes, with a group's first position in the buffers and the lane's number.
pub(super) type Vacate<'f, 'a> = &'f dyn Fn(Expr<'a>, Expr<'a>);

/// What one chunk of a chain does.
pub(super) trait Link<'a> {
    /// The fold of no chunk.
    fn neutral(&self) -> Vec<Operand<'a>>;

    fn then(&self, first: &[Operand<'a>], second: &[Operand<'a>]) -> Vec<Operand<'a>>;

    /// Whether `fill` runs `vacate` for each whole group of lanes, before it writes that far into the buffers.
    fn vacates(&self) -> bool;

    /// Computes some consecutive steps into `buffers`, and gives their fold.
    fn fill(&self, steps: Range<'a>, buffers: &[Array<'a>], vacate: Vacate<'_, 'a>) -> Vec<Operand<'a>>;

    /// The part of the outputs that the buffers stand for, given the fold of earlier steps and of these.
    fn place(&self, steps: Range<'a>, before: &[Operand<'a>], own: &[Operand<'a>]) -> Range<'a>;

    /// The outputs at an index. Those that are arrays may be built in `rows`.
    fn values(
        &self,
        filled: Filled<'_, 'a>,
        index: Expr<'a>,
        rows: Vec<Option<Array<'a>>>,
    ) -> Vec<Operand<'a>>;
}

/// A chunk that is ready to be written out.
#[derive(Clone, Copy)]
pub(super) struct Filled<'f, 'a> {
    pub(super) buffers: &'f [Array<'a>],
    /// The index in the outputs of the buffers' start.
    pub(super) origin: Expr<'a>,
    /// The fold of all earlier chunks.
    pub(super) before: &'f [Operand<'a>],
}

pub(super) struct Chain<'c, 'n, 'a, 'p, L> {
    pub(super) nest: &'c Nest<'n, 'a, 'p>,
    pub(super) link: &'c L,
    /// The types of a fold.
    pub(super) folded: &'c [Type],
    /// The types of an element in the buffers.
    pub(super) buffered: &'c [Type],
    pub(super) outputs: &'c [Array<'a>],
    pub(super) streaming: Expr<'a>,
}

/// What a worker has yet to write. It is kept as scalars, in the order of these fields.
struct Debt<'a> {
    range: Range<'a>,
    origin: Expr<'a>,
    before: Vec<Operand<'a>>,
}

impl<'a> Debt<'a> {
    fn types(folded: &[Type]) -> Vec<Type> {
        [&vec![Type::scalar(Prim::I64); 3], folded].concat()
    }

    fn parts(&self) -> Vec<Operand<'a>> {
        [scalars(&[self.range.start, self.range.end, self.origin]), self.before.clone()].concat()
    }

    fn from_parts(parts: &[Operand<'a>]) -> Self {
        let [start, end, origin] = [0, 1, 2].map(|part| parts[part].scalar());
        Self { range: Range { start, end }, origin, before: parts[3..].to_vec() }
    }

    fn filled<'f>(&'f self, buffers: &'f [Array<'a>]) -> Filled<'f, 'a> {
        Filled { buffers, origin: self.origin, before: &self.before }
    }
}

impl<'a, L: Link<'a>> Chain<'_, '_, 'a, '_, L> {
    /// Fills the outputs, and gives the fold of all chunks.
    pub(super) fn emit(&self) -> Vec<Operand<'a>> {
        let nest = self.nest;
        let (len, capacity) = nest.buffered_chunk_len(self.buffered);
        let capacity = nest.b.add(capacity, nest.overrun());
        let carry = nest.tables(self.folded, 1.into(), 1);
        nest.write(&carry, 0.into(), &self.link.neutral());
        let may_owe = nest.level == Level::Host
            && self.streaming.as_int() != Some(0)
            && self.link.vacates()
            && self.outputs.len() <= PARTIAL_LINES
            && plan::size(&nest.cx.program.vars, nest.op) <= LIGHT;
        if may_owe {
            self.overlapped(len, capacity, &carry)
        } else {
            self.directly(len, capacity, &carry)
        }
        let total = nest.finish(nest.accumulator(&nest.read(&carry, 0.into())));
        nest.release(&carry);
        total
    }

    fn directly(&self, len: Expr<'a>, capacity: Expr<'a>, carry: &[Array<'a>]) {
        let (nest, link) = (self.nest, self.link);
        let all_buffers = nest.worker_buffers(self.buffered, capacity);
        nest.for_each_chunk(nest.total, len, |_, steps| {
            let buffers = nest.own_part(&all_buffers);
            let own = link.fill(steps, &buffers, &|_, _| ());
            let before = nest.accumulator(&link.neutral());
            nest.in_turn(|| self.pass_on(carry, &before, &own));
            let before = nest.finish(before);
            let place = link.place(steps, &before, &own);
            self.write_out(place, Filled { buffers: &buffers, origin: place.start, before: &before });
            nest.release(&[own, before].concat());
            nest.fence(self.streaming);
        });
        nest.release(&all_buffers);
    }

    /// See Note [A chunk is written during the next]. All values are scalars here.
    fn overlapped(&self, len: Expr<'a>, capacity: Expr<'a>, carry: &[Array<'a>]) {
        let (nest, b, link, streaming) = (self.nest, self.nest.b, self.link, self.streaming);
        let (chunks, slots) = (b.bind(b.div_ceil(nest.total, len)), b.add(nest.workers(), 1));
        let payers = b.bind(b.select(streaming, nest.workers(), 0));
        let all_buffers = nest.buffers_for(slots, self.buffered, capacity);
        let debts = nest.buffers(&Debt::types(self.folded), slots);
        let nothing = Debt { range: Range::new(b, 0, 0), origin: 0.into(), before: link.neutral() }.parts();
        b.repeat(0, payers, 1, |slot| nest.write(&debts, slot, &nothing));

        nest.for_each_thread(b.add(chunks, payers), |number| {
            let is_payer = b.bind(b.le(chunks, number));
            let start = b.bind(b.select(is_payer, nest.total, b.mul(number, len)));
            let steps = Range::new(b, start, b.add(start, b.min(len, b.sub(nest.total, start))));
            let may_owe = b.bind(b.and(streaming, b.eq(steps.len(b), len)));
            let slot = b.select(b.and(streaming, b.not(may_owe)), nest.workers(), nest.worker());
            let slot = b.bind(b.select(is_payer, b.sub(number, chunks), slot));
            let buffers: Vec<_> = all_buffers.iter().map(|all| all.row(b, &[slot])).collect();

            let old = nest.accumulator(&nothing);
            b.when(may_owe, || nest.replace(&old, &nest.read(&debts, slot)));
            let old = Debt::from_parts(&nest.finish(old));
            let own = link.fill(steps, &buffers, &|first, lane| self.pay_group(&old, &buffers, first, lane));

            // All that this thread answers for, and the part of it that it leaves for later.
            let (due, owed) = (nest.accumulator(&nothing), nest.accumulator(&nothing[..2]));
            nest.in_turn(|| {
                let claim = || {
                    let before = nest.accumulator(&link.neutral());
                    self.pass_on(carry, &before, &own);
                    let before = nest.finish(before);
                    let range = link.place(steps, &before, &own);
                    let whole = Debt { range, origin: range.start, before };
                    nest.replace(&due, &whole.parts());
                    let debt = Debt { range: self.aligned_part(range, may_owe), ..whole }.parts();
                    nest.replace(&owed, &debt[..2]);
                    b.when(may_owe, || nest.write(&debts, slot, &debt));
                };
                let inherit = || {
                    let debt = nest.read(&debts, slot);
                    nest.replace(&due, &debt);
                    nest.replace(&owed, &[debt[1]; 2]);
                };
                b.branch(is_payer, inherit, claim);
            });
            let (due, owed) = (Debt::from_parts(&nest.finish(due)), nest.finish(owed));
            let ends = [
                Range { end: owed[0].scalar(), ..due.range },
                Range { start: owed[1].scalar(), ..due.range },
            ];
            nest.both(ends, |_, part| self.write_out(part, due.filled(&buffers)));
            nest.fence(streaming);
        });
        nest.release(&[all_buffers, debts].concat());
    }

    /// Within a turn, takes the fold of earlier chunks into `before`, and folds `own` into the carry.
    fn pass_on(&self, carry: &[Array<'a>], before: &Accumulator<'a>, own: &[Operand<'a>]) {
        let nest = self.nest;
        nest.replace(before, &nest.read(carry, 0.into()));
        nest.write(carry, 0.into(), &self.link.then(&nest.current(before), own));
    }

    fn write_out(&self, range: Range<'a>, filled: Filled<'_, 'a>) {
        let values = |index, rows| self.link.values(filled, index, rows);
        self.nest.sweep_into(range, self.outputs, self.streaming, &values);
    }

    /// The whole groups of a range from where each output starts a line. If there is no such place, or they are
    /// not `wanted`, it is the empty range at the end.
    fn aligned_part(&self, range: Range<'a>, wanted: Expr<'a>) -> Range<'a> {
        let (nest, b) = (self.nest, self.nest.b);
        let gap = nest.gap_to_line(self.outputs[0], range.start);
        let start = b.bind(b.add(range.start, b.min(gap, range.len(b))));
        let aligned = self.outputs.iter().map(|&output| b.eq(nest.gap_to_line(output, start), 0));
        let start = b.bind(b.select(b.and(wanted, b.all(aligned)), start, range.end));
        nest.split(Range { start, ..range }, nest.group() as u16).0
    }

    /// Writes a debt's group from its `first` element on, if it has so many. That lies no earlier in the buffers
    /// than position `first`, so it is still there.
    fn pay_group(&self, debt: &Debt<'a>, buffers: &[Array<'a>], first: Expr<'a>, lane: Expr<'a>) {
        let b = self.nest.b;
        let first = b.bind(b.add(debt.range.start, first));
        b.when(b.lt(first, debt.range.end), || {
            let index = b.bind(b.add(first, lane));
            for (output, value) in
                self.outputs.iter().zip(self.link.values(debt.filled(buffers), index, Vec::new()))
            {
                let (memory, value) = (output.memory, value.scalar());
                b.emit(Instr::Store { memory, index, value, hint: StoreHint::Streaming });
            }
        });
    }
}
