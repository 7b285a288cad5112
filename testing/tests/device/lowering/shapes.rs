//! Nests as a user writes them keep the device busy at every shape.

use super::*;

const ROW_SUMS: &str = "%ys = map [%n] |%i| { %xs = index %x[%i]  %y = reduce(%xs) SUM  yield %y }";
const COLUMN_SUMS: &str = "%ys = map [%m] |%j| {
    %xs = map [%n] |%i| { %v = index %x[%i, %j]  yield %v }  %y = reduce(%xs) SUM  yield %y }";
const ROW_SCANS: &str =
    "%ys = map [%n] |%i| { %xs = index %x[%i]  %total, %y = scan(%xs) left inclusive SUM  yield %y }";
const SOFTMAX: &str = "%ys = map [%n] |%i| {
    %xs = index %x[%i]
    %top = reduce(%xs) from (-inf_f32) |%a, %b| { %c = max(%a, %b)  yield %c }
    %es = map [%m] |%j| { %v = index %xs[%j]  %d = sub(%v, %top)  %e = exp(%d)  yield %e }
    %sum = reduce(%es) SUM
    %y = map [%m] |%k| { %e = index %es[%k]  %p = div(%e, %sum)  yield %p }
    yield %y }";

/// Runs each nest on ones, and tests that each pass over the input has a thread for every 64 elements.
/// It gives the least share of accesses that coalesce.
fn sweep(elements: usize, widths: &[usize]) -> f64 {
    let mut least = 1.0_f64;
    for nest in [ROW_SUMS, COLUMN_SUMS, ROW_SCANS, SOFTMAX] {
        let statement = nest.replace("SUM", "from (0.0f32) |%a, %b| { %c = add(%a, %b)  yield %c }");
        let subject = Subject::new(&format!("fn main(%x: [?%n][?%m]f32) {{ {statement}  yield %ys }}"));
        for &width in widths {
            let shape @ [rows, _] = [elements / width, width];
            let Run { outcome, counters, .. } = subject.run(&[array(&shape, |_| 1.0_f32)]);
            let expected = match nest {
                ROW_SUMS => array(&[rows], |_| width as f32),
                COLUMN_SUMS => array(&[width], |_| rows as f32),
                ROW_SCANS => array(&shape, |position| (position % width + 1) as f32),
                _ => array(&shape, |_| 1.0 / width as f32),
            };
            assert!(outcome.unwrap() == [expected], "{shape:?}: {nest}");
            let passes = (counters.bytes_read / (4 * rows * width) as u64).max(1);
            let threads = counters.threads_that_read / passes;
            println!(
                "{shape:?}: {passes} passes of {threads} threads, {:.2} coalesced",
                counters.coalesced_share()
            );
            assert!(threads >= elements as u64 / 64, "{shape:?}: {counters:?}: {nest}");
            least = least.min(counters.coalesced_share());
        }
    }
    least
}

#[test]
fn small_nests_use_many_threads_and_coalesce() {
    assert!(sweep(1 << 13, &[3, 1000, 1 << 13]) > 0.9);
}

#[test]
#[ignore = "takes minutes unless it is optimised"]
fn nests_of_a_million_elements_use_16384_threads_at_every_shape() {
    sweep(1 << 20, &[1, 3, 10, 33, 256, 1000, 4096, 1 << 14, 1 << 16, 349_525, 1 << 20]);
}
