//! Moving elements between a stream and a tensor's own memory, with no buffer in between.

use std::io::{Read, Write};
use wengert_core::{Array, DType, Layout, Result, dtype, ensure};
use wengert_ops::{Tensor, raw};

/// The order of the bytes in a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ByteOrder {
    /// The least significant byte first.
    Little,
    /// The most significant byte first.
    Big,
}

impl ByteOrder {
    /// The byte order of this machine.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

fn swap_bytes(bytes: &mut [u8], dtype: DType) {
    bytes.chunks_exact_mut(dtype::real(dtype).size()).for_each(<[u8]>::reverse);
}

/// Reads an array with a dense `layout`, which must take up exactly the `available` bytes of `source`.
pub fn read(source: &mut dyn Read, available: u64, layout: Layout, dtype: DType, order: ByteOrder) -> Result<Array> {
    let (shape, needed) = (layout.shape(), layout.numel() as u128 * dtype.size() as u128);
    let available = u128::from(available);
    ensure!(needed <= available, Io, "the file is cut short: {dtype} {shape:?} takes {needed} bytes, not {available}");
    ensure!(needed == available, Io, "{} stray bytes follow the elements of {dtype} {shape:?}", available - needed);
    let mut array = Array::empty_as(layout, dtype)?;
    let bytes = array.target().into_bytes();
    source.read_exact(bytes)?;
    if order != ByteOrder::NATIVE {
        swap_bytes(bytes, dtype);
    }
    if dtype == DType::Bool {
        // Kernels assume that a `bool` is 0 or 1.
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(array)
}

/// The number of bytes that [`write()`] writes.
pub fn byte_len(tensor: &Tensor) -> usize {
    tensor.numel().saturating_mul(tensor.dtype().size())
}

/// Writes the elements of `tensor`, little-endian and in row-major order.
pub fn write(sink: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    let (array, dtype) = (raw::row_major(tensor)?, tensor.dtype());
    let bytes = raw::bytes(&array);
    if ByteOrder::NATIVE == ByteOrder::Little {
        return Ok(sink.write_all(bytes)?);
    }
    let mut bytes = bytes.to_vec();
    swap_bytes(&mut bytes, dtype);
    Ok(sink.write_all(&bytes)?)
}
