//! NumPy's `.npy` files, as values of the IR. A 0-dimensional array is a scalar.

use kenaz::imp::Slot;
use kenaz::ir::{ArrayValue, Prim, Scalar, Value};
use ndarray_npy::npy::header::{Header, Layout, ParseHeaderError, ReadHeaderError};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// The time to parse a header is exponential in its depth. That of an array of numbers opens two brackets.
const MOST_BRACKETS: usize = 8;

/// The value in a file, if it is of the type that is wanted. An error says what the file holds, as
/// the rest of a sentence about it.
pub(crate) fn read(mut bytes: &[u8], wanted: Slot) -> Result<Value, String> {
    if bytes.starts_with(b"PK\x03\x04") {
        return Err("is a zip archive such as `numpy.savez` writes, not one array from `numpy.save`".into());
    }
    if header_text(bytes).iter().filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
        return Err("has a header too intricate for an array of numbers, so it may hold records".into());
    }
    let Header { type_descriptor, layout, shape } =
        Header::from_reader(&mut bytes).map_err(|error| match error {
            ReadHeaderError::Io(_) => "is truncated: it ends before its header does".to_owned(),
            ReadHeaderError::Parse(ParseHeaderError::MagicString) => "is not a `.npy` file".to_owned(),
            ReadHeaderError::Parse(error) => format!("has a header that cannot be read ({error})"),
        })?;
    let extents: String = shape.iter().map(|extent| format!("[{extent}]")).collect();
    let Some((prim, is_big_endian)) = type_descriptor.as_string().and_then(|text| element_type(text)) else {
        return Err(format!("holds {extents}{type_descriptor}, a NumPy type that kenaz does not have"));
    };
    if (Slot { prim, rank: shape.len() }) != wanted {
        return Err(format!("holds {extents}{prim}"));
    }
    if shape.iter().any(|&extent| i64::try_from(extent).is_err()) {
        return Err(format!("holds {extents}{prim}, which is too large"));
    }
    let size = shape.iter().fold(prim.bytes(), |size, &extent| size.saturating_mul(extent));
    if bytes.len() != size {
        let fault = if bytes.len() < size { "is truncated" } else { "has more than one array's data" };
        return Err(format!(
            "{fault}: it holds {} bytes, where its {extents}{prim} takes {size}",
            bytes.len()
        ));
    }

    let mut elements =
        if layout.is_fortran() { to_row_major(bytes, &shape, prim.bytes()) } else { bytes.to_vec() };
    if is_big_endian {
        elements.chunks_exact_mut(prim.bytes()).for_each(<[u8]>::reverse);
    }
    if prim == Prim::Bool {
        // NumPy takes any other byte than 0 for true.
        elements.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(match shape[..] {
        [] => Value::Scalar(ArrayValue::from_bytes(prim, vec![1], elements).get(0)),
        _ => Value::Array(ArrayValue::from_bytes(prim, shape, elements)),
    })
}

/// The file for a value, as NumPy would write it on a little-endian machine.
pub(crate) fn write(value: &Value) -> Vec<u8> {
    let single = |scalar: Scalar| ArrayValue::new(scalar.prim(), vec![1], [scalar]);
    let (shape, array) = match value {
        &Value::Scalar(scalar) => (Vec::new(), single(scalar)),
        Value::Array(array) => (array.shape().to_vec(), array.clone()),
    };
    let order = if array.prim().bytes() == 1 { '|' } else { '<' };
    let type_descriptor = format!("'{order}{}'", code(array.prim())).parse().expect("it is a Python string");
    let header = Header { type_descriptor, layout: Layout::Standard, shape }.to_bytes();
    [&header.expect("a shape fits in a header"), array.bytes()].concat()
}

/// The Python literal at the start of a file, or nothing if there is no whole one.
fn header_text(file: &[u8]) -> &[u8] {
    let (length, rest) = match file.strip_prefix(MAGIC) {
        Some([1, _, a, b, rest @ ..]) => ([*a, *b, 0, 0], rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => ([*a, *b, *c, *d], rest),
        _ => return &[],
    };
    rest.get(..u32::from_le_bytes(length) as usize).unwrap_or_default()
}

/// The type that a descriptor such as `<f4` names, and whether it is big-endian.
fn element_type(descriptor: &str) -> Option<(Prim, bool)> {
    let rest = descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(descriptor);
    Some((*Prim::ALL.iter().find(|&&prim| code(prim) == rest)?, descriptor.starts_with('>')))
}

/// NumPy's letter for the kind of a type is the first of its name here.
fn code(prim: Prim) -> String {
    format!("{}{}", &prim.name()[..1], prim.bytes())
}

/// Reorders elements whose first index varies fastest.
fn to_row_major(bytes: &[u8], shape: &[usize], width: usize) -> Vec<u8> {
    if bytes.is_empty() {
        return Vec::new();
    }
    let strides: Vec<_> =
        (0..shape.len()).map(|axis| width * shape[..axis].iter().product::<usize>()).collect();
    let (mut reordered, mut index, mut start) = (Vec::with_capacity(bytes.len()), vec![0; shape.len()], 0);
    while reordered.len() < bytes.len() {
        reordered.extend_from_slice(&bytes[start..][..width]);
        for axis in (0..shape.len()).rev() {
            (index[axis], start) = (index[axis] + 1, start + strides[axis]);
            if index[axis] < shape[axis] {
                break;
            }
            (index[axis], start) = (0, start - shape[axis] * strides[axis]);
        }
    }
    reordered
}
