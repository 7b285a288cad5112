//! Programs that apply every scalar operation to edge values.

use kenaz_imp::{Builder, Expr, Var};
use kenaz_ir::{ArrayValue, Prim, Scalar, ScalarOp, Value};
use kenaz_testing::hand_built::{block, program};

use crate::corpus::Sample;

/// The operations of ImpCode whose last operand is a `prim`, with the types of their results.
pub(crate) fn operations(prim: Prim, has_f64: bool) -> Vec<(ScalarOp, Prim)> {
    let typed = |op: ScalarOp| match op {
        ScalarOp::Select => Some((op, prim)),
        _ => Some((op, op.result(&vec![prim; op.arity()])?)),
    };
    let all = ScalarOp::all().filter(|op| !op.is_written_out(prim)).filter_map(typed);
    all.filter(|&(_, result)| has_f64 || result != Prim::F64).collect()
}

/// Applies each of the [`operations`] to triples of values that come from memory. Result `k` is that
/// of operation `k`, and the arguments are the triples.
pub(crate) fn on_variables(prim: Prim, has_f64: bool) -> Sample {
    let triples = triples(prim);
    let column = |k: usize| {
        Value::Array(ArrayValue::new(prim, vec![triples.len()], triples.iter().map(|triple| triple[k])))
    };
    let args: Vec<_> = (0..3).map(column).collect();
    let program = program(&args, |b, params| {
        let operations = operations(prim, has_f64);
        let outs: Vec<_> = operations.iter().map(|&(_, result)| block(b, result, params[1])).collect();
        b.launch_map("apply", params[1], |thread| {
            let operands = [0, 2, 4].map(|k| b.bind(b.load(params[k], thread)));
            for (&(op, _), &out) in operations.iter().zip(&outs) {
                b.store(out, thread, apply(b, op, operands));
            }
        });
        outs.into_iter().map(|out| vec![out.into(), params[1].into()]).collect()
    });
    Sample { name: format!("operations on {prim}"), program, args }
}

/// Applies the operations to named constants, on which WGSL evaluates them early and more strictly.
pub(crate) fn on_constants(prim: Prim, has_f64: bool) -> Sample {
    let (least, greatest) = match prim.int_range() {
        Some((least, greatest)) => (Scalar::from_int(prim, least), Scalar::from_int(prim, greatest)),
        None if prim == Prim::F32 => (f32::MIN.into(), f32::MAX.into()),
        None => (f64::MIN.into(), f64::MAX.into()),
    };
    let pairs = [[least, Scalar::from_int(prim, -1)], [greatest, greatest], [greatest, Scalar::zero(prim)]];
    let program = program(&[], |b, _| {
        let operations = operations(prim, has_f64);
        let count = Expr::from(pairs.len() as i64);
        let outs: Vec<Var> = operations.iter().map(|&(_, result)| block(b, result, count)).collect();
        b.launch_map("apply", 1, |_| {
            for (k, pair) in (0..).zip(pairs) {
                let [x, y] = pair.map(|value| b.name(value.into()).into());
                for (&(op, _), &out) in operations.iter().zip(&outs) {
                    b.store(out, k, apply(b, op, [x, y, x]));
                }
            }
        });
        outs.into_iter().map(|out| vec![out.into(), count]).collect()
    });
    Sample { name: format!("operations on constants of {prim}"), program, args: Vec::new() }
}

fn apply<'a>(b: &Builder<'a>, op: ScalarOp, [x, y, z]: [Expr<'a>; 3]) -> Expr<'a> {
    let prim = x.ty().prim();
    match op {
        ScalarOp::Select => b.select(b.cast(x, Prim::Bool), y, z),
        _ if op.divides(prim) => {
            b.op(op, &[x, b.select(b.cast(y, Prim::Bool), y, Scalar::from_int(prim, 1))])
        }
        _ => b.op(op, &[x, y, z][..op.arity()]),
    }
}

/// Every pair of edge values, and random values. For floats, the third often cancels the product of
/// the first two, or nearly makes it a tie.
fn triples(prim: Prim) -> Vec<[Scalar; 3]> {
    let (edges, mut random) = (edges(prim), fastrand::Rng::with_seed(7));
    let mut pairs: Vec<_> = edges.iter().flat_map(|&x| edges.iter().map(move |&y| [x, y])).collect();
    let mut any = || match random.u8(..3) {
        0 if prim.is_float() => {
            Scalar::from_float(prim, (random.f64() - 0.5) * 2_f64.powi(random.i32(-4..70)))
        }
        1 => Scalar::from_int(prim, (random.i64(..) >> random.u32(..64)).into()),
        _ => Scalar::from_bits(prim, random.u64(..)),
    };
    pairs.extend((0..600).map(|_| [any(), any()]));
    let with_third = |[x, y]: [Scalar; 2]| {
        let product = x.as_float().zip(y.as_float()).map(|(x, y)| x * y);
        let third = match (product, random.u8(..4)) {
            (Some(product), 0) => Scalar::from_float(prim, -product),
            (Some(product), 1) => Scalar::from_float(prim, product * 2_f64.powi(random.i32(-60..60))),
            _ => edges[random.usize(..edges.len())],
        };
        [x, y, third]
    };
    pairs.into_iter().map(with_third).collect()
}

fn edges(prim: Prim) -> Vec<Scalar> {
    let mut edges: Vec<_> = if prim.is_float() {
        let limits = [7, 8, 15, 16, 31, 32, 63, 64].map(|bits| 2_f64.powi(bits));
        let (tiny, huge) = if prim == Prim::F32 {
            (f32::MIN_POSITIVE.into(), f32::MAX.into())
        } else {
            (f64::MIN_POSITIVE, f64::MAX)
        };
        let magnitudes =
            [0.0, 0.3, 0.5, 1.0, 1.5, 2.5, 2147483647.0, 4294967295.0, tiny, huge, f64::INFINITY, f64::NAN];
        magnitudes
            .into_iter()
            .chain(limits)
            .chain([23, 36, 52].map(|bits| 2_f64.powi(bits) - 0.5))
            .flat_map(|x| [x, -x])
            .map(|x| Scalar::from_float(prim, x))
            .collect()
    } else {
        let limits = [7, 8, 15, 16, 31, 32, 63]
            .into_iter()
            .flat_map(|bits| [(1 << bits) - 1, 1 << bits, -(1 << bits)]);
        // These are rounded wrongly by a conversion that goes through a narrower value.
        let near_ties = [(1 << 62) + (1 << 38) + 1, (1 << 63) + (1 << 10) + 1, (1 << 31) + (1 << 7) + 1];
        let small = [0, 1, 2, 3, 7, 31, 32, 33, 63, 64, -1, -2, -7];
        small.into_iter().chain(limits).chain(near_ties).map(|n| Scalar::from_int(prim, n)).collect()
    };
    edges.sort_unstable();
    edges.dedup();
    edges
}
