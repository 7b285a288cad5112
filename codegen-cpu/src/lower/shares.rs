//! Prefetching for a map whose rows go through a loop of passes, as those of a transform or a sort do.
//!
//! Only the first pass reads memory, and only the copy at the end writes it. So each pass starts by fetching a
//! share of the next row and of this row's results, and its arithmetic hides the wait.

use kenaz_imp::lower::Array;
use kenaz_imp::{Expr, Var};
use kenaz_ir::{Atom, Body, Op, VarId};

use super::Level;
use super::group::Errands;
use super::nest::Nest;

/// The elements of a share, and those of one step through it.
const SHARE: i64 = 256;
const STEP: i64 = 16;
/// The hardware follows a longer row by itself, and the rest would leave the cache before its turn.
const MOST_FETCHED: i64 = 4096;

/// What the passes of one row fetch between them.
#[derive(Clone, Debug)]
pub(super) struct Shares {
    rows: Vec<Var>,
    /// How many elements of each are fetched so far, and how many will be.
    fetched: Var,
    len: Var,
}

impl<'a> Nest<'_, 'a, '_> {
    /// What the passes in the body's loops do for the row at `indices`, whose arrays go to `results`.
    pub(super) fn sharing_errands(
        &self,
        indices: &[Expr<'a>],
        results: &[Option<Array<'a>>],
    ) -> Vec<(VarId, Errands)> {
        let (b, mut passes) = (self.b, Vec::new());
        find_passes(&self.op.body, false, &mut passes);
        if self.level != Level::Host || passes.is_empty() {
            return Vec::new();
        }
        let rows = [self.next_rows(indices), self.copied(results)].concat();
        let Some(longest) = rows.iter().map(|row| row.count(b)).reduce(|x, y| b.max(x, y)) else {
            return Vec::new();
        };
        let shares = Shares {
            rows: rows.iter().map(|row| row.memory).collect(),
            fetched: b.declare(0),
            len: b.name(b.min(longest, MOST_FETCHED)),
        };
        let errands = Errands { shares: Some(shares), ..Errands::default() };
        passes.into_iter().map(|pass| (pass, errands.clone())).collect()
    }

    /// What follows each row that the body takes whole. It may lie beyond the array.
    fn next_rows(&self, indices: &[Expr<'a>]) -> Vec<Array<'a>> {
        let (b, vars, body) = (self.b, &self.cx.program.vars, &self.op.body);
        let point: Vec<Atom> = body.params.iter().map(|&index| index.into()).collect();
        let (outside, mut next) = (body.free_vars(vars), indices.to_vec());
        next[indices.len() - 1] = b.add(indices[indices.len() - 1], 1);
        let arrays = body.stmts.iter().filter_map(|stmt| match &stmt.op {
            Op::Index { array, indices } if indices[..] == point && vars[stmt.results[0]].is_array() => {
                Some(*array)
            }
            _ => None,
        });
        let arrays = arrays.filter(|array| outside.contains(array));
        arrays.map(|array| self.cx.operand(array).array().row(b, &next)).collect()
    }

    /// The results that no pass of the body's own gives, since one that does may write past the cache.
    fn copied(&self, results: &[Option<Array<'a>>]) -> Vec<Array<'a>> {
        let body = &self.op.body;
        let passes = body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Seg(_)));
        let given: Vec<Atom> = passes.flat_map(|pass| &pass.results).map(|&result| result.into()).collect();
        let others = results.iter().zip(&body.results).filter(|(_, result)| !given.contains(result));
        others.filter_map(|(&row, _)| row).collect()
    }

    /// Starts to fetch the next share, if the operation has that errand.
    pub(super) fn fetch_next_share(&self) {
        let (b, Some(Shares { rows, fetched, len })) = (self.b, &self.errands.shares) else { return };
        let start = b.bind(*fetched);
        let end = b.bind(b.min(b.add(start, SHARE), *len));
        b.repeat(start, end, STEP, |at| rows.iter().for_each(|&row| self.fetch(row, at, STEP)));
        b.assign(*fetched, end);
    }
}

/// Adds the first index of each outermost segmented operation that lies in a loop.
fn find_passes(body: &Body, is_in_loop: bool, passes: &mut Vec<VarId>) {
    for stmt in &body.stmts {
        match &stmt.op {
            Op::Seg(pass) => passes.extend(is_in_loop.then_some(pass.body.params[0])),
            op => {
                let is_in_loop = is_in_loop || matches!(op, Op::For { .. } | Op::While { .. });
                op.for_each_body(|inner| find_passes(inner, is_in_loop, passes));
            }
        }
    }
}
