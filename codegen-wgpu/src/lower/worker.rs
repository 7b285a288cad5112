//! Folding and scanning a range, with one thread or with a team.
//!
//! The threads of a [team](super::team) read neighbouring elements, so their accesses coalesce, and
//! they exchange scalars through local memory. Where the order matters, a tile of elements passes
//! through local memory first, so that each thread can take a contiguous *run* of it. The length of
//! a run is odd, which keeps the threads on different banks.
//!
//! Elements with parts that are arrays, or too wide for local memory, are left to single threads.

use kenaz_imp::lower::{Accumulator, Array, Operand, Range, lent};
use kenaz_imp::{Expr, Space};
use kenaz_ir::{Inclusion, Prim, ScalarOp, Type};

use super::kernel::{local_bytes, strided};
use super::nest::{Nest, prims};
use super::operator::Operator;
use super::sizes::{GROUP_COUNT, GROUP_SIZE, THREAD_SHARE};
use super::team::{Seating, Team};

/// The threads whose accesses the hardware serves together.
pub(super) const WARP: i64 = 32;
/// The lengths that a run may have, best first.
const RUNS: [i64; 4] = [7, 5, 3, 1];

/// Emits the element at an index. The caller releases it.
pub(super) type Elements<'f, 'a> = &'f dyn Fn(Expr<'a>) -> Vec<Operand<'a>>;

/// Who works on a task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Crew {
    Thread,
    Team,
}

/// The thread or the team that has a task.
pub(super) struct Worker<'w, 'n, 'a, 'p> {
    pub(super) nest: &'w Nest<'n, 'a, 'p>,
    team: Option<Team<'w, 'a>>,
    /// The number of the task.
    pub(super) task: Expr<'a>,
}

/// A range cut into `count` chunks of `len` elements. There is at least one, and the last may be short.
#[derive(Clone, Copy)]
pub(super) struct Chunks<'a> {
    pub(super) count: Expr<'a>,
    pub(super) len: Expr<'a>,
}

/// A scan for a [`Worker`] to run.
pub(super) struct Scan<'s, 'a> {
    pub(super) operator: Operator<'s>,
    pub(super) inclusion: Inclusion,
    /// The parts of an element: those that are scanned, and then any that pass by.
    pub(super) parts: &'s [Type],
    pub(super) element: Elements<'s, 'a>,
    /// Is lent the partial fold at an index, followed by the parts that passed by.
    pub(super) deliver: &'s dyn Fn(Expr<'a>, &[Operand<'a>]),
}

impl<'n, 'a, 'p> Nest<'n, 'a, 'p> {
    /// Who can fold and scan elements with these parts.
    pub(super) fn crew(&self, parts: &[Type]) -> Crew {
        let fits = 2 * local_bytes(&prims(parts)) * WARP <= self.gpu.local_room(2 * parts.len());
        if fits && self.gpu.on_host() && !parts.iter().any(Type::is_array) {
            Crew::Team
        } else {
            Crew::Thread
        }
    }

    /// Cuts `0..total` into tasks. Teams get at most `most`.
    pub(super) fn chunks_within(&self, crew: Crew, total: Expr<'a>, most: Expr<'a>) -> Chunks<'a> {
        let b = self.b;
        match crew {
            _ if !self.gpu.on_host() => Chunks { count: 1.into(), len: b.bind(b.max(total, 1)) },
            // One thread combines the chunks' results, so about the square root balances the two steps.
            Crew::Thread => {
                let bits = b.sub(64, b.op(ScalarOp::LeadingZeros, &[total]));
                self.chunks_of(total, b.op(ScalarOp::Shl, &[1.into(), b.div(bits, 2)]))
            }
            Crew::Team => self.chunks_for_teams(total, GROUP_SIZE.get(b), most),
        }
    }

    /// Cuts `0..total` into tasks for at most `most` teams of a width.
    pub(super) fn chunks_for_teams(&self, total: Expr<'a>, width: Expr<'a>, most: Expr<'a>) -> Chunks<'a> {
        let b = self.b;
        let rounds = b.bind(b.max(b.div_ceil(total, width), 1));
        let least = b.min(THREAD_SHARE.get(b), rounds);
        // A count within a chunk fits in 32 bits.
        self.chunks_of(total, b.min(b.mul(b.max(b.div_ceil(rounds, b.max(most, 1)), least), width), 1 << 30))
    }

    fn chunks_of(&self, total: Expr<'a>, len: Expr<'a>) -> Chunks<'a> {
        let (b, len) = (self.b, self.b.bind(len));
        Chunks { count: b.bind(b.max(b.div_ceil(total, len), 1)), len }
    }

    /// Cuts the whole space into enough tasks to keep the device busy.
    pub(super) fn chunks(&self, crew: Crew) -> Chunks<'a> {
        self.chunks_within(crew, self.total, GROUP_COUNT.get(self.b))
    }

    /// The present thread on its own.
    pub(super) fn alone(&self) -> Worker<'_, 'n, 'a, 'p> {
        Worker { nest: self, team: None, task: 0.into() }
    }

    /// The present thread as a member of a team.
    pub(super) fn in_team<'w>(&'w self, team: Team<'w, 'a>) -> Worker<'w, 'n, 'a, 'p> {
        Worker { nest: self, team: Some(team), task: 0.into() }
    }

    /// Gives each of `count` tasks to a thread, or to a team that is a whole group.
    pub(super) fn for_each_task(
        &self,
        crew: Crew,
        label: &str,
        count: Expr<'a>,
        fill: impl FnOnce(&Worker<'_, 'n, 'a, 'p>),
    ) {
        if crew == Crew::Thread {
            return self.for_each(label, count, |task| fill(&Worker { task, ..self.alone() }));
        }
        self.gpu.for_each_group(
            self.cx,
            label,
            |_| count,
            |group, task| {
                fill(&Worker { task, ..self.in_team(Team::whole(self.b, group)) });
            },
        );
    }

    /// Gives each of `count` tasks, which have up to `longest` elements, to a team of up to `width`
    /// threads, with as many teams in a group as fit.
    pub(super) fn for_each_team(
        &self,
        label: &str,
        [count, longest, width]: [Expr<'a>; 3],
        seating: Seating,
        fill: impl FnOnce(&Worker<'_, 'n, 'a, 'p>),
    ) {
        let b = self.b;
        let groups = |size| b.div_ceil(count, Team::count_in_group(b, size, width));
        self.gpu.for_each_group(self.cx, label, groups, |group, number| {
            let (mut team, task) = Team::among(Team::whole(b, group), number, count, width, seating);
            team.longest = Some(longest);
            fill(&Worker { task, ..self.in_team(team) });
        });
    }
}

impl<'a> Worker<'_, '_, 'a, '_> {
    /// Emits code that runs once for the task, in the team's first thread.
    pub(super) fn lead(&self, fill: impl FnOnce()) {
        match self.team {
            Some(team) => team.lead(fill),
            None => fill(),
        }
    }

    /// Folds a range. The [leader](Self::lead) gets the result, and releases it.
    pub(super) fn fold(
        &self,
        operator: Operator,
        range: Range<'a>,
        element: Elements<'_, 'a>,
    ) -> Vec<Operand<'a>> {
        let (nest, b) = (self.nest, self.nest.b);
        let identity = nest.identity(operator);
        let fold = nest.accumulator(&identity);
        let append = |index| nest.append(&fold, operator, &element(index));
        let Some(team) = self.team else {
            nest.cx.repeat(range.start, range.end, append);
            return nest.finish(fold);
        };
        let parts = scalar_prims(&identity);
        let folds = team.group.slots(&parts, 1);
        if operator.commutes() {
            team.share_out(range.len(b), |offset| append(b.bind(b.add(range.start, offset))));
            self.gather(team, operator, &fold, &folds);
            return nest.finish(fold);
        }
        let tile = self.tile(team, &parts, &parts);
        self.for_each_tile(&tile, range, element, |_, count| {
            // The leader goes on from the fold of the earlier tiles.
            b.when(b.lt(0, team.lane), || nest.replace(&fold, &identity));
            tile.along_run(count, |slot| nest.append(&fold, operator, &nest.read(&tile.slots, slot)));
            self.gather(team, operator, &fold, &folds);
        });
        nest.finish(fold)
    }

    /// Scans a range, going on from `fold`. It gives the fold of it all.
    pub(super) fn scan(
        &self,
        scan: &Scan<'_, 'a>,
        range: Range<'a>,
        fold: Accumulator<'a>,
    ) -> Vec<Operand<'a>> {
        let (nest, b, operator) = (self.nest, self.nest.b, scan.operator);
        let identity = nest.identity(operator);
        let scanned = identity.len();
        // Folds in an element, and at the right moment shows the partial fold.
        let step = |element: &[Operand<'a>], show: &dyn Fn(Vec<Operand<'a>>)| {
            if scan.inclusion == Inclusion::Exclusive {
                show(nest.current(&fold));
            }
            nest.append(&fold, operator, element);
            if scan.inclusion == Inclusion::Inclusive {
                show(nest.current(&fold));
            }
        };
        let Some(team) = self.team else {
            nest.cx.repeat(range.start, range.end, |index| {
                let mut element = (scan.element)(index);
                let passing = element.split_off(scanned);

                step(&element, &|partial| (scan.deliver)(index, &[partial, lent(&passing)].concat()));
                nest.release(&passing);
            });
            return nest.finish(fold);
        };

        let parts = prims(scan.parts);
        let (tile, folds) =
            (self.tile(team, &parts, &parts[..scanned]), team.group.slots(&parts[..scanned], 1));
        let (partials, passing) = tile.slots.split_at(scanned);
        self.for_each_tile(&tile, range, scan.element, |start, count| {
            b.when(b.lt(0, team.lane), || nest.replace(&fold, &identity));
            tile.along_run(count, |slot| {
                step(&nest.read(partials, slot), &|partial| nest.write(partials, slot, &partial))
            });
            self.spread(team, operator, &fold, &folds);
            tile.across(count, |offset, slot| {
                let (partial, run) =
                    (nest.accumulator(&nest.read(partials, slot)), b.bind(b.div(offset, tile.run)));
                b.when(b.lt(0, run), || {
                    let earlier = nest.read(&folds, team.slot(1, b.sub(run, 1)));
                    nest.replace(&partial, &nest.join(operator, &earlier, &nest.current(&partial)));
                });
                (scan.deliver)(
                    b.bind(b.add(start, offset)),
                    &[nest.finish(partial), nest.read(passing, slot)].concat(),
                );
            });
            // No barrier follows: a thread next writes the very slots that it has just read.
            nest.replace(&fold, &nest.read(&folds, team.slot(1, b.sub(team.width, 1))));
        });
        nest.finish(fold)
    }

    /// Fills the tile with each stretch of a range in turn, and runs `fill` with the stretch's start and
    /// the number of elements that are left from there.
    fn for_each_tile(
        &self,
        tile: &Tile<'_, 'a>,
        range: Range<'a>,
        element: Elements<'_, 'a>,
        fill: impl FnOnce(Expr<'a>, Expr<'a>),
    ) {
        let (nest, b, team) = (self.nest, self.nest.b, tile.team);
        let len = b.bind(range.len(b));
        strided(b, 0.into(), tile.len, team.longest.unwrap_or(len), |done| {
            let start = b.bind(b.add(range.start, done));
            let count = b.bind(b.select(team.is_active, b.sub(len, done), 0));
            tile.across(count, |offset, slot| {
                nest.write(&tile.slots, slot, &element(b.bind(b.add(start, offset))))
            });
            b.barrier(Space::Local);
            fill(start, count);
        });
    }

    /// Gives the leader the fold of the team's values, in their order. It ends with a barrier.
    fn gather(&self, team: Team<'_, 'a>, operator: Operator, own: &Accumulator<'a>, slots: &[Array<'a>]) {
        let (nest, b, thread) = (self.nest, self.nest.b, team.group.thread);
        nest.write(slots, thread, &nest.current(own));
        b.barrier(Space::Local);
        self.for_each_distance(team, |distance| {
            let is_left = b.eq(b.and(team.lane, b.sub(b.mul(distance, 2), 1)), 0);
            b.when(b.all([team.is_active, is_left, b.lt(b.add(team.lane, distance), team.width)]), || {
                nest.append(own, operator, &nest.read(slots, team.slot(1, b.add(team.lane, distance))));
                nest.write(slots, thread, &nest.current(own));
            });
        });
    }

    /// Leaves in each thread's slot the fold of the values up to its own, by Sklansky's scan: in each
    /// step, the upper half of each block takes in the last of its lower half. It ends with a barrier.
    fn spread(&self, team: Team<'_, 'a>, operator: Operator, own: &Accumulator<'a>, slots: &[Array<'a>]) {
        let (nest, b, thread) = (self.nest, self.nest.b, team.group.thread);
        nest.write(slots, thread, &nest.current(own));
        b.barrier(Space::Local);
        self.for_each_distance(team, |half| {
            b.when(b.and(team.is_active, b.lt(0, b.and(team.lane, half))), || {
                let lower = nest.read(slots, team.slot(1, b.sub(b.and(team.lane, b.sub(0, half)), 1)));
                nest.replace(own, &nest.join(operator, &lower, &nest.current(own)));
                nest.write(slots, thread, &nest.current(own));
            });
        });
    }

    /// Runs `fill` and a barrier for each power of two below the team's width.
    fn for_each_distance(&self, team: Team<'_, 'a>, fill: impl FnOnce(Expr<'a>)) {
        let b = self.nest.b;
        b.repeat_while(
            &[1.into()],
            |distance| b.lt(distance[0], team.width),
            |distance| {
                fill(distance[0].into());
                b.barrier(Space::Local);
                b.assign(distance[0], b.mul(distance[0], 2));
            },
        );
    }

    /// The largest tile of `parts` that leaves each thread of a full group a slot for `others`.
    fn tile<'t>(&'t self, team: Team<'t, 'a>, parts: &[Prim], others: &[Prim]) -> Tile<'t, 'a> {
        let (gpu, b) = (self.nest.gpu, self.nest.b);
        let room = gpu.local_room(parts.len() + others.len()) - team.group.bytes_set_aside.get();
        let room = room / i64::from(gpu.target.max_group_size.min(256));
        let run =
            RUNS.into_iter().find(|run| run * local_bytes(parts) + local_bytes(others) <= room).unwrap_or(1);
        Tile { team, slots: team.group.slots(parts, run), run, len: b.bind(b.mul(team.width, run)) }
    }
}

/// A team's local memory for a run of elements for each thread.
struct Tile<'t, 'a> {
    team: Team<'t, 'a>,
    slots: Vec<Array<'a>>,
    run: i64,
    len: Expr<'a>,
}

impl<'a> Tile<'_, 'a> {
    /// Visits the offsets below `count` and their slots, with neighbouring lanes at neighbouring ones.
    fn across(&self, count: Expr<'a>, visit: impl FnOnce(Expr<'a>, Expr<'a>)) {
        let Team { b, lane, width, .. } = self.team;
        strided(b, lane, width, b.bind(b.min(count, self.len)), |offset| {
            visit(offset, self.team.slot(self.run, offset))
        });
    }

    /// Visits the slots of this thread's run that are among the first `count`.
    fn along_run(&self, count: Expr<'a>, visit: impl FnOnce(Expr<'a>)) {
        let b = self.team.b;
        let start = b.bind(b.mul(self.team.lane, self.run));
        b.repeat(start, b.min(b.add(start, self.run), count), 1, |offset| {
            visit(self.team.slot(self.run, offset))
        });
    }
}

pub(super) fn scalar_prims(values: &[Operand]) -> Vec<Prim> {
    values.iter().map(|value| value.scalar().ty().prim()).collect()
}
