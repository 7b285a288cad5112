//! The WGSL functions that make up for what the language lacks.
//!
//! A file in `library/` is a list of items. An item starts in the first column after an empty line,
//! and declares one name. A module gets only the items that it mentions, directly or not.

use std::sync::LazyLock;

use indexmap::IndexMap;

use super::status;
use crate::GpuTarget;

/// What every device gets.
static COMMON: LazyLock<String> = LazyLock::new(|| {
    let for_float = |name| include_str!("library/float.wgsl").replace("FLOAT", name);
    let files = [
        include_str!("library/thread.wgsl"),
        include_str!("library/arena.wgsl"),
        include_str!("library/word.wgsl"),
        include_str!("library/long.wgsl"),
        include_str!("library/float_formats.wgsl"),
    ];
    [status::constants(), files.join("\n"), for_float("f32"), for_float("f64")].join("\n")
});

/// The items that `users` need, from the library and from `extra`.
pub(super) fn link(users: &[&str], extra: &str, target: &GpuTarget) -> String {
    let long = if target.has_int64 {
        include_str!("library/long_native.wgsl")
    } else {
        include_str!("library/long_pairs.wgsl")
    };
    let fma = if target.has_fma { "fused" } else { "emulated" };
    let mul_add = ["f32", "f64"]
        .map(|ty| format!("fn mul_add_{ty}(a: {ty}, b: {ty}, c: {ty}) -> {ty} {{ return {fma}_mul_add_{ty}(a, b, c); }}\n\n"))
        .concat();
    let all = [extra, &COMMON, &mul_add, long].into_iter().flat_map(items);
    let mut all: IndexMap<_, _> =
        all.filter_map(|item| Some((declared_name(item)?, (item, false)))).collect();
    let mut pending = users.to_vec();
    while let Some(text) = pending.pop() {
        for name in names(text) {
            if let Some((item, is_used @ false)) = all.get_mut(name) {
                *is_used = true;
                pending.push(item);
            }
        }
    }
    all.values().filter(|(_, is_used)| *is_used).flat_map(|(item, _)| [item, "\n\n"]).collect()
}

/// The names and numbers in some code, outside comments.
pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    code.flat_map(|line| line.split(|c| !is_name_part(c))).filter(|name| !name.is_empty())
}

pub(super) fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    let ends = text.match_indices("\n\n").map(|(at, _)| at).filter(|&at| !text[at + 2..].starts_with(' '));
    ends.chain([text.len()]).scan(0, |start, end| Some(text[std::mem::replace(start, end)..end].trim()))
}

fn declared_name(item: &str) -> Option<&str> {
    names(item).find(|name| !["fn", "const", "alias", "var", "private", "workgroup"].contains(name))
}
