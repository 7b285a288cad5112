//! Host code's use of device memory. Every range is checked before the device sees it.

use kenaz_ir::{Prim, Scalar, Span, Value};

use super::{Interpreter, Outcome, Word, undefined};
use crate::device::blocks::{Address, Blocks, DeviceBlock, Owner};
use crate::device::value::{allocate, array_of_bytes, element_count, zeroed_bytes};
use crate::device::{Device, DeviceValue, Error};
use crate::{Contents, Slot};

impl<D: Device> Interpreter<'_, D> {
    pub(super) fn allocate(
        &mut self,
        prim: Prim,
        count: i64,
        contents: Contents,
        span: Span,
    ) -> Outcome<Address, D> {
        self.queue.afford(prim, count, span)?;
        let buffer = match allocate(self.queue.device(), prim, count, contents, span) {
            Err(Error::Failed(_)) if self.queue.close_journal()? => {
                allocate(self.queue.device(), prim, count, contents, span)?
            }
            outcome => outcome?,
        };
        let address = self.blocks.insert(DeviceBlock { buffer, prim, count, owner: Owner::Call });
        self.queue.block_bytes = self.blocks.bytes_of_call();
        if let Some(watcher) = self.queue.host.watcher() {
            watcher.holds(self.blocks.bytes_of_call());
        }
        Ok(address)
    }

    pub(super) fn free(&mut self, address: Address) -> Outcome<(), D> {
        if address.base != 0 {
            let DeviceBlock { buffer, prim, count, .. } = self
                .blocks
                .take(address)
                .ok_or_else(|| undefined(self.span, "frees a block that it does not own"))?;
            self.queue.block_bytes = self.blocks.bytes_of_call();
            self.queue.free(buffer, count as u64 * prim.bytes() as u64);
        }
        Ok(())
    }

    pub(super) fn load(&mut self, from: Address, prim: Prim) -> Outcome<Scalar, D> {
        let mut bytes = [0; 8];
        self.read(from, 1, &mut bytes[..prim.bytes()])?;
        Ok(Scalar::from_bits(prim, u64::from_le_bytes(bytes)))
    }

    pub(super) fn store(&mut self, to: Address, value: Scalar) -> Outcome<(), D> {
        let buffer = writable(&self.blocks, to, 1, self.span)?;
        let bytes = &value.bits().to_le_bytes()[..value.prim().bytes()];
        self.queue.overwriting_device()?.write(buffer, to.offset as u64, bytes).map_err(Error::Device)
    }

    pub(super) fn copy(&mut self, to: Address, from: Address, count: i64) -> Outcome<(), D> {
        let distance = (to.base == from.base).then(|| to.offset.abs_diff(from.offset));
        if count == 0 || distance == Some(0) {
            return Ok(());
        }
        let target = (writable(&self.blocks, to, count, self.span)?, to.offset as u64);
        let source = (&readable(&self.blocks, from, count, self.span)?.buffer, from.offset as u64);
        if distance.is_some_and(|distance| distance < count as u64) {
            return Err(undefined(self.span, "copies between ranges that overlap"));
        }
        self.queue.overwriting_device()?.copy(target, source, count as u64).map_err(Error::Device)
    }

    pub(super) fn allow_reads(&mut self, address: Address, count: i64) -> Outcome<(), D> {
        if count != 0 {
            let block = readable(&self.blocks, address, count, self.span)?;
            self.queue.idle_device().allow_reads(&block.buffer, address.offset as u64, count as u64);
        }
        Ok(())
    }

    /// The words of a value, whose block joins those of the call.
    pub(super) fn flatten(&mut self, value: DeviceValue<D::Buffer>, owner: Owner) -> Vec<Word> {
        match value {
            DeviceValue::Scalar(scalar) => vec![Word::Scalar(scalar)],
            DeviceValue::Array { buffer, prim, shape } => {
                let address =
                    self.blocks.insert(DeviceBlock { buffer, prim, count: element_count(&shape), owner });
                let extents = shape.iter().map(|&extent| (extent as i64).into());
                [Word::Address(address)].into_iter().chain(extents).collect()
            }
        }
    }

    /// Brings flattened values to the host, once earlier kernels are known not to have failed.
    pub(super) fn fetch(&mut self, slots: &[Slot], words: &[Word]) -> Outcome<Vec<Value>, D> {
        let mut values = Vec::new();
        for (slot, first) in starts(slots) {
            values.push(match words[first] {
                Word::Scalar(scalar) => Value::Scalar(scalar),
                Word::Address(address) => {
                    let shape = self.shape(&words[first + 1..][..slot.rank])?;
                    let count = element_count(&shape);
                    let mut bytes = zeroed_bytes(slot.prim, count, self.span)?;
                    if count > 0 {
                        self.read(address, count, &mut bytes)?;
                    }
                    array_of_bytes(slot.prim, shape, bytes)
                }
            });
        }
        self.queue.settle()?;
        Ok(values)
    }

    /// Copies each array result that does not start a block of its own.
    pub(super) fn isolate_results(&mut self, slots: &[Slot], mut words: Vec<Word>) -> Outcome<Vec<Word>, D> {
        let mut taken = Vec::new();
        for (slot, first) in starts(slots) {
            let Word::Address(address) = words[first] else { continue };
            let count = element_count(&self.shape(&words[first + 1..][..slot.rank])?);
            let fits = self
                .blocks
                .range(address, count)
                .is_ok_and(|block| !matches!(block.owner, Owner::Program(_)));
            if fits && address.offset == 0 && !taken.contains(&address.base) {
                taken.push(address.base);
            } else {
                let copy = self.allocate(slot.prim, count, Contents::Unspecified, self.span)?;
                self.copy(copy, address, count)?;
                words[first] = Word::Address(copy);
            }
        }
        Ok(words)
    }

    /// Hands [isolated](Self::isolate_results) results to the caller.
    pub(super) fn take_results(&mut self, slots: &[Slot], words: &[Word]) -> Vec<DeviceValue<D::Buffer>> {
        let result = |(slot, first): (Slot, usize)| match words[first] {
            Word::Scalar(scalar) => DeviceValue::Scalar(scalar),
            Word::Address(address) => {
                let buffer = self.blocks.get(address).expect("a result is live").buffer.clone();
                self.blocks.take(address);
                let shape = words[first + 1..][..slot.rank].iter().map(|extent| extent.int() as usize);
                DeviceValue::Array { buffer, prim: slot.prim, shape: shape.collect() }
            }
        };
        starts(slots).map(result).collect()
    }

    fn read(&mut self, from: Address, count: i64, bytes: &mut [u8]) -> Outcome<(), D> {
        let block = readable(&self.blocks, from, count, self.span)?;
        let Owner::Program(position) = block.owner else {
            return self.queue.read(&block.buffer, from.offset, bytes);
        };
        let start = from.offset as usize * block.prim.bytes();
        bytes.copy_from_slice(&self.program.constants[position].bytes()[start..][..bytes.len()]);
        Ok(())
    }
}

fn readable<B, E>(
    blocks: &Blocks<B>,
    from: Address,
    count: i64,
    span: Span,
) -> Result<&DeviceBlock<B>, Error<E>> {
    blocks.range(from, count).map_err(|detail| undefined(span, detail))
}

fn writable<B, E>(blocks: &Blocks<B>, to: Address, count: i64, span: Span) -> Result<&B, Error<E>> {
    match readable(blocks, to, count, span)? {
        DeviceBlock { owner: Owner::Program(_), .. } => Err(undefined(span, "writes to a constant")),
        block => Ok(&block.buffer),
    }
}

/// Each slot, with the position of its first word.
fn starts(slots: &[Slot]) -> impl Iterator<Item = (Slot, usize)> {
    slots.iter().scan(0, |next, &slot| Some((slot, std::mem::replace(next, *next + 1 + slot.rank))))
}
