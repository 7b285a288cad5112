//! Writes out a plan: copies each inlined body to where it is evaluated, and joins merged kernels.
//!
//! A body is copied straight from the original program, once for each context, so the time is
//! linear in the output. A chain of producers is followed on an explicit stack. Only a nested body
//! recurses.

use std::{mem, vec};

use kenaz_ir::{Atom, Body, Builder, Op, ScalarOp, Schedule, SegKind, SegOp, Stmt, Substitution, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::extract::Plan;
use super::summary::{Role, Summaries};

/// `schedule` lists the members of each new statement.
pub(super) fn emit(
    builder: &mut Builder,
    old: Body,
    summaries: &Summaries,
    plan: &Plan,
    schedule: &[&[usize]],
) -> Body {
    builder.enter();
    let mut emitter = Emitter {
        top: builder.open_bodies().len() - 1,
        builder,
        stmts: &old.stmts,
        summaries,
        plan,
        replaced: Substitution::default(),
        known: FxHashMap::default(),
        learnt: Vec::new(),
        unravelled: FxHashMap::default(),
        outer_arrays: summaries.iter().flat_map(|summary| &summary.arrays).copied().collect(),
    };
    for &members in schedule {
        match *members {
            [stmt] if summaries[stmt].role == Role::Reshape || !summaries[stmt].role.is_kernel() => {
                emitter.run(Frame::of(vec![old.stmts[stmt].clone()]));
            }
            [scan, ref maps @ ..] if summaries[scan].role == Role::Scan => emitter.scan(scan, maps),
            _ => emitter.kernel(members),
        }
    }
    let results = emitter.resolve(&old.results);
    Body { params: old.params, ..builder.exit(results) }
}

/// A statement of the old body, and a point of its space.
type Point = (usize, Vec<Atom>);

struct Emitter<'a> {
    builder: &'a mut Builder,
    /// The place of the new body among the builder's open ones.
    top: usize,
    stmts: &'a [Stmt],
    summaries: &'a Summaries,
    plan: &'a Plan,
    /// The value of each read that is gone.
    replaced: Substitution,
    /// The results of each evaluation that is in scope.
    known: FxHashMap<Point, Vec<Atom>>,
    /// The keys of `known`, oldest first.
    learnt: Vec<Point>,
    /// For indices into the operand of an inlined reshape, the point of the reshape that they came from.
    unravelled: FxHashMap<Vec<Atom>, Point>,
    /// Arrays that are bound outside the statements that read them.
    outer_arrays: FxHashSet<VarId>,
}

/// Code that is partly emitted. Its binders are not used anywhere else.
struct Frame {
    /// Evaluations to make first. See Note [Aligned reads].
    aligned: Vec<Point>,
    stmts: vec::IntoIter<Stmt>,
    /// What the code evaluates, and its results.
    gives: Option<(Point, Vec<Atom>)>,
}

impl Frame {
    fn of(stmts: Vec<Stmt>) -> Self {
        Self { aligned: Vec::new(), stmts: stmts.into_iter(), gives: None }
    }
}

impl<'a> Emitter<'a> {
    fn seg(&self, stmt: usize) -> &'a SegOp {
        let Op::Seg(seg) = &self.stmts[stmt].op else { panic!("a kernel is a segmented operation") };
        seg
    }

    fn resolve(&self, atoms: &[Atom]) -> Vec<Atom> {
        atoms.iter().map(|&atom| self.replaced.atom(atom)).collect()
    }

    /// Emits one kernel of any kind but a scan, or several maps and reductions as one.
    fn kernel(&mut self, members: &[usize]) {
        let mut members = members.to_vec();
        let first = members[0];
        let body = self.kernel_body(self.seg(first).space.len(), |emitter, point| {
            members.iter().for_each(|&member| _ = emitter.evaluate(member, point));
            members.sort_by_key(|&member| emitter.summaries[member].role == Role::Map);
            members.iter().flat_map(|&member| emitter.evaluate(member, point)).collect()
        });
        let mut kind = self.seg(members[0]).kind.clone();
        for &member in &members[1..] {
            if let (SegKind::Red(monoids), SegKind::Red(more)) = (&mut kind, &self.seg(member).kind) {
                monoids.extend(more.iter().cloned());
            }
        }
        if let SegKind::Map(schedule) = &mut kind
            && members.iter().any(|&member| self.plan[member].is_local)
        {
            *schedule = Schedule::Local;
        }
        let elements = members.iter().flat_map(|&member| self.seg(member).elements.clone()).collect();
        let seg = SegOp { space: self.seg(first).space.clone(), elements, body: Body::default(), kind };
        let mut stmt = self.rewritten(seg, &members);
        let Op::Seg(seg) = &mut stmt.op else { unreachable!("the operation is unchanged") };
        seg.body = body;
        // Totals come first, also where a reduction already stores an array. See Note [Fused again].
        if members.len() > 1 {
            let is_stored: Vec<_> = members.iter().flat_map(|&member| stored(self.seg(member))).collect();
            move_last(&mut stmt.results, &is_stored);
            move_last(&mut seg.elements, &is_stored);
            move_last(&mut seg.body.results, &is_stored);
        }
        self.builder.append(stmt);
    }

    /// Emits a scan, with `maps` added to what it does after each partial fold.
    fn scan(&mut self, scan: usize, maps: &[usize]) {
        let old = self.seg(scan);
        let body = self.kernel_body(1, |emitter, point| emitter.evaluate(scan, point));
        let mut kind = old.kind.clone();
        let SegKind::Scan { monoid, after, outputs, .. } = &mut kind else { panic!("the kernel is a scan") };
        let Body { params, stmts, results } = mem::take(after);
        outputs.extend(maps.iter().flat_map(|&map| self.seg(map).elements.clone()));
        self.replaced.apply_to_types(&mut self.builder.vars, &params);
        let extended = self.scoped(|emitter| {
            emitter.run(Frame::of(stmts));
            let (point, mut results) = (vec![params[0].into()], emitter.resolve(&results));
            // The totals are not known yet, and no map here reads them.
            emitter.learn((scan, point.clone()), [monoid.neutral.clone(), results.clone()].concat());
            results.extend(maps.iter().flat_map(|&map| emitter.evaluate(map, &point)));
            results
        });

        let seg =
            SegOp { space: old.space.clone(), elements: old.elements.clone(), body: Body::default(), kind };
        let mut stmt = self.rewritten(seg, &[&[scan], maps].concat());
        let Op::Seg(SegOp { body: before, kind: SegKind::Scan { after, .. }, .. }) = &mut stmt.op else {
            unreachable!("the operation is unchanged")
        };
        (*before, *after) = (body, Body { params, ..extended });
        self.builder.append(stmt);
    }

    /// The statement that gives the results of `members` by `seg`, with its reads replaced.
    fn rewritten(&mut self, seg: SegOp, members: &[usize]) -> Stmt {
        let results = members.iter().flat_map(|&member| &self.stmts[member].results).copied().collect();
        let mut stmt = Stmt { results, op: Op::Seg(seg), span: self.stmts[members[0]].span };
        self.rewrite(&mut stmt);
        stmt
    }

    fn kernel_body(&mut self, axes: usize, fill: impl FnOnce(&mut Self, &[Atom]) -> Vec<Atom>) -> Body {
        self.scoped(|emitter| {
            let point = emitter.builder.index_params(axes);
            fill(emitter, &point)
        })
    }

    /// Builds a nested body, and forgets the evaluations in it.
    fn scoped(&mut self, fill: impl FnOnce(&mut Self) -> Vec<Atom>) -> Body {
        let outer = self.learnt.len();
        self.builder.enter();
        let results = fill(self);
        self.learnt.drain(outer..).for_each(|point| _ = self.known.remove(&point));
        self.builder.exit(results)
    }

    fn learn(&mut self, point: Point, results: Vec<Atom>) {
        self.learnt.push(point.clone());
        self.known.insert(point, results);
    }

    /// The results of the body of `stmt` at `indices`.
    fn evaluate(&mut self, stmt: usize, indices: &[Atom]) -> Vec<Atom> {
        let point = (stmt, indices.to_vec());
        self.run(Frame { aligned: vec![point.clone()], ..Frame::of(Vec::new()) });
        self.known[&point].clone()
    }

    fn run(&mut self, frame: Frame) {
        let mut stack = vec![frame];
        while let Some(frame) = stack.last_mut() {
            let needed = frame.aligned.pop().or_else(|| self.missing(frame.stmts.as_slice().first()?));
            if let Some(point) = needed {
                if !self.known.contains_key(&point) {
                    stack.push(self.instantiate(point));
                }
            } else if let Some(stmt) = frame.stmts.next() {
                self.stmt(stmt);
            } else if let Some(Frame { gives: Some((point, results)), .. }) = stack.pop() {
                self.learn(point, self.resolve(&results));
            }
        }
    }

    /// The producer of `array`, and as many of `indices` as its space has axes.
    fn point(&self, array: VarId, indices: &[Atom]) -> Option<Point> {
        let producer = self.summaries.definer(array)?;
        let axes = self.summaries[producer].space.len();
        Some((producer, self.resolve(&indices[..axes.min(indices.len())])))
    }

    /// The evaluation that must come before `stmt`, if it reads an element of an inlined producer.
    fn missing(&self, stmt: &Stmt) -> Option<Point> {
        let Op::Index { array, indices } = &stmt.op else { return None };
        let point = self.point(*array, indices)?;
        let is_element = point.1.len() == self.summaries[point.0].space.len();
        (self.plan[point.0].is_inlined() && is_element && !self.known.contains_key(&point)).then_some(point)
    }

    /// A copy of a producer's or a kernel's body at a point.
    fn instantiate(&mut self, point: Point) -> Frame {
        let (stmt, indices) = &point;
        self.builder.enter();
        let results = match &self.stmts[*stmt].op {
            Op::Reshape { array, shape } => {
                self.builder.span = self.stmts[*stmt].span;
                let (from, to) = (self.resolve(shape), self.resolve(&self.builder.vars[*array].shape));
                let source = unravel(self.builder, indices, &from, &to);
                if source.len() > 1 && source.last() != indices.last() {
                    self.unravelled.insert(source.clone(), point.clone());
                }
                vec![self.builder.index(*array, &source)]
            }
            _ => self.builder.inline(&self.seg(*stmt).body, indices),
        };
        let Body { stmts, results, .. } = self.builder.exit(results);
        let reads = self.summaries[*stmt].reads.iter().rev();
        let inlined = reads.filter(|read| read.aligned && self.plan[read.producer].is_inlined());
        let aligned = inlined.map(|read| (read.producer, indices.clone())).collect();
        Frame { aligned, stmts: stmts.into_iter(), gives: Some((point, results)) }
    }

    fn stmt(&mut self, mut stmt: Stmt) {
        self.builder.span = stmt.span;
        // Looking the producer up comes first: a replaced row may be an array that is stored.
        if let Op::Index { array, indices } = &stmt.op
            && let Some(value) = self.read(*array, indices)
        {
            return self.replace(stmt.results[0], value);
        }
        self.rewrite(&mut stmt);
        if let Op::Index { array, indices } = &mut stmt.op {
            self.read_flat(array, indices);
        }
        self.builder.append(stmt);
    }

    /// Replaces the reads in the operands, the types and the nested bodies of `stmt`.
    fn rewrite(&mut self, stmt: &mut Stmt) {
        let mut bodies = Vec::new();
        stmt.op.for_each_body_mut(|body| bodies.push(mem::take(body)));
        self.replaced.apply(&mut self.builder.vars, stmt);
        let mut bodies = bodies.into_iter();
        stmt.op.for_each_body_mut(|body| {
            let Body { params, stmts, results } = bodies.next().expect("the bodies are the same as before");
            self.replaced.apply_to_types(&mut self.builder.vars, &params);
            let new = self.scoped(|emitter| {
                emitter.run(Frame::of(stmts));
                emitter.resolve(&results)
            });
            *body = Body { params, ..new };
        });
    }

    /// The value of a read that needs no load from `array`.
    fn read(&mut self, array: VarId, indices: &[Atom]) -> Option<Atom> {
        let point = self.point(array, indices)?;
        let slot = self.stmts[point.0].results.iter().position(|&result| result == array)?;
        if let Some(results) = self.known.get(&point) {
            let (element, inner) = (results[slot], self.resolve(&indices[point.1.len()..]));
            return Some(match element {
                Atom::Var(row) if !inner.is_empty() => self.builder.index(row, &inner),
                _ => element,
            });
        }
        self.plan[point.0].is_inlined().then(|| self.row(point, slot))
    }

    /// Stores the part of an inlined producer's result that has the given outer indices.
    fn row(&mut self, (producer, outer): Point, slot: usize) -> Atom {
        let span = self.builder.span;
        let axes = &self.summaries[producer].space;
        let space = self.resolve(&axes[outer.len()..]);
        let mut element = self.builder.vars[self.stmts[producer].results[slot]].element(axes.len());
        element.shape = self.resolve(&element.shape);
        let body = self.kernel_body(space.len(), |emitter, inner| {
            vec![emitter.evaluate(producer, &[&outer, inner].concat())[slot]]
        });
        self.builder.span = span;
        self.builder
            .value(Op::Seg(SegOp {
                space,
                elements: vec![element],
                body,
                kind: SegKind::Map(Schedule::Thread),
            }))
            .into()
    }

    /// Uses `value` for `read` from here on. A row takes on the sizes that `read` has by name.
    fn replace(&mut self, read: VarId, mut value: Atom) {
        let shape = self.resolve(&self.builder.vars[read].shape);
        if let Atom::Var(array) = value
            && self.builder.vars[array].shape != shape
        {
            value = self.builder.value(Op::Reshape { array, shape }).into();
        }
        self.replaced.bind(&self.builder.vars, read, value);
    }

    /// Turns a load at unravelled indices into a load from a reshape, at the indices that they came
    /// from. So the elementwise maps beneath a reshape divide nothing and read with unit stride.
    fn read_flat(&mut self, array: &mut VarId, indices: &mut Vec<Atom>) {
        if !self.outer_arrays.contains(array) {
            return;
        }
        while let Some((reshape, point)) = self.unravelled.get(indices)
            && let Op::Reshape { array: operand, shape } = &self.stmts[*reshape].op
            && self.builder.vars[*array].shape == self.resolve(&self.builder.vars[*operand].shape)
        {
            let stmt = self.builder.stmt(Op::Reshape { array: *array, shape: self.resolve(shape) });
            (*array, *indices) = (stmt.results[0], point.clone());
            self.builder.open_bodies()[self.top].stmts.push(stmt);
        }
    }
}

/// For each result of a map or a reduction, whether it is stored and not folded.
fn stored(seg: &SegOp) -> impl Iterator<Item = bool> {
    let folded: usize = seg.kind.monoids().iter().map(|monoid| monoid.neutral.len()).sum();
    (0..seg.elements.len()).map(move |result| result >= folded)
}

/// Puts the marked items after the others, each in their order.
fn move_last<T>(items: &mut Vec<T>, marks: &[bool]) {
    let mut marks = marks.iter();
    let marked: Vec<_> = items.extract_if(.., |_| marks.next() == Some(&true)).collect();
    items.extend(marked);
}

/// The indices in the shape `to` of the element that has `indices` in the shape `from`. The element
/// exists, so no extent is zero.
fn unravel(builder: &mut Builder, indices: &[Atom], from: &[Atom], to: &[Atom]) -> Vec<Atom> {
    let common = from.iter().zip(to).take(from.len().min(to.len()) - 1).take_while(|(a, b)| a == b).count();
    let mut flat = indices[common];
    for (&index, &extent) in indices.iter().zip(from).skip(common + 1) {
        let scaled = builder.scalar(ScalarOp::Mul, [flat, extent]);
        flat = builder.scalar(ScalarOp::Add, [scaled, index]);
    }
    let mut unravelled = indices[..common].to_vec();
    for &extent in to[common + 1..].iter().rev() {
        unravelled.insert(common, builder.scalar(ScalarOp::Rem, [flat, extent]));
        flat = builder.scalar(ScalarOp::Div, [flat, extent]);
    }
    unravelled.insert(common, flat);
    unravelled
}
