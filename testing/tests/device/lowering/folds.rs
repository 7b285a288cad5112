//! Reductions, scans and filters.

use kenaz_imp::device::{Error, OwnedProgram};
use kenaz_imp::sim::ViolationKind;
use kenaz_imp::{Builder, Bump, DeviceOp, Function, Instr, Rewrite};
use kenaz_ir::Value;

use super::*;

/// Element `j` of each row is the range `j..j + 1`.
fn ranges(shape: &[usize]) -> [Value; 2] {
    let width = shape[shape.len() - 1].max(1);
    [0, 1].map(|end| array(shape, |position| (position % width) as i32 + end))
}

#[test]
fn order_is_kept_at_every_length() {
    let statements = [
        format!("%p, %q = reduce(%xs, %ys) {JOIN} yield %p, %q"),
        format!("%p, %q, %ps, %qs = scan(%xs, %ys) left exclusive {JOIN} yield %p, %q, %ps, %qs"),
        format!("%p, %q, %ps, %qs = scan(%xs, %ys) right inclusive {JOIN} yield %p, %q, %ps, %qs"),
    ];
    for statement in statements {
        let mut subject = Subject::new(&format!("fn main(%xs: [?%n]i32, %ys: [?%m]i32) {{ {statement} }}"));
        for len in (0..45).chain([125, 126, 127, 300]) {
            subject
                .sizes(&[("group_size", 3), ("group_count", 3), ("thread_share", 1)])
                .check(&ranges(&[len]));
        }
        subject.sizes(&[("group_size", 2), ("group_count", 40), ("thread_share", 1)]).check(&ranges(&[300]));
        subject.sizes(&[]).check(&ranges(&[4200]));
    }
}

#[test]
fn rows_are_folded_in_order_by_teams_of_any_width() {
    let mut subject = Subject::new(&format!(
        "fn main(%xss: [?%n][?%m]i32, %yss: [?%k][?%l]i32) {{
            %ps, %qs = map [%n] |%i| {{
                %xs = index %xss[%i]  %ys = index %yss[%i]  %p, %q = reduce(%xs, %ys) {JOIN}  yield %p, %q }}
            yield %ps, %qs }}"
    ));
    assert_eq!(subject.kernels(), ["reduce", "reduce_chunks"]);
    for shape in [[0, 1], [3, 0], [0, 0], [1, 256], [40, 3], [9, 33], [3, 512]] {
        for long in [0, 1024] {
            subject
                .sizes(&[("long_segment", long), ("group_size", 48), ("thread_share", 1)])
                .check(&ranges(&shape));
        }
    }
}

#[test]
fn sums_of_rows_and_of_many_columns_coalesce() {
    let sums = |outer, inner, indices| {
        Subject::new(&format!(
            "fn main(%xss: [?%n][?%m]i32) {{
                %sums = map [{outer}] |%i| {{
                    %xs = map [{inner}] |%j| {{ %x = index %xss[{indices}]  yield %x }}
                    %sum = reduce(%xs) {SUM}  yield %sum }}
                yield %sums }}"
        ))
    };
    let (rows, columns) = (sums("%n", "%m", "%i, %j"), sums("%m", "%n", "%j, %i"));
    for (subject, shape, launches) in [(&rows, [2, 8192], 2), (&rows, [2048, 5], 1), (&columns, [4, 4096], 1)]
    {
        let counters = subject.check(&[array(&shape, |i| i as i32)]);
        assert!(counters.coalesced_share() > 0.99 && counters.threads >= 2048, "{shape:?}: {counters:?}");
        assert_eq!(counters.launches, launches);
    }
    assert!(columns.check(&[array(&[4096, 2], |i| i as i32)]).threads >= 1024, "few columns are shared out");
}

#[test]
fn irregular_segments_cross_any_number_of_chunks() {
    let mut subject = Subject::new(&format!(
        "fn main(%xs: [?%n]i32, %ys: [?%m]i32, %offsets: [?%k]u16) {{
            %count = sub(%k, 1)
            %ps, %qs = reduce_segments(%xs, %ys) offsets %offsets count %count {JOIN}
            yield %ps, %qs }}"
    ));
    let good: [&[u16]; 5] =
        [&[0, 200], &[7], &[3, 3, 4, 8, 8, 8, 150, 152, 190], &[0, 0, 100, 200, 200], &[200, 200]];
    for offsets in good.into_iter().chain([&[0, 9, 8][..], &[0, 201]]) {
        let args = [&ranges(&[200])[..], &[array(&[offsets.len()], |i| offsets[i])]].concat();
        for groups in [1, 4, 50] {
            subject.sizes(&[("group_size", 4), ("group_count", groups), ("thread_share", 1)]).check(&args);
        }
    }
}

#[test]
fn a_filter_keeps_its_order_across_chunks() {
    let mut subject = Subject::new(
        "fn main(%xs: [?%n]i32, %limit: i32) {
            %keep = map [%n] |%i| { %x = index %xs[%i]  %small = lt(%x, %limit)  yield %small }
            %count, %kept = filter(%xs) keep %keep
            yield %kept }",
    );
    for (len, limit) in [(0, 5), (500, 0), (500, 30), (500, 100)] {
        let args = [array(&[len], |i| scrambled(i, 100) as i32), scalar(limit)];
        subject.sizes(&[("group_size", 5), ("group_count", 7)]).check(&args);
    }
}

#[test]
fn elements_of_any_width_stay_within_local_memory() {
    for parts in [12, 40, 100] {
        let list =
            |item: &dyn Fn(usize) -> String, between| (0..parts).map(item).collect::<Vec<_>>().join(between);
        let names = |prefix: &str| list(&|k| format!("%{prefix}{k}"), ", ");
        let subject = Subject::new(&format!(
            "fn main(%xs: [?%n]i32) {{ {}, {} = scan({}) left inclusive from ({}) |{}, {}| {{ {} yield {} }} yield {} }}",
            names("t"),
            names("y"),
            list(&|_| "%xs".into(), ", "),
            list(&|_| "0i32".into(), ", "),
            names("a"),
            names("b"),
            list(&|k| format!("%s{k} = add(%a{k}, %b{k})"), " "),
            names("s"),
            names("y"),
        ));
        subject.check(&[array(&[70], |i| i as i32)]);
    }
}

#[test]
fn a_scanned_body_prints_once() {
    let mut subject = Subject::new(&format!(
        "fn main(%xs: [?%n]i32) {{
            %ys = map [%n] |%i| {{ %x = index %xs[%i]  print \"{{}}\" (%x)  yield %x }}
            %sum, %sums = scan(%ys) left inclusive {SUM}
            yield %sums }}"
    ));
    let run = subject.sizes(&[("group_size", 2), ("thread_share", 1)]).run(&[array(&[9], |i| i as i32)]);
    assert_eq!(run.printed.lines.len(), 9);
}

/// Takes out the barrier with a number, counting through all kernels.
struct Saboteur<'a> {
    b: Builder<'a>,
    victim: usize,
    barriers: usize,
}

impl<'a> Rewrite<'a> for Saboteur<'a> {
    fn builder(&self) -> &Builder<'a> {
        &self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let is_barrier = matches!(instr, Instr::Device(DeviceOp::Barrier(_)));
        self.barriers += usize::from(is_barrier);
        if !is_barrier || self.barriers != self.victim {
            self.keep(instr);
        }
    }
}

#[test]
fn each_barrier_of_the_scan_kernel_prevents_a_race() {
    let text = format!(
        "kenaz 1 source\nfn main(%xs: [?%n]i32) {{ %t, %ys = scan(%xs) left inclusive {SUM} yield %ys }}"
    );
    let optimised = optimise(parse(&text).unwrap(), &Options::default());
    let without = |victim| {
        let mut barriers = 0;
        let program = OwnedProgram::new(|arena: &Bump| {
            let program = lower(arena, optimised.verify().unwrap(), &GpuTarget::WEBGPU).unwrap();
            let mut saboteur = Saboteur { b: Builder::resume(arena, &program), victim, barriers: 0 };
            let entry = Function { body: saboteur.block(program.entry().body), ..*program.entry() };
            barriers = saboteur.barriers;
            saboteur.b.finish(vec![entry], Vec::new())
        });
        (crate::support::run(&program, &[array(&[2000], |_| 1)]), barriers)
    };
    let (intact, barriers) = without(0);
    assert_eq!(intact.unwrap(), [array(&[2000], |i| i as i32 + 1)]);
    // The scan kernel comes last, and has three.
    for victim in barriers - 2..=barriers {
        let Err(Error::Device(violation)) = without(victim).0 else {
            panic!("barrier {victim} is not missed")
        };
        assert_eq!(violation.kernel.as_deref(), Some("scan_2"));
        // The others guard a slot's first write, and a read that overtakes it finds nothing there.
        let may_overtake = victim != barriers && violation.kind == ViolationKind::Uninitialised;
        assert!(violation.kind == ViolationKind::Race || may_overtake, "{violation}");
    }
}
