//! Building and launching kernels.
//!
//! A caller says what one thread or one group does, and how many there are. If the threads need
//! [expanded](expand) arrays, fewer are launched, and each stands for several in turn.

mod blocks;
mod expand;
mod interleave;
mod tidy;

use std::cell::{Cell, RefCell};

use kenaz_imp::lower::{Array, Lowering};
use kenaz_imp::{Block, Builder, DeviceQuery, Expr, Instr, LocalMemory, Space, Type, Var};
use kenaz_ir::{Prim, Scalar};

use self::expand::Expansion;
pub(super) use self::expand::saturating_product;
use super::Gpu;
use super::sizes::{GROUP_COUNT, GROUP_SIZE, busy_threads};

/// Local memory that is left to the emitter.
const RESERVED_LOCAL_BYTES: i64 = 64;
/// A device rounds the size of each block of local memory up to a multiple of this.
const LOCAL_ALIGNMENT: i64 = 16;

/// A group, as the code of one of its threads sees it.
pub(super) struct Group<'g, 'a> {
    b: &'g Builder<'a>,
    /// The number of threads.
    pub(super) size: Expr<'a>,
    /// The position of this thread.
    pub(super) thread: Expr<'a>,
    /// The threads that are wanted. Limits of the device and of memory may allow fewer.
    pub(super) wanted_size: Cell<Expr<'a>>,
    /// The local memory that blocks of slots should leave to tables.
    pub(super) bytes_set_aside: Cell<i64>,
    local: RefCell<Vec<LocalBlock<'a>>>,
}

/// A block of local memory with `for_each_thread * size + fixed` elements.
struct LocalBlock<'a> {
    memory: Var,
    for_each_thread: i64,
    fixed: Expr<'a>,
    is_free: bool,
}

/// The local memory that an element takes. A narrow one has a word to itself.
pub(super) fn local_bytes(prims: &[Prim]) -> i64 {
    prims.iter().map(|prim| prim.bytes().max(4) as i64).sum()
}

impl<'a> Gpu<'a> {
    /// Runs `fill` for each number below `count`: as a map kernel on the host, and elsewhere as a loop.
    pub(super) fn for_each(
        &self,
        cx: &Lowering<'a, '_>,
        label: &str,
        count: Expr<'a>,
        fill: impl FnOnce(Expr<'a>),
    ) {
        if !self.on_host() {
            return cx.repeat(0.into(), count, fill);
        }
        let b = &cx.b;
        let count = b.bind(count);
        let (number, body, expansion) = self.kernel_body(cx, |number| {
            self.note_bound(number, count);
            fill(number);
        });
        let launch = |thread, body, threads| {
            let kernel = b.kernel(&self.kernel_name(label), thread, body);
            b.emit(Instr::Launch { kernel, threads, parallel: Scalar::from(true).into() });
        };
        let Some(affordable) = expansion.affordable_threads() else {
            return launch(number, b.block(|| expansion.emit(&[], number.into(), body)), count);
        };
        let threads = b.bind(b.max(b.min(count, b.min(affordable, busy_threads(b))), 0));
        let (buffers, thread) = (expansion.buffers(threads), b.var(Type::Scalar(Prim::I64)));
        let body = b.block(|| {
            stand_in(b, number, thread.into(), threads, count, || {
                expansion.emit(&buffers, thread.into(), body)
            });
        });
        launch(thread, body, threads);
        buffers.into_iter().for_each(|buffer| cx.release(buffer));
    }

    /// Launches a general kernel. `fill` builds its body from the group and the group's number.
    /// That settles the size of a group, from which `count` gives the number of groups.
    pub(super) fn for_each_group(
        &self,
        cx: &Lowering<'a, '_>,
        label: &str,
        count: impl FnOnce(Expr<'a>) -> Expr<'a>,
        fill: impl FnOnce(&Group<'_, 'a>, Expr<'a>),
    ) {
        let b = &cx.b;
        let (size, thread) = (DeviceQuery::LocalSize(0).into(), DeviceQuery::LocalId(0).into());
        let (wanted_size, bytes_set_aside) = (Cell::new(GROUP_SIZE.get(b)), Cell::new(0));
        let group = Group { b, size, thread, wanted_size, bytes_set_aside, local: RefCell::default() };
        let (number, body, expansion) = self.kernel_body(cx, |number| fill(&group, number));
        let local = group.local.into_inner();
        let fitting = b.min(group.wanted_size.get(), self.most_threads(b, &local));
        let affordable = expansion.affordable_threads();
        let size = b.bind(affordable.map_or(fitting, |threads| b.min(fitting, threads)));
        let count = b.bind(count(size));

        let (own_number, thread) = (DeviceQuery::GroupId(0).into(), DeviceQuery::GlobalId(0).into());
        let (groups, buffers, body) = match affordable {
            None => {
                let body = b.block(|| {
                    b.emit(Instr::Let(number, own_number));
                    expansion.emit(&[], thread, body);
                });
                (count, Vec::new(), body)
            }
            Some(threads) => {
                let groups = b.bind(b.max(b.min(count, b.min(b.div(threads, size), GROUP_COUNT.get(b))), 0));
                let buffers = expansion.buffers(b.bind(b.mul(groups, size)));
                let body = b.block(|| {
                    stand_in(b, number, own_number, groups, count, || {
                        expansion.emit(&buffers, thread, body);
                        b.barrier(Space::Local);
                    });
                });
                (groups, buffers, body)
            }
        };
        let local = b.arena().alloc_slice_fill_iter(local.iter().map(|block| LocalMemory {
            memory: block.memory,
            count: b.add(b.mul(size, block.for_each_thread), block.fixed),
        }));
        let group = kenaz_imp::Group { size: [size, 1.into(), 1.into()], local };
        let thread = b.var(Type::Scalar(Prim::I64));
        b.dispatch(b.grouped_kernel(&self.kernel_name(label), thread, Some(group), body), &[groups]);
        buffers.into_iter().for_each(|buffer| cx.release(buffer));
    }

    /// The local memory that is left for the elements of this many blocks.
    pub(super) fn local_room(&self, blocks: usize) -> i64 {
        i64::from(self.target.max_local_bytes) - RESERVED_LOCAL_BYTES - LOCAL_ALIGNMENT * blocks as i64
    }

    /// The largest group that the limits of the target allow.
    fn most_threads(&self, b: &Builder<'a>, local: &[LocalBlock<'a>]) -> Expr<'a> {
        let (mut room, mut for_each_thread) = (Expr::from(self.local_room(local.len())), 0);
        for block in local {
            let bytes = local_bytes(&[block.memory.ty.prim()]);
            room = b.sub(room, b.mul(block.fixed, bytes));
            for_each_thread += block.for_each_thread * bytes;
        }
        let most = Expr::from(i64::from(self.target.max_group_size));
        if for_each_thread == 0 { most } else { b.min(most, b.div(room, for_each_thread)) }
    }

    /// The block that `fill` builds from a number, which is not yet declared.
    fn kernel_body<'k, 'p>(
        &self,
        cx: &'k Lowering<'a, 'p>,
        fill: impl FnOnce(Expr<'a>),
    ) -> (Var, Block<'a>, Expansion<'k, 'a, 'p>) {
        let number = cx.b.var(Type::Scalar(Prim::I64));
        self.first_kernel_var.set(Some(number.id));
        let body = cx.in_other_thread(|| cx.b.block(|| fill(number.into())));
        self.first_kernel_var.set(None);
        let body = tidy::tidy(&cx.b, &self.cells, body);
        (number, body, Expansion::plan(cx, &self.target, body, number.id, self.bounds.take()))
    }

    fn kernel_name(&self, label: &str) -> String {
        format!("{label}_{}", self.kernel_count.replace(self.kernel_count.get() + 1))
    }
}

/// Runs `fill` with `number` declared as each of `first`, `first + step` and so on below `end`.
fn stand_in<'a>(
    b: &Builder<'a>,
    number: Var,
    first: Expr<'a>,
    step: Expr<'a>,
    end: Expr<'a>,
    fill: impl FnOnce(),
) {
    strided(b, first, step, end, |next| {
        b.emit(Instr::Let(number, next));
        fill();
    });
}

/// A loop whose step is known only at run time.
pub(super) fn strided<'a>(
    b: &Builder<'a>,
    first: Expr<'a>,
    step: Expr<'a>,
    end: Expr<'a>,
    fill: impl FnOnce(Expr<'a>),
) {
    b.repeat_while(
        &[first],
        |next| b.lt(next[0], end),
        |next| {
            fill(b.bind(next[0]));
            b.assign(next[0], b.add(next[0], step));
        },
    );
}

impl<'a> Group<'_, 'a> {
    /// A block of local memory for each type, with `count` elements for each thread.
    pub(super) fn slots(&self, prims: &[Prim], count: i64) -> Vec<Array<'a>> {
        self.blocks(prims, count, 0.into())
    }

    /// A block of local memory for each type, with a number of elements that the host knows.
    pub(super) fn table(&self, prims: &[Prim], count: Expr<'a>) -> Vec<Array<'a>> {
        self.blocks(prims, 0, count)
    }

    /// Lets later [slots](Self::slots) be those that were handed out so far. A barrier must lie between
    /// the last use of the old and the first of the new.
    pub(super) fn recycle_slots(&self) {
        self.local.borrow_mut().iter_mut().for_each(|block| block.is_free = block.for_each_thread > 0);
    }

    /// Shares the numbers below `count` among the threads, with neighbours at neighbouring ones.
    pub(super) fn share_out(&self, count: Expr<'a>, fill: impl FnOnce(Expr<'a>)) {
        strided(self.b, self.thread, self.size, count, fill);
    }

    fn blocks(&self, prims: &[Prim], for_each_thread: i64, fixed: Expr<'a>) -> Vec<Array<'a>> {
        let b = self.b;
        let shape = b.slice(&[b.add(b.mul(self.size, for_each_thread), fixed)]);
        let block = |&prim| {
            let mut local = self.local.borrow_mut();
            let serves = |block: &&mut LocalBlock| {
                block.is_free && block.memory.ty.prim() == prim && block.for_each_thread == for_each_thread
            };
            if let Some(block) = local.iter_mut().find(serves) {
                block.is_free = false;
                return Array::view(block.memory, shape);
            }
            let memory = b.var(Type::Memory(prim));
            local.push(LocalBlock { memory, for_each_thread, fixed, is_free: false });
            Array::view(memory, shape)
        };
        prims.iter().map(block).collect()
    }
}
