//! The operations. Each that nests a body has a function of its own, which keeps the frames that
//! recursion stacks up small.

use super::tokens::Token;
use super::{Parsed, Parser};
use crate::text::keywords::{direction_word, inclusion_word};
use crate::{
    Atom, Body, Check, Conflict, Direction, Fault, Inclusion, Map, Monoid, Op, Prim, ScalarOp, ScanKind,
    Scatter, Schedule, SegKind, SegOp, Threshold, Type, VarId,
};

const INDEX: Type = Type::scalar(Prim::I64);

impl Parser<'_> {
    pub(super) fn op(&mut self, starts_statement: bool) -> Parsed<Op> {
        let name = self.tokens.take();
        match name.text {
            "map" => self.map().map(Op::Map),
            "reduce" => self.reduce(),
            "reduce_segments" => self.reduce_segments(),
            "scan" => self.scan(),
            "scatter" => self.scatter(),
            "seg_map" => self.seg_map(),
            "seg_filter" => self.seg(|_, _| Ok(SegKind::Filter)),
            "seg_red" => self.seg(Self::seg_red),
            "seg_red_segments" => self.seg(Self::seg_red_segments),
            "seg_scan" => self.seg(Self::seg_scan),
            "seg_hist" => self.seg(|parser, _| parser.target(1).map(SegKind::Hist)),
            "if" => self.branch(),
            "for" => self.for_loop(),
            "while" => self.while_loop(),
            _ => self.flat(name, starts_statement),
        }
    }

    /// An operation with no body.
    fn flat(&mut self, name: Token, starts_statement: bool) -> Parsed<Op> {
        Ok(match name.text {
            "constant" => {
                let prim = self.type_argument()?;
                Op::Constant(self.tokens.array(prim, None)?)
            }
            "unspecified" => Op::Unspecified(self.ty()?),
            "index" => Op::Index { array: self.variable()?, indices: self.indices()? },
            "reshape" => Op::Reshape { array: self.variable()?, shape: self.after("to")?.indices()? },
            "update" => Op::Update {
                array: self.variable()?,
                indices: self.indices()?,
                value: self.after("with")?.atom()?,
            },
            "update_slice" => Op::UpdateSlice {
                array: self.variable()?,
                start: self.indices()?,
                value: self.after("with")?.variable()?,
            },
            "filter" => Op::Filter { inputs: self.arrays()?, keep: self.after("keep")?.variable()? },
            "call" => {
                let callee = self.tokens.peek();
                let name = self.function_name()?;
                let function =
                    *self.function_ids.get(&name).ok_or_else(|| callee.is_not("an earlier function"))?;
                Op::Call { function, args: self.atoms()? }
            }
            "check" => Op::Check(Check {
                holds: self.atom()?,
                fault: self.after("else")?.fault()?,
                values: self.shown()?,
            }),
            "cmp_size_le" => {
                let name = self.function_name()?;
                let default = self.after("default")?.tokens.natural("a size")?;
                Op::CmpSizeLe { threshold: Threshold { name, default }, value: self.atom()? }
            }
            "print" => Op::Print { template: self.tokens.string()?, values: self.shown()? },
            "copy" => Op::Copy(self.variable()?),
            "lend" => Op::Lend(self.variable()?),
            "own" => Op::Own(self.variable()?),
            "adopt" => Op::Adopt(self.variable()?),
            "free" => Op::Free(self.variable()?),
            "cast" => Op::Scalar(ScalarOp::Cast(self.type_argument()?), self.atoms()?),
            "bitcast" => Op::Scalar(ScalarOp::Bitcast(self.type_argument()?), self.atoms()?),
            word => {
                let expected = if starts_statement { "a statement, `yield` or `}`" } else { "an operation" };
                let op = ScalarOp::all().find(|op| op.name() == word).ok_or_else(|| name.is_not(expected))?;
                Op::Scalar(op, self.atoms()?)
            }
        })
    }

    fn fault(&mut self) -> Parsed<Fault> {
        let faults = [Fault::BUILT_IN, &[Fault::Assertion(String::new())]].concat();
        match self.tokens.one_of(&faults, Fault::name)? {
            Fault::Assertion(_) => self.tokens.string().map(Fault::Assertion),
            fault => Ok(fault),
        }
    }

    fn map(&mut self) -> Parsed<Map> {
        let (start, space) = (self.tokens.peek(), self.indices()?);
        let (elements, body) = self.typed_lambda(&vec![INDEX; space.len()])?;
        // Each result's type will repeat the space.
        if !elements.is_empty() {
            self.scope.blame(start, self.scope.limits.check_rank(space.len()))?;
        }
        Ok(Map { space, elements, body })
    }

    fn reduce(&mut self) -> Parsed<Op> {
        Ok(Op::Reduce { inputs: self.arrays()?, monoid: self.monoid()? })
    }

    fn reduce_segments(&mut self) -> Parsed<Op> {
        let (inputs, (offsets, count)) = (self.arrays()?, self.segments()?);
        Ok(Op::ReduceSegments { inputs, offsets, count, monoid: self.monoid()? })
    }

    fn scan(&mut self) -> Parsed<Op> {
        Ok(Op::Scan { inputs: self.arrays()?, kind: self.scan_kind()?, monoid: self.monoid()? })
    }

    fn scatter(&mut self) -> Parsed<Op> {
        let (values, indices) = (self.arrays()?, self.after("at")?.arrays()?);
        Ok(Op::Scatter { target: self.target(indices.len())?, indices, values })
    }

    /// `kind` reads what follows the body, given the types of the body's results.
    fn seg(&mut self, kind: fn(&mut Self, &[Type]) -> Parsed<SegKind>) -> Parsed<Op> {
        let Map { space, elements, body } = self.map()?;
        kind(self, &elements).map(|kind| Op::Seg(SegOp { space, elements, body, kind }))
    }

    fn seg_map(&mut self) -> Parsed<Op> {
        let schedule = Schedule::ALL.iter().copied().find(|schedule| self.tokens.eat(schedule.name()));
        let Map { space, elements, body } = self.map()?;
        Ok(Op::Seg(SegOp { space, elements, body, kind: SegKind::Map(schedule.unwrap_or_default()) }))
    }

    fn seg_red(&mut self, _: &[Type]) -> Parsed<SegKind> {
        let mut monoids = Vec::new();
        while self.tokens.at("from") {
            monoids.push(self.monoid()?);
        }
        Ok(SegKind::Red(monoids))
    }

    fn seg_red_segments(&mut self, _: &[Type]) -> Parsed<SegKind> {
        let (offsets, count) = self.segments()?;
        Ok(SegKind::RedSegments { offsets, count, monoid: self.monoid()? })
    }

    fn seg_scan(&mut self, elements: &[Type]) -> Parsed<SegKind> {
        let (kind, monoid) = (self.scan_kind()?, self.monoid()?);
        let (outputs, after) = self.after("after")?.typed_lambda(&[&[INDEX], elements].concat())?;
        Ok(SegKind::Scan { monoid, kind, after, outputs })
    }

    fn branch(&mut self) -> Parsed<Op> {
        Ok(Op::If { test: self.atom()?, yes: self.lambda(&[])?, no: self.after("else")?.lambda(&[])? })
    }

    fn for_loop(&mut self) -> Parsed<Op> {
        let (count, (init, state)) = (self.atom()?, self.start()?);
        Ok(Op::For { count, init, step: self.lambda(&[vec![INDEX], state].concat())? })
    }

    fn while_loop(&mut self) -> Parsed<Op> {
        let (init, state) = self.start()?;
        Ok(Op::While { init, test: self.lambda(&state)?, step: self.after("do")?.lambda(&state)? })
    }

    fn monoid(&mut self) -> Parsed<Monoid> {
        let (neutral, element) = self.start()?;
        let commutative = self.tokens.eat("commutative");
        Ok(Monoid { neutral, commutative, combine: self.lambda(&[&element[..], &element].concat())? })
    }

    /// A loop's first state or a neutral element, and its types.
    fn start(&mut self) -> Parsed<(Vec<Atom>, Vec<Type>)> {
        let atoms = self.after("from")?.atoms()?;
        let types = self.types_of(&atoms);
        Ok((atoms, types))
    }

    fn segments(&mut self) -> Parsed<(VarId, Atom)> {
        Ok((self.after("offsets")?.variable()?, self.after("count")?.atom()?))
    }

    fn scan_kind(&mut self) -> Parsed<ScanKind> {
        let directions = [Direction::FromLeft, Direction::FromRight];
        let inclusions = [Inclusion::Inclusive, Inclusion::Exclusive];
        Ok(ScanKind {
            direction: self.tokens.one_of(&directions, |&direction| direction_word(direction))?,
            inclusion: self.tokens.one_of(&inclusions, |&inclusion| inclusion_word(inclusion))?,
        })
    }

    fn target(&mut self, usual_depth: usize) -> Parsed<Scatter> {
        let dests = self.after("into")?.arrays()?;
        let depth = if self.tokens.eat("depth") { self.tokens.natural("a depth")? } else { usual_depth };
        let conflict = match self.tokens.one_of(&["one_wins", "distinct", "combine"], |&word| word)? {
            "one_wins" => Conflict::OneWins,
            "distinct" => Conflict::Distinct,
            _ => Conflict::Combine(self.monoid()?),
        };
        Ok(Scatter { dests, depth, conflict })
    }

    /// A body and the stated types of its results, which are their own if none are written.
    fn typed_lambda(&mut self, params: &[Type]) -> Parsed<(Vec<Type>, Body)> {
        let stated = if self.tokens.eat("->") { Some(self.list("(", ")", Self::ty)?) } else { None };
        let body = self.lambda(params)?;
        Ok((stated.unwrap_or_else(|| self.types_of(&body.results)), body))
    }

    fn types_of(&self, atoms: &[Atom]) -> Vec<Type> {
        atoms.iter().map(|&atom| self.scope.vars.type_of(atom)).collect()
    }

    fn type_argument(&mut self) -> Parsed<Prim> {
        let prim = self.after("<")?.tokens.prim()?;
        self.tokens.expect(">").map(|()| prim)
    }

    /// The values of a message, which may be left out if there are none.
    fn shown(&mut self) -> Parsed<Vec<Atom>> {
        if self.tokens.at("(") { self.atoms() } else { Ok(Vec::new()) }
    }

    fn atoms(&mut self) -> Parsed<Vec<Atom>> {
        self.list("(", ")", Self::atom)
    }

    fn arrays(&mut self) -> Parsed<Vec<VarId>> {
        self.list("(", ")", Self::variable)
    }

    fn indices(&mut self) -> Parsed<Vec<Atom>> {
        self.list("[", "]", Self::atom)
    }

    fn after(&mut self, keyword: &str) -> Parsed<&mut Self> {
        self.tokens.expect(keyword).map(|()| self)
    }
}
