//! Which scalars of a function's host code stay on the device.
//!
//! A scalar *comes from the device* if it is a fold or an element, or is computed from a resident
//! one. The host *needs* it if it is a size, steers a branch or a loop that launches kernels, or is
//! printed, passed or returned. One that comes from the device and is not needed is *resident*.
//!
//! A filter's count is the size of its results. But if those are only indexed, nothing asks for it.

use std::slice;

use kenaz_ir::{Atom, Body, Op, Part, SegKind, SegOp, Stmt, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

use super::serial;

pub(super) struct Residence<'p> {
    vars: &'p Vars,
    needed: FxHashSet<VarId>,
    from_device: FxHashSet<VarId>,
    /// The variables that come from the device if this one is resident.
    dependents: FxHashMap<VarId, Vec<&'p [VarId]>>,
}

impl<'p> Residence<'p> {
    pub(super) fn of(vars: &'p Vars, function: &'p Body, mentions: &FxHashMap<VarId, usize>) -> Self {
        let mut this = Self {
            vars,
            needed: FxHashSet::default(),
            from_device: FxHashSet::default(),
            dependents: FxHashMap::default(),
        };
        this.need(&function.results);
        // The arrays of threads count too, as the host expands them.
        let unmeasured = only_indexed_filter_results(function, mentions);
        function.for_each_binder(vars, &mut |var| {
            this.need(&vars[var].shape[unmeasured.contains(&var).into()..])
        });
        this.body(function, &mut FxHashSet::default());

        let mut pending: Vec<_> = this.from_device.iter().copied().collect();
        while let Some(var) = pending.pop() {
            if this.is_resident(var) {
                let dependents = this.dependents.remove(&var).into_iter().flatten().flatten();
                pending.extend(dependents.filter(|&&dependent| this.from_device.insert(dependent)));
            }
        }
        this
    }

    pub(super) fn comes_from_device(&self, var: VarId) -> bool {
        self.from_device.contains(&var) && !self.vars[var].is_array()
    }

    /// Whether the host reads the variable as soon as it is defined.
    pub(super) fn is_fetched(&self, var: VarId) -> bool {
        self.comes_from_device(var) && self.needed.contains(&var)
    }

    /// Whether a single thread of the device runs a statement.
    pub(super) fn runs_on_device(&self, stmt: &Stmt) -> bool {
        if !self.is_serial(stmt) {
            return false;
        }
        let mut uses_resident = false;
        stmt.for_each_use(self.vars, &mut |var| uses_resident |= self.is_resident(var));
        uses_resident
            || match stmt.op {
                Op::Index { .. } => self.is_resident(stmt.results[0]),
                Op::Update { .. } => false,
                _ => self.touches_arrays(stmt),
            }
    }

    pub(super) fn is_resident(&self, var: VarId) -> bool {
        self.comes_from_device(var) && !self.needed.contains(&var)
    }

    /// Whether a single thread could run a statement, and there would be a point in it.
    fn is_serial(&self, stmt: &Stmt) -> bool {
        match stmt.op {
            Op::Index { .. } => !self.vars[stmt.results[0]].is_array(),
            Op::Constant(_) | Op::Own(_) => false,
            _ => serial::roots(self.vars, stmt).is_some(),
        }
    }

    fn touches_arrays(&self, stmt: &Stmt) -> bool {
        stmt.op.any(&mut |op| matches!(op, Op::Index { .. } | Op::Update { .. }))
    }

    /// `wanted` gains the free variables from which the body computes something that is needed.
    fn body(&mut self, body: &'p Body, wanted: &mut FxHashSet<VarId>) {
        for stmt in body.stmts.iter().rev() {
            let mut is_wanted = false;
            for result in &stmt.results {
                is_wanted |= wanted.remove(result) || self.needed.contains(result);
            }
            if let (true, Op::Scalar(_, operands)) = (is_wanted, &stmt.op) {
                wanted.extend(operands.iter().filter_map(|operand| operand.as_var()));
            }
            self.stmt(stmt, wanted);
        }
    }

    fn stmt(&mut self, stmt: &'p Stmt, wanted: &mut FxHashSet<VarId>) {
        if self.is_serial(stmt) {
            if self.touches_arrays(stmt) {
                self.from_device.extend(&stmt.results);
            }
            return stmt.for_each_use(self.vars, &mut |var| {
                self.dependents.entry(var).or_default().push(&stmt.results)
            });
        }
        match &stmt.op {
            Op::Seg(op) => {
                self.need(&op.space);
                op.elements.iter().for_each(|element| self.need(&element.shape));
                self.from_device.extend(&stmt.results);
            }
            Op::If { test, yes, no } => {
                self.need(&[*test]);
                for side in [yes, no] {
                    self.flow(&side.results, &stmt.results);
                    self.body(side, wanted);
                }
            }
            Op::For { count, init, step } => {
                self.need(&[*count]);
                self.repeated(init, step, &[(step, &step.params[1..])], &stmt.results);
            }
            Op::While { init, test, step } => {
                self.need(&test.results);
                self.repeated(init, step, &[(test, &test.params), (step, &step.params)], &stmt.results);
            }
            op => op.for_each_part(|part| {
                if let Part::Atom(&atom) = part {
                    self.need(&[atom]);
                }
            }),
        }
    }

    /// A loop, with the state that each of its bodies takes. What a needed value is computed from
    /// is read before the loop, and not in each iteration.
    fn repeated(
        &mut self,
        init: &[Atom],
        step: &Body,
        bodies: &[(&'p Body, &'p [VarId])],
        results: &'p [VarId],
    ) {
        for state in bodies.iter().map(|&(_, state)| state).chain([results]) {
            self.flow(init, state);
            self.flow(&step.results, state);
        }
        for &(body, state) in bodies {
            let mut wanted = FxHashSet::default();
            self.body(body, &mut wanted);
            for (param, &first) in state.iter().zip(init) {
                if wanted.remove(param) || self.needed.contains(param) {
                    self.need(&[first]);
                }
            }
            self.needed.extend(wanted);
        }
    }

    fn flow(&mut self, from: &[Atom], to: &'p [VarId]) {
        for (from, to) in from.iter().zip(to) {
            if let Some(from) = from.as_var() {
                self.dependents.entry(from).or_default().push(slice::from_ref(to));
            }
        }
    }

    fn need(&mut self, atoms: &[Atom]) {
        self.needed.extend(atoms.iter().filter_map(|atom| atom.as_var()));
    }
}

fn only_indexed_filter_results(function: &Body, mentions: &FxHashMap<VarId, usize>) -> FxHashSet<VarId> {
    let mut other_mentions = FxHashMap::default();
    function.for_each_stmt(&mut |stmt| match stmt.op {
        Op::Seg(SegOp { kind: SegKind::Filter, .. }) => {
            let arrays = stmt.results[1..].iter();
            other_mentions.extend(arrays.map(|array| (*array, mentions.get(array).copied().unwrap_or(0))));
        }
        Op::Index { array, .. } | Op::Free(array) => {
            other_mentions.entry(array).and_modify(|count| *count -= 1);
        }
        _ => {}
    });
    other_mentions.into_iter().filter_map(|(array, count)| (count == 0).then_some(array)).collect()
}
