//! What the two ways to convolve share: operands in channels-last memory and a wide dtype, and empty sums.

use super::Nesting;
use super::depthwise::Depthwise;
use super::patches::Patches;
use super::sweep::Sweep;
use crate::number::Number;
use crate::{Cpu, pool};
use wengert_core::backend::spatial::{Convolution, Slide};
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, DType, Layout, Result, dtype};

/// A way to convolve. No array is empty, and all but the `weight` argument are channels-last with elements `T`.
pub(super) trait Method {
    /// Fills `output`.
    fn to_output<T: Number>(&self, input: &Array, weight: &Array, bias: &[T], output: &mut [T]) -> Result<()>;

    /// Adds to `input`.
    fn to_input<T: Number>(&self, output: &Array, weight: &Array, input: &mut [T]) -> Result<()>;

    /// Gives the weight, in any layout.
    fn to_weight<T: Number>(&self, input: &Array, output: &Array) -> Result<Array>;
}

/// Evaluates `$body` with `$method` bound to the [`Method`] that suits `$geometry`, and `$T` naming `$dtype`.
macro_rules! with_method {
    ($geometry:ident, $dtype:expr, $method:ident, $T:ident => $body:expr) => {{
        let windows = $geometry.slides.iter().map(Slide::windows).collect::<Result<Vec<_>>>()?;
        let sweep = Sweep::new(&windows, &$geometry.input_shape()[2..], &$geometry.weight_shape()[2..]);
        if Depthwise::suits($geometry) && $dtype.is_float() {
            let $method = Depthwise { geometry: $geometry, sweep };
            crate::with_real!($dtype, $T => $body)
        } else {
            let $method = Patches { geometry: $geometry, sweep };
            wengert_core::with_element!(
                $dtype, [I64, F32, F64, ComplexF32, ComplexF64], $T => $body, else unreachable!("a wide number")
            )
        }
    }};
}

/// The dtype in which sums are made. Integers wrap, so `i64` serves them all.
fn working(dtype: DType) -> DType {
    if dtype.is_integer() { DType::I64 } else { dtype::widened(dtype) }
}

pub(super) fn to_output(geometry: &Convolution, input: &Array, weight: &Array, bias: Option<&Array>) -> Result<Array> {
    let (nesting, wide) = (Nesting::channels_last(input.ndim()), working(input.dtype()));
    let mut output = nesting.empty(&geometry.output_shape(), wide)?;
    if input.numel() == 0 || output.numel() == 0 {
        fill(&mut output, bias)?;
    } else {
        let input = nesting.arrange(input, wide)?;
        let mut biases = Array::empty(&output.shape()[1..2], wide)?;
        Cpu.copy(bias.unwrap_or(&Array::scalar(0.into(), wide)), biases.target())?;
        with_method!(geometry, wide, method, T => {
            method.to_output::<T>(&input, weight, biases.as_slice(), output.as_mut_slice())?
        });
    }
    Cpu.cast(&output, input.dtype())
}

pub(super) fn to_input(geometry: &Convolution, output: &Array, weight: &Array, bias: Option<&Array>) -> Result<Array> {
    let (nesting, wide) = (Nesting::channels_last(output.ndim()), working(output.dtype()));
    let mut input = nesting.empty(&geometry.input_shape(), wide)?;
    fill(&mut input, bias)?;
    if input.numel() > 0 && output.numel() > 0 {
        let output = nesting.arrange(output, wide)?;
        with_method!(geometry, wide, method, T => method.to_input::<T>(&output, weight, input.as_mut_slice())?);
    }
    Cpu.cast(&input, output.dtype())
}

/// The result is row-major, as the weight that it updates nearly always is.
pub(super) fn to_weight(geometry: &Convolution, input: &Array, output: &Array) -> Result<Array> {
    let (nesting, dtype) = (Nesting::channels_last(input.ndim()), input.dtype());
    if input.numel() == 0 || output.numel() == 0 {
        return Cpu.copy_as(&Array::scalar(0.into(), dtype), Layout::contiguous(&geometry.weight_shape())?, dtype);
    }
    let wide = working(dtype);
    let (input, output) = (nesting.arrange(input, wide)?, nesting.arrange(output, wide)?);
    Cpu.contiguous(&with_method!(geometry, wide, method, T => method.to_weight::<T>(&input, &output)?), dtype)
}

/// Sets each channel to its bias, or to zero.
fn fill(images: &mut Array, bias: Option<&Array>) -> Result<()> {
    let by_channel = |bias: &Array| bias.view((2..images.ndim()).fold(bias.layout().clone(), |it, _| it.unsqueeze(1)));
    let values = bias.map_or_else(|| Array::scalar(0.into(), images.dtype()), by_channel);
    Cpu.copy(&values, images.target())
}

/// The memory of a dense array under another shape, in row-major order.
pub(super) fn seen_as(dense: &Array, shape: &[usize]) -> Result<Array> {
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
    if parts == 1 {
        return Ok(sums);
    }
    Cpu.reduce(Reduction::Sum, &sums, [0].into_iter().collect(), T::DTYPE)
}
