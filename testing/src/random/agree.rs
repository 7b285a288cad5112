//! When a target's outcome counts as the interpreter's.

use kenaz_ir::{Fault, Scalar, Value};

use super::Outcome;

/// Compares what a target gave with what the interpreter did, and says how they differ.
///
/// Results are equal bit for bit, except that all NaNs are equal and so are both zeros. A target
/// never adds a failure. Where the program fails, the target may meet another of its failures
/// first, or may have dropped the failing value as unused, unless the failure is an assertion.
pub fn agree(expected: &Outcome, actual: &Outcome) -> Result<(), String> {
    match (expected, actual) {
        (Ok(expected), Ok(actual)) if expected.len() != actual.len() => {
            Err(format!("there are {} results, not {}", actual.len(), expected.len()))
        }
        (Ok(expected), Ok(actual)) => expected.iter().zip(actual).enumerate().try_for_each(|(k, (a, b))| {
            same_value(a, b).map_err(|difference| format!("result {k} {difference}"))
        }),
        (Ok(_), Err(added)) => Err(format!("a failure was added: {added}")),
        (Err(lost), Ok(_)) if matches!(lost.fault, Fault::Assertion(_)) => {
            Err(format!("a failure was lost: {lost}"))
        }
        (Err(_), _) => Ok(()),
    }
}

fn same_value(expected: &Value, actual: &Value) -> Result<(), String> {
    match (expected, actual) {
        (&Value::Scalar(a), &Value::Scalar(b)) => same_scalar(a, b),
        (Value::Array(a), Value::Array(b)) if (a.prim(), a.shape()) != (b.prim(), b.shape()) => {
            Err(format!("is {:?}{}, not {:?}{}", b.shape(), b.prim(), a.shape(), a.prim()))
        }
        (Value::Array(a), Value::Array(b)) if a.bytes() == b.bytes() => Ok(()),
        (Value::Array(a), Value::Array(b)) => {
            a.elements().zip(b.elements()).enumerate().try_for_each(|(position, (a, b))| {
                same_scalar(a, b).map_err(|difference| format!("at position {position} {difference}"))
            })
        }
        _ => Err("has another rank".to_owned()),
    }
}

fn same_scalar(expected: Scalar, actual: Scalar) -> Result<(), String> {
    let floats = expected.as_float().zip(actual.as_float());
    let alike = floats.is_some_and(|(a, b)| a == b || (a.is_nan() && b.is_nan()));
    if expected == actual || (alike && expected.prim() == actual.prim()) {
        Ok(())
    } else {
        Err(format!("is {actual:?}, not {expected:?}"))
    }
}
