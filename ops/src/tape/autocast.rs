//! Mixed precision: which dtype each primitive runs in while a scope is open.

use crate::internal::*;
use scopeguard::guard;
use std::cell::Cell;

thread_local! {
    /// The 16-bit dtype of the open scope.
    static LOW: Cell<Option<DType>> = const { Cell::new(None) };
}

/// What a scope does with the `f32` and 16-bit inputs of an op.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Precision {
    /// Nothing.
    AsGiven,
    /// They get the scope's dtype. This is for products, which hardware runs faster so.
    Low,
    /// They become `f32`. This is for what overflows or loses its accuracy in 16 bits.
    Full,
}

impl Precision {
    /// The dtype that an input of `dtype` gets now.
    #[inline]
    pub(crate) fn of(self, dtype: DType) -> DType {
        let low = || LOW.get().filter(|_| matches!(dtype, DType::F32 | DType::F16 | DType::BF16));
        match self {
            Self::AsGiven => dtype,
            Self::Low => low().unwrap_or(dtype),
            Self::Full => low().map_or(dtype, |_| DType::F32),
        }
    }

    pub(crate) fn cast(self, x: &Tensor) -> Result<Tensor> {
        x.to(self.of(x.dtype()))
    }

    /// Whether [`apply`](Self::apply) has anything to do.
    #[inline(always)]
    pub(crate) fn is_in_force(self) -> bool {
        self != Self::AsGiven && LOW.get().is_some()
    }

    /// Runs `op` outside the scope, on `inputs` in this precision.
    pub(crate) fn apply<T>(
        self,
        inputs: &mut dyn Iterator<Item = Input>,
        op: impl FnOnce(&[Tensor]) -> Result<T>,
    ) -> Result<T> {
        let inputs = Input::tensors(inputs).iter().map(|input| self.cast(input)).collect::<Result<Vec<_>>>()?;
        off(|| op(&inputs))
    }
}

/// The 16-bit dtype of the [`autocast`] scope that this thread is in, if it is in one.
pub fn autocast_dtype() -> Option<DType> {
    LOW.get()
}

pub(crate) fn within<T>(low: Option<DType>, body: impl FnOnce() -> T) -> T {
    let _restore = guard(LOW.replace(low), |outer| LOW.set(outer));
    body()
}

/// Runs `body` outside any scope. It is for composites that choose their own dtypes.
pub(crate) fn off<T>(body: impl FnOnce() -> T) -> T {
    within(None, body)
}

/// Runs `body` in mixed precision on this thread: products and convolutions in `dtype`, which is `BF16` or `F16`, and
/// what needs the range or the accuracy in `f32`. `DType::F32` turns an outer scope off. To start parallel jobs in
/// `body`, use [`par_map`](crate::par_map).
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
    match dtype {
        DType::F32 => off(body),
        DType::F16 | DType::BF16 => within(Some(dtype), body),
        _ => call("autocast", || bail!(DType, "the dtype must be bf16 or f16, or f32 for no casting, not {dtype}")),
    }
}
