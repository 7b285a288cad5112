//! Folding a row into a bin without a temporary, where the operator combines rows place by place.

use kenaz_imp::Expr;
use kenaz_imp::lower::{Array, Operand, lent, operands};
use kenaz_ir::{Atom, Monoid, Op, SegKind, SegOp, Stmt, VarId, Vars};

use super::nest::{Nest, Range};
use super::plan::Lanes;

impl<'a> Nest<'_, 'a, '_> {
    /// Folds `values` into a bin, and releases them.
    pub(super) fn fold_into_bin(
        &self,
        table: &[Array<'a>],
        bin: Expr<'a>,
        monoid: &Monoid,
        values: &[Operand<'a>],
    ) {
        let (cx, combine) = (self.cx, &monoid.combine);
        let old = self.read(table, bin);
        cx.define(&combine.params, lent(&[&old, values].concat()));
        for stmt in &combine.stmts {
            match overwritten_parts(&cx.program.vars, monoid, stmt) {
                Some((map, parts)) => {
                    let rows: Vec<_> = parts.into_iter().map(|part| old[part].array()).collect();
                    Nest::new(self.cpu, cx, map, &stmt.results).map_over(&rows);
                    cx.define(&stmt.results, operands(&rows));
                }
                None => cx.statements([stmt]),
            }
        }
        self.write(table, bin, &cx.operands(&combine.results));
        self.release(values);
    }

    /// Runs a map within one thread, and writes each element after it has been computed. Rows of bins
    /// are often a register or two long, so the lanes are no more than one.
    fn map_over(&self, outputs: &[Array<'a>]) {
        let nest = self.with_lanes(self.lanes.map(|lanes| Lanes { group: lanes.register, ..lanes }));
        let outputs = nest.flattened(outputs, nest.space.len());
        nest.for_each_row(Range::new(nest.b, 0, nest.total), |outer, origin, columns| {
            nest.sweep(columns, &|column| {
                nest.write(&outputs, nest.b.add(origin, column), &nest.element(&[outer, &[column]].concat()));
            });
        });
    }
}

/// If `stmt` is a map that may overwrite parts of the operator's left operand: the part for each of
/// its results. Each result must be nothing but the new value of its part, and nothing but that map may
/// read the old one, and only at the place that it is about to write.
fn overwritten_parts<'p>(vars: &Vars, monoid: &Monoid, stmt: &'p Stmt) -> Option<(&'p SegOp, Vec<usize>)> {
    let combine = &monoid.combine;
    let Op::Seg(map @ SegOp { kind: SegKind::Map(_), .. }) = &stmt.op else { return None };
    let mentions = |wanted: VarId| {
        let mut count = 0;
        combine.for_each_use(vars, &mut |var| count += usize::from(var == wanted));
        count
    };
    let own_place: Vec<Atom> = map.body.params.iter().map(|&index| index.into()).collect();
    let part = |&result: &VarId| {
        let part = combine.results.iter().position(|&new| new == result.into())?;
        let (old, mut reads) = (combine.params[part], 0);
        map.body.for_each_stmt(&mut |stmt| {
            reads += usize::from(
                matches!(&stmt.op, Op::Index { array, indices } if *array == old && *indices == own_place),
            );
        });
        (vars[old].shape == map.space && mentions(result) == 1 && mentions(old) == reads).then_some(part)
    };
    Some((map, stmt.results.iter().map(part).collect::<Option<_>>()?))
}
