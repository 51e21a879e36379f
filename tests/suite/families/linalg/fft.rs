//! Fourier transforms.

use crate::support::{assert_close, assert_refused};
use wengert::ErrorKind;
use wengert::prelude::*;

#[test]
fn transforms_refuse_what_is_no_signal() -> Result<()> {
    let x = Tensor::ones([2, 1], DType::F32)?;
    assert_refused(x.fft_with(FftOptions::new().n(0)), ErrorKind::Shape, &["fft", "at least one point"]);
    assert_refused(x.irfft(), ErrorKind::Shape, &["irfft", "at least one point"]);
    assert_refused(x.fft_with(FftOptions::new().n(usize::MAX)), ErrorKind::Memory, &["overflows"]);
    assert_refused(x.fftn_with(FftnOptions::new().dims([0, -2])), ErrorKind::Shape, &["twice"]);
    assert_refused(x.fft2_with(FftnOptions::new().shape([4])), ErrorKind::Shape, &["equally many"]);
    assert_refused(x.fft()?.rfft(), ErrorKind::DType, &["rfft", "real"]);
    Ok(())
}

#[test]
fn the_result_has_the_precision_of_the_input_and_at_least_single() -> Result<()> {
    for (dtype, real) in [(DType::I64, DType::F32), (DType::BF16, DType::F32), (DType::F64, DType::F64)] {
        let x = Tensor::ones([4], dtype)?;
        assert_eq!([x.rfft()?.real()?.dtype(), x.irfft()?.dtype()], [real; 2]);
    }
    Ok(())
}

#[test]
fn a_long_signal_of_prime_length_comes_back_and_keeps_its_energy() -> Result<()> {
    wengert::manual_seed(0);
    let (x, options) = (Tensor::randn([10_007], DType::F64)?, FftOptions::new().n(10_007).norm(FftNorm::Ortho));
    assert_close(&x.rfft_with(options.clone())?.irfft_with(options.clone())?, &x, 1e-12);
    assert_close(&x.fft_with(options)?.vector_norm(..)?, &x.vector_norm(..)?, 1e-12);
    Ok(())
}

#[test]
fn istft_undoes_stft_unless_the_windows_leave_a_gap() -> Result<()> {
    let (signal, window) = (Tensor::randn([2, 1000], DType::F64)?, Tensor::hann_window(64, DType::F64)?);
    let spectra = signal.stft_with(64, StftOptions::new().window(&window))?;
    let options = IstftOptions::new().window(&window);
    assert_close(&spectra.istft_with(64, options.clone().length(1000))?, &signal, 1e-12);
    assert_refused(spectra.istft_with(64, options.center(false)), ErrorKind::Value, &["gap"]);
    Ok(())
}
