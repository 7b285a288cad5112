//! A map whose points share work, which is taken out of its loop or done once for several of them.
//!
//! - If the body divides its last index by an invariant, as a read through `reshape` does, the lanes sweep
//!   one *run* of equal quotients at a time. The remainder is then a plain index, so its reads are whole
//!   vectors, and what follows from the quotient alone is computed once for the run.
//! - If most of the body is the same all along a short outer axis of constant extent, as when each index
//!   there picks one of several results, that axis is *unrolled*: a lane does the common part once, and stores
//!   a value for each index.
//!
//! ```text
//! map [2, n] (r, i) =>                       for q in 0..n / s
//!   q = i / s;  j = i % s                      w = ws[q]
//!   a = xs[q, 0, j]                   =>       lanes j in 0..s
//!   b = xs[q, 1, j] * ws[q]                      a = xs[q, 0, j];  b = xs[q, 1, j] * w
//!   if r == 0 { a + b } else { a - b }           out[0, q * s + j] = a + b;  out[1, q * s + j] = a - b
//! ```

mod plan;

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand};
use kenaz_ir::remark::{self, Outcome, Remark};

pub(super) use self::plan::Factors;
use self::plan::Tier;
use super::nest::{Nest, Range, scalars};
use super::plan::Lanes;

impl<'a> Nest<'_, 'a, '_> {
    /// Does the share of the map that a range of its flat positions stands for. Ranges that cover the space
    /// together write all of `outputs`, but with an unrolled axis none writes just its own positions.
    pub(super) fn factored(
        &self,
        factors: &Factors,
        outputs: &[Array<'a>],
        range: Range<'a>,
        streaming: Expr<'a>,
    ) {
        let (b, copies) = (self.b, factors.copies());
        self.remark_on(factors);
        // The copies give the processor as much to overlap as more registers would.
        let narrowed = |Lanes { register, group }: Lanes| Lanes {
            register,
            group: register.max(group / (copies as u16).next_power_of_two()),
        };
        let nest = self.with_lanes(self.lanes.map(narrowed));
        let mut space = self.space.to_vec();
        factors.unrolled.inspect(|unrolled| _ = space.remove(unrolled.axis));
        let range = Range::new(b, b.div(range.start, copies), b.div(range.end, copies));

        self.for_each_row_of(&space, range, |outer, _, columns| {
            let points = (0..copies).map(|copy| factors.outer_indices(outer, copy));
            let row = |point: &[Expr<'a>], output: &Array<'a>| output.reshaped(b, self.space).row(b, point);
            let rows: Vec<_> = points
                .flat_map(|point| outputs.iter().map(|output| row(&point, output)).collect::<Vec<_>>())
                .collect();
            self.cx.define(&self.op.body.params, scalars(&factors.outer_indices(outer, 0)));
            nest.factored_row(factors, &rows, columns, streaming);
        });
    }

    /// `rows` has the row of each output, for each copy in turn.
    fn factored_row(&self, factors: &Factors, rows: &[Array<'a>], columns: Range<'a>, streaming: Expr<'a>) {
        let (b, cx) = (self.b, self.cx);
        let Some(division) = &factors.division else {
            // An empty map must run no check and read nothing.
            return b.when(b.lt(columns.start, columns.end), || {
                cx.statements(factors.at(Tier::Run));
                self.sweep_into(columns, rows, streaming, &|column, _| self.copies(factors, column));
            });
        };
        let divisor = cx.operand(division.divisor).scalar();
        let in_runs = || {
            self.for_each_row_of(&[0.into(), divisor], columns, |quotient, origin, run| {
                cx.define(division.quotient.as_slice(), scalars(quotient));
                cx.statements(factors.at(Tier::Run));
                let rows: Vec<_> = rows.iter().map(|row| row.starting_at(b, origin)).collect();
                self.sweep_into(run, &rows, streaming, &|remainder, _| {
                    cx.define(&[division.remainder], [remainder.into()]);
                    self.copies(factors, b.bind(b.add(origin, remainder)))
                });
            });
        };
        // Lanes that spanned several runs would each divide and load on their own.
        let one_by_one = || {
            self.in_lanes(1, |_| {
                b.repeat(columns.start, columns.end, 1, |column| {
                    self.define_column(column);
                    cx.statements(division.stmts.iter().copied().chain(factors.at(Tier::Run)));
                    self.write(rows, column, &self.copies(factors, column));
                });
            });
        };
        let register = self.lanes.map_or(1, |lanes| i64::from(lanes.register));
        b.branch(b.le(register, divisor), in_runs, one_by_one);
    }

    /// The results of each copy of the body in turn, at a column of a run that has been entered.
    fn copies(&self, factors: &Factors, column: Expr<'a>) -> Vec<Operand<'a>> {
        let (cx, body) = (self.cx, &self.op.body);
        self.define_column(column);
        cx.statements(factors.at(Tier::Column));
        let results = (0..factors.copies()).flat_map(|copy| {
            factors
                .unrolled
                .inspect(|unrolled| cx.define(&[body.params[unrolled.axis]], scalars(&[copy.into()])));
            cx.statements(factors.at(Tier::Copy));
            cx.operands(&body.results)
        });
        results.collect()
    }

    fn define_column(&self, column: Expr<'a>) {
        self.cx.define(&self.op.body.params[self.space.len() - 1..], [column.into()]);
    }

    fn remark_on(&self, factors: &Factors) {
        let tell = |what: String| Remark::new(self.b.span(), Outcome::Vectorised, what);
        if let Some(unrolled) = factors.unrolled {
            let count = unrolled.extent;
            remark::emit(|| {
                tell(format!("each lane computes {count} elements, which share most of their work"))
            });
        }
        if factors.division.is_some() {
            remark::emit(|| tell("it divides its index once for each run of equal quotients".to_owned()));
        }
    }
}
