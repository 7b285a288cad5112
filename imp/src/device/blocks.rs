//! The blocks of one call, and addresses in them.

use std::collections::BTreeMap;

use kenaz_ir::Prim;

/// The value of an address variable in host code.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    /// Where the block starts in an imaginary address space that is never reused, or 0 for null.
    pub(super) base: i64,
    /// In elements.
    pub(super) offset: i64,
}

impl Address {
    pub(super) const NULL: Self = Self { base: 0, offset: 0 };

    pub(super) fn plus(self, elements: i64) -> Self {
        Self { offset: self.offset.wrapping_add(elements), ..self }
    }

    pub(super) fn in_bytes(self, prim: Prim) -> i64 {
        self.base.wrapping_add(self.offset.wrapping_mul(prim.bytes() as i64))
    }
}

pub(super) struct DeviceBlock<B> {
    pub(super) buffer: B,
    pub(super) prim: Prim,
    pub(super) count: i64,
    pub(super) owner: Owner,
}

impl<B> DeviceBlock<B> {
    pub(super) fn bytes(&self) -> u64 {
        self.count as u64 * self.prim.bytes() as u64
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Call,
    Caller,
    /// The program, with a position among its constants.
    Program(usize),
}

/// The live blocks, by base.
pub(super) struct Blocks<B> {
    live: BTreeMap<i64, DeviceBlock<B>>,
    next_base: i64,
    bytes_of_call: u64,
}

impl<B> Blocks<B> {
    const ALIGNMENT: i64 = 64;

    pub(super) fn new() -> Self {
        Self { live: BTreeMap::new(), next_base: Self::ALIGNMENT, bytes_of_call: 0 }
    }

    pub(super) fn insert(&mut self, block: DeviceBlock<B>) -> Address {
        let (base, bytes) = (self.next_base, block.count.wrapping_mul(block.prim.bytes() as i64));
        self.next_base = (base.wrapping_add(bytes) | (Self::ALIGNMENT - 1)).wrapping_add(1);
        self.bytes_of_call += if block.owner == Owner::Call { block.bytes() } else { 0 };
        self.live.insert(base, block);
        Address { base, offset: 0 }
    }

    pub(super) fn get(&self, address: Address) -> Option<&DeviceBlock<B>> {
        self.live.get(&address.base)
    }

    pub(super) fn bytes_of_call(&self) -> u64 {
        self.bytes_of_call
    }

    /// The block that holds `count` elements from an address, or what is wrong.
    pub(super) fn range(&self, address: Address, count: i64) -> Result<&DeviceBlock<B>, String> {
        let block = self.get(address).ok_or("uses an address that is null or freed")?;
        if address.offset < 0 || count < 0 || count > block.count - address.offset {
            return Err(format!(
                "uses {count} elements from {} in a block of {}",
                address.offset, block.count
            ));
        }
        Ok(block)
    }

    /// Removes the block that starts at an address, if it is the call's.
    pub(super) fn take(&mut self, address: Address) -> Option<DeviceBlock<B>> {
        self.get(address).filter(|block| block.owner == Owner::Call && address.offset == 0)?;
        self.live.remove(&address.base).inspect(|block| self.bytes_of_call -= block.bytes())
    }

    /// Removes every block, and gives those that are the call's.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = B> + use<B> {
        self.bytes_of_call = 0;
        let blocks = std::mem::take(&mut self.live).into_values();
        blocks.filter(|block| block.owner == Owner::Call).map(|block| block.buffer)
    }
}
