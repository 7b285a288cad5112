//! What the kernels cost at 2^20 elements, by the simulator's counters.

use kenaz_ir::Value;

use super::{Run, Subject, array, scalar};

const LEN: usize = 1 << 20;

/// Runs a program and tests its results and how it uses global memory.
#[track_caller]
fn check_cost(function: &str, input: Value, expected: &[Value], words_moved: usize, allowance: f64) -> u64 {
    let Run { outcome, counters, .. } = Subject::new(function).run(&[input]);
    assert!(outcome.unwrap() == expected, "the results are wrong");
    let ratio = (counters.bytes_read + counters.bytes_written) as f64 / (4 * words_moved) as f64;
    assert!((1.0..=allowance).contains(&ratio), "{ratio} times the bytes: {counters:?}");
    assert!(counters.coalesced_share() >= 0.9, "{counters:?}");
    assert_eq!(counters.waits, 1);
    counters.bank_conflicts
}

#[test]
fn map() {
    let function = "fn main(%xs: [?%n]u32) {
        %ys = map [%n] |%i| { %x = index %xs[%i]  %y = add(%x, 1u32)  yield %y }  yield %ys }";
    check_cost(function, array(&[LEN], |i| i as u32), &[array(&[LEN], |i| i as u32 + 1)], 2 * LEN, 1.1);
}

#[test]
fn reduce() {
    let function = "fn main(%xs: [?%n]u32) {
        %sum = reduce(%xs) from (0u32) |%a, %b| { %s = add(%a, %b)  yield %s }  yield %sum }";
    let conflicts =
        check_cost(function, array(&[LEN], |i| i as u32 % 2), &[scalar(LEN as u32 / 2)], LEN, 1.1);
    assert_eq!(conflicts, 0);
}

#[test]
fn reduce_in_order() {
    let function = "fn main(%xs: [?%n]u32) {
        %first = reduce(%xs) from (0u32) |%a, %b| { %none = eq(%a, 0u32)  %s = select(%none, %b, %a)  yield %s }
        yield %first }";
    let conflicts = check_cost(
        function,
        array(&[LEN / 8], |i| i.saturating_sub(70_000) as u32),
        &[scalar(1_u32)],
        LEN / 8,
        1.1,
    );
    assert_eq!(conflicts, 0);
}

#[test]
fn scan() {
    let function = "fn main(%xs: [?%n]u32) {
        %sum, %ys = scan(%xs) left inclusive from (0u32) |%a, %b| { %s = add(%a, %b)  yield %s }  yield %ys }";
    let sums = array(&[LEN], |i| 3 * (i as u32 + 1));
    let conflicts = check_cost(function, array(&[LEN], |_| 3_u32), &[sums], 2 * LEN, 1.6);
    assert!(conflicts < LEN as u64 / 100, "{conflicts} bank conflicts");
}

#[test]
fn histogram() {
    let function = "fn main(%xs: [?%n]u32) {
        %is = map [%n] |%i| { %x = index %xs[%i]  %bin = cast<i64>(%x)  yield %bin }
        %ones = map [%n] |%j| { yield 1u32 }
        %zeros = map [256] |%k| { yield 0u32 }
        %counts = scatter(%ones) at (%is) into (%zeros) combine from (0u32) |%a, %b| { %s = add(%a, %b)  yield %s }
        yield %counts }";
    let counts = array(&[256], |_| LEN as u32 / 256);
    check_cost(function, array(&[LEN], |i| (i * 37 % 256) as u32), &[counts], LEN + 256, 1.1);
}

#[test]
fn transpose() {
    let function = "fn main(%xs: [?%n][?%m]u32) {
        %ys = map [%m, %n] |%j, %i| { %x = index %xs[%i, %j]  yield %x }  yield %ys }";
    let turned = array(&[2048, 512], |i| (i % 512 * 2048 + i / 512) as u32);
    assert_eq!(check_cost(function, array(&[512, 2048], |i| i as u32), &[turned], 2 * LEN, 1.1), 0);
}
