//! The offsets of irregular segments.

use kenaz_ir::{Fault, Prim};

use super::{Array, Range, Segmented};
use crate::Expr;

impl<'a> Segmented<'_, 'a, '_> {
    /// Where a segment starts, as an `i64`.
    pub fn offset(&self, offsets: Array<'a>, segment: Expr<'a>) -> Expr<'a> {
        self.b.bind(self.b.cast(self.b.load(offsets.memory, segment), Prim::I64))
    }

    /// Fails unless an offset lies from 0 to the number of elements.
    pub fn check_offset(&self, offset: Expr<'a>) {
        let b = self.b;
        let in_range = b.and(b.le(0, offset), b.le(offset, self.total));
        b.check(in_range, Fault::OffsetOutOfRange, &[offset, self.total]);
    }

    /// The elements of a segment. It fails unless the end is in range and not before the start.
    pub fn check_segment(&self, offsets: Array<'a>, segment: Expr<'a>) -> Range<'a> {
        let (start, end) = (self.offset(offsets, segment), self.offset(offsets, self.b.add(segment, 1)));
        self.check_offset(end);
        self.b.check(self.b.le(start, end), Fault::OffsetsFall, &[start, end]);
        Range { start, end }
    }

    /// The first of `segments` that starts at `position` or later, or else their end.
    pub fn first_starting_from(
        &self,
        offsets: Array<'a>,
        segments: Range<'a>,
        position: Expr<'a>,
    ) -> Expr<'a> {
        let b = self.b;
        let found = b.declare(0);
        b.repeat_while(
            &[segments.start, segments.end],
            |bounds| {
                b.assign(found, bounds[0]);
                b.lt(bounds[0], bounds[1])
            },
            |bounds| {
                let middle = b.bind(b.add(bounds[0], b.div(b.sub(bounds[1], bounds[0]), 2)));
                let is_before = b.bind(b.lt(self.offset(offsets, middle), position));
                b.assign(bounds[0], b.select(is_before, b.add(middle, 1), bounds[0]));
                b.assign(bounds[1], b.select(is_before, bounds[1], middle));
            },
        );
        b.bind(found)
    }
}
