//! Fourier transforms and windows.

use super::creation::placement;
use super::family;
use super::neural::options;
use crate::call::{Call, Result};
use wengert::prelude::*;

family! { |call|
    "fft.fft" => call.tensor("input")?.fft_with(fft_options(call)?),
    "fft.ifft" => call.tensor("input")?.ifft_with(fft_options(call)?),
    "fft.rfft" => call.tensor("input")?.rfft_with(fft_options(call)?),
    "fft.irfft" => call.tensor("input")?.irfft_with(fft_options(call)?),
    "fft.fft2" => call.tensor("input")?.fft2_with(fftn_options(call)?),
    "fft.ifft2" => call.tensor("input")?.ifft2_with(fftn_options(call)?),
    "fft.rfft2" => call.tensor("input")?.rfft2_with(fftn_options(call)?),
    "fft.irfft2" => call.tensor("input")?.irfft2_with(fftn_options(call)?),
    "fft.fftn" => call.tensor("input")?.fftn_with(fftn_options(call)?),
    "fft.ifftn" => call.tensor("input")?.ifftn_with(fftn_options(call)?),
    "fft.rfftn" => call.tensor("input")?.rfftn_with(fftn_options(call)?),
    "fft.irfftn" => call.tensor("input")?.irfftn_with(fftn_options(call)?),
    "fft.fftshift" | "fft.ifftshift" => {
        let x = call.tensor("input")?;
        let dims = call.or("dim", (0..x.ndim() as i64).collect::<Vec<_>>())?;
        if call.op == "fft.fftshift" { x.fftshift(dims) } else { x.ifftshift(dims) }
    },
    "fft.hfft" => call.tensor("input")?.hfft_with(fft_options(call)?),
    "fft.ihfft" => call.tensor("input")?.ihfft_with(fft_options(call)?),
    "stft" => {
        let (x, n_fft) = (call.tensor("input")?, call.get("n_fft")?);
        let options = options!(call, StftOptions: hop_length, &window, center, normalized, onesided);
        let spectra = x.stft_with(n_fft, options)?;
        if call.or("return_complex", true)? { Ok(spectra) } else { spectra.view_as_real() }
    },
    "istft" => call.tensor("input")?.istft_with(
        call.get("n_fft")?,
        options!(call, IstftOptions: hop_length, &window, center, normalized, onesided, length, return_complex),
    ),
    "signal.windows.hann" => window(call, Tensor::hann_window_with),
    "signal.windows.hamming" => window(call, Tensor::hamming_window_with),
    "signal.windows.blackman" => window(call, Tensor::blackman_window_with),
    "signal.windows.bartlett" => window(call, Tensor::bartlett_window_with),
    "signal.windows.kaiser" => {
        let (len, options) = (call.get("M")?, options!(call, KaiserWindowOptions: beta).periodic(!call.or("sym", true)?));
        Tensor::kaiser_window_with(len, placement(call, DType::F32)?, options)
    },
}

fn window(
    call: &mut Call,
    method: fn(usize, (DType, Device), WindowOptions) -> wengert::Result<Tensor>,
) -> Result<Tensor> {
    let (len, options) = (call.get("M")?, WindowOptions::new().periodic(!call.or("sym", true)?));
    Ok(method(len, placement(call, DType::F32)?, options)?)
}

fn fft_norm(call: &mut Call) -> Result<FftNorm> {
    let norms = [("backward", FftNorm::Backward), ("forward", FftNorm::Forward), ("ortho", FftNorm::Ortho)];
    Ok(call.choice("norm", &norms)?.unwrap_or(FftNorm::Backward))
}

fn fft_options(call: &mut Call) -> Result<FftOptions> {
    let options = call.set(FftOptions::new(), "n", FftOptions::n)?;
    Ok(call.set(options, "dim", |options, dim: i64| options.dim(dim))?.norm(fft_norm(call)?))
}

fn fftn_options(call: &mut Call) -> Result<FftnOptions> {
    let options = call.set(FftnOptions::new(), "s", |options, shape: Vec<i64>| options.shape(shape))?;
    Ok(call.set(options, "dim", |options, dims: Vec<i64>| options.dims(dims))?.norm(fft_norm(call)?))
}
