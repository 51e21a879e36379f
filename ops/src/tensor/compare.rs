//! Whole-tensor equality, exact and approximate.

use crate::internal::*;
use approx::{AbsDiffEq, RelativeEq};
use wengert_core::Complex;

/// Tensors are equal if their shapes, dtypes, devices and elements are. NaN equals nothing. For elementwise results,
/// see [`Tensor::eq`].
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.spec() == other.spec()
            && self.eq(other).and_then(|equal| equal.all(..)?.on_the_cpu()?.item()).unwrap_or(false)
    }
}

impl Tensor {
    /// This tensor on the CPU. A pending GPU error stays pending, because a comparison has no way to report it.
    fn on_the_cpu(&self) -> Result<Self> {
        dispatch::notify(Event::Read(self))?;
        match self.device() {
            Device::Cpu => Ok(self.clone()),
            _ => devices::carry(&self.array(), Device::Cpu).map(Self::from_array),
        }
    }

    fn is_close_to(&self, other: &Self, tolerance: impl Fn(f64) -> f64) -> bool {
        let close = |(a, b): (&Complex<f64>, &Complex<f64>)| {
            a == b || (a.is_finite() && b.is_finite() && (a - b).norm() <= tolerance(a.norm().max(b.norm())))
        };
        let values = |x: &Self| x.on_the_cpu()?.to_vec();
        self.spec() == other.spec()
            && matches!((values(self), values(other)), (Ok(a), Ok(b)) if a.iter().zip(&b).all(close))
    }
}

/// Shapes, dtypes and devices must be equal. The default tolerance is the epsilon of `f32`.
impl AbsDiffEq for Tensor {
    type Epsilon = f64;

    fn default_epsilon() -> f64 {
        f32::EPSILON.into()
    }

    fn abs_diff_eq(&self, other: &Self, epsilon: f64) -> bool {
        self.is_close_to(other, |_| epsilon)
    }
}

impl RelativeEq for Tensor {
    fn default_relative_epsilon() -> f64 {
        Self::default_epsilon()
    }

    fn default_max_relative() -> f64 {
        Self::default_epsilon()
    }

    fn relative_eq(&self, other: &Self, epsilon: f64, max_relative: f64) -> bool {
        self.is_close_to(other, |magnitude| epsilon.max(max_relative * magnitude))
    }
}
