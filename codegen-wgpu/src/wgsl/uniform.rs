//! The uniform buffer, which holds the shape of a launch and the kernel's uses.

use std::fmt::Write;

use kenaz_imp::Use;
use kenaz_imp::device::Arg;

use super::BufferInfo;
use super::repr::is_wide;

/// The least size that a device may refuse.
pub(super) const TOO_LARGE: usize = (64 << 10) + 1;

/// `zero` is 0, which no compiler can know.
const HEADER_FIELDS: [&str; 8] =
    ["zero", "groups", "groups_x", "groups_y", "groups_z", "threads_in_last", "arena_words", "tag"];

pub(super) struct Header {
    pub(super) groups: u32,
    pub(super) counts: [u32; 3],
    /// How many threads of the last group run.
    pub(super) threads_in_last: u32,
    pub(super) arena_words: u32,
    pub(super) tag: u32,
}

/// Each use takes two words: the bits of a scalar, or an offset and a number for its buffer.
pub(super) fn size(uses: &[Use]) -> usize {
    (4 * HEADER_FIELDS.len() + 8 * uses.len()).next_multiple_of(16)
}

pub(super) fn declaration(uses: &[Use]) -> String {
    let mut fields = HEADER_FIELDS.map(|name| format!("    {name}: u32,\n")).concat();
    for (k, used) in uses.iter().enumerate() {
        _ = match used {
            Use::Memory(_) | Use::Data(..) => writeln!(fields, "    arg{k}: u32, arg{k}_buffer: u32,"),
            Use::Scalar(var) if !is_wide(var.ty.prim()) => writeln!(fields, "    @size(8) arg{k}: u32,"),
            Use::Scalar(_) | Use::Size(_) => writeln!(fields, "    arg{k}: vec2<u32>,"),
        };
    }
    format!("struct Uses {{\n{fields}}}\n\n@group(0) @binding(0) var<uniform> uses: Uses;\n")
}

/// `starts` says where in its binding the buffer of each use starts, if the kernel accesses it.
pub(super) fn encode<B>(
    uses: &[Use],
    header: &Header,
    args: &[Arg<B>],
    buffers: &[Option<BufferInfo>],
    starts: &[u64],
) -> Vec<u8> {
    let &Header { groups, counts: [x, y, z], threads_in_last, arena_words, tag } = header;
    let mut bytes = Vec::with_capacity(size(uses));
    bytes.extend(
        [0, groups, x, y, z, threads_in_last, arena_words, tag].into_iter().flat_map(u32::to_le_bytes),
    );
    for (k, (used, arg)) in uses.iter().zip(args).enumerate() {
        let bits = match (arg, *used) {
            (Arg::Scalar(value), _) => value.bits(),
            (&Arg::Memory { offset, .. }, Use::Memory(var)) => {
                address(k, offset, var.ty.prim().bytes(), buffers, starts)
            }
            (&Arg::Memory { offset, .. }, Use::Data(_, prim)) => {
                address(k, offset, prim.bytes(), buffers, starts)
            }
            (Arg::Memory { .. }, _) => panic!("{used:?} is not an address"),
            (Arg::Null, _) => 0,
        };
        bytes.extend(bits.to_le_bytes());
    }
    bytes.resize(size(uses), 0);
    bytes
}

/// Uses that point at one element get the same bits, which are not 0.
fn address(
    used: usize,
    offset: i64,
    element_bytes: usize,
    buffers: &[Option<BufferInfo>],
    starts: &[u64],
) -> u64 {
    let id = |k: usize| buffers[k].map(|buffer| buffer.id);
    let sharers = (0..buffers.len()).filter(|&k| id(k) == id(used));
    let (last, start) = sharers.fold((0, 0), |(_, start), k| (k as u64, starts[k].max(start)));
    (last + 1) << 32 | u64::from(((start / element_bytes as u64) as u32).wrapping_add(offset as u32))
}
