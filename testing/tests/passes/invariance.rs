//! The split of a fold's body by the levels that it is invariant to.

use kenaz_ir::invariance::{Rows, Slice, Tiling, Untiled};
use kenaz_ir::text::parse;
use kenaz_ir::{Op, Stmt};

/// For a sum of `element` at each `(i, j)`: the operations of the three slices, each with its number
/// of values.
fn slices(element: &str) -> Result<[String; 3], Untiled> {
    let text = format!(
        "kenaz 1 segmented
        host fn main(%a: [?%m][?%l]i64, %b: [?%n][?%p]i64) {{
          %c: [%m][%n]i64 = seg_map [%m, %n] |%i: i64, %j: i64| {{
            %sum: i64 = seg_red [%l] |%k: i64| {{ {element} }} from (0) |%left: i64, %right: i64| {{
              %both: i64 = add(%left, %right)
              yield %both
            }}
            yield %sum
          }}
          yield %c
        }}"
    );
    let program = parse(&text).unwrap();
    let Op::Seg(map) = &program.entry().body.stmts[0].op else { unreachable!() };
    let Tiling { rows, columns, per_row, per_column, rest, .. } = Tiling::of(&program.vars, map)?;
    assert!(matches!((rows, columns), (Rows::Axis(0), 1) | (Rows::Single, _)));
    let name = |stmt: &&Stmt| stmt.op.name();
    let describe = |slice: Slice| {
        format!("{} -> {}", slice.step.iter().map(name).collect::<Vec<_>>().join(" "), slice.values.len())
    };
    Ok([per_row, per_column, rest].map(describe))
}

#[test]
fn producers_go_with_their_level_and_index_arithmetic_is_repeated() {
    let element = "
        %x: i64 = index %a[%i, %k]
        %square: i64 = mul(%x, %x)
        %y: i64 = index %b[%j, %k]
        %place: i64 = add(%i, %k)
        %z: i64 = index %b[%j, %place]
        %product: i64 = mul(%square, %y)
        %term: i64 = add(%product, %z)
        yield %term";
    assert_eq!(slices(element).unwrap(), ["index mul -> 1", "index -> 1", "add index mul add -> 0"]);
}

#[test]
fn a_read_takes_along_every_check_before_it() {
    let element = "
        %x: i64 = index %a[%i, %k]
        %fits: bool = lt(%x, %p)
        check %fits else size_mismatch(%x, %p)
        %y: i64 = index %b[%j, %k]
        %differ: bool = ne(%x, %y)
        check %differ else size_mismatch(%x, %y)
        %term: i64 = mul(%x, %y)
        yield %term";
    let expected = ["index lt check -> 1", "index lt check index -> 1", "ne check mul -> 0"];
    assert_eq!(slices(element).unwrap(), expected);
}

#[test]
fn one_invariant_input_makes_a_single_row_and_none_makes_no_tiling() {
    let own = "
        %place: i64 = add(%i, %k)
        %x: i64 = index %b[%j, %place]";
    let shared = "
        %y: i64 = index %a[0, %k]
        %term: i64 = mul(%x, %y)";
    assert_eq!(
        slices(&format!("{own} {shared} yield %term")).unwrap(),
        ["index -> 1", " -> 0", "add index mul -> 0"]
    );
    assert_eq!(slices(&format!("{own} yield %x")), Err(Untiled::NoReuse));
}
