//! Stencils in tiles with halos.

use super::*;

/// A map `name` over `space` that weighs the elements of `source` at some offsets, under one rule.
fn stage(name: &str, schedule: &str, source: &str, rule: &str, offsets: &[&[i64]]) -> String {
    let list =
        |item: &dyn Fn(usize) -> String| (0..offsets[0].len()).map(item).collect::<Vec<_>>().join(", ");
    let mut body = "%sum0 = add(0i32, 1i32)".to_owned();
    for (tap, offset) in offsets.iter().enumerate() {
        for (axis, by) in offset.iter().enumerate() {
            body += &format!("  %at{tap}_{axis} = step_{rule}(%i{axis}, {by}, %n{axis})");
        }
        let (indices, next) = (list(&|axis| format!("%at{tap}_{axis}")), tap + 1);
        body += &format!(
            "  %v{tap} = index {source}[{indices}]  %w{tap} = mul(%sum{tap}, 3i32)  %sum{next} = add(%w{tap}, %v{tap})"
        );
    }
    let (space, indices) = (list(&|axis| format!("%n{axis}")), list(&|axis| format!("%i{axis}")));
    format!("{name} = seg_map {schedule} [{space}] |{indices}| {{ {body}  yield %sum{} }}\n", offsets.len())
}

fn program(rank: usize, stages: &[String], results: &str) -> Subject {
    let shape: String = (0..rank).map(|axis| format!("[?%n{axis}]")).collect();
    let text =
        format!("kenaz 1 segmented\nfn main(%x: {shape}i32) {{ {} yield {results} }}", stages.concat());
    Subject::scheduled(&text, "", GpuTarget::WEBGPU)
}

const ACROSS: &[&[i64]] = &[&[0, -2], &[0, -1], &[0, 0], &[0, 1], &[0, 2]];
const DOWN: &[&[i64]] = &[&[-2, 0], &[-1, 0], &[0, 0], &[1, 0], &[2, 0]];
const LOPSIDED: &[&[i64]] = &[&[-3, 1], &[0, 4], &[1, 0], &[0, 0], &[-1, 2]];

#[test]
fn each_stage_keeps_its_own_boundary_at_any_size() {
    for [first, second, third] in
        [["clamp", "wrap", "mirror"], ["wrap", "mirror", "clamp"], ["mirror", "clamp", "wrap"]]
    {
        let stages = [
            stage("%a", "local", "%x", first, LOPSIDED),
            stage("%b", "local", "%a", second, &[&[1, -1], &[-2, 0]]),
            stage("%c", "", "%b", third, &[&[0, 1], &[2, -1]]),
        ];
        let mut subject = program(2, &stages, "%b, %c");
        for shape in [[0, 3], [1, 1], [2, 3], [5, 35], [33, 2]] {
            assert_eq!(
                subject.sizes(&[("many_tiles", 0)]).check(&[noise(&shape)]).launches,
                shape[0].min(1) as u64
            );
        }
        assert_eq!(subject.sizes(&[]).check(&[noise(&[7, 9])]).launches, 3, "too few tiles");
    }
}

#[test]
fn interior_tiles_agree_with_the_border() {
    let stages = [
        stage("%a", "local", "%x", "wrap", &[&[-3], &[0], &[1], &[2]]),
        stage("%b", "", "%a", "mirror", &[&[5], &[-1]]),
    ];
    let mut subject = program(1, &stages, "%b");
    // The middle tile is interior only just, or only just not.
    [2053, 2052, 2055, 2054]
        .iter()
        .for_each(|&len| _ = subject.sizes(&[("many_tiles", 0)]).check(&[noise(&[len])]));
}

#[test]
fn a_stencil_of_three_axes_has_a_halo_on_each() {
    let star: &[&[i64]] =
        &[&[-1, 0, 0], &[1, 0, 0], &[0, -1, 0], &[0, 1, 0], &[0, 0, -1], &[0, 0, 1], &[0, 0, 0]];
    let mut subject = program(3, &[stage("%a", "", "%x", "clamp", star)], "%a");
    let counters = subject.sizes(&[("many_tiles", 0)]).check(&[noise(&[9, 10, 17])]);
    assert!(counters.bytes_read < 2 * 4 * 9 * 10 * 17, "{counters:?}");
}

#[test]
fn a_radius_that_is_known_only_at_run_time_has_a_halo_if_it_is_small() {
    let text = "kenaz 1 segmented
        fn main(%x: [?%n]i32, %radius: i64) {
            %both = add(%radius, %radius)  %taps = add(%both, 1)
            %ys = seg_map [%n] |%i| {
                %y = for %taps from (0i32) |%tap, %sum| {
                    %offset = sub(%tap, %radius)  %near = limit_offset(%offset, %radius)  %j = step_mirror(%i, %near, %n)
                    %v = index %x[%j]  %next = add(%sum, %v)  yield %next }
                yield %y }
            yield %ys }";
    let mut subject = Subject::scheduled(text, "", GpuTarget::WEBGPU);
    let mut passes = |radius: i64| {
        subject.sizes(&[("many_tiles", 0)]).check(&[noise(&[1030]), scalar(radius)]).bytes_read / (4 * 1030)
    };
    assert_eq!([passes(1), passes(8), passes(9)], [1, 1, 18]);
}

#[test]
fn few_reads_and_far_ones_stay_in_global_memory() {
    let far: &[&[i64]] = &[&[-60, 0], &[60, 0], &[0, -60], &[0, 60], &[0, 0]];
    for offsets in [&[&[0, 0][..], &[0, 1]][..], far] {
        assert_eq!(program(2, &[stage("%a", "", "%x", "clamp", offsets)], "%a").kernels(), ["map"]);
    }
    let stages = [stage("%a", "local", "%x", "clamp", &[&[0, 1]]), stage("%b", "", "%a", "clamp", &far[..2])];
    let subject = program(2, &stages, "%b");
    assert_eq!(subject.kernels(), ["map", "map"]);
    subject.check(&[noise(&[70, 3])]);
}

#[test]
fn a_blur_moves_little_more_than_it_must() {
    let stages = stage("%a", "", "%x", "clamp", ACROSS) + &stage("%b", "", "%a", "clamp", DOWN);
    let source = format!("fn main(%x: [?%n0][?%n1]i32) {{ {} yield %b }}", stages.replace("seg_map", "map"));
    let counters = Subject::new(&source).check(&[noise(&[96, 96])]);
    let ratio = (counters.bytes_read + counters.bytes_written) as f64 / f64::from(2 * 4 * 96 * 96);
    println!("{ratio:.3} times the bytes that it must");
    assert!(counters.launches == 1 && ratio < 1.15, "{ratio}: {counters:?}");
}
