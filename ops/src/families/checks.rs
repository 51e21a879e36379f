//! Argument checks that several families share.

use crate::internal::*;

pub(crate) fn check_float(what: &str, dtype: DType) -> Result<()> {
    ensure!(dtype.is_float(), DType, "{what} must be of a real float dtype, not {dtype}; cast with `to`");
    Ok(())
}

pub(crate) fn check_inexact(what: &str, dtype: DType) -> Result<()> {
    ensure!(dtype::is_inexact(dtype), DType, "{what} must be of a float or complex dtype, not {dtype}; cast with `to`");
    Ok(())
}

pub(crate) fn check_mask(mask: &Tensor) -> Result<()> {
    ensure!(mask.dtype() == DType::Bool, DType, "the mask must be bool, not {}; compare it with `ne(0)`", mask.dtype());
    Ok(())
}

/// Refuses a fill value that is not 0-d. The error suggests the op `for_many`, which takes a tensor of values.
pub(crate) fn check_one_value(value: Arg, for_many: &str) -> Result<()> {
    let Arg::Tensor(value) = value else { return Ok(()) };
    ensure!(value.ndim() == 0, Shape, "the value must be 0-d, not of shape {:?}; use `{for_many}`", value.shape());
    Ok(())
}

/// For a fused backward primitive: refuses a cotangent `g` that is not a float of this `shape`.
pub(crate) fn check_cotangent(g: &Spec, shape: &[usize]) -> Result<()> {
    ensure!(g.shape() == shape, Shape, "the cotangent must have shape {shape:?}, not {:?}", g.shape());
    check_float("the cotangent", g.dtype)
}
