//! The choice of a way to convolve. Each gets its operands in channels-last memory and a wide dtype, and none empty.

use super::depthwise::Depthwise;
use super::filters::Way;
use super::method::Method;
use super::patches::Patches;
use super::stencil::Plan;
use super::sweep::Sweep;
use super::{Nesting, direct, winograd};
use crate::{Cpu, number, with_real};
use wengert_core::backend::spatial::{Convolution, Slide};
use wengert_core::{Array, Backend, DType, Layout, Result};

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

/// Whether the methods that are made for speed apply. [`Method`]s serve depthwise convolutions and all the rest.
fn is_direct(geometry: &Convolution, dtype: DType) -> bool {
    dtype.is_float() && !Depthwise::suits(geometry) && Plan::suits(geometry)
}

/// The output from the input, or the other way round.
pub(super) fn convolve(geometry: &Convolution, way: Way, operands: [&Array; 2], bias: Option<&Array>) -> Result<Array> {
    let [source, weight] = operands;
    let (nesting, wide) = (Nesting::channels_last(source.ndim()), number::of_products(source.dtype()));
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
    let wide = number::of_products(dtype);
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
