//! `SegHist` with an operator.
//!
//! When the bins fit in local memory and there are enough elements for each, every group builds a
//! table of its own there, and a second kernel merges the tables. Otherwise the threads share one
//! in global memory. How they meet in a bin depends on the element:
//!
//! | Element | Method |
//! |---|---|
//! | Integers whose operators are atomics | Those atomics |
//! | Any other single scalar of up to 32 bits | Compare-exchange, until it succeeds |
//! | Anything else | Lists |
//!
//! Note [Lists of bins]
//!
//! An element that no atomic covers is stored, and pushed onto a linked list for its bin with one
//! atomic exchange of the list's head. After a barrier, or in the next kernel, one thread folds each
//! list. So there is no lock, and no thread ever repeats a step.

use std::slice;

use kenaz_imp::lower::{Accumulator, Array, Operand, Range, operands};
use kenaz_imp::{AtomicOp, Contents, Expr, Instr, Space, Var};
use kenaz_ir::{Monoid, Prim, Scalar, ScalarOp, Scatter, Type};

use super::kernel::{Group, local_bytes, strided};
use super::nest::{Nest, Source, prims};
use super::shapes;
use super::sizes::{BIN_SHARE, GROUP_COUNT, busy_threads};
use super::worker::{Crew, WARP};

/// A group's table must serve this many elements for each bin, so that merging costs little.
const ELEMENTS_PER_MERGED_BIN: i64 = 32;
/// The most lists that share one bin. One thread merges their folds.
const MOST_LISTS_PER_BIN: i64 = 1024;
/// A link is the position of an element plus one, or this.
const NO_LINK: Scalar = Scalar::zero(Prim::U32);

/// How threads meet in a bin.
enum Method {
    /// One for each part.
    Atomics(Vec<AtomicOp<'static>>),
    CompareExchange,
    Lists,
}

struct Histogram<'h, 'n, 'a, 'p> {
    nest: &'h Nest<'n, 'a, 'p>,
    target: &'h Scatter,
    monoid: &'h [Monoid],
    method: Method,
    /// The destinations, with one dimension for the bins.
    dests: Vec<Array<'a>>,
    bin_count: Expr<'a>,
    /// The parts of an entry of a table. Atomics work on words, so they widen narrower ones.
    entry: Vec<Type>,
}

impl<'a> Nest<'_, 'a, '_> {
    pub(super) fn histogram(&self, target: &Scatter, monoid: &Monoid) -> Vec<Operand<'a>> {
        let (b, results, monoid) = (self.b, self.dests(target), slice::from_ref(monoid));
        let dests = self.flattened(&results, target.depth);
        if !self.gpu.on_host() {
            self.for_each("histogram", self.total, |position| {
                let element = self.get(&Source::Computed, position);
                self.at_bin(target, &element, |bin, values| self.fold_at(&dests, bin, monoid, values));
            });
            return operands(&results);
        }

        let parts = &self.op.elements[target.depth..];
        let method = self.method(&monoid[0], parts);
        let widened = |part: &Type| match method {
            Method::Atomics(_) | Method::CompareExchange if part.prim.bytes() < 4 => Type::scalar(Prim::I32),
            _ => part.clone(),
        };
        let entry = parts.iter().map(widened).collect();
        let bin_count = self.bin_count(&dests);
        let histogram = Histogram { nest: self, target, monoid, method, dests, bin_count, entry };

        let fits = b.le(bin_count, histogram.most_local_bins());
        let in_local = || histogram.in_local_memory();
        match histogram.most_local_bins() {
            0 => histogram.in_global_memory(),
            _ => {
                let pays = BIN_SHARE.reached_by(b, b.div(self.total, b.max(bin_count, 1)));
                b.branch(b.and(fits, pays), in_local, || histogram.in_global_memory());
            }
        }
        operands(&results)
    }

    fn method(&self, monoid: &Monoid, parts: &[Type]) -> Method {
        let vars = &self.cx.program.vars;
        // An update in place cannot be repeated, as a kernel that allocates may be.
        let allocates =
            shapes::may_allocate(vars, &self.op.body) || shapes::may_allocate(vars, &monoid.combine);
        let widest = parts.iter().map(|part| part.prim.bytes()).max().expect("an element has a part");
        match shapes::atomics(vars, monoid) {
            _ if allocates || parts.iter().any(Type::is_array) => Method::Lists,
            Some(atomics) if widest <= 4 || self.gpu.target.has_int64_atomics => Method::Atomics(atomics),
            _ if widest <= 4 && parts.len() == 1 => Method::CompareExchange,
            _ => Method::Lists,
        }
    }
}

impl<'a> Histogram<'_, '_, 'a, '_> {
    /// How many bins fit in local memory, beside what a group of useful size needs. It may be 0.
    fn most_local_bins(&self) -> i64 {
        let (gpu, bytes) = (self.nest.gpu, local_bytes(&prims(&self.entry)));
        match self.method {
            _ if self.nest.crew(&self.entry) == Crew::Thread => 0,
            Method::Lists => (gpu.local_room(2 * self.entry.len() + 2) / (bytes + 4) - 4 * WARP).max(0),
            _ => (gpu.local_room(self.entry.len()) - i64::from(gpu.target.max_group_size)).max(0) / bytes,
        }
    }

    fn in_local_memory(&self) {
        let (nest, b, bin_count) = (self.nest, self.nest.b, self.bin_count);
        let affordable = b.div(nest.total, b.mul(b.max(bin_count, 1), ELEMENTS_PER_MERGED_BIN));
        let chunks = nest.chunks_within(Crew::Team, nest.total, b.min(affordable, GROUP_COUNT.get(b)));
        // A device compiles the kernel for each size of its local memory, so there should be few.
        let bits = b.sub(64, b.op(ScalarOp::LeadingZeros, &[b.sub(b.max(bin_count, WARP), 1)]));
        let capacity = b.bind(b.min(b.op(ScalarOp::Shl, &[1.into(), bits]), self.most_local_bins()));
        let tables = nest.buffers(&self.entry, b.bind(b.mul(chunks.count, bin_count)));

        nest.gpu.for_each_group(
            nest.cx,
            "histogram_local",
            |_| chunks.count,
            |group, number| {
                let table = group.table(&prims(&self.entry), capacity);
                let range = nest.chunk(nest.total, chunks.len, number);
                group.share_out(bin_count, |bin| self.clear(&table, bin));
                if let Method::Lists = self.method {
                    self.fold_local_lists(group, &table, capacity, range);
                } else {
                    b.barrier(Space::Local);
                    group.share_out(b.bind(range.len(b)), |offset| {
                        self.update(&table, b.bind(b.add(range.start, offset)))
                    });
                    b.barrier(Space::Local);
                }
                group.share_out(bin_count, |bin| {
                    nest.write(
                        &tables,
                        b.bind(b.add(b.mul(number, bin_count), bin)),
                        &nest.read(&table, bin),
                    );
                });
            },
        );
        self.merge(&tables, chunks.count);
    }

    fn in_global_memory(&self) {
        let nest = self.nest;
        let update_all =
            |table| nest.for_each("histogram_global", nest.total, |position| self.update(table, position));
        match self.method {
            Method::Lists => self.fold_global_lists(),
            _ if self.entry == nest.op.elements[self.target.depth..] => update_all(&self.dests),
            _ => {
                let table = nest.buffers(&self.entry, self.bin_count);
                nest.for_each("histogram_clear", self.bin_count, |bin| self.clear(&table, bin));
                update_all(&table);
                self.merge(&table, 1.into());
            }
        }
    }

    /// Folds the element at a position into its bin of `table`, atomically.
    fn update(&self, table: &[Array<'a>], position: Expr<'a>) {
        let (nest, b) = (self.nest, self.nest.b);
        nest.at_bin(self.target, &nest.get(&Source::Computed, position), |bin, values| {
            let Method::Atomics(atomics) = &self.method else {
                return self.compare_exchange(table[0].memory, bin, values);
            };
            for ((&atomic, table), value) in atomics.iter().zip(table).zip(self.widened(values)) {
                b.atomic(atomic, table.memory, bin, value.scalar());
            }
        });
    }

    /// A plain read would race, so the first attempt guesses that the bin is still neutral. An
    /// attempt fails only if another thread's succeeded.
    fn compare_exchange(&self, table: Var, bin: Expr<'a>, values: &[Operand<'a>]) {
        let (nest, b) = (self.nest, self.nest.b);
        let bits = |value| b.op(ScalarOp::Bitcast(Prim::U32), &[value]);
        let guess = self.widened(&nest.neutral(self.monoid))[0].scalar();
        b.repeat_while(
            &[guess],
            |expected| {
                let guess = b.bind(expected[0]);
                let fold = nest.combine(self.monoid, &self.narrowed(&[guess.into()]), values);
                let found =
                    b.atomic(AtomicOp::CompareExchange(guess), table, bin, self.widened(&fold)[0].scalar());
                b.assign(expected[0], found);
                b.not(b.eq(bits(found), bits(guess)))
            },
            |_| (),
        );
    }

    /// Takes an element for each thread at a time. The first to enter a list is the one that folds
    /// it. See Note [Lists of bins].
    fn fold_local_lists(
        &self,
        group: &Group<'_, 'a>,
        table: &[Array<'a>],
        capacity: Expr<'a>,
        range: Range<'a>,
    ) {
        let (nest, b) = (self.nest, self.nest.b);
        let (heads, links) =
            (group.table(&[Prim::U32], capacity)[0].memory, group.slots(&[Prim::U32], 1)[0].memory);
        let staged = group.slots(&prims(&self.entry), 1);
        group.share_out(self.bin_count, |bin| b.store(heads, bin, NO_LINK));
        b.barrier(Space::Local);
        strided(b, range.start, group.size, range.end, |start| {
            let (position, owned) = (b.bind(b.add(start, group.thread)), b.declare(-1));
            b.when(b.lt(position, range.end), || {
                nest.at_bin(self.target, &nest.get(&Source::Computed, position), |bin, values| {
                    nest.write(&staged, group.thread, values);
                    let next = self.push(heads, bin, links, group.thread);
                    b.assign(owned, b.select(b.eq(next, NO_LINK), bin, -1));
                });
            });
            b.barrier(Space::Local);
            b.when(b.le(0, owned), || {
                let fold = nest.accumulator(&nest.read(table, owned.into()));
                self.fold_list(&fold, b.load(heads, owned), links, &staged);
                nest.write(table, owned.into(), &nest.finish(fold));
                b.store(heads, owned, NO_LINK);
            });
            b.barrier(Space::Local);
        });
    }

    /// Few bins get several lists each, so that enough threads fold them. Batches bound the memory,
    /// and keep a link within 32 bits. See Note [Lists of bins].
    fn fold_global_lists(&self) {
        let (nest, b, bin_count) = (self.nest, self.nest.b, self.bin_count);
        // Each batch visits every bin, so shorter ones would take more than linear time.
        nest.in_batches(b.max(bin_count, 1), |batch| {
            let (start, len) = (batch.start, b.bind(batch.len(b)));
            let lists_each = b.div(b.min(busy_threads(b), b.div(len, 4)), b.max(bin_count, 1));
            let lists_each = b.bind(b.max(b.min(lists_each, MOST_LISTS_PER_BIN), 1));
            let list_count = b.bind(b.mul(lists_each, bin_count));
            let (staged, tables) = (nest.buffers(&self.entry, len), nest.buffers(&self.entry, list_count));
            let [bins, links] = [Prim::I64, Prim::U32].map(|prim| nest.cx.allocate(prim, &[len]));
            let heads = b.allocate(Prim::U32, &[list_count], Contents::Zeros, None);

            // The program's own code may be launched again, so the pushes have their own kernel.
            nest.for_each("histogram_stage", len, |slot| {
                let found = b.declare(-1);
                nest.at_bin(
                    self.target,
                    &nest.get(&Source::Computed, b.bind(b.add(start, slot))),
                    |bin, values| {
                        b.assign(found, bin);
                        nest.write(&staged, slot, values);
                    },
                );
                b.store(bins.memory, slot, found);
            });
            nest.for_each("histogram_link", b.select(b.lt(0, bin_count), len, 0), |slot| {
                let bin = b.bind(b.load(bins.memory, slot));
                let list = b.add(b.mul(b.rem(slot, lists_each), bin_count), bin);
                b.when(b.le(0, bin), || _ = self.push(heads, list, links.memory, slot));
            });
            nest.for_each("histogram_fold", list_count, |list| {
                let fold = nest.accumulator(&nest.neutral(self.monoid));
                self.fold_list(&fold, b.load(heads, list), links.memory, &staged);
                nest.write(&tables, list, &nest.finish(fold));
            });
            b.emit(Instr::Free(heads.into()));
            nest.release(&[staged, vec![bins, links]].concat());
            self.merge(&tables, lists_each);
        });
    }

    /// Puts the element in `slot` at the head of a list, and gives the link that was there.
    fn push(&self, heads: Var, list: Expr<'a>, links: Var, slot: Expr<'a>) -> Expr<'a> {
        let b = self.nest.b;
        let next = b.atomic(AtomicOp::Exchange, heads, list, b.cast(b.add(slot, 1), Prim::U32));
        b.store(links, slot, next);
        next
    }

    fn fold_list(&self, fold: &Accumulator<'a>, head: Expr<'a>, links: Var, staged: &[Array<'a>]) {
        let (nest, b) = (self.nest, self.nest.b);
        b.repeat_while(
            &[head],
            |link| b.not(b.eq(link[0], NO_LINK)),
            |link| {
                let slot = b.bind(b.sub(b.cast(link[0], Prim::I64), 1));
                nest.absorb(fold, self.monoid, &nest.read(staged, slot));
                b.assign(link[0], b.load(links, slot));
            },
        );
    }

    /// Folds `count` tables that lie one after another into the destinations, and releases them.
    fn merge(&self, tables: &[Array<'a>], count: Expr<'a>) {
        let (nest, b, dests) = (self.nest, self.nest.b, &self.dests);
        let may_repeat = self.entry.iter().any(Type::is_array)
            || shapes::may_allocate(&nest.cx.program.vars, &self.monoid[0].combine);
        let fresh = |dest: &Array<'a>| nest.cx.allocate(dest.prim(), dest.shape);
        let merged: Vec<_> = if may_repeat { dests.iter().map(fresh).collect() } else { dests.clone() };
        nest.for_each("histogram_merge", self.bin_count, |bin| {
            let fold = nest.accumulator(&nest.read(dests, bin));
            nest.cx.repeat(0.into(), count, |table| {
                let entry = nest.read(tables, b.bind(b.add(b.mul(table, self.bin_count), bin)));
                nest.absorb(&fold, self.monoid, &self.narrowed(&entry));
            });
            nest.write(&merged, bin, &nest.finish(fold));
        });
        if may_repeat {
            dests.iter().zip(merged).for_each(|(&dest, merged)| nest.cx.write(dest, &[], merged.into()));
        }
        nest.release(tables);
    }

    fn clear(&self, table: &[Array<'a>], bin: Expr<'a>) {
        self.nest.write(table, bin, &self.widened(&self.nest.neutral(self.monoid)));
    }

    fn widened(&self, element: &[Operand<'a>]) -> Vec<Operand<'a>> {
        self.cast(element, &self.entry)
    }

    fn narrowed(&self, entry: &[Operand<'a>]) -> Vec<Operand<'a>> {
        self.cast(entry, &self.nest.op.elements[self.target.depth..])
    }

    fn cast(&self, values: &[Operand<'a>], types: &[Type]) -> Vec<Operand<'a>> {
        let b = self.nest.b;
        let cast = |(&value, ty): (&Operand<'a>, &Type)| match value {
            Operand::Scalar(scalar) => b.bind(b.cast(scalar, ty.prim)).into(),
            Operand::Array(_) => value,
        };
        values.iter().zip(types).map(cast).collect()
    }
}
