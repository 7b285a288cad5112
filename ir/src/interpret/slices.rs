//! Reading, reshaping and updating one array.

use super::array::{Array, Val, element_count, position};
use super::machine::{Machine, Outcome};
use crate::{Atom, Fault, VarId};

impl Machine<'_, '_> {
    pub(super) fn index(&mut self, array: &VarId, indices: &[Atom]) -> Outcome<Val> {
        let array = self.array(array);
        Ok(array.get(indices.len(), self.locate(&array, indices)?))
    }

    pub(super) fn reshape(&mut self, array: &VarId, shape: &[Atom]) -> Outcome<Val> {
        let (mut array, shape) = (self.array(array), self.sizes(shape)?);
        let mut product = i64::from(!shape.contains(&0));
        for &extent in &shape {
            let overflow = || self.violated(Fault::SizeOverflow, &[product, extent]);
            product = product.checked_mul(extent).ok_or_else(overflow)?;
        }
        let count = element_count(&array.shape);
        self.require(count == product, Fault::BadReshape, &[count, product])?;
        array.shape = shape;
        Ok(Val::Array(array))
    }

    pub(super) fn update(&mut self, array: &VarId, indices: &[Atom], value: &Atom) -> Outcome<Val> {
        let (mut array, value) = (self.destination(array)?, self.value(value));
        let position = self.locate(&array, indices)?;
        self.require_shape(Fault::SizeMismatch, &array.shape[indices.len()..], value.shape())?;
        array.set(indices.len(), position, &value);
        Ok(Val::Array(array))
    }

    pub(super) fn update_slice(&mut self, array: &VarId, start: &[Atom], block: &VarId) -> Outcome<Val> {
        let (mut array, block, start) = (self.destination(array)?, self.array(block), self.ints(start));
        let depth = start.len();
        for ((&first, &extent), &len) in start.iter().zip(&block.shape).zip(&array.shape) {
            let inside = 0 <= first && first <= len - extent;
            self.require(inside, Fault::SliceOutOfRange, &[first, first.wrapping_add(extent), len])?;
        }
        self.require_shape(Fault::SizeMismatch, &array.shape[depth..], &block.shape[depth..])?;
        if !block.is_empty() {
            self.for_each_point(&block.shape[..depth], |machine, index, source| {
                machine.spend(0)?;
                let index: Vec<_> = index.iter().zip(&start).map(|(index, first)| index + first).collect();
                let dest = position(&array.shape, &index).expect("the block lies inside the array");
                array.set(depth, dest, &block.get(depth, source));
                Ok(())
            })?;
        }
        Ok(Val::Array(array))
    }

    /// Reads an array that is about to be written, and copies it unless nothing else holds it.
    pub(super) fn destination(&mut self, operand: &VarId) -> Outcome<Array> {
        let mut array = self.array(operand);
        self.unshare(&mut array)?;
        Ok(array)
    }

    /// Replaces an array by a copy, unless nothing else holds it.
    pub(super) fn unshare(&mut self, array: &mut Array) -> Outcome {
        if array.is_shared() {
            let copy = self.allocate(array.prim, array.shape.clone())?;
            let shared = std::mem::replace(array, copy);
            array.set(0, 0, &Val::Array(shared));
        }
        Ok(())
    }

    fn locate(&self, array: &Array, indices: &[Atom]) -> Outcome<i64> {
        let indices = self.ints(indices);
        for (&index, &len) in indices.iter().zip(&array.shape) {
            self.require(0 <= index && index < len, Fault::IndexOutOfRange, &[index, len])?;
        }
        Ok(position(&array.shape, &indices).expect("each index is in range"))
    }
}
