//! Fourier transforms. The last dim of a signal holds its real part, and then its imaginary part if it has one.

use super::prelude::*;

pub(super) const OPERATORS: &[Definition] =
    &[op("DFT", "x #length? #axis?", transform), op("STFT", "x #step #window? #length?", short_time)];

/// The signal without its last dim, in `f32` or wider.
fn signal(x: &Tensor) -> Result<Tensor> {
    let wide = x.to(dtype::widened(x.dtype()))?;
    match x.size(-1)? {
        1 => wide.select(-1, 0),
        2 => wide.select(-1, 0)?.complex(wide.select(-1, 1)?),
        other => bail!(Shape, "the last dim of a signal has 1 or 2 parts, not {other}"),
    }
}

fn parts(y: Tensor, like: &Tensor) -> Result<Tensor> {
    if y.dtype().is_complex() { y.view_as_real() } else { y.unsqueeze(-1) }?.to(like.dtype())
}

/// Before opset 20 the axis was an attribute.
fn transform(node: &mut Attributes) -> Result<Run> {
    let (is_inverse, is_one_sided) = (node.or("inverse", false)?, node.or("onesided", false)?);
    let dim = if node.version < 20 { node.or("axis", 1)? } else { -2 };
    one(move |x| {
        let options = FftOptions::new().dim(axis(x.item(2)?.unwrap_or(dim), x[0].ndim())?);
        let (options, input) = (x.item::<usize>(1)?.into_iter().fold(options, FftOptions::n), signal(&x[0])?);
        let y = match (is_inverse, is_one_sided) {
            (false, false) => input.fft_with(options),
            (false, true) => input.rfft_with(options),
            (true, false) => input.ifft_with(options),
            (true, true) => input.irfft_with(options),
        };
        parts(y?, &x[0])
    })
}

fn short_time(node: &mut Attributes) -> Result<Run> {
    let is_one_sided = node.or("onesided", true)?;
    one(move |x| {
        let input = signal(&x[0])?;
        let len = x.item(3)?.or(x.get(2).map(Tensor::numel)).unwrap_or(input.size(-1)?);
        let frames = input.unfold(-1, len, x[1].item()?)?;
        let frames = x.get(2).map_or(Ok(frames.clone()), |window| frames.mul(window.to(frames.device())?))?;
        parts(if is_one_sided { frames.rfft() } else { frames.fft() }?, &x[0])
    })
}
