//! Rows of Fourier transforms.

use super::*;
use std::f64::consts::TAU;
use wengert::Complex;

/// The transform of `dim` by its definition, as a signal of `len` points and with no scaling.
fn dft(x: &Tensor, dim: i64, len: usize, direction: f64) -> Result<Tensor> {
    let given = x.size(dim)?.min(len);
    let wave = |at: usize| Complex::cis(direction * TAU * (at / len * (at % len)) as f64 / len as f64);
    let waves = Tensor::from_vec((0..given * len).map(wave).collect(), [given, len])?;
    x.to(DType::ComplexF64)?.narrow(dim, 0, given)?.transpose(dim, -1)?.matmul(&waves)?.transpose(dim, -1)
}

fn forward(x: &Tensor, dims: &[i64]) -> Result<Tensor> {
    dims.iter().try_fold(x.clone(), |x, &dim| dft(&x, dim, x.size(dim)?, -1.0))
}

fn inverse(x: &Tensor, dims: &[i64]) -> Result<Tensor> {
    dims.iter().try_fold(x.clone(), |x, &dim| dft(&x, dim, x.size(dim)?, 1.0)?.div(x.size(dim)?))
}

/// The real signal of `len` points whose spectrum in the last dim starts with `half`.
fn from_half(half: &Tensor, len: usize) -> Result<Tensor> {
    let mirror = half.narrow(-1, 1, (len - 1) / 2)?.flip(-1)?.conj()?;
    inverse(&Tensor::cat([half, &mirror], -1)?, &[-1])?.real()
}

pub fn rows() -> Vec<Row> {
    let from_real = [
        row("rfft", [any([2, 5])], |t| t[0].rfft()).twin(|t| forward(&t[0], &[1])?.narrow(1, 0, 3)).empty_batch(),
        row("rfft2", [any([2, 3, 4])], |t| t[0].rfft2()).twin(|t| forward(&t[0], &[1, 2])?.narrow(2, 0, 3)),
        row("rfftn", [any([4, 2, 3])], |t| t[0].rfftn_with(FftnOptions::new().dims([2, 0])))
            .twin(|t| forward(&t[0], &[0, 2])?.narrow(0, 0, 3)),
    ];
    let others = [
        row("fft", [any([2, 5])], |t| t[0].fft()).twin(|t| forward(&t[0], &[1])).integers().empty_batch(),
        row("fft padded", [any([3, 2])], |t| t[0].fft_with(FftOptions::new().n(4).dim(0).norm(FftNorm::Ortho)))
            .twin(|t| dft(&t[0], 0, 4, -1.0)?.div(2)),
        row("ifft", [any([2, 5])], |t| t[0].ifft()).twin(|t| inverse(&t[0], &[1])).empty_batch(),
        row("ifft cut", [any([5])], |t| t[0].ifft_with(FftOptions::new().n(3).norm(FftNorm::Forward)))
            .twin(|t| dft(&t[0], 0, 3, 1.0)),
        row("irfft", [any([2, 3])], |t| t[0].irfft()).twin(|t| from_half(&t[0], 4)).empty_batch(),
        row("irfft of odd length", [any([2, 3])], |t| t[0].irfft_with(FftOptions::new().n(5)))
            .twin(|t| from_half(&t[0], 5)),
        row("fft2", [any([2, 3, 4])], |t| t[0].fft2()).twin(|t| forward(&t[0], &[1, 2])).empty_batch(),
        row("ifft2", [any([2, 3, 4])], |t| t[0].ifft2()).twin(|t| inverse(&t[0], &[1, 2])),
        row("irfft2", [any([2, 4, 3])], |t| t[0].irfft2()).twin(|t| from_half(&inverse(&t[0], &[1])?, 4)),
        row("fftn", [any([2, 3, 2])], |t| t[0].fftn()).twin(|t| forward(&t[0], &[0, 1, 2])),
        row("fftn with a shape", [any([2, 3, 2])], |t| t[0].fftn_with(FftnOptions::new().shape([-1, 3])))
            .twin(|t| dft(&forward(&t[0], &[1])?, 2, 3, -1.0)),
        row("ifftn", [any([2, 3, 2])], |t| t[0].ifftn()).twin(|t| inverse(&t[0], &[0, 1, 2])),
        row("irfftn", [any([2, 3, 2])], |t| t[0].irfftn()).twin(|t| from_half(&inverse(&t[0], &[0, 1])?, 2)),
        row("fftshift", [values([[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]])], |t| t[0].fftshift(..))
            .expect([[5.0, 3.0, 4.0], [2.0, 0.0, 1.0]])
            .integers()
            .any_shape(),
        row("ifftshift", [any([2, 5])], |t| t[0].ifftshift(1)).identity(|t, y| Ok((y[0].fftshift(1)?, t[0].clone()))),
    ];
    from_real.into_iter().chain(others.map(Row::complex)).map(Row::without_half).collect()
}

pub fn signals() -> Vec<Row> {
    let window = |x: &Tensor| Tensor::new([0.5, 1.0, 0.25]).to(x);
    let rows = [
        row("hfft", [any([2, 3]).always_complex()], |t| t[0].hfft_with(FftOptions::new().n(5)))
            .twin(|t| forward(&Tensor::cat([&t[0], &t[0].narrow(1, 1, 2)?.flip(1)?.conj()?], 1)?, &[1])?.real())
            .empty_batch(),
        row("ihfft", [any([2, 5])], |t| t[0].ihfft()).twin(|t| inverse(&t[0], &[1])?.narrow(1, 0, 3)).empty_batch(),
        row("stft", [any([2, 6])], move |t| t[0].stft_with(4, StftOptions::new().hop_length(3).window(window(&t[0])?)))
            .twin(|t| {
                let frames = t[0].index(s![.., &Tensor::new([[2, 1, 0, 1], [1, 2, 3, 4], [4, 5, 4, 3]])])?;
                forward(&frames.mul(Tensor::new([0.5, 1.0, 0.25, 0.0]))?, &[2])?.narrow(2, 0, 3)?.mt()
            })
            .empty_batch(),
        row("istft", [any([2, 7])], move |t| {
            let spectra = t[0].stft_with(4, StftOptions::new().window(window(&t[0])?).normalized(true))?;
            spectra.istft_with(4, IstftOptions::new().window(window(&t[0])?).normalized(true).length(7))
        })
        .twin(|t| t[0].copy()),
    ];
    rows.map(Row::without_half).into()
}
