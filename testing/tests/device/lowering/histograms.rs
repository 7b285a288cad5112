//! Histograms and scatters.

use super::*;

/// Folds elements with parts of these types into bins, which start as neutral elements.
fn histogram(parts: &[(&str, &str)], operator: &str, target: GpuTarget) -> Subject {
    let list = |item: &dyn Fn(usize, &str, &str) -> String, between| {
        parts
            .iter()
            .enumerate()
            .map(|(k, (prim, neutral))| item(k, prim, neutral))
            .collect::<Vec<_>>()
            .join(between)
    };
    let names = |prefix: &str| list(&|k, _, _| format!("%{prefix}{k}"), ", ");
    let arrays = list(
        &|k, prim, neutral| {
            format!(
                "%v{k} = map [%n] |%i| {{ %x = sub(%i, 100)  %y = cast<{prim}>(%x)  yield %y }}
                %d{k} = map [%bins] |%j| {{ yield {neutral} }}"
            )
        },
        "\n",
    );
    let function = format!(
        "fn main(%is: [?%n]i64, %bins: i64) {{ {arrays}
            {results} = scatter({}) at (%is) into ({}) combine from ({}) {operator}
            yield {results} }}",
        names("v"),
        names("d"),
        list(&|_, _, neutral| neutral.into(), ", "),
        results = names("r"),
    );
    Subject::for_target(&function, target)
}

fn indices(len: usize, bins: usize) -> [Value; 2] {
    [array(&[len], |i| scrambled(i, bins + 2) as i64 - 1), scalar(bins as i64)]
}

fn binary(op: &str) -> String {
    format!("|%a, %b| {{ %s = {op}(%a, %b)  yield %s }}")
}

#[test]
fn each_method_works_in_local_and_in_global_memory() {
    let two_least = "|%a, %b, %c, %d| {
        %least = min(%a, %c)  %other = max(%a, %c)  %rest = min(%b, %d)  %next = min(%other, %rest)  yield %least, %next }";
    let apart = "|%a, %b, %c, %d| { %s = add(%a, %c)  %t = max(%b, %d)  yield %s, %t }";
    let (plain, full) = (GpuTarget::WEBGPU, GpuTarget::FULL);
    let cases = [
        (histogram(&[("i32", "0i32")], &binary("add"), plain), "add"),
        (histogram(&[("i8", "127i8")], &binary("min"), plain), "signed_min"),
        (histogram(&[("u16", "0u16"), ("u32", "0u32")], apart, plain), "unsigned_max"),
        (histogram(&[("i64", "0")], &binary("xor"), full), "xor"),
        (histogram(&[("f32", "0.0f32")], &binary("add"), plain), "compare_exchange"),
        (histogram(&[("u8", "1u8")], &binary("mul"), plain), "compare_exchange"),
        (histogram(&[("i64", "0")], &binary("add"), plain), "exchange"),
        (histogram(&[("f64", "0.0")], &binary("add"), full), "exchange"),
        (histogram(&[("i16", "32767i16"), ("i16", "32767i16")], two_least, plain), "exchange"),
    ];
    for (mut subject, atomic) in cases {
        assert_eq!(subject.kernels().contains(&"histogram_link"), atomic == "exchange");
        assert!(subject.program.program().to_string().contains(atomic), "{atomic}");
        let local = subject.sizes(&[("group_size", 8), ("group_count", 3)]).check(&indices(400, 3));
        let global = subject.sizes(&[("bin_share", i64::MAX)]).check(&indices(400, 3));
        assert!(local.global_atomics == 0 && global.global_atomics > 100, "{atomic}");
        subject.sizes(&[("bin_share", 0)]).check(&indices(50, 0));
        if atomic == "exchange" {
            subject.sizes(&[("bin_share", i64::MAX), ("list_batch", 64)]).check(&indices(200, 70));
        }
    }
}

#[test]
fn bins_go_to_global_memory_when_local_memory_is_full() {
    for (prim, neutral, most) in [("i32", "0i32", 4012), ("i64", "0", 1226)] {
        let mut subject = histogram(&[(prim, neutral)], &binary("add"), GpuTarget::WEBGPU);
        let subject = subject.sizes(&[("bin_share", 0)]);
        assert_eq!(subject.check(&indices(300, most)).global_atomics, 0);
        assert!(subject.check(&indices(300, most + 1)).global_atomics > 0);
    }
}

#[test]
fn a_batch_is_at_least_as_long_as_the_bins_that_it_merges() {
    let mut subject = histogram(&[("i64", "0")], &binary("add"), GpuTarget::WEBGPU);
    let counters = subject.sizes(&[("bin_share", i64::MAX), ("list_batch", 1)]).check(&indices(200, 100));
    assert!(counters.launches < 20, "{counters:?}");
}

#[test]
fn a_scatter_elects_a_winner_only_where_a_word_could_tear() {
    let function = "fn main(%xs: [?%n]i64, %is: [?%m]i64, %vs: [?%k]i64) {
        %ys = scatter(%vs) at (%is) into (%xs) one_wins  yield %ys }";
    for (target, kernels) in [(GpuTarget::WEBGPU, &["elect", "scatter"][..]), (GpuTarget::FULL, &["scatter"])]
    {
        let subject = Subject::for_target(function, target);
        assert_eq!(subject.kernels(), kernels);
        let place = |i| scrambled(i, 12) as i64 - 1;
        subject.check(&[array(&[10], |_| 0_i64), array(&[20], place), array(&[20], |i| place(i) << 40)]);
    }
}

#[test]
fn a_scatter_of_rows_that_leaves_its_map_elects_winners() {
    let text = "kenaz 1 segmented
        fn main(%xs: [?%n][?%m]i32, %is: [?%k]i64) {
            %ys = seg_hist [%k] -> (i64, [%m]i32) |%i| {
                %at = index %is[%i]
                %row = seg_map [%m] |%j| { %v = cast<i32>(%at)  yield %v }
                yield %at, %row } into (%xs) one_wins
            yield %ys }";
    let mut subject = Subject::scheduled(text, "", GpuTarget::FULL);
    subject.sizes(&[("list_batch", 7)]);
    assert!(subject.kernels().contains(&"elect"));
    let places = array(&[20], |i| scrambled(i, 12) as i64 - 1);
    subject.check(&[array(&[10, 3], |_| -1), places.clone()]);
    subject.check(&[array(&[1 << 40, 0], |_| -1), places]);
}
