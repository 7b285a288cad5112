//! Memory: pooled blocks, the arrays that live in them, and a call's account of them.

mod array;
mod element;
mod ledger;
mod pool;

pub use array::{Buffer, Elements, Shape, View, ViewMut};
pub(crate) use array::{byte_size, out_of_memory};
pub use element::Element;
pub(crate) use ledger::Ledgers;
pub use ledger::MemoryStats;
pub(crate) use pool::Block;
pub use pool::release_memory;
