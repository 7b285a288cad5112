//! The footprint of a body.

use std::ops::RangeInclusive;

use kenaz_ir::text::parse;
use kenaz_ir::{Coordinate, Footprint, Op};

type Reach = Option<RangeInclusive<i64>>;

/// The interior reach and the halo of the index `%at` that `stmts` compute, if it follows `%i`.
fn reach(stmts: &str) -> Option<(Reach, Reach)> {
    let text = format!(
        "kenaz 1 segmented fn main(%xs: [?%n]i64, %m: i64) {{
           %ys = seg_map [%n] |%i| {{ %data = index %xs[%i] {stmts} %x = index %xs[%at] yield %x }}
           yield %ys }}"
    );
    let program = parse(&text).unwrap();
    let Op::Seg(map) = &program.entry().body.stmts[0].op else { unreachable!() };
    let Coordinate::Follows(path) = &Footprint::of(&program.vars, map).reads[1].indices[0] else {
        return None;
    };
    Some((path.interior_reach(), path.halo(map.space[0])))
}

#[test]
fn a_halo_covers_the_borders_too() {
    let table = [
        ("%at = step_clamp(%i, 2, %n)", Some(2..=2), Some(0..=2)),
        ("%at = step_mirror(%i, -3, %n)", Some(-3..=-3), Some(-3..=3)),
        ("%at = step_wrap(%i, 2, %n)", Some(2..=2), Some(2..=2)),
        ("%j = step_clamp(%i, 1, %n) %at = step_clamp(%j, -3, %n)", Some(-2..=-2), Some(-3..=1)),
        ("%j = step_clamp(%i, 1, %n) %at = sub(%j, 5)", Some(-4..=-4), Some(-5..=-4)),
        ("%d = limit_offset(%data, 4) %at = step_clamp(%i, %d, %n)", Some(-4..=4), Some(-4..=4)),
        // These may start outside their axis, or are not known when compiling.
        ("%j = add(%i, 1) %at = step_clamp(%j, 1, %n)", Some(2..=2), None),
        ("%at = step_wrap(%i, 1, %m)", Some(1..=1), None),
        ("%at = step_clamp(%i, %m, %n)", None, None),
        ("%d = limit_offset(%data, %m) %at = step_clamp(%i, %d, %n)", None, None),
        ("%j = step_wrap(%i, 9223372036854775807, %n) %at = step_wrap(%j, 1, %n)", None, None),
    ];
    for (stmts, interior, halo) in table {
        assert_eq!(reach(stmts), Some((interior, halo)), "{stmts}");
    }
}

#[test]
fn other_indices_follow_nothing() {
    for stmts in [
        "%at = step_clamp(%i, %data, %n)",
        "%at = step_wrap(%i, 1, %data)",
        "%at = mul(%i, 2)",
        "%at = sub(9, %i)",
    ] {
        assert_eq!(reach(stmts), None, "{stmts}");
    }
}
