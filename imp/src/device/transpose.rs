//! Replaces each [`DeviceOp::Transpose`] by a call of a host function that launches a kernel. There
//! is one such function, and so one kernel, for each element type.
//!
//! A group reads a tile into local memory in the order of the source, and writes it out in the
//! order of the target, so both sides coalesce. A tile is 32 by 32 where the matrix allows. Where
//! one extent is shorter the tile spans it and grows along the other, and where a whole matrix is
//! smaller than a tile, a tile holds several.
//!
//! In local memory the tile's shorter side varies fastest. Walking along the longer side then has
//! a stride `s`, which returns to the same bank after `lcm(s, banks)` elements. One element of
//! padding at that period keeps a warp's accesses in distinct banks.

use bumpalo::Bump;
use indexmap::IndexSet;
use kenaz_ir::{Prim, Scalar};

use crate::{
    Builder, Callee, DeviceOp, DeviceQuery, Expr, Function, Instr, Kernel, Program, Rewrite, SizeClass, Slot,
    Space, Var, for_each_stmt,
};

/// The side of a tile, unless local memory is too small for that.
const SIDE: i64 = 32;

pub(super) fn expand_transposes<'a>(arena: &'a Bump, program: Program<'a>) -> Program<'a> {
    let mut prims = IndexSet::new();
    for function in &program.functions {
        for_each_stmt(function.body, &mut |stmt| {
            if let Instr::Device(DeviceOp::Transpose { to, .. }) = stmt.instr {
                prims.insert(to.ty().prim());
            }
        });
    }
    if prims.is_empty() {
        return program;
    }
    let kernels = program.kernels();
    let mut calls = Calls { b: Builder::resume(arena, &program), prims };
    let mut functions: Vec<_> =
        calls.prims.iter().map(|&prim| host_function(&calls.b, prim, &kernels)).collect();
    functions.extend(
        program.functions.iter().map(|function| Function { body: calls.block(function.body), ..*function }),
    );
    calls.b.finish(functions, program.foreign)
}

/// Makes room for the new functions before the others, and calls them.
struct Calls<'a> {
    b: Builder<'a>,
    prims: IndexSet<Prim>,
}

impl<'a> Rewrite<'a> for Calls<'a> {
    fn builder(&self) -> &Builder<'a> {
        &self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let (position, args, results) = match instr {
            Instr::Device(&DeviceOp::Transpose { to, from, count, rows, columns }) => {
                let position = self.prims.get_index_of(&to.ty().prim()).expect("it was listed");
                (position, self.b.slice(&[to, count, columns, rows, from, count, rows, columns]), &[][..])
            }
            Instr::Call { callee: Callee::Defined(position), args, results } => {
                (self.prims.len() + position, args, results)
            }
            _ => return self.keep(instr),
        };
        self.b.emit(Instr::Call { callee: Callee::Defined(position), args, results });
    }
}

/// It takes the target and the source as arrays of three dimensions.
fn host_function<'a>(b: &Builder<'a>, prim: Prim, others: &[&Kernel]) -> Function<'a> {
    let mut name = format!("transpose_{prim}");
    while others.iter().any(|kernel| kernel.name == name) {
        name.push('_');
    }
    let name = &*b.arena().alloc_str(&name);
    let param_slots = b.slice(&[Slot { prim, rank: 3 }; 2]);
    let params: Vec<_> = Slot::flatten(param_slots).map(|ty| b.var(ty)).collect();
    let (to, from, shape) = (params[0], params[4], [5, 6, 7].map(|k| Expr::from(params[k])));
    let body = b.block(|| {
        let shorter = b.bind(b.min(shape[1], shape[2]));
        let copy = || b.emit(Instr::Copy { to: to.into(), from: from.into(), count: b.product(&shape) });
        b.when(b.lt(0, b.min(shape[0], shorter)), || {
            b.branch(b.eq(shorter, 1), copy, || dispatch(b, name, to, from, shape));
        });
    });
    Function { name, param_slots, result_slots: &[], params: b.slice(&params), body, results: &[] }
}

/// How a tile lies in local memory. Each value is a `u32`, which every device divides quickly.
#[derive(Clone, Copy)]
struct Layout<'a> {
    /// Matrices, rows and columns.
    extents: [Expr<'a>; 3],
    row_stride: Expr<'a>,
    column_stride: Expr<'a>,
    padding_period: Expr<'a>,
}

impl<'a> Layout<'a> {
    fn new(b: &Builder<'a>, prim: Prim, extents: [Expr<'a>; 3]) -> Self {
        let [_, rows, columns] = extents;
        let narrow = |value| b.bind(b.cast(value, Prim::U32));
        let (banks, shorter) = (Expr::from(banks(prim)), b.min(rows, columns));
        let common_factor = b.min(b.and(shorter, b.sub(0, shorter)), banks);
        let by_rows = b.le(columns, rows);
        Self {
            extents: extents.map(narrow),
            row_stride: narrow(b.select(by_rows, columns, 1)),
            column_stride: narrow(b.select(by_rows, 1, rows)),
            padding_period: narrow(b.div(b.mul(shorter, banks), common_factor)),
        }
    }

    fn position(self, b: &Builder<'a>, [matrix, row, column]: [Expr<'a>; 3]) -> Expr<'a> {
        let [_, rows, columns] = self.extents;
        let within = b.add(b.mul(row, self.row_stride), b.mul(column, self.column_stride));
        let dense = b.bind(b.add(b.mul(matrix, b.mul(rows, columns)), within));
        b.cast(b.add(dense, b.div(dense, self.padding_period)), Prim::I64)
    }
}

/// An element of eight bytes takes two of the 32 banks.
fn banks(prim: Prim) -> i64 {
    if prim.bytes() == 8 { 16 } else { 32 }
}

fn padded<'a>(b: &Builder<'a>, prim: Prim, elements: Expr<'a>) -> Expr<'a> {
    b.add(elements, b.div(elements, banks(prim)))
}

/// The power of two, up to [`SIDE`], whose square fills most of local memory.
fn largest_side<'a>(b: &Builder<'a>, prim: Prim) -> Expr<'a> {
    let room = b.bind(b.div(b.get_size_max(SizeClass::LocalBytes), prim.bytes().max(4) as i64));
    let sides = (1..=SIDE.ilog2()).map(|bits| 1 << bits);
    b.bind(sides.fold(1.into(), |smaller: Expr, side: i64| {
        b.select(b.le(padded(b, prim, (side * side).into()), room), side, smaller)
    }))
}

fn dispatch<'a>(b: &Builder<'a>, name: &str, to: Var, from: Var, shape: [Expr<'a>; 3]) {
    let ([count, rows, columns], prim) = (shape, to.ty.prim());
    let full = largest_side(b, prim);
    let tile = b.bind(b.mul(full, full));
    let side = |own, other| b.bind(b.min(own, b.mul(b.div(full, b.min(other, full)), full)));
    let (tile_rows, tile_columns) = (side(rows, columns), side(columns, rows));
    let is_whole = b.and(b.eq(tile_rows, rows), b.eq(tile_columns, columns));
    let matrices = b.bind(b.select(is_whole, b.div(tile, b.mul(tile_rows, tile_columns)), 1));
    let extents = [matrices, tile_rows, tile_columns];
    let is_square = b.bind(b.and(b.eq(tile_rows, SIDE), b.eq(tile_columns, SIDE)));
    // The usual tile has its own code, in which the divisors are constants.
    let square = Layout::new(b, prim, [1.into(), SIDE.into(), SIDE.into()]);
    let general = Layout::new(b, prim, extents);

    let threads = b.get_size(b.named_size("transpose.group_size", SizeClass::GroupSize, Some(256)));
    let rounds = b.bind(b.div_ceil(tile, threads));
    let kernel = b.general_kernel(name, &[threads], &[(prim, padded(b, prim, tile))], |local| {
        let origin = [0, 1, 2].map(|axis| b.bind(b.mul(DeviceQuery::GroupId(2 - axis as u8), extents[axis])));
        let present = [0, 1, 2]
            .map(|axis| b.bind(b.cast(b.min(b.sub(shape[axis], origin[axis]), extents[axis]), Prim::U32)));
        // Visits the tile with `axes` from slowest to fastest, which is their order in global memory.
        let sweep = |axes: [usize; 3], layout: Layout<'a>, transfer: &dyn Fn(Expr<'a>, Expr<'a>)| {
            b.repeat(0, rounds, 1, |round| {
                let mut rest = b.bind(b.cast(
                    b.add(b.mul(round, DeviceQuery::LocalSize(0)), DeviceQuery::LocalId(0)),
                    Prim::U32,
                ));
                let mut place = [Scalar::zero(Prim::U32).into(); 3];
                for axis in [axes[2], axes[1]] {
                    place[axis] = b.bind(b.rem(rest, layout.extents[axis]));
                    rest = b.bind(b.div(rest, layout.extents[axis]));
                }
                place[axes[0]] = rest;
                b.when(b.all(axes.map(|axis| b.lt(place[axis], present[axis]))), || {
                    let global = axes.iter().fold(0.into(), |outer: Expr, &axis| {
                        b.add(b.mul(outer, shape[axis]), b.add(origin[axis], b.cast(place[axis], Prim::I64)))
                    });
                    transfer(global, layout.position(b, place));
                });
            });
        };
        let phase = |axes, transfer: &dyn Fn(Expr<'a>, Expr<'a>)| {
            b.branch(is_square, || sweep(axes, square, transfer), || sweep(axes, general, transfer));
        };
        phase([0, 1, 2], &|global, position| b.store(local[0], position, b.load(from, global)));
        b.barrier(Space::Local);
        phase([0, 2, 1], &|global, position| b.store(to, global, b.load(local[0], position)));
    });
    b.dispatch(
        kernel,
        &[b.div_ceil(columns, tile_columns), b.div_ceil(rows, tile_rows), b.div_ceil(count, matrices)],
    );
}
