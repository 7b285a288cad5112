//! Places the polls by which a running call is cancelled.
//!
//! It assumes a vectorised program. It guarantees that the work between two polls is bounded by the size
//! of the program, or by that of an array which exists. The runtime polls between the threads of a launch.
//!
//! | Loop | Polls |
//! |---|---|
//! | Counted, with little work in all | None |
//! | Counted and short, stepping through an array | None: it ends with the array, and the loop around it polls |
//! | Counted and short, otherwise | One for each strip of many trips |
//! | Any other | One on each trip |
//!
//! ```text
//! for i in 0..n {              while first < n {
//!   x = mul(x, 3)       =>       poll
//! }                              let last = add(first, min(sub(n, first), 262144))
//!                                for i in first..last { x = mul(x, 3) }
//!                                first = last
//!                              }
//! ```

use kenaz_imp::{
    Block, Builder, Bump, Expr, Function, Instr, Part, Program, Rewrite, Stmt, Var, VectorOp, for_each_stmt,
};
use kenaz_ir::{ScalarOp, stack};
use rustc_hash::FxHashMap;

/// The operations that may run between polls: about a millisecond.
const UNPOLLED_WORK: u64 = 1 << 20;
/// From so many operations in a trip, a poll on each costs too little to measure.
const LONG_TRIP: u64 = 512;
/// The work of what has no known bound.
const UNKNOWN: u64 = u64::MAX;

/// Adds each [`Instr::Poll`] that a vectorised program needs to be cancelled promptly.
pub fn add_polls<'a>(arena: &'a Bump, program: &Program<'a>) -> Program<'a> {
    let b = Builder::resume(arena, program);
    let mut polls = Polls { b: &b, work: 0 };
    let mut functions: Vec<_> = stack::with_room(|| {
        program.functions.iter().map(|f| Function { body: polls.block(f.body), ..*f }).collect()
    });
    // Calls multiply with no loop: each function may call the one before it twice.
    functions.iter_mut().rev().skip(1).for_each(|callee| callee.body = polls.polled(callee.body));
    b.finish(functions, program.foreign.clone())
}

struct Polls<'a, 'b> {
    b: &'b Builder<'a>,
    /// The operations of the innermost loop's body so far.
    work: u64,
}

impl<'a> Rewrite<'a> for Polls<'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let work = match instr {
            Instr::For { index, start, end, step, body } => {
                self.counted_loop(index, [start, end], step, body)
            }
            Instr::While { state, head, test, body } => {
                let (head, body) = (self.block(head), self.block(body));
                self.b.emit(Instr::While { state, head, test, body: self.polled(body) });
                UNKNOWN
            }
            _ => {
                self.keep(instr);
                own_work(instr)
            }
        };
        self.work = self.work.saturating_add(work);
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        expr
    }
}

impl<'a> Polls<'a, '_> {
    /// Emits a counted loop, and gives its work.
    fn counted_loop(&mut self, index: Var, [start, end]: [Expr<'a>; 2], step: i64, body: Block<'a>) -> u64 {
        let b = self.b;
        let outer = std::mem::replace(&mut self.work, 1);
        let body = self.block(body);
        let trip = std::mem::replace(&mut self.work, outer);
        let emit = |start, end, body| b.emit(Instr::For { index, start, end, step, body });

        let length = start.as_int().zip(end.as_int()).map(|(start, end)| (end - start).max(0) as u64);
        let work = length.map_or(UNKNOWN, |length| length.div_ceil(step as u64).saturating_mul(trip));
        if work <= UNPOLLED_WORK {
            emit(start, end, body);
            return work;
        }
        if trip < LONG_TRIP && Strides::in_loop(index, step, body).steps_through_an_array(body) {
            emit(start, end, body);
        } else if trip >= LONG_TRIP || is_masked(body) {
            emit(start, end, self.polled(body));
        } else {
            let (end, strip) = (b.bind(end), step.saturating_mul((UNPOLLED_WORK / trip) as i64));
            let run_strip = |state: &[Var]| {
                b.emit(Instr::Poll);
                let last = b.bind(b.add(state[0], b.min(b.sub(end, state[0]), strip)));
                emit(state[0].into(), last, body);
                b.assign(state[0], last);
            };
            b.repeat_while(&[start], |state| b.lt(state[0], end), run_strip);
        }
        UNKNOWN
    }

    fn polled(&self, block: Block<'a>) -> Block<'a> {
        self.b.block(|| {
            self.b.emit(Instr::Poll);
            self.b.splice(block);
        })
    }
}

/// The work of an instruction without that of its blocks.
fn own_work(instr: Instr) -> u64 {
    use Instr::{Allocate, Call, Copy, Launch, Print};
    if matches!(instr, Allocate { .. } | Call { .. } | Copy { .. } | Launch { .. } | Print(..)) {
        return UNKNOWN;
    }
    let mut work = 0;
    instr.for_each_node(|node| {
        work += u64::from(matches!(node, Expr::Op(..) | Expr::Vector(..) | Expr::Load(..)));
    });
    work
}

/// Whether a loop's body touches memory under a mask. Most such loops are tails, whose few trips would not
/// repay strips.
fn is_masked(body: Block) -> bool {
    let mut is_masked = false;
    for_each_stmt(body, &mut |stmt| {
        is_masked |= matches!(stmt.instr, Instr::StoreMasked { .. });
        stmt.instr.for_each_node(|node| is_masked |= matches!(node, Expr::Vector(VectorOp::Load, _, [_, _])));
    });
    is_masked
}

/// By how much each variable of a loop's body grows in a trip, if by a constant. The others do not change.
struct Strides(FxHashMap<Var, Option<i64>>);

impl Strides {
    fn in_loop(index: Var, step: i64, body: Block) -> Self {
        let mut strides = Self([(index, Some(step))].into_iter().collect());
        for_each_stmt(body, &mut |stmt| {
            stmt.instr.for_each_part(|part| {
                if let Part::Declares(var) | Part::Assigns(var) = part {
                    strides.0.insert(var, None);
                }
            });
        });
        for_each_stmt(body, &mut |stmt| {
            if let Instr::Let(var, value) = stmt.instr {
                strides.0.insert(var, strides.of(value));
            }
        });
        strides
    }

    fn of(&self, expr: Expr) -> Option<i64> {
        use ScalarOp::{Add, Mul, Sub};
        match expr {
            Expr::Var(var) => self.0.get(&var).copied().unwrap_or(Some(0)),
            Expr::Const(_) | Expr::Data(..) => Some(0),
            Expr::Offset(memory, &index) => self.of(memory.into())?.checked_add(self.of(index)?),
            Expr::Op(Add, _, &[a, b]) => self.of(a)?.checked_add(self.of(b)?),
            Expr::Op(Sub, _, &[a, b]) => self.of(a)?.checked_sub(self.of(b)?),
            Expr::Op(Mul, _, &[a, Expr::Const(factor)] | &[Expr::Const(factor), a]) => {
                self.of(a)?.checked_mul(factor.as_int()?.try_into().ok()?)
            }
            Expr::Op(_, _, operands) => {
                operands.iter().all(|&operand| self.of(operand) == Some(0)).then_some(0)
            }
            _ => None,
        }
    }

    /// Whether each run of a block touches an element that no other trip has.
    fn steps_through_an_array(&self, block: Block) -> bool {
        block.iter().any(|&Stmt { instr, .. }| match instr {
            Instr::Store { memory, index, .. } if self.moves(Expr::Offset(memory, &index)) => true,
            Instr::If { yes, no, .. } => self.steps_through_an_array(yes) && self.steps_through_an_array(no),
            _ => {
                let mut found = false;
                instr.for_each_node(|node| match node {
                    Expr::Load(memory, &index) => found |= self.moves(Expr::Offset(memory, &index)),
                    Expr::Vector(VectorOp::Load, _, &[address]) => found |= self.moves(address),
                    _ => {}
                });
                found
            }
        })
    }

    fn moves(&self, address: Expr) -> bool {
        self.of(address).is_some_and(|stride| stride != 0)
    }
}
