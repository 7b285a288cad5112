//! The sizes of tiles, which follow from the fold's body and the target.

use kenaz_ir::invariance::{Rows, Slice, Tiling};
use kenaz_ir::{Op, Prim, Stmt, VarId, Vars};
use rustc_hash::FxHashSet;

use crate::CpuTarget;
use crate::lower::plan::own_work;
use crate::tight::{TIGHT, TIGHT_STEPS};

/// Each row of a tile that is read in place takes an address register.
const MOST_ROWS: u32 = 8;
const MOST_LANES: u32 = 128;
/// The most work in one step of a register tile. A longer body hides latency by itself, and is slow
/// to compile.
const MOST_UNROLLED: u32 = 400;
/// How much of one row a block folds at a time. A strip of rows then fits the first-level cache.
const RUN_BYTES: usize = 1 << 10;

/// The register tile, and the bounds of a cache block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    /// The rows of a tile. Each has accumulators of its own.
    pub(super) rows: u16,
    /// Its columns, which are lanes.
    pub(super) columns: u16,
    /// The lanes of one register.
    pub(super) register: u16,
    /// The elements of the fold in one trip of a tile's loop.
    pub(super) steps: u16,
    /// The most elements of the fold that a block takes at a time.
    pub(super) depth: i64,
    /// The most rows whose values for so many elements stay in the cache.
    pub(super) cached_rows: i64,
    /// The same for columns.
    pub(super) cached_columns: i64,
}

impl Shape {
    pub(super) fn of(vars: &Vars, tiling: &Tiling, target: &CpuTarget) -> Self {
        let prims = |values: &[VarId]| values.iter().map(|&value| vars.prim(value)).collect::<Vec<_>>();
        let [of_row, of_column] = [&tiling.per_row, &tiling.per_column].map(|side| prims(&side.values));
        let folded = prims(&tiling.fold.stmt.results);
        let bits = lane_bits(&[&of_row[..], &of_column, &folded].concat());
        let registers = |prims: &[Prim]| prims.iter().map(|prim| prim.bits().div_ceil(bits)).sum::<u32>();
        let register = target.vector_bits / bits;

        let operators = tiling.fold.monoids().iter().flat_map(|monoid| &monoid.combine.stmts);
        let work = work(vars, tiling.rest.step.iter().copied().chain(operators));
        let temporaries = (tiling.rest.step.len() as u32).saturating_sub(1).clamp(1, 4);
        let held = registers(&prims(&held(vars, &tiling.rest)));
        let fits = |&(rows, vectors): &(u32, u32)| {
            let of_columns = vectors * (registers(&of_column) + held);
            // A single row's values come and go among the temporaries.
            let of_rows = if rows == 1 { 0 } else { registers(&of_row) };
            let live = rows * vectors * registers(&folded) + of_columns + of_rows;
            live + temporaries <= target.tile_registers()
                && rows * vectors * work <= MOST_UNROLLED
                && vectors * register <= MOST_LANES
        };
        let folds_per_load = |&(rows, vectors): &(u32, u32)| {
            let loads = rows * registers(&of_row) + vectors * registers(&of_column);
            (rows * vectors * 1024 / loads.max(1), rows * vectors)
        };
        let most_rows = if matches!(tiling.rows, Rows::Single) { 1 } else { MOST_ROWS };
        // Where arithmetic takes the time and not loads, a round height gains more, by leaving no tile part empty.
        let heights = (1..=most_rows).filter(|rows| work <= TIGHT || rows.is_power_of_two());
        let tiles = heights.flat_map(|rows| [1, 2, 4].map(|vectors| (rows, vectors)));
        let (rows, vectors) = tiles.filter(fits).max_by_key(folds_per_load).unwrap_or((1, 1));

        let bytes = |prims: &[Prim]| prims.iter().map(|prim| prim.bytes()).sum::<usize>().max(1);
        let depth = (RUN_BYTES / bytes(&of_row).max(bytes(&of_column))).clamp(32, 256);
        // The other half of the cache is for what passes through.
        let cached = |prims: &[Prim], tile: u32| {
            let count = target.cache_bytes as usize / 2 / (depth * bytes(prims));
            (count as i64 / i64::from(tile)).max(1) * i64::from(tile)
        };
        Self {
            rows: rows as u16,
            columns: (vectors * register) as u16,
            register: register as u16,
            steps: if work <= TIGHT && !target.unrolls_loops() { TIGHT_STEPS } else { 1 },
            depth: depth as i64,
            cached_rows: cached(&of_row, rows),
            cached_columns: cached(&of_column, vectors * register),
        }
    }
}

/// The width of the type that should fill a register. An `i64` beside narrower numbers is usually an
/// index, and takes several registers instead.
fn lane_bits(prims: &[Prim]) -> u32 {
    let numbers = prims.iter().filter(|&&prim| !matches!(prim, Prim::Bool | Prim::I64));
    numbers.map(|prim| prim.bits()).max().unwrap_or(if prims.contains(&Prim::I64) { 64 } else { 8 })
}

/// The numbers from before the fold that each of its steps needs.
fn held(vars: &Vars, slice: &Slice) -> Vec<VarId> {
    let mut used = FxHashSet::default();
    slice.step.iter().for_each(|stmt| stmt.for_each_use(vars, &mut |var| _ = used.insert(var)));
    let is_number = |var: &VarId| !vars[*var].is_array() && vars.prim(*var) != Prim::I64;
    slice
        .setup
        .iter()
        .flat_map(|stmt| stmt.results.iter().copied())
        .filter(|var| used.contains(var) && is_number(var))
        .collect()
}

fn work<'s>(vars: &Vars, stmts: impl Iterator<Item = &'s Stmt>) -> u32 {
    let mut work = 0;
    for stmt in stmts {
        stmt.op.any(&mut |op| {
            work += own_work(vars, op);
            false
        });
    }
    work.min(MOST_UNROLLED.into()) as u32
}

/// Whether each scalar that a slice reads for a level lies next to the one for the fold's next element.
pub(super) fn reads_along_fold(
    vars: &Vars,
    tiling: &Tiling,
    slice: &Slice,
    by_level: impl Fn(VarId) -> bool,
) -> bool {
    let moving = tiling.fold.op.body.dependents(vars, &[tiling.fold.index()]);
    slice.step.iter().all(|stmt| match &stmt.op {
        Op::Index { indices, .. } if by_level(stmt.results[0]) && !vars[stmt.results[0]].is_array() => {
            indices[indices.len() - 1].as_var().is_some_and(|last| moving.contains(&last))
        }
        _ => true,
    })
}

/// Whether a slice does no more than find its values in memory.
pub(super) fn only_reads(vars: &Vars, slice: &Slice) -> bool {
    let finds = |stmt: &&Stmt| match &stmt.op {
        Op::Index { .. } => true,
        Op::Scalar(..) => vars.prim(stmt.results[0]) == Prim::I64 && own_work(vars, &stmt.op) == 1,
        _ => false,
    };
    slice.step.iter().all(finds) && slice.setup.iter().all(|stmt| stmt.is_light())
}
