//! What ops declare for mixed precision, and how composites ask what a casting mode will do.

use super::{Mode, Outer, Stack};
use crate::Tensor;
use std::sync::Arc;
use wengert_core::{DType, Result};

/// What an op needs of its `f32` and 16-bit inputs under mixed precision.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Precision {
    /// Nothing.
    AsGiven,
    /// They may get 16 bits. This is for products, which hardware runs faster so.
    Low,
    /// They become `f32`. This is for what overflows or loses its accuracy in 16 bits.
    Full,
}

impl Precision {
    /// The dtype that an input of `dtype` gets from the modes that are on.
    #[inline]
    pub(crate) fn of(self, dtype: DType) -> DType {
        super::ask(|mode| mode.cast(self, dtype)).unwrap_or(dtype)
    }

    pub(crate) fn cast(self, x: &Tensor) -> Result<Tensor> {
        x.to(self.of(x.dtype()))
    }
}

fn casts(mode: &dyn Mode) -> bool {
    mode.cast(Precision::AsGiven, DType::F32).is_some()
}

/// Runs `body` without the modes that cast. It is for composites and rules, which choose their own dtypes.
#[inline]
pub(crate) fn without_casts<T>(body: impl FnOnce() -> T) -> T {
    let _outer = enter_casts(None);
    body()
}

/// Opens a scope in which `mode` takes the place of any mode that casts.
#[inline]
pub(crate) fn enter_casts(mode: Option<Arc<dyn Mode>>) -> Option<Outer> {
    (mode.is_some() || super::is_active()).then(|| super::enter_changed(&casts, mode))
}

/// The casting mode that was on at some call, if any, kept so that more code can run as that call did.
#[derive(Clone, Default)]
pub(crate) struct Casts(Option<Arc<dyn Mode>>);

impl Casts {
    pub(crate) fn current() -> Self {
        Self::among(&if super::is_active() { super::modes(&casts) } else { Stack::new() })
    }

    pub(crate) fn among(stack: &[Arc<dyn Mode>]) -> Self {
        Self(stack.iter().rfind(|mode| casts(&***mode)).cloned())
    }

    /// Runs `body` with this casting mode in the place of the present one.
    pub(crate) fn scope<T>(&self, body: impl FnOnce() -> T) -> T {
        let _outer = enter_casts(self.0.clone());
        body()
    }
}
