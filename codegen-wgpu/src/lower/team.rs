//! Teams: some threads of a group that share one task.

use kenaz_imp::{Builder, Expr};
use kenaz_ir::Scalar;

use super::kernel::{Group, strided};

/// A team, as the code of one of its threads sees it.
///
/// The threads that a group has left over are *inactive*. They shadow one of its real teams, so they
/// reach the same barriers and may read what that team has written, but they write nothing.
#[derive(Clone, Copy)]
pub(super) struct Team<'t, 'a> {
    pub(super) b: &'t Builder<'a>,
    pub(super) group: &'t Group<'t, 'a>,
    /// The number of threads.
    pub(super) width: Expr<'a>,
    /// The position of this thread in the team.
    pub(super) lane: Expr<'a>,
    pub(super) is_active: Expr<'a>,
    /// The position of the team in its group.
    pub(super) position: Expr<'a>,
    /// The most elements that a team of the group works on, unless all have the same number.
    pub(super) longest: Option<Expr<'a>>,
    seating: Seating,
    /// How far apart in the group its lanes are.
    stride: Expr<'a>,
}

/// Which threads are neighbours, and so have their accesses served together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seating {
    /// The lanes of a team, which suits a task whose elements lie side by side.
    Along,
    /// The same lanes of successive teams, which suits tasks that interleave, as columns do.
    Across,
}

impl<'t, 'a> Team<'t, 'a> {
    /// The team of all of a group's threads.
    pub(super) fn whole(b: &'t Builder<'a>, group: &'t Group<'t, 'a>) -> Self {
        Self {
            b,
            group,
            width: group.size,
            lane: group.thread,
            is_active: Scalar::from(true).into(),
            position: 0.into(),
            longest: None,
            seating: Seating::Along,
            stride: 1.into(),
        }
    }

    /// How many teams of up to `width` threads a group of `size` has.
    pub(super) fn count_in_group(b: &Builder<'a>, size: Expr<'a>, width: Expr<'a>) -> Expr<'a> {
        b.bind(b.div(size, b.min(width, size)))
    }

    /// This thread's team and its task, in the group with this number, when `tasks` are given in
    /// order to teams of up to `width` threads.
    pub(super) fn among(
        whole: Self,
        number: Expr<'a>,
        tasks: Expr<'a>,
        width: Expr<'a>,
        seating: Seating,
    ) -> (Self, Expr<'a>) {
        let Self { b, group, .. } = whole;
        let (width, teams) = (b.bind(b.min(width, group.size)), Self::count_in_group(b, group.size, width));
        let first_task = b.bind(b.mul(number, teams));
        let active = b.bind(b.min(teams, b.sub(tasks, first_task)));
        let (position, lane, stride) = match seating {
            Seating::Along => (b.div(group.thread, width), b.rem(group.thread, width), 1.into()),
            Seating::Across => (b.rem(group.thread, teams), b.div(group.thread, teams), teams),
        };
        let (position, lane) = (b.bind(position), b.bind(lane));
        let is_active = b.bind(b.and(b.lt(position, active), b.lt(lane, width)));
        let position = b.bind(b.min(position, b.sub(active, 1)));
        let team = Self { width, lane, is_active, position, seating, stride, ..whole };
        (team, b.bind(b.add(first_task, position)))
    }

    /// Emits code that only the team's first thread runs.
    pub(super) fn lead(&self, fill: impl FnOnce()) {
        self.b.when(self.b.and(self.is_active, self.b.eq(self.lane, 0)), fill);
    }

    /// Shares the numbers below `count` among the lanes, with neighbours at neighbouring ones.
    pub(super) fn share_out(&self, count: Expr<'a>, fill: impl FnOnce(Expr<'a>)) {
        let b = self.b;
        strided(b, self.lane, self.width, b.bind(b.select(self.is_active, count, 0)), fill);
    }

    /// The place of the team's element at `offset`, in a block with `run` elements for each thread.
    /// With a run of 1, a lane's place is its position in the group.
    pub(super) fn slot(&self, run: i64, offset: Expr<'a>) -> Expr<'a> {
        let b = self.b;
        let first = match self.seating {
            Seating::Along => b.mul(self.position, b.mul(self.width, run)),
            Seating::Across => self.position,
        };
        b.bind(b.add(first, b.mul(offset, self.stride)))
    }
}
