//! The thread, group and flat schedules. Each program takes a matrix of `i32`.

use super::*;

macro_rules! shared {
    ($name:literal) => {
        include_str!(concat!("../../passes/schedules/", $name, ".kir"))
    };
}

const SHAPES: &[[usize; 2]] = &[[0, 0], [0, 5], [5, 0], [1, 1], [37, 1], [23, 3], [7, 10], [3, 41], [1, 150]];

/// Groups that leave threads over, and rows that are cut into more chunks than a team has threads.
const SIZES: &[&[(&str, i64)]] = &[
    &[("group_size", 7), ("group_count", 2), ("thread_share", 1), ("large_array", 0)],
    &[("group_size", 2), ("group_count", 40), ("thread_share", 1), ("long_segment", 0)],
    &[("group_size", 48), ("group_count", 1)],
];

/// Tests a schedule at every shape, and gives its kernels.
#[track_caller]
fn agree_everywhere(text: &str, schedule: &str) -> Vec<String> {
    let mut subject = Subject::scheduled(text, schedule, GpuTarget::FULL);
    for shape in SHAPES {
        SIZES.iter().for_each(|sizes| _ = subject.sizes(sizes).check(&[noise(shape)]));
    }
    subject.kernels().into_iter().map(str::to_owned).collect()
}

#[test]
fn flat_folds_keep_their_order_and_store_their_rows() {
    for text in [shared!("row_folds"), shared!("column_folds")] {
        assert_eq!(agree_everywhere(text, "flat")[..2], ["reduce", "reduce_chunks"]);
    }
}

#[test]
fn flat_scans_keep_their_order() {
    assert_eq!(agree_everywhere(shared!("row_scans"), "flat")[..3], ["fold_chunks", "scan_chunks", "scan"]);
}

#[test]
fn a_flat_scan_stores_elements_that_are_dear_to_compute_twice() {
    let text = "kenaz 1 segmented
        fn main(%x: [?%n][?%m]i32) {
            %totals = seg_map SCHEDULE [%m] |%j| {
                %total, %unused = seg_scan [%n] |%i| {
                    %v = index %x[%i, %j]
                    %w = for 3 from (%v) |%step, %u| { %next = mul(%u, %v)  yield %next }
                    yield %w
                } right inclusive from (0i32) |%a, %b| { %c = add(%a, %b)  yield %c } after |%i, %sum| { yield %sum }
                yield %total }
            yield %totals }";
    assert!(agree_everywhere(text, "flat").contains(&"stage".into()));
}

#[test]
fn flat_maps_are_one_space_at_any_depth() {
    agree_everywhere(shared!("planes"), "flat");
    let text = "kenaz 1 segmented
        fn main(%x: [?%n][?%m]i32) {
            %sums, %numbers = seg_map flat [%m] -> ([%n]i32, i64) |%k| {
                %number = mul(%k, 3)  %weight = cast<i32>(%number)
                %row = seg_map SCHEDULE [%n] |%i| {
                    %sum = seg_red [%m] |%j| { %v = index %x[%i, %j]  %w = xor(%v, %weight)  yield %w }
                        from (0i32) commutative |%a, %b| { %c = add(%a, %b)  yield %c }
                    yield %sum }
                yield %row, %number }
            yield %sums, %numbers }";
    let mut kernels = Vec::new();
    for schedule in ["flat", "group"] {
        let subject = Subject::scheduled(text, schedule, GpuTarget::WEBGPU);
        [[0, 3], [3, 0], [5, 9]].iter().for_each(|shape| _ = subject.check(&[noise(shape)]));
        kernels.push(subject.kernels().join(" "));
    }
    assert_eq!(kernels, ["outer_map reduce reduce_chunks", "outer_map rows"]);
}

#[test]
fn a_thread_runs_all_of_its_row() {
    let subject = Subject::scheduled(shared!("normalise"), "thread", GpuTarget::WEBGPU);
    assert_eq!(subject.check(&[noise(&[9, 50])]).threads, 9);
}

#[test]
fn teams_run_maps_folds_scans_loops_branches_and_updates() {
    for text in [shared!("normalise"), shared!("control"), shared!("divergent")] {
        assert_eq!(agree_everywhere(text, "group")[..2], ["rows", "long_rows"]);
    }
    for text in [shared!("row_folds"), shared!("row_scans"), shared!("planes")] {
        assert!(agree_everywhere(text, "group").contains(&"rows".into()));
    }
}

/// Each row is smoothed until its sum is even, and its two states trade places. It also folds a part of
/// itself whose length differs between rows.
const SETTLING: &str = "kenaz 1 segmented
    fn main(%x: [?%n][?%m]i32) {
        %ys, %sums = seg_map SCHEDULE [%n] -> ([%m]i32, i32) |%i| {
            %own = index %x[%i]
            %last, %previous, %steps = while from (%own, %own, 0) |%old, %older, %step| {
                %sum = seg_red [%m] |%j| { %v = index %old[%j]  yield %v } from (0i32) |%a, %b| { %c = add(%a, %b)  yield %c }
                %low = and(%sum, 1i32)  %is_odd = eq(%low, 1i32)  %is_early = lt(%step, 4)  %goes_on = and(%is_odd, %is_early)
                yield %goes_on
            } do |%old, %older, %step| {
                %new = seg_map [%m] |%j| {
                    %k = step_wrap(%j, 1, %m)  %u = index %old[%k]  %v = index %older[%j]  %w = mul(%u, %v)  yield %w }
                %next = add(%step, 1)
                yield %new, %old, %next }
            %len = min(%i, %m)
            %part = seg_red [%len] |%j| { %v = index %previous[%j]  yield %v } from (0i32) |%a, %b| { %c = add(%a, %b)  yield %c }
            yield %last, %part }
        yield %ys, %sums }";

#[test]
fn rows_that_loop_differently_get_a_group_each() {
    assert_eq!(agree_everywhere(SETTLING, "group"), ["rows", "long_rows"]);
    assert_eq!(
        Subject::scheduled(SETTLING, "group", GpuTarget::WEBGPU).check(&[noise(&[5, 3])]).threads,
        5 * 32
    );
}

#[test]
fn rows_stay_in_local_memory_unless_they_do_not_fit() {
    let mut target = GpuTarget::WEBGPU;
    target.max_local_bytes = 1 << 10;
    let mut subject = Subject::scheduled(shared!("normalise"), "group", target);
    subject.sizes(&[("group_size", 32), ("group_count", 2)]);
    for ([rows, width], arrays_written) in [([50, 3], 1), ([5, 160], 1), ([5, 200], 2)] {
        let counters = subject.check(&[noise(&[rows, width])]);
        assert_eq!(
            counters.bytes_written as usize,
            4 * rows * (arrays_written * width + 1),
            "{rows} by {width}"
        );
        assert!(counters.threads <= 2 * (rows * width) as u64, "short rows share a group");
    }
    for text in [shared!("control"), shared!("row_scans"), SETTLING] {
        target.max_local_bytes = 2 << 10;
        Subject::scheduled(text, "group", target)
            .sizes(&[("group_size", 8), ("group_count", 2)])
            .check(&[noise(&[3, 400])]);
    }
}

#[test]
fn a_row_with_an_array_of_its_own_size_is_left_to_a_thread() {
    let text = "kenaz 1 segmented
        fn main(%x: [?%n][?%m]i32) {
            %ys = seg_map SCHEDULE [%n] |%i| {
                %len = add(%i, 1)
                %row = seg_map [%len] |%j| { %v = mul(%j, %j)  yield %v }
                %y = index %row[%i]  yield %y }
            yield %ys }";
    for schedule in ["group", "flat"] {
        assert_eq!(agree_everywhere(text, schedule), ["map"]);
    }
}

#[test]
fn a_failure_in_any_row_is_reported() {
    for schedule in ["group", "flat"] {
        let mut subject = Subject::scheduled(shared!("failing"), schedule, GpuTarget::WEBGPU);
        subject.sizes(SIZES[0]);
        for [rows, width] in [[11, 3], [2, 70]] {
            for (position, value) in [(0, 0), (rows * width - 1, 0), (width, -1)] {
                subject.check(&[array(&[rows, width], |at| if at == position { value } else { 1 })]);
            }
        }
    }
}

#[test]
fn a_team_prints_once_for_its_row() {
    let text = "kenaz 1 segmented
        fn main(%x: [?%n][?%m]i32) {
            %ys = seg_map SCHEDULE [%n] |%i| {
                %row = seg_map [%m] |%j| { %v = index %x[%i, %j]  %w = neg(%v)  yield %w }
                print \"{}\" (%row)
                yield %i }
            yield %ys }";
    let mut lines = Subject::scheduled(text, "group", GpuTarget::WEBGPU)
        .run(&[array(&[2, 2], |i| i as i32)])
        .printed
        .lines;
    lines.sort();
    assert_eq!(lines, ["[-2, -3]", "[0, -1]"]);
}
