//! What the host waits for.

use kenaz_ir::Fault;

use super::*;

#[test]
fn a_counted_loop_of_a_thousand_kernels_waits_once() {
    let subject = Subject::new(
        "fn main(%xs: [?%n]i32) {
            %last = for 1000 from (%xs) |%step, %state| {
                %next = map [%n] |%i| { %x = index %state[%i]  %y = add(%x, 1i32)  yield %y }
                yield %next }
            yield %last }",
    );
    let counters = subject.check(&[array(&[10], |i| i as i32)]);
    assert_eq!((counters.launches, counters.waits), (1000, 1));
    assert!(counters.allocations <= 3, "{counters:?}");
}

#[test]
fn folds_and_elements_stay_on_the_device_through_a_loop() {
    let subject = Subject::new(&format!(
        "fn main(%xs: [?%n]i32, %limit: i32) {{
            %last, %p, %q = for 20 from (%xs, 1i32, 2i32) |%step, %state, %even, %odd| {{
                %sum = reduce(%state) {SUM}
                %first = index %state[0]
                %mixed = xor(%sum, %first)
                %shift = rem(%mixed, 7i32)
                %fine = lt(%odd, %limit)
                check %fine else assertion \"{{}} is too much\" (%odd)
                %moved = map [%n] |%i| {{ %x = index %state[%i]  %y = add(%x, %shift)  yield %y }}
                %next = update %moved[1] with %even
                %more = add(%even, %shift)
                yield %next, %odd, %more }}
            yield %last, %p, %q }}"
    ));
    let xs = array(&[10], |i| i as i32);
    assert_eq!(subject.check(&[xs.clone(), scalar(1000)]).waits, 1);
    let failure = subject.run(&[xs.clone(), scalar(5)]).outcome.unwrap_err();
    assert!(matches!(failure.fault, Fault::Assertion(_)));
    subject.check(&[xs, scalar(5)]);
}

#[test]
fn a_size_from_the_device_is_read_before_the_loop() {
    let subject = Subject::new(&format!(
        "fn main(%xs: [?%n]i64) {{
            %least = index %xs[0]
            %total = for 20 from (0i32) |%step, %sofar| {{
                %len = add(%least, %step)
                %ys = map [%len] |%i| {{ %y = cast<i32>(%i)  yield %y }}
                %sum = reduce(%ys) {SUM}
                %next = add(%sofar, %sum)
                yield %next }}
            yield %total }}"
    ));
    assert_eq!(subject.check(&[array(&[1], |_| 3_i64)]).waits, 2);
}

#[test]
fn a_loop_that_a_fold_ends_waits_in_each_iteration() {
    let subject = Subject::new(&format!(
        "fn main(%xs: [?%n]i32) {{
            %last = while from (%xs) |%seen| {{ %sum = reduce(%seen) {SUM}  %more = lt(%sum, 40i32)  yield %more }}
                do |%state| {{
                    %next = map [%n] |%i| {{ %x = index %state[%i]  %y = add(%x, 1i32)  yield %y }}
                    yield %next }}
            yield %last }}"
    ));
    assert!((5..=6).contains(&subject.check(&[array(&[10], |_| 0)]).waits));
}

#[test]
fn a_loop_over_single_elements_is_one_kernel_and_spares_its_input() {
    let subject = Subject::new(
        "fn main(%xs: [?%n]i32) {
            %pairs = sub(%n, 1)
            %last, %swaps = for %pairs from (%xs, 0) |%i, %state, %count| {
                %j = add(%i, 1)  %a = index %state[%i]  %b = index %state[%j]  %original = index %xs[%i]
                %falls = lt(%b, %a)
                %next, %more = if %falls {
                    %half = update %state[%i] with %original  %both = update %half[%j] with %a
                    %counted = add(%count, 1)  yield %both, %counted
                } else { yield %state, %count }
                yield %next, %more }
            yield %last, %swaps, %xs }",
    );
    let counters = subject.check(&[array(&[100], |i| scrambled(i, 50) as i32)]);
    assert_eq!((counters.launches, counters.threads, counters.waits), (1, 1, 2));
}

/// Each step's threads make arrays that are longer than the last step's, and have no bound.
fn growing(before: &str, inside: &str) -> Subject {
    Subject::new(&format!(
        "fn main(%xs: [?%n]i64) {{
            %last = for 6 from (%xs) |%step, %state| {{
                %doubled = map [%n] |%k| {{ %v = index %state[%k]  %w = add(%v, %v)  {before}  yield %w }}
                %next = map [%n] |%i| {{
                    %x = index %doubled[%i]  %first = index %doubled[0]
                    %ones = map [%x] |%j| {{ yield 1 }}
                    %total, %sums = scan(%ones) left inclusive from (0) |%s, %t| {{ %u = add(%s, %t)  yield %u }}
                    %at = sub(%first, 1)  %middle = index %sums[%at]
                    %y = add(%total, %middle)  %z = sub(%y, %first)
                    {inside}  yield %z }}
                yield %next }}
            yield %last }}"
    ))
}

#[test]
fn a_counted_loop_waits_only_to_grow_the_arena() {
    growing("", "").check(&[array(&[3], |i| [5000_i64, 5000, 0][i])]);
    let lengths = |scale: i64| [array(&[3], move |i| if i == 0 { 1 } else { scale })];
    assert_eq!(growing("", "").check(&lengths(2)).waits, 1);
    let counters = growing("", "").check(&lengths(100));
    assert!((2..6).contains(&counters.waits), "{counters:?}");
}

#[test]
fn repeated_launches_print_each_line_once() {
    for subject in [growing("print \"{}\" (%w)", ""), growing("", "print \"{}\" (%x)")] {
        let Run { outcome, printed, .. } = subject.run(&[array(&[2], |i| 1 + 200 * i as i64)]);
        assert_eq!((outcome.err(), printed.lines.len()), (None, 6 * 2));
    }
}

#[test]
fn a_filter_that_is_only_indexed_leaves_its_count_on_the_device() {
    let subject = |state: &str| {
        Subject::new(&format!(
            "fn main(%xs: [?%n]i32) {{
                %last: [?]i32 = for 20 from (%xs) |%step, %state: [?%len]i32| {{
                    %flags = map [%len] |%k| {{ %v = index %state[%k]  %keep = lt(0i32, %v)  yield %keep }}
                    %count, %kept = filter(%state) keep %flags
                    %next = map [%len] |%i| {{
                        %j = rem(%i, %count)  %a = index %kept[%j]  %b = index %state[%i]  %c = xor(%a, %b)
                        %d = add(%c, 3i32)  yield %d }}
                    yield {state} }}
                yield %last }}"
        ))
    };
    let xs = [array(&[50], |i| scrambled(i, 50) as i32 - 25)];
    assert_eq!(subject("%next").check(&xs).waits, 1);
    assert_eq!(subject("%kept").check(&xs).waits, 21);
    subject("%next").check(&[array(&[1], |_| 0)]);
}

#[test]
fn a_failed_check_on_the_device_keeps_a_long_loop_from_starting() {
    let subject = Subject::new(&format!(
        "fn main(%xs: [?%n]i32, %steps: i64) {{
            %sum = reduce(%xs) {SUM}  %fine = lt(%sum, 0i32)
            check %fine else assertion \"{{}} is too much\" (%sum)
            %last = for %steps from (1) |%step, %x| {{ %y = mul(%x, %x)  %z = add(%y, %step)  yield %z }}
            yield %last }}"
    ));
    subject.check(&[array(&[3], |_| 1), scalar(i64::MAX)]);
}
