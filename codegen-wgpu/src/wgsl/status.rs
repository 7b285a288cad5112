//! The buffer in which kernels tell the host why they stopped and what they printed.
//!
//! One buffer of [`BYTES`] serves a queue, and starts as zeros. To wait, read its first
//! [`HEAD_BYTES`], or all of it if a shader that [prints](super::Shader::prints) has run, and
//! [`decode`] them. If a shader that [reports](super::Shader::reports) has run, then zero the head,
//! which lets kernels run again. Before each shader that [allocates](super::Shader::allocates), zero
//! the [`ARENA_COUNTER`].

use std::ops::Range;

use kenaz_imp::SiteId;
use kenaz_imp::device::{Printed, Report, Stop};
use kenaz_ir::{ArrayValue, Prim, Scalar, Value};

/// The size of the part that tells of a stop.
pub const HEAD_BYTES: u64 = 4 * LOG as u64;
/// The size of the buffer.
pub const BYTES: u64 = HEAD_BYTES + 4 * LOG_WORDS as u64;
/// The bytes that count how much of the arena is taken.
pub const ARENA_COUNTER: Range<u64> = 4 * ARENA_USED as u64..4 * (ARENA_USED as u64 + 1);

/// The most values of one failure.
pub(super) const MAX_VALUES: usize = 124;
const LOG_WORDS: usize = 1 << 16;

macro_rules! words {
    ($($name:ident = $value:expr,)+) => {
        $(const $name: usize = $value;)+

        /// The same constants in WGSL, as items of the library.
        pub(super) fn constants() -> String {
            let all = [$((stringify!($name), $name),)+ ("LOG_WORDS", LOG_WORDS)];
            all.map(|(name, value)| format!("const {name} = {value}u;\n\n")).concat()
        }
    };
}

// Positions of words. A value takes two, the low one first.
words! {
    HAS_STOPPED = 0,
    STOP_SITE = 1,
    ARENA_IS_FULL = 2,
    ARENA_USED = 3,
    LOG_USED = 4,
    LOST_PRINTS = 5,
    STOP_VALUES = 8,
    LOG = STOP_VALUES + 2 * MAX_VALUES,
}

/// What the start of the buffer says.
///
/// # Panics
/// If there are fewer than [`HEAD_BYTES`].
pub fn decode(bytes: &[u8]) -> Report {
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let (head, log) = words.split_at(LOG);
    let stop = (head[HAS_STOPPED] != 0).then(|| {
        let site = SiteId(head[STOP_SITE] as usize);
        let values: Vec<_> = values(&head[STOP_VALUES..]).collect();
        if head[ARENA_IS_FULL] == 0 {
            Stop::Failed { site, values }
        } else {
            Stop::ArenaFull { site, count: values[0] as i64, wanted: values[1], tag: values[2] as u32 }
        }
    });
    let mut log = values(&log[..log.len().min(head[LOG_USED] as usize)]);
    let prints = std::iter::from_fn(|| line(&mut log)).collect();
    Report { stop, prints, lost_prints: head[LOST_PRINTS].into() }
}

/// The value that starts a line of the log. It is never 0, which ends the log.
pub(super) fn line_header(site: SiteId, slots: usize) -> u64 {
    (site.0 as u64 + 1) << 32 | slots as u64
}

/// The value that starts a slot of a line. Its extents and its elements follow.
pub(super) fn slot_header(prim: Prim, rank: usize) -> u64 {
    (prim as u64) << 32 | rank as u64
}

fn values(words: &[u32]) -> impl Iterator<Item = u64> {
    words.as_chunks().0.iter().map(|&[low, high]| u64::from(high) << 32 | u64::from(low))
}

fn line(log: &mut impl Iterator<Item = u64>) -> Option<Printed> {
    let header = log.next()?;
    let site = SiteId((header >> 32).checked_sub(1)? as usize);
    Some(Printed { site, values: (0..header as u32).map(|_| slot(log)).collect::<Option<_>>()? })
}

fn slot(log: &mut impl Iterator<Item = u64>) -> Option<Value> {
    let header = log.next()?;
    let prim = *Prim::ALL.iter().find(|&&prim| prim as u64 == header >> 32)?;
    let shape: Vec<_> = log.by_ref().take(header as u32 as usize).map(|extent| extent as usize).collect();
    let count = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
    let elements: Vec<_> = log.take(count).map(|bits| Scalar::from_bits(prim, bits)).collect();
    match (&shape[..], &elements[..]) {
        ([], &[value]) => Some(Value::Scalar(value)),
        _ => (elements.len() == count).then(|| Value::Array(ArrayValue::new(prim, shape, elements))),
    }
}
