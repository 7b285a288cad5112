//! Every scalar operation at every type, on edge values, against [`ScalarOp::eval`].

use kenaz_imp::{Expr, Type, VectorOp};
use kenaz_ir::{Prim, Scalar, ScalarOp};

use crate::suite::{Suite, in_each_setting, int};

in_each_setting!(cases);

/// Every number of lanes divides this, so no case has a tail.
const GROUP: usize = 64;

fn cases(suite: &Suite) {
    for &prim in Prim::ALL {
        let edges = edge_values(prim);
        let n = edges.len();
        let length = (n * n).next_multiple_of(GROUP);
        let columns: [Vec<_>; 3] = [1, n, 7].map(|run| (0..length).map(|k| edges[k / run % n]).collect());
        let each_once = [columns[0][..GROUP].to_vec()];
        for op in ScalarOp::all().filter(|&op| !matches!(op, ScalarOp::Math(_) | ScalarOp::Stencil(_))) {
            let mut operands = if op.arity() == 1 { &each_once } else { &columns[..op.arity()] }.to_vec();
            if op == ScalarOp::Select {
                operands[0] = (0..length).map(|k| (k % 3 == 0).into()).collect();
            }
            if op.divides(prim) {
                operands[1]
                    .iter_mut()
                    .filter(|divisor| divisor.bits() == 0)
                    .for_each(|divisor| *divisor = int(prim, 3));
            }
            if op != ScalarOp::Rem || prim.is_int() {
                case(suite, op, &operands, None);
            }
        }
        if prim.is_int() {
            for (op, by) in
                [(ScalarOp::Div, 7), (ScalarOp::Rem, -8), (ScalarOp::Div, -1), (ScalarOp::Shr, 67)]
            {
                case(suite, op, &each_once, Some(int(prim, by)));
            }
            // Cranelift's emitter has its own ways to divide by a constant.
            for &by in edges.iter().filter(|by| suite.compiler == "cranelift" && by.bits() != 0) {
                case(suite, ScalarOp::Div, &each_once, Some(by));
            }
        }
    }
    estimates(suite);
}

/// An operation on arrays, and perhaps on a constant as its last operand.
fn case(suite: &Suite, op: ScalarOp, columns: &[Vec<Scalar>], constant: Option<Scalar>) {
    let (b, length) = (&suite.b, columns[0].len());
    let row = |k: usize| columns.iter().map(|column| column[k]).chain(constant).collect::<Vec<_>>();
    let prims: Vec<_> = row(0).iter().map(|operand| operand.prim()).collect();
    let Some(prim) = op.result(&prims) else { return };
    // Either zero may win a tie, and adding zero makes both positive.
    let zero = (prim.is_float() && matches!(op, ScalarOp::Min | ScalarOp::Max)).then(|| Scalar::zero(prim));
    let expected = (0..length).map(|k| {
        let result = op.eval(&row(k)).unwrap();
        zero.map_or(result, |zero| ScalarOp::Add.eval(&[result, zero]).unwrap())
    });
    let output = suite.output(&format!("{op:?} of {prims:?} {constant:?}"), prim, expected);
    let inputs: Vec<_> =
        columns.iter().map(|column| suite.array(column[0].prim(), column.iter().copied())).collect();
    suite.map(length as i64, |i| {
        let operands: Vec<_> =
            inputs.iter().map(|&input| b.load(input, i)).chain(constant.map(Expr::Const)).collect();
        let result = b.op(op, &operands);
        b.store(output, i, zero.map_or(result, |zero| b.add(result, zero)));
    });
}

fn estimates(suite: &Suite) {
    let b = &suite.b;
    let values = [0.0, -0.0, f32::INFINITY, f32::NAN, -4.0, 1.0, 3.0, 1e-30, 7e30, 0.999];
    let input = suite.array(Prim::F32, values.map(Scalar::from));
    for (op, root) in [(VectorOp::RecipEstimate, false), (VectorOp::RsqrtEstimate, true)] {
        let exact = values.map(f64::from).map(|x| if root { x.sqrt() } else { x }.recip());
        let output = suite.rough_output(op.name(), exact.into(), 0.5f64.powi(11));
        suite.map(values.len() as i64, |i| {
            b.store(output, i, Expr::Vector(op, Type::Scalar(Prim::F32), b.slice(&[b.load(input, i)])));
        });
    }
}

pub(crate) fn edge_values(prim: Prim) -> Vec<Scalar> {
    let Some((least, greatest)) = prim.int_range() else {
        let small = [0.0, 1.0, 0.5, 2.5, 0.1, 127.5, 255.9, 32768.5, 1e-40, 1e300, f64::INFINITY];
        let limits = [31, 32, 63, 64].map(|power| 2f64.powi(power));
        let both_signs =
            small.into_iter().chain(limits).flat_map(|x| [x, -x]).chain([f64::NAN, 1.5, 2147483647.0]);
        let just_below = limits.map(|x| Scalar::from_bits(prim, Scalar::from_float(prim, x).bits() - 1));
        return both_signs.map(|x| Scalar::from_float(prim, x)).chain(just_below).collect();
    };
    let width = i128::from(prim.bits());
    let ends = [least, least + 1, greatest, greatest - 1, greatest / 2, greatest / 2 + 1, greatest / 3];
    let others =
        [0, 1, 2, 3, -1, -2, -7, 100, width - 1, width, width + 1, (1 << 24) + 1, (1 << 60) + (1 << 36) + 1];
    ends.into_iter().chain(others).map(|value| Scalar::from_int(prim, value)).collect()
}
