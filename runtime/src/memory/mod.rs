//! Memory: pooled blocks, the arrays that live in them, and a call's account of them.

mod array;
mod budget;
mod element;
mod ledger;
mod pool;
mod sanitiser;
mod shape;

pub(crate) use array::Parts;
pub use array::{Buffer, Elements, View, ViewMut};
pub use budget::parse_bytes;
pub(crate) use budget::{Budget, Refusal};
pub use element::Element;
pub use ledger::MemoryStats;
pub(crate) use ledger::{Closed, Ledgers};
pub use pool::release_memory;
pub(crate) use pool::{Block, Tenant, could_exist};
pub use shape::Shape;
pub(crate) use shape::{byte_size, out_of_memory, refused};
