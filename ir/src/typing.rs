//! The types of an operation's results. The builder gives them out and the verifier compares with
//! them. Operands are taken to be well typed.

use crate::{Atom, Function, Linkage, Map, Op, Prim, SegKind, SegOp, Type, VarId, Vars};

/// The type of a result, before the statement's results have names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ResultType {
    pub(crate) prim: Prim,
    pub(crate) shape: Vec<Size>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Size {
    /// Known outside the statement.
    Given(Atom),
    /// Bound by the result that has it.
    Bound,
    /// The statement's first result.
    FirstResult,
}

impl Size {
    /// The size, given the statement's earlier results, or `None` if its array binds it.
    pub(crate) fn known(self, results: &[VarId]) -> Option<Atom> {
        match self {
            Self::Given(size) => Some(size),
            Self::Bound => None,
            Self::FirstResult => Some(results[0].into()),
        }
    }
}

impl From<Type> for ResultType {
    fn from(ty: Type) -> Self {
        Self { prim: ty.prim, shape: ty.shape.into_iter().map(Size::Given).collect() }
    }
}

impl ResultType {
    fn binding(prim: Prim, shape: impl IntoIterator<Item = Option<Atom>>) -> Self {
        Self { prim, shape: shape.into_iter().map(|size| size.map_or(Size::Bound, Size::Given)).collect() }
    }
}

pub(crate) fn result_types(op: &Op, vars: &Vars, functions: &[Function]) -> Vec<ResultType> {
    let types_of = |atoms: &[Atom]| atoms.iter().map(|&atom| vars.type_of(atom)).collect::<Vec<_>>();
    match op {
        Op::Scalar(op, operands) => {
            let prims: Vec<_> = operands.iter().map(|&operand| vars.prim(operand)).collect();
            let prim = op.result(&prims).unwrap_or_else(|| panic!("`{}` does not take {prims:?}", op.name()));
            given([Type::scalar(prim)])
        }
        Op::Constant(array) => {
            let shape = array.shape().iter().map(|&size| Atom::size(size as i64)).collect();
            given([Type { prim: array.prim(), shape }])
        }
        Op::CmpSizeLe { .. } => given([Type::scalar(Prim::Bool)]),
        Op::Unspecified(ty) => given([ty.clone()]),
        Op::Index { array, indices } => given([vars[*array].element(indices.len())]),
        Op::Reshape { array, shape } => given([Type { prim: vars.prim(*array), shape: shape.clone() }]),
        Op::Update { array, .. }
        | Op::UpdateSlice { array, .. }
        | Op::Copy(array)
        | Op::Lend(array)
        | Op::Own(array)
        | Op::Adopt(array) => given([vars[*array].clone()]),
        Op::Map(Map { space, elements, .. }) => given(arrays(elements, space)),
        Op::Reduce { monoid, .. } => given(types_of(&monoid.neutral)),
        Op::ReduceSegments { count, monoid, .. } => given(arrays(&types_of(&monoid.neutral), &[*count])),
        Op::Scan { inputs, monoid, .. } => {
            let totals = types_of(&monoid.neutral);
            given(totals.iter().cloned().chain(arrays(&totals, &vars[inputs[0]].shape[..1])))
        }
        Op::Filter { inputs, .. } => filtered(inputs.iter().map(|&input| vars[input].element(1))),
        Op::Scatter { target, .. } => given(target.dests.iter().map(|&dest| vars[dest].clone())),
        Op::Seg(SegOp { space, elements, kind, .. }) => match kind {
            SegKind::Map(_) => given(arrays(elements, space)),
            SegKind::Red(monoids) => {
                let (folded, stored) = elements.split_at(monoids.iter().map(|m| m.neutral.len()).sum());
                given(folded.iter().cloned().chain(arrays(stored, space)))
            }
            SegKind::RedSegments { count, .. } => given(arrays(elements, &[*count])),
            SegKind::Scan { monoid, outputs, .. } => {
                given(elements[..monoid.neutral.len()].iter().cloned().chain(arrays(outputs, space)))
            }
            SegKind::Filter => filtered(elements[1..].iter().cloned()),
            SegKind::Hist(target) => given(target.dests.iter().map(|&dest| vars[dest].clone())),
        },
        Op::If { yes, no, .. } => {
            // Names are unique, so a size that both branches mention is bound outside them.
            let join = |(&yes, &no): (&Atom, &Atom)| {
                let sizes = vars.shape(yes).iter().zip(vars.shape(no));
                ResultType::binding(vars.prim(yes), sizes.map(|(a, b)| (a == b).then_some(*a)))
            };
            yes.results.iter().zip(&no.results).map(join).collect()
        }
        Op::For { step, .. } => last_state(vars, &step.params[1..]),
        Op::While { step, .. } => last_state(vars, &step.params),
        Op::Call { function, args } => returned(vars, &functions[function.0], args),
        Op::Check(_) | Op::Print { .. } | Op::Free(_) => Vec::new(),
    }
}

fn given(types: impl IntoIterator<Item = Type>) -> Vec<ResultType> {
    types.into_iter().map(ResultType::from).collect()
}

fn arrays(elements: &[Type], outer: &[Atom]) -> impl Iterator<Item = Type> {
    elements.iter().map(|element| element.array(outer))
}

fn filtered(elements: impl Iterator<Item = Type>) -> Vec<ResultType> {
    let kept = elements.map(ResultType::from).map(|mut array| {
        array.shape.insert(0, Size::FirstResult);
        array
    });
    [Type::scalar(Prim::I64).into()].into_iter().chain(kept).collect()
}

fn last_state(vars: &Vars, state: &[VarId]) -> Vec<ResultType> {
    state.iter().map(|&param| ResultType::binding(vars.prim(param), vars.given_shape(param))).collect()
}

/// A foreign implementation may return any shape, so its fallback's types promise no size.
fn returned(vars: &Vars, callee: &Function, args: &[Atom]) -> Vec<ResultType> {
    let at_call = |&size: &Atom| {
        let Atom::Var(var) = size else { return Some(size) };
        callee.body.params.iter().zip(args).find_map(|(&param, &arg)| {
            let axis = vars.bound_sizes(param).find(|&(_, bound)| bound == var);
            axis.map(|(axis, _)| vars.shape(arg)[axis]).or((param == var).then_some(arg))
        })
    };
    let result = |&result: &Atom| {
        let sizes = vars.shape(result).iter().map(at_call);
        ResultType::binding(
            vars.prim(result),
            sizes.map(|size| size.filter(|_| callee.linkage != Linkage::Foreign)),
        )
    };
    callee.body.results.iter().map(result).collect()
}
