//! What each operation needs of its operands and of its bodies' parameters and results. An
//! operation that passes is one that [`result_types`](crate::typing::result_types) can type.

use std::fmt;

use super::Rule;
use super::error::{Verdict, Violation, broken, require, same_count};
use crate::{
    Atom, Body, Check, Conflict, Function, Map, Monoid, Op, Prim, Scatter, SegKind, SegOp, Type, VarId, Vars,
};

/// A type without its sizes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kind {
    pub(super) prim: Prim,
    pub(super) rank: usize,
}

impl Kind {
    pub(super) const SIZE: Self = Self { prim: Prim::I64, rank: 0 };
    const TEST: Self = Self { prim: Prim::Bool, rank: 0 };

    fn stacked(self) -> Self {
        Self { rank: self.rank + 1, ..self }
    }
}

impl From<&Type> for Kind {
    fn from(ty: &Type) -> Self {
        Self { prim: ty.prim, rank: ty.rank() }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", "[]".repeat(self.rank), self.prim)
    }
}

/// Checks one operation, without entering its bodies. Every variable must be in `vars`.
pub(crate) struct Operands<'p> {
    pub(crate) vars: &'p Vars,
    /// The functions that may be called.
    pub(crate) callees: &'p [Function],
    /// Whether Note [Sizes in types are true] applies.
    pub(crate) exact_sizes: bool,
}

impl Operands<'_> {
    pub(crate) fn check(&self, op: &Op) -> Verdict {
        match op {
            &Op::Scalar(op, ref operands) => {
                same_count("operands", operands.len(), op.arity())?;
                self.scalars(operands)?;
                let prims: Vec<_> = operands.iter().map(|&operand| self.vars.prim(operand)).collect();
                require(op.result(&prims).is_some(), Rule::OperandType, move |_| {
                    let prims: Vec<_> = prims.iter().map(|prim| prim.name()).collect();
                    format!("`{}` does not take ({})", op.name(), prims.join(", "))
                })
            }
            Op::Constant(array) => {
                let fits = array.shape().iter().all(|&size| i64::try_from(size).is_ok());
                require(fits, Rule::OperandType, |_| "a size of the constant is not an i64".into())
            }
            Op::Unspecified(Type { shape, .. }) => self.shape(shape),
            Op::Index { array, indices } => self.indexed(*array, indices).map(drop),
            Op::Reshape { array, shape } => self.element(*array, 1).and_then(|_| self.shape(shape)),
            Op::Update { array, indices, value } => self.is(*value, self.indexed(*array, indices)?),
            Op::UpdateSlice { array, start, value } => {
                self.indexed(*array, start)?;
                self.is(*value, self.kind(*array))
            }
            Op::Map(Map { space, elements, body }) => self.map(space, elements, body),
            Op::Reduce { inputs, monoid } | Op::Scan { inputs, monoid, kind: _ } => {
                self.monoid(monoid, &self.elements(inputs, 1)?)
            }
            Op::ReduceSegments { inputs, offsets, count, monoid } => {
                self.segments(*offsets, *count)?;
                self.monoid(monoid, &self.elements(inputs, 1)?)
            }
            Op::Filter { keep, inputs } => {
                self.is(*keep, Kind::TEST.stacked())?;
                self.elements(inputs, 1).map(drop)
            }
            Op::Scatter { target, indices, values } => {
                let written: Vec<_> = self.target(target)?.into_iter().map(Kind::stacked).collect();
                self.are("index arrays", indices, &vec![Kind::SIZE.stacked(); target.depth])?;
                self.are("value arrays", values, &written)
            }
            Op::Seg(seg) => self.seg(seg),
            Op::If { test, yes, no } => {
                self.is(*test, Kind::TEST)?;
                let results = self.kinds(&yes.results);
                [yes, no].into_iter().try_for_each(|branch| self.body(branch, &[], &results))
            }
            Op::For { count, init, step } => {
                self.is(*count, Kind::SIZE)?;
                let state = self.kinds(init);
                self.body(step, &[&[Kind::SIZE], &state[..]].concat(), &state)?;
                self.state(&step.params[1..], init, step)
            }
            Op::While { init, test, step } => {
                let state = self.kinds(init);
                self.body(test, &state, &[Kind::TEST])?;
                self.body(step, &state, &state)?;
                self.state(&test.params, init, step)?;
                self.state(&step.params, init, step)
            }
            Op::Call { function, args } => match self.callees.get(function.0) {
                Some(callee) => self.are("arguments", args, &self.kinds(&callee.body.params)),
                None => broken(Rule::CallOrder, |_| "the callee is not an earlier function".into()),
            },
            Op::Check(Check { holds, fault: _, values }) => {
                self.is(*holds, Kind::TEST)?;
                self.scalars(values)
            }
            Op::CmpSizeLe { threshold: _, value } => self.is(*value, Kind::SIZE),
            Op::Print { .. } => Ok(()),
            Op::Copy(array) | Op::Lend(array) | Op::Own(array) | Op::Adopt(array) | Op::Free(array) => {
                self.element(*array, 1).map(drop)
            }
        }
    }

    fn seg(&self, SegOp { space, elements, body, kind }: &SegOp) -> Verdict {
        self.map(space, elements, body)?;
        if !matches!(kind, SegKind::Map(_) | SegKind::Hist(_)) {
            same_count("axes", space.len(), 1)?;
        }
        let given: Vec<_> = elements.iter().map(Kind::from).collect();
        let mut rest = &given[..];
        let mut fold = |monoid: &Monoid| {
            let folded = rest.split_off(..monoid.neutral.len().min(rest.len())).unwrap_or_default();
            self.monoid(monoid, folded)
        };
        match kind {
            SegKind::Map(_) => Ok(()),
            SegKind::Red(monoids) => monoids.iter().try_for_each(fold),
            SegKind::RedSegments { offsets, count, monoid } => {
                self.segments(*offsets, *count)?;
                self.monoid(monoid, &given)
            }
            SegKind::Scan { monoid, kind: _, after, outputs } => {
                fold(monoid)?;
                self.body(after, &[&[Kind::SIZE], &given[..]].concat(), &self.stated(outputs)?)
            }
            SegKind::Filter => {
                at_least_one("result of the body", given.len())?;
                self.is(body.results[0], Kind::TEST)
            }
            SegKind::Hist(target) => {
                let written = self.target(target)?;
                self.are(
                    "results of the body",
                    &body.results,
                    &[vec![Kind::SIZE; target.depth], written].concat(),
                )
            }
        }
    }

    fn map(&self, space: &[Atom], elements: &[Type], body: &Body) -> Verdict {
        self.shape(space)?;
        self.body(body, &vec![Kind::SIZE; space.len()], &self.stated(elements)?)
    }

    /// The kinds of types that an operation states for the results of a body.
    fn stated(&self, types: &[Type]) -> Result<Vec<Kind>, Violation> {
        types.iter().try_for_each(|ty| self.sizes(&ty.shape))?;
        Ok(types.iter().map(Kind::from).collect())
    }

    fn monoid(&self, Monoid { neutral, combine, commutative: _ }: &Monoid, element: &[Kind]) -> Verdict {
        at_least_one("part of the neutral element", neutral.len())?;
        self.are("parts of the neutral element", neutral, element)?;
        self.body(combine, &element.repeat(2), element)?;
        let mut params = combine.params.iter().zip(neutral.iter().cycle());
        params.try_for_each(|(&param, &part)| {
            self.keeps_sizes(param, part, self.vars.shape(param).iter().copied().map(Some))
        })
    }

    fn segments(&self, offsets: VarId, count: Atom) -> Verdict {
        self.is(count, Kind::SIZE)?;
        let found = self.kind(offsets);
        require(found.prim.is_int() && found.rank == 1, Rule::OperandType, move |names| {
            format!("{} is {found}, not a vector of integers", names.atom(offsets))
        })
    }

    /// Gives the kind of what is written to each destination.
    fn target(&self, Scatter { dests, depth, conflict }: &Scatter) -> Result<Vec<Kind>, Violation> {
        at_least_one("destination", dests.len())?;
        at_least_one("indexed dimension", *depth)?;
        let written = self.elements(dests, *depth)?;
        if let Conflict::Combine(monoid) = conflict {
            self.monoid(monoid, &written)?;
        }
        Ok(written)
    }

    /// Nothing tests a loop's state at run time, so a size that it does not bind must never change.
    fn state(&self, params: &[VarId], init: &[Atom], step: &Body) -> Verdict {
        let mut sources = params.iter().zip(init).chain(params.iter().zip(&step.results));
        sources
            .try_for_each(|(&param, &source)| self.keeps_sizes(param, source, self.vars.given_shape(param)))
    }

    /// Requires that `source` has each of the sizes that `param` is taken to have.
    fn keeps_sizes(
        &self,
        param: VarId,
        source: Atom,
        sizes: impl IntoIterator<Item = Option<Atom>>,
    ) -> Verdict {
        let mut pairs = sizes.into_iter().zip(self.vars.shape(source));
        if !self.exact_sizes || pairs.all(|(size, &found)| size.is_none_or(|size| size == found)) {
            return Ok(());
        }
        let (expected, found) = (self.vars[param].clone(), self.vars.type_of(source));
        broken(Rule::Sizes, move |names| {
            let (param, source) = (names.atom(param), names.atom(source));
            format!(
                "{param} is {}, but it receives {source}, which is {}",
                names.ty(&expected),
                names.ty(&found)
            )
        })
    }

    fn body(&self, body: &Body, params: &[Kind], results: &[Kind]) -> Verdict {
        self.are("parameters of the body", &body.params, params)?;
        self.are("results of the body", &body.results, results)
    }

    fn indexed(&self, array: VarId, indices: &[Atom]) -> Result<Kind, Violation> {
        at_least_one("index", indices.len())?;
        self.sizes(indices)?;
        self.element(array, indices.len())
    }

    fn elements(&self, arrays: &[VarId], depth: usize) -> Result<Vec<Kind>, Violation> {
        arrays.iter().map(|&array| self.element(array, depth)).collect()
    }

    fn element(&self, array: VarId, depth: usize) -> Result<Kind, Violation> {
        let found = self.kind(array);
        require(depth <= found.rank, Rule::OperandType, move |names| {
            format!("{} is {found}, not an array of rank {depth} or more", names.atom(array))
        })?;
        Ok(Kind { rank: found.rank - depth, ..found })
    }

    fn shape(&self, sizes: &[Atom]) -> Verdict {
        at_least_one("axis", sizes.len())?;
        self.sizes(sizes)
    }

    fn sizes(&self, atoms: &[Atom]) -> Verdict {
        atoms.iter().try_for_each(|&atom| self.is(atom, Kind::SIZE))
    }

    fn scalars(&self, atoms: &[Atom]) -> Verdict {
        atoms.iter().try_for_each(|&atom| self.is(atom, Kind { rank: 0, ..self.kind(atom) }))
    }

    fn are(&self, what: &'static str, atoms: &[impl Into<Atom> + Copy], expected: &[Kind]) -> Verdict {
        same_count(what, atoms.len(), expected.len())?;
        atoms.iter().zip(expected).try_for_each(|(&atom, &kind)| self.is(atom, kind))
    }

    pub(super) fn is(&self, atom: impl Into<Atom>, expected: Kind) -> Verdict {
        let atom = atom.into();
        let found = self.kind(atom);
        require(found == expected, Rule::OperandType, move |names| {
            format!("{} is {found}, not {expected}", names.atom(atom))
        })
    }

    fn kinds(&self, atoms: &[impl Into<Atom> + Copy]) -> Vec<Kind> {
        atoms.iter().map(|&atom| self.kind(atom)).collect()
    }

    fn kind(&self, atom: impl Into<Atom>) -> Kind {
        let atom = atom.into();
        Kind { prim: self.vars.prim(atom), rank: self.vars.shape(atom).len() }
    }
}

fn at_least_one(what: &'static str, count: usize) -> Verdict {
    require(count > 0, Rule::Arity, move |_| format!("there must be at least one {what}"))
}
