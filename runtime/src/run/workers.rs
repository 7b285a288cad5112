//! The threads that help a caller with a parallel launch.
//!
//! The caller starts on the work at once, and at the end waits only for helpers that have joined
//! in. A `rayon` scope would wait for every helper to wake, however little work there was, and
//! would run unrelated jobs of a user's pool meanwhile.
//!
//! Each helper is a pool of its own. A foreign function that uses `rayon` does so in the pool of the
//! helper that calls it. If another helper could steal that work, it might accept an invitation on
//! top of it, and wait for the turn of the very thread that is waiting for the work.
#![expect(unsafe_code, reason = "lends the caller's stack to the helpers")]

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::cores::Cores;

/// That of a main thread, so that a kernel that runs on one does not overflow on a helper.
const STACK_BYTES: usize = 8 << 20;
/// How many invitations may wait for each helper. More pile up only while the helpers are busy
/// with another caller's work, and would be stale when read.
const BACKLOG: usize = 64;
/// How long a helper stays awake for the next launch. Waking one takes about as long.
const LINGER: Duration = Duration::from_micros(200);

/// A caller, and one helper fewer than `count`.
#[derive(Debug)]
pub(crate) struct Workers {
    count: usize,
    /// Started by the first parallel launch. There are fewer if the system refuses a thread.
    helpers: OnceLock<Vec<Helper>>,
}

#[derive(Debug)]
struct Helper {
    /// Its thread ends when this is dropped.
    pool: ThreadPool,
    inbox: Arc<Inbox>,
}

#[derive(Debug, Default)]
#[repr(align(128))]
struct Inbox {
    /// Only a hint.
    is_awake: AtomicBool,
    unread_invitations: AtomicUsize,
}

type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// Work that helpers may join, holding the lock for reading, until the caller withdraws it.
struct Invitation {
    offer: RwLock<Option<Work<'static>>>,
    cores: Cores,
}

thread_local! {
    static HELPING: Cell<bool> = const { Cell::new(false) };
}

impl Workers {
    /// The workers that all executables with this count share. Those that none uses end when another count
    /// is asked for.
    pub(crate) fn shared(count: usize) -> Arc<Self> {
        static ALL: Mutex<Vec<Arc<Workers>>> = Mutex::new(Vec::new());
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|workers| workers.count == count || Arc::strong_count(workers) > 1);
        let known = all.iter().find(|workers| workers.count == count).cloned();
        known.unwrap_or_else(|| Arc::clone(all.push_mut(Arc::new(Self { count, helpers: OnceLock::new() }))))
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Runs `work(0)` here, and `work(worker)` on each helper that arrives before that returns,
    /// for distinct numbers below `count` and `limit`. It returns when all of those have.
    pub(super) fn share(&self, limit: usize, work: Work) {
        // SAFETY: helpers reach `work` only while they hold the invitation's lock. Before this
        // function returns or unwinds, `Withdraw` waits for them and removes the reference.
        let lent = unsafe { mem::transmute::<Work<'_>, Work<'static>>(work) };
        let invitation = Arc::new(Invitation { offer: RwLock::new(Some(lent)), cores: Cores::default() });
        let _withdraw = Withdraw(&invitation);
        invitation.cores.settle();
        let mut woke_any = false;
        for (worker, helper) in (1..limit).zip(self.helpers()) {
            woke_any |= helper.invite(&invitation, worker);
        }
        if woke_any {
            // A helper that was woken on this core must run before it can leave.
            thread::yield_now();
        }
        work(0);
    }

    fn helpers(&self) -> &[Helper] {
        let start = |worker| {
            let builder = ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES);
            let pool = builder.thread_name(move |_| format!("kenaz-{worker}")).build().ok()?;
            Some(Helper { pool, inbox: Arc::default() })
        };
        self.helpers.get_or_init(|| (1..self.count).map_while(start).collect())
    }
}

impl Helper {
    /// Returns whether the helper had to be woken.
    fn invite(&self, invitation: &Arc<Invitation>, worker: usize) -> bool {
        if self.inbox.unread_invitations.load(Ordering::Relaxed) >= BACKLOG {
            return false;
        }
        let was_asleep = !self.inbox.is_awake.swap(true, Ordering::Relaxed);
        let (invitation, inbox) = (Arc::clone(invitation), Arc::clone(&self.inbox));
        inbox.unread_invitations.fetch_add(1, Ordering::Relaxed);
        self.pool.spawn(move || {
            inbox.unread_invitations.fetch_sub(1, Ordering::Relaxed);
            invitation.accept(worker);
            inbox.linger();
        });
        was_asleep
    }
}

impl Inbox {
    /// Returns to the pool, which would soon sleep, when there is another invitation or none seems to come.
    fn linger(&self) {
        let (start, mut backoff) = (Instant::now(), Backoff::default());
        while self.unread_invitations.load(Ordering::Relaxed) == 0 {
            if start.elapsed() > LINGER {
                return self.is_awake.store(false, Ordering::Relaxed);
            }
            backoff.wait();
        }
    }
}

impl Invitation {
    fn accept(&self, worker: usize) {
        // A foreign function that blocks in `rayon` makes its helper run other jobs of this pool.
        // One of those could wait for the turn of the thread beneath it on the same stack.
        if HELPING.replace(true) {
            return;
        }
        // Before it joins, so that the caller never waits for the move.
        self.cores.settle();
        if let Ok(offer) = self.offer.try_read()
            && let Some(work) = *offer
        {
            work(worker);
        }
        HELPING.set(false);
    }
}

/// Withdraws an invitation when dropped, and waits for the helpers that accepted it.
struct Withdraw<'a>(&'a Invitation);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        // Helpers are on their last threads, which mostly end sooner than a sleeper would wake.
        let mut backoff = Backoff::default();
        while !backoff.has_waited_long() {
            match self.0.offer.try_write() {
                Ok(mut offer) => return *offer = None,
                Err(_) => backoff.wait(),
            }
        }
        *self.0.offer.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Waits a little at a time: first on the core, then giving it up.
#[derive(Default)]
pub(super) struct Backoff {
    rounds: u32,
}

impl Backoff {
    const SPINS: u32 = 256;
    const YIELDS: u32 = 1024;

    pub(super) fn wait(&mut self) {
        if self.rounds < Self::SPINS {
            hint::spin_loop()
        } else {
            thread::yield_now()
        }
        self.rounds = self.rounds.saturating_add(1);
    }

    fn has_waited_long(&self) -> bool {
        self.rounds >= Self::SPINS + Self::YIELDS
    }
}
