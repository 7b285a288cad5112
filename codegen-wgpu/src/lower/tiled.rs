//! The `Tiled` schedule: a group for each tile of points, which share the inputs of their folds.
//!
//! The [`Tiling`] splits a fold's body into what is the same along a row of points, what is the same
//! along a column, and the rest. A group takes a stretch of the fold at a time. It computes the first
//! two kinds of value into *panels* of local memory, and then each thread runs the rest for a few rows
//! by a few columns, whose folds it keeps in registers. So an input is read from global memory once for
//! each tile, and from local memory once for each of those blocks.
//!
//! A tile that overhangs the space repeats its last row or column: see Note [Slices run at real points].

use kenaz_imp::lower::{Accumulator, Array, Operand};
use kenaz_imp::{Expr, Space};
use kenaz_ir::invariance::{InnerFold, Rows, Slice, Tiling};
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::{Prim, ScalarOp, VarId};

use super::cost;
use super::grid::Grid;
use super::kernel::{Group, local_bytes};
use super::layout::Neighbours;
use super::points::Points;
use super::shapes::{self, Binders};
use super::worker::{WARP, scalar_prims};

/// The two tiled levels, as positions in pairs.
const ROWS: usize = 0;
const COLUMNS: usize = 1;

/// How a tile is divided. Pairs are for the rows and the columns.
#[derive(Clone, Copy)]
struct Shape {
    threads: [i64; 2],
    /// The points of each thread. They lie as far apart as there are threads.
    registers: [i64; 2],
    /// The elements of the fold in a stretch.
    depth: i64,
}

impl Shape {
    fn span(self, level: usize) -> i64 {
        self.threads[level] * self.registers[level]
    }

    /// The distance between a panel's values for successive elements of the fold. It keeps a warp on
    /// different banks whether its threads go along the fold or across it.
    fn pitch(self, level: usize) -> i64 {
        if self.span(level) == 1 { 1 } else { self.span(level) + (WARP / self.depth).max(1) }
    }
}

struct Tiler<'t, 'n, 'a, 'p> {
    points: &'t Points<'t, 'n, 'a, 'p>,
    tiling: Tiling<'t>,
    shape: Shape,
}

/// One level of a tile, as a thread sees it.
struct Level<'t, 'a> {
    /// The variable of its index, unless it has a single point.
    index: Option<VarId>,
    extent: Expr<'a>,
    /// The index at which the tile starts.
    first: Expr<'a>,
    /// The position of the thread's first point in the tile.
    thread: Expr<'a>,
    /// The statements whose values depend on this level alone, and a panel for each value.
    slice: &'t Slice<'t>,
    panels: Vec<Array<'a>>,
}

impl Points<'_, '_, '_, '_> {
    /// `otherwise` serves a map that cannot be tiled, and sizes at which tiles do not pay.
    pub(super) fn in_tiles(&self, otherwise: impl FnOnce()) {
        match Tiler::new(self) {
            Some(tiler) => tiler.launch(otherwise),
            None => otherwise(),
        }
    }
}

impl<'t, 'n, 'a, 'p> Tiler<'t, 'n, 'a, 'p> {
    fn new(points: &'t Points<'t, 'n, 'a, 'p>) -> Option<Self> {
        let (vars, body) = (&points.nest.cx.program.vars, &points.map.body);
        let tiling = Tiling::of(vars, points.map).ok()?;
        let outer_extent =
            if let Rows::Fold(outer) = tiling.rows { outer.extent() } else { tiling.fold.extent() };
        let is_regular = Binders::of(vars, &points.nest.op.body).lack(&[tiling.fold.extent(), outer_extent]);
        // Reads that no panel serves are the bulk of the traffic, so they must coalesce.
        let misses = Neighbours::new(vars, body, &[body.params[tiling.columns]])
            .misses(tiling.rest.step.iter().copied());
        if !is_regular || misses > 0 || shapes::may_allocate(vars, body) {
            return None;
        }
        Some(Self { points, shape: Self::shape(points, &tiling)?, tiling })
    }

    /// The largest shape that the device and the registers have room for.
    fn shape(points: &Points, tiling: &Tiling) -> Option<Shape> {
        let (gpu, vars, monoids) = (points.nest.gpu, &points.nest.cx.program.vars, tiling.fold.monoids());
        let step =
            tiling.rest.step.iter().copied().chain(monoids.iter().flat_map(|monoid| &monoid.combine.stmts));
        let most_points = cost::points_in_registers(step, tiling.fold.op.elements.len());
        let shape = |threads, registers, depth| Shape { threads, registers, depth };
        let wanted = match tiling.rows {
            Rows::Single => vec![shape([1, 256], [1, 1], 256), shape([1, 64], [1, 1], 64)],
            Rows::Axis(_) => [4, 2, 1].map(|side| shape([16, 16], [side, side], 16)).to_vec(),
            Rows::Fold(_) => [(128, 8), (128, 2), (32, 1)]
                .map(|(threads, rows)| shape([1, threads], [rows, 1], 16))
                .to_vec(),
        };
        let slices = [&tiling.per_row, &tiling.per_column];
        let bytes = slices
            .map(|slice| local_bytes(&slice.values.iter().map(|&var| vars.prim(var)).collect::<Vec<_>>()));
        let room = gpu.local_room(slices.iter().map(|slice| slice.values.len()).sum());
        let shallower = |shape: Shape| [1, 2, 4].map(|by| Shape { depth: shape.depth / by, ..shape });
        wanted.into_iter().flat_map(shallower).find(|shape| {
            shape.threads[ROWS] * shape.threads[COLUMNS] <= i64::from(gpu.target.max_group_size)
                && shape.registers[ROWS] * shape.registers[COLUMNS] <= most_points
                && shape.depth * (shape.pitch(ROWS) * bytes[ROWS] + shape.pitch(COLUMNS) * bytes[COLUMNS])
                    <= room
        })
    }

    /// The axis of the space that each level is, if it is one.
    fn axes(&self) -> [Option<usize>; 2] {
        let outer = self.points.space.len() - self.points.map.space.len();
        let rows = if let Rows::Axis(axis) = self.tiling.rows { Some(outer + axis) } else { None };
        [rows, Some(outer + self.tiling.columns)]
    }

    fn launch(&self, otherwise: impl FnOnce()) {
        let (points, nest, b, shape) = (self.points, self.points.nest, self.points.nest.b, self.shape);
        let mut spans = vec![1; points.space.len()];
        for (level, axis) in self.axes().into_iter().enumerate() {
            axis.into_iter().for_each(|axis| spans[axis] = shape.span(level));
        }
        let grid = Grid::new(b, points.space, &spans);
        remark::emit(|| {
            let what = format!(
                "this map runs in tiles of {} by {}, if there are many",
                shape.span(ROWS),
                shape.span(COLUMNS)
            );
            Remark::new(b.span(), Outcome::Tiled, what)
                .because("invariant_inputs", "neighbouring points fold some of the same values")
                .see("the fold", self.tiling.fold.stmt.span)
        });
        let in_tiles = || {
            grid.for_each_tile(nest, "tiles", |group, corner| {
                group.wanted_size.set((shape.threads[ROWS] * shape.threads[COLUMNS]).into());
                self.tile(group, corner);
            });
        };
        b.branch(grid.pays(points.total), in_tiles, otherwise);
    }

    /// The code of a thread in the tile whose first point is `corner`.
    fn tile(&self, group: &Group<'_, 'a>, corner: &[Expr<'a>]) {
        let (points, cx, b, shape) = (self.points, self.points.nest.cx, self.points.nest.b, self.shape);
        points.enter_at(corner);
        let (axes, across) = (self.axes(), shape.threads[COLUMNS]);
        let levels = [ROWS, COLUMNS].map(|level| {
            let slice = [&self.tiling.per_row, &self.tiling.per_column][level];
            let prims: Vec<_> = slice.values.iter().map(|&var| cx.program.vars.prim(var)).collect();
            let own_axis = |axis| points.map.body.params[axis + points.map.space.len() - points.space.len()];
            Level {
                index: axes[level].map(own_axis),
                extent: axes[level].map_or(1.into(), |axis| points.space[axis]),
                first: axes[level].map_or(0.into(), |axis| corner[axis]),
                thread: b.bind([b.div(group.thread, across), b.rem(group.thread, across)][level]),
                slice,
                panels: group.table(&prims, (shape.depth * shape.pitch(level)).into()),
            }
        });
        let tile = Tile { tiler: self, group, levels };
        let store = |point: [Expr<'a>; 2]| {
            let mut indices = corner.to_vec();
            axes.iter()
                .zip(point)
                .for_each(|(axis, index)| axis.iter().for_each(|&axis| indices[axis] = index));
            points.nest.write(
                &points.outputs,
                points.position(&indices),
                &cx.operands(&points.map.body.results),
            );
        };
        match self.tiling.rows {
            Rows::Fold(outer) => tile.fold_rows(outer, store),
            _ => tile.finish(tile.fold(b.all([])), store),
        }
    }
}

struct Tile<'t, 'n, 'a, 'p> {
    tiler: &'t Tiler<'t, 'n, 'a, 'p>,
    group: &'t Group<'t, 'a>,
    levels: [Level<'t, 'a>; 2],
}

/// One of the points that a thread folds at once.
struct Point<'a> {
    /// Its position among the thread's rows and columns.
    registers: [usize; 2],
    /// What is known of it before the fold.
    scope: Vec<(VarId, Operand<'a>)>,
    fold: Accumulator<'a>,
}

impl<'a> Tile<'_, '_, 'a, '_> {
    /// Where the rows are the elements of an `outer` fold: takes a tile's worth of them at a time, and
    /// folds what each gives, in order.
    fn fold_rows(mut self, outer: InnerFold, store: impl FnOnce([Expr<'a>; 2])) {
        let (nest, shape) = (self.tiler.points.nest, self.tiler.shape);
        let (cx, b, inner_len) = (nest.cx, nest.b, nest.cx.operand(self.tiler.tiling.fold.extent()).scalar());
        let column = b.bind(b.add(self.levels[COLUMNS].first, self.levels[COLUMNS].thread));
        self.place(COLUMNS, self.levels[COLUMNS].thread);
        cx.statements(outer.before);
        let (fold, len) =
            (nest.accumulator(&nest.neutral(outer.monoids())), b.bind(cx.operand(outer.extent()).scalar()));
        b.repeat(0, len, shape.span(ROWS), |first| {
            let rows = &mut self.levels[ROWS];
            (rows.index, rows.extent, rows.first) = (Some(outer.index()), len, first);
            // The columns' panels are still there if they hold the whole of the inner fold.
            let folds = self.fold(b.bind(b.or(b.eq(first, 0), b.lt(shape.depth, inner_len))));
            self.for_each_point(folds, |_, values| {
                cx.statements(outer.before);
                self.complete(self.tiler.tiling.fold, values);
                nest.absorb(&fold, outer.monoids(), &cx.operands(&outer.op.body.results));
            });
        });
        b.when(b.lt(column, self.levels[COLUMNS].extent), || {
            self.place(COLUMNS, self.levels[COLUMNS].thread);
            self.complete(outer, nest.finish(fold));
            store([0.into(), column]);
        });
    }

    /// Runs the rest of the map's body at each of the thread's points.
    fn finish(&self, folds: Vec<Vec<Operand<'a>>>, store: impl FnOnce([Expr<'a>; 2])) {
        self.for_each_point(folds, |point, values| {
            self.complete(self.tiler.tiling.fold, values);
            store(point);
        });
    }

    /// Runs the statements around a fold whose results are known.
    fn complete(&self, fold: InnerFold, values: Vec<Operand<'a>>) {
        let cx = self.tiler.points.nest.cx;
        cx.statements(fold.before);
        cx.define(&fold.stmt.results, values);
        cx.statements(fold.after);
    }

    /// The innermost fold at each of the thread's points, row by row. The columns' panels are filled
    /// only if `needs_columns`.
    fn fold(&self, needs_columns: Expr<'a>) -> Vec<Vec<Operand<'a>>> {
        let Tiler { points, tiling, shape } = self.tiler;
        let (nest, cx, b) = (points.nest, points.nest.cx, points.nest.b);
        let [rows, columns] = shape.registers.map(|count| 0..count as usize);
        let own = rows.flat_map(|row| columns.clone().map(move |column| [row, column]));
        let own: Vec<_> = own.map(|registers| self.start(registers)).collect();
        let len = b.bind(cx.operand(tiling.fold.extent()).scalar());
        b.repeat(0, len, shape.depth, |start| {
            let count = b.bind(b.min(b.sub(len, start), shape.depth));
            self.fill_panels(ROWS, start, count);
            b.when(needs_columns, || self.fill_panels(COLUMNS, start, count));
            b.barrier(Space::Local);
            b.repeat(0, count, 1, |offset| {
                let shared = [ROWS, COLUMNS].map(|level| {
                    let slot =
                        |register| b.add(b.mul(offset, shape.pitch(level)), self.offset(level, register));
                    let read = |register: i64| nest.read(&self.levels[level].panels, slot(register.into()));
                    (0..shape.registers[level]).map(read).collect::<Vec<_>>()
                });
                cx.define(&[tiling.fold.index()], [b.bind(b.add(start, offset)).into()]);
                for Point { registers, scope, fold } in &own {
                    scope.iter().for_each(|&(var, value)| cx.define(&[var], [value]));
                    for level in [ROWS, COLUMNS] {
                        cx.define(
                            &self.levels[level].slice.values,
                            shared[level][registers[level]].iter().copied(),
                        );
                    }
                    self.step(fold);
                }
            });
            b.barrier(Space::Local);
        });
        own.into_iter().map(|point| nest.finish(point.fold)).collect()
    }

    fn start(&self, registers: [usize; 2]) -> Point<'a> {
        let (nest, tiling) = (self.tiler.points.nest, &self.tiler.tiling);
        for level in [ROWS, COLUMNS] {
            self.place(level, self.offset(level, (registers[level] as i64).into()));
        }
        nest.cx.statements(tiling.rest.setup.iter().copied());
        let results = tiling.rest.setup.iter().flat_map(|stmt| stmt.results.iter().copied());
        let known = self.levels.iter().filter_map(|level| level.index).chain(results);
        let scope = known.map(|var| (var, nest.cx.operand(var))).collect();
        Point { registers, scope, fold: nest.accumulator(&nest.neutral(tiling.fold.monoids())) }
    }

    /// Folds in one element. A product that is only added goes in with a multiply-add.
    fn step(&self, fold: &Accumulator<'a>) {
        let (nest, tiling) = (self.tiler.points.nest, &self.tiler.tiling);
        let (cx, so_far) = (nest.cx, nest.current(fold));
        cx.statements(tiling.rest.step.iter().copied());
        let mut next =
            nest.combine(tiling.fold.monoids(), &so_far, &cx.operands(&tiling.fold.op.body.results));
        for (part, factors) in tiling.summed_products(&cx.program.vars).into_iter().enumerate() {
            if let Some(factors) = factors.filter(|_| nest.gpu.target.has_fma) {
                let operands = [cx.scalars(&factors), vec![so_far[part].scalar()]].concat();
                next[part] = cx.b.bind(cx.b.op(ScalarOp::MulAdd, &operands)).into();
            }
        }
        nest.replace(fold, &next);
    }

    /// Computes a level's values for `count` elements of the fold. Neighbouring threads go along the
    /// fold or along the level, whichever makes more of their reads coalesce.
    fn fill_panels(&self, level: usize, start: Expr<'a>, count: Expr<'a>) {
        let Tiler { points, tiling, shape } = self.tiler;
        let (cx, b, Level { index, slice, panels, .. }) =
            (points.nest.cx, points.nest.b, &self.levels[level]);
        if slice.step.is_empty() {
            return;
        }
        let misses = |index| {
            Neighbours::new(&cx.program.vars, &points.map.body, &[index]).misses(slice.step.iter().copied())
        };
        let along_level = index.is_some_and(|index| misses(index) < misses(tiling.fold.index()));
        let (span, depth) = (shape.span(level), shape.depth);
        self.group.share_out((span * depth).into(), |number| {
            let (point, offset) = match along_level {
                true => (b.bind(b.rem(number, span)), b.bind(b.div(number, span))),
                false => (b.bind(b.div(number, depth)), b.bind(b.rem(number, depth))),
            };
            b.when(b.lt(offset, count), || {
                self.place(1 - level, 0.into());
                self.place(level, point);
                cx.statements(slice.setup.iter().copied());
                cx.define(&[tiling.fold.index()], [b.bind(b.add(start, offset)).into()]);
                cx.statements(slice.step.iter().copied());
                let slot = b.bind(b.add(b.mul(offset, shape.pitch(level)), point));
                points.nest.write(panels, slot, &cx.operands(&slice.values));
            });
        });
    }

    /// Runs `fill` with the indices and the fold of each of the thread's points that lies in the space.
    /// It is a loop, so that what follows the fold is emitted once.
    fn for_each_point(
        &self,
        folds: Vec<Vec<Operand<'a>>>,
        fill: impl FnOnce([Expr<'a>; 2], Vec<Operand<'a>>),
    ) {
        let (nest, b, count) = (self.tiler.points.nest, self.tiler.points.nest.b, folds.len() as i64);
        let block = |prim: Prim| Array::view(b.scratch(prim, count as u32), b.slice(&[count.into()]));
        let kept: Vec<_> = scalar_prims(&folds[0]).into_iter().map(block).collect();
        folds.iter().zip(0_i64..).for_each(|(fold, number)| nest.write(&kept, number.into(), fold));
        b.repeat(0, count, 1, |number| {
            let across = self.tiler.shape.registers[COLUMNS];
            let offsets =
                [self.offset(ROWS, b.div(number, across)), self.offset(COLUMNS, b.rem(number, across))];
            let point = [ROWS, COLUMNS].map(|level| b.bind(b.add(self.levels[level].first, offsets[level])));
            b.when(b.all([ROWS, COLUMNS].map(|level| b.lt(point[level], self.levels[level].extent))), || {
                [ROWS, COLUMNS].into_iter().for_each(|level| self.place(level, offsets[level]));
                fill(point, nest.read(&kept, number));
            });
        });
    }

    /// The position in the tile of one of the thread's rows or columns.
    fn offset(&self, level: usize, register: Expr<'a>) -> Expr<'a> {
        let b = self.tiler.points.nest.b;
        b.add(self.levels[level].thread, b.mul(register, self.tiler.shape.threads[level]))
    }

    /// Defines a level's index as that of a position in the tile, or as the last if that is beyond it.
    fn place(&self, level: usize, offset: Expr<'a>) {
        let (cx, Level { index, extent, first, .. }) = (self.tiler.points.nest.cx, &self.levels[level]);
        let value = cx.b.bind(cx.b.min(cx.b.add(*first, offset), cx.b.sub(*extent, 1)));
        cx.define(index.as_slice(), [value.into()]);
    }
}
