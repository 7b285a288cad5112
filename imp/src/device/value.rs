//! Arguments and results, and moving them to and from a device.

use kenaz_ir::{ArrayValue, Prim, Scalar, Span, Value};

use super::{Device, Error};
use crate::{Contents, Slot};

/// A scalar, or an array in a device's buffer `B`.
#[derive(Clone, Debug)]
pub enum DeviceValue<B> {
    /// A scalar.
    Scalar(Scalar),
    /// A row-major array of at least one dimension.
    Array {
        /// It starts with the elements, and may be longer.
        buffer: B,
        /// The type of the elements.
        prim: Prim,
        /// The extent of each dimension, outermost first.
        shape: Vec<usize>,
    },
}

impl<B> DeviceValue<B> {
    /// Queues a copy of a value to a device.
    ///
    /// # Errors
    /// If the device has no room for it, or fails.
    pub fn upload<D: Device<Buffer = B>>(device: &mut D, value: &Value) -> Result<Self, Error<D::Error>> {
        Ok(match value {
            Value::Scalar(scalar) => Self::Scalar(*scalar),
            Value::Array(array) => Self::Array {
                buffer: upload_array(device, array)?,
                prim: array.prim(),
                shape: array.shape().to_vec(),
            },
        })
    }

    /// Copies the value from its device, on which no call is in progress.
    ///
    /// # Errors
    /// If the device fails.
    pub fn download<D: Device<Buffer = B>>(&self, device: &mut D) -> Result<Value, Error<D::Error>> {
        match self {
            Self::Scalar(scalar) => Ok(Value::Scalar(*scalar)),
            Self::Array { buffer, prim, shape } => {
                let mut bytes = zeroed_bytes(*prim, element_count(shape), Span::UNKNOWN)?;
                if !bytes.is_empty() {
                    device.read(buffer, 0, &mut bytes).map_err(Error::Device)?;
                }
                Ok(array_of_bytes(*prim, shape.clone(), bytes))
            }
        }
    }

    /// Gives its block back to the device.
    pub fn free<D: Device<Buffer = B>>(self, device: &mut D) {
        if let Self::Array { buffer, .. } = self {
            device.free(buffer);
        }
    }

    /// Its type and rank.
    pub fn slot(&self) -> Slot {
        match self {
            Self::Scalar(scalar) => Slot { prim: scalar.prim(), rank: 0 },
            Self::Array { prim, shape, .. } => Slot { prim: *prim, rank: shape.len() },
        }
    }
}

pub(super) fn upload_array<D: Device>(
    device: &mut D,
    array: &ArrayValue,
) -> Result<D::Buffer, Error<D::Error>> {
    let count = element_count(array.shape());
    let buffer = allocate(device, array.prim(), count, Contents::Unspecified, Span::UNKNOWN)?;
    if count > 0 {
        device.write(&buffer, 0, array.bytes()).map_err(Error::Device)?;
    }
    Ok(buffer)
}

pub(super) fn allocate<D: Device>(
    device: &mut D,
    prim: Prim,
    count: i64,
    contents: Contents,
    span: Span,
) -> Result<D::Buffer, Error<D::Error>> {
    let overflows = count == i64::MAX || count.checked_mul(prim.bytes() as i64).is_none();
    let buffer = if overflows {
        None
    } else {
        device.allocate(prim, count as u64, contents).map_err(Error::Device)?
    };
    buffer.ok_or_else(|| Error::out_of_memory(count, span))
}

/// The product of the extents, or `i64::MAX` if that overflows.
pub(crate) fn element_count(shape: &[usize]) -> i64 {
    let count = shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
    count.try_into().unwrap_or(i64::MAX)
}

/// Room on the host for `count` elements.
pub(super) fn zeroed_bytes<E>(prim: Prim, count: i64, span: Span) -> Result<Vec<u8>, Error<E>> {
    let (mut bytes, len) = (Vec::new(), (count as usize).saturating_mul(prim.bytes()));
    bytes.try_reserve_exact(len).map_err(|_| Error::out_of_memory(count, span))?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// A buffer that an application shares may hold any bytes, so a `bool` is made 0 or 1.
pub(super) fn array_of_bytes(prim: Prim, shape: Vec<usize>, mut bytes: Vec<u8>) -> Value {
    if prim == Prim::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Value::Array(ArrayValue::from_bytes(prim, shape, bytes))
}
