//! What the convolution algorithms share.

use crate::number::Number;
use crate::{Cpu, pool};
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, Layout, Result};

/// A convolution algorithm. No array is empty, and all but the `weight` argument are channels-last with elements `T`.
pub(super) trait Method {
    /// Adds to `output`.
    fn to_output<T: Number>(&self, input: &Array, weight: &Array, output: &mut [T]) -> Result<()>;

    /// Adds to `input`.
    fn to_input<T: Number>(&self, output: &Array, weight: &Array, input: &mut [T]) -> Result<()>;

    /// The weight's gradient, in any layout.
    fn to_weight<T: Number>(&self, input: &Array, output: &Array) -> Result<Array>;
}

/// The memory of a dense array under another shape, in row-major order.
pub(super) fn view_dense(dense: &Array, shape: &[usize]) -> Result<Array> {
    let strides = Layout::contiguous(shape)?;
    Ok(dense.view(Layout::strided(shape, strides.strides(), dense.layout().offset())?))
}

/// Runs `task` on each piece of `out`, with its number, in parallel. The pieces have `len` elements but for the last.
pub(super) fn for_pieces<T: Send>(
    out: &mut [T],
    len: usize,
    work: usize,
    task: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let mut pieces: Vec<_> = out.chunks_mut(len).map(|piece| (piece, Ok(()))).collect();
    pool::for_rows(pieces.len(), work, pieces.as_mut_slice(), |numbers, pieces| {
        for (number, (piece, outcome)) in numbers.zip(pieces) {
            *outcome = task(number, piece);
        }
    });
    pieces.into_iter().try_for_each(|(_, outcome)| outcome)
}

/// The sum of `parts` vectors of `len` elements, which `task` fills as in [`for_pieces`].
pub(super) fn sum_of_parts<T: Number>(
    [parts, len]: [usize; 2],
    work: usize,
    task: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<Array> {
    let mut sums = Array::empty(&[parts, len], T::DTYPE)?;
    for_pieces(sums.as_mut_slice(), len, work, task)?;
    sum_parts(sums)
}

/// The number of partial sums for a sum over `places` of vectors of `len` elements. Each part can be a task, but costs
/// memory and a pass. It must not depend on the thread count, which would change the summation order.
pub(super) fn parts_of_sum(places: usize, len: usize) -> usize {
    1 << (places / 1024).min((1 << 21) / len).clamp(1, 16).ilog2()
}

/// The sum of the rows of `parts`.
pub(super) fn sum_parts(parts: Array) -> Result<Array> {
    if parts.shape()[0] == 1 {
        return Ok(parts);
    }
    Cpu.reduce(Reduction::Sum, &parts, [0].into_iter().collect(), parts.dtype())
}
