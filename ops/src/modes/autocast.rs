//! Mixed precision: the mode that casts the inputs of each primitive by the [`Precision`] that it declares.

use crate::dispatch::{Call, Mode, Next, Outer, Priority, enter_casts};
use crate::internal::*;
use std::sync::Arc;

/// The casting mode, with the 16-bit dtype of its scope.
struct Autocast(DType);

impl Autocast {
    fn dtype_for(&self, precision: Precision, dtype: DType) -> DType {
        match (precision, dtype) {
            (Precision::Low, DType::F32 | DType::F16 | DType::BF16) => self.0,
            (Precision::Full, DType::F16 | DType::BF16) => DType::F32,
            _ => dtype,
        }
    }
}

impl Mode for Autocast {
    fn call(&self, call: &Call, inputs: &[Tensor], next: Next) -> Result<Vec<Tensor>> {
        match call {
            Call::Op(op) if op.precision() != Precision::AsGiven => {
                let cast = |input: &Tensor| input.to(self.dtype_for(op.precision(), input.dtype()));
                next.call(call, &inputs.iter().map(cast).collect::<Result<Vec<_>>>()?)
            }
            _ => next.call(call, inputs),
        }
    }

    fn priority(&self) -> Priority {
        Priority::Top
    }

    fn cast(&self, precision: Precision, dtype: DType) -> Option<DType> {
        Some(self.dtype_for(precision, dtype))
    }
}

/// The 16-bit dtype of the [`autocast`] scope that this thread is in, if it is in one.
pub fn autocast_dtype() -> Option<DType> {
    dispatch::ask(|mode| Some(mode.downcast::<Autocast>()?.0))
}

/// Runs `body` in mixed precision on this thread: matrix products and convolutions in `dtype`, which is `BF16` or
/// `F16`, and ops that need more range or accuracy in `f32`. `DType::F32` turns an outer scope off. To start parallel
/// jobs in `body`, use [`par_map`](crate::par_map).
///
/// ```
/// # use wengert::prelude::*;
/// let (layer, x) = (nn::Linear::new(4, 2)?, Tensor::randn([8, 4], DType::F32)?);
/// let y = autocast(DType::BF16, || layer.forward(&x))?;
/// assert_eq!(y.dtype(), DType::BF16);
/// y.sum(..)?.backward()?;
/// assert_eq!(layer.weight().grad().unwrap().dtype(), DType::F32);
/// # Ok::<(), Error>(())
/// ```
///
/// Parameters and their gradients keep their dtypes, and `f64`, complex and integer tensors are left alone. Backward
/// runs in the dtypes that forward used, inside a scope or not. With `F16`, small gradients need a `GradScaler`.
#[track_caller]
pub fn autocast<T>(dtype: DType, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let _outer = enter(dtype)?;
    body()
}

#[track_caller]
fn enter(dtype: DType) -> Result<Option<Outer>> {
    match dtype {
        DType::F32 => Ok(enter_casts(None)),
        DType::F16 | DType::BF16 => Ok(enter_casts(Some(Arc::new(Autocast(dtype))))),
        _ => call("autocast", || bail!(DType, "the dtype must be bf16 or f16, or f32 for no casting, not {dtype}")),
    }
}
