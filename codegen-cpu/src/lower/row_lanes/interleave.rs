//! Gives each lane its own copy of the arrays that a block of lanes makes.
//!
//! All lanes share one block and one address for such an array, and only a load or a store adds the
//! lane's number. So they agree on what is allocated and freed, and an index that they agree on
//! reads a whole vector.

use kenaz_imp::{Block, Builder, Expr, Instr, Rewrite, Var};
use rustc_hash::FxHashSet;

/// Rewrites the code of one lane among `count`. `buffers` are interleaved already. No variable may
/// hold addresses of both interleaved and other memory.
pub(super) fn interleave<'a>(
    b: &Builder<'a>,
    body: Block<'a>,
    lane: Expr<'a>,
    count: u16,
    buffers: &[Var],
) -> Block<'a> {
    Interleave { b, lane, count: count.into(), interleaved: buffers.iter().copied().collect() }.block(body)
}

struct Interleave<'a, 'b> {
    b: &'b Builder<'a>,
    lane: Expr<'a>,
    count: i64,
    /// The addresses found so far. Each is given such a value before its first use in the text.
    interleaved: FxHashSet<Var>,
}

impl<'a> Interleave<'a, '_> {
    fn own(&self, index: Expr<'a>) -> Expr<'a> {
        self.b.add(self.b.mul(index, self.count), self.lane)
    }
}

impl<'a> Rewrite<'a> for Interleave<'a, '_> {
    fn builder(&self) -> &Builder<'a> {
        self.b
    }

    fn instr(&mut self, instr: Instr<'a>) {
        let mut instr = self.parts_of(instr);
        match &mut instr {
            Instr::Allocate { memory, shape, .. } => {
                self.interleaved.insert(*memory);
                *shape = self.b.slice(&[shape, &[self.count.into()][..]].concat());
            }
            Instr::Let(var, value) | Instr::Declare(var, value) | Instr::Assign(var, value) => {
                if let Expr::Var(source) | Expr::Offset(source, _) = value
                    && self.interleaved.contains(source)
                {
                    self.interleaved.insert(*var);
                }
            }
            Instr::Store { memory, index, .. } if self.interleaved.contains(memory) => {
                *index = self.own(*index)
            }
            _ => {}
        }
        self.b.emit(instr);
    }

    fn expr(&mut self, expr: Expr<'a>) -> Expr<'a> {
        match self.operands_of(expr) {
            Expr::Load(memory, &index) if self.interleaved.contains(&memory) => {
                self.b.load(memory, self.own(index))
            }
            Expr::Offset(memory, &index) if self.interleaved.contains(&memory) => {
                self.b.offset(memory, self.b.mul(index, self.count))
            }
            expr => expr,
        }
    }
}
