//! Comparing two tensors within tolerances, with a report of where they differ.

use crate::internal::*;
use wengert_core::{Complex, named};

options! {
    /// Options of [`check_close_with`], and the named arguments of `assert_close!`. An element passes if it is within
    /// `atol + rtol * |expected|`.
    CloseOptions {
        /// The relative tolerance. By default it is PyTorch's for the dtype: `1e-3` for `f16`, `1.6e-2` for `bf16`,
        /// `1.3e-6` for `f32`, `1e-7` for `f64`, and 0 for integers and `bool`.
        rtol: Option<f64> = None, from |rtol: f64| Some(rtol);
        /// The absolute tolerance. By default it is `1e-5`, but `1e-7` for `f64`, and 0 for integers and `bool`.
        atol: Option<f64> = None, from |atol: f64| Some(atol);
        /// Whether NaN matches NaN. Off by default.
        equal_nan: bool = false;
        /// Whether the dtypes must be equal; on by default. If the dtypes differ, the default tolerances are those of
        /// the less precise dtype.
        check_dtype: bool = true;
    }
}

/// The default `[rtol, atol]`.
fn tolerances(dtype: DType) -> [f64; 2] {
    match dtype::real(dtype) {
        DType::F16 => [1e-3, 1e-5],
        DType::BF16 => [1.6e-2, 1e-5],
        DType::F32 => [1.3e-6, 1e-5],
        DType::F64 => [1e-7, 1e-7],
        _ => [0.0, 0.0],
    }
}

/// Gives an error unless `actual` has the shape and dtype of `expected`, and its values within the tolerances of that
/// dtype. The tensors may be on any devices. `assert_close!` is the form that panics.
///
/// ```
/// # use wengert::prelude::*;
/// let error = wengert::check_close(&Tensor::new([1.0, 2.5, 3.0]), &Tensor::new([1.0, 2.0, 3.0])).unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "check_close: 1 of 3 elements (33.3%) differ by more than atol 1e-7 + rtol 1e-7 * |expected|
///   largest absolute difference: 5e-1 at [1], where 2.5 should be 2
///   largest relative difference: 2.5e-1 at [1], where 2.5 should be 2"
/// );
/// ```
#[doc(alias = "assert_close", alias = "assert_allclose")]
pub fn check_close(actual: &Tensor, expected: &Tensor) -> Result<()> {
    check_close_with(actual, expected, CloseOptions::new())
}

/// [`check_close`] with options.
pub fn check_close_with(actual: &Tensor, expected: &Tensor, options: CloseOptions) -> Result<()> {
    named("check_close", || {
        let (shape, dtypes) = (actual.shape(), [actual.dtype(), expected.dtype()]);
        ensure!(shape == expected.shape(), Shape, "the shape is {shape:?}, but should be {:?}", expected.shape());
        ensure!(
            dtypes[0] == dtypes[1] || !options.check_dtype,
            DType,
            "the dtype is {}, but should be {}; cast one with `to`, or turn `check_dtype` off",
            dtypes[0],
            dtypes[1]
        );
        let [first, second] = dtypes.map(tolerances);
        let (rtol, atol) =
            (options.rtol.unwrap_or(first[0].max(second[0])), options.atol.unwrap_or(first[1].max(second[1])));
        ensure!(rtol >= 0.0 && atol >= 0.0, Value, "the tolerances must not be negative, but are {rtol} and {atol}");

        let arrays = [actual.detach().read(dtypes[0])?, expected.detach().read(dtypes[1])?];
        let (mut count, mut largest) = (0usize, [None::<(f64, usize)>; 2]);
        for position in 0..actual.numel() {
            let [a, b] = arrays.each_ref().map(|array| element(array, position));
            let Some(gap) = gap(a, b, options.equal_nan) else { continue };
            let magnitude = b.to::<Complex<f64>>().norm();
            if gap.is_finite() && gap <= atol + rtol * magnitude {
                continue;
            }
            count += 1;
            for (largest, difference) in largest.iter_mut().zip([gap, gap / magnitude]) {
                // NaN counts as the largest difference.
                if largest.is_none_or(|(known, _)| difference.abs().total_cmp(&known.abs()).is_gt()) {
                    *largest = Some((difference, position));
                }
            }
        }
        let [Some(absolute), Some(relative)] = largest else { return Ok(()) };
        let describe = |(difference, position): (f64, usize)| {
            let [a, b] = arrays.each_ref().map(|array| show(array, position));
            format!("{:e} at {:?}, where {a} should be {b}", difference as f32, shape::unravel(position, shape))
        };
        bail!(
            Value,
            "{count} of {} elements ({:.1}%) differ by more than atol {atol:e} + rtol {rtol:e} * |expected|\n  \
             largest absolute difference: {}\n  largest relative difference: {}",
            actual.numel(),
            100.0 * count as f64 / actual.numel() as f64,
            describe(absolute),
            describe(relative)
        )
    })
}

/// An element of a contiguous array in main memory.
fn element(array: &Array, position: usize) -> Scalar {
    array.at(array.layout().offset() + position)
}

/// Formats an element with the fewest digits that tell it from its neighbours in `f32` or `f64`.
fn show(array: &Array, position: usize) -> String {
    match (element(array, position), dtype::widened(array.dtype())) {
        (value, DType::F32) => value.to::<f32>().to_string(),
        (value, DType::F64) => value.to::<f64>().to_string(),
        (value, DType::ComplexF32) => value.to::<Complex<f32>>().to_string(),
        (value, _) => value.to_string(),
    }
}

/// The distance between two numbers, or `None` if they match exactly. Integers are subtracted without rounding.
fn gap(a: Scalar, b: Scalar, equal_nan: bool) -> Option<f64> {
    if let (Scalar::Int(a), Scalar::Int(b)) = (a, b) {
        return (a != b).then(|| a.abs_diff(b) as f64);
    }
    let (a, b) = (a.to::<Complex<f64>>(), b.to::<Complex<f64>>());
    (a != b && !(equal_nan && a.is_nan() && b.is_nan())).then(|| (a - b).norm())
}
