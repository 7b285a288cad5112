// A thread's position, and how it tells other threads and the host of something.

fn position(group: u32, size: u32, lane: u32) -> Long {
    if is_huge == 0u { return widen_u32(group * size + lane); }
    return add64(mul64(widen_u32(group), widen_u32(size)), widen_u32(lane));
}

var<workgroup> last_aye: atomic<u32>;

// Whether any thread of the group says aye. Each vote has a new ballot, so that nothing is cleared.
fn vote(ballot: u32, aye: bool) -> bool {
    if aye { atomicStore(&last_aye, ballot); }
    return workgroupUniformLoad(&last_aye) == ballot;
}

// Whether this thread is the first to stop, and so must write its values.
fn stop(site: u32) -> bool {
    if atomicExchange(&status[HAS_STOPPED], 1u) != 0u { return false; }
    atomicStore(&status[STOP_SITE], site);
    return true;
}

fn write_status(at: u32, value: Long) {
    atomicStore(&status[at], low(value));
    atomicStore(&status[at + 1u], high(value));
}

fn write_stop_value(number: u32, value: Long) { write_status(STOP_VALUES + 2u * number, value); }

var<private> log_cursor: u32;

// Reserves room in the log for a line of `count` values, or counts the line as lost.
fn begin_line(count: Long) -> bool {
    if le_u64(count, widen_u32(LOG_WORDS / 2u)) && atomicLoad(&status[LOG_USED]) < LOG_WORDS {
        let words = 2u * low(count);
        let start = atomicAdd(&status[LOG_USED], words);
        log_cursor = LOG + start;
        if start <= LOG_WORDS - words { return true; }
        // What follows is left from an earlier launch.
        if start < LOG_WORDS { write_log(Long()); }
    }
    atomicAdd(&status[LOST_PRINTS], 1u);
    return false;
}

fn write_log(value: Long) {
    write_status(log_cursor, value);
    log_cursor += 2u;
}
