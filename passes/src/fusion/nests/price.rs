//! Estimates how long a version of a nest takes, at given sizes.
//!
//! A price is work times the share of the machine that waits for it, so a kernel with too few
//! points pays for the threads that it leaves idle. The constants are in [`cost`].

use kenaz_ir::{Atom, Body, Op, PerfectNest, Schedule, SegKind, SegOp, Stmt, Type, VarId, Vars};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::has_irregular_arrays;
use crate::fusion::cost::{self, Cost, Machine};

/// The values that a scenario gives to the extents that are unknown when compiling.
pub(super) type Sizes = FxHashMap<Atom, Cost>;

pub(super) struct Pricer<'a> {
    pub(super) vars: &'a Vars,
    pub(super) machine: &'a Machine,
    pub(super) sizes: &'a Sizes,
    /// The tests that choose between versions.
    pub(super) guards: &'a FxHashSet<Atom>,
    /// Whether the rows of the nest are too wide for many of them to share a cache.
    pub(super) is_wide: bool,
}

impl Pricer<'_> {
    pub(super) fn host(&self, body: &Body) -> Cost {
        let price = |stmt: &Stmt| match &stmt.op {
            Op::Seg(seg) => self.machine.launch() + self.kernel(stmt, seg),
            Op::If { test, yes, no } if self.guards.contains(test) => self.host(yes).min(self.host(no)),
            Op::If { yes, no, .. } => self.host(yes).max(self.host(no)),
            Op::For { count, step, .. } => self.extent(*count) * self.host(step),
            Op::While { step, .. } => cost::OTHER_EXTENT * self.host(step),
            _ => cost::ZERO,
        };
        body.stmts.iter().map(price).sum()
    }

    pub(super) fn points(&self, space: &[Atom]) -> Cost {
        space.iter().map(|&extent| self.extent(extent)).product()
    }

    fn extent(&self, extent: Atom) -> Cost {
        cost::known(extent).or_else(|| self.sizes.get(&extent).copied()).unwrap_or(cost::OTHER_EXTENT)
    }

    /// An access whose neighbouring threads or lanes are in other rows.
    fn strided(&self) -> Cost {
        self.machine.strided_access * if self.is_wide { cost::WIDE_STRIDE } else { cost::ONE }
    }

    fn kernel(&self, stmt: &Stmt, seg: &SegOp) -> Cost {
        let (machine, rows) = (self.machine, self.points(&seg.space));
        let accesses = &Accesses::of(self.vars, stmt);
        let kernel = Kernel { pricer: self, accesses, own_arrays: cost::CACHED_ACCESS, tiled: false };
        let spills = self.is_wide || !machine.has_lanes;
        let thread =
            Kernel { own_arrays: if spills { cost::LOAD_FROM_MEMORY } else { kernel.own_arrays }, ..kernel };
        let lane = kernel.accesses.last_axis(seg);
        let by_group = || kernel.element(seg, &|body| kernel.in_group(body)) * rows.max(machine.groups);
        let by_thread = || thread.element(seg, &|body| thread.work(body, lane)) * rows.max(machine.threads);
        match seg.kind {
            SegKind::Map(Schedule::Group) => by_group(),
            SegKind::Map(Schedule::Flat) if let Some(nest) = PerfectNest::of(self.vars, seg) => {
                // The threads or lanes go across the rows if the reads do.
                let along = kernel.accesses.last_axis(nest.inner);
                let [across, along] = [lane, along].map(|lane| kernel.strided_reads(&nest.inner.body, lane));
                let row =
                    if across < along { kernel.work(&seg.body, lane) } else { kernel.in_group(&seg.body) };
                row * rows
            }
            SegKind::Map(Schedule::Tiled) => {
                let tiled = Kernel { tiled: true, ..thread };
                // With too few tiles, a GPU shares out the folds of a perfect nest by itself.
                let shares_folds = !machine.has_lanes && PerfectNest::of(self.vars, seg).is_some();
                let busy = if shares_folds { rows } else { rows.max(machine.threads) };
                tiled.element(seg, &|body| tiled.work(body, lane)) * busy / cost::TILE_SPEEDUP
            }
            // A CPU gives the lanes to what is inside a fold, and to what cannot run in lockstep.
            SegKind::Map(_) if machine.has_lanes && !runs_in_lockstep(self.vars, &seg.body) => {
                by_group().max(by_thread()) * cost::count(2)
            }
            SegKind::Map(_) => by_thread(),
            _ if machine.has_lanes && super::shape::has_segmented(&seg.body) => by_group(),
            _ if machine.has_lanes && seg.elements.iter().any(Type::is_array) => by_group(),
            _ => by_thread(),
        }
    }
}

fn runs_in_lockstep(vars: &Vars, body: &Body) -> bool {
    let mut inner = FxHashSet::default();
    body.for_each_binder(vars, &mut |var| _ = inner.insert(Atom::from(var)));
    let gives_arrays = |body: &Body| body.results.iter().any(|&result| !vars.shape(result).is_empty());
    let mut is_special = |op: &Op| match op {
        // Lanes share the blocks of their arrays, so they must be certain to take the same course.
        Op::If { test: control, yes: body, .. } | Op::For { count: control, step: body, .. } => {
            inner.contains(control) && gives_arrays(body)
        }
        Op::While { step, .. } => gives_arrays(step),
        Op::Seg(seg) => !super::shape::is_distributable(seg),
        Op::Call { .. } | Op::Print { .. } => true,
        _ => false,
    };
    !body.stmts.iter().any(|stmt| stmt.op.any(&mut is_special)) && !has_irregular_arrays(vars, body)
}

#[derive(Clone, Copy)]
struct Kernel<'a> {
    pricer: &'a Pricer<'a>,
    accesses: &'a Accesses,
    /// An access to an array that the kernel has made.
    own_arrays: Cost,
    /// Whether what points share is read from registers.
    tiled: bool,
}

impl Kernel<'_> {
    /// One point of an operation, whose bodies cost what `price` says.
    fn element(&self, seg: &SegOp, price: &dyn Fn(&Body) -> Cost) -> Cost {
        let operators = seg.kind.monoids().iter().map(|monoid| &monoid.combine);
        let after = if let SegKind::Scan { after, .. } = &seg.kind { Some(after) } else { None };
        let makes_rows = !seg.kind.monoids().is_empty() && seg.elements.iter().any(Type::is_array);
        let copies = seg.elements.iter().filter(|_| makes_rows).map(|row| self.pricer.points(&row.shape));
        let copy = if self.pricer.machine.has_lanes { cost::STORE_TO_MEMORY } else { self.pricer.strided() };
        let bodies = [&seg.body].into_iter().chain(operators).chain(after);
        cost::ONE
            + bodies.map(price).sum::<Cost>()
            + copies.map(|scalars| cost::ALLOCATE_IN_KERNEL + scalars * copy).sum::<Cost>()
    }

    /// A body that one thread runs, while its neighbours differ in the index `lane`.
    fn work(&self, body: &Body, lane: Indices) -> Cost {
        self.statements(body, lane, cost::ONE, &|stmt, seg| {
            let element = self.element(seg, &|body| self.work(body, lane));
            self.pricer.points(&seg.space) * (element + self.stores(stmt, self.pricer.strided()))
        })
    }

    /// A body whose segmented operations are each shared among the threads or lanes of a group.
    fn in_group(&self, body: &Body) -> Cost {
        let machine = self.pricer.machine;
        self.statements(body, Indices::NONE, machine.threads / machine.groups, &|stmt, seg| {
            let (points, lane) = (self.pricer.points(&seg.space), self.accesses.last_axis(seg));
            let stores = self.stores(stmt, cost::STORE_TO_MEMORY);
            let padded = points.max(machine.lanes);
            let here =
                padded * (self.element(seg, &|body| self.work(body, lane)) + stores) + machine.row_overhead;
            if machine.has_lanes && super::shape::has_segmented(&seg.body) {
                here.min(points * (self.element(seg, &|body| self.in_group(body)) + stores))
            } else {
                here
            }
        })
    }

    /// A loop with no segmented operation runs in one thread or lane, while `team` of them wait for it.
    fn statements(
        &self,
        body: &Body,
        lane: Indices,
        team: Cost,
        segmented: &dyn Fn(&Stmt, &SegOp) -> Cost,
    ) -> Cost {
        let inside = |body: &Body| self.statements(body, lane, team, segmented);
        let trip = |body: &Body| match super::shape::has_segmented(body) {
            true => inside(body),
            false => team * self.statements(body, lane, cost::ONE, segmented),
        };
        let price = |stmt: &Stmt| match &stmt.op {
            Op::Scalar(op, operands) => cost::scalar(*op, self.pricer.vars.prim(operands[0])),
            Op::Index { .. } => self.read(stmt.results[0], lane),
            Op::Seg(seg) => segmented(stmt, seg),
            Op::If { yes, no, .. } => inside(yes).max(inside(no)),
            Op::For { count, step, .. } => self.pricer.extent(*count) * trip(step),
            Op::While { test, step, .. } => cost::OTHER_EXTENT * (inside(test) + trip(step)),
            Op::Call { .. } | Op::Print { .. } => cost::CALL,
            _ => cost::ZERO,
        };
        body.stmts.iter().map(price).sum()
    }

    /// What one point of an inner operation pays to write its arrays. `outward` is the price for one
    /// that leaves the kernel.
    fn stores(&self, stmt: &Stmt, outward: Cost) -> Cost {
        let arrays = stmt.results.iter().filter(|&&result| self.pricer.vars[result].is_array());
        arrays
            .map(|array| if self.accesses.results.contains(array) { outward } else { self.own_arrays })
            .sum()
    }

    fn read(&self, result: VarId, lane: Indices) -> Cost {
        match self.accesses.reads.get(&result) {
            None => cost::ZERO,
            Some(read) if read.is_local => self.own_arrays,
            Some(read) if read.is_shared && self.tiled => cost::ZERO,
            Some(read) if read.is_strided(lane) => self.pricer.strided(),
            Some(read) if read.is_shared || read.is_repeated => cost::CACHED_ACCESS,
            Some(_) => cost::LOAD_FROM_MEMORY,
        }
    }

    fn strided_reads(&self, body: &Body, lane: Indices) -> usize {
        let mut count = 0;
        body.for_each_stmt(&mut |stmt| {
            let read = stmt.results.first().and_then(|result| self.accesses.reads.get(result));
            count += usize::from(read.is_some_and(|read| read.is_strided(lane)));
        });
        count
    }
}

/// A set of the indices of the operations around a statement, the outermost in the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Indices(u64);

impl Indices {
    const NONE: Self = Self(0);

    fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The index that comes inside all of these. Those beyond the last bit share it.
    fn next(self) -> Self {
        Self(1 << self.0.trailing_ones().min(63))
    }
}

/// A read of a scalar.
#[derive(Clone, Copy)]
struct Read {
    /// What the row that it reads from depends on.
    row: Indices,
    /// Whether an operation around it reads the same element at each of its indices.
    is_shared: bool,
    /// Whether the kernel has made the array.
    is_local: bool,
    /// Whether it has read the array before.
    is_repeated: bool,
}

impl Read {
    fn is_strided(&self, lane: Indices) -> bool {
        self.row.0 & lane.0 != 0
    }
}

/// How a kernel reads and writes memory.
#[derive(Default)]
struct Accesses {
    /// What each variable depends on. Those that are absent depend on nothing.
    sources: FxHashMap<VarId, Indices>,
    /// By their results.
    reads: FxHashMap<VarId, Read>,
    /// The arrays that the kernel makes, whose layout is the back end's to choose.
    local: FxHashSet<VarId>,
    read: FxHashSet<VarId>,
    results: FxHashSet<VarId>,
}

impl Accesses {
    fn of(vars: &Vars, kernel: &Stmt) -> Self {
        let mut accesses = Self::default();
        kernel.op.for_each_body(|body| {
            accesses.results.extend(body.results.iter().filter_map(|result| result.as_var()))
        });
        accesses.visit(vars, kernel, Indices::NONE);
        accesses
    }

    fn last_axis(&self, seg: &SegOp) -> Indices {
        self.sources[seg.body.params.last().expect("a space has an axis")]
    }

    fn of_atoms(&self, atoms: &[Atom]) -> Indices {
        let sources = atoms.iter().filter_map(|atom| self.sources.get(&atom.as_var()?).copied());
        sources.fold(Indices::NONE, Indices::and)
    }

    /// `around` has the indices of the operations around the statement.
    fn visit(&mut self, vars: &Vars, stmt: &Stmt, around: Indices) {
        let sources = match &stmt.op {
            Op::Scalar(_, operands) => self.of_atoms(operands),
            Op::Reshape { array, .. } => self.of_atoms(&[(*array).into()]),
            Op::Index { array, indices } => {
                let (outer, last) = indices.split_at(indices.len() - 1);
                let row = self.of_atoms(outer).and(self.of_atoms(&[(*array).into()]));
                let (sources, is_local) = (row.and(self.of_atoms(last)), self.local.contains(array));
                if !vars[stmt.results[0]].is_array() {
                    let row = if is_local { Indices::NONE } else { row };
                    let is_repeated = !self.read.insert(*array);
                    self.reads.insert(
                        stmt.results[0],
                        Read { row, is_shared: sources != around, is_local, is_repeated },
                    );
                }
                sources
            }
            op => {
                op.for_each_body(|body| {
                    let mut inside = around;
                    let axes = match op {
                        Op::Seg(seg) if std::ptr::eq(body, &seg.body) => seg.space.len(),
                        _ => 0,
                    };
                    for &index in &body.params[..axes] {
                        self.sources.insert(index, inside.next());
                        inside = inside.and(inside.next());
                    }
                    self.local.extend(&body.params[axes..]);
                    self.sources.extend(body.params[axes..].iter().map(|&param| (param, around)));
                    body.stmts.iter().for_each(|stmt| self.visit(vars, stmt, inside));
                });
                self.local.extend(&stmt.results);
                around
            }
        };
        self.sources.extend(stmt.results.iter().map(|&result| (result, sources)));
    }
}
