//! The walk through one statement that finds its reads and prices its work.

use kenaz_ir::{Atom, Body, Op, Part, Prim, SegKind, SegOp, Stmt, VarId, Vars, stages};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Read, Role, Summaries, Summary};
use crate::fusion::cost::{self, Cost, Frequency, Place};

/// Completes the outline of `stmt`. `earlier` has the statements before it.
pub(super) fn measure(
    vars: &Vars,
    stmt: &Stmt,
    earlier: &Summaries,
    summary: Summary,
    place: Place,
) -> Summary {
    let mut walk = Walk {
        vars,
        earlier,
        summary,
        own: None,
        origins: FxHashMap::default(),
        seen: FxHashSet::default(),
        read: FxHashMap::default(),
        bodies: 0,
        addressing: cost::ZERO,
    };
    let site = Site { frequency: Frequency::ONCE, nesting: 0, body: 0, place };
    match &stmt.op {
        Op::Seg(seg) => walk.kernel(stmt, seg, Site { place: Place::Kernel, ..site }),
        Op::Reshape { array, .. } if walk.summary.role == Role::Reshape => {
            walk.record(*array, vars[*array].rank(), false, site, cost::ZERO);
        }
        _ => walk.stmt(stmt, site),
    }
    walk.finish(stmt)
}

struct Walk<'a> {
    vars: &'a Vars,
    earlier: &'a Summaries,
    summary: Summary,
    /// The body of the statement, if it is a kernel.
    own: Option<&'a Body>,
    /// Variables that are absent are [`Origin::Indices`].
    origins: FxHashMap<VarId, Origin>,
    /// The producer, indices and body of each read so far. Reads that agree share an evaluation.
    seen: FxHashSet<(usize, &'a [Atom], usize)>,
    /// How many mentions of each array are accounted for as reads.
    read: FxHashMap<VarId, usize>,
    bodies: usize,
    /// The price of the arithmetic on indices.
    addressing: Cost,
}

/// What a scalar is computed from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// Indices and values from outside the statement.
    Indices,
    /// Those, with a division, so that many points may have one value.
    Quotient,
    Data,
}

/// Where the walk is.
#[derive(Clone, Copy)]
struct Site {
    frequency: Frequency,
    nesting: u32,
    body: usize,
    place: Place,
}

impl<'a> Walk<'a> {
    fn kernel(&mut self, stmt: &'a Stmt, seg: &'a SegOp, site: Site) {
        self.own = Some(&seg.body);
        stmt.op.for_each_body(|body| {
            if std::ptr::eq(body, &seg.body) {
                body.stmts.iter().for_each(|stmt| self.stmt(stmt, site));
            } else {
                self.body(body, 0, site);
            }
        });
        for stmt in seg.body.stmts.iter().filter(|_| seg.elements.iter().any(|element| element.is_array())) {
            // Fusion inside the reader can remove the rows that maps make, but no others.
            if !matches!(
                stmt.op,
                Op::Seg(SegOp { kind: SegKind::Map(_), .. }) | Op::Index { .. } | Op::Reshape { .. }
            ) {
                let rows = stmt.results.iter().filter(|&&row| seg.body.results.contains(&row.into()));
                let shapes = rows.map(|&row| &self.vars[row].shape).filter(|shape| !shape.is_empty());
                let toll: Cost = shapes.map(|shape| cost::store(cost::points(shape), Place::Kernel)).sum();
                self.summary.row_toll += toll;
            }
        }
        self.find_near_reads(seg);
    }

    fn find_near_reads(&mut self, seg: &SegOp) {
        let Self { vars, earlier, summary, .. } = self;
        let mut answers = FxHashMap::default();
        for read in summary.reads.iter_mut().filter(|read| summary.is_stage && !read.aligned) {
            let is_its = |var| vars[var].is_array() && earlier.definer(var) == Some(read.producer);
            let is_near =
                || earlier[read.producer].space == seg.space && stages::windows(vars, seg, is_its).is_some();
            read.near = *answers.entry(read.producer).or_insert_with(is_near);
        }
    }

    /// Walks a nested body whose first `indices` parameters are indices.
    fn body(&mut self, body: &'a Body, indices: usize, site: Site) {
        self.bodies += 1;
        let site = Site { nesting: site.nesting + 1, body: self.bodies, ..site };
        self.origins.extend(body.params[indices..].iter().map(|&param| (param, Origin::Data)));
        body.stmts.iter().for_each(|stmt| self.stmt(stmt, site));
    }

    fn stmt(&mut self, stmt: &'a Stmt, site: Site) {
        let repeated = |iterations| Site { frequency: site.frequency.repeated(iterations), ..site };
        let mut origin = Origin::Data;
        match &stmt.op {
            Op::Scalar(op, operands) => {
                let prim = self.vars.prim(operands[0]);
                if matches!(prim, Prim::I64 | Prim::Bool) {
                    let least = if op.divides(prim) { Origin::Quotient } else { Origin::Indices };
                    origin = self.origin(operands).max(least);
                }
                self.charge(origin, cost::scalar(*op, prim), site);
            }
            Op::Check(check) => self.charge(self.origin(&[check.holds]), cost::ONE, site),
            Op::Index { array, indices } => self.index(*array, indices, stmt.results[0], site),
            Op::If { test, yes, no } => {
                self.charge(self.origin(&[*test]), cost::ONE, site);
                let branch = Site { frequency: site.frequency.in_branch(), ..site };
                self.body(yes, 0, branch);
                self.body(no, 0, branch);
                origin = self.origin(&[*test]).max(self.origin(&yes.results)).max(self.origin(&no.results));
            }
            Op::For { count, step, .. } => {
                let inside = repeated(cost::known(*count).unwrap_or(cost::ASSUMED_ITERATIONS));
                self.charge(origin, cost::ONE, inside);
                self.body(step, 1, inside);
            }
            Op::While { .. } => {
                let inside = repeated(cost::ASSUMED_ITERATIONS);
                self.charge(origin, cost::ONE, inside);
                stmt.op.for_each_body(|body| self.body(body, 0, inside));
            }
            Op::Seg(seg) => {
                let inside = Site { place: Place::Kernel, ..repeated(cost::points(&seg.space)) };
                self.charge(origin, cost::ONE, inside);
                stmt.op.for_each_body(|body| {
                    self.body(body, if std::ptr::eq(body, &seg.body) { seg.space.len() } else { 0 }, inside);
                });
            }
            Op::Call { .. } | Op::Print { .. } => self.charge(origin, cost::CALL, site),
            Op::Reshape { .. } | Op::Constant(_) => {}
            _ => {
                let scalars = stmt.results.iter().map(|&result| cost::points(&self.vars[result].shape)).sum();
                self.charge(origin, cost::store(scalars, site.place), site);
            }
        }
        if origin != Origin::Indices {
            self.origins.extend(stmt.results.iter().map(|&result| (result, origin)));
        }
    }

    fn origin(&self, atoms: &[Atom]) -> Origin {
        let origins = atoms.iter().filter_map(|atom| self.origins.get(&atom.as_var()?).copied());
        origins.max().unwrap_or(Origin::Indices)
    }

    fn charge(&mut self, origin: Origin, price: Cost, site: Site) {
        let account = if origin == Origin::Data { &mut self.summary.work } else { &mut self.addressing };
        *account += site.frequency.of(price);
    }

    fn index(&mut self, array: VarId, indices: &'a [Atom], result: VarId, site: Site) {
        let earlier = self.earlier;
        let is_readable = |&definer: &usize| {
            let Summary { role, has_rows, .. } = earlier[definer];
            role.is_producer() || (role == Role::Scan && !has_rows)
        };
        let Some(producer) = earlier.definer(array).filter(is_readable) else {
            return self.charge(Origin::Data, cost::LOAD, site);
        };
        let space = &earlier[producer].space;
        let (point, missing) =
            (&indices[..indices.len().min(space.len())], &space[indices.len().min(space.len())..]);
        let is_own =
            |body: &Body| body.params.iter().map(|&param| Atom::from(param)).eq(point.iter().copied());
        let aligned = *space == self.summary.space && self.own.is_some_and(is_own);

        let mut site =
            if aligned { Site { frequency: Frequency::ONCE, nesting: 0, body: 0, ..site } } else { site };
        if !self.seen.insert((producer, point, site.body)) && missing.is_empty() {
            *self.read.entry(array).or_default() += 1;
            return;
        }
        let mut toll = cost::ZERO;
        if !missing.is_empty() {
            if !self.own.is_some_and(|body| body.results.contains(&result.into())) {
                toll = site.frequency.of(cost::store(cost::points(&self.vars[result].shape), site.place));
            }
            site.frequency = site.frequency.repeated(cost::points(missing));
            site.nesting += 1;
        }
        if self.origin(point) != Origin::Indices {
            site.frequency = site.frequency.repeated(cost::GATHER_REUSE);
        }
        self.record(array, indices.len(), aligned, site, toll);
    }

    /// Notes a read that indexes `depth` axes of an array.
    fn record(&mut self, array: VarId, depth: usize, aligned: bool, site: Site, toll: Cost) {
        let producer = self.earlier.definer(array).expect("a producer is a statement of the body");
        *self.read.entry(array).or_default() += 1;
        let Summary { has_whole_rows, space, .. } = &self.earlier[producer];
        let within_row = self.vars[array].shape.get(space.len()..depth).filter(|_| *has_whole_rows);
        self.summary.reads.push(Read {
            producer,
            aligned,
            near: aligned,
            frequency: site.frequency,
            parts: within_row.map_or(cost::ONE, cost::points),
            nesting: site.nesting,
            toll,
        });
    }

    fn finish(mut self, stmt: &Stmt) -> Summary {
        let Self { vars, earlier, summary, read, .. } = &mut self;
        let mut inner = FxHashSet::default();
        stmt.op.for_each_part(|part| {
            if let Part::Body(body) = part {
                body.for_each_binder(vars, &mut |var| inner.extend(vars[var].is_array().then_some(var)));
            }
        });
        stmt.for_each_use(vars, &mut |var| {
            if vars[var].is_array() && !inner.contains(&var) {
                summary.arrays.push(earlier.base(var));
            }
            match read.get_mut(&var) {
                Some(reads) if *reads > 0 => *reads -= 1,
                _ => summary.uses.extend(earlier.definer(var)),
            }
        });
        summary.uses.sort_unstable();
        summary.uses.dedup();
        summary.arrays.sort_unstable();
        summary.arrays.dedup();

        let mut summary = self.summary;
        summary.work += self.addressing - cost::FREE_ADDRESSING;
        let loads: Cost = summary.reads.iter().map(|read| read.frequency.of(cost::LOAD)).sum();
        let results = cost::count(stmt.results.len());
        summary.is_view = summary.role.is_producer()
            && !summary.effects.asserts
            && !summary.effects.calls
            && summary.work + summary.row_toll + loads <= results * cost::LOAD;
        summary
    }
}
