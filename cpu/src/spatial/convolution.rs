//! The choice of a way to convolve, and what they share: operands in channels-last memory and a wide dtype, and empty
//! sums.

use super::depthwise::Depthwise;
use super::filters::Way;
use super::patches::Patches;
use super::stencil::Plan;
use super::sweep::Sweep;
use super::{Nesting, direct, winograd};
use crate::number::Number;
use crate::{Cpu, pool, with_real};
use wengert_core::backend::spatial::{Convolution, Slide};
use wengert_core::kernel::Reduction;
use wengert_core::{Array, Backend, DType, Layout, Result, dtype};

/// A way to convolve. No array is empty, and all but the `weight` argument are channels-last with elements `T`.
pub(super) trait Method {
    /// Adds to `output`.
    fn to_output<T: Number>(&self, input: &Array, weight: &Array, output: &mut [T]) -> Result<()>;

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
            with_real!($dtype, $T => $body)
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

/// Whether the methods that are made for speed apply. [`Method`]s serve depthwise convolutions and all the rest.
fn is_direct(geometry: &Convolution, dtype: DType) -> bool {
    dtype.is_float() && !Depthwise::suits(geometry) && Plan::suits(geometry)
}

/// The output from the input, or the other way round.
pub(super) fn convolve(geometry: &Convolution, way: Way, operands: [&Array; 2], bias: Option<&Array>) -> Result<Array> {
    let [source, weight] = operands;
    let (nesting, wide) = (Nesting::channels_last(source.ndim()), working(source.dtype()));
    let [_, shape] = way.order(geometry.input_shape(), geometry.output_shape());
    let mut result = nesting.empty(&shape, wide)?;
    if source.numel() == 0 || result.numel() == 0 {
        fill(&mut result, bias)?;
    } else if is_direct(geometry, wide) {
        let bias = bias.map(|bias| Cpu.contiguous(bias, wide)).transpose()?;
        convolve_directly(geometry, way, [&nesting.arrange(source, wide)?, weight], bias.as_ref(), &mut result)?;
    } else {
        let source = nesting.arrange(source, wide)?;
        fill(&mut result, bias)?;
        with_method!(geometry, wide, method, T => match way {
            Way::ToOutput => method.to_output::<T>(&source, weight, result.as_mut_slice())?,
            Way::ToInput => method.to_input::<T>(&source, weight, result.as_mut_slice())?,
        });
    }
    Cpu.cast(&result, source.dtype())
}

fn convolve_directly(
    geometry: &Convolution,
    way: Way,
    operands: [&Array; 2],
    bias: Option<&Array>,
    result: &mut Array,
) -> Result<()> {
    if result.dtype() == DType::F32
        && winograd::suits(geometry)
        && winograd::convolve(geometry, way, operands, bias.map(Array::as_slice), result.as_mut_slice())?
    {
        return Ok(());
    }
    with_real!(result.dtype(), T => {
        direct::convolve::<T>(geometry, way, operands, bias.map(Array::as_slice), result.as_mut_slice())
    })
}

/// The result is row-major, as the weight that it updates nearly always is.
pub(super) fn to_weight(geometry: &Convolution, input: &Array, output: &Array) -> Result<Array> {
    let (nesting, dtype) = (Nesting::channels_last(input.ndim()), input.dtype());
    if input.numel() == 0 || output.numel() == 0 {
        return Cpu.copy_as(&Array::scalar(0.into(), dtype), Layout::contiguous(&geometry.weight_shape())?, dtype);
    }
    let wide = working(dtype);
    let (input, output) = (nesting.arrange(input, wide)?, nesting.arrange(output, wide)?);
    let weight = if wide == DType::F32
        && winograd::suits(geometry)
        && let Some(weight) = winograd::to_weight(geometry, &input, &output)?
    {
        weight
    } else if is_direct(geometry, wide) {
        with_real!(wide, T => direct::to_weight::<T>(geometry, &input, &output)?)
    } else {
        with_method!(geometry, wide, method, T => method.to_weight::<T>(&input, &output)?)
    };
    Cpu.contiguous(&weight, dtype)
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
    sum_parts(sums)
}

/// Into how many parts to cut a sum over `places` of vectors of `len` elements. Each part can be a task, but costs
/// memory and a pass. The thread count has no say, since it would change the order of the additions.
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
