//! The array combinators and the segmented operations. The two differ only in where their elements
//! come from: stored arrays, or a body.

use super::array::{Array, Val, position};
use super::machine::{Machine, Outcome, holds};
use crate::{
    Atom, Body, Conflict, Direction, Fault, Inclusion, Map, Monoid, Op, Prim, ScanKind, Scatter, SegKind,
    SegOp, Type, VarId,
};

/// An element, of several parts, at each point of a space.
struct Elements<'p> {
    space: Vec<i64>,
    parts: Vec<PartType>,
    source: Source<'p>,
}

enum Source<'p> {
    Stored(Vec<Array>),
    Computed(&'p Body),
}

struct PartType {
    prim: Prim,
    shape: Vec<i64>,
}

/// A monoid whose neutral element has been read.
struct Operator<'p> {
    neutral: Vec<Val>,
    combine: &'p Body,
}

impl Machine<'_, '_> {
    pub(super) fn combinator(&mut self, op: &Op) -> Outcome<Vec<Val>> {
        match op {
            Op::Map(Map { space, elements, body }) => {
                let elements = self.computed(space, elements, body)?;
                self.reduce(&elements, &[])
            }
            Op::Reduce { inputs, monoid } => {
                let elements = self.stored(inputs)?;
                self.reduce(&elements, std::slice::from_ref(monoid))
            }
            Op::ReduceSegments { inputs, offsets, count, monoid } => {
                let elements = self.stored(inputs)?;
                self.reduce_segments(&elements, offsets, *count, monoid)
            }
            Op::Scan { inputs, monoid, kind } => {
                let elements = self.stored(inputs)?;
                self.scan(&elements, monoid, *kind, None)
            }
            Op::Filter { keep, inputs } => {
                let elements = self.stored([keep].into_iter().chain(inputs))?;
                self.filter(&elements)
            }
            Op::Scatter { target, indices, values } => {
                let elements = self.stored(indices.iter().chain(values))?;
                self.scatter(&elements, target)
            }
            Op::Seg(op) => self.segmented(op),
            _ => unreachable!("the machine runs every other operation itself"),
        }
    }

    fn segmented(&mut self, SegOp { space, elements, body, kind }: &SegOp) -> Outcome<Vec<Val>> {
        let elements = self.computed(space, elements, body)?;
        match kind {
            SegKind::Map(_) => self.reduce(&elements, &[]),
            SegKind::Red(monoids) => self.reduce(&elements, monoids),
            SegKind::RedSegments { offsets, count, monoid } => {
                self.reduce_segments(&elements, offsets, *count, monoid)
            }
            SegKind::Scan { monoid, kind, after, outputs } => {
                let after = (after, self.part_types(outputs)?);
                self.scan(&elements, monoid, *kind, Some(after))
            }
            SegKind::Filter => self.filter(&elements),
            SegKind::Hist(target) => self.scatter(&elements, target),
        }
    }

    /// Folds the first parts with `monoids` and stores the rest. With no monoid, it is a map.
    fn reduce(&mut self, elements: &Elements, monoids: &[Monoid]) -> Outcome<Vec<Val>> {
        let mut unfolded = &elements.parts[..];
        let mut folds = Vec::new();
        for monoid in monoids {
            let operator = self.operator(monoid, unfolded)?;
            unfolded = &unfolded[operator.neutral.len()..];
            folds.push((operator.neutral.clone(), operator));
        }
        let mut stored = self.allocate_all(&elements.space, unfolded)?;
        self.for_each_point(&elements.space, |machine, index, position| {
            let mut element = machine.element(elements, index)?;
            for (total, operator) in &mut folds {
                let part = element.drain(..total.len()).collect();
                *total = machine.combine(operator, std::mem::take(total), part)?;
            }
            store(&mut stored, index.len(), position, &element);
            Ok(())
        })?;
        Ok(with_arrays(folds.into_iter().flat_map(|(total, _)| total), stored))
    }

    fn reduce_segments(
        &mut self,
        elements: &Elements,
        offsets: &VarId,
        count: Atom,
        monoid: &Monoid,
    ) -> Outcome<Vec<Val>> {
        let operator = self.operator(monoid, &elements.parts)?;
        let (space, len) = (self.sizes(&[count])?, elements.space[0]);
        let offsets = self.offsets(offsets, space[0], len)?;
        let mut totals = self.allocate_all(&space, &elements.parts)?;
        for index in 0..offsets[0] {
            self.element(elements, &[index])?;
        }
        for (segment, ends) in (0..).zip(offsets.windows(2)) {
            let mut total = operator.neutral.clone();
            for index in ends[0]..ends[1] {
                let element = self.element(elements, &[index])?;
                total = self.combine(&operator, total, element)?;
            }
            store(&mut totals, 1, segment, &total);
        }
        for index in offsets[offsets.len() - 1]..len {
            self.element(elements, &[index])?;
        }
        Ok(with_arrays([], totals))
    }

    /// Reads and tests the offsets of `count` segments in `len` elements. They are cast to `i64`
    /// first, which leaves one that is out of range so.
    fn offsets(&mut self, offsets: &VarId, count: i64, len: i64) -> Outcome<Vec<i64>> {
        let array = self.array(offsets);
        self.require_shape(Fault::SizeMismatch, &[count.wrapping_add(1)], &array.shape)?;
        let mut offsets = Vec::new();
        let room = offsets.try_reserve_exact(array.len() as usize);
        room.map_err(|_| self.failed(Fault::OutOfMemory, &array.shape))?;
        for position in 0..array.len() {
            let offset = array.get(1, position).scalar().as_int().expect("offsets are integers") as i64;
            if !(0..=len).contains(&offset) {
                return Err(self.failed(Fault::OffsetOutOfRange, &[offset, len]));
            }
            if let Some(&previous) = offsets.last().filter(|&&previous| previous > offset) {
                return Err(self.failed(Fault::OffsetsFall, &[previous, offset]));
            }
            offsets.push(offset);
        }
        Ok(offsets)
    }

    /// Without `after`, the partial folds are stored as they are.
    fn scan(
        &mut self,
        elements: &Elements,
        monoid: &Monoid,
        kind: ScanKind,
        after: Option<(&Body, Vec<PartType>)>,
    ) -> Outcome<Vec<Val>> {
        let operator = self.operator(monoid, &elements.parts)?;
        let outputs = after.as_ref().map_or(&elements.parts, |(_, outputs)| outputs);
        let mut stored = self.allocate_all(&elements.space, outputs)?;
        let (mut total, len) = (operator.neutral.clone(), elements.space[0]);
        for step in 0..len {
            let index = if kind.direction == Direction::FromLeft { step } else { len - 1 - step };
            let mut element = self.element(elements, &[index])?;
            let unscanned = element.split_off(total.len());
            let before = total.clone();
            total = match kind.direction {
                Direction::FromLeft => self.combine(&operator, total, element)?,
                Direction::FromRight => self.combine(&operator, element, total)?,
            };
            let mut output = if kind.inclusion == Inclusion::Inclusive { total.clone() } else { before };
            if let Some((after, _)) = &after {
                let args = [vec![Val::Scalar(index.into())], output, unscanned].concat();
                output = self.rows(after, args, outputs)?;
            }
            store(&mut stored, 1, index, &output);
        }
        Ok(with_arrays(total, stored))
    }

    fn filter(&mut self, elements: &Elements) -> Outcome<Vec<Val>> {
        let mut kept = self.allocate_all(&elements.space, &elements.parts[1..])?;
        let mut count = 0;
        for index in 0..elements.space[0] {
            let element = self.element(elements, &[index])?;
            if holds(element[0].scalar()) {
                store(&mut kept, 1, count, &element[1..]);
                count += 1;
            }
        }
        kept.iter_mut().for_each(|array| array.shape[0] = count);
        Ok(with_arrays([Val::Scalar(count.into())], kept))
    }

    fn scatter(&mut self, elements: &Elements, target: &Scatter) -> Outcome<Vec<Val>> {
        let mut dests =
            target.dests.iter().map(|dest| self.destination(dest)).collect::<Outcome<Vec<_>>>()?;
        let depth = target.depth;
        let (indexed, written) = (dests[0].shape[..depth].to_vec(), &elements.parts[depth..]);
        for (dest, part) in dests.iter().zip(written) {
            self.require_shape(Fault::SizeMismatch, &indexed, &dest.shape[..depth])?;
            self.require_shape(Fault::SizeMismatch, &dest.shape[depth..], &part.shape)?;
        }
        let operator = match &target.conflict {
            Conflict::OneWins | Conflict::Distinct => None,
            Conflict::Combine(monoid) => Some(self.operator(monoid, written)?),
        };
        self.for_each_point(&elements.space, |machine, point, _| {
            let mut element = machine.element(elements, point)?;
            let index: Vec<_> = element.drain(..depth).map(|index| index.scalar().bits() as i64).collect();
            let Some(position) = position(&indexed, &index) else { return Ok(()) };
            if let Some(operator) = &operator {
                let old = dests.iter().map(|dest| dest.get(depth, position)).collect();
                element = machine.combine(operator, old, element)?;
                // The operator may have given back a row that it was lent.
                dests.iter_mut().try_for_each(|dest| machine.unshare(dest))?;
            }
            store(&mut dests, depth, position, &element);
            Ok(())
        })?;
        Ok(with_arrays([], dests))
    }

    fn stored<'p>(&mut self, inputs: impl IntoIterator<Item = &'p VarId>) -> Outcome<Elements<'p>> {
        let arrays: Vec<_> = inputs.into_iter().map(|input| self.array(input)).collect();
        let space = vec![arrays[0].len()];
        for array in &arrays {
            self.require_shape(Fault::SizeMismatch, &space, &array.shape[..1])?;
        }
        let parts =
            arrays.iter().map(|array| PartType { prim: array.prim, shape: array.shape[1..].to_vec() });
        Ok(Elements { space, parts: parts.collect(), source: Source::Stored(arrays) })
    }

    fn computed<'p>(&self, space: &[Atom], parts: &[Type], body: &'p Body) -> Outcome<Elements<'p>> {
        Ok(Elements {
            space: self.sizes(space)?,
            parts: self.part_types(parts)?,
            source: Source::Computed(body),
        })
    }

    fn part_types(&self, types: &[Type]) -> Outcome<Vec<PartType>> {
        types.iter().map(|ty| Ok(PartType { prim: ty.prim, shape: self.sizes(&ty.shape)? })).collect()
    }

    fn element(&mut self, elements: &Elements, index: &[i64]) -> Outcome<Vec<Val>> {
        match &elements.source {
            Source::Stored(arrays) => {
                self.spend(1)?;
                Ok(arrays.iter().map(|array| array.get(1, index[0])).collect())
            }
            Source::Computed(body) => self.rows(
                body,
                index.iter().map(|&index| Val::Scalar(index.into())).collect(),
                &elements.parts,
            ),
        }
    }

    /// Runs a body whose results must have the stated shapes.
    fn rows(&mut self, body: &Body, args: Vec<Val>, parts: &[PartType]) -> Outcome<Vec<Val>> {
        let rows = self.body(body, args)?;
        for (part, row) in parts.iter().zip(&rows) {
            self.require_shape(Fault::RaggedRows, &part.shape, row.shape())?;
        }
        Ok(rows)
    }

    /// Reads a monoid that will fold the first of `parts`.
    fn operator<'p>(&mut self, monoid: &'p Monoid, parts: &[PartType]) -> Outcome<Operator<'p>> {
        let neutral = self.values(&monoid.neutral);
        for (neutral, part) in neutral.iter().zip(parts) {
            self.require_shape(Fault::SizeMismatch, neutral.shape(), &part.shape)?;
        }
        Ok(Operator { neutral, combine: &monoid.combine })
    }

    fn combine(&mut self, operator: &Operator, mut left: Vec<Val>, right: Vec<Val>) -> Outcome<Vec<Val>> {
        left.extend(right);
        let combined = self.body(operator.combine, left)?;
        for (neutral, part) in operator.neutral.iter().zip(&combined) {
            self.require_shape(Fault::SizeMismatch, neutral.shape(), part.shape())?;
        }
        Ok(combined)
    }

    fn allocate_all(&mut self, space: &[i64], parts: &[PartType]) -> Outcome<Vec<Array>> {
        parts.iter().map(|part| self.allocate(part.prim, [space, &part.shape].concat())).collect()
    }

    /// Visits each index of `space` in row-major order, with its position in that order.
    pub(super) fn for_each_point(
        &mut self,
        space: &[i64],
        mut visit: impl FnMut(&mut Self, &[i64], i64) -> Outcome,
    ) -> Outcome {
        if space.contains(&0) {
            return Ok(());
        }
        let mut index = vec![0; space.len()];
        for position in 0.. {
            visit(self, &index, position)?;
            let Some(axis) = (0..space.len()).rfind(|&axis| index[axis] + 1 < space[axis]) else { break };
            index[axis] += 1;
            index[axis + 1..].fill(0);
        }
        Ok(())
    }
}

fn store(arrays: &mut [Array], depth: usize, position: i64, element: &[Val]) {
    arrays.iter_mut().zip(element).for_each(|(array, part)| array.set(depth, position, part));
}

fn with_arrays(first: impl IntoIterator<Item = Val>, arrays: Vec<Array>) -> Vec<Val> {
    first.into_iter().chain(arrays.into_iter().map(Val::Array)).collect()
}
