//! Scalars and arrays. Arrays are read without recursion, so their rank has no limit.

use super::Parsed;
use super::tokens::{Class, Token, Tokens};
use crate::text::literal;
use crate::{ArrayValue, Prim, Scalar, Value};

impl Token<'_> {
    pub(super) fn is_literal(&self) -> bool {
        self.class == Class::Number || (self.class == Class::Word && literal::is_word(self.text))
    }

    pub(super) fn scalar(&self, expected: Option<Prim>) -> Parsed<Scalar> {
        literal::read(self.text, expected).map_err(|prim| self.is_not(&format!("a value of type {prim}")))
    }
}

impl Tokens<'_> {
    pub(super) fn prim(&mut self) -> Parsed<Prim> {
        self.one_of(Prim::ALL, |prim| prim.name())
    }

    pub(super) fn value(&mut self, prim: Prim, rank: usize) -> Parsed<Value> {
        match rank {
            0 => self.take().scalar(Some(prim)).map(Value::Scalar),
            _ => self.array(prim, Some(rank)).map(Value::Array),
        }
    }

    /// Without a `rank`, an array has the one that its first element lies at.
    pub(super) fn array(&mut self, prim: Prim, rank: Option<usize>) -> Parsed<ArrayValue> {
        if self.at("empty") {
            return self.empty(prim, rank);
        }
        let rank = rank.unwrap_or_else(|| self.rest().take_while(|token| token.text == "[").count().max(1));
        let mut elements = Vec::new();
        // The length of the first list that ended at each depth.
        let mut shape: Vec<Option<usize>> = Vec::new();
        // The number of items so far in each list that is open.
        let mut open: Vec<usize> = Vec::new();
        loop {
            if let Some(count) = open.last_mut() {
                *count += 1;
            }
            let mut wants_item = open.len() < rank;
            if wants_item {
                self.expect("[")?;
                open.push(0);
                shape.resize(shape.len().max(open.len()), None);
            } else {
                elements.push(self.take().scalar(Some(prim))?);
            }
            while !(wants_item || self.eat(",")) || self.at("]") {
                let end = self.take();
                if end.text != "]" {
                    return Err(end.is_not("`,` or `]`"));
                }
                let len = open.pop().expect("a list is open");
                let first = *shape[open.len()].get_or_insert(len);
                if len != first {
                    return Err(
                        end.error(format!("expected a row of length {first}, found one of length {len}"))
                    );
                }
                if open.is_empty() {
                    let shape = (0..rank).map(|axis| shape.get(axis).copied().flatten().unwrap_or(0));
                    return Ok(ArrayValue::new(prim, shape.collect(), elements));
                }
                wants_item = false;
            }
        }
    }

    /// `empty[0][3]`, a shape that nested lists cannot show.
    fn empty(&mut self, prim: Prim, rank: Option<usize>) -> Parsed<ArrayValue> {
        let start = self.take();
        let mut shape: Vec<usize> = Vec::new();
        while self.eat("[") {
            shape.push(self.natural("a size")?);
            self.expect("]")?;
        }
        match rank {
            _ if !shape.contains(&0) => {
                Err(start.error("expected a size of 0 in the shape of an empty array".into()))
            }
            Some(rank) if rank != shape.len() => {
                Err(start
                    .error(format!("expected an array of rank {rank}, found one of rank {}", shape.len())))
            }
            _ => Ok(ArrayValue::new(prim, shape, [])),
        }
    }
}
