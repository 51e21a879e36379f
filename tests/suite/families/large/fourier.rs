//! Fourier transforms of long signals.

use super::normal;
use crate::support::assert_close;
use std::f64::consts::TAU;
use wengert::Complex;
use wengert::prelude::*;

/// These frequencies of each lane of `x`, from their definition.
fn by_definition(x: &Tensor, frequencies: &Tensor) -> Result<Tensor> {
    let len = x.size(-1)?;
    let steps = Tensor::arange(0..len, DType::I64)?.unsqueeze(1)?.mul(frequencies)?.remainder(len)?;
    x.to(DType::ComplexF64)?.matmul(&steps.to(DType::F64)?.mul(Complex::new(0.0, -TAU / len as f64))?.exp()?)
}

#[test]
fn long_signals_match_the_definition_and_come_back() -> Result<()> {
    for (len, dtype, tolerance) in
        [(70_000, DType::F64, 1e-12), (257 * 259, DType::F32, 5e-6), (4099, DType::F32, 5e-6)]
    {
        let x = normal(&[2, len], dtype)?;
        let frequencies = Tensor::new([0, 1, 263, len as i64 / 3, len as i64 / 2]);
        let (whole, half) = (x.fft()?, x.rfft()?);
        assert_close(&whole.index_select(1, &frequencies)?, &by_definition(&x, &frequencies)?, tolerance);
        assert_close(&half, &whole.narrow(1, 0, len / 2 + 1)?, tolerance);
        assert_close(&whole.ifft()?, &x, tolerance);
        assert_close(&half.irfft_with(FftOptions::new().n(len))?, &x, tolerance);
    }
    Ok(())
}

#[test]
fn the_gradients_of_long_real_transforms_are_those_of_complex_ones() -> Result<()> {
    let (x, len) = (normal(&[69_000], DType::F64)?.with_grad(), 70_000);
    let options = || FftOptions::new().n(len).norm(FftNorm::Ortho);
    let (half, whole) = (x.rfft_with(options())?, x.fft_with(options())?.narrow(0, 0, len / 2 + 1)?);
    let [own, expected] = [half, whole].map(|y| grad(&y.abs()?.sum(..)?, [&x]));
    assert_close(&own?[0], &expected?[0], 1e-10);

    let back = x.rfft_with(options())?.irfft_with(options())?;
    assert_close(&grad(&back.sin()?.sum(..)?, [&x])?[0], &x.cos()?, 1e-10);
    Ok(())
}
