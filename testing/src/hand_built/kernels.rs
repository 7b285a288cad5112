//! Cases for what kernels do, apart from atomics.

use kenaz_imp::DeviceQuery::{GlobalId, GlobalSize, GroupId, LocalId, LocalSize, LockstepWidth};
use kenaz_imp::{Contents, Expr, Instr, SizeClass, Space};
use kenaz_ir::Prim::{I32, I64};
use kenaz_ir::{Failure, Fault, Scalar, Span};

use super::{Case, block, gives, int, vector};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = vec![ids(), lockstep(), global_barrier(), colliding_stores(), thread_memory()];
    cases.extend([None, Some(64)].map(sum_in_local_memory));
    cases.extend([local_memory_sized_by_the_host(), arena(), arena_exhausted(), failure_before_a_barrier()]);
    cases
}

fn ids() -> Case {
    let (groups, size) = ([3, 2, 4], [4, 3, 2]);
    let extents = [0, 1, 2].map(|axis| groups[axis] * size[axis]);
    let threads: i64 = extents.iter().product();
    let expected = (0..threads).flat_map(|thread| {
        let global =
            [thread % extents[0], thread / extents[0] % extents[1], thread / extents[0] / extents[1]];
        (0..3).flat_map(move |axis| {
            [global[axis] / size[axis], global[axis] % size[axis], global[axis], size[axis], extents[axis]]
        })
    });
    Case::new("ids and sizes in three dimensions", vec![], vec![vector(I32, expected)], |b, _| {
        let out = block(b, I32, 15 * threads);
        let kernel = b.general_kernel("ids", &size.map(Expr::from), &[], |_| {
            let thread = (0..3)
                .rev()
                .fold(0.into(), |outer: Expr, axis| b.add(b.mul(outer, GlobalSize(axis)), GlobalId(axis)));
            let row = b.name(b.offset(out, b.mul(thread, 15)));
            let queries = (0..3).flat_map(|axis| {
                [GroupId, LocalId, GlobalId, LocalSize, GlobalSize].map(|query| query(axis))
            });
            (0..)
                .zip(queries)
                .for_each(|(position, query): (i64, _)| b.store(row, position, b.cast(query, I32)));
        });
        b.dispatch(kernel, &groups.map(Expr::from));
        b.dispatch(kernel, &[2.into(), 0.into()]);
        gives(out, 15 * threads)
    })
}

fn lockstep() -> Case {
    Case::new("the lockstep width is a power of two", vec![], vec![vector(I32, [1; 5])], |b, _| {
        let out = block(b, I32, 5);
        b.launch_map("lockstep", 5, |thread| {
            let is_power = b.eq(b.and(LockstepWidth, b.sub(LockstepWidth, 1)), 0);
            b.store(out, thread, b.cast(b.and(b.lt(0, LockstepWidth), is_power), I32));
        });
        gives(out, 5)
    })
}

fn sum_in_local_memory(group_size: Option<i64>) -> Case {
    let size = group_size.unwrap_or(128);
    let expected = vector(I32, (0..256 / size).map(|group| (2 * group * size..2 * (group + 1) * size).sum()));
    let name = format!("groups of {size} sum in local memory that a named size measures");
    let case = Case::new(name, vec![vector(I32, 0..512)], vec![expected], |b, params| {
        let size = b.get_size(b.named_size("group", SizeClass::GroupSize, Some(128)));
        let groups = b.bind(b.div(256, size));
        let out = block(b, I32, groups);
        let kernel = b.general_kernel("sum", &[size], &[(I32, b.mul(size, 2))], |local| {
            let (tile, me) = (local[0], Expr::from(LocalId(0)));
            let mine = b.name(b.offset(params[0], b.mul(GroupId(0), b.mul(size, 2))));
            [me, b.add(me, size)].into_iter().for_each(|index| b.store(tile, index, b.load(mine, index)));
            b.repeat_while(
                &[size],
                |half| b.lt(0, half[0]),
                |half| {
                    b.barrier(Space::Local);
                    b.when(b.lt(me, half[0]), || {
                        b.store(tile, me, b.add(b.load(tile, me), b.load(tile, b.add(me, half[0]))))
                    });
                    b.assign(half[0], b.div(half[0], 2));
                },
            );
            b.when(b.eq(me, 0), || b.store(out, GroupId(0), b.load(tile, 0)));
        });
        b.dispatch(kernel, &[groups]);
        gives(out, groups)
    });
    Case { sizes: group_size.map(|size| ("group", size)).into_iter().collect(), ..case }
}

fn local_memory_sized_by_the_host() -> Case {
    let (args, expected) = (vec![vector(I64, 0..100)], vec![vector(I64, (0..100).rev())]);
    Case::new("local memory has a size from the host", args, expected, |b, params| {
        let (source, count) = (params[0], Expr::from(params[1]));
        let out = block(b, I64, count);
        let kernel = b.general_kernel("reverse", &[16.into()], &[(I64, count)], |local| {
            b.repeat(LocalId(0), count, 16, |index| b.store(local[0], index, b.load(source, index)));
            b.barrier(Space::Local);
            b.repeat(LocalId(0), count, 16, |index| b.store(out, index, b.load(local[0], b.sub(99, index))));
        });
        b.dispatch(kernel, &[]);
        gives(out, count)
    })
}

fn global_barrier() -> Case {
    let expected = vector(I32, (0..192).map(|thread| thread ^ 63));
    Case::new("a barrier orders global memory", vec![], vec![expected], |b, _| {
        let (between, out) = (block(b, I32, 192), block(b, I32, 192));
        let kernel = b.general_kernel("swap", &[64.into()], &[], |_| {
            b.store(between, GlobalId(0), b.cast(GlobalId(0), I32));
            b.barrier(Space::Global);
            b.store(out, GlobalId(0), b.load(between, b.add(b.mul(GroupId(0), 64), b.sub(63, LocalId(0)))));
        });
        b.dispatch(kernel, &[3.into()]);
        gives(out, 192)
    })
}

fn colliding_stores() -> Case {
    Case::new("one of several colliding stores wins", vec![], vec![vector(I32, 0..7)], |b, _| {
        let out = block(b, I32, 7);
        b.launch_map("collide", 700, |thread| b.store_colliding(out, b.rem(thread, 7), b.cast(thread, I32)));
        b.launch_map("reduce", 7, |thread| b.store(out, thread, b.rem(b.load(out, thread), Scalar::from(7))));
        gives(out, 7)
    })
}

fn thread_memory() -> Case {
    let expected = vector(I32, (0..50).map(|thread| if thread % 2 == 0 { thread + 1 } else { -1 }));
    Case::new(
        "an address is of scratch or global memory",
        vec![vector(I32, 0..51)],
        vec![expected],
        |b, params| {
            let out = block(b, I32, 50);
            b.launch_map("choose", 50, |thread| {
                let (scratch, chosen) = (b.scratch(I32, 4), b.declare(Expr::Null(I32)));
                b.emit(Instr::Copy {
                    to: b.offset(scratch, 2),
                    from: b.offset(params[0], thread),
                    count: 2.into(),
                });
                b.store(out, thread, Scalar::from(-1));
                b.branch(
                    b.eq(b.rem(thread, 2), 0),
                    || b.assign(chosen, b.offset(scratch, 3)),
                    || b.assign(chosen, b.offset(out, thread)),
                );
                b.store(out, thread, b.load(chosen, 0));
            });
            gives(out, 50)
        },
    )
}

/// It needs a few hundred kilobytes, which is more than the host first gives.
fn arena() -> Case {
    let expected = vector(I64, (0..300).map(|thread| thread * (thread - 1) / 2));
    Case::new("the arena grows until a kernel fits", vec![], vec![expected], |b, _| {
        let out = block(b, I64, 300);
        b.launch_map("ragged", 300, |thread| {
            let (own, sum) = (b.allocate(I64, &[thread], Contents::Zeros, None), b.declare(0));
            b.repeat(0, thread, 1, |index| b.store(own, index, b.add(b.load(own, index), index)));
            b.repeat(0, thread, 1, |index| b.assign(sum, b.add(sum, b.load(own, index))));
            b.emit(Instr::Free(own.into()));
            b.store(out, thread, sum);
        });
        gives(out, 300)
    })
}

fn arena_exhausted() -> Case {
    let span = Span::caller();
    let case = Case::new("no arena fits a thread's block", vec![int(1 << 45)], vec![], |b, params| {
        b.set_span(span);
        b.launch_map("greedy", 1, |_| b.store(block(b, I32, params[0]), 0, Scalar::from(1)));
        vec![]
    });
    Case {
        expected: Err(Failure { fault: Fault::OutOfMemory, values: vec![(1_i64 << 45).into()], span }),
        ..case
    }
}

fn failure_before_a_barrier() -> Case {
    let span = Span::caller();
    let case = Case::new("a thread that fails holds up no barrier", vec![], vec![], |b, _| {
        b.set_span(span);
        let kernel = b.general_kernel("fail", &[64.into()], &[], |_| {
            b.repeat(0, 3, 1, |_| {
                b.check(b.not(b.eq(GlobalId(0), 77)), Fault::NegativeSize, &[GlobalId(0).into()]);
                b.barrier(Space::Local);
            });
        });
        b.dispatch(kernel, &[4.into()]);
        vec![]
    });
    Case { expected: Err(Failure { fault: Fault::NegativeSize, values: vec![77_i64.into()], span }), ..case }
}
