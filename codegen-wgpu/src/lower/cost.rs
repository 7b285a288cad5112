//! The cost model: how wide a team is, how large a tile, and when a copy pays.
//!
//! It counts the traffic of global memory, as the simulator does. No number here has been measured
//! on a GPU. Those that a tuner may change are [named sizes](super::sizes).

use kenaz_imp::{Builder, Expr};
use kenaz_ir::{Op, Prim, ScalarOp, Stmt};

use super::sizes::{GROUP_SIZE, LARGE_ARRAY, LONG_SEGMENT, MANY_TILES, THREAD_SHARE, busy_threads};
use super::team::Seating;
use super::worker::WARP;

/// The bytes that global memory moves at a time.
const SECTOR_BYTES: i64 = 32;
/// How often transposing moves each element: it is read and written.
const TRANSPOSE_MOVES: i64 = 2;
/// Tiles are not used where padding would multiply the work by more than this.
const MOST_PADDING: i64 = 4;
/// The most points in a tile with a halo: a few for each thread.
pub(super) const TILE_POINTS: i64 = 1024;
/// The halo that a tile keeps for offsets whose radius is known only at run time.
pub(super) const MOST_RADIUS: i64 = 8;
/// Stages are stored rather than let halos multiply the work of one by more than this.
pub(super) const MOST_RECOMPUTING: f64 = 4.0;
/// What passing through local memory costs each point, in reads of global memory.
const PATCH_READS: f64 = 2.0;
/// What a read costs whose neighbours lie in other sectors, in the same unit.
const STRIDED_READS: f64 = 8.0;
/// The size of a maths function or a loop, in simple statements.
const LARGE_STATEMENT: usize = 16;
/// The most simple statements in the unrolled step of a register tile.
const UNROLLED_STATEMENTS: usize = 256;
/// The most registers that the running folds of one thread take.
const FOLD_REGISTERS: usize = 32;

/// The threads for each of `count` segments of a length.
pub(super) fn team_width<'a>(b: &Builder<'a>, seating: Seating, count: Expr<'a>, len: Expr<'a>) -> Expr<'a> {
    let (size, count) = (GROUP_SIZE.get(b), b.max(count, 1));
    let width = match seating {
        // A warp for each, or more if they are long or few. Whole warps then waste no thread.
        Seating::Along => {
            let is_long = LONG_SEGMENT.reached_by(b, len);
            let wanted =
                b.bind(b.min(len, b.select(is_long, size, b.max(b.div(busy_threads(b), count), WARP))));
            b.min(b.select(b.le(wanted, WARP), wanted, next_power_of_two(b, wanted)), size)
        }
        // A warp's worth of teams in each group, or more if the threads would have little to do.
        Seating::Across => b.min(b.div(size, b.min(count, WARP)), b.div(len, b.max(THREAD_SHARE.get(b), 1))),
    };
    b.bind(b.max(width, 1))
}

/// The least power of two that is at least `value` and at least 2.
pub(super) fn next_power_of_two<'a>(b: &Builder<'a>, value: Expr<'a>) -> Expr<'a> {
    let bits = b.sub(64, b.op(ScalarOp::LeadingZeros, &[b.sub(b.max(value, 2), 1)]));
    b.op(ScalarOp::Shl, &[1.into(), bits])
}

/// Whether to transpose a batch of matrices for so many reads, as an `f32`, that step down their
/// columns. Each such read moves a sector, or a row if that is shorter.
pub(super) fn transposing_pays<'a>(
    b: &Builder<'a>,
    prim: Prim,
    shape: [Expr<'a>; 3],
    reads: Expr<'a>,
) -> Expr<'a> {
    let ([_, rows, columns], in_sector) = (shape, SECTOR_BYTES / prim.bytes() as i64);
    let (count, float) = (b.bind(b.product(&shape)), |value| b.cast(value, Prim::F32));
    let saved = b.mul(reads, float(b.sub(b.min(columns, in_sector), 1)));
    let gains = b.and(b.le(in_sector, rows), b.lt(float(b.mul(count, TRANSPOSE_MOVES)), saved));
    LARGE_ARRAY.reached_by(b, b.select(gains, count, 0))
}

/// Whether to run `points` in so many tiles of `area` points each.
pub(super) fn tiles_pay<'a>(b: &Builder<'a>, points: Expr<'a>, tiles: Expr<'a>, area: i64) -> Expr<'a> {
    let is_dense = b.le(b.mul(tiles, area / MOST_PADDING), points);
    MANY_TILES.reached_by(b, b.select(is_dense, tiles, 0))
}

/// Whether to copy to local memory what a tile reads of an array, which is `growth` elements for each
/// point, rather than make so many `reads` of global memory at each.
pub(super) fn patch_pays(reads: i64, is_strided: bool, growth: f64) -> bool {
    reads as f64 * if is_strided { STRIDED_READS } else { 1.0 } > growth + PATCH_READS
}

/// The most points that a thread folds at once, if each runs these statements and has so many parts.
pub(super) fn points_in_registers<'s>(step: impl IntoIterator<Item = &'s Stmt>, parts: usize) -> i64 {
    (UNROLLED_STATEMENTS / size(step).max(1)).min(FOLD_REGISTERS / parts.max(1)).max(1) as i64
}

/// The code of some statements, in simple statements.
fn size<'s>(stmts: impl IntoIterator<Item = &'s Stmt>) -> usize {
    let mut total = 0;
    for stmt in stmts {
        stmt.op.any(&mut |op| {
            let is_large = matches!(
                op,
                Op::Scalar(ScalarOp::Math(_), _) | Op::For { .. } | Op::While { .. } | Op::Seg(_)
            );
            total += if is_large { LARGE_STATEMENT } else { 1 };
            false
        });
    }
    total
}
