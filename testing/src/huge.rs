//! Programs of any length or depth, for testing limits and measuring how compile time grows.

use std::fmt::Write;

use kenaz_ir::text::{parse_values, parse_verified};
use kenaz_ir::{Prim, Value};

use crate::random::Case;

/// A family of programs.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// A few words.
    pub name: &'static str,
    write: fn(usize) -> String,
}

/// Shapes whose size is about their number of statements.
pub const LONG: &[Shape] = &[
    Shape { name: "a chain on the host", write: |size| on_host(&chain(size)) },
    Shape { name: "a chain in a map", write: |size| in_map(&chain(size)) },
    Shape { name: "a chain in a scan", write: |size| in_scan(&chain(size)) },
    Shape { name: "live values on the host", write: |size| on_host(&live_values("%x0", "%x0", size)) },
    Shape { name: "live values in a map", write: |size| in_map(&live_values("%x0", "%x0", size)) },
    Shape { name: "host values in a map", write: |size| in_map(&live_values("%seed", "%x0", size)) },
    Shape { name: "checks in a host loop", write: |size| on_host(&in_loop(&lookups(size))) },
    Shape { name: "checks in a loop in a map", write: |size| in_map(&in_loop(&lookups(size))) },
    Shape { name: "branches in a map", write: |size| in_map(&branches(size)) },
    Shape { name: "updates", write: updates },
    Shape { name: "kernels", write: kernels },
    Shape { name: "functions", write: functions },
];

/// Shapes whose size is how deep they nest.
pub const DEEP: &[Shape] = &[
    Shape {
        name: "each kind in turn",
        write: |depth| on_host(&nested(&[FOR, BRANCH, WHILE, FOLD, OPERATOR], depth)),
    },
    Shape { name: "branches on the host", write: |depth| on_host(&nested(&[BRANCH], depth)) },
    Shape { name: "loops on the host", write: |depth| on_host(&nested(&[FOR], depth)) },
    Shape { name: "branches in a map", write: |depth| in_map(&nested(&[BRANCH], depth - 1)) },
    Shape { name: "loops in a map", write: |depth| in_map(&nested(&[FOR], depth - 1)) },
    Shape { name: "while loops in a map", write: |depth| in_map(&nested(&[WHILE], depth - 1)) },
    Shape { name: "folds of maps", write: |depth| on_host(&nested(&[FOLD], depth)) },
    Shape { name: "operators", write: |depth| on_host(&nested(&[OPERATOR], depth)) },
    Shape { name: "host calls", write: |depth| calls("host", depth) },
    Shape { name: "inlined calls", write: |depth| calls("", depth) },
];

impl Shape {
    /// The one of `shapes` with a name.
    ///
    /// # Panics
    /// If there is none.
    pub fn named(shapes: &[Self], name: &str) -> Self {
        *shapes.iter().find(|shape| shape.name == name).expect("a shape has this name")
    }

    /// The source-stage text of the program of a size.
    pub fn text(&self, size: usize) -> String {
        format!("kenaz 1 source\n{}", (self.write)(size))
    }

    /// That program, and arguments on which it soon ends without a failure.
    ///
    /// # Panics
    /// If the size is past a limit.
    pub fn case(&self, size: usize) -> Case {
        let program = parse_verified(self.name, &self.text(size));
        Case { program: program.unwrap_or_else(|error| panic!("{}: {error}", self.name)), inputs: inputs() }
    }
}

const MAIN: &str = "fn main(%xs: [?%n]u32, %seed: u32, %one: i64)";

fn inputs() -> Vec<Value> {
    let xs: Vec<_> = (0..37).map(|k| k * k + 3).collect();
    parse_values(&format!("{xs:?}, 7, 1"), &[(Prim::U32, 1), (Prim::U32, 0), (Prim::I64, 0)])
        .expect("the values fit their types")
}

// Each of these takes statements that lead from `%x0` to `%y`.

fn on_host(stmts: &str) -> String {
    format!("{MAIN} {{\n%x0 = add(%seed, 1u32)\n{stmts}yield %y }}")
}

fn map(stmts: &str) -> String {
    format!("%ys = map [%n] |%i| {{\n%x0 = index %xs[%i]\n{stmts}yield %y }}\n")
}

fn in_map(stmts: &str) -> String {
    format!("{MAIN} {{\n{}yield %ys }}", map(stmts))
}

fn in_scan(stmts: &str) -> String {
    format!("{MAIN} {{\n{}%total, %sums = scan(%ys) left inclusive {SUM}\nyield %sums }}", map(stmts))
}

fn in_loop(stmts: &str) -> String {
    let step = stmts.replace("%x0", "%state").replace("%y", "%next");
    format!("%count = add(%one, 2)\n%y = for %count from (%x0) |%round, %state| {{\n{step}yield %next }}\n")
}

const SUM: &str = "from (0u32) |%a, %b| { %c = add(%a, %b) yield %c }";

/// Copies of `step`, in which `#` is the copy's number and `$` the next.
fn repeated(step: &str, numbers: impl Iterator<Item = usize>) -> String {
    numbers.fold(String::new(), |mut text, k| {
        let step = step.replace('#', &k.to_string()).replace('$', &(k + 1).to_string());
        writeln!(text, "{step}").expect("a string takes any text");
        text
    })
}

fn steps(step: &str, count: usize) -> String {
    repeated(step, 0..count) + &format!("%y = not(%x{count})\n")
}

fn chain(size: usize) -> String {
    steps("%s# = shr(%x#, 7u32) %t# = xor(%x#, %s#) %x$ = mul(%t#, #1u32)", size / 3)
}

fn lookups(size: usize) -> String {
    steps("%s# = rem(%x#, 37u32) %j# = cast<i64>(%s#) %t# = index %xs[%j#] %x$ = xor(%x#, %t#)", size / 4)
}

fn branches(size: usize) -> String {
    let step = "%s# = and(%x#, 4u32) %c# = eq(%s#, 0u32)
        %x$ = if %c# { %t = add(%x#, #u32) yield %t } else { %t = div(%x#, %seed) yield %t }";
    steps(step, size / 5)
}

/// A chain from `first`, whose values are then used in the opposite order on `second`.
fn live_values(first: &str, second: &str, size: usize) -> String {
    let count = size / 4;
    let made = repeated("%s# = shr(%v#, 3u32) %v$ = sub(%s#, %v#)", 0..count);
    let used = repeated("%t# = xor(%w$, %v#) %w# = mul(%t#, #1u32)", (0..count).rev());
    format!("%v0 = not({first})\n{made}%w{count} = add(%v{count}, {second})\n{used}%y = not(%w0)\n")
}

fn updates(size: usize) -> String {
    let step = "%j# = rem(#, %n) %s# = index %a#[%one] %t# = add(%s#, #u32) %a$ = update %a#[%j#] with %t#";
    let count = size / 4;
    format!("{MAIN} {{\n%a0 = reshape %xs to [%n]\n{}yield %a{count} }}", repeated(step, 0..count))
}

fn kernels(size: usize) -> String {
    let step = format!(
        "%x# = reduce(%a#) {SUM}
        %a$ = map [%n] |%i| {{ %x = index %a#[%i] %s = xor(%x, %x#) %t = mul(%s, #1u32) yield %t }}"
    );
    let count = size / 6;
    format!("{MAIN} {{\n%a0 = reshape %xs to [%n]\n{}yield %a{count} }}", repeated(&step, 0..count))
}

fn functions(size: usize) -> String {
    let function = "host fn f#(%x: u32) { %table = constant<u32> [#, $]
        %s = and(%x, 1u32) %j = cast<i64>(%s) %t = index %table[%j] %y = add(%x, %t) yield %y }";
    repeated(function, 0..size / 6) + &on_host(&steps("%x$ = call f#(%x#)", size / 6))
}

/// What goes before and after the level inside. Together they lead from `%x#` to `%y#`.
type Level = [&'static str; 2];

const BRANCH: Level = [
    "%c# = ne(%x#, 100u32) %y# = if %c# { %x$ = mul(%x#, 3u32)",
    "yield %y$ } else { %t = div(%x#, %seed) yield %t }",
];
const FOR: Level = ["%y# = for %one from (%x#) |%i#, %s#| { %x$ = mul(%s#, 3u32)", "yield %y$ }"];
const WHILE: Level = [
    "%y#, %d# = while from (%x#, 0u32) |%s#, %k#| { %t = and(%s#, 1u32) %c = le(%k#, %t) yield %c }
        do |%s#, %k#| { %x$ = mul(%s#, 3u32)",
    "yield %y$, 2u32 }",
];
const FOLD: Level = [
    "%m# = map [%one] |%i#| { %e# = index %xs[%i#] %x$ = add(%x#, %e#)",
    "yield %y$ } %y# = reduce(%m#) from (0u32) |%a, %b| { %c = add(%a, %b) yield %c }",
];
/// Each operator keeps its right operand unless that is 0, and so is associative.
const OPERATOR: Level = [
    "%m# = map [%one] |%i| { yield %x# } %y# = reduce(%m#) from (0u32) |%a#, %b#| {
        %z# = eq(%b#, 0u32) %x$ = select(%z#, %a#, %b#)",
    "yield %y$ }",
];

/// Takes the levels in turn. The innermost gives what it gets.
fn nested(levels: &[Level], depth: usize) -> String {
    let half = |side: usize| move |k: usize| repeated(levels[k % levels.len()][side], k..k + 1);
    let (opened, closed): (String, String) =
        ((0..depth).map(half(0)).collect(), (0..depth).rev().map(half(1)).collect());
    format!("{opened}%y{depth} = or(%x{depth}, 0u32)\n{closed}%y = not(%y0)\n")
}

fn calls(linkage: &str, depth: usize) -> String {
    let function = format!("{linkage} fn f$(%x: u32) {{ %t = mul(%x, 3u32) %y = call f#(%t) yield %y }}");
    let outermost = on_host(&format!("%y = call f{}(%x0)\n", depth - 1));
    format!("fn f0(%x: u32) {{ yield %x }}\n{}{outermost}", repeated(&function, 0..depth - 1))
}
