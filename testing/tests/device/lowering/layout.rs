//! Arrays that are transposed so that their reads coalesce.

use super::*;

/// A thread for each row, which runs a recurrence over its first `%len` elements.
const RECURRENCE: &str = "kenaz 1 segmented
    fn main(%x: [?%b][?%n][?%m]i32, %len: i64) {
        %ys = seg_map [%b, %n] |%h, %i| {
            %y = for %len from (1i32) |%j, %s| { %v = index %x[%h, %i, %j]  %t = mul(%s, %v)  %u = xor(%t, %v)  yield %u }
            yield %y }
        yield %ys }";

#[test]
fn a_thread_for_each_row_reads_a_transposed_copy_where_that_pays() {
    let mut subject = Subject::scheduled(RECURRENCE, "", GpuTarget::WEBGPU);
    let mut run = |shape: [usize; 3], len: i64, large| {
        subject.sizes(&[("large_array", large)]).check(&[noise(&shape), scalar(len)])
    };
    let (turned, plain) = (run([2, 64, 32], 32, 4096), run([2, 64, 32], 32, i64::MAX));
    assert_eq!((turned.launches, turned.uncoalesced), (2, 0));
    assert!(plain.launches == 1 && plain.coalesced_share() < 0.1, "{plain:?}");
    assert_eq!(run([3, 11, 13], 13, 1).launches, 2);
    assert_eq!(run([2, 64, 32], 4, 1).launches, 1, "little of the array is read");
    assert_eq!(run([1, 2048, 2], 2, 1).launches, 1, "the rows are short");
    run([2, 0, 5], 5, 0);
}

#[test]
fn the_scans_of_columns_coalesce() {
    let text = "kenaz 1 segmented
        fn main(%x: [?%n][?%m]i32) {
            %sums = seg_map SCHEDULE [%m] -> ([%n]i32) |%j| {
                %total, %row = seg_scan [%n] |%i| { %v = index %x[%i, %j]  yield %v }
                    left inclusive from (0i32) |%a, %b| { %c = add(%a, %b)  yield %c } after |%i, %sum| { yield %sum }
                yield %row }
            yield %sums }";
    for schedule in ["flat", "group"] {
        assert_eq!(
            Subject::scheduled(text, schedule, GpuTarget::WEBGPU).check(&[noise(&[64, 64])]).uncoalesced,
            0
        );
    }
}

#[test]
fn a_map_turns_what_it_reads_transposed_in_local_memory() {
    let mut subject = Subject::new(
        "fn main(%x: [?%n][?%m]i32, %y: [?%k][?%l]i32) {
            %z = map [%n, %m] |%i, %j| { %u = index %x[%i, %j]  %v = index %y[%j, %i]  %w = sub(%u, %v)  yield %w }
            yield %z }",
    );
    let counters = subject.check(&[noise(&[64, 128]), noise(&[128, 64])]);
    assert_eq!((counters.launches, counters.uncoalesced, counters.bank_conflicts), (1, 0, 0));
    assert_eq!(counters.bytes_read, 2 * 4 * 64 * 128);
    for [n, m] in [[33, 35], [1, 2], [0, 2]] {
        subject.sizes(&[("many_tiles", 0)]).check(&[noise(&[n, m]), noise(&[m + 5, n])]);
    }
}
