//! Quantised integers. Their products are taken in `f64`, which holds every sum exactly.

use super::convolution::convolve;
use super::prelude::*;
use super::windows::Windows;

pub(super) const OPERATORS: &[Definition] = &[
    op("ConvInteger", "x w #x_zero_point? #w_zero_point?", conv_integer),
    op("DequantizeLinear", "x #scale #zero_point?", dequantize),
    op("DynamicQuantizeLinear", "x", |_| many(quantize_dynamically)),
    op("MatMulInteger", "a b #a_zero_point? #b_zero_point?", |_| one(matmul_integer)),
    op("QuantizeLinear", "x #scale #zero_point?", quantize),
];

/// Spreads a scale or a zero point over the first input: it is one number, one for each slice, or one for each block.
fn spreader(node: &mut Attributes) -> Result<impl Fn(&Tensor, &Tensor) -> Result<Tensor> + use<>> {
    let (dim, block) = (node.or("axis", 1)?, node.or("block_size", 0i64)?);
    Ok(move |values: &Tensor, x: &Tensor| {
        let values = values.to(x.device())?;
        if values.numel() == 1 {
            return values.reshape(());
        }
        let dim = axis(dim, x.ndim())?;
        if block <= 0 {
            return values.reshape([vec![-1], vec![1; x.ndim() - 1 - dim]].concat());
        }
        let blocks = Vec::from_iter((0..x.size(dim)? as i64).map(|position| position / block));
        values.index_select(dim, Tensor::new(blocks).to(x.device())?)
    })
}

fn output_dtype(node: &mut Attributes) -> Result<Option<DType>> {
    node.get("output_dtype")?.filter(|&code| code != 0).map(crate::tensors::dtype_of).transpose()
}

/// `x` rounded to the nearest even integer, shifted, and clamped to the range of `dtype`.
fn saturated(x: &Tensor, zero_point: Option<Tensor>, dtype: DType) -> Result<Tensor> {
    ensure!(dtype.is_integer(), DType, "it can quantise to integers, not to {dtype}");
    let (rounded, range) = (x.detach().round()?.to(DType::F64)?, dtype::integer_range(dtype));
    let shifted = zero_point.map_or(Ok(rounded.clone()), |zero_point| rounded.add(zero_point))?;
    shifted.clamp(*range.start() as f64, *range.end() as f64)?.to(dtype)
}

fn quantize(node: &mut Attributes) -> Result<Run> {
    node.ignore(&["saturate", "precision"]);
    let (spread, dtype) = (spreader(node)?, output_dtype(node)?);
    one(move |x| {
        let dtype = x.get(2).map(Tensor::dtype).or(dtype).unwrap_or(DType::U8);
        saturated(&x[0].div(spread(&x[1], &x[0])?)?, x.get(2).map(|it| spread(it, &x[0])).transpose()?, dtype)
    })
}

fn dequantize(node: &mut Attributes) -> Result<Run> {
    let (spread, dtype) = (spreader(node)?, output_dtype(node)?);
    one(move |x| {
        let levels = x[0].to(DType::F32)?;
        let levels = x.get(2).map_or(Ok(levels.clone()), |zero_point| levels.sub(spread(zero_point, &x[0])?))?;
        levels.mul(spread(&x[1], &x[0])?)?.to(dtype.unwrap_or(x[1].dtype()))
    })
}

/// Spreads the range of the input and zero over the levels of `u8`.
fn quantize_dynamically(x: &Inputs) -> Result<Vec<Tensor>> {
    let input = x[0].detach();
    let (low, high) = (input.min(..)?.clamp_max(0)?, input.max(..)?.clamp_min(0)?);
    let scale = high.eq(&low)?.where_cond(1, high.sub(&low)?.div(u8::MAX)?)?;
    let zero_point = saturated(&low.neg()?.div(&scale)?, None, DType::U8)?;
    Ok(vec![saturated(&input.div(&scale)?, Some(zero_point.clone()), DType::U8)?, scale, zero_point])
}

/// The input at `position` less its zero point. A vector of zero points has `dims_after` dims of the input after it.
fn centered(x: &Inputs, position: usize, dims_after: usize) -> Result<Tensor> {
    let levels = x[position].to(DType::F64)?;
    let Some(zero_point) = x.get(position + 2) else { return Ok(levels) };
    let ones = vec![1; if zero_point.ndim() == 1 { dims_after } else { 0 }];
    levels.sub(zero_point.to(levels.device())?.reshape([zero_point.shape(), &ones].concat())?)
}

fn matmul_integer(x: &Inputs) -> Result<Tensor> {
    centered(x, 0, usize::from(x[0].ndim() > 1))?.matmul(centered(x, 1, 0)?)?.to(DType::I32)
}

fn conv_integer(node: &mut Attributes) -> Result<Run> {
    let (windows, groups) = (Windows::read(node)?, super::convolution::groups(node)?);
    one(move |x| {
        let (input, weight) = (centered(x, 0, 0)?, centered(x, 1, x[1].ndim().saturating_sub(1))?);
        convolve(&input, &weight, None, &windows, groups)?.to(DType::I32)
    })
}
