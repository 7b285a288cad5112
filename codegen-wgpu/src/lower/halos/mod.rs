//! Stencils in tiles with halos, and [pipelines](kenaz_ir::stages) of them.
//!
//! A group takes a tile of the space. It copies a *patch* of each input that it reads often, or reads
//! transposed, to local memory. Then each stage runs over the tile and its own halo, and what later
//! stages read stays in a patch too. A patch holds the array's true elements: it is cut off at the ends
//! of each axis, or goes on at the other end if a read wraps. So each stage keeps its own boundary rule.
//! Tiles that are far from the border run a copy of the body that has no boundary logic.

mod plan;

use kenaz_imp::lower::{Array, Lowering, Operand, Segmented, operands, scalars};
use kenaz_imp::{Expr, Space};
use kenaz_ir::remark::{self, Outcome, Remark};
use kenaz_ir::stages::{Pipeline, Reach};
use kenaz_ir::{Type, VarId};

pub(super) use self::plan::Plan;
use self::plan::{Patch, Stage};
use super::grid::Grid;
use super::kernel::Group;
use super::layout::{Axis, View, last_index};
use super::nest::Nest;
use super::points::Points;
use super::{Gpu, cost};

impl<'a> Nest<'_, 'a, '_> {
    /// Host code: runs a map in tiles where patches of its inputs pay, and `otherwise` where not.
    pub(super) fn with_halos(&self, outputs: &[Array<'a>], otherwise: impl FnOnce()) {
        let (vars, no_halo) = (&self.cx.program.vars, vec![Reach::default(); self.space.len()]);
        let stages = vec![Stage::new(vars, self.op, self.results, self.b.span(), no_halo)];
        match Plan::new(self.gpu, vars, stages).filter(|_| !self.op.elements.iter().any(Type::is_array)) {
            Some(plan) => launch(self, &plan, self.results, outputs, otherwise),
            None => otherwise(),
        }
    }
}

impl<'a> Gpu<'a> {
    /// How a group runs a pipeline, if its patches fit.
    pub(super) fn plan_stages<'p>(&self, cx: &Lowering, pipeline: &Pipeline<'p>) -> Option<Plan<'p>> {
        let vars = &cx.program.vars;
        let stages = pipeline.stages.iter();
        let stages =
            stages.map(|own| Stage::new(vars, own.map, &own.stmt.results, own.stmt.span, own.halo.clone()));
        Plan::new(self, vars, stages.collect())
    }

    /// Host code: runs the stages of a pipeline, and defines the arrays that are `stored`. Where tiles do
    /// not pay, each stage is a kernel and stores its arrays.
    pub(super) fn run_stages(&self, cx: &Lowering<'a, '_>, plan: &Plan, stored: &[VarId]) {
        let last = &plan.stages[plan.stages.len() - 1];
        cx.b.set_span(last.span);
        let outputs: Vec<_> = stored.iter().map(|&array| cx.allocate_result(array)).collect();
        launch(&Nest::new(self, Segmented::new(cx, last.map, last.results)), plan, stored, &outputs, || {
            let mut temporaries = Vec::new();
            for stage in &plan.stages {
                cx.b.set_span(stage.span);
                let nest = Nest::new(self, Segmented::new(cx, stage.map, stage.results));
                let place = |array: &VarId| match stored.iter().position(|own| own == array) {
                    Some(position) => outputs[position],
                    None => *temporaries.push_mut(cx.allocate(cx.program.vars.prim(*array), nest.space)),
                };
                let arrays: Vec<_> = stage.results.iter().map(place).collect();
                nest.coalescing(&[last_index(stage.map)], || Points::of_one_map(&nest, &arrays).in_threads());
                cx.define(stage.results, operands(&arrays));
            }
            temporaries.into_iter().for_each(|array| cx.release(array));
        });
        cx.define(stored, operands(&outputs));
    }
}

/// `nest` is that of any stage. There is an output for each array that is `stored`.
fn launch<'a>(
    nest: &Nest<'_, 'a, '_>,
    plan: &Plan,
    stored: &[VarId],
    outputs: &[Array<'a>],
    otherwise: impl FnOnce(),
) {
    let b = nest.b;
    remark::emit(|| {
        let tile = plan.tile.iter().map(i64::to_string).collect::<Vec<_>>().join(" by ");
        let what = match plan.stages.len() {
            1 => format!("this map runs in tiles of {tile}, if there are many"),
            count => format!("{count} maps run together in tiles of {tile}, if there are many"),
        };
        Remark::new(b.span(), Outcome::Tiled, what)
            .because("nearby_reads", "what a tile reads fits in local memory")
    });
    let grid = Grid::new(b, nest.space, &plan.tile);
    let in_tiles = || {
        grid.for_each_tile(nest, "stencil", |group, corner| {
            let patch = |patch: &Patch| {
                group.table(&[nest.cx.program.vars.prim(patch.array)], patch.count(&plan.tile).into())[0]
            };
            let tile = Tile { nest, plan, group, corner, memory: plan.patches().map(patch).collect() };
            plan.inputs.iter().zip(&tile.memory).for_each(|(patch, &memory)| tile.copy_in(patch, memory));
            for (position, stage) in plan.stages.iter().enumerate() {
                if position > 0 || !plan.inputs.is_empty() {
                    b.barrier(Space::Local);
                }
                let output =
                    |array| stored.iter().position(|own| own == array).map(|position| outputs[position]);
                tile.run(stage, &stage.results.iter().map(output).collect::<Vec<_>>());
            }
        });
    };
    let radii = plan.stages.iter().flat_map(|stage| &stage.radii);
    let are_near = radii.map(|&radius| b.le(nest.cx.operand(radius).scalar(), cost::MOST_RADIUS));
    b.branch(b.all(are_near.chain([grid.pays(nest.total)])), in_tiles, otherwise);
}

/// A tile, as a thread of its group sees it.
struct Tile<'t, 'n, 'a, 'p> {
    nest: &'t Nest<'n, 'a, 'p>,
    plan: &'t Plan<'t>,
    group: &'t Group<'t, 'a>,
    /// Its first point.
    corner: &'t [Expr<'a>],
    /// That of each patch.
    memory: Vec<Array<'a>>,
}

/// One point of a tile with a halo.
struct Point<'a> {
    /// Its position there.
    offsets: Vec<Expr<'a>>,
    /// The element that it stands for.
    indices: Vec<Expr<'a>>,
}

impl<'a> Tile<'_, '_, 'a, '_> {
    fn copy_in(&self, patch: &Patch, memory: Array<'a>) {
        let (cx, array) = (self.nest.cx, self.nest.cx.operand(patch.array).array());
        self.for_each_point(&patch.axes, &patch.halo, Some(array.shape), |point| {
            cx.write(self.shaped(patch, memory), &point.offsets, array.get(&cx.b, &point.indices));
        });
    }

    fn run(&self, stage: &Stage, outputs: &[Option<Array<'a>>]) {
        let (cx, b, space) = (self.nest.cx, self.nest.b, self.nest.space);
        b.set_span(stage.span);
        let axes: Vec<_> = (0..space.len()).collect();
        let sweep = |is_interior: bool| {
            let views = self.plan.patches().zip(&self.memory).flat_map(|(patch, &memory)| {
                let view = self.view(patch, memory, is_interior);
                patch.reads.iter().map(move |&read| (read, view.clone()))
            });
            self.nest.gpu.with_views(views.collect(), || {
                self.for_each_point(&axes, &stage.halo, (!is_interior).then_some(space), |point| {
                    let values = cx.apply(&stage.map.body, &scalars(&point.indices));
                    self.deliver(stage, &point, &values, outputs);
                });
            });
        };
        let (boundaries, margins) = stage.interior();
        if boundaries.is_empty() {
            return sweep(false);
        }
        let is_interior = b.all(axes.iter().flat_map(|&axis| {
            let (start, Reach { before, after, .. }) =
                (self.corner[axis], stage.halo[axis].then(margins[axis]));
            [b.le(before, start), b.le(b.add(start, self.plan.tile[axis] + after), space[axis])]
        }));
        b.branch(is_interior, || cx.assuming_inside(&boundaries, || sweep(true)), || sweep(false));
    }

    /// Writes a stage's values to their patches, and to their outputs unless they are of the halo.
    fn deliver(
        &self,
        stage: &Stage,
        point: &Point<'a>,
        values: &[Operand<'a>],
        outputs: &[Option<Array<'a>>],
    ) {
        let (cx, b, tile) = (self.nest.cx, self.nest.b, &self.plan.tile);
        for (patch, &memory) in self.plan.patches().zip(&self.memory) {
            if let Some(position) = stage.results.iter().position(|&array| array == patch.array) {
                cx.write(self.shaped(patch, memory), &point.offsets, values[position]);
            }
        }
        let with_halo = stage.halo.iter().enumerate().filter(|(_, reach)| **reach != Reach::default());
        let is_own = b.all(with_halo.flat_map(|(axis, reach)| {
            let (own, left) =
                (b.sub(point.offsets[axis], reach.before), b.sub(self.nest.space[axis], self.corner[axis]));
            [b.le(0, own), b.lt(own, b.min(tile[axis], left))]
        }));
        for (output, &value) in outputs.iter().zip(values) {
            output.iter().for_each(|&output| b.when(is_own, || cx.write(output, &point.indices, value)));
        }
    }

    /// Shares out the points of the tile and a halo, with the last of `axes` changing fastest. Those
    /// beyond `extents` are skipped or wrap. Without extents, there is no such point.
    fn for_each_point(
        &self,
        axes: &[usize],
        halo: &[Reach],
        extents: Option<&[Expr<'a>]>,
        fill: impl FnOnce(Point<'a>),
    ) {
        let b = self.nest.b;
        let shape: Vec<Expr> =
            axes.iter().map(|&axis| (self.plan.tile[axis] + halo[axis].span()).into()).collect();
        self.group.share_out(b.product(&shape), |number| {
            let (offsets, mut indices, mut tests) =
                (self.nest.unflatten(number, &shape), Vec::new(), Vec::new());
            for (position, &axis) in axes.iter().enumerate() {
                let index = b.bind(b.add(self.origin(axis, halo), offsets[position]));
                indices.push(match extents.map(|extents| extents[position]) {
                    Some(extent) if halo[axis].wraps => self.wrapped(index, extent),
                    Some(extent) => {
                        tests.extend([b.le(0, index), b.lt(index, extent)]);
                        index
                    }
                    None => index,
                });
            }
            b.when(b.all(tests), || fill(Point { offsets, indices }));
        });
    }

    /// Where a patch that wraps holds an element twice, the first serves.
    fn view(&self, patch: &Patch, memory: Array<'a>, is_interior: bool) -> View<'a> {
        let (b, room) = (self.nest.b, patch.room(&self.plan.tile));
        let axes = patch.axes.iter().enumerate().map(|(position, &axis)| {
            let period = (patch.halo[axis].wraps && !is_interior).then_some(self.nest.space[axis]);
            let origin = b.bind(self.origin(axis, &patch.halo));
            let origin = period.map_or(origin, |period| self.wrapped(origin, period));
            Axis { origin, period, stride: room[position + 1..].iter().product::<i64>().into() }
        });
        View { memory: memory.memory, axes: axes.collect() }
    }

    fn shaped(&self, patch: &Patch, memory: Array<'a>) -> Array<'a> {
        memory.reshaped(
            self.nest.b,
            &patch.room(&self.plan.tile).into_iter().map(Expr::from).collect::<Vec<_>>(),
        )
    }

    fn origin(&self, axis: usize, halo: &[Reach]) -> Expr<'a> {
        self.nest.b.sub(self.corner[axis], halo[axis].before)
    }

    fn wrapped(&self, index: Expr<'a>, extent: Expr<'a>) -> Expr<'a> {
        let b = self.nest.b;
        let rest = b.bind(b.rem(index, extent));
        b.bind(b.select(b.lt(rest, 0), b.add(rest, extent), rest))
    }
}
