//! How many bytes the arrays of a run take.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Debug, Default)]
pub(super) struct Account(Rc<Cell<u64>>);

/// Bytes that count until this is dropped.
#[derive(Debug)]
pub(super) struct Charge {
    held: Rc<Cell<u64>>,
    bytes: u64,
}

impl Account {
    pub(super) fn held(&self) -> u64 {
        self.0.get()
    }

    pub(super) fn charge(&self, bytes: u64) -> Charge {
        self.0.set(self.0.get() + bytes);
        Charge { held: Rc::clone(&self.0), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.held.set(self.held.get() - self.bytes);
    }
}
