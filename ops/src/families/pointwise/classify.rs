//! NaN, infinities and closeness.

use super::composite;
use crate::internal::*;

options! {
    /// Options of [`Tensor::nan_to_num_with`].
    NanToNumOptions {
        /// Replaces NaN; 0 by default.
        nan: f64 = 0.0;
        /// Replaces positive infinity; by default the dtype's greatest finite number.
        posinf: Option<f64> = None, from |value: f64| Some(value);
        /// Replaces negative infinity; by default the dtype's least finite number.
        neginf: Option<f64> = None, from |value: f64| Some(value);
    }
}

options! {
    /// Options of [`Tensor::isclose_with`].
    IscloseOptions {
        /// The tolerance relative to the magnitude of the other tensor's element; 1e-5 by default.
        rtol: f64 = 1e-5;
        /// The absolute tolerance; 1e-8 by default.
        atol: f64 = 1e-8;
        /// Whether NaN is close to NaN; not by default.
        equal_nan: bool = false;
    }
}

composite! {
    /// Whether each element is NaN, or has a part that is.
    pub isnan() in ANY: |x| { x.ne(x) }
    where [1.0, f64::NAN] => [false, true];

    /// Whether each element is infinite, or has a part that is.
    pub isinf() in ANY: |x| {
        match x.dtype() {
            dtype if dtype.is_complex() => x.real()?.isinf()?.logical_or(x.imag()?.isinf()?),
            dtype if dtype.is_float() => x.detach().abs()?.eq(f64::INFINITY),
            _ => x.ne(x),
        }
    }
    where [1.0, f64::NEG_INFINITY, f64::NAN] => [false, true, false];

    /// Whether each element is positive infinity.
    pub isposinf() in ORDERED: |x| { x.eq(f64::INFINITY) }
    where [1.0, f64::INFINITY, f64::NEG_INFINITY] => [false, true, false];

    /// Whether each element is negative infinity.
    pub isneginf() in ORDERED: |x| { x.eq(f64::NEG_INFINITY) }
    where [1.0, f64::INFINITY, f64::NEG_INFINITY] => [false, false, true];

    /// Whether each element, in all its parts, is neither infinite nor NaN.
    pub isfinite() in ANY: |x| {
        match x.dtype() {
            dtype if dtype.is_complex() => x.real()?.isfinite()?.logical_and(x.imag()?.isfinite()?),
            dtype if dtype.is_float() => x.detach().abs()?.lt(f64::INFINITY),
            _ => x.eq(x),
        }
    }
    where [1.0, f64::NEG_INFINITY, f64::NAN] => [true, false, false];

    /// Each NaN replaced by zero, and each infinity by the dtype's nearest finite number. Replaced elements get no
    /// gradient.
    pub nan_to_num(), nan_to_num_ in ANY: |x| { x.nan_to_num_with(NanToNumOptions::new()) }
    where [1.0, f64::NAN, f64::INFINITY] => [1.0, 0.0, f64::MAX];

    /// [`nan_to_num`](Self::nan_to_num) with a choice of the replacements.
    pub nan_to_num_with(options: NanToNumOptions), nan_to_num_with_ in ANY: |x| { replace_non_finite(x, &options) }
    where [1.0, f64::NAN], NanToNumOptions::new().nan(7.0) => [1.0, 7.0];

    /// Whether `|a - b| <= 1e-8 + 1e-5 * |b|` for each pair of elements, which must have one dtype. An infinity is
    /// close to itself alone.
    pub isclose(other: &Self) in ANY: |x| { x.isclose_with(other, IscloseOptions::new()) }
    where [1.000001, 1.1], &Tensor::new(1.0) => [true, false];

    /// [`isclose`](Self::isclose) with a choice of the tolerances.
    pub isclose_with(other: &Self, options: IscloseOptions) in ANY: |x| {
        are_close(&x.detach(), &other.detach(), &options)
    }
    where [1.1, 1.3], &Tensor::new(1.0), IscloseOptions::new().atol(0.2) => [true, false];
}

fn replace_non_finite(x: &Tensor, options: &NanToNumOptions) -> Result<Tensor> {
    if x.dtype().is_complex() {
        return replace_non_finite(&x.real()?, options)?.complex(&replace_non_finite(&x.imag()?, options)?);
    }
    if !x.dtype().is_float() {
        return x.copy();
    }
    let greatest = FloatFormat::of(x.dtype()).max;
    x.masked_fill(&x.isnan()?, options.nan)?
        .masked_fill(&x.eq(f64::INFINITY)?, options.posinf.unwrap_or(greatest))?
        .masked_fill(&x.eq(f64::NEG_INFINITY)?, options.neginf.unwrap_or(-greatest))
}

fn are_close(a: &Tensor, b: &Tensor, &IscloseOptions { rtol, atol, equal_nan }: &IscloseOptions) -> Result<Tensor> {
    let dtype = a.dtype();
    ensure!(dtype == b.dtype(), DType, "the dtypes {dtype} and {} differ; cast one tensor with `to`", b.dtype());
    ensure!(rtol >= 0.0 && atol >= 0.0, Value, "rtol ({rtol}) and atol ({atol}) must be at least zero");
    let wide = if dtype::is_inexact(dtype) { dtype::widened(dtype) } else { DType::F64 };
    let reference = b.to(wide)?;
    let distance = a.to(wide)?.sub(&reference)?.abs()?;
    let within = distance.le(reference.abs()?.mul(rtol)?.add(atol)?)?.logical_and(distance.lt(f64::INFINITY)?)?;
    let close = within.logical_or(a.eq(b)?)?;
    if equal_nan { close.logical_or(a.isnan()?.logical_and(b.isnan()?)?) } else { Ok(close) }
}
