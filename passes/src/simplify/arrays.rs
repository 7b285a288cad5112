//! Reads and reshapes, which look through the operation that made their array.

use kenaz_ir::ScalarOp::{Add, Mul};
use kenaz_ir::{ArrayValue, Atom, Op, SegKind, SegOp, Stmt, VarId};

use super::walk::Simplifier;

/// How an array was made.
#[derive(Clone)]
pub(super) enum Origin {
    Constant(ArrayValue),
    Row { array: VarId, indices: Vec<Atom> },
    Reshape(VarId),
    Update { indices: Vec<Atom>, value: Atom },
}

impl Simplifier {
    /// Notes what a new statement says about its results.
    pub(super) fn learn_from(&mut self, Stmt { results, op, .. }: &Stmt) {
        let origin = match op {
            Op::Constant(value) => Origin::Constant(value.clone()),
            Op::Index { array, indices } if self.builder.vars[results[0]].is_array() => {
                Origin::Row { array: *array, indices: indices.clone() }
            }
            Op::Reshape { array, .. } => Origin::Reshape(*array),
            Op::Update { indices, value, .. } => Origin::Update { indices: indices.clone(), value: *value },
            Op::Filter { keep, .. } => return self.learn_count(results[0], self.shape(*keep)[0]),
            Op::Seg(SegOp { space, kind: SegKind::Filter, .. }) => {
                return self.learn_count(results[0], space[0]);
            }
            _ => return,
        };
        self.origins.insert(results[0], origin);
    }

    fn learn_count(&mut self, kept: VarId, len: Atom) {
        self.facts.assume_le(Atom::size(0), kept.into(), 0);
        self.facts.assume_le(kept.into(), len, 0);
    }

    pub(super) fn index(&mut self, mut array: VarId, mut indices: Vec<Atom>) -> Atom {
        loop {
            (array, indices) = match self.origins.get(&array) {
                Some(Origin::Row { array, indices: outer }) => {
                    (*array, outer.iter().chain(&indices).map(|&index| self.facts.canonical(index)).collect())
                }
                Some(&Origin::Reshape(source)) => match self.in_source(source, array, &indices) {
                    Some(indices) => (source, indices),
                    None => break,
                },
                // A read of another element stays behind the update, which can then be in place.
                Some(Origin::Update { indices: written, value }) => {
                    match indices.strip_prefix(&written[..]) {
                        Some([]) => return self.facts.canonical(*value),
                        Some(inner) => (value.as_var().expect("a row is a variable"), inner.to_vec()),
                        None => break,
                    }
                }
                Some(Origin::Constant(value)) => match element(value, &indices) {
                    Some(element) => return element,
                    None => break,
                },
                None => break,
            };
        }
        self.emit(Op::Index { array, indices })[0]
    }

    /// The indices in `source` of an element of its reshape, if they take no division: that is, if
    /// the reshape splits one axis and keeps the others.
    fn in_source(&mut self, source: VarId, reshaped: VarId, indices: &[Atom]) -> Option<Vec<Atom>> {
        let (from, to) = (self.shape(source), self.shape(reshaped));
        if indices.len() != to.len() || from.len() > to.len() {
            return None;
        }
        let first = from.iter().zip(&to).take(from.len() - 1).take_while(|(a, b)| a == b).count();
        let end = first + 1 + to.len() - from.len();
        if from[first + 1..] != to[end..] {
            return None;
        }
        let flat = (first + 1..end).fold(indices[first], |outer, axis| {
            let start = self.scalar(Mul, &[outer, to[axis]]);
            self.scalar(Add, &[start, indices[axis]])
        });
        Some([&indices[..first], &[flat], &indices[end..]].concat())
    }

    pub(super) fn reshape(&mut self, array: VarId, shape: Vec<Atom>) -> VarId {
        if let (&[rows, width], &[whole]) | (&[whole], &[rows, width]) = (&self.shape(array)[..], &shape[..])
        {
            self.facts.assume_product(rows, width, whole);
        }
        let array = match self.origins.get(&array) {
            Some(&Origin::Reshape(source)) => source,
            _ => array,
        };
        if self.shape(array) == shape {
            return array;
        }
        self.emit(Op::Reshape { array, shape })[0].as_var().expect("an array is a variable")
    }
}

/// An index may be out of range in code that follows a failing check.
fn element(value: &ArrayValue, indices: &[Atom]) -> Option<Atom> {
    let position = indices.iter().zip(value.shape()).try_fold(0_usize, |outer, (index, &extent)| {
        let index = usize::try_from(index.as_int()?).ok().filter(|&index| index < extent)?;
        outer.checked_mul(extent)?.checked_add(index)
    })?;
    (indices.len() == value.shape().len()).then(|| value.get(position).into())
}
