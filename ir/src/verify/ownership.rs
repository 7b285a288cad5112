//! The rules of Note [Holders and views], for a memory-stage program that keeps all the others.

use rustc_hash::{FxHashMap, FxHashSet};

use super::error::{Verdict, require};
use super::{Rule, VerifyError};
use crate::text::Names;
use crate::{Atom, Body, Op, Part, Program, SegKind, Stmt, VarId};

pub(super) fn verify(program: &Program, names: Option<&Names>) -> Result<(), VerifyError> {
    for (position, function) in program.functions.iter().enumerate() {
        let is_entry = position + 1 == program.functions.len();
        let mut ledger = Ledger {
            program,
            adoptable: function.body.params.iter().copied().filter(|_| is_entry).collect(),
            holders: FxHashMap::default(),
            lenders: FxHashMap::default(),
            gone: FxHashSet::default(),
            log: Vec::new(),
            depth: 0,
            path: Vec::new(),
        };
        let verdict = ledger.body(&function.body).and_then(|()| ledger.all_certain(&function.body.results));
        verdict
            .map_err(|violation| violation.locate(program, names, position, ledger.path.last().copied()))?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Holder {
    is_certain: bool,
    depth: usize,
}

struct Ledger<'p> {
    program: &'p Program,
    adoptable: FxHashSet<VarId>,
    holders: FxHashMap<VarId, Holder>,
    /// The holders that each array may be a view of.
    lenders: FxHashMap<VarId, Vec<VarId>>,
    /// The holders that were freed or handed over.
    gone: FxHashSet<VarId>,
    /// Those of them that are still in scope, in order, so that a branch can be undone.
    log: Vec<VarId>,
    /// How many of the enclosing bodies may run more than once.
    depth: usize,
    path: Vec<&'p Stmt>,
}

impl<'p> Ledger<'p> {
    fn body(&mut self, body: &'p Body) -> Verdict {
        let start = self.log.len();
        for stmt in &body.stmts {
            self.path.push(stmt);
            self.stmt(stmt)?;
            self.path.pop();
        }
        self.hand_over(&arrays(&body.results))?;
        let locals = body.params.iter().chain(body.stmts.iter().flat_map(|stmt| &stmt.results));
        for &var in locals.clone() {
            let is_settled = !self.holders.contains_key(&var) || self.gone.contains(&var);
            keep(is_settled, var, "is neither freed nor handed over")?;
        }
        let locals: FxHashSet<_> = locals.collect();
        self.log.extract_if(start.., |holder| locals.contains(holder)).for_each(drop);
        Ok(())
    }

    fn repeated(&mut self, body: &'p Body, state: &[VarId]) -> Verdict {
        self.depth += 1;
        self.hold(state, false, &[]);
        self.body(body)?;
        self.depth -= 1;
        Ok(())
    }

    fn stmt(&mut self, Stmt { results, op, .. }: &'p Stmt) -> Verdict {
        let mut operands = Vec::new();
        op.for_each_part(|part| match part {
            Part::Atom(atom) => operands.extend(atom.as_var()),
            Part::Array(&array) => operands.push(array),
            Part::Body(_) => {}
        });
        operands.iter().try_for_each(|&operand| self.usable(operand))?;
        match op {
            Op::Constant(_) => {}
            Op::Index { .. } if !self.program.vars[results[0]].is_array() => {}
            Op::Index { array, .. } | Op::Lend(array) => {
                let mut lenders = self.lenders_of(&[*array]);
                lenders.extend(self.holders.contains_key(array).then_some(*array));
                self.lenders.insert(results[0], lenders);
            }
            Op::Reshape { array, .. } => {
                self.hand_over(&[*array])?;
                self.lenders.insert(results[0], self.lenders_of(&[*array]));
                let holder = self.holders.get(array).copied();
                self.holders.extend(holder.map(|holder| (results[0], holder)));
            }
            Op::Own(array) | Op::Free(array) => {
                keep(self.holders.contains_key(array), *array, "is a view")?;
                self.hand_over(&[*array])?;
                self.hold(results, true, &[]);
            }
            Op::Adopt(param) => {
                keep(self.depth == 0 && self.adoptable.remove(param), *param, "cannot be adopted")?;
                self.gone.insert(*param);
                self.hold(results, true, &[]);
            }
            Op::Update { array, value, .. } => {
                self.overwrite(&[*array])?;
                arrays(&[*value]).into_iter().try_for_each(|value| self.usable(value))?;
                self.hold(results, true, &[]);
            }
            Op::Seg(seg) => {
                if let SegKind::Hist(target) = &seg.kind {
                    self.overwrite(&target.dests)?;
                }
                let mut bodies = Vec::new();
                op.for_each_body(|body| bodies.push(body));
                bodies.into_iter().try_for_each(|body| self.repeated(body, &[]))?;
                seg.kind.monoids().iter().try_for_each(|monoid| self.all_certain(&monoid.combine.results))?;
                self.hold(results, true, &[]);
            }
            Op::If { yes, no, .. } => {
                self.branch(yes, no)?;
                for (position, &result) in results.iter().enumerate() {
                    self.hold(&[result], false, &arrays(&[yes.results[position], no.results[position]]));
                }
            }
            Op::For { init, step, .. } | Op::While { init, step, .. } => {
                self.hand_over(&arrays(init))?;
                if let Op::While { test, .. } = op {
                    self.repeated(test, &[])?;
                }
                self.repeated(step, &step.params)?;
                let any_part = arrays(&[init.as_slice(), &step.results].concat());
                for ((&result, &first), &next) in results.iter().zip(init).zip(&step.results) {
                    let sources = if self.is_certain(next) { &arrays(&[first]) } else { &any_part };
                    self.hold(&[result], false, sources);
                }
            }
            _ => self.hold(results, true, &[]),
        }
        Ok(())
    }

    /// Both sides must dispose of the same outer holders.
    fn branch(&mut self, yes: &'p Body, no: &'p Body) -> Verdict {
        let start = self.log.len();
        let mut disposed = [Vec::new(), Vec::new()];
        for (side, disposed) in [yes, no].into_iter().zip(&mut disposed) {
            self.body(side)?;
            disposed.extend(self.log.drain(start..));
            disposed.iter().for_each(|holder| _ = self.gone.remove(holder));
            disposed.sort();
        }
        let [by_yes, by_no] = disposed;
        for (one, other) in [(&by_yes, &by_no), (&by_no, &by_yes)] {
            one.iter().try_for_each(|holder| {
                keep(other.binary_search(holder).is_ok(), *holder, "is given up on one side only")
            })?;
        }
        self.gone.extend(&by_yes);
        self.log.extend(by_yes);
        Ok(())
    }

    /// Makes holders of the arrays among `vars`, which took over one of `sources`.
    fn hold(&mut self, vars: &[VarId], is_certain: bool, sources: &[VarId]) {
        for &array in vars.iter().filter(|&&var| self.program.vars[var].is_array()) {
            self.holders.insert(array, Holder { is_certain, depth: self.depth });
            self.lenders.insert(array, self.lenders_of(sources));
        }
    }

    fn overwrite(&mut self, dests: &[VarId]) -> Verdict {
        self.all_certain(&dests.iter().map(|&dest| dest.into()).collect::<Vec<_>>())?;
        self.hand_over(dests)
    }

    fn hand_over(&mut self, vars: &[VarId]) -> Verdict {
        for &var in vars {
            self.usable(var)?;
            if let Some(holder) = self.holders.get(&var) {
                keep(holder.depth == self.depth, var, "is given up in a body that may run again")?;
                self.gone.insert(var);
                self.log.push(var);
            }
        }
        vars.iter().try_for_each(|&var| self.lenders_remain(var))
    }

    fn usable(&self, var: VarId) -> Verdict {
        keep(!self.gone.contains(&var), var, "is used after it was overwritten, freed or handed over")?;
        self.lenders_remain(var)
    }

    fn lenders_remain(&self, var: VarId) -> Verdict {
        let remain = self.lenders.get(&var).into_iter().flatten().all(|lender| !self.gone.contains(lender));
        keep(remain, var, "is a view of an array that was overwritten, freed or handed over")
    }

    fn all_certain(&self, atoms: &[Atom]) -> Verdict {
        let mut arrays = arrays(atoms).into_iter().filter(|&var| self.program.vars[var].is_array());
        arrays.try_for_each(|array| keep(self.is_certain(array.into()), array, "may be a view"))
    }

    fn is_certain(&self, atom: Atom) -> bool {
        atom.as_var().and_then(|var| self.holders.get(&var)).is_some_and(|holder| holder.is_certain)
    }

    fn lenders_of(&self, vars: &[VarId]) -> Vec<VarId> {
        let mut lenders: Vec<_> =
            vars.iter().filter_map(|var| self.lenders.get(var)).flatten().copied().collect();
        lenders.sort();
        lenders.dedup();
        lenders
    }
}

/// The variables among `atoms`. Scalars among them do no harm, since none is a holder or a view.
fn arrays(atoms: &[Atom]) -> Vec<VarId> {
    atoms.iter().filter_map(|atom| atom.as_var()).collect()
}

fn keep(holds: bool, array: VarId, complaint: &'static str) -> Verdict {
    require(holds, Rule::Ownership, move |names| format!("{} {complaint}", names.atom(array)))
}
