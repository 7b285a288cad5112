//! What the simulator counts.

/// The threads whose accesses the hardware serves together.
pub(super) const WARP: usize = 32;
/// The logarithm of the bytes that global memory moves at a time.
const SECTOR_SCALE: u32 = 5;
/// About the most accesses of a warp that are kept, so that an endless loop does not exhaust memory.
const MOST_LOGGED: usize = 1 << 22;

/// The work that a simulator has done.
///
/// A *warp* is 32 consecutive threads of a group or of a map kernel. Between two barriers, the
/// `n`th time that each of them runs one load, store or atomic makes one *request*. Global memory
/// includes the arena, and neither space includes a thread's `Scratch`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Kernels launched.
    pub launches: u64,
    /// Times that the host waited while work was queued.
    pub waits: u64,
    /// Blocks allocated by the host.
    pub allocations: u64,
    /// Blocks freed by the host.
    pub frees: u64,
    /// Threads run.
    pub threads: u64,
    /// Threads that read global memory.
    pub threads_that_read: u64,
    /// Bytes of global memory that requests and the host's copies read. An element that several
    /// threads of a request name counts once. An atomic both reads and writes.
    pub bytes_read: u64,
    /// The same for writes.
    pub bytes_written: u64,
    /// Threads' accesses to global memory in requests that touch at most one more 32-byte sector
    /// than their elements would fill.
    pub coalesced: u64,
    /// The other accesses to global memory.
    pub uncoalesced: u64,
    /// Passes over local memory beyond the fewest that each request's size needs. In a pass, each
    /// of 32 banks serves one word of four bytes. A narrower element takes a whole word.
    pub bank_conflicts: u64,
    /// Atomics on global memory.
    pub global_atomics: u64,
}

impl Counters {
    /// The share of accesses to global memory that coalesce, which is 1 if there are none.
    pub fn coalesced_share(&self) -> f64 {
        match self.coalesced + self.uncoalesced {
            0 => 1.0,
            all => self.coalesced as f64 / all as f64,
        }
    }
}

/// What an instruction does to memory at one of its operands.
#[derive(Clone, Copy, Debug)]
pub(super) struct Port {
    /// The logarithm of an element's size in bytes.
    pub(super) scale: u32,
    pub(super) reads: bool,
    pub(super) writes: bool,
}

/// The accesses of the running warp, which are sorted into requests when it stops.
pub(super) struct Requests<'k> {
    ports: &'k [Port],
    /// For each port, one for global memory and one for local.
    logs: Box<[Log]>,
    /// The logs that are not empty.
    used: Vec<usize>,
    /// Changes whenever another thread runs.
    turn: u64,
}

#[derive(Clone, Default)]
struct Log {
    /// In elements, thread after thread.
    addresses: Vec<u64>,
    /// Where each thread's begin.
    starts: Vec<usize>,
    turn: u64,
}

impl<'k> Requests<'k> {
    pub(super) fn new(ports: &'k [Port]) -> Self {
        Self { ports, logs: vec![Log::default(); 2 * ports.len()].into(), used: Vec::new(), turn: 0 }
    }

    pub(super) fn next_thread(&mut self) {
        self.turn += 1;
    }

    #[inline(always)]
    pub(super) fn note(&mut self, port: u32, is_local: bool, address: u64) {
        let position = 2 * port as usize + is_local as usize;
        let log = &mut self.logs[position];
        if log.turn != self.turn {
            log.turn = self.turn;
            let start = log.addresses.len();
            if start == 0 {
                self.used.push(position);
            }
            log.starts.push(start);
        }
        log.addresses.push(address);
    }

    /// Counts what is logged, if that takes much memory. The warp's later accesses then make requests of their own.
    pub(super) fn relieve(&mut self, counters: &mut Counters) {
        if self.used.iter().map(|&position| self.logs[position].addresses.len()).sum::<usize>() > MOST_LOGGED
        {
            self.end_warp(counters);
            self.next_thread();
        }
    }

    pub(super) fn end_warp(&mut self, counters: &mut Counters) {
        for position in self.used.drain(..) {
            let (port, log) = (self.ports[position / 2], &mut self.logs[position]);
            log.starts.push(log.addresses.len());
            let (addresses, starts, mut request) = (&log.addresses[..], &log.starts[..], [0; WARP]);
            for occurrence in 0.. {
                let (mut thread, mut len) = (1, 0);
                while thread < starts.len() {
                    if starts[thread - 1] + occurrence < starts[thread] {
                        request[len] = addresses[starts[thread - 1] + occurrence];
                        len += 1;
                    }
                    thread += 1;
                }
                match (len, position % 2) {
                    (0, _) => break,
                    (_, 0) => counters.global_request(port, &mut request[..len]),
                    _ => counters.local_request(port, &mut request[..len]),
                }
            }
            log.addresses.clear();
            log.starts.clear();
        }
    }
}

impl Counters {
    fn global_request(&mut self, port: Port, addresses: &mut [u64]) {
        let accesses = addresses.len() as u64;
        let (elements, is_coalesced) = if is_dense(addresses) {
            (accesses, true)
        } else {
            let elements = distinct(addresses);
            let sector = |address: &u64| address >> (SECTOR_SCALE - port.scale);
            let sectors = elements.chunk_by(|a, b| sector(a) == sector(b)).count();
            (elements.len() as u64, sectors <= (elements.len() << port.scale).div_ceil(1 << SECTOR_SCALE) + 1)
        };
        *(if is_coalesced { &mut self.coalesced } else { &mut self.uncoalesced }) += accesses;
        self.bytes_read += u64::from(port.reads) * (elements << port.scale);
        self.bytes_written += u64::from(port.writes) * (elements << port.scale);
        self.global_atomics += u64::from(port.reads && port.writes) * accesses;
    }

    fn local_request(&mut self, port: Port, addresses: &mut [u64]) {
        if is_dense(addresses) {
            return;
        }
        let (banks, elements) = (if port.scale == 3 { WARP / 2 } else { WARP }, distinct(addresses));
        let mut load = [0; WARP];
        elements.iter().for_each(|&address| load[address as usize % banks] += 1);
        let passes = load.into_iter().max().unwrap_or(0);
        self.bank_conflicts += (passes - elements.len().div_ceil(banks)) as u64;
    }
}

/// Whether the addresses are consecutive, in some order. Most requests are, and need no sorting.
fn is_dense(addresses: &[u64]) -> bool {
    let (mut least, mut most, mut residues, mut position) = (u64::MAX, 0, 0_u64, 0);
    while position < addresses.len() {
        let address = addresses[position];
        least = if address < least { address } else { least };
        most = if address > most { address } else { most };
        residues |= 1 << (address & 63);
        position += 1;
    }
    most - least + 1 == position as u64 && residues.count_ones() as usize == position
}

/// Sorts addresses, and gives each once.
fn distinct(addresses: &mut [u64]) -> &[u64] {
    addresses.sort_unstable();
    let mut len = 1;
    for position in 1..addresses.len() {
        if addresses[position] != addresses[len - 1] {
            addresses[len] = addresses[position];
            len += 1;
        }
    }
    &addresses[..len]
}
