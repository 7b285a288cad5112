//! Computes sizes and indices in 32 bits, for the launches in which they fit.
//!
//! Note [Narrowing]
//!
//! Every size and index is an `i64`, which costs a GPU two to dozens of times what an `i32` does.
//! Nearly all derive from constants, uses and a thread's position, so each has a *range* that is a
//! formula in the arguments and the grid of a launch. An operation is narrowed if its operands and
//! its result fit 32 bits in a typical launch. The host then evaluates the formulas for each real
//! launch, and runs the original kernel unless they all fit.
//!
//! ```text
//! let y = thread / width                  let y = i32(thread) / i32(width)
//! let seed = y * 0x9e3779b97f4a7c15  =>   let seed = i64(y) * 0x9e3779b97f4a7c15
//! let x = seed % width                    let x = i32(seed % width)
//! ```
//!
//! It takes a legalised kernel. A loaded `i64` may be anything, and so may a variable that changes
//! from one iteration to the next, unless it is the loop's counter.

mod interval;
mod ranges;

use indexmap::IndexMap;
use kenaz_imp::{
    Block, Builder, DeviceQuery, Expr, Instr, Kernel, Part, Query, Rewrite, Stmt, Type, Use, Var,
};
use kenaz_ir::{Prim, ScalarOp};
use rustc_hash::FxHashMap;

use self::interval::Interval;
use self::ranges::{Formula, Range, Ranges};
pub(super) use self::ranges::{Guard, Inputs, TYPICAL_USE};

const LONG: Type = Type::Scalar(Prim::I64);
const WORD: Type = Type::Scalar(Prim::I32);

/// A body that does what the kernel's does in each launch that the guard admits. A narrowed variable
/// keeps its number.
pub(super) fn narrow<'a>(b: &Builder<'a>, kernel: &Kernel<'a>, uses: &[Use]) -> (Block<'a>, Guard) {
    let mut narrower = Narrower {
        b,
        uses,
        ranges: Ranges::default(),
        values: FxHashMap::default(),
        carried: FxHashMap::default(),
        inputs: IndexMap::new(),
    };
    count_carried(kernel.body, 0, &mut FxHashMap::default(), &mut narrower.carried);
    let scalars = uses.iter().enumerate().filter_map(|(position, used)| match *used {
        Use::Scalar(var @ Var { ty: LONG, .. }) => Some((var, Formula::Use(position))),
        _ => None,
    });
    for (var, formula) in scalars.chain([(kernel.thread, Formula::Thread)]) {
        let value = narrower.ranged(var.into(), formula);
        narrower.values.insert(var, value);
        narrower.inputs.insert(var, None);
    }
    let body = narrower.block(kernel.body);
    let body = b.block(|| {
        for (&long, &word) in &narrower.inputs {
            word.into_iter().for_each(|word| b.emit(Instr::Let(word, b.cast(long, Prim::I32))));
        }
        b.splice(body);
    });
    (body, narrower.ranges.into_guard())
}

/// What an `i64` has become.
#[derive(Clone, Copy)]
struct Value<'a> {
    /// An `i64`, or an `i32` of the same value.
    expr: Expr<'a>,
    range: Range,
}

struct Narrower<'n, 'a> {
    b: &'n Builder<'a>,
    uses: &'n [Use],
    ranges: Ranges,
    /// Any other `i64` variable stays as it is, and may be anything.
    values: FxHashMap<Var, Value<'a>>,
    /// For each variable that a loop carries to its next iteration, the number of such assignments.
    carried: FxHashMap<Var, usize>,
    /// The variables that come from outside, each with its narrow copy once that is wanted.
    inputs: IndexMap<Var, Option<Var>>,
}

impl<'a> Rewrite<'a> for Narrower<'_, 'a> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        match instr {
            Instr::Let(var @ Var { ty: LONG, .. }, value) => {
                let value = self.value(value);
                let expr = if self.fits(value) { self.word(value) } else { self.long(value) };
                let new = self.define(var, expr.ty(), value.range);
                self.b.emit(Instr::Let(new, expr));
            }
            Instr::Declare(var @ Var { ty: LONG, .. }, first) if !self.carried.contains_key(&var) => {
                let first = self.value(first);
                self.define(var, LONG, first.range);
                self.b.emit(Instr::Declare(var, self.long(first)));
            }
            Instr::Assign(var, value) if self.values.contains_key(&var) => self.assign(var, value),
            Instr::For { index, start, end, step, body } => {
                self.counted_loop(index, [start, end], step, body)
            }
            Instr::While {
                state: &[(counter @ Var { ty: LONG, .. }, first)],
                head: [],
                test: Expr::Op(ScalarOp::Lt, _, &[Expr::Var(tested), end]),
                body: body @ &[.., Stmt { instr: Instr::Assign(assigned, next), .. }],
            } if [tested, assigned] == [counter; 2]
                && self.carried[&counter] == 1
                && !mentions(end, counter) =>
            {
                match self.rising_loop(counter, [first, end, next], body) {
                    Some(narrowed) => self.b.emit(narrowed),
                    None => self.keep(instr),
                }
            }
            _ => self.keep(instr),
        }
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        match expr {
            _ if expr.ty() == LONG => {
                let value = self.value(expr);
                self.long(value)
            }
            Expr::Op(op, _, &[x, y]) if op.is_comparison() && x.ty() == LONG => {
                let values = [x, y].map(|operand| self.value(operand));
                let fit = values.iter().all(|&value| self.fits(value));
                self.b.op(op, &values.map(|value| if fit { self.word(value) } else { self.long(value) }))
            }
            Expr::Op(ScalarOp::Cast(to), _, &[x]) if x.ty() == LONG => {
                let value = self.value(x);
                self.b.cast(if to.is_float() && self.fits(value) { self.word(value) } else { value.expr }, to)
            }
            _ => self.operands_of(expr),
        }
    }
}

impl<'a> Narrower<'_, 'a> {
    /// Outside loops, a variable has one of the values that it has been given so far.
    fn assign(&mut self, var: Var, value: Expr<'a>) {
        let (known, value) = (self.values[&var], self.value(value));
        if known.expr.ty() == WORD {
            let counter = Var { ty: WORD, ..var };
            return self.b.assign(counter, self.word(value));
        }
        let range = self.ranges.add(Formula::Either([known.range, value.range]));
        self.define(var, LONG, range);
        self.b.assign(var, self.long(value));
    }

    fn counted_loop(&mut self, index: Var, bounds: [Expr<'a>; 2], step: i64, body: Block<'a>) {
        let [start, end, stride] = [bounds[0], bounds[1], step.into()].map(|expr| self.value(expr));
        let within = self.ranges.add(Formula::Counter([start.range, end.range]));
        let past = self.ranged(end.expr, Formula::Op(ScalarOp::Add, [within, stride.range]));
        let [start, end] = if [start, end, stride, past].iter().all(|&value| self.fits(value)) {
            self.ranges.demand(past.range, Interval::WORD);
            [start, end].map(|bound| self.word(bound))
        } else {
            [start, end].map(|bound| self.long(bound))
        };
        let index = self.define(index, start.ty(), within);
        let body = self.block(body);
        self.b.emit(Instr::For { index, start, end, step, body });
    }

    /// `while counter < end { ...; counter = next }`. If the counter never falls, the body sees it
    /// between its first value and the end, which bounds the next value in turn.
    fn rising_loop(&mut self, counter: Var, parts: [Expr<'a>; 3], body: Block<'a>) -> Option<Instr<'a>> {
        let [first, end] = [parts[0], parts[1]].map(|expr| self.value(expr));
        let within = self.ranges.add(Formula::Counter([first.range, end.range]));
        let word = self.define(counter, WORD, within);
        let next = self.ranges.is_typically_in(within, Interval::WORD).then(|| self.value(parts[2]));
        let all = next.map(|next| self.ranges.add(Formula::Rising([first.range, next.range])));
        let Some(all) = all.filter(|&all| self.ranges.is_typically_in(all, Interval::WORD) && self.fits(end))
        else {
            self.values.remove(&counter);
            return None;
        };
        self.ranges.demand(all, Interval::WORD);
        let (state, test) = (self.b.slice(&[(word, self.word(first))]), self.b.lt(word, self.word(end)));
        Some(Instr::While { state, head: &[], test, body: self.block(body) })
    }

    fn value(&mut self, expr: Expr<'a>) -> Value<'a> {
        let exactly = |value| Formula::Fixed(Interval::new(value, value));
        match expr {
            Expr::Const(value) => self.ranged(expr, exactly(value.as_int().expect("an integer"))),
            Expr::Var(var) if self.values.contains_key(&var) => self.values[&var],
            Expr::Query(Query::Device(DeviceQuery::GetSize(size))) => {
                let position = self.uses.iter().position(|&used| used == Use::Size(size));
                self.ranged(expr, Formula::Use(position.expect("each size is a use")))
            }
            Expr::Query(Query::Device(query)) => self.ranged(expr, Formula::Query(query)),
            Expr::Op(ScalarOp::Cast(_), _, &[x])
                if x.ty().prim().bytes() < 8 && !x.ty().prim().is_float() =>
            {
                let (least, most) = x.ty().prim().int_range().unwrap_or((0, 1));
                let (interval, x) = (Interval::new(least, most), self.expr(x));
                let to = if Interval::WORD.contains(interval) { Prim::I32 } else { Prim::I64 };
                self.ranged(self.b.cast(x, to), Formula::Fixed(interval))
            }
            Expr::Op(ScalarOp::Select, _, &[test, yes, no]) => {
                let (test, sides) = (self.expr(test), [yes, no].map(|side| self.value(side)));
                let fit = sides.iter().all(|&side| self.fits(side));
                let [yes, no] = sides.map(|side| if fit { self.word(side) } else { self.long(side) });
                self.ranged(self.b.select(test, yes, no), Formula::Either(sides.map(|side| side.range)))
            }
            Expr::Op(op, _, operands) if operands[0].ty() == LONG => self.operation(op, operands),
            _ => {
                let expr = self.operands_of(expr);
                self.ranged(expr, Formula::Fixed(Interval::ANY))
            }
        }
    }

    /// An operation from `i64` values to one.
    fn operation(&mut self, op: ScalarOp, operands: &[Expr<'a>]) -> Value<'a> {
        use ScalarOp::*;
        let values: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
        let (first, last) = (values[0].range, values[values.len() - 1].range);
        let range = self.ranges.add(Formula::Op(op, [first, last]));
        // Each way to do it in 32 bits, best first, with the values for which that gives the same.
        let (word, natural) = (Interval::WORD, Interval::NATURAL_WORD);
        let ways: &[_] = match op {
            Div | Rem => &[(Prim::U32, [natural; 3]), (Prim::I32, [word; 3])],
            Shl | Shr => &[(Prim::I32, [word, Interval::WORD_SHIFT, word])],
            Neg | Not | Abs | Add | Sub | Mul | Min | Max | And | Or | Xor => &[(Prim::I32, [word; 3])],
            _ => &[],
        };
        let conditions = |bounds: [Interval; 3]| [first, last, range].into_iter().zip(bounds);
        let way = ways.iter().find(|&&(_, bounds)| {
            conditions(bounds).all(|(range, bounds)| self.ranges.is_typically_in(range, bounds))
        });
        let Some(&(prim, bounds)) = way else {
            let operands: Vec<_> = values.iter().map(|&value| self.long(value)).collect();
            return Value { expr: self.b.op(op, &operands), range };
        };
        conditions(bounds).for_each(|(range, bounds)| self.ranges.demand(range, bounds));
        let operands: Vec<_> = values.iter().map(|&value| self.b.cast(self.word(value), prim)).collect();
        Value { expr: self.b.cast(self.b.op(op, &operands), Prim::I32), range }
    }

    fn ranged(&mut self, expr: Expr<'a>, formula: Formula) -> Value<'a> {
        Value { expr, range: self.ranges.add(formula) }
    }

    /// The variable that stands for `var` from now on.
    fn define(&mut self, var: Var, ty: Type, range: Range) -> Var {
        let new = Var { ty, ..var };
        self.values.insert(var, Value { expr: new.into(), range });
        new
    }

    fn fits(&self, value: Value) -> bool {
        self.ranges.is_typically_in(value.range, Interval::WORD)
    }

    /// A value that [fits](Self::fits), as an `i32`.
    fn word(&mut self, value: Value<'a>) -> Expr<'a> {
        self.ranges.demand(value.range, Interval::WORD);
        if let Expr::Var(var) = value.expr
            && let Some(copy) = self.inputs.get_mut(&var)
        {
            return (*copy.get_or_insert_with(|| self.b.var(WORD))).into();
        }
        self.b.cast(value.expr, Prim::I32)
    }

    fn long(&self, value: Value<'a>) -> Expr<'a> {
        self.b.cast(value.expr, Prim::I64)
    }
}

/// `loops` is the number around the block, and `depths` has that of each variable's declaration.
fn count_carried(
    block: Block,
    loops: usize,
    depths: &mut FxHashMap<Var, usize>,
    counts: &mut FxHashMap<Var, usize>,
) {
    for stmt in block {
        let inside = loops + usize::from(matches!(stmt.instr, Instr::For { .. } | Instr::While { .. }));
        stmt.instr.for_each_part(|part| match part {
            Part::Declares(var) => _ = depths.insert(var, loops),
            Part::Assigns(var) if depths[&var] < loops => *counts.entry(var).or_default() += 1,
            Part::Block(nested) => count_carried(nested, inside, depths, counts),
            Part::Assigns(_) | Part::Expr(_) => {}
        });
    }
}

fn mentions(expr: Expr, var: Var) -> bool {
    let mut found = false;
    expr.for_each_var(&mut |mentioned| found |= mentioned == var);
    found
}
