//! Profiling a call of native code, from the callbacks that it makes anyway.
#![expect(unsafe_code, reason = "reads the addresses that a kernel is given")]

use std::collections::HashMap;
use std::ffi::c_void;
use std::ops::Range;
use std::time::Instant;

use kenaz_codegen_cpu::abi::address_offsets;
use kenaz_imp::{DeviceOp, Instr, Program, for_each_stmt};
use kenaz_ir::Span;

use super::arg::{Arg, Peek};
use super::context::Call;
use crate::profile::Recording;

/// What the ids in generated code stand for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Probes {
    kernels: HashMap<u32, KernelProbe>,
    comparisons: HashMap<u32, Span>,
}

#[derive(Clone, Debug)]
struct KernelProbe {
    name: String,
    span: Span,
    /// Where its `uses` have an address.
    addresses: Vec<usize>,
}

impl Probes {
    pub(crate) fn of(program: &Program) -> Self {
        let mut probes = Self::default();
        for function in &program.functions {
            for_each_stmt(function.body, &mut |stmt| match stmt.instr {
                Instr::Launch { kernel, .. } => {
                    let (name, addresses) = (kernel.name.to_owned(), address_offsets(kernel));
                    probes.kernels.insert(kernel.thread.id, KernelProbe { name, span: stmt.span, addresses });
                }
                Instr::Device(DeviceOp::CmpSizeLe { result, .. }) => {
                    probes.comparisons.insert(result.id, stmt.span);
                }
                _ => {}
            });
        }
        probes
    }
}

/// The profile of one call.
pub(super) struct Watch {
    pub(super) recording: Recording,
    /// The caller's memory that the call uses: its arguments, and the places that it has claimed.
    lent: Vec<Range<usize>>,
}

impl Watch {
    #[cold]
    pub(super) fn new(recording: Recording, args: &[Arg]) -> Self {
        let mut watch = Self { recording, lent: Vec::new() };
        for arg in args {
            if let Peek::Array(array) = arg.peek() {
                watch.lend(array.bytes().as_ptr(), array.bytes().len());
            }
        }
        watch
    }

    pub(super) fn lend(&mut self, start: *const u8, bytes: usize) {
        self.lent.push(start.addr()..start.addr() + bytes);
    }

    /// Notes a launch that has just ended.
    ///
    /// # Safety
    /// `uses` is what generated code gave the kernel with this id.
    pub(super) unsafe fn launched(&mut self, call: &Call, id: u32, uses: *const c_void, start: Instant) {
        let time = start.elapsed();
        let Some(kernel) = call.executable.interface().probes.kernels.get(&id) else {
            return self.recording.launched(&format!("kernel_{id}"), Span::UNKNOWN, start, time, 0);
        };
        let mut arrays = Vec::new();
        for &offset in &kernel.addresses {
            // SAFETY: the caller's promise, and the ABI's layout.
            let address = unsafe { uses.byte_add(offset).cast::<usize>().read() };
            let lent = self.lent.iter().find(|range| range.contains(&address)).cloned();
            let array = lent.or_else(|| call.ledgers.block_around(address));
            arrays.extend(array.filter(|array| !arrays.contains(array)));
        }
        let bytes = arrays.iter().map(|array| array.len() as u64).sum();
        self.recording.launched(&kernel.name, kernel.span, start, time, bytes);
    }

    pub(super) fn compared(&mut self, call: &Call, id: u32, size: usize, value: i64) {
        let span = call.executable.interface().probes.comparisons.get(&id).copied().unwrap_or_default();
        self.recording.compared(&call.executable.sizes()[size], value, span);
    }
}
