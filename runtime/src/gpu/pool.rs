//! Blocks of device memory, and the pool that recycles them.
//!
//! A block may be reused while work on it is queued, because all work takes effect in order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use kenaz_ir::Prim;
use wgpu::BufferUsages;

use super::{GpuDevice, GpuError};

/// What every buffer of elements can do.
pub(super) const USAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
const SMALLEST: u64 = 256;
/// The pool keeps this much, or else as much as was ever in use at once.
const IDLE_BYTES: u64 = 64 << 20;
/// Finding a block takes time in proportion to this.
const IDLE_BLOCKS: usize = 1024;

/// A handle to a block of elements on a GPU. Two are equal if they name the same buffer of wgpu's.
#[derive(Clone, Debug)]
pub struct GpuBuffer(Arc<Block>);

#[derive(Debug)]
struct Block {
    raw: wgpu::Buffer,
    prim: Prim,
    bytes: u64,
    /// That which lent it, if any did.
    pool: Weak<Pool>,
    /// Whether the application has the buffer too, so that it must never hold another array.
    is_shared: AtomicBool,
}

impl GpuBuffer {
    /// wgpu's buffer, which starts with the elements. It will never be recycled.
    pub fn share(&self) -> wgpu::Buffer {
        self.0.is_shared.store(true, Ordering::Relaxed);
        self.0.raw.clone()
    }

    /// Whether it came from the application, or was [given](Self::share) to it.
    pub fn is_shared(&self) -> bool {
        self.0.is_shared.load(Ordering::Relaxed)
    }

    pub(super) fn raw(&self) -> &wgpu::Buffer {
        &self.0.raw
    }

    /// The size of the elements together.
    pub(super) fn bytes(&self) -> u64 {
        self.0.bytes
    }

    pub(super) fn in_bytes(&self, elements: u64) -> u64 {
        elements * self.0.prim.bytes() as u64
    }
}

impl PartialEq for GpuBuffer {
    fn eq(&self, other: &Self) -> bool {
        self.0.raw == other.0.raw
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let mut state = pool.state();
        state.lent_bytes -= self.raw.size();
        if !*self.is_shared.get_mut() {
            state.idle_bytes += self.raw.size();
            state.idle.push_back(self.raw.clone());
            let most = state.peak_bytes.max(IDLE_BYTES);
            state.trim(most);
        }
    }
}

impl GpuDevice {
    /// Takes the start of an application's buffer for `count` elements, without a copy.
    ///
    /// # Errors
    /// If the buffer is too small, or lacks a usage that kernels and copies need.
    pub fn adopt(&mut self, raw: wgpu::Buffer, prim: Prim, count: u64) -> Result<GpuBuffer, GpuError> {
        let bytes = count.saturating_mul(prim.bytes() as u64);
        if !raw.usage().contains(USAGE) {
            return Err(GpuError::Unshareable("it needs the usages STORAGE, COPY_SRC and COPY_DST".into()));
        }
        if bytes > raw.size() & !3 {
            let size = raw.size();
            return Err(GpuError::Unshareable(format!(
                "{count} elements of {prim} do not fit the whole words of its {size} bytes"
            )));
        }
        // Only a use of the buffer shows whose it is.
        let tried = self.context.checked(|device| {
            let mut encoder = device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(&raw, 0, &self.status, 0, 0);
            encoder.finish()
        });
        match tried {
            Err(GpuError::Driver(_)) => {
                Err(GpuError::Unshareable("it is destroyed, or belongs to another device".into()))
            }
            Err(error) => Err(error),
            Ok(_) => {
                Ok(GpuBuffer(Arc::new(Block { raw, prim, bytes, pool: Weak::new(), is_shared: true.into() })))
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    largest: u64,
    budget: u64,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The one that has been idle longest is first.
    idle: VecDeque<wgpu::Buffer>,
    idle_bytes: u64,
    lent_bytes: u64,
    peak_bytes: u64,
}

impl Pool {
    pub(super) fn new(largest: u64, budget: Option<u64>) -> Arc<Self> {
        Arc::new(Self { largest: largest & !3, budget: budget.unwrap_or(u64::MAX), state: Mutex::default() })
    }

    /// The size of the buffers that serve a request, unless it is too large for one. There are eight
    /// sizes to each doubling.
    pub(super) fn size_for(&self, bytes: u64) -> Option<u64> {
        let step = (1 << bytes.max(1).ilog2() >> 3).max(SMALLEST);
        (bytes <= self.largest).then(|| bytes.max(1).next_multiple_of(step).min(self.largest))
    }

    /// An idle buffer of exactly this size.
    pub(super) fn take(&self, size: u64) -> Option<wgpu::Buffer> {
        let mut state = self.state();
        let position = state.idle.iter().rposition(|raw| raw.size() == size)?;
        state.idle_bytes -= size;
        state.idle.remove(position)
    }

    /// Drops idle buffers until the budget allows a new one, and tells whether it does.
    pub(super) fn make_room(&self, size: u64) -> bool {
        let mut state = self.state();
        let spare = self.budget.checked_sub(state.lent_bytes + size);
        spare.map(|spare| state.trim(spare)).is_some()
    }

    /// A handle that returns the buffer here when its last clone goes.
    pub(super) fn lend(self: &Arc<Self>, raw: wgpu::Buffer, prim: Prim, bytes: u64) -> GpuBuffer {
        let mut state = self.state();
        state.lent_bytes += raw.size();
        state.peak_bytes = state.peak_bytes.max(state.lent_bytes);
        GpuBuffer(Arc::new(Block { raw, prim, bytes, pool: Arc::downgrade(self), is_shared: false.into() }))
    }

    /// Drops every idle buffer.
    pub(super) fn release(&self) {
        let mut state = self.state();
        state.trim(0);
        state.peak_bytes = state.lent_bytes;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn trim(&mut self, bytes: u64) {
        while (self.idle_bytes > bytes || self.idle.len() > IDLE_BLOCKS)
            && let Some(oldest) = self.idle.pop_front()
        {
            self.idle_bytes -= oldest.size();
        }
    }
}
