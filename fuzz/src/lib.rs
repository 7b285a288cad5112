//! What the fuzz targets share. `fuzz/run` runs them.

mod determined;
mod mutate;
mod tokens;

pub use determined::is_determined;
pub use mutate::mutate;

/// Puts a text at the start of the fuzzer's buffer, if it fits, and gives its length.
pub fn store(text: &str, buffer: &mut [u8]) -> Option<usize> {
    buffer.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
    Some(text.len())
}
