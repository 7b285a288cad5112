//! Transposing loads.
//!
//! Where each lane walks along a row of its own, one iteration reads a column: one scalar load for
//! each lane. Instead, several iterations' elements are loaded from each row at once, and shuffles
//! turn those pieces of rows into columns.

use indexmap::IndexSet;
use kenaz_imp::{Block, Expr, Instr, Part, Type, Var, for_each_stmt};
use kenaz_ir::Prim;
use kenaz_ir::ScalarOp::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::control::Lanes;
use super::facts::for_each_expr;
use super::memory::stored;
use super::registers::Registers;
use super::value::{Address, Parts, Value};
use super::variables::{Binding, all_lanes};

/// Shuffles that stay within groups of this many bytes are the cheap ones on every machine.
pub(crate) const PIECE_BYTES: usize = 16;

/// A buffered tile takes this much of each row, which is a cache line. Rows that are a power of two
/// apart evict each other, so a line that is left half read would be fetched again.
const BUFFERED_BYTES: usize = 64;

/// The most operations on registers that an unrolled tile may come to.
const MOST_UNROLLED: usize = 256;

/// A load at `start + lane * stride + index`.
#[derive(Clone, Copy)]
struct Walk<'a> {
    load: Expr<'a>,
    start: Var,
    stride: Expr<'a>,
}

impl Walk<'_> {
    fn prim(self) -> Prim {
        stored(self.start.ty.prim())
    }

    /// The number of columns in a piece.
    fn width(self) -> usize {
        PIECE_BYTES / self.prim().bytes()
    }
}

impl<'a> Lanes<'a, '_> {
    /// Emits a loop of step 1 tile by tile, if it has loads that gain by that.
    pub(super) fn tile(&mut self, index: Var, start: Expr<'a>, end: Expr<'a>, body: Block<'a>) -> bool {
        if self.active.as_int() != Some(1) {
            return false;
        }
        let r = self.registers;
        let trips = end.as_int().zip(start.as_int()).map_or(i128::MAX, |(end, start)| end - start);
        let mut walks = self.walks(index, body);
        walks.retain(|walk| walk.width() <= r.count.into() && walk.width() as i128 <= trips);
        let Some(columns) = walks.iter().map(|walk| walk.width()).max() else { return false };
        let parts = |walk: &Walk| usize::from(r.count / r.ty(walk.prim()).lanes());
        let live = columns * walks.iter().map(parts).sum::<usize>();
        let fits = live <= r.target.vector_registers() as usize / 2;
        if fits && unrolled_size(body).is_some_and(|size| size * columns * parts(&walks[0]) <= MOST_UNROLLED)
        {
            self.unroll(&walks, columns, index, [start, end], body);
        } else {
            self.buffer(&walks, index, [start, end], body);
        }
        true
    }

    /// The loads that may be done ahead of their iterations, and that are columns.
    fn walks(&mut self, index: Var, body: Block<'a>) -> Vec<Walk<'a>> {
        let (r, aliases) = (self.registers, self.context.aliases);
        let (mut written, mut may_stop) = (FxHashSet::default(), false);
        let mut steps = Steps([(index, Some(1))].into_iter().collect());
        for_each_stmt(body, &mut |stmt| {
            match stmt.instr {
                Instr::Store { memory, .. } | Instr::Compress { memory, .. } => {
                    _ = written.insert(aliases.class(memory))
                }
                // A check may be all that keeps a later iteration's load in range.
                Instr::Fail(..) | Instr::EachLane(_) => may_stop = true,
                _ => {}
            }
            stmt.instr.for_each_part(|part| {
                if let Part::Declares(var) | Part::Assigns(var) = part {
                    steps.0.insert(var, None);
                }
            });
        });
        if may_stop {
            return Vec::new();
        }

        // The addresses are found as those of an iteration 0, whether or not there is one.
        self.bindings.insert(index, Binding::Fixed(Value::int(Prim::I64, 0)));
        let mut loads = IndexSet::new();
        for stmt in body {
            stmt.instr.for_each_part(|part| {
                let Part::Expr(expr) = part else { return };
                expr.for_each_node(&mut |node| match node {
                    Expr::Load(memory, at) if steps.of(Expr::Offset(memory, at)) == Some(1) => {
                        _ = loads.insert((memory, at))
                    }
                    _ => {}
                });
            });
            if let Instr::Let(var, value) = stmt.instr
                && let Some(step) = steps.of(value)
            {
                steps.0.insert(var, Some(step));
                self.declare(var, value, self.region);
            }
        }
        loads.retain(|&(memory, _)| !written.contains(&aliases.class(memory)));
        let walk = |(memory, at)| {
            let address = self.address(Expr::Offset(memory, at));
            let Value::Affine { base, stride } = address.offset else { return None };
            let is_column = stride.as_int().is_none_or(|stride| stride.abs() > 1);
            is_column.then(|| Walk { load: Expr::Load(memory, at), start: r.pointer(address, base), stride })
        };
        loads.into_iter().filter_map(walk).collect()
    }

    /// Keeps each tile in registers, and repeats the body for each of its columns.
    fn unroll(
        &mut self,
        walks: &[Walk<'a>],
        columns: usize,
        index: Var,
        [start, end]: [Expr<'a>; 2],
        body: Block<'a>,
    ) {
        let (r, b) = (self.registers, self.registers.b);
        let whole = r.pure(b.add(start, b.and(b.sub(b.max(start, end), start), -(columns as i64))));
        self.repeat(start, whole, columns as i64, |lanes, first| {
            let at = |column: usize| r.pure(b.add(first, column as i64));
            let tiles: Vec<Vec<_>> = (walks.iter())
                .map(|&walk| {
                    (0..columns)
                        .step_by(walk.width())
                        .flat_map(|column| r.transpose(walk, at(column)))
                        .collect()
                })
                .collect();
            for column in 0..columns {
                lanes.tiled.extend(walks.iter().zip(&tiles).map(|(walk, tile)| (walk.load, tile[column])));
                lanes.iteration(index, Value::Uniform(at(column)), body);
            }
        });
        walks.iter().for_each(|walk| _ = self.tiled.remove(&walk.load));
        self.repeat(whole, end, 1, |lanes, at| lanes.iteration(index, Value::Uniform(at), body));
    }

    /// Writes each tile's columns to a buffer, from which one copy of the body reads them.
    fn buffer(&mut self, walks: &[Walk<'a>], index: Var, [start, end]: [Expr<'a>; 2], body: Block<'a>) {
        let (r, b, count) = (self.registers, self.registers.b, i64::from(self.registers.count));
        let most =
            walks.iter().map(|walk| BUFFERED_BYTES / walk.prim().bytes()).max().expect("a walk") as i64;
        let buffers: Vec<_> =
            walks.iter().map(|walk| b.scratch(walk.prim(), (most * count) as u32)).collect();
        let column_of = |buffer: Var, column: Expr<'a>| {
            let offset = Value::affine(r.pure(b.mul(column, count)), 1.into());
            Address { prim: buffer.ty.prim(), base: Some(buffer), offset }
        };
        self.repeat(start, end, most, |lanes, first| {
            let columns = r.pure(b.min(b.sub(end, first), most));
            for (&walk, &buffer) in walks.iter().zip(&buffers) {
                let save = |column, parts| r.store_cached(column_of(buffer, column), Value::Varying(parts));
                let whole = r.pure(b.and(columns, -(walk.width() as i64)));
                lanes.repeat(0.into(), whole, walk.width() as i64, |_, column| {
                    let tile = r.transpose(walk, r.pure(b.add(first, column)));
                    (0..).zip(tile).for_each(|(k, parts)| save(b.add(column, k), parts));
                });
                lanes.repeat(whole, columns, 1, |_, column| {
                    let offset = Value::affine(r.pure(b.add(first, column)), walk.stride);
                    let address = Address { prim: walk.start.ty.prim(), base: Some(walk.start), offset };
                    save(column, r.load_parts(address, all_lanes()));
                });
            }
            lanes.repeat(0.into(), columns, 1, |lanes, column| {
                for (walk, &buffer) in walks.iter().zip(&buffers) {
                    lanes.tiled.insert(walk.load, r.load_parts(column_of(buffer, column), all_lanes()));
                }
                lanes.iteration(index, Value::Uniform(r.pure(b.add(first, column))), body);
            });
        });
        walks.iter().for_each(|walk| _ = self.tiled.remove(&walk.load));
    }
}

impl<'a> Registers<'a, '_> {
    /// The columns of one piece of every row, from column `first` on.
    fn transpose(&self, walk: Walk<'a>, first: Expr<'a>) -> Vec<Parts<'a>> {
        let (ty, width) = (self.ty(walk.prim()), walk.width() as u16);
        let (piece, lanes) = (Type::Vector { prim: walk.prim(), lanes: width }, ty.lanes());
        let load = |row: u16| {
            self.load_row(piece, walk.start, self.b.add(self.b.mul(i64::from(row), walk.stride), first))
        };
        let interleave = |a, b, half: u16| {
            self.permute(
                a,
                b,
                (0..lanes).map(|l| l % 2 * lanes + l / width * width + half * width / 2 + l % width / 2),
            )
        };
        let squares: Vec<_> = (0..self.count)
            .step_by(lanes.into())
            .map(|top| {
                // Register `k` starts with row `k` of each of the squares that lie side by side in it.
                let pieces = |k| self.collect((top + k..top + lanes).step_by(width.into()).map(load));
                let mut rows: Vec<_> = (0..width).map(|k| self.regroup(pieces(k), lanes)[0]).collect();
                for _ in 0..width.ilog2() {
                    let (upper, lower) = rows.split_at(rows.len() / 2);
                    rows = upper
                        .iter()
                        .zip(lower)
                        .flat_map(|(&a, &b)| [0, 1].map(|half| interleave(a, b, half)))
                        .collect();
                }
                rows
            })
            .collect();
        (0..walk.width()).map(|column| self.collect(squares.iter().map(|square| square[column]))).collect()
    }

    fn store_cached(&self, address: Address<'a>, value: Value<'a>) {
        self.store(address, value, all_lanes(), kenaz_imp::StoreHint::Cached);
    }
}

/// How much each variable of a loop grows from one iteration to the next, where that is constant
/// and the variable can be computed ahead. One that is not listed is from outside the loop.
struct Steps(FxHashMap<Var, Option<i64>>);

impl Steps {
    fn of(&self, expr: Expr) -> Option<i64> {
        match expr {
            Expr::Const(_) | Expr::Data(..) => Some(0),
            Expr::Var(var) => self.0.get(&var).copied().unwrap_or(Some(0)),
            Expr::Offset(memory, &index) => self.of(memory.into())?.checked_add(self.of(index)?),
            Expr::Op(Add, _, &[a, b]) => self.of(a)?.checked_add(self.of(b)?),
            Expr::Op(Sub, _, &[a, b]) => self.of(a)?.checked_sub(self.of(b)?),
            Expr::Op(op, ty, operands) if !op.divides(ty.prim()) => {
                operands.iter().all(|&operand| self.of(operand) == Some(0)).then_some(0)
            }
            _ => None,
        }
    }
}

/// The number of operations in a body that has no loop.
fn unrolled_size(body: Block) -> Option<usize> {
    let (mut size, mut loops) = (0, false);
    for_each_stmt(body, &mut |stmt| loops |= matches!(stmt.instr, Instr::For { .. } | Instr::While { .. }));
    for_each_expr(body, &mut |expr| {
        expr.for_each_node(&mut |node| size += usize::from(matches!(node, Expr::Op(..))))
    });
    (!loops).then_some(size)
}
