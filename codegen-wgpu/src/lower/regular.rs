//! Segments of one length, shared out whatever their number.
//!
//! A long segment is cut into chunks for a team each. Short ones get a narrow team each, and several
//! share a group. The kernels are the same either way: the host only picks the width of a team and the
//! length of a chunk.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Range};
use kenaz_ir::Type;

use super::cost;
use super::nest::Nest;
use super::sizes::busy_threads;
use super::team::Seating;
use super::worker::{Chunks, Crew, Worker};

pub(super) struct Segments<'s, 'n, 'a, 'p> {
    pub(super) nest: &'s Nest<'n, 'a, 'p>,
    count: Expr<'a>,
    pub(super) len: Expr<'a>,
    /// How each is cut.
    pub(super) chunks: Chunks<'a>,
    sharing: Sharing<'s, 'a>,
}

enum Sharing<'s, 'a> {
    /// There is one segment, and a chunk goes to a thread or to a whole group.
    Whole(Crew),
    /// The closure defines what the operator and the elements know of a segment.
    Rows(Seating, &'s dyn Fn(Expr<'a>)),
}

/// A worker's part of a segment.
#[derive(Clone, Copy)]
pub(super) struct Chunk<'a> {
    pub(super) segment: Expr<'a>,
    /// Its position among the segment's chunks.
    pub(super) number: Expr<'a>,
    pub(super) range: Range<'a>,
}

impl<'s, 'n, 'a, 'p> Segments<'s, 'n, 'a, 'p> {
    /// The space of an operation, as one segment.
    pub(super) fn whole(nest: &'s Nest<'n, 'a, 'p>, crew: Crew) -> Self {
        Self {
            nest,
            count: 1.into(),
            len: nest.total,
            chunks: nest.chunks(crew),
            sharing: Sharing::Whole(crew),
        }
    }

    /// `count` segments for teams. Each worker first runs `enter` for its segment.
    pub(super) fn rows(
        nest: &'s Nest<'n, 'a, 'p>,
        [count, len]: [Expr<'a>; 2],
        seating: Seating,
        enter: &'s dyn Fn(Expr<'a>),
    ) -> Self {
        let b = nest.b;
        let width = cost::team_width(b, seating, count, len);
        let teams_each = b.div(b.div(busy_threads(b), width), b.max(count, 1));
        let chunks = nest.chunks_for_teams(len, width, teams_each);
        Self { nest, count, len, chunks, sharing: Sharing::Rows(seating, enter) }
    }

    /// Launches a worker for each of the first `chunks` chunks of each segment.
    pub(super) fn for_each_chunk(
        &self,
        label: &str,
        chunks: Expr<'a>,
        fill: impl FnOnce(&Worker<'_, 'n, 'a, 'p>, Chunk<'a>),
    ) {
        let longest = self.nest.b.bind(self.nest.b.min(self.chunks.len, self.len));
        self.launch(label, chunks, longest, |worker, segment, number| {
            fill(
                worker,
                Chunk { segment, number, range: self.nest.chunk(self.len, self.chunks.len, number) },
            );
        });
    }

    /// Launches a worker for each segment, to go over a value for each of so many chunks, unless there
    /// are none.
    pub(super) fn for_each_segment(
        &self,
        label: &str,
        chunks: Expr<'a>,
        fill: impl FnOnce(&Worker<'_, 'n, 'a, 'p>, Expr<'a>),
    ) {
        let each = self.nest.b.bind(self.nest.b.min(chunks, 1));
        self.launch(label, each, chunks, |worker, segment, _| fill(worker, segment));
    }

    /// Arrays with a [place](Self::place) for each chunk, unless none of the `chunks` needs one. The
    /// caller releases them.
    pub(super) fn buffers(&self, parts: &[Type], chunks: Expr<'a>) -> Vec<Array<'a>> {
        let b = self.nest.b;
        self.nest.buffers(parts, b.bind(b.select(b.lt(0, chunks), b.mul(self.count, self.chunks.count), 0)))
    }

    /// Neighbouring teams have neighbouring places.
    pub(super) fn place(&self, segment: Expr<'a>, chunk: Expr<'a>) -> Expr<'a> {
        let b = self.nest.b;
        b.bind(match self.sharing {
            Sharing::Rows(Seating::Across, _) => b.add(b.mul(chunk, self.count), segment),
            _ => b.add(b.mul(segment, self.chunks.count), chunk),
        })
    }

    /// Runs `fill` with a segment and a number below `each`, for tasks of up to `longest` elements.
    fn launch(
        &self,
        label: &str,
        each: Expr<'a>,
        longest: Expr<'a>,
        fill: impl FnOnce(&Worker<'_, 'n, 'a, 'p>, Expr<'a>, Expr<'a>),
    ) {
        let (nest, b, count) = (self.nest, self.nest.b, self.count);
        let (seating, enter) = match self.sharing {
            Sharing::Whole(crew) => {
                return nest.for_each_task(crew, label, each, |worker| fill(worker, 0.into(), worker.task));
            }
            Sharing::Rows(seating, enter) => (seating, enter),
        };
        let shape = [b.bind(b.mul(count, each)), longest, cost::team_width(b, seating, count, longest)];
        nest.for_each_team(label, shape, seating, |worker| {
            let (segment, number) = match seating {
                Seating::Along => (b.div(worker.task, each), b.rem(worker.task, each)),
                Seating::Across => (b.rem(worker.task, count), b.div(worker.task, count)),
            };
            let segment = b.bind(segment);
            enter(segment);
            fill(worker, segment, b.bind(number));
        });
    }
}
