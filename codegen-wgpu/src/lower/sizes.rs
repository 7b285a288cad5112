//! The numbers that may be tuned. [`lower`](super::lower) documents them.

use kenaz_imp::{Builder, Expr, SizeClass};

#[derive(Clone, Copy)]
pub(super) struct Size {
    name: &'static str,
    class: SizeClass,
    default: Option<i64>,
}

pub(super) const GROUP_SIZE: Size = Size { name: "group_size", class: SizeClass::GroupSize, default: None };
pub(super) const GROUP_COUNT: Size =
    Size { name: "group_count", class: SizeClass::GroupCount, default: None };
pub(super) const THREAD_SHARE: Size = threshold("thread_share", 8);
pub(super) const LONG_SEGMENT: Size = threshold("long_segment", 1024);
pub(super) const MANY_TILES: Size = threshold("many_tiles", 8);
pub(super) const LARGE_ARRAY: Size = threshold("large_array", 4096);
pub(super) const BIN_SHARE: Size = threshold("bin_share", 4);
pub(super) const LIST_BATCH: Size = threshold("list_batch", 1 << 22);

const fn threshold(name: &'static str, default: i64) -> Size {
    Size { name, class: SizeClass::Threshold, default: Some(default) }
}

impl Size {
    pub(super) fn get<'a>(self, b: &Builder<'a>) -> Expr<'a> {
        b.get_size(b.named_size(self.name, self.class, self.default))
    }

    /// Whether `value` has reached this threshold.
    pub(super) fn reached_by<'a>(self, b: &Builder<'a>, value: Expr<'a>) -> Expr<'a> {
        b.cmp_size_le(b.named_size(self.name, self.class, self.default), value)
    }
}

/// The threads that keep the device busy.
pub(super) fn busy_threads<'a>(b: &Builder<'a>) -> Expr<'a> {
    b.mul(GROUP_COUNT.get(b), GROUP_SIZE.get(b))
}
