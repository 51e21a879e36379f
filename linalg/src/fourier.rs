//! The discrete Fourier transform.

use rustfft::{FftDirection, FftPlanner};
use wengert_core::{Array, Complex};

/// Transforms each run of `len` elements in the memory of `x`, and multiplies the results by `scale`.
///
/// `x` is dense, holds `Complex<f64>`, and shares its memory with no other array.
pub fn transform(x: &mut Array, len: usize, inverse: bool, scale: f64) {
    if x.numel() == 0 {
        return;
    }
    let values = x.as_mut_slice::<Complex<f64>>();
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    FftPlanner::new().plan_fft(len, direction).process(values);
    if scale != 1.0 {
        values.iter_mut().for_each(|value| *value *= scale);
    }
}
