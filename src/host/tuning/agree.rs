//! Whether two settings give the same results. Folds may regroup, so floats may differ a little.

use kenaz_ir::{ArrayValue, Prim, Scalar, Value};

/// The first way in which `found` is not `expected`. See [`Tuner::tolerance`](super::Tuner::tolerance).
pub(super) fn difference(expected: &[Value], found: &[Value], tolerance: Option<f64>) -> Option<String> {
    expected.iter().zip(found).enumerate().filter(|(_, (a, b))| a != b).find_map(
        |(result, pair)| match pair {
            (Value::Array(a), Value::Array(b)) if a.shape() != b.shape() => {
                Some(format!("result {result} has the shape {:?}, not {:?}", b.shape(), a.shape()))
            }
            (Value::Array(a), Value::Array(b)) => {
                let scale = mean_magnitude(a);
                let position =
                    a.elements().zip(b.elements()).position(|(a, b)| !is_near(a, b, scale, tolerance))?;
                Some(format!(
                    "element {position} of result {result} is {}, not {}",
                    b.get(position),
                    a.get(position)
                ))
            }
            (&Value::Scalar(a), &Value::Scalar(b)) if is_near(a, b, 0.0, tolerance) => None,
            (a, b) => Some(format!("result {result} is {b}, not {a}")),
        },
    )
}

/// An element that is a sum with cancellation has an error like that of its neighbours.
fn mean_magnitude(array: &ArrayValue) -> f64 {
    let finite = array.elements().filter_map(Scalar::as_float).filter(|value| value.is_finite());
    let count = array.elements().len() as f64;
    finite.map(|value| value.abs() / count).sum()
}

fn is_near(expected: Scalar, found: Scalar, scale: f64, tolerance: Option<f64>) -> bool {
    let tolerance = tolerance.unwrap_or(if expected.prim() == Prim::F32 { 1e-3 } else { 1e-9 });
    match expected.as_float().zip(found.as_float()) {
        Some((a, b)) if a.is_finite() => (a - b).abs() <= tolerance * a.abs().max(scale),
        Some((a, b)) => a == b || a.is_nan() && b.is_nan(),
        None => expected == found,
    }
}

#[cfg(test)]
mod tests {
    use kenaz_ir::text::parse_value;

    use super::*;

    #[test]
    fn floats_may_move_a_little_and_nothing_else_may() {
        let differs = |prim, a, b| {
            let [a, b] = [a, b].map(|text| [parse_value(text, prim, 1).unwrap()]);
            difference(&a, &b, None)
        };
        assert_eq!(differs(Prim::F32, "[1000, 0, nan, inf]", "[1000.5, 0.01, nan, inf]"), None);
        assert_eq!(
            differs(Prim::F32, "[1, 2]", "[1, 2.5]").unwrap(),
            "element 1 of result 0 is 2.5, not 2.0"
        );
        for (a, b) in
            [("[1]", "[1.000001]"), ("[1]", "[nan]"), ("[inf]", "[1]"), ("[inf]", "[-inf]"), ("[1]", "[]")]
        {
            assert!(differs(Prim::F64, a, b).is_some(), "{a} {b}");
        }
        assert!(differs(Prim::I64, "[1000000]", "[1000001]").is_some());
    }
}
