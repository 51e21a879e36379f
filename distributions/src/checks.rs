//! Checks of parameters and values. They work under the transforms, and do not wait for a GPU.

use wengert_core::Result;
use wengert_ops::{Tensor, raw};

pub(crate) fn check(holds: Tensor, message: &'static str) -> Result<()> {
    raw::check(&holds, message)
}

pub(crate) fn check_finite(x: &Tensor, message: &'static str) -> Result<()> {
    check(x.isfinite()?, message)
}

pub(crate) fn check_positive(x: &Tensor, message: &'static str) -> Result<()> {
    check(x.gt(0)?.logical_and(x.isfinite()?)?, message)
}

pub(crate) fn check_non_negative(x: &Tensor, message: &'static str) -> Result<()> {
    check(x.ge(0)?.logical_and(x.isfinite()?)?, message)
}

pub(crate) fn check_unit(x: &Tensor, message: &'static str) -> Result<()> {
    check(x.ge(0)?.logical_and(x.le(1)?)?, message)
}

pub(crate) fn check_count(x: &Tensor, message: &'static str) -> Result<()> {
    check(x.ge(0)?.logical_and(x.detach().frac()?.eq(0)?)?.logical_and(x.isfinite()?)?, message)
}

pub(crate) fn check_location_and_scale(loc: &Tensor, scale: &Tensor) -> Result<()> {
    check_finite(loc, "`loc` must be finite")?;
    check_positive(scale, "`scale` must be finite and above 0")
}
