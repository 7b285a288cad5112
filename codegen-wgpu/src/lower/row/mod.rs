//! The `Group` schedule: a [team](super::team) for each point of a map, which is a *row*.
//!
//! Each thread of the team runs the body's scalar statements for itself. The threads share its maps,
//! folds and scans, and the arrays that those make lie in blocks of local memory. The leader does updates
//! and scatters alone. Short rows get narrow
//! teams, and several share a group if all are certain to reach the same barriers. A second kernel
//! serves rows whose arrays do not fit: it has a group for each, and keeps the blocks in global memory.

mod plan;
mod run;

use kenaz_imp::lower::Array;
use kenaz_imp::{Expr, Space};
use kenaz_ir::Prim;
use kenaz_ir::remark::{self, Outcome, Remark};

use self::plan::{Obstacle, Plan};
use self::run::{Pool, Row};
use super::cost;
use super::kernel::{local_bytes, saturating_product, strided};
use super::points::Points;
use super::sizes::{GROUP_COUNT, GROUP_SIZE};
use super::team::{Seating, Team};
use super::worker::WARP;

/// The blocks leave one part in this many of local memory to the slots of folds and scans.
const SLOT_SHARE: i64 = 4;
/// A bound on the local memory that each exchanged scalar takes in a group of one thread.
const SLOT_BYTES: i64 = 96;
/// A device compiles a kernel for each size of its local memory, so there are only so many.
const LOCAL_SIZES: i64 = 32;
/// The most global memory that the blocks of all groups take, unless a single row needs more.
const GLOBAL_BYTES: u64 = 256 << 20;

/// The blocks of one type that each row needs.
#[derive(Clone, Copy)]
struct Need<'a> {
    prim: Prim,
    count: i64,
    /// The elements of each: at least one, so that their addresses differ.
    capacity: Expr<'a>,
}

struct Rows<'r, 'n, 'a, 'p> {
    points: &'r Points<'r, 'n, 'a, 'p>,
    plan: Plan<'r>,
    needs: Vec<Need<'a>>,
    /// The local memory that the blocks of a group may take.
    room: i64,
}

impl Points<'_, '_, '_, '_> {
    /// Gives `None`, and emits nothing, unless a team can run the body.
    pub(super) fn in_teams(&self) -> Option<()> {
        let (nest, span) = (self.nest, self.nest.b.span());
        let plan = Plan::of(&nest.cx.program.vars, &nest.op.body, self.map).and_then(|plan| {
            let room = nest.gpu.local_room(plan.blocks.len());
            let fits = SLOT_BYTES * plan.exchanged_parts() as i64 <= room / SLOT_SHARE;
            fits.then_some((plan, room - room / SLOT_SHARE)).ok_or(Obstacle::TooMany)
        });
        remark::emit(|| match &plan {
            Ok(_) => {
                Remark::new(span, Outcome::Parallel, "threads of one workgroup share each row of this map")
            }
            Err(obstacle) => Remark::new(span, Outcome::Sequential, "one thread runs each row of this map")
                .because("no_workgroup", obstacle.to_string()),
        });
        let (plan, room) = plan.ok()?;
        nest.coalescing(&plan.indices(), || Rows::new(self, plan, room).launch());
        Some(())
    }
}

impl<'r, 'n, 'a, 'p> Rows<'r, 'n, 'a, 'p> {
    /// An array may sit in a branch that is never taken, so the host must not fail for its sake. One that
    /// no buffer could hold gets no room, and fails where it is made.
    fn new(points: &'r Points<'r, 'n, 'a, 'p>, plan: Plan<'r>, room: i64) -> Self {
        let (nest, b) = (points.nest, points.nest.b);
        let needs = plan.blocks.iter().map(|(&prim, blocks)| {
            let most =
                nest.gpu.target.max_binding_bytes.min(1 << 30) as i64 / prim.bytes() as i64 / blocks.count;
            let counts = blocks.shapes.iter().map(|shape| saturating_product(b, &nest.cx.scalars(shape)));
            let capacity = counts.fold(1.into(), |largest: Expr, count| {
                b.bind(b.max(largest, b.select(b.le(count, most), count, 0)))
            });
            Need { prim, count: blocks.count, capacity }
        });
        Self { points, needs: needs.collect(), plan, room }
    }

    fn launch(&self) {
        let (b, prims) = (self.points.nest.b, self.needs.iter().map(|need| need.prim).collect::<Vec<_>>());
        let bytes =
            self.needs.iter().map(|need| b.mul(need.capacity, need.count * local_bytes(&[need.prim])));
        let Some(row_bytes) = bytes.reduce(|sum, bytes| b.add(sum, bytes)) else {
            return self.in_local_memory(i64::from(u32::MAX).into());
        };
        let row_bytes = b.bind(row_bytes);
        let fitting = b.bind(b.div(self.room - self.granule() * local_bytes(&prims), row_bytes));
        b.branch(b.lt(0, fitting), || self.in_local_memory(fitting), || self.in_global_memory(row_bytes));
    }

    /// The elements that a table's size is a multiple of.
    fn granule(&self) -> i64 {
        (self.room / 4 / LOCAL_SIZES).max(1)
    }

    /// The blocks of `fitting` rows fit in a group's local memory.
    fn in_local_memory(&self, fitting: Expr<'a>) {
        let (nest, b, rows) = (self.points.nest, self.points.nest.b, self.points.total);
        let extents = self.plan.operations.iter().map(|op| match self.plan.is_known(&op.space) {
            true => saturating_product(b, &nest.cx.scalars(&op.space)),
            false => WARP.into(),
        });
        let longest =
            extents.reduce(|longest, extent| b.bind(b.max(longest, extent))).expect("there is an operation");
        let wanted = cost::team_width(b, Seating::Along, rows, longest);
        let size = b.min(GROUP_SIZE.get(b), i64::from(nest.gpu.target.max_group_size));
        let (size, width) = if self.plan.keeps_step {
            let least = b.bind(b.div_ceil(size, fitting));
            let wider = b.select(b.le(least, WARP), least, cost::next_power_of_two(b, least));
            (b.bind(size), b.bind(b.max(wanted, wider)))
        } else {
            let size = b.bind(b.min(size, b.max(wanted, WARP)));
            (size, size)
        };
        let (teams, granule) = (Team::count_in_group(b, size, width), self.granule());
        let table_size = |need: &Need<'a>| {
            b.bind(b.mul(b.div_ceil(b.mul(b.mul(teams, need.count), need.capacity), granule), granule))
        };
        let table_sizes: Vec<_> = self.needs.iter().map(table_size).collect();

        let groups = |size| b.div_ceil(rows, Team::count_in_group(b, size, width));
        nest.gpu.for_each_group(nest.cx, "rows", groups, |group, number| {
            group.wanted_size.set(size);
            group.bytes_set_aside.set(if self.needs.is_empty() { 0 } else { self.room });
            let (team, row) = match Team::whole(b, group) {
                whole if self.plan.keeps_step => Team::among(whole, number, rows, width, Seating::Along),
                whole => (whole, number),
            };
            let tables =
                self.needs.iter().zip(table_sizes).map(|(need, size)| group.table(&[need.prim], size)[0]);
            self.row(team, &tables.collect::<Vec<_>>(), [team.position, teams], Space::Local).run(row);
        });
    }

    /// Each group has one set of blocks, and runs several rows in turn.
    fn in_global_memory(&self, row_bytes: Expr<'a>) {
        let (nest, b, rows) = (self.points.nest, self.points.nest.b, self.points.total);
        let affordable =
            b.max(b.div(nest.gpu.target.max_binding_bytes.min(GLOBAL_BYTES) as i64, row_bytes), 1);
        let groups = b.bind(b.min(rows, b.min(affordable, GROUP_COUNT.get(b))));
        let table =
            |need: &Need<'a>| nest.cx.allocate(need.prim, &[need.count.into(), groups, need.capacity]);
        let tables: Vec<_> = self.needs.iter().map(table).collect();
        nest.gpu.for_each_group(
            nest.cx,
            "long_rows",
            |_| groups,
            |group, number| {
                strided(b, number, groups, rows, |row| {
                    self.row(Team::whole(b, group), &tables, [number, groups], Space::Global).run(row);
                    b.barrier(Space::Global);
                });
            },
        );
        nest.release(&tables);
    }

    /// The team is at `position` among the `teams` that have blocks in the tables. Their first blocks lie
    /// side by side, so that narrow teams keep to different banks.
    fn row<'t>(
        &'t self,
        team: Team<'t, 'a>,
        tables: &[Array<'a>],
        [position, teams]: [Expr<'a>; 2],
        space: Space,
    ) -> Row<'t, 'n, 'a, 'p> {
        let b = self.points.nest.b;
        let pools = self.needs.iter().zip(tables).map(|(&need, table)| {
            let first = b.name(b.offset(table.memory, b.mul(position, need.capacity)));
            Pool::new(b, need, first, b.bind(b.mul(teams, need.capacity)))
        });
        Row { points: self.points, plan: &self.plan, team, pools: pools.collect(), space }
    }
}
