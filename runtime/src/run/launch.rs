//! Running the threads of a kernel on the workers.
//!
//! Note [Turns cannot deadlock]
//!
//! Workers claim thread numbers in increasing order, and each runs its thread to the end before it
//! claims another. So the lowest unfinished thread is always on a worker, and waits for no turn.
//! It may wait for a core, which is why the others soon stop spinning and yield.
#![expect(unsafe_code, reason = "enters generated kernels")]

use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Instant;

use super::context::{Call, Context, KernelFn, SUCCESS, Status};
use super::workers::Backoff;

/// What the workers of one parallel launch share.
pub(super) struct Team<'a> {
    call: &'a Call<'a>,
    kernel: KernelFn,
    uses: Uses,
    threads: u64,
    /// The lowest thread that no worker has claimed.
    next: OwnCacheLine<AtomicU64>,
    /// The lowest thread that has not ended its turn.
    turn: OwnCacheLine<AtomicI64>,
}

#[derive(Default)]
#[repr(align(128))]
struct OwnCacheLine<T>(T);

/// The host's variables that a kernel reads.
struct Uses(*const c_void);

// SAFETY: a kernel only reads them, and the host waits meanwhile.
unsafe impl Sync for Uses {}

/// # Safety
/// The kernel is safe to run with `uses` for each thread number below `threads`, on several workers
/// at once.
pub(super) unsafe extern "C" fn launch(
    context: &Context,
    kernel: KernelFn,
    uses: *const c_void,
    threads: i64,
    parallel: c_int,
    id: c_uint,
) -> Status {
    let watch = context.watch.filter(|_| threads > 0).map(|watch| (watch, Instant::now()));
    // SAFETY: the caller's promise.
    let status = unsafe { run_threads(context, kernel, uses, threads, parallel != 0) };
    if let Some((watch, start)) = watch {
        // SAFETY: generated code passes a kernel's own id.
        unsafe { watch.borrow_mut().launched(context.call, id, uses, start) };
    }
    status
}

/// # Safety
/// As for [`launch`].
#[inline(always)]
unsafe fn run_threads(
    context: &Context,
    kernel: KernelFn,
    uses: *const c_void,
    threads: i64,
    parallel: bool,
) -> Status {
    let call = context.call;
    let workers = call.executable.workers();
    if !parallel || threads <= 1 || workers.count() == 1 {
        let mut statuses = (0..threads).map(|thread| match call.status() {
            // SAFETY: the caller's promise.
            SUCCESS => unsafe { kernel(context, uses, thread) },
            stopped => stopped,
        });
        return statuses.find(|&status| status != SUCCESS).unwrap_or(SUCCESS);
    }
    let (next, turn) = Default::default();
    let team = Team { call, kernel, uses: Uses(uses), threads: threads as u64, next, turn };
    workers.share(usize::try_from(threads).unwrap_or(usize::MAX), &|worker| team.work(worker));
    call.status()
}

impl Team<'_> {
    fn work(&self, worker: usize) {
        let context = Context::of_worker(self.call, self, worker);
        // A kernel ends early only once the call has stopped, so its status adds nothing.
        while self.call.status() == SUCCESS {
            let thread = self.next.0.fetch_add(1, Ordering::Relaxed);
            if thread >= self.threads {
                return;
            }
            // SAFETY: `launch` was promised this, and no other worker has the number.
            unsafe { (self.kernel)(&context, self.uses.0, thread as i64) };
        }
    }
}

/// See Note [Turns cannot deadlock]. Without a team, threads run in order anyway.
pub(super) extern "C" fn await_turn(context: &Context, thread: i64) -> Status {
    let Some(team) = context.team else { return SUCCESS };
    let mut backoff = Backoff::default();
    while team.turn.0.load(Ordering::Acquire) < thread {
        let status = context.call.status();
        if status != SUCCESS {
            return status;
        }
        backoff.wait();
    }
    SUCCESS
}

pub(super) extern "C" fn end_turn(context: &Context, thread: i64) {
    if let Some(team) = context.team {
        team.turn.0.store(thread + 1, Ordering::Release);
    }
}
