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
