//! Nested maps, and arrays inside threads.

use kenaz_imp::{Instr, for_each_stmt};
use kenaz_ir::Fault;

use super::*;

fn uses_arena(subject: &Subject) -> bool {
    let mut found = false;
    for kernel in subject.program.program().kernels() {
        for_each_stmt(kernel.body, &mut |stmt| found |= matches!(stmt.instr, Instr::Allocate { .. }));
    }
    found
}

/// Each thread smooths an array of the length `%len`, which `sizing` computes, in a loop whose
/// two states trade places.
fn smoothing(sizing: &str, target: GpuTarget) -> Subject {
    let function = format!(
        "fn main(%xs: [?%n]i64, %m: i64) {{
            %ys = map [%n] |%i| {{
                %x = index %xs[%i]  {sizing}
                %first = map [%len] |%j| {{ %v = add(%j, %x)  yield %v }}
                %p, %q = for 5 from (%first, %first) |%step, %old, %older| {{
                    %new = map [%len] |%k| {{
                        %after = add(%k, 1)  %next = rem(%after, %len)
                        %a = index %old[%next]  %b = index %older[%k]  %c = add(%a, %b)  yield %c }}
                    yield %new, %old }}
                %sum = reduce(%p) from (0) |%s, %t| {{ %u = add(%s, %t)  yield %u }}
                yield %sum }}
            yield %ys }}"
    );
    Subject::in_version(&function, target, Some(Version::Thread))
}

#[test]
fn arrays_are_expanded_where_the_host_has_a_bound() {
    let cases = [
        ("%len = add(3, 4)", false),
        ("%len = add(%m, 1)", false),
        ("%len = min(%x, %m)", false),
        ("%len = add(%i, 1)", false),
        ("%len = mul(%x, 8)", true),
    ];
    for (sizing, needs_arena) in cases {
        let mut subject = smoothing(sizing, GpuTarget::WEBGPU);
        assert_eq!(uses_arena(&subject), needs_arena, "{sizing}");
        let args = [array(&[30], |i| i as i64), scalar(12_i64)];
        let counters = subject.check(&args);
        // The arena starts too small for this.
        assert_eq!(counters.launches > 1, needs_arena, "{sizing}");
        if sizing.contains("%m") {
            assert_eq!(subject.sizes(&[("group_size", 2), ("group_count", 2)]).check(&args).threads, 4);
        }
    }
}

#[test]
fn only_a_thread_that_needs_too_large_an_array_fails() {
    let mut target = GpuTarget::WEBGPU;
    target.max_binding_bytes = 1 << 12;
    let subject = smoothing("%len = min(%x, %m)", target);
    subject.check(&[array(&[5], |i| i as i64), scalar(i64::MAX)]);
    let failure =
        subject.run(&[array(&[5], |i| 1000 * (i as i64 / 4)), scalar(i64::MAX)]).outcome.unwrap_err();
    assert_eq!((failure.fault, failure.values), (Fault::OutOfMemory, vec![1000_i64.into()]));
}

#[test]
fn a_histogram_whose_body_overflows_the_arena_counts_each_element_once() {
    let subject = Subject::new(
        "fn main(%xs: [?%n]i64) {
            %is = map [%n] |%i| {
                %x = index %xs[%i]
                %ones = map [%x] |%j| { yield 1 }
                %total, %sums = scan(%ones) left inclusive from (0) |%s, %t| { %u = add(%s, %t)  yield %u }
                %bin = index %sums[%i]  yield %bin }
            %values = map [%n] |%k| { yield 1i32 }
            %zeros = map [50] |%l| { yield 0i32 }
            %counts = scatter(%values) at (%is) into (%zeros) combine from (0i32) |%a, %b| { %c = add(%a, %b)  yield %c }
            yield %counts }",
    );
    assert!(subject.check(&[array(&[40], |_| 400_i64)]).waits > 1);
}

#[test]
fn nested_maps_are_flat_and_keep_their_checks() {
    let subject = Subject::new(
        "fn main(%xs: [?%n]i32, %ys: [?%m]i32) {
            %table = map [%n] -> ([%m]i32) |%i| {
                %x = index %xs[%i]  %fine = le(0i32, %x)
                check %fine else assertion \"{} is negative\" (%x)
                %row = map [%m] |%j| { %y = index %ys[%j]  %z = mul(%x, %y)  yield %z }
                yield %row }
            yield %table }",
    );
    let counters = subject.check(&[array(&[3], |i| i as i32), array(&[640], |i| i as i32)]);
    assert_eq!((counters.threads, counters.uncoalesced), (3 * 640, 0));
    subject.check(&[array(&[3], |i| 1 - i as i32), array(&[0], |_| 0)]);
}

#[test]
fn a_transpose_serves_only_where_the_map_covers_its_source() {
    let subject = Subject::new(
        "fn main(%xs: [?%b][?%n][?%m]i32, %k: i64) {
            %len = min(%k, %m)  %rows = max(%len, 0)
            %ys = map [%b, %rows, %n] |%h, %j, %i| { %x = index %xs[%h, %i, %j]  yield %x }  yield %ys }",
    );
    let xs = array(&[2, 32, 64], |i| i as i32);
    assert_eq!(subject.check(&[xs.clone(), scalar(64_i64)]).uncoalesced, 0);
    assert!(subject.check(&[xs, scalar(63_i64)]).uncoalesced > 0);
}

#[test]
fn the_arrays_of_neighbouring_threads_coalesce() {
    let args = [array(&[64], |i| i as i64), scalar(12_i64)];
    let counters = smoothing("%len = add(%m, 1)", GpuTarget::WEBGPU).check(&args);
    assert!(counters.coalesced > 64 * 13 * 5 && counters.uncoalesced == 0, "{counters:?}");
}

#[test]
fn a_thread_reads_its_own_array_and_a_row_through_one_variable() {
    let function = |last: &str| {
        format!(
            "fn main(%xs: [?%n][?%m]i32) {{
                %ys = map [%n] -> ([%m]i32) |%i| {{
                    %row = index %xs[%i]
                    %last = while from (%row) |%seen| {{ %top = index %seen[0]  %low = lt(%top, 9i32)  yield %low }}
                        do |%old| {{
                            %new = map [%m] |%j| {{
                                %first = index %old[0]  %x = index %old[%j]  %y = add(%x, %first)  yield %y }}
                            yield %new }}
                    {last}
                    yield %last }}
                yield %ys }}"
        )
    };
    let xs = [array(&[5, 3], |i| i as i32 + 1)];
    Subject::new(&function("")).check(&xs);
    let mut lines = Subject::new(&function("print \"{}\" (%last)")).run(&xs).printed.lines;
    lines.sort();
    assert_eq!(lines, ["[10, 11, 12]", "[13, 14, 15]", "[14, 15, 16]", "[16, 17, 18]", "[16, 17, 18]"]);
}
