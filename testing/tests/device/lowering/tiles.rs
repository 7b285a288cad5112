//! Folds in tiles of local memory and registers.

use super::*;

const ADD: &str = "from (0i32) commutative |%p, %q| { %r = add(%p, %q)  yield %r }";
const MAX: &str = "from (-999i32) commutative |%p, %q| { %r = max(%p, %q)  yield %r }";
/// It does not commute.
const LAST_ODD: &str = "from (0i32) |%p, %q| { %low = and(%q, 1i32)  %odd = eq(%low, 1i32)  %r = select(%odd, %q, %p)  yield %r }";

/// A map over `[%h, %i, %j]` that folds an `%e` for each `%k`. Each array has the shape `[%c, %m, %l]`
/// or `[%c, %l, %n]` unless it is read transposed.
fn product(element: &str, monoid: &str, schedule: &str) -> Subject {
    let text = format!(
        "kenaz 1 segmented
        fn main(%a: [?%c][?%m][?%l]i32, %b: [?][?][?%n]i32, %at: [?][?][?]i32, %bt: [?][?][?]i32) {{
            %out = seg_map SCHEDULE [%c, %m, %n] |%h, %i, %j| {{
                %place = sub(%i, %j)  %bias = cast<i32>(%place)
                %fold = seg_red [%l] |%k| {{ {element}  yield %e }} {monoid}
                %y = add(%fold, %bias)  yield %y }}
            yield %out }}"
    );
    Subject::scheduled(&text, schedule, GpuTarget::WEBGPU)
}

fn operands([c, m, l, n]: [usize; 4]) -> [Value; 4] {
    [[c, m, l], [c, l, n], [c, l, m], [c, n, l]].map(|shape| noise(&shape))
}

const PLAIN: &str = "%x = index %a[%h, %i, %k]  %y = index %b[%h, %k, %j]  %e = mul(%x, %y)";

#[test]
fn products_of_any_operator_and_producer_are_tiled() {
    let forms = [
        (PLAIN, ADD),
        ("%x = index %at[%h, %k, %i]  %y = index %bt[%h, %j, %k]  %e = mul(%x, %y)", ADD),
        ("%x = index %a[%h, %i, %k]  %y = index %b[%h, %k, %j]  %e = add(%x, %y)", MAX),
        ("%x = index %a[%h, %i, %k]  %y = index %bt[%h, %j, %k]  %d = sub(%x, %y)  %e = mul(%d, %d)", ADD),
        (
            "%u = index %a[%h, %i, %k]  %x = xor(%u, 5i32)  %w = index %b[%h, %k, %j]
             %y = abs(%w)  %z = mul(%x, %y)  %e = add(%z, %bias)",
            LAST_ODD,
        ),
    ];
    for (element, monoid) in forms {
        let mut subject = product(element, monoid, "tiled");
        subject.sizes(&[("many_tiles", 0)]);
        subject.check(&operands([2, 3, 18, 5]));
        let args = operands([1, 64, 16, 64]);
        let counters = subject.run(&args).counters;
        assert_eq!(
            (counters.bytes_read, counters.uncoalesced, counters.bank_conflicts),
            (2 * 4 * 64 * 16, 0, 0),
            "{element}"
        );
    }
    let mut subject = product(PLAIN, ADD, "tiled");
    for shape in [[1, 65, 2, 67], [1, 2, 0, 3], [0, 2, 2, 2], [1, 0, 2, 2], [1, 1, 1, 1]] {
        subject.sizes(&[("many_tiles", 0)]).check(&operands(shape));
    }
}

#[test]
fn few_points_with_long_folds_are_shared_out_flat() {
    let counters = product(PLAIN, ADD, "tiled").check(&operands([1, 2, 2048, 2]));
    assert!(counters.launches == 2 && counters.threads_that_read >= 1024, "{counters:?}");
}

#[test]
fn a_product_of_256_cubed_reads_less_than_an_eighth_of_the_untiled_bytes() {
    let read =
        |schedule, len| product(PLAIN, ADD, schedule).run(&operands([1, 256, len, 256])).counters.bytes_read;
    // Each element of the fold reads as much as any other, so a short one saves time.
    let (tiled, untiled) = (read("tiled", 16) * 16, read("thread", 1) * 256);
    assert_eq!((tiled, untiled), (2 << 20, 66 << 20));
}

#[test]
#[ignore = "takes minutes unless it is optimised"]
fn a_whole_product_of_256_cubed_is_the_same_in_tiles() {
    let [tiled, untiled] =
        ["tiled", "thread"].map(|schedule| product(PLAIN, ADD, schedule).run(&operands([1, 256, 256, 256])));
    assert!(tiled.outcome.unwrap() == untiled.outcome.unwrap());
    assert_eq!((tiled.counters.bytes_read, untiled.counters.bytes_read), (2 << 20, 66 << 20));
}

#[test]
fn padding_adds_no_failure_and_hides_none() {
    let element =
        "%x = index %a[%h, %i, %k]  %y = index %b[%h, %k, %j]  %d = sub(%x, %y)  %differ = ne(%d, 0i32)
        check %differ else division_by_zero(%x)  %e = div(%x, %d)";
    let mut subject = product(element, ADD, "tiled");
    for last in [2, 1] {
        let mut args = operands([1, 3, 17, 2]);
        args[0] = array(&[1, 3, 17], |position| if position == 50 { last } else { 2 });
        args[1] = array(&[1, 17, 2], |position| if position == 33 { 1 } else { 0 });
        subject.sizes(&[("many_tiles", 0)]).check(&args);
    }
}

#[test]
fn forces_share_the_positions_that_every_point_reads() {
    let text = format!(
        "kenaz 1 segmented
        fn main(%xs: [?%n]i32) {{
            %forces = seg_map SCHEDULE [%n] |%i| {{
                %own = index %xs[%i]
                %force = seg_red [%n] |%j| {{ %x = index %xs[%j]  %d = sub(%x, %own)  %e = abs(%d)  yield %e }} {ADD}
                yield %force }}
            yield %forces }}"
    );
    let mut subject = Subject::scheduled(&text, "tiled", GpuTarget::WEBGPU);
    let counters = subject.sizes(&[("many_tiles", 0)]).check(&[noise(&[259])]);
    assert!(counters.bytes_read < 4 * 4 * 259, "{counters:?}");
}

#[test]
fn a_search_for_the_nearest_centre_reads_each_point_once() {
    let text = format!(
        "kenaz 1 segmented
        fn main(%points: [?%n][?%d]i32, %centres: [?%c][?]i32) {{
            %labels = seg_map SCHEDULE [%n] |%i| {{
                %least, %label = seg_red [%c] |%h| {{
                    %distance = seg_red [%d] |%k| {{
                        %x = index %points[%i, %k]  %y = index %centres[%h, %k]  %z = sub(%x, %y)  %e = mul(%z, %z)  yield %e }} {ADD}
                    yield %distance, %h
                }} from (99999999i32, -1) |%p, %g, %q, %h| {{
                    %nearer = lt(%q, %p)  %r = min(%p, %q)  %s = select(%nearer, %h, %g)  yield %r, %s }}
                yield %label }}
            yield %labels }}"
    );
    let mut subject = Subject::scheduled(&text, "tiled", GpuTarget::WEBGPU);
    let mut run =
        |[n, c, d]: [usize; 3]| subject.sizes(&[("many_tiles", 0)]).check(&[noise(&[n, d]), noise(&[c, d])]);
    [[130, 2, 3], [3, 9, 19], [3, 0, 2], [3, 2, 0]].into_iter().for_each(|shape| _ = run(shape));
    let counters = run([128, 9, 8]);
    assert_eq!((counters.bytes_read, counters.uncoalesced), (4 * 8 * (128 + 9 + 3), 0));
}

#[test]
fn a_fold_whose_own_reads_would_not_coalesce_is_not_tiled() {
    let text = format!(
        "kenaz 1 segmented
        fn main(%a: [?%n][?%m]i32, %v: [?]i32) {{
            %ys = seg_map SCHEDULE [%n] |%i| {{
                %y = seg_red [%m] |%k| {{ %x = index %a[%i, %k]  %w = index %v[%k]  %e = mul(%x, %w)  yield %e }} {ADD}
                yield %y }}
            yield %ys }}"
    );
    let subject = Subject::scheduled(&text, "tiled", GpuTarget::WEBGPU);
    assert_eq!(subject.kernels(), ["reduce", "reduce_chunks"]);
    assert_eq!(subject.check(&[noise(&[9, 64]), noise(&[64])]).uncoalesced, 0);
}
