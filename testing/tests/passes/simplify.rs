//! What the simplifier's test files cannot say: flags, growth, and a search for unsound proofs.

use std::fmt::Write;

use kenaz_ir::ScalarOp::{self, *};
use kenaz_ir::interpret::Error::Failed;
use kenaz_ir::text::parse;
use kenaz_ir::{
    ArrayValue, Atom, Body, Builder, Failure, Fault, Linkage, Op, Prim, Program, Scalar, Stage, Type, Value,
    VarId, interpret,
};
use kenaz_passes::{Options, Pass};

fn simplified(program: Program) -> Program {
    let options = Options::default();
    Pass::Simplify.run(Pass::Checks.run(program, &options), &options)
}

fn of_text(text: &str) -> Program {
    simplified(parse(&format!("kenaz 1 source {text}")).unwrap())
}

fn count_statements(program: &Program) -> usize {
    let mut count = 0;
    program.entry().body.for_each_stmt(&mut |_| count += 1);
    count
}

fn is_proved_commutative(inputs: &str, monoid: &str) -> bool {
    let results = if inputs.contains(',') { "%r, %s" } else { "%r" };
    let program = of_text(&format!(
        "fn main(%xs: [?]i64, %rows: [?][?]f32, %zeros: [?%m]f32) {{
           {results} = reduce({inputs}) from {monoid}
           yield {results}
         }}"
    ));
    let Op::Reduce { monoid, .. } = &program.entry().body.stmts.last().unwrap().op else {
        panic!("{program}")
    };
    monoid.commutative
}

#[test]
fn operators_that_commute_are_flagged() {
    for (inputs, monoid) in [
        ("%xs", "(0) |%a, %b| { %c = add(%a, %b)  yield %c }"),
        ("%xs", "(0) |%a, %b| { %t = lt(%a, %b)  %c = if %t { yield %b } else { yield %a }  yield %c }"),
        ("%xs, %xs", "(0, 1) |%a, %b, %c, %d| { %e = max(%a, %c)  %f = mul(%d, %b)  yield %e, %f }"),
        (
            "%rows",
            "(%zeros) |%a, %b| {
               %c = map [%m] |%i| { %x = index %a[%i]  %y = index %b[%i]  %z = add(%x, %y)  yield %z }
               yield %c
             }",
        ),
    ] {
        assert!(is_proved_commutative(inputs, monoid), "{monoid}");
    }
}

#[test]
fn operators_that_need_their_order_are_not_flagged() {
    for (inputs, monoid) in [
        ("%xs", "(0) |%a, %b| { %t = eq(%b, 0)  %c = select(%t, %a, %b)  yield %c }"),
        ("%xs", "(0) |%a, %b| { print \"{}\" (%a)  %c = add(%a, %b)  yield %c }"),
        (
            "%xs, %xs",
            "(1, 0) |%a, %b, %c, %d| { %e = mul(%a, %c)  %p = mul(%b, %c)  %f = add(%p, %d)  yield %e, %f }",
        ),
    ] {
        assert!(!is_proved_commutative(inputs, monoid), "{monoid}");
    }
}

#[test]
fn an_unrolled_recurrence_keeps_its_sharing() {
    let mut text = "fn main(%x0: u32, %t: [?]u32) {".to_owned();
    for step in 0..64 {
        let next = step + 1;
        write!(text, " %s{step} = mul(%x{step}, %x{step}) %p{step} = add(%s{step}, %x{step})").unwrap();
        write!(text, " %x{next} = add(%p{step}, 1u32)").unwrap();
    }
    let program =
        of_text(&(text + " %r = rem(%x64, 10u32) %k = cast<i64>(%r) %y = index %t[%k] yield %x64, %y }"));
    assert!(count_statements(&program) <= 3 * 64 + 5, "{program}");
    let table = ArrayValue::new(Prim::U32, vec![10], (0..10u32).map(Scalar::from));
    let results =
        interpret::run(program.verify().unwrap(), &[Value::Scalar(1u32.into()), Value::Array(table)]);
    assert_eq!(results.unwrap(), [2_187_784_833u32, 3].map(|value| Value::Scalar(value.into())));
}

#[test]
fn long_chains_take_no_stack() {
    let mut text = "fn main(%x0: i64, %c0: bool, %xs: [?]i64) {".to_owned();
    for step in 0..10_000 {
        let next = step + 1;
        write!(text, " %x{next} = add(%x{step}, 1) %t{step} = lt({step}, %x0)").unwrap();
        write!(text, " %c{next} = and(%c{step}, %t{step})").unwrap();
    }
    let program = of_text(&(text + " check %c10000 else zero_step() yield %x10000 }"));
    assert_eq!(count_statements(&program), 2 * 10_000 + 2);
}

/// Each loop's guess about its state fails, which must not double the work at each level.
#[test]
fn nested_loops_are_not_read_exponentially_often() {
    let depth = 40;
    let mut text = "fn main(%s0: [?]i64, %n: i64) {".to_owned();
    for level in 1..=depth {
        write!(text, " %r{level} = for %n from (%s{}) |%i{level}, %s{level}: [?%m{level}]i64| {{", level - 1)
            .unwrap();
    }
    write!(text, " %more = add(%m{depth}, 1) %grown = map [%more] |%j| {{ yield %j }} yield %grown }}")
        .unwrap();
    (1..=depth).rev().for_each(|level| write!(text, " yield %r{level} }}").unwrap());
    assert!(count_statements(&of_text(&text)) < 2 * depth);
}

/// Builds programs of integer arithmetic under branches, checks and loops. Their comparisons are often
/// decided by what surrounds them, and their operands often wrap.
struct Puzzle {
    rng: fastrand::Rng,
    prim: Prim,
    builder: Builder,
    /// An array of `i64`. The interpreter objects to a read of it that no check protects.
    table: VarId,
    /// The values of type `prim` that are in scope.
    values: Vec<Atom>,
}

impl Puzzle {
    fn constant(&mut self) -> Scalar {
        let (least, greatest) = self.prim.int_range().unwrap();
        let centre = self.rng.choice([0, 0, 0, 0, 0, 4, least, greatest, greatest / 2]).unwrap();
        Scalar::from_int(self.prim, centre + self.rng.i128(-2..=2))
    }

    fn operand(&mut self) -> Atom {
        if self.rng.u8(..4) == 0 {
            return self.constant().into();
        }
        let len = self.values.len();
        self.values[self.rng.usize(..len).max(self.rng.usize(..len))]
    }

    fn binary(&mut self, ops: &[ScalarOp]) -> Atom {
        let operands = [self.operand(), self.operand()];
        self.builder.scalar(*self.rng.choice(ops).unwrap(), operands)
    }

    fn condition(&mut self) -> Atom {
        let first = self.binary(&[Lt, Lt, Le, Le, Le, Eq, Ne]);
        match self.rng.u8(..8) {
            0 => self.builder.scalar(Not, [first]),
            choice @ 1..=3 => {
                let second = self.condition();
                self.builder.scalar(if choice == 1 { Or } else { And }, [first, second])
            }
            _ => first,
        }
    }

    fn value(&mut self, depth: usize) -> Atom {
        match self.rng.u8(..if depth == 0 { 14 } else { 20 }) {
            0..=4 => self.binary(&[Add, Sub]),
            5..=7 => self.binary(&[Min, Max, Mul, And, Or, Shr, Shl]),
            8 => {
                let (dividend, divisor, zero) =
                    (self.operand(), self.operand(), Scalar::zero(self.prim).into());
                let (op, usable) =
                    (self.rng.choice([Div, Rem]).unwrap(), self.builder.scalar(Ne, [divisor, zero]));
                self.builder.branch(usable, |b| vec![b.scalar(op, [dividend, divisor])], |_| vec![zero])[0]
                    .into()
            }
            9 => {
                let (operand, op) = (self.operand(), self.rng.choice([Neg, Not, Abs]).unwrap());
                self.builder.scalar(op, [operand])
            }
            10 => {
                let (operand, middle) =
                    (self.operand(), self.rng.choice([Prim::I8, Prim::U8, Prim::U64]).unwrap());
                let cast = self.builder.scalar(Cast(middle), [operand]);
                self.builder.scalar(Cast(self.prim), [cast])
            }
            11 => {
                let index = self.operand();
                let index = self.builder.scalar(Cast(Prim::I64), [index]);
                let element = self.builder.index(self.table, &[index]);
                self.builder.scalar(Cast(self.prim), [element])
            }
            12..=13 => {
                let operands = [self.condition(), self.operand(), self.operand()];
                self.builder.scalar(Select, operands)
            }
            14..=17 => {
                let test = self.condition();
                let [yes, no] = [(); 2].map(|()| {
                    self.builder.enter();
                    self.finish_body(depth - 1, Vec::new())
                });
                self.builder.value(Op::If { test, yes, no }).into()
            }
            _ => {
                let (count, init) = (self.operand(), vec![self.operand()]);
                let count = self.builder.scalar(Cast(Prim::I64), [count]);
                let count = self.builder.scalar(Min, [count, Atom::size(4)]);
                self.builder.enter();
                let index = self.builder.index_params(1)[0];
                let state = self.builder.param(Type::scalar(self.prim)).into();
                let index = self.builder.scalar(Cast(self.prim), [index]);
                let step = self.finish_body(depth - 1, vec![state, index]);
                self.builder.value(Op::For { count, init, step }).into()
            }
        }
    }

    /// Closes the open body with a digest of its values and of some comparisons between them.
    fn finish_body(&mut self, depth: usize, params: Vec<Atom>) -> Body {
        let outer = self.values.len();
        self.values.extend(params);
        let mut digest = self.operand();
        for _ in 0..self.rng.usize(1..5) {
            if self.rng.u8(..12) == 0 {
                self.check();
            }
            let value = self.value(depth);
            self.values.push(value);
            let test = self.condition();
            let bit = self.builder.scalar(Cast(self.prim), [test]);
            let scaled = self.builder.scalar(Mul, [digest, Scalar::from_int(self.prim, 3).into()]);
            let mixed = self.builder.scalar(Xor, [scaled, value]);
            digest = self.builder.scalar(Add, [mixed, bit]);
        }
        self.values.truncate(outer);
        self.builder.exit(vec![digest])
    }

    fn check(&mut self) {
        let fault = self.rng.choice([Fault::ZeroStep, Fault::Assertion(String::new())]).unwrap();
        let holds = self.condition();
        self.builder.check(holds, fault, []);
    }
}

#[test]
fn proofs_hold_at_the_edges_of_each_type() {
    let seeds = std::env::var("KENAZ_TEST_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let prim = rng.choice([Prim::I8, Prim::U8, Prim::I64, Prim::I64, Prim::U64]).unwrap();
        let mut builder = Builder::new();
        builder.enter();
        let table = builder.binding_param(Prim::I64, 1);
        let mut values: Vec<_> = (0..3).map(|_| builder.param(Type::scalar(prim)).into()).collect();
        values.push(builder.scalar(Cast(prim), [builder.vars[table].shape[0]]));
        let mut puzzle = Puzzle { rng, prim, builder, table, values };
        let body = puzzle.finish_body(3, Vec::new());
        let mut builder = std::mem::take(&mut puzzle.builder);
        builder.define("main", Linkage::Inline, body);
        let before = builder.finish(Stage::Source);
        let after = simplified(before.clone());
        let verified = [&before, &after].map(|program| program.verify().unwrap());
        for _ in 0..40 {
            let len = puzzle.rng.usize(..9);
            let table = ArrayValue::new(Prim::I64, vec![len], (0..len as i64).map(Scalar::from));
            let mut args = vec![Value::Array(table)];
            args.extend([(); 3].map(|()| Value::Scalar(puzzle.constant())));
            let agrees = match verified.map(|program| interpret::run(program, &args)) {
                [Ok(expected), actual] => actual == Ok(expected),
                [Err(Failed(Failure { fault: Fault::Assertion(_), .. })), actual] => {
                    matches!(actual, Err(Failed(_)))
                }
                // Any other failure goes if it is in a value that nothing uses.
                [Err(_), actual] => matches!(actual, Ok(_) | Err(Failed(_))),
            };
            assert!(agrees, "seed {seed}, with {args:?}:\n{before}\nbecame\n{after}");
        }
    }
}
