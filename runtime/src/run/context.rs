//! The runtime's side of [`kenaz_codegen_cpu::abi`].
//!
//! A callback cannot unwind, so a broken invariant in one aborts the process.
#![expect(unsafe_code, reason = "generated code calls these functions with raw pointers")]

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{c_int, c_uint, c_void};
use std::io::{self, Write};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use kenaz_imp::Site;
use kenaz_ir::{Allowance, CancelToken, Failure, Scalar, fill_template};

use super::arg::{Peek, read_words, unflatten};
use super::foreign;
use super::launch::{self, Team};
use super::place::Claim;
use super::watch::Watch;
use crate::memory::{Block, Budget, Ledgers, Refusal, byte_size, refused};
use crate::{CallError, Executable};

pub(super) type Status = c_int;
pub(super) const SUCCESS: Status = 0;
pub(super) const STOPPED: Status = 1;

pub(crate) type EntryFn = unsafe extern "C" fn(&Context, *const u64, *mut u64) -> Status;
pub(super) type KernelFn = unsafe extern "C" fn(&Context, *const c_void, i64) -> Status;

/// `kz_runtime`.
#[repr(C)]
struct Runtime {
    allocate: unsafe extern "C" fn(
        &Context,
        c_uint,
        *const i64,
        c_uint,
        c_uint,
        c_int,
        c_int,
    ) -> Option<NonNull<u8>>,
    free: extern "C" fn(&Context, *const u8),
    fail: unsafe extern "C" fn(&Context, c_uint, *const u64) -> Status,
    print: unsafe extern "C" fn(&Context, c_uint, *const u64),
    foreign: unsafe extern "C" fn(&Context, c_uint, *const u64, *mut u64) -> Status,
    launch: unsafe extern "C" fn(&Context, KernelFn, *const c_void, i64, c_int, c_uint) -> Status,
    await_turn: extern "C" fn(&Context, i64) -> Status,
    end_turn: extern "C" fn(&Context, i64),
    reaches: extern "C" fn(&Context, c_uint, i64, c_uint) -> c_int,
}

static RUNTIME: Runtime = Runtime {
    allocate,
    free,
    fail,
    print,
    foreign: foreign::call_foreign,
    launch: launch::launch,
    await_turn: launch::await_turn,
    end_turn: launch::end_turn,
    reaches,
};

/// Claims the caller's place for a result, by the result's position.
type ClaimPlace<'a> = &'a dyn Fn(usize, Claim) -> Option<NonNull<u8>>;

/// `kz_context`, followed by what only the runtime sees. It belongs to one thread.
#[repr(C)]
pub(crate) struct Context<'a> {
    runtime: &'static Runtime,
    workers: i64,
    worker: i64,
    sizes: *const i64,
    halt: *const bool,
    pub(super) call: &'a Call<'a>,
    /// The other workers of the parallel launch that this thread is in.
    pub(super) team: Option<&'a Team<'a>>,
    claim_place: ClaimPlace<'a>,
    /// The profile of the call, if it has one and this is the caller's thread.
    pub(super) watch: Option<&'a RefCell<Watch>>,
}

impl<'a> Context<'a> {
    /// For host code, and for the kernels that run on its thread alone.
    pub(super) fn of_caller(
        call: &'a Call,
        claim_place: ClaimPlace<'a>,
        watch: Option<&'a RefCell<Watch>>,
    ) -> Self {
        let workers = call.executable.workers().count() as i64;
        let sizes = call.executable.size_values().as_ptr();
        // Without a token, a poll still spares a thread its work once another has failed.
        let halt =
            call.allowance.token.as_ref().map_or(call.stopped.as_ptr().cast_const(), CancelToken::as_ptr);
        Self { runtime: &RUNTIME, workers, worker: 0, sizes, halt, call, team: None, claim_place, watch }
    }

    /// For one worker of a parallel launch.
    pub(super) fn of_worker(call: &'a Call, team: &'a Team, worker: usize) -> Self {
        Self { worker: worker as i64, team: Some(team), ..Self::of_caller(call, &|_, _| None, None) }
    }

    /// Makes the block that `get` gives the call's own, if the budget has room, and gives its address.
    #[inline]
    pub(super) fn adopt(
        &self,
        bytes: usize,
        get: impl FnOnce() -> Option<Block>,
    ) -> Result<NonNull<u8>, Refusal> {
        let mut block = self.call.budget.spend(bytes, get)?;
        block.used_by(self.call.executable.tenant());
        Ok(self.call.ledgers.enter(self.worker as usize, block, bytes))
    }

    fn site(&self, site: c_uint) -> &Site {
        &self.call.executable.interface().sites[site as usize]
    }
}

/// What all threads of one call share.
pub(super) struct Call<'a> {
    pub(super) executable: &'a Executable,
    allowance: &'a Allowance,
    pub(super) ledgers: Ledgers,
    pub(super) budget: Budget,
    stop: Mutex<Option<Stop>>,
    stopped: AtomicBool,
}

/// Why a call ends early.
pub(super) enum Stop {
    Error(CallError),
    Panic(Box<dyn Any + Send>),
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(super) fn new(executable: &'a Executable, allowance: &'a Allowance) -> Self {
        let ledgers = Ledgers::new(executable.workers().count());
        let budget = Budget::new(allowance.memory_budget);
        Self {
            executable,
            allowance,
            ledgers,
            budget,
            stop: Mutex::new(None),
            stopped: AtomicBool::new(false),
        }
    }

    /// Tells every thread to stop. The first cause is kept, unless a panic follows an error.
    #[cold]
    pub(super) fn stop(&self, cause: Stop) -> Status {
        let mut stop = self.stop.lock().unwrap_or_else(PoisonError::into_inner);
        if matches!((&*stop, &cause), (None, _) | (Some(Stop::Error(_)), Stop::Panic(_))) {
            *stop = Some(cause);
        }
        self.stopped.store(true, Ordering::Relaxed);
        STOPPED
    }

    /// Whether to go on. It never returns to success, since neither flag is ever cleared. So if any worker
    /// has skipped work, the caller sees that once it has waited for them.
    #[inline]
    pub(super) fn status(&self) -> Status {
        if self.stopped.load(Ordering::Relaxed) || self.allowance.is_cancelled() { STOPPED } else { SUCCESS }
    }

    /// Frees the blocks of a call that has stopped, and gives the cause.
    pub(super) fn into_stop(self) -> Stop {
        let stop = self.stop.into_inner().unwrap_or_else(PoisonError::into_inner);
        let cancelled = self.allowance.is_cancelled().then_some(Stop::Error(CallError::Cancelled));
        stop.or(cancelled).expect("generated code stops only when the runtime has a cause")
    }
}

/// # Safety
/// `extents` points to `rank` values.
unsafe extern "C" fn allocate(
    context: &Context,
    site: c_uint,
    extents: *const i64,
    rank: c_uint,
    element_bytes: c_uint,
    zeroed: c_int,
    result: c_int,
) -> Option<NonNull<u8>> {
    // SAFETY: the caller's promise.
    let shape = unsafe { read_words(extents.cast(), rank as usize) };
    let (element_bytes, zeroed) = (element_bytes as usize, zeroed != 0);

    let size = byte_size(element_bytes, shape);
    let placed = usize::try_from(result).ok().zip(size).and_then(|(result, bytes)| {
        let overwritten = context.call.executable.defines_every_element();
        (context.claim_place)(
            result,
            Claim { element_bytes, count: bytes / element_bytes, zeroed, overwritten },
        )
    });
    let block = || size.and_then(if zeroed { Block::zeroed } else { Block::new });
    let start = placed.map_or_else(|| context.adopt(size.unwrap_or(usize::MAX), block), Ok);
    if let Err(why) = start {
        let &Site::Allocate(span) = context.site(site) else { panic!("site {site} is not an allocation") };
        context.call.stop(Stop::Error(refused(why, element_bytes, shape, span).into()));
    }
    start.ok()
}

/// An address that starts none of the call's blocks is ignored.
extern "C" fn free(context: &Context, block: *const u8) {
    if !block.is_null()
        && let Some((block, bytes)) = context.call.ledgers.remove(context.worker as usize, block)
    {
        drop(block);
        context.call.budget.refund(bytes);
    }
}

extern "C" fn reaches(context: &Context, size: c_uint, value: i64, id: c_uint) -> c_int {
    if let Some(watch) = context.watch {
        watch.borrow_mut().compared(context.call, id, size as usize, value);
    }
    (context.call.executable.size_values()[size as usize] <= value).into()
}

/// # Safety
/// `words` points to the values of the site.
unsafe extern "C" fn fail(context: &Context, site: c_uint, words: *const u64) -> Status {
    let Site::Fail { fault, values, span } = context.site(site) else {
        panic!("site {site} is not a failure")
    };
    // SAFETY: the caller's promise.
    let value = |(position, &prim)| Scalar::from_bits(prim, unsafe { words.add(position).read() });
    let values = values.iter().enumerate().map(value).collect();
    context.call.stop(Stop::Error(Failure { fault: fault.clone(), values, span: *span }.into()))
}

/// # Safety
/// `words` points to the flattened values of the site.
unsafe extern "C" fn print(context: &Context, site: c_uint, words: *const u64) {
    let Site::Print { template, values } = context.site(site) else { panic!("site {site} is not a print") };
    // SAFETY: the caller's promise. The arrays are copied before generated code goes on.
    let values: Result<Vec<_>, _> = unsafe { unflatten(values, words) }.map(Peek::to_value).collect();
    let line = match values {
        Ok(values) => fill_template(template, &values) + "\n",
        Err(_) => format!("(out of memory for a line of `{template}`)\n"),
    };
    // A closed standard error is no reason to stop a program.
    let _ = io::stderr().write_all(line.as_bytes());
}
