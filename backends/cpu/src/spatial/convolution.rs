//! Chooses a convolution algorithm. Each algorithm gets non-empty operands, channels-last and in the accumulation
//! dtype.

use super::depthwise::Depthwise;
use super::filters::ConvDirection;
use super::im2col::Im2col;
use super::method::Method;
use super::stencil::StencilPlan;
use super::sweep::Sweep;
use super::{MemoryFormat, direct, winograd};
use crate::math::Real;
use crate::simd::vectorized;
use crate::{Cpu, number, pool, with_real};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wengert_core::backend::spatial::{Convolution, Slide};
use wengert_core::{Array, Backend, DType, Layout, Result, ensure, workspace};

/// Evaluates `$body` with `$method` bound to the [`Method`] that suits `$geometry`, and `$T` naming `$dtype`.
macro_rules! with_method {
    ($geometry:ident, $dtype:expr, $method:ident, $T:ident => $body:expr) => {{
        let windows = $geometry.slides.iter().map(Slide::windows).collect::<Result<Vec<_>>>()?;
        let sweep = Sweep::new(&windows, &$geometry.input_shape()[2..], &$geometry.weight_shape()[2..]);
        if Depthwise::suits($geometry) && $dtype.is_float() {
            let $method = Depthwise { geometry: $geometry, sweep };
            with_real!($dtype, $T => $body)
        } else {
            let $method = Im2col { geometry: $geometry, sweep };
            wengert_core::with_element!(
                $dtype, [I64, F32, F64, ComplexF32, ComplexF64], $T => $body, else unreachable!("a wide number")
            )
        }
    }};
}

/// Whether the fast algorithms, direct and Winograd, apply. Depthwise convolutions and all others use a [`Method`].
fn is_direct(geometry: &Convolution, dtype: DType) -> bool {
    dtype.is_float() && !Depthwise::suits(geometry) && StencilPlan::suits(geometry)
}

/// Whether the input's channels fill so little of a vector that a transposed convolution is faster by col2im, whose
/// products are as wide as a whole patch.
fn has_few_inputs(geometry: &Convolution) -> bool {
    geometry.groups == 1 && geometry.inputs <= 4 && geometry.outputs >= 16
}

/// Refuses operands of other shapes than `geometry` has, and a kernel whose tables of taps would not fit in memory.
fn check(geometry: &Convolution, operands: [Option<&Array>; 3]) -> Result<()> {
    /// An upper bound on the bytes that one tap takes in all the offset tables.
    const TAP: usize = 160;
    geometry.check_operands(operands.map(|operand| operand.map(Array::shape)))?;
    let has_elements = operands.iter().flatten().all(|operand| operand.numel() > 0);
    let taps = geometry.slides.iter().map(|slide| slide.size).fold(usize::from(has_elements), usize::saturating_mul);
    workspace::check_room(taps.saturating_mul(TAP))
}

/// A weight for the fast algorithms, and whether its values allow Winograd.
struct WeightValues {
    /// Contiguous, in the accumulation dtype.
    weight: Array,
    suit_winograd: bool,
}

impl WeightValues {
    /// Returns `None` for a weight that is not finite. The fast algorithms pad images with zeros, and such a weight
    /// would turn the padding into NaN at the border.
    fn of(weight: &Array, geometry: &Convolution, direction: ConvDirection, wide: DType) -> Result<Option<Self>> {
        let weight = Cpu.contiguous(weight, wide)?;
        let [has_zero, is_finite] = with_real!(wide, T => scan(weight.as_slice::<T>()));
        let suit_winograd = wide == DType::F32
            && winograd::suits(geometry)
            && !has_zero
            && winograd::has_both_signs_for_each_result(geometry, direction, weight.as_slice());
        Ok(is_finite.then_some(Self { weight, suit_winograd }))
    }
}

/// Whether some value is zero, and whether all are finite.
fn scan<T: Real>(values: &[T]) -> [bool; 2] {
    let (has_zero, is_finite) = (AtomicBool::new(false), AtomicBool::new(true));
    pool::for_ranges(values.len(), 1, |range| {
        let note = |(zero, finite): (bool, bool), &x: &T| (zero | (x == T::zero()), finite & (x.abs() < T::infinity()));
        let (zero, finite) = vectorized!(values[range].iter().fold((false, true), note));
        has_zero.fetch_or(zero, Relaxed);
        is_finite.fetch_and(finite, Relaxed);
    });
    [has_zero.into_inner(), is_finite.into_inner()]
}

/// Computes the output from the input or, with [`ConvDirection::ToInput`], the transposed convolution.
pub(super) fn convolve(
    geometry: &Convolution,
    direction: ConvDirection,
    operands: [&Array; 2],
    bias: Option<&Array>,
) -> Result<Array> {
    let [source, weight] = operands;
    let [input, output] = direction.order(Some(source), None);
    check(geometry, [input, Some(weight), output])?;
    let (format, wide) = (MemoryFormat::channels_last(source.ndim()), number::of_products(source.dtype()));
    let [_, shape] = direction.order(geometry.input_shape(), geometry.output_shape());
    ensure!(bias.is_none_or(|bias| bias.shape() == [shape[1]]), Shape, "the bias must have shape [{}]", shape[1]);
    let mut result = format.empty(&shape, wide)?;
    if source.numel() == 0 || result.numel() == 0 {
        fill(&mut result, bias)?;
    } else if is_direct(geometry, wide)
        && !(direction == ConvDirection::ToInput && has_few_inputs(geometry))
        && let Some(values) = WeightValues::of(weight, geometry, direction, wide)?
    {
        let bias = bias.map(|bias| Cpu.contiguous(bias, wide)).transpose()?;
        let operands = [&format.arrange(source, wide)?, &values.weight];
        convolve_directly(geometry, direction, operands, bias.as_ref(), values.suit_winograd, &mut result)?;
    } else {
        let source = format.arrange(source, wide)?;
        fill(&mut result, bias)?;
        with_method!(geometry, wide, method, T => match direction {
            ConvDirection::ToOutput => method.to_output::<T>(&source, weight, result.as_mut_slice())?,
            ConvDirection::ToInput => method.to_input::<T>(&source, weight, result.as_mut_slice())?,
        });
    }
    Cpu.cast(&result, source.dtype())
}

fn convolve_directly(
    geometry: &Convolution,
    direction: ConvDirection,
    operands: [&Array; 2],
    bias: Option<&Array>,
    suits_winograd: bool,
    result: &mut Array,
) -> Result<()> {
    if suits_winograd
        && winograd::convolve(geometry, direction, operands, bias.map(Array::as_slice), result.as_mut_slice())?
    {
        return Ok(());
    }
    with_real!(result.dtype(), T => {
        direct::convolve::<T>(geometry, direction, operands, bias.map(Array::as_slice), result.as_mut_slice())
    })
}

/// The weight's gradient. It is row-major, because the weight nearly always is.
pub(super) fn to_weight(geometry: &Convolution, input: &Array, output: &Array) -> Result<Array> {
    check(geometry, [Some(input), None, Some(output)])?;
    let (format, dtype) = (MemoryFormat::channels_last(input.ndim()), input.dtype());
    if input.numel() == 0 || output.numel() == 0 {
        return Cpu.copy_as(&Array::scalar(0.into(), dtype), Layout::contiguous(&geometry.weight_shape())?, dtype);
    }
    let wide = number::of_products(dtype);
    let (input, output) = (format.arrange(input, wide)?, format.arrange(output, wide)?);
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
